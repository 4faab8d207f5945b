//! Why an upstream gave nothing usable.

use http::StatusCode;

use model::refusal::{Cause, Refusal};
use system::outbound;
use wheel::packaging::text::human_bytes;

#[derive(Clone)]
pub struct Fault {
    pub why: String,
    /// What to do about it. None where waiting may help.
    cure: Option<String>,
    /// Whether it was this server that had no room for the answer.
    pub is_own: bool,
}

impl Fault {
    pub fn too_large(what: &str, bytes: u64, setting: &'static str) -> Self {
        let cure = Some(format!("Raise {setting} to allow that"));
        Self {
            cure,
            ..format!("{what} is over {}", human_bytes(bytes)).into()
        }
    }

    pub fn answered(status: StatusCode) -> Self {
        let cure = match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                Some("Check its user and password, or try again later")
            }
            StatusCode::NOT_FOUND => Some("Check its URL, or try again later"),
            _ => None,
        };
        Self {
            cure: cure.map(str::to_owned),
            ..format!("it answered {}", status.as_u16()).into()
        }
    }

    pub fn own_overload() -> Self {
        Self {
            is_own: true,
            .."this server is too busy to read it".into()
        }
    }

    /// Logs the fault, and gives the refusal for a client. `upstream` is without secrets.
    pub fn of(&self, upstream: &str) -> Refusal {
        if self.is_own {
            return Refusal::busy("other large pages");
        }
        let why = &self.why;
        let cure = self.cure.as_deref();
        tracing::warn!(%upstream, why, cure, "an upstream failed");
        let cure = cure.unwrap_or("Try again later");
        Refusal::new(
            Cause::UpstreamFailed,
            format!("The upstream {upstream} failed ({why}), and this is not cached. {cure}."),
        )
    }
}

impl From<String> for Fault {
    fn from(why: String) -> Self {
        Self {
            why,
            cure: None,
            is_own: false,
        }
    }
}

impl From<&str> for Fault {
    fn from(why: &str) -> Self {
        why.to_owned().into()
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() && !error.is_connect() {
            return "it was silent for the body-timeout".into();
        }
        outbound::describe(error).into()
    }
}
