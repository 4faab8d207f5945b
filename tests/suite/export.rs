//! `export`, and `import` of what it writes.

use serde_json::json;

use crate::support::*;

const MANIFEST: &str = "wheelyard-export.jsonl";

fn wheel(name_and_version: &str) -> Package {
    Package::named(&format!("{name_and_version}-py3-none-any.whl"))
}

/// A server of its own, which imports a folder of the first one's.
fn import(from: &TestApp, folder: &str) -> (TestApp, Ran) {
    let far = TestApp::start();
    let ran = far.run(&format!("import {}", text(&from.path(folder))));
    (far, ran)
}

fn exported(app: &TestApp, folder: &str, package: &Package) -> std::path::PathBuf {
    app.path(format!(
        "{folder}/files/{}/{}",
        &sha256(&package.bytes())[..16],
        package.filename
    ))
}

#[test]
fn installers_get_the_same_from_an_export_and_from_its_import() {
    let (installer, app) = (need!(Installer::new()), TestApp::start());
    let platform = format!("linux_{}", std::env::consts::ARCH);
    let placed = |view: &str| {
        Package::named(&format!("ops-1-py3-none-{platform}.whl"))
            .member("view.py", format!("BUILD = '{view}'"))
    };
    app.cli("channel create base");
    app.cli("channel set main --include base");
    app.upload("/base/", &wheel("six-1").field("Requires-Python: >=3.8"))
        .ok();
    for view in ["cu118", "cu128"] {
        app.upload(&format!("/main/{view}/"), &placed(view)).ok();
        app.upload(
            "/",
            &wheel(&format!("kern-1+{view}")).field("Requires-Dist: ops\nRequires-Dist: six"),
        )
        .ok();
    }
    app.publish(
        "/",
        &[
            "kern-2+cu128-py3-none-any.whl",
            "attn-1+cu12torch2.8-py3-none-any.whl",
            "old-1.tar.gz",
        ],
    );
    app.cli("yank kern==2 --reason <wrong>");
    assert_eq!(app.cli("export out"), "8 new, 0 present, 0 refused\n");
    let (far, ran) = import(&app, "out");
    ran.ok();
    let ((url, _server), by_web) = (need!(serve_folder(&app.path("out"))), TestApp::start());
    assert_has(&by_web.cli(&format!("import {url}")), "8 new");

    for view in ["cu118", "cu128/torch2.8"] {
        let install = |client, index: String| {
            installer.install(client, &format!("kern -i {index}/{view}/simple"))
        };
        let expected = install("pip", app.index_url(ADMIN, "/main"));
        assert!(
            expected.contains(&format!("'{}'", &view[..5])) && expected.len() == 4,
            "{expected:?}"
        );
        for client in ["pip", "uv pip"] {
            assert_eq!(
                install(client, format!("file://{}", text(&app.path("out")))),
                expected
            );
            assert_eq!(install(client, url.clone()), expected);
        }
        for project in ["kern", "ops", "six", "attn", "old"] {
            let page = |app: &TestApp| {
                app.json_page(&format!("/main/{view}/simple/{project}/"))
                    .json()
            };
            assert_eq!((page(&far), page(&by_web)), (page(&app), page(&app)));
        }
    }
    let page = std::fs::read_to_string(app.path("out/simple/kern/index.html")).unwrap();
    assert_has(&page, "data-yanked=\"&lt;wrong&gt;\"");
    assert_has(
        &page,
        &format!(
            "data-core-metadata=\"sha256={}\"",
            sha256(wheel("kern-2+cu128").metadata.as_bytes())
        ),
    );
    for path in files_below(&app.path("out")) {
        let content = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
        assert!(
            !content.contains(ADMIN) && !content.contains(app.address()),
            "{path:?}"
        );
    }
}

#[test]
fn a_view_or_a_moment_exports_only_its_own_files() {
    let app = TestApp::start();
    app.publish(
        "/",
        &[
            "kern-1+cu118-py3-none-any.whl",
            "kern-1+cu128-py3-none-any.whl",
        ],
    );
    app.cli("snapshot create paper");
    app.publish("/", &["kern-2+cu128-py3-none-any.whl"]);
    assert_eq!(
        app.json("export out --channel main@paper/cu128")["new"],
        json!(["kern-1+cu128-py3-none-any.whl"])
    );
    assert!(
        app.path("out/simple/kern/index.html").exists()
            && app.path("out/cu128/simple/kern/index.html").exists()
    );
    app.run("export out --channel main/cu128 --since 2001-01-01")
        .fails("history of main begins");
    import(&app, "out").1.ok();

    app.cli("delete kern==1+cu118 --yes");
    app.run("export whole --channel main@paper")
        .fails("has been deleted since");
    import(&app, "whole")
        .1
        .fails("The export lacks it")
        .fails("1 new, 0 present, 1 refused");
}

#[test]
fn since_leaves_out_what_an_earlier_export_has() {
    let (mock, numpy) = (Mock::new(), wheel("numpy-1"));
    offer(&mock, "", "numpy", &[&numpy]);
    let app = pulling_from(Setup::new(), &mock.url);
    app.publish("/", &["kern-1-py3-none-any.whl"]);
    app.cli("channel create staging");
    app.publish("/staging/", &["kern-2-py3-none-any.whl"]);
    app.get(&app.links("/simple/numpy/")[0]).ok();
    let first = app.json("export first");
    assert_eq!(first["counts"]["new"], 1);
    let (far, _) = import(&app, "first");

    // Both are older than the first export, and were not in it.
    app.cli("promote kern==2 --from staging --to main");
    app.cli("pin numpy");
    app.cli("yank kern==1");
    let second = app.json(&format!(
        "export second --since {}",
        first["moment"].as_str().unwrap()
    ));
    assert_eq!(
        second["new"],
        json!(["kern-2-py3-none-any.whl", numpy.filename])
    );
    assert_eq!(files_below(&app.path("second/files")).len(), 4);
    assert_has(
        &far.cli(&format!("import {}", text(&app.path("second")))),
        "2 new, 1 present, 0 refused",
    );
    assert_eq!(far.offered("/simple/kern/"), ["kern-2-py3-none-any.whl"]);
    assert_has(
        &import(&app, "second").1.err,
        "leaves 1 file to an earlier one, such as kern-1-",
    );
    let third = app.json(&format!(
        "export second --since {}",
        second["moment"].as_str().unwrap()
    ));
    assert_eq!(
        third["counts"],
        json!({ "new": 0, "present": 2, "earlier": 1, "refused": 0 })
    );
}

#[test]
fn an_export_that_is_killed_is_not_imported_and_is_finished_by_running_it_again() {
    let app = TestApp::start();
    (1..=5).for_each(|version| drop(app.upload("/", &wheel(&format!("kern-{version}"))).ok()));
    let trap = Trap::before(&app.url, 3);
    let mut export = app.command("export out --jobs 1");
    export
        .env("WHEELYARD_URL", &trap.url)
        .env("WHEELYARD_TOKEN", app.token("reader --role read"));
    trap.kill_when_it_hangs(export, || {
        drop(app.run("export out").fails("Another export is writing"))
    });
    assert!(!app.path("out/simple/kern/index.html").exists());
    let (far, ran) = import(&app, "out");
    ran.fails("is not finished");
    assert_eq!(app.cli("export out"), "3 new, 2 present, 0 refused\n");
    assert_has(
        &far.cli(&format!("import file://{}", text(&app.path("out")))),
        "5 new",
    );
    app.run("import out/simple")
        .fails("only a part of an export");
}

#[test]
fn import_notices_a_damaged_copy_and_export_mends_it() {
    let (app, wheels) = (TestApp::start(), ["kern-1", "kern-2", "kern-3"].map(wheel));
    wheels
        .iter()
        .for_each(|wheel| drop(app.upload("/", wheel).ok()));
    app.cli("export out");
    write(
        exported(&app, "out", &wheels[0]),
        wheels[0].clone().rebuilt(2).bytes(),
    );
    std::fs::remove_file(exported(&app, "out", &wheels[1])).unwrap();
    let far = TestApp::start();
    let line = format!("import {}", text(&app.path("out")));
    far.run(&format!("{line} --dry-run"))
        .fails("It is damaged")
        .fails("1 new, 0 present, 2 refused");
    far.run(&line).fails("1 new, 0 present, 2 refused");
    assert_has(&app.cli("export out"), "2 new, 1 present");

    let (path, list) = (
        app.path(format!("out/{MANIFEST}")),
        std::fs::read_to_string(app.path(format!("out/{MANIFEST}"))).unwrap(),
    );
    let lines: Vec<&str> = list.lines().collect();
    for (damaged, message) in [
        (lines[..2].join("\n"), "is cut short after 1 files"),
        (
            [lines[0], lines[1], lines[4]].join("\n"),
            "has 1 of its 3 files",
        ),
        (
            list[..lines[0].len() + 20].to_owned(),
            "is damaged at line 2",
        ),
        (
            list.replace("\"format\":1", "\"format\":2"),
            "from a later Wheelyard",
        ),
        (list.replace("kern-2-", "../../kern-2-"), "with no folder"),
    ] {
        write(&path, damaged);
        far.run(&line).fails(message);
    }
    write(&path, format!("\u{feff}{}\r\n", list.replace('\n', "\r\n")));
    far.cli(&line);
    assert_eq!(far.listed("/simple/kern/").len(), 3);
}

#[test]
fn what_has_left_the_channel_leaves_the_pages_and_no_other_file_is_touched() {
    let (mock, numpy) = (Mock::new(), wheel("numpy-1"));
    offer(&mock, "", "numpy", &[&numpy]);
    let setup = Setup::new();
    let downloads = if setup.bucket.is_some() {
        "redirect"
    } else {
        "proxy"
    };
    let app = pulling_from(setup.set("downloads", downloads), &mock.url);
    app.run("export out").fails("nothing to export");
    app.cli("channel set main --keep-upstream");
    app.request(reqwest::Method::GET, &app.links("/simple/numpy/")[0])
        .reply();
    let gone = wheel("gone-1+cu118").padded(300_000);
    app.upload("/", &gone).ok();
    app.publish("/", &["kern-1-py3-none-any.whl"]);
    write(app.path("site/index.html"), "Ours");
    app.run("export site").fails("would be overwritten");
    let notes = write(app.path("out/notes/simple/index.html"), "Ours");
    assert_has(&app.cli("export out"), "3 new");

    app.cli("delete gone --yes");
    app.cli("channel set main --block numpy");
    let ran = app.run("export out");
    [
        "passed over numpy-1-py3-none-any.whl: It is blocked",
        "No page lists 2 files",
    ]
    .iter()
    .for_each(|part| assert_has(&ran.err, part));
    let pages = files_below(&app.path("out"))
        .into_iter()
        .filter(|path| path.ends_with("index.html"));
    let expected = [
        "index.html",
        "notes/simple/index.html",
        "simple/index.html",
        "simple/kern/index.html",
    ];
    assert_eq!(
        pages.collect::<Vec<_>>(),
        expected.map(|page| app.path("out").join(page))
    );
    assert!(notes.exists() && exported(&app, "out", &gone).exists());
}

#[test]
fn a_second_lock_file_adds_to_an_export_and_a_wrong_one_takes_nothing_away() {
    let (app, wheels) = (TestApp::start(), ["one-1", "two-1", "other-1"].map(wheel));
    wheels
        .iter()
        .for_each(|wheel| drop(app.upload("/", wheel).ok()));
    app.cli("channel create stable");
    let export = |lines: &str, more: &str| {
        write(app.path("pins.txt"), lines);
        app.run(&format!("export out --lock pins.txt {more}"))
    };
    export("absent==1; python_version >= '3.9'", "").fails("nothing to export");
    export("one==1", "").ok();
    export("two==1", "--channel stable").fails("out is an export of main");
    let failed = export("absent==1; python_version >= '3.9'", "--python cp312")
        .fails("Run 'wheelyard mirror'");
    assert!(!failed.err.contains("--since"));
    import(&app, "out")
        .1
        .fails("absent==1: A lock file names it")
        .fails("1 new");
    export("two==1", "").ok();
    assert_has(&import(&app, "out").1.ok(), "2 new");

    write(exported(&app, "out", &wheels[0]), "rot");
    assert_has(
        &app.cli(&format!("export out --since {}", app.now())),
        "1 new, 1 present, 1 earlier",
    );
    app.cli("delete one two other --yes");
    app.cli("export out");
    assert!(!app.path("out/simple/one").exists());
}
