//! Tokens, users and their limits.

use std::time::Duration;

use base64::Engine;
use reqwest::Method;

use crate::support::*;

pub fn add_user(app: &TestApp, name_and_flags: &str, password: &str) {
    let file = std::fs::File::open(write(app.path("password"), format!("{password}\r\n"))).unwrap();
    app.command(&format!("user {name_and_flags} --password-stdin"))
        .stdin(file)
        .run()
        .ok();
}

#[test]
fn a_visitor_is_challenged_whether_or_not_the_thing_exists() {
    let app = TestApp::start();
    app.publish("/", &["kern-1.0.tar.gz"]);
    let bodies = [
        "/main/kern/",
        "/main/absent/",
        "/absent/kern/",
        "/main/+files/0/x.whl",
        "/simple/Kern",
    ]
    .map(|path| {
        let reply = app.anonymous(Method::GET, path).reply().is(401, "");
        assert!(reply.header("www-authenticate").starts_with("Basic "));
        assert_eq!(app.get_as("__token__", "wy_wrong", path).body, reply.body);
        reply.body
    });
    assert!(bodies.iter().all(|body| *body == bodies[0]));
    app.cli("channel set main --public");
    app.anonymous(Method::GET, "/main/kern/").reply().ok();
    app.cli("channel set main --private");
    app.anonymous(Method::GET, "/main/kern/")
        .reply()
        .is(401, "");
}

#[test]
fn a_token_works_until_it_is_revoked_or_expires() {
    let app = Setup::new().set("access-log", "true").start();
    let token = app.token("ci --role read --expires 90d");
    assert!(token.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
    assert!(app.json("token list")[1]["last_used_at"].is_null());
    app.get_as("anyone", &token, "/simple/").ok();
    app.anonymous(Method::GET, "/simple/")
        .bearer_auth(&token)
        .reply()
        .ok();
    assert!(app.json("token list")[1]["last_used_at"].is_string());
    app.run("token create ci --role read")
        .fails("exists already");
    app.cli("token revoke ci");
    app.get_as("anyone", &token, "/simple/").is(401, "");
    let brief = app.token("brief --role read --expires 1s");
    eventually("the token expired", || {
        app.get_as("", &brief, "/simple/").status == 401
    });
    let journal = app.json("log");
    assert_eq!(
        [
            &journal[1]["actor"],
            &journal[1]["action"],
            &journal[1]["detail"]
        ],
        ["token:admin", "token-revoke", "ci"]
    );
    for file in files_below(&app.path("")) {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains(&token),
            "{} has the token",
            file.display()
        );
    }
}

#[test]
fn patterns_limit_a_credential_and_what_it_creates() {
    let app = TestApp::start();
    app.cli("channel create team-a");
    let token = app.token("lead --role admin --channel team-* --project acme-* --expires 1d");
    let upload = |path, name| {
        app.anonymous(Method::POST, path)
            .bearer_auth(&token)
            .multipart(Package::named(name).form())
            .reply()
    };
    upload("/team-a/", "Acme_Tools-1.0-py3-none-any.whl").ok();
    upload("/team-a/", "kern-1.0.tar.gz").is(403, "may not change the project kern");
    upload("/main/", "acme_tools-1.0.tar.gz").is(403, "may not use the channel 'main'");
    let lead = app.setup.clone().set("token", &token);
    for wider in [
        "",
        "--channel team-a",
        "--channel * --project acme-x",
        "--channel team-a --project acme*",
    ] {
        lead.run(&format!("token create t --role read {wider}"))
            .fails("within its own limits");
    }
    lead.run("token create t --role read --channel team-a --project acme-x --expires 2d")
        .fails("outlasts it");
    assert_has(
        &lead
            .run("token create t --role read --channel team-a --project acme-x --json")
            .ok(),
        "\"expires_at\": \"2",
    );
    lead.run("token revoke admin")
        .fails("within its own limits");
    lead.run("channel set team-a --public")
        .fails("limited to some projects");
    assert!(
        !lead.run("log").ok().contains("main") && !lead.run("channel list").ok().contains("main")
    );
    let owner = app
        .setup
        .clone()
        .set("token", &app.token("owner --role admin --channel team-a"));
    owner
        .run("channel set team-a --include main")
        .fails("may not use the channel 'main'");
}

#[test]
fn any_password_that_a_person_can_type_logs_in() {
    let app = TestApp::start();
    for (at, password) in [
        " p@ss:w/rd#%20 ",
        "caf\u{e9}",
        "\u{c3}\u{a9}",
        "\u{5bc6}\u{7801}",
    ]
    .into_iter()
    .enumerate()
    {
        let user = format!("ci{at}@example.org");
        let password = &password.repeat(6);
        add_user(&app, &format!("add {user} --role read"), password);
        // pip and twine send Latin-1 where they can.
        if let Ok(latin1) = format!("{user}:{password}")
            .chars()
            .map(u8::try_from)
            .collect::<Result<Vec<u8>, _>>()
        {
            let header = format!(
                "Basic {}",
                base64::engine::general_purpose::STANDARD.encode(latin1)
            );
            app.anonymous(Method::GET, "/simple/")
                .header("authorization", header)
                .reply()
                .ok();
        }
        app.get_as(&user, password, "/simple/").ok();
        app.get_as(&user, "wrong", "/simple/").is(401, "");
    }
}

#[test]
fn a_changed_password_or_a_removed_user_ends_at_once() {
    let app = TestApp::start();
    add_user(&app, "add ops --role read", "the first password");
    app.get_as("ops", "the first password", "/simple/").ok();
    add_user(&app, "passwd ops", "the second password");
    app.get_as("ops", "the first password", "/simple/")
        .is(401, "");
    app.get_as("ops", "the second password", "/simple/").ok();
    app.cli("user remove ops");
    app.get_as("ops", "the second password", "/simple/")
        .is(401, "");
    app.run("user add ops --role read")
        .fails("no password on standard input");
}

/// Asks from another machine, as the server sees it. None if no answer comes within `patience`.
fn ask_from_elsewhere(
    app: &TestApp,
    user: &str,
    password: &str,
    patience: Duration,
) -> Option<u16> {
    let builder = reqwest::blocking::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .timeout(patience);
    let client = builder
        .local_address(std::net::IpAddr::from([127, 0, 0, 2]))
        .build()
        .unwrap();
    let request = client
        .get(format!("{}/simple/", app.url))
        .basic_auth(user, Some(password));
    request.try_reply().map(|reply| reply.status).ok()
}

#[test]
fn guessing_is_throttled_and_locks_nobody_out() {
    let app = TestApp::start();
    add_user(&app, "add ci --role read", "the right password");
    add_user(&app, "add other --role read", "the right password");
    let ask = |user: &str, password: &str| {
        ask_from_elsewhere(&app, user, password, Duration::from_secs(60)).unwrap()
    };
    let guess = |number: usize| ask("ci", &format!("guess {number}"));
    assert_eq!((0..6).map(guess).collect::<Vec<_>>(), [401; 6]);
    assert_eq!(ask("ci", "the right password"), 200);
    std::thread::scope(|scope| {
        let guesses: Vec<_> = (6..40)
            .map(|number| scope.spawn(move || guess(number)))
            .collect();
        app.get_as("ci", "the right password", "/simple/").ok();
        assert_eq!(ask("other", "the right password"), 200);
        let statuses: Vec<u16> = guesses
            .into_iter()
            .map(|guess| guess.join().unwrap())
            .collect();
        assert!(
            statuses.contains(&429) && statuses.iter().all(|status| [401, 429].contains(status)),
            "{statuses:?}"
        );
    });
}

#[test]
fn a_guesser_who_hangs_up_learns_nothing_from_a_recent_login() {
    let app = TestApp::start();
    add_user(&app, "add ci --role read", "the right password");
    app.get_as("ci", "the right password", "/simple/").ok();
    let guess = |password: &str, patience| ask_from_elsewhere(&app, "ci", password, patience);
    (0..6).for_each(|number| {
        assert_eq!(
            guess(&format!("guess {number}"), Duration::from_secs(60)),
            Some(401)
        )
    });
    let hasty = Duration::from_millis(50);
    std::thread::scope(|scope| {
        // These keep the line from ever being empty.
        (0..5).for_each(|number| {
            drop(scope.spawn(move || guess(&format!("patient {number}"), hasty * 100)))
        });
        (0..3).for_each(|number| _ = guess(&format!("hasty {number}"), hasty));
        assert_eq!(guess("the right password", hasty), None);
    });
    app.get_as("ci", "the right password", "/simple/").ok();
}

#[test]
fn an_imported_line_that_may_be_a_hash_or_a_password_is_named() {
    let app = TestApp::start();
    // Only the second ends as a DES hash can.
    write(
        app.path("users"),
        "eng1:longpassword1\neng2:longpassword2\n",
    );
    let warnings = app.run("user import users --role read").err;
    assert_has(
        &warnings,
        "Line 2: The 13 characters of eng2 are read as a DES crypt hash",
    );
    assert!(
        !warnings.contains("eng1") && !warnings.contains("longpassword"),
        "{warnings}"
    );
    app.get_as("eng1", "longpassword1", "/simple/").ok();
}

#[test]
fn a_public_channel_shows_outsiders_its_files_and_not_its_workings() {
    let app = TestApp::start();
    add_user(&app, "add ada.staff --role maintain", PASSWORD);
    app.cli("channel set main --public --upstream https://mirror.internal.example/simple --reserve skunkworks-*");
    let upload = app
        .anonymous(Method::POST, "/main/")
        .basic_auth("ada.staff", Some(PASSWORD));
    upload
        .multipart(Package::named("kern-1.0.tar.gz").form())
        .reply()
        .ok();
    let stranger = app.token("stranger --role admin --channel other");
    let secrets = ["mirror.internal", "skunkworks", "ada.staff"];
    let mut for_staff = String::new();
    for path in [
        "/",
        "/ui/main/",
        "/ui/main/kern/",
        "/ui/+activity?channel=main",
        "/api/v1/files?channel=main",
        "/api/v1/why?channel=main&project=kern",
        "/api/v1/channels",
        "/api/v1/log",
    ] {
        for_staff += &app.get(path).ok().text();
        let as_stranger = app.get_as("", &stranger, path).ok().text();
        let as_visitor = app.anonymous(Method::GET, path).reply().text();
        for secret in secrets {
            assert!(
                !as_stranger.contains(secret) && !as_visitor.contains(secret),
                "{path} shows {secret}"
            );
        }
    }
    secrets
        .iter()
        .for_each(|secret| assert_has(&for_staff, secret));
    app.anonymous(Method::GET, "/ui/+activity?channel=main")
        .reply()
        .is(200, "kern-1.0.tar.gz");
}

#[test]
fn channels_keep_their_rules() {
    let app = TestApp::start();
    for (line, complaint) in [
        ("create simple", "uses /simple itself"),
        ("create Big", "not a channel name"),
        ("create main", "exists already"),
        ("set mian --public", "Did you mean 'main'?"),
        ("delete main", "so it stays"),
    ] {
        app.run(&format!("channel {line}")).fails(complaint);
    }
    app.cli("channel create nightly --keep-last 3 --keep-days 9 --reserve a --reserve b");
    let changed = app.json("channel set nightly --no-keep-last --reserve c");
    assert_eq!(
        serde_json::json!([
            changed["keep_last"],
            changed["keep_days"],
            changed["reserve"]
        ]),
        serde_json::json!([null, 9, ["c"]])
    );
    app.publish("/nightly/", &["kern-1.0.tar.gz"]);
    app.run("channel delete nightly")
        .fails("still lists 1 file");
    app.cli("delete kern==1.0 --channel nightly --yes");
    app.cli("channel delete nightly");
    app.get("/nightly/").is(404, "no channel");
}
