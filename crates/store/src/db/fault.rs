//! What a failed statement means for the client.

use model::refusal::{Cause, Refusal};

enum Fault {
    Full,
    Busy,
    Down,
    Damaged,
    Other,
}

fn classify(error: &sqlx::Error) -> Fault {
    let error = match error {
        sqlx::Error::Database(error) => error,
        sqlx::Error::Io(_)
        | sqlx::Error::Tls(_)
        | sqlx::Error::Protocol(_)
        | sqlx::Error::PoolTimedOut
        | sqlx::Error::PoolClosed => return Fault::Down,
        _ => return Fault::Other,
    };
    let code = error.code().unwrap_or_default();
    if error
        .try_downcast_ref::<sqlx::sqlite::SqliteError>()
        .is_some()
    {
        // The low byte is the kind.
        return match code.parse::<u32>().unwrap_or_default() & 0xff {
            5 | 6 => Fault::Busy,
            10 | 14 => Fault::Down,
            11 | 26 => Fault::Damaged,
            13 => Fault::Full,
            _ => Fault::Other,
        };
    }
    match (&*code, code.get(..2).unwrap_or_default()) {
        ("53100", _) => Fault::Full,
        ("55P03" | "57014", _) | (_, "40") => Fault::Busy,
        ("XX001" | "XX002", _) => Fault::Damaged,
        (_, "08" | "25" | "28" | "3D" | "53" | "55" | "57" | "58") => Fault::Down,
        _ => Fault::Other,
    }
}

pub fn refusal(error: sqlx::Error) -> Refusal {
    tracing::debug!(%error, "a query failed");
    match classify(&error) {
        Fault::Full => std::io::Error::from(std::io::ErrorKind::StorageFull).into(),
        Fault::Busy => busy(),
        Fault::Down => unavailable(),
        Fault::Damaged => damaged(&error.to_string()),
        Fault::Other => Refusal::internal(error),
    }
}

/// For the operator who is starting the server or a command. No error shows the URL, which may hold a password.
pub fn cannot_open(error: sqlx::Error) -> Refusal {
    match classify(&error) {
        Fault::Damaged => damaged(&error.to_string()),
        _ => Refusal::invalid(format!(
            "Cannot open the database ({error}). Check --database, and that it is running."
        )),
    }
}

pub fn damaged(how: &str) -> Refusal {
    let how = how.trim_start_matches("error returned from database: ");
    let advice =
        "Bring back a backup with 'wheelyard restore', into a new data folder or database.";
    Refusal::new(
        Cause::Unavailable,
        format!("The database is damaged: {how}. {advice}"),
    )
}

pub fn busy() -> Refusal {
    Refusal::busy("other work in its database")
}

pub fn unavailable() -> Refusal {
    Refusal::new(
        Cause::Unavailable,
        "The database does not answer. Try again in a moment.",
    )
}
