//! Which credential a command sends.

use std::path::Path;

use anyhow::{Result, bail};
use url::Url;

use system::data_folder;
use system::environment::variable;

use super::identity::CiIdentity;
use super::saved_login::SavedLogin;

pub enum Credential {
    None,
    Token(String),
    /// The token that `wheelyard login` has saved.
    Saved(String),
    Password {
        user: String,
        password: String,
    },
    /// The admin token of a server on this machine.
    Admin(String),
    Ci(CiIdentity),
}

impl Credential {
    /// Chooses the first credential that there is for the server at `base`. `local_data` is that server's data
    /// folder, if it runs on this machine.
    pub fn choose(
        base: &str,
        saved: Option<&SavedLogin>,
        local_data: Option<&Path>,
    ) -> Result<Self> {
        // A password in the URL is sent with each request as it is.
        if Url::parse(base)?.password().is_some() {
            return Ok(Self::None);
        }
        if let Some(token) = variable("WHEELYARD_TOKEN") {
            return Ok(Self::Token(token));
        }
        let may_use_stored = may_use_stored_tokens();
        if may_use_stored && let Some(login) = saved {
            return Ok(Self::Saved(login.token.clone()));
        }
        if may_use_stored && let Some(token) = local_data.and_then(admin_token) {
            return Ok(Self::Admin(token));
        }
        if let Some(identity) = CiIdentity::find() {
            return Ok(Self::Ci(identity));
        }
        if may_use_stored && let Some(data) = local_data {
            bail!(
                "{} has no admin token that this user may read. Set WHEELYARD_TOKEN, or run 'wheelyard reset-admin-token'.",
                data.display()
            );
        }
        Ok(Self::None)
    }

    /// What to tell the user when the server answers this credential with 401.
    pub fn advice_if_refused(&self) -> &'static str {
        match self {
            Self::None => {
                "This needs a valid token. Set WHEELYARD_TOKEN, or run 'wheelyard login'."
            }
            Self::Saved(_) => {
                "Your login has ended, or you have no rights left. Run 'wheelyard login' again."
            }
            Self::Password { .. } => "The user or the password is wrong. Try again.",
            Self::Admin(_) => {
                "This machine's admin token has ended. Set WHEELYARD_TOKEN, or run 'wheelyard reset-admin-token'."
            }
            Self::Token(_) | Self::Ci(_) => {
                "The token is wrong, expired or revoked. Set WHEELYARD_TOKEN to a valid one."
            }
        }
    }
}

/// Whether a saved login or the admin token may be used, which is only while `WHEELYARD_TOKEN` is unset. A job whose
/// secret is missing has the variable, empty, and must not run as someone else.
pub fn may_use_stored_tokens() -> bool {
    std::env::var_os("WHEELYARD_TOKEN").is_none()
}

fn admin_token(data: &Path) -> Option<String> {
    data_folder::admin_token(data).or_else(|| variable("WHEELYARD_ADMIN_TOKEN"))
}
