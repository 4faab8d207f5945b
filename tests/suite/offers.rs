//! What a page does with a file in each condition, and what its download then does.

use reqwest::Method;

use crate::support::*;

#[test]
fn a_file_that_fails_as_labelled_is_yanked_and_one_for_a_newer_glibc_is_not() {
    let (installer, app) = (need!(Installer::new()), TestApp::start());
    let sound = Package::built("kern-1+cu118", "cu11-sm75.so");
    let mislabelled = Package::built("kern-2+cu118", "cu12-sm80-sm90.so");
    let needs_new_glibc = Package::named("tool-1-py3-none-manylinux_2_17_x86_64.whl")
        .library("tool/_C.so", "new-glibc.so");
    for wheel in [&sound, &mislabelled, &needs_new_glibc] {
        app.upload("/", wheel).ok();
    }
    app.run("inspect kern==2 --channel main")
        .fails("accelerator");
    app.run("inspect tool==1 --channel main").fails("glibc");
    for view in ["", "cu118/"] {
        eventually("the page knows", || {
            app.versions(&format!("/main/{view}simple/kern/")) == "1+cu118 (2+cu118)"
        });
    }
    assert_eq!(app.versions("/main/+t4/simple/tool/"), "1");
    let index = app.index_url(ADMIN, "/main/cu118/simple/");
    assert_eq!(
        installer.install("pip", &format!("kern -i {index}")),
        [&*sound.filename]
    );
    let (ran, installed) = installer.try_install("pip", &format!("kern==2+cu118 -i {index}"));
    assert_eq!(installed, [&*mislabelled.filename]);
    assert_has(&ran.err, "It has a mismatch");
}

#[test]
fn a_view_without_hardware_gives_cuda_and_not_rocm() {
    let (installer, app) = (need!(Installer::new()), TestApp::start());
    app.publish_pure(
        "/",
        "kern-1+cpu kern-1+cu118 kern-1+cu128 kern-1+rocm6.4 kern-1+xpu amd-1+rocm6.4",
    );
    assert_eq!(
        app.versions("/simple/kern/"),
        "1+cpu 1+cu118 1+cu128 (1+rocm6.4) (1+xpu)"
    );
    assert_has(
        app.link("/simple/kern/", "kern-1+rocm6.4-py3-none-any.whl")["yanked"]
            .as_str()
            .unwrap(),
        "/main/rocm6.4/",
    );
    assert_eq!(app.versions("/main/rocm6.4/simple/kern/"), "1+rocm6.4");
    assert_eq!(app.versions("/simple/amd/"), "1+rocm6.4");
    app.cli("channel create copy");
    app.cli(&format!(
        "import {} --to copy",
        app.index_url(ADMIN, "/main/simple/")
    ));
    assert_eq!(app.versions("/copy/rocm6.4/simple/kern/"), "1+rocm6.4");
    app.cli("export drive");
    for index in [
        app.index_url(ADMIN, "/simple/"),
        format!("file://{}", text(&app.path("drive/simple"))),
    ] {
        assert_eq!(
            installer.install("pip", &format!("kern -i {index}")),
            ["kern-1+cu128-py3-none-any.whl"]
        );
    }
}

#[test]
fn a_view_with_gpus_refuses_the_download_of_what_does_not_run_there() {
    let (app, wheel) = (
        TestApp::start(),
        Package::built("kern-2", "cu12-sm80-sm90.so"),
    );
    app.upload("/", &wheel).ok();
    app.cli("inspect kern==2 --channel main");
    let link = app.links("/main/+h100/simple/kern/").remove(0);
    app.get(&link).has_bytes(&wheel.bytes());
    app.get(&link.replace("+h100", "+t4"))
        .is(403, "does not run on t4");
    app.get(&wheel.path_in("main")).has_bytes(&wheel.bytes());
    let url = app.get("/main/+h100/pypi/kern/json").json()["urls"][0]["url"].take();
    assert_eq!(url, format!("{}{link}", app.url));
}

#[test]
fn a_release_that_has_left_its_upstream_is_not_chosen_and_its_lock_files_work() {
    let (installer, mock, wheels) = (
        need!(Installer::new()),
        Mock::new(),
        ["litellm-1", "litellm-2"].map(Package::pure),
    );
    offer(&mock, "", "litellm", &wheels.each_ref());
    let app = pulling_from(Setup::new(), &mock.url);
    app.cli("channel set main --keep-upstream");
    let install = |wanted: &str| {
        installer.install(
            "uv pip",
            &format!("{wanted} -i {}", app.index_url(ADMIN, "/simple/")),
        )
    };
    assert_eq!(install("litellm"), [&*wheels[1].filename]);
    eventually("it is kept", || app.cli("list --upstream").contains("kept"));

    mock.forget("/");
    offer(&mock, "", "litellm", &[&wheels[0]]);
    assert_eq!(app.versions("/simple/litellm/"), "1 (2)");
    assert_eq!(install("litellm"), [&*wheels[0].filename]);
    assert_eq!(install("litellm==2"), [&*wheels[1].filename]);
    assert_has(&app.cli("why litellm"), "no longer lists it");
}

#[test]
fn a_refusal_is_a_problem_document_for_a_client_that_accepts_one() {
    let (app, wheel) = (TestApp::start(), Package::pure("kern-1"));
    app.upload("/", &wheel).ok();
    app.cli("block add kern");
    let accept = "application/vnd.pypi.simple.v1+json, application/problem+json;q=0.5";
    let upload = app
        .request(Method::POST, "/main/")
        .multipart(Package::pure("kern-1").rebuilt(2).form());
    for (request, status, detail) in [
        (
            app.request(Method::GET, &wheel.path_in("main")),
            403,
            "blocked by the block kern",
        ),
        (app.request(Method::GET, "/simple/absent/"), 404, "absent"),
        (app.anonymous(Method::GET, "/simple/kern/"), 401, ""),
        (upload, 409, "File already exists"),
    ] {
        let reply = request.header("accept", accept).reply().is(status, detail);
        assert_eq!(reply.header("content-type"), "application/problem+json");
        assert_eq!(
            serde_json::from_slice::<serde_json::Value>(&reply.body).unwrap()["status"],
            status
        );
    }
    assert_has(
        app.get(&wheel.path_in("main")).header("content-type"),
        "text/plain",
    );
}

#[test]
fn an_included_channels_deleted_file_does_not_stop_the_download_of_our_pruned_one() {
    let app = TestApp::start();
    app.cli("channel create nightly --include main --keep-last 1");
    app.publish_pure("/", "kern-1");
    app.publish_pure("/nightly/", "kern-1 kern-2");
    app.cli("prune --channel nightly --yes");
    app.cli("delete kern==1 --yes");
    assert_eq!(app.versions("/nightly/simple/kern/"), "(1) 2");
    app.get(&app.links("/nightly/simple/kern/")[0])
        .has_bytes(&Package::pure("kern-1").bytes());
}
