//! A credential changes nothing outside its channels, and learns nothing of them.

use crate::support::*;

fn torch(version: &str, fixture: &str) -> Package {
    Package::named(&format!("torch-{version}-py3-none-linux_x86_64.whl"))
        .library("torch/lib/libtorch_cpu.so", fixture)
}

#[test]
fn a_token_for_a_sandbox_cannot_take_a_name_from_another_channels_upstream() {
    let mock = Mock::new();
    offer_names(&mock, "", &["NumPy"]);
    offer(&mock, "", "numpy", &[&Package::pure("numpy-2")]);
    offer(&mock, "", "unlisted", &[&Package::pure("unlisted-2")]);
    let app = pulling_from(Setup::new(), &mock.url);
    app.cli("channel create sandbox");
    app.cli("channel create copies --no-claim");
    let token = app.token("box --role admin --channel sandbox,copies");
    app.get("/simple/unlisted/").ok();

    for name in ["numpy-1", "unlisted-1"] {
        let refusal = app
            .upload_as(&token, "/sandbox/", &Package::pure(name))
            .is(403, "--reserve")
            .text();
        assert!(
            refusal.contains("--no-claim") && !refusal.contains("main"),
            "{refusal}"
        );
    }
    app.upload_as(&token, "/sandbox/", &Package::pure("private_thing-1"))
        .ok();
    assert_eq!(
        [mock.requests("numpy"), mock.requests("private")],
        [[""; 0]; 2]
    );

    // The other ways in.
    app.upload_as(&token, "/copies/", &Package::pure("numpy-1"))
        .ok();
    app.run_as(&token, "promote numpy==1 --from copies --to sandbox")
        .fails("--reserve");
    app.run_as(&token, "channel set copies --claim")
        .fails("--reserve");
    Package::pure("numpy-1").save_in(app.path("folder"));
    app.run_as(&token, "import folder --to sandbox")
        .fails("--reserve");
    Package::pure("numpy-1").save_in(app.path("data/drop/sandbox"));
    eventually("the drop is refused", || {
        app.cli("drops").contains("--reserve")
    });
    assert_eq!(app.versions("/simple/numpy/"), "2");

    app.cli("channel set main --reserve numpy");
    app.upload_as(&token, "/sandbox/", &Package::pure("numpy-1"))
        .ok();
}

#[test]
fn a_torch_in_a_sandbox_changes_no_other_channel() {
    let (app, mock) = (TestApp::start(), Mock::new());
    app.cli("channel create stable --on-mismatch reject");
    app.cli("channel create sandbox");
    app.cli(&format!("channel create pulling --upstream {}", mock.url));
    app.upload("/stable/", &torch("2.5.0", "libtorch-2.5.so"))
        .ok();
    app.upload(
        "/stable/",
        &Package::built("kern-1+torch2.5", "for-torch-2.5.so"),
    )
    .ok();

    offer(&mock, "", "torch", &[&torch("2.5.8", "libtorch-2.6.so")]);
    app.cli("channel set pulling --merge torch");
    app.get(&app.links("/pulling/simple/torch/")[0]).ok();
    app.upload("/sandbox/", &torch("2.5.9", "libtorch-2.6.so"))
        .ok();
    app.upload(
        "/sandbox/",
        &Package::built("kern-1+torch2.5", "for-torch-2.5.so"),
    )
    .ok();
    app.run("inspect kern==1 --channel sandbox").fails("torch");

    assert_eq!(
        app.versions("/stable/torch2.5/+h100/simple/kern/"),
        "1+torch2.5"
    );
    app.upload(
        "/stable/",
        &Package::built("kern-2+torch2.5", "for-torch-2.5.so"),
    )
    .ok();
    app.cli("inspect kern==2 --channel stable");
}

#[test]
fn a_name_that_a_secret_channel_hosts_gets_the_answers_of_a_name_that_nobody_has() {
    let mock = Mock::new();
    let app = pulling_from(Setup::new(), &mock.url);
    app.cli("channel create deal");
    app.publish_pure("/deal/", "merger-1");
    let token = app.token("reader --role read --channel main");
    let answers = |name: &str| {
        let paths = [
            "/simple/NAME/",
            "/pypi/NAME/json",
            "/main/+upstream/00/NAME-1.tar.gz",
            "/ui/main/NAME/",
        ];
        let paths = paths
            .into_iter()
            .chain(["/api/v1/why?channel=main&project=NAME"]);
        let replies = paths.map(|path| app.get_as("", &token, &path.replace("NAME", name)));
        replies
            .map(|reply| (reply.status, reply.text().replace(name, "NAME")))
            .collect::<Vec<_>>()
    };
    assert_eq!(answers("merger"), answers("absent"));
    app.get("/simple/merger/").is(404, "by the channel deal");
    app.cli("delete merger --channel deal --yes");
    app.cli("channel delete deal");
    assert_eq!(answers("merger"), answers("absent"));
}

#[test]
fn a_moment_does_not_show_the_files_of_a_deleted_channel_that_was_included_then() {
    let app = TestApp::start();
    app.cli("channel create deal");
    app.cli("channel create wide --include deal");
    app.publish_pure("/deal/", "merger-1");
    let (then, token) = (app.now(), app.token("reader --role read --channel wide"));
    app.cli("channel set wide --no-include");
    app.cli("delete merger --channel deal --purge --yes");
    app.cli("channel delete deal");
    for path in [
        "/wide@THEN/simple/",
        "/wide@THEN/+links/",
        "/ui/wide@THEN/",
        "/api/v1/diff?from=wide@THEN&to=wide",
    ] {
        let reply = app.get_as("", &token, &path.replace("THEN", &then));
        assert!(
            reply.status < 500 && !reply.text().contains("merger"),
            "{path}: {}",
            reply.text()
        );
    }
    assert!(
        !app.get_as("", &token, &format!("/wide@{then}/simple/merger/"))
            .text()
            .contains("merger-1")
    );
}

#[test]
fn the_public_does_not_see_what_a_channel_has_mirrored_or_blocked() {
    let mock = Mock::new();
    offer(&mock, "", "litellm", &[&Package::pure("litellm-1")]);
    let app = pulling_from(Setup::new(), &mock.url);
    app.cli("channel set main --public");
    app.publish_pure("/", "kern-1");
    write(app.path("requirements.txt"), "litellm==1\n");
    app.cli("mirror requirements.txt");
    app.cli("block add litellm");
    assert_has(&app.cli("log"), "litellm");
    let outsider = app.token("outsider --role read --channel other");
    for path in [
        "/ui/+activity",
        "/ui/+activity?rows=files",
        "/ui/main/",
        "/ui/",
        "/api/v1/log",
        "/api/v1/activity",
    ] {
        let signed_out = app.anonymous(reqwest::Method::GET, path).reply();
        for reply in [signed_out, app.get_as("", &outsider, path)] {
            assert!(
                !reply.text().contains("litellm"),
                "{path}: {}",
                reply.text()
            );
        }
    }
    app.anonymous(reqwest::Method::GET, "/ui/+activity?channel=main")
        .reply()
        .is(200, "kern");
}

#[test]
fn an_upstream_that_was_chosen_for_its_own_projects_cannot_pass_a_page_on_to_another() {
    let (private, public) = (Mock::new(), Mock::new());
    offer(&public, "/simple", "acme", &[&Package::pure("acme-99")]);
    private.on(
        "/acme/",
        Answer::status(302).header(&format!("location: {}/simple/acme/", public.url)),
    );
    let with_login = private.url.replace("://", "://ci:hunter2@");
    for upstream in [
        format!("acme={}", private.url),
        with_login,
        format!("own:{}", private.url),
    ] {
        pulling_from(Setup::new(), &upstream)
            .get("/simple/acme/")
            .is(404, "No upstream has it");
    }
    assert_eq!(public.requests(""), [""; 0]);
    assert_eq!(
        pulling_from(Setup::new(), &private.url).versions("/simple/acme/"),
        "99"
    );
}

#[test]
fn a_sandboxs_broken_upstream_holds_up_no_upload_elsewhere() {
    let (app, mock) = (TestApp::start(), Mock::new());
    mock.on("*", Answer::status(500));
    app.cli("channel create sandbox");
    app.run_as(
        &app.token("box --role admin --channel sandbox"),
        &format!("channel set sandbox --upstream {}", mock.url),
    )
    .ok();
    let app = app.kill().start();
    let ci = app.token("ci --role publish --channel main");
    app.upload_as(&ci, "/main/", &Package::pure("kern-1")).ok();
    app.cli(&format!(
        "channel create prod --upstream {}/other",
        mock.url
    ));
    app.upload_as(&ci, "/main/", &Package::pure("numpy-1"))
        .is(503, "does not answer");
}

#[test]
fn a_name_is_looked_for_in_each_accelerators_index_that_is_in_use() {
    let mock = Mock::new();
    offer_names(&mock, "/cu118", &["torch", "xformers"]);
    offer(&mock, "/cu118", "torch", &[&Package::pure("torch-2+cu118")]);
    let app = pulling_from(Setup::new(), &format!("{}/{{accelerator}}", mock.url));
    app.get("/main/cu118/simple/torch/").ok();
    app.cli("channel create sandbox");
    let token = app.token("box --role publish --channel sandbox");
    app.upload_as(&token, "/sandbox/", &Package::pure("xformers-1"))
        .is(403, "--reserve");
}
