//! `wheelyard token`

use anyhow::Result;
use serde_json::json;

use model::api::{CreatedToken, NewToken, Rotation, TokenInfo};
use model::time::{Moment, Period};
use system::clock::Clock;

use crate::connection::api::{Api, Server, segment};
use crate::connection::saved_login::SavedLogins;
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
    /// Create a token, and print it this once
    #[command(
        after_help = "Example:\n  wheelyard token create ci --role publish --channel nightly --expires 90d"
    )]
    Create {
        name: String,
        #[command(flatten)]
        grant: GrantArgs,
        /// How long it lasts, such as 12h or 90d [default: for ever]
        #[arg(long, value_name = "TIME")]
        expires: Option<String>,
        /// Let it act as you, and shrink and end with you. Users who are no admins make no others
        #[arg(long)]
        personal: bool,
    },
    /// Give a token a new secret, and print it this once. One that expires lasts as long again
    #[command(after_help = "Example:\n  wheelyard token rotate ci --overlap 1d")]
    Rotate {
        name: String,
        /// How long the old secret goes on working [default: it ends at once]
        #[arg(long, value_name = "TIME")]
        overlap: Option<Period>,
    },
    /// List the tokens, with their last use
    #[command(after_help = "Example:\n  wheelyard token list")]
    List,
    /// End a token at once
    #[command(after_help = "Example:\n  wheelyard token revoke ci")]
    Revoke { name: String },
}

pub async fn run(Args { command, server }: Args, out: Output) -> Result<()> {
    let api = server.connect()?;
    match command {
        Command::Create {
            name,
            grant,
            expires,
            personal,
        } => {
            let grant = Some(grant.checked(&api).await);
            create(
                &api,
                NewToken {
                    name,
                    grant,
                    expires,
                    personal,
                },
                out,
            )
            .await
        }
        Command::Rotate { name, overlap } => rotate(&api, &name, overlap, out).await,
        Command::List => list(&api, out).await,
        Command::Revoke { name } => revoke(&api, &name, out).await,
    }
}

async fn create(api: &Api, new: NewToken, out: Output) -> Result<()> {
    let created: CreatedToken = api.post("tokens", &new).await?;
    say(format!(
        "Created the token {} ({}). It is shown only this once.",
        created.info.name,
        created.info.access()
    ));
    out.result(&created, || vec![created.token.clone()])
}

async fn rotate(api: &Api, name: &str, overlap: Option<Period>, out: Output) -> Result<()> {
    let path = format!("tokens/{}/rotate", segment(name));
    let created: CreatedToken = api.post(&path, &Rotation { overlap }).await?;
    let old = match overlap {
        Some(period) => format!("works for up to {period} more, and any before it has ended"),
        None => "has ended".to_owned(),
    };
    say(format!(
        "The token {} has a new secret, which is shown only this once. The old one {old}.",
        created.info.name
    ));
    SavedLogins::replace_token(&api.public_url()?, &created)?;
    out.result(&created, || vec![created.token.clone()])
}

async fn list(api: &Api, out: Output) -> Result<()> {
    let tokens: Vec<TokenInfo> = api.get("tokens", &()).await?;
    let now = Clock::from_environment().now();
    let time = |moment: Option<Moment>| moment.map_or("never".to_owned(), Moment::to_the_second);
    let headings = [
        "TOKEN",
        "ACCESS",
        "EXPIRES (UTC)",
        "LAST USED (UTC)",
        "MADE BY",
    ];
    let row = |token: &TokenInfo| {
        let mut expires = time(token.expires_at);
        if token.expires_at.is_some_and(|end| end <= now) {
            expires.push_str(" (expired)");
        }
        [
            token.name.clone(),
            token.access(),
            expires,
            time(token.last_used_at),
            token.created_by.to_string(),
        ]
    };
    out.rows(&tokens, "There are no tokens.", headings, row)
}

async fn revoke(api: &Api, name: &str, out: Output) -> Result<()> {
    api.delete(&format!("tokens/{}", segment(name))).await?;
    let message = format!("Revoked the token {name}.");
    out.done(&json!({ "revoked": name }), message)
}
