//! Views, and the placement of wheels in them.

use crate::support::*;

const PLAIN: &str = "kern-1.0-cp311-cp311-linux_x86_64.whl";

#[test]
fn a_view_lists_its_own_builds_and_the_neutral_ones() {
    let app = TestApp::start();
    let labels = [
        "cu118",
        "cu12",
        "cu128torch2.8",
        "torch2.11cu11.8",
        "torch2.1.2",
        "rocm6.4",
        "cpu",
        "g1a2b3c4",
    ];
    labels
        .iter()
        .for_each(|label| app.publish("/", &[&format!("kern-1.0+{label}-py3-none-any.whl")]));
    for (view, expected) in [
        ("cu118", "cu118 g1a2b3c4 torch2.1.2 torch2.11cu11.8"),
        ("cu128", "cu12 cu128torch2.8 g1a2b3c4 torch2.1.2"),
        ("cu118/torch2.1", "cu118 g1a2b3c4 torch2.1.2"),
        ("torch2.8", "cpu cu118 cu12 cu128torch2.8 g1a2b3c4 rocm6.4"),
        ("cpu/torch2.8", "cpu g1a2b3c4"),
    ] {
        let mut found: Vec<String> = app
            .listed(&format!("/main/{view}/kern/"))
            .iter()
            .map(|name| name.split(['+', '-']).nth(2).unwrap().to_owned())
            .collect();
        found.sort();
        assert_eq!(found.join(" "), expected, "{view}");
    }
}

#[test]
fn a_name_that_looks_like_a_view_is_still_a_project() {
    let app = TestApp::start();
    app.publish(
        "/",
        &[
            "cu2qu-1.0.tar.gz",
            "xpu-1.0.tar.gz",
            "cpu-1.0.tar.gz",
            "nvidia_cudnn_cu12-1.0.tar.gz",
            "only-1.0+cu92-py3-none-any.whl",
        ],
    );
    for page in [
        "/main/cu2qu/",
        "/main/xpu/",
        "/main/xpu/xpu/",
        "/main/simple/cpu/",
        "/main/cu118/nvidia-cudnn-cu12/",
    ] {
        assert_eq!(app.listed(page).len(), 1, "{page}");
    }
    assert!(
        !app.get("/main/cpu/")
            .is(200, "href=\"cu2qu/\"")
            .text()
            .contains("only")
    );
    assert_eq!(
        app.json_page("/main/cpu/only/").json()["files"],
        serde_json::json!([])
    );
}

#[test]
fn a_wheel_for_another_view_is_refused() {
    let reply = TestApp::start().upload(
        "/main/cu118/",
        &Package::named("kern-1.0+cu128-py3-none-any.whl"),
    );
    reply.is(
        400,
        "kern 1.0+cu128 is built for cu128, not cu118. Upload it to /main/ or /main/cu128/.",
    );
}

#[test]
fn each_view_serves_the_bytes_that_were_placed_in_it() {
    let app = TestApp::start();
    let [old, new, unplaced] = [1, 2, 3].map(|number| Package::named(PLAIN).rebuilt(number));
    app.upload("/main/cu118/", &old).ok();
    app.upload("/main/cu121/", &new).ok();
    assert_eq!(
        [
            app.links("/main/cu118/kern/"),
            app.links("/main/cu121/kern/")
        ],
        [[old.path_in("main")], [new.path_in("main")]]
    );
    assert!(app.listed("/main/kern/").is_empty() && app.listed("/main/cpu/kern/").is_empty());
    assert_has(
        &app.cli("why kern"),
        "other bytes have this name in another view",
    );
    app.upload("/main/", &unplaced).ok();
    assert_eq!(
        [app.links("/main/kern/"), app.links("/main/cu118/kern/")],
        [[unplaced.path_in("main")], [old.path_in("main")]]
    );

    app.run(&format!("yank {PLAIN}"))
        .fails("is in several places: main, main/cu118, main/cu121");
    assert_eq!(
        app.cli(&format!("yank {PLAIN} --channel main/cu121")),
        format!("cu121/{PLAIN}\n")
    );
    app.publish(
        "/main/cu118/",
        &["kern-2.0.tar.gz", "kern-2.0-py3-none-any.whl"],
    );
    assert_eq!(app.listed("/main/rocm6.4/kern/").len(), 3);
}

#[test]
fn list_and_why_answer_for_one_machine() {
    let app = TestApp::start();
    let names = [
        "1.0+cu118-cp311-cp311-manylinux_2_28_x86_64",
        "1.0+cu118-cp312-cp312-win_amd64",
        "1.0+cu92-cp311-cp311-linux_x86_64",
        "0.9-cp38-abi3-linux_x86_64",
        "2.0-py3-none-any",
    ];
    names
        .iter()
        .for_each(|name| app.publish("/", &[&format!("kern-{name}.whl")]));
    app.cli("yank kern==2.0 --reason broken");
    let machine = "--channel main/cu118 --python cp311 --platform linux_x86_64";
    assert_eq!(
        app.json(&format!("list kern {machine}"))
            .as_array()
            .unwrap()
            .len(),
        3
    );
    let file = &app.json("list --python cp312 --platform win_amd64")[0];
    assert_eq!(
        [
            &file["python_tag"],
            &file["abi_tag"],
            &file["platform_tag"],
            &file["local_version"]
        ],
        ["cp312", "cp312", "win_amd64", "cu118"]
    );
    let why = app.json(&format!("why kern {machine}"));
    assert_eq!(why["chosen"], format!("kern-{}.whl", names[0]));
    let reasons: Vec<&str> = why["files"].as_array().unwrap()[1..]
        .iter()
        .map(|file| file["reason"].as_str().unwrap())
        .collect();
    assert_eq!(
        reasons,
        [
            "a lower version",
            "yanked: broken",
            "built for cp312-cp312, not cp311",
            "built for cu92, not cu118"
        ]
    );
    assert_has(
        &app.cli("why kern --python cp311"),
        "Several variants compete",
    );
    app.run("why krn").fails("Did you mean 'kern'?");
}
