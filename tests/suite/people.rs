//! Personal tokens, changing a user, rotating a token, and logging in.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

fn upload_as(app: &TestApp, token: &str, path: &str) -> u16 {
    let form = Package::named("kern-1.0-py3-none-any.whl").form();
    app.anonymous(Method::POST, path)
        .bearer_auth(token)
        .multipart(form)
        .reply()
        .status
}

#[test]
fn personal_tokens_shrink_and_end_with_their_user() {
    let app = TestApp::start();
    app.cli("channel create nightly");
    app.add_user("ada --role publish");
    let login = app.log_in("ada");
    let as_ada = |line| app.command_of("ada", line).run();
    as_ada("token create big --role admin").fails("more than it has");
    let narrow = as_ada("token create ci --role publish --channel nightly")
        .ok()
        .trim()
        .to_owned();
    assert_eq!(
        [
            upload_as(&app, &narrow, "/nightly/"),
            upload_as(&app, &narrow, "/main/")
        ],
        [200, 403]
    );
    let wider = app
        .command_of("ada", "token create wider --role publish --channel main")
        .env("WHEELYARD_TOKEN", &narrow)
        .run();
    wider.fails("more than it has");
    let listed = as_ada("token list").ok();
    assert!(
        listed.contains("ada:ci") && !listed.contains("\nadmin"),
        "{listed}"
    );
    as_ada("token revoke admin").fails("There is no token");

    app.cli("user set ada --role read");
    assert_eq!(
        [
            upload_as(&app, &narrow, "/nightly/"),
            upload_as(&app, &login, "/main/")
        ],
        [403, 403]
    );
    app.get_as("", &narrow, "/nightly/simple/").ok();
    app.cli("user remove ada");
    app.add_user("ada --role admin");
    for token in [narrow, login] {
        app.get_as("", &token, "/nightly/simple/").is(401, "");
    }
}

#[test]
fn removing_an_admin_names_the_tokens_that_they_made_for_services() {
    let app = TestApp::start();
    app.add_user("ada --role admin");
    app.log_in("ada");
    let service = app
        .command_of("ada", "token create ci --role read")
        .run()
        .ok();
    assert_eq!(
        app.json("user remove ada"),
        json!({ "removed": "ada", "service_tokens": ["ci"] })
    );
    app.get_as("", service.trim(), "/main/simple/").ok();
}

#[test]
fn a_rotated_token_keeps_its_old_secret_for_the_overlap() {
    let app = Setup::new().with_clock().start();
    let first = app.token("ci --role read");
    let status = |token: &str| app.get_as("", token.trim(), "/main/simple/").status;
    let second = app.cli("token rotate ci --overlap 1d");
    assert_eq!([status(&first), status(&second)], [200, 200]);
    app.set_clock(DAY + 60);
    assert_eq!([status(&first), status(&second)], [401, 200]);
    let third = app.cli("token rotate ci");
    assert_eq!([status(&second), status(&third)], [401, 200]);
    let fourth = app.cli("token rotate ci --overlap 1d");
    app.cli("token revoke ci");
    assert_eq!([status(&third), status(&fourth)], [401, 401]);
}

#[test]
fn a_login_is_replaced_by_the_next_and_ended_by_logout() {
    let app = TestApp::start();
    app.add_user("ada --role read");
    let [first, second] = [app.log_in("ada"), app.log_in("ada")];
    app.get_as("", &first, "/main/simple/").is(401, "");
    app.command_of("ada", "list").run().ok();

    let other = Mock::new();
    app.command_of("ada", "list")
        .env("WHEELYARD_URL", &other.url)
        .run();
    let requests = other.requests("");
    assert!(!requests.is_empty(), "the other server was never asked");
    for head in &requests {
        let has_credential =
            head.to_ascii_lowercase().contains("authorization") || head.contains(&second);
        assert!(!has_credential, "the token went to another server");
    }

    app.command_of("ada", "logout").run().ok();
    app.get_as("", &second, "/main/simple/").is(401, "");
    assert_has(&app.command_of("ada", "logout").run().err, "not logged in");
}
