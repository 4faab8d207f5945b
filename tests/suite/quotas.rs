//! A channel's quota.

use std::io::{Read, Write};

use crate::support::*;

fn megabyte(name: &str) -> Package {
    Package::pure(name).padded(1 << 20)
}

#[test]
fn what_would_pass_it_is_refused_by_every_way_in() {
    let app = TestApp::start();
    app.cli("channel create team --quota 2.5MiB");
    assert_eq!(app.json("channel list")[1]["quota"], "2560KiB");
    let builds: Vec<Package> = (0..10)
        .map(|number| megabyte(&format!("kern-{number}")))
        .collect();
    all_at_once(10, |number| drop(app.upload("/team/", &builds[number])));
    let listed = app.listed("/team/simple/kern/");
    assert_eq!(listed.len(), 2);

    let more = megabyte("more-1");
    app.upload("/team/", &more)
        .is(413, "team has a quota of 2.5 MiB and lists 2 MiB");
    app.run(&format!(
        "publish {} --to team",
        text(&more.save_in(app.path("dist")))
    ))
    .fails("Delete or prune");
    app.upload("/", &more).ok();
    app.run("promote more==1 --from main --to team")
        .fails("has a quota");
    // A job that is run again sends the same files.
    let again = builds.iter().find(|build| build.filename == listed[0]);
    app.upload("/team/", again.unwrap()).ok();

    app.cli(&format!("delete {} --channel team --yes", listed[0]));
    app.cli("promote more==1 --from main --to team");
    let lead = app.token("lead --role admin --channel team");
    app.run_as(&lead, "channel set team --no-quota")
        .fails("Only an admin of every channel");
    app.run_as(&lead, "channel set team --keep-last 3").ok();
}

#[test]
fn the_refusal_comes_before_the_bytes() {
    let app = TestApp::start();
    app.cli("channel set main --quota 1GiB");
    let part = "--b\r\nContent-Disposition: form-data; name=\"content\"; filename=\"kern-1-py3-none-any.whl\"\r\n\r\nPK";
    let head = format!(
        "POST / HTTP/1.1\r\nauthorization: Bearer {ADMIN}\r\ncontent-type: multipart/form-data; boundary=b\r\ncontent-length: {}\r\n\r\n",
        2_u64 << 30
    );
    let mut stream = std::net::TcpStream::connect(app.address()).unwrap();
    write!(stream, "{head}{part}").unwrap();
    let mut answer = [0; 200];
    stream.read_exact(&mut answer).unwrap();
    assert_has(
        &String::from_utf8_lossy(&answer),
        "413 main has a quota of 1 GiB",
    );
}
