//! The feed of advisories, and `audit`.

use serde_json::{Value, json};

use crate::support::*;

/// Its upstream has the versions 1 to 6 of `kern-ops`.
fn start(mock: &Mock) -> TestApp {
    let wheels = [1, 2, 3, 4, 5, 6]
        .map(|version| Package::named(&format!("kern_ops-{version}-py3-none-any.whl")));
    offer(mock, "", "kern-ops", &wheels.each_ref());
    let address = format!("{}/all.zip", mock.url.replace("://", "://feed:hunter2@"));
    let app = Setup::new()
        .set("advisories", &address)
        .set("advisories-interval", "100ms")
        .start();
    app.cli(&format!("channel set main --upstream {}", mock.url));
    app
}

fn versions(app: &TestApp) -> String {
    app.listed("/simple/kern-ops/")
        .iter()
        .map(|name| name.split('-').nth(1).unwrap())
        .collect()
}

#[test]
fn malware_is_blocked_and_audit_says_who_got_it() {
    let mock = Mock::new();
    let flaw = record(
        "GHSA-1",
        "kern-ops",
        range(json!([{ "introduced": "0" }, { "fixed": "2" }])),
    );
    mock.on("/all.zip", Answer::of(feed(std::slice::from_ref(&flaw))));
    let app = start(&mock);
    let (links, token) = (
        app.links("/simple/kern-ops/"),
        app.token("laptop --role read"),
    );
    links[..2]
        .iter()
        .for_each(|link| drop(app.get_as("", &token, link).ok()));
    assert_eq!(versions(&app), "123456");

    let mut withdrawn = record("MAL-3", "kern-ops", range(json!([{ "introduced": "0" }])));
    withdrawn["withdrawn"] = json!("2026-01-01T00:00:00Z");
    let mut foreign = record("MAL-4", "kern-ops", range(json!([{ "introduced": "0" }])));
    foreign["affected"][0]["package"]["ecosystem"] = json!("npm");
    let by_version = record(
        "MAL-1",
        "Kern_Ops",
        json!({ "versions": ["2.0.0", "no version"] }),
    );
    let by_range = record(
        "MAL-2",
        "kern.ops",
        range(json!([{ "introduced": "4" }, { "last_affected": "5" }])),
    );
    mock.on(
        "/all.zip",
        Answer::of(feed(&[flaw, by_version, by_range, withdrawn, foreign])),
    );
    eventually("the new feed is in force", || versions(&app) == "136");
    app.get(&links[1]).is(403, "malware by the advisory MAL-1");
    app.get(&links[3]).is(403, "MAL-2");
    assert_has(&app.cli("why kern-ops"), "MAL-2");

    let found = app.json("audit");
    let facts = |finding: &Value| {
        json!([
            finding["advisory"],
            finding["filename"],
            finding["fetched_by"][0]["actor"]
        ])
    };
    assert_eq!(
        found
            .as_array()
            .unwrap()
            .iter()
            .map(facts)
            .collect::<Value>(),
        json!([
            ["MAL-1", "kern_ops-2-py3-none-any.whl", "token:laptop"],
            ["GHSA-1", "kern_ops-1-py3-none-any.whl", "token:laptop"]
        ])
    );
    assert!(!app.cli("audit --channel main").contains('\u{1b}'));
    app.cli("channel set main --allow kern-ops==4");
    assert_eq!(versions(&app), "1346");
}

#[test]
fn a_feed_that_fails_leaves_the_last_good_one_in_force() {
    let (mock, good) = (
        Mock::new(),
        feed(&[record(
            "MAL-1",
            "kern-ops",
            range(json!([{ "introduced": "2" }])),
        )]),
    );
    mock.on("/all.zip", Answer::of(good.clone()));
    let app = start(&mock);
    let mut damaged = good.clone();
    damaged[60] ^= 0xff;
    let others = feed(&[json!({ "id": "x", "affected": 7 })]);
    let of_npm = feed(&[
        json!({ "id": "MAL-2", "affected": [{ "package": { "ecosystem": "npm", "name": "a" } }] }),
    ]);
    for bad in [
        &good[..good.len() - 9],
        &damaged,
        b"<html>",
        &feed(&[]),
        &others,
        &of_npm,
    ]
    .map(Answer::of)
    .into_iter()
    .chain([Answer::status(500)])
    {
        mock.on("/all.zip", Answer::of(good.clone()));
        eventually("the feed is read", || app.metric("advisories_failing") == 0);
        mock.on("/all.zip", bad);
        eventually("the failure shows", || {
            app.metric("advisories_failing") == 1
        });
        assert_eq!(
            (versions(&app).as_str(), app.metric("advisories")),
            ("1", 1)
        );
    }
    let app = app.kill().start();
    assert_eq!(versions(&app), "1");
    assert!(!app.log().contains("hunter2"));
}

#[test]
fn a_feed_may_be_a_file_and_audit_says_when_there_is_none() {
    let app = Setup::new().set("advisories", "osv.zip").start();
    app.run("audit").fails("has no advisories");
    assert_has(&app.log(), "Check --advisories");
    write(
        app.path("osv.zip"),
        feed(&[record("MAL-1", "kern", json!({ "versions": ["1"] }))]),
    );
    assert_has(&app.kill().start().run("audit").err, "No advisory touches");
}

#[test]
fn only_an_exact_allow_passes_a_record_of_malware() {
    let mock = Mock::new();
    mock.on("/all.zip", Answer::of(feed_of_malware("kern-ops", "6")));
    let (installer, app) = (need!(Installer::new()), start(&mock));
    for allow in ["kern-ops", "kern-ops>=1", "kern*==6", "kern-ops==6.*", "*"] {
        app.cli(&format!(
            "channel set main --block * --allow {allow} --allow kern-ops==5"
        ));
        let installed = installer.install(
            "uv pip",
            &format!("kern-ops -i {}", app.index_url(ADMIN, "/simple/")),
        );
        assert_eq!(installed, ["kern_ops-5-py3-none-any.whl"], "{allow}");
    }
    app.cli("channel set main --allow kern-ops==6");
    assert_eq!(versions(&app), "6");
}

#[test]
fn nothing_new_is_fetched_until_a_feed_has_been_read() {
    let (mock, wheels) = (Mock::new(), ["numpy-1", "numpy-2"].map(Package::pure));
    offer(&mock, "", "numpy", &wheels.each_ref());
    let app = pulling_from(Setup::new(), &mock.url);
    let links = app.links("/simple/numpy/");
    app.get(&links[0]).ok();
    eventually("it is recorded", || {
        app.json("list --upstream") != json!([])
    });
    app.publish_pure("/", "kern-1");

    let feed_url = format!("{}/all.zip", mock.url);
    let app = app
        .kill()
        .set("advisories", &feed_url)
        .set("advisories-interval", "100ms")
        .start();
    app.get(&links[0]).has_bytes(&wheels[0].bytes());
    app.get(&Package::pure("kern-1").path_in("main")).ok();
    app.get(&links[1]).is(503, "has yet to read its advisories");
    assert_eq!(mock.requests("numpy-2"), [""; 0]);
    mock.on("/all.zip", Answer::of(feed_of_malware("other", "1")));
    eventually("it is served", || app.get(&links[1]).status == 200);
}

#[test]
fn a_long_record_counts_and_one_that_cannot_be_read_shows_in_the_metric() {
    let mock = Mock::new();
    let mut long = record("MAL-1", "kern-ops", json!({ "versions": ["2"] }));
    long["details"] = json!("x".repeat(5 << 20));
    let other = record("MAL-2", "kern-ops", json!({ "versions": ["3"] }));
    mock.on("/all.zip", Answer::of(feed(&[long.clone(), other.clone()])));
    let app = start(&mock);
    assert_eq!(versions(&app), "1456");
    assert_eq!(app.metric("advisories_failing"), 0);
    mock.on(
        "/all.zip",
        Answer::of(feed(&[
            long,
            other,
            json!({ "id": "MAL-3", "affected": "nonsense" }),
        ])),
    );
    eventually("the metric says so", || {
        app.metric("advisories_failing") == 1
    });
    assert_eq!(versions(&app), "1456");
}

#[test]
fn records_do_not_apply_to_an_upstream_that_is_marked_as_our_own() {
    let mock = Mock::new();
    mock.on("/all.zip", Answer::of(feed_of_malware("kern-ops", "6")));
    let app = start(&mock);
    assert_eq!(versions(&app), "12345");
    app.cli(&format!(
        "channel set main --upstream own:kern-*={}",
        mock.url
    ));
    assert_eq!(versions(&app), "123456");
    app.get(&app.links("/simple/kern-ops/")[5]).ok();
    assert_has(&app.cli("config dump"), "own:kern-*=");
}

#[test]
fn records_apply_across_an_air_gap_and_to_imports_unless_they_are_our_own() {
    let mock = Mock::new();
    offer(&mock, "", "litellm", &[&Package::pure("litellm-1")]);
    let outside = pulling_from(Setup::new(), &mock.url);
    outside.get(&outside.links("/simple/litellm/")[0]).ok();
    eventually("it is recorded", || {
        outside.json("list --upstream") != json!([])
    });
    outside.cli("pin litellm");
    outside.publish_pure("/", "kern-1");
    outside.cli("export drive");

    let records = ["litellm", "kern", "loose"]
        .map(|name| record(&format!("MAL-{name}"), name, json!({ "versions": ["1"] })));
    let setup = Setup::new();
    let path = write(setup.path("all.zip"), feed(&records));
    let inside = setup.set("advisories", text(&path)).start();
    inside.cli(&format!("import {}", text(&outside.path("drive"))));
    Package::pure("loose-1").save_in(inside.path("folder"));
    inside.cli("import folder");
    let versions =
        || ["litellm", "kern", "loose"].map(|name| inside.versions(&format!("/simple/{name}/")));
    assert_eq!(versions(), ["", "1", ""]);
    inside
        .get(&Package::pure("loose-1").path_in("main"))
        .is(403, "import it again with --own");
    assert_has(&inside.cli("audit"), "MAL-litellm");
    inside.cli("import folder --own");
    assert_eq!(versions(), ["", "1", "1"]);
    assert!(!inside.cli("audit").contains("MAL-loose"));
}

#[test]
fn a_record_follows_a_copy_of_a_public_package_through_a_promotion() {
    let mock = Mock::new();
    mock.on("/all.zip", Answer::of(feed_of_malware("evil", "1")));
    let app = start(&mock);
    app.cli("channel create copies --no-claim");
    Package::pure("evil-1").save_in(app.path("dist"));
    assert_has(
        &app.run("publish dist --to copies").err,
        "so no installer gets it",
    );
    app.run("promote evil==1 --from copies --to main")
        .fails("malware");
    app.publish_pure("/copies/", "evil-2");
    app.cli("promote evil==2 --from copies --to main");
    mock.on("/all.zip", Answer::of(feed_of_malware("evil", "2")));
    eventually("it is hidden", || app.versions("/simple/evil/").is_empty());
}
