//! Single sign-on, through a real provider, and through one that lies.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

const WHEEL: &str = "kern-1.0-py3-none-any.whl";

fn start_with_provider(setup: Setup) -> Option<(TestApp, Provider)> {
    let address = format!("127.0.0.1:{}", free_port());
    let provider = Provider::for_site(&format!("http://{address}"))?;
    let app = provider.trusted_by(setup).set("listen", &address).start();
    app.cli("group set ml --role read");
    app.publish("/", &[WHEEL]);
    Some((app, provider))
}

/// Runs `wheelyard login` as over ssh, and types its code into the browser. Gives the token.
fn log_in(app: &TestApp, browser: &Browser, person: &str) -> String {
    let mut command = app.command_of(person, &format!("login {} --no-browser", app.url));
    let mut login = Stopper(
        command
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let line = BufReader::new(login.0.stderr.as_mut().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    let words: Vec<&str> = line.split(' ').collect();
    browser.open(words[1]);
    Provider::sign_in(browser, person);
    browser.fill("code", &words.last().unwrap().to_lowercase());
    browser.follow("#approve");
    assert_has(&browser.text("main"), person);
    assert!(login.0.wait().unwrap().success());
    app.command_of(person, "whoami --token")
        .run()
        .ok()
        .trim()
        .to_owned()
}

#[test]
fn someone_who_was_never_added_installs_and_loses_access_with_their_group() {
    let (app, provider) = need!(start_with_provider(Setup::new()));
    let (browser, installer) = (need!(Browser::new(false)), need!(Installer::new()));
    provider.set_groups("ada", &["everyone", "ml"]);
    let token = log_in(&app, &browser, "ada");
    let saved = std::fs::metadata(app.path("ada/.config/wheelyard/logins.toml")).unwrap();
    assert_eq!(saved.permissions().mode() & 0o077, 0);
    assert_has(&app.command_of("ada", "whoami").run().ok(), "Groups: ml");

    installer.install(
        "pip",
        &format!(
            "--index-url {} kern",
            app.index_url(&token, "/main/simple/")
        ),
    );
    let rows = app.json("downloads kern --by user");
    assert_eq!(
        (&rows[0]["key"], &rows[0]["downloads"]),
        (&json!("user:ada"), &json!(1))
    );

    app.get("/ui/+confirm?action=remove-user&select=ada")
        .is(200, "can sign in again");
    app.cli("group remove ml");
    app.get_as("", &token, "/main/simple/").is(401, "");
    app.cli("group set ml --role read");
    app.get_as("", &token, "/main/simple/").ok();

    provider.set_groups("ada", &["everyone"]);
    browser.open(&format!("{}/_/sso/start", app.url));
    assert_has(&browser.text("main"), "No group of ada has rights here");
    app.get_as("", &token, "/main/simple/").is(401, "");
    assert_has(&app.log(), "a sign-in is refused");
    assert!(!app.log().contains("the-client-secret") && !app.log().contains(&token));
}

#[test]
fn rights_are_those_of_all_groups_and_tokens_end_long_after_a_sign_in() {
    let (app, provider) = need!(start_with_provider(Setup::new().with_clock()));
    app.cli("channel create nightly");
    app.cli("group set builders --role publish --channel nightly");
    provider.set_groups("ada", &["ml", "builders"]);
    let token = log_in(&app, &need!(Browser::new(false)), "ada");
    let upload = |path| {
        app.anonymous(Method::POST, path)
            .bearer_auth(&token)
            .multipart(Package::named(WHEEL).form())
    };
    upload("/nightly/").reply().ok();
    upload("/main/").reply().is(403, "Ask an admin for a group");

    drop(provider);
    app.set_clock(29 * DAY);
    app.get_as("", &token, "/main/simple/").ok();
    app.set_clock(31 * DAY);
    app.get_as("", &token, "/main/simple/").is(401, "");
}

#[test]
fn a_sign_in_ends_on_another_replica_than_it_began_on() {
    let (one, provider) = need!(start_with_provider(need!(Setup::shared())));
    let other_address = format!("127.0.0.1:{}", free_port());
    let _two = one
        .replica()
        .set("listen", &other_address)
        .set("public-url", &one.url)
        .start();
    let browser = need!(Browser::new(false));
    provider.set_groups("ada", &["ml"]);
    browser.open(&format!("http://{other_address}/ui/+sign-in"));
    Provider::sign_in(&browser, "ada");
    for address in [one.address(), &other_address] {
        browser.open(&format!("http://{address}/ui/main/"));
        assert_has(&browser.text("main"), "kern");
    }
}

#[test]
fn a_person_never_becomes_the_user_who_has_their_name() {
    let (app, provider) = need!(start_with_provider(Setup::new()));
    app.add_user("ada --role admin");
    provider.set_groups("ada", &["ml"]);
    let token = log_in(&app, &need!(Browser::new(false)), "ada");
    assert_has(&app.command_of("ada", "whoami").run().ok(), "user:ada+");
    app.get_as("", &token, "/api/v1/users").is(403, "");
}

#[test]
fn passwords_and_tokens_work_while_the_provider_is_down() {
    let provider = Mock::new();
    provider.set_down(true);
    let app = Setup::new()
        .set("oidc-issuer", &provider.url)
        .set("oidc-client-id", "wheelyard")
        .start();
    app.anonymous(Method::GET, "/_/sso/start")
        .reply()
        .is(502, "Passwords and tokens still work");
    app.add_user("ops --role read");
    app.get_as("", &app.log_in("ops"), "/main/simple/").ok();
}

/// A provider that answers any code with the ID token that a test makes.
struct Liar {
    app: TestApp,
    provider: Mock,
    key: rcgen::KeyPair,
}

impl Liar {
    fn new() -> Self {
        let (provider, key) = (Mock::new(), new_key());
        let (url, point) = (&provider.url, key.public_key_raw());
        let [x, y] = [&point[1..33], &point[33..]].map(|half| URL_SAFE_NO_PAD.encode(half));
        let metadata = json!({
            "issuer": url, "authorization_endpoint": format!("{url}/auth"), "token_endpoint": format!("{url}/token"),
            "jwks_uri": format!("{url}/keys"), "response_types_supported": ["code"],
            "subject_types_supported": ["public"], "id_token_signing_alg_values_supported": ["ES256"],
        });
        provider.on("/.well-known/openid-configuration", as_json(metadata));
        provider.on(
            "/keys",
            as_json(json!({ "keys": [{ "kty": "EC", "crv": "P-256", "x": x, "y": y }] })),
        );
        let app = Setup::new()
            .set("oidc-issuer", url)
            .set("oidc-client-id", "wheelyard")
            .start();
        app.cli("group set ml --role read");
        Self { app, provider, key }
    }

    /// `changes` are made to the claims, and its `state` to the way back.
    fn sign_in(&self, next: &str, changes: Value, key: &rcgen::KeyPair) -> Reply {
        let start = self
            .app
            .anonymous(Method::GET, "/_/sso/start")
            .query(&[("next", next)])
            .reply();
        let asked: std::collections::HashMap<_, _> = url::Url::parse(start.header("location"))
            .unwrap()
            .query_pairs()
            .into_owned()
            .collect();
        assert_eq!(asked["code_challenge_method"], "S256");
        let now = jiff::Timestamp::now().as_second();
        let mut claims = json!({
            "iss": self.provider.url, "aud": "wheelyard", "sub": "1", "iat": now, "exp": now + 600,
            "nonce": asked["nonce"], "state": asked["state"], "preferred_username": "ada", "groups": ["ml"],
        });
        claims
            .as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        let key = EncodingKey::from_ec_der(&key.serialize_der());
        let id_token = jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &key).unwrap();
        self.provider.on(
            "/token",
            as_json(json!({ "access_token": "a", "token_type": "Bearer", "id_token": id_token })),
        );
        let back = self.app.anonymous(Method::GET, "/_/sso/callback");
        let back = back.query(&[("code", "c"), ("state", claims["state"].as_str().unwrap())]);
        back.header(
            "cookie",
            start.header("set-cookie").split(';').next().unwrap(),
        )
        .reply()
    }
}

fn new_key() -> rcgen::KeyPair {
    rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

fn as_json(value: Value) -> Answer {
    Answer::of(value.to_string()).header("content-type: application/json")
}

#[test]
fn state_nonce_issuer_audience_time_and_signature_are_checked() {
    let liar = Liar::new();
    liar.sign_in("", json!({ "state": "other" }), &liar.key)
        .is(400, "did not begin in this browser");
    for lie in [
        json!({ "nonce": "other" }),
        json!({ "nonce": null }),
        json!({ "iss": "https://other.example.org" }),
        json!({ "aud": "other" }),
        json!({ "exp": 1_000_000 }),
    ] {
        liar.sign_in("", lie, &liar.key).is(502, "provider failed");
    }
    liar.sign_in("", json!({}), &new_key())
        .is(502, "provider failed");
    liar.sign_in("", json!({ "groups": [] }), &liar.key)
        .is(403, "names no group");
    assert_eq!(liar.app.json("user list"), json!([]));
    liar.sign_in("", json!({}), &liar.key).is(303, "");
    assert_eq!(liar.app.json("user list")[0]["name"], "ada");
}

#[test]
fn a_sign_in_leads_only_to_this_server() {
    let liar = Liar::new();
    let callback = url::Url::parse(&format!("{}/_/sso/callback", liar.app.url)).unwrap();
    let lands = |next| {
        callback
            .join(
                liar.sign_in(next, json!({}), &liar.key)
                    .is(303, "")
                    .header("location"),
            )
            .unwrap()
    };
    assert_eq!(lands("ui/main/").path(), "/ui/main/");
    for next in [
        "https://evil.example.org/",
        "//evil.example.org",
        "/\\evil.example.org",
        "ui/\r\nx: y",
    ] {
        assert_eq!(lands(next).origin(), callback.origin(), "{next}");
    }
}
