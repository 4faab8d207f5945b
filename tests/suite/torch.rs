//! Which torch a wheel links against.

use serde_json::json;

use crate::support::*;

fn torch(version: &str, fixture: &str) -> Package {
    Package::named(&format!("torch-{version}-py3-none-linux_x86_64.whl"))
        .library("torch/lib/libtorch_cpu.so", fixture)
}

fn upload(app: &TestApp, path: &str, wheels: &[&Package]) {
    wheels
        .iter()
        .for_each(|wheel| drop(app.upload(path, wheel).ok()));
}

/// Also waits until all is read.
fn kinds_of_mismatch(app: &TestApp, arguments: &str) -> Vec<String> {
    let report: serde_json::Value =
        serde_json::from_str(&app.run(&format!("inspect {arguments} --json")).out).unwrap();
    let mismatches = report[0]["mismatches"].as_array().unwrap();
    mismatches
        .iter()
        .map(|mismatch| mismatch["kind"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn inspect_lists_what_a_torch_on_this_machine_lacks() {
    let here = Setup::embedded();
    let [old, new, wheel, windows] = [
        torch("2.5.1", "libtorch-2.5.so"),
        torch("2.6.0", "libtorch-2.6.so"),
        Package::built("kern-1.0", "for-torch-2.5.so"),
        Package::named("kern-1.0-py3-none-win_amd64.whl").library("_C.pyd", "windows.dll"),
    ]
    .map(|package| text(&package.save_in(here.path("dist"))).to_owned());
    // Neither the symbol that it defines itself counts, nor the one that it needs weakly.
    assert_has(
        &here.run(&format!("inspect {wheel} --torch {old}")).ok(),
        "It needs 1 torch symbol, and links against",
    );
    let failed = here
        .run(&format!("inspect {wheel} --torch {new} --json"))
        .fails("did not pass");
    let report: serde_json::Value = serde_json::from_str(&failed.out).unwrap();
    assert_eq!(
        report[0]["torch"]["against"],
        "torch-2.6.0-py3-none-linux_x86_64.whl"
    );
    assert_eq!(report[0]["torch"]["missing"], json!(["at::retired(int)"]));
    assert_eq!(report[0]["mismatches"][0]["kind"], "torch");

    assert_has(
        &here.run(&format!("inspect {windows} --torch {new}")).ok(),
        "that torch is unknown",
    );
    here.run(&format!("inspect {windows} --torch {new} --strict"))
        .fails("did not pass");
    let pure = Package::named("pure-1.0-py3-none-any.whl").save_in(here.path("dist"));
    here.run(&format!("inspect {} --torch {new} --strict", text(&pure)))
        .ok();
    here.run(&format!("inspect {wheel} --torch {windows}"))
        .fails("is no wheel of torch");
    here.run(&format!("inspect {wheel} --torch 2.5"))
        .fails("needs a server");
    here.run(&format!("inspect {wheel} --torch newest"))
        .fails("is no version of torch");
    let with_its_own =
        Package::built("kern-2.0", "for-torch-2.5.so").library("kern/libops.so", "libtorch-2.5.so");
    here.run(&format!(
        "inspect {} --torch {new}",
        text(&with_its_own.save_in(here.path("dist")))
    ))
    .ok();
}

#[test]
fn a_server_says_which_of_its_torch_versions_a_wheel_links_against() {
    let app = TestApp::start();
    let wheel =
        Package::built("kern-1.0", "for-torch-2.5.so").field("Requires-Dist: torch (>=1.13)");
    let new = torch("2.6.0", "libtorch-2.6.so");
    upload(
        &app,
        "/",
        &[
            &torch("2.5.0", "libtorch-2.5.so"),
            &torch("2.5.1", "libtorch-2.5.so"),
            &new,
            &wheel,
        ],
    );
    let (here, new) = (
        wheel.save_in(app.path("dist")),
        new.save_in(app.path("dist")),
    );
    for named in ["kern==1.0", text(&here)] {
        let report = app.cli(&format!("inspect {named}"));
        assert_has(&report, "it links against 2.5.1, 2.5.0, and not 2.6.0.");
        assert_has(&report, "Its Requires-Dist, torch>=1.13, admits 2.6.0");
        assert_has(
            &app.cli(&format!("inspect {named} --torch 2.5")),
            "links against torch-2.5.1-",
        );
        assert_has(
            &app.cli(&format!("inspect {named} --torch 2.5.0")),
            "links against torch-2.5.0-",
        );
        app.run(&format!("inspect {named} --torch 2.6.0"))
            .fails("lacks 1: at::retired(int)");
        app.run(&format!("inspect {named} --torch {}", text(&new)))
            .fails("lacks 1: at::retired(int)");
        app.run(&format!("inspect {named} --channel main/torch2.6"))
            .fails("MISMATCH (torch)");
        app.run(&format!("inspect {named} --torch 2.7"))
            .fails("no torch 2.7 for linux_x86_64. It has 2.6.0, 2.5.1, 2.5.0.");
    }
}

#[test]
fn a_view_gives_the_newest_build_that_links_and_follows_as_torch_comes_and_goes() {
    let (installer, app) = (need!(Installer::new()), TestApp::start());
    app.cli("channel create frameworks");
    app.cli("channel set main --include frameworks");
    let (old, new) = (
        Package::built("kern-1.0", "for-torch-2.5.so"),
        Package::built("kern-2.0", "for-torch-2.6.so"),
    );
    upload(&app, "/", &[&old, &new]);
    app.cli("inspect kern==1.0 kern==2.0");
    let page = "/main/cu124/torch2.5/+a100/simple/kern/";
    assert_eq!(app.listed(page).len(), 2);

    // Neither another accelerator's torch counts, nor another platform's.
    let for_arm = Package::named("torch-2.5.1-py3-none-linux_aarch64.whl")
        .library("libtorch.so", "libtorch-2.5.so");
    upload(
        &app,
        "/frameworks/",
        &[&torch("2.5.1+cpu", "libtorch-2.5.so"), &for_arm],
    );
    app.run("inspect torch --channel frameworks");
    assert_eq!(app.listed(page).len(), 2);

    upload(
        &app,
        "/frameworks/",
        &[
            &torch("2.5.1+cu124", "libtorch-2.5.so"),
            &torch("2.6.0", "libtorch-2.6.so"),
        ],
    );
    eventually("the newer one is left out", || {
        app.listed(page) == [&*old.filename]
    });
    eventually("the older one is", || {
        app.listed("/main/torch2.6/+a100/simple/kern/") == [&*new.filename]
    });
    let index = app.index_url(ADMIN, "/main/cu124/torch2.5/+a100/simple/");
    assert_eq!(
        installer.install(
            "pip",
            &format!("kern -i {index} --platform linux_x86_64 --no-deps")
        ),
        [&*old.filename]
    );
    assert_eq!(
        app.get("/main/cu124/torch2.5/+a100/+links/")
            .text()
            .matches(">kern-")
            .count(),
        1
    );
    assert_has(
        &app.cli("why kern --channel main/cu124/torch2.5/+a100"),
        "does not link against torch 2.5.1, which lacks 1",
    );
    assert_has(
        &app.cli("why kern --channel main/cu124/torch2.5"),
        "The chosen file does not link against torch 2.5.1",
    );
    assert_eq!(app.listed("/main/cu124/torch2.5/simple/kern/").len(), 2);

    assert_eq!(
        app.listed("/frameworks/torch2.6/+a100/simple/torch/"),
        ["torch-2.6.0-py3-none-linux_x86_64.whl"]
    );

    app.cli("delete torch==2.5.1+cu124 --channel frameworks --yes");
    assert_eq!(app.listed(page).len(), 2);
}

#[test]
fn of_two_abi_builds_a_view_gives_the_one_for_its_torch() {
    let app = TestApp::start();
    let old_abi = Package::built("attn-1.0+cu12torch2.6cxx11abiFALSE", "torch-old-abi.so");
    let new_abi = Package::built("attn-1.0+cu12torch2.6cxx11abiTRUE", "torch-new-abi.so");
    let torches = [
        torch("2.6.0+cu124", "libtorch-2.6.so"),
        torch("2.6.0+cu126", "libtorch-2.6-new-abi.so"),
    ];
    upload(&app, "/", &[&torches[0], &torches[1], &old_abi, &new_abi]);
    // Each has a torch that its label may mean.
    app.cli("inspect attn==1.0");
    assert_eq!(
        app.listed("/main/cu124/torch2.6/+a100/simple/attn/"),
        [&*old_abi.filename]
    );
    assert_eq!(
        app.listed("/main/cu124/+a100/simple/attn/"),
        [&*old_abi.filename]
    );
    assert_eq!(
        app.listed("/main/cu126/torch2.6/+a100/simple/attn/"),
        [&*new_abi.filename]
    );
    assert_has(
        &app.cli("why attn --channel main/cu124/+a100"),
        "uses the C++11 ABI, and that torch the old one",
    );
}

#[test]
fn the_torch_mismatch_reaches_every_policy_and_report() {
    let app = TestApp::start();
    app.cli("channel create frameworks");
    app.cli("channel set main --include frameworks");
    app.cli("channel create stable --on-mismatch reject --include frameworks");
    app.cli("channel create gated --include frameworks");
    let wrong = Package::built("kern-1.0+torch2.6", "for-torch-2.5.so");
    upload(&app, "/frameworks/", &[&torch("2.6.0", "libtorch-2.6.so")]);
    // The torch may not have been read yet.
    app.upload("/stable/", &wrong)
        .is(400, "does not link against torch 2.6.0");
    app.upload(
        "/stable/torch2.6/",
        &Package::built("kern-1.1", "for-torch-2.5.so"),
    )
    .is(400, "does not link");
    app.upload(
        "/stable/torch2.5/",
        &Package::built("kern-1.1", "for-torch-2.5.so"),
    )
    .ok();

    let published = app.run(&format!(
        "publish {}",
        text(&wrong.save_in(app.path("dist")))
    ));
    assert_has(
        &published.err,
        "has a mismatch. It does not link against torch 2.6.0",
    );
    assert_eq!(kinds_of_mismatch(&app, "kern==1.0"), ["torch"]);
    assert_has(&app.cli("list kern"), "mismatch: torch");
    assert_has(&app.cli("matrix kern"), "MISMATCH");
    assert_has(&app.cli("log"), "does not link");
    assert_has(&app.get("/ui/main/kern/").ok().text(), "does not link");
    app.run("promote kern==1.0 --from main --to stable")
        .fails("stable rejects those");
    app.run("promote kern==1.0 --from main --to gated --strict")
        .fails("does not link");
    app.run("matrix kern --strict").fails("does not link");

    app.cli("delete torch==2.6.0 --channel frameworks --yes");
    assert!(kinds_of_mismatch(&app, "kern==1.0").is_empty());
    app.cli("promote kern==1.0 --from main --to stable");
}

#[test]
fn nothing_is_said_of_the_torch_of_a_private_channel() {
    let app = TestApp::start();
    app.cli("channel create secret");
    upload(
        &app,
        "/secret/",
        &[&torch("2.6.0+moonshot", "libtorch-2.6.so")],
    );
    upload(
        &app,
        "/",
        &[&Package::built("kern-1.0+torch2.6", "for-torch-2.5.so")],
    );
    let token = app.token("reader --role read --channel main");
    let as_reader = |line: &str| app.command(line).env("WHEELYARD_TOKEN", &token).run();
    assert!(!as_reader("inspect kern --json").ok().contains("2.6.0"));
    assert!(
        !as_reader("inspect kern --torch 2.6")
            .fails("has no torch 2.6")
            .err
            .contains("moonshot")
    );
}

#[test]
fn a_torch_that_comes_back_after_collection_is_read_again() {
    let app = Setup::new().with_clock().start();
    let old = torch("2.6.0", "libtorch-2.6.so");
    upload(&app, "/", &[&old, &torch("2.7.0", "libtorch-2.6.so")]);
    upload(
        &app,
        "/",
        &[&Package::built("kern-1.0+torch2.6", "for-torch-2.5.so")],
    );
    assert_eq!(kinds_of_mismatch(&app, "kern"), ["torch"]);
    app.cli("channel set main --keep-last 1");
    app.cli("prune --yes");
    app.cli("channel set main --no-keep-last");
    app.set_clock(30 * DAY);
    let app = app.kill().set("job-interval", "100ms").start();
    let stored = || {
        select(
            &app.database_url(),
            "SELECT CAST(COUNT(*) AS TEXT) FROM torch_symbols",
        )
    };
    eventually("its symbols are collected", || stored() == ["2"]);
    upload(&app, "/", &[&old]);
    assert_eq!(kinds_of_mismatch(&app, "kern"), ["torch"]);
}

#[test]
fn a_wheel_must_link_against_some_torch_that_its_own_requirement_admits() {
    let app = TestApp::start();
    let needing = |version: &str, requirement: &str| {
        Package::built(&format!("kern-{version}"), "for-torch-2.5.so")
            .field(&format!("Requires-Dist: {requirement}"))
    };
    let wheels = [
        needing("1", "torch==2.6.0"),
        needing("2", "torch>=2.6"),
        needing("3", "torch>=2.5"),
        needing("4", "torch==2.7.0"),
    ];
    upload(
        &app,
        "/",
        &[
            &torch("2.5.1", "libtorch-2.5.so"),
            &torch("2.6.0", "libtorch-2.6.so"),
        ],
    );
    upload(&app, "/", &wheels.each_ref());
    assert_eq!(kinds_of_mismatch(&app, "kern==1"), ["torch"]);
    eventually("the first two are yanked", || {
        app.versions("/main/simple/kern/") == "(1) (2) 3 4"
    });

    app.cli("channel create strict --on-mismatch reject --include main");
    app.upload("/strict/", &needing("5", "torch==2.6.0"))
        .is(400, "does not link against torch 2.6.0");
    // An upstream may have the torch that an open requirement is meant for.
    let mock = Mock::new();
    app.cli(&format!(
        "channel set main --upstream torch={} --merge torch",
        mock.url
    ));
    assert_eq!(app.versions("/main/simple/kern/"), "(1) 2 3 4");
}

#[test]
fn a_pin_may_mean_a_build_of_torch_that_an_upstream_has_yet_to_give() {
    let (app, mock) = (TestApp::start(), Mock::new());
    let pinning = Package::built("kern-1", "for-torch-2.5.so").field("Requires-Dist: torch==2.6.0");
    upload(
        &app,
        "/",
        &[&torch("2.6.0+cu124", "libtorch-2.6.so"), &pinning],
    );
    assert_eq!(kinds_of_mismatch(&app, "kern"), ["torch"]);
    app.cli(&format!(
        "channel set main --upstream torch={} --merge torch",
        mock.url
    ));
    assert_eq!(app.versions("/main/simple/kern/"), "1");
}
