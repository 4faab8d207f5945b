//! Upstreams' logins and tokens, and people's passwords.

use crate::support::*;

const PATH_TOKEN: &str = "Zx81kQp0aLm4Tt7vBn3c";

#[test]
fn a_token_in_an_upstreams_path_is_shown_to_nobody_and_outlasts_a_dump() {
    let (mock, wheel) = (Mock::new(), Package::pure("acme-1"));
    offer(&mock, &format!("/{PATH_TOKEN}/simple"), "acme", &[&wheel]);
    let app = pulling_from(Setup::new(), &format!("{}/{PATH_TOKEN}/simple", mock.url));
    app.get(&app.links("/simple/acme/")[0]).ok();
    let mut shown = Vec::from(
        [
            "channel list --json",
            "log --json",
            "why acme",
            "config dump",
        ]
        .map(|line| app.cli(line)),
    );
    for path in [
        "/ui/main/+settings?part=upstreams",
        "/ui/main/+upstreams",
        "/ui/+activity",
        "/ui/+channels",
        "/metrics",
    ] {
        shown.push(app.get(path).ok().text());
    }
    shown.push(app.log());
    for text in shown {
        assert!(!text.contains(PATH_TOKEN), "{text}");
    }
    write(app.path("setup.toml"), app.cli("config dump"));
    assert_has(&app.run("apply setup.toml").err, "Nothing to change");
    assert_eq!(app.versions("/simple/acme/"), "1");
}

#[test]
fn an_upstream_with_a_password_may_move_in_the_file_for_apply() {
    let (private, public) = (Mock::new(), Mock::new());
    private.ask_for_password("ci", "hunter2");
    offer(&private, "", "acme", &[&Package::pure("acme-1")]);
    let app = pulling_from(Setup::new(), &private.url.replace("://", "://ci:hunter2@"));
    let moved = app.cli("config dump").replace(
        "upstreams = [",
        &format!("upstreams = [\"{}\", ", public.url),
    );
    assert!(
        moved.contains(&public.url) && !moved.contains("hunter2"),
        "{moved}"
    );
    write(app.path("setup.toml"), moved);
    assert_has(&app.run("apply setup.toml").err, "Made 1 change");
    assert_has(&app.run("apply setup.toml").err, "Nothing to change");
    assert_eq!(app.versions("/simple/acme/"), "1");
}

#[test]
fn a_new_password_has_twelve_characters() {
    let app = TestApp::start();
    app.add_user("ada --role read");
    for line in [
        "user add bob --role admin --password-stdin",
        "user passwd ada --password-stdin",
    ] {
        let with = |password: &str| {
            let file = std::fs::File::open(write(app.path("password"), password)).unwrap();
            app.command(line).stdin(file).run()
        };
        for short in ["x", "elevenchars", "\u{e9}\u{e9}\u{e9}\u{e9}\u{e9}\u{e9}"] {
            with(short).fails("at least 12 characters");
        }
        with("twelve chars").ok();
    }
}
