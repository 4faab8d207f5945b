//! Upstreams that fail, move their files, or answer nonsense.

use std::sync::{Arc, Barrier};

use reqwest::Method;
use sha2::Digest;

use crate::support::*;

const NUMPY: &str = "numpy-2.0-py3-none-any.whl";

/// Has one link, which ends in `end`.
fn link_to(mock: &Mock, end: &str) {
    mock.on(
        "/numpy/",
        Answer::of(format!("<a href='/{NUMPY}{end}>{NUMPY}</a>")),
    );
}

#[test]
fn what_is_not_clearly_a_page_or_its_absence_is_an_outage() {
    let (first, second) = (Mock::new(), Mock::new());
    offer(&first, "", "numpy", &[&Package::named(NUMPY)]);
    for project in ["numpy", "scipy"] {
        offer(
            &second,
            "",
            project,
            &[&Package::named(&format!("{project}-99.tar.gz"))],
        );
    }
    let app = pulling_from(Setup::new(), &format!("{} {}", first.url, second.url));
    assert_eq!(app.listed("/simple/numpy/"), [NUMPY]);
    first.on("/numpy/", Answer::status(403));
    assert_eq!(app.listed("/simple/numpy/"), [NUMPY]);
    assert_has(
        &app.cli("why numpy"),
        &format!("{}/ is out of reach (it answered 403)", first.url),
    );

    let sign_in = "<html><form action='/login'><a href='/help'>Help</a></form></html>";
    first.on("/login", Answer::of(sign_in));
    let json =
        |text: &str| Answer::of(text).header("content-type: application/vnd.pypi.simple.v1+json");
    let nonsense = [
        Answer::status(302).header("location: /login"),
        Answer::status(302).header("location: /no/such/form"),
        Answer::status(204),
        Answer::status(401),
        Answer::status(500),
        Answer::of(sign_in),
        Answer::of(""),
        Answer::of("<a href='/other-1.0.tar.gz'>Links for other</a>"),
        Answer::of("<html><a href='/numpy-1.0.tar.gz'></a><a href='/scipy-1.0.tar.gz'></a><a hr")
            .without_length(),
        Answer::of("no gzip").header("content-encoding: gzip"),
        json(r#"{"error":"sign in"}"#),
        json(r#"{"name":"other","files":[]}"#),
        json(r#"{"name":"numpy","files":["#),
    ];
    for (number, answer) in nonsense.into_iter().enumerate() {
        ["/numpy/", "/scipy/"]
            .iter()
            .for_each(|page| first.on(page, answer.clone()));
        assert_eq!(app.listed("/simple/numpy/"), [NUMPY], "answer {number}");
        app.get("/simple/scipy/")
            .is(502, &format!("The upstream {}/ failed", first.url));
    }
    assert_eq!(second.requests("py/"), [""; 0]);
    assert_eq!(
        app.metric(&format!(
            "upstream_failures_total{{upstream=\"{}\"}}",
            first.url
        )),
        28
    );

    offer(&first, "", "numpy", &[]);
    app.get("/simple/numpy/").ok();
    assert_eq!(app.listed("/simple/numpy/"), [""; 0]);
}

#[test]
fn a_token_in_an_upstreams_path_reaches_no_log() {
    const TOKEN: &str = "hunter2hunter2hunter2";
    let mock = Mock::new();
    offer(
        &mock,
        &format!("/{TOKEN}"),
        "numpy",
        &[&Package::named(NUMPY)],
    );
    let upstreams = format!("{0}/{TOKEN}/{{accelerator}} {0}/{TOKEN}", mock.url);
    let app = pulling_from(Setup::new(), &upstreams);
    let link = app.links("/simple/numpy/").remove(0);

    mock.on(&format!("/{TOKEN}/numpy/"), Answer::status(500));
    mock.set_down(true);
    assert_eq!(app.listed("/simple/numpy/"), [NUMPY]);
    for (what, text) in [
        (
            "a failed page",
            app.get("/simple/scipy/").is(502, "failed").text(),
        ),
        ("a failed download", app.get(&link).is(502, "failed").text()),
        ("why", app.cli("why numpy")),
        ("the journal", app.cli("log")),
        ("the journal as JSON", app.json("log").to_string()),
        ("the metrics", app.get("/metrics").ok().text()),
        ("the server's log", app.log()),
    ] {
        assert!(
            text.contains(&format!("{}/****", mock.url)) && !text.contains(TOKEN),
            "{what}: {text}"
        );
    }
}

#[test]
fn a_mistyped_upstream_gets_its_cure_and_keeps_its_password() {
    let (mock, app) = (Mock::new(), TestApp::start());
    let with = |login: &str| mock.url.replace("://", &format!("://{login}@"));
    let set = |upstream: String| app.run(&format!("channel set main --upstream {upstream}"));
    set(with("bob:$WHEELYARD_SECRET_A")).fails("without braces");
    set(format!("{0}/a/,{0}/b/", mock.url)).fails("several URLs");
    let forgotten_flag = set(format!("{} {}", mock.url, with("bob:hunter2"))).err;
    assert_has(
        &forgotten_flag,
        &format!("unexpected argument '{}'", with("****")),
    );

    mock.ask_for_password("bob", "right");
    set(with("bob:hunter2")).ok();
    app.get("/simple/numpy/")
        .is(502, "Check its user and password");

    // The password 9/hunter2 makes the user the host, and 9 its port.
    assert_has(
        &set(with("localhost:9/hunter2")).err,
        "write each / in it as %2F",
    );
    for text in [
        app.get("/simple/numpy/").is(502, "failed").text(),
        app.cli("config dump"),
        app.cli("log"),
        app.log(),
    ] {
        assert!(!text.contains("hunter2"), "{text}");
    }
}

#[test]
fn every_hash_that_pip_knows_is_checked() {
    let (mock, wheel) = (Mock::new(), Package::named(NUMPY));
    let (app, bytes) = (pulling_from(Setup::new(), &mock.url), wheel.bytes());
    let hex = |digest: &[u8]| {
        digest
            .iter()
            .map(|byte| format!("{byte:02X}"))
            .collect::<String>()
    };
    for (name, digits) in [
        ("md5", hex(&md5::Md5::digest(&bytes))),
        ("sha1", hex(&sha1::Sha1::digest(&bytes))),
        ("sha224", hex(&sha2::Sha224::digest(&bytes))),
        ("sha384", hex(&sha2::Sha384::digest(&bytes))),
        ("sha512", hex(&sha2::Sha512::digest(&bytes))),
    ] {
        link_to(&mock, &format!("#{name}={digits}'"));
        let link = app.links("/simple/numpy/").remove(0);
        mock.on(
            &format!("/{NUMPY}"),
            Answer::of(wheel.clone().rebuilt(2).bytes()),
        );
        app.get(&link).is(502, &format!("came with {name}"));
        mock.on(&format!("/{NUMPY}"), Answer::of(bytes.clone()));
        app.get(&link).has_bytes(&bytes);
    }
    link_to(
        &mock,
        &format!("#sha256={}&md5={}'", sha256(&bytes), "0".repeat(32)),
    );
    app.get(&app.links("/simple/numpy/")[0])
        .is(502, "came with md5");
}

#[test]
fn a_file_without_a_hash_is_kept_only_if_it_is_a_sound_archive() {
    let mock = Mock::new();
    let app = pulling_from(Setup::new(), &mock.url);
    for name in [
        NUMPY,
        "numpy-1.tar.gz",
        "numpy-1.zip",
        "numpy-1.tar.bz2",
        "numpy-1.tar.xz",
    ] {
        let bytes = Package::named(name).bytes();
        mock.on("/numpy/", Answer::of(format!("<a href='/{name}'>x</a>")));
        let link = app
            .links("/simple/numpy/")
            .into_iter()
            .find(|link| link.ends_with(name))
            .unwrap();
        for wrong in [
            &bytes[..bytes.len() / 2],
            &bytes[..bytes.len() - 3],
            b"<html>Try later</html>",
            b"",
        ] {
            mock.on(&format!("/{name}"), Answer::of(wrong).without_length());
            let reply = app.get(&link);
            assert_eq!(
                reply.status,
                502,
                "{} of the {} bytes of {name}",
                wrong.len(),
                bytes.len()
            );
        }
        mock.on(
            &format!("/{name}"),
            Answer::of(bytes.clone()).without_length(),
        );
        app.get(&link).has_bytes(&bytes);
    }
}

#[test]
fn a_file_that_was_rebuilt_after_its_eviction_gets_a_new_url() {
    let (mock, [old, new]) = (
        Mock::new(),
        [1, 2].map(|number| Package::named(NUMPY).rebuilt(number)),
    );
    link_to(&mock, "'");
    mock.on(&format!("/{NUMPY}"), Answer::of(old.bytes()));
    let app = pulling_from(Setup::new().set("upstream-cache-size", "1"), &mock.url);
    let first = app.links("/simple/numpy/").remove(0);
    app.get(&first).has_bytes(&old.bytes());
    mock.on(&format!("/{NUMPY}"), Answer::of(new.bytes()));
    app.get(&first).is(410, "has rebuilt");
    let second = app.links("/simple/numpy/").remove(0);
    assert_ne!(first, second);
    app.get(&second).has_bytes(&new.bytes());
    app.get(&first).is(410, "has rebuilt");
}

#[test]
fn our_urls_outlast_moved_links_and_a_new_password() {
    let mock = Mock::new();
    let wheels =
        [1, 2, 3].map(|version| Package::named(&format!("numpy-{version}-py3-none-any.whl")));
    let lay_out = |folder: &str| {
        let anchor = |wheel: &Package| {
            mock.on(&format!("/old/{}", wheel.filename), Answer::status(404));
            mock.on(
                &format!("/{folder}/{}", wheel.filename),
                Answer::of(wheel.bytes()),
            );
            format!(
                "<a href='/{folder}/{}#sha256={}'>x</a>",
                wheel.filename,
                sha256(&wheel.bytes())
            )
        };
        mock.on(
            "/numpy/",
            Answer::of(wheels.iter().map(anchor).collect::<String>()),
        );
    };
    let set_password = |app: &TestApp, password: &str| {
        mock.ask_for_password("ci", password);
        app.cli(&format!(
            "channel set main --upstream {}",
            mock.url.replace("://", &format!("://ci:{password}@"))
        ));
    };
    let app = TestApp::start();
    set_password(&app, "one");
    lay_out("old");
    let links = app.links("/simple/numpy/");
    app.get(&links[0]).has_bytes(&wheels[0].bytes());
    lay_out("new");
    set_password(&app, "two");
    app.get(&links[1]).has_bytes(&wheels[1].bytes());
    assert_eq!(app.links("/simple/numpy/"), links);

    // A lock file asks for no page, and may have been made through another server.
    let other = TestApp::start();
    set_password(&other, "two");
    other.get(&links[2]).has_bytes(&wheels[2].bytes());
    mock.set_down(true);
    let app = app.kill().start();
    (0..2).for_each(|at| app.get(&links[at]).has_bytes(&wheels[at].bytes()));
}

#[test]
fn head_fetches_nothing_and_files_on_their_way_count_against_the_cache() {
    let (mock, halfway) = (Mock::new(), Arc::new(Barrier::new(2)));
    let wheels = [1, 2].map(|version| {
        Package::named(&format!("numpy-{version}-py3-none-any.whl")).padded(2 << 20)
    });
    offer_dated(&mock, "", "numpy", &wheels.each_ref());
    let app = pulling_from(Setup::new().set("upstream-cache-size", "3MiB"), &mock.url);
    let links = app.links("/simple/numpy/");
    links
        .iter()
        .for_each(|link| drop(app.request(Method::HEAD, link).reply().ok()));
    assert_eq!(mock.requests(".whl"), [""; 0]);

    app.get(&links[0]).has_bytes(&wheels[0].bytes());
    assert!(app.json("list --upstream")[0]["size"].is_u64());
    mock.on(
        &format!("/{}/{}", sha256(&wheels[1].bytes()), wheels[1].filename),
        Answer::of(wheels[1].bytes()).pausing_at(halfway.clone()),
    );
    let download = app.request(Method::GET, &links[1]).send().unwrap();
    assert!(app.json("list --upstream")[0]["size"].is_null());
    halfway.wait();
    assert!(download.bytes().unwrap() == wheels[1].bytes());
}

#[test]
fn metadata_that_was_promised_and_is_not_given_is_read_from_the_wheel() {
    for answer in [
        Answer::status(404),
        Answer::status(403),
        Answer::of("<html>Not found</html>"),
    ] {
        let (mock, wheel) = (Mock::new(), Package::named(NUMPY));
        link_to(&mock, "' data-core-metadata='true'");
        mock.on(&format!("/{NUMPY}"), Answer::of(wheel.bytes()));
        mock.on(&format!("/{NUMPY}.metadata"), answer);
        let app = pulling_from(Setup::new(), &mock.url);
        let link = app.links("/simple/numpy/").remove(0);
        (0..2).for_each(|_| {
            app.get(&format!("{link}.metadata"))
                .has_bytes(wheel.metadata.as_bytes())
        });
        app.get(&link).has_bytes(&wheel.bytes());
        assert_eq!(mock.requests(".whl").len(), 2);
    }
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn a_page_from_before_the_clock_was_set_back_is_stale() {
    let (mock, app) = (Mock::new(), Setup::new().with_clock().start());
    app.cli(&format!("channel set main --upstream {}", mock.url));
    app.set_clock(365 * DAY);
    offer(&mock, "", "numpy", &[&Package::named("numpy-1.0.tar.gz")]);
    assert_eq!(app.listed("/simple/numpy/"), ["numpy-1.0.tar.gz"]);
    offer(&mock, "", "numpy", &[&Package::named(NUMPY)]);
    app.set_clock(0);
    assert_eq!(app.listed("/simple/numpy/"), [NUMPY]);
}

#[test]
fn setting_a_list_says_what_it_no_longer_has() {
    let app = pulling_from(
        Setup::new(),
        "http://ci:secret@127.0.0.1:1/a http://127.0.0.1:1/b",
    );
    let said = app
        .run("channel set main --upstream http://127.0.0.1:1/b")
        .err;
    assert_has(
        &said,
        "It no longer has: upstream http://****@127.0.0.1:1/a.",
    );
}
