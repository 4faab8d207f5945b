//! Bringing the copy in memory up to date from the journal.

use std::collections::HashMap;

use model::journal::event::{Change, CredentialChange};
use model::refusal::Result;
use model::upstream::block::Blocks;

use super::connection::Conn;
use super::in_memory::{InMemory, Update};
use super::journal::{News, Position};
use super::schema::need_known;
use super::users::StoredUser;

/// Further behind than this, reading everything again is quicker than following.
const MOST_EVENTS_BEHIND: i64 = 20_000;

/// Applies all that was committed before this call.
pub async fn follow(in_memory: &InMemory, conn: &mut Conn) -> Result<()> {
    // The position is taken first, so that an own commit in between does not look like a journal that went back.
    let mut known = in_memory.position();
    let head = conn.journal().head().await?;
    need_known(head.format, head.parser_version()).inspect_err(|_| in_memory.note_wrong())?;
    let last = head.position();
    while known != Some(last) {
        let (to, update) = match news_since(conn, known, last).await? {
            Some((to, news)) => {
                if news.iter().any(|news| !matches!(news, News::Project(_))) {
                    in_memory.note_wrong();
                }
                (to, read_update(in_memory, conn, news).await?)
            }
            None => {
                in_memory.note_wrong();
                (last, read_everything(conn).await?)
            }
        };
        in_memory.apply(known, to, update);
        known = in_memory.position();
        if known.is_some_and(|known| known.serial > last.serial) {
            break;
        }
    }
    Ok(())
}

/// The next events after `known`, and where they end. None if following them would not give the right state.
async fn news_since(
    conn: &mut Conn,
    known: Option<Position>,
    last: Position,
) -> Result<Option<(Position, Vec<News>)>> {
    let Some(known) = known.filter(|known| last.serial - known.serial <= MOST_EVENTS_BEHIND) else {
        return Ok(None);
    };
    let mut events = conn.journal().news_from(known.serial).await?.into_iter();
    // After a failover that lost commits, the event that we know is gone, or another has its serial.
    if events.next().is_none_or(|(position, _)| position != known) {
        tracing::warn!(
            known = known.serial,
            now = last.serial,
            "the journal went backwards, so all is read again"
        );
        return Ok(None);
    }
    let (positions, news): (Vec<_>, Vec<_>) = events.unzip();
    Ok(positions.last().map(|to| (*to, news)))
}

/// Reads the present state of what the events name.
pub async fn read_update(in_memory: &InMemory, conn: &mut Conn, news: Vec<News>) -> Result<Update> {
    let mut update = Update::default();
    for news in news {
        let change = match news {
            News::Project(project) => {
                update.projects.push(project);
                continue;
            }
            News::Change(change) => *change,
            News::Unknown => return read_everything(conn).await,
        };
        match change {
            Change::File { project, .. } => update.projects.push(project),
            Change::Snapshot {
                is_deleted: false, ..
            } => {}
            // What was built under a deleted snapshot's name is dropped, as when its channel changes.
            Change::Channel { name, .. } | Change::Snapshot { channel: name, .. } => {
                let channel = conn.channels().get(&name).await?;
                update.channels.push((name, channel));
            }
            Change::Machine { .. } | Change::Environment { .. } => {}
            Change::Block { .. } => {
                if update.blocks.is_none() {
                    update.blocks = Some(read_blocks(conn).await?);
                }
            }
            Change::Credential(change) => {
                read_credentials(in_memory, conn, change, &mut update).await?
            }
        }
        if update.is_whole {
            break;
        }
    }
    Ok(update)
}

/// Adds to `update` the tokens and users that a change touches.
async fn read_credentials(
    in_memory: &InMemory,
    conn: &mut Conn,
    change: CredentialChange,
    update: &mut Update,
) -> Result<()> {
    use CredentialChange::*;
    match change {
        TokenCreate { name, .. }
        | TokenCreatePersonal { name, .. }
        | TokenMint { name, .. }
        | TokenRevoke { name }
        | TokenRotate { name } => {
            let secrets = conn.tokens().secrets(&name).await?;
            update.tokens.push((name, secrets));
        }
        UserAdd { name, .. }
        | UserSet { name, .. }
        | UserSignIn { name, .. }
        | UserPasswd { name }
        | UserRehash { name }
        | UserRemove { name } => {
            let user = conn.users().get(&name).await?;
            // Personal tokens have their owner's rights, so all are dropped and read again.
            for token in in_memory.token_names(|token| token.identity.user() == Some(&name)) {
                update.tokens.push((token, Vec::new()));
            }
            if let Some(user) = &user {
                let tokens = conn.tokens().stored_of(&name, &user.identity).await?;
                update.tokens.extend(tokens);
            }
            update.users.push((name, user));
        }
        UserImport { .. } => {
            for user in conn.users().all().await? {
                update.users.push((user.name.clone(), Some(user)));
            }
        }
        // A group may change anyone's rights.
        GroupSet { .. } | GroupRemove { .. } => *update = read_everything(conn).await?,
        HookAdd { .. } | HookSet { .. } | HookRemove { .. } => {}
        PublisherAdd { .. } => read_publishers(conn, update).await?,
        PublisherRemove { name } => {
            read_publishers(conn, update).await?;
            for token in in_memory.token_names(|token| token.publisher.as_ref() == Some(&name)) {
                let secrets = conn.tokens().secrets(&token).await?;
                update.tokens.push((token, secrets));
            }
        }
    }
    Ok(())
}

async fn read_publishers(conn: &mut Conn, update: &mut Update) -> Result<()> {
    if update.publishers.is_none() {
        update.publishers = Some(conn.credentials().publishers().await?);
    }
    Ok(())
}

async fn read_everything(conn: &mut Conn) -> Result<Update> {
    let mut users: HashMap<String, StoredUser> = HashMap::new();
    for user in conn.users().all().await? {
        users.insert(user.name.clone(), user);
    }
    let blocks = read_blocks(conn).await?;
    let channels = conn.channels().all().await?;
    let tokens = conn
        .tokens()
        .all_stored(|owner| users.get(owner).map(|user| &*user.identity))
        .await?;
    Ok(Update {
        is_whole: true,
        projects: Vec::new(),
        blocks: Some(blocks),
        publishers: Some(conn.credentials().publishers().await?),
        channels: channels
            .into_iter()
            .map(|channel| (channel.name.clone(), Some(channel)))
            .collect(),
        tokens,
        users: users
            .into_iter()
            .map(|(name, user)| (name, Some(user)))
            .collect(),
    })
}

async fn read_blocks(conn: &mut Conn) -> Result<Blocks> {
    Ok(conn
        .blocks()
        .all()
        .await?
        .into_iter()
        .map(|(_, block)| block)
        .collect())
}
