//! What the server makes of a wheel whose binaries contradict its label or placement.

use crate::support::*;

const COMPLAINT: &str = "It uses CUDA 12, but it is placed in cu118.";

fn cuda_12(version: &str) -> Package {
    Package::built(&format!("kern-{version}"), "cu12-sm80-sm90.so")
}

#[test]
fn under_warn_it_is_listed_and_flagged_everywhere() {
    let app = TestApp::start();
    let path = cuda_12("1.0").save_in(app.path("dist"));
    let published = app.run(&format!("publish {} --to main/cu118", path.display()));
    assert_has(&published.err, COMPLAINT);
    assert_has(&published.ok(), "MISMATCH");
    app.cli(&format!("publish {} --to main/cu126", path.display()));
    assert_eq!(app.listed("/main/cu118/simple/kern/").len(), 1);

    let matrix = app.cli("matrix kern");
    assert!(
        matrix.contains("cu118         MISMATCH") && matrix.contains("cu126         ok"),
        "{matrix}"
    );
    assert_has(&app.cli("list"), "mismatch: accelerator");
    for shown in [
        matrix,
        app.cli("why kern --channel main/cu118"),
        app.cli("log"),
        app.get("/ui/main/kern/").text(),
    ] {
        assert_has(&shown, COMPLAINT);
    }
    app.run("inspect kern==1.0").fails(COMPLAINT);
    app.cli(&format!(
        "inspect {} --channel main/cu126",
        cuda_12("1.0").filename
    ));
    app.run("inspect kern==2.0")
        .fails("Nothing in the wheels of main matches");
    assert_eq!(app.cli("log").matches("mismatch").count(), 1);
}

#[test]
fn under_reject_it_is_refused_on_every_way_in() {
    let setup = Setup::new().set("scan-interval", "200ms");
    let watched = setup.path("watched");
    std::fs::create_dir(&watched).unwrap();
    let app = setup.set("watch", text(&watched)).start();
    app.upload("/main/cu118/", &cuda_12("0.9")).ok();
    app.run("inspect kern").fails(COMPLAINT);
    app.cli("delete kern==0.9 --yes");
    let begun = Held::upload(&app, ADMIN, "/main/cu118/", &cuda_12("1.0")).almost_sent();
    assert_has(
        &app.run("channel set main --on-mismatch reject").err,
        "on-mismatch reject",
    );
    begun.ends_with(400, COMPLAINT);
    app.run("undelete kern==0.9").fails(COMPLAINT);

    app.upload("/main/cu118/", &cuda_12("1.0").padded(20 << 20))
        .is(400, COMPLAINT);
    app.run(&format!(
        "publish {} --to main/cu118",
        cuda_12("1.0").save_in(app.path("dist")).display()
    ))
    .fails(COMPLAINT);
    cuda_12("1.1").save_in(app.path("data/drop/main/cu118"));
    cuda_12("1.2").save_in(watched.join("cu118"));
    eventually("both files are refused", || {
        app.cli("drops").matches(COMPLAINT).count() == 2
    });
    app.cli("channel create staging");
    app.upload("/staging/cu118/", &cuda_12("1.3")).ok();
    app.run("promote kern==1.3 --from staging --to main")
        .fails(COMPLAINT);
    app.assert_no_project("/main/cu118/simple/kern/");

    let whole = native_fixture("cu12-sm80-sm90.so");
    app.upload(
        "/main/cu126/",
        &cuda_12("1.0").member("cut.so", &whole[..1000]),
    )
    .ok();
    app.publish("/main/cu118/", &["kern-1.0.tar.gz"]);
    eventually("nothing refused is stored", || app.stored() == 4);
}

#[test]
fn wheels_that_were_stored_before_are_read_in_the_background() {
    let app = TestApp::start();
    app.upload("/main/cu118/", &cuda_12("1.0")).ok();
    app.upload("/main/cu118/", &cuda_12("1.1").padded(10 << 20))
        .ok();
    let setup = app.kill();
    // This is how the migration leaves them, and a newer reader finds them.
    let forget = "UPDATE files SET binaries = NULL, reader = 0; DELETE FROM wheel_contents; DELETE FROM leases";
    sql(&setup.database_url(), forget);
    let app = setup.start();
    eventually("both are read, with nobody waiting", || {
        app.listed("/main/cu118/+h100/simple/kern/").is_empty()
    });
    assert_eq!(app.listed("/main/cu118/simple/kern/").len(), 2);
}

#[test]
fn of_two_replicas_one_reads_each_wheel_and_both_know() {
    let setup = need!(Setup::shared());
    let apps = [setup.replica(), setup].map(Setup::start);
    for number in 0..6 {
        apps[number % 2]
            .upload("/main/cu118/", &cuda_12(&number.to_string()))
            .ok();
    }
    for app in &apps {
        eventually("all are listed", || {
            app.listed_or_not_found("/main/cu118/simple/kern/").len() == 6
        });
        eventually("all are read", || {
            app.listed("/main/cu118/+h100/simple/kern/").is_empty()
        });
    }
    assert_eq!(apps[0].cli("log").matches(COMPLAINT).count(), 6);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn a_kill_while_reading_loses_nothing() {
    let mut app = Setup::new().set("crash-at", "binaries-read").start();
    app.upload("/main/cu118/", &cuda_12("1.0")).ok();
    app.wait_for_exit();
    let app = app.kill().set("crash-at", "").start();
    app.run("inspect kern").fails(COMPLAINT);
}

#[test]
fn a_wheel_whose_bytes_are_lost_holds_up_no_other_and_passes_no_gate() {
    let app = Setup::embedded().start();
    app.upload("/", &cuda_12("1.0")).ok();
    let setup = app.kill();
    files_below(&setup.path("data/storage/blobs"))
        .iter()
        .for_each(|blob| std::fs::remove_file(blob).unwrap());
    sql(
        &setup.database_url(),
        "UPDATE files SET binaries = NULL, reader = 0",
    );
    let app = setup.start();
    app.run("matrix kern --gpu h100").fails("could not be read");
    app.upload("/", &cuda_12("1.0")).ok();
    app.cli("matrix kern --gpu h100");
}
