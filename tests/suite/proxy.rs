//! The proxy, through which uv installs while lock files go on naming the upstream.

use crate::support::*;

const PROJECT: &str =
    "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.10'\ndependencies = ['kern']\n";

/// An index whose files lie on another host, as PyPI's do.
struct Public {
    index: Mock,
    files: Mock,
}

impl Public {
    fn with(packages: &[&Package]) -> Self {
        let public = Self {
            index: Mock::new(),
            files: Mock::new(),
        };
        public.offer("pip", &[&Package::pure("pip-1")]);
        public.offer("kern", packages);
        public
    }

    fn offer(&self, project: &str, packages: &[&Package]) {
        let mut links = String::new();
        for package in packages {
            let path = format!("/packages/ab/{}", package.filename.replace('+', "%2B"));
            self.files.on(&path, Answer::of(package.bytes()));
            links.push_str(&format!(
                "<a href='{}{path}#sha256={}'>{}</a>",
                self.files.url,
                sha256(&package.bytes()),
                package.filename
            ));
        }
        self.index.on(
            &format!("/simple/{project}/"),
            Answer::of(links).header("content-type: text/html"),
        );
    }

    fn url(&self) -> String {
        format!("{}/simple", self.index.url)
    }

    fn proxied(&self, filename: &str) -> String {
        format!(
            "/main/+proxy/files/{}/packages/ab/{filename}",
            self.files.url.trim_start_matches("http://")
        )
    }
}

/// Saves the settings that the Set up page shows, as it says to.
fn follow_set_up_page(app: &TestApp, installer: &Installer) {
    let page = app.get("/ui/+setup?channel=main").ok().text();
    let start = page.find("preview-features").unwrap();
    let settings = page[start..].split('<').next().unwrap();
    let settings = settings
        .replace("&#34;", "\"")
        .replace("&quot;", "\"")
        .replace("&#62;", ">");
    write(installer.home.path().join(".config/uv/uv.toml"), settings);
    write(
        installer.home.path().join(".netrc"),
        format!("machine 127.0.0.1 login __token__ password {ADMIN}"),
    );
}

fn lock_of(installer: &Installer) -> String {
    std::fs::read_to_string(installer.home.path().join("uv.lock")).unwrap()
}

#[test]
fn a_lock_file_is_the_same_with_the_proxy_and_without() {
    let (outside, inside) = (need!(Installer::new()), need!(Installer::new()));
    let public = Public::with(&[&Package::pure("kern-1.0+cu128")]);
    for installer in [&outside, &inside] {
        write(installer.home.path().join("pyproject.toml"), PROJECT);
    }
    outside
        .command(&format!("uv lock --default-index {}", public.url()))
        .run()
        .ok();
    let lock = lock_of(&outside);

    // This server has never been asked for the project.
    let app = pulling_from(Setup::new(), &public.url());
    follow_set_up_page(&app, &outside);
    assert_has(
        &outside.command("uv sync --locked").run().err,
        "+ kern==1.0+cu128",
    );
    assert_eq!(lock_of(&outside), lock);
    assert_eq!(app.json("downloads kern")[0]["downloads"], 1);

    follow_set_up_page(&app, &inside);
    public.files.set_down(true);
    inside.command("uv sync").run().ok();
    let made_inside = lock_of(&inside);
    assert!(!made_inside.contains(app.address()), "{made_inside}");
    assert_has(
        &made_inside,
        &format!("{}/packages/ab/kern-1.0", public.files.url),
    );

    app.cli("block add kern --reason steals-keys");
    outside
        .command("uv sync --frozen --reinstall")
        .run()
        .fails("403");
}

#[test]
fn only_what_a_page_lists_and_the_rules_allow_is_served() {
    let [old, new] = ["kern-1.0", "kern-2.0"].map(Package::pure);
    let public = Public::with(&[&old, &new]);
    let app = pulling_from(Setup::new(), &public.url());
    app.get(&public.proxied(&old.filename))
        .has_bytes(&old.bytes());

    let unlisted = Package::pure("kern-3.0");
    let elsewhere = Mock::new();
    elsewhere.on("*", Answer::of(old.bytes()));
    public.files.on("*", Answer::of(unlisted.bytes()));
    for path in [
        public.proxied(&unlisted.filename),
        public.proxied("secret.txt"),
        public.proxied(&old.filename).replace("/ab/", "/cd/"),
        public
            .proxied(&old.filename)
            .replace(&public.files.url[7..], &elsewhere.url[7..]),
    ] {
        app.get(&path).is(404, "");
    }
    assert!(elsewhere.requests("").is_empty());
    assert_eq!(public.files.requests("").len(), 1);

    app.cli("channel set main --cooldown 7d");
    app.get(&public.proxied(&new.filename)).is(403, "cooldown");
    assert_eq!(app.versions("/main/+proxy/simple/kern/"), "");
    app.cli("channel set main --no-cooldown");

    app.cli("pin kern==1.0");
    public.index.forget("/simple/kern/");
    public.files.set_down(true);
    app.get(&public.proxied(&old.filename))
        .has_bytes(&old.bytes());
}

#[test]
fn it_has_no_hosted_file_and_shows_no_private_upstream_to_visitors() {
    let public = Public::with(&[&Package::pure("kern-1.0")]);
    let app = pulling_from(Setup::new(), &public.url());
    app.publish_pure("/", "ours-1");
    app.get("/main/+proxy/simple/ours/").is(404, "");
    app.cli("channel set main --public");
    let visit = || {
        app.anonymous(reqwest::Method::GET, "/main/+proxy/simple/kern/")
            .reply()
    };
    visit().is(200, "../../files/127.0.0.1");
    app.cli(&format!("channel set main --upstream own:{}", public.url()));
    visit().is(401, "");
}
