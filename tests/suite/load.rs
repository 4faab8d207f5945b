//! What many clients at once may take. `benches/run abuse` measures the same at full size.

use std::io::Write;
use std::net::TcpStream;

use reqwest::Method;
use serde_json::json;

use crate::support::*;

fn publish_versions(app: &TestApp, project: &str, count: usize) {
    std::thread::scope(|scope| {
        for first in 0..4 {
            scope.spawn(move || {
                (first..count)
                    .step_by(4)
                    .for_each(|number| app.publish("/", &[&format!("{project}-{number}.tar.gz")]));
            });
        }
    });
}

fn descriptors(app: &TestApp) -> usize {
    std::fs::read_dir(format!("/proc/{}/fd", app.process.id()))
        .unwrap()
        .count()
}

#[test]
fn past_the_budget_work_waits_and_is_then_told_to_come_back() {
    let app = Setup::new().set("work-memory", "16MiB").start();
    let large = format!(
        "{}{}",
        json!({ "channel": "main", "dry_run": true }),
        " ".repeat(1_000_000)
    );
    let hold = || {
        Held::begin(
            &app,
            ADMIN,
            "POST /api/v1/prune",
            "application/json",
            large.clone(),
        )
    };
    let holder = hold();
    let one_more = || {
        app.request(Method::POST, "/api/v1/prune")
            .body(large.clone())
            .reply()
    };
    assert!(
        one_more()
            .is(503, "busy")
            .header("retry-after")
            .parse::<u32>()
            .is_ok()
    );

    app.upload(
        "/",
        &Package::named("kern-1.0.tar.gz").field(&format!("\n{}", "x".repeat(100_000))),
    )
    .ok();
    app.get(&app.links("/simple/kern/")[0]).ok();
    app.get("/ready").ok();
    drop(holder);
    one_more().ok();
    assert!(!app.log().contains("database"), "{}", app.log());
}

#[test]
fn visitors_who_stall_leave_room_for_those_who_are_known() {
    let app = Setup::new().set("work-memory", "16MiB").start();
    let stall = |_| {
        let mut stream = TcpStream::connect(app.address()).unwrap();
        write!(
            stream,
            "POST /_/oidc/mint-token HTTP/1.1\r\ncontent-length: 60000\r\n\r\n{{"
        )
        .unwrap();
        stream
    };
    let _stalled: Vec<TcpStream> = (0..100).map(stall).collect();
    eventually("all are connected", || app.metric("connections") > 100);
    app.upload(
        "/",
        &Package::named("kern-1.0.tar.gz").field(&format!("\n{}", "x".repeat(200_000))),
    )
    .ok();
    app.request(Method::POST, "/api/v1/prune")
        .body(format!("{{\"channel\":\"main\"}}{:50000}", ""))
        .reply()
        .ok();
}

#[test]
fn idle_connections_and_cached_pages_leave_descriptors_for_new_work() {
    let app = Setup::new().start_limited("-n 200");
    let requires = format!("Requires-Python: {}>=3", ">=3.0,".repeat(650));
    for number in 0..24 {
        app.upload(
            "/",
            &Package::named(&format!("kern-{number}.tar.gz")).field(&requires),
        )
        .ok();
    }
    // Each view has a page of its own.
    for number in 100..320 {
        assert!(
            app.get(&format!("/main/cu{number}/simple/kern/"))
                .ok()
                .body
                .len()
                > 100_000
        );
    }
    let _idle: Vec<TcpStream> = (0..120)
        .map(|_| TcpStream::connect(app.address()).unwrap())
        .collect();
    app.publish("/", &["other-1.0.tar.gz"]);
    app.get(&app.links("/simple/other/")[0]).ok();
    assert!(
        descriptors(&app) < 200 && !app.log().contains("many open files"),
        "{}",
        app.log()
    );
}

#[test]
fn uploads_whose_senders_leave_hold_nothing() {
    let app = TestApp::start();
    let wheel = Package::named("kern-1.0-py3-none-any.whl").padded(1 << 20);
    let uploads: Vec<Held> = (0..50)
        .map(|_| Held::upload(&app, ADMIN, "/", &wheel).almost_sent())
        .collect();
    app.publish("/", &["other-1.0.tar.gz"]);
    drop(uploads);
    eventually("only the finished upload is left", || {
        app.stored() == 1 && app.metric("connections") == 1
    });
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn a_large_prune_goes_in_batches_and_a_killed_one_can_be_run_again() {
    let mut app = Setup::new().set("crash-at", "prune-batch").start();
    publish_versions(&app, "kern", 260);
    app.cli("channel set main --keep-last 10");
    app.run("prune --channel main --yes").fails("No answer");
    app.wait_for_exit();
    let app = app.kill().set("crash-at", "").start();
    assert_eq!(app.offered("/simple/kern/").len(), 60);
    assert_eq!(
        app.json("prune --channel main --yes")["pruned"]
            .as_array()
            .unwrap()
            .len(),
        50
    );
    assert!(
        app.offered("/simple/kern/")
            .iter()
            .all(|name| name.starts_with("kern-25"))
    );
    assert_eq!(app.json("channel list")[0]["files"], 10);
}

#[test]
fn the_kept_counts_follow_every_change() {
    let app = TestApp::start();
    app.cli("channel create stable --on-conflict replace");
    let check = |after: &str| {
        for channel in app.json("channel list").as_array().unwrap() {
            let files = app.json(&format!(
                "list --channel {}",
                channel["name"].as_str().unwrap()
            ));
            let files = files.as_array().unwrap();
            let projects: std::collections::HashSet<_> =
                files.iter().map(|file| &file["project"]).collect();
            let bytes: u64 = files
                .iter()
                .map(|file| file["size"].as_u64().unwrap())
                .sum();
            let counted = json!([projects.len(), files.len(), bytes]);
            assert_eq!(
                json!([channel["projects"], channel["files"], channel["bytes"]]),
                counted,
                "after {after}"
            );
        }
    };
    publish_versions(&app, "kern", 5);
    app.publish("/", &["other-1.tar.gz", "other-1.tar.gz"]);
    app.upload("/stable/", &Package::named("kern-4.tar.gz").rebuilt(2))
        .ok();
    for line in [
        "promote kern==4 other==1 --from main --to stable",
        "yank kern==3",
        "delete other==1 --yes",
        "undelete other==1",
        "delete other==1 --channel stable --purge --yes",
        "channel set main --keep-last 2",
        "prune --channel main --yes",
        "delete kern==0 kern==4 --purge --yes",
    ] {
        app.cli(line);
        check(line);
    }
}
