//! What happens in the server's own time. Only debug builds have a clock that can be set, and tasks that panic on demand.

use crate::support::*;

/// How many times collection has run to its end.
pub fn collections(app: &TestApp) -> u64 {
    app.metric(r#"job_runs_total{job="collection",result="ok"}"#)
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn a_task_that_panics_starts_again() {
    let app = Setup::new()
        .set("panic-at", "job-upkeep")
        .set("job-interval", "100ms")
        .set("grace-period", "0s")
        .start();
    eventually("the failure is logged", || {
        app.log()
            .contains("a background task failed, and starts again")
    });
    app.publish("/", &["kern-1.0.tar.gz"]);
    assert_eq!(app.stored(), 1);
    app.cli("delete kern==1.0 --yes");
    eventually("the file's bytes are collected", || app.stored() == 0);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn a_token_ends_when_its_time_is_up() {
    let app = Setup::new().with_clock().start();
    let token = app.token("ci --role read --expires 1d");
    app.set_clock(DAY / 2);
    app.get_as("", &token, "/simple/").ok();
    app.set_clock(2 * DAY);
    app.get_as("", &token, "/simple/").is(401, "");
    app.get("/simple/").ok();
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn a_deleted_files_bytes_stay_for_seven_days() {
    let app = Setup::new()
        .with_clock()
        .set("job-interval", "100ms")
        .start();
    app.publish("/", &["kern-1.0.tar.gz"]);
    app.cli("delete kern==1.0 --yes");

    app.set_clock(6 * DAY);
    // The first run that ends from now on may have begun before the clock moved.
    let before = collections(&app);
    eventually("collection has run on the sixth day", || {
        collections(&app) >= before + 2
    });
    assert_eq!(app.stored(), 1);

    app.set_clock(8 * DAY);
    eventually("the file's bytes are collected", || app.stored() == 0);
    app.run("undelete kern==1.0")
        .fails("longer ago than the grace-period");
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn uploads_go_on_when_the_clock_jumps() {
    let app = Setup::new()
        .with_clock()
        .set("job-interval", "100ms")
        .start();
    app.publish("/", &["kern-0.tar.gz"]);
    for (number, days) in (1..).zip([3, -5, 40]) {
        let under_way = Held::upload(
            &app,
            ADMIN,
            "/",
            &Package::named(&format!("kern-{number}.1.tar.gz")),
        );
        app.set_clock(days * DAY);
        let before = collections(&app);
        eventually("collection has run since", || {
            collections(&app) >= before + 3
        });
        under_way.ends_with(200, "");
        app.publish("/", &[&format!("kern-{number}.2.tar.gz")]);
    }
    assert_has(&app.run("verify --deep").err, "7 files");
}
