//! A page claims only what happened, and says what follows before it acts.

use std::fs::File;

use model::access::login_code::LoginCode;
use reqwest::Method;

use crate::support::*;

const NEW_PASSWORD: &str = "a wholly new password";

fn browse(app: &TestApp, user: &str, page: &str) -> Option<Browser> {
    let browser = Browser::new(false)?;
    browser.sign_in(
        &app.url,
        user,
        if user.is_empty() { ADMIN } else { PASSWORD },
    );
    browser.open(&format!("{}/ui/{page}", app.url));
    Some(browser)
}

fn post(app: &TestApp, token: &str, page: &str, fields: &[(&str, &str)]) -> Reply {
    let request = app.anonymous(Method::POST, &format!("/ui/{page}"));
    request.bearer_auth(token).form(fields).reply()
}

#[test]
fn anyone_changes_their_own_password_and_ends_their_sign_ins_and_tokens() {
    let app = TestApp::start();
    app.add_user("ada --role read");
    let token = app.log_in("ada");
    let other = need!(browse(&app, "ada", ""));
    let browser = need!(browse(&app, "ada", "+account"));
    browser.follow("//li[not(.//*[.='this browser'])]//a[.='End']");
    browser.press("End the sign-in");
    other.open(&format!("{}/ui/+account", app.url));
    assert_eq!(other.text("h1"), "Sign in");

    for old in ["not the password", PASSWORD] {
        browser.fill("old-password", old);
        browser.fill("password", NEW_PASSWORD);
        browser.fill("password-again", NEW_PASSWORD);
        browser.press("Change password");
        if old != PASSWORD {
            assert_has(&browser.text("#old-password-problem"), "is wrong");
        }
    }
    assert_has(&browser.text(".news"), "Your password is changed");
    app.get_as("ada", PASSWORD, "/simple/").is(401, "");

    let passwd = |lines: String| {
        let mut command = app.command_of("ada", "user passwd ada --password-stdin");
        command
            .stdin(File::open(write(app.path("lines"), lines)).unwrap())
            .run()
    };
    passwd(PASSWORD.to_owned()).fails("Send the old password");
    passwd(format!("wrong\n{PASSWORD}")).fails("The old password is wrong");
    passwd(format!("{NEW_PASSWORD}\r\n{PASSWORD}\r\n")).ok();

    browser.sign_in(&app.url, "ada", PASSWORD);
    browser.follow("//nav/a[.='Account']");
    browser.press("Revoke");
    browser.press("Revoke the token");
    app.get_as("", &token, "/simple/").is(401, "");
}

#[test]
fn a_removed_group_stays_removed_when_another_is_added() {
    let app = TestApp::start();
    app.cli("group set old --role read");
    let browser = need!(browse(&app, "", "+groups?change=old"));
    browser.press("Remove");
    browser.press("Remove the group");
    browser.fill("name", "new");
    browser.press("Add group");
    let groups = app.json("group list");
    assert_eq!(groups.as_array().unwrap().len(), 1);
    assert_eq!(groups[0]["name"], "new");
}

#[test]
fn a_dead_login_code_logs_nobody_in() {
    let app = TestApp::start();
    app.add_user("ada --role read");
    let token = app.log_in("ada");
    let dead = LoginCode::of_secret("of a terminal that has gone").to_string();
    post(&app, &token, "+login", &[("code", &dead)]).is(400, "none is logged in yet");
}

#[test]
fn each_mistake_stands_at_its_field() {
    let app = TestApp::start();
    app.cli("channel create team");
    let lead = app.token("lead --role admin --channel team --project kern");
    let upstreams = |name, value| {
        let switches = [("keep-upstream", "false"), ("no-claim", "false")];
        post(
            &app,
            ADMIN,
            "main/+settings?part=upstreams",
            &[&switches[..], &[(name, value)]].concat(),
        )
    };
    let add = |token: &str, page: &str, more: &[(&str, &str)]| {
        post(
            &app,
            token,
            page,
            &[&[("name", "new"), ("role", "read")], more].concat(),
        )
    };
    let two_refs = "repository=a/b\nref=main\nref=next";
    for (field, reply) in [
        (
            "upstreams",
            upstreams("upstreams", "https://a:${OTHER}@example.org/"),
        ),
        ("block", upstreams("block", "litellm-1.82.7")),
        (
            "url",
            add(
                ADMIN,
                "+publishers",
                &[("url", "example.org"), ("claims", "sub=a")],
            ),
        ),
        (
            "url",
            add(
                ADMIN,
                "+publishers",
                &[("issuer", "github"), ("url", "https://example.org")],
            ),
        ),
        (
            "claims",
            add(
                ADMIN,
                "+publishers",
                &[("issuer", "github"), ("claims", two_refs)],
            ),
        ),
        ("channels", add(&lead, "+groups", &[("projects", "kern")])),
        (
            "projects",
            add(
                &lead,
                "+tokens",
                &[("channels", "team"), ("projects", "other")],
            ),
        ),
        (
            "patterns",
            add(&lead, "+users", &[("patterns", "t*"), ("projects", "kern")]),
        ),
    ] {
        assert_has(&reply.text(), &format!("id=\"{field}-problem\""));
    }
    assert_eq!(app.json("publisher list"), serde_json::json!([]));
}

#[test]
fn a_warning_is_whole_however_many_rules_there_are() {
    let app = TestApp::start();
    let browser = need!(browse(&app, "", "main/+settings?part=upstreams"));
    let rules: Vec<String> = (0..40)
        .map(|number| format!("a-rather-long-name-x{number}==1.0"))
        .collect();
    browser.fill("block", &rules.join("\n"));
    browser.fill("upstreams", "http://127.0.0.1:9/a@b/simple");
    browser.press("Save");
    assert_has(
        &browser.text(".news"),
        "If that ends a password, write each / in it as %2F.",
    );
}

#[test]
fn what_was_typed_survives_a_new_sign_in() {
    let app = TestApp::start();
    app.add_user("ada --role admin");
    let browser = need!(browse(&app, "ada", "main/+settings?part=upstreams"));
    browser.fill("reserve", "acme-*");
    let other = need!(browse(&app, "ada", "+account"));
    other.follow("//li[not(.//*[.='this browser'])]//a[.='End']");
    other.press("End the sign-in");
    browser.press("Save");
    for password in ["wrong", PASSWORD] {
        browser.refill("again-user", "ada");
        browser.fill("again-password", password);
        browser.press("Go on");
    }
    assert_eq!(browser.text("[name=reserve]"), "acme-*");
    assert!(!app.cli("channel list").contains("acme"));
    browser.press("Save");
    assert_has(&app.cli("channel list"), "reserve acme-*");
}

#[test]
fn what_follows_from_a_change_of_people_and_channels_is_said() {
    let app = TestApp::start();
    app.add_user("ada --role admin");
    app.add_user("bob --role read");
    app.log_in("bob");
    for line in [
        "channel create old",
        "channel create next --only-from old",
        "token create ci --role read --channel old",
    ] {
        app.cli(line);
    }
    let question = "/ui/+confirm?action=delete-channel&select=old";
    app.get(question)
        .is(200, "next takes promotions from it")
        .is(200, "the token ci");
    app.cli("channel set next --include old");
    app.get(question).is(400, "next would include old");

    let browser = need!(browse(&app, "ada", "+users?change=bob"));
    assert_has(&browser.text("form.fields"), "Their tokens go on working");
    browser.fill("password", NEW_PASSWORD);
    browser.press("Save");
    assert_has(&browser.text(".news"), "Their tokens still work");
    browser.open(&format!("{}/ui/+users?change=ada", app.url));
    browser.click("option[value=read]");
    browser.press("Save");
    assert_has(
        &browser.text("#agreed-problem"),
        "it leaves you with “read”",
    );
    assert_eq!(app.json("user list")[0]["grant"]["role"], "admin");
    browser.click("[name=agreed]");
    browser.press("Save");
    assert_has(
        &browser.text("main"),
        "Changed the user ada (read).\nChannels",
    );
}

#[test]
fn a_snapshot_is_compared_whatever_it_is_named() {
    let app = TestApp::start();
    app.cli("channel create stable");
    for name in ["stable", "today"] {
        app.cli(&format!("snapshot create {name}"));
        let heading = format!("From main@{name} to main");
        app.get(&format!("/ui/main@{name}/"))
            .is(200, &format!("+history?from=main%40{name}"));
        app.get(&format!("/ui/main/+history?from={name}"))
            .is(200, &heading);
    }
    app.get("/ui/main/+history?from=/stable")
        .is(200, "From stable to main");
}

#[test]
fn a_rollback_shows_every_file_that_it_changes_and_offers_one_project() {
    let app = TestApp::start();
    app.publish_pure("/", "kern-1 kern-2 tool-1");
    let then = app.json("log --limit 1")[0]["at"]
        .as_str()
        .unwrap()
        .to_owned();
    app.cli("channel set main --keep-last 1");
    app.cli("prune --yes");
    app.publish_pure("/", "tool-2");
    let question = format!("+confirm?action=rollback&channel=main&to={then}");
    let browser = need!(browse(&app, "", &question));
    assert_has(
        &browser.text("main"),
        "1 file will be listed and pinned\nkern-1-py3",
    );
    assert_has(&browser.text("main"), "1 file will be unlisted\ntool-2-py3");

    app.cli("delete tool==1 --purge --yes");
    browser.open(&format!("{}/ui/{question}", app.url));
    assert_has(
        &browser.text(".notice"),
        "tool-1-py3-none-any.whl has been deleted",
    );
    browser.press("Only kern");
    browser.press("Roll back 1 file");
    assert_eq!(app.offered("/simple/kern/").len(), 2);
    browser.open(&format!("{}/ui/+activity", app.url));
    browser.press("Undo");
    browser.follow("main .primary");
    assert_eq!(app.offered("/simple/kern/").len(), 1);
    app.cli("delete kern --yes");
    app.get("/ui/main/kern/").is(200, "what can be restored");
}

#[test]
fn links_advice_and_snippets_lead_where_they_say() {
    let app = TestApp::start();
    app.cli("channel create team-a");
    app.publish_pure("/", "kern-1 kern-2 kern-3");
    app.cli("delete kern==2 --purge --yes");
    let browser = need!(browse(&app, "", "+activity?action=publish"));
    browser.press("kern-2");
    assert_has(&browser.text("main"), "This release lists no files");
    browser.open(&format!("{}/ui/+activity", app.url));
    browser.press("kern-1");
    assert_has(&browser.text("#picked"), "kern-1-");
    browser.follow("//*[@id='files']//a[.='Pin']");
    browser.press("Pin 1 file");
    assert_has(&browser.text("#files"), "pinned");

    let fields = [("name", "ci"), ("role", "read"), ("patterns", "team-*")];
    post(&app, ADMIN, "+tokens", &fields).is(200, "/team-a/simple/");
    Package::pure("kern-1")
        .rebuilt(2)
        .save_in(app.path("data/drop/main"));
    eventually("it is refused", || {
        app.get("/ui/+drops").text().contains("ask an admin to let")
    });
    assert!(!app.get("/ui/+drops").text().contains("--"));
}
