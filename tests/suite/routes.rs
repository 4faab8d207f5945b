//! Every route against every role, scope and visibility.

use std::collections::BTreeSet;
use std::path::Path;

use reqwest::Method;

use crate::support::*;

const ROLES: [&str; 5] = ["read", "publish", "promote", "maintain", "admin"];
const SCOPES: [&str; 5] = [
    "",
    "--channel m*",
    "--channel other",
    "--project kern",
    "--project other",
];

/// In the place of a scope: an admin who is a person.
const USER: &str = "user";

/// Each row is: route | request | what it needs | its status when it is let in | body.
/// A route is its name in the source, `@` is the channel, and `World::fill` gives each `$WORD` its meaning.
/// A request needs nothing (`open`), any credential (`known`), a role, or a role `in` the channel, `for` the project or
/// `over` all projects. `within` is as `in`, also where the channel is public, and `everywhere` allows no limit.
/// `user` is a person, and no service.
const TABLE: &str = r#"
Page                       | GET /@/cu118/simple/kern/ | read in | 200
Page                       | GET /@/ | read in | 200
Page                       | GET /@/+links/ | read in | 200
Page                       | GET /@/pypi/kern/json | read in | 200
Page                       | GET /@/simple/numpy/ | read in | 200
Page                       | GET /@/simple/absent/ | read in | 404
Redirect                   | GET /@/simple/Kern | read in | 301
File                       | GET $HOSTED | read in | 200
File                       | GET $HOSTED.metadata | read in | 200
File                       | HEAD $HOSTED | read in | 200
File                       | GET /@/+files/0123456789abcdef/kern-1.0.tar.gz | read in | 404
UpstreamFile               | GET $PULLED | read in | 200
UpstreamFile               | GET /@/+upstream/0123/kern-1.0.tar.gz | read in | 404
Page                       | GET /@/+proxy/simple/numpy/ | read in | 200
ProxiedFile                | GET /@/+proxy/files/elsewhere/numpy-2.0-py3-none-any.whl | read in | 404
Package                    | GET /packages/$WHEEL | read in | 200
Page                       | GET /@/+t4/simple/kern/ | read in | 200
Page                       | GET /@%40first/simple/kern/ | read in | 200
File                       | GET $HOSTED_THEN | read in | 200
Page                       | GET /@%40absent/simple/kern/ | read in | 404
UnknownView                | GET /@%402026/simple/kern/ | read in | 404
UnknownView                | GET /@/+t5/simple/kern/ | read in | 404
Nothing                    | GET /@/a/b/c | read in | 404
Upload                     | POST /@/ | publish for | 200 | FORM
/health                    | GET /health | open | 200
/ready                     | GET /ready | open | 200
/ready/reads               | GET /ready/reads | open | 200
/metrics                   | GET /metrics | known | 200
/_/oidc/audience           | GET /_/oidc/audience | open | 200
/_/oidc/mint-token         | POST /_/oidc/mint-token | open | 422 | {"token":"forged"}
/_/oidc/github/mint-token  | POST /_/oidc/github/mint-token | open | 422 | {"token":"forged"}
/_/oidc/burn-token         | POST /_/oidc/burn-token | open | 202 | {"token":"unknown"}
/api/v1/openapi.json       | GET /api/v1/openapi.json | open | 200
/api/{*rest}               | GET /api/v2 | open | 404
GET /channels              | GET /api/v1/channels | known | 200
POST /channels/{name}      | POST /api/v1/channels/$NEW | admin over | 200 | {}
PATCH /channels/{name}     | PATCH /api/v1/channels/@ | admin over | 200 | {"keep_last":9}
DELETE /channels/{name}    | DELETE /api/v1/channels/$CHANNEL | admin over | 204
GET /log                   | GET /api/v1/log | known | 200
GET /activity              | GET /api/v1/activity | known | 200
GET /downloads             | GET /api/v1/downloads?channel=@ | read within | 200
GET /downloads             | GET /api/v1/downloads?channel=@&by=user | maintain in | 200
GET /usage                 | GET /api/v1/usage | maintain | 200
GET /whoami                | GET /api/v1/whoami | known | 200
GET /login                 | GET /api/v1/login | open | 200
POST /login                | POST /api/v1/login | open | 200 | {"secret":"$HASH","name":"laptop"}
GET /groups                | GET /api/v1/groups | admin | 200
POST /groups               | POST /api/v1/groups | admin over | 200 | {"name":"$NEW",$GRANT}
DELETE /groups/{name}      | DELETE /api/v1/groups/$GROUP | admin over | 204
GET /hooks                 | GET /api/v1/hooks | admin everywhere | 200
POST /hooks                | POST /api/v1/hooks | admin everywhere | 200 | $NEW_HOOK
POST /hooks/{name}/test    | POST /api/v1/hooks/$HOOK/test | admin everywhere | 204
DELETE /hooks/{name}       | DELETE /api/v1/hooks/$HOOK | admin everywhere | 204
GET /setup                 | GET /api/v1/setup | admin everywhere | 200
POST /setup                | POST /api/v1/setup | admin everywhere | 200 | {"toml":"[channel.source]","dry_run":true}
POST /tokens               | POST /api/v1/tokens | user | 200 | {"name":"$NEW","personal":true}
POST /tokens/{name}/rotate | POST /api/v1/tokens/$TOKEN/rotate | admin over | 200 | {}
PATCH /users/{name}        | PATCH /api/v1/users/$USER | admin over | 200 | {"role":"publish"}
/_/sso/start               | GET /_/sso/start | open | 404
/_/sso/callback            | GET /_/sso/callback | open | 404
/ui/+account               | GET /ui/+account | read | 200
/ui/+account               | POST /ui/+account | user | 400 | password=short
/ui/+login                 | GET /ui/+login | user | 200
/ui/+login                 | POST /ui/+login | user | 400 | code=wrong
GET /drops                 | GET /api/v1/drops | publish | 200
GET /files                 | GET /api/v1/files?channel=@ | read in | 200
PUT /files                 | PUT /api/v1/files?channel=@&filename=$WHEEL&sha256=$HASH | publish for | 200 | BYTES
POST /offer                | POST /api/v1/offer?channel=@&filename=$WHEEL&sha256=$HASH | publish for | 200
GET /offer                 | GET /api/v1/offer?channel=@&filename=$WHEEL | publish for | 200
POST /matrix               | POST /api/v1/matrix | read in | 200 | {"channel":"@","project":"kern"}
GET /why                   | GET /api/v1/why?channel=@&project=kern | read in | 200
POST /inspect              | POST /api/v1/inspect | read in | 200 | {"channel":"@","select":["kern"]}
POST /check-torch          | POST /api/v1/check-torch | read in | 200 | {"channel":"@","filename":"kern-1-py3-none-linux_x86_64.whl","needs":["torch_op"]}
GET /accelerators          | GET /api/v1/accelerators?channel=@/%2Bt4&project=kern | read in | 200
POST /promote              | POST /api/v1/promote | promote for | 200 | {"select":["kern==1.0"],"from":"source","to":"@"}
POST /change               | POST /api/v1/change | maintain for | 200 | {"action":"pin","channel":"@","select":["kern==1.0"]}
POST /change               | POST /api/v1/change | admin for | 200 | {"action":"purge","channel":"@","select":["kern==1.0"],"dry_run":true}
POST /prune                | POST /api/v1/prune | maintain in | 200 | {"channel":"@"}
GET /snapshots             | GET /api/v1/snapshots?channel=@ | read in | 200
GET /snapshots             | GET /api/v1/snapshots | known | 200
POST /snapshots            | POST /api/v1/snapshots | promote in | 200 | {"channel":"@","name":"$NEW"}
DELETE /snapshots/{name}   | DELETE /api/v1/snapshots/$SNAPSHOT?channel=@ | maintain over | 204
GET /diff                  | GET /api/v1/diff?from=@%40first&to=source | read in | 200
GET /diff                  | GET /api/v1/diff?from=source&to=@ | read in | 200
POST /rollback             | POST /api/v1/rollback | maintain in | 200 | {"channel":"@","to":"first"}
POST /undo                 | POST /api/v1/undo | maintain | 404 | {"action":0}
GET /blocks                | GET /api/v1/blocks | known | 200
POST /blocks               | POST /api/v1/blocks | admin over | 200 | {"requirements":["$NEW"],"channels":["@"]}
DELETE /blocks             | DELETE /api/v1/blocks?requirement=absent | admin | 404
GET /machines              | GET /api/v1/machines | known | 200
POST /machines             | POST /api/v1/machines | admin everywhere | 200 | {"name":"train","gpus":["t4"]}
DELETE /machines           | DELETE /api/v1/machines?name=absent | admin everywhere | 404
POST /checks               | POST /api/v1/checks | read within | 200 | $LOCK
GET /checks/{id}           | GET /api/v1/checks/0123 | known | 404
GET /environments          | GET /api/v1/environments | known | 200
POST /environments         | POST /api/v1/environments | publish in | 200 | $LOCK
DELETE /environments       | DELETE /api/v1/environments?name=absent | publish | 404
GET /environments/report   | GET /api/v1/environments/report?name=absent | known | 404
/ui/+fleet                 | GET /ui/+fleet | known | 200
/ui/+fleet                 | POST /ui/+fleet | known | 400 | lock=none
GET /fetched               | GET /api/v1/fetched?channel=@ | read within | 200
POST /fetched/keep         | POST /api/v1/fetched/keep | maintain over | 200 | {"channel":"@","select":["numpy"],"keep":true}
PUT /files                 | PUT /api/v1/files?channel=@&filename=$WHEEL&sha256=$HASH&uploaded_at=2020-01-01T00:00:00Z | maintain for | 200 | BYTES
POST /offer                | POST /api/v1/offer?channel=@&filename=kern-2.zip&sha256=$HASH&yanked= | maintain in | 200
POST /import/check         | POST /api/v1/import/check | maintain in | 200 | {"channel":"@","files":[{"filename":"$WHEEL"}]}
POST /mirror               | POST /api/v1/mirror | maintain over | 200 | {"channel":"@","key":"$KEY","filename":"numpy-2.0-py3-none-any.whl"}
GET /export                | GET /api/v1/export?channel=@ | read within | 200
POST /export               | POST /api/v1/export | read within | 200 | {"channel":"@","project":"numpy","views":[""]}
GET /audit                 | GET /api/v1/audit?channel=@ | maintain in | 400
GET /audit                 | GET /api/v1/audit | maintain | 400
GET /tokens                | GET /api/v1/tokens | admin | 200
POST /tokens               | POST /api/v1/tokens | admin over | 200 | {"name":"$NEW",$GRANT}
DELETE /tokens/{name}      | DELETE /api/v1/tokens/$TOKEN | admin over | 204
DELETE /tokens/{name}      | DELETE /api/v1/tokens/absent | admin | 404
GET /users                 | GET /api/v1/users | admin | 200
POST /users                | POST /api/v1/users | admin over | 200 | {"name":"$NEW","password":"a long password",$GRANT}
PUT /users/{name}/password | PUT /api/v1/users/$USER/password | admin over | 204 | {"password":"a long password"}
DELETE /users/{name}       | DELETE /api/v1/users/$USER | admin over | 204
DELETE /users/{name}       | DELETE /api/v1/users/absent | admin | 404
POST /htpasswd             | POST /api/v1/htpasswd | admin over | 200 | $NEW_HTPASSWD
GET /publishers            | GET /api/v1/publishers | admin | 200
POST /publishers           | POST /api/v1/publishers | admin over | 200 | $NEW_PUBLISHER
DELETE /publishers/{name}  | DELETE /api/v1/publishers/$PUBLISHER | admin over | 204
DELETE /publishers/{name}  | DELETE /api/v1/publishers/absent | admin | 404
/                          | GET / | open | 200
/ui                        | GET /ui | open | 308
/ui/                       | GET /ui/ | open | 200
/ui/+style.css             | GET /ui/+style.css | open | 200
/ui/+script.js             | GET /ui/+script.js | open | 200
/ui/+icon.svg              | GET /ui/+icon.svg | open | 200
/ui/+sign-in               | GET /ui/+sign-in | open | 200
/ui/+sign-in               | POST /ui/+sign-in | open | 303 | password=$ADMIN
/ui/+sign-out              | POST /ui/+sign-out | open | 303
/ui/+activity              | GET /ui/+activity?channel=@ | read in | 200
/ui/+drops                 | GET /ui/+drops | publish | 200
/ui/+tokens                | GET /ui/+tokens | admin | 200
/ui/+tokens                | POST /ui/+tokens | admin over | 200 | name=$NEW&role=read&channels=@
/ui/+confirm               | GET /ui/+confirm?action=yank&channel=@&select=kern==1.0 | maintain for | 200
/ui/+confirm               | POST /ui/+confirm | maintain for | 303 | action=pin&channel=@&select=kern==1.0
/ui/+confirm               | POST /ui/+confirm | promote for | 303 | action=promote&channel=source&to=@&select=kern==1.0
/ui/+confirm               | POST /ui/+confirm | admin over | 303 | action=revoke&select=$TOKEN
/ui/+confirm               | POST /ui/+confirm | admin | 404 | action=revoke&select=absent
/ui/+setup                 | GET /ui/+setup?channel=@ | read in | 200
/ui/+usage                 | GET /ui/+usage | maintain | 200
/ui/+channels              | GET /ui/+channels | admin | 200
/ui/+channels              | POST /ui/+channels | admin over | 303 | name=$NEW
/ui/+users                 | GET /ui/+users | admin | 200
/ui/+users                 | POST /ui/+users?change=$USER | admin over | 303 | role=read&channels=@
/ui/+groups                | GET /ui/+groups | admin | 200
/ui/+groups                | POST /ui/+groups | admin over | 303 | name=$NEW&role=read&channels=@
/ui/+publishers            | GET /ui/+publishers | admin | 200
/ui/+publishers            | POST /ui/+publishers | admin over | 303 | name=$NEW&issuer=github&claims=repository=a/b&role=read&channels=@
/ui/+hooks                 | GET /ui/+hooks | admin everywhere | 200
/ui/+hooks                 | POST /ui/+hooks | admin everywhere | 200 | name=$NEW&url=http://127.0.0.1:9/&format=json&on=purge
/ui/+confirm               | GET /ui/+confirm?action=rollback&channel=@&to=first | maintain in | 200
/ui/+confirm               | POST /ui/+confirm | maintain in | 303 | action=rollback&channel=@&to=first
/ui/+confirm               | POST /ui/+confirm | admin over | 303 | action=remove-user&select=$USER
/ui/{channel}/+history     | GET /ui/@/+history?from=first | read in | 200
/ui/{channel}/+history     | POST /ui/@/+history | promote in | 303 | name=$NEW
/ui/{channel}/+removed     | GET /ui/@/+removed | read within | 200
/ui/{channel}/+upstreams   | GET /ui/@/+upstreams | read within | 200
/ui/{channel}/+settings    | GET /ui/@/+settings | admin over | 200
/ui/{channel}/+settings    | POST /ui/@/+settings?part=uploads | admin over | 400 | on-conflict=wrong
/ui/{channel}/             | GET /ui/@%40first/ | read in | 200
File                       | GET $HOSTED?from=page | read in | 200
/ui/{channel}              | GET /ui/@ | open | 308
/ui/{channel}/             | GET /ui/@/ | read in | 200
/ui/{channel}/{project}    | GET /ui/@/kern | open | 308
/ui/{channel}/{project}/   | GET /ui/@/kern/ | read in | 200
"#;

#[derive(Debug)]
struct Row {
    route: &'static str,
    method: Method,
    path: &'static str,
    needs: &'static str,
    status: u16,
    body: &'static str,
}

fn rows() -> impl Iterator<Item = Row> {
    TABLE.trim().lines().map(|line| {
        let cells: Vec<&str> = line.split('|').map(str::trim).collect();
        let (method, path) = cells[1].split_once(' ').unwrap();
        Row {
            route: cells[0],
            method: method.parse().unwrap(),
            path,
            needs: cells[2],
            status: cells[3].parse().unwrap(),
            body: cells.get(4).unwrap_or(&""),
        }
    })
}

#[test]
fn every_route_has_a_row() {
    let mut routes = BTreeSet::from(["Upload".to_owned()]);
    for (path, methods) in TestApp::start().get("/api/v1/openapi.json").json()["paths"]
        .as_object()
        .unwrap()
    {
        for method in methods.as_object().unwrap().keys() {
            routes.insert(format!(
                "{} {}",
                method.to_uppercase(),
                &path["/api/v1".len()..]
            ));
        }
    }
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    for path in ["src/server", "src/pypi", "crates/api/src", "crates/web/src"]
        .iter()
        .flat_map(|module| files_below(&root.join(module)))
    {
        let source = std::fs::read_to_string(path).unwrap();
        for rest in source
            .split(".route(")
            .skip(1)
            .filter_map(|rest| rest.trim_start().strip_prefix('"'))
        {
            routes.insert(rest.chars().take_while(|c| *c != '"').collect());
        }
        for rest in source.split("Resource::").skip(1) {
            routes.insert(rest.chars().take_while(char::is_ascii_alphabetic).collect());
        }
    }
    assert_eq!(routes, rows().map(|row| row.route.to_owned()).collect());
}

#[derive(Debug)]
struct Caller {
    /// None without a valid credential.
    role: Option<&'static str>,
    scope: &'static str,
    token: Option<String>,
}

impl Caller {
    fn all(app: &TestApp) -> Vec<Self> {
        let mut all = Vec::from([None, Some("wy_wrong".to_owned())].map(|token| Self {
            role: None,
            scope: "",
            token,
        }));
        for role in ROLES {
            for (at, scope) in SCOPES.into_iter().enumerate() {
                let token = app.token(&format!("{role}{at} --role {role} {scope}"));
                all.push(Self {
                    role: Some(role),
                    scope,
                    token: Some(token),
                });
            }
        }
        app.add_user("ada --role admin");
        all.push(Self {
            role: Some("admin"),
            scope: USER,
            token: Some(app.log_in("ada")),
        });
        all
    }

    fn is_let_in(&self, needs: &str, is_public: bool) -> bool {
        let (role, place) = needs.split_once(' ').unwrap_or((needs, ""));
        let barred_scopes: &[&str] = match place {
            "in" | "within" => &["--channel other"],
            "for" => &["--channel other", "--project other"],
            "over" => &["--channel other", "--project other", "--project kern"],
            "everywhere" => &SCOPES[1..],
            _ => &[],
        };
        if role == USER {
            return self.scope == USER;
        }
        let rank = |role| ROLES.iter().position(|known| *known == role);
        let has_role = self.role.is_some_and(|own| rank(own) >= rank(role));
        role == "open"
            || (is_public && needs == "read in")
            || (has_role && !barred_scopes.contains(&self.scope))
    }
}

/// A server that really has what the rows ask for.
struct World {
    app: TestApp,
    wheel: Package,
    /// The path of a file from the upstream.
    pulled: String,
    /// Worked out once, since each builds the wheel anew.
    of_wheel: [(&'static str, String); 3],
    requests: usize,
    upstream: Mock,
}

impl World {
    fn new() -> Self {
        let (app, upstream) = (TestApp::start(), Mock::new());
        let numpy = Package::named("numpy-2.0-py3-none-any.whl");
        let page = format!(
            "<a href='/file/{0}#sha256={1}'>{0}</a>",
            numpy.filename,
            sha256(&numpy.bytes())
        );
        upstream.on(
            "/simple/numpy/",
            Answer::of(page).header("content-type: text/html"),
        );
        upstream.on(
            &format!("/file/{}", numpy.filename),
            Answer::of(numpy.bytes()),
        );
        app.cli(&format!(
            "channel set main --keep-last 9 --upstream {}/simple",
            upstream.url
        ));
        upstream.on("/hook", Answer::status(200));
        app.cli("channel create source --public");
        let wheel = Package::named("kern-1.0-py3-none-any.whl");
        app.upload("/main/", &wheel).ok();
        app.upload("/source/", &wheel).ok();
        app.cli("snapshot create first");
        let pulled = app.links("/main/simple/numpy/").remove(0);
        app.get(&pulled).has_bytes(&numpy.bytes());
        app.get(&wheel.path_in("main")).has_bytes(&wheel.bytes());
        let of_wheel = [
            ("$HOSTED_THEN", wheel.path_in("main%40first")),
            ("$HOSTED", wheel.path_in("main")),
            ("$HASH", sha256(&wheel.bytes())),
        ];
        Self {
            app,
            wheel,
            of_wheel,
            pulled,
            requests: 0,
            upstream,
        }
    }

    /// `$NEW` is a name that nothing has yet. `$CHANNEL`, `$TOKEN` and the like are made for this request.
    fn fill(&self, text: &str) -> String {
        let mut text = self
            .of_wheel
            .iter()
            .fold(text.to_owned(), |text, (word, value)| {
                text.replace(word, value)
            });
        for (word, path, body) in [
            ("$CHANNEL", "/api/v1/channels/$NEW", "{}"),
            (
                "$SNAPSHOT",
                "/api/v1/snapshots",
                r#"{"channel":"@","name":"$NEW"}"#,
            ),
            ("$TOKEN", "/api/v1/tokens", r#"{"name":"$NEW",$GRANT}"#),
            ("$GROUP", "/api/v1/groups", r#"{"name":"$NEW",$GRANT}"#),
            ("$HOOK", "/api/v1/hooks", "$NEW_HOOK"),
            ("$USER", "/api/v1/htpasswd", "$NEW_HTPASSWD"),
            ("$PUBLISHER", "/api/v1/publishers", "$NEW_PUBLISHER"),
        ] {
            if text.contains(word) {
                self.app
                    .request(Method::POST, &self.fill(path))
                    .body(self.fill(body))
                    .reply()
                    .ok();
                text = text.replace(word, "$NEW");
            }
        }
        text.replace(
            "$NEW_HTPASSWD",
            r#"{"htpasswd":"$NEW:{SHA}UWuXg/ylF+7L0dBk2i0WUxCxl1k=",$GRANT}"#,
        )
        .replace(
            "$NEW_PUBLISHER",
            r#"{"name":"$NEW","issuer":"github","claims":{"repository":"a/b"},$GRANT}"#,
        )
        .replace(
            "$NEW_HOOK",
            &format!(
                r#"{{"name":"$NEW","url":"{}/hook","on":["purge"]}}"#,
                self.upstream.url
            ),
        )
        .replace("$LOCK", r#"{"name":"app","channel":"@","input":{"lock_file":"a.txt","texts":{"a.txt":"kern==1.0"},"python":"cp312"}}"#)
        .replace("$NEW", &format!("m{}", self.requests))
        .replace("$GRANT", r#""grant":{"role":"read","channels":["@"]}"#)
        .replace("$KEY", self.pulled.rsplit('/').nth(1).unwrap())
        .replace("$PULLED", &self.pulled)
        .replace("$WHEEL", &self.wheel.filename)
        .replace("$ADMIN", ADMIN)
        .replace('@', "main")
    }

    fn send(&mut self, row: &Row, token: Option<&str>) -> Reply {
        self.requests += 1;
        let mut request = self.app.anonymous(row.method.clone(), &self.fill(row.path));
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        let reply = match row.body {
            "FORM" => request.multipart(self.wheel.form()).reply(),
            "BYTES" => request.body(self.wheel.bytes()).reply(),
            body => request.body(self.fill(body)).reply(),
        };
        // A server may have only so many.
        if row.route.contains("hooks") {
            self.app
                .request(Method::DELETE, &self.fill("/api/v1/hooks/$NEW"))
                .reply();
        }
        reply
    }

    /// Has an admin fetch a page or a file until it comes from the cache, where a check is most easily forgotten.
    fn warm(&mut self, row: &Row) -> Vec<u8> {
        let body = self.send(row, Some(ADMIN)).ok().body;
        // An upstream's files are cached on disk, which counts no hits.
        if row.route != "UpstreamFile" {
            let hits = self.app.metric("cache_hits_total");
            self.send(row, Some(ADMIN)).has_bytes(&body);
            assert!(
                self.app.metric("cache_hits_total") > hits,
                "{row:?} is not in the cache"
            );
        }
        body
    }
}

#[test]
fn every_route_lets_in_exactly_those_whom_it_should() {
    let mut world = World::new();
    let callers = Caller::all(&world.app);
    for is_public in [false, true] {
        world.app.cli(if is_public {
            "channel set main --public"
        } else {
            "channel set main --private"
        });
        for row in rows() {
            let is_cached = row.status == 200
                && ["Page", "File", "UpstreamFile", "Package"].contains(&row.route);
            let cached = is_cached.then(|| world.warm(&row));
            for caller in &callers {
                let reply = world.send(&row, caller.token.as_deref());
                let what = format!(
                    "{row:?} as {caller:?}, public: {is_public}\n{}",
                    reply.text()
                );
                let is_let_in = caller.is_let_in(row.needs, is_public);
                let expected = match (is_let_in, caller.role) {
                    (true, _) => row.status,
                    (false, Some(_)) => 403,
                    (false, None) => 401,
                };
                // The web pages ask for a credential with their own form.
                let is_sent_to_sign_in =
                    reply.status == 303 && reply.header("location").contains("+sign-in");
                assert_eq!(
                    if is_sent_to_sign_in {
                        401
                    } else {
                        reply.status
                    },
                    expected,
                    "{what}"
                );
                if let Some(cached) = cached.as_ref().filter(|body| !body.is_empty()) {
                    assert_eq!(reply.body == *cached, is_let_in, "{what}");
                }
            }
        }
    }
}
