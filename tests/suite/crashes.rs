//! Killing the real process. The named steps exist only in debug builds.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use reqwest::Method;

use crate::support::*;

const WHEEL: &str = "kern-1.0-py3-none-any.whl";

/// Runs `act` on a server that dies at `step`, and starts it again.
fn dying_at(step: &str, setup: Setup, act: impl FnOnce(&TestApp)) -> TestApp {
    let mut app = setup.clone().set("crash-at", step).start();
    act(&app);
    assert_eq!(app.wait_for_exit().signal(), Some(9), "{step}");
    let app = setup.start();
    app.cli("verify --deep");
    app
}

fn try_upload(app: &TestApp, package: &Package) -> bool {
    app.request(Method::POST, "/")
        .multipart(package.form())
        .try_reply()
        .is_ok_and(|reply| reply.status == 200)
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn publish_and_replace_survive_a_kill_at_every_step() {
    let [old, new] = [1, 2].map(|number| Package::named(WHEEL).rebuilt(number).padded(9 << 20));
    let steps = [
        "publish-received",
        "bytes-synced",
        "publish-stored",
        "replace-unlisted",
        "publish-recorded",
        "publish-committed",
    ];
    for (step, replaces) in steps
        .into_iter()
        .flat_map(|step| [(step, false), (step, true)])
    {
        let setup = Setup::new();
        if (step == "bytes-synced" && setup.bucket.is_some())
            || (step == "replace-unlisted" && !replaces)
        {
            continue;
        }
        let app = setup.start();
        app.cli("channel set main --on-conflict replace");
        assert!(!replaces || try_upload(&app, &old));
        let app = dying_at(step, app.kill(), |app| assert!(!try_upload(app, &new)));
        match if step == "publish-committed" {
            Some(&new)
        } else {
            replaces.then_some(&old)
        } {
            Some(expected) => app
                .get(&app.links("/simple/kern/")[0])
                .has_bytes(&expected.bytes()),
            None => app.assert_no_project("/simple/kern/"),
        }
        let kept = usize::from(replaces) + usize::from(step == "publish-committed");
        eventually(&format!("nothing is left over from {step}"), || {
            app.stored() == kept
        });
        assert!(try_upload(&app, &new));
        app.get(&app.links("/simple/kern/")[0])
            .has_bytes(&new.bytes());
    }
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn promote_and_delete_are_whole_or_undone_after_a_kill() {
    let (promote, delete) = (
        "promote kern==1.0 --from main --to stable",
        "delete kern==1.0 --yes",
    );
    for (step, line, page, after_kill, after_retry) in [
        ("promote-first-file", promote, "/stable/kern/", 0, 2),
        ("promote-committed", promote, "/stable/kern/", 2, 2),
        ("change-first-file", delete, "/main/kern/", 2, 0),
        ("change-committed", delete, "/main/kern/", 0, 0),
    ] {
        let app = TestApp::start();
        app.cli("channel create stable");
        app.publish("/", &[WHEEL, "kern-1.0.tar.gz"]);
        let app = dying_at(step, app.kill(), |app| {
            drop(app.run(line).fails("No answer"))
        });
        let assert_lists = |files: usize| match files {
            0 => app.assert_no_project(page),
            _ => assert_eq!(app.listed(page).len(), files, "{step}"),
        };
        assert_lists(after_kill);
        app.cli(line);
        assert_lists(after_retry);
    }
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn a_rollback_and_a_snapshot_are_whole_or_undone_after_a_kill() {
    let [old, new] = [1, 2].map(|number| Package::named(WHEEL).rebuilt(number));
    for (step, is_done) in [("rollback-first-file", false), ("rollback-committed", true)] {
        let app = TestApp::start();
        app.cli("channel set main --on-conflict replace");
        app.upload("/", &old).ok();
        app.cli("snapshot create good");
        app.upload("/", &new).ok();
        app.publish("/", &["kern-2.0.tar.gz"]);
        let (bad, rollback) = (app.now(), "rollback --to good --yes");
        let app = dying_at(step, app.kill(), |app| {
            drop(app.run(rollback).fails("No answer"))
        });
        assert_eq!(
            app.links("/main/kern/")[0] == old.path_in("main"),
            is_done,
            "{step}"
        );
        assert_eq!(
            app.offered("/main/kern/").len(),
            if is_done { 1 } else { 2 },
            "{step}"
        );
        app.cli(rollback);
        assert_eq!(
            (app.versions("/main/kern/"), &app.links("/main/kern/")[0]),
            ("1.0 (2.0)".into(), &old.path_in("main"))
        );
        app.get(&app.links(&format!("/main@{bad}/kern/"))[0])
            .has_bytes(&new.bytes());
    }
    for (step, snapshots) in [("snapshot-recorded", 0), ("snapshot-committed", 1)] {
        let app = dying_at(step, Setup::new(), |app| {
            drop(app.run("snapshot create good").fails("No answer"))
        });
        assert_eq!(
            app.json("snapshot list").as_array().unwrap().len(),
            snapshots,
            "{step}"
        );
        assert_eq!(
            select(&app.database_url(), "SELECT name FROM snapshot_holds").len(),
            snapshots,
            "{step}"
        );
    }
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn collection_is_taken_up_again_after_a_kill() {
    for step in ["collect-expired", "collect-released", "collect-removed"] {
        let app = Setup::new().set("grace-period", "0s").start();
        app.publish("/", &[WHEEL, "kern-2.0.tar.gz"]);
        app.cli("delete kern==2.0 --yes");
        let setup = app.kill().set("job-interval", "200ms");
        // It may die before its banner.
        let mut dying = Stopper(
            setup
                .clone()
                .set("crash-at", step)
                .command("serve")
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        eventually("it dies", || dying.0.try_wait().unwrap().is_some());
        assert_eq!(dying.0.wait().unwrap().signal(), Some(9), "{step}");
        let app = setup.start();
        app.cli("verify --deep");
        eventually("the deleted bytes are gone", || app.stored() == 1);
        app.get(&app.links("/simple/kern/")[0]).ok();
    }
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn a_dropped_file_survives_a_kill_at_every_step() {
    for step in [
        "publish-received",
        "publish-stored",
        "drop-published",
        "drop-renamed",
    ] {
        let wheel = Package::named(WHEEL);
        let app = dying_at(step, Setup::new().set("scan-interval", "200ms"), |app| {
            drop(wheel.save_in(app.path("data/drop/main")))
        });
        eventually("the folder is empty", || {
            files_below(&app.path("data/drop/main")).is_empty()
        });
        app.get(&app.links("/simple/kern/")[0])
            .has_bytes(&wheel.bytes());
    }
}

/// `TEST_KILLS` asks for more rounds than the suite takes time for.
#[test]
fn random_kills_under_load_lose_nothing() {
    let rounds: usize = std::env::var("TEST_KILLS").map_or(8, |rounds| rounds.parse().unwrap());
    let (setup, mut acknowledged) = (Setup::new(), Vec::new());
    for round in 0..rounds {
        let app = setup.clone().start();
        let upload_until_killed = |job: usize| {
            let wheels = (0..).map(|number| {
                Package::named(&format!("kern{job}-{round}.{number}-py3-none-any.whl"))
                    .padded(job * job * 100_000)
            });
            wheels
                .take_while(|wheel| try_upload(&app, wheel))
                .map(|wheel| (wheel.path_in("main"), sha256(&wheel.bytes())))
                .collect::<Vec<_>>()
        };
        std::thread::scope(|scope| {
            let jobs = [0, 1, 2, 3].map(|job| scope.spawn(move || upload_until_killed(job)));
            eventually("the uploads run", || {
                app.log().contains(&format!("kern0-{round}.1-"))
            });
            std::thread::sleep(std::time::Duration::from_micros(
                getrandom::u64().unwrap() % 200_000,
            ));
            app.signal(rustix::process::Signal::KILL);
            acknowledged.extend(jobs.into_iter().flat_map(|job| job.join().unwrap()));
        });
    }
    let app = setup.start();
    let files = app.json("verify --deep")["files"].as_u64().unwrap() as usize;
    assert!(acknowledged.len() >= rounds && app.json("list").as_array().unwrap().len() == files);
    for (path, hash) in &acknowledged {
        assert_eq!(&sha256(&app.get(path).ok().body), hash);
    }
    eventually("nothing is left over", || app.stored() == files);
    println!(
        "{rounds} kills: {} uploads acknowledged, {files} files whole",
        acknowledged.len()
    );
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn a_fetch_is_whole_or_undone_after_a_kill() {
    let (mock, wheel) = (Mock::new(), Package::named(WHEEL));
    offer(&mock, "", "kern", &[&wheel]);
    for (step, kept) in [("fetch-stored", 0), ("fetch-committed", 1)] {
        let app = pulling_from(Setup::new(), &mock.url);
        app.cli("channel set main --keep-upstream");
        let link = app.links("/simple/kern/").remove(0);
        let app = dying_at(step, app.kill(), |app| {
            drop(app.request(Method::GET, &link).try_reply())
        });
        eventually(&format!("nothing is left over from {step}"), || {
            app.stored() == kept
        });
        app.get(&link).has_bytes(&wheel.bytes());
    }
}
