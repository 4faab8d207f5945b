//! Watched folders, and all else that a pypiserver user relies on.

use std::fs::{File, remove_file, rename};
use std::time::{Duration, SystemTime};

use reqwest::Method;
use reqwest::blocking::multipart::Form;

use crate::support::*;

fn watching() -> Setup {
    let setup = Setup::new().set("scan-interval", "100ms");
    let folder = setup.path("packages");
    std::fs::create_dir(&folder).unwrap();
    setup.set("watch", text(&folder))
}

fn wait_for(app: &TestApp, expected: &[&str]) {
    eventually(&format!("the page lists {expected:?}"), || {
        app.listed_or_not_found("/simple/kern/") == expected
    });
}

#[test]
fn a_watched_folder_is_followed_and_never_written_to() {
    let setup = watching();
    let [one, two] = ["kern-1.tar.gz", "kern-2.tar.gz"]
        .map(|name| Package::named(name).save_in(setup.path("packages/deep/er")));
    let modified = SystemTime::UNIX_EPOCH + Duration::from_secs(1_600_000_000);
    File::open(&one).unwrap().set_modified(modified).unwrap();
    write(setup.path("packages/old-1.0.egg"), "");
    let before = files_below(&setup.path("packages"));
    let app = setup.start();
    wait_for(&app, &["kern-1.tar.gz", "kern-2.tar.gz"]);
    assert_eq!(
        app.json_page("/simple/kern/").json()["files"][0]["upload-time"],
        "2020-09-13T12:26:40.000000Z"
    );
    eventually("the egg is reported", || {
        app.cli("drops").contains("refused")
    });
    assert_eq!(files_below(&app.path("packages")), before);

    rename(&two, app.path("away")).unwrap();
    wait_for(&app, &["kern-1.tar.gz"]);
    rename(app.path("away"), &two).unwrap();
    wait_for(&app, &["kern-1.tar.gz", "kern-2.tar.gz"]);
    eventually("both are recorded", || {
        app.cli("drops").matches("published").count() == 2
    });

    // Other bytes of the same size and time would be refused, if they were read.
    let setup = app.kill();
    write(&one, vec![0; one.metadata().unwrap().len() as usize]);
    File::open(&one).unwrap().set_modified(modified).unwrap();
    Package::named("kern-3.tar.gz").save_in(setup.path("packages"));
    let app = setup.start();
    eventually("the new file is recorded", || {
        app.cli("drops").matches("published").count() == 3
    });
    assert!(!app.cli("drops").contains("waiting"));
}

#[test]
fn a_vanished_or_empty_mount_unlists_nothing() {
    let setup = watching();
    Package::named("kern-1.tar.gz").save_in(setup.path("packages"));
    let app = setup.start();
    wait_for(&app, &["kern-1.tar.gz"]);
    rename(app.path("packages"), app.path("unmounted")).unwrap();
    eventually("the loss is reported", || {
        app.cli("drops").contains("Check that it is mounted")
    });
    std::fs::create_dir(app.path("packages")).unwrap();
    eventually("the empty folder was scanned", || {
        !app.cli("drops").contains("mounted")
    });
    rename(app.path("unmounted"), app.path("packages")).unwrap();
    // The new folder has no watcher, so only a scan can find this.
    Package::named("kern-2.tar.gz").save_in(app.path("packages"));
    wait_for(&app, &["kern-1.tar.gz", "kern-2.tar.gz"]);
    assert!(!app.cli("log").contains("withdraw"));
}

#[test]
fn a_changed_file_follows_the_policy() {
    let app = watching().start();
    let [first, second] = [1, 2].map(|number| Package::named("kern-1.tar.gz").rebuilt(number));
    let path = first.save_in(app.path("packages"));
    Package::named("lib-1.tar.gz").save_in(app.path("packages"));
    wait_for(&app, &["kern-1.tar.gz"]);
    second.save_in(app.path("packages"));
    eventually("it is refused", || {
        app.cli("drops").contains("File already exists")
    });
    app.get(&app.links("/simple/kern/")[0])
        .has_bytes(&first.bytes());
    app.cli("channel set main --on-conflict replace");
    eventually("it is replaced", || {
        app.links("/simple/kern/") == [second.path_in("main")]
    });
    remove_file(path).unwrap();
    eventually("the project is gone", || {
        app.json_page("/simple/kern/").status == 404
    });
}

#[test]
fn pypiservers_urls_and_removal_work() {
    let app = TestApp::start();
    app.cli("channel set main --public");
    let [plain, placed] = [1, 2]
        .map(|number| Package::named("kern-1.0+x-cp311-cp311-linux_x86_64.whl").rebuilt(number));
    app.upload("/", &plain).ok();
    app.upload("/main/cu118/", &placed).ok();
    let get = |path: &str| app.anonymous(Method::GET, path).reply();
    get("/packages/").is(200, "href=\"../main/+files/");
    get(&format!("/packages/team/old/{}", plain.filename)).has_bytes(&plain.bytes());
    get(&format!(
        "/packages/cu118/{}",
        plain.filename.replace('+', "%2B")
    ))
    .has_bytes(&placed.bytes());

    let remove = |token: &str| {
        let form = Form::new()
            .text(":action", "remove_pkg")
            .text("name", "Kern")
            .text("version", "1.0");
        app.anonymous(Method::POST, "/")
            .bearer_auth(token)
            .multipart(form)
            .reply()
    };
    remove(&app.token("ci --role publish")).is(403, "this needs maintain");
    remove(ADMIN).is(200, "Deleted 2 files");
    get(&format!("/packages/{}", plain.filename)).is(404, "");
}

#[test]
fn all_seven_htpasswd_kinds_log_in_and_move_to_argon2id() {
    let (htpasswd, app) = (need!(tool("htpasswd")), TestApp::start());
    let kinds = ["m", "B", "s", "2", "5", "d", "p"];
    let password = |kind: &str| {
        if kind == "d" {
            "pa$s w0d"
        } else {
            "a l\u{f6}ng pa$sword: of many bytes"
        }
    };
    let mut lines = kinds
        .map(|kind| {
            clean_command(&htpasswd)
                .args([
                    &format!("-nb{kind}"),
                    &format!("user-{kind}"),
                    password(kind),
                ])
                .run()
                .ok()
                .trim()
                .to_owned()
        })
        .to_vec();
    lines.insert(2, "cut:$apr1$abcdefgh$short".to_owned());
    write(
        app.path("users"),
        format!("\u{feff}# Ours\r\n\r\n{}\r\n", lines.join("\r\n")),
    );
    let imported = app.run("user import users --role publish");
    assert_has(
        &imported.err,
        "Skipped line 5: The hash of cut is cut short",
    );
    assert_has(&imported.err, "Imported 7 users");
    assert_eq!(app.cli("user list").matches("argon2id").count(), 1);
    for kind in kinds {
        app.get_as(&format!("user-{kind}"), "wrong", "/simple/")
            .is(401, "");
        (0..2).for_each(|_| {
            drop(
                app.get_as(&format!("user-{kind}"), password(kind), "/simple/")
                    .ok(),
            )
        });
    }
    assert_eq!(app.cli("user list").matches("argon2id").count(), 7);
}

#[test]
fn a_watched_file_that_is_also_sent_stays_when_it_leaves_the_folder() {
    let setup = watching();
    let names = [
        "kern-1.tar.gz",
        "kern-2.tar.gz",
        "kern-3.tar.gz",
        "kern-4.tar.gz",
        "kern-5.tar.gz",
    ];
    let paths = names.map(|name| Package::named(name).save_in(setup.path("packages")));
    let app = setup.start();
    wait_for(&app, &names);
    app.publish("/", &names[..1]);
    app.cli("publish packages/kern-2.tar.gz");
    let dropped = Package::named(names[2]).save_in(app.path("data/drop/main"));
    eventually("the dropped copy is taken", || !dropped.exists());
    paths[..4]
        .iter()
        .for_each(|path| remove_file(path).unwrap());
    wait_for(&app, &[names[0], names[1], names[2], names[4]]);
    // All four left together, so the rest would be unlisted before the folder is scanned again.
    Package::named("kern-6.tar.gz").save_in(app.path("packages"));
    wait_for(
        &app,
        &[names[0], names[1], names[2], names[4], "kern-6.tar.gz"],
    );
}

#[test]
fn a_purged_watched_file_does_not_stand_for_the_next_entry() {
    let setup = watching();
    let purged = Package::named("kern-1.tar.gz").save_in(setup.path("packages"));
    let app = setup.start();
    eventually("it is recorded", || app.cli("drops").contains("published"));
    app.cli("delete kern==1 --purge --yes");
    let next = Package::named("kern-2.tar.gz").save_in(app.path("packages"));
    wait_for(&app, &["kern-2.tar.gz"]);
    rename(
        Package::named("other-1.tar.gz").save_in(app.path("away")),
        purged,
    )
    .unwrap();
    eventually("it is refused", || app.cli("drops").contains("refused"));
    Package::named("kern-3.tar.gz").save_in(app.path("packages"));
    remove_file(next).unwrap();
    wait_for(&app, &["kern-3.tar.gz"]);
}
