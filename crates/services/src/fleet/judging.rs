//! One lock file on some machines, with a channel's wheels.

use std::sync::Arc;

use model::access::actor::Actor;
use model::access::{Caller, Grant, Identity, Role};
use model::api::NewCheck;
use model::channel::Channel;
use model::channel::view::Scope;
use model::fleet::{CheckInput, CheckReport, Installation, oldest_python};
use model::lockfile::{Lock, Selection};
use model::refusal::{Cause, Refusal, Result};
use store::budget::run_in_background;

use super::Fleet;
use super::offers::Offers;
use super::supplier::{ChannelSupplier, Notes, Shared};

/// What parsing takes for each byte of a lock file, at most.
const MEMORY_PER_BYTE: u64 = 20;

/// Who a check is for.
#[derive(Clone)]
pub struct Occasion {
    pub actor: Actor,
    pub is_saved: bool,
    pub offers: Arc<Offers>,
}

impl Fleet {
    /// The channel of a scope in which `caller` has `role`. Reading it as a visitor will not do, since findings tell of
    /// its upstreams and rules.
    pub(super) async fn channel_of(
        &self,
        scope: &Scope,
        caller: &Caller,
        role: Role,
    ) -> Result<Arc<Channel>> {
        scope.need_no_gpus()?;
        let channel = self.index.open(scope.clone(), caller).await?.channel;
        caller.need(role, channel.name.as_str())?;
        Ok(channel)
    }

    /// Parses a lock file when there is room for that.
    pub(super) async fn parse(
        &self,
        input: &CheckInput,
        actor: &Actor,
    ) -> Result<(Lock, Vec<Selection>)> {
        let memory = input.size() * MEMORY_PER_BYTE;
        let input = input.clone();
        self.index
            .budget
            .build(actor, memory, async move { input.parse() })
            .await
    }

    /// Runs a check in the background. It waits for its turn however long that takes.
    pub(super) async fn judge(
        self: &Arc<Self>,
        load: impl Future<Output = Result<Option<NewCheck>>>,
        occasion: Occasion,
    ) -> Result<Option<(CheckReport, Notes)>> {
        let permit = loop {
            match self.index.budget.environments.enter(&occasion.actor).await {
                Err(refusal) if refusal.cause == Cause::Busy => {}
                permit => break permit?,
            }
        };
        // Those that wait hold no lock file.
        let Some(check) = load.await? else {
            return Ok(None);
        };
        let fleet = self.clone();
        run_in_background(permit, async move {
            fleet.judge_now(check, occasion).await.map(Some)
        })
        .await
    }

    async fn judge_now(&self, check: NewCheck, occasion: Occasion) -> Result<(CheckReport, Notes)> {
        self.db.catch_up().await?;
        let (lock, selections) = self.parse(&check.input, &occasion.actor).await?;
        let python = check.input.python.clone().or_else(|| oldest_python(&lock));
        let reader = reader_of(&check.channel, occasion.actor)?;
        let shared = Shared {
            index: self.index.clone(),
            catalog: self.catalog.clone(),
            offers: occasion.offers,
            reading: self.index.open(check.channel, &reader).await?,
            is_saved: occasion.is_saved,
            notes: Default::default(),
            wheels: Default::default(),
            doomed: Default::default(),
        };
        let mut report = CheckReport::default();
        for machine in &check.machines {
            let machine = machine.with_python(python.as_ref())?;
            for installation in Installation::all_for(&check.name, &lock, &selections, &machine) {
                let supplier = ChannelSupplier::new(&shared, &self.facts, &installation.packages);
                let mut environment = installation.gather(&supplier).await?;
                environment
                    .judge(&machine, &check.input.ignore, &supplier)
                    .await;
                report.add(environment, &machine);
            }
        }
        Ok((report, shared.notes.into_inner()))
    }
}

/// A caller who may read one channel and no other. All its readers may see the findings, which must name no other.
fn reader_of(scope: &Scope, actor: Actor) -> Result<Caller> {
    let channel = scope.channel.as_str().parse().map_err(Refusal::internal)?;
    let grant = Grant {
        role: Role::Read,
        channels: vec![channel],
        projects: Vec::new(),
    };
    Ok(Caller(Some(Arc::new(Identity::new(
        actor,
        None,
        vec![grant],
    )))))
}
