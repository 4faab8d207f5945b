//! `wheelyard publisher`

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use serde_json::json;

use model::api::{MAX_KEYS_BYTES, Publisher};
use wheel::packaging::text::read_saved_within;

use crate::connection::api::{Api, Server, segment};
use crate::grant::GrantArgs;
use crate::terminal::output::{Output, say};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Trust the CI jobs or the pods whose identity tokens have these claims
    ///
    /// With --role read, such a token is itself the password.
    #[command(
        after_help = "Example:\n  wheelyard publisher add kern --issuer github --claim repository=acme/kern \\\n    \
        --claim repository_owner_id=123456 --claim workflow=release.yml --role publish --channel staging"
    )]
    Add {
        name: String,
        /// Who signs the tokens
        #[arg(long, value_name = "github|gitlab|URL")]
        issuer: String,
        /// The issuer's public keys, if it does not publish them itself. A file is read now, and a URL whenever a key is new
        #[arg(long, value_name = "FILE|URL")]
        jwks: Option<String>,
        /// A claim that must hold, in which * stands for any text. May be repeated
        #[arg(long, value_name = "KEY=VALUE", required = true, value_parser = parse_claim)]
        claim: Vec<(String, String)>,
        /// How long each minted token lasts, up to 1d. uv sends all its files on one [default: 15m]
        #[arg(long, value_name = "TIME")]
        lifetime: Option<String>,
        #[command(flatten)]
        grant: GrantArgs,
    },
    /// List the trusted publishers
    #[command(after_help = "Example:\n  wheelyard publisher list")]
    List,
    /// Stop trusting a publisher, and end its tokens
    #[command(after_help = "Example:\n  wheelyard publisher remove kern")]
    Remove { name: String },
}

fn parse_claim(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text
        .split_once('=')
        .ok_or("write KEY=VALUE, such as repository=acme/kern")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

pub async fn run(Args { command, server }: Args, out: Output) -> Result<()> {
    let api = server.connect()?;
    match command {
        Command::Add {
            name,
            issuer,
            jwks,
            claim,
            lifetime,
            grant,
        } => {
            let claims = by_key(claim)?;
            let grant = grant.checked(&api).await;
            add(
                &api,
                Publisher {
                    name,
                    issuer,
                    claims,
                    lifetime,
                    jwks: jwks.map(read_unless_url).transpose()?,
                    grant,
                },
                out,
            )
            .await
        }
        Command::List => list(&api, out).await,
        Command::Remove { name } => remove(&api, &name, out).await,
    }
}

fn read_unless_url(place: String) -> Result<String> {
    if place.contains("://") {
        return Ok(place);
    }
    read_saved_within(place.as_ref(), MAX_KEYS_BYTES)
        .map_err(|why| anyhow!("{place} {why}. Check --jwks."))
}

/// The claims as a map. It fails if two have one key.
fn by_key(claims: Vec<(String, String)>) -> Result<BTreeMap<String, String>> {
    let given = claims.len();
    let map = BTreeMap::from_iter(claims);
    ensure!(
        map.len() == given,
        "A claim is given twice, and both cannot hold. Add a publisher for each value."
    );
    Ok(map)
}

async fn add(api: &Api, new: Publisher, out: Output) -> Result<()> {
    let publisher: Publisher = api.post("publishers", &new).await?;
    let is_shared_issuer = !publisher.issuer.contains("://");
    let has_id = publisher.claims.keys().any(|key| key.ends_with("_id"));
    if is_shared_issuer && !has_id {
        say(
            "warning: A name that is given up can be taken by anyone. Add the claim repository_owner_id or namespace_id.",
        );
    }
    let message = format!(
        "Added the publisher {} ({}).",
        publisher.name, publisher.grant
    );
    out.done(&publisher, message)
}

async fn list(api: &Api, out: Output) -> Result<()> {
    let publishers: Vec<Publisher> = api.get("publishers", &()).await?;
    let headings = ["PUBLISHER", "ACCESS", "ISSUER", "CLAIMS"];
    let row = |publisher: &Publisher| {
        let claims: Vec<String> = publisher
            .claims
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        let access = match &publisher.lifetime {
            Some(lifetime) => format!("{}, lasting {lifetime}", publisher.grant),
            None => publisher.grant.to_string(),
        };
        [
            publisher.name.clone(),
            access,
            publisher.issuer.clone(),
            claims.join(" "),
        ]
    };
    out.rows(&publishers, "There are no publishers.", headings, row)
}

async fn remove(api: &Api, name: &str, out: Output) -> Result<()> {
    api.delete(&format!("publishers/{}", segment(name))).await?;
    let message = format!("Removed the publisher {name}.");
    out.done(&json!({ "removed": name }), message)
}
