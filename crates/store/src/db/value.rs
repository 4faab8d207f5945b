//! Values on their way into a statement and out of a row.

use std::fmt::Display;
use std::str::FromStr;

use model::access::actor::Actor;
use model::hash::Sha256;
use model::object_key::ObjectKey;
use model::refusal::{Refusal, Result};
use model::time::Moment;

/// The only column types in use: both databases treat them alike.
#[derive(Clone)]
pub enum Value {
    Int(Option<i64>),
    Text(Option<String>),
    Bytes(Vec<u8>),
}

macro_rules! values {
    ($($type:ty => |$value:ident| $made:expr),* $(,)?) => {$(
        impl From<$type> for Value {
            fn from($value: $type) -> Self {
                $made
            }
        }
    )*};
}

values! {
    i64 => |number| Self::Int(Some(number)),
    Option<i64> => |number| Self::Int(number),
    u64 => |number| Self::Int(number.try_into().ok()),
    usize => |number| Self::Int(number.try_into().ok()),
    bool => |flag| Self::Int(Some(flag.into())),
    Moment => |moment| Self::Int(Some(moment.0)),
    Option<Moment> => |moment| Self::Int(moment.map(|moment| moment.0)),
    // PostgreSQL takes no NUL in text.
    Option<&str> => |text| Self::Text(text.map(|text| text.replace('\0', "\u{fffd}"))),
    &str => |text| Some(text).into(),
    &String => |text| text.as_str().into(),
    String => |text| text.as_str().into(),
    Sha256 => |hash| Self::Text(Some(hash.to_string())),
    &ObjectKey => |key| Self::Text(Some(key.to_string())),
    &Actor => |actor| actor.to_string().into(),
    &[u8] => |bytes| Self::Bytes(bytes.to_vec()),
}

pub fn to_json(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Refusal::internal)
}

pub fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(Refusal::internal)
}

/// What the database holds was checked on its way in, so a failure here is not the client's.
pub fn parsed<T: FromStr<Err: Display>>(text: &str) -> Result<T> {
    text.parse()
        .map_err(|error| Refusal::internal(format!("a stored value cannot be read: {error}")))
}

/// `$first, $first + 1, ...`, `count` of them.
pub fn placeholders(first: usize, count: usize) -> String {
    (first..first + count)
        .map(|number| format!("${number}"))
        .collect::<Vec<_>>()
        .join(", ")
}

/// Ids are numbers of our own, so they may stand in the text of a statement. The list is never empty.
pub fn id_list(ids: &[i64]) -> String {
    ids.iter().map(|id| format!("{id}, ")).collect::<String>() + "-1"
}
