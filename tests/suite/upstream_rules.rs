//! Cooldowns, block and allow rules, and an upstream's own word on a project.

use std::sync::{Arc, Barrier};

use reqwest::Method;
use serde_json::json;

use crate::support::*;

fn wheel(project: &str, version: &str) -> Package {
    Package::named(&format!("{project}-{version}-py3-none-any.whl"))
}

#[test]
fn a_blocked_file_leaves_the_pages_and_its_urls_name_the_rule() {
    let (installer, mock) = (need!(Installer::new()), Mock::new());
    let [good, bad, other] = [
        wheel("litellm", "1.82.6"),
        wheel("litellm", "1.82.7"),
        wheel("evil_twin", "1"),
    ];
    offer(&mock, "", "litellm", &[&good, &bad]);
    offer(&mock, "", "evil-twin", &[&other]);
    let app = pulling_from(Setup::new(), &mock.url);
    let (cached, uncached) = (
        app.links("/simple/litellm/").remove(1),
        app.links("/simple/evil-twin/").remove(0),
    );
    app.get(&cached).has_bytes(&bad.bytes());
    app.cli("snapshot create before");
    app.cli("channel set main --block LiteLLM==1.82.7 --block Evil_*");

    for client in ["pip", "uv pip"] {
        assert_eq!(
            installer.install(
                client,
                &format!("litellm -i {}", app.index_url(ADMIN, "/simple"))
            ),
            [&*good.filename]
        );
    }
    for (path, rule) in [
        (&cached, "rule block litellm==1.82.7"),
        (&uncached, "rule block evil-*"),
    ] {
        for path in [
            path.clone(),
            format!("{path}.metadata"),
            path.replace("/main/", "/main@before/"),
        ] {
            app.get(&path).is(403, rule);
            app.request(Method::HEAD, &path).reply().is(403, "");
        }
    }
    assert_eq!(
        app.listed("/main@before/simple/litellm/"),
        [&*good.filename]
    );
    app.get("/simple/evil-twin/").ok();
    assert!(!app.get("/pypi/litellm/json").text().contains("1.82.7"));
    assert_has(
        &app.cli("why litellm"),
        "blocked by the rule block litellm==1.82.7",
    );
    assert_eq!(mock.requests("evil_twin-1"), [""; 0]);

    app.cli("channel set main --block * --allow litellm>=1.82.7");
    assert_eq!(
        [
            app.listed("/simple/litellm/"),
            app.listed("/simple/evil-twin/")
        ],
        [vec![bad.filename.clone()], vec![]]
    );
    app.get(&cached).has_bytes(&bad.bytes());
    app.publish("/", &["ours-1.tar.gz"]);
    assert_eq!(app.listed("/simple/ours/"), ["ours-1.tar.gz"]);
    app.run("channel set main --block litellm=1")
        .fails("names no files");
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn a_cooldown_goes_by_the_upload_time_or_else_by_first_sight() {
    let (mock, app) = (
        Mock::new(),
        Setup::new()
            .with_clock()
            .set("upstream-ttl", "100d")
            .start(),
    );
    let wheels = ["1", "2", "3"].map(|version| wheel("numpy", version));
    let days_ago = |days: i64| {
        (jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * days)).to_string()
    };
    let files = wheels.iter().zip([Some(days_ago(30)), Some(days_ago(5)), None]).map(|(wheel, time)| {
        mock.on(&format!("/{}", wheel.filename), Answer::of(wheel.bytes()));
        json!({ "filename": wheel.filename, "url": format!("/{}", wheel.filename), "hashes": {}, "upload-time": time })
    });
    let page = json!({ "files": files.collect::<Vec<_>>() }).to_string();
    mock.on(
        "/numpy/",
        Answer::of(page).header("content-type: application/vnd.pypi.simple.v1+json"),
    );
    app.cli(&format!("channel set main --upstream {}", mock.url));
    let links = app.links("/simple/numpy/");
    app.cli("channel set main --cooldown 7d");
    app.cli("snapshot create today");
    for (day, shown) in [(0, 1), (3, 2), (8, 3)] {
        app.set_clock(day * DAY);
        assert_eq!(app.links("/simple/numpy/"), links[..shown]);
        links[shown..]
            .iter()
            .for_each(|link| drop(app.get(link).is(403, "rule cooldown 7d until")));
        links[..shown]
            .iter()
            .for_each(|link| drop(app.get(link).ok()));
        assert_eq!(
            app.listed("/main@today/simple/numpy/"),
            [&*wheels[0].filename]
        );
    }
    app.cli("channel set main --cooldown 90d --allow numpy==3");
    assert_eq!(app.links("/simple/numpy/"), links[2..]);
}

#[test]
fn a_projects_status_is_passed_on_and_a_quarantine_blocks_its_files() {
    let (mock, numpy) = (Mock::new(), wheel("numpy", "1"));
    let mark = |status: &str, links: &str| {
        let meta = format!("<meta name='pypi:project-status' content='{status}'>");
        let reason = "<meta name='pypi:project-status-reason' content='&lt;b&gt;why'>";
        mock.on(
            "/numpy/",
            Answer::of(format!(
                "<meta name='pypi:repository-version' content='1.4'>{meta}{reason}{links}"
            )),
        );
    };
    mock.on(&format!("/{}", numpy.filename), Answer::of(numpy.bytes()));
    let anchor = format!("<a href='/{}'>x</a>", numpy.filename);
    mark("archived", &anchor);
    let app = pulling_from(Setup::new(), &mock.url);
    assert_eq!(
        app.json_page("/simple/numpy/").json()["project-status"],
        json!({ "status": "archived", "reason": "<b>why" })
    );
    assert!(
        !app.get("/simple/numpy/")
            .is(200, "content=\"archived\"")
            .text()
            .contains("<b>")
    );
    let link = app.links("/simple/numpy/").remove(0);
    app.get(&link).has_bytes(&numpy.bytes());
    app.cli("pin numpy");

    // Those who install from a lock file ask for no page.
    mark("quarantined", "");
    std::thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| app.get(&link).is(403, "has quarantined the project"));
        }
    });
    assert_eq!(app.listed("/simple/numpy/"), [""; 0]);
    assert_has(&app.cli("why numpy"), "has quarantined the project");
    mock.on("/numpy/", Answer::status(404));
    app.get("/simple/numpy/").is(200, "quarantined");
    assert_eq!(app.listed("/simple/numpy/"), [""; 0]);
    app.get(&link).is(403, "has quarantined the project");
    mark("active", &anchor);
    app.get(&link).has_bytes(&numpy.bytes());

    let silence = Arc::new(Barrier::new(2));
    mock.on("/numpy/", Answer::of(anchor).pausing_at(silence.clone()));
    app.get(&link).has_bytes(&numpy.bytes());
    silence.wait();
}
