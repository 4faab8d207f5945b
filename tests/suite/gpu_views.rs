//! Views and gates that go by the GPUs that wheels have code for.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

fn publish(app: &TestApp, path: &str, wheels: &[(&str, &str)]) -> Vec<Package> {
    let wheels: Vec<Package> = wheels
        .iter()
        .map(|(name, fixture)| Package::built(name, fixture))
        .collect();
    wheels
        .iter()
        .for_each(|wheel| drop(app.upload(path, wheel).ok()));
    wheels
}

#[test]
fn installers_fall_back_to_the_newest_build_that_runs() {
    let (installer, app) = (need!(Installer::new()), TestApp::start());
    let wheels = publish(
        &app,
        "/",
        &[
            ("kern-1.0", "cu12-sm75-sm80.so"),
            ("kern-2.0", "cu12-sm80-sm90.so"),
        ],
    );
    for (client, platform) in [
        ("pip", "--platform linux_x86_64 --no-deps"),
        ("uv pip", "--python-platform linux"),
    ] {
        for (view, wheel) in [
            ("+t4", &wheels[0]),
            ("+A100", &wheels[1]),
            ("cu126/%2Bh100", &wheels[1]),
        ] {
            let index = app.index_url(ADMIN, &format!("/main/{view}/simple/"));
            assert_eq!(
                installer.install(client, &format!("kern -i {index} {platform}")),
                [&*wheel.filename],
                "{view}"
            );
        }
    }
    let why = app.cli("why kern --channel main/+t4");
    assert_has(&why, &format!("takes {}", wheels[0].filename));
    assert_has(
        &why,
        "does not run on t4: it has no code for sm75, only for sm80, sm90",
    );
    assert_has(
        &app.cli("why kern --channel main/cu118/+a100"),
        "uses CUDA 12, not cu118",
    );
}

#[test]
fn a_view_leaves_out_only_what_is_known_not_to_run() {
    let app = TestApp::start();
    publish(
        &app,
        "/",
        &[
            ("kern-1", "cu12-sm80-ptx.so"),
            ("kern-2", "plain.so"),
            ("kern-3", "rocm-plain.so"),
        ],
    );
    publish(&app, "/", &[("kern-4+cu118", "cu12-sm80-sm90.so")]);
    app.upload(
        "/",
        &Package::built("kern-5", "cu12-sm90a.so").library("old.so", "cu12-sm75-sm80.so"),
    )
    .ok();
    app.publish("/", &["kern-6.tar.gz"]);
    app.run("inspect kern==1 kern==2 kern==3 kern==4 kern==5")
        .fails("1 wheel did not pass");
    for (view, versions) in [
        ("+h100", "1256"),
        ("+t4", "256"),
        ("+mi300x", "236"),
        ("+b200,h100", "126"),
        ("+b200/+t4", "26"),
        ("+sm130", "126"),
    ] {
        let listed = app.offered(&format!("/main/{view}/simple/kern/"));
        assert_eq!(
            listed.iter().map(|name| &name[5..6]).collect::<String>(),
            versions,
            "{view}"
        );
        assert_eq!(
            app.json(&format!("list --channel main/{view}"))
                .as_array()
                .unwrap()
                .len(),
            versions.len()
        );
        let links = app.get(&format!("/main/{view}/+links/")).text();
        assert_eq!(
            links.matches("<a ").count() - links.matches("data-yanked").count(),
            versions.len()
        );
    }
    app.get(&app.links("/main/+t4/kern/")[0]).ok();
    app.get("/main/+t5/simple/kern/").is(404, "t4, a100");
    app.upload("/main/+t4/", &Package::named("kern-7.tar.gz"))
        .is(404, "takes no uploads");
    let put = "/api/v1/files?channel=main/%2Bt4&filename=kern-7.tar.gz&sha256=00";
    app.request(Method::PUT, put)
        .reply()
        .is(400, "only for reading");
    app.run("yank kern==1 --channel main/+t4")
        .fails("only for reading. Use main.");
}

#[test]
fn a_view_has_no_cpu_build_and_nothing_of_a_release_whose_builds_all_fail() {
    let app = TestApp::start();
    let builds = [
        ("kern-1+cu124", "cu12-sm75-sm80.so"),
        ("kern-1+cpu", "plain.so"),
        ("kern-2+cu124", "cu12-sm80-sm90.so"),
        ("kern-2+rocm6.4", "plain.so"),
        ("kern-2+cpu", "plain.so"),
        ("kern-3+cpu", "plain.so"),
        ("tools-1+cpu", "plain.so"),
    ];
    publish(&app, "/", &builds);
    app.publish(
        "/",
        &[
            "kern-1.tar.gz",
            "kern-2.tar.gz",
            "kern-2-py3-none-macosx_11_0_arm64.whl",
        ],
    );
    assert_eq!(app.versions("/main/+t4/simple/kern/"), "1 1+cu124");
    assert_eq!(
        app.versions("/main/+a100/simple/kern/"),
        "1 1+cu124 2 2 2+cu124"
    );
    assert_eq!(app.versions("/main/+t4/simple/tools/"), "1+cpu");
    assert_eq!(
        app.json("list kern --channel main/+t4")
            .as_array()
            .unwrap()
            .len(),
        2
    );
    let why = app.cli("why kern --channel main/+t4");
    assert_has(&why, "uses no GPU, and its project has builds that do");
    assert_has(&why, "is of a release whose GPU build does not run on t4");

    // Only a rule that is there for nothing else keeps a project in the view.
    for (flags, is_kept) in [
        ("--allow k*", false),
        ("--allow kern", true),
        ("--block *", false),
    ] {
        app.cli(&format!("channel set main {flags}"));
        let versions = app.versions("/main/+t4/simple/kern/");
        assert_eq!(versions.contains("2+cu124"), is_kept, "{flags}");
    }
}

#[test]
fn a_wheel_whose_kernels_are_in_other_wheels_passes_a_gate_with_a_remark() {
    let app = TestApp::start();
    app.cli("channel create stable");
    // The name of a section that the reader has no use for is overwritten with the one that ROCm's packer adds.
    let mut library = native_fixture("rocm-plain.so");
    let at = library
        .windows(12)
        .rposition(|name| name == b".hip_fatbin\0")
        .unwrap();
    library[at..at + 16].copy_from_slice(b".rocm_kpack_ref\0");
    let wheel = Package::named("kern-1+rocm7.1-py3-none-linux_x86_64.whl").member("_C.so", library);
    app.upload("/", &wheel).ok();

    let remark = "is not checked for mi300x: its kernels are in other wheels";
    assert_has(&app.cli("matrix kern --gpu mi300x"), remark);
    app.run("matrix kern --gpu mi300x --strict")
        .fails("its kernels are in other wheels");
    assert_has(
        &app.run("promote kern==1 --from main --to stable --gpu mi300x")
            .err,
        remark,
    );
    assert_eq!(app.versions("/stable/+mi300x/simple/kern/"), "1+rocm7.1");
    assert_eq!(app.versions("/stable/+h100/simple/kern/"), "");
}

#[test]
fn a_wheel_that_an_older_reader_judged_is_judged_again_under_the_same_url() {
    let app = TestApp::start();
    let wheel =
        Package::named("kern-1-py3-none-any.whl").library("kern/ops.fatbin", "cu13-concat.fatbin");
    app.upload("/", &wheel).ok();
    let links = app.links("/main/+a100/simple/kern/");
    let setup = app.kill();
    // The reader of 0.2.0 saw no kernels in it.
    sql(
        &setup.database_url(),
        "UPDATE files SET binaries = '{}', reader = 2; DELETE FROM leases",
    );
    let app = setup.start();
    eventually("it is left out", || {
        app.listed("/main/+t4/simple/kern/").is_empty()
    });
    assert_eq!(app.links("/main/+a100/simple/kern/"), links);
    app.get(&links[0]).has_bytes(&wheel.bytes());
}

#[test]
fn an_upstreams_wheel_is_read_once_it_has_been_fetched() {
    let public = Setup::embedded().start();
    let wheels = publish(
        &public,
        "/",
        &[
            ("kern-1.0", "cu12-sm75-sm80.so"),
            ("kern-2.0", "cu12-sm80-sm90.so"),
        ],
    );
    let app = TestApp::start();
    app.cli(&format!(
        "channel set main --upstream {}",
        public.index_url(ADMIN, "/simple")
    ));
    app.get(&app.links("/main/simple/kern/")[1])
        .has_bytes(&wheels[1].bytes());
    eventually("it is left out", || {
        app.listed("/main/+t4/simple/kern/") == [&*wheels[0].filename]
    });
    assert_has(
        &app.cli("why kern --channel main/+t4"),
        "does not run on t4",
    );

    let setup = app.kill();
    sql(
        &setup.database_url(),
        "UPDATE files SET binaries = NULL, reader = 0",
    );
    let app = setup.start();
    eventually("it is read again", || {
        app.cli("why kern --channel main/+t4")
            .contains("does not run on t4")
    });
}

#[test]
fn promote_refuses_a_release_without_code_for_a_gpu() {
    let app = TestApp::start();
    app.cli("channel create stable");
    let promote = |flags: &str| app.run(&format!("promote {flags} --from main --to stable"));
    let others = [
        ("kern-1+cu118", "cu11-sm75.so"),
        ("kern-1+rocm6.4", "rocm-plain.so"),
        ("kern-1+cpu", "plain.so"),
    ];
    publish(&app, "/", &others);
    promote("kern==1 --gpu b200").fails("No wheel of kern 1 is built for b200 (sm100).");
    publish(&app, "/", &[("kern-1+cu128", "cu12-sm80-sm90.so")]);
    promote("kern==1 --gpu b200")
        .fails("kern-1+cu128-py3-none-linux_x86_64.whl fails on b200: it has no code for sm100");
    publish(
        &app,
        "/",
        &[
            ("kern-2+cu128", "plain.so"),
            ("kern-3+cu128", "cu12-sm80-ptx.so"),
        ],
    );
    promote("kern==2 --gpu b200").fails("it has native libraries, and no kernels");
    promote("kern==3 --gpu b200 --strict").fails("the driver compiles its code");
    let cut = &native_fixture("cu12-sm100-sm120.so")[..3000];
    app.upload(
        "/",
        &Package::named("kern-2.1-py3-none-linux_x86_64.whl").member("_C.so", cut),
    )
    .ok();
    promote("kern==2.1 --gpu b200").fails("it has native libraries, and no kernels");
    app.assert_no_project("/stable/simple/kern/");

    promote("kern==3 --gpu b200").ok();
    publish(
        &app,
        "/",
        &[
            ("kern-4+cu118", "cu11-sm75.so"),
            ("kern-4+cu128", "cu12-sm100-sm120.so"),
        ],
    );
    publish(
        &app,
        "/",
        &[
            ("kern-4+rocm6.4", "rocm-plain.so"),
            ("kern-4+cpu", "plain.so"),
        ],
    );
    app.publish("/", &["kern_tools-4-py3-none-any.whl"]);
    promote("kern*==4 --gpu b200,mi300x --strict").ok();
    assert_eq!(app.listed("/stable/simple/kern/").len(), 5);
}

#[test]
fn the_matrix_gates_and_marks_the_gpus_that_a_release_has_lost() {
    let app = TestApp::start();
    publish(
        &app,
        "/",
        &[
            ("kern-1+cu128", "cu12-sm75-sm80.so"),
            ("kern-2+cu128", "cu12-sm80-ptx.so"),
        ],
    );
    let matrix = app.cli("matrix kern");
    assert_has(&matrix, "ok*");
    assert_has(
        &matrix,
        "cu128:py3:linux_x86_64: It has lost t4 (sm75), which 1 ran on.",
    );
    let cell = app.json("matrix kern --gpu a100,h100")[0]["grids"][0]["rows"][0]["cells"][0].take();
    assert_eq!(
        (&cell["gpus"], &cell["lost_gpus"]),
        (&json!({ "a100": "yes", "h100": "jit" }), &json!(["t4"]))
    );
    app.run("matrix kern --gpu t4")
        .fails("t4:no")
        .fails("fails on t4");
    app.run("matrix kern --gpu h100 --strict")
        .fails("fails on h100");
    publish(&app, "/", &[("kern-2+cu118", "cu12-sm80-ptx.so")]);
    app.run("matrix kern --expect cu118,cu128:cp312")
        .fails("MISMATCH")
        .fails("lacks cu118:cp312");
    app.run("matrix kern --gpu a100")
        .fails("its label says cu118");
}
