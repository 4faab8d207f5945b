//! A real OpenID Connect provider: npm's `oidc-provider`. It takes any name and password.

use std::process::Stdio;

use tempfile::TempDir;

use super::*;

const PROGRAM: &str = r#"
import fs from "node:fs";
import Provider from "oidc-provider";
const [port, callback, people] = process.argv.slice(1);
const groupsOf = (name) => JSON.parse(fs.readFileSync(`${people}/${name}`, "utf8"));
new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "wheelyard", client_secret: "the-client-secret", redirect_uris: [callback] }],
  pkce: { required: () => true },
  claims: { openid: ["sub"], profile: ["preferred_username"], groups: ["groups"] },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, preferred_username: sub, groups: groupsOf(sub) }) }),
}).listen(port, "127.0.0.1");
"#;

pub struct Provider {
    pub url: String,
    people: TempDir,
    _process: Stopper,
}

impl Provider {
    /// `site` is the only server that it sends people back to.
    pub fn for_site(site: &str) -> Option<Self> {
        let (port, people) = (free_port(), TempDir::new().unwrap());
        let mut node = node_with("oidc-provider")?;
        node.args([
            "--input-type=module",
            "-e",
            PROGRAM,
            &port.to_string(),
            &format!("{site}/_/sso/callback"),
        ]);
        let process = Stopper(
            node.arg(people.path())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        wait_for_port(port);
        Some(Self {
            url: format!("http://127.0.0.1:{port}"),
            people,
            _process: process,
        })
    }

    pub fn set_groups(&self, person: &str, groups: &[&str]) {
        write(
            self.people.path().join(person),
            serde_json::to_vec(groups).unwrap(),
        );
    }

    pub fn trusted_by(&self, setup: Setup) -> Setup {
        let setup = setup
            .set("oidc-issuer", &self.url)
            .set("oidc-client-id", "wheelyard");
        setup.set("oidc-client-secret", "the-client-secret")
    }

    /// Goes from our sign-in page through the provider's two.
    pub fn sign_in(browser: &Browser, person: &str) {
        browser.follow("#sso");
        browser.fill("login", person);
        browser.fill("password", "anything");
        browser.follow("button[type=submit]");
        browser.follow("button[type=submit]");
    }
}
