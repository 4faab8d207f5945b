//! Giving other people's wheels the label that an index needs.

use std::io::{Cursor, Read, Write};
use std::path::Path;

use crate::support::*;

const FLASH: &str = "attn-2.7.4+cu12torch2.5cxx11abiFALSE-py3-none-any.whl";

/// As flash-attn's wheels are: built without a label, and then renamed.
fn renamed(built: Package, filename: &str) -> Package {
    Package::named(filename).with_bytes(built.bytes())
}

fn flash() -> Package {
    let built = Package::named("attn-2.7.4-py3-none-any.whl")
        .member("attn-2.7.4.data/scripts/attn tool", "#!/bin/sh\n");
    renamed(built.member("attn-2.7.4.dist-info/RECORD.jws", "{}"), FLASH)
}

/// Each member's path, and its bytes as they are in the archive.
fn raw_members(wheel: &[u8]) -> Vec<(String, Vec<u8>)> {
    let mut archive = zip::ZipArchive::new(Cursor::new(wheel)).unwrap();
    let member = |index| {
        let (mut member, mut bytes) = (archive.by_index_raw(index).unwrap(), Vec::new());
        member.read_to_end(&mut bytes).unwrap();
        (member.name().unwrap().into_owned(), bytes)
    };
    (0..zip::ZipArchive::new(Cursor::new(wheel)).unwrap().len())
        .map(member)
        .collect()
}

/// Has Python check that RECORD lists every member, with its hash and size.
fn check_record(installer: &Installer, wheel: &Path) {
    let script = "import base64, csv, hashlib, sys, zipfile
wheel = zipfile.ZipFile(sys.argv[1])
(record,) = [name for name in wheel.namelist() if name.endswith('/RECORD')]
rows = list(csv.reader(wheel.read(record).decode().splitlines()))
assert sorted(row[0] for row in rows) == sorted(wheel.namelist()), rows
for name, digest, size in (row for row in rows if row[0] != record):
    real = base64.urlsafe_b64encode(hashlib.sha256(wheel.read(name)).digest()).rstrip(b'=').decode()
    assert (digest, int(size)) == ('sha256=' + real, len(wheel.read(name))), name";
    installer
        .command("python -c")
        .arg(script)
        .arg(wheel)
        .run()
        .ok();
}

#[test]
fn pip_installs_a_renamed_wheel_once_it_is_relabelled_on_the_way() {
    let (installer, app) = (need!(Installer::new()), TestApp::start());
    app.cli("channel create raw");
    let path = flash().save_in(app.path("dist"));
    assert_has(
        &app.run("publish dist --to raw").err,
        "'wheelyard publish --relabel'",
    );
    app.upload("/raw/", &flash()).is(200, "'wheelyard relabel'");
    for warning in [
        app.run("list --channel raw").err,
        app.cli("why attn --channel raw"),
        app.get("/ui/raw/attn/").text(),
    ] {
        assert_has(&warning, "wheelyard relabel");
    }
    installer
        .try_install(
            "pip",
            &format!("attn -i {}", app.index_url(ADMIN, "/raw/simple/")),
        )
        .0
        .fails("inconsistent");

    assert_eq!(app.json("publish dist --relabel")["counts"]["new"], 1);
    assert_eq!(app.json("publish dist --relabel")["counts"]["identical"], 1);
    assert!(std::fs::read(path).unwrap() == flash().bytes());
    for client in ["pip", "uv pip"] {
        let index = app.index_url(ADMIN, "/main/cu124/torch2.5/simple/");
        assert_eq!(
            installer.install(client, &format!("attn -i {index}")).len(),
            1
        );
    }
}

#[test]
fn the_name_folders_metadata_and_record_agree_and_the_rest_is_copied() {
    let (installer, here) = (need!(Installer::new()), Setup::embedded());
    flash().save_in(here.path("dist"));
    assert_has(&here.run("relabel dist").err, "The signature of attn-2.7.4");
    let path = here.path("relabelled").join(FLASH);
    check_record(&installer, &path);
    let bytes = std::fs::read(&path).unwrap();
    let (before, after) = (raw_members(&flash().bytes()), raw_members(&bytes));
    let stem = "attn-2.7.4+cu12torch2.5cxx11abiFALSE";
    let paths: Vec<String> = after
        .iter()
        .map(|(path, _)| path.replace(stem, "*"))
        .collect();
    assert_eq!(
        paths,
        [
            "*.data/scripts/attn tool",
            "attn.py",
            "*.dist-info/METADATA",
            "*.dist-info/WHEEL",
            "*.dist-info/RECORD"
        ]
    );
    assert_eq!((&after[0].1, &after[1].1), (&before[1].1, &before[2].1));
    assert_has(
        str::from_utf8(&after[2].1).unwrap(),
        "\nVersion: 2.7.4+cu12torch2.5cxx11abifalse\n",
    );

    here.run("relabel dist").ok();
    assert_has(
        &here.run("relabel relabelled --out-dir again --json").ok(),
        "\"changed\": false",
    );
    assert!(std::fs::read(here.path("again").join(FLASH)).unwrap() == bytes);
    assert_eq!(files_below(&here.path("relabelled")), [path]);
}

#[test]
fn an_unlabelled_wheel_gets_its_variant() {
    let (installer, app) = (need!(Installer::new()), TestApp::start());
    let metadata = "\u{feff}Metadata-Version: 2.1\r\nName: Kern\r\nversion: 1.0\r\n\r\nVersion: in the text\r\n";
    Package::named("kern-1.0-7-py3-none-any.whl")
        .with_metadata(metadata)
        .save_in(app.path("dist"));
    Package::named("kern-1.0.tar.gz").save_in(app.path("dist"));
    let written = app.cli("relabel dist --label CU124/torch2.5 --out-dir out");
    assert_eq!(written, "out/kern-1.0+cu124.torch2.5-7-py3-none-any.whl\n");
    check_record(&installer, &app.path(written.trim()));
    assert_eq!(
        app.cli("relabel out --label +cpu"),
        "relabelled/kern-1.0+cpu-7-py3-none-any.whl\n"
    );

    assert_eq!(
        app.json("publish dist --label cu124.torch2.5")["counts"]["new"],
        2
    );
    assert_eq!(app.json("publish out")["counts"]["identical"], 1);
    assert_eq!(app.listed("/main/cu118/simple/kern/"), ["kern-1.0.tar.gz"]);
}

#[test]
fn a_refusal_names_its_cause_and_loses_nothing() {
    let app = TestApp::start();
    let path = flash().save_in(app.path("dist"));
    app.run("relabel dist --out-dir dist")
        .fails("is there already, with other bytes");
    assert!(std::fs::read(&path).unwrap() == flash().bytes());
    assert_eq!(files_below(&app.path("dist")), [path]);
    app.run("relabel dist --label cu124!")
        .fails("is not a label");
    app.run(&format!("relabel dist --label {}", "x".repeat(195)))
        .fails("cannot have that label");

    let built = || Package::named("kern-1.0+cu118-py3-none-any.whl");
    for (wheel, cause) in [
        (
            renamed(built(), "kern-2.0-py3-none-any.whl"),
            "gives the version '1.0+cu118'",
        ),
        (
            renamed(built(), "ker-1.0-py3-none-any.whl"),
            "gives the project 'kern'",
        ),
        (
            built().with_bytes(&built().bytes()[..200]),
            "is broken or cut short",
        ),
    ] {
        app.run(&format!(
            "relabel {}",
            text(&wheel.save_in(app.path("bad")))
        ))
        .fails(cause);
    }
    assert_has(
        &app.run("relabel dist --label rcom6.2").err,
        "names no accelerator and no torch",
    );
    assert_has(
        &app.run("relabel dist --label cpu").err,
        "has a label already, and loses it",
    );
    renamed(built(), "kern-1.0-py3-none-any.whl").save_in(app.path("stripped"));
    assert_has(&app.cli("relabel stripped"), "kern-1.0+cu118-");
    let other_label = renamed(built(), "kern-1.0+cu124-py3-none-any.whl");
    app.upload("/", &other_label)
        .is(400, "'wheelyard relabel' changes its label");
    app.cli(&format!(
        "publish --relabel {}",
        text(&other_label.save_in(app.path("other")))
    ));
}

#[test]
fn a_wheel_with_zip64_records_stays_sound() {
    let (installer, here) = (need!(Installer::new()), Setup::embedded());
    let built = Package::named("kern-1.0-py3-none-any.whl").bytes();
    let mut wheel = zip::ZipWriter::new_append(Cursor::new(built)).unwrap();
    let options =
        zip::write::SimpleFileOptions::DEFAULT.compression_method(zip::CompressionMethod::Stored);
    wheel
        .start_file(
            "large.bin",
            options.large_file(true).unix_permissions(0o755),
        )
        .unwrap();
    wheel.write_all(b"in a record for large files").unwrap();
    // More members than the plain index can count.
    (0..66_000).for_each(|number| wheel.start_file(format!("data/{number}"), options).unwrap());
    write(
        here.path("kern-1.0+cpu-py3-none-any.whl"),
        wheel.finish().unwrap().into_inner(),
    );
    here.run("relabel kern-1.0+cpu-py3-none-any.whl").ok();
    let script = "import sys, zipfile
wheel = zipfile.ZipFile(sys.argv[1])
print(wheel.testzip(), len(wheel.namelist()), oct(wheel.getinfo('large.bin').external_attr >> 16))";
    let said = installer
        .command("python -c")
        .arg(script)
        .arg(here.path("relabelled/kern-1.0+cpu-py3-none-any.whl"))
        .run();
    assert_eq!(said.ok().trim(), "None 66005 0o100755");
}
