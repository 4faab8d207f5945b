//! Hooks, with a receiver that fails.

use serde_json::json;

use crate::support::*;

const RELEASE: [&str; 2] = [
    "kern-1.0+cu118-py3-none-any.whl",
    "kern-1.0+cu128-py3-none-any.whl",
];
const VERIFY: &str = "const [secret, body, headers] = process.argv.slice(1);
    new (require('standardwebhooks').Webhook)(secret).verify(body, JSON.parse(headers))";

fn receiver() -> Mock {
    let receiver = Mock::new();
    receiver.on("*", Answer::status(200));
    receiver
}

fn wait_until_taken(app: &TestApp, receiver: &Mock, posts: usize) {
    eventually("all was delivered", || {
        receiver.posts().len() >= posts && app.json("hook list")[0]["waiting"] == 0
    });
    assert_eq!(receiver.posts().len(), posts);
}

#[test]
fn a_promotion_makes_one_signed_delivery_through_an_outage_and_a_kill() {
    let app = Setup::new().with_clock().start();
    let receiver = receiver();
    app.cli("channel create stable");
    let secret = app.cli(&format!("hook add ci {}/in --on promote", receiver.url));
    receiver.set_down(true);
    app.publish("/", &RELEASE);
    app.cli("promote kern==1.0 --from main --to stable");
    eventually("it failed", || app.metric("hooks_failing") == 1);
    let setup = app.kill();
    receiver.set_down(false);
    // Past the claim of a sender that was killed.
    setup.set_clock(30);
    let app = setup.start();
    wait_until_taken(&app, &receiver, 1);

    let post = receiver.posts().remove(0);
    let data = &post.json()["data"];
    assert_eq!(
        json!([
            post.json()["type"],
            data["source"],
            data["channel"],
            data["project"],
            data["version"],
            data["files"]
        ]),
        json!(["promote", "main", "stable", "kern", "1.0", RELEASE])
    );
    assert_has(&receiver.requests("/in")[0], &post.headers["webhook-id"]);
    for (body, is_right) in [
        (post.body.clone(), true),
        (post.body.replace("1.0", "2.0"), false),
    ] {
        let mut node = need!(node_with("standardwebhooks"));
        let ran = node
            .args([
                "-e",
                VERIFY,
                secret.trim(),
                &body,
                &json!(post.headers).to_string(),
            ])
            .run();
        assert_eq!(ran.code == Some(0), is_right, "{}", ran.err);
    }
    assert_eq!(app.metric("hooks_failing"), 0);
}

#[test]
fn the_uploads_of_a_release_make_one_delivery() {
    let app = Setup::new().with_clock().set("hook-delay", "5m").start();
    let receiver = receiver();
    app.cli("channel create other");
    app.cli(&format!("hook add ci {} --channel main", receiver.url));
    app.publish("/other/", &RELEASE);
    app.publish("/", &RELEASE);
    app.publish("/", &["tool-1.0.tar.gz"]);
    eventually("both wait", || app.json("hook list")[0]["waiting"] == 2);
    app.set_clock(600);
    wait_until_taken(&app, &receiver, 2);
    let mut counts: Vec<_> = receiver
        .posts()
        .iter()
        .map(|post| post.json()["data"]["file_count"].as_u64())
        .collect();
    counts.sort();
    assert_eq!(counts, [Some(1), Some(2)]);
}

#[test]
fn of_two_replicas_one_delivers() {
    let one = need!(Setup::shared()).start();
    let receiver = receiver();
    let two = one.replica().start();
    one.cli(&format!("hook add ci {} --on channel-create", receiver.url));
    for number in 0..10 {
        [&one, &two][number % 2].cli(&format!("channel create c{number}"));
    }
    wait_until_taken(&two, &receiver, 10);
}

#[test]
fn text_stays_text_in_slack() {
    let app = TestApp::start();
    let receiver = receiver();
    app.cli(&format!(
        "hook add chat {}/services/hidden --format slack --on yank",
        receiver.url
    ));
    app.publish("/", &RELEASE);
    app.cli("yank kern==1.0 --reason <!channel>&<https://example.org|*click*>");
    wait_until_taken(&app, &receiver, 1);
    let message = receiver.posts()[0].json();
    let text = "yank kern 1.0 (2 files) in main, by token:admin: &lt;!channel&gt;&amp;&lt;https://example.org|*click*&gt;";
    assert_eq!(
        json!([message["text"], message["mrkdwn"]]),
        json!([text, false])
    );
    assert_eq!(message["blocks"][0]["text"]["type"], "plain_text");
    assert!(
        ![app.cli("hook list"), app.cli("log"), app.log()]
            .concat()
            .contains("hidden")
    );
}

#[test]
fn a_wrong_hook_is_refused_and_a_redirect_is_not_followed() {
    let app = TestApp::start();
    let receiver = receiver();
    app.run("hook add a ftp://127.0.0.1/")
        .fails("http or https");
    app.run(&format!("hook add a {} --on promoet", receiver.url))
        .fails("promote");
    app.run(&format!(
        "hook add a {}/${{WHEELYARD_SECRET_X}}",
        receiver.url
    ))
    .fails("is not set on the server");
    receiver.on("/moved", Answer::status(307).header("location: /elsewhere"));
    app.cli(&format!("hook add a {}/moved", receiver.url));
    app.run("hook test a").fails("redirects are not followed");
    assert!(receiver.requests("/elsewhere").is_empty());
    receiver.on("/moved", Answer::status(200));
    app.cli("hook test a");
    assert_eq!(receiver.posts()[0].json()["type"], "test");
}

#[test]
fn a_receiver_may_ask_for_a_pause_or_for_nothing_more() {
    let app = Setup::new().with_clock().start();
    let (busy, gone, sound) = (Mock::new(), Mock::new(), receiver());
    busy.on("*", Answer::status(429).header("retry-after: 600"));
    gone.on("*", Answer::status(410));
    for (name, mock) in [("busy", &busy), ("gone", &gone), ("sound", &sound)] {
        app.cli(&format!("hook add {name} {} --on channel-create", mock.url));
    }
    app.cli("channel create one");
    eventually("both failed", || app.metric("hooks_failing") == 2);
    // The sound hook shows that a round of deliveries has run at this time.
    app.set_clock(400);
    app.cli("channel create two");
    eventually("a round ran", || sound.posts().len() == 2);
    assert_eq!([busy.requests("").len(), gone.requests("").len()], [1, 1]);

    for mock in [&busy, &gone] {
        mock.on("*", Answer::status(200));
    }
    app.set_clock(700);
    eventually("the pause ended", || busy.posts().len() == 2);
    assert!(gone.posts().is_empty());
    app.cli("hook test gone");
    eventually("it is sent to again", || gone.posts().len() == 3);
}
