//! What keeps a copy on the way to a cluster's nodes: a replica's disk, a shared cache, and a second Wheelyard.

use std::sync::Arc;
use std::sync::atomic::{
    Ordering::SeqCst,
    {AtomicBool, AtomicUsize},
};

use reqwest::Method;

use crate::support::*;

#[test]
fn a_replica_reads_each_file_from_the_bucket_once_and_keeps_to_its_size() {
    let first = need!(Setup::shared()).start();
    let wheels = ["kern-1", "kern-2", "kern-3", "huge-1"].map(|name| {
        let size = if name == "huge-1" { 6 << 20 } else { 2 << 20 };
        Package::pure(name).padded(size)
    });
    for wheel in &wheels {
        first.upload("/", wheel).ok();
    }
    first.cli("inspect kern huge --channel main");
    let reads = Arc::new(AtomicUsize::new(0));
    let counter = reads.clone();
    let is_down = Arc::new(AtomicBool::new(false));
    let outage = is_down.clone();
    let bucket = Meddler::before(&first.bucket.as_ref().unwrap().endpoint, move |line| {
        counter.fetch_add(
            usize::from(line.starts_with("GET") && line.contains("/blobs/")),
            SeqCst,
        );
        outage.load(SeqCst).then_some(503)
    });
    let app = first
        .replica()
        .env("AWS_ENDPOINT_URL", &bucket.url)
        .set("bucket-cache-size", "5MiB")
        .start();
    let fetch = |app: &TestApp, at: usize| {
        app.get(&wheels[at].path_in("main"))
            .has_bytes(&wheels[at].bytes())
    };
    let copies = |app: &TestApp| files_below(&app.path("data/bucket-cache"));
    let is_whole = |path: &std::path::PathBuf| path.file_name().unwrap().len() == 32;

    all_at_once(20, |_| fetch(&app, 0));
    let tail = app
        .request(Method::GET, &wheels[0].path_in("main"))
        .header("range", "bytes=-100")
        .reply();
    assert!(tail.status == 206 && wheels[0].bytes().ends_with(&tail.body));
    assert_eq!(reads.load(SeqCst), 1);
    eventually("the copy is whole", || copies(&app).iter().all(is_whole));
    let app = app.kill().start();
    fetch(&app, 0);
    assert_eq!(reads.load(SeqCst), 1);

    for at in [1, 0, 2, 3] {
        fetch(&app, at);
        eventually("the copy is whole", || copies(&app).iter().all(is_whole));
    }
    assert_eq!(copies(&app).len(), 2);
    fetch(&app, 0);
    assert_eq!(
        reads.load(SeqCst),
        4,
        "the one that was used last has stayed"
    );

    is_down.store(true, SeqCst);
    app.get(&wheels[1].path_in("main")).is(503, "");
    assert_eq!(copies(&app).len(), 2, "an outage pushes no copy out");
    is_down.store(false, SeqCst);

    for copy in copies(&app) {
        write(copy, "cut short");
    }
    fetch(&app, 0);
    app.cli("block add kern==1");
    app.get(&wheels[0].path_in("main")).is(403, "blocked");
}

#[test]
fn only_a_public_channels_files_may_stay_in_a_shared_cache() {
    let (app, wheel) = (TestApp::start(), Package::pure("kern-1"));
    app.upload("/", &wheel).ok();
    let rule = || {
        app.get(&wheel.path_in("main"))
            .ok()
            .header("cache-control")
            .to_owned()
    };
    assert!(rule().starts_with("private") && !rule().contains("s-maxage"));
    app.cli("channel set main --public");
    assert!(rule().starts_with("public") && rule().contains("s-maxage=300"));

    let etag = app.get(&wheel.path_in("main")).header("etag").to_owned();
    let check_again = || {
        app.anonymous(Method::GET, &wheel.path_in("main"))
            .header("if-none-match", &etag)
            .reply()
    };
    check_again().is(304, "");
    app.cli("block add kern");
    assert_eq!(
        check_again().is(403, "blocked").header("cache-control"),
        "no-store"
    );
}

fn cache_of(first: &TestApp) -> TestApp {
    pulling_from(
        Setup::new(),
        &format!("own:{}", first.index_url(ADMIN, "/main/simple")),
    )
}

#[test]
fn a_second_wheelyard_has_the_views_and_the_facts_of_the_first() {
    let first = TestApp::start();
    let twins =
        [1, 2].map(|build| Package::named("xformers-1-py3-none-linux_x86_64.whl").rebuilt(build));
    first.upload("/main/cu118/", &twins[0]).ok();
    first.upload("/main/cu128/", &twins[1]).ok();
    first
        .upload("/", &Package::built("attn-1.0", "cu12-sm75-sm80.so"))
        .ok();
    first
        .upload("/", &Package::built("attn-2.0", "cu12-sm80-sm90.so"))
        .ok();
    first.publish_pure("/", "kern-1+cu128 kern-1+rocm6.4");
    first.cli("inspect attn --channel main");
    let second = cache_of(&first);
    for page in [
        "simple/xformers",
        "cu118/simple/xformers",
        "+t4/simple/attn",
        "+h100/simple/attn",
        "simple/kern",
        "rocm6.4/simple/kern",
    ] {
        let page = format!("/main/{page}/");
        assert_eq!(second.listed(&page), first.listed(&page), "{page}");
        assert_eq!(second.offered(&page), first.offered(&page), "{page}");
    }
    assert_eq!(second.versions("/main/+t4/simple/attn/"), "1.0");
    assert_eq!(
        first.metric("requests_total{route=\"download\",status=\"2xx\"}"),
        0
    );
    assert!(
        !second
            .json_page("/simple/attn/")
            .text()
            .contains("_wheelyard")
    );
    for _ in 0..2 {
        for (view, twin) in ["cu118", "cu128"].iter().zip(&twins) {
            second
                .get(&second.links(&format!("/main/{view}/simple/xformers/"))[0])
                .has_bytes(&twin.bytes());
        }
    }
}

#[test]
fn a_yank_and_a_block_reach_files_that_the_second_has_stored() {
    let first = TestApp::start();
    first.publish_pure("/", "kern-1 kern-2");
    let second = cache_of(&first);
    let links = second.links("/simple/kern/");
    for link in &links {
        second.get(link).ok();
    }
    first.cli("yank kern==1 --reason slow");
    first.cli("block add kern==2 --reason steals-keys");
    // A lock file asks for no page.
    eventually("it is refused", || second.get(&links[1]).status == 403);
    second.get(&links[1]).is(403, "steals-keys");
    let files = second.json_page("/simple/kern/").json()["files"].take();
    assert_eq!(
        (files.as_array().unwrap().len(), &files[0]["yanked"]),
        (1, &"slow".into())
    );
    first.cli("block remove kern==2");
    eventually("it is served again", || second.get(&links[1]).status == 200);

    first.cli("block add kern==2");
    first.cli("delete kern==2 --yes");
    eventually("it is gone", || second.get(&links[1]).status == 404);
    assert_eq!(second.listed("/simple/kern/").len(), 1);
    first.cli("block remove kern==2");
    first.cli("delete kern==1 --yes");
    eventually("the last is gone", || second.get(&links[0]).status == 404);
    first.cli("undelete kern==2");
    eventually("it is back", || second.get(&links[1]).status == 200);
}
