//! The pages of users and of groups.

use model::access::{Grant, Role};
use model::api::{Group, NewUser, UserChange, UserInfo};
use model::refusal::{Refusal, Result};
use services::auth::check_new_password;

use super::grant;
use super::listing::{Listing, Row, change_link, changed_row, removed_meanwhile};
use crate::form::{Checked, Field, Form, Mistake};
use crate::visit::{Fields, Visit};

const ABOUT_USERS: &str = "People sign in with a password. Those from single sign-on come by themselves, with the rights of their groups.";
const WITHOUT_SIGN_ON: &str = "Groups are for single sign-on, which is not set up on this server.";
const ABOUT_GROUPS: &str =
    "Whoever comes through single sign-on has the rights of all their groups.";

pub async fn list_users(visit: &Visit) -> Result<Listing> {
    let users = visit.app.auth.users(&visit.caller).await?;
    let form = match users
        .iter()
        .find(|user| user.name == visit.query.get("change"))
    {
        Some(user) => user_form(visit, user),
        None => {
            let mut fields = vec![
                Field::text("name", "Name"),
                password_field().hint("At least 12 characters"),
            ];
            fields.extend(grant::fields(visit, None));
            Form::new("New user", "Add user", fields)
        }
    };
    Ok(Listing::new(
        "Users",
        ABOUT_USERS,
        users.iter().map(|user| user_row(visit, user)).collect(),
        form,
    ))
}

fn user_row(visit: &Visit, user: &UserInfo) -> Row {
    let mut actions = Vec::new();
    // Someone from single sign-on has no grant to change.
    if user.grant.is_some() {
        actions.push(change_link(&user.name));
    }
    actions.push(("Remove", visit.confirm_link("remove-user", "", &user.name)));
    Row {
        name: user.name.clone(),
        tag: user.access(),
        text: match user.signed_in_at {
            Some(at) => format!("Signed in through single sign-on {}", visit.age(&at)),
            None => format!("Added {}", user.created_at.date()),
        },
        actions,
    }
}

fn password_field() -> Field {
    Field::input("password", "password", "Password")
}

fn user_form(visit: &Visit, user: &UserInfo) -> Form {
    let password = password_field()
        .hint("Empty to keep it. A new one has at least 12 characters, and ends their sign-ins.");
    Form::for_change(
        format!("Change {}", user.name),
        grant::fields(visit, user.grant.as_ref()),
    )
    .and(password)
}

pub async fn save_user(visit: &Visit, form: &Fields) -> Checked<String> {
    visit.caller.need_role(Role::Admin)?;
    match changed_row(visit, form) {
        Some(name) => change_user(visit, name, form).await,
        None => add_user(visit, form).await,
    }
}

fn read_grant(visit: &Visit, form: &Fields) -> Checked<Grant> {
    let grant = grant::read(visit, form)?;
    visit
        .caller
        .need_to_manage(&grant)
        .map_err(Mistake::in_field("channels"))?;
    Ok(grant)
}

async fn add_user(visit: &Visit, form: &Fields) -> Checked<String> {
    let grant = read_grant(visit, form)?;
    let password = form.get("password").to_owned();
    check_new_password(&password).map_err(Mistake::in_field("password"))?;
    let new = NewUser {
        name: form.get("name").trim().to_owned(),
        grant,
        password,
    };
    let user = visit.app.auth.add_user(new, &visit.caller).await?;
    Ok(format!("Added the user {} ({}).", user.name, user.access()))
}

async fn change_user(visit: &Visit, name: &str, form: &Fields) -> Checked<String> {
    let auth = &visit.app.auth;
    let mut user = auth.user(name, &visit.caller).await?;
    let grant = read_grant(visit, &user_form(visit, &user).with_edits(form)?)?;
    let password = form.get("password");
    if !password.is_empty() {
        check_new_password(password).map_err(Mistake::in_field("password"))?;
    }
    if user.grant.as_ref() != Some(&grant) {
        let change = UserChange {
            role: Some(grant.role),
            channels: Some(grant.channels),
            projects: Some(grant.projects),
        };
        user = auth.change_user(name, change, &visit.caller).await?;
    }
    if !password.is_empty() {
        auth.set_password(name, password.to_owned(), &visit.caller)
            .await
            .map_err(Mistake::in_field("password"))?;
    }
    Ok(format!("Changed the user {name} ({}).", user.access()))
}

pub async fn list_groups(visit: &Visit) -> Result<Listing> {
    let groups = visit.app.auth.groups(&visit.caller).await?;
    let row = |group: &Group| Row {
        name: group.name.clone(),
        tag: group.grant.to_string(),
        text: String::new(),
        actions: vec![
            change_link(&group.name),
            (
                "Remove",
                visit.confirm_link("remove-group", "", &group.name),
            ),
        ],
    };
    let form = match groups
        .iter()
        .find(|group| group.name == visit.query.get("change"))
    {
        Some(group) => group_form(visit, group),
        None => {
            let name = Field::text("name", "Name")
                .hint("As the provider sends it, in the same letter case");
            let mut fields = vec![name];
            fields.extend(grant::fields(visit, None));
            Form::new("New group", "Add group", fields)
        }
    };
    let about = if visit.app.auth.provider.is_some() {
        ABOUT_GROUPS
    } else {
        WITHOUT_SIGN_ON
    };
    Ok(Listing::new(
        "Groups",
        about,
        groups.iter().map(row).collect(),
        form,
    ))
}

fn group_form(visit: &Visit, group: &Group) -> Form {
    Form::for_change(
        format!("Change {}", group.name),
        grant::fields(visit, Some(&group.grant)),
    )
}

pub async fn save_group(visit: &Visit, form: &Fields) -> Checked<String> {
    let groups = visit.app.auth.groups(&visit.caller).await?;
    let changed = changed_row(visit, form);
    let name = changed.unwrap_or(form.get("name").trim());
    let form = match (changed, groups.iter().find(|group| group.name == name)) {
        (Some(_), Some(group)) => &group_form(visit, group).with_edits(form)?,
        (Some(_), None) => return Err(removed_meanwhile(name).into()),
        (None, Some(_)) => {
            return Err(Refusal::invalid(format!(
                "The group {name} exists already. Change it from the list."
            ))
            .into());
        }
        (None, None) => form,
    };
    let group = Group {
        name: name.to_owned(),
        grant: grant::read(visit, form)?,
    };
    visit.app.auth.set_group(&group, &visit.caller).await?;
    Ok(format!("Set the group {} ({}).", group.name, group.grant))
}
