//! `block`, and the rules that hold through included channels.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

/// Its `main` has an upstream with the versions 1 to 3 of `litellm`.
fn start(setup: Setup, mock: &Mock) -> TestApp {
    offer(
        mock,
        "",
        "litellm",
        &["litellm-1", "litellm-2", "litellm-3"]
            .map(Package::pure)
            .each_ref(),
    );
    pulling_from(setup, &mock.url)
}

#[test]
fn a_block_outlasts_other_blocks_settings_apply_and_a_restore() {
    let mock = Mock::new();
    let app = start(Setup::new(), &mock);
    write(app.path("setup.toml"), app.cli("config dump"));
    app.cli("block add litellm==2 --reason steals-keys");
    app.cli("block add LiteLLM==3");
    app.cli("channel set main --block other --allow litellm==2 --allow *");
    assert_eq!(app.versions("/simple/litellm/"), "1");
    app.cli("apply setup.toml --prune");
    assert_eq!(app.versions("/simple/litellm/"), "1");
    assert_has(
        &app.cli("why litellm"),
        "blocked by the block litellm==2: steals-keys",
    );

    app.cli("backup copy");
    let restored = Setup::new();
    restored
        .run(&format!("restore {}", text(&app.path("copy"))))
        .ok();
    let restored = restored.start();
    assert_eq!(restored.versions("/simple/litellm/"), "1");
    restored.cli("block remove litellm==3");
    assert_eq!(restored.versions("/simple/litellm/"), "1 3");
    restored
        .run("block remove litellm==3")
        .fails("There is no block");
    assert_has(&restored.cli("block list"), "steals-keys");
}

#[test]
fn a_block_covers_hosted_files_at_every_address_and_says_who_has_fetched_them() {
    let (mock, hosted) = (Mock::new(), Package::pure("kern-2"));
    let app = start(Setup::new(), &mock);
    app.publish_pure("/", "kern-1 kern-2");
    app.cli("snapshot create before");
    let (laptop, pulled) = (
        app.token("laptop --role read"),
        app.links("/simple/litellm/").remove(1),
    );
    app.get_as("", &laptop, &pulled).ok();
    app.get_as("", &laptop, &hosted.path_in("main")).ok();

    let fetched = app.json("block add kern==2 litellm>=2")["fetched"].take();
    let facts: Vec<_> = fetched
        .as_array()
        .unwrap()
        .iter()
        .map(|one| json!([one["filename"], one["actor"]]))
        .collect();
    assert_eq!(
        facts,
        [
            json!([hosted.filename, "token:laptop"]),
            json!(["litellm-2-py3-none-any.whl", "token:laptop"])
        ]
    );
    for home in ["main", "main@before"] {
        assert_eq!(app.versions(&format!("/{home}/simple/kern/")), "1");
        for path in [
            hosted.path_in(home),
            format!("{}.metadata", hosted.path_in(home)),
        ] {
            app.get(&path).is(403, "blocked by the block kern==2");
        }
    }
    app.get(&format!("/packages/{}", hosted.filename))
        .is(403, "kern==2");
    app.get(&pulled).is(403, "litellm>=2");
    assert!(!app.get("/main/+links/").ok().text().contains("kern-2"));
    assert_has(&app.cli("list kern==2"), "blocked by the block");
    app.cli("export drive");
    assert!(
        files_below(&app.path("drive"))
            .iter()
            .all(|path| !text(path).contains("kern-2"))
    );
    app.cli("channel create stable");
    app.run("promote kern==2 --from main --to stable")
        .fails("blocked");
}

#[test]
fn a_block_for_some_channels_holds_there_and_in_what_includes_them() {
    let mock = Mock::new();
    let app = start(Setup::new(), &mock);
    app.cli("channel create team --include main");
    app.cli(&format!("channel create research --upstream {}", mock.url));
    app.cli("block add litellm==2 --channel ma*");
    let lead = app.token("lead --role admin --channel team");
    app.run_as(&lead, "block add litellm==3 --channel team")
        .ok();
    let versions = ["main", "team", "research"]
        .map(|channel| app.versions(&format!("/{channel}/simple/litellm/")));
    assert_eq!(versions, ["1 3", "1", "1 2 3"]);

    for line in [
        "block add litellm==1",
        "block add litellm==1 --channel main",
    ] {
        app.run_as(&lead, line)
            .fails("only within its own channels");
    }
    app.run_as(&lead, "block remove litellm==2")
        .fails("litellm==2");
    app.run("block add litellm==1 --channel mian")
        .fails("Did you mean 'main'");
    app.run("block add litellm-1.82.7")
        .fails("For one release, write PROJECT==VERSION");
    assert_eq!(app.json("block list").as_array().unwrap().len(), 2);
}

#[test]
fn a_channel_offers_the_upstreams_of_those_it_includes_under_the_rules_of_both() {
    let (installer, mock) = (need!(Installer::new()), Mock::new());
    let app = start(Setup::new(), &mock);
    let blocked = app
        .links("/simple/litellm/")
        .remove(2)
        .replace("/main/", "/team/");
    app.cli("channel set main --block litellm==3");
    app.cli("channel create team --include main --block litellm==2 --allow litellm==3");
    assert_eq!(app.versions("/team/simple/litellm/"), "1");
    app.get(&blocked).is(403, "rule block litellm==3");
    let index = app.index_url(
        &app.token("team --role read --channel team"),
        "/team/simple/",
    );
    assert_eq!(
        installer.install("uv pip", &format!("litellm -i {index}")),
        ["litellm-1-py3-none-any.whl"]
    );
    app.cli("channel set main --cooldown 7d");
    assert_eq!(app.versions("/team/simple/litellm/"), "");

    app.publish_pure("/team/", "ours-1");
    assert_eq!(app.versions("/team/simple/ours/"), "1");
    assert_eq!(mock.requests("ours"), [""; 0]);
}

#[test]
fn a_gated_channel_offers_a_gated_project_only_from_channels_with_that_gate() {
    let app = TestApp::start();
    app.publish_pure("/", "tool-1");
    app.publish("/", &["kern-1+cu118-cp312-cp312-linux_x86_64.whl"]);
    app.cli("channel create checked --gate kern=cu118:cp312");
    app.cli("channel create stable --include main --gate kern=cu118:cp312");
    assert_eq!(app.versions("/stable/simple/tool/"), "1");
    assert_eq!(app.listed("/stable/simple/kern/"), [""; 0]);
    assert_has(&app.cli("why kern --channel stable"), "gate");
    app.cli("promote kern==1 --from main --to checked");
    app.cli("channel set stable --include main,checked");
    assert_eq!(app.versions("/stable/simple/kern/"), "1+cu118");
}

#[test]
fn a_gate_that_names_a_misspelt_project_is_refused() {
    let app = TestApp::start();
    app.publish_pure("/", "flash_attn-1");
    app.run("channel create stable --gate flash-atn=cu118:cp312")
        .fails("If it means flash-attn");
    write(
        app.path("setup.toml"),
        "[channel.stable]\ngate = [\"flash-atn=cu118:cp312\"]\n",
    );
    app.run("apply setup.toml").fails("If it means flash-attn");

    // Here the gate comes first, so it is the project's first file that shows the mistake.
    app.cli("channel create stable --gate xformer=cu118:cp312");
    app.upload("/stable/", &Package::pure("xformers-1"))
        .is(400, "If it means xformers");
}

#[test]
fn a_hook_hears_by_default_of_a_mismatch_and_of_a_block_or_an_advisory_on_a_served_file() {
    let (mock, receiver) = (Mock::new(), Mock::new());
    receiver.on("*", Answer::status(200));
    mock.on("/all.zip", Answer::of(feed_of_malware("other", "1")));
    let setup = Setup::new()
        .set("advisories", &format!("{}/all.zip", mock.url))
        .set("advisories-interval", "100ms");
    let app = start(setup.set("hook-delay", "0s"), &mock);
    app.cli(&format!("hook add chat {}", receiver.url));
    for link in &app.links("/simple/litellm/")[..2] {
        app.request(Method::GET, link).reply().ok();
    }
    app.cli("block add litellm==1 litellm==3");
    mock.on("/all.zip", Answer::of(feed_of_malware("litellm", "2")));
    app.upload("/", &Package::built("kern-1+cu118", "cu12-sm80-sm90.so"))
        .ok();

    let heard = || {
        let mut heard: Vec<String> = Vec::new();
        for post in receiver
            .posts()
            .iter()
            .map(|post| post.json())
            .filter(|post| post["type"] != "publish")
        {
            heard.push(format!("{} {}", post["type"], post["data"]["version"]).replace('"', ""));
        }
        heard.sort();
        heard
    };
    eventually("all three were heard", || heard().len() >= 3);
    assert_eq!(heard(), ["advisory 2", "block 1", "mismatch 1"]);
}

#[test]
fn retention_keeps_the_last_build_that_is_not_blocked_and_prunes_none_for_being_blocked() {
    let app = TestApp::start();
    app.publish_pure("/", "kern-1 kern-2 kern-3 kern-4");
    app.cli("channel set main --keep-last 2");
    app.cli("block add kern>=3");
    app.cli("prune --yes");
    app.cli("block remove kern>=3");
    assert_eq!(app.versions("/simple/kern/"), "1 2 3 4");
    app.cli("block add kern");
    app.cli("prune --yes");
    app.cli("block remove kern");
    assert_eq!(app.versions("/simple/kern/"), "(1) (2) 3 4");
}

#[test]
fn a_blocked_or_mislabelled_build_fills_no_cell_of_a_gate() {
    let app = TestApp::start();
    app.cli("channel create stable --gate kern=cu118,cu128:cp312");
    for (release, library) in [
        ("1+cu118", "cu11-sm75"),
        ("1+cu128", "cu12-sm80-sm90"),
        ("2+cu118", "cu12-sm80-sm90"),
        ("2+cu128", "cu12-sm80-sm90"),
    ] {
        app.upload(
            "/",
            &Package::built(&format!("kern-{release}"), &format!("{library}.so")),
        )
        .ok();
    }
    app.run("promote kern==2 --from main --to stable")
        .fails("lacks cu118:cp312");
    app.cli("block add kern==1+cu128 --channel stable");
    app.run("promote kern==1 --from main --to stable")
        .fails("blocked by the block");
    app.cli("matrix kern==1 --expect cu118,cu128:cp312");
    app.cli("block add kern==1+cu128 --reason first");
    app.run("matrix kern==1 --expect cu118,cu128:cp312")
        .fails("cu128:cp312");
    app.cli("block add kern==1+cu128 --reason second");
    let blocks = app.cli("block list");
    assert!(
        blocks.contains("second") && !blocks.contains("first"),
        "{blocks}"
    );
}

#[test]
fn a_channel_that_is_included_in_two_ways_gives_what_either_lets_through() {
    let mock = Mock::new();
    let app = start(Setup::new(), &mock);
    app.publish("/", &["kern-1+cu118-cp312-cp312-linux_x86_64.whl"]);
    app.cli("channel create strict --include main --block * --gate kern=cu128:cp312");
    app.cli("channel create open --include main");
    for (at, included) in ["strict,main", "main,strict", "strict,open"]
        .into_iter()
        .enumerate()
    {
        app.cli(&format!("channel create team{at} --include {included}"));
        app.cli(&format!("snapshot create then --channel team{at}"));
        for home in [format!("team{at}"), format!("team{at}@then")] {
            assert_eq!(
                app.versions(&format!("/{home}/simple/kern/")),
                "1+cu118",
                "{included}"
            );
        }
        assert_eq!(
            app.versions(&format!("/team{at}/simple/litellm/")),
            "1 2 3",
            "{included}"
        );
    }
    app.cli("channel create shut --include strict");
    assert_has(
        &app.cli("why litellm --channel shut"),
        "blocked by the rule block * of strict",
    );
}
