//! `wheelyard check --channel`

use std::sync::{Arc, Barrier};

use reqwest::Method;
use serde_json::json;

use super::*;

fn in_main(app: &TestApp, pins: &str) -> Vec<String> {
    findings(app, pins, &format!("--channel main {H100}"))
}

#[test]
fn the_server_reads_each_wheel_once_for_fifty_who_ask() {
    let index = index();
    let app = pulling_from(Setup::new(), &index.url);
    let flags = format!("--channel main {B200}");
    let commands: Vec<Command> = (0..50)
        .map(|_| checking(&app, "torch==2.1", &flags))
        .collect();
    std::thread::scope(|threads| {
        for mut command in commands {
            threads.spawn(move || {
                command
                    .run()
                    .fails("The nearest version that passes is torch==2.3.")
            });
        }
    });
    assert_eq!(index.requests("torch-2.1-").len(), 1);

    // The facts outlast the server, and a wheel that was only read is nobody's download.
    let app = app.kill().start();
    index.forget("/torch-");
    checking(&app, "torch==2.1", &flags)
        .run()
        .fails("torch==2.3.");
    assert_eq!(app.json("list --upstream"), json!([]));
}

#[test]
fn a_lock_files_own_addresses_are_never_followed_or_stored() {
    let (index, elsewhere) = (index(), Mock::new());
    let app = pulling_from(Setup::new(), &index.url);
    let address = elsewhere.url.replace("://", "://ada:hunter2@");
    let hash = sha256(&Package::pure("kit-1").bytes());
    let lock = |hash: &str| {
        format!(
            "lock-version = '1.0'\nrequires-python = '>=3.12'\n\
             [[packages]]\nname = 'kit'\nversion = '1'\n\
             wheels = [{{ url = '{address}/kit-1-py3-none-any.whl', hashes = {{ sha256 = '{hash}' }} }}]\n\
             [[packages]]\nname = 'attn'\nversion = '1'\n\
             archive = {{ url = '{address}/attn-1-py3-none-any.whl', hashes = {{ sha256 = '{hash}' }} }}\n"
        )
    };
    let check = |hash: &str| {
        let file = write(app.path("pylock.toml"), lock(hash));
        findings_in(&app.run(&format!("check {} --save app {H100} --json", text(&file))))
    };
    assert_eq!(check(&hash), ["warning wheel attn"]);
    assert_eq!(
        check(&"0".repeat(64)),
        ["error wheel kit", "warning wheel attn"]
    );
    assert_eq!(elsewhere.requests(""), NOTHING);

    let input = json!({ "lock_file": "pylock.toml", "texts": { "pylock.toml": lock(&hash) } });
    let request = app.request(Method::POST, "/api/v1/environments");
    request
        .json(&json!({ "name": "direct", "channel": "main", "input": input }))
        .reply()
        .ok();
    let stored = select(&app.database_url(), "SELECT input FROM environments").join("");
    assert!(stored.contains("attn-1") && !stored.contains("hunter2"));
}

#[test]
fn what_the_channel_lacks_or_cannot_read_does_not_pass() {
    let index = index();
    offer(
        &index,
        "",
        "junk",
        &[&Package::pure("junk-1").with_bytes("no archive")],
    );
    let app = pulling_from(Setup::new(), &index.url);
    for pin in ["absent==1", "kit==9", "junk==1"] {
        let name = pin.split('=').next().unwrap();
        assert_eq!(in_main(&app, pin), [format!("error wheel {name}")]);
    }
    checking(&app, "kit==1", "--channel main --find-links .")
        .run()
        .fails("leave --index-url and --find-links out");
    checking(&app, "kit>=1", "--channel main")
        .run()
        .fails("pins.txt");
    checking(&app, "kit==1", &format!("--channel mian {H100}"))
        .run()
        .fails("mian");
    app.run(&format!("check {} --save x", text(&app.path(""))))
        .fails("uv pip freeze");
}

#[test]
fn a_channels_rules_are_findings() {
    let index = index();
    let flaw = record("GHSA-1", "kit", json!({ "versions": ["2"] }));
    index.on("/all.zip", Answer::of(feed(&[flaw])));
    let app = pulling_from(
        Setup::new().set("advisories", &format!("{}/all.zip", index.url)),
        &index.url,
    );
    eventually("the feed is read", || app.metric("advisories") == 1);
    assert_eq!(in_main(&app, "kit==1"), NOTHING);
    assert_eq!(in_main(&app, "kit==2"), ["warning policy kit"]);

    app.cli("block add kit==3 --reason steals");
    let ran = checking(&app, "kit==3", &format!("--channel main {H100}"))
        .run()
        .fails("steals");
    assert_has(&ran.out, "1 error in 0 wheels");
    assert_has(&ran.out, "kit==2.");
    assert_eq!(index.requests("kit-3"), NOTHING);
    assert_eq!(
        findings(
            &app,
            "kit==3",
            &format!("--channel main {H100} --ignore policy:kit")
        ),
        NOTHING
    );

    app.publish_pure("/", "kern-1 kern-2 kern-3");
    app.cli("yank kern==3 --reason slow");
    app.cli("channel set main --keep-last 1");
    let check = |pin| checking(&app, pin, &format!("--channel main {H100} --strict")).run();
    check("kern==1").fails("kern==1 is due to be pruned from main");
    check("kern==2").ok();
    check("kern==3").fails("kern==3 is yanked: slow");
}

#[test]
fn a_check_is_only_for_its_channels_readers_and_outlasts_its_server() {
    let index = Mock::new();
    let wheel = Package::pure("kit-1");
    offer(&index, "", "kit", &[&wheel]);
    let barrier = Arc::new(Barrier::new(2));
    index.on(
        "/kit-1-py3-none-any.whl",
        Answer::of(wheel.bytes()).pausing_at(barrier.clone()),
    );
    let app = pulling_from(Setup::new(), &index.url);
    let input =
        json!({ "lock_file": "pins.txt", "texts": { "pins.txt": "kit==1" }, "python": "cp312" });
    let request = app.request(Method::POST, "/api/v1/checks");
    let started = request
        .json(&json!({ "name": "app", "channel": "main", "input": input }))
        .reply()
        .json();
    let path = format!("/api/v1/checks/{}", started["id"].as_str().unwrap());
    eventually("it is being fetched", || !index.requests(".whl").is_empty());
    assert_eq!(app.get(&path).json()["report"], Value::Null);
    let outsider = app.token("other --role admin --channel other");
    app.get_as("", &outsider, &path).is(404, "no such check");

    let setup = app.kill();
    barrier.wait();
    offer(&index, "", "kit", &[&wheel]);
    let app = setup.start();
    eventually("it is done", || {
        app.get(&path).json()["report"]["environments"][0]["wheels"][0] == wheel.filename
    });
}
