//! Deleting, retention and collection.

use crate::support::*;

const WHEEL: &str = "kern-1.0-py3-none-any.whl";

#[test]
fn a_deleted_file_is_gone_at_once_and_can_come_back() {
    let app = TestApp::start();
    let wheel = Package::named(WHEEL);
    app.upload("/", &wheel).ok();
    app.cli("yank kern==1.0");
    app.upload("/", &wheel).ok();
    assert_eq!(
        app.json_page("/simple/kern/").json()["files"][0]["yanked"],
        true
    );
    app.run("delete kern==1.0").fails(WHEEL).fails("Add --yes");
    app.run("delete kern").fails(WHEEL).fails("Add --yes");
    app.get(&wheel.path_in("main")).ok();

    app.cli("delete kern==1.0 --yes");
    app.get(&wheel.path_in("main")).is(404, "was deleted");
    app.get(&format!("{}.metadata", wheel.path_in("main")))
        .is(404, "was deleted");
    app.upload("/", &wheel).is(400, "wheelyard undelete");
    app.upload("/", &wheel.clone().rebuilt(2))
        .is(400, "--purge");
    app.cli("undelete kern==1.0");
    app.get(&app.links("/simple/kern/")[0])
        .has_bytes(&wheel.bytes());
    app.cli(&format!("delete {WHEEL} --purge --yes"));
    app.upload("/", &wheel.rebuilt(2)).is(200, "is published");
}

#[test]
fn deleting_a_name_stops_its_replaced_bytes_too() {
    let app = TestApp::start();
    app.cli("channel set main --on-conflict replace");
    let builds = [1, 2, 3].map(|number| Package::named(WHEEL).rebuilt(number));
    builds[..2]
        .iter()
        .for_each(|build| drop(app.upload("/", build).ok()));
    app.cli("delete kern==1.0 --yes");
    app.upload("/", &builds[2]).ok();
    assert_eq!(
        builds.map(|build| app.get(&build.path_in("main")).status),
        [404, 404, 200]
    );
}

#[test]
fn ninety_nightlies_leave_fourteen_in_every_cell_and_the_pinned() {
    let app = TestApp::start();
    let name = |night: usize, variant: &str| {
        format!("kern-1.0.dev{night}+{variant}-cp311-cp311-linux_x86_64.whl")
    };
    for night in 1..=90 {
        // The cu92 job has been broken for seventy nights.
        ["cu118", "cu92"]
            .iter()
            .take(if night <= 20 { 2 } else { 1 })
            .for_each(|variant| app.publish("/", &[&name(night, variant)]));
    }
    app.upload(
        "/",
        &Package::named("plugin-1.0-py3-none-any.whl").field("Requires-Dist: kern==1.0.dev30"),
    )
    .ok();
    app.cli("pin kern==1.0.dev3");
    assert_has(&app.run("prune").err, "keeps everything");
    app.cli("channel set main --keep-last 14 --keep-days 1");
    assert_eq!(app.json("prune")["pruned"], serde_json::json!([]));
    app.cli("channel set main --no-keep-days");
    app.run("prune")
        .fails("pinned")
        .fails("required by plugin-1.0-py3-none-any.whl")
        .fails("would prune 79 files from main, which frees");
    app.cli("prune --yes");
    let expected = |nights: Vec<usize>, variant| {
        nights
            .into_iter()
            .map(|night| name(night, variant))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        app.offered("/main/cu118/kern/"),
        expected([3, 30].into_iter().chain(77..=90).collect(), "cu118")
    );
    assert_eq!(
        app.offered("/main/cu92/kern/"),
        expected([3].into_iter().chain(7..=20).collect(), "cu92")
    );

    let pruned = Package::named(&name(1, "cu92"));
    app.get(&pruned.path_in("main")).ok();
    app.upload("/", &pruned.clone().rebuilt(2))
        .is(400, "was pruned");
    app.upload("/", &pruned).is(200, "listed again");
}

#[test]
fn bytes_go_after_the_grace_period_when_nothing_names_them() {
    let app = Setup::new()
        .set("grace-period", "0s")
        .set("job-interval", "100ms")
        .start();
    app.cli("channel create stable");
    app.publish(
        "/",
        &[
            WHEEL,
            "kern-2.0.tar.gz",
            "kern-3.0.tar.gz",
            "lib-1.0.tar.gz",
        ],
    );
    app.cli("promote kern==1.0 --from main --to stable");
    app.cli("channel set main --keep-last 1");
    app.cli("delete kern==1.0 lib==1.0 --yes");
    eventually("only two files are stored", || app.stored() == 2);
    app.get(&Package::named(WHEEL).path_in("stable")).ok();
    app.get(&Package::named("kern-2.0.tar.gz").path_in("main"))
        .is(404, "");
    app.run("undelete lib==1.0")
        .fails("longer ago than the grace-period");
    app.upload("/", &Package::named("lib-1.0.tar.gz").rebuilt(2))
        .is(400, "--purge");
    app.cli("verify --deep");
}

#[test]
fn collection_never_takes_bytes_that_have_just_come_again() {
    let app = Setup::new()
        .set("grace-period", "0s")
        .set("job-interval", "1ms")
        .start();
    app.cli("channel set main --on-conflict replace");
    let builds = [1, 2].map(|number| Package::named(WHEEL).rebuilt(number).padded(200_000));
    for build in builds.iter().cycle().take(60) {
        app.upload("/", build).ok();
        app.get(&build.path_in("main")).has_bytes(&build.bytes());
    }
    app.cli("verify --deep");
}

#[test]
fn yanked_bytes_are_still_yanked_after_they_were_replaced() {
    let app = TestApp::start();
    app.cli("channel set main --on-conflict replace");
    let is_yanked_after = |build| {
        app.upload("/", &Package::named(WHEEL).rebuilt(build)).ok();
        app.json_page("/simple/kern/").json()["files"][0]["yanked"] == true
    };
    assert!(!is_yanked_after(1));
    app.cli("yank kern==1.0");
    assert_eq!([is_yanked_after(2), is_yanked_after(1)], [false, true]);
}

#[test]
fn undelete_brings_back_what_it_can() {
    let app = Setup::new()
        .set("grace-period", "0s")
        .set("job-interval", "100ms")
        .start();
    app.publish("/", &[WHEEL, "kern-1.0.tar.gz"]);
    app.cli("delete kern-1.0.tar.gz --yes");
    eventually("the sdist is collected", || app.stored() == 1);
    let app = app.kill().set("grace-period", "7d").start();
    app.cli("delete kern==1.0 --yes");
    app.cli("undelete kern==1.0");
    assert_eq!(app.listed("/simple/kern/"), [WHEEL]);
}
