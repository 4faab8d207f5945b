//! Who did something.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

/// As text, which is also how it is stored: `token:ci`, `user:ada`, `publisher:release (acme/kern)`, `drop-folder`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Actor {
    Token(String),
    User(String),
    Publisher(Box<Job>),
    System(System),
    Anonymous,
    /// Stands for any of the others, before those who only pass by a public channel.
    Someone,
    /// Stored text of no kind that this release knows.
    Other(String),
}

/// The CI job that a trusted publisher let in. As text: `release (acme/kern, commit 1a2b3c, run 17)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Job {
    pub publisher: String,
    pub run: Run,
}

/// What an identity token says of its CI run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Run {
    /// The repository, or else the subject of its identity token.
    pub source: Option<String>,
    pub commit: Option<String>,
    pub id: Option<String>,
}

impl Job {
    /// Reads what `Display` has written. None for any other text.
    fn parse(text: &str) -> Option<Self> {
        let (publisher, facts) = text.strip_suffix(')')?.split_once(" (")?;
        let mut facts: Vec<&str> = facts.split(", ").collect();
        let mut take_last = |label: &str| {
            let value = facts.last()?.strip_prefix(label)?.to_owned();
            facts.pop();
            Some(value)
        };
        let id = take_last("run ");
        let commit = take_last("commit ");
        let source = (!facts.is_empty()).then(|| facts.join(", "));
        Some(Self {
            publisher: publisher.to_owned(),
            run: Run { source, commit, id },
        })
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.publisher, self.run)
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let facts = [
            self.source.clone(),
            self.commit
                .as_ref()
                .map(|commit| format!("commit {commit}")),
            self.id.as_ref().map(|id| format!("run {id}")),
        ];
        let facts: Vec<String> = facts.into_iter().flatten().collect();
        f.write_str(&facts.join(", "))
    }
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
        match self {
            Self::Publisher(job) => job.run.commit.as_deref(),
            _ => None,
        }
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
            Some(("publisher", job)) => match Job::parse(job) {
                Some(job) => Self::Publisher(Box::new(job)),
                None => Self::Other(text.to_owned()),
            },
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
            Self::Publisher(job) => write!(f, "publisher:{job}"),
            Self::System(part) => part.fmt(f),
            Self::Anonymous => f.write_str("anonymous"),
            Self::Someone => f.write_str("someone"),
            Self::Other(text) => f.write_str(text),
        }
    }
}

wheel::serde_as_text!(Actor);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_publisher_reads_back_as_it_was_written_with_its_commit() {
        for (text, commit) in [
            (
                "publisher:release (acme/kern, commit 1a2b, run 7)",
                Some("1a2b"),
            ),
            ("publisher:release (commit 1a2b)", Some("1a2b")),
            ("publisher:release (job (a, b), run 7)", None),
            ("publisher:release (never commit secrets)", None),
            ("publisher:release ()", None),
            ("publisher:release", None),
        ] {
            let Ok(actor) = text.parse::<Actor>();
            assert_eq!(actor.to_string(), text);
            assert_eq!(actor.commit(), commit, "{text}");
        }
    }
}
