//! Labels and view words as vendors really write them.

use crate::support::*;

fn wheel(version: &str) -> String {
    format!("kern-{version}-cp312-cp312-linux_x86_64.whl")
}

fn publish(app: &TestApp, versions: &[&str]) {
    versions
        .iter()
        .for_each(|version| app.publish("/", &[&wheel(version)]));
}

#[test]
fn stored_files_move_to_their_views_on_upgrade_and_keep_their_urls() {
    let app = TestApp::start();
    let versions = [
        "1+cu128",
        "1+devrocm7.12.0.dev0.0a1b2c3d",
        "1+rocm10.1",
        "1+rocm6.2.4",
        "1+rocm6.2.1",
        "1+neuron215",
    ];
    publish(&app, &versions);
    app.publish("/", &["only_amd-1+devrocm7.12.0.dev0-py3-none-any.whl"]);
    let (links, setup) = (app.links("/main/simple/kern/"), app.kill());
    // As the first parser read them.
    sql(
        &setup.database_url(),
        "UPDATE entries SET variant = '' WHERE filename LIKE '%devrocm%'",
    );
    sql(
        &setup.database_url(),
        "UPDATE facts SET value = '1' WHERE name = 'filename-parser'",
    );
    let app = setup.start();
    for (view, version) in ["cu128", "rocm7.12", "rocm10.1", "rocm6.2.4"]
        .into_iter()
        .zip(versions)
    {
        assert_eq!(
            app.listed(&format!("/main/{view}/simple/kern/")),
            [wheel(version)]
        );
    }
    assert!(app.listed("/main/rocm1.0/simple/kern/").is_empty());
    assert_eq!(
        select(
            &app.database_url(),
            "SELECT variant FROM entries WHERE project = 'only-amd'"
        ),
        ["rocm7.12.0"]
    );
    assert_eq!(app.links("/main/simple/kern/"), links);
    app.run("matrix kern --expect rocm6.2.4:cp312 --expect rocm6.2.5:cp312")
        .fails("lacks rocm6.2.5:cp312.");
}

#[test]
fn a_misspelled_view_is_answered_with_the_right_word() {
    let app = TestApp::start();
    publish(&app, &["1+cu128"]);
    for (word, right) in [
        ("cu12.8", "cu128"),
        ("cu1288", "cu128"),
        ("CUDA128", "cu128"),
        ("torch2.8.0", "torch2.8"),
        ("torch28", "torch2.8"),
    ] {
        let cure = format!("Write it as {right}.");
        app.get(&format!("/main/{word}/simple/")).is(404, &cure);
        app.get(&format!("/main/{word}/simple/kern/"))
            .is(404, &cure);
        app.upload(&format!("/main/{word}/"), &Package::named(&wheel("2")))
            .is(404, &cure);
        app.run(&format!("list --channel main/{word}")).fails(&cure);
    }
    app.get("/main/torch2.5/cu128/simple/kern/")
        .is(404, "Write it as cu128/torch2.5.");
    app.get("/main/cu128/a100/simple/kern/")
        .is(404, "Write it as +a100.");
    assert_eq!(app.listed("/main/cu1281/simple/kern/").len(), 1);
}

#[test]
fn builds_for_the_two_cxx_abis_are_told_apart() {
    let app = TestApp::start();
    publish(
        &app,
        &["1+cu12torch2.5cxx11abiTRUE", "1+cu12torch2.5cxx11abiFALSE"],
    );
    let why = app.cli("why kern");
    assert_has(&why, "the same release for the old C++ ABI");
    assert_has(&why, "Builds for both C++ ABIs compete");
    let picked = app.get("/ui/main/kern/?abi=cxx11abiFALSE").ok().text();
    assert_has(
        &picked,
        &format!("id=\"picked\">{}<", wheel("1+cu12torch2.5cxx11abiFALSE")),
    );

    publish(&app, &["2+cu12torch2.5cxx11abiTRUE"]);
    let matrix = app
        .cli("matrix kern")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert_has(
        &matrix,
        "cu12/torch2.5/cxx11abiFALSE MISSING cu12/torch2.5/cxx11abiTRUE ok",
    );
    app.cli("channel set main --keep-last 1");
    let pruned = app.json("prune --yes")["pruned"].take();
    assert_eq!(
        (pruned.as_array().unwrap().len(), &pruned[0]["version"]),
        (1, &"1+cu12torch2.5cxx11abitrue".into())
    );
}

#[test]
fn nightlies_that_differ_only_by_a_commit_are_warned_of() {
    let app = TestApp::start();
    let send = |version: &str| {
        app.run(&format!(
            "publish {}",
            text(&Package::named(&wheel(version)).save_in(app.path("dist")))
        ))
    };
    for version in [
        "3.0.0+gfffffff1.cu128",
        "3.0.0+g00000002.cu126",
        "2.0.dev1+g00000003.cu128",
        "1+d20260101.gabcdef12",
        "1+d20260102.g0bcdef12",
    ] {
        assert!(!send(version).err.contains("warning"), "{version}");
    }
    assert!(!app.cli("why kern --channel main/cu128").contains(".devN"));
    assert_has(
        &send("3.0.0+g00000002.cu128").err,
        "take the highest hash, not the newest build. Give each its own .devN",
    );
    assert_has(
        &app.cli("why kern --channel main/cu128"),
        "Give each its own .devN",
    );
}
