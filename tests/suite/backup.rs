//! `verify`, `backup` and `restore`.

use crate::access::add_user;
use crate::support::*;

#[test]
fn verify_names_each_fault_and_an_upload_repairs_it() {
    let app = Setup::embedded().start();
    let wheels = [1, 2, 3]
        .map(|version| Package::named(&format!("kern-{version}-py3-none-any.whl")).padded(200_000));
    let [missing, cut, rotten] = wheels.each_ref().map(|wheel| {
        app.upload("/", wheel).ok();
        app.get(&wheel.path_in("main")).ok();
        wheel.save_in(app.path("dist"));
        files_below(&app.path("data/storage/blobs"))
            .into_iter()
            .find(|path| std::fs::read(path).unwrap() == wheel.bytes())
            .unwrap()
    });
    std::fs::remove_file(missing).unwrap();
    write(cut, "short");
    write(rotten, vec![0; wheels[2].bytes().len()]);
    for wheel in &wheels[..2] {
        app.get(&wheel.path_in("main")).is(500, "");
    }
    app.run("verify")
        .fails("main/kern-1-py3-none-any.whl: its bytes are missing")
        .fails("kern-2-py3-none-any.whl: it has 5 bytes")
        .fails("2 faults");
    app.run("verify --deep")
        .fails("kern-3-py3-none-any.whl: its bytes do not match")
        .fails("3 faults");
    eventually("the rotten file is no longer served", || {
        app.get(&wheels[2].path_in("main")).status == 500
    });
    app.run("backup copy").fails("so the backup lacks them");
    app.cli("publish dist");
    app.cli("verify --deep");
    for wheel in &wheels {
        app.get(&wheel.path_in("main")).has_bytes(&wheel.bytes());
    }
}

#[test]
fn verify_names_the_files_whose_rows_are_lost() {
    let app = TestApp::start();
    for version in 1..=3 {
        app.upload(
            "/",
            &Package::named(&format!("kern-{version}-py3-none-any.whl")),
        )
        .ok();
    }
    for (table, column, version) in [
        ("blobs", "sha256", 1),
        ("core_metadata", "metadata_sha256", 2),
    ] {
        let lost = format!(
            "SELECT {column} FROM files WHERE filename = 'kern-{version}-py3-none-any.whl'"
        );
        sql(
            &app.database_url(),
            &format!("DELETE FROM {table} WHERE sha256 IN ({lost})"),
        );
    }
    app.run("verify")
        .fails("kern-1-py3-none-any.whl: the database has lost")
        .fails("kern-2-py3-none-any.whl: the database has lost")
        .fails("2 faults");
}

#[test]
fn a_backup_is_incremental_and_restores_everything() {
    let app = TestApp::start();
    app.cli("channel create nightly --keep-last 3");
    let wheel = Package::named("kern-1.0-cp311-cp311-linux_x86_64.whl").padded(9 << 20);
    app.upload("/nightly/cu118/", &wheel).ok();
    app.publish("/", &["gone-1.0.tar.gz"]);
    let token = app.token("ci --role read");
    let folder = app.path("copy");
    assert_eq!(app.json("backup copy")["copied"], 2);
    add_user(&app, "add ops --role read", PASSWORD);
    app.publish("/nightly/", &["kern-2.0.tar.gz"]);
    app.cli("yank kern==1.0 --channel nightly --reason old");
    app.cli("delete gone==1.0 --purge --yes");
    assert_eq!(app.json("backup copy")["copied"], 1);
    assert_eq!(files_below(&folder.join("blobs")).len(), 2);

    let restore = format!("restore {}", folder.display());
    for target in [Setup::embedded(), Setup::new()] {
        target.run(&restore).ok();
        target.run(&restore).fails("holds data already");
        let restored = target.set("admin-token", "").set("token", ADMIN).start();
        assert_eq!(
            restored
                .get_as("", &token, "/nightly/cu118/kern/")
                .ok()
                .text(),
            app.get("/nightly/cu118/kern/").text()
        );
        restored
            .get_as("ops", PASSWORD, &wheel.path_in("nightly"))
            .has_bytes(&wheel.bytes());
        assert_eq!(restored.cli("log"), app.cli("log"));
        assert_eq!(restored.cli("channel list"), app.cli("channel list"));
        restored.publish("/", &["kern-3.0.tar.gz"]);
        restored
            .run(&format!("backup {}", folder.display()))
            .fails("another server");
    }
}

#[test]
fn a_backup_that_cannot_be_trusted_is_refused() {
    let app = Setup::embedded().start();
    app.publish("/", &["kern-1.0.tar.gz"]);
    app.run("backup data").fails("neither empty nor a backup");
    app.cli("backup copy");
    let restore = || Setup::embedded().run(&format!("restore {}", app.path("copy").display()));
    write(&files_below(&app.path("copy/blobs"))[0], "rot");
    restore().fails("main/kern-1.0.tar.gz: its bytes in the backup are missing or damaged");
    let rows = std::fs::read(app.path("copy/rows.jsonl.gz")).unwrap();
    write(app.path("copy/rows.jsonl.gz"), &rows[..rows.len() - 5]);
    restore().fails("Cannot use the backup");
    write(app.path("copy/backup.json"), r#"{"format": 99}"#);
    restore().fails("The backup is from a newer Wheelyard");
    app.run("restore nowhere").fails("is no backup");
}

#[test]
fn a_lock_file_outlasts_a_move_to_postgresql_and_s3() {
    let installer = need!(Installer::new());
    let target = need!(Setup::shared());
    let app = Setup::embedded().start();
    app.publish("/", &["kern-1.0+cu118-py3-none-any.whl"]);
    let index = format!(
        "[[tool.uv.index]]\nname = 'ours'\nurl = '{}/main/cu118/simple'\ndefault = true\n",
        app.url
    );
    write(
        installer.home.path().join("pyproject.toml"),
        format!("[project]\nname = 'app'\nversion = '1'\ndependencies = ['kern']\n{index}"),
    );
    let token = app.token("reader --role read");
    let uv = |line| {
        installer
            .command(line)
            .envs([
                ("UV_INDEX_OURS_USERNAME", "__token__"),
                ("UV_INDEX_OURS_PASSWORD", &token),
            ])
            .run()
            .ok()
    };
    uv("uv lock");
    app.cli("backup copy");
    target
        .run(&format!("restore {}", app.path("copy").display()))
        .ok();
    let target = target.set("listen", app.address());
    drop(app);
    let _moved = target.start();
    uv("uv sync --frozen");
    assert_has(&uv("uv pip list --python .venv"), "1.0+cu118");
}

#[test]
fn a_restore_does_not_revive_a_supplied_admin_token() {
    let app = TestApp::start();
    let target = Setup::new();
    app.cli("reset-admin-token");
    app.cli("backup copy");
    target
        .run(&format!("restore {}", app.path("copy").display()))
        .ok();
    assert_eq!(target.start().get("/simple/").status, 401);
}

#[test]
fn root_does_not_write_into_another_users_data() {
    let app = Setup::embedded().start();
    app.cli("backup saved");
    std::fs::create_dir(app.path("theirs")).unwrap();
    // Only root can give a folder away.
    if std::os::unix::fs::chown(app.path("theirs"), Some(65_534), None).is_ok() {
        app.run("restore saved --data theirs")
            .fails("sudo -u '#65534'");
        app.run("reset-admin-token --data theirs")
            .fails("sudo -u '#65534'");
    }
    app.cli("restore saved --data ours");
}
