//! The gates that a channel holds, and the warnings of a promotion.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

fn build(release: &str, view: &str) -> Package {
    Package::named(&format!("{release}+{view}-cp312-cp312-linux_x86_64.whl"))
}

fn stage(app: &TestApp, release: &str, views: &[&str]) {
    views
        .iter()
        .for_each(|view| drop(app.upload("/", &build(release, view)).ok()));
}

fn with_stable(flags: &str) -> TestApp {
    let app = Setup::new().set("scan-interval", "100ms").start();
    app.cli(&format!("channel create stable {flags}"));
    app
}

fn promote(app: &TestApp, arguments: &str) -> Ran {
    app.run(&format!("promote {arguments} --from main --to stable"))
}

#[test]
fn a_gated_channel_refuses_an_incomplete_release_by_every_way_in() {
    let app = with_stable("--gate kern*=cu126,cu128:cp312");
    let (wheel, cause) = (build("kern-1", "cu126"), "comes only by promotion");
    app.upload("/stable/", &wheel).is(403, cause);
    app.upload("/stable/cu126/", &Package::named("kern_ops-1.tar.gz"))
        .is(403, cause);
    app.run(&format!(
        "publish {} --channel stable",
        text(&wheel.save_in(app.path("dist")))
    ))
    .fails(cause);
    wheel.save_in(app.path("data/drop/stable"));
    eventually("the dropped file is refused", || {
        app.cli("drops").contains(cause)
    });
    wheel.save_in(app.path("watched"));
    let watch = format!("{}=stable", text(&app.path("watched")));
    let app = app.kill().set("watch", &watch).start();
    eventually("the watched file is refused", || {
        app.cli("drops").matches(cause).count() == 2
    });

    stage(&app, "kern-1", &["cu126"]);
    let failed = promote(&app, "kern==1 --json").fails("kern 1 lacks cu128:cp312");
    let problem: Value = serde_json::from_str(&failed.out).unwrap();
    assert_eq!(
        (&problem["status"], &problem["missing"]),
        (&json!(422), &json!(["cu128:cp312"]))
    );
    promote(&app, "kern==1 --dry-run").fails("lacks cu128:cp312");
    let form = [
        ("action", "promote"),
        ("channel", "main"),
        ("to", "stable"),
        ("select", "kern==1"),
    ];
    app.request(Method::POST, "/ui/+confirm")
        .form(&form)
        .reply()
        .is(422, "lacks cu128:cp312");
    stage(&app, "kern-1", &["cu128"]);
    promote(&app, &wheel.filename).fails("lacks cu128:cp312");
    app.run("promote kern==1 --from main/cu128 --to stable")
        .fails("lacks cu126:cp312");
    // Nor does a fallback in pure Python pass, when every build of it has failed.
    app.publish("/", &["kern-2.tar.gz", "kern-3+py-py3-none-any.whl"]);
    promote(&app, "kern==2").fails("kern 2 lacks");
    promote(&app, "kern==3").fails("kern 3 lacks");
    app.assert_no_project("/stable/simple/kern/");

    promote(&app, "kern==1").ok();
    promote(&app, &wheel.filename).ok();
    app.cli(&format!(
        "delete {} --channel stable --yes",
        build("kern-1", "cu128").filename
    ));
    app.cli("snapshot create half --channel stable");
    app.cli("delete kern --channel stable --yes");
    app.run(&format!("undelete {} --channel stable", wheel.filename))
        .fails("lacks cu128:cp312. Bring back the whole");
    app.run("rollback --channel stable --to half --yes")
        .fails("lacks cu128:cp312");
    app.run("undelete kern==1 --channel stable")
        .fails("lacks cu128:cp312")
        .fails("Name it to bring it back too");
    app.cli("undelete kern==1 kern==1+cu128 --channel stable");

    app.publish("/stable/", &["tool-1.tar.gz"]);
    app.publish("/", &["kern_docs-7-py3-none-any.whl"]);
    promote(&app, "kern-docs==7").ok();
}

#[test]
fn what_leaves_a_hole_behind_a_gate_gets_a_warning() {
    let app = with_stable("--gate kern=cu126,cu128:cp312");
    stage(&app, "kern-1", &["cu126", "cu128"]);
    promote(&app, "kern==1").ok();
    let said = |line: &str| {
        let ran = app.run(&format!("{line} --channel stable"));
        let words = ran.err.clone();
        ran.ok();
        words
    };
    assert!(!said("yank kern==1").contains("warning"));
    app.run("unyank kern==1+cu128 --channel stable")
        .fails("kern 1 lacks cu126:cp312");
    said("unyank kern==1");
    assert_has(
        &said("yank kern==1+cu126"),
        "warning: After this, kern 1 lacks cu126:cp312",
    );
    said("snapshot create half");
    assert!(!said("unyank kern==1").contains("warning"));
    assert_has(
        &said("rollback --to half --yes"),
        "warning: After this, kern 1 lacks cu126:cp312",
    );

    app.cli("channel set stable --include main");
    assert_has(
        &app.run("channel set stable --only-from main").err,
        "What main lists is listed here too",
    );
    assert!(
        !app.run("channel set stable --keep-last 3")
            .err
            .contains("warning")
    );
    assert_has(
        &app.run("channel set stable --gate kern=cu128:cp312:x86_64")
            .err,
        "unknown platform x86_64",
    );
    write(
        app.path("setup.toml"),
        "[channel.next]\ninclude = 'main'\nonly-from = 'stable'",
    );
    assert_has(
        &app.run("apply setup.toml").err,
        "In next: What main lists is listed here too",
    );

    stage(&app, "kern-2", &["cu126", "cu128"]);
    app.cli("yank kern==2");
    promote(&app, "kern==2").fails("(it has 2 yanked files)");
}

#[test]
fn only_from_and_the_role_promote_keep_a_build_job_out() {
    let app = with_stable("--only-from main");
    app.cli("channel create scratch");
    app.run("channel set stable --only-from mian")
        .fails("Did you mean 'main'?");
    app.run("channel set stable --gate cu128:cp312")
        .fails("is not a gate");
    app.publish("/", &["kern-1.tar.gz"]);
    app.publish("/scratch/", &["kern-2.tar.gz"]);
    app.upload("/stable/", &Package::named("tool-1.tar.gz"))
        .is(403, "only by promotion from main");
    app.run("promote kern==2 --from scratch --to stable")
        .fails("takes files only from main");

    let token = app.token("release --role promote");
    let as_job = |line: &str| app.command(line).env("WHEELYARD_TOKEN", &token).run();
    as_job("promote kern==1 --from main --to stable").ok();
    as_job("snapshot create v1 --channel stable").ok();
    for line in [
        "yank kern==1",
        "delete kern==1 --yes",
        "pin kern==1",
        "rollback --to v1 --yes",
        "snapshot delete v1",
    ] {
        as_job(&format!("{line} --channel stable"))
            .fails("has the role promote, and this needs maintain");
    }
    app.cli("channel set stable --no-only-from");
    app.publish("/stable/", &["tool-1.tar.gz"]);
}

#[test]
fn a_channel_holds_its_gpus_too() {
    let app = with_stable("--gate-gpu a100,h100");
    app.upload("/", &Package::built("kern-1+cu128", "cu12-sm75-sm80.so"))
        .ok();
    app.upload("/", &Package::built("kern-2+cu128", "cu12-sm80-sm90.so"))
        .ok();
    app.publish("/", &["tool-1-py3-none-any.whl"]);
    app.upload(
        "/stable/",
        &Package::built("kern-1+cu128", "cu12-sm75-sm80.so"),
    )
    .is(403, "only by promotion");
    promote(&app, "kern==1").fails("fails on h100");
    promote(&app, "kern==2 tool==1").ok();
}

#[test]
fn a_promotion_warns_and_strict_or_a_gate_refuses() {
    let app = with_stable("");
    stage(&app, "kern-1", &["cu126", "cu128"]);
    promote(&app, "kern==1 --strict").ok();
    stage(&app, "kern-2", &["cu128"]);
    stage(&app, "kern-3", &["gabcdef12.cu126", "g1234567a.cu128"]);
    stage(&app, "kern-4", &["gabcdef12.cu126", "gabcdef1234.cu128"]);
    stage(&app, "kern_ops-0", &["cu128"]);
    let requirements = "Requires-Dist: kern==2\nRequires-Dist: numpy==2.0\nRequires-Dist: kern-ops==9; extra == 'dev'";
    for view in ["cu126", "cu128"] {
        app.upload("/", &build("plugin-2", view).field(requirements))
            .ok();
    }
    for (selection, warning) in [
        (
            "kern==2",
            "kern 2 lacks cu126:cp312:linux_x86_64, which 1 has in stable.",
        ),
        (
            "kern==3",
            "kern 3 has builds from different commits: 1234567, abcdef1.",
        ),
        (
            "kern*==4",
            "'kern*' matches kern-ops too, which has no 4 in main.",
        ),
        (
            "plugin==2",
            "plugin 2 requires kern==2, which stable does not have for cu126, cu128.",
        ),
    ] {
        let tried = promote(&app, &format!("{selection} --dry-run"));
        assert_eq!(tried.err.matches("warning").count(), 1, "{}", tried.err);
        assert_has(&tried.err, warning);
        assert_has(&tried.err, "This would promote");
        promote(&app, &format!("{selection} --strict"))
            .fails(warning)
            .fails("leave --strict out");
        app.cli("channel set stable --gate *=cu128:cp312");
        promote(&app, selection)
            .fails(warning)
            .fails("The gate of stable refuses that");
        app.cli("channel set stable --no-gate");
    }
    assert_eq!(
        app.json("list --channel stable").as_array().unwrap().len(),
        2
    );
    assert_has(
        &promote(&app, "kern==2 plugin==2").err,
        "does not have for cu126.",
    );
    promote(&app, "kern==4 --strict").ok();
}

#[test]
fn a_dry_run_shows_skips_and_replacements() {
    for (policy, outcome) in [("skip", "skipped"), ("replace", "replaced")] {
        let app = with_stable(&format!("--on-conflict {policy}"));
        let first = build("kern-1", "cu126").rebuilt(2);
        app.upload("/stable/", &first).ok();
        stage(&app, "kern-1", &["cu126", "cu128"]);
        let planned = app.json("promote kern==1 --from main --to stable --dry-run");
        assert_eq!(
            [&planned[0]["outcome"], &planned[1]["outcome"]],
            [outcome, "new"]
        );
        assert_eq!(app.links("/stable/simple/kern/"), [first.path_in("stable")]);
    }
}

#[test]
fn retention_spares_only_the_required_builds_that_fit() {
    let app = TestApp::start();
    stage(&app, "kern-1", &["cu118", "cu128"]);
    stage(&app, "kern-2", &["cu118", "cu128"]);
    app.upload(
        "/",
        &build("kern_ops-1", "cu118").field("Requires-Dist: kern==1"),
    )
    .ok();
    app.cli("channel set main --keep-last 1");
    let report = app.json("prune --yes");
    assert_eq!(
        [
            &report["pruned"][0]["version"],
            &report["spared"][0]["file"]["version"]
        ],
        ["1+cu128", "1+cu118"]
    );
}

#[test]
fn the_matrix_and_the_web_page_agree_on_a_build_that_has_stopped() {
    let app = TestApp::start();
    stage(&app, "kern-1", &["cu118"]);
    (1..=10).for_each(|night| stage(&app, &format!("kern-{night}"), &["cu128"]));
    let day = app.json("list kern==1+cu118")[0]["uploaded_at"]
        .as_str()
        .unwrap()[..10]
        .to_owned();
    let matrix = app.cli("matrix kern");
    assert_has(&matrix, "MISSING");
    assert_has(
        &matrix,
        &format!("It lacks 1 cell that 1 had, last built on {day}."),
    );
    assert_has(
        &app.get("/ui/main/kern/").text(),
        &format!("Last built in 1, on {day}"),
    );
}

#[test]
fn why_sums_up_the_files_of_other_cells() {
    let app = TestApp::start();
    (1..=6).for_each(|night| stage(&app, &format!("kern-{night}"), &["cu118", "cu126", "cu128"]));
    let why = app.cli("why kern --channel main/cu126 --python cp312");
    assert_eq!(
        why.lines().filter(|line| line.contains(".whl")).count(),
        5,
        "{why}"
    );
    assert_has(&why, "12 files are for other variants");
    assert_eq!(
        app.json("why kern --channel main/cu126")["files"]
            .as_array()
            .unwrap()
            .len(),
        18
    );
}

#[test]
fn every_flag_of_channel_is_described() {
    let help = wheelyard().args(["channel", "set", "-h"]).run().ok();
    let lines: Vec<&str> = help.lines().map(str::trim).collect();
    let clearing = lines.windows(2).filter(|pair| pair[0].starts_with("--no-"));
    assert!(clearing.clone().count() >= 12);
    for pair in clearing {
        assert!(
            pair[0].contains(' ') || !(pair[1].is_empty() || pair[1].starts_with("--")),
            "{} has no description",
            pair[0]
        );
    }
}

#[test]
fn a_rollback_swaps_in_no_bytes_that_the_gate_refuses() {
    let app = with_stable("--on-conflict replace");
    app.cli("channel set main --on-conflict replace");
    for (snapshot, fixture) in [("old", "cu12-sm75-sm80.so"), ("new", "cu12-sm80-sm90.so")] {
        app.upload("/", &Package::built("kern-1+cu128", fixture))
            .ok();
        app.publish("/", &["kern-1.tar.gz"]);
        promote(&app, "kern==1").ok();
        app.cli(&format!("snapshot create {snapshot} --channel stable"));
    }
    app.cli("channel set stable --gate-gpu h100");
    app.run("rollback --channel stable --to old --yes")
        .fails("fails on h100");
}
