//! The rules of the index as pure functions, and the types that the API speaks.

pub mod access;
pub mod activity;
pub mod actor;
pub mod advice;
pub mod advisory;
pub mod api;
pub mod binaries;
pub mod block;
pub mod candidate;
pub mod channel;
pub mod channel_warnings;
pub mod channels;
pub mod choice;
pub mod claim;
pub mod conflict;
pub mod diff;
pub mod entry;
pub mod event;
pub mod expect;
pub mod gate;
pub mod glob;
pub mod gpu_gate;
pub mod hash;
pub mod hook;
pub mod link;
pub mod login_code;
pub mod matrix;
pub mod not_kept;
pub mod object_key;
pub mod past;
pub mod plan;
pub mod policy;
pub mod promotion;
pub mod reach;
pub mod reason;
pub mod refusal;
pub mod retention;
pub mod rollback;
pub mod secret;
pub mod selector;
pub mod setup;
pub mod since;
pub mod supply;
pub mod time;
pub mod torch;
pub mod undo;
pub mod upstream;
pub mod view;
pub mod view_words;
pub mod when;

/// Makes a type that has `FromStr` and `Display` a string in JSON.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl utoipa::ToSchema for $type {}

        impl utoipa::PartialSchema for $type {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                String::schema()
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
use serde_as_text;
