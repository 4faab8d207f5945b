//! The journal, as far as someone may see it.

use boxed::boxed;
use model::access::actor::Actor;
use model::access::{Caller, Role};
use model::api::{Activity, Event, LogQuery};
use model::channel::Channel;
use model::channel::all::Channels;
use model::glob::check_list_length;
use model::history::since::Since;
use model::journal::activity::Folder;
use model::journal::event::parse_action;
use model::refusal::{Refusal, Result};
use model::release::pasted;
use model::release::selector::Selector;
use model::time::Moment;
use store::db::{JournalFilter, no_such_snapshot};

use super::Reports;

const DEFAULT_EVENTS: u32 = 50;
const MAX_EVENTS: u32 = 10_000;
const BYTES_PER_EVENT: u64 = 1 << 10;
const PAGE: u32 = 1000;
/// A guess at the events of one action, so that a short list reads few events.
const EVENTS_PER_ACTION: u32 = 5;
/// The most events that one query reads. An action with more events is shown as several.
const MOST_EVENTS_READ: u32 = 100_000;

/// Takes out what `caller` may not see of an event. Those of credentials are for an admin of everything.
fn hide_from_outsiders(mut event: Event, channels: &Channels, caller: &Caller) -> Option<Event> {
    if caller.is_admin_of_everything() {
        return Some(event);
    }
    // A channel's id is the serial of its first event: what came before belongs to another of the same name.
    let channel = channels
        .get(event.channel.as_deref()?)
        .filter(|channel| event.serial >= channel.id)?;
    event.source.take_if(|name| {
        channels
            .get(name)
            .is_none_or(|source| !caller.can_read(source))
    });
    if !caller.is_insider_of(channel) {
        // The others show its upstreams, its reserved names, and what it takes from other indexes.
        if !event.is_public {
            return None;
        }
        event.actor = Actor::Someone;
    }
    Some(event)
}

fn is_about(event: &Event, selector: &Selector) -> bool {
    let project = event.project.as_deref();
    let file = event.file.as_ref();
    project.is_some_and(|project| selector.projects.matches(project))
        && file.is_none_or(|file| selector.may_be_pinned_by(&file.release))
}

fn limit_of(query: &LogQuery) -> Result<u32> {
    let limit = query.limit.unwrap_or(DEFAULT_EVENTS);
    if limit > MAX_EVENTS {
        return Err(Refusal::invalid(format!(
            "The log gives up to {MAX_EVENTS} events at once. Page with --before."
        )));
    }
    Ok(limit)
}

/// The names of the channels whose events are read, or None for all events. `asked` is the channel that the query names.
fn channels_to_read<'a>(
    asked: Option<&'a Channel>,
    channels: &'a Channels,
    query: &LogQuery,
    caller: &Caller,
) -> Option<Vec<&'a str>> {
    // To those who only pass by, a filter must not show who acted either.
    let is_open = |channel: &Channel| {
        if query.actor.is_some() {
            caller.is_insider_of(channel)
        } else {
            caller.can_read(channel)
        }
    };
    match asked {
        Some(channel) if is_open(channel) => Some(vec![channel.name.as_str()]),
        Some(_) => Some(Vec::new()),
        None if caller.is_admin_of_everything() => None,
        None => {
            let open = channels.iter().filter(|channel| is_open(channel));
            Some(open.map(|channel| channel.name.as_str()).collect())
        }
    }
}

impl Reports {
    /// The events that fit a query. The newest come first, unless it has `after`.
    #[boxed]
    pub async fn journal(&self, query: &LogQuery, caller: &Caller) -> Result<Vec<Event>> {
        let limit = limit_of(query)?;
        let mut events = Vec::new();
        self.budget
            .hold_for_read(u64::from(limit) * BYTES_PER_EVENT)
            .await?;
        let take = |event| {
            if events.len() < limit as usize {
                events.push(event);
            }
            events.len() < limit as usize
        };
        self.read_journal(query, caller, limit.clamp(DEFAULT_EVENTS, PAGE), take)
            .await?;
        Ok(events)
    }

    /// As `journal`, but the events of one action are folded into one item.
    #[boxed]
    pub async fn activity(&self, query: &LogQuery, caller: &Caller) -> Result<Vec<Activity>> {
        let limit = limit_of(query)?;
        let mut folder = Folder::default();
        self.budget
            .hold_for_read(u64::from(limit) * BYTES_PER_EVENT)
            .await?;
        self.read_journal(
            query,
            caller,
            (limit * EVENTS_PER_ACTION).clamp(DEFAULT_EVENTS, PAGE),
            |event| folder.add(event, limit as usize),
        )
        .await?;
        Ok(folder.finish())
    }

    /// Hands events to `take` for as long as that says true.
    async fn read_journal(
        &self,
        query: &LogQuery,
        caller: &Caller,
        page: u32,
        mut take: impl FnMut(Event) -> bool,
    ) -> Result<()> {
        let mut channel = None;
        if let Some(name) = &query.channel {
            channel = Some(self.index.open_channel(name, caller).await?.channel);
        }
        let channels = self.db.in_memory.channels();
        let names = channels_to_read(channel.as_deref(), &channels, query, caller);
        let actions = query.action.iter().flat_map(|list| list.split(','));
        check_list_length("actions", actions.clone().count())?;
        let selector = query.project.as_deref().map(pasted::selector).transpose()?;
        let project = selector
            .as_ref()
            .and_then(|selector| selector.projects.literal());
        let mut filter = JournalFilter {
            channels: names,
            project: project.as_deref(),
            only_files: caller.need_role(Role::Admin).is_err(),
            actor: query.actor.as_deref().map(str::trim),
            actions: actions.map(parse_action).collect::<Result<_>>()?,
            since: self
                .start_of(query.since.as_deref(), channel.as_deref())
                .await?,
            after: query.after,
            before: query.before,
            limit: page,
        };
        for _ in 0..MOST_EVENTS_READ / page {
            let events = self
                .db
                .read()
                .await?
                .journal()
                .events(filter.clone())
                .await?;
            let end_of_full_page = events.get(page as usize - 1).map(|event| event.serial);
            for event in events {
                if let Some(event) = hide_from_outsiders(event, &channels, caller)
                    && selector
                        .as_ref()
                        .is_none_or(|selector| is_about(&event, selector))
                    && !take(event)
                {
                    return Ok(());
                }
            }
            if end_of_full_page.is_none() {
                break;
            }
            if query.after.is_some() {
                filter.after = end_of_full_page;
            } else {
                filter.before = end_of_full_page;
            }
        }
        Ok(())
    }

    /// The first moment that `since` takes in. With a channel, it may name a snapshot, and then means all after that.
    async fn start_of(
        &self,
        since: Option<&str>,
        channel: Option<&Channel>,
    ) -> Result<Option<Moment>> {
        let Some(text) = since else { return Ok(None) };
        if let (Some(channel), Ok(name)) = (channel, text.parse()) {
            let at = self
                .db
                .read()
                .await?
                .snapshots()
                .moment_of(channel.id, &name)
                .await?;
            let at = at.ok_or_else(|| no_such_snapshot(channel, &name))?;
            return Ok(Some(Moment(at.0 + 1)));
        }
        Ok(Some(text.parse::<Since>()?.moment(self.db.clock.now())))
    }
}
