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
    let app = limits.iter().fold(Setup::new(), |setup, (flag, value)| setup.set(flag, value)).start();
    for name in [WHEEL, "kern-1.0.tar.gz", "kern-1.0.zip"] {
        let package = Package::named(name);
        app.upload("/", &package.clone().padded(1 << 20)).is(413, "max-file-size");
        app.upload("/", &package.clone().padded(3 << 20)).is(413, "max-file-size");
        app.upload("/", &package.clone().field(&"x".repeat(1 << 20))).is(400, "max-metadata-size");
        app.upload("/", &(0..11).fold(package, |package, number| package.member(&format!("m{number}"), "")))
            .is(400, "max-archive-members");
    }
    app.upload("/", &Package::named("kern-1.0.tar.gz").member("zeros", vec![0; 50 << 20])).is(400, "max-unpacked-size");
    let post = |fields: &[(&str, &str)]| {
        app.request(Method::POST, "/").multipart(Package::named(WHEEL).form_with(fields)).reply()
    };
    post(&[("description", &"x".repeat(30_000))]).is(413, "max-form-size");
    post(&[("classifiers", ""); 1000]).is(413, "max-form-size");
    app.request(Method::POST, "/api/v1/promote").body(" ".repeat(30_000)).reply().is(413, "max-form-size");
    assert_eq!(app.stored(), 0);
}

#[test]
fn endless_part_headers_are_refused() {
    let app = TestApp::start();
    let request = app.request(Method::POST, "/").header("content-type", "multipart/form-data; boundary=b");
    request.body(format!("--b\r\nX-Long: {}", "x".repeat(8 << 20))).reply().is(400, "headers are over 1 MiB");
}

#[test]
fn long_lists_and_texts_are_refused() {
    let app = TestApp::start();
    app.publish("/", &[WHEEL]);
    app.run(&format!("yank kern==1.0 --reason {}", "x".repeat(1001))).fails("over 1000 characters");
    app.run(&format!("yank {}", "kern==1.0 ".repeat(101))).fails("at most 100");
    app.run(&format!("matrix kern {}", "--expect cpu:cp311 ".repeat(101))).fails("at most 100");
    app.run(&format!("channel set main {}", "--reserve a ".repeat(101))).fails("at most 100");
    app.run(&format!("token create {} --role read", "n".repeat(101))).fails("up to 100");
    app.run(&format!("channel create {}", "n".repeat(65))).fails("up to 64");
    app.run("log --limit 10001").fails("up to 10000");
}

#[test]
fn stalled_clients_are_let_go() {
    let app = Setup::new().set("header-timeout", "1s").set("body-timeout", "1s").start();
    let wheel = Package::named(WHEEL).padded(30 << 20);
    app.upload("/", &wheel).ok();
    let stall = |request: String| {
        let mut stream = TcpStream::connect(app.address()).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    };
    let token = format!("authorization: Bearer {ADMIN}");
    let _in_headers = stall("GET /health HTTP/1.1\r\nx".to_owned());
    let _not_reading = stall(format!("GET {} HTTP/1.1\r\n{token}\r\n\r\n", wheel.path_in("main")));
    let in_body = stall(format!(
        "POST / HTTP/1.1\r\n{token}\r\ncontent-type: multipart/form-data; boundary=b\r\ncontent-length: 99\r\n\r\n--b"
    ));
    assert_has(
        &std::io::read_to_string(in_body).unwrap(),
        "408 Nothing came for 1s. Send it again, or raise body-timeout.",
    );
    eventually("only this connection is left", || app.get("/metrics").text().contains("wheelyard_connections 1\n"));
}

#[test]
fn a_silent_upload_gets_no_second_timeout_after_its_408() {
    let app = Setup::new().set("body-timeout", "3s").start();
    let mut stream = TcpStream::connect(app.address()).unwrap();
    let form = "content-type: multipart/form-data; boundary=b\r\ncontent-length: 99";
    write!(stream, "POST / HTTP/1.1\r\nauthorization: Bearer {ADMIN}\r\n{form}\r\n\r\n--b").unwrap();
    stream.peek(&mut [0]).unwrap();
    stream.set_read_timeout(Some(std::time::Duration::from_secs(2))).unwrap();
    assert_has(&std::io::read_to_string(stream).expect("the connection is closed"), "408");
}
