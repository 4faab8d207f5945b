//! Only what was shown is done, and a command that would do more than was meant is refused.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

const PAGE: &str = "/main/simple/kern/";

#[track_caller]
fn assert_refused_as_changed(asking: Asking) {
    let (has_succeeded, said) = asking.agree();
    assert!(!has_succeeded, "{said}");
    assert_has(&said, "have changed since you were asked");
}

#[test]
fn a_purge_or_a_delete_does_not_take_a_file_that_came_while_it_asked() {
    for line in ["delete kern>=1.3 --purge", "delete kern>=1.3"] {
        let app = TestApp::start();
        app.publish_pure("/", "kern-1.2 kern-1.3");
        let asking = need!(Asking::start(&app.command(line)));
        assert_has(&asking.shown, "1 file");
        app.publish_pure("/", "kern-1.4");
        assert_refused_as_changed(asking);
        assert_eq!(app.versions(PAGE), "1.2 1.3 1.4");

        // A file that it would not have taken is no reason to refuse.
        let asking = need!(Asking::start(&app.command(line)));
        app.publish_pure("/", "kern-1.1");
        assert!(asking.agree().0);
        assert_eq!(app.versions(PAGE), "1.1 1.2");
    }
}

#[test]
fn a_prune_does_not_take_a_file_that_became_due_while_it_asked() {
    let app = TestApp::start();
    app.publish_pure("/", "kern-1 kern-2");
    app.cli("channel set main --keep-last 1");
    let asking = need!(Asking::start(&app.command("prune")));
    app.publish_pure("/", "kern-3");
    assert_refused_as_changed(asking);
    assert_eq!(app.versions(PAGE), "1 2 3");
    assert!(need!(Asking::start(&app.command("prune"))).agree().0);
    assert_eq!(app.versions(PAGE), "(1) (2) 3");
}

#[test]
fn an_undo_does_only_what_it_showed() {
    let app = TestApp::start();
    app.publish_pure("/", "kern-1 kern-2");
    let action = app.json("yank kern")["action"].take();
    let asking = need!(Asking::start(&app.command(&format!("undo {action}"))));
    app.cli("unyank kern==2");
    assert_refused_as_changed(asking);
    assert_eq!(app.versions(PAGE), "(1) 2");
}

#[test]
fn a_promotion_keeps_to_the_plan_of_its_dry_run() {
    let app = TestApp::start();
    app.cli("channel create stable");
    app.publish_pure("/", "kern-1+cu118");
    let plan = app.json("promote kern==1 --from main --to stable --dry-run")[0]["plan"].take();
    app.publish_pure("/", "kern-1+cu128");
    let request = json!({ "select": ["kern==1"], "from": "main", "to": "stable", "plan": plan });
    app.request(Method::POST, "/api/v1/promote")
        .json(&request)
        .reply()
        .is(400, "have changed since");
    app.get("/stable/simple/kern/").is(404, "");
}

#[test]
fn promoting_every_release_must_be_asked_for() {
    let app = TestApp::start();
    app.cli("channel create stable");
    app.publish_pure("/", "kern-1 kern-2");
    for select in ["kern", "k*", "kern==1 kern"] {
        app.run(&format!("promote {select} --from main --to stable"))
            .fails("or give --all");
    }
    app.get("/stable/simple/kern/").is(404, "");
    app.cli("promote kern --all --from main --to stable");
    assert_eq!(app.versions("/stable/simple/kern/"), "1 2");
}

#[test]
fn a_new_retention_says_how_many_files_are_due() {
    let app = TestApp::start();
    app.publish_pure("/", "kern-1 kern-2 kern-3 kern-4");
    assert_has(
        &app.run("channel set main --keep-last 3").err,
        "prunes 1 file within the hour",
    );
    write(app.path("setup.toml"), "[channel.main]\nkeep-last = 1\n");
    for line in ["apply setup.toml --dry-run", "apply setup.toml"] {
        assert_has(&app.run(line).err, "prunes 3 files within the hour");
    }
}

#[test]
fn a_time_that_may_mean_months_is_refused() {
    let app = TestApp::start();
    for flag in ["--keep-history", "--cooldown"] {
        app.run(&format!("channel set main {flag} 6M"))
            .fails("180d");
    }
    write(
        app.path("setup.toml"),
        "[channel.main]\nkeep-history = \"6M\"\n",
    );
    app.run("apply setup.toml").fails("180d");
    app.run("token create ci --role read --expires 6M")
        .fails("180d");
    Setup::embedded()
        .run("serve --grace-period 6M")
        .fails("180d");
    app.cli("channel set main --keep-history 6m");
}
