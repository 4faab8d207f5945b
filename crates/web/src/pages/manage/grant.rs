//! The fields that say what a credential may do.

use model::access::{Grant, Role};
use model::glob::Glob;
use model::refusal::suggest;

use crate::form::{Checked, Field, Mistake};
use crate::visit::{Fields, Visit};

pub const COMMA_OR_SPACE: &[char] = &[',', ' ', '\n'];
const ROLES: [(Role, &str, &str); 5] = [
    (Role::Read, "read", "read: install"),
    (Role::Publish, "publish", "publish: also upload"),
    (
        Role::Promote,
        "promote",
        "promote: also promote and make snapshots",
    ),
    (
        Role::Maintain,
        "maintain",
        "maintain: also yank, delete and roll back",
    ),
    (
        Role::Admin,
        "admin",
        "admin: also manage channels and credentials",
    ),
];

pub fn channel_names(visit: &Visit) -> Vec<String> {
    visit
        .app
        .index
        .all_channels()
        .readable_by(&visit.caller)
        .map(|channel| channel.name.to_string())
        .collect()
}

pub fn channels_field(visit: &Visit) -> Field {
    Field::some_of("channels", "Only in these channels")
        .offering(channel_names(visit))
        .hint("Tick none for all.")
}

pub fn fields(visit: &Visit, now: Option<&Grant>) -> Vec<Field> {
    let within_reach = ROLES
        .iter()
        .filter(|(role, ..)| visit.caller.need_role(*role).is_ok());
    let roles: Vec<(&str, &str)> = within_reach
        .map(|(_, value, words)| (*value, *words))
        .collect();
    vec![
        Field::one_of("role", "Role", &roles).with(now.map(|grant| grant.role)),
        channels_field(visit).with(now.iter().flat_map(|grant| &grant.channels)),
        Field::text("patterns", "And in channels named like").hint("Optional, as team-*"),
        Field::text("projects", "May change only these projects")
            .hint("Empty for all, or as kern, acme-*")
            .with(now.iter().flat_map(|grant| &grant.projects)),
    ]
}

pub fn read_channels(visit: &Visit, form: &Fields, name: &'static str) -> Checked<Vec<Glob>> {
    let globs: Vec<Glob> = form.list(name, COMMA_OR_SPACE)?;
    let known = channel_names(visit);
    let is_unknown =
        |channel: &String| !known.contains(channel) && visit.caller.has(Role::Read, channel);
    if let Some(unknown) = globs.iter().filter_map(Glob::literal).find(is_unknown) {
        let near = suggest(&unknown, &known);
        let message =
            format!("There is no channel {unknown}.{near} Tick channels, or none for all.");
        return Err(Mistake::invalid(name, message));
    }
    Ok(globs)
}

pub fn read(visit: &Visit, form: &Fields) -> Checked<Grant> {
    if form.get("projects").trim().eq_ignore_ascii_case("all") {
        let why = "That would mean a project named all. Leave it empty for all projects.";
        return Err(Mistake::invalid("projects", why));
    }
    Ok(Grant {
        role: form.choice("role")?,
        channels: [
            read_channels(visit, form, "channels")?,
            read_channels(visit, form, "patterns")?,
        ]
        .concat(),
        projects: form.list("projects", COMMA_OR_SPACE)?,
    })
}

/// As `read`, for a credential with rights of its own, which must lie within those of the admin who gives them.
pub fn read_within_reach(visit: &Visit, form: &Fields) -> Checked<Grant> {
    let grant = read(visit, form)?;
    match visit.caller.need_to_manage(&grant) {
        Ok(()) => Ok(grant),
        Err(refusal) => Err(Mistake {
            field: field_out_of_reach(visit, form, &grant),
            refusal,
        }),
    }
}

/// The field by which a grant asks for more than the visitor has.
pub fn field_out_of_reach(visit: &Visit, form: &Fields, grant: &Grant) -> &'static str {
    let has = |channel: &str| visit.caller.has(grant.role, channel);
    let has_all = |field| {
        read_channels(visit, form, field)
            .is_ok_and(|globs| globs.iter().all(|glob| has(&glob.to_string())))
    };
    if visit.caller.need_role(grant.role).is_err() {
        "role"
    } else if !has_all("channels") || (grant.channels.is_empty() && !has("*")) {
        "channels"
    } else if !has_all("patterns") {
        "patterns"
    } else {
        "projects"
    }
}
