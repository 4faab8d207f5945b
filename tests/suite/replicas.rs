//! Several servers on PostgreSQL and a bucket.

use reqwest::Method;

use crate::support::*;

const WHEEL: &str = "kern-1.0-py3-none-any.whl";

fn start_together(setup: Setup) -> [TestApp; 2] {
    std::thread::scope(|scope| {
        [setup.replica(), setup]
            .map(|setup| scope.spawn(|| setup.start()))
            .map(|start| start.join().unwrap())
    })
}

#[test]
fn replicas_see_each_others_changes() {
    let [one, two] = start_together(need!(Setup::shared()));
    one.cli("channel create nightly");
    let (token, wheel) = (
        one.token("ci --role read"),
        Package::named(WHEEL).padded(20 << 20),
    );
    two.get_as("", &token, "/nightly/").ok();
    one.upload("/nightly/", &wheel).ok();
    eventually("the upload shows", || {
        two.get("/nightly/").text().contains("kern")
    });
    two.get(&two.links("/nightly/kern/")[0])
        .has_bytes(&wheel.bytes());
    one.cli("yank kern==1.0 --channel nightly");
    eventually("the yank shows", || {
        two.json_page("/nightly/kern/").json()["files"][0]["yanked"] == true
    });
    one.cli("token revoke ci");
    eventually("the token ended", || {
        two.get_as("", &token, "/nightly/").status == 401
    });
    one.cli("delete kern==1.0 --channel nightly --yes");
    eventually("the download stopped", || {
        two.request(Method::HEAD, &wheel.path_in("nightly"))
            .reply()
            .status
            == 404
    });
}

#[test]
fn a_filename_has_one_winner_across_replicas() {
    let apps = start_together(need!(Setup::shared()));
    let upload = |number: usize| {
        apps[number % 2]
            .upload("/", &Package::named(WHEEL).rebuilt(number))
            .status
    };
    let mut statuses: Vec<u16> = std::thread::scope(|scope| {
        let uploads: Vec<_> = (0..16)
            .map(|number| scope.spawn(move || upload(number)))
            .collect();
        uploads
            .into_iter()
            .map(|upload| upload.join().unwrap())
            .collect()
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
        apps.iter()
            .map(|app| app.get("/metrics").text().contains(metric))
            .collect::<Vec<_>>()
    };
    let (publishers, collectors) = (
        counting(&apps, "uploads_total"),
        counting(&apps, "job=\"collection\""),
    );
    assert!(publishers[0] != publishers[1] && collectors[0] != collectors[1]);
    apps.remove(usize::from(publishers[1]));
    drop_one(3);
    eventually("the other runs the jobs", || {
        counting(&apps, "job=\"collection\"") == [true]
    });
}

#[test]
fn a_database_and_a_storage_only_work_as_a_pair() {
    let [one, two] = [(); 2].map(|()| Setup::embedded().start().kill());
    one.clone()
        .set("storage", text(&two.path("data/storage")))
        .run("serve")
        .fails("belongs to another database");
    one.clone()
        .set("storage", text(&one.path("empty")))
        .run("serve")
        .fails("belongs to another storage");
    sql(
        &format!("sqlite://{}", one.path("data/wheelyard.db").display()),
        "INSERT INTO migrations VALUES (99)",
    );
    one.run("serve")
        .fails("The database is from a newer Wheelyard");
}
