//! Several servers on PostgreSQL and a bucket, and what happens when either is down.

use std::sync::Arc;

use reqwest::Method;

use crate::support::*;

const WHEEL: &str = "kern-1.0-py3-none-any.whl";

fn start_together(setup: Setup) -> [TestApp; 2] {
    std::thread::scope(|scope| {
        [setup.replica(), setup].map(|setup| scope.spawn(|| setup.start())).map(|start| start.join().unwrap())
    })
}

#[test]
fn replicas_see_each_others_changes() {
    let [one, two] = start_together(need!(Setup::shared()));
    one.cli("channel create nightly");
    let (token, wheel) = (one.token("ci --role read"), Package::named(WHEEL).padded(20 << 20));
    two.get_as("", &token, "/nightly/").ok();
    one.upload("/nightly/", &wheel).ok();
    eventually("the upload shows", || two.get("/nightly/").text().contains("kern"));
    two.get(&two.links("/nightly/kern/")[0]).has_bytes(&wheel.bytes());
    one.cli("yank kern==1.0 --channel nightly");
    eventually("the yank shows", || two.json_page("/nightly/kern/").json()["files"][0]["yanked"] == true);
    one.cli("token revoke ci");
    eventually("the token ended", || two.get_as("", &token, "/nightly/").status == 401);
    one.cli("delete kern==1.0 --channel nightly --yes");
    eventually("the download stopped", || two.request(Method::HEAD, &wheel.path_in("nightly")).reply().status == 404);
}

#[test]
fn a_filename_has_one_winner_across_replicas() {
    let apps = start_together(need!(Setup::shared()));
    let upload = |number: usize| apps[number % 2].upload("/", &Package::named(WHEEL).rebuilt(number)).status;
    let mut statuses: Vec<u16> = std::thread::scope(|scope| {
        let uploads: Vec<_> = (0..16).map(|number| scope.spawn(move || upload(number))).collect();
        uploads.into_iter().map(|upload| upload.join().unwrap()).collect()
    });
    statuses.sort();
    assert_eq!(statuses, [[200].as_slice(), &[409; 15]].concat());
    assert_eq!(apps[0].stored(), 1);
}

#[test]
fn one_replica_at_a_time_works_a_shared_folder_and_the_jobs() {
    let setup = need!(Setup::shared()).set("job-interval", "100ms");
    let folder = setup.path("shared-drop");
    let mut apps = Vec::from(start_together(setup.clone().set("drop", text(&folder))));
    let drop_one = |version: usize| {
        let path = Package::named(&format!("kern-{version}.tar.gz")).save_in(folder.join("main"));
        eventually("it was taken", || !path.exists());
    };
    (0..3).for_each(drop_one);
    let counting = |apps: &[TestApp], metric: &str| {
        apps.iter().map(|app| app.get("/metrics").text().contains(metric)).collect::<Vec<_>>()
    };
    let (publishers, collectors) = (counting(&apps, "uploads_total"), counting(&apps, "job=\"collection\""));
    assert!(publishers[0] != publishers[1] && collectors[0] != collectors[1]);
    apps.remove(usize::from(publishers[1]));
    drop_one(3);
    eventually("the other runs the jobs", || counting(&apps, "job=\"collection\"") == [true]);
}

#[test]
fn a_database_outage_passes_without_a_restart() {
    let database = Arc::new(need!(Database::new()));
    let address = database.url.split(['@', '/']).nth(3).unwrap();
    let relay = Relay::to(address);
    let setup =
        Setup::new().on_database(database.clone()).set("database", &database.url.replace(address, &relay.address));
    let app = setup.set("max-stale", "10s").start();
    app.publish("/", &[WHEEL]);
    app.get("/simple/kern/").ok();
    relay.cut();
    eventually("it is not ready", || app.get("/ready").status == 503 && app.log().contains("database does not answer"));
    app.get("/simple/kern/").ok();
    assert_eq!(app.upload("/", &Package::named("kern-2.0.tar.gz")).is(503, "database").header("retry-after"), "5");
    eventually("old pages are no longer served", || app.get("/simple/kern/").status == 503);
    app.get("/health").ok();
    relay.mend();
    eventually("it is ready", || app.get("/ready").status == 200);
    app.publish("/", &["kern-2.0.tar.gz"]);
}

#[test]
fn a_bucket_outage_passes_without_a_restart() {
    let bucket = need!(Bucket::new());
    let relay = Relay::to(bucket.endpoint.trim_start_matches("http://"));
    let app = Setup::new().on_bucket(bucket).env("AWS_ENDPOINT_URL", &format!("http://{}", relay.address)).start();
    let wheels = [1000, 20 << 20].map(|size| Package::named(&format!("kern-{size}-py3-none-any.whl")).padded(size));
    relay.cut();
    app.get("/ready").is(503, "storage");
    wheels.iter().for_each(|wheel| assert_eq!(app.upload("/", wheel).is(503, "storage").header("retry-after"), "5"));
    assert!(app.listed("/simple/kern/").is_empty());
    relay.mend();
    app.get("/ready").ok();
    wheels.iter().for_each(|wheel| drop(app.upload("/", wheel).ok()));
    app.upload("/", &Package::named(WHEEL).with_bytes(vec![1; 20 << 20])).is(400, "broken");
    eventually("only the two are stored", || app.stored() == 2);
}

#[test]
fn a_wrong_bucket_or_key_stops_the_start() {
    let setup = Setup::embedded().on_bucket(need!(Bucket::new()));
    setup.clone().set("storage", "s3://absent/x").run("serve").fails("The bucket absent does not exist");
    let refusing = Mock::new();
    refusing.on("*", Answer::status(403));
    let setup = if std::env::var_os("TEST_S3_CHECKS_KEYS").is_some() {
        setup
    } else {
        setup.env("AWS_ENDPOINT_URL", &refusing.url)
    };
    assert!(
        !setup.env("AWS_SECRET_ACCESS_KEY", "hunter2").run("serve").fails("refuses these keys").err.contains("hunter2")
    );
}

#[test]
fn a_database_and_a_storage_only_work_as_a_pair() {
    let [one, two] = [(); 2].map(|()| Setup::embedded().start().kill());
    one.clone().set("storage", text(&two.path("data/storage"))).run("serve").fails("belongs to another database");
    one.clone().set("storage", text(&one.path("empty"))).run("serve").fails("belongs to another storage");
    sql(&format!("sqlite://{}", one.path("data/wheelyard.db").display()), "INSERT INTO migrations VALUES (99)");
    one.run("serve").fails("The database is from a newer Wheelyard");
}
