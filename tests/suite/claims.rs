//! Which names may go to an upstream.

use crate::support::*;

const NUMPY: &str = "numpy-2.0-py3-none-any.whl";

#[test]
fn a_hosted_or_reserved_name_never_goes_upstream() {
    let (mock, theirs) = (Mock::new(), Package::named(NUMPY));
    offer(&mock, "", "numpy", &[&theirs]);
    let app = pulling_from(Setup::new(), &mock.url);
    let cached = app.links("/simple/numpy/").remove(0);
    app.cli("channel create other");
    app.cli("channel set main --reserve acme-*");
    app.publish("/other/", &["NumPy-1.0.tar.gz"]);
    let asked = mock.requests("").len();
    let is_barred = || {
        ["/simple/numpy/", "/pypi/numpy/json", &cached]
            .iter()
            .for_each(|path| drop(app.get(path).is(404, "is hosted on this server")))
    };
    is_barred();
    app.cli("delete numpy==1.0 --channel other --yes");
    is_barred();
    app.cli("channel delete other");
    is_barred();
    app.get("/simple/acme-new/").is(404, "is reserved");
    assert_has(&app.cli("why numpy"), "no upstream is asked");
    assert_eq!(mock.requests("").len(), asked);

    app.publish("/", &["numpy-2.0+patched-py3-none-any.whl"]);
    app.cli("channel set main --merge numpy");
    assert_eq!(
        app.listed("/simple/numpy/"),
        [NUMPY, "numpy-2.0+patched-py3-none-any.whl"]
    );
    app.cli("channel set main --no-merge");
    app.cli("delete numpy==2.0 --purge --yes");
    assert_eq!(app.links("/simple/numpy/"), [cached]);
}

#[test]
fn one_channels_admin_cannot_free_a_name_that_another_channel_retired() {
    let mock = Mock::new();
    offer(&mock, "", "numpy", &[&Package::named(NUMPY)]);
    let app = pulling_from(Setup::new(), &mock.url);
    for line in ["create old", "create scratch"] {
        app.cli(&format!("channel {line}"));
    }
    app.publish("/old/", &["numpy-1.0.tar.gz"]);
    app.cli("delete numpy==1.0 --channel old --yes");
    app.cli("channel delete old");
    let upload_and_purge = |admin: &Setup| {
        app.publish("/scratch/", &["numpy-0.1.tar.gz"]);
        admin
            .run("delete numpy==0.1 --channel scratch --purge --yes")
            .ok();
    };
    upload_and_purge(
        &app.setup
            .clone()
            .set("token", &app.token("owner --role admin --channel scratch")),
    );
    app.get("/simple/numpy/")
        .is(404, "is hosted on this server");
    upload_and_purge(&app);
    assert_eq!(app.listed("/simple/numpy/"), [NUMPY]);
}

#[test]
fn an_upload_takes_no_fetched_name_from_a_channel_that_does_not_include_it() {
    let (mock, theirs) = (Mock::new(), Package::named(NUMPY));
    offer(&mock, "", "numpy", &[&theirs]);
    let app = pulling_from(Setup::new(), &mock.url);
    let locked = app.links("/simple/numpy/").remove(0);
    app.get(&locked).has_bytes(&theirs.bytes());
    app.cli("channel create scratch");
    app.cli(&format!("channel create fresh --upstream {}", mock.url));
    Package::named("numpy-9.0.tar.gz").save_in(app.path("dist"));
    app.run_as(
        &app.token("sandbox --role publish --channel scratch"),
        "publish dist --to scratch",
    )
    .fails("--reserve");
    assert_has(
        &app.run("publish dist --to scratch").err,
        "main has fetched numpy from an upstream",
    );
    assert_eq!(app.links("/simple/numpy/"), [&*locked]);
    app.get(&locked).has_bytes(&theirs.bytes());

    // A channel that never fetched it cannot know that the name is not private.
    assert_has(
        &app.cli("why numpy --channel fresh"),
        "is hosted on this server by the channel scratch",
    );
    let outsider = app
        .setup
        .clone()
        .set("token", &app.token("reader --role read --channel fresh"));
    assert!(
        !outsider
            .run("why numpy --channel fresh")
            .ok()
            .contains("hosted")
    );

    app.cli("channel set main --reserve numpy");
    app.get(&locked).is(404, "is reserved");
    app.cli("channel set main --no-reserve --include scratch");
    assert_eq!(app.listed("/simple/numpy/"), ["numpy-9.0.tar.gz"]);
}

#[test]
fn a_channel_of_copies_bars_upstreams_only_where_it_is_read() {
    let mock = Mock::new();
    offer(&mock, "", "numpy", &[&Package::named(NUMPY)]);
    let app = pulling_from(Setup::new(), &mock.url);
    app.cli(&format!(
        "channel create copies --no-claim --upstream {}",
        mock.url
    ));
    app.cli(&format!(
        "channel create team --include copies --upstream {}",
        mock.url
    ));
    app.publish("/copies/", &["numpy-1.0.tar.gz"]);
    assert_eq!(app.listed("/main/numpy/"), [NUMPY]);
    assert_eq!(
        [app.listed("/copies/numpy/"), app.listed("/team/numpy/")],
        [["numpy-1.0.tar.gz"]; 2]
    );
    app.cli("channel set copies --claim");
    app.get("/main/numpy/").is(404, "is hosted on this server");
}
