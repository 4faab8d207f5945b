//! The legacy upload API, which twine and every other publisher speak.

use std::collections::HashMap;

use axum::body::Body;
use axum::response::IntoResponse;
use http::header;
use http::request::Parts;

use model::access::Caller;
use model::api::{Action, ChangeRequest};
use model::channel::conflict::{Outcome, Skipping};
use model::channel::view::Scope;
use model::refusal::{Cause, Refusal, Result};
use model::release::selector::Selector;
use services::app::App;
use services::catalog::{Claims, Destination, Upload};
use store::config::parse_switch;
use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;
use wheel::packaging::text::{count, human_bytes, quote};
use wheel::packaging::version;

use super::form::Form;
use model::simple::route::{misspelled_view, upload_scope};
use serving::Response;
use serving::inbound::Inbound;

/// The fields of the form that are used. All other facts are read from the archive.
const KEPT_FIELDS: [&str; 6] = [
    ":action",
    "name",
    "version",
    "sha256_digest",
    "blake2_256_digest",
    "md5_digest",
];
const LONGEST_KEPT_FIELD: usize = 1024;
/// What a field counts as besides its text, so that endless empty ones meet the limit too.
const FIELD_OVERHEAD: u64 = 64;
/// Publishers send the file last. This allows for the boundaries, and for a form that is made otherwise.
const TEXT_AFTER_FILE: u64 = 256 << 10;

type Fields = HashMap<String, String>;

pub async fn upload(
    app: &App,
    path: &str,
    caller: &Caller,
    head: &Parts,
    body: Body,
) -> Result<Response> {
    let Some(scope) = upload_scope(path) else {
        caller.identity()?;
        let cure = misspelled_view(path)
            .unwrap_or("Use /CHANNEL/, or a view such as /CHANNEL/cu128/.".to_owned());
        return Err(Refusal::absent(format!(
            "{} takes no uploads. {cure}",
            quote(path)
        )));
    };
    let answer = act_on_form(app, scope, caller, head, Inbound::new(body, app)).await;
    let message = answer.inspect_err(|refusal| app.catalog.note_refusal(caller, refusal))?;
    Ok(format!("{message}\n").into_response())
}

/// Publishes the file of an upload form, or does what else the form asks. Gives the message for its sender.
async fn act_on_form(
    app: &App,
    scope: Scope,
    caller: &Caller,
    head: &Parts,
    body: Inbound,
) -> Result<String> {
    let skip_existing = skip_existing(head.uri.query().unwrap_or_default());
    let skipping = Skipping::asked_if(matches!(skip_existing, Ok(true)));
    let destination = app
        .catalog
        .destination(scope.clone(), caller, skipping)
        .await?;
    // A caller who may not publish is told that first.
    skip_existing?;
    let content_type = head
        .headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    app.catalog.check_size(
        body.declared_size()
            .saturating_sub(app.config.limits.max_form_size),
    )?;
    let (fields, upload) = if content_type.starts_with("application/x-www-form-urlencoded") {
        let text = body
            .read_all(64 << 10, "Send a file as multipart/form-data.")
            .await?;
        (
            url::form_urlencoded::parse(&text).into_owned().collect(),
            None,
        )
    } else {
        let declared = body.declared_size();
        read_form(app, &destination, Form::new(body, content_type)?, declared).await?
    };
    let action = fields.get(":action").map_or("file_upload", String::as_str);
    match (action, upload) {
        ("file_upload", Some(upload)) => publish(app, upload, fields, &destination).await,
        ("file_upload", None) => Err(Refusal::invalid(
            "The form has no file. Send it in the field 'content'.",
        )),
        ("remove_pkg", _) => remove_release(app, scope, caller, &fields).await,
        (other, _) => Err(Refusal::invalid(format!(
            "The :action {} does nothing here. Use file_upload.",
            quote(other)
        ))),
    }
}

/// Publishes a received file, and returns what its sender is told.
async fn publish(
    app: &App,
    upload: Upload<'_>,
    mut fields: Fields,
    destination: &Destination,
) -> Result<String> {
    let mut digest = |name: &str| {
        fields
            .remove(name)
            .filter(|digest| !digest.trim().is_empty())
    };
    let claims = Claims {
        sha256: digest("sha256_digest"),
        blake2_256: digest("blake2_256_digest"),
        md5: digest("md5_digest"),
    };
    let received = upload.finish(claims).await?;
    let (published, entry) = app.catalog.publish(received, destination, None).await?;
    let what = match published.outcome {
        Outcome::New => "is published",
        Outcome::Identical => "was there already, with the same bytes",
        Outcome::Relisted => "is listed again",
        Outcome::Skipped => "was skipped, and the first file stays",
        Outcome::Replaced => "replaces the earlier file",
    };
    let mut message = format!("{} {what}.", entry.filename.as_str());
    for warning in &published.warnings {
        message.push_str(&format!("\nWarning: {warning}"));
    }
    if let Some(warning) = &published.file.warning {
        message.push_str(&format!("\nWarning: For this wheel, {warning}."));
    }
    Ok(message)
}

/// Whether the query says `skip_existing`. Any other key with "skip" in it is refused: it is likely a misspelling,
/// which would otherwise show only as a conflict some night.
fn skip_existing(query: &str) -> Result<bool> {
    let not_understood =
        || Refusal::invalid("The upload URL's query is not understood. Write ?skip_existing=true.");
    let mut skips = false;
    for (key, value) in url::form_urlencoded::parse(query.as_bytes()) {
        let key = key.to_ascii_lowercase().replace('-', "_");
        if !key.contains("skip") {
            continue;
        }
        if key != "skip_existing" {
            return Err(not_understood());
        }
        skips = if value.is_empty() {
            true
        } else {
            // Some publishers add a slash to whatever URL they are given.
            parse_switch(value.trim_end_matches('/')).map_err(|_| not_understood())?
        };
    }
    Ok(skips)
}

async fn read_form<'a>(
    app: &'a App,
    destination: &Destination,
    mut form: Form,
    declared_size: u64,
) -> Result<(Fields, Option<Upload<'a>>)> {
    let mut fields = Fields::new();
    let mut upload = None;
    let mut text_bytes = 0;
    let limit = app.config.limits.max_form_size;
    while let Some(mut field) = form.next_field().await? {
        let name = field.name().unwrap_or_default().to_owned();
        if name == "content" {
            if upload.is_some() {
                return Err(Refusal::invalid(
                    "The form has two files. Send each in a request of its own.",
                ));
            }
            let filename: Filename = field
                .file_name()
                .ok_or_else(|| {
                    Refusal::invalid(
                        "The file has no name. Send it as 'curl -F content=@FILE' does.",
                    )
                })?
                .parse()?;
            destination.precheck(&filename)?;
            let least_size = declared_size.saturating_sub(text_bytes + TEXT_AFTER_FILE);
            let upload = upload.insert(
                app.catalog
                    .receive(filename, least_size, destination)
                    .await?,
            );
            while let Some(chunk) = form.next_chunk(&mut field).await? {
                upload.push(&chunk).await?;
            }
            continue;
        }
        let mut value = Vec::new();
        text_bytes += FIELD_OVERHEAD
            + field
                .headers()
                .values()
                .map(|header| header.len() as u64)
                .sum::<u64>();
        while text_bytes <= limit
            && let Some(chunk) = form.next_chunk(&mut field).await?
        {
            text_bytes += chunk.len() as u64;
            value.extend_from_slice(&chunk[..chunk.len().min(LONGEST_KEPT_FIELD - value.len())]);
        }
        if text_bytes > limit {
            let message = format!(
                "The form's text is over {}. Shorten the description, or raise max-form-size.",
                human_bytes(limit)
            );
            return Err(Refusal::new(Cause::TooLarge, message));
        }
        if KEPT_FIELDS.contains(&name.as_str()) {
            fields.insert(name, String::from_utf8_lossy(&value).into_owned());
        }
    }
    Ok((fields, upload))
}

/// Deletes a release, as pypiserver's `remove_pkg` action does.
async fn remove_release(
    app: &App,
    channel: Scope,
    caller: &Caller,
    fields: &Fields,
) -> Result<String> {
    let field = |name| {
        fields.get(name).ok_or_else(|| {
            Refusal::invalid("remove_pkg needs the fields 'name' and 'version'. Send both.")
        })
    };
    let projects = field("name")?.parse::<ProjectName>()?.as_str().parse()?;
    let selector = Selector::new(projects, Some(version::parse(field("version")?)?));
    let request = ChangeRequest {
        action: Action::Delete,
        channel,
        select: vec![selector],
        reason: None,
        only: Vec::new(),
        removal: None,
        dry_run: false,
        plan: None,
    };
    let report = app.catalog.change(&request, caller).await?;
    Ok(format!("Deleted {}.", count(report.changed.len(), "file")))
}
