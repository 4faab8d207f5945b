//! The first installer to meet a wheel gets the right answer, also for a wheel that the server has never seen.

use reqwest::Method;

use crate::support::*;

const PAGE: &str = "/main/+t4/simple/kern/";
const REASON: &str = "does not run on t4: it has no code for sm75";
const PLATFORMS: [(&str, &str); 2] = [
    ("pip", "--platform linux_x86_64 --no-deps"),
    ("uv pip", "--python-platform linux"),
];

/// They are large enough to be passed on while they still come.
fn runs(version: &str) -> Package {
    Package::built(&format!("kern-{version}"), "cu12-sm75-sm80.so").padded(500_000)
}

fn fails(version: &str) -> Package {
    Package::built(&format!("kern-{version}"), "cu12-sm80-sm90.so").padded(500_000)
}

/// An index with these wheels, which gives each a `.metadata` and says nothing of its binaries, and a server that pulls from it.
fn pulling(wheels: &[&Package]) -> ((TestApp, Meddler), TestApp) {
    let public = Setup::embedded().start();
    for wheel in wheels {
        public.upload("/", wheel).ok();
    }
    public.cli("channel set main --public");
    let plain = Meddler::before(&public.url, |_| None);
    let app = TestApp::start();
    app.cli(&format!("channel set main --upstream {}/simple", plain.url));
    ((public, plain), app)
}

fn link_to(app: &TestApp, page: &str, wheel: &Package) -> String {
    let mut links = app.links(page).into_iter();
    links.find(|link| link.ends_with(&wheel.filename)).unwrap()
}

#[test]
fn the_first_install_fails_with_the_reason_and_the_next_falls_back() {
    let installer = need!(Installer::new());
    let (old, new) = (runs("1"), fails("2"));
    let others = [
        "kern-2.tar.gz",
        "kern-2-py3-none-macosx_11_0_arm64.whl",
        "kern-2-cp39-none-linux_x86_64.whl",
    ];
    let [sdist, for_a_mac, twin] = others.map(Package::named);
    let wheels = [&old, &new, &sdist, &for_a_mac, &twin];
    for (client, platform) in PLATFORMS {
        let (_public, app) = pulling(&wheels);
        let arguments = format!(
            "kern -i {} {platform}",
            app.index_url(ADMIN, "/main/+t4/simple/")
        );
        let (first, installed) = installer.try_install(client, &arguments);
        first.fails(REASON);
        assert_eq!(installed, [""; 0]);
        assert_eq!(app.listed(PAGE), [&*old.filename]);
        assert_eq!(installer.install(client, &arguments), [&*old.filename]);
    }
}

#[test]
fn of_fifty_first_downloads_none_ends_well_unless_the_wheel_runs_and_it_is_fetched_once() {
    let (mock, old, new) = (Mock::new(), runs("1"), fails("2"));
    offer(&mock, "", "kern", &[&old, &new]);
    // The cache holds neither, so their verdicts come from the bytes on their way through.
    for cache_size in ["1GiB", "100KiB"] {
        let app = pulling_from(
            Setup::new().set("upstream-cache-size", cache_size),
            &mock.url,
        );
        let links = [&old, &new].map(|wheel| link_to(&app, PAGE, wheel));
        let whole_downloads = |link: &str| {
            let download = || {
                app.request(Method::GET, link)
                    .try_reply()
                    .is_ok_and(|reply| reply.status == 200)
            };
            std::thread::scope(|scope| {
                let clients: Vec<_> = (0..50).map(|_| scope.spawn(download)).collect();
                clients
                    .into_iter()
                    .filter_map(|client| client.join().ok())
                    .filter(|is_whole| *is_whole)
                    .count()
            })
        };
        assert_eq!(whole_downloads(&links[1]), 0);
        app.get(&links[1]).is(403, REASON);
        assert_eq!(whole_downloads(&links[0]), 50);
        app.get(&links[0]).has_bytes(&old.bytes());
        if cache_size == "1GiB" {
            assert_eq!(mock.requests(".whl").len(), 2);
        }
    }
}

#[test]
fn a_request_for_metadata_has_the_wheel_read_ahead_only_in_a_view_with_gpus() {
    let (first, second) = (fails("1"), fails("2"));
    let (_public, app) = pulling(&[&first, &second]);
    app.get(&format!(
        "{}.metadata",
        link_to(&app, "/main/simple/kern/", &first)
    ))
    .ok();
    app.get(&format!("{}.metadata", link_to(&app, PAGE, &second)))
        .ok();
    eventually("the second is left out", || app.versions(PAGE) == "1");
    // Nobody has got it, so no snapshot keeps it and no audit names it.
    assert_eq!(app.json("list --upstream").as_array().unwrap().len(), 0);
}

#[test]
fn a_release_comes_back_if_its_build_for_another_processor_runs() {
    let x86 = fails("2");
    let arm = Package::named("kern-2-py3-none-linux_aarch64.whl")
        .library("ops.fatbin", "cu13-concat.fatbin");
    let (_public, app) = pulling(&[&x86, &arm]);
    let page = "/main/+rtx5090/simple/kern/";
    let _ = app
        .request(Method::GET, &link_to(&app, page, &x86))
        .try_reply();
    eventually("the other is read, and offered", || {
        app.listed(page) == [&*arm.filename]
    });
}

#[test]
fn a_first_download_that_finds_a_mismatch_fails_and_the_log_has_it_also_after_reading_ahead() {
    let mislabelled =
        |version| Package::built(&format!("kern-{version}+cu118"), "cu12-sm75-sm80.so");
    let (downloaded, read_ahead) = (mislabelled(1), mislabelled(2));
    let (_public, app) = pulling(&[&downloaded, &read_ahead]);
    let [first, second] = ["kern-1", "kern-2"].map(|start| {
        app.links(PAGE)
            .into_iter()
            .find(|link| link.contains(start))
            .unwrap()
    });
    let reply = app.request(Method::GET, &first).try_reply();
    assert!(!reply.is_ok_and(|reply| reply.status == 200));
    app.get(&first).is(403, "has a mismatch: It uses CUDA 12");

    app.get(&format!("{second}.metadata")).ok();
    eventually("both mismatches are logged", || {
        app.cli("log")
            .lines()
            .filter(|line| line.contains("mismatch"))
            .count()
            == 2
    });
}

#[test]
fn an_unread_build_for_windows_does_not_keep_a_release_that_fails_on_linux() {
    let linux = fails("2+cu126");
    let windows = Package::named("kern-2+cu126-py3-none-win_amd64.whl");
    let (_public, app) = pulling(&[&runs("1+cu126"), &linux, &windows]);
    let link = app
        .links(PAGE)
        .into_iter()
        .find(|link| link.contains("kern-2") && link.contains("linux"));
    let _ = app.request(Method::GET, &link.unwrap()).try_reply();
    eventually("the release has left", || app.listed(PAGE).len() == 1);
    assert_has(&app.listed(PAGE)[0], "kern-1");
}

#[test]
fn an_older_readers_verdict_on_an_evicted_wheel_is_dropped_and_its_next_download_judges_it() {
    let (mock, wheel) = (Mock::new(), fails("2"));
    offer(&mock, "", "kern", &[&runs("1"), &wheel]);
    let app = pulling_from(Setup::new().set("upstream-cache-size", "100KiB"), &mock.url);
    let link = link_to(&app, PAGE, &wheel);
    let _ = app.request(Method::GET, &link).try_reply();
    eventually("it is left out", || app.versions(PAGE) == "1");

    let setup = app.kill();
    sql(&setup.database_url(), "UPDATE files SET reader = 2");
    let app = setup.start();
    eventually("it is back", || app.versions(PAGE) == "1 2");
    let _ = app.request(Method::GET, &link).try_reply();
    app.get(&link).is(403, REASON);
}

#[test]
fn what_was_read_from_the_same_bytes_elsewhere_counts_with_no_fetch() {
    let (mock, wheel) = (Mock::new(), fails("2"));
    offer(&mock, "", "kern", &[&runs("1"), &wheel]);
    let app = pulling_from(Setup::new(), &mock.url);
    let link = link_to(&app, PAGE, &wheel);
    app.cli("channel create vendor --no-claim");
    app.upload("/vendor/", &wheel).ok();
    app.cli("inspect kern --channel vendor");
    assert_eq!(app.versions(PAGE), "1");
    app.get(&link).is(403, REASON);
    assert_eq!(mock.requests(".whl"), [""; 0]);
}

#[test]
fn the_commands_and_the_web_show_the_facts_of_a_fetched_wheel() {
    let wheel = fails("2");
    let (_public, app) = pulling(&[&wheel]);
    app.get(&link_to(&app, "/main/+a100/simple/kern/", &wheel))
        .ok();
    app.run("inspect kern --gpu t4")
        .fails("it has no code for sm75");
    app.cli("matrix kern --gpu a100,h100");
    app.run("matrix kern --gpu t4").fails("fails on t4");
    assert_has(&app.cli("list --upstream"), "runs on a100 a10 l4 h100");
    assert_has(
        &app.cli("url --project kern --gpu h100"),
        "/main/cu12/+h100/simple/",
    );
    app.run("url --project kern --gpu t4").fails(REASON);
    assert_has(
        &app.get("/ui/main/kern/").ok().text(),
        "it has machine code for sm90",
    );
}

#[test]
fn a_hosted_wheel_is_judged_before_its_first_download_ends() {
    let (app, wheel) = (TestApp::start(), fails("2"));
    app.upload("/", &wheel).ok();
    app.get(&wheel.path_in("main/+t4")).is(403, REASON);
}

#[test]
fn a_mislabelled_nightly_reaches_no_resolver_and_reaches_the_hook() {
    let (installer, app, receiver) = (need!(Installer::new()), TestApp::start(), Mock::new());
    receiver.on("*", Answer::status(200));
    app.cli(&format!("hook add chat {}/in", receiver.url));
    let sound = Package::built("kern-1+cu118", "cu11-sm75.so");
    app.upload("/", &sound).ok();
    let page = "/main/cu118/simple/kern/";
    assert_eq!(app.offered(page), [&*sound.filename]);

    let nightly = Package::built("kern-2+cu118", "cu12-sm80-sm90.so").save_in(app.path("dist"));
    let twine = format!(
        "twine upload --repository-url {}/main/ -u __token__ -p {ADMIN} {}",
        app.url,
        text(&nightly)
    );
    installer.command(&twine).run().ok();
    assert_eq!(app.offered(page), [&*sound.filename]);
    // One that a page could not wait for is read before it is listed.
    let large = Package::built("kern-3+cu118", "cu12-sm80-sm90.so").padded(64 << 20);
    app.upload("/", &large).ok();
    assert_has(&app.cli("log --limit 1"), "mismatch");
    assert_eq!(app.offered(page), [&*sound.filename]);

    eventually("the hook has heard of both", || {
        let posts = receiver.posts();
        posts
            .iter()
            .filter(|post| post.json()["type"] == "mismatch")
            .count()
            == 2
    });
}

#[test]
fn a_build_that_has_lost_all_its_kernels_is_warned_of_and_reaches_the_hook() {
    let (app, receiver) = (TestApp::start(), Mock::new());
    receiver.on("*", Answer::status(200));
    app.cli(&format!("hook add chat {}/in", receiver.url));
    app.cli("channel create strict --on-mismatch reject");
    let warning = "It has no GPU kernels, and 1 had some.";
    for channel in ["main", "strict"] {
        app.upload(&format!("/{channel}/"), &runs("1+cu128")).ok();
        app.cli(&format!("inspect kern --channel {channel}"));
        let path = Package::built("kern-2+cu128", "plain.so").save_in(app.path("dist"));
        let published = app.run(&format!("publish {} --to {channel}", text(&path)));
        assert!(
            channel == "main" || published.err.contains(warning),
            "{}",
            published.err
        );
        published.ok();
    }
    eventually("the hook has heard of both", || {
        let posts = receiver.posts();
        let details = posts
            .iter()
            .map(|post| post.json()["data"]["detail"].to_string());
        details.filter(|detail| detail.contains(warning)).count() == 2
    });
}
