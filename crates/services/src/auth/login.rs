//! What a request offers as its credential.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;

/// A user name, which a token makes no use of, and a secret.
pub struct Login {
    pub user: String,
    pub secret: String,
}

impl Login {
    /// Reads an `Authorization` header. pip and twine send Latin-1 where browsers and uv send UTF-8, and the crates
    /// for typed headers refuse the first.
    pub(super) fn from_header(header: &[u8]) -> Option<Self> {
        let (scheme, value) = str::from_utf8(header).ok()?.trim().split_once(' ')?;
        if scheme.eq_ignore_ascii_case("bearer") {
            return Some(Self {
                user: String::new(),
                secret: value.trim().to_owned(),
            });
        }
        if !scheme.eq_ignore_ascii_case("basic") {
            return None;
        }
        let bytes = STANDARD_PAD_INDIFFERENT.decode(value.trim()).ok()?;
        let (user, secret) = bytes.split_at(bytes.iter().position(|byte| *byte == b':')?);
        let text = |bytes| str::from_utf8(bytes).map_or_else(|_| latin1(bytes), str::to_owned);
        Some(Self {
            user: text(user),
            secret: text(&secret[1..]),
        })
    }
}

pub(super) fn latin1(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}
