//! Real programs, run with nothing of the machine's own configuration.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::{assert_has, text};

/// Python clients come only from the environment that `tests/run` makes.
pub fn tool(name: &str) -> Option<PathBuf> {
    let target = Path::new(env!("CARGO_MANIFEST_DIR")).join("target");
    let (clients, unpacked) = (
        target.join("clients/bin"),
        target.join("prometheus/usr/bin"),
    );
    let is_python = [
        "python",
        "pip",
        "uv",
        "twine",
        "poetry",
        "pdm",
        "hatch",
        "flit",
        "pypi-server",
    ]
    .contains(&name)
        || name.starts_with("devpi");
    let system = std::env::split_paths(&std::env::var_os("PATH")?)
        .chain(["/usr/sbin".into(), unpacked, target.join("kubernetes/bin")])
        .collect();
    if is_python { vec![clients] } else { system }
        .into_iter()
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

/// Node, in the folder where `tests/run` has installed `package`.
pub fn node_with(package: &str) -> Option<Command> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/node");
    let mut node =
        clean_command(tool("node").filter(|_| folder.join("node_modules").join(package).is_dir())?);
    node.current_dir(folder);
    Some(node)
}

pub fn clean_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("LANG", "C.UTF-8")
        .stdin(Stdio::null());
    command
}

pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

pub trait Run {
    fn run(&mut self) -> Ran;
}

impl Run for Command {
    fn run(&mut self) -> Ran {
        let output = self.output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        Ran {
            code: output.status.code(),
            out,
            err,
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.out, self.err);
        self.out
    }

    /// Clients wrap their messages, so all white space counts as one space.
    #[track_caller]
    pub fn fails(self, part_of_output: &str) -> Self {
        let output = format!("{} {}", self.out, self.err);
        assert!(
            matches!(self.code, Some(1 | 2)),
            "it ended with {:?}: {output}",
            self.code
        );
        assert_has(
            &output.split_whitespace().collect::<Vec<_>>().join(" "),
            part_of_output,
        );
        self
    }
}

/// Kills a process when the test ends.
pub struct Stopper(pub Child);

impl Drop for Stopper {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Python clients with a home of their own.
pub struct Installer {
    pub home: TempDir,
}

impl Installer {
    pub fn new() -> Option<Self> {
        tool("uv").map(|_| Self {
            home: TempDir::new().unwrap(),
        })
    }

    /// A command line, split at its spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = clean_command(tool(words.next().unwrap()).unwrap());
        command
            .args(words)
            .current_dir(self.home.path())
            .env("HOME", self.home.path())
            .env("UV_PYTHON", tool("python").unwrap());
        command.envs([
            ("PIP_CONFIG_FILE", "/dev/null"),
            ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
            ("PIP_NO_INPUT", "1"),
            ("PIP_NO_CACHE_DIR", "1"),
            ("PIP_RETRIES", "0"),
            ("UV_NO_CACHE", "1"),
            ("UV_PYTHON_DOWNLOADS", "never"),
            ("PDM_CHECK_UPDATE", "false"),
            ("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring"),
            ("COLUMNS", "500"),
        ]);
        command
    }

    /// Installs with `pip` or `uv pip` into a new folder, and gives the `BUILD` of each module that came.
    pub fn try_install(&self, client: &str, arguments: &str) -> (Ran, Vec<String>) {
        let target = TempDir::new_in(self.home.path()).unwrap();
        let ran = self
            .command(&format!(
                "{client} install --target {} {arguments}",
                text(target.path())
            ))
            .run();
        let modules = super::files_below(target.path())
            .into_iter()
            .filter(|path| path.extension().is_some_and(|suffix| suffix == "py"));
        let build = |path| {
            Some(
                std::fs::read_to_string(path)
                    .ok()?
                    .strip_prefix("BUILD = ")?
                    .trim()
                    .trim_matches('"')
                    .to_owned(),
            )
        };
        (ran, modules.filter_map(build).collect())
    }

    #[track_caller]
    pub fn install(&self, client: &str, arguments: &str) -> Vec<String> {
        let (ran, builds) = self.try_install(client, arguments);
        ran.ok();
        builds
    }
}
