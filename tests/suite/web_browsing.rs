//! Finding and picking a build on the web pages, on any screen.

use std::path::Path;

use reqwest::Method;
use serde_json::json;

use crate::support::*;

fn wheel(version: &str, variant: &str, python: &str) -> String {
    format!("kern-{version}+{variant}-{python}-{python}-manylinux_2_28_x86_64.whl")
}

/// Two releases and a candidate, for CUDA and ROCm, Linux and Windows. 1.1 lacks cu121 for cp313.
fn start() -> Option<(TestApp, Browser)> {
    let (browser, app) = (Browser::new(true)?, TestApp::start());
    for (variant, library) in [
        ("cu121", "cu12-sm75-sm80.so"),
        ("cu128", "cu12-sm80-sm90.so"),
        ("rocm6.2", "rocm-plain.so"),
    ] {
        for (version, python) in ["1.0", "1.1", "1.2rc1"]
            .into_iter()
            .flat_map(|version| [(version, "cp312"), (version, "cp313")])
        {
            if (version, variant, python) != ("1.1", "cu121", "cp313") {
                app.upload(
                    "/",
                    &Package::named(&wheel(version, variant, python))
                        .library("kern/ops.so", library),
                )
                .ok();
            }
        }
    }
    app.publish("/", &["kern-1.1+cu130-cp313-cp313-win_amd64.whl"]);
    app.cli("inspect kern==1.1");
    browser.sign_in(&app.url, "", ADMIN);
    browser.open(&format!("{}/ui/main/kern/", app.url));
    Some((app, browser))
}

#[test]
fn one_choice_drives_the_page_and_every_link_keeps_it() {
    let (app, browser) = need!(start());
    let picked = || browser.text("#picked");
    assert_eq!(picked(), wheel("1.1", "cu128", "cp313"));
    assert_has(&browser.text("#facts"), "CUDA 12 glibc 2.28 or later");
    assert_has(
        &browser.text("//*[@id='gpus']//tr[starts-with(th, 'cu121')]"),
        "cp312\nno\nyes\nyes",
    );

    browser.follow("#python-cp312");
    assert_eq!(
        browser.run("return document.activeElement.id"),
        "python-cp312"
    );
    browser.follow("#gpu-t4");
    assert_eq!(picked(), wheel("1.1", "cu121", "cp312"));
    browser.click("#version summary");
    browser.follow("//*[@id='version']//a[.='1.0']");
    assert_has(&browser.text(".picker pre"), "'kern==1.0+cu121'");
    browser.follow(".strip a:last-child");
    assert_eq!(picked(), wheel("1.2rc1", "cu121", "cp312"));

    browser.open(&format!("{}/ui/main/kern/", app.url));
    assert_eq!(picked(), wheel("1.1", "cu121", "cp312"));
    browser.follow("#accelerator-cu128");
    assert_has(&browser.text(".picker .notice"), "does not run on t4");
    browser.follow("//table//tr[th='rocm6.2']/td[1]/a");
    assert_eq!(picked(), wheel("1.1", "rocm6.2", "cp312"));
}

#[test]
fn a_page_says_what_a_command_lacks() {
    let app = TestApp::start();
    app.publish(
        "/",
        &[
            "filelock-1.0.tar.gz",
            &wheel("1.0", "cu128", "cp312"),
            &wheel("1.0", "rocm6.2", "cp312"),
        ],
    );
    let fields = "Requires-Python: >=3.12\nRequires-Dist: NumPy>=2\nRequires-Dist: filelock\nRequires-Dist: tests; extra == 'a'";
    app.upload(
        "/",
        &Package::named("tool-1.0-py3-none-any.whl").field(fields),
    )
    .ok();
    app.get("/ui/main/tool/")
        .is(200, "It needs numpy. main has no such project");
    app.get("/ui/main/tool/?python=cp310")
        .is(200, "That wheel needs Python &#62;=3.12");
    app.get("/ui/main/kern/?python=cp310")
        .is(200, "That is built only for cp312");
    app.get("/ui/main/kern/").is(200, "[tool.uv.sources]");
    for page in ["/ui/main/", "/ui/+setup"] {
        assert!(
            !app.get(page)
                .is(200, "/main/cu128/simple/")
                .text()
                .contains("/main/simple/")
        );
    }
    app.cli("channel set main --upstream http://127.0.0.1:9/simple");
    assert!(!app.get("/ui/main/tool/").ok().text().contains("It needs"));
}

#[test]
fn the_set_up_for_a_gpu_leaves_out_what_does_not_run_on_it() {
    let (browser, app) = (need!(Browser::new(false)), TestApp::start());
    let (old, new) = (
        Package::built("kern-1.0+cu126", "cu12-sm75-sm80.so"),
        Package::built("kern-2.0+cu126", "cu12-sm80-sm90.so"),
    );
    for wheel in [&old, &new] {
        app.upload("/", wheel).ok();
    }
    app.publish("/", &[&wheel("2.0", "cpu", "cp312")]);
    eventually("both are read", || {
        app.listed("/main/cu126/+a100,t4,h100/simple/kern/")
            .is_empty()
    });
    browser.sign_in(&app.url, "", ADMIN);
    browser.open(&format!("{}/ui/+setup", app.url));

    browser.follow("#on-t4");
    let for_pip = browser.text(".snippet pre");
    let path = for_pip
        .split_once(app.address())
        .unwrap()
        .1
        .trim_end_matches('"');
    assert_eq!(app.listed(&format!("{path}kern/")), [&*old.filename]);
    assert_eq!(
        browser
            .text("main")
            .matches("/main/cu126/+t4/simple/")
            .count(),
        4
    );
    browser.follow("#for-cpu");
    assert_has(&browser.text(".notice"), "cpu builds do not use t4");
    browser.follow("#on-any");
    assert_has(&browser.text(".snippet pre"), "/main/cpu/simple/");
}

#[test]
fn lists_have_included_projects_marks_variants_and_families() {
    let app = TestApp::start();
    app.publish(
        "/",
        &[
            &wheel("1.0", "cu126", "cp312"),
            &wheel("1.1", "rocm6.2", "cp312"),
            "bagua_cuda117-1.0-py3-none-any.whl",
        ],
    );
    app.cli("channel create all --include main");
    app.cli("pin kern==1.0");
    app.cli("yank kern==1.1");
    let reader = app.token("reader --role read --channel all");
    for words in ["2 projects", ">pinned<", "1.1 is yanked", "ui/all/bagua/"] {
        app.get_as("", &reader, "/ui/all/").is(200, words);
    }
    app.get_as("", &reader, "/ui/all/bagua/")
        .is(200, "bagua_cuda117-1.0");
    for (search, found) in [
        ("cu126", "1 project for"),
        ("kern+rocm", "1 project for"),
        ("kern+cu118", "0 projects for"),
    ] {
        app.get(&format!("/ui/?q={search}")).is(200, found);
    }
}

#[test]
fn a_sign_in_covers_downloads_and_only_installers_are_challenged() {
    let (app, browser) = need!(start());
    let link = browser
        .run("return document.querySelector('#files a').href")
        .as_str()
        .unwrap()
        .to_owned();
    browser.click("#files a");
    eventually("it is saved", || {
        browser
            .downloads()
            .join(wheel("1.1", "cu121", "cp312"))
            .exists()
    });
    browser.follow("#sign-out");
    browser.open(&link.replace("cp312", "cp311"));
    assert_eq!(browser.text("h1"), "Sign in");
    assert_has(
        client()
            .get(&link)
            .reply()
            .is(401, "")
            .header("www-authenticate"),
        "Basic",
    );

    // A browser that once answered a challenge goes on sending the password.
    let signed_out = app.request(Method::POST, "/ui/+sign-out").reply();
    let cookie = signed_out.header("set-cookie").split(';').next().unwrap();
    app.request(Method::GET, "/ui/main/")
        .header("cookie", cookie)
        .reply()
        .is(303, "");
}

#[test]
fn activity_has_a_row_for_each_action_with_filters_and_pages() {
    let (app, browser) = need!(start());
    app.cli("yank kern==1.0");
    for number in 0..60 {
        app.request(Method::POST, &format!("/api/v1/channels/c{number}"))
            .body("{}")
            .reply()
            .ok();
    }
    browser.open(&format!("{}/ui/+activity", app.url));
    browser.press("Older");
    assert_has(&browser.text(".rows"), "yank kern 1.0: 6 files");
    browser.press("Newer");
    assert_has(&browser.text(".rows li"), "c59");
    browser.click("option[value=yank]");
    browser.press("Filter");
    assert_eq!(
        browser.run("return document.querySelectorAll('.rows li').length"),
        1
    );
    assert_has(&browser.text("time"), &app.now()[..4]);
    browser.press("kern 1.0");
    assert_has(&browser.text("h1"), "main / kern");
}

#[test]
fn a_corrupt_drop_shows_its_reason_and_its_deadline() {
    let app = TestApp::start();
    write(
        app.path("data/drop/main/kern-1.0-py3-none-any.whl"),
        "no zip",
    );
    eventually("it shows", || {
        app.get("/ui/+drops").text().contains("is refused at about")
    });
    app.get("/ui/+drops")
        .is(200, "if it stays so. kern-1.0-py3-none-any.whl");
}

#[test]
fn the_nearest_wheel_runs_on_the_chosen_gpu() {
    let (app, _browser) = need!(start());
    let page = |choice: &str| {
        app.get(&format!(
            "/ui/main/kern/?version=1.1&platform=linux_x86_64&{choice}"
        ))
        .ok()
        .text()
    };
    let on_h100 = page("gpu=h100&accelerator=cu121&python=cp312");
    let nearest: Vec<&str> = on_h100
        .lines()
        .filter(|line| line.contains("Nearest:"))
        .collect();
    assert!(
        !nearest.is_empty()
            && nearest
                .iter()
                .all(|line| line.contains("gpu=h100") && !line.contains("+cu121"))
    );
}

#[test]
fn every_page_passes_axe_and_fits_a_phone() {
    let axe =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("target/node/node_modules/axe-core/axe.min.js");
    let (axe, (app, browser)) = (need!(std::fs::read_to_string(axe).ok()), need!(start()));
    let readme = "Description-Content-Type: text/markdown\n\n[Use](#how-to-use)\n\n|a|b|c|d|\n|-|-|-|-|\n|unbreakable|extraordinarily|internationalisation|configuration|\n\n## How to `use`";
    app.upload("/", &Package::named("tool-1.0.tar.gz").field(readme))
        .ok();
    for line in [
        "snapshot create good",
        "delete kern==1.2rc1 --yes",
        "channel create stable",
        "group set ml --role read",
    ] {
        app.cli(line);
    }
    app.cli("machine set train --gpu b200 --driver 570.86 --python cp312");
    let pins = write(app.path("pins.txt"), "absent==1\ntool==1.0");
    app.run(&format!("check {} --save app --python cp312", text(&pins)))
        .fails("Saved as app");
    let upstream = Mock::new();
    offer(
        &upstream,
        "",
        "pulled",
        &[&Package::built("pulled-1.0", "cu12-sm80-sm90.so")],
    );
    app.cli(&format!("channel create other --upstream {}", upstream.url));
    app.get(&app.links("/other/simple/pulled/")[0]).ok();
    app.add_user("ada --role admin");
    browser.sign_in(&app.url, "ada", PASSWORD);
    let pages = "  ?q=kern +fleet +fleet?environment=app +setup +activity +drops +tokens +channels +users +groups +publishers +hooks +usage +sign-in +login main/ \
        main@good/ main/kern/ main/kern/?version=1.0 main/kern/?python=cp39 main/tool/ main/absent/ main/+history?from=good main/+removed \
        main/+upstreams?project=kern main/+settings main/+settings?part=upstreams +account main@good/kern/ main/kern/?version=1.2rc1 other/pulled/ +confirm?action=delete&channel=main&select=kern==1.1 \
        +confirm?action=promote&channel=main&select=kern==1.1&to=stable +confirm?action=rollback&channel=main&to=good";
    let serious =
        "return axe.run().then(found => found.violations.filter(one => ['serious', 'critical'].includes(one.impact))
        .map(one => `${one.id}: ${one.nodes[0].html}`))";
    for (width, is_dark) in [(1280, false), (360, true)] {
        browser.use_screen(width, is_dark);
        for page in pages[1..].split(' ') {
            browser.open(&format!("{}/ui/{page}", app.url));
            assert_eq!(
                browser.run(&format!("{axe}; {serious}")),
                json!([]),
                "{page} at {width}"
            );
            assert_eq!(
                browser.run("return document.documentElement.scrollWidth <= innerWidth"),
                true,
                "{page} at {width}"
            );
        }
    }
    browser.open(&format!("{}/ui/main/kern/", app.url));
    assert_has(&browser.text("#holes"), "cu121 cp313 linux_x86_64");
    assert_eq!(
        browser.run("return document.querySelector('.snippet button').offsetHeight >= 44"),
        true
    );
    browser.open(&format!("{}/ui/main/tool/", app.url));
    browser.click("article a");
    assert_eq!(browser.text(":target"), "How to use");
    assert_eq!(
        browser.run("return document.querySelector('article td').offsetHeight < 40"),
        true
    );
}
