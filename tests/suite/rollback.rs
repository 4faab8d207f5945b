//! `diff`, `rollback`, and the other ways to undo a change.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

const WHEEL: &str = "kern-1.0-py3-none-any.whl";

fn in_one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_rollback_restores_replaced_bytes_and_can_itself_be_rolled_back() {
    let app = TestApp::start();
    app.cli("channel set main --on-conflict replace");
    let [good, bad] = [1, 2].map(|number| Package::named(WHEEL).rebuilt(number));
    app.upload("/", &good).ok();
    app.publish("/", &["kern-0.9.tar.gz", "kern-0.8.tar.gz"]);
    let (before, page_before) = (app.now(), app.json_page("/main/simple/kern/").json());
    app.upload("/", &bad).ok();
    app.publish("/", &["kern-2.0.tar.gz", "other-1.0.tar.gz"]);
    app.cli("yank kern==0.9");
    app.cli("delete kern==0.8 --yes");
    app.run("undelete kern==1.0")
        .fails("was not deleted but replaced")
        .fails("wheelyard rollback kern --channel main");
    let page_after = app.get("/main/simple/kern/").body;

    let shown = app
        .run(&format!("rollback kern --to {before}"))
        .fails("This would change 4 files")
        .fails("Add --yes");
    for line in [
        "added kern 0.8",
        "unyanked kern 0.9",
        "replaced kern 1.0",
        "removed kern 2.0",
    ] {
        assert_has(&in_one_line(&shown.out), line);
    }
    assert_eq!(app.get("/main/simple/kern/").body, page_after);
    let done = app.run(&format!("rollback kern --to {before} --yes"));
    let files = app.json_page("/main/simple/kern/").json()["files"].take();
    assert_eq!(
        files.as_array().unwrap()[..3],
        page_before["files"].as_array().unwrap()[..]
    );
    assert_eq!(app.versions("/main/simple/kern/"), "0.8 0.9 1.0 (2.0)");
    app.get(&good.path_in("main")).has_bytes(&good.bytes());
    app.get(&Package::named("kern-2.0.tar.gz").path_in("main"))
        .ok();
    assert_eq!(app.listed("/main/simple/other/").len(), 1);
    assert_has(&app.cli("why kern"), "Rolled back");
    assert_has(&app.cli("log --files"), &format!("listed, as at {before}"));
    assert_has(
        &app.run(&format!("rollback kern --to {before}")).err,
        "already lists",
    );

    let undo = done
        .err
        .split("wheelyard ")
        .last()
        .unwrap()
        .replace('\'', "");
    app.cli(&format!("{undo} --yes"));
    assert_eq!(app.get("/main/simple/kern/").body, page_after);
    app.run(&format!("rollback kren --to {before} --yes"))
        .fails("Did you mean 'kern'?");
}

#[test]
fn a_rollback_does_only_what_was_shown_and_what_its_caller_may() {
    let app = TestApp::start();
    app.cli("snapshot create empty");
    app.publish("/", &[WHEEL]);
    let ask = |body| {
        app.request(Method::POST, "/api/v1/rollback")
            .json(&body)
            .reply()
    };
    let plan =
        ask(json!({ "channel": "main", "to": "empty", "dry_run": true })).json()["plan"].take();
    app.publish("/", &["other-1.0.tar.gz"]);
    ask(json!({ "channel": "main", "to": "empty", "plan": plan }))
        .is(400, "have changed since you were asked");

    let token = app.token("team --role maintain --project kern");
    let as_team = |line: &str| app.command(line).env("WHEELYARD_TOKEN", &token).run();
    as_team("rollback --to empty --yes").fails("may not change the project other");
    assert_eq!(app.listed("/main/simple/kern/"), [WHEEL]);
    as_team("rollback kern --to empty --yes").ok();
    app.upload("/", &Package::named(WHEEL))
        .is(200, "listed again");
}

#[test]
fn diff_shows_releases_and_what_differs_between_two_builds() {
    let app = TestApp::start();
    app.cli("channel create stable");
    let old = Package::built("kern-1.0+cu128", "cu12-sm75-sm80.so").field("Requires-Dist: numpy<2");
    app.upload("/", &old).ok();
    app.publish(
        "/",
        &[
            "tool-1.0.tar.gz",
            "kern-1.0+cu118-py3-none-linux_x86_64.whl",
        ],
    );
    app.cli("snapshot create monday");
    app.upload(
        "/",
        &Package::built("kern-2.0+cu128", "cu12-sm80-sm90.so").field("Requires-Dist: numpy>=2"),
    )
    .ok();
    app.cli("yank kern==1.0+cu118");
    app.cli("delete tool --yes");

    let shown = in_one_line(&app.cli("diff main@monday main"));
    for part in [
        "yanked kern 1.0",
        "added kern 2.0",
        "removed tool 1.0",
        "no longer requires numpy<2",
        "now requires numpy>=2",
        "no longer runs on t4 (sm75)",
        "now runs on h100 (sm90)",
    ] {
        assert_has(&shown, part);
    }
    let in_view = app.json("diff main@monday/cu128 main/cu128 kern");
    assert_eq!(
        (
            in_view["releases"].as_array().unwrap().len(),
            &in_view["builds"][0]["size_from"]
        ),
        (1, &old.bytes().len().into())
    );
    assert_eq!(
        app.json("diff main/+t4 main@monday/+t4 kern>1")["releases"],
        json!([])
    );
    assert_eq!(
        app.json("diff stable main")["releases"][0]["change"],
        "added"
    );
    assert_has(&app.run("diff main main").err, "They list the same files.");
    app.run("diff main stable kren")
        .fails("Did you mean 'kern'?");
}

#[test]
fn undelete_pin_and_promote_rescue_a_pruned_file() {
    let app = TestApp::start();
    app.cli("channel create stable");
    app.cli("channel set main --keep-last 1");
    (1..=5).for_each(|version| app.publish("/", &[&format!("kern-{version}.tar.gz")]));
    app.cli("prune --yes");
    assert_has(&app.run("undelete kern==1").err, "pinned too");
    app.cli("pin kern==2");
    app.cli("promote kern==3 --from main --to stable");
    app.cli("pin kern");
    app.cli("prune --yes");
    assert_eq!(
        app.offered("/main/simple/kern/"),
        ["kern-1.tar.gz", "kern-2.tar.gz", "kern-5.tar.gz"]
    );
    assert_eq!(app.offered("/stable/simple/kern/"), ["kern-3.tar.gz"]);
}

#[test]
fn a_project_and_any_specifier_select() {
    let app = TestApp::start();
    app.publish(
        "/",
        &[
            "kern-1.2.tar.gz",
            "kern-1.3.tar.gz",
            "kern-1.3.1+cu118.tar.gz",
            "kern-2.0.tar.gz",
            "ops-1.0.tar.gz",
        ],
    );
    for (selector, files) in [
        ("kern>=1.3", 3),
        ("kern>=1.3,<2", 2),
        ("kern==1.*", 3),
        ("kern~=1.3.0", 2),
        ("kern!=2.0", 3),
        ("kern===1.3", 1),
        ("*<1.3", 2),
    ] {
        assert_eq!(
            app.json(&format!("list {selector}"))
                .as_array()
                .unwrap()
                .len(),
            files,
            "{selector}"
        );
    }
    app.run("list kern=1.3").fails("names no files");
    let matrices = app.json("matrix kern<2 ops");
    assert_eq!(
        [&matrices[0]["version"], &matrices[1]["version"]],
        ["1.3.1", "1.0"]
    );
    app.run("matrix kern absent").fails("matches 'absent'");
    app.cli("delete kern>=1.3 ops --yes");
    assert_eq!(app.json("list")[0]["filename"], "kern-1.2.tar.gz");
}

#[test]
fn yanking_a_release_leaves_a_files_own_reason() {
    let app = TestApp::start();
    app.publish("/", &[WHEEL, "kern-1.0.tar.gz"]);
    let reasons = || {
        app.json("list")
            .as_array()
            .unwrap()
            .iter()
            .map(|file| file["yank_reason"].clone())
            .collect::<Vec<_>>()
    };
    app.cli(&format!("yank {WHEEL} --reason own"));
    app.cli("yank kern==1.0 --reason all");
    assert_eq!(reasons(), ["own", "all"]);
    app.cli(&format!("yank {WHEEL} --reason all"));
    app.cli("yank kern==1.0 --reason corrected");
    assert_eq!(reasons(), ["corrected", "corrected"]);
}
