//! `wheelyard log`.

use std::collections::BTreeSet;

use crate::support::*;

#[test]
fn the_events_of_one_action_share_a_group() {
    let app = TestApp::start();
    app.cli("channel create stable");
    app.publish("/", &["kern-1.0.tar.gz", "kern-1.0-py3-none-any.whl"]);
    app.cli("promote kern==1.0 --from main --to stable");
    app.cli("yank kern==1.0");
    app.cli("yank kern==1.0 --channel stable");

    let log = app.json("log --project kern");
    let events: Vec<(i64, &str)> = (log.as_array().unwrap().iter().rev())
        .map(|event| {
            (
                event["group"].as_i64().expect("a group is a number"),
                event["action"].as_str().unwrap(),
            )
        })
        .collect();
    let groups: Vec<_> = events.chunk_by(|one, next| one.0 == next.0).collect();
    let actions: Vec<Vec<&str>> = groups
        .iter()
        .map(|group| group.iter().map(|event| event.1).collect())
        .collect();
    assert_eq!(
        actions,
        [
            &["publish"][..],
            &["publish"],
            &["promote"; 2],
            &["yank"; 2],
            &["yank"; 2]
        ]
    );
    let numbers: BTreeSet<i64> = events.iter().map(|event| event.0).collect();
    assert_eq!(
        numbers.len(),
        groups.len(),
        "a group's number was used again"
    );
}

#[test]
fn one_action_is_one_line_and_the_filters_choose_among_them() {
    let app = Setup::new().with_clock().start();
    app.cli("channel create stable");
    app.publish("/", &["kern-1.0.tar.gz", "kern-1.0-py3-none-any.whl"]);
    app.set_clock(3 * DAY);
    app.cli("promote kern==1.0 --from main --to stable");
    let token = app.token("ops --role maintain");
    app.command("yank kern==1.0")
        .env("WHEELYARD_TOKEN", token)
        .run()
        .ok();
    let actions = |flags: &str| -> String {
        let lines = app.cli(&format!("log --project kern {flags}"));
        lines
            .lines()
            .skip(1)
            .map(|line| line.split_whitespace().nth(4).unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    for (flags, expected) in [
        ("", "yank promote publish"),
        ("--files", "yank yank promote promote publish publish"),
        ("--channel stable", "promote"),
        ("--actor ops", "yank"),
        ("--action Publish,yank", "yank publish"),
        ("--since 1d", "yank promote"),
        ("--after 0 -n 2", "publish promote"),
    ] {
        assert_eq!(actions(flags), expected, "{flags}");
    }
    assert_has(&app.cli("log"), "kern 1.0: 2 files (from main)");
    app.run("log --action yonk").fails("yank");
}

#[test]
fn follow_prints_what_happens() {
    let app = TestApp::start();
    let output = std::fs::File::create(app.path("followed")).unwrap();
    let _follower = Stopper(
        app.command("log --follow --after 0 --action channel-create")
            .stdout(output)
            .spawn()
            .unwrap(),
    );
    let followed = || std::fs::read_to_string(app.path("followed")).unwrap();
    for name in ["first", "second"] {
        app.cli(&format!("channel create {name}"));
        eventually("it is printed", || followed().contains(name));
    }
    assert_eq!(followed().matches("first").count(), 1);
}
