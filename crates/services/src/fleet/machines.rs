//! Setting and removing machines.

use boxed::boxed;
use model::access::Caller;
use model::access::actor::Actor;
use model::advice::Advice;
use model::fleet::{MachineSpec, read_name};
use model::journal::event::Change;
use model::refusal::{Refusal, Result, suggest};
use store::db::Write;

use super::Fleet;

/// Each saved environment is judged on each machine.
pub(super) const MOST_MACHINES: usize = 50;

fn change_of(machine: &MachineSpec, is_removed: bool) -> Change {
    Change::Machine {
        name: machine.name.clone(),
        description: machine.describe(),
        is_removed,
    }
}

/// Stores and logs a machine that has been checked, unless it is stored just so.
pub async fn save_machine(write: &mut Write<'_>, machine: &MachineSpec, by: &Actor) -> Result<()> {
    let stored = write.machines().all().await?;
    if stored.contains(machine) {
        return Ok(());
    }
    let others = stored
        .iter()
        .filter(|other| other.name != machine.name)
        .count();
    if others >= MOST_MACHINES {
        return Err(Refusal::invalid(format!(
            "There are {MOST_MACHINES} machines, which is the limit. One stands for all of its kind, so remove some."
        )));
    }
    write.machines().save(machine).await?;
    write.log(by, change_of(machine, false));
    Ok(())
}

pub async fn delete_machine(
    write: &mut Write<'_>,
    machine: &MachineSpec,
    by: &Actor,
) -> Result<()> {
    write.machines().delete(&machine.name).await?;
    write.log(by, change_of(machine, true));
    Ok(())
}

impl Fleet {
    #[boxed]
    pub async fn machines(&self, caller: &Caller) -> Result<Vec<MachineSpec>> {
        caller.identity()?;
        self.db.read().await?.machines().all().await
    }

    /// The machines that environments are judged for. Until one is set, that is plain Linux.
    #[boxed]
    pub async fn machines_to_judge_for(&self) -> Result<Vec<MachineSpec>> {
        let mut machines = self.db.read().await?.machines().all().await?;
        if machines.is_empty() {
            machines.push(MachineSpec::plain_linux());
        }
        Ok(machines)
    }

    /// Sets a machine, in place of the one of its name.
    #[boxed]
    pub async fn set_machine(
        &self,
        mut machine: MachineSpec,
        caller: &Caller,
    ) -> Result<MachineSpec> {
        caller.need_admin_of_everything()?;
        machine.name = read_name(&machine.name)?;
        machine.check()?;
        let (mut write, caller) = self.auth.begin(caller).await?;
        caller.need_admin_of_everything()?;
        save_machine(&mut write, &machine, caller.actor()).await?;
        write.commit().await?;
        self.work.notify_one();
        Ok(machine)
    }

    #[boxed]
    pub async fn remove_machine(&self, name: &str, caller: &Caller) -> Result<()> {
        caller.need_admin_of_everything()?;
        let name = read_name(name)?;
        let (mut write, caller) = self.auth.begin(caller).await?;
        caller.need_admin_of_everything()?;
        let machines = write.machines().all().await?;
        let Some(machine) = machines.iter().find(|machine| machine.name == name) else {
            let near = suggest(&name, machines.iter().map(|machine| &machine.name));
            let why = format!("There is no machine {name}.{near}");
            return Err(Refusal::absent(why).advising(Advice::List("machine")));
        };
        delete_machine(&mut write, machine, caller.actor()).await?;
        write.commit().await
    }
}
