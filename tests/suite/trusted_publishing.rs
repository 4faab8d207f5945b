//! TLS, and publishing from CI with no secret.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use rcgen::KeyPair;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

const WHEEL: &str = "kern-1.0-py3-none-any.whl";

struct Issuer {
    mock: Mock,
    key: KeyPair,
    key_id: String,
    audience: Value,
}

impl Issuer {
    fn trusted_by(app: &TestApp, client: &reqwest::blocking::Client) -> Self {
        let audience = client
            .get(format!("{}/_/oidc/audience", app.url))
            .reply()
            .json()["audience"]
            .take();
        let mut issuer = Self {
            mock: Mock::new(),
            key: new_key(),
            key_id: String::new(),
            audience,
        };
        let url = &issuer.mock.url;
        issuer.mock.on(
            "/.well-known/openid-configuration",
            Answer::of(json!({ "jwks_uri": format!("{url}/keys") }).to_string()),
        );
        let claims = "--claim repository=acme/kern --claim repository_owner_id=7 --claim workflow=release.yml";
        app.cli(&format!(
            "publisher add release --issuer {url} {claims} --role publish --project kern"
        ));
        issuer.rotate();
        issuer
    }

    fn rotate(&mut self) {
        (self.key, self.key_id) = (new_key(), format!("{}+", self.key_id));
        let [x, y] =
            [1..33, 33..65].map(|part| URL_SAFE_NO_PAD.encode(&self.key.public_key_raw()[part]));
        let keys = json!({ "keys": [{ "kty": "new" }, { "kty": "EC", "crv": "P-256", "kid": self.key_id, "x": x, "y": y }] });
        self.mock.on("/keys", Answer::of(keys.to_string()));
    }

    fn claims(&self, changes: Value) -> Value {
        let mut claims = json!({
            "iss": self.mock.url, "aud": self.audience, "exp": jsonwebtoken::get_current_timestamp() + 300, "jti": getrandom::u64().unwrap().to_string(),
            "repository": "Acme/kern", "repository_owner_id": "7", "sha": "1a2b3c4", "run_id": "42",
            "workflow_ref": "Acme/kern/.github/workflows/release.yml@refs/heads/main",
        });
        claims
            .as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        claims
            .as_object_mut()
            .unwrap()
            .retain(|_, value| !value.is_null());
        claims
    }

    fn sign(&self, key: &KeyPair, changes: Value) -> String {
        let header = Header {
            kid: Some(self.key_id.clone()),
            ..Header::new(Algorithm::ES256)
        };
        jsonwebtoken::encode(
            &header,
            &self.claims(changes),
            &EncodingKey::from_ec_der(&key.serialize_der()),
        )
        .unwrap()
    }

    /// The variables of a GitHub Actions job that will be given a token with these claims.
    fn job(&self, changes: Value) -> [(&str, String); 3] {
        self.mock.on(
            "/job",
            Answer::of(json!({ "value": self.sign(&self.key, changes) }).to_string()),
        );
        let url = format!("{}/job?api-version=2", self.mock.url);
        [
            ("GITHUB_ACTIONS", "true".into()),
            ("ACTIONS_ID_TOKEN_REQUEST_URL", url),
            ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "job".into()),
        ]
    }
}

#[test]
fn uv_publishes_over_tls_with_no_credentials() {
    let (installer, setup) = (need!(Installer::new()), Setup::new());
    let authority = certify(&setup, "authority");
    let app = with_tls(setup).start();
    let issuer = Issuer::trusted_by(&app, &trusting(&authority));
    Package::named(WHEEL).save_in(installer.home.path().join("dist"));
    let line = format!(
        "uv publish --trusted-publishing always --publish-url {}/main/",
        app.url
    );
    let publish = |job: &[(&str, String)]| {
        installer
            .command(&line)
            .envs(job.to_vec())
            .env("SSL_CERT_FILE", &authority)
            .run()
    };
    publish(&issuer.job(json!({ "repository": "acme/other" }))).fails("fits no publisher");
    let job = issuer.job(json!({}));
    publish(&job).ok();
    publish(&job).fails("was used before");
    assert_eq!(
        app.json("list")[0]["uploaded_by"],
        "publisher:release (Acme/kern, commit 1a2b3c4, run 42)"
    );
}

#[test]
fn only_a_fresh_token_from_a_configured_issuer_is_exchanged() {
    let (app, stranger) = (TestApp::start(), Mock::new());
    let mut issuer = Issuer::trusted_by(&app, client());
    let post = |route: &str, token: &str| {
        app.anonymous(Method::POST, &format!("/_/oidc/{route}"))
            .json(&json!({ "token": token }))
            .reply()
    };
    let signed = |changes| issuer.sign(&issuer.key, changes);
    let unsigned = format!(
        "{}.{}.",
        URL_SAFE_NO_PAD.encode(r#"{"alg":"none"}"#),
        signed(json!({})).split('.').nth(1).unwrap()
    );
    let shared_secret = EncodingKey::from_secret(issuer.key.public_key_raw()).unwrap();
    for (token, why) in [
        (
            signed(json!({ "repository_owner_id": "8" })),
            "fits no publisher",
        ),
        (
            signed(
                json!({ "workflow_ref": "Acme/kern/.github/workflows/test.yml@x/release.yml", "workflow": "release.yml" }),
            ),
            "fits no publisher",
        ),
        (signed(json!({ "aud": "pypi" })), "another audience"),
        (signed(json!({ "exp": 1_000_000 })), "has expired"),
        (
            signed(json!({ "iss": stranger.url })),
            "which no publisher names",
        ),
        (issuer.sign(&new_key(), json!({})), "wrong signature"),
        (unsigned, "not signed with a public key"),
        (
            jsonwebtoken::encode(
                &Header::default(),
                &issuer.claims(json!({})),
                &shared_secret,
            )
            .unwrap(),
            "not signed with a public key",
        ),
        ("text".to_owned(), "not a JWT"),
    ] {
        post("mint-token", &token).is(422, why);
    }
    assert!(stranger.requests("").is_empty());

    issuer.rotate();
    let [minted, other] =
        [(); 2].map(|()| post("github/mint-token", &issuer.sign(&issuer.key, json!({}))).json());
    assert!(
        (880..=900).contains(
            &(minted["expires"].as_u64().unwrap() - jsonwebtoken::get_current_timestamp())
        )
    );
    let upload = |minted: &Value, name| {
        app.anonymous(Method::POST, "/")
            .bearer_auth(minted["token"].as_str().unwrap())
            .multipart(Package::named(name).form())
            .reply()
    };
    upload(&minted, WHEEL).ok();
    upload(&minted, "other-1.0.tar.gz").is(403, "");
    post("burn-token", minted["token"].as_str().unwrap()).is(202, "");
    post("burn-token", ADMIN).is(202, "");
    upload(&minted, WHEEL).is(401, "");
    app.cli("publisher remove release");
    upload(&other, WHEEL).is(401, "");
}

#[test]
fn a_claim_that_only_looks_right_is_refused() {
    let app = TestApp::start();
    let issuer = Issuer::trusted_by(&app, client());
    let url = &issuer.mock.url;
    for (name, owner) in [
        ("hub", "repository=acme/site"),
        ("lab", "project_path=acme/site"),
    ] {
        app.cli(&format!(
            "publisher add {name} --issuer {url} --claim {owner} --claim environment=release --role publish"
        ));
    }
    let workflow =
        |file: &str| json!({ "workflow_ref": format!("Acme/kern/.github/workflows/{file}") });
    let gitlab = |environment: &str| json!({ "repository": null, "project_path": "acme/site", "environment": environment });
    for (claims, status, why) in [
        (
            workflow("release.yml@x.yml@refs/heads/main"),
            422,
            "fits no publisher",
        ),
        (workflow("release.yml@refs/heads/a@b"), 200, ""),
        (
            json!({ "event_name": "pull_request_target" }),
            422,
            "pull_request_target",
        ),
        (json!({ "event_name": "push" }), 200, ""),
        (gitlab("Release"), 422, "fits no publisher"),
        (gitlab("release"), 200, ""),
        (
            json!({ "repository": "acme/site", "environment": "Release" }),
            200,
            "",
        ),
    ] {
        mint(&app, &issuer.sign(&issuer.key, claims)).is(status, why);
    }
}

fn mint(app: &TestApp, identity: &str) -> Reply {
    app.anonymous(Method::POST, "/_/oidc/mint-token")
        .json(&json!({ "token": identity }))
        .reply()
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn a_publisher_says_how_long_its_tokens_last() {
    let app = Setup::new().with_clock().start();
    let issuer = Issuer::trusted_by(&app, client());
    let add = format!(
        "publisher add slow --issuer {} --claim repository=acme/big --role publish",
        issuer.mock.url
    );
    app.run(&format!("{add} --lifetime 2d"))
        .fails("a day at most");
    app.cli(&format!("{add} --lifetime 3h"));
    let [brief, lasting] = ["acme/kern", "acme/big"].map(|repository| {
        let minted = mint(
            &app,
            &issuer.sign(&issuer.key, json!({ "repository": repository })),
        )
        .json();
        minted["token"].as_str().unwrap().to_owned()
    });
    app.set_clock(2 * 60 * 60);
    app.get_as("", &brief, "/simple/").is(401, "");
    app.get_as("", &lasting, "/simple/").ok();
    app.set_clock(4 * 60 * 60);
    app.get_as("", &lasting, "/simple/").is(401, "");
}

#[test]
fn the_bucket_is_reached_with_the_authorities_of_ca_file() {
    let setup = Setup::embedded();
    let authority = certify(&setup, "authority");
    // Any server will do that speaks TLS and knows no such keys.
    let endpoint = with_tls(setup).start();
    let user = Setup::embedded()
        .set("storage", "s3://wheels/x")
        .env("AWS_ENDPOINT_URL", &endpoint.url);
    let user = user
        .env("AWS_ACCESS_KEY_ID", "test-key")
        .env("AWS_SECRET_ACCESS_KEY", "test-secret");
    user.run("serve").fails("Cannot reach the bucket");
    user.set("ca-file", text(&authority))
        .run("serve")
        .fails("refuses these keys");
}

#[test]
fn our_own_publish_uses_it_by_itself() {
    let app = TestApp::start();
    let issuer = Issuer::trusted_by(&app, client());
    let mut publish = wheelyard();
    publish
        .arg("publish")
        .arg(Package::named(WHEEL).save_in(app.path("dist")))
        .env("WHEELYARD_URL", &app.url);
    publish.run().fails("Set WHEELYARD_TOKEN");
    assert_has(&publish.envs(issuer.job(json!({}))).run().ok(), "1 new");
    assert_has(
        &issuer.mock.requests("/job")[0],
        "api-version=2&audience=wheelyard-",
    );
    for claims in ["workflow=release.yml", "repository=*", "sub=repo:*"] {
        app.run(&format!(
            "publisher add open --issuer github --claim {claims} --role publish"
        ))
        .fails("anyone's job");
    }
    app.run("publisher add plain --issuer http://ci.example --claim sub=x --role publish")
        .fails("an https URL");
}

#[test]
fn a_renewed_certificate_is_used_without_a_restart() {
    let setup = Setup::new();
    let old = certify(&setup, "old");
    let app = with_tls(setup).start();
    let wheel = Package::named(WHEEL).padded(3 << 20);
    app.cli(&format!(
        "publish {}",
        wheel.save_in(app.path("dist")).display()
    ));
    let get = |authority| {
        trusting(authority)
            .get(app.url.clone() + &wheel.path_in("main"))
            .bearer_auth(ADMIN)
            .try_reply()
    };
    write(app.path("key.pem"), new_key().serialize_pem());
    eventually("the odd key is noticed", || {
        app.log().contains("the old certificate stays")
    });
    get(&old).unwrap().has_bytes(&wheel.bytes());
    let new = certify(&app, "new");
    eventually("the new certificate is used", || get(&new).is_ok());

    let [untrusting, trusting] =
        [Setup::new(), Setup::new().set("ca-file", text(&new))].map(Setup::start);
    for (puller, status) in [(untrusting, 502), (trusting, 200)] {
        puller.cli(&format!(
            "channel set main --upstream {}",
            app.index_url(ADMIN, "/main/")
        ));
        puller.get("/simple/kern/").is(status, "");
    }
    app.kill()
        .set("tls-key", "cert.pem")
        .run("serve")
        .fails("holds no private key");
}

#[test]
fn forwarded_headers_count_only_from_a_configured_proxy() {
    for (proxy, site, client) in [
        ("192.0.2.1", "http://127.0.0.1:", "127.0.0.1"),
        (
            "127.0.0.0/8",
            "https://wheels.example/py/main/",
            "198.51.100.7",
        ),
    ] {
        let app = Setup::new()
            .set("trusted-proxy", proxy)
            .set("access-log", "true")
            .start();
        app.publish("/", &[WHEEL]);
        let headers = [
            ("proto", "https"),
            ("host", "wheels.example"),
            ("prefix", "/py"),
            ("for", "10.9.9.9, 198.51.100.7, 127.0.0.2"),
        ];
        let request = headers.iter().fold(
            app.request(Method::GET, "/pypi/kern/json"),
            |request, (name, value)| request.header(format!("x-forwarded-{name}"), *value),
        );
        request.reply().is(200, &format!("\"url\":\"{site}"));
        assert_has(
            app.log().lines().last().unwrap(),
            &format!("from={client} "),
        );
    }
}

#[test]
fn keys_vouch_only_for_the_publishers_that_name_them() {
    let app = TestApp::start();
    let real = Issuer::trusted_by(&app, client());
    let mut own = Issuer {
        mock: Mock::new(),
        key: new_key(),
        key_id: String::new(),
        audience: real.audience.clone(),
    };
    own.rotate();
    app.cli("channel create team");
    let lead = app.token("lead --role admin --channel team");
    let flags = format!(
        "--issuer {} --claim sub=team --role read --channel team",
        real.mock.url
    );
    app.run_as(
        &lead,
        &format!("publisher add pods {flags} --jwks {}/keys", own.mock.url),
    )
    .ok();
    let mint = |token: String| {
        app.anonymous(Method::POST, "/_/oidc/mint-token")
            .json(&json!({ "token": token }))
            .reply()
    };
    mint(own.sign(&own.key, json!({ "iss": real.mock.url }))).is(422, "fits no publisher");
    mint(real.sign(&real.key, json!({}))).ok();
    // Only a publisher that reads takes the token itself.
    app.get_as("", &real.sign(&real.key, json!({})), "/simple/")
        .is(401, "");
    for key in ["first", "rotated"] {
        let token = own.sign(&own.key, json!({ "iss": real.mock.url, "sub": "team" }));
        assert_eq!(app.get_as("", &token, "/team/simple/").status, 200, "{key}");
        own.rotate();
    }

    // The most claims count, whichever keys vouch for them.
    let claims = "--claim repository=Acme/kern --claim repository_owner_id=7 --claim run_id=42 --claim sha=1a2b3c4";
    app.cli(&format!(
        "publisher add narrow --issuer {0} --jwks {0}/keys {claims} --role read",
        real.mock.url
    ));
    let minted = mint(real.sign(&real.key, json!({}))).json();
    app.get_as("", minted["token"].as_str().unwrap(), "/api/v1/whoami")
        .is(200, "publisher:narrow");

    write(
        app.path("secret.json"),
        r#"{"keys":[{"kty":"oct","k":"c2VjcmV0"}]}"#,
    );
    write(app.path("empty.json"), "{}");
    for (jwks, why) in [
        ("secret.json", "a secret key"),
        ("empty.json", "no set of keys"),
        ("absent.json", "Check --jwks"),
    ] {
        app.run(&format!("publisher add more {flags} --jwks {jwks}"))
            .fails(why);
    }
}

#[test]
fn whoami_prints_a_token_for_a_ci_job() {
    let app = TestApp::start();
    let issuer = Issuer::trusted_by(&app, client());
    let mut whoami = app.command_of("job", "whoami --token");
    whoami
        .env("WHEELYARD_URL", &app.url)
        .env("WHEELYARD_ID_TOKEN", issuer.sign(&issuer.key, json!({})));
    app.upload_as(whoami.run().ok().trim(), "/", &Package::named(WHEEL))
        .ok();
}
