//! More clients at once than there is room for. `benches/run fleet` measures the same at full size.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Barrier};

use reqwest::Method;

use crate::support::*;

/// It has room for 320 connections, and for requests under TLS on 170 of them.
fn small() -> Setup {
    Setup::new().set("work-memory", "16MiB")
}

fn send(app: &TestApp, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(app.url.rsplit('/').next().unwrap()).unwrap();
    stream.write_all(bytes).unwrap();
    stream
}

#[test]
fn more_tls_downloads_than_there_is_room_for_all_arrive() {
    let setup = small();
    let wheel = Package::pure("kern-1").padded(400_000);
    let plain = setup.start();
    plain.upload("/", &wheel).ok();
    let setup = plain.kill();
    let client = trusting(&certify(&setup, "authority"));
    let app = with_tls(setup).start();
    let bytes = wheel.bytes();
    let url = format!("{}{}", app.url, wheel.path_in("main"));
    all_at_once(400, |_| {
        client
            .get(&url)
            .bearer_auth(ADMIN)
            .reply()
            .has_bytes(&bytes)
    });

    // The start of a handshake, from more than there is room for.
    let _stalled: Vec<TcpStream> = (0..400)
        .map(|_| send(&app, &[0x16, 3, 1, 2, 0, 1]))
        .collect();
    eventually("they wait", || app.log().contains("clients wait"));
    let newcomer = trusting(&app.path("authority"));
    newcomer
        .get(&url)
        .bearer_auth(ADMIN)
        .reply()
        .has_bytes(&bytes);
}

#[test]
fn those_who_stall_must_leave_and_a_slow_download_may_stay() {
    let app = small().start();
    let wheel = Package::pure("kern-1").padded(20 << 20);
    app.upload("/", &wheel).ok();
    let head = format!(
        "GET {} HTTP/1.1\r\nauthorization: Bearer {ADMIN}\r\nconnection: close\r\n\r\n",
        wheel.path_in("main")
    );
    let mut slow = send(&app, head.as_bytes());
    let mut stalled: Vec<TcpStream> = (0..400)
        .map(|_| send(&app, b"GET /main/simple/ HTTP/1.1\r\nhost"))
        .collect();

    let mut newcomer = send(&app, b"GET /main/ HTTP/1.1\r\nconnection: close\r\n\r\n");
    let mut answer = String::new();
    newcomer.read_to_string(&mut answer).unwrap();
    assert_has(&answer, "401");
    assert_eq!(stalled[0].read(&mut [0]).unwrap_or(0), 0);
    assert!(app.metric("connection_waits_total") > 0);
    assert_has(&app.log(), "clients wait");

    let mut received = Vec::new();
    slow.read_to_end(&mut received).unwrap();
    assert!(received.ends_with(&wheel.bytes()));
}

#[test]
fn a_probe_does_not_wait_behind_downloads() {
    let app = small().start();
    let wheel = Package::pure("kern-1").padded(20 << 20);
    app.upload("/", &wheel).ok();
    let head = format!(
        "GET {} HTTP/1.1\r\nauthorization: Bearer {ADMIN}\r\n\r\n",
        wheel.path_in("main")
    );
    let _unread: Vec<TcpStream> = (0..330).map(|_| send(&app, head.as_bytes())).collect();
    eventually("some wait", || app.metric("connections_waiting") > 0);
    app.anonymous(Method::GET, "/ready/reads").reply().ok();
    assert!(app.metric("connections_waiting") > 0);
}

#[test]
fn five_hundred_first_downloads_fetch_each_file_once() {
    let (app, mock) = (TestApp::start(), Mock::new());
    let wheels: Vec<Package> = (0..50)
        .map(|number| Package::pure(&format!("kern-{number}")).padded(200_000))
        .collect();
    offer(&mock, "", "kern", &wheels.iter().collect::<Vec<_>>());
    app.cli(&format!("channel set main --upstream {}", mock.url));
    let links = app.links("/simple/kern/");
    let bytes: Vec<Vec<u8>> = wheels.iter().map(Package::bytes).collect();
    all_at_once(500, |number| {
        app.get(&links[number % 50]).has_bytes(&bytes[number % 50])
    });
    assert_eq!(mock.requests(".whl").len(), 50);
}

#[test]
fn more_follow_one_fetch_than_could_each_have_a_buffer() {
    let (mock, halfway) = (Mock::new(), Arc::new(Barrier::new(2)));
    let wheel = Package::pure("kern-1").padded(1 << 20);
    let bytes = wheel.bytes();
    offer(&mock, "", "kern", &[&wheel]);
    mock.on(
        &format!("/{}", wheel.filename),
        Answer::of(bytes.clone()).pausing_at(halfway.clone()),
    );
    let app = pulling_from(small(), &mock.url);
    let link = app.links("/simple/kern/").remove(0);
    let begun: Vec<_> = (0..60)
        .map(|_| app.request(Method::GET, &link).send().unwrap())
        .collect();
    halfway.wait();
    for download in begun {
        assert!(download.bytes().unwrap() == bytes);
    }
}
