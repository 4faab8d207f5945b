//! Saving, listing and removing environments.

use std::collections::BTreeSet;

use boxed::boxed;
use model::access::{Caller, Role};
use model::advice::Advice;
use model::api::{EnvironmentQuery, NewEnvironment, SavedEnvironment};
use model::fleet::{CheckReport, MachineSpec, oldest_python, read_name};
use model::journal::event::{Change, EnvironmentChange};
use model::refusal::{Refusal, Result, suggest};
use model::release::selector::Selector;
use store::db::{Conn, StoredEnvironment};

use super::Fleet;

const MOST_ENVIRONMENTS: i64 = 1000;

fn may_see(caller: &Caller, environment: &SavedEnvironment) -> bool {
    caller.has(Role::Read, environment.channel.channel.as_str())
}

/// The environment of this name, if `caller` may see it.
async fn find(conn: &mut Conn, name: &str, caller: &Caller) -> Result<StoredEnvironment> {
    caller.identity()?;
    let name = read_name(name)?;
    let found = conn.environments().get(&name).await?;
    if let Some(environment) = found.filter(|found| may_see(caller, &found.about)) {
        return Ok(environment);
    }
    let all = conn.environments().all().await?;
    let visible = all.iter().filter(|other| may_see(caller, &other.about));
    let near = suggest(&name, visible.map(|other| &other.about.name));
    let why = format!("No environment is saved as {name}.{near}");
    Err(Refusal::absent(why).advising(Advice::List("environment")))
}

impl Fleet {
    /// Saves an environment in place of the one of its name. It is judged in the background.
    #[boxed]
    pub async fn save_environment(
        &self,
        mut new: NewEnvironment,
        caller: &Caller,
    ) -> Result<SavedEnvironment> {
        new.name = read_name(&new.name)?;
        new.channel.need_writable()?;
        self.channel_of(&new.channel, caller, Role::Publish).await?;
        new.input.remove_logins();
        let (lock, _) = self.parse(&new.input, caller.actor()).await?;
        new.input.python = new.input.python.or_else(|| oldest_python(&lock));
        // A machine that is set later may name no Python.
        MachineSpec::plain_linux().with_python(new.input.python.as_ref())?;
        let packages = lock.packages.iter();
        let releases: BTreeSet<_> = packages
            .map(|locked| (locked.project.to_string(), locked.version.to_string()))
            .collect();

        let (mut write, caller) = self.auth.begin(caller).await?;
        let channel = self.db.in_memory.channels().open(
            new.channel.channel.as_str(),
            &caller,
            Role::Publish,
        )?;
        match write.environments().get(&new.name).await? {
            Some(old) if !caller.has(Role::Publish, old.about.channel.channel.as_str()) => {
                return Err(Refusal::forbidden(format!(
                    "The name {} is taken in a channel that {} may not publish to. Choose another.",
                    new.name,
                    caller.actor()
                )));
            }
            None if write.environments().count().await? >= MOST_ENVIRONMENTS => {
                return Err(Refusal::invalid(format!(
                    "There are {MOST_ENVIRONMENTS} saved environments, which is the limit. Remove some."
                )));
            }
            _ => {}
        }
        let change = Change::Environment {
            channel: channel.name.clone(),
            name: new.name.clone(),
            change: EnvironmentChange::Save,
        };
        write.log(caller.actor(), change);
        let id = write.serial();
        let now = write.now;
        write
            .environments()
            .save(id, channel.id, &new, caller.actor(), now)
            .await?;
        write
            .environments()
            .set_releases(&new.name, &releases)
            .await?;
        let saved = find(&mut write, &new.name, &caller).await?;
        write.commit().await?;
        self.work.notify_one();
        Ok(saved.about)
    }

    #[boxed]
    pub async fn remove_environment(&self, name: &str, caller: &Caller) -> Result<()> {
        caller.need_role(Role::Publish)?;
        let (mut write, caller) = self.auth.begin(caller).await?;
        let SavedEnvironment { name, channel, .. } = find(&mut write, name, &caller).await?.about;
        caller.need(Role::Publish, channel.channel.as_str())?;
        write.environments().delete(&name).await?;
        let change = Change::Environment {
            channel: channel.channel,
            name,
            change: EnvironmentChange::Remove,
        };
        write.log(caller.actor(), change);
        write.commit().await
    }

    /// The environments that `caller` may see. Their revisions count every change that was made before this call.
    #[boxed]
    pub async fn environments(
        &self,
        query: &EnvironmentQuery,
        caller: &Caller,
    ) -> Result<Vec<SavedEnvironment>> {
        caller.identity()?;
        self.note_changes().await?;
        let stored = self.db.read().await?.environments().all().await?;
        let mut environments: Vec<SavedEnvironment> =
            stored.into_iter().map(|stored| stored.about).collect();
        environments.retain(|environment| may_see(caller, environment));
        if let Some(selector) = &query.with {
            self.keep_those_with(selector, &mut environments).await?;
        }
        Ok(environments)
    }

    /// Keeps the environments whose lock files have a release that `selector` matches, and notes which.
    async fn keep_those_with(
        &self,
        selector: &Selector,
        environments: &mut Vec<SavedEnvironment>,
    ) -> Result<()> {
        // In an incident, a misread question must not look like an answer that nobody has it.
        selector.check_as_rule()?;
        let channels = self.db.in_memory.channels();
        let channel_ids: Vec<i64> = channels.iter().map(|channel| channel.id).collect();
        let mut conn = self.db.read().await?;
        let mut projects = conn.environments().projects().await?;
        projects.retain(|project| selector.projects.matches(project));
        for project in projects {
            for release in conn.environments().releases(&project, &channel_ids).await? {
                let position =
                    environments.binary_search_by(|one| one.name.cmp(&release.environment));
                if let Ok(position) = position
                    && selector.may_be_pinned_by(&release.version)
                {
                    environments[position]
                        .matches
                        .push(format!("{project}=={}", release.version));
                }
            }
        }
        environments.retain(|environment| !environment.matches.is_empty());
        Ok(())
    }

    /// What was found when an environment was last judged.
    #[boxed]
    pub async fn environment_report(&self, name: &str, caller: &Caller) -> Result<CheckReport> {
        let mut conn = self.db.snapshot().await?;
        let environment = find(&mut conn, name, caller).await?;
        Ok(conn
            .environments()
            .report(environment.id)
            .await?
            .unwrap_or_default())
    }
}
