//! `init`. The guide "Set up a company" takes what it writes to an installed project.

use crate::support::*;

fn flags(pypi: &Mock, pytorch: &Mock) -> String {
    format!(
        "init --prefix Acme_ --gpu H100,mi300x --mac --github 7 --advisories none --pypi {}/simple/ --pytorch {}/whl",
        pypi.url, pytorch.url
    )
}

#[test]
fn what_it_writes_gives_each_name_its_right_source() {
    let (app, pypi, pytorch) = (TestApp::start(), Mock::new(), Mock::new());
    for project in ["torch", "triton", "rocm", "acme_tools", "filelock"] {
        let wheel = Package::pure(&format!("{project}-1"));
        offer_dated(&pypi, "/simple", &project.replace('_', "-"), &[&wheel]);
    }
    offer(&pypi, "/simple", "fresh", &[&Package::pure("fresh-1")]);
    offer(
        &pytorch,
        "/whl/cu130",
        "torch",
        &[&Package::pure("torch-2+cu130")],
    );
    offer(
        &pytorch,
        "/whl/rocm7.14",
        "rocm-sdk-core",
        &[&Package::pure("rocm_sdk_core-7")],
    );
    offer(&pytorch, "/whl", "rocm", &[&Package::pure("rocm-7")]);
    app.cli(&flags(&pypi, &pytorch));
    let applied = app.run("apply setup.toml");
    assert_has(&applied.err, "Made 9 changes");

    for (page, versions) in [
        ("/stable/simple/torch/", "1"),
        ("/stable/+t4/simple/torch/", "1"),
        ("/stable/simple/triton/", "1"),
        ("/stable/cu130/simple/torch/", "2+cu130"),
        ("/nightly/rocm7.14/simple/rocm-sdk-core/", "7"),
        ("/stable/simple/rocm/", "7"),
        ("/stable/simple/filelock/", "1"),
        ("/stable/simple/fresh/", ""),
    ] {
        assert_eq!(app.versions(page), versions, "{page}");
    }
    // PyPI's build is for another CUDA than this view's.
    app.get("/stable/cu118/simple/torch/")
        .is(404, "has no index for cu118");
    app.get("/stable/simple/acme-tools/").is(404, "");
    assert!(pypi.requests("acme").is_empty());
}

#[test]
fn its_tokens_and_its_gate_do_one_job_each() {
    let (app, pypi, pytorch) = (TestApp::start(), Mock::new(), Mock::new());
    app.cli(&flags(&pypi, &pytorch).replace(",mi300x", ""));
    app.cli("apply setup.toml");
    let setup = std::fs::read_to_string(app.path("setup.toml")).unwrap();
    let commands = setup
        .lines()
        .filter_map(|line| line.strip_prefix("#   wheelyard token create "));
    let tokens: Vec<String> = commands
        .map(|line| app.token(&line.replace('\'', "")))
        .collect();
    let [installs, builds, releases] = &tokens[..] else {
        panic!("{tokens:?}");
    };
    let sound = Package::built("acme_attn-2.0", "cu12-sm80-sm90.so");
    let too_new = Package::built("acme_attn-3.0", "cu12-sm100-sm120.so");
    app.upload_as(installs, "/nightly/", &sound).is(403, "");
    app.upload_as(builds, "/nightly/", &Package::pure("numpy-9"))
        .is(403, "");
    app.upload_as(releases, "/stable/", &sound)
        .is(403, "nightly");
    app.upload_as(builds, "/nightly/", &sound).ok();
    app.upload_as(builds, "/nightly/", &too_new).ok();
    let promote = |token: &str, version: &str| {
        app.run_as(
            token,
            &format!("promote acme-attn=={version} --from nightly --to stable"),
        )
    };
    promote(builds, "2.0").fails("promote");
    promote(releases, "3.0").fails("h100");
    promote(releases, "2.0").ok();
    app.get_as("", installs, "/stable/simple/acme-attn/")
        .is(200, &sound.filename);
}

#[test]
fn a_wrong_answer_is_named_and_nothing_is_written() {
    let setup = Setup::embedded();
    let good = "init --prefix acme --gpu none --pypi http://127.0.0.1:9/simple --pytorch none --advisories none";
    for (right, wrong, message) in [
        ("--prefix acme", "", "Answer that with --prefix"),
        ("acme", "a\"b", "cannot begin a package's name"),
        ("--gpu none", "--gpu h10000", "In --gpu"),
        ("//127", "//ada:hunter2@127", "WHEELYARD_SECRET_NAME"),
        ("http://", "", "begins with http"),
        (
            "--pytorch none",
            "--pytorch http://127.0.0.1:9/whl/cu130/",
            "Leave out /cu130",
        ),
        (
            "--advisories none",
            "--advisories absent.zip",
            "is no URL and no file",
        ),
    ] {
        let ran = setup.run(&good.replace(right, wrong)).fails(message);
        assert!(!ran.err.contains("hunter2"));
        assert!(!setup.path("setup.toml").exists());
    }
    setup
        .run(&good.replace("//127", "//ada:${WHEELYARD_SECRET_MIRROR}@127"))
        .ok();
    setup.run(good).fails("exists already");
}
