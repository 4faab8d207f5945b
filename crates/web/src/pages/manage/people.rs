//! The pages of users and of groups.

use model::access::{Grant, Role};
use model::api::{Group, NewUser, UserChange, UserInfo};
use model::refusal::Result;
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

fn is_me(visit: &Visit, user: &str) -> bool {
    visit
        .caller
        .identity()
        .is_ok_and(|me| me.user() == Some(user))
}

fn own_rights_field() -> Field {
    Field::agreement("agreed", "This changes your own rights")
}

/// Asks before visitors change their own rights, which they may then be unable to change back.
fn need_agreement(form: &Fields, grant: &Grant) -> Checked<()> {
    let plan = grant.to_string();
    if form.get("agreed") == plan || grant.is_admin_of_everything() {
        return Ok(());
    }
    let follows =
        format!("it leaves you with “{grant}” at once, and you may be unable to change that back");
    Err(Mistake::needs_agreement(&follows, plan))
}

fn user_form(visit: &Visit, user: &UserInfo) -> Form {
    let fields = grant::fields(visit, user.grant.as_ref());
    let form = Form::for_change(format!("Change {}", user.name), fields);
    // One's own password is changed on the account page, with the old one.
    if is_me(visit, &user.name) {
        return form.and(own_rights_field());
    }
    form.and(password_field().hint(
        "Empty to keep it. A new one has at least 12 characters, and ends their sign-ins. Their tokens go on working until they are revoked.",
    ))
}

pub async fn save_user(visit: &Visit, form: &Fields) -> Checked<String> {
    visit.caller.need_role(Role::Admin)?;
    match changed_row(visit, form) {
        Some(name) => change_user(visit, name, form).await,
        None => add_user(visit, form).await,
    }
}

async fn add_user(visit: &Visit, form: &Fields) -> Checked<String> {
    let grant = grant::read_within_reach(visit, form)?;
    let password = form.get("password").to_owned();
    check_new_password(&password).map_err(Mistake::in_field("password"))?;
    let new = NewUser {
        name: form.get("name").trim().to_owned(),
        grant,
        password,
    };
    let user = visit.app.auth.add_user(new, &visit.caller).await;
    let user = user.map_err(|refusal| Mistake::from(refusal).or_in("name"))?;
    Ok(format!("Added the user {} ({}).", user.name, user.access()))
}

async fn change_user(visit: &Visit, name: &str, form: &Fields) -> Checked<String> {
    let auth = &visit.app.auth;
    let user = auth.user(name, &visit.caller).await?;
    let grant = grant::read_within_reach(visit, &user_form(visit, &user).with_edits(form)?)?;
    let password =
        Some(form.get("password")).filter(|password| !password.is_empty() && !is_me(visit, name));
    if let Some(password) = password {
        check_new_password(password).map_err(Mistake::in_field("password"))?;
    }
    if is_me(visit, name) && user.grant.as_ref() != Some(&grant) {
        need_agreement(form, &grant)?;
    }
    let mut tokens = auth.tokens(&visit.caller).await?;
    tokens.retain(|token| token.owner.as_deref() == Some(name));

    let change = UserChange {
        role: Some(grant.role),
        channels: Some(grant.channels),
        projects: Some(grant.projects),
    };
    let user = auth
        .change_user(name, change, password, &visit.caller)
        .await?;
    let mut done = format!("Changed the user {name} ({}).", user.access());
    if password.is_some() {
        done.push_str(" They have a new password, and their sign-ins have ended.");
        if !tokens.is_empty() {
            let names: Vec<&str> = tokens.iter().map(|token| token.name.as_str()).collect();
            done.push_str(&format!(
                " Their tokens still work, until you revoke them under Tokens: {}.",
                names.join(", ")
            ));
        }
    }
    Ok(done)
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
    .and(own_rights_field())
}

pub async fn save_group(visit: &Visit, form: &Fields) -> Checked<String> {
    let groups = visit.app.auth.groups(&visit.caller).await?;
    let changed = changed_row(visit, form);
    let name = changed.unwrap_or(form.get("name").trim());
    let form = match (changed, groups.iter().find(|group| group.name == name)) {
        (Some(_), Some(group)) => &group_form(visit, group).with_edits(form)?,
        (Some(_), None) => return Err(removed_meanwhile(name).into()),
        (None, Some(_)) => {
            let why = format!("The group {name} exists already. Change it from the list.");
            return Err(Mistake::invalid("name", why));
        }
        (None, None) => form,
    };
    let group = Group {
        name: name.to_owned(),
        grant: grant::read_within_reach(visit, form)?,
    };
    if !groups.contains(&group) && changed.is_some() && visit.is_in_group(name).await? {
        need_agreement(form, &group.grant)?;
    }
    let saved = visit.app.auth.set_group(&group, &visit.caller).await;
    saved.map_err(|refusal| Mistake::from(refusal).or_in("name"))?;
    Ok(format!("Set the group {} ({}).", group.name, group.grant))
}
