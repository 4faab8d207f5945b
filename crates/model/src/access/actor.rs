//! Who did something.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

/// As text, which is also how it is stored: `token:ci`, `user:ada`, `publisher:release (acme/kern)`, `drop-folder`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Actor {
    Token(String),
    User(String),
    /// A trusted publisher's name, and then its CI run in brackets.
    Publisher(String),
    System(System),
    Anonymous,
    /// Stands for any of the others, before those who only pass by a public channel.
    Someone,
    /// Stored text of no kind that this release knows.
    Other(String),
}

/// A part of the server, or a command that works on the data itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum System {
    Server,
    DropFolder,
    WatchedFolder,
    Retention,
    Verify,
    ResetAdminToken,
}

impl Actor {
    /// The commit that a trusted publisher's job ran on.
    pub fn commit(&self) -> Option<&str> {
        let Self::Publisher(text) = self else {
            return None;
        };
        text.rsplit_once("commit ")?.1.split([',', ')']).next()
    }

    pub fn is_watched_folder(&self) -> bool {
        *self == Self::System(System::WatchedFolder)
    }
}

impl From<System> for Actor {
    fn from(part: System) -> Self {
        Self::System(part)
    }
}

impl FromStr for Actor {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(match text.split_once(':') {
            Some(("token", name)) => Self::Token(name.to_owned()),
            Some(("user", name)) => Self::User(name.to_owned()),
            Some(("publisher", name)) => Self::Publisher(name.to_owned()),
            _ if text == "anonymous" => Self::Anonymous,
            _ if text == "someone" => Self::Someone,
            _ => text
                .parse()
                .map_or_else(|_| Self::Other(text.to_owned()), Self::System),
        })
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Token(name) => write!(f, "token:{name}"),
            Self::User(name) => write!(f, "user:{name}"),
            Self::Publisher(name) => write!(f, "publisher:{name}"),
            Self::System(part) => part.fmt(f),
            Self::Anonymous => f.write_str("anonymous"),
            Self::Someone => f.write_str("someone"),
            Self::Other(text) => f.write_str(text),
        }
    }
}

wheel::serde_as_text!(Actor);
