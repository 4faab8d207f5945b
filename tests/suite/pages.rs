//! The Simple API, and PyPI's JSON API.

use std::io::Read;

use reqwest::Method;
use serde_json::json;

use crate::support::*;

#[test]
fn a_json_page_has_every_field() {
    let app = TestApp::start();
    let wheel =
        Package::named("Kern.Lib-1.0+cu118-py3-none-any.whl").field("Requires-Python: >=3.7,");
    app.upload("/main/", &wheel).ok();
    let mut page = app.json_page("/main/simple/kern-lib/").json();
    let time = page["files"][0]["upload-time"].take();
    assert_eq!(
        (
            time.as_str().unwrap().len(),
            time.as_str().unwrap().ends_with('Z')
        ),
        ("2026-01-02T03:04:05.123456Z".len(), true)
    );
    let file = json!({
        "filename": wheel.filename,
        "url": wheel.path_in("main").replace("/main/", "../../"),
        "hashes": { "sha256": sha256(&wheel.bytes()) },
        "size": wheel.bytes().len(),
        "upload-time": null,
        "requires-python": ">=3.7,",
        "core-metadata": { "sha256": sha256(wheel.metadata.as_bytes()) },
        "yanked": false,
    });
    assert_eq!(
        page,
        json!({ "meta": { "api-version": "1.4" }, "name": "kern-lib", "versions": ["1.0+cu118"], "files": [file] })
    );
    assert_eq!(
        app.json_page("/main/simple/").json()["projects"],
        json!([{ "name": "Kern.Lib" }])
    );
}

#[test]
fn an_html_page_escapes_once() {
    let app = TestApp::start();
    app.upload(
        "/main/",
        &Package::named("kern-1.0-py3-none-any.whl").field("Requires-Python: >=2.7,!=3.1*,<4"),
    )
    .ok();
    app.command("yank kern==1.0 --reason")
        .arg("<b>\"bad\" & \u{1b}[2J")
        .run()
        .ok();
    let page = app
        .get("/main/simple/kern/")
        .is(200, "data-requires-python=\"&gt;=2.7,!=3.1*,&lt;4\"")
        .text();
    assert_has(
        &page,
        "data-yanked=\"&lt;b&gt;&quot;bad&quot; &amp; \\u{1b}[2J\"",
    );
    assert_has(
        &page,
        "<meta name=\"pypi:repository-version\" content=\"1.4\"",
    );
    assert_has(&page, "data-core-metadata=\"sha256=");
}

#[test]
fn each_representation_has_its_own_etag() {
    let app = TestApp::start();
    app.publish(
        "/",
        &[
            "kern-1.0-py3-none-any.whl",
            "kern-2.0-py3-none-any.whl",
            "kern-3.0-py3-none-any.whl",
            "kern-4.0.tar.gz",
        ],
    );
    let mut etags = std::collections::HashSet::new();
    for (accept, content_type) in [
        ("*/*", "text/html; charset=utf-8"),
        (
            "text/html;q=0.1, application/vnd.pypi.simple.latest+json",
            "application/vnd.pypi.simple.v1+json",
        ),
        (
            "application/vnd.pypi.simple.v1+json;q=0.1, application/vnd.pypi.simple.v1+html",
            "application/vnd.pypi.simple.v1+html",
        ),
    ] {
        let get = |encoding| {
            app.request(Method::GET, "/main/kern/")
                .header("accept", accept)
                .header("accept-encoding", encoding)
        };
        let [plain, packed] =
            ["identity", "gzip, deflate"].map(|encoding| get(encoding).reply().ok());
        let mut unpacked = Vec::new();
        flate2::read::GzDecoder::new(&packed.body[..])
            .read_to_end(&mut unpacked)
            .unwrap();
        assert_eq!(
            (
                &unpacked,
                plain.header("content-type"),
                plain.header("vary")
            ),
            (&plain.body, content_type, "Accept, Accept-Encoding")
        );
        assert!(
            etags.insert(plain.header("etag").to_owned())
                && etags.insert(packed.header("etag").to_owned())
        );
        let again = get("gzip")
            .header(
                "if-none-match",
                format!("\"other\", W/{}", packed.header("etag")),
            )
            .reply()
            .is(304, "");
        assert_eq!(again.header("content-type"), "");
    }
    let etag = app.get("/main/kern/").header("etag").to_owned();
    app.publish("/", &["kern-5.0.tar.gz"]);
    app.request(Method::GET, "/main/kern/")
        .header("if-none-match", etag)
        .reply()
        .is(200, "kern-5.0.tar.gz");
}

#[test]
fn links_and_redirects_are_relative() {
    let app = TestApp::start();
    let sdist = Package::named("acme.tools-1.0.tar.gz");
    app.upload("/", &sdist).ok();
    for page in [
        "/simple/acme-tools/",
        "/main/acme-tools/",
        "/main/cu118/torch2.8/simple/acme-tools/",
        "/main/cpu/acme-tools/",
    ] {
        assert_eq!(app.links(page), [sdist.path_in("main")]);
    }
    for (path, location) in [
        ("/simple/Acme.Tools", "./acme-tools/"),
        (
            "/main/simple/Acme.Tools/?format=x",
            "../acme-tools/?format=x",
        ),
        ("/main/simple", "./simple/"),
        ("/main/CPU/", "../simple/cpu/"),
    ] {
        assert_eq!(app.get(path).is(301, "").header("location"), location);
    }
}

#[test]
fn the_public_url_adds_its_path() {
    let app = Setup::new()
        .set("public-url", "https://wheels.example/tools/whl")
        .start();
    app.publish("/tools/whl/main/", &["kern-1.0.tar.gz"]);
    app.get(&app.links("/tools/whl/simple/kern/")[0]).ok();
    app.get("/main/kern/").ok();
    assert_eq!(app.get("/tools/whl").header("location"), "./whl/");
    app.run("channel create tools")
        .fails("--public-url begins with /tools");
    app.get("/pypi/kern/json")
        .is(200, "\"https://wheels.example/tools/whl/main/+files/");
}

#[test]
fn spellings_of_a_name_or_version_are_one() {
    let app = TestApp::start();
    app.publish(
        "/",
        &[
            "acme.tools-3.tar.gz",
            "Acme_Tools-3.0.0-py3-none-any.whl",
            "acme_tools-3.0.0-4120-py3-none-any.whl",
        ],
    );
    app.publish("/", &["acme-tools-2!1.0.tar.gz", "acme_tools-9.0.zip"]);
    let versions = app.json_page("/simple/acme-tools/").json()["versions"].clone();
    assert_eq!(
        (
            versions.as_array().unwrap().len(),
            &versions[1],
            &versions[2]
        ),
        (3, &json!("9.0"), &json!("2!1.0"))
    );
    assert_eq!(app.cli("yank ACME.tools==3.0").lines().count(), 3);
    app.get(&app.links("/simple/acme-tools/")[4]).ok();
}

#[test]
fn the_json_api_has_what_update_bots_read() {
    let app = TestApp::start();
    let wheel = Package::named("Kern_Lib-1.0-py3-none-any.whl")
        .field("Project-URL: Source, https://src.example\nRequires-Python: >=3.9");
    app.upload("/", &wheel).ok();
    app.publish("/", &["kern_lib-2.0.tar.gz", "kern_lib-3.0rc1.tar.gz"]);
    app.cli("yank kern-lib==2.0 --reason broken");
    let reply = app.get("/pypi/Kern.Lib/json");
    assert_eq!(
        (
            reply.header("content-type"),
            reply.header("x-pypi-last-serial").is_empty()
        ),
        ("application/json", false)
    );
    let document = reply.json();
    assert_eq!(
        (
            &document["info"]["version"],
            &document["info"]["project_urls"]["Source"]
        ),
        (&json!("1.0"), &json!("https://src.example"))
    );
    let (file, yanked) = (
        &document["releases"]["1.0"][0],
        &document["releases"]["2.0"][0],
    );
    assert_eq!(
        json!([
            file["packagetype"],
            file["python_version"],
            file["requires_python"],
            file["yanked"]
        ]),
        json!(["bdist_wheel", "py3", ">=3.9", false])
    );
    assert_eq!(
        json!([file["url"], file["digests"]]),
        json!([app.url.clone() + &wheel.path_in("main"), { "sha256": sha256(&wheel.bytes()) }])
    );
    assert_eq!(
        json!([
            yanked["yanked"],
            yanked["yanked_reason"],
            yanked["upload_time"].as_str().unwrap().len()
        ]),
        json!([true, "broken", 19])
    );
    assert_eq!(
        app.get("/main/cu118/pypi/kern-lib/2.0/json").json()["urls"][0]["packagetype"],
        "sdist"
    );
    app.get("/pypi/kern-lib/7/json").is(404, "no such release");
}

#[test]
fn a_large_gzipped_page_is_whole_each_time_on_one_connection() {
    let app = TestApp::start();
    // Random text does not compress, so a few files make a page that is sent from a file.
    for number in 0..60 {
        let versions: Vec<String> = (0..200)
            .map(|_| format!("!={}", getrandom::u64().unwrap() >> 16))
            .collect();
        let wheel = Package::named(&format!("kern-{number}-py3-none-any.whl"));
        app.upload(
            "/main/",
            &wheel.field(&format!("Requires-Python: {}", versions.join(","))),
        )
        .ok();
    }
    let plain = app.get("/main/kern/").ok().text();
    for method in [Method::GET, Method::HEAD, Method::GET] {
        let reply = app
            .request(method.clone(), "/main/kern/")
            .header("accept-encoding", "gzip")
            .reply()
            .ok();
        if method == Method::GET {
            let mut text = String::new();
            flate2::read::GzDecoder::new(&reply.body[..])
                .read_to_string(&mut text)
                .unwrap();
            assert!(reply.body.len() > 64 << 10 && text == plain);
        }
    }
}
