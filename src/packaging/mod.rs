//! Python packaging formats. Nothing here touches the network or the database.

pub mod archive;
pub mod filename;
pub mod metadata;
pub mod name;
pub mod tags;
pub mod text;
pub mod variant;
pub mod version;
