//! The guide's ways to copy into the drop folder, through a real sshd, with several senders at once.

use std::path::PathBuf;
use std::process::Command;

use crate::drop_folder::{built, while_downloading};
use crate::support::*;

const GUIDE: &str = include_str!("../../docs/guides/drop-folder.md");
const SENDERS: usize = 3;

struct Sshd {
    _process: Stopper,
    /// For ssh, scp and sftp, in which the server is `wheels`.
    client_settings: PathBuf,
}

impl Sshd {
    /// `key_options` go before the user's key in `authorized_keys`.
    fn start(app: &TestApp, settings: &str, key_options: &str) -> Option<Self> {
        let (sshd, keygen, port, home) = (
            tool("sshd")?,
            tool("ssh-keygen")?,
            free_port(),
            app.path(""),
        );
        for key in ["host", "user"] {
            clean_command(&keygen)
                .args(["-q", "-t", "ed25519", "-N", "", "-f"])
                .arg(home.join(key))
                .run()
                .ok();
        }
        let key = std::fs::read_to_string(home.join("user.pub")).unwrap();
        write(home.join("authorized_keys"), format!("{key_options} {key}"));
        // As root, sshd insists on this folder.
        let _ = std::fs::create_dir_all("/run/sshd");
        let home = home.display();
        let server_settings = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {home}host\nAuthorizedKeysFile {home}authorized_keys\nPidFile none\n\
             StrictModes no\nPasswordAuthentication no\nSubsystem sftp internal-sftp\n{settings}\n"
        );
        let server_settings = write(app.path("sshd_config"), server_settings);
        let process = Stopper(
            clean_command(sshd)
                .args(["-D", "-f"])
                .arg(server_settings)
                .spawn()
                .unwrap(),
        );
        wait_for_port(port);
        let client_settings = format!(
            "Host wheels\nHostName 127.0.0.1\nPort {port}\nIdentityFile {home}user\nBatchMode yes\n\
             StrictHostKeyChecking no\nUserKnownHostsFile {home}known\n"
        );
        Some(Self {
            _process: process,
            client_settings: write(app.path("ssh_config"), client_settings),
        })
    }

    fn only_for_sftp(app: &TestApp) -> Option<Self> {
        Self::start(
            app,
            &format!(
                "ForceCommand internal-sftp -d {} -u 007",
                app.path("data/drop").display()
            ),
            "",
        )
    }

    /// A command line of scp or sftp, split at its spaces.
    fn client(&self, line: &str) -> Command {
        let (program, arguments) = line.split_once(' ').unwrap();
        let mut command = clean_command(program);
        command
            .arg("-F")
            .arg(&self.client_settings)
            .args(arguments.split(' '));
        command
    }
}

/// Each sender copies a folder of its own, slowly enough that they overlap.
fn send_together(app: &TestApp, sender: impl Fn(usize) -> Command + Sync) {
    while_downloading(app, &built(app, SENDERS), || {
        std::thread::scope(|scope| {
            for number in 0..SENDERS {
                let sender = &sender;
                scope.spawn(move || sender(number).current_dir(app.path("dist")).run().ok());
            }
        });
    });
}

#[test]
fn scp_never_shows_a_torn_file() {
    let app = TestApp::start();
    let sshd = need!(Sshd::only_for_sftp(&app));
    assert_has(GUIDE, "scp -s -r ");
    send_together(&app, |number| {
        sshd.client(&format!("scp -s -r -l 4000 {number} wheels:main/"))
    });
}

#[test]
fn sftp_never_shows_a_torn_file() {
    let app = TestApp::start();
    let sshd = need!(Sshd::only_for_sftp(&app));
    assert_has(GUIDE, "echo 'put -R all_dist' | sftp -b - ");
    send_together(&app, |number| {
        let batch = write(
            app.path(format!("batch-{number}")),
            format!("put -R {number}\n"),
        );
        let mut command = sshd.client("sftp -l 4000 -b - wheels:main/");
        command.stdin(std::fs::File::open(batch).unwrap());
        command
    });
}

#[test]
fn several_jobs_rsync_through_rrsync_at_once() {
    let (rsync, _, app) = (
        need!(tool("rsync")),
        need!(tool("rrsync")),
        TestApp::start(),
    );
    let in_guide = |start: &str, end: &str| {
        GUIDE
            .lines()
            .find(|line| line.starts_with(start))?
            .split(end)
            .next()
    };
    let key_options = in_guide("command=\"rrsync", " ssh-ed25519").unwrap();
    let sshd = need!(Sshd::start(
        &app,
        "",
        &key_options.replace("/srv/wheels/drop", text(&app.path("data/drop")))
    ));
    let flags = in_guide("rsync -", " all_dist").unwrap().split(' ').skip(1);
    send_together(&app, |number| {
        let mut command = clean_command(&rsync);
        command
            .args(flags.clone())
            .args(["--bwlimit=500", &number.to_string(), "wheels:main/"]);
        command.env(
            "RSYNC_RSH",
            format!("ssh -F {}", sshd.client_settings.display()),
        );
        command
    });
}
