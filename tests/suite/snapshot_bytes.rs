//! A snapshot is a list of bytes, whatever becomes of the upstream that they came from.

use serde_json::json;

use crate::support::*;

const PAGE: &str = "/main/simple/numpy/";
const THEN: &str = "/main@paper/simple/numpy/";

/// Two of these do not fit into the cache.
fn wheel(release: &str) -> Package {
    Package::pure(release).padded(200_000)
}

fn start(mock: &Mock) -> TestApp {
    pulling_from(Setup::new().set("upstream-cache-size", "300KiB"), &mock.url)
}

/// Downloads a file from a page, and waits until the server has recorded it.
#[track_caller]
fn fetch(app: &TestApp, page: &str, wheel: &Package) {
    let link = app
        .links(page)
        .into_iter()
        .find(|link| link.ends_with(&wheel.filename))
        .unwrap();
    app.get(&link).has_bytes(&wheel.bytes());
    eventually("it is recorded", || {
        app.cli("list --upstream --json")
            .contains(&sha256(&wheel.bytes()))
    });
}

/// Pushes all that is not kept out of the cache.
fn evict(app: &TestApp, mock: &Mock, release: &str) {
    let filler = wheel(release);
    let project = release.split('-').next().unwrap();
    offer(mock, "", project, &[&filler]);
    fetch(app, &format!("/main/simple/{project}/"), &filler);
}

#[test]
fn a_snapshot_serves_its_own_bytes_when_the_upstream_gives_their_name_to_others() {
    let (mock, first, second) = (Mock::new(), wheel("numpy-1"), wheel("numpy-1").rebuilt(2));
    offer_dated(&mock, "", "numpy", &[&first]);
    let app = start(&mock);
    fetch(&app, PAGE, &first);
    app.cli("snapshot create paper");
    mock.forget("/");
    offer_dated(&mock, "", "numpy", &[&second]);
    fetch(&app, PAGE, &second);
    evict(&app, &mock, "filler-1");
    assert_eq!(app.versions(THEN), "1");
    app.get(&app.links(THEN)[0]).has_bytes(&first.bytes());
}

#[test]
fn a_file_that_came_through_a_snapshot_keeps_its_name_there() {
    let (mock, other) = (Mock::new(), Mock::new());
    let (first, second) = (wheel("numpy-1"), wheel("numpy-1").rebuilt(2));
    offer_dated(&mock, "", "numpy", &[&first]);
    offer_dated(&other, "", "numpy", &[&second]);
    let app = start(&mock);
    app.cli("snapshot create older");
    app.cli("snapshot create paper");
    let first_link = app.links("/main@older/simple/numpy/").remove(0);

    app.cli(&format!("channel set main --upstream {}", other.url));
    fetch(&app, THEN, &second);
    app.cli(&format!("channel set main --upstream {}", mock.url));
    app.get(&first_link).has_bytes(&first.bytes());
    // Nor does a URL that its page does not have change that page.
    app.get(&first_link.replace("@older", "@paper"))
        .has_bytes(&first.bytes());

    assert_eq!(app.offered(THEN), [second.filename.as_str()]);
    app.get(&app.links(THEN)[0]).has_bytes(&second.bytes());
}

#[test]
fn a_snapshot_and_its_export_keep_a_file_when_the_channel_gets_another_upstream() {
    let (mock, other, first) = (Mock::new(), Mock::new(), wheel("numpy-1"));
    offer_dated(&mock, "", "numpy", &[&first]);
    offer_dated(&other, "", "numpy", &[&wheel("numpy-1").rebuilt(2)]);
    let app = start(&mock);
    fetch(&app, PAGE, &first);
    app.cli("snapshot create paper");
    mock.set_down(true);
    for change in [
        format!("--upstream {}", other.url),
        "--no-upstream".to_owned(),
    ] {
        app.cli(&format!("channel set main {change}"));
        assert_eq!(app.versions(THEN), "1");
        app.get(&app.links(THEN)[0]).has_bytes(&first.bytes());
        app.cli("export drive --channel main@paper");
        let exported = app.path(format!(
            "drive/files/{}/{}",
            &sha256(&first.bytes())[..16],
            first.filename
        ));
        assert!(std::fs::read(exported).unwrap() == first.bytes());
    }
}

#[test]
fn what_was_evicted_is_fetched_again_to_be_kept_or_else_is_named() {
    for (keep, page) in [
        ("snapshot create paper", THEN),
        ("channel set main --keep-upstream", PAGE),
    ] {
        let (mock, there, gone) = (Mock::new(), wheel("numpy-1"), wheel("numpy-2"));
        offer(&mock, "", "numpy", &[&there, &gone]);
        let app = start(&mock);
        fetch(&app, PAGE, &there);
        fetch(&app, PAGE, &gone);
        evict(&app, &mock, "filler-1");
        assert_eq!(
            app.cli("list numpy --upstream").matches("evicted").count(),
            2
        );
        mock.on(&format!("/{}", gone.filename), Answer::status(404));

        let said = app.run(keep).err;
        assert!(
            said.contains("cannot keep 1 file") && said.contains(&gone.filename),
            "{said}"
        );
        mock.forget("/");
        evict(&app, &mock, "filler-2");
        app.get(&app.links(page)[0]).has_bytes(&there.bytes());
    }
}

#[test]
fn a_snapshot_keeps_what_is_fetched_through_it_and_not_what_others_fetch_later() {
    let (mock, wheels) = (Mock::new(), ["numpy-1", "numpy-2", "numpy-3"].map(wheel));
    offer_dated(&mock, "", "numpy", &wheels.each_ref());
    let app = start(&mock);
    app.cli("snapshot create paper");
    fetch(&app, THEN, &wheels[0]);
    fetch(&app, PAGE, &wheels[1]);
    fetch(&app, PAGE, &wheels[2]);
    evict(&app, &mock, "filler-1");
    let is_evicted = || {
        let files = app.json("list numpy --upstream");
        files
            .as_array()
            .unwrap()
            .iter()
            .map(|file| file["size"].is_null())
            .collect::<Vec<_>>()
    };
    assert_eq!(is_evicted(), [false, true, true]);
    assert_eq!(app.json("backup copy")["files"], json!(1));
}

#[test]
fn an_upstream_without_times_that_answers_404_once_restarts_no_cooldown_and_empties_no_snapshot() {
    let (mock, first) = (Mock::new(), wheel("numpy-1"));
    offer(&mock, "", "numpy", &[&first]);
    let app = pulling_from(Setup::new().with_clock(), &mock.url);
    app.cli("channel set main --cooldown 7d");
    assert_eq!(app.versions(PAGE), "");
    app.set_clock(8 * DAY);
    assert_eq!(app.versions(PAGE), "1");
    app.cli("snapshot create paper");

    mock.on("/numpy/", Answer::status(404));
    app.get(PAGE).is(404, "");
    offer(&mock, "", "numpy", &[&first]);
    assert_eq!([app.versions(PAGE), app.versions(THEN)], ["1", "1"]);
}

#[test]
fn a_snapshot_keeps_the_build_of_its_moment_when_an_upstream_goes_back_and_forth() {
    let (mock, builds) = (
        Mock::new(),
        [1, 2].map(|number| Package::pure("numpy-1").rebuilt(number)),
    );
    let app = pulling_from(Setup::new(), &mock.url);
    for (turn, build) in [&builds[0], &builds[1], &builds[0], &builds[1]]
        .into_iter()
        .enumerate()
    {
        offer_dated(&mock, "", "numpy", &[build]);
        fetch(&app, PAGE, build);
        app.cli(&format!("snapshot create s{turn}"));
    }
    for turn in 0..4 {
        app.get(&app.links(&format!("/main@s{turn}/simple/numpy/"))[0])
            .has_bytes(&builds[turn % 2].bytes());
    }
}

#[test]
fn a_snapshot_keeps_a_file_that_came_from_an_earlier_upstream_and_is_on_the_present_one() {
    let (earlier, present, build) = (Mock::new(), Mock::new(), Package::pure("numpy-1"));
    offer_dated(&earlier, "", "numpy", &[&build]);
    offer_dated(&present, "", "numpy", &[&build]);
    let app = pulling_from(Setup::new(), &earlier.url);
    fetch(&app, PAGE, &build);
    app.cli(&format!("channel set main --upstream {}", present.url));
    assert_eq!(app.versions(PAGE), "1");
    app.cli("snapshot create paper");
    present.forget("/");
    assert_eq!(app.versions(THEN), "1");
    app.get(&app.links(THEN)[0]).has_bytes(&build.bytes());
}
