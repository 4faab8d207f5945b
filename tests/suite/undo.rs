//! Undoing an action gives each of its files the state, reason and pin that it had, and touches no other.

use crate::support::*;

const PAGE: &str = "/main/simple/kern/";

/// Runs a command, and gives the command that it says undoes it.
#[track_caller]
fn undo_of(app: &TestApp, line: &str) -> String {
    let ran = app.run(line);
    let hint = ran
        .err
        .lines()
        .find_map(|line| line.strip_prefix("To undo that: wheelyard "));
    format!(
        "{} --yes",
        hint.unwrap_or_else(|| panic!("it has no undo: {}", ran.err))
    )
}

/// Prunes all but the newest release, and turns retention off again.
fn prune(app: &TestApp) -> String {
    app.cli("channel set main --keep-last 1");
    let undo = undo_of(app, "prune --yes");
    app.cli("channel set main --no-keep-last");
    undo
}

#[test]
fn undelete_does_not_bring_back_what_was_rolled_back_or_pruned() {
    let (installer, app) = (need!(Installer::new()), TestApp::start());
    app.publish_pure("/", "kern-0.5 kern-1.0");
    prune(&app);
    let before = app.now();
    app.publish_pure("/", "kern-2.0");
    app.cli(&format!("rollback --to {before} --yes"));
    assert_eq!(app.versions(PAGE), "(0.5) 1.0 (2.0)");

    app.cli("delete kern --yes");
    app.cli("undelete kern");
    assert_eq!(app.versions(PAGE), "(0.5) 1.0 (2.0)");
    app.cli(&undo_of(&app, "delete kern --yes"));
    assert_eq!(app.versions(PAGE), "(0.5) 1.0 (2.0)");
    let installed = installer.install(
        "pip",
        &format!("kern -i {}", app.index_url(ADMIN, "/simple/")),
    );
    assert_eq!(installed, ["kern-1.0-py3-none-any.whl"]);
}

#[test]
fn undelete_takes_back_one_deletion_and_names_the_other() {
    let app = TestApp::start();
    app.publish_pure("/", "kern-1+cpu kern-1+cu118 kern-1+cu128");
    app.cli("delete kern==1+cu118 --reason leaks-a-key --yes");
    app.cli("delete kern==1 --yes");
    let said = app.run("undelete kern==1").err;
    assert_eq!(app.versions(PAGE), "1+cpu 1+cu128");
    assert_has(&said, "kern-1+cu118-py3-none-any.whl stays deleted");
    assert_has(&said, "(leaks-a-key)");
    app.get(&Package::pure("kern-1+cu118").path_in("main"))
        .is(404, "was deleted");
    app.cli("undelete kern==1");
    assert_eq!(app.versions(PAGE), "1+cpu 1+cu118 1+cu128");
}

#[test]
fn a_rollback_warns_of_a_deleted_file_and_its_undo_deletes_that_again() {
    let (app, url) = (TestApp::start(), Package::pure("kern-2").path_in("main"));
    app.publish_pure("/", "kern-1 kern-2");
    let before = app.now();
    app.cli("delete kern==2 --reason leaks-a-key --yes");
    let asked = app
        .run(&format!("rollback --to {before}"))
        .fails("is served again, though it was deleted");
    assert_has(&asked.err, "(leaks-a-key)");

    let report = app.json(&format!("rollback --to {before} --yes"));
    app.get(&url).ok();
    let again = undo_of(&app, &format!("undo {} --yes", report["action"]));
    app.get(&url).is(404, "was deleted");
    // Rolling back to the moment before the rollback does the same.
    app.cli(&again);
    app.get(&url).ok();
    app.cli(&format!(
        "rollback --to {} --yes",
        report["undo_to"].as_str().unwrap()
    ));
    app.get(&url).is(404, "was deleted");
    assert_eq!(app.versions(PAGE), "1");
}

#[test]
fn the_undo_of_an_unyank_gives_each_file_its_own_reason() {
    let app = TestApp::start();
    app.publish_pure("/", "kern-1 kern-2 kern-3");
    app.cli("yank kern==1 --reason slow");
    app.cli("yank kern==2 --reason wrong");
    let before = app.json_page(PAGE).json()["files"].take();
    app.cli(&undo_of(&app, "unyank kern"));
    assert_eq!(app.json_page(PAGE).json()["files"], before);
    assert_eq!(
        [&before[0]["yanked"], &before[1]["yanked"]],
        ["slow", "wrong"]
    );
}

#[test]
fn the_undo_of_a_restore_or_a_pin_leaves_a_pruned_file_pruned() {
    let app = TestApp::start();
    app.publish_pure("/", "kern-1 kern-2");
    let undo_prune = prune(&app);
    for rescue in ["undelete kern==1", "pin kern==1"] {
        let undo = undo_of(&app, rescue);
        assert_eq!(app.versions(PAGE), "1 2");
        app.cli(&undo);
        assert_eq!(app.versions(PAGE), "(1) 2");
        app.get(&Package::pure("kern-1").path_in("main")).ok();
    }
    app.cli(&undo_prune);
    assert_eq!(app.versions(PAGE), "1 2");
    assert_eq!(app.json("list kern==1")[0]["pinned"], false);
}

#[test]
fn an_undo_leaves_alone_what_has_been_changed_since() {
    let app = TestApp::start();
    app.publish_pure("/", "kern-1 kern-2");
    let undo = undo_of(&app, "yank kern --reason slow");
    app.cli("yank kern==2 --reason wrong");
    assert_has(&app.run(&undo).err, "It leaves 1 file alone");
    assert_eq!(app.versions(PAGE), "1 (2)");
    app.run(&undo).fails("there is nothing to undo");
}

#[test]
fn an_undo_needs_the_right_to_its_files() {
    let app = TestApp::start();
    app.publish_pure("/", "kern-1");
    app.cli("channel create other");
    let undo = undo_of(&app, "yank kern");
    app.run_as(&app.token("a --role maintain --channel other"), &undo)
        .fails("There is no action");
    app.run_as(&app.token("b --role maintain --project other"), &undo)
        .fails("kern");
    app.run_as(&app.token("c --role promote"), &undo)
        .fails("maintain");
    app.run("undo 999999 --yes").fails("There is no action");
    assert_eq!(app.versions(PAGE), "(1)");
}

#[test]
fn the_next_prune_does_not_reverse_a_rollback() {
    let app = TestApp::start();
    app.publish_pure("/", "kern-1 kern-2 kern-3");
    let before = app.now();
    app.cli("channel set main --keep-last 1");
    app.cli("prune --yes");
    assert_has(
        &app.run(&format!("rollback --to {before} --yes")).err,
        "It pins 2 files",
    );
    app.cli("prune --yes");
    assert_eq!(app.versions(PAGE), "1 2 3");
}

#[test]
fn the_same_import_does_not_reverse_a_rollback() {
    let app = TestApp::start();
    Package::pure("kern-1").save_in(app.path("source"));
    app.cli("import source");
    let before = app.now();
    Package::pure("kern-2").save_in(app.path("source"));
    app.cli("import source");
    app.cli(&format!("rollback --to {before} --yes"));
    assert_has(
        &app.json("import source")["passed_over"].to_string(),
        "A rollback has unlisted it",
    );
    assert_eq!(app.versions(PAGE), "1 (2)");
}

#[test]
fn a_pruned_file_that_was_replaced_is_yanked_again_after_a_rollback() {
    let (app, first) = (TestApp::start(), Package::pure("kern-1"));
    app.cli("channel set main --on-conflict replace");
    app.publish_pure("/", "kern-1 kern-2");
    prune(&app);
    let before = app.now();
    app.upload("/", &Package::pure("kern-1").rebuilt(2)).ok();
    app.cli(&format!("rollback --to {before} --yes"));
    assert_eq!(app.versions(PAGE), "(1) 2");
    app.get(&app.links(PAGE)[0]).has_bytes(&first.bytes());
}

#[test]
fn undoing_an_old_action_does_not_reverse_a_later_one_of_its_kind() {
    let app = TestApp::start();
    app.publish_pure("/", "kern-1 kern-2");
    for (action, inverse) in [
        ("yank kern==1", "unyank kern==1"),
        ("delete kern==1 --yes", "undelete kern==1"),
    ] {
        let old = undo_of(&app, action);
        app.cli(inverse);
        let later = undo_of(&app, action);
        app.run(&old).fails("there is nothing to undo");
        app.cli(&later);
        assert_eq!(app.versions(PAGE), "1 2");
    }
    // Actions can be undone one after another, from the last.
    let first = undo_of(&app, "yank kern==1 --reason slow");
    app.cli(&undo_of(&app, "yank kern==1 --reason wrong"));
    app.cli(&first);
    assert_eq!(app.versions(PAGE), "1 2");
}

#[test]
fn a_pruned_file_whose_deletion_has_outlasted_the_grace_period_does_not_come_back() {
    let app = TestApp::start();
    app.publish_pure("/", "kern-1 kern-2");
    prune(&app);
    app.cli("delete kern==1 --yes");
    app.cli("channel set main --keep-history 0s");
    app.run("undelete kern==1")
        .fails("longer ago than the grace-period");
    app.cli("snapshot create after");
    assert_eq!(
        [app.versions(PAGE), app.versions("/main@after/simple/kern/")],
        ["2", "2"]
    );
}
