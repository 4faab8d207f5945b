//! The Dockerfile's last stage, built around the binary of these tests, and run in a chroot.

use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::repository;
use crate::support::*;

const WHEEL: &str = "kern-1.0-py3-none-any.whl";

fn words(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|word| word.as_str().unwrap())
}

/// A container's runner. Its children outlive it, so each is stopped by its own process id.
struct Container(Stopper);

impl Drop for Container {
    fn drop(&mut self) {
        stop_children_of(&self.0.0.id().to_string());
    }
}

fn stop_children_of(parent: &str) {
    let threads = std::fs::read_dir(format!("/proc/{parent}/task"));
    for thread in threads.into_iter().flatten().flatten() {
        let children = std::fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        for child in children.split_whitespace() {
            stop_children_of(child);
            let pid = Pid::from_raw(child.parse().unwrap()).unwrap();
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}

#[test]
fn the_image_serves_with_no_shell_and_no_root() {
    let installer = need!(Installer::new());
    let program = need!(tool("buildah").filter(|_| rustix::process::geteuid().is_root()));
    let home = TempDir::new().unwrap();
    let buildah = |line: &str| -> Command {
        let mut command = clean_command(&program);
        let store = format!(
            "--storage-driver vfs --root {0}/store --runroot {0}/run",
            text(home.path())
        );
        command
            .args(store.split(' '))
            .args(line.split_whitespace())
            .env("BUILDAH_ISOLATION", "chroot")
            .current_dir(home.path());
        command
    };
    let mut gather = clean_command(repository().join("docker/gather"));
    gather
        .arg(env!("CARGO_BIN_EXE_wheelyard"))
        .arg(home.path().join("built/image"))
        .run()
        .ok();
    let dockerfile = std::fs::read_to_string(repository().join("docker/Dockerfile")).unwrap();
    write(
        home.path().join("context/Dockerfile"),
        &dockerfile[dockerfile.find("FROM scratch").unwrap()..],
    );
    buildah("bud --pull-never --format docker --build-context build=built -t wheelyard context")
        .run()
        .ok();
    let image: Value =
        serde_json::from_str(&buildah("inspect --type image wheelyard").run().ok()).unwrap();
    let config = &image["Docker"]["config"];
    buildah("from --pull-never --name it wheelyard").run().ok();
    assert_ne!(buildah("run it /bin/sh -c true").run().code, Some(0));
    let health = || {
        buildah("run it")
            .args(words(&config["Healthcheck"]["Test"]).skip(1))
            .run()
    };
    health().fails("No server is running");

    let port = free_port();
    let mut serve = buildah(&format!(
        "run -e WHEELYARD_LISTEN=127.0.0.1:{port} -e WHEELYARD_ADMIN_TOKEN={ADMIN} it"
    ));
    serve
        .args(words(&config["Entrypoint"]))
        .args(words(&config["Cmd"]));
    serve.stdout(Stdio::null()).stderr(Stdio::null());
    let server = Container(Stopper(serve.spawn().unwrap()));
    wait_for_port(port);
    let upload = client()
        .post(format!("http://127.0.0.1:{port}/"))
        .bearer_auth(ADMIN);
    upload.multipart(Package::named(WHEEL).form()).reply().ok();
    let arguments = format!("kern -i http://__token__:{ADMIN}@127.0.0.1:{port}/simple");
    assert_eq!(installer.install("pip", &arguments), [WHEEL]);
    health().ok();
    let stored = files_below(&home.path().join("store"));
    let database = stored
        .iter()
        .find(|path| path.ends_with("wheelyard.db"))
        .unwrap();
    assert_eq!(
        std::os::unix::fs::MetadataExt::uid(&database.metadata().unwrap()),
        10001
    );

    drop(server);
    eventually("the server has ended with its container", || {
        std::net::TcpStream::connect(("127.0.0.1", port)).is_err()
    });
}
