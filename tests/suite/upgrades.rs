//! What an earlier release stored must open in this one, and releases that meet on one database must not harm it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::support::*;

/// They matter only to the servers that are running, so a backup leaves them out.
const TRANSIENT_TABLES: [&str; 8] = [
    "checks",
    "wheel_facts",
    "loose_objects",
    "sessions",
    "logins",
    "leases",
    "drops",
    "cached_objects",
];

fn assert_carries_on(site: &Site) {
    // A server that read the watched files again would find these bytes broken, and say so in `drops`.
    for path in files_below(&site.path("watched")) {
        let before = path.metadata().unwrap();
        fs::write(&path, vec![b'x'; before.len() as usize]).unwrap();
        File::open(&path)
            .unwrap()
            .set_modified(before.modified().unwrap())
            .unwrap();
    }
    let app = site.start_and_check();
    let last_event = app.json("log")[0]["serial"].clone();

    let wheel = Package::named("kern-3.0-cp311-cp311-linux_x86_64.whl");
    app.upload("/main/cu118/", &wheel).ok();
    assert!(app.listed("/main/cu118/kern/").contains(&wheel.filename));
    app.get(&wheel.path_in("main")).has_bytes(&wheel.bytes());
    app.upload("/", &Package::named("kern-0.1-py3-none-any.whl"))
        .is(400, "was deleted");
    app.cli("undelete kern==0.4");

    // The fixtures name their watched folder through /proc.
    if cfg!(target_os = "linux") {
        // It takes two scans to withdraw a file, so after that the other has had its chance to be read or withdrawn.
        fs::remove_file(app.path("watched/shelved-1.0-py3-none-any.whl")).unwrap();
        eventually("the removed file is withdrawn", || {
            app.listed("/shelf/cu118/shelved/").len() == 1
        });
        let (log, drops) = (app.json("log"), app.json("drops"));
        let events = log
            .as_array()
            .unwrap()
            .iter()
            .take_while(|event| event["serial"] != last_event);
        let actions: Vec<&Value> = events.map(|event| &event["action"]).collect();
        assert_eq!(actions, ["withdraw", "undelete", "publish"]);
        assert!(
            drops
                .as_array()
                .unwrap()
                .iter()
                .all(|file| file["state"] == "published"),
            "{drops}"
        );
    }
    app.cli("verify --deep");
}

#[test]
fn an_old_data_folder_opens() {
    for fixture in Fixture::all() {
        assert_carries_on(&fixture.data_folder());
    }
}

#[test]
fn an_old_postgresql_database_opens() {
    for fixture in Fixture::all() {
        assert_carries_on(&need!(fixture.postgres()));
    }
}

#[test]
fn a_stored_absence_of_an_upstreams_project_migrates() {
    let site = Fixture::all().pop().unwrap().live();
    let empty = if site.database_url().starts_with("sqlite") {
        "x''"
    } else {
        "''"
    };
    let absence = format!(
        "INSERT INTO upstream_pages (url, source, project, fetched_at, links, was_served) VALUES ('u', 's', 'nosuch', 1, {empty}, 0)"
    );
    sql(&site.database_url(), &absence);
    site.start().get("/ready").ok();
}

#[test]
fn verify_names_a_lost_file_of_a_database_that_is_not_migrated() {
    for fixture in Fixture::all() {
        let site = fixture.data_folder();
        files_below(&site.path("data/storage/blobs"))
            .iter()
            .for_each(|path| std::fs::remove_file(path).unwrap());
        site.run("verify").fails("missing").fails(".whl");
    }
}

#[test]
fn an_old_backup_restores() {
    for fixture in Fixture::all() {
        let site = fixture.backup();
        site.run("restore backup").ok();
        assert_carries_on(&site);
    }
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn the_fixtures_still_open_in_ten_years() {
    for fixture in Fixture::all() {
        let mut site = fixture.live().days_later(3653);
        site.setup = site.setup.set("job-interval", "100ms");
        let app = site.start();
        eventually("collection has run", || {
            crate::background::collections(&app) > 0
        });
        drop(app);
        site.start_and_check();
    }
}

#[test]
fn a_released_migration_is_never_edited() {
    let line = |path: &PathBuf| {
        format!(
            "{}  {}\n",
            sha256(&fs::read(path).unwrap()),
            path.file_name().unwrap().display()
        )
    };
    for fixture in Fixture::all() {
        assert_eq!(
            migrations()[..fixture.format]
                .iter()
                .map(line)
                .collect::<String>(),
            fs::read_to_string(fixture.folder.join("migrations.sha256")).unwrap(),
            "databases have run these already: put the change in a new migration"
        );
    }
}

fn format_of_backup(folder: &Path) -> Value {
    serde_json::from_slice::<Value>(&fs::read(folder.join("backup.json")).unwrap()).unwrap()["format"].take()
}

#[test]
fn backup_and_verify_leave_an_older_database_as_it_is() {
    for fixture in Fixture::outdated() {
        let site = fixture.live();
        let before = contents(&site.database_url());
        site.run("verify --deep").ok();
        site.run("backup copy").ok();
        sql(
            &site.database_url(),
            "DELETE FROM facts WHERE name = 'last-backup'",
        );
        assert_eq!(contents(&site.database_url()), before);
        assert_eq!(format_of_backup(&site.path("copy")), fixture.format);

        let target = site.elsewhere();
        target
            .run(&format!("restore {}", site.path("copy").display()))
            .ok();
        target.start_and_check();
        assert_eq!(format_of(&target.database_url()), migrations().len());
    }
}

#[test]
fn reset_admin_token_leaves_an_older_database_in_its_format() {
    for fixture in Fixture::outdated() {
        let site = fixture.live();
        let before = schema(&site.database_url());
        site.run("reset-admin-token").ok();
        assert_eq!(format_of(&site.database_url()), fixture.format);
        assert_eq!(schema(&site.database_url()), before);

        let (app, token) = (
            site.start(),
            fs::read_to_string(site.path("data/admin.token")).unwrap(),
        );
        app.get_as("", token.trim(), "/api/v1/log")
            .is(200, "reset-admin-token");
        app.get("/simple/").is(401, "");
    }
}

/// Where a migration can be killed. Format 9 brought release keys, so only older data is sure to have them derived.
fn migration_steps(fixture: &Fixture) -> &'static [&'static str] {
    if fixture.format < 9 {
        &["migration-applied", "migration-derived"]
    } else {
        &["migration-applied"]
    }
}

fn assert_dies_at(step: &str, mut command: Command) {
    let mut process = Stopper(
        command
            .env("WHEELYARD_CRASH_AT", step)
            .stdout(Stdio::null())
            .spawn()
            .unwrap(),
    );
    eventually(&format!("it died at {step}"), || {
        process.0.try_wait().unwrap().is_some()
    });
    assert_eq!(process.0.wait().unwrap().signal(), Some(9), "{step}");
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn a_migration_that_is_killed_leaves_the_old_data_whole() {
    for fixture in Fixture::outdated() {
        let site = fixture.live();
        let database = site.database_url();
        let before = (schema(&database), contents(&database));
        for step in migration_steps(&fixture) {
            assert_dies_at(step, site.command("serve"));
            assert_eq!(format_of(&database), fixture.format, "{step}");
            assert_eq!((schema(&database), contents(&database)), before, "{step}");
        }
        site.start_and_check();
        assert_eq!(format_of(&database), migrations().len());
    }
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn a_restore_that_is_killed_as_it_migrates_can_be_run_again() {
    for fixture in Fixture::outdated() {
        for step in migration_steps(&fixture) {
            let site = fixture.backup();
            assert_dies_at(step, site.command("restore backup"));
            site.run("restore backup").ok();
            site.start_and_check();
        }
    }
}

#[test]
fn a_server_stops_serving_once_its_database_is_migrated_past_it() {
    let (app, wheel) = (
        TestApp::start(),
        Package::named("kern-1.0-py3-none-any.whl"),
    );
    app.upload("/", &wheel).ok();
    let paths = [
        "/simple/kern/",
        &wheel.path_in("main"),
        "/api/v1/channels",
        "/ready",
    ];
    for path in paths {
        app.get(path).ok();
    }

    let (database, next) = (
        app.database_url(),
        Package::named("kern-2.0-py3-none-any.whl"),
    );
    sql(&database, "INSERT INTO migrations (version) VALUES (99)");
    // A write does not wait for the server to notice in its own time.
    app.upload("/", &next).is(503, "newer Wheelyard");
    for path in paths {
        eventually(&format!("{path} is refused"), || {
            app.get(path).status == 503
        });
        app.get(path).is(503, "newer Wheelyard");
    }
    app.upload("/", &next).is(503, "newer Wheelyard");
    eventually("the log says why", || app.log().contains("newer Wheelyard"));
    assert_eq!(
        select(&database, "SELECT filename FROM entries"),
        [wheel.filename]
    );
}

#[test]
fn variants_are_derived_again_when_the_filename_parser_has_changed() {
    let app = TestApp::start();
    app.publish(
        "/",
        &[
            "labelled-1.0+cu118-py3-none-any.whl",
            "other-1.0+cu128-py3-none-any.whl",
            "plain-1.0.tar.gz",
        ],
    );
    app.publish("/main/cu118/", &["placed-1.0-cp311-cp311-linux_x86_64.whl"]);
    let projects = |app: &TestApp| -> Vec<Value> {
        let page = app.json_page("/main/cu118/simple/").json();
        page["projects"]
            .as_array()
            .unwrap()
            .iter()
            .map(|project| project["name"].clone())
            .collect()
    };
    assert_eq!(projects(&app), ["labelled", "placed", "plain"]);

    let setup = app.kill();
    let database = setup.database_url();
    let parser = || {
        select(
            &database,
            "SELECT value FROM facts WHERE name = 'filename-parser'",
        )
    };
    let present_parser = parser();
    assert_eq!(present_parser.len(), 1);
    sql(
        &database,
        "UPDATE entries SET variant = CASE project WHEN 'other' THEN 'cu118' ELSE 'cu128' END",
    );
    sql(
        &database,
        "UPDATE facts SET value = '0' WHERE name = 'filename-parser'",
    );
    assert_eq!(
        projects(&setup.clone().start()),
        ["labelled", "placed", "plain"]
    );
    assert_eq!(parser(), present_parser);
}

#[test]
fn a_backup_holds_every_table_and_column() {
    // The newest fixture has a row in each table of its format, but for long_prunes, which would take hundreds of
    // files. A table that came later must be filled here too.
    let site = Fixture::all().pop().unwrap().live();
    let app = site.start();
    sql(
        &site.database_url(),
        "INSERT INTO long_prunes (channel_id, began_at, ended_at) VALUES (1, 1, 2)",
    );
    sql(
        &site.database_url(),
        "INSERT INTO reported_advisories VALUES (1, 'kern-1.tar.gz', 'MAL-1')",
    );
    sql(
        &site.database_url(),
        "INSERT INTO snapshot_downloads VALUES (1, 1, 'kern', 'key', 'source', 2)",
    );
    app.cli("block add evil");
    app.cli("machine set train --gpu h100");
    write(app.path("pins.txt"), "absent==1");
    app.run("check pins.txt --save trainer --python cp312")
        .fails("Saved as trainer");
    sql(
        &site.database_url(),
        "INSERT INTO environment_files VALUES ('trainer', 'key')",
    );
    drop(app);
    site.run("backup copy").ok();
    assert_eq!(format_of_backup(&site.path("copy")), migrations().len());

    let mut saved: BTreeMap<String, Vec<BTreeSet<String>>> = BTreeMap::new();
    for line in BufReader::new(GzDecoder::new(
        File::open(site.path("copy/rows.jsonl.gz")).unwrap(),
    ))
    .lines()
    {
        let line: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let columns = line["row"].as_object().unwrap().keys().cloned().collect();
        saved
            .entry(line["table"].as_str().unwrap().to_owned())
            .or_default()
            .push(columns);
    }
    // It is written once the backup is whole.
    sql(
        &site.database_url(),
        "DELETE FROM facts WHERE name = 'last-backup'",
    );
    let live_rows = contents(&site.database_url());
    for (table, columns) in schema(&site.database_url()) {
        if table == "migrations" || TRANSIENT_TABLES.contains(&table.as_str()) {
            continue;
        }
        let count = live_rows[&table].len();
        assert!(
            count > 0,
            "{table} is empty, so nothing shows that it is backed up: fill it, or list it as transient"
        );
        assert_eq!(
            saved.remove(&table).unwrap_or_default(),
            vec![columns; count],
            "the backup of {table}"
        );
    }
}

#[test]
fn a_channel_keeps_the_settings_that_a_newer_release_gave_it() {
    let app = TestApp::start();
    app.cli("channel create nightly --keep-last 3");
    let database = app.database_url();
    let settings = || -> Value {
        serde_json::from_str(
            &select(
                &database,
                "SELECT settings FROM channels WHERE name = 'nightly'",
            )[0],
        )
        .unwrap()
    };
    // The server is running, as an older replica would be.
    let mut newer = settings();
    newer["from_the_future"] = json!({ "gates": ["h100", 2] });
    sql(
        &database,
        &format!("UPDATE channels SET settings = '{newer}' WHERE name = 'nightly'"),
    );

    app.cli("channel set nightly --public --no-keep-last");
    let saved = settings();
    assert_eq!(saved["from_the_future"], newer["from_the_future"]);
    assert_eq!(
        (&saved["public"], &saved["keep_last"]),
        (&json!(true), &Value::Null)
    );
}
