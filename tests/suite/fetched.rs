//! Fetched files in the storage: kept ones, and replicas that share them.

use std::sync::{Arc, Barrier};

use reqwest::Method;

use crate::support::*;

fn wheel(project: &str, version: u8) -> Package {
    Package::named(&format!("{project}-{version}-py3-none-any.whl")).padded(200_000)
}

#[test]
fn a_kept_file_is_never_evicted_stays_listed_and_is_in_backups() {
    let (mock, wheels) = (
        Mock::new(),
        [1, 2, 3].map(|version| wheel("numpy", version)),
    );
    offer(&mock, "", "numpy", &wheels.each_ref());
    let app = pulling_from(Setup::new().set("upstream-cache-size", "300KiB"), &mock.url);
    let links = app.links("/simple/numpy/");
    app.run("pin numpy==1").fails("matches");
    (0..2).for_each(|at| app.get(&links[at]).has_bytes(&wheels[at].bytes()));
    assert_has(&app.cli("list numpy==1 --upstream"), "evicted");
    assert_eq!(app.cli("pin numpy==1").trim(), wheels[0].filename);
    assert_has(&app.cli("list numpy==1 --upstream"), "kept");
    app.get(&links[2]).has_bytes(&wheels[2].bytes());

    mock.on(&format!("/{}", wheels[0].filename), Answer::status(404));
    offer(&mock, "", "numpy", &[&wheels[2]]);
    assert_eq!(app.links("/simple/numpy/"), [&*links[0], &*links[2]]);
    mock.on("/numpy/", Answer::status(404));
    assert_eq!(app.versions("/simple/numpy/"), "(1) (3)");
    assert_eq!(app.json("backup copy")["files"], 1);
    let restored = Setup::new();
    restored
        .run(&format!("restore {}", text(&app.path("copy"))))
        .ok();
    let restored = restored.start();
    restored.get(&links[0]).has_bytes(&wheels[0].bytes());
    restored.cli("verify --deep");

    app.cli("unpin numpy");
    let app = app
        .kill()
        .set("upstream-cache-size", "1")
        .set("job-interval", "100ms")
        .start();
    eventually("they are evicted", || {
        app.get("/simple/numpy/").status == 404
    });
}

#[test]
fn a_channel_can_keep_all_that_it_fetches() {
    let (mock, wheels) = (
        Mock::new(),
        [1, 2, 3].map(|version| wheel("numpy", version)),
    );
    offer(&mock, "", "numpy", &wheels.each_ref());
    let app = pulling_from(
        Setup::new()
            .set("upstream-cache-size", "300KiB")
            .set("job-interval", "100ms"),
        &mock.url,
    );
    app.cli(&format!("channel create other --upstream {}", mock.url));
    let links = app.links("/simple/numpy/");
    app.get(&links[0]).ok();
    app.cli("channel set main --keep-upstream");
    app.get(&links[1].replace("/main/", "/other/")).ok();
    links[1..].iter().for_each(|link| drop(app.get(link).ok()));
    assert_eq!(mock.requests(".whl").len(), 3);

    // The upstream gives a kept name to other bytes.
    offer(&mock, "", "numpy", &[&wheel("numpy", 1)]);
    assert_eq!(app.links("/simple/numpy/"), links);
    assert_eq!(
        [
            app.versions("/simple/numpy/"),
            app.versions("/other/numpy/")
        ],
        ["1 (2) (3)", "1 (2)"]
    );
    mock.set_down(true);
    let app = app.kill().start();
    links
        .iter()
        .zip(&wheels)
        .for_each(|(link, wheel)| app.get(link).has_bytes(&wheel.bytes()));
    app.cli("verify --deep");
}

#[test]
fn replicas_fetch_a_file_once() {
    let (mock, numpy, halfway) = (Mock::new(), wheel("numpy", 1), Arc::new(Barrier::new(2)));
    offer(&mock, "", "numpy", &[&numpy]);
    mock.on(
        &format!("/{}", numpy.filename),
        Answer::of(numpy.bytes()).pausing_at(halfway.clone()),
    );
    let one = pulling_from(need!(Setup::shared()), &mock.url);
    let (two, link) = (one.replica().start(), one.links("/simple/numpy/").remove(0));
    let first = one.request(Method::GET, &link).send().unwrap();
    std::thread::scope(|scope| {
        (0..8).for_each(|_| drop(scope.spawn(|| two.get(&link).has_bytes(&numpy.bytes()))));
        eventually("they all wait", || two.metric("connections") > 8);
        halfway.wait();
    });
    assert!(first.bytes().unwrap() == numpy.bytes());
    assert_eq!((mock.requests(".whl").len(), one.stored()), (1, 1));
}

#[test]
fn a_lock_file_installs_from_a_new_replica_whatever_became_of_the_upstream() {
    let (installer, mock) = (need!(Installer::new()), Mock::new());
    let (numpy, six) = (wheel("numpy", 1), wheel("six", 1));
    offer(&mock, "", "numpy", &[&numpy]);
    offer(&mock, "", "six", &[&six]);
    let upstream = |password: &str| {
        mock.ask_for_password("ci", password);
        mock.url.replace("://", &format!("://ci:{password}@"))
    };
    let one = pulling_from(need!(Setup::shared()), &upstream("one"));
    one.cli("channel set main --public --keep-upstream");
    let project = "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.9'\ndependencies = ['numpy', 'six']\n";
    write(installer.home.path().join("pyproject.toml"), project);
    installer
        .command(&format!("uv lock --default-index {}/simple", one.url))
        .run()
        .ok();
    let sync = || {
        installer.command("uv venv --clear").run().ok();
        installer.command("uv sync --frozen").run()
    };

    let moved = format!(
        "<a href='/moved/{}#sha256={}'>x</a>",
        numpy.filename,
        sha256(&numpy.bytes())
    );
    mock.on("/numpy/", Answer::of(moved));
    mock.on(
        &format!("/moved/{}", numpy.filename),
        Answer::of(numpy.bytes()),
    );
    mock.on(&format!("/{}", numpy.filename), Answer::status(404));
    one.cli(&format!("channel set main --upstream {}", upstream("two")));
    sync().ok();
    offer(&mock, "", "six", &[]);
    mock.on(&format!("/{}", six.filename), Answer::status(404));
    assert_eq!(one.listed("/simple/six/"), [&*six.filename]);
    mock.set_down(true);

    let address = one.address().to_owned();
    let two = one.kill().replica().set("listen", &address).start();
    assert_has(&sync().err, "+ numpy==1\n + six==1");
    two.cli("channel set main --block six==1");
    sync().fails("403");
    let lock = std::fs::read_to_string(installer.home.path().join("uv.lock")).unwrap();
    let locked = lock
        .split('"')
        .find(|text| text.ends_with(&six.filename))
        .unwrap();
    client()
        .get(locked)
        .reply()
        .is(403, "blocked by the rule block six==1");
}

#[test]
fn the_torch_check_reaches_fetched_wheels() {
    let mock = Mock::new();
    let torch = Package::named("torch-2.6.0-py3-none-linux_x86_64.whl")
        .library("torch/lib/libtorch_cpu.so", "libtorch-2.6.so");
    let theirs = Package::built("theirs-1.0", "for-torch-2.5.so").field("Requires-Dist: torch");
    offer(&mock, "", "torch", &[&torch]);
    offer(&mock, "", "theirs", &[&theirs]);
    let app = pulling_from(Setup::new(), &mock.url);
    app.upload(
        "/",
        &Package::built("ours-1.0", "for-torch-2.5.so").field("Requires-Dist: torch"),
    )
    .ok();
    app.get(&app.links("/main/torch2.6/+t4/simple/theirs/")[0])
        .ok();
    app.get(&app.links("/simple/torch/")[0]).ok();
    eventually("both wheels are left out", || {
        ["ours", "theirs"].iter().all(|project| {
            app.listed(&format!("/main/torch2.6/+t4/simple/{project}/"))
                .is_empty()
        })
    });
    assert_has(&app.run("inspect ours").out, "2.6.0");
}
