//! Every route against every role, scope and visibility.

use std::collections::BTreeSet;
use std::path::Path;

use crate::support::*;

const ROLES: [&str; 4] = ["read", "publish", "maintain", "admin"];

/// Each row is: route | request | what it needs | body. A route is its name in the source, and `@` is the channel.
/// It needs nothing (`open`), any credential (`known`), a role, or a role `in` the channel, `for` the project or `over`
/// all projects. A request that is let through may still fail, as long as it is not for want of access.
const TABLE: &str = r#"
Page                            | GET /@/cu118/simple/kern/ | read in
Page                            | GET /@/ | read in
Page                            | GET /@/+links/ | read in
Page                            | GET /@/pypi/kern/json | read in
Redirect                        | GET /@/simple/Kern | read in
File                            | GET /@/+files/0123456789abcdef/kern-1.0.tar.gz | read in
UpstreamFile                    | GET /@/+upstream/0123/kern-1.0.tar.gz | read in
Package                         | GET /packages/kern-1.0.tar.gz | read in
Nothing                         | GET /@/a/b/c | read in
Upload                          | POST /@/ | publish for | FILE
/health                         | GET /health | open
/ready                          | GET /ready | open
/metrics                        | GET /metrics | known
/_/oidc/audience                | GET /_/oidc/audience | open
/_/oidc/mint-token              | POST /_/oidc/mint-token | open
/_/oidc/github/mint-token       | POST /_/oidc/github/mint-token | open
/_/oidc/burn-token              | POST /_/oidc/burn-token | open
/api/v1/openapi.json            | GET /api/v1/openapi.json | open
/api/{*rest}                    | GET /api/v2 | open
GET /channels                   | GET /api/v1/channels | known
POST /channels/{name}           | POST /api/v1/channels/@ | admin over
PATCH /channels/{name}          | PATCH /api/v1/channels/@ | admin over
DELETE /channels/{name}         | DELETE /api/v1/channels/@ | admin over
GET /log                        | GET /api/v1/log | known
GET /drops                      | GET /api/v1/drops | publish
GET /files                      | GET /api/v1/files?channel=@ | read in
PUT /files                      | PUT /api/v1/files?channel=@&filename=kern-1-py3-none-any.whl&sha256=HASH | publish for
POST /offer                     | POST /api/v1/offer?channel=@&filename=kern-1-py3-none-any.whl&sha256=HASH | publish for
POST /matrix                    | POST /api/v1/matrix | read in | {"channel":"@","project":"kern"}
GET /why                        | GET /api/v1/why?channel=@&project=kern | read in
POST /promote                   | POST /api/v1/promote | maintain for | {"select":["kern==1.0"],"from":"source","to":"@"}
POST /change                    | POST /api/v1/change | maintain for | {"action":"pin","channel":"@","select":["kern==1.0"]}
POST /change                    | POST /api/v1/change | admin for | {"action":"purge","channel":"@","select":["kern==1.0"],"dry_run":true}
POST /prune                     | POST /api/v1/prune | maintain in | {"channel":"@"}
GET /tokens                     | GET /api/v1/tokens | admin
POST /tokens                    | POST /api/v1/tokens | admin over | {"name":"t","grant":{"role":"read","channels":["@"]}}
DELETE /tokens/{name}           | DELETE /api/v1/tokens/absent | admin
GET /users                      | GET /api/v1/users | admin
POST /users                     | POST /api/v1/users | admin over | {"name":"u","password":"p","grant":{"role":"read","channels":["@"]}}
PUT /users/{name}/password      | PUT /api/v1/users/ops/password | admin over | {"password":"p"}
DELETE /users/{name}            | DELETE /api/v1/users/absent | admin
POST /htpasswd                  | POST /api/v1/htpasswd | admin over | {"htpasswd":"","grant":{"role":"read","channels":["@"]}}
GET /publishers                 | GET /api/v1/publishers | admin
POST /publishers                | POST /api/v1/publishers | admin over | {"name":"p","issuer":"x","claims":{},"grant":{"role":"read","channels":["@"]}}
DELETE /publishers/{name}       | DELETE /api/v1/publishers/absent | admin
/                               | GET / | open
/ui                             | GET /ui | open
/ui/                            | GET /ui/ | open
/ui/+style.css                  | GET /ui/+style.css | open
/ui/+script.js                  | GET /ui/+script.js | open
/ui/+icon.svg                   | GET /ui/+icon.svg | open
/ui/+sign-in                    | GET /ui/+sign-in | open
/ui/+sign-out                   | POST /ui/+sign-out | open
/ui/+activity                   | GET /ui/+activity?channel=@ | read in
/ui/+drops                      | GET /ui/+drops | publish
/ui/+tokens                     | GET /ui/+tokens | admin
/ui/+tokens                     | POST /ui/+tokens | admin over | name=t&role=read&channels=@
/ui/+confirm                    | GET /ui/+confirm?action=yank&channel=@&select=kern==1.0 | maintain for
/ui/+confirm                    | POST /ui/+confirm | maintain for | action=pin&channel=@&select=kern==1.0
/ui/+confirm                    | POST /ui/+confirm | maintain for | action=promote&channel=source&to=@&select=kern==1.0
/ui/+confirm                    | POST /ui/+confirm | admin | action=revoke&select=absent
/ui/{channel}                   | GET /ui/@ | open
/ui/{channel}/                  | GET /ui/@/ | read in
/ui/{channel}/{project}         | GET /ui/@/kern | open
/ui/{channel}/{project}/        | GET /ui/@/kern/ | read in
"#;

fn rows() -> impl Iterator<Item = Vec<&'static str>> {
    TABLE.trim().lines().map(|line| line.split('|').map(str::trim).collect())
}

#[test]
fn every_route_has_a_row() {
    let mut routes = BTreeSet::from(["Upload".to_owned()]);
    for (path, methods) in TestApp::start().get("/api/v1/openapi.json").json()["paths"].as_object().unwrap() {
        routes.extend(
            methods
                .as_object()
                .unwrap()
                .keys()
                .map(|method| format!("{} {}", method.to_uppercase(), &path["/api/v1".len()..])),
        );
    }
    for source in files_below(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/http"))
        .iter()
        .map(|path| std::fs::read_to_string(path).unwrap())
    {
        routes.extend(
            source
                .split(".route(")
                .skip(1)
                .filter_map(|rest| Some(rest.trim_start().strip_prefix('"')?.split('"').next()?.to_owned())),
        );
        routes.extend(
            source.split("Resource::").skip(1).map(|rest| rest.chars().take_while(char::is_ascii_alphabetic).collect()),
        );
    }
    assert_eq!(routes, rows().map(|row| row[0].to_owned()).collect());
}

#[test]
fn every_route_lets_in_exactly_those_whom_it_should() {
    let (app, sdist) = (TestApp::start(), Package::named("kern-1.0.tar.gz"));
    app.cli("channel create source --public");
    ["/main/", "/source/"].iter().for_each(|path| drop(app.upload(path, &sdist).ok()));
    crate::access::add_user(&app, "add ops --role read --channel main", "p");
    let mut callers = vec![(None, "", None), (None, "", Some("wy_wrong".to_owned()))];
    for (rank, role) in ROLES.iter().enumerate() {
        for (at, scope) in
            ["", "--channel m*", "--channel other", "--project kern", "--project other"].into_iter().enumerate()
        {
            callers.push((Some(rank), scope, Some(app.token(&format!("{role}{at} --role {role} {scope}")))));
        }
    }
    for is_public in [false, true] {
        app.cli(if is_public { "channel set main --public" } else { "channel set main --private" });
        for (row, (rank, scope, token)) in
            rows().flat_map(|row| callers.iter().map(move |caller| (row.clone(), caller)))
        {
            let (role, place) = row[2].split_once(' ').unwrap_or((row[2], ""));
            let barred_scopes: &[&str] = match place {
                "in" => &["--channel other"],
                "for" => &["--channel other", "--project other"],
                "over" => &["--channel other", "--project other", "--project kern"],
                _ => &[],
            };
            let has_role = rank.is_some() && *rank >= ROLES.iter().position(|known| *known == role);
            let is_let_in =
                role == "open" || (is_public && row[2] == "read in") || (has_role && !barred_scopes.contains(scope));
            let expected = if is_let_in {
                200
            } else if rank.is_some() {
                403
            } else {
                401
            };

            let fill = |text: &str| text.replace('@', "main").replace("HASH", &"0".repeat(64));
            let (method, path) = row[1].split_once(' ').unwrap();
            let request = token
                .iter()
                .fold(app.anonymous(method.parse().unwrap(), &fill(path)), |request, token| request.bearer_auth(token));
            let reply = match row.get(3) {
                Some(&"FILE") => request.multipart(sdist.form()).reply(),
                body => request.body(fill(body.unwrap_or(&""))).reply(),
            };
            let found = match reply.status {
                303 if reply.header("location").contains("+sign-in") => 401,
                status @ (401 | 403 | 405 | 500..) => status,
                _ => 200,
            };
            assert_eq!(
                found,
                expected,
                "{row:?} as {:?} {scope}, public: {is_public}\n{}",
                rank.map(|rank| ROLES[rank]),
                reply.text()
            );
        }
    }
}
