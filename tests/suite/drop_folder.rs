//! Publishing by copying.

use std::fs::File;
use std::os::unix::fs::{FileExt, symlink};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::support::*;

const WHEEL: &str = "kern-1.0-cp311-cp311-linux_x86_64.whl";

fn wait_for_note(app: &TestApp, note: &str) {
    eventually(&format!("drops shows {note:?}"), || {
        app.cli("drops").contains(note)
    });
}

fn wait_until_taken(app: &TestApp, path: &Path) {
    eventually(&format!("{} was taken", path.display()), || {
        path.symlink_metadata().is_err()
    });
    assert!(!app.log().contains("ERROR"));
}

#[test]
fn what_lands_at_any_depth_is_published_and_removed() {
    let setup = Setup::new().set("scan-interval", "1h");
    let early = Package::named("tide-tables-1.2.tar.gz").save_in(setup.path("data/drop/main"));
    let app = setup.start();
    wait_until_taken(&app, &early);
    assert_eq!(app.listed("/simple/tide-tables/").len(), 1);
    app.cli("channel create nightly");
    let folder = app.path("data/drop/nightly");
    eventually("the channel has a folder", || folder.is_dir());
    let ignored = [
        ".hidden/a-1.tar.gz",
        ".kern-1.0.tar.gz.Xy12zA",
        "a-1.tar.gz.filepart",
        "a-1.tar.gz.asc",
        "a-1.tar.gz~",
        "SHA256SUMS",
    ];
    let ignored = ignored.map(|name| write(folder.join(name), "x"));
    let builds = [("all/cu92/cu118", "cu118"), ("cu121/linux", "cu121")].map(|(below, view)| {
        let wheel = Package::named(WHEEL).member("view", view);
        (wheel.save_in(folder.join(below)), wheel, view)
    });
    for (path, wheel, view) in &builds {
        wait_until_taken(&app, path);
        app.get(&app.links(&format!("/nightly/{view}/kern/"))[0])
            .has_bytes(&wheel.bytes());
    }
    wait_for_note(&app, "nightly/cu121/linux/kern");
    assert!(ignored.iter().all(|path| path.exists()) && !app.cli("drops").contains("a-1"));
}

#[test]
fn an_incomplete_file_waits_for_its_writer() {
    let app = TestApp::start();
    let wheel = Package::named(WHEEL).padded(3 << 20);
    let (bytes, path) = (wheel.bytes(), app.path("data/drop/main").join(WHEEL));
    // Its full size, with its index in place and a hole in the middle.
    let file = File::create(&path).unwrap();
    file.write_all_at(&bytes[2 << 20..], 2 << 20).unwrap();
    file.write_all_at(&bytes[..1 << 20], 0).unwrap();
    wait_for_note(&app, "It is incomplete");
    app.assert_no_project("/simple/kern/");

    let read = || {
        std::fs::read_to_string(format!("/proc/{}/io", app.process.id()))
            .ok()?
            .split_whitespace()
            .nth(1)?
            .parse::<u64>()
            .ok()
    };
    let before = read();
    for version in 1..=2 {
        wait_until_taken(
            &app,
            &Package::named(&format!("lib-{version}.tar.gz")).save_in(app.path("data/drop/main")),
        );
    }
    assert!(
        read()
            .zip(before)
            .is_none_or(|(now, before)| now - before < 2 << 20),
        "it was read again"
    );
    file.write_all_at(&bytes[1 << 20..2 << 20], 1 << 20)
        .unwrap();
    wait_until_taken(&app, &path);
    app.get(&wheel.path_in("main")).has_bytes(&bytes);
}

#[test]
fn what_is_refused_is_set_aside_with_its_reason() {
    let app = Setup::new().set("drop-patience", "1s").start();
    let folder = app.path("data/drop/main");
    app.cli("channel set main --on-conflict skip");
    app.publish("/", &["taken-1.0.tar.gz"]);
    let outside = Package::named("secret-1.0.tar.gz").save_in(app.path("outside"));
    symlink(&outside, folder.join("secret-1.0.tar.gz")).unwrap();
    symlink(app.path("outside"), folder.join("linked")).unwrap();
    write(folder.join(WHEEL), &Package::named(WHEEL).bytes()[..100]);
    Package::named("taken-1.0.tar.gz")
        .rebuilt(2)
        .save_in(&folder);
    Package::named("kern-1.0+cu128-py3-none-any.whl").save_in(folder.join("cu118"));
    write(folder.join("old-1.0.egg"), "");
    for (name, reason) in [
        ("secret-1.0.tar.gz", "is a link"),
        ("linked", "is a link"),
        (WHEEL, "the drop-patience"),
        ("taken-1.0.tar.gz", "It was skipped"),
        (
            "cu118/kern-1.0+cu128-py3-none-any.whl",
            "built for cu128, not cu118",
        ),
        ("old-1.0.egg", "old-1.0.egg"),
    ] {
        wait_for_note(&app, &format!("main/.rejected/{name}"));
        assert!(
            folder
                .join(".rejected")
                .join(name)
                .symlink_metadata()
                .is_ok()
        );
        assert_has(
            &std::fs::read_to_string(folder.join(format!(".rejected/{name}.reason.txt"))).unwrap(),
            reason,
        );
    }
    wait_until_taken(&app, &write(folder.join("old-1.0.egg"), "again"));
    assert!(folder.join(".rejected/old-1.0.egg.2").exists() && outside.exists());
    app.assert_no_project("/simple/secret/");
}

#[test]
fn nothing_is_written_through_a_link() {
    let app = TestApp::start();
    std::fs::create_dir(app.path("outside")).unwrap();
    symlink(app.path("outside"), app.path("data/drop/main/.rejected")).unwrap();
    let refused = write(app.path("data/drop/main/old-1.0.egg"), "");
    wait_for_note(&app, "cannot be moved to .rejected");
    assert!(refused.exists() && files_below(&app.path("outside")).is_empty());
}

#[test]
fn a_file_outside_any_channel_stays_until_it_has_one() {
    let setup = Setup::new().set("scan-interval", "200ms");
    let drop = setup.path("incoming");
    let app = setup.set("drop", text(&drop)).start();
    let [loose, early] =
        ["", "nightly"].map(|below| Package::named(WHEEL).save_in(drop.join(below)));
    eventually("both wait", || {
        app.log()
            .matches(&format!(
                "Move it into one, such as {}/main/",
                drop.display()
            ))
            .count()
            == 2
    });
    app.cli("channel create nightly");
    wait_until_taken(&app, &early);
    assert!(loose.exists());
}

/// Runs `copy` while a client downloads all that is listed, and then waits until all of `wheels` are.
pub fn while_downloading(
    app: &TestApp,
    wheels: &[Package],
    copy: impl FnOnce() + std::marker::Send,
) {
    let is_copied = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let copying = scope.spawn(|| (copy(), is_copied.store(true, SeqCst)));
        eventually("every file is listed", || {
            let links = if app.listed_or_not_found("/simple/kern/").is_empty() {
                Vec::new()
            } else {
                app.links("/simple/kern/")
            };
            for link in &links {
                let wheel = wheels
                    .iter()
                    .find(|wheel| link.ends_with(&wheel.filename))
                    .unwrap();
                app.get(link).has_bytes(&wheel.bytes());
            }
            copying.is_finished() && (links.len() == wheels.len() || !is_copied.load(SeqCst))
        });
    });
    assert!(!app.cli("drops").contains("refused"));
}

pub fn built(app: &TestApp, count: usize) -> Vec<Package> {
    let wheels: Vec<Package> = (0..count)
        .map(|number| Package::named(&format!("kern-{number}-py3-none-any.whl")).padded(1 << 20))
        .collect();
    (0..count).for_each(|number| drop(wheels[number].save_in(app.path(format!("dist/{number}")))));
    wheels
}

#[test]
fn rsync_never_shows_a_torn_file() {
    let (rsync, app) = (need!(tool("rsync")), TestApp::start());
    let (wheels, target) = (built(&app, 4), app.path("data/drop/main"));
    let copy = |flags: &str, number: usize| {
        let mut command = clean_command(&rsync);
        command
            .args(flags.split(' '))
            .arg(app.path(format!("dist/{number}/")))
            .arg(&target);
        command
    };
    while_downloading(&app, &wheels, || {
        copy("-a", 0).run().ok();
        copy("-a --inplace --bwlimit=500", 1).run().ok();
        for (number, flags) in [(2, "-a --inplace"), (3, "-a --inplace --preallocate")] {
            let mut slow = Stopper(
                copy(&format!("{flags} --bwlimit=50"), number)
                    .stderr(std::process::Stdio::null())
                    .spawn()
                    .unwrap(),
            );
            eventually("a part has come", || {
                target
                    .join(&wheels[number].filename)
                    .metadata()
                    .is_ok_and(|part| part.len() > 0)
            });
            rustix::process::kill_process(
                rustix::process::Pid::from_child(&slow.0),
                rustix::process::Signal::TERM,
            )
            .unwrap();
            slow.0.wait().unwrap();
            eventually("the part was read", || {
                app.cli("drops").lines().any(|line| {
                    line.contains(&wheels[number].filename) && line.contains("incomplete")
                })
            });
            copy(flags, number).run().ok();
        }
    });
}

#[test]
fn the_newer_of_two_waiting_files_replaces_the_older() {
    let app = TestApp::start();
    app.cli("channel set main --on-conflict replace");
    let (setup, old, new) = (
        app.kill(),
        Package::named(WHEEL).padded(8 << 20),
        Package::named(WHEEL),
    );
    let paths = [(&old, "z"), (&new, "a")]
        .map(|(wheel, at)| wheel.save_in(setup.path("data/drop/main").join(at)));
    File::open(&paths[0])
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH)
        .unwrap();
    let app = setup.start();
    paths.iter().for_each(|path| wait_until_taken(&app, path));
    app.get(&app.links("/simple/kern/")[0])
        .has_bytes(&new.bytes());
}
