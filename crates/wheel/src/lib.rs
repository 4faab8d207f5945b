//! What is in a wheel or an sdist: its name, its archive, its metadata and its binaries.

mod as_text;
pub mod native;
pub mod packaging;
