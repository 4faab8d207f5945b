//! Trusted publishers: CI jobs that exchange an identity token for a short-lived token of ours.

use std::time::Duration;

use serde_json::Value;
use url::Url;
use wildmatch::WildMatch;

use super::oidc::{self, Claims, LEEWAY, refused};
use super::tokens::{need_lasting, new_secret};
use super::{Auth, digest};
use crate::model::access::{Caller, Role, check_credential_name};
use crate::model::api::{CreatedToken, Publisher, TokenInfo};
use crate::model::glob::check_list_length;
use crate::model::refusal::{Refusal, Result};
use crate::model::time::Moment;
use crate::packaging::text::{printable, quote};
use crate::random;

const MINTED_TOKENS_LAST: Duration = Duration::from_secs(15 * 60);
const MAX_TEXT: usize = 500;

/// Issuers that sign for the whole world, each with the claims that say whose job it is.
const SHARED_ISSUERS: [(&str, &str, [&str; 5]); 2] = [
    (
        "github",
        "https://token.actions.githubusercontent.com",
        ["repository", "repository_owner_id", "repository_id", "repository_owner", "sub"],
    ),
    ("gitlab", "https://gitlab.com", ["project_path", "namespace_id", "project_id", "namespace_path", "sub"]),
];
/// Names that their systems treat without regard to case.
const CASELESS_CLAIMS: [&str; 5] = ["repository", "repository_owner", "environment", "project_path", "namespace_path"];
/// How a run is shown, from the first of each set of claims that its token has.
const RUN_FACTS: [(&str, &[&str]); 3] =
    [("", &["repository", "project_path", "sub"]), ("commit ", &["sha"]), ("run ", &["run_id", "pipeline_id"])];

fn issuer_url(publisher: &Publisher) -> &str {
    let shared = SHARED_ISSUERS.iter().find(|(word, ..)| publisher.issuer.eq_ignore_ascii_case(word));
    shared.map_or(publisher.issuer.trim_end_matches('/'), |(_, url, _)| url)
}

fn text(claims: &Claims, key: &str) -> Option<String> {
    match claims.get(key)? {
        Value::String(text) => Some(text.clone()),
        value @ (Value::Number(_) | Value::Bool(_)) => Some(value.to_string()),
        _ => None,
    }
}

fn holds(claims: &Claims, key: &str, wanted: &str) -> bool {
    // GitHub's own `workflow` is a display name, which any workflow can give itself.
    let found = match text(claims, "workflow_ref") {
        Some(path) if key == "workflow" && (wanted.ends_with(".yml") || wanted.ends_with(".yaml")) => {
            path.split('@').next().and_then(|path| path.rsplit('/').next()).map(str::to_owned)
        }
        _ => text(claims, key),
    };
    let pattern = if CASELESS_CLAIMS.contains(&key) { WildMatch::new_case_insensitive } else { WildMatch::new };
    found.is_some_and(|found| pattern(wanted).matches(&found))
}

fn check(publisher: &Publisher) -> Result<()> {
    check_credential_name(&publisher.name)?;
    check_list_length("claims", publisher.claims.len())?;
    let issuer = issuer_url(publisher);
    let is_plain =
        |url: Url| oidc::is_secure(&url) && url.username().is_empty() && url.query().or(url.fragment()).is_none();
    if issuer.len() > MAX_TEXT || !Url::parse(issuer).is_ok_and(is_plain) {
        return Err(Refusal::invalid(
            "An issuer is github, gitlab or an https URL. Copy the 'iss' claim of its tokens.",
        ));
    }
    if publisher
        .claims
        .iter()
        .any(|(key, value)| [key, value].iter().any(|text| text.is_empty() || text.len() > MAX_TEXT))
    {
        return Err(Refusal::invalid(format!("A claim is KEY=VALUE, each of 1 to {MAX_TEXT} characters.")));
    }
    let owners = SHARED_ISSUERS.iter().find(|(_, url, _)| *url == issuer).map(|(.., claims)| claims);
    let names_an_owner = |(key, value): (&String, &String)| {
        let fixed = value.trim_start_matches("repo:").trim_start_matches("project_path:").split(['*', '?']).next();
        let is_narrow = !value.contains(['*', '?'])
            || fixed.is_some_and(|fixed| owners.map_or(!fixed.is_empty(), |_| fixed.contains('/')));
        is_narrow && owners.is_none_or(|owners| owners.contains(&key.as_str()))
    };
    if !publisher.claims.iter().any(names_an_owner) {
        let example =
            owners.map_or("sub=SUBJECT".to_owned(), |[name, id, ..]| format!("{name}=OWNER/NAME --claim {id}=NUMBER"));
        return Err(Refusal::invalid(format!("These claims would let anyone's job in. Add --claim {example}.")));
    }
    Ok(())
}

impl Auth {
    pub async fn publishers(&self, caller: &Caller) -> Result<Vec<Publisher>> {
        let admin = caller.need_role(Role::Admin)?;
        let mut publishers = self.db.read().await?.publishers().await?;
        publishers.retain(|publisher| admin.grant.covers(&publisher.grant));
        Ok(publishers)
    }

    pub async fn add_publisher(&self, publisher: &Publisher, caller: &Caller) -> Result<()> {
        caller.need_to_manage(&publisher.grant)?;
        need_lasting(caller)?;
        check(publisher)?;
        let (mut write, name) = (self.db.write().await?, &publisher.name);
        if !write.insert_publisher(publisher).await? {
            return Err(Refusal::invalid(format!(
                "The publisher {name} exists already. Remove it first, or choose another name."
            )));
        }
        write.log_credential(caller.name(), "publisher-add", format!("{name}: {}", publisher.grant)).await?;
        write.commit().await
    }

    pub async fn remove_publisher(&self, name: &str, caller: &Caller) -> Result<()> {
        caller.need_role(Role::Admin)?;
        let mut write = self.db.write().await?;
        let Some(publisher) = write.publishers().await?.into_iter().find(|publisher| publisher.name == name) else {
            return Err(Refusal::absent(format!(
                "There is no publisher {}. 'wheelyard publisher list' shows them.",
                quote(name)
            )));
        };
        caller.need_to_manage(&publisher.grant)?;
        write.delete_publisher(name).await?;
        write.log_credential(caller.name(), "publisher-remove", publisher.name).await?;
        write.commit().await
    }

    pub async fn mint(&self, identity_token: &str) -> Result<CreatedToken> {
        let issuer = oidc::claimed_issuer(identity_token)?;
        let trusts_issuer = |publisher: &Publisher| issuer_url(publisher) == issuer.trim_end_matches('/');
        if issuer.ends_with("//") || !self.db.read().await?.publishers().await?.iter().any(trusts_issuer) {
            return Err(refused(format!(
                "is from {}, which no publisher names. Use 'wheelyard publisher add'.",
                quote(&issuer)
            )));
        }
        let claims = self.issuers.verify(identity_token, &issuer, &self.audience).await?;
        let facts = RUN_FACTS.iter().filter_map(|(label, keys)| {
            let value = keys.iter().find_map(|key| text(&claims, key))?;
            Some(format!("{label}{}", printable(&value.chars().take(200).collect::<String>())))
        });
        let run = facts.collect::<Vec<_>>().join(", ");

        let mut write = self.db.write().await?;
        let fits = |publisher: &Publisher| publisher.claims.iter().all(|(key, wanted)| holds(&claims, key, wanted));
        let fitting =
            write.publishers().await?.into_iter().filter(|publisher| trusts_issuer(publisher) && fits(publisher));
        let Some(publisher) = fitting.min_by_key(|publisher| std::cmp::Reverse(publisher.claims.len())) else {
            return Err(refused(format!(
                "({run}) fits no publisher's claims. Compare them with 'wheelyard publisher list'."
            )));
        };
        // The signature is left out, since one message can have several.
        let signed = identity_token.rsplit_once('.').unwrap_or_default().0;
        let id = text(&claims, "jti").map_or_else(|| signed.to_owned(), |id| format!("{issuer} {id}"));
        let ends =
            Moment((claims.get("exp").and_then(Value::as_f64).unwrap_or(f64::MAX) * 1e6) as i64).plus(LEEWAY * 2);
        if !write.spend_identity_token(&hex::encode(digest(&id)), ends).await? {
            return Err(refused("was used before. Get a new one for each exchange."));
        }
        let (token, now) = (new_secret(), Moment::now());
        let info = TokenInfo {
            name: format!("{}/{}", publisher.name, random::hex(8)),
            grant: publisher.grant,
            created_at: now,
            created_by: format!("publisher:{} ({run})", publisher.name),
            expires_at: Some(now.plus(MINTED_TOKENS_LAST)),
            last_used_at: None,
        };
        write.insert_token(&info, &hex::encode(digest(&token)), Some(&publisher.name)).await?;
        write.log_credential(&info.created_by, "token-mint", format!("{}: {}", info.name, info.grant)).await?;
        write.commit().await?;
        Ok(CreatedToken { token, info })
    }

    /// Ends a minted token early. Any other text is passed over.
    pub async fn burn(&self, secret: &str) -> Result<()> {
        self.db.catch_up().await?;
        let credentials = self.db.mirror.credentials().clone();
        let Some(token) = credentials.tokens.get(&digest(secret)).filter(|token| token.is_minted) else {
            return Ok(());
        };
        let mut write = self.db.write().await?;
        write.delete_token(&token.name).await?;
        write.log_credential(&token.identity.name, "token-revoke", token.name.clone()).await?;
        write.commit().await
    }
}
