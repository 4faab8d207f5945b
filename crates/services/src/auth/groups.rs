//! Groups, which give those who come from single sign-on their rights.

use boxed::boxed;
use model::access::actor::Actor;
use model::access::{Caller, Role};
use model::advice::Advice;
use model::api::Group;
use model::journal::event::CredentialChange;
use model::refusal::{Refusal, Result, suggest};
use store::db::Write;
use wheel::packaging::text::{printable, quote};

use super::Auth;

pub const LONGEST_GROUP_NAME: usize = 256;
pub const MOST_GROUPS: usize = 1000;

pub async fn save_group(write: &mut Write<'_>, group: &Group, by: &Actor) -> Result<()> {
    let Group { name, grant } = group;
    let is_plain =
        printable(name) == *name && name.trim() == name && !name.trim_matches('.').is_empty();
    if !is_plain || name.len() > LONGEST_GROUP_NAME {
        return Err(Refusal::invalid(format!(
            "{} cannot name a group. Write it as your provider sends it, in up to {LONGEST_GROUP_NAME} bytes.",
            quote(name)
        )));
    }
    grant.check()?;
    write.users().save_group(group).await?;
    if write.users().groups().await?.len() > MOST_GROUPS {
        return Err(Refusal::invalid(format!(
            "There are {MOST_GROUPS} groups, which is the limit. Remove some."
        )));
    }
    write.log_credential(
        by,
        CredentialChange::GroupSet {
            name: name.clone(),
            grant: grant.clone(),
        },
    );
    Ok(())
}

pub async fn delete_group(write: &mut Write<'_>, name: &str, by: &Actor) -> Result<()> {
    write.users().delete_group(name).await?;
    write.log_credential(
        by,
        CredentialChange::GroupRemove {
            name: name.to_owned(),
        },
    );
    Ok(())
}

impl Auth {
    #[boxed]
    pub async fn groups(&self, caller: &Caller) -> Result<Vec<Group>> {
        let admin = caller.need_role(Role::Admin)?;
        let mut groups = self.db.read().await?.users().groups().await?;
        groups.retain(|group| admin.manages(&group.grant));
        Ok(groups)
    }

    #[boxed]
    pub async fn set_group(&self, group: &Group, caller: &Caller) -> Result<()> {
        caller.need_role(Role::Admin)?;
        let (mut write, caller) = self.begin(caller).await?;
        caller.need_to_manage(&group.grant)?;
        caller.need_lasting()?;
        let groups = write.users().groups().await?;
        if let Some(old) = groups.iter().find(|old| old.name == group.name) {
            caller.need_to_manage(&old.grant)?;
        }
        save_group(&mut write, group, caller.actor()).await?;
        write.commit().await
    }

    #[boxed]
    pub async fn remove_group(&self, name: &str, caller: &Caller) -> Result<()> {
        let admin = caller.need_role(Role::Admin)?;
        let (mut write, caller) = self.begin(caller).await?;
        let groups = write.users().groups().await?;
        let Some(group) = groups.iter().find(|group| group.name == name) else {
            let managed = groups.iter().filter(|group| admin.manages(&group.grant));
            let near = suggest(name, managed.map(|group| &group.name));
            return Err(
                Refusal::absent(format!("There is no group {}.{near}", quote(name)))
                    .advising(Advice::List("group")),
            );
        };
        caller.need_to_manage(&group.grant)?;
        delete_group(&mut write, name, caller.actor()).await?;
        write.commit().await
    }
}
