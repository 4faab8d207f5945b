//! A form saves only what was changed in it, and says if someone else has changed that.

use crate::support::*;

fn open(app: &TestApp, page: &str) -> Option<Browser> {
    let browser = Browser::new(false)?;
    browser.sign_in(&app.url, "", ADMIN);
    browser.open(&format!("{}/ui/{page}", app.url));
    Some(browser)
}

#[test]
fn saving_settings_keeps_what_someone_else_has_set_meanwhile() {
    let app = TestApp::start();
    let browser = need!(open(&app, "main/+settings?part=upstreams"));
    app.cli("channel set main --block litellm==1.82.7 --public");
    browser.fill("reserve", "acme-*");
    // A mistake shows the form again, and must not turn its old values into edits.
    browser.fill("merge", "?!");
    browser.press("Save");
    browser.refill("merge", "");
    app.cli("channel set main --cooldown 3d");
    browser.press("Save");
    let settings = app.cli("channel list");
    for setting in [
        "public",
        "block litellm==1.82.7",
        "reserve acme-*",
        "cooldown 3d",
    ] {
        assert_has(&settings, setting);
    }
}

#[test]
fn a_field_that_both_have_changed_is_not_saved_unseen() {
    let app = TestApp::start();
    let browser = need!(open(&app, "main/+settings?part=upstreams"));
    app.cli("channel set main --block litellm==1.82.7");
    browser.fill("block", "evil-*");
    browser.press("Save");
    assert_has(
        &browser.text("#block-problem"),
        "someone else has changed this meanwhile. It is now: litellm==1.82.7",
    );
    assert!(!app.cli("channel list").contains("evil"));
    browser.refill("block", "evil-*\nlitellm==1.82.7");
    browser.press("Save");
    assert_eq!(
        app.json("channel list")[0]["block"],
        serde_json::json!(["evil-*", "litellm==1.82.7"])
    );
}

#[test]
fn saving_a_user_does_not_undo_their_demotion_or_half_of_itself() {
    let app = TestApp::start();
    app.add_user("ada --role admin");
    let browser = need!(open(&app, "+users?change=ada"));
    app.cli("user set ada --role read");
    browser.fill("projects", "kern");
    browser.fill("password", "x");
    browser.press("Save");
    assert_has(&browser.text("#password-problem"), "at least 12 characters");
    assert!(!app.cli("user list").contains("kern"));

    browser.refill("projects", "");
    browser.fill("password", "a second password");
    browser.press("Save");
    assert_eq!(app.json("user list")[0]["grant"]["role"], "read");
    app.get_as("ada", "a second password", "/simple/").ok();
}

#[test]
fn saving_a_group_or_a_hook_keeps_what_someone_else_has_set_or_removed() {
    let app = TestApp::start();
    app.cli("group set ml --role admin");
    let browser = need!(open(&app, "+groups?change=ml"));
    app.cli("group set ml --role publish");
    browser.fill("projects", "kern");
    browser.press("Save");
    let grant = app.json("group list")[0]["grant"].take();
    assert_eq!([&grant["role"], &grant["projects"][0]], ["publish", "kern"]);

    browser.open(&format!("{}/ui/+groups?change=ml", app.url));
    app.cli("group remove ml");
    browser.press("Save");
    assert_has(&browser.text(".problem"), "removed");
    assert_eq!(app.json("group list"), serde_json::json!([]));

    let file = |on: &str| format!("[hook.chat]\nurl = \"http://127.0.0.1:9/\"\non = [\"{on}\"]\n");
    write(app.path("setup.toml"), file("purge"));
    app.cli("apply setup.toml");
    browser.open(&format!("{}/ui/+hooks?change=chat", app.url));
    write(app.path("setup.toml"), file("rollback"));
    app.cli("apply setup.toml");
    browser.click("//select[@name='format']/option[@value='slack']");
    browser.press("Save");
    let hook = app.json("hook list")[0].take();
    assert_eq!([&hook["format"], &hook["on"][0]], ["slack", "rollback"]);
}

#[test]
fn agreeing_to_one_retention_is_no_agreement_to_another() {
    let app = TestApp::start();
    app.publish_pure("/", "kern-1 kern-2 kern-3 kern-4");
    let browser = need!(open(&app, "main/+settings?part=retention"));
    browser.fill("keep-last", "3");
    browser.press("Save");
    assert_has(&browser.text("#agreed-problem"), "would prune 1 file");
    browser.refill("keep-last", "1");
    browser.click("[name=agreed]");
    browser.press("Save");
    assert_has(&browser.text("#agreed-problem"), "would prune 3 files");
    assert!(!app.cli("channel list").contains("keep-last"));
    browser.click("[name=agreed]");
    browser.press("Save");
    assert_has(&app.cli("channel list"), "keep-last 1");
}

#[test]
fn upstreams_that_differ_only_in_their_logins_keep_their_own() {
    let (app, mock) = (TestApp::start(), Mock::new());
    let url = |login: &str| mock.url.replace("://", &format!("://{login}@"));
    app.cli(&format!(
        "channel set main --upstream a={} --upstream b={}",
        url("ann:one"),
        url("bob:two")
    ));
    let logins_are_right = || {
        for (project, user, password) in [("a", "ann", "one"), ("b", "bob", "two")] {
            mock.ask_for_password(user, password);
            let name = format!("{project}-1");
            offer(&mock, "", project, &[&Package::pure(&name)]);
            app.get(&app.links(&format!("/simple/{project}/"))[0]).ok();
        }
    };
    let browser = need!(open(&app, "main/+settings?part=upstreams"));
    browser.press("Save");
    logins_are_right();
    let lines = browser.run("return document.querySelector('[name=upstreams]').value");
    let swapped: Vec<&str> = lines.as_str().unwrap().lines().rev().collect();
    browser.refill("upstreams", &swapped.join("\n"));
    browser.press("Save");
    assert_has(&browser.text("main"), "Saved");
    assert_has(
        app.json("channel list")[0]["upstreams"][0]
            .as_str()
            .unwrap(),
        "b=",
    );
    logins_are_right();

    browser.refill("upstreams", &swapped[0].replace("127.0.0.1", "localhost"));
    browser.press("Save");
    assert_has(
        &browser.text("#upstreams-problem"),
        "needs its URL and its #number as they were",
    );
}
