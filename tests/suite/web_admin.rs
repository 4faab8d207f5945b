//! Forms on the web pages: tokens, channels, users, groups, publishers and hooks.

use reqwest::Method;

use crate::support::*;

#[test]
fn a_reader_makes_a_token_of_their_own_and_is_warned_before_revoking_the_one_in_use() {
    let (browser, app) = (
        need!(Browser::new(false)),
        Setup::new().with_clock().start(),
    );
    app.add_user("ada --role read");
    app.publish("/", &["kern-1.0.tar.gz"]);
    app.token("old --role read --expires 1h");
    app.set_clock(7200);
    browser.sign_in(&app.url, "ada", PASSWORD);
    browser.open(&format!("{}/ui/main/kern/", app.url));
    browser.press("Make one");
    browser.fill("name", "laptop");
    for (field, typed, words) in [
        ("patterns", "nightly", "There is no channel nightly"),
        ("projects", "All", "Leave it empty"),
    ] {
        browser.fill(field, typed);
        browser.press("Create token");
        assert_has(&browser.text(&format!("#{field}-problem")), words);
        browser.text("[name=name][value=laptop]");
        browser.refill(field, "");
    }
    browser.press("Create token");
    app.get_as("", &browser.text(".snippet pre"), "/main/simple/")
        .ok();
    assert_has(
        &browser.text(".rows"),
        &format!(
            "ends {}",
            &jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + 7200 + 90 * DAY)
                .unwrap()
                .to_string()[..7]
        ),
    );

    browser.sign_in(&app.url, "", ADMIN);
    browser.open(&format!("{}/ui/+tokens", app.url));
    assert_has(
        &browser.text("//h2[.='Expired']/following-sibling::ul"),
        "old",
    );
    browser.follow("//li[.//span[@class='name']='admin']//a");
    assert_has(&browser.text(".notice"), "You will be signed out");
}

#[test]
fn a_form_that_is_sent_twice_shows_the_same_secret_twice() {
    let app = TestApp::start();
    let send = |once| {
        app.request(Method::POST, "/ui/+tokens")
            .form(&[("name", "ci"), ("role", "read"), ("once", once)])
            .reply()
    };
    let secret = |reply: Reply| {
        reply
            .ok()
            .text()
            .split("<pre>")
            .nth(1)
            .unwrap()
            .split('<')
            .next()
            .unwrap()
            .to_owned()
    };
    let [first, second] = std::thread::scope(|scope| {
        [(); 2]
            .map(|()| scope.spawn(|| secret(send("a"))))
            .map(|sent| sent.join().unwrap())
    });
    assert_eq!(first, second);
    app.get_as("", &first, "/main/simple/").ok();
    send("b").is(400, "exists already");
}

#[test]
fn a_channel_is_made_and_set_and_keeps_its_upstreams_password() {
    let (browser, app, upstream) = (need!(Browser::new(false)), TestApp::start(), Mock::new());
    upstream.ask_for_password("me", "hunter2");
    upstream.on(
        "/simple/numpy/",
        Answer::of("<a href='numpy-2.0.tar.gz'>numpy-2.0.tar.gz</a>")
            .header("content-type: text/html"),
    );
    browser.sign_in(&app.url, "", ADMIN);
    browser.follow("//nav/a[.='Admin']");
    browser.fill("name", "stable");
    browser.press("Create channel");
    browser.follow("//li[.//span='stable']//a");
    browser.follow("#part-retention");
    browser.fill("keep-last", "5");
    browser.press("Save");
    browser.follow("#part-gates");
    browser.fill("gates", "kern cu128");
    browser.press("Save");
    assert_has(&browser.text("#gates-problem"), "is not a gate");
    browser.refill("gates", "kern=cu128:cp312\n");
    browser.press("Save");
    browser.follow("#part-access");
    browser.click("[name=include][value=main]");
    browser.click("//select[@name='public']/option[.='Anyone']");
    browser.press("Save");
    let problem = browser.text("#include-problem");
    assert!(
        problem.contains("private channel main") && !problem.contains("--"),
        "{problem}"
    );
    browser.click("//select[@name='public']/option[1]");
    browser.press("Save");
    assert_has(&browser.text(".rows"), "keep-last 5 · include main");
    browser.follow("#part-upstreams");
    browser.fill("block", "numpy==2.0");
    browser.fill(
        "upstreams",
        &format!("{}/simple", upstream.url.replace("://", "://me:hunter2@")),
    );
    browser.press("Save");

    assert!(
        !app.get("/ui/stable/+settings?part=upstreams")
            .ok()
            .text()
            .contains("hunter2")
    );
    let before = app.cli("config dump");
    browser.press("Save");
    assert_eq!(app.cli("config dump"), before);
    browser.press("Upstreams");
    browser.fill("project", "numpy");
    browser.press("Look up");
    assert_has(
        &browser.text("main"),
        "blocked by the rule block numpy==2.0",
    );
}

#[test]
fn users_groups_publishers_and_hooks_are_managed_without_a_terminal() {
    let (browser, app, receiver) = (need!(Browser::new(false)), TestApp::start(), Mock::new());
    receiver.on("*", Answer::status(200));
    browser.sign_in(&app.url, "", ADMIN);
    let add = |page: &str, fields: &[(&str, &str)]| {
        browser.open(&format!("{}/ui/+{page}s", app.url));
        fields
            .iter()
            .for_each(|(name, text)| browser.fill(name, text));
        browser.follow("main .primary");
    };
    add("user", &[("name", "ada"), ("password", PASSWORD)]);
    browser.press("Change");
    browser.click("option[value=publish]");
    browser.press("Save");
    assert_has(&browser.text(".news"), "Changed the user ada (publish)");
    app.get_as("ada", PASSWORD, "/api/v1/drops").ok();
    add("group", &[("name", "ML Team")]);
    add("publisher", &[("name", "ci"), ("claims", "ref=main")]);
    assert_has(
        &browser.text("#claims-problem"),
        "Add repository=OWNER/NAME and",
    );
    browser.fill("claims", "\nrepository=acme/kern");
    browser.press("Add publisher");
    add("hook", &[("name", "chat"), ("url", &receiver.url)]);
    assert_has(&browser.text(".snippet pre"), "whsec_");
    browser.press("Change");
    browser.click("input[value=yank]");
    browser.press("Save");
    assert_has(&browser.text(".news"), "Changed the hook chat");
    assert_eq!(app.json("hook list")[0]["on"], serde_json::json!(["yank"]));
    browser.press("Test");
    browser.press("Test the hook");
    assert_eq!(receiver.posts().len(), 1);

    for kind in ["user", "group", "publisher", "hook"] {
        let number = || app.json(&format!("{kind} list")).as_array().unwrap().len();
        assert_eq!(number(), 1, "{kind}");
        browser.open(&format!("{}/ui/+{kind}s", app.url));
        browser.press("Remove");
        browser.press("Remove the");
        assert_has(&browser.text(".news"), "Removed the");
        assert_eq!(number(), 0, "{kind}");
    }
}
