//! Every stated limit refuses, and names its setting.

use std::io::Write;
use std::net::TcpStream;

use reqwest::Method;

use crate::support::*;

const WHEEL: &str = "kern-1.0-py3-none-any.whl";

#[test]
fn each_size_limit_names_its_setting() {
    let limits = [
        ("max-file-size", "1MiB"),
        ("max-metadata-size", "10KiB"),
        ("max-form-size", "20KiB"),
        ("max-archive-members", "10"),
        ("max-unpacked-size", "2MiB"),
    ];
    let app = limits
        .iter()
        .fold(Setup::new(), |setup, (flag, value)| setup.set(flag, value))
        .start();
    for name in [WHEEL, "kern-1.0.tar.gz", "kern-1.0.zip"] {
        let package = Package::named(name);
        app.upload("/", &package.clone().padded(1 << 20))
            .is(413, "max-file-size");
        app.upload("/", &package.clone().padded(3 << 20))
            .is(413, "max-file-size");
        app.upload("/", &package.clone().field(&"x".repeat(1 << 20)))
            .is(400, "max-metadata-size");
        app.upload(
            "/",
            &(0..11).fold(package, |package, number| {
                package.member(&format!("m{number}"), "")
            }),
        )
        .is(400, "max-archive-members");
    }
    app.upload(
        "/",
        &Package::named("kern-1.0.tar.gz").member("zeros", vec![0; 50 << 20]),
    )
    .is(400, "max-unpacked-size");
    let post = |fields: &[(&str, &str)]| {
        app.request(Method::POST, "/")
            .multipart(Package::named(WHEEL).form_with(fields))
            .reply()
    };
    post(&[("description", &"x".repeat(30_000))]).is(413, "max-form-size");
    post(&[("classifiers", ""); 1000]).is(413, "max-form-size");
    app.request(Method::POST, "/api/v1/promote")
        .body(" ".repeat(2 << 20))
        .reply()
        .is(413, "over 1 MiB");
    assert_eq!(app.stored(), 0);
}

#[test]
fn endless_part_headers_are_refused() {
    let app = TestApp::start();
    let request = app
        .request(Method::POST, "/")
        .header("content-type", "multipart/form-data; boundary=b");
    request
        .body(format!("--b\r\nX-Long: {}", "x".repeat(8 << 20)))
        .reply()
        .is(400, "headers are over 1 MiB");
}

#[test]
fn long_lists_and_texts_are_refused() {
    let app = TestApp::start();
    app.publish("/", &[WHEEL]);
    app.run(&format!("yank kern==1.0 --reason {}", "x".repeat(1001)))
        .fails("over 1000 characters");
    app.run(&format!("yank {}", "kern==1.0 ".repeat(101)))
        .fails("at most 100");
    app.run(&format!(
        "matrix kern {}",
        "--expect cpu:cp311 ".repeat(101)
    ))
    .fails("at most 100");
    app.run(&format!("channel set main {}", "--reserve a ".repeat(101)))
        .fails("at most 100");
    app.run(&format!("token create {} --role read", "n".repeat(101)))
        .fails("up to 100");
    app.run(&format!("channel create {}", "n".repeat(65)))
        .fails("up to 64");
    app.upload(
        "/",
        &Package::named(&format!("kern-1.0+{}-py3-none-any.whl", "a".repeat(200))),
    )
    .is(400, "over 200 characters");
    app.run("log --limit 10001").fails("up to 10000");
}

#[test]
fn stalled_clients_are_let_go() {
    let app = Setup::new()
        .set("header-timeout", "1s")
        .set("body-timeout", "1s")
        .start();
    let wheel = Package::named(WHEEL).padded(30 << 20);
    app.upload("/", &wheel).ok();
    let stall = |request: String| {
        let mut stream = TcpStream::connect(app.address()).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    };
    let token = format!("authorization: Bearer {ADMIN}");
    let _in_headers = stall("GET /health HTTP/1.1\r\nx".to_owned());
    let _not_reading = stall(format!(
        "GET {} HTTP/1.1\r\n{token}\r\n\r\n",
        wheel.path_in("main")
    ));
    let in_body = stall(format!(
        "POST / HTTP/1.1\r\n{token}\r\ncontent-type: multipart/form-data; boundary=b\r\ncontent-length: 99\r\n\r\n--b"
    ));
    assert_has(
        &std::io::read_to_string(in_body).unwrap(),
        "408 Nothing came for 1s. Send it again, or raise body-timeout.",
    );
    eventually("only this connection is left", || {
        app.get("/metrics")
            .text()
            .contains("wheelyard_connections 1\n")
    });
}

#[test]
fn a_silent_upload_gets_no_second_timeout_after_its_408() {
    let app = Setup::new().set("body-timeout", "3s").start();
    let mut stream = TcpStream::connect(app.address()).unwrap();
    let form = "content-type: multipart/form-data; boundary=b\r\ncontent-length: 99";
    write!(
        stream,
        "POST / HTTP/1.1\r\nauthorization: Bearer {ADMIN}\r\n{form}\r\n\r\n--b"
    )
    .unwrap();
    stream.peek(&mut [0]).unwrap();
    stream
        .set_read_timeout(Some(std::time::Duration::from_secs(2)))
        .unwrap();
    assert_has(
        &std::io::read_to_string(stream).expect("the connection is closed"),
        "408",
    );
}

fn sdist_of(tar: &[u8]) -> Package {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(tar).unwrap();
    Package::named("kern-1.0.tar.gz").with_bytes(packer.finish().unwrap())
}

fn tar_header(kind: tar::EntryType, stored: u64, adjust: impl Fn(&mut tar::GnuHeader)) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.set_path("kern-1.0/data").unwrap();
    header.set_entry_type(kind);
    header.set_size(stored);
    adjust(header.as_gnu_mut().unwrap());
    header.set_cksum();
    header.as_bytes().to_vec()
}

#[test]
fn a_small_archive_cannot_ask_for_much_memory_or_time() {
    let app = TestApp::start();
    app.upload("/", &Package::named(WHEEL).field(&"a:b\n".repeat(20_000)))
        .is(400, "over 20000 fields");
    app.upload(
        "/",
        &sdist_of(&tar_header(tar::EntryType::Regular, 65 << 30, |_| {})),
    )
    .is(400, "max-unpacked-size");
    let hole = tar_header(tar::EntryType::GNUSparse, 0, |header| {
        header.set_real_size(8 << 20);
        header.sparse[0].set_offset(8 << 20);
        header.sparse[0].set_length(0);
    });
    let long_name = [
        tar_header(tar::EntryType::GNULongName, 4 << 20, |_| {}),
        vec![b'x'; 4 << 20],
    ]
    .concat();
    app.upload("/", &sdist_of(&[hole, long_name].concat()))
        .is(400, "a tar header is over 1 MiB");
    app.upload("/", &Package::named(WHEEL).field(&"a:b\n".repeat(19_000)))
        .ok();
}

#[test]
fn a_small_upstream_page_cannot_ask_for_much_memory() {
    let (mock, app) = (
        Mock::new(),
        Setup::new().set("max-upstream-page-size", "1MiB").start(),
    );
    app.cli(&format!("channel set main --upstream {}", mock.url));
    let long_links = format!(
        "<base href=/{}/>{}",
        "a".repeat(4000),
        "<a href=a>".repeat(300)
    );
    mock.on("/based/", Answer::of(long_links));
    mock.on("/anchors/", Answer::of("<a href=x:>".repeat(10_000)));
    let entries = format!("{{\"files\": [{}0]}}", "0,".repeat(10_000));
    mock.on(
        "/entries/",
        Answer::of(entries).header("content-type: application/json"),
    );
    for project in ["based", "anchors", "entries"] {
        app.get(&format!("/simple/{project}/"))
            .is(502, "Raise max-upstream-page-size");
    }
}

#[test]
fn a_page_shows_a_bounded_part_of_any_metadata() {
    let app = TestApp::start();
    let page_with = |version: usize, fields: &str, readme: &str| {
        let fields =
            format!("{fields}Description-Content-Type: text/markdown\n\n# Title\n\n{readme}");
        app.upload(
            "/",
            &Package::named(&format!("kern-{version}-py3-none-any.whl")).field(&fields),
        )
        .ok();
        app.get(&format!("/ui/main/kern/?version={version}"))
            .ok()
            .text()
    };
    let reopened = format!(
        "<a href='https://example.org/{}'>{}",
        "x".repeat(50_000),
        "\n\nx".repeat(1000)
    );
    for (version, nested) in [">".repeat(250_000), "<div>".repeat(50_000), reopened]
        .iter()
        .enumerate()
    {
        assert_has(&page_with(version, "", nested), "<pre># Title");
    }
    let table = format!(
        "|a|b|\n|-|-|\n{}",
        "|[a](https://example.org)|`b`|\n".repeat(10_000)
    );
    let page = page_with(3, "", &table);
    assert!(
        page.contains(r#"<h1 id="readme-title">Title</h1>"#)
            && page.contains("The rest is left out")
    );
    let fields = format!(
        "Summary: {}\n{}",
        "<".repeat(1 << 20),
        "Project-URL: a, https://a.example\n".repeat(15_000)
    );
    assert!(page_with(4, &fields, "").len() < 200_000);
}

#[test]
fn a_matrix_too_large_to_draw_still_gates() {
    let app = TestApp::start();
    app.publish("/", &["kern-1.0+cu100-cp310-cp310-linux_x86_64.whl"]);
    let list = |word: &str, numbers: std::ops::Range<u32>| {
        numbers
            .map(|number| format!("{word}{number}"))
            .collect::<Vec<_>>()
            .join(",")
    };
    let (views, pythons) = (list("cu", 100..190), list("cp3", 10..90));
    let ran = app
        .run(&format!(
            "matrix kern --expect {views}:cp310 --expect cu100:{pythons}"
        ))
        .fails("lacks cu101:cp310");
    assert_has(&ran.out, "too many cells to draw");
    app.run(&format!(
        "matrix kern {}",
        format!("--expect {views}:cp310 ").repeat(12)
    ))
    .fails("1080 cells");
}

#[test]
fn a_dropped_zip_whose_members_overlap_is_refused() {
    let app = Setup::new()
        .set("scan-interval", "100ms")
        .set("drop-patience", "1s")
        .start();
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let stored =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    zip.start_file("kern-1.0/setup.py", stored).unwrap();
    zip.write_all(&[b'#'; 10_000]).unwrap();
    zip.shallow_copy_file("kern-1.0/setup.py", "kern-1.0/again.py")
        .unwrap();
    Package::named("kern-1.0.zip")
        .with_bytes(zip.finish().unwrap().into_inner())
        .save_in(app.path("data/drop/main"));
    eventually("it is refused", || {
        app.cli("drops").contains("its members overlap")
    });
}
