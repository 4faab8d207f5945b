//! What the upload API takes and refuses.

use blake2::digest::consts::U32;
use reqwest::Method;
use reqwest::blocking::multipart::Form;
use sha2::Digest;

use crate::support::*;

const WHEEL: &str = "kern-1.0-py3-none-any.whl";

#[test]
fn every_spelling_of_the_upload_url_stores() {
    let app = TestApp::start();
    let paths = [
        "/",
        "/simple/",
        "/simple",
        "/legacy",
        "/legacy/",
        "/main",
        "/main/",
        "/main/legacy/",
        "/main/simple",
        "/main/xpu/",
    ];
    for (version, path) in paths.iter().enumerate() {
        app.publish(path, &[&format!("kern-{version}.tar.gz")]);
    }
    assert_eq!(app.listed("/simple/kern/").len(), paths.len());
    app.upload("/main/kern/", &Package::named(WHEEL))
        .is(404, "takes no uploads");
    app.upload("/mian/", &Package::named(WHEEL))
        .is(404, "Did you mean 'main'?");
}

#[test]
fn whatever_pip_installs_is_taken_unchanged() {
    let app = TestApp::start();
    let wheel = |version: &str| Package::named(&format!("larch-{version}-py3-none-any.whl"));
    let mut packages = vec![
        wheel("1").member("larch/_vendor/twig-0.3.dist-info/METADATA", "Name: twig\nVersion: 0.3\n"),
        wheel("2").with_metadata(
            "Metadata-Version: 2.9\r\nName: Larch\r\nVersion: 2.0\r\nNew-Field: x\r\nLicense-File: L\r\n\r\nCaf\u{e9}",
        ),
        wheel("3").field(&format!("\n{}", "A long description. ".repeat(150_000))),
        wheel("4+cu118").with_metadata("Metadata-Version: 2.0\nName: larch\nVersion: 4\n"),
        Package::named("larch-5-1-py3-none-any-gpu.whl"),
        Package::named("larch-6.tar.gz").member("vendor/twig/PKG-INFO", "Name: twig\nVersion: 0.3\n"),
    ];
    packages.extend(
        ["tgz", "zip", "tar.bz2", "tar.xz"]
            .map(|suffix| Package::named(&format!("larch-7.{suffix}"))),
    );
    for package in &packages {
        app.upload("/", package).ok();
        app.get(&package.path_in("main"))
            .has_bytes(&package.bytes());
        if package.filename.ends_with(".whl") {
            app.get(&format!("{}.metadata", package.path_in("main")))
                .has_bytes(package.metadata.as_bytes());
        }
    }
    assert_eq!(app.listed("/simple/larch/").len(), packages.len());
    assert_has(&app.cli("list larch==4"), "pip discards it");
    app.publish("/", &["tide-tables-2-1.2.tar.gz"]);
    assert_eq!(
        app.listed("/simple/tide-tables-2/"),
        ["tide-tables-2-1.2.tar.gz"]
    );
}

#[test]
fn a_refusal_names_its_cause_twice_and_stores_nothing() {
    let app = TestApp::start();
    let (wheel, sdist) = (Package::named(WHEEL), Package::named("kern-1.0.tar.gz"));
    let cut = |package: &Package| {
        package
            .clone()
            .with_bytes(&package.bytes()[..package.bytes().len() - 6])
    };
    for (package, cause) in [
        (cut(&wheel), "broken or cut short"),
        (cut(&sdist), "broken or cut short"),
        (wheel.clone().with_bytes("text"), "broken or cut short"),
        (wheel.clone().with_bytes(""), "broken or cut short"),
        (
            wheel.clone().with_metadata("Name: other\nVersion: 1.0\n"),
            "gives the project 'other'",
        ),
        (
            sdist.clone().with_metadata("Name: kern\nVersion: 1.1\n"),
            "gives the version '1.1'",
        ),
        (
            wheel
                .clone()
                .with_metadata("Name: kern\nVersion: 1.0+cpu\n"),
            "gives the version '1.0+cpu'",
        ),
        (
            wheel
                .clone()
                .with_metadata("Name: caf\u{e9}\u{1b}\nVersion: 1.0\n"),
            "'café\\u{1b}'",
        ),
        (
            wheel
                .clone()
                .member("other-1.0.dist-info/METADATA", "Name: other\n"),
            "2 top-level .dist-info",
        ),
        (Package::named("kern-1.0-py3.8.egg"), "'kern-1.0-py3.8.egg'"),
        (Package::named("kern-latest-py3-none-any.whl"), "'latest'"),
        (Package::named("../kern-1.0-py3-none-any.whl"), "'../kern"),
    ] {
        let reply = app.upload("/", &package).is(400, cause);
        // A status line has only ASCII.
        assert_eq!(
            reply.reason,
            Some(reply.text().trim_end().replace('é', "\\u{e9}"))
        );
    }
    let post = |form| app.request(Method::POST, "/").multipart(form).reply();
    post(Form::new().text(":action", "file_upload")).is(400, "has no file");
    post(Form::new().text(":action", "submit")).is(400, "'submit' does nothing");
    let unfinished = format!(
        "--b\r\nContent-Disposition: form-data; name=\"content\"; filename=\"{WHEEL}\"\r\n\r\n"
    );
    let request = app
        .request(Method::POST, "/")
        .header("content-type", "multipart/form-data; boundary=b");
    request
        .body([unfinished.into_bytes(), wheel.bytes()].concat())
        .reply()
        .is(400, "cut short");
    assert_eq!(app.stored(), 0);
}

#[test]
fn the_strongest_digest_is_checked() {
    let app = TestApp::start();
    let wheel = Package::named(WHEEL);
    let post = |fields: &[(&str, &str)]| {
        app.request(Method::POST, "/")
            .multipart(wheel.form_with(fields))
            .reply()
    };
    let (md5, blake2) = (
        hex::encode(md5::Md5::digest(wheel.bytes())),
        hex::encode(blake2::Blake2b::<U32>::digest(wheel.bytes())),
    );
    post(&[("md5_digest", &md5), ("sha256_digest", "00")]).is(400, "sha256 digest");
    post(&[("md5_digest", &md5), ("blake2_256_digest", "00")]).is(400, "blake2_256 digest");
    post(&[("md5_digest", "00"), ("sha256_digest", "")]).is(400, "md5 digest");
    assert_eq!(app.stored(), 0);
    post(&[("md5_digest", &md5.to_uppercase())]).ok();
    post(&[("blake2_256_digest", &blake2)]).ok();
}

#[test]
fn a_refusal_reaches_a_client_that_is_still_sending() {
    use std::io::Write;
    let app = TestApp::start();
    let mut stream = std::net::TcpStream::connect(app.address()).unwrap();
    write!(
        stream,
        "POST /main/ HTTP/1.1\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
        80 << 20
    )
    .unwrap();
    stream.write_all(&vec![0; 80 << 20]).unwrap();
    assert_has(
        &std::io::read_to_string(stream).unwrap(),
        "HTTP/1.1 401 This needs a valid token",
    );
}

#[test]
fn the_same_filename_again_follows_the_policy() {
    let app = TestApp::start();
    let (first, second) = (Package::named(WHEEL), Package::named(WHEEL).rebuilt(2));
    for (channel, policy) in [
        ("strict", "reject"),
        ("lax", "skip"),
        ("rolling", "replace"),
    ] {
        app.cli(&format!("channel create {channel} --on-conflict {policy}"));
        app.upload(&format!("/{channel}/"), &first).ok();
        app.upload(&format!("/{channel}/"), &first)
            .is(200, "same bytes");
    }
    let conflict = app
        .upload("/strict/", &second)
        .is(409, "File already exists")
        .text();
    [
        &sha256(&first.bytes()),
        &sha256(&second.bytes()),
        "?skip_existing=true",
    ]
    .iter()
    .for_each(|part| assert_has(&conflict, part));
    app.upload("/strict/?skip-exisitng=1", &second)
        .is(400, "Write ?skip_existing=true");
    for path in [
        "/lax/",
        "/strict/?skip_existing=true",
        "/rolling/?skip_existing=true",
    ] {
        app.upload(path, &second).is(200, "skipped");
    }
    assert_eq!(app.links("/lax/kern/"), [first.path_in("lax")]);
    assert_eq!(app.json("log --channel lax")[0]["action"], "skip");
    app.upload("/rolling/", &second).is(200, "replaces");
    assert_eq!(app.links("/rolling/kern/"), [second.path_in("rolling")]);
    app.get(&first.path_in("rolling")).has_bytes(&first.bytes());
}

#[test]
fn of_sixteen_rivals_for_a_filename_one_wins() {
    let app = TestApp::start();
    let rivals: Vec<Package> = (0..16)
        .map(|number| Package::named(WHEEL).rebuilt(number))
        .collect();
    let statuses: Vec<u16> = std::thread::scope(|scope| {
        let uploads: Vec<_> = rivals
            .iter()
            .map(|rival| scope.spawn(|| app.upload("/", rival).status))
            .collect();
        uploads
            .into_iter()
            .map(|upload| upload.join().unwrap())
            .collect()
    });
    assert_eq!(statuses.iter().filter(|status| **status == 409).count(), 15);
    let winner = &rivals[statuses.iter().position(|status| *status == 200).unwrap()];
    app.get(&app.links("/simple/kern/")[0])
        .has_bytes(&winner.bytes());
    assert_eq!(app.stored(), 1);
}

#[test]
fn a_full_disk_answers_507_and_loses_nothing() {
    let app = Setup::new().start_limited("-f 4096");
    app.publish("/", &[WHEEL]);
    app.upload(
        "/",
        &Package::named("kern-2.0-py3-none-any.whl").padded(6 << 20),
    )
    .is(507, "disk is full");
    app.publish("/", &["kern-3.0.tar.gz"]);
    assert_eq!((app.listed("/simple/kern/").len(), app.stored()), (2, 2));
}

#[test]
fn memory_does_not_grow_with_a_file() {
    let app = Setup::embedded().start();
    app.publish("/", &["kern-0.1.tar.gz"]);
    let (before, wheel) = (
        need!(app.peak_memory()),
        Package::named(WHEEL).padded(150 << 20),
    );
    let classifiers = [("classifiers", "Topic :: Any"); 2000];
    app.request(Method::POST, "/")
        .multipart(wheel.form_with(&classifiers))
        .reply()
        .ok();
    app.get(&wheel.path_in("main")).has_bytes(&wheel.bytes());
    assert!(
        app.peak_memory().unwrap() < before + 32,
        "it grew from {before} MiB to {:?}",
        app.peak_memory()
    );
}

#[test]
fn files_that_arrive_together_each_get_their_own_answer() {
    let app = TestApp::start();
    let wheel = |job: usize| {
        Package::named(&format!("kern-{}-py3-none-any.whl", job / 3)).rebuilt((job % 3) as _)
    };
    let statuses: Vec<u16> = std::thread::scope(|scope| {
        let (app, wheel) = (&app, &wheel);
        let jobs: Vec<_> = (0..36)
            .map(|job| scope.spawn(move || app.upload("/main/", &wheel(job)).status))
            .collect();
        jobs.into_iter().map(|job| job.join().unwrap()).collect()
    });
    for (release, rivals) in statuses.chunks(3).enumerate() {
        assert_eq!(
            rivals.iter().filter(|status| **status == 409).count(),
            2,
            "{rivals:?}"
        );
        let winner = wheel(release * 3 + rivals.iter().position(|status| *status == 200).unwrap());
        app.get(&winner.path_in("main")).has_bytes(&winner.bytes());
    }
    eventually("only the winners are stored", || app.stored() == 12);
}

#[test]
fn a_compression_that_uv_refuses_is_accepted_with_a_warning() {
    let app = TestApp::start();
    let mut repacked = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let mut plain =
        zip::ZipArchive::new(std::io::Cursor::new(Package::named(WHEEL).bytes())).unwrap();
    for at in 0..plain.len() {
        let mut member = plain.by_index(at).unwrap();
        let name = member.name().unwrap().to_string();
        let method = if name.ends_with(".py") {
            zip::CompressionMethod::Xz
        } else {
            zip::CompressionMethod::Deflated
        };
        repacked
            .start_file(
                name,
                zip::write::SimpleFileOptions::DEFAULT.compression_method(method),
            )
            .unwrap();
        std::io::copy(&mut member, &mut repacked).unwrap();
    }
    let wheel = Package::named(WHEEL).with_bytes(repacked.finish().unwrap().into_inner());
    app.upload("/", &wheel)
        .is(200, "which current uv refuses. Build it with deflate.");
    app.upload("/", &Package::named("kern-2.0.tar.bz2"))
        .is(200, "Build it as .tar.gz.");
    let sdist = Package::named("kern-3.0.tar.xz").save_in(app.path("dist"));
    assert_has(
        &app.run(&format!("publish {}", sdist.display())).err,
        "warning: kern-3.0.tar.xz is compressed",
    );
    assert!(
        !app.upload("/", &Package::named("kern-4.0.tar.gz"))
            .ok()
            .text()
            .contains("Warning")
    );
}

#[test]
fn a_wheel_with_two_dist_info_folders_is_refused_with_both_names() {
    let wheel = Package::named(WHEEL).member("stale-0.9.dist-info/METADATA", "Name: stale");
    let refusal = TestApp::start()
        .upload("/", &wheel)
        .is(400, "'stale-0.9.dist-info'");
    assert_has(&refusal.text(), "'kern-1.0.dist-info'");
}
