//! Rights and channel settings hold at the moment of a change, and not only when its request began.

use serde_json::json;

use crate::support::*;

const WHEEL: &str = "kern-1.0-py3-none-any.whl";
const JSON: &str = "application/json";

#[test]
fn no_change_is_made_with_a_token_that_was_revoked_meanwhile() {
    let app = TestApp::start();
    app.cli("channel create stable");
    app.publish("/", &["kern-0.9.tar.gz"]);
    crate::access::add_user(&app, "add ops --role read", PASSWORD);
    let (token, wheel) = (app.token("lead --role admin"), Package::named(WHEEL));
    let publisher = json!({ "name": "ci", "issuer": "https://ci.example", "claims": { "sub": "job" }, "grant": { "role": "publish" } });
    let changes = [
        (
            "POST /api/v1/tokens",
            json!({ "name": "heir", "grant": { "role": "admin" } }),
        ),
        (
            "POST /api/v1/users",
            json!({ "name": "heir", "password": PASSWORD, "grant": { "role": "admin" } }),
        ),
        (
            "PUT /api/v1/users/ops/password",
            json!({ "password": "another password" }),
        ),
        (
            "POST /api/v1/htpasswd",
            json!({ "htpasswd": "heir:secret", "grant": { "role": "admin" } }),
        ),
        ("POST /api/v1/publishers", publisher),
        ("POST /api/v1/channels/new", json!({})),
        ("PATCH /api/v1/channels/main", json!({ "public": true })),
        (
            "POST /api/v1/promote",
            json!({ "select": ["kern==0.9"], "from": "main", "to": "stable" }),
        ),
        (
            "POST /api/v1/change",
            json!({ "action": "delete", "channel": "main", "select": ["kern==0.9"] }),
        ),
    ];
    let mut held = Vec::from(
        changes.map(|(request, body)| Held::begin(&app, &token, request, JSON, body.to_string())),
    );
    let put = format!(
        "PUT /api/v1/files?channel=main&filename={WHEEL}&sha256={}",
        sha256(&wheel.bytes())
    );
    held.push(
        Held::begin(
            &app,
            &token,
            &put,
            "application/octet-stream",
            wheel.bytes(),
        )
        .almost_sent(),
    );
    held.push(Held::upload(&app, &token, "/main/", &wheel).almost_sent());

    app.cli("token revoke lead");
    let journal = app.json("log");
    held.into_iter()
        .for_each(|request| request.ends_with(401, ""));
    assert_eq!(app.json("log"), journal);
    eventually("the refused bytes are gone", || app.stored() == 1);
}

#[test]
fn a_new_token_of_the_same_name_does_not_stand_in_for_a_revoked_one() {
    let app = TestApp::start();
    let upload = Held::upload(
        &app,
        &app.token("ci --role publish"),
        "/main/",
        &Package::named(WHEEL),
    );
    app.cli("token revoke ci");
    app.token("ci --role publish");
    upload.ends_with(401, "");
}

#[test]
fn a_revocation_on_one_replica_stops_an_upload_on_another_at_once() {
    let setup = need!(Setup::shared());
    let [one, two] = [setup.replica(), setup].map(Setup::start);
    let upload = Held::upload(
        &two,
        &one.token("ci --role publish"),
        "/main/",
        &Package::named(WHEEL),
    )
    .almost_sent();
    one.request(reqwest::Method::DELETE, "/api/v1/tokens/ci")
        .reply()
        .is(204, "");
    upload.ends_with(401, "");
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn a_token_that_expires_during_its_upload_may_finish_it() {
    let app = Setup::new().with_clock().start();
    let token = app.token("ci --role publish --expires 1h");
    let upload = Held::upload(&app, &token, "/main/", &Package::named(WHEEL));
    app.set_clock(2 * 60 * 60);
    app.get_as("", &token, "/simple/").is(401, "");
    upload.ends_with(200, WHEEL);
}

#[test]
fn an_upload_meets_the_channel_as_it_is_when_the_upload_ends() {
    let app = TestApp::start();
    app.cli("channel set main --on-conflict replace");
    let first = Package::named(WHEEL);
    app.upload("/main/", &first).ok();
    let rebuild = Held::upload(&app, ADMIN, "/main/", &first.clone().rebuilt(2)).almost_sent();
    app.cli("channel set main --on-conflict reject");
    rebuild.ends_with(409, "");
    app.get(&app.links("/simple/kern/")[0])
        .has_bytes(&first.bytes());

    app.cli("channel create nightly");
    let orphan = Held::upload(&app, ADMIN, "/nightly/", &first).almost_sent();
    app.cli("channel delete nightly");
    orphan.ends_with(404, "no channel");
}
