//! Adding and removing blocks, and telling the journal which served files a block or an advisory touches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use boxed::boxed;
use model::access::actor::{Actor, System};
use model::access::{Caller, Role};
use model::advice::Advice;
use model::api::{AddedBlocks, NewBlocks, ServedFile};
use model::channel::all::Channels;
use model::channel::{Channel, ChannelName};
use model::glob::{Glob, check_list_length};
use model::journal::event::{Change, FileChange};
use model::journal::reason::read_reason;
use model::refusal::{Refusal, Result, suggest};
use model::release::selector::Selector;
use model::time::Moment;
use model::upstream::block::Block;
use store::db::{Conn, Origins, Served, Write};
use wheel::packaging::filename::Filename;
use wheel::packaging::text::quote;

use super::Catalog;

const MOST_BLOCKS: usize = 10_000;
/// The most downloads that one request reports.
const MOST_REPORTED: usize = 2000;

/// When each credential last got each file from each channel.
#[derive(Default)]
pub(super) struct Downloads {
    last_at: BTreeMap<(ChannelName, String, String), (Filename, Actor, Moment)>,
    is_cut_off: bool,
}

impl Downloads {
    /// Finds the downloads of the files that `requirement` matches, and for which `is_touched` holds.
    pub async fn matching(
        conn: &mut Conn,
        channels: &Channels,
        requirement: &Selector,
        served_as: Origins,
        is_touched: impl Fn(&Arc<Channel>, &Served, &Filename) -> bool,
    ) -> Result<Self> {
        let mut projects = match requirement.projects.literal() {
            Some(project) => vec![project],
            None => conn.served().projects(served_as).await?,
        };
        projects.retain(|project| requirement.projects.matches(project));
        let mut found = Self::default();
        for project in projects {
            for served in conn.served().of_project(&project, served_as).await? {
                let Ok(filename) = Filename::parse(&served.filename, project.parse().ok().as_ref())
                else {
                    continue;
                };
                let Some(channel) = channels.by_id(served.channel_id) else {
                    continue;
                };
                if !requirement.matches_file(&filename) || !is_touched(channel, &served, &filename)
                {
                    continue;
                }
                if found.last_at.len() == MOST_REPORTED {
                    found.is_cut_off = true;
                    return Ok(found);
                }
                let key = (
                    channel.name.clone(),
                    served.filename,
                    served.actor.to_string(),
                );
                let (_, _, last_at) =
                    found
                        .last_at
                        .entry(key)
                        .or_insert((filename, served.actor, served.last_at));
                *last_at = served.last_at.max(*last_at);
            }
        }
        Ok(found)
    }

    /// Logs one event for each file of each channel. `rule` continues a sentence that begins with a filename and "is".
    pub fn log(&self, write: &mut Write<'_>, by: &Actor, rule: &str) {
        let mut logged = BTreeSet::new();
        for ((channel, name, _), (filename, ..)) in &self.last_at {
            if logged.insert((channel, name)) {
                let rule = rule.to_owned();
                let change = Change::of_filename(channel, filename, FileChange::Block { rule });
                write.log(by, change);
            }
        }
    }

    /// Adds to `added` the downloads from the channels that `caller` maintains.
    fn report(self, added: &mut AddedBlocks, caller: &Caller) {
        added.is_cut_off |= self.is_cut_off;
        for ((channel, filename, _), (_, actor, at)) in self.last_at {
            if caller.has(Role::Maintain, channel.as_str()) {
                added.fetched.push(ServedFile {
                    channel,
                    filename,
                    actor,
                    last_day: at.date(),
                });
            }
        }
    }
}

impl Catalog {
    /// The blocks that hold in some channel which `caller` has a credential for. The names of other channels are left out.
    #[boxed]
    pub async fn blocks(&self, caller: &Caller) -> Result<Vec<Block>> {
        caller.identity()?;
        let channels = self.db.in_memory.channels();
        let is_known = |glob: &Glob| {
            channels
                .iter()
                .any(|one| caller.is_insider_of(one) && glob.matches(one.name.as_str()))
        };
        let mut blocks = Vec::new();
        for (_, mut block) in self.db.read().await?.blocks().all().await? {
            if !block.channels.is_empty() && !caller.is_admin_of_everything() {
                block.channels.retain(is_known);
                if block.channels.is_empty() {
                    continue;
                }
            }
            blocks.push(block);
        }
        Ok(blocks)
    }

    /// A block that is there already stays as it is, unless it is given a new reason.
    #[boxed]
    pub async fn add_blocks(&self, request: &NewBlocks, caller: &Caller) -> Result<AddedBlocks> {
        caller.need_role(Role::Admin)?;
        check_list_length("requirements", request.requirements.len())?;
        if request.requirements.is_empty() {
            return Err(Refusal::invalid(
                "Nothing is named. Give a requirement, such as litellm==1.82.7.",
            ));
        }
        let reason = read_reason(request.reason.as_deref().unwrap_or_default())?;
        let channels = self.db.in_memory.channels();
        let mut wanted = Vec::new();
        for requirement in &request.requirements {
            requirement.check_as_rule()?;
            let block = Block {
                requirement: requirement.clone(),
                channels: request.channels.clone(),
                reason: reason.clone(),
                created_at: self.db.clock.now(),
                created_by: caller.actor().clone(),
            };
            need_right_to(&block, caller)?;
            let downloads = self.downloads_blocked_by(&block, &channels).await?;
            wanted.push((block, downloads));
        }
        need_channels(&request.channels, &channels, caller)?;

        let (mut write, caller) = self.begin(caller).await?;
        let mut stored = write.blocks().all().await?;
        let mut added = AddedBlocks {
            blocks: Vec::new(),
            fetched: Vec::new(),
            is_cut_off: false,
        };
        for (block, downloads) in wanted {
            need_right_to(&block, &caller)?;
            let block = store_block(&mut write, &mut stored, block, &downloads, &caller).await?;
            added.blocks.push(block);
            downloads.report(&mut added, &caller);
        }
        if stored.len() > MOST_BLOCKS {
            return Err(Refusal::invalid(format!(
                "There are {MOST_BLOCKS} blocks, which is the limit. Remove some."
            )));
        }
        write.commit().await?;
        Ok(added)
    }

    /// The downloads that `block` would have refused. Call it without the write lock, since a pattern may match every
    /// file that was ever served.
    async fn downloads_blocked_by(&self, block: &Block, channels: &Channels) -> Result<Downloads> {
        let is_touched = |channel: &Arc<Channel>, served: &Served, _: &Filename| {
            reaches(block, channel, served, channels)
        };
        let mut conn = self.db.read().await?;
        Downloads::matching(
            &mut conn,
            channels,
            &block.requirement,
            Origins::All,
            is_touched,
        )
        .await
    }

    /// Removes each block with this requirement that `caller` could have added, and gives those.
    #[boxed]
    pub async fn remove_blocks(
        &self,
        requirement: &Selector,
        caller: &Caller,
    ) -> Result<Vec<Block>> {
        caller.need_role(Role::Admin)?;
        let visible = self.blocks(caller).await?;
        let (mut write, caller) = self.begin(caller).await?;
        let mut removed = Vec::new();
        for (id, block) in write.blocks().all().await? {
            if block.requirement == *requirement && need_right_to(&block, &caller).is_ok() {
                write.blocks().delete(id).await?;
                write.log(
                    caller.actor(),
                    Change::Block {
                        block: block.clone(),
                        is_removed: true,
                    },
                );
                removed.push(block);
            }
        }
        if removed.is_empty() {
            return Err(explain_no_removal(requirement, &visible, &caller));
        }
        write.commit().await?;
        Ok(removed)
    }

    /// Writes into the journal which advisories touch which served files, unless another replica just has.
    pub async fn report_advisories(
        &self,
        channel: &Channel,
        news: Vec<(Filename, Vec<String>)>,
    ) -> Result<()> {
        let mut write = self.db.write().await?;
        if self.db.in_memory.channels().by_id(channel.id).is_none() {
            return Ok(());
        }
        for (filename, advisories) in news {
            let mut ids = Vec::new();
            for id in advisories {
                if write
                    .served()
                    .note_advisory(channel.id, filename.as_str(), &id)
                    .await?
                {
                    ids.push(id);
                }
            }
            if !ids.is_empty() {
                let change =
                    Change::of_filename(&channel.name, &filename, FileChange::Advisory { ids });
                write.log(&System::Server.into(), change);
            }
        }
        write.commit().await
    }
}

/// Stores and logs `block`, unless the same one is there and is given no new reason. Returns the block that then holds.
/// `stored` has all blocks with their ids, and is kept current.
async fn store_block(
    write: &mut Write<'_>,
    stored: &mut Vec<(i64, Block)>,
    block: Block,
    downloads: &Downloads,
    caller: &Caller,
) -> Result<Block> {
    let is_same =
        |other: &Block| other.requirement == block.requirement && other.channels == block.channels;
    let existing = stored.iter().find(|(_, other)| is_same(other)).cloned();
    if let Some((_, same)) = &existing
        && (block.reason.is_empty() || block.reason == same.reason)
    {
        return Ok(same.clone());
    }
    let id = write.serial() + 1;
    write.blocks().insert(id, &block).await?;
    let change = Change::Block {
        block: block.clone(),
        is_removed: false,
    };
    write.log(caller.actor(), change);
    match existing {
        Some((old_id, _)) => {
            write.blocks().delete(old_id).await?;
            stored.retain(|(other, _)| *other != old_id);
        }
        None => downloads.log(write, caller.actor(), &block.describe()),
    }
    stored.push((id, block.clone()));
    Ok(block)
}

/// Why no block with this requirement was removed. `visible` are the blocks that `caller` may see.
fn explain_no_removal(requirement: &Selector, visible: &[Block], caller: &Caller) -> Refusal {
    if visible
        .iter()
        .any(|block| block.requirement == *requirement)
    {
        let why = format!(
            "The block {requirement} holds in channels that {} is no admin of.",
            caller.actor()
        );
        return Refusal::forbidden(why).advising(Advice::CoverEverything);
    }
    let wanted = requirement.to_string();
    let known = visible.iter().map(|block| block.requirement.to_string());
    let near = suggest(&wanted, known);
    let why = format!("There is no block {}.{near}", quote(&wanted));
    Refusal::absent(why).advising(Advice::List("block"))
}

fn need_right_to(block: &Block, caller: &Caller) -> Result<()> {
    let grant = block.grant();
    grant.check()?;
    if !caller.need_role(Role::Admin)?.manages(&grant) {
        let why = format!(
            "{} can block only within its own channels and projects.",
            caller.actor()
        );
        return Err(Refusal::forbidden(format!(
            "{why} Name those with --channel, or ask an admin of everything."
        )));
    }
    Ok(())
}

/// Refuses a pattern that matches no channel. Its block would hold nowhere, and say that nobody has fetched the file.
fn need_channels(globs: &[Glob], channels: &Channels, caller: &Caller) -> Result<()> {
    for glob in globs {
        if channels.iter().any(|one| glob.matches(one.name.as_str())) {
            continue;
        }
        let readable = channels.readable_by(caller).map(|one| one.name.as_str());
        let near = suggest(&glob.to_string(), readable);
        let why = format!("No channel matches {glob}, so nothing was blocked.{near}");
        return Err(Refusal::invalid(why).advising(Advice::List("channel")));
    }
    Ok(())
}

/// Whether a block holds for a file that was served through `channel`.
fn reaches(block: &Block, channel: &Arc<Channel>, served: &Served, channels: &Channels) -> bool {
    match served.home_id {
        Some(home) => {
            block.holds_in(channel)
                || channels
                    .by_id(home)
                    .is_some_and(|home| block.holds_in(home))
        }
        // It may have come from the upstream of any channel that is included.
        None => channels
            .with_included(channel)
            .iter()
            .any(|other| block.holds_in(other)),
    }
}
