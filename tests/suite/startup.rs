//! Starting, configuring and stopping the server.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use reqwest::Method;
use rustix::process::Signal;

use crate::support::*;

#[test]
fn the_first_start_writes_a_private_admin_token_and_never_prints_it() {
    let app = Setup::new().set("admin-token", "").start();
    let file = app.path("data/admin.token");
    let token = std::fs::read_to_string(&file).unwrap().trim().to_owned();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_has(
        &app.banner,
        &format!("__token__:$READ@{}/main/simple/", app.address()),
    );
    app.get_as("any", &token, "/main/simple/").ok();
    assert_has(&app.cli("channel list"), "main");
    assert!(!app.banner.contains(&token) && !app.log().contains(&token));

    app.cli("reset-admin-token");
    eventually("the old token ended", || {
        app.get_as("any", &token, "/main/simple/").status == 401
    });
    assert_has(&app.cli("token list"), "admin");
}

#[test]
fn a_start_that_cannot_work_says_why() {
    let app = Setup::embedded().start();
    app.run("serve")
        .fails("Another server is using the data folder");
    Setup::embedded()
        .set("listen", app.address())
        .run("serve")
        .fails("is already in use");
    let blocked = write(app.path("file"), "").join("data");
    Setup::embedded()
        .set("data", text(&blocked))
        .run("serve")
        .fails("Cannot write to the data folder");
    Setup::embedded()
        .set("admin-token", "short")
        .run("serve")
        .fails("under 32 characters");
    Setup::embedded()
        .set("database", "mysql://u:hunter2@h/d")
        .run("serve")
        .fails("must be postgres://");
    Setup::embedded()
        .set("downloads", "redirect")
        .run("serve")
        .fails("needs a bucket");
    Setup::embedded()
        .set("public-url", "https://h.example/main")
        .run("serve")
        .fails("which is a channel");
    Setup::embedded().run("list").fails("No server is running");
    Setup::embedded().run("verify").fails("No server has used");
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let setup = Setup::new();
    let file = write(
        setup.path("settings.toml"),
        "public-url = 'https://file.example'\nopen-metrics = true\n",
    );
    let served_at = |setup: Setup, flags: &str| {
        let command = setup.command(&format!("serve --config {} {flags}", text(&file)));
        let app = setup.start_with(command);
        app.anonymous(Method::GET, "/metrics").reply().ok();
        app.banner
            .lines()
            .next()
            .unwrap()
            .rsplit(' ')
            .next()
            .unwrap()
            .to_owned()
    };
    assert_eq!(served_at(setup.clone(), ""), "https://file.example");
    let setup = setup.set("public-url", "https://variable.example");
    assert_eq!(served_at(setup.clone(), ""), "https://variable.example");
    assert_eq!(
        served_at(setup, "--public-url https://flag.example"),
        "https://flag.example"
    );
}

#[test]
fn the_settings_file_reads_as_people_save_it() {
    let clean = "# Ours\r\n\r\nPublic_URL = \"https://saved.example\"\r\nlog-format = 'JSON'\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for saved in [format!("\u{feff}{clean}").into_bytes(), utf16] {
        let setup = Setup::embedded();
        let file = write(setup.path("settings.toml"), saved);
        let app = setup.set("config", text(&file)).start();
        assert_has(&app.banner, "https://saved.example");
        let line: serde_json::Value =
            serde_json::from_str(app.log().lines().last().unwrap()).unwrap();
        assert_eq!(line["message"], "listening");
    }
}

#[test]
fn a_mistake_in_the_settings_file_is_named() {
    let setup = Setup::embedded();
    for (content, complaint) in [
        (
            "lisen = '127.0.0.1:0'",
            "'lisen' is not a setting. Did you mean 'listen'?",
        ),
        (
            "max-file-size = 'huge'",
            "'--max-file-size <SIZE>': write a size",
        ),
        (
            "\ndatabase = postgres://u:hunter2@h/d",
            "line 2 is not TOML",
        ),
        ("cache-size = ['1MiB', '2MiB']", "takes one value"),
    ] {
        write(setup.path("settings.toml"), content);
        assert!(
            !setup
                .run("serve --config settings.toml")
                .fails(complaint)
                .err
                .contains("hunter2")
        );
    }
}

#[test]
fn sigterm_lets_a_running_upload_finish() {
    let mut app = TestApp::start();
    let (package, mut stream) = (
        Package::named("kern-1.0-py3-none-any.whl"),
        TcpStream::connect(app.address()).unwrap(),
    );
    let bytes = package.bytes();
    let target = format!(
        "/api/v1/files?channel=main&filename={}&sha256={}",
        package.filename,
        sha256(&bytes)
    );
    write!(
        stream,
        "PUT {target} HTTP/1.1\r\nauthorization: Bearer {ADMIN}\r\nexpect: 100-continue\r\ncontent-length: {}\r\n\r\n",
        bytes.len()
    )
    .unwrap();
    stream
        .read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()])
        .unwrap();
    let _idle = TcpStream::connect(app.address()).unwrap();
    app.signal(Signal::TERM);
    eventually("it began to stop", || app.log().contains("stopping"));
    stream.write_all(&bytes).unwrap();
    assert_has(&std::io::read_to_string(stream).unwrap(), "200 OK");
    assert!(app.wait_for_exit().success());
    assert_eq!(app.kill().start().listed("/main/kern/"), [package.filename]);
}

#[test]
fn sigterm_waits_only_until_its_deadline() {
    let mut app = Setup::new()
        .set("shutdown-timeout", "100ms")
        .set("body-timeout", "1h")
        .start();
    let mut stream = TcpStream::connect(app.address()).unwrap();
    write!(stream, "POST /api/v1/prune HTTP/1.1\r\nauthorization: Bearer {ADMIN}\r\nexpect: 100-continue\r\ncontent-length: 9\r\n\r\n").unwrap();
    stream.read_exact(&mut [0; 12]).unwrap();
    app.signal(Signal::TERM);
    assert!(app.wait_for_exit().success());
    assert_has(&app.log(), "shutdown-timeout is over");
}

#[test]
fn health_is_open_and_metrics_need_a_token() {
    let app = TestApp::start();
    app.publish("/", &["kern-1.0.tar.gz"]);
    (0..2).for_each(|_| drop(app.get("/simple/kern/")));
    for (path, status) in [("/health", 200), ("/ready", 200), ("/metrics", 401)] {
        app.anonymous(Method::GET, path).reply().is(status, "");
    }
    let metrics = app.get("/metrics").ok().text();
    assert_has(
        &metrics,
        "wheelyard_requests_total{route=\"page\",status=\"2xx\"} 2\n",
    );
    assert_has(&metrics, "wheelyard_uploads_total{outcome=\"new\"} 1\n");
    assert_has(&metrics, "wheelyard_cache_hits_total 1\n");
    assert!(!metrics.contains("kern"));
}

#[test]
fn every_command_has_an_example_and_completions() {
    /// Gives the number of commands that it has checked.
    fn check(path: &str) -> usize {
        let help = wheelyard()
            .args(path.split_whitespace())
            .arg("--help")
            .run()
            .ok();
        assert_has(&help, "Example:\n  ");
        // The commands are listed between the usage and the options, under one heading or several.
        let (_, rest) = help.split_once("Usage:").unwrap();
        let sections = rest.split("\n\n").skip(1);
        let lists = sections.take_while(|section| {
            !section.starts_with("Options:")
                && !section.starts_with("Arguments:")
                && !section.starts_with("Example:")
        });
        let lines = lists
            .flat_map(|section| section.lines().skip(1))
            .filter(|line| !line.starts_with("   "));
        let names = lines
            .filter_map(|line| line.split_whitespace().next())
            .filter(|name| *name != "help");
        1 + names
            .map(|name| check(&format!("{path} {name}")))
            .sum::<usize>()
    }
    assert!(check("") > 60);
    assert_has(
        &wheelyard().args(["completions", "bash"]).run().ok(),
        "--skip-existing",
    );
}

#[test]
fn a_command_with_the_wrong_server_or_token_says_what_to_change() {
    let app = TestApp::start();
    Package::named("kern-1.0.tar.gz").save_in(app.path("dist"));
    let with = |name, value: &str| app.setup.clone().set(name, value);
    let over_tls = with("url", &app.url.replace("http:", "https:"))
        .run("publish dist")
        .fails("with http://");
    assert!(!over_tls.err.contains("retrying"));
    with("token", "")
        .run("token list")
        .fails("Set WHEELYARD_TOKEN");
    assert!(
        !with("token", "wrong")
            .run("list")
            .fails("is wrong")
            .err
            .contains("reset-admin-token")
    );
    app.run("channel set main").fails("Nothing is to be set");
    assert_has(
        &app.run("token create ci --role read --channel mian").err,
        "No channel matches mian",
    );
}

#[test]
fn a_tilde_in_the_settings_file_is_the_home_folder() {
    let setup = Setup::new();
    let config = write(
        setup.path("wheelyard.toml"),
        "drop = '~/in'\nwatch = ['absent']",
    );
    let home = setup.path("home");
    let app = setup
        .set("config", text(&config))
        .env("HOME", text(&home))
        .start();
    assert!(home.join("in").is_dir());
    assert_has(&app.log(), "the watched folder does not exist");
}
