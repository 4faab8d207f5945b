//! Telling an import which files it need not fetch.

use boxed::boxed;
use model::access::{Caller, Role};
use model::api::{Holding, ImportCheck, ImportChecked, Incoming, MOST_CHECKED};
use model::channel::conflict::Skipping;
use model::channel::view::Scope;
use model::channel::view_words::parse_view;
use model::refusal::{Refusal, Result};
use model::release::entry::State;
use store::db::Conn;
use wheel::packaging::filename::Filename;

use super::Catalog;
use super::destination::Destination;

impl Catalog {
    #[boxed]
    pub async fn check_import(
        &self,
        request: &ImportCheck,
        caller: &Caller,
    ) -> Result<ImportChecked> {
        caller.need(Role::Maintain, request.channel.channel.as_str())?;
        let to = self
            .destination(request.channel.clone(), caller, Skipping::NotAsked)
            .await?;
        to.channel.admit_upload(None)?;
        if request.files.len() > MOST_CHECKED {
            return Err(Refusal::invalid(format!(
                "That is over {MOST_CHECKED} files. Send fewer at once."
            )));
        }
        let mut conn = self.db.read().await?;
        let mut answers = Vec::new();
        for file in &request.files {
            answers.push(match holding(&mut conn, file, &to).await {
                Err(refusal) if !refusal.is_temporary() => Holding::Refused {
                    reason: refusal.to_string(),
                },
                holding => holding?,
            });
        }
        Ok(ImportChecked {
            files: answers,
            max_file_size: self.limits.max_file_size,
        })
    }
}

async fn holding(conn: &mut Conn, file: &Incoming, to: &Destination) -> Result<Holding> {
    let filename: Filename = file.filename.parse()?;
    let view = parse_view(&file.view)?.or(&to.scope.view);
    let to = Destination {
        scope: Scope::new(to.scope.channel.clone(), view),
        ..to.clone()
    };
    to.precheck(&filename)?;
    let holder = conn
        .entries()
        .holder_of(
            to.channel.id,
            filename.as_str(),
            &to.scope.place(&filename)?,
        )
        .await?;
    let Some(holder) = holder else {
        return Ok(Holding::Free);
    };
    let sha256 = holder.sha256;
    let size = holder.size;
    match holder.state {
        // Sending its bytes again repairs it.
        State::Listed
            if conn
                .blobs()
                .get(sha256)
                .await?
                .is_none_or(|blob| blob.damaged) =>
        {
            Ok(Holding::Free)
        }
        State::Listed => Ok(Holding::Listed {
            sha256,
            size,
            yanked: holder.yanked.is_some(),
            third_party: holder.is_third_party,
        }),
        State::Reverted => Ok(Holding::RolledBack { sha256, size }),
        State::Pruned => Ok(Holding::Pruned { sha256, size }),
        State::Deleted => Ok(Holding::Deleted { sha256, size }),
        _ => Ok(Holding::Free),
    }
}
