//! The metrics to alert on, the rules for them, and checking a backup.

use std::path::Path;

use crate::support::*;

#[test]
fn the_metrics_follow_what_happens() {
    let app = TestApp::start();
    let wheel = Package::named("kern-1.0-py3-none-any.whl");
    let started = jiff::Timestamp::now().as_second().unsigned_abs();
    app.cli("channel create other");
    app.upload("/", &wheel).ok();
    app.token("soon --role read --expires 3d");
    let outsider = app.token("later --role read --expires 90d --channel other");
    assert_eq!(app.metric("last_backup_seconds"), 0);
    app.cli("backup copy");
    assert!(app.metric("last_backup_seconds") >= started);
    assert!(app.metric("channel_last_publish_seconds{channel=\"main\"}") >= started);
    assert_eq!(
        app.metric("channel_bytes{channel=\"main\"}"),
        wheel.bytes().len() as u64
    );
    assert_eq!(app.metric("tokens_expiring"), 1);
    assert!(app.metric("disk_free_bytes{folder=\"data\"}") > 0);
    assert!(
        !app.get_as("", &outsider, "/metrics")
            .ok()
            .text()
            .contains("\"main\"")
    );
}

#[test]
fn the_alerts_fire_when_they_should_and_name_only_real_metrics() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    for line in [
        "check rules --lint-fatal docker/alerts.yaml",
        "test rules tests/alerts.yaml",
    ] {
        clean_command(need!(tool("promtool")))
            .args(line.split(' '))
            .current_dir(root)
            .run()
            .ok();
    }
    let (app, upstream) = (TestApp::start(), Mock::new());
    upstream.set_down(true);
    app.publish("/", &["kern-1.0.tar.gz"]);
    app.cli(&format!("channel set main --upstream {}", upstream.url));
    app.get("/main/simple/numpy/");
    let (metrics, rules) = (
        app.get("/metrics").text(),
        std::fs::read_to_string(root.join("docker/alerts.yaml")).unwrap(),
    );
    let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for name in words.filter(|word| word.starts_with("wheelyard_")) {
        assert!(
            metrics
                .lines()
                .any(|line| line.split([' ', '{']).next() == Some(name)),
            "{name} is no metric"
        );
    }
}

#[test]
fn a_backup_is_checked_where_it_lies() {
    let app = TestApp::start();
    let wheel = Package::named("kern-1.0-py3-none-any.whl");
    app.upload("/", &wheel).ok();
    app.cli("backup copy");
    let verify = || {
        wheelyard()
            .args(["verify", "--backup", "copy"])
            .current_dir(app.path(""))
            .run()
    };
    verify().ok();
    let is_wheel = |path: &std::path::PathBuf| std::fs::read(path).unwrap() == wheel.bytes();
    let copy = files_below(&app.path("copy"))
        .into_iter()
        .find(is_wheel)
        .unwrap();
    std::fs::remove_file(&copy).unwrap();
    write(copy, vec![0; wheel.bytes().len()]);
    verify().fails(&wheel.filename);
    assert!(!app.path("wheelyard-data").exists());
}
