//! Kubernetes, with a real API server. It has no kubelet, so the tests run what a pod would.

mod chart;
mod image;
mod service_accounts;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::support::*;

/// The API server takes long to start beside other tests.
const STARTS_WITHIN: Duration = Duration::from_secs(120);

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

struct Cluster {
    url: String,
    _processes: [Stopper; 2],
    home: TempDir,
}

impl Cluster {
    fn start() -> Option<Self> {
        let home = TempDir::new().unwrap();
        let [clients, peers, port] = [free_port(), free_port(), free_port()];
        let url = format!("https://127.0.0.1:{port}");
        let etcd = format!("http://127.0.0.1:{clients}");
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        write(home.path().join("signing.key"), key.serialize_pem());
        write(home.path().join("signing.pub"), key.public_key_pem());
        write(
            home.path().join("tokens.csv"),
            "secret,admin,1,system:masters\n",
        );
        let spawn = |program: &str, line: String| {
            let mut command = clean_command(tool(program)?);
            command
                .args(line.split_whitespace())
                .current_dir(home.path());
            Some(Stopper(
                command
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap(),
            ))
        };
        let store = spawn(
            "etcd",
            format!(
                "--unsafe-no-fsync --listen-client-urls {etcd} --advertise-client-urls {etcd} --listen-peer-urls http://127.0.0.1:{peers}"
            ),
        )?;
        let server = spawn(
            "kube-apiserver",
            format!(
                "--etcd-servers {etcd} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {port} \
                 --endpoint-reconciler-type none --cert-dir . --token-auth-file tokens.csv --authorization-mode RBAC \
                 --service-account-key-file signing.pub --service-account-signing-key-file signing.key --service-account-issuer {url}"
            ),
        )?;
        let cluster = Self {
            url,
            _processes: [server, store],
            home,
        };
        let settings = serde_json::json!({
            "clusters": [{ "name": "test", "cluster": { "server": cluster.url, "certificate-authority": cluster.certificate() } }],
            "users": [{ "name": "test", "user": { "token": "secret" } }],
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
            "current-context": "test",
        });
        write(
            cluster.home.path().join(".kube/config"),
            settings.to_string(),
        );
        let began = Instant::now();
        while cluster.command("kubectl get --raw /readyz").run().code != Some(0) {
            assert!(
                began.elapsed() < STARTS_WITHIN,
                "the API server did not start"
            );
            std::thread::sleep(Duration::from_millis(500));
        }
        Some(cluster)
    }

    fn certificate(&self) -> PathBuf {
        self.home.path().join("apiserver.crt")
    }

    /// A line of kubectl or helm, split at its spaces.
    fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = clean_command(tool(words.next().unwrap()).unwrap());
        command
            .args(words)
            .env("HOME", self.home.path())
            .current_dir(self.home.path());
        command
    }

    fn run(&self, line: &str) -> String {
        self.command(line).run().ok()
    }
}

#[test]
fn actionlint_passes_the_workflows() {
    let workflows = files_below(&repository().join(".github/workflows"));
    assert_eq!(workflows.len(), 2);
    let shellcheck = need!(tool("shellcheck"));
    clean_command(need!(tool("actionlint")))
        .arg("-shellcheck")
        .arg(shellcheck)
        .args(workflows)
        .run()
        .ok();
}
