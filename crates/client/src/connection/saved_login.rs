//! The tokens that `wheelyard login` has saved, in a file that only its owner can read.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};

use model::api::CreatedToken;
use system::environment::variable;
use system::files::{create_private_folder, write_durably};
use wheel::packaging::text::read_saved;

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedLogin {
    /// Without a last slash. The token is sent nowhere else.
    pub url: String,
    pub name: String,
    pub token: String,
    pub ca_file: Option<PathBuf>,
}

/// The latest login comes last.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedLogins {
    #[serde(default)]
    login: Vec<SavedLogin>,
}

fn folder() -> Option<PathBuf> {
    let in_home = || Some(PathBuf::from(variable("HOME")?).join(".config"));
    Some(
        variable("XDG_CONFIG_HOME")
            .map(PathBuf::from)
            .or_else(in_home)?
            .join("wheelyard"),
    )
}

pub fn path() -> Result<PathBuf> {
    Ok(folder()
        .context("There is no home folder to save a login in. Set HOME or XDG_CONFIG_HOME.")?
        .join("logins.toml"))
}

impl SavedLogins {
    pub fn read() -> Result<Self> {
        let Some(path) = path().ok().filter(|path| path.exists()) else {
            return Ok(Self::default());
        };
        // The parser's message would quote a token.
        let parsed = read_saved(&path)
            .and_then(|text| toml::from_str(&text).map_err(|_| "is damaged".to_owned()));
        parsed.map_err(|why| {
            anyhow!(
                "{} {why}. Remove it, and run 'wheelyard login' again.",
                path.display()
            )
        })
    }

    /// The login for the server at `url`, or without a URL the latest login.
    pub fn find(&self, url: Option<&str>) -> Option<SavedLogin> {
        self.login
            .iter()
            .rfind(|login| url.is_none_or(|url| login.url == url))
            .cloned()
    }

    /// Keeps a login working when it is its token that was rotated.
    pub fn replace_token(url: &str, rotated: &CreatedToken) -> Result<()> {
        let saved = Self::read().unwrap_or_default().find(Some(url));
        let Some(mut login) = saved.filter(|login| login.name == rotated.info.name) else {
            return Ok(());
        };
        login.token = rotated.token.clone();
        Self::save(url, Some(login))
    }

    /// Replaces the login for a server. With None, the server is forgotten.
    pub fn save(url: &str, login: Option<SavedLogin>) -> Result<()> {
        let mut all = Self::read()?;
        let path = path()?;
        all.login.retain(|other| other.url != url);
        all.login.extend(login);
        let text = toml::to_string(&all)?;
        let written = path
            .parent()
            .map_or(Ok(()), create_private_folder)
            .and_then(|()| write_durably(&path, text.as_bytes()));
        written.with_context(|| format!("Cannot write {}", path.display()))
    }
}
