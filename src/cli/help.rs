//! The list of commands in `wheelyard --help`, grouped by task.

use clap::Command;

/// Each is a heading and its commands.
const TASKS: [(&str, &str); 9] = [
    ("Check environments", "check machine environment"),
    ("Publish", "publish relabel drops import"),
    (
        "Look",
        "list matrix why inspect url diff log downloads usage",
    ),
    (
        "Release and remove",
        "promote yank unyank delete undelete pin unpin prune",
    ),
    ("Go back", "undo rollback snapshot"),
    ("Other people's packages", "block audit mirror export"),
    ("Access", "login logout whoami token user group publisher"),
    ("Set up", "init channel hook apply config completions"),
    (
        "Run a server",
        "serve health verify backup restore reset-admin-token",
    ),
];
const NAME_WIDTH: usize = 18;

/// clap can put options under several headings, but not commands. So this writes their list into its template.
pub fn by_task(command: Command) -> Command {
    let mut list = String::new();
    for (heading, names) in TASKS {
        list.push_str(&format!("{heading}:\n"));
        for listed in names
            .split(' ')
            .filter_map(|name| command.find_subcommand(name))
        {
            let about = listed.get_about().unwrap_or_default();
            list.push_str(&format!("  {:NAME_WIDTH$} {about}\n", listed.get_name()));
        }
        list.push('\n');
    }
    command.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}Options:\n{{options}}{{after-help}}"
    ))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn each_command_is_under_one_heading() {
        let command = crate::cli::Cli::command();
        let mut all: Vec<&str> = command.get_subcommands().map(Command::get_name).collect();
        let mut listed: Vec<&str> = TASKS
            .iter()
            .flat_map(|(_, names)| names.split(' '))
            .collect();
        all.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, all);
    }
}
