//! `wheelyard machine`, and machines in `apply`.

use super::*;

#[test]
fn a_check_is_for_the_servers_machines_unless_it_is_given_one() {
    let index = index();
    let app = TestApp::start();
    let machines = |flags: &str| {
        let ran = checking(
            &app,
            "kit==1",
            &format!("--index-url {} --json {flags}", index.url),
        )
        .run();
        column(&report_of(&ran)["environments"], "machine")
    };
    assert_eq!(machines("--python cp312"), ["this machine"]);
    app.cli(&format!("machine set Train {B200}"));
    app.cli(&format!("machine set old {H100}"));
    assert_eq!(machines(""), ["old", "train"]);
    assert_eq!(machines("--machine TRAIN"), ["train"]);
    assert_eq!(machines("--here --python cp312"), ["this machine"]);
    assert_eq!(machines(H100), ["the given machine"]);
    checking(&app, "kit==1", "--machine trian")
        .run()
        .fails("train");

    let flags = format!("--index-url {}", index.url);
    let ran = checking(&app, "torch==2.1", &flags)
        .run()
        .fails("In: train");
    assert_has(
        &ran.out,
        "pins.txt on old (cp312, linux_x86_64, h100): nothing found in 1 wheel",
    );
    app.cli("machine remove train");
    assert_eq!(findings(&app, "torch==2.1", &flags), NOTHING);

    let mut command = checking(&app, "kit==1", &flags);
    command
        .env("WHEELYARD_URL", format!("http://127.0.0.1:{}", free_port()))
        .env("WHEELYARD_TOKEN", ADMIN);
    command.run().fails("add --here");
}

#[test]
fn what_no_machine_has_is_refused() {
    let app = TestApp::start();
    for (flags, cure) in [
        ("a", "--here"),
        ("a --driver 12.8", "Driver Version"),
        ("a --glibc 2.28 --platform win_amd64", "has no glibc"),
        ("a --platform amiga", "amiga"),
        ("<b> --gpu t4", "cannot be a name"),
    ] {
        app.run(&format!("machine set {flags}")).fails(cure);
    }
    app.run("machine remove a").fails("There is no machine a");
    app.cli("machine set desk --here");
    assert_eq!(column(&app.json("machine list"), "name"), ["desk"]);
}

#[test]
fn machines_are_applied_dumped_and_pruned() {
    let app = TestApp::start();
    let apply = |toml: &str, flags: &str| {
        app.run(&format!(
            "apply {} {flags}",
            text(&write(app.path("setup.toml"), toml))
        ))
    };
    app.cli("machine set old --gpu t4");
    apply("\u{feff}[machine.Train]\r\ngpu = 'B200'\r\ndriver = '570.86'\r\n[machine.mac]\r\ngpus = []\r\nplatform = 'macosx_14_0_arm64'\r\n", "").ok();
    let dump = app.cli("config dump");
    assert_has(
        &dump,
        "[machine.train]\ndriver = \"570.86\"\ngpus = [\"b200\"]",
    );
    let machines = app.json("machine list");
    assert_eq!(apply(&dump, "--json").ok().trim(), "[]");

    apply("[machine.a]\ngpu = 't4'\ndriver = '12.8'", "").fails("Line 3");
    // As a number, 2.30 would be 2.3.
    apply("[machine.a]\nglibc = 2.30", "").fails("Line 2");
    assert_eq!(app.json("machine list"), machines);
    apply("[machine.train]\ngpu = 'h100'", "--prune").ok();
    assert_eq!(column(&app.json("machine list"), "name"), ["train"]);
}
