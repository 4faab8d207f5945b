//! The web pages.

use reqwest::Method;

use crate::access::add_user;
use crate::support::*;

fn wheel(version: &str, variant: &str, python: &str) -> String {
    format!("kern-{version}+{variant}-{python}-none-any.whl")
}

fn sign_in(browser: &Browser, user: &str, password: &str) {
    browser.fill("user", user);
    browser.fill("password", password);
    browser.follow("main button");
}

fn session(app: &TestApp, user: &str, password: &str) -> String {
    let reply = app
        .anonymous(Method::POST, "/ui/+sign-in")
        .form(&[
            ("user", user),
            ("password", password),
            ("next", "//else.example"),
        ])
        .reply()
        .is(303, "");
    assert_eq!(reply.header("location"), "../ui/");
    assert_has(reply.header("set-cookie"), "; HttpOnly; SameSite=Lax");
    reply
        .header("set-cookie")
        .split(';')
        .next()
        .unwrap()
        .to_owned()
}

#[test]
fn the_picked_command_installs_that_build_with_no_javascript() {
    let (browser, installer) = (need!(Browser::new(false)), need!(Installer::new()));
    let app = Setup::new().start();
    let builds = [
        ("1.0", "cu92"),
        ("1.0", "cu118"),
        ("1.0", "cu128"),
        ("1.1", "cu118"),
        ("1.1", "cu128"),
    ];
    builds
        .iter()
        .for_each(|(version, variant)| app.publish("/", &[&wheel(version, variant, "py3")]));
    app.publish("/", &["kern-1.1-py3-none-any.whl"]);
    add_user(
        &app,
        "add reader@example.org --role read",
        "caf\u{e9} au lait",
    );
    browser.open(&format!("{}/ui/main/kern/", app.url));
    sign_in(&browser, "reader@example.org", "caf\u{e9} au lait");

    let run_shown_commands = |expected: &str| {
        for (client, position) in [("pip", 1), ("uv pip", 2)] {
            let shown = browser.text(&format!(".picker > figure:nth-of-type({position}) pre"));
            let arguments = shown
                .strip_prefix(&format!("{client} install "))
                .unwrap()
                .replace(['\'', '"'], "")
                .replace("$WHEELYARD_TOKEN", ADMIN);
            assert_eq!(installer.install(client, &arguments), [expected]);
        }
    };
    browser.follow("//*[@id='accelerator']//a[.='cu118']");
    run_shown_commands(&wheel("1.1", "cu118", "py3"));
    browser.follow("//*[@id='accelerator']//a[.='none']");
    run_shown_commands("kern-1.1-py3-none-any.whl");
    browser.follow("//*[@id='accelerator']//a[.='cu92']");
    assert_has(
        &browser.text(".picker .notice"),
        "No such wheel exists in 1.1",
    );
    assert_has(&browser.text(".matrix"), "missing");
    browser.follow(".picker .notice a");
    run_shown_commands(&wheel("1.0", "cu92", "py3"));
    browser.open(&format!("{}/ui/main/kern/", app.url));
    assert_eq!(browser.text("#downloads"), "6");
    app.get(&Package::named("kern-1.1-py3-none-any.whl").path_in("main"))
        .ok();
    browser.open(&format!("{}/ui/main/kern/", app.url));
    assert_eq!(browser.text("#downloads"), "7");
}

#[test]
fn an_admin_yanks_promotes_and_makes_a_token_under_a_prefix() {
    let (browser, app) = (
        need!(Browser::new(true)),
        Setup::new()
            .set("public-url", "http://127.0.0.1/whl")
            .start(),
    );
    app.cli("channel create stable");
    app.publish(
        "/",
        &[
            &wheel("1.0", "cu118", "cp311"),
            &wheel("1.1", "cu118", "cp311"),
        ],
    );
    browser.open(&format!("{}/whl/", app.url));
    browser.follow("nav .button");
    sign_in(&browser, "", ADMIN);
    browser.follow("//a[span='main']");
    browser.follow("a.name");

    browser.follow("#promote");
    browser.press("stable");
    browser.follow("main .primary");
    assert_has(&browser.text("h1"), "stable / kern 1.1");
    browser.follow("#yank");
    browser.fill("reason", "<b>wrong</b>");
    assert_eq!(
        app.json_page("/stable/kern/").json()["files"][0]["yanked"],
        false
    );
    browser.follow("main .primary");
    assert_eq!(browser.text(".tag.yanked"), "yanked: <b>wrong</b>");
    assert_eq!(
        app.json_page("/stable/kern/").json()["files"][0]["yanked"],
        "<b>wrong</b>"
    );
    browser.follow("#delete");
    browser.follow("main .primary");
    assert_has(&browser.text("h1"), "stable / kern 1.1");
    app.assert_no_project("/stable/kern/");
    assert_eq!(app.listed("/main/kern/").len(), 2);

    browser.follow("//nav/a[.='Tokens']");
    browser.fill("name", "ci");
    browser.follow("main .primary");
    let token = browser.text(".snippet pre");
    app.get_as("", &token, "/simple/").ok();
    browser.click(".snippet button");
    browser.text("//button[.='Copied']");
    browser.follow("//li[.//span='ci']//a");
    browser.follow("main .primary");
    app.get_as("", &token, "/simple/").is(401, "");
    browser.follow("#sign-out");
    assert_eq!(browser.text("nav .button"), "Sign in");
}

#[test]
fn nothing_of_a_private_channel_shows() {
    let app = TestApp::start();
    app.get("/").is(200, "Publish a first wheel");
    ["open --public", "hush"]
        .iter()
        .for_each(|flags| drop(app.cli(&format!("channel create {flags}"))));
    app.upload(
        "/hush/",
        &Package::named("lib-1.0.tar.gz").field("Summary: Fast kernels"),
    )
    .ok();
    app.upload(
        "/hush/",
        &Package::named("covert-1.0.tar.gz").field("Summary: Fast too"),
    )
    .ok();
    app.cli("promote lib==1.0 --from hush --to open");
    let outsider = session(&app, "", &app.token("outsider --role read --channel open"));
    let get = |path, cookie: &str| {
        app.anonymous(Method::GET, path)
            .header("cookie", cookie)
            .reply()
    };
    for (cookie, refusal) in [("", 303), (outsider.as_str(), 403)] {
        for (path, status, shown) in [
            ("/", 200, ">open<"),
            ("/ui/?q=FAST", 200, "1 project for"),
            ("/ui/?q=fast", 200, "Fast kernels"),
            ("/ui/+activity", 200, "lib-1.0.tar.gz"),
            ("/ui/open/", 200, "Fast kernels"),
            ("/ui/open/lib/", 200, "lib-1.0.tar.gz"),
            ("/ui/open/cover/", 404, "cover"),
        ] {
            let page = get(path, cookie).is(status, shown).text();
            assert!(
                !page.contains("hush") && !page.contains("covert"),
                "{path}: {page}"
            );
        }
        get("/ui/hush/", cookie).is(refusal, "");
        get("/ui/none/", cookie).is(refusal, "");
    }
    // The same pages do have those words for someone who may see them.
    let admin = session(&app, "", ADMIN);
    for (path, shown) in [
        ("/", "hush"),
        ("/ui/?q=fast", "covert"),
        ("/ui/+activity", "covert"),
        ("/ui/hush/", "covert"),
    ] {
        get(path, &admin).is(200, shown);
    }
}

#[test]
fn text_from_a_wheel_stays_text() {
    let app = TestApp::start();
    let hostile = "<script>x()</script><img src=//else.example/i onerror=x()> [a](javascript:x()) [b](../+tokens) ![c](https://else.example/c) [d](https://ok.example)";
    for (version, kind) in [(1, "text/markdown"), (2, "text/x-rst")] {
        let fields = format!(
            "Summary: <script>\nHome-page: javascript:x()\nRequires-Dist: <script>\nDescription-Content-Type: {kind}\n\n# Title\n\nSee {hostile}"
        );
        app.upload(
            "/",
            &Package::named(&format!("kern-{version}-py3-none-any.whl")).field(&fields),
        )
        .ok();
        let reply = app
            .get(&format!(
                "/ui/main/kern/?version={version}&python=%22%3E%3Cscript%3E"
            ))
            .ok();
        assert!(
            reply
                .header("content-security-policy")
                .starts_with("default-src 'none';")
        );
        let page = reply.text().split_once("<main").unwrap().1.to_owned();
        assert!(
            ["<script", "<img", "href=\"javascript", "href=\"../+tokens"]
                .iter()
                .all(|part| !page.contains(part)),
            "{page}"
        );
        assert_has(&page, "&#60;script&#62;");
        assert_has(&page, "Title");
        assert_eq!(
            page.contains("<h1 id=\"readme-title\">Title</h1>")
                && page.contains("href=\"https://ok.example\""),
            version == 1
        );
    }
}

#[test]
fn a_session_ends_with_its_credential_and_takes_no_post_from_elsewhere() {
    let app = TestApp::start();
    let other = app.bucket.is_some().then(|| app.replica().start());
    app.publish("/", &["kern-1.0.tar.gz"]);
    add_user(&app, "add ops --role maintain", "the first password");
    let cookies = [
        session(&app, "ops", "the first password"),
        session(&app, "", &app.token("ci --role read")),
        session(&app, "", ADMIN),
    ];
    let visit = |cookie: &String| {
        other
            .as_ref()
            .unwrap_or(&app)
            .anonymous(Method::GET, "/ui/main/")
            .header("cookie", cookie)
            .reply()
    };
    for cookie in &cookies {
        visit(cookie).is(200, "kern");
    }
    let pin = |name, value| {
        let form = [
            ("action", "pin"),
            ("channel", "main"),
            ("select", "kern==1.0"),
        ];
        app.anonymous(Method::POST, "/ui/+confirm")
            .header("cookie", &cookies[0])
            .header(name, value)
            .form(&form)
            .reply()
    };
    for (name, value) in [
        ("origin", "http://else.example"),
        ("origin", "null"),
        ("sec-fetch-site", "same-site"),
    ] {
        pin(name, value).is(403, "Another site");
    }
    pin("origin", &app.url).is(303, "");
    assert_has(&app.cli("list"), "pinned");
    add_user(&app, "passwd ops", "the second password");
    app.cli("token revoke ci");
    app.anonymous(Method::POST, "/ui/+sign-out")
        .header("cookie", &cookies[2])
        .reply()
        .is(303, "");
    for cookie in &cookies {
        assert_has(visit(cookie).is(303, "").header("location"), "+sign-in");
    }
}
