//! What is read a slice at a time, or hashed on its way, comes out as if it were whole.

use reqwest::Method;
use serde_json::json;

use crate::support::*;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

const RELEASES: usize = 4500;

/// Copies the rows of one file, as uploading thousands takes too long. The next start derives what is left out.
fn start_with_many_releases() -> TestApp {
    let app = TestApp::start();
    app.publish("/", &["kern-0-py3-none-any.whl", "kern-0.tar.gz"]);
    app.upload(
        "/",
        &Package::named("tool-1-py3-none-any.whl").field("Requires-Dist: kern==1.7"),
    )
    .ok();
    let setup = app.kill();
    // In an order that is not that of the versions.
    let number = format!("(n * 7) % {RELEASES}");
    for statement in [
        format!(
            "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {RELEASES}) \
             INSERT INTO entries (id, channel_id, file_id, project, filename, placement, variant, state, expired, pinned, uploaded_at, added_at, added_by) \
             SELECT 10 + n, channel_id, file_id, project, 'kern-1.' || CAST({number} AS TEXT) || '-py3-none-any.whl', '', '', state, 0, 0, \
             uploaded_at, added_at, added_by FROM entries, numbers WHERE id = 1"
        ),
        format!(
            "UPDATE project_summaries SET files = files + {RELEASES}, bytes = bytes * {RELEASES} WHERE project = 'kern'"
        ),
        format!(
            "UPDATE channel_summaries SET files = files + {RELEASES}, bytes = bytes * {RELEASES}"
        ),
        "DELETE FROM facts WHERE name = 'filename-parser'".to_owned(),
    ] {
        sql(&setup.database_url(), &statement);
    }
    setup.start()
}

#[test]
fn a_project_of_several_slices_is_listed_browsed_and_pruned_as_a_whole() {
    let app = start_with_many_releases();
    let wheel = |minor| format!("kern-1.{minor}-py3-none-any.whl");
    let all: Vec<String> = ["kern-0-py3-none-any.whl", "kern-0.tar.gz"]
        .map(String::from)
        .into_iter()
        .chain((0..RELEASES).map(wheel))
        .collect();
    assert!(app.listed("/main/simple/kern/") == all);
    assert_eq!(
        app.json_page("/main/simple/kern/").json()["versions"]
            .as_array()
            .unwrap()
            .len(),
        RELEASES + 1
    );
    let plain = app.get("/main/+links/").ok().text();
    assert_eq!(plain.matches("<a ").count(), all.len() + 1);
    let gzipped = app
        .request(Method::GET, "/main/+links/")
        .header("accept-encoding", "gzip")
        .reply()
        .ok()
        .body;
    assert!(std::io::read_to_string(flate2::read::GzDecoder::new(&gzipped[..])).unwrap() == plain);
    app.get("/ui/main/kern/").is(200, &wheel(RELEASES - 1));
    assert!(
        !app.get("/ui/main/kern/?version=1.2000")
            .is(200, "version=1.1999")
            .text()
            .contains("version=1.1000")
    );

    app.cli("snapshot create before");
    app.cli(&format!("yank kern==1.{}", RELEASES - 1));
    app.cli("channel set main --keep-last 2");
    let report = app.json("prune --channel main --yes");
    assert_eq!(report["pruned"].as_array().unwrap().len(), RELEASES - 2);
    assert_eq!(
        json!([
            report["kept"],
            report["spared"][0]["by"],
            report["bytes_freed"]
        ]),
        json!([4, "tool-1-py3-none-any.whl", 0])
    );
    assert_eq!(
        app.offered("/main/simple/kern/"),
        [
            all[1].clone(),
            wheel(7),
            wheel(RELEASES - 3),
            wheel(RELEASES - 2)
        ]
    );
    assert!(app.offered("/main@before/simple/kern/") == all);
}

#[test]
fn publish_sends_a_new_files_hash_last_and_does_not_send_a_known_file_again() {
    let app = Setup::new().set("access-log", "true").start();
    let wheel = Package::named("kern-1.0-py3-none-any.whl").padded(5 << 20);
    wheel.save_in(app.path("dist"));
    assert_eq!(app.json("publish dist")["counts"]["new"], 1);
    assert!(!app.log().contains("method=POST path=\"/api/v1/offer\""));
    app.get(&wheel.path_in("main")).has_bytes(&wheel.bytes());
    let received = app.metric("received_bytes_total");
    assert_eq!(app.json("publish dist")["counts"]["identical"], 1);
    assert!(app.metric("received_bytes_total") - received < 1 << 20);
    assert_has(&app.log(), "method=POST path=\"/api/v1/offer\"");
}

#[test]
fn a_hash_that_comes_last_is_checked() {
    let (app, wheel) = (
        TestApp::start(),
        Package::named("kern-1.0-py3-none-any.whl").padded(1 << 20),
    );
    let path = format!(
        "/api/v1/files?channel=main&filename={}&sha256=last",
        wheel.filename
    );
    let put = |end: &str| {
        app.request(Method::PUT, &path)
            .body([wheel.bytes(), end.into()].concat())
            .reply()
    };
    for wrong in ["", &sha256(b"other"), &sha256(&wheel.bytes())[1..]] {
        put(wrong).is(400, "as its sender said");
    }
    assert_eq!(app.stored(), 0);
    put(&sha256(&wheel.bytes())).ok();
}

#[test]
fn a_page_of_several_slices_has_all_of_a_change_or_none_of_it() {
    let app = start_with_many_releases();
    app.cli("channel create staging");
    let is_done = AtomicBool::new(false);
    // The first of each pair sorts before all other releases, and the second after them.
    let read = |path: &str| {
        while !is_done.load(SeqCst) {
            let reply = app.get(path);
            // On a slow machine, one reader may wait too long for the other's page.
            if reply.status == 503 {
                continue;
            }
            let page = reply.ok().text();
            assert_eq!(
                page.matches(">kern-0.9.").count(),
                page.matches(">kern-9.").count(),
                "{path}"
            );
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| read("/main/simple/kern/"));
        scope.spawn(|| read("/main/+links/"));
        for round in 0..12 {
            app.publish_pure("/staging/", &format!("kern-0.9.{round} kern-9.{round}"));
            app.cli(&format!(
                "promote kern==0.9.{round} kern==9.{round} --from staging --to main"
            ));
        }
        is_done.store(true, SeqCst);
    });
    assert_eq!(
        app.get("/main/simple/kern/")
            .text()
            .matches(">kern-9.")
            .count(),
        12
    );
}

/// How long that takes is the benchmark's to show.
#[test]
fn a_delete_of_many_files_names_exactly_the_snapshots_that_have_them() {
    let app = start_with_many_releases();
    app.cli("snapshot create first");
    let copies = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 9998)";
    for statement in [
        "INSERT INTO snapshots (channel_id, name, at, created_at, created_by) \
         SELECT channel_id, 's' || CAST(n AS TEXT), at, created_at, created_by FROM snapshots, numbers",
        "INSERT INTO snapshot_holds (channel_id, name, held_channel_id, at, pruned_by) \
         SELECT channel_id, 's' || CAST(n AS TEXT), held_channel_id, at, pruned_by FROM snapshot_holds, numbers",
    ] {
        sql(&app.database_url(), &format!("{copies} {statement}"));
    }
    app.publish_pure("/", "kern-2");
    app.cli("snapshot create last");
    assert_eq!(
        app.json("delete kern==2 --yes")["snapshots"],
        json!(["main@last"])
    );
    let report = app.json("delete kern>=1,<1.1000 --yes");
    assert_eq!(
        [&report["changed"], &report["snapshots"]].map(|list| list.as_array().unwrap().len()),
        [1000, 10_000]
    );
}
