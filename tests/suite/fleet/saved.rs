//! `check --save`, `check --saved` and `wheelyard environment`.

use super::*;

/// What a hook has heard, each as `ACTION DETAIL`.
fn heard(receiver: &Mock) -> Vec<String> {
    let in_words = |post: Value| {
        format!(
            "{} {}",
            post["type"].as_str().unwrap(),
            post["data"]["detail"].as_str().unwrap()
        )
    };
    receiver
        .posts()
        .iter()
        .map(|post| in_words(post.json()))
        .collect()
}

fn events(app: &TestApp, action: &str) -> usize {
    app.cli(&format!("log --action {action}"))
        .matches(action)
        .count()
}

#[test]
fn a_new_machine_shows_which_environments_will_fail_and_a_torch_that_works() {
    let index = index();
    let app = pulling_from(Setup::new().set("hook-delay", "0s"), &index.url);
    let receiver = Mock::new();
    receiver.on("*", Answer::status(200));
    app.cli(&format!("hook add chat {}/in", receiver.url));
    app.run("check --saved").fails("--save NAME");
    save(&app, "trainer", "torch==2.1");
    save(&app, "tools", "kit==1");
    app.cli(&format!("machine set hopper {H100}"));
    assert_eq!(saved_findings(&app, ""), NOTHING);

    app.cli(&format!("machine set blackwell {B200}"));
    let ran = app
        .run("check --saved")
        .fails("The nearest version that passes is torch==2.3.");
    assert_has(&ran.out, "In: trainer on blackwell");
    assert_has(
        &ran.out,
        "tools on blackwell (cp312, linux_x86_64, b200): nothing found",
    );
    assert_eq!(saved_findings(&app, "tools"), NOTHING);
    assert_eq!(saved_findings(&app, "--machine hopper"), NOTHING);
    app.run("check --saved trianer").fails("trainer");
    assert_has(&app.cli("environment list"), "blackwell");
    eventually("the hook hears", || !heard(&receiver).is_empty());
    assert_has(
        &heard(&receiver)[0],
        "environment-fails trainer on blackwell: torch 2.1 does not run on the b200",
    );

    // The same error is told of once, also after a restart and another save.
    let app = app.kill().start();
    save(&app, "trainer", "torch==2.2");
    app.cli("machine remove hopper");
    assert_eq!(saved_findings(&app, ""), ["error gpu torch"]);
    save(&app, "Trainer", "torch==2.3");
    assert_eq!(saved_findings(&app, ""), NOTHING);
    assert_eq!(
        (
            events(&app, "environment-fails"),
            events(&app, "environment-passes")
        ),
        (1, 1)
    );
}

#[test]
fn blocks_advisories_and_yanks_have_it_judged_again_unasked() {
    let index = index();
    index.on("/all.zip", Answer::of(feed_of_malware("other", "1")));
    let setup = Setup::new()
        .set("advisories", &format!("{}/all.zip", index.url))
        .set("advisories-interval", "100ms");
    let app = pulling_from(setup, &index.url);
    app.publish_pure("/", "kern-1");
    eventually("the feed is read", || app.metric("advisories") == 1);
    save(&app, "app", "kit==1 kern==1");

    app.cli("block add kern==1");
    eventually("it fails", || events(&app, "environment-fails") == 1);
    app.cli("block remove kern==1");
    eventually("it passes", || events(&app, "environment-passes") == 1);
    app.cli("yank kern==1");
    assert_eq!(saved_findings(&app, ""), ["warning policy kern"]);
    app.cli("unyank kern==1");
    index.on("/all.zip", Answer::of(feed_of_malware("kit", "1")));
    eventually("it fails again", || events(&app, "environment-fails") == 2);
    assert_eq!(saved_findings(&app, ""), ["error policy kit"]);
}

#[test]
fn an_upstreams_outage_is_named_and_wakes_nobody() {
    let index = index();
    let app = pulling_from(Setup::new().with_clock(), &index.url);
    index.set_down(true);
    save(&app, "app", "kit==1");
    assert_eq!(saved_findings(&app, ""), ["error wheel kit"]);
    index.set_down(false);
    app.set_clock(10 * 60);
    eventually("it passes", || app.run("check --saved").code == Some(0));
    assert_eq!(events(&app, "environment-fails"), 0);
}

#[test]
fn its_files_are_neither_pruned_nor_evicted_until_it_is_removed() {
    let index = Mock::new();
    let wheels =
        [1, 2, 3].map(|version| Package::pure(&format!("big-{version}")).padded(400 << 10));
    offer(&index, "", "big", &wheels.each_ref());
    let app = pulling_from(
        Setup::new().set("upstream-cache-size", "500KiB"),
        &index.url,
    );
    app.cli("channel create nightly --keep-last 1");
    app.cli("channel set main --include nightly");
    app.publish_pure("/nightly/", "kern-1 kern-2 kern-3");
    save(&app, "app", "big==1 kern==1");

    assert_has(
        &app.cli("prune --channel nightly --yes"),
        "in a saved environment",
    );
    assert_eq!(
        app.offered("/nightly/simple/kern/"),
        ["kern-1-py3-none-any.whl", "kern-3-py3-none-any.whl"]
    );
    let links = app.links("/simple/big/");
    for link in &links[1..] {
        app.get(link).ok();
    }
    index.forget("/big-");
    app.get(&links[0]).has_bytes(&wheels[0].bytes());
    assert_eq!(index.requests("big-1").len(), 1);

    // A backup has it too.
    let backup = app.path("backup");
    app.cli(&format!("backup {}", text(&backup)));
    let restored = Setup::new();
    restored.run(&format!("restore {}", text(&backup))).ok();
    let restored = restored.start();
    assert_eq!(saved_findings(&restored, "app"), NOTHING);
    restored.get(&links[0]).has_bytes(&wheels[0].bytes());

    app.cli("environment remove app");
    app.cli("prune --channel nightly --yes");
    assert_eq!(
        app.offered("/nightly/simple/kern/"),
        ["kern-3-py3-none-any.whl"]
    );
    assert_eq!(app.json("usage")[0]["kept_upstream_bytes"], 0);
}

#[test]
fn the_list_says_who_has_a_release() {
    let app = pulling_from(Setup::new(), &index().url);
    save(&app, "a", "litellm==1.82.7 torch==2.1");
    save(
        &app,
        "b",
        "LiteLLM==1.82.8;sys_platform=='win32' torch==2.1+cu121",
    );
    let who = |requirement: &str| {
        column(
            &app.json(&format!("environment list --with {requirement}")),
            "name",
        )
        .join("")
    };
    assert_eq!(who("litellm==1.82.7"), "a");
    assert_eq!(who("LITELLM>=1.82.7"), "ab");
    assert_eq!(who("lite*"), "ab");
    assert_eq!(who("litellm<1"), "");
    assert_eq!(who("torch==2.1+cpu"), "a");
    app.run("environment list --with litellm-1.82.7")
        .fails("PROJECT==VERSION");
}

#[test]
fn an_environment_belongs_to_its_channel() {
    let app = TestApp::start();
    app.cli("channel create team");
    app.publish_pure("/", "kern-1");
    save(&app, "app", "kern==1");
    let token = app.token("team --role admin --channel team");
    let as_team = |flags: &str| {
        checking(&app, "kern==1", flags)
            .env("WHEELYARD_TOKEN", &token)
            .run()
    };
    as_team("--save app --channel team --python cp312").fails("is taken");
    as_team("--save mine --python cp312").fails("main");
    assert_eq!(
        app.run_as(&token, "environment list --json").ok().trim(),
        "[]"
    );
    app.run_as(&token, "check --saved app")
        .fails("No environment is saved as app");
    app.run_as(&token, "environment remove app")
        .fails("No environment is saved as app");
    app.run_as(&app.token("reader --role read"), "environment remove app")
        .fails("publish");

    as_team("--save mine --channel team --python cp312").fails("There is no project kern in team");
    app.cli("channel delete team");
    assert_eq!(column(&app.json("environment list"), "name"), ["app"]);
}

#[test]
fn replicas_tell_of_a_failure_once() {
    let index = index();
    let setup = need!(Setup::shared());
    let other = setup.replica().start();
    let app = pulling_from(setup, &index.url);
    save(&app, "trainer", "torch==2.1");
    other.cli(&format!("machine set blackwell {B200}"));
    for replica in [&app, &other] {
        assert_eq!(saved_findings(replica, ""), ["error gpu torch"]);
    }
    assert_eq!(events(&app, "environment-fails"), 1);
}
