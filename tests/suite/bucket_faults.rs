//! A bucket that is down, slow, limited or behind a proxy.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::Mutex;

use crate::support::*;

const WHEEL: &str = "kern-1.0-py3-none-any.whl";

#[test]
fn a_bucket_outage_passes_without_a_restart() {
    let bucket = need!(Bucket::new());
    let relay = Relay::to(bucket.endpoint.trim_start_matches("http://"));
    let app = Setup::new()
        .on_bucket(bucket)
        .env("AWS_ENDPOINT_URL", &format!("http://{}", relay.address))
        .start();
    let wheels = [1000, 20 << 20]
        .map(|size| Package::named(&format!("kern-{size}-py3-none-any.whl")).padded(size));
    relay.cut();
    app.get("/ready").is(503, "storage");
    app.get("/ready/reads").ok();
    wheels.iter().for_each(|wheel| {
        assert_eq!(
            app.upload("/", wheel)
                .is(503, "storage")
                .header("retry-after"),
            "5"
        )
    });
    app.assert_no_project("/simple/kern/");
    relay.mend();
    app.get("/ready").ok();
    wheels
        .iter()
        .for_each(|wheel| drop(app.upload("/", wheel).ok()));
    app.upload("/", &Package::named(WHEEL).with_bytes(vec![1; 20 << 20]))
        .is(400, "broken");
    eventually("only the two are stored", || app.stored() == 2);
}

#[test]
fn a_wrong_bucket_or_key_stops_the_start() {
    let setup = Setup::embedded().on_bucket(need!(Bucket::new()));
    setup
        .clone()
        .set("storage", "s3://absent/x")
        .run("serve")
        .fails("The bucket absent does not exist");
    let refusing = Mock::new();
    refusing.on("*", Answer::status(403));
    let setup = if std::env::var_os("TEST_S3_CHECKS_KEYS").is_some() {
        setup
    } else {
        setup.env("AWS_ENDPOINT_URL", &refusing.url)
    };
    assert!(
        !setup
            .env("AWS_SECRET_ACCESS_KEY", "hunter2")
            .run("serve")
            .fails("refuses these keys")
            .err
            .contains("hunter2")
    );
}

#[test]
fn a_write_that_fails_after_a_long_wait_is_sent_again() {
    let (bucket, failures) = (
        need!(Bucket::new()),
        Arc::new(Mutex::new(vec!["partNumber=2", "PUT "])),
    );
    let meddler = Meddler::before(&bucket.endpoint, {
        let failures = failures.clone();
        move |request| {
            let is_due = |part: &mut &str| request.contains("/blobs/") && request.contains(*part);
            failures.lock().pop_if(is_due)?;
            std::thread::sleep(Duration::from_secs(9));
            Some(503)
        }
    });
    let app = Setup::new()
        .on_bucket(bucket)
        .env("AWS_ENDPOINT_URL", &meddler.url)
        .start();
    for size in [1000, 20 << 20] {
        let wheel = Package::named(&format!("kern-{size}-py3-none-any.whl")).padded(size);
        app.upload("/", &wheel).ok();
        app.get(&wheel.path_in("main")).has_bytes(&wheel.bytes());
    }
    assert!(failures.lock().is_empty());
}

#[test]
fn the_bucket_is_reached_through_the_proxy_that_is_named_for_it() {
    let (bucket, writes) = (need!(Bucket::new()), Arc::new(AtomicUsize::new(0)));
    let proxy = Meddler::before(&bucket.endpoint, {
        let writes = writes.clone();
        move |request| {
            writes.fetch_add(request.starts_with("PUT http://").into(), SeqCst);
            None
        }
    });
    let app = Setup::new()
        .on_bucket(bucket)
        .env("AWS_PROXY_URL", &proxy.url)
        .start();
    let before = writes.load(SeqCst);
    app.publish("/", &[WHEEL]);
    assert_eq!(writes.load(SeqCst), before + 1);
}

#[test]
fn bytes_are_removed_without_bulk_delete_and_past_an_object_that_cannot_be() {
    let (bucket, stuck) = (need!(Bucket::new()), Arc::new(Mutex::new(None)));
    let meddler = Meddler::before(&bucket.endpoint, {
        let stuck = stuck.clone();
        move |request| match request.split(' ').collect::<Vec<_>>()[..] {
            [_, path, _] if path.contains("?delete") => Some(501),
            ["PUT", path, _] if path.contains("/blobs/") => {
                stuck.lock().get_or_insert(path.to_owned());
                None
            }
            ["DELETE", path, _] if stuck.lock().as_deref() == Some(path) => Some(403),
            _ => None,
        }
    });
    let app = Setup::new()
        .on_bucket(bucket)
        .env("AWS_ENDPOINT_URL", &meddler.url)
        .start();
    (0..6).for_each(|number| app.publish("/", &[&format!("kern-1.0+b{number}.tar.gz")]));
    app.cli("delete kern==1.0 --purge --yes");
    eventually("all others are removed", || app.stored() == 1);
    app.publish("/", &[WHEEL]);
    *stuck.lock() = Some(String::new());
    eventually("the last is removed too", || app.stored() == 1);
    app.cli("verify");
}
