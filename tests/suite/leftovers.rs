//! What a kill or an eviction leaves behind.

use crate::support::*;

#[test]
fn a_server_does_not_start_on_half_a_restore_which_can_be_run_again() {
    let app = TestApp::start();
    app.publish_pure("/", "kern-1");
    app.cli("backup copy");
    let (target, restore) = (Setup::new(), format!("restore {}", text(&app.path("copy"))));
    assert_ne!(
        target
            .clone()
            .set("crash-at", "restore-prepared")
            .run(&restore)
            .code,
        Some(0)
    );
    target
        .run("serve")
        .fails("Run 'wheelyard restore' to its end first");
    target.run(&restore).ok();
    assert_eq!(target.start().versions("/simple/kern/"), "1");
}

#[test]
fn nothing_stays_of_evicted_files_once_their_channel_is_deleted() {
    let (mock, wheels) = (
        Mock::new(),
        ["numpy-1", "numpy-2"].map(|release| Package::built(release, "plain.so").padded(200_000)),
    );
    offer(&mock, "", "numpy", &wheels.each_ref());
    mock.on(&format!("/{}", wheels[1].filename), Answer::status(500));
    let app = Setup::new()
        .with_clock()
        .set("job-interval", "100ms")
        .start();
    app.cli(&format!("channel create team --upstream {}", mock.url));
    let links = app.links("/team/simple/numpy/");
    app.get(&links[0]).ok();
    app.get(&links[1]).is(502, "");
    app.get("/team/simple/absent/").is(404, "");
    let tables = [
        "upstream_files",
        "upstream_uses",
        "upstream_pages",
        "cached_objects",
        "files",
        "core_metadata",
        "wheel_contents",
    ];
    let database = app.database_url();
    let with_rows = || {
        let has_rows =
            |table: &&str| !select(&database, &format!("SELECT 'row' FROM {table}")).is_empty();
        tables.into_iter().filter(has_rows).collect::<Vec<_>>()
    };
    eventually("the file is recorded and read", || with_rows() == tables);

    app.cli("channel delete team");
    let app = app.kill().set("upstream-cache-size", "1KiB").start();
    eventually("it is evicted", || !with_rows().contains(&"cached_objects"));
    app.set_clock(30 * DAY);
    eventually("nothing is left", || {
        with_rows().is_empty() && app.stored() == 0
    });
}
