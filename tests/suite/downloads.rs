//! Files' URLs.

use std::io::{Read, Write};
use std::net::TcpStream;

use reqwest::Method;

use crate::support::*;

#[test]
fn small_and_large_files_answer_head_and_ranges() {
    let app = TestApp::start();
    for (version, size) in [(1, 1000), (2, 9_000_000)] {
        let wheel = Package::named(&format!("kern-{version}+cu118-py3-none-any.whl")).padded(size);
        app.upload("/", &wheel).ok();
        let (path, bytes) = (wheel.path_in("main"), wheel.bytes());
        let (size, head) = (bytes.len(), app.request(Method::HEAD, &path).reply().ok());
        assert_eq!(
            (head.header("content-length"), head.header("accept-ranges")),
            (&*size.to_string(), "bytes")
        );
        assert_eq!(
            head.header("cache-control"),
            "private, max-age=31536000, immutable"
        );
        app.get(&path).has_bytes(&bytes);
        app.get(&path.replace("%2B", "+")).has_bytes(&bytes);
        app.get(&format!("{path}.metadata"))
            .has_bytes(wheel.metadata.as_bytes());

        let ranged = |range: &str| {
            app.request(Method::GET, &path)
                .header("range", format!("bytes={range}"))
        };
        for (range, part) in [
            ("10-19", 10..20),
            ("-100", size - 100..size),
            ("7-", 7..size),
            ("5-99999999", 5..size),
        ] {
            let reply = ranged(range)
                .header("if-range", head.header("etag"))
                .reply()
                .is(206, "");
            assert_eq!(
                reply.header("content-range"),
                format!("bytes {}-{}/{size}", part.start, part.end - 1)
            );
            assert!(reply.body == bytes[part]);
        }
        assert_eq!(
            ranged("99999999-")
                .reply()
                .is(416, "")
                .header("content-range"),
            format!("bytes */{size}")
        );
        ranged("10-19")
            .header("if-range", "\"other\"")
            .reply()
            .has_bytes(&bytes);
        app.request(Method::GET, &path)
            .header("if-none-match", head.header("etag"))
            .reply()
            .is(304, "");
    }
}

#[test]
fn an_sdist_is_never_encoded_and_a_wrong_hash_finds_nothing() {
    let app = TestApp::start();
    let sdist = Package::named("kern-1.0.tar.gz");
    app.upload("/", &sdist).ok();
    let reply = app
        .request(Method::GET, &sdist.path_in("main"))
        .header("accept-encoding", "gzip")
        .reply();
    assert_eq!(reply.header("content-encoding"), "");
    reply.has_bytes(&sdist.bytes());
    app.get(&sdist.clone().rebuilt(2).path_in("main"))
        .is(404, "");
    app.cli("channel create other");
    app.get(&sdist.path_in("other")).is(404, "");
}

#[test]
fn pipelined_downloads_stay_apart() {
    let app = TestApp::start();
    let wheels = [1, 2, 3].map(|version| {
        Package::named(&format!("kern-{version}-py3-none-any.whl")).padded(version * 1_300_000)
    });
    let mut stream = TcpStream::connect(app.address()).unwrap();
    let mut requests = String::new();
    for wheel in &wheels {
        app.upload("/", wheel).ok();
        requests += &format!(
            "GET {} HTTP/1.1\r\nauthorization: Bearer {ADMIN}\r\n\r\n",
            wheel.path_in("main")
        );
    }
    write!(
        stream,
        "{requests}GET /health HTTP/1.1\r\nconnection: close\r\n\r\n"
    )
    .unwrap();
    let mut received = Vec::new();
    stream.read_to_end(&mut received).unwrap();
    let mut rest = &received[..];
    for bytes in wheels.map(|wheel| wheel.bytes()) {
        rest = &rest[rest
            .windows(4)
            .position(|bytes| bytes == b"\r\n\r\n")
            .unwrap()
            + 4..];
        rest = rest.strip_prefix(&bytes[..]).expect("the bytes differ");
    }
    assert!(rest.starts_with(b"HTTP/1.1 200") && rest.ends_with(b"OK\n"));
}

#[test]
fn a_bucket_can_send_whole_files_itself() {
    let setup = Setup::new()
        .on_bucket(need!(Bucket::new()))
        .set("downloads", "redirect");
    let (app, wheel) = (
        setup.start(),
        Package::named("kern-1.0+cu118-py3-none-any.whl").padded(20 << 20),
    );
    app.upload("/", &wheel).ok();
    let path = wheel.path_in("main");
    let redirect = app.get(&path).is(302, "");
    assert_eq!(redirect.header("cache-control"), "no-store");
    let from_bucket = client().get(redirect.header("location")).reply();
    assert_has(
        from_bucket.header("content-disposition"),
        &format!("filename=\"{}\"", wheel.filename),
    );
    from_bucket.has_bytes(&wheel.bytes());
    app.request(Method::HEAD, &path).reply().ok();
    app.get(&format!("{path}.metadata"))
        .has_bytes(wheel.metadata.as_bytes());
    let installer = need!(Installer::new());
    for client in ["pip", "uv pip"] {
        assert_eq!(
            installer.install(
                client,
                &format!("kern -i {}", app.index_url(ADMIN, "/main/"))
            ),
            [&*wheel.filename]
        );
    }
    let app = app
        .kill()
        .set("s3-public-endpoint", "https://files.example")
        .start();
    assert!(
        app.get(&path)
            .header("location")
            .starts_with("https://files.example/wheels/")
    );
}
