//! Other indexes, and included channels.

use std::io::Read;
use std::sync::{Arc, Barrier};

use reqwest::Method;
use serde_json::json;

use crate::support::*;

const NUMPY: &str = "numpy-2.0-py3-none-any.whl";

#[test]
fn one_url_installs_everything_also_when_the_upstreams_are_down() {
    let (installer, pytorch) = (need!(Installer::new()), Mock::new());
    let public = Setup::embedded().set("access-log", "true").start();
    public.publish(
        "/",
        &[
            NUMPY,
            "torch-9.0-py3-none-any.whl",
            "acme_tools-99.0-py3-none-any.whl",
        ],
    );
    let torches = ["cu118", "cu128"]
        .map(|label| Package::named(&format!("torch-2.8+{label}-py3-none-any.whl")));
    offer(&pytorch, "/whl/cu118", "torch", &[&torches[0], &torches[1]]);
    let app = pulling_from(
        Setup::new(),
        &format!(
            "torch*,triton={}/whl/{{accelerator}} {}",
            pytorch.url,
            public.index_url(ADMIN, "/simple")
        ),
    );
    let ours = Package::named("Acme.Tools-1.0+cu118-py3-none-any.whl")
        .field("Requires-Dist: torch\nRequires-Dist: numpy");
    app.upload("/", &ours).ok();
    let install = |app: &TestApp| {
        for client in ["pip", "uv pip"] {
            let builds = installer.install(
                client,
                &format!("acme-tools -i {}", app.index_url(ADMIN, "/main/cu118")),
            );
            assert_eq!(builds, [&*ours.filename, NUMPY, &*torches[0].filename]);
        }
    };
    install(&app);
    assert!(
        !public.log().contains("/simple/acme")
            && !public.log().contains("/simple/torch")
            && pytorch.requests("numpy").is_empty()
    );
    assert!(
        pytorch
            .requests("")
            .iter()
            .all(|head| !head.contains("authorization"))
    );
    app.get("/main/torch/").is(404, "");
    assert_has(
        &app.cli("why torch --channel main/cu118"),
        "built for cu128, not cu118",
    );

    drop(public);
    pytorch.set_down(true);
    let app = app.kill().start();
    install(&app);
    app.get("/main/unknown/").is(502, "is not cached");
    assert!(
        !(app.log() + &app.cli("channel list") + &app.cli("log") + &app.cli("why numpy"))
            .contains(ADMIN)
    );
}

#[test]
fn what_an_upstream_says_is_carried_through_and_nothing_is_invented() {
    let (mock, wheel) = (Mock::new(), Package::named(NUMPY));
    let file = json!({ "filename": NUMPY, "url": "/f/n.whl?sig=1", "hashes": {}, "yanked": "bad", "requires-python": ">=3.9",
        "upload-time": "2020-01-02T03:04:05.000000Z", "core-metadata": true });
    let page = json!({ "files": [7, { "filename": "numpy-1.0.egg", "url": "x.egg" }, { "filename": "other-1.0.tar.gz", "url": "o" }, file] });
    mock.on(
        "/numpy/",
        Answer::status(302).header("location: /moved/numpy/"),
    );
    mock.on(
        "/moved/numpy/",
        Answer::of(page.to_string())
            .header("content-type: application/vnd.pypi.simple.v1+json")
            .header("etag: \"one\""),
    );
    mock.on("/f/n.whl", Answer::of(wheel.bytes()));
    mock.on("/f/n.whl.metadata", Answer::of(wheel.metadata.clone()));
    let app = pulling_from(Setup::new(), &mock.url);
    let (mut ours, link) = (
        app.json_page("/simple/numpy/").json(),
        app.links("/simple/numpy/").remove(0),
    );
    ours["files"][0]["url"] = file["url"].clone();
    assert_eq!(
        (&ours["meta"]["api-version"], &ours["files"]),
        (&json!("1.0"), &json!([file]))
    );
    app.get(&format!("{link}.metadata"))
        .has_bytes(wheel.metadata.as_bytes());
    app.get(&link).has_bytes(&wheel.bytes());
    app.request(Method::GET, &link)
        .header("range", "bytes=-10")
        .reply()
        .is(206, "");
    app.get(&format!("/main/+upstream/{}/{NUMPY}", "0".repeat(32)))
        .is(404, "");

    mock.on("/moved/numpy/", Answer::status(304));
    assert_eq!(app.links("/simple/numpy/"), [&*link]);
    assert_has(
        mock.requests("/moved/").last().unwrap(),
        "if-none-match: \"one\"",
    );
}

#[test]
fn twenty_clients_share_one_fetch_and_one_who_leaves_spoils_nothing() {
    let (mock, wheel, halfway) = (
        Mock::new(),
        Package::named(NUMPY).padded(4 << 20),
        Arc::new(Barrier::new(2)),
    );
    offer(&mock, "", "numpy", &[&wheel]);
    mock.on(
        &format!("/{NUMPY}"),
        Answer::of(wheel.bytes()).pausing_at(halfway.clone()),
    );
    let app = pulling_from(Setup::new(), &mock.url);
    let link = app.links("/simple/numpy/").remove(0);
    let mut downloads: Vec<_> = (0..21)
        .map(|_| app.request(Method::GET, &link).send().unwrap())
        .collect();
    downloads.remove(0).read_exact(&mut [0; 1 << 20]).unwrap();
    halfway.wait();
    downloads
        .into_iter()
        .for_each(|download| assert!(download.bytes().unwrap() == wheel.bytes()));
    app.get(&link).has_bytes(&wheel.bytes());
    assert_eq!(mock.requests(".whl").len(), 1);
}

#[test]
fn wrong_bytes_never_complete_a_response_and_are_not_kept() {
    let (mock, wheel) = (Mock::new(), Package::named(NUMPY).padded(4 << 20));
    offer(&mock, "", "numpy", &[&wheel]);
    mock.on(
        &format!("/{NUMPY}"),
        Answer::of(vec![0; wheel.bytes().len()]),
    );
    let app = pulling_from(Setup::new(), &mock.url);
    let link = app.links("/simple/numpy/").remove(0);
    for range in ["", "bytes=0-9"] {
        assert!(
            app.request(Method::GET, &link)
                .header("range", range)
                .try_reply()
                .map_or(true, |reply| reply.status == 502)
        );
    }
    offer(&mock, "", "numpy", &[&wheel]);
    app.get(&link).has_bytes(&wheel.bytes());
}

#[test]
fn the_cache_keeps_to_its_budget_and_pages_and_files_to_their_limits() {
    let mock = Mock::new();
    let wheels = [(1, 1), (2, 1), (3, 1), (4, 4)].map(|(version, size)| {
        Package::named(&format!("numpy-{version}-py3-none-any.whl")).padded(size << 20)
    });
    offer(&mock, "", "numpy", &wheels.each_ref());
    mock.on("/huge/", Answer::of(vec![b' '; 20_000]));
    let app = pulling_from(Setup::new(), &mock.url)
        .kill()
        .set("upstream-cache-size", "2.5MiB")
        .set("max-file-size", "3MiB")
        .set("max-upstream-page-size", "10KiB")
        .start();
    let links = app.links("/simple/numpy/");
    [0, 1, 0, 2, 0, 1]
        .into_iter()
        .for_each(|at| app.get(&links[at]).has_bytes(&wheels[at].bytes()));
    assert_eq!(
        [1, 2, 3].map(|version| mock.requests(&format!("numpy-{version}")).len()),
        [1, 2, 1]
    );
    let stored = |file: &serde_json::Value| !file["size"].is_null();
    assert_eq!(
        app.json("list --upstream")
            .as_array()
            .unwrap()
            .iter()
            .map(stored)
            .collect::<Vec<_>>(),
        [true, true, false]
    );
    // A bucket holds on to what is evicted for those who may still be reading it.
    eventually("what is evicted is removed", || {
        app.bucket.is_some() || app.stored() == 2
    });
    app.get(&links[3]).is(502, "max-file-size");
    app.get("/simple/huge/").is(502, "max-upstream-page-size");
}

#[test]
fn a_failing_upstream_is_never_passed_over() {
    let (first, second) = (Mock::new(), Mock::new());
    ["numpy", "scipy"].iter().for_each(|name| {
        offer(
            &second,
            "",
            name,
            &[&Package::named(&format!("{name}-1.tar.gz"))],
        )
    });
    let app = pulling_from(Setup::new(), &format!("{} {}", first.url, second.url));
    first.on("*", Answer::status(403));
    app.get("/simple/numpy/").ok();
    first.on("*", Answer::status(503).header("retry-after: 600"));
    (0..2).for_each(|_| drop(app.get("/simple/scipy/").is(502, "")));
    app.get("/simple/numpy/").ok();
    assert_eq!(
        (first.requests("py/").len(), second.requests("scipy").len()),
        (2, 0)
    );

    second.on("/torch/", Answer::status(403));
    app.cli(&format!(
        "channel set main --upstream {}",
        second.url.replace("://", "://user:secret@")
    ));
    app.get("/simple/torch/").is(502, "it answered 403");
}

#[test]
fn credentials_go_to_their_own_origin_alone() {
    let (index, files, wheel) = (Mock::new(), Mock::new(), Package::named(NUMPY));
    offer(&index, "", "numpy", &[&wheel]);
    index.on(
        &format!("/{NUMPY}"),
        Answer::status(302).header(&format!("location: {}/n", files.url)),
    );
    files.on("/n", Answer::of(wheel.bytes()));
    let app = pulling_from(Setup::new(), &index.url.replace("://", "://user:p%40ss@"));
    let link = app.links("/simple/numpy/").remove(0);
    app.get(&link).has_bytes(&wheel.bytes());
    assert!(
        index
            .requests("")
            .iter()
            .all(|head| head.contains("authorization: Basic dXNlcjpwQHNz"))
    );
    assert!(!files.requests("")[0].contains("authorization"));

    // What the password fetched is not for a channel that lacks it.
    index.on("/numpy/", Answer::status(401));
    app.cli(&format!("channel create other --upstream {}", index.url));
    ["/other/numpy/", &link.replace("/main/", "/other/")]
        .iter()
        .for_each(|path| drop(app.get(path).is(502, "it answered 401")));
}

#[test]
fn a_public_upstream_cannot_send_us_to_a_private_address() {
    // The "public" address is only ever named to this proxy.
    let (proxy, inside) = (Mock::new(), Mock::new());
    let links = [
        inside.url.clone(),
        inside.url.replace("127.0.0.1", "localhost"),
        String::new(),
    ];
    let page: String = (1..)
        .zip(&links)
        .map(|(version, origin)| format!("<a href='{origin}/numpy-{version}.tar.gz'>x</a>"))
        .collect();
    proxy.on("http://203.0.113.9/numpy/", Answer::of(page));
    proxy.on(
        "http://203.0.113.9/numpy-3.tar.gz",
        Answer::status(302).header(&format!("location: {}/x", inside.url)),
    );
    let app = Setup::new()
        .env("HTTP_PROXY", &proxy.url)
        .env("NO_PROXY", "127.0.0.1,localhost")
        .start();
    app.cli("channel set main --upstream http://203.0.113.9");
    let links = app.links("/simple/numpy/");
    links
        .iter()
        .for_each(|link| drop(app.get(link).is(502, "private address")));
    assert_eq!((links.len(), inside.requests("").len()), (3, 0));
}

#[test]
fn an_included_channel_is_listed_beside_the_channels_own_files() {
    let app = TestApp::start();
    app.cli("channel create nightly --include main");
    let [theirs, own] = [1, 2].map(|number| Package::named("lib-1.0.tar.gz").rebuilt(number));
    let newer = Package::named("lib-2.0.tar.gz");
    [("/main/", &theirs), ("/nightly/", &own), ("/main/", &newer)]
        .iter()
        .for_each(|(path, package)| drop(app.upload(path, package).ok()));
    assert_eq!(
        app.links("/nightly/lib/"),
        [own.path_in("nightly"), newer.path_in("nightly")]
    );
    let token = app.token("reader --role read --channel nightly");
    app.get_as("", &token, &newer.path_in("nightly"))
        .has_bytes(&newer.bytes());
    assert_has(&app.cli("why lib --channel nightly"), "shadowed");
    assert_has(
        &app.run("delete lib==1.0 --channel nightly --yes").err,
        "still get lib-1.0.tar.gz from the included channel main",
    );
    assert!(
        !app.run("list lib --channel nightly")
            .err
            .contains("Did you mean")
    );

    app.run("channel set main --include nightly")
        .fails("would include itself");
    app.run("channel set nightly --public")
        .fails("would include the private channel main");
    ["main", "nightly"]
        .iter()
        .for_each(|name| drop(app.cli(&format!("channel set {name} --public"))));
    app.run("channel set main --private")
        .fails("would include the private channel main");
    app.cli("channel set nightly --no-include");
    app.get(&newer.path_in("nightly")).is(404, "");
}

#[test]
fn a_cached_file_is_not_for_a_channel_without_the_password() {
    let (index, wheel) = (Mock::new(), Package::named(NUMPY));
    offer(&index, "", "numpy", &[&wheel]);
    let app = pulling_from(Setup::new(), &index.url.replace("://", "://user:secret@"));
    app.get(&app.links("/simple/numpy/")[0])
        .has_bytes(&wheel.bytes());
    index.on(&format!("/{NUMPY}"), Answer::status(401));
    app.cli(&format!("channel create other --upstream {}", index.url));
    app.get(&app.links("/other/numpy/")[0])
        .is(502, "it answered 401");
}

#[test]
fn a_page_that_comes_too_late_for_its_client_is_still_stored() {
    let (index, barrier, newer) = (
        Mock::new(),
        Arc::new(Barrier::new(2)),
        "numpy-3.0-py3-none-any.whl",
    );
    offer(&index, "", "numpy", &[&Package::named(NUMPY)]);
    let app = pulling_from(Setup::new(), &index.url);
    assert_eq!(app.listed("/simple/numpy/"), [NUMPY]);
    index.on(
        "/numpy/",
        Answer::of(format!("<a href='{newer}'>new</a>")).pausing_at(barrier.clone()),
    );
    assert_eq!(app.listed("/simple/numpy/"), [NUMPY]);
    index.set_down(true);
    barrier.wait();
    eventually("the late page is used", || {
        app.listed("/simple/numpy/") == [newer]
    });
}

#[test]
fn a_locked_url_outlasts_the_signature_of_its_link() {
    let (index, wheel) = (Mock::new(), Package::named(NUMPY));
    let sign = |signature: &str| {
        index.on(
            "/numpy/",
            Answer::of(format!("<a href='/{NUMPY}?{signature}'>x</a>")),
        )
    };
    index.on(&format!("/{NUMPY}"), Answer::of(wheel.bytes()));
    sign("old");
    let app = pulling_from(Setup::new(), &index.url);
    let link = app.links("/simple/numpy/").remove(0);
    sign("new");
    app.get(&link).has_bytes(&wheel.bytes());
    assert_eq!(
        (index.requests("?old").len(), index.requests("?new").len()),
        (0, 1)
    );
}

#[test]
fn a_private_channel_shows_in_no_refusal_and_no_serial() {
    let app = TestApp::start();
    app.cli("channel create team");
    app.cli("channel create secret --include team");
    let lead = app
        .setup
        .clone()
        .set("url", &app.url)
        .set("token", &app.token("lead --role admin --channel team"));
    assert!(
        !lead
            .run("channel delete team")
            .fails("Another channel would include")
            .err
            .contains("secret")
    );
    app.publish("/main/", &["kern-1.0.tar.gz"]);
    let serial = || {
        app.get("/main/pypi/kern/json").ok().json()["last_serial"]
            .as_i64()
            .unwrap()
    };
    let before = serial();
    app.publish("/secret/", &["kern-2.0.tar.gz"]);
    assert_eq!(serial(), before);
    app.publish("/main/", &["kern-3.0.tar.gz"]);
    assert!(serial() > before);
}
