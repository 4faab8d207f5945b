//! `apply` and `config dump`.

use serde_json::json;

use crate::support::*;

const FILE: &str = r#"[channel.stable]
include = ["base"]
gate = ["kern=cu128:cp312"]

[channel.base]
keep-last = 3
upstreams = ["http://builder:hunter2@127.0.0.1:9/hunter4hunter4xy/simple"]

[group."ML Team"]
role = "publish"
channels = ["base"]

[publisher.ci]
issuer = "github"
claims = { repository = "acme/kern" }
role = "publish"

[hook.chat]
url = "http://127.0.0.1:9/services/hunter3"
format = "slack"
on = ["purge"]
"#;

fn apply(app: &TestApp, content: &str, flags: &str) -> Ran {
    write(app.path("setup.toml"), content);
    app.run(&format!("apply setup.toml {flags}"))
}

#[test]
fn a_dump_has_no_secret_and_rebuilds_the_setup_on_a_new_server() {
    let app = TestApp::start();
    let empty = app.cli("config dump");
    let planned = apply(&app, FILE, "--dry-run").ok();
    assert_has(
        &planned,
        "create group ML Team\n  channels = [\"base\"]\n  role = \"publish\"",
    );
    assert!(!planned.contains("hunter"), "{planned}");
    assert_eq!(app.cli("config dump"), empty);
    apply(&app, FILE, "").ok();
    let dump = app.cli("config dump");
    assert!(
        !dump.contains("hunter") && !dump.contains("whsec_"),
        "{dump}"
    );
    let log = app.json("log");
    for same in [
        FILE,
        &dump,
        &format!(
            "\u{feff}{}",
            FILE.replace('\n', "\r\n").replace("role =", "Role =")
        ),
    ] {
        assert_eq!(apply(&app, same, "--prune").ok(), "");
    }
    assert_eq!(app.json("log"), log);

    apply(&TestApp::start(), &dump, "")
        .fails("CHAT_URL")
        .fails("1_PASSWORD")
        .fails("1_PATH_1")
        .fails("1_USER");
    let new = Setup::new()
        .env(
            "WHEELYARD_SECRET_UPSTREAM_BASE_1_PATH_1",
            "hunter4hunter4xy",
        )
        .env("WHEELYARD_SECRET_UPSTREAM_BASE_1_PASSWORD", "hunter2")
        .env("WHEELYARD_SECRET_UPSTREAM_BASE_1_USER", "builder");
    let new = new
        .env(
            "WHEELYARD_SECRET_HOOK_CHAT_URL",
            "http://127.0.0.1:9/services/hunter3",
        )
        .start();
    apply(&new, &dump, "").ok();
    assert_eq!(new.cli("config dump"), dump);
    for list in ["group list", "publisher list", "channel list"] {
        assert_eq!(new.json(list), app.json(list));
    }
}

#[test]
fn a_mistake_names_its_line_and_changes_nothing() {
    let app = TestApp::start();
    let before = app.json("log");
    for (right, wrong, message) in [
        (
            "keep-last",
            "keep-lats",
            "Line 6: 'keep-lats' is no setting",
        ),
        ("keep-last = 3", "keep-last = \"three\"", "Line 6:"),
        ("include = [\"base\"]", "include = [\"absent\"]", "Line 2:"),
        ("role = \"publish\"", "role = \"boss\"", "Line 10:"),
        (
            "role = \"publish\"",
            "",
            "Line 9: The group 'ML Team' has no role",
        ),
        (
            "keep-last = 3",
            "keep-last = 0",
            "Line 6: keep-last must be 1 or more. Leave the key out",
        ),
        (
            "channels = [\"base\"]",
            "channels = []",
            "Line 11: An empty channels would stand for all",
        ),
        ("on = [\"purge\"]", "on = []", "Line 21:"),
        ("[hook.chat]", "[hoook.chat]", "Line 18:"),
        ("hunter3\"", "hunter3", "Line 19:"),
        ("purge", "prge", "Line 21:"),
    ] {
        let ran = apply(&app, &FILE.replacen(right, wrong, 1), "").fails(message);
        assert!(!ran.err.contains("hunter"), "{}", ran.err);
    }
    assert_eq!(app.json("log"), before);
}

#[test]
fn a_change_shows_both_values_and_warns_of_a_misspelt_channel() {
    let app = TestApp::start();
    apply(&app, FILE, "").ok();
    let ran = apply(
        &app,
        "[channel.stable]\npublic = true\n[group.g]\nrole = 'read'\nchannels = 'baze'",
        "--dry-run",
    );
    assert_has(
        &ran.err,
        "No channel matches baze yet, which the group g names.",
    );
    let planned = ran.ok();
    assert_has(&planned, "  include = [] (was [\"base\"])");
    assert_has(&planned, "  public = true (was false)");
    apply(
        &app,
        &FILE.replace("issuer =", "lifetime = '2h'\nissuer ="),
        "",
    )
    .ok();
    assert_has(
        &apply(&app, FILE, "").ok(),
        "change publisher ci\n  lifetime = unset (was \"2h\")",
    );
    app.run("channel set base --upstream http://127.0.0.1:9/${WHEELYARD_SECRET_A}/")
        .fails("Write its path in full");
}

#[test]
fn prune_removes_what_the_file_lacks_but_no_channel_with_files() {
    let app = TestApp::start();
    apply(&app, FILE, "").ok();
    app.publish("/base/", &["tool-1.0.tar.gz"]);
    apply(&app, "[channel.main]", "--prune").fails("Nothing was changed");
    assert_eq!(app.json("group list")[0]["name"], "ML Team");
    apply(&app, "[channel.base]", "--prune").ok();
    assert_eq!(
        json!([
            app.json("group list"),
            app.json("hook list"),
            app.json("publisher list")
        ]),
        json!([[], [], []])
    );
    app.get("/stable/simple/").is(404, "");
}
