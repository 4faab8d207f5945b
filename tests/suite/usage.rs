//! `downloads`, `usage` and the access log.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

fn counts(app: &TestApp, flags: &str) -> String {
    let rows = app.json(&format!("downloads {flags}"));
    let rows = rows
        .as_array()
        .unwrap()
        .iter()
        .map(|row| format!("{}:{}", row["key"].as_str().unwrap(), row["downloads"]));
    rows.collect::<Vec<_>>().join(" ")
}

#[test]
fn downloads_are_counted_by_file_day_and_credential() {
    let app = Setup::new().with_clock().set("job-interval", "1s").start();
    let [old, new] = [
        "kern-1.0+cu118-cp311-cp311-linux_x86_64.whl",
        "kern-2.0+cu128-cp312-cp312-linux_x86_64.whl",
    ]
    .map(Package::named);
    let reader = app.token("reader --role read");
    app.upload("/", &old).ok();
    app.upload("/", &new).ok();
    app.get(&old.path_in("main")).ok();
    assert_eq!(counts(&app, ""), "kern:1");
    app.set_clock(10 * DAY);
    std::thread::scope(|scope| {
        for _ in 0..50 {
            scope.spawn(|| app.get_as("", &reader, &new.path_in("main")).ok());
        }
    });
    app.request(Method::HEAD, &new.path_in("main")).reply().ok();
    app.get(&format!("{}.metadata", new.path_in("main"))).ok();
    for (flags, expected) in [
        ("kern", "2.0:50 1.0:1"),
        ("kern --by user", "token:reader:50 token:admin:1"),
        ("kern==1.0 --by user", "token:admin:1"),
        ("--by variant", "cu128:50 cu118:1"),
        ("--by python --since 7d", "cp312:50"),
    ] {
        assert_eq!(counts(&app, flags), expected, "{flags}");
    }
    assert_eq!(counts(&app, "--by day").split(' ').count(), 2);
    app.get_as("", &reader, "/api/v1/downloads").is(200, "51");
    app.get_as("", &reader, "/api/v1/downloads?by=user")
        .is(403, "");

    app.set_clock(405 * DAY);
    eventually("the old count ended", || counts(&app, "") == "kern:50");
}

#[test]
fn usage_tells_shared_bytes_from_unique_and_reclaimable_ones() {
    let app = TestApp::start();
    app.cli("channel create stable");
    let packages =
        [1, 2, 3].map(|n| Package::named(&format!("kern-{n}.0-py3-none-any.whl")).padded(n * 1000));
    for package in &packages {
        app.upload("/", package).ok();
    }
    app.cli("promote kern==1.0 --from main --to stable");
    app.cli("delete kern==3.0 --yes");
    let [shared, own, deleted] = packages.map(|package| package.bytes().len());
    let usage = app.json("usage");
    let figures = |at: usize| {
        json!([
            usage[at]["listed_bytes"],
            usage[at]["unique_bytes"],
            usage[at]["reclaimable_bytes"]
        ])
    };
    assert_eq!(
        [figures(0), figures(1)],
        [
            json!([shared + own, own + deleted, deleted]),
            json!([shared, 0, 0])
        ]
    );
}

#[test]
fn the_access_log_has_the_credential_and_the_bytes() {
    let app = Setup::new().set("access-log", "true").start();
    let (wheel, token) = (
        Package::named("kern-1.0-py3-none-any.whl").padded(1 << 20),
        app.token("ci --role read"),
    );
    app.upload("/", &wheel).ok();
    app.get_as("", &token, &wheel.path_in("main")).ok();
    let line = format!("credential=\"token:ci\" bytes={}", wheel.bytes().len());
    eventually("it is logged", || app.log().contains(&line));
    assert!(!app.log().contains(&token));
}
