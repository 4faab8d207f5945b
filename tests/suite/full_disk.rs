//! A data folder on a small disk of its own.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;

use crate::support::*;

/// A tmpfs in a mount namespace, which lasts as long as the process that holds it.
struct SmallDisk {
    holder: Stopper,
    /// Where it is for those in the namespace.
    inside: PathBuf,
    outside: PathBuf,
}

impl SmallDisk {
    /// None where the kernel gives this user no namespaces. `setup` then has its data folder on the disk.
    fn mount(setup: &Setup) -> Option<Self> {
        let inside = setup.path("disk");
        std::fs::create_dir(&inside).unwrap();
        let script = r#"mount -t tmpfs -o size=48m none "$0" && echo mounted && exec sleep 600"#;
        let mut command = clean_command("unshare");
        command
            .args(["--map-root-user", "--mount", "sh", "-c", script])
            .arg(&inside)
            .stdout(Stdio::piped());
        let mut holder = Stopper(command.spawn().ok()?);
        BufReader::new(holder.0.stdout.take().unwrap())
            .lines()
            .next()?
            .ok()?;
        let outside = PathBuf::from(format!("/proc/{}/root{}", holder.0.id(), inside.display()));
        std::os::unix::fs::symlink(outside.join("data"), setup.path("data")).unwrap();
        Some(Self {
            holder,
            inside,
            outside,
        })
    }

    fn serve(&self, setup: Setup) -> TestApp {
        let mut nsenter = clean_command("nsenter");
        nsenter.args([
            "--user",
            "--mount",
            "--preserve-credentials",
            "--target",
            &self.holder.0.id().to_string(),
        ]);
        nsenter.arg("env").arg(format!(
            "WHEELYARD_DATA={}",
            self.inside.join("data").display()
        ));
        setup.start_through(nsenter)
    }

    fn fill(&self, name: &str) {
        let mut file = std::fs::File::create(self.outside.join(name)).unwrap();
        let error = std::io::copy(&mut std::io::repeat(1), &mut file).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    }
}

#[test]
fn on_a_full_disk_the_server_starts_and_serves_and_an_admin_can_free_space() {
    let (setup, mock) = (Setup::embedded().set("upstream-ttl", "0s"), Mock::new());
    let Some(disk) = SmallDisk::mount(&setup) else {
        assert!(!is_ci(), "the kernel allows no mount namespace");
        return eprintln!("skipped: the kernel allows no mount namespace");
    };
    let app = disk.serve(setup);
    let (large, small) = (
        Package::named("big-1.0-py3-none-any.whl").padded(20 << 20),
        Package::named("kern-1.0.tar.gz"),
    );
    app.upload("/", &large).ok();
    mock.on(
        "/numpy/",
        Answer::of("<a href='/numpy-2.0.tar.gz'>numpy-2.0.tar.gz</a>"),
    );
    app.cli(&format!("channel set main --upstream {}", mock.url));
    let reads_work = |app: &TestApp| {
        app.get(&app.links("/simple/big/")[0])
            .has_bytes(&large.bytes());
        assert_eq!(app.listed("/simple/numpy/"), ["numpy-2.0.tar.gz"]);
        app.get("/ui/main/big/").ok();
    };
    reads_work(&app);

    disk.fill("ballast");
    reads_work(&app);
    app.upload("/", &small).is(507, "");
    let setup = app.kill();
    let app = disk.serve(setup);
    reads_work(&app);
    app.upload("/", &small).is(507, "");

    app.cli("delete big==1.0 --purge --yes");
    eventually("there is space again", || {
        app.upload("/", &small).status == 200
    });
}

#[test]
fn a_disk_that_fills_stops_uploads_and_caching_and_no_install() {
    let (setup, mock) = (Setup::embedded(), Mock::new());
    let disk = need!(SmallDisk::mount(&setup));
    let app = disk.serve(setup);
    let wheels = [("small-1", 1), ("large-1", 12), ("wrong-1", 12)]
        .map(|(name, mibs)| Package::pure(name).padded(mibs << 20));
    for (project, wheel) in ["small", "large", "wrong"].iter().zip(&wheels) {
        offer(&mock, "", project, &[wheel]);
    }
    mock.on(
        &format!("/{}", wheels[2].filename),
        Answer::of(wheels[1].bytes()),
    );
    app.cli(&format!("channel set main --upstream {}", mock.url));
    let mut uploads = (0..48).map(|number| {
        app.upload(
            "/",
            &Package::pure(&format!("ours-{number}"))
                .padded(1 << 20)
                .rebuilt(number),
        )
    });
    uploads
        .find(|reply| reply.status != 200)
        .unwrap()
        .is(507, "is kept for installs");

    let stored = app.stored();
    for (project, wheel) in ["small", "large"].iter().zip(&wheels) {
        app.get(&app.links(&format!("/simple/{project}/"))[0])
            .has_bytes(&wheel.bytes());
    }
    eventually("nothing more is stored", || app.stored() == stored);
    let wrong = app
        .request(reqwest::Method::GET, &app.links("/simple/wrong/")[0])
        .send()
        .unwrap();
    assert!(wrong.bytes().is_err());

    let tiny = Package::pure("tiny-1");
    offer(&mock, "", "tiny", &[&tiny]);
    app.cli("channel set main --keep-upstream");
    let link = app.links("/simple/tiny/").remove(0);
    app.get(&link).ok();
    mock.on(&format!("/{}", tiny.filename), Answer::status(404));
    app.get(&link).has_bytes(&tiny.bytes());
}
