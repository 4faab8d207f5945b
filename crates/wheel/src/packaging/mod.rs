//! Python packaging formats. Nothing here touches the network or the database.

pub mod archive;
pub mod filename;
pub mod metadata;
pub mod name;
pub mod relabel;
pub mod requirement;
pub mod tags;
pub mod text;
pub mod variant;
pub mod variants_json;
pub mod version;

/// Goes up whenever a filename comes to mean something else. The database then derives its variants again.
pub const FILENAME_PARSER_VERSION: i64 = 3;
