//! Channels at past moments, and snapshots.

use std::process::Stdio;

use reqwest::Method;

use crate::support::*;

const WHEEL: &str = "kern-1.0-py3-none-any.whl";

fn nightly(night: usize) -> String {
    format!("kern-1.0.dev{night}-py3-none-any.whl")
}

/// The test's clock then stands a quarter of an hour into the day that is so many after today.
fn go_to_day(app: &TestApp, day: i64) {
    let into_today = jiff::Timestamp::now().as_second() % DAY;
    app.set_clock(day * DAY - into_today + 900);
}

fn poetry_install(installer: &Installer, index: &str, version: &str) -> String {
    let home = installer.home.path();
    let source =
        format!("[[tool.poetry.source]]\nname = 'ours'\nurl = '{index}'\npriority = 'primary'\n");
    let dependency = format!("kern = {{ version = '{version}', allow-prereleases = true }}");
    let project = format!(
        "[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = '>=3.9'\n{dependency}\n"
    );
    write(home.join("pyproject.toml"), project + &source);
    installer.command("uv venv --clear .venv").run().ok();
    installer.command("poetry install -n --no-cache").run().ok();
    clean_command(home.join(".venv/bin/python"))
        .args(["-c", "import kern; print(kern.BUILD)"])
        .run()
        .ok()
        .trim()
        .to_owned()
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn installers_get_a_past_days_build_after_twenty_nightlies_a_prune_and_a_promotion() {
    let (installer, app) = (need!(Installer::new()), Setup::new().with_clock().start());
    app.cli("channel create nightly --public --keep-last 3 --keep-history 90d");
    app.cli("channel create stable --public");
    let mut dates = Vec::new();
    for night in 1..=20 {
        go_to_day(&app, night as i64);
        app.publish("/nightly/", &[&nightly(night)]);
        dates.push(app.now()[..10].to_owned());
    }
    app.cli("prune --channel nightly --yes");
    app.cli(&format!(
        "promote kern==1.0.dev7 --from nightly@{} --to stable",
        dates[8]
    ));
    let index = format!("{}/nightly@{}/simple/", app.url, dates[6]);
    assert_eq!(
        installer.install("pip", &format!("--pre kern -i {index}")),
        [nightly(7)]
    );
    assert_eq!(
        installer.install("uv pip", &format!("--pre kern -i {index}")),
        [nightly(7)]
    );
    assert_eq!(poetry_install(&installer, &index, "*"), nightly(7));
    // Its upload time is earlier, but it came to this channel later.
    app.assert_no_project(&format!("/stable@{}/simple/kern/", dates[18]));

    let then = format!("nightly@{}", dates[6]);
    assert_eq!(
        app.json(&format!("list --channel {then}"))
            .as_array()
            .unwrap()
            .len(),
        7
    );
    assert_has(
        &app.cli(&format!("matrix kern --channel {then}")),
        "kern 1.0.dev7 in nightly@",
    );
    assert_has(
        &app.cli(&format!("why kern --channel {then}/cu128/+h100")),
        &format!("takes {}", nightly(7)),
    );
    assert_has(
        &app.cli(&format!("inspect kern --channel {then}")),
        &nightly(7),
    );
    let document = app.get(&format!("/{then}/pypi/kern/json")).json();
    assert_eq!(document["info"]["version"], "1.0.dev7");
    assert_has(
        document["urls"][0]["url"].as_str().unwrap(),
        &format!("/{then}/+files/"),
    );
    app.get(&format!(
        "{}.metadata",
        Package::named(&nightly(7)).path_in(&then)
    ))
    .is(200, "Version: 1.0.dev7");
    app.get(&Package::named(&nightly(8)).path_in(&then))
        .is(404, "is not at this address");
}

#[test]
fn a_moment_that_cannot_be_shown_is_refused_in_words_and_takes_no_writes() {
    let app = TestApp::start();
    app.publish("/", &[WHEEL]);
    app.cli("snapshot create first");
    app.get("/main@2020-01-01/simple/")
        .is(400, "The history of main begins at");
    app.get("/main@2999-01-01T00:00:00Z/simple/")
        .is(400, "is not yet past");
    app.get("/main@2999-01-01/simple/")
        .is(400, "A date means its end");
    app.get("/main@2026-02-30/simple/").is(404, "Write a date");
    app.get("/main@second/simple/")
        .is(404, "has no snapshot second");
    app.run("list --channel main@2026-12-01T10:00:00")
        .fails("is no moment");
    app.command("rollback --to")
        .arg("2026-12-01 10:00:07")
        .run()
        .fails("Write it as 2026-12-01T10:00:07Z");
    app.run("list --channel main/cu128@first")
        .fails("Write 'main@first/cu128'");
    app.run("snapshot delete main@first")
        .fails("Write only 'first'");
    app.upload("/main@first/", &Package::named("kern-2.0.tar.gz"))
        .is(400, "takes no changes. Use main.");
    app.run("yank kern==1.0 --channel main@first")
        .fails("takes no changes");
    app.run("promote kern==1.0 --from main@first --to main")
        .fails("Use 'wheelyard rollback'");
    app.run("snapshot create first")
        .fails("has a snapshot first already");
    app.run("snapshot create 1st").fails("with a letter first");
    app.run("snapshot create part --channel main/cu128")
        .fails("of a whole channel");

    assert_eq!(app.listed("/main@first/simple/kern/"), [WHEEL]);
    app.publish("/", &["kern-2.0.tar.gz"]);
    app.cli("snapshot delete first");
    app.get("/main@first/simple/kern/")
        .is(404, "has no snapshot");
    app.cli("snapshot create first");
    assert_eq!(app.listed("/main@first/simple/kern/").len(), 2);
}

#[test]
fn a_snapshot_outlives_the_grace_period_and_a_bare_moment_answers_410() {
    let app = Setup::new()
        .set("grace-period", "0s")
        .set("job-interval", "100ms")
        .start();
    app.cli("channel create tools");
    app.cli("channel set main --on-conflict replace --include tools");
    let [first, second, third] = [1, 2, 3].map(|number| Package::named(WHEEL).rebuilt(number));
    let old_tool = Package::named("tool-1.0-py3-none-any.whl");
    app.upload("/", &first).ok();
    app.upload("/tools/", &old_tool).ok();
    app.cli("snapshot create paper");
    app.upload("/", &second).ok();
    let between = app.now();
    app.upload("/", &third).ok();
    app.publish("/tools/", &["tool-2.0-py3-none-any.whl"]);
    app.cli("channel set tools --keep-last 1");
    eventually("the old tool is pruned", || {
        app.listed("/main/simple/tool/").len() == 1
    });
    eventually("the second build is collected", || app.stored() == 4);

    app.get(&app.links("/main@paper/simple/kern/")[0])
        .has_bytes(&first.bytes());
    app.get(&app.links("/main@paper/simple/tool/")[0])
        .has_bytes(&old_tool.bytes());
    app.get(&app.links(&format!("/main@{between}/simple/kern/"))[0])
        .is(410, "at the end of its grace period");
    assert_has(
        &app.cli(&format!("why kern --channel main@{between}")),
        "its download fails with 410",
    );
    assert!(!app.cli("why kern --channel main@paper").contains("410"));
    assert_has(
        &app.run(&format!("snapshot create late --channel main@{between}"))
            .err,
        "It cannot keep 1 file",
    );
    app.run(&format!("rollback --to {between} --yes"))
        .fails("Nothing was rolled back: kern-1.0");
    app.run(&format!(
        "promote kern==1.0 --from main@{between} --to tools"
    ))
    .fails("has been removed since");
    assert_eq!(app.json("backup copy")["files"], 4);

    app.cli("snapshot delete paper");
    app.cli("snapshot delete late");
    eventually("what they kept is collected", || app.stored() == 2);
    app.cli("verify --deep");
}

#[test]
fn a_prune_frees_nothing_that_a_snapshot_keeps() {
    let app = TestApp::start();
    let wheels =
        [1, 2, 3].map(|version| Package::named(&format!("kern-{version}-py3-none-any.whl")));
    app.upload("/", &wheels[0]).ok();
    app.cli("snapshot create paper");
    wheels[1..]
        .iter()
        .for_each(|wheel| drop(app.upload("/", wheel).ok()));
    app.cli("channel set main --keep-last 1");
    let report = app.json("prune --yes");
    assert_eq!(report["pruned"].as_array().unwrap().len(), 2);
    assert_eq!(report["bytes_freed"], wheels[1].bytes().len());
}

#[test]
fn a_delete_stops_a_download_at_every_moment() {
    let app = TestApp::start();
    app.cli("channel create stable");
    app.publish("/", &[WHEEL]);
    app.cli("promote kern==1.0 --from main --to stable");
    app.cli("snapshot create paper");
    let link = app.links("/main@paper/simple/kern/").remove(0);
    app.get(&link).ok();
    app.run("delete kern")
        .fails("stop in snapshots too: main@paper.");
    assert_has(
        &app.run("delete kern --yes").err,
        "stop in snapshots too: main@paper.",
    );
    app.get(&link).is(
        410,
        "has been deleted since. Use a later moment, or undelete it.",
    );
    app.cli("undelete kern");
    app.get(&link).ok();
    // Another channel still has the bytes.
    app.cli("delete kern --purge --yes");
    assert_eq!(app.listed("/main@paper/simple/kern/"), [WHEEL]);
    app.get(&link).is(410, "has been deleted since");
    app.run("rollback --to paper --yes")
        .fails("has been deleted since");
}

#[test]
fn access_to_the_past_is_todays() {
    let app = TestApp::start();
    app.cli("channel create secret");
    app.cli("channel set main --include secret");
    app.publish("/secret/", &[WHEEL]);
    let (then, token) = (app.now(), app.token("reader --role read --channel main"));
    let page = format!("/main@{then}/simple/kern/");
    app.get_as("", &token, &page).is(200, WHEEL);
    app.cli("channel set main --no-include --public");
    app.get(&page).is(200, WHEEL);
    app.get_as("", &token, &page)
        .is(403, "included a channel that you may not read");
    app.anonymous(Method::GET, &page).reply().is(401, "");

    app.cli(&format!("snapshot create old --channel main@{then}"));
    app.cli("delete kern --channel secret --yes");
    app.run("channel delete secret")
        .fails("A snapshot of secret, or of a channel that included it");
    app.cli("snapshot delete old");
    app.cli("channel delete secret");
    app.get(&app.links(&page)[0])
        .is(410, "has been deleted since");
    app.anonymous(Method::GET, &page).reply().is(401, "");
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn a_moment_that_was_read_never_changes_whatever_a_clock_says() {
    let app = Setup::new().with_clock().start();
    // On a shared store the clock that is behind is another replica's.
    let behind = app
        .bucket
        .is_some()
        .then(|| app.replica().with_clock().start());
    app.publish("/", &[WHEEL]);
    app.set_clock(3600);
    let page = format!("/main@{}/simple/kern/", app.now());
    assert_eq!(app.listed(&page), [WHEEL]);
    behind
        .iter()
        .for_each(|replica| replica.publish("/", &["kern-2.0.tar.gz"]));
    app.set_clock(0);
    app.publish("/", &["kern-3.0.tar.gz"]);
    app.cli("delete kern==1.0 --yes");
    app.cli("snapshot create after");
    assert_eq!(app.listed(&page), [WHEEL]);
    assert_eq!(
        app.listed("/main@after/simple/kern/"),
        app.listed("/main/simple/kern/")
    );
}

#[test]
fn no_moment_cuts_a_prune_of_several_batches_in_half() {
    let app = TestApp::start();
    (1..=450).for_each(|night| drop(Package::named(&nightly(night)).save_in(app.path("dist"))));
    app.command("publish dist --jobs 16")
        .stderr(Stdio::null())
        .run()
        .ok();
    app.cli("channel set main --keep-last 1");
    app.cli("prune --yes");
    let events = app.json("log --limit 449");
    let mut times: Vec<&str> = events
        .as_array()
        .unwrap()
        .iter()
        .map(|event| event["at"].as_str().unwrap())
        .collect();
    times.dedup();
    let offered = |time: &&str| app.offered(&format!("/main@{time}/simple/kern/")).len();
    assert_eq!(times.iter().map(offered).collect::<Vec<_>>(), [1, 450, 450]);
    assert_eq!(
        app.listed(&format!("/main@{}/simple/kern/", times[1]))
            .len(),
        450
    );
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn a_pruned_file_serves_lock_files_until_its_grace_period_ends() {
    let (installer, app) = (need!(Installer::new()), Setup::new().with_clock().start());
    app.cli("channel set main --public --keep-last 1 --keep-history 30d");
    app.publish("/", &[WHEEL]);
    let index = format!("{}/main/simple/", app.url);
    let hash = sha256(&Package::named(WHEEL).bytes());
    write(
        installer.home.path().join("locked.txt"),
        format!("kern==1.0 --hash=sha256:{hash}\n"),
    );
    assert_eq!(poetry_install(&installer, &index, "*"), WHEEL);

    app.publish("/", &["kern-2.0-py3-none-any.whl"]);
    app.cli("prune --yes");
    app.set_clock(29 * DAY);
    assert_eq!(
        installer.install("pip", &format!("-r locked.txt -i {index}")),
        [WHEEL]
    );
    assert_eq!(
        installer.install("uv pip", &format!("-r locked.txt -i {index}")),
        [WHEEL]
    );
    assert_eq!(poetry_install(&installer, &index, "*"), WHEEL);
    installer
        .try_install("pip", &format!("kern<2 -i {index}"))
        .0
        .fails("No matching distribution");
    assert_has(
        app.json_page("/main/simple/kern/").json()["files"][0]["yanked"]
            .as_str()
            .unwrap(),
        "Pruned",
    );
    assert_has(&app.cli("why kern"), "yanked: Pruned");
    assert_eq!(app.json("list").as_array().unwrap().len(), 1);
    let within = app.now();
    app.set_clock(31 * DAY);
    assert_eq!(app.listed("/main/simple/kern/").len(), 1);
    assert_eq!(app.listed(&format!("/main@{within}/simple/kern/")).len(), 2);
}

#[test]
fn a_pruned_file_never_hides_its_namesake_in_an_included_channel() {
    let app = TestApp::start();
    app.cli("channel create stable");
    app.cli("channel set main --include stable --keep-last 1");
    app.publish("/", &[WHEEL, "kern-2.0-py3-none-any.whl"]);
    app.cli("promote kern==1.0 --from main --to stable");
    app.cli("prune --yes");
    assert_eq!(app.offered("/main/simple/kern/").len(), 2);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn an_upstreams_files_are_those_that_had_appeared_and_a_snapshot_keeps_them() {
    let setup = Setup::new()
        .with_clock()
        .set("upstream-cache-size", "300KiB");
    let (app, upstream) = (setup.start(), Mock::new());
    let wheels = [1, 2, 3].map(|version| {
        Package::named(&format!("numpy-{version}-py3-none-any.whl")).padded(200_000)
    });
    let list = |wheels: &[Package]| {
        let page: String = wheels
            .iter()
            .map(|wheel| format!("<a href='/{0}'>{0}</a>", wheel.filename))
            .collect();
        upstream.on(
            "/simple/numpy/",
            Answer::of(page).header("content-type: text/html"),
        );
    };
    wheels
        .iter()
        .for_each(|wheel| upstream.on(&format!("/{}", wheel.filename), Answer::of(wheel.bytes())));
    app.cli(&format!(
        "channel set main --upstream {}/simple",
        upstream.url
    ));
    list(&wheels[..1]);
    let fetch = |link: &String, wheel: &Package| app.get(link).has_bytes(&wheel.bytes());
    fetch(&app.links("/main/simple/numpy/")[0], &wheels[0]);
    app.cli("snapshot create paper");

    app.set_clock(DAY);
    list(&wheels[..2]);
    assert_eq!(
        app.listed("/main@paper/simple/numpy/"),
        [&*wheels[0].filename]
    );
    app.set_clock(2 * DAY);
    list(&wheels[1..]);
    upstream.on(&format!("/{}", wheels[0].filename), Answer::status(404));
    app.links("/main/simple/numpy/")
        .iter()
        .zip(&wheels)
        .for_each(|(link, wheel)| fetch(link, wheel));
    let links = app.links("/main@paper/simple/numpy/");
    assert_eq!(links.len(), 1);
    fetch(&links[0], &wheels[0]);
}

#[test]
fn deleting_a_bad_rebuild_can_be_undone_for_the_build_that_it_replaced_too() {
    let app = TestApp::start();
    app.cli("channel set main --on-conflict replace");
    let [good, bad, mended] = [1, 2, 3].map(|number| Package::named(WHEEL).rebuilt(number));
    let is_stopped =
        |package: &Package| drop(app.get(&package.path_in("main")).is(404, "was deleted"));
    app.upload("/", &good).ok();
    app.cli("snapshot create paper");
    app.upload("/", &bad).ok();
    app.cli("delete kern==1.0 --yes");
    app.get(&good.path_in("main@paper"))
        .is(410, "has been deleted since");
    [&good, &bad].into_iter().for_each(is_stopped);
    app.cli("undelete kern==1.0");
    app.get(&good.path_in("main@paper"))
        .has_bytes(&good.bytes());
    assert_eq!(app.links("/simple/kern/"), [bad.path_in("main")]);

    // Other bytes take the name, and neither free the deleted ones nor end their grace period.
    app.cli("delete kern==1.0 --yes");
    app.upload("/", &mended).ok();
    app.run("undelete kern==1.0")
        .fails("wheelyard rollback kern");
    app.cli("delete kern==1.0 --yes");
    app.cli("undelete kern==1.0");
    [&good, &bad].into_iter().for_each(is_stopped);
    app.cli("rollback --to paper --yes");
    app.upload("/", &mended).ok();
    app.get(&good.path_in("main@paper"))
        .has_bytes(&good.bytes());
    is_stopped(&bad);
}

#[test]
fn a_snapshot_keeps_a_file_that_was_published_again_and_none_that_is_deleted() {
    let app = Setup::new()
        .set("grace-period", "0s")
        .set("job-interval", "100ms")
        .start();
    app.cli("channel set main --on-conflict replace");
    app.cli("channel create stable");
    let [first, second, third] = [1, 2, 3].map(|number| Package::named(WHEEL).rebuilt(number));
    app.upload("/", &first).ok();
    let then = app.now();
    app.upload("/", &second).ok();
    app.upload("/stable/", &second).ok();
    let later = app.now();
    // A bucket holds the objects for some hours more.
    let builds = || select(&app.database_url(), "SELECT sha256 FROM blobs").len();
    eventually("the first build is collected", || builds() == 1);
    app.cli(&format!("snapshot create paper --channel main@{then}"));
    for package in [&first, &third, &Package::named(WHEEL).rebuilt(4)] {
        app.upload("/", package).ok();
    }
    eventually("the third build is collected", || builds() == 3);
    app.get(&first.path_in("main@paper"))
        .has_bytes(&first.bytes());

    // Only the other channel has an entry of the second build by now.
    app.get(&second.path_in(&format!("main@{later}"))).ok();
    app.cli("delete kern --yes");
    app.get(&second.path_in(&format!("main@{later}")))
        .is(410, "has been deleted since");
    eventually("the deleted builds are collected", || builds() == 1);
}
