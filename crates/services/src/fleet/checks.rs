//! A check that someone asks for. Reading its wheels may take minutes, so it is stored, and its outcome is asked for
//! later, of any replica.

use std::sync::Arc;
use std::time::Duration;

use boxed::boxed;
use model::access::actor::Actor;
use model::access::{Caller, Role};
use model::api::{CheckState, NewCheck};
use model::fleet::oldest_python;
use model::random;
use model::refusal::{Cause, Refusal, Result};
use wheel::packaging::text::printable;

use super::Fleet;
use super::judging::Occasion;
use super::machines::MOST_MACHINES;
use super::offers::Offers;

const MOST_WAITING: usize = 100;
const MOST_WAITING_OF_ONE: usize = 75;
/// A check that a stopped server has left, and that nobody asks for again, takes a place for this long.
const WAITS_FOR: Duration = Duration::from_secs(60 * 60);
const MOST_FINISHED: usize = 1000;
const LONGEST_NAME: usize = 200;

/// A check's place among those that run here, which it leaves when this is dropped.
struct Running {
    fleet: Arc<Fleet>,
    id: String,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.fleet.running.lock().remove(&self.id);
    }
}

impl Fleet {
    /// Takes a check on, and starts it.
    #[boxed]
    pub async fn start_check(
        self: &Arc<Self>,
        mut check: NewCheck,
        caller: &Caller,
    ) -> Result<CheckState> {
        let channel = self.channel_of(&check.channel, caller, Role::Read).await?;
        self.need_room(caller.actor()).await?;
        check.name = printable(&check.name).chars().take(LONGEST_NAME).collect();
        check.input.remove_logins();
        if check.machines.is_empty() {
            check.machines = self.machines_to_judge_for().await?;
        }
        if check.machines.len() > MOST_MACHINES {
            return Err(Refusal::invalid(format!(
                "That is over {MOST_MACHINES} machines. Name fewer at once."
            )));
        }
        let (lock, _) = self.parse(&check.input, caller.actor()).await?;
        let python = check.input.python.clone().or_else(|| oldest_python(&lock));
        for machine in &check.machines {
            machine.check()?;
            machine.with_python(python.as_ref())?;
        }

        let id = random::hex(16);
        let (mut write, caller) = self.auth.begin(caller).await?;
        caller.need(Role::Read, channel.name.as_str())?;
        let now = write.now;
        need_place(
            &write.checks().waiting(now.minus(WAITS_FOR)).await?,
            caller.actor(),
        )?;
        write.checks().keep_latest(MOST_FINISHED).await?;
        write
            .checks()
            .insert(&id, channel.id, &check, caller.actor(), now)
            .await?;
        write.commit().await?;
        self.spawn_check(&id, caller.actor());
        Ok(CheckState {
            id,
            ..CheckState::default()
        })
    }

    /// Refuses before the lock file is parsed.
    async fn need_room(&self, actor: &Actor) -> Result<()> {
        let since = self.db.clock.now().minus(WAITS_FOR);
        need_place(&self.db.read().await?.checks().waiting(since).await?, actor)
    }

    /// How far a check has come. If the server that ran it has stopped, this one takes it over.
    #[boxed]
    pub async fn check_state(self: &Arc<Self>, id: &str, caller: &Caller) -> Result<CheckState> {
        caller.identity()?;
        let is_id = id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let stored = if is_id {
            self.db.read().await?.checks().state(id).await?
        } else {
            None
        };
        let channels = self.db.in_memory.channels();
        let may_see = |channel_id| {
            channels
                .by_id(channel_id)
                .is_some_and(|channel| caller.is_insider_of(channel))
        };
        match stored {
            Some((channel_id, Some(state))) if may_see(channel_id) => Ok(state),
            Some((channel_id, None)) if may_see(channel_id) => {
                self.spawn_check(id, caller.actor());
                Ok(CheckState {
                    id: id.to_owned(),
                    ..CheckState::default()
                })
            }
            _ => Err(Refusal::absent(
                "There is no such check. One is kept for a day at most, so run it again.",
            )),
        }
    }

    /// Starts a check as a task of its own, unless it runs here already.
    fn spawn_check(self: &Arc<Self>, id: &str, actor: &Actor) {
        if !self.running.lock().insert(id.to_owned()) {
            return;
        }
        let running = Running {
            fleet: self.clone(),
            id: id.to_owned(),
        };
        let actor = actor.clone();
        tokio::spawn(async move {
            let Running { fleet, id } = &running;
            let outcome = fleet
                .alone(&format!("check:{id}"), fleet.run_check(id, actor))
                .await;
            if let Some(Err(error)) = outcome {
                tracing::warn!(%error, "a check's outcome could not be stored, so it will run again");
            }
        });
    }

    async fn run_check(self: &Arc<Self>, id: &str, actor: Actor) -> Result<()> {
        let occasion = Occasion {
            actor,
            is_saved: false,
            offers: Arc::new(Offers::new(self.index.clone())),
        };
        let load = async { self.db.read().await?.checks().request(id).await };
        let mut state = CheckState {
            id: id.to_owned(),
            ..CheckState::default()
        };
        match self.judge(load, occasion).await {
            Ok(Some((report, _))) => state.report = Some(report),
            Ok(None) => return Ok(()),
            Err(refusal) if refusal.cause == Cause::Busy => return Err(refusal),
            Err(refusal) => state.failure = Some(refusal.to_string()),
        }
        let mut write = self.db.write().await?;
        write.checks().finish(&state).await?;
        write.commit().await
    }
}

/// Refuses while too many checks wait. Commands then ask again.
fn need_place(waiting: &[Actor], actor: &Actor) -> Result<()> {
    let own = waiting.iter().filter(|other| *other == actor).count();
    if waiting.len() >= MOST_WAITING || own >= MOST_WAITING_OF_ONE {
        return Err(Refusal::new(
            Cause::Pending,
            "The server is busy with other checks. Try again in a moment.",
        ));
    }
    Ok(())
}
