//! Other indexes: a mock's pages, and real servers.

use std::process::Stdio;

use serde_json::json;
use tempfile::TempDir;

use super::{
    Answer, Mock, Package, Run, Send, Setup, Stopper, TestApp, clean_command, client, free_port,
    sha256, text, tool, wait_for_port,
};

/// Lists packages on a page of HTML below `index`, with relative links, as a static tree does.
pub fn offer(mock: &Mock, index: &str, project: &str, packages: &[&Package]) {
    let anchor = |package: &&Package| {
        let name = package.filename.replace('+', "%2B");
        mock.on(&format!("{index}/{name}"), Answer::of(package.bytes()));
        format!(
            "<A HREF='../{name}#sha256={}'>{}</A><br/>",
            sha256(&package.bytes()),
            package.filename
        )
    };
    let links: String = packages.iter().map(anchor).collect();
    let page = Answer::of(format!("<h1>Links for {project}</h1>{links}"))
        .header("content-type: text/html");
    mock.on(&format!("{index}/{project}/"), page);
}

/// As `offer`, on a page of JSON that says of each file that it was uploaded in 2020.
pub fn offer_dated(mock: &Mock, index: &str, project: &str, packages: &[&Package]) {
    let mut files = Vec::new();
    for package in packages {
        let (bytes, name) = (package.bytes(), package.filename.replace('+', "%2B"));
        let hash = sha256(&bytes);
        files.push(json!({
            "filename": package.filename, "url": format!("../{hash}/{name}"), "hashes": { "sha256": hash },
            "size": bytes.len(), "upload-time": "2020-01-02T03:04:05Z",
        }));
        mock.on(&format!("{index}/{hash}/{name}"), Answer::of(bytes));
    }
    let page =
        json!({ "meta": { "api-version": "1.1" }, "name": project, "files": files }).to_string();
    mock.on(
        &format!("{index}/{project}/"),
        Answer::of(page).header("content-type: application/vnd.pypi.simple.v1+json"),
    );
}

/// Gives an index its list of projects.
pub fn offer_names(mock: &Mock, index: &str, projects: &[&str]) {
    let links: String = projects
        .iter()
        .map(|name| format!("<a href='{name}/'>{name}</a>"))
        .collect();
    mock.on(
        &format!("{index}/"),
        Answer::of(links).header("content-type: text/html"),
    );
}

/// A server whose `main` has these upstreams, with spaces between them, and asks them for every page.
pub fn pulling_from(setup: Setup, upstreams: &str) -> TestApp {
    let app = setup.set("upstream-ttl", "0s").start();
    app.cli(&format!(
        "channel set main --upstream {}",
        upstreams.replace(' ', " --upstream ")
    ));
    app
}

/// A real index server on loopback, which asks no other index.
pub struct OtherIndex {
    /// Of its simple index, without the last slash.
    pub url: String,
    _process: Stopper,
    pub home: TempDir,
}

impl OtherIndex {
    /// Its links carry the hash that is named.
    pub fn pypiserver(hash: &str, packages: &[&Package]) -> Option<Self> {
        let (home, port) = (TempDir::new().unwrap(), free_port());
        packages
            .iter()
            .for_each(|package| drop(package.save_in(home.path())));
        let line = format!(
            "run -i 127.0.0.1 -p {port} --disable-fallback --hash-algo {hash} {}",
            text(home.path())
        );
        Some(Self {
            url: format!("http://127.0.0.1:{port}/simple"),
            _process: serve("pypi-server", &line, port)?,
            home,
        })
    }

    pub fn devpi(packages: &[&Package]) -> Option<Self> {
        let (home, port) = (TempDir::new().unwrap(), free_port());
        let folder = format!("--serverdir={}", text(home.path()));
        clean_command(tool("devpi-init")?)
            .args([&folder, "--no-root-pypi"])
            .run()
            .ok();
        let process = serve(
            "devpi-server",
            &format!("{folder} --host 127.0.0.1 --port {port} --offline-mode"),
            port,
        )?;
        let (user, index) = (
            format!("http://127.0.0.1:{port}/team"),
            format!("http://127.0.0.1:{port}/team/dev"),
        );
        client()
            .put(user)
            .basic_auth("root", Some(""))
            .json(&json!({ "password": "secret" }))
            .reply()
            .is(201, "");
        client()
            .put(&index)
            .basic_auth("team", Some("secret"))
            .json(&json!({ "bases": [] }))
            .reply()
            .ok();
        for package in packages {
            let field = |name| {
                package
                    .metadata
                    .lines()
                    .find_map(|line| line.strip_prefix(name))
                    .unwrap()
            };
            let form =
                package.form_with(&[("name", field("Name: ")), ("version", field("Version: "))]);
            client()
                .post(format!("{index}/"))
                .basic_auth("team", Some("secret"))
                .multipart(form)
                .reply()
                .ok();
        }
        Some(Self {
            url: format!("{index}/+simple"),
            _process: process,
            home,
        })
    }
}

/// A plain web server, which lists the folders that have no page of their own.
pub fn serve_folder(folder: &std::path::Path) -> Option<(String, Stopper)> {
    let port = free_port();
    let process = serve(
        "python",
        &format!(
            "-m http.server --bind 127.0.0.1 --directory {} {port}",
            text(folder)
        ),
        port,
    )?;
    Some((format!("http://127.0.0.1:{port}"), process))
}

fn serve(program: &str, arguments: &str, port: u16) -> Option<Stopper> {
    let mut command = clean_command(tool(program)?);
    let process = Stopper(
        command
            .args(arguments.split(' '))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    wait_for_port(port);
    Some(process)
}
