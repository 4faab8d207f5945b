//! Which CI jobs a trusted publisher lets in, by the claims of their identity tokens.

use serde_json::Value;
use url::Url;
use wildmatch::WildMatch;

use model::access::check_credential_name;
use model::advice::Advice;
use model::api::{MAX_KEYS_BYTES, Publisher};
use model::glob::check_list_length;
use model::refusal::{Refusal, Result};
use wheel::packaging::text::printable;

use super::discovery::{is_secure, keys_in};
use super::oidc::Claims;
use model::access::actor::Run;

pub const FOREIGN_CODE_EVENT: &str = "pull_request_target";
const MAX_TEXT: usize = 500;

/// Issuers that sign for the whole world, each with the claims that say whose job it is.
const SHARED_ISSUERS: [(&str, &str, [&str; 5]); 2] = [
    (
        "github",
        "https://token.actions.githubusercontent.com",
        [
            "repository",
            "repository_owner_id",
            "repository_id",
            "repository_owner",
            "sub",
        ],
    ),
    (
        "gitlab",
        "https://gitlab.com",
        [
            "project_path",
            "namespace_id",
            "project_id",
            "namespace_path",
            "sub",
        ],
    ),
];
/// Names that their systems treat without regard to case.
const CASELESS_CLAIMS: [&str; 4] = [
    "repository",
    "repository_owner",
    "project_path",
    "namespace_path",
];
/// The most characters of a claim that the journal keeps.
const LONGEST_KEPT_CLAIM: usize = 200;

pub fn issuer_url(publisher: &Publisher) -> &str {
    let shared = SHARED_ISSUERS
        .iter()
        .find(|(word, ..)| publisher.issuer.eq_ignore_ascii_case(word));
    shared.map_or(publisher.issuer.trim_end_matches('/'), |(_, url, _)| url)
}

pub fn text(claims: &Claims, key: &str) -> Option<String> {
    match claims.get(key)? {
        Value::String(text) => Some(text.clone()),
        value @ (Value::Number(_) | Value::Bool(_)) => Some(value.to_string()),
        _ => None,
    }
}

/// The workflow's file in `OWNER/REPO/.github/workflows/FILE@REF`. Both the file and the ref may hold an `@`.
fn workflow_file(workflow_ref: &str) -> Option<&str> {
    let file_and_ref = workflow_ref.split_once("/.github/workflows/")?.1;
    // A filename has no slash, so the ref begins at the last `@` before the first one.
    Some(file_and_ref.split('/').next()?.rsplit_once('@')?.0)
}

fn holds(claims: &Claims, key: &str, wanted: &str) -> bool {
    let workflow_ref = text(claims, "workflow_ref");
    // GitHub's own `workflow` is a display name, which any workflow can give itself.
    let found = match &workflow_ref {
        Some(path)
            if key == "workflow" && (wanted.ends_with(".yml") || wanted.ends_with(".yaml")) =>
        {
            workflow_file(path).map(str::to_owned)
        }
        _ => text(claims, key),
    };
    // GitHub ignores an environment's case. In GitLab, `Release` is another environment than a protected `release`.
    let is_caseless = CASELESS_CLAIMS.contains(&key)
        || (key == "environment" && claims.contains_key("repository"));
    let pattern = if is_caseless {
        WildMatch::new_case_insensitive
    } else {
        WildMatch::new
    };
    found.is_some_and(|found| pattern(wanted).matches(&found))
}

pub fn fits(publisher: &Publisher, claims: &Claims) -> bool {
    publisher
        .claims
        .iter()
        .all(|(key, wanted)| holds(claims, key, wanted))
}

/// Whether the run is for a pull request from anywhere, and the publisher does not allow that.
/// Such a run has the repository's identity and may run a stranger's code, so a publisher must ask for it by name.
pub fn is_unwanted_event(publisher: &Publisher, claims: &Claims) -> bool {
    text(claims, "event_name").is_some_and(|event| event == FOREIGN_CODE_EVENT)
        && publisher
            .claims
            .get("event_name")
            .is_none_or(|wanted| wanted != FOREIGN_CODE_EVENT)
}

pub fn check(publisher: &Publisher) -> Result<()> {
    check_credential_name(&publisher.name)?;
    let issuer = issuer_url(publisher);
    let is_plain = |url: Url| {
        is_secure(&url) && url.username().is_empty() && url.query().or(url.fragment()).is_none()
    };
    if issuer.len() > MAX_TEXT || !Url::parse(issuer).is_ok_and(is_plain) {
        return Err(Refusal::invalid(
            "An issuer is github, gitlab or an https URL. Copy the 'iss' claim of its tokens.",
        )
        .about("url"));
    }
    if let Some(jwks) = &publisher.jwks {
        check_keys(jwks).map_err(|refusal| refusal.about("jwks"))?;
    }
    check_claims(publisher, issuer).map_err(|refusal| refusal.about("claims"))
}

fn check_claims(publisher: &Publisher, issuer: &str) -> Result<()> {
    check_list_length("claims", publisher.claims.len())?;
    let has_bad_length = |text: &String| text.is_empty() || text.len() > MAX_TEXT;
    if publisher
        .claims
        .iter()
        .any(|(key, value)| has_bad_length(key) || has_bad_length(value))
    {
        return Err(Refusal::invalid(format!(
            "A claim is KEY=VALUE, each of 1 to {MAX_TEXT} characters."
        )));
    }
    let owners = SHARED_ISSUERS
        .iter()
        .find(|(_, url, _)| *url == issuer)
        .map(|(.., claims)| claims);
    if !publisher
        .claims
        .iter()
        .any(|(key, pattern)| names_an_owner(key, pattern, owners))
    {
        let of_owner =
            |[name, id, ..]: &[&str; 5]| vec![format!("{name}=OWNER/NAME"), format!("{id}=NUMBER")];
        let claims = owners.map_or(vec!["sub=SUBJECT".to_owned()], of_owner);
        return Err(Refusal::invalid("These claims would let anyone's job in.")
            .advising(Advice::AddClaims(claims)));
    }
    Ok(())
}

fn check_keys(jwks: &str) -> Result<()> {
    if let Ok(url) = Url::parse(jwks) {
        if jwks.len() > MAX_TEXT || !is_secure(&url) || !url.username().is_empty() {
            return Err(Refusal::invalid(
                "The URL of the jwks must be https, with no user. Or give the keys as a file.",
            ));
        }
        return Ok(());
    }
    let set: Value = serde_json::from_str(jwks).unwrap_or_default();
    if jwks.len() as u64 > MAX_KEYS_BYTES || keys_in(&set).is_empty() {
        return Err(Refusal::invalid(
            "The jwks is no set of keys as JSON, of up to 64 KiB. For a cluster, give what 'kubectl get --raw /openid/v1/jwks' prints.",
        ));
    }
    let mut keys = set["keys"].as_array().into_iter().flatten();
    if keys.any(|key| key.get("d").or(key.get("k")).is_some()) {
        return Err(Refusal::invalid(
            "The jwks holds a secret key. Give only the public ones.",
        ));
    }
    Ok(())
}

/// Whether a claim keeps strangers' jobs out. `owners` are the claims that can do so at a shared issuer.
fn names_an_owner(key: &str, pattern: &str, owners: Option<&[&str; 5]>) -> bool {
    if owners.is_some_and(|owners| !owners.contains(&key)) {
        return false;
    }
    let path = pattern
        .trim_start_matches("repo:")
        .trim_start_matches("project_path:");
    let Some((before_wildcard, _)) = path.split_once(['*', '?']) else {
        return true;
    };
    if owners.is_some() {
        before_wildcard.contains('/')
    } else {
        !before_wildcard.is_empty()
    }
}

/// The run that an identity token is from. Issuers have different names for each fact, so several are tried.
pub fn run_of(claims: &Claims) -> Run {
    let first_of = |keys: &[&str]| {
        let value = keys.iter().find_map(|key| text(claims, key))?;
        let start: String = value.chars().take(LONGEST_KEPT_CLAIM).collect();
        Some(printable(&start).to_string())
    };
    Run {
        source: first_of(&["repository", "project_path", "sub"]),
        commit: first_of(&["sha"]),
        id: first_of(&["run_id", "pipeline_id"]),
    }
}
