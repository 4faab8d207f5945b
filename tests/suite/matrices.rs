//! Publishing a matrix, seeing its holes, and promoting it.

use crate::support::*;

const GATE: &str = "--expect cu118,cu121:cp310,cp311";

fn wheel(version: &str, cell: &str) -> Package {
    let (variant, python) = cell.split_once(':').unwrap();
    Package::named(&format!(
        "kern-{version}+{variant}-{python}-{python}-linux_x86_64.whl"
    ))
}

fn staged(cells: &str) -> TestApp {
    let app = TestApp::start();
    ["staging", "stable"]
        .iter()
        .for_each(|name| drop(app.cli(&format!("channel create {name}"))));
    cells
        .split(' ')
        .for_each(|cell| drop(app.upload("/staging/", &wheel("1.0", cell)).ok()));
    app
}

#[test]
fn publish_sends_what_is_new_and_draws_the_matrix() {
    let app = staged("cu118:cp310 cu118:cp311 cu121:cp310 cu121:cp311");
    let large = wheel("1.1", "cu118:cp310").padded(2 << 20);
    [large, wheel("1.1", "cu118:cp311")]
        .iter()
        .for_each(|wheel| drop(wheel.save_in(app.path("dist"))));
    Package::named("kern-1.1-cp310-cp310-linux_x86_64.whl").save_in(app.path("dist/cu121"));
    write(app.path("dist/notes.txt"), "");
    let expected = "kern 1.1 in staging\n\nlinux_x86_64  cp310  cp311\ncu118         ok     ok\ncu121         ok     MISSING\n\n\
                    It lacks 1 cell that 1.0 had, last built on DAY.\n\n3 new, 0 identical, 0 skipped, 0 refused\n";
    let day = app.json("list --channel staging")[3]["uploaded_at"]
        .as_str()
        .unwrap()[..10]
        .to_owned();
    assert_eq!(
        app.cli("publish dist --to staging"),
        expected.replace("DAY", &day)
    );

    let received = || {
        app.get("/metrics")
            .text()
            .split("\nwheelyard_received_bytes_total ")
            .nth(1)
            .unwrap()
            .lines()
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    let before = received();
    wheel("1.1", "cu118:cp311")
        .rebuilt(2)
        .save_in(app.path("dist"));
    app.run("publish dist --to staging")
        .fails("0 new, 2 identical, 0 skipped, 1 refused")
        .fails("File already exists")
        .fails("--skip-existing");
    assert_has(
        &app.cli("publish dist --to staging --skip-existing"),
        "0 new, 2 identical, 1 skipped, 0 refused",
    );
    assert!(received() - before < 1 << 20);
    app.run("publish dist --to stagign")
        .fails("Did you mean 'staging'");
}

#[test]
fn publish_tries_again_after_an_outage() {
    let app = TestApp::start();
    let relay = Relay::to(app.address());
    relay.cut();
    wheel("1.0", "cpu:cp311").save_in(app.path("dist"));
    let mut command = app
        .setup
        .clone()
        .set("url", &format!("http://{}", relay.address))
        .set("token", ADMIN)
        .command("publish dist");
    let mut publish = Stopper(
        command
            .stdout(std::process::Stdio::null())
            .stderr(std::fs::File::create(app.path("talk")).unwrap())
            .spawn()
            .unwrap(),
    );
    eventually("it failed once", || {
        std::fs::read_to_string(app.path("talk"))
            .unwrap()
            .contains("retrying")
    });
    relay.mend();
    assert!(publish.0.wait().unwrap().success());
    assert_eq!(app.listed("/main/kern/").len(), 1);
}

#[test]
fn a_matrix_with_a_hole_fails_its_gate_and_is_not_promoted() {
    let app = staged("cu118:cp310 cu118:cp311 cu121:cp310");
    let (check, promote) = (
        format!("matrix kern==1.0 --channel staging {GATE}"),
        format!("promote kern==1.0 --from staging --to stable {GATE}"),
    );
    assert_eq!(
        app.run(&check).fails("kern 1.0 lacks cu121:cp311.").code,
        Some(1)
    );
    app.run(&promote)
        .fails("Nothing was promoted: kern 1.0 lacks cu121:cp311.");
    app.assert_no_project("/stable/kern/");

    app.publish(
        "/staging/",
        &[
            "kern-1.0+cu121-cp39-abi3-linux_x86_64.whl",
            "kern-1.0.tar.gz",
        ],
    );
    app.cli("yank kern==1.0+cu118 --channel staging");
    app.run(&promote).fails("lacks cu118:cp310, cu118:cp311");
    app.cli("unyank kern==1.0 --channel staging/cu118");
    app.cli("yank kern-1.0.tar.gz --channel staging --reason unbuildable");
    app.run(&promote.replace("==1.0", "==1.0+cu118"))
        .fails("lacks cu121:cp310");
    app.cli(&check);
    app.cli(&promote);
    assert_eq!(
        app.json_page("/stable/kern/").json(),
        app.json_page("/staging/kern/").json()
    );
    assert_eq!(app.stored(), 5);
    assert_eq!(app.json(&promote)[0]["outcome"], "identical");
}

#[test]
fn a_promotion_is_all_or_nothing() {
    let app = staged("cu118:cp310");
    app.publish("/staging/cu121/", &["lib-2.0-cp310-cp310-linux_x86_64.whl"]);
    app.upload(
        "/stable/cu121/",
        &Package::named("lib-2.0-cp310-cp310-linux_x86_64.whl").rebuilt(2),
    )
    .ok();
    let promote = "promote kern==1.0 lib==2.0 --from staging --to stable";
    app.run(promote).fails("File already exists");
    app.run("promote kern==1.0 kern==1.1 --from staging --to stable")
        .fails("Did you mean 'kern==1.0'?");
    app.assert_no_project("/stable/kern/");
    app.cli("channel set stable --on-conflict replace");
    assert_eq!(
        app.cli(promote),
        "replaced  cu121/lib-2.0-cp310-cp310-linux_x86_64.whl\nnew       kern-1.0+cu118-cp310-cp310-linux_x86_64.whl\n"
    );
    assert!(app.listed("/stable/cu118/lib/").is_empty());
}

#[test]
fn projects_with_the_variant_in_their_name_are_one_family() {
    let app = staged("cpu:cp310");
    app.publish(
        "/staging/",
        &[
            "bagua-0.9.tar.gz",
            "bagua_cuda102-0.9-cp38-cp38-linux_x86_64.whl",
            "bagua_cuda117-0.9-cp38-cp38-linux_x86_64.whl",
        ],
    );
    assert_has(
        &app.cli("matrix bagua --channel staging"),
        "(bagua, bagua-cuda102, bagua-cuda117)\n\nlinux_x86_64  cp38\ncu102         ok\ncu117         ok\n",
    );
    assert_eq!(
        app.cli("promote bagua*==0.9 --from staging --to stable --expect cu102,cu117:cp38")
            .lines()
            .count(),
        3
    );
}

#[test]
fn a_pure_companion_is_not_held_to_the_matrix() {
    let app = staged("cu118:cp310 cu118:cp311 cu121:cp310 cu121:cp311");
    app.upload(
        "/staging/",
        &Package::named("kern_tools-1.0-py3-none-any.whl"),
    )
    .ok();
    assert_has(
        &app.cli(&format!("matrix kern*==1.0 --channel staging {GATE}")),
        "kern-tools 1.0 in staging",
    );
    app.run(&format!("matrix kern-tools==1.0 --channel staging {GATE}"))
        .fails("lacks cu118:cp310");
    app.cli(&format!(
        "promote kern*==1.0 --from staging --to stable {GATE}"
    ));
    assert_eq!(app.listed("/stable/kern-tools/").len(), 1);
}

#[test]
fn a_visitor_does_not_learn_where_a_promotion_came_from() {
    let app = staged("cu118:cp310 cu118:cp311");
    app.cli("channel set stable --public --on-conflict skip");
    app.upload("/stable/", &wheel("1.0", "cu118:cp310").rebuilt(2))
        .ok();
    app.cli("promote kern==1.0 --from staging --to stable");
    let log = app
        .anonymous(reqwest::Method::GET, "/ui/stable/kern/")
        .reply()
        .ok()
        .text();
    assert!(
        log.contains(">skip<") && log.contains(">promote<") && !log.contains("staging"),
        "{log}"
    );
    assert_eq!(
        app.json("log --channel stable --project kern")[0]["source"],
        "staging"
    );
    assert_has(&app.cli("log --channel stable"), "(from staging)");
}
