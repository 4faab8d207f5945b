//! The face for installers and publishers: the Simple API, downloads, uploads and trusted publishing.

mod advice;
mod download;
mod form;
mod oidc;
mod pages;
mod read;
mod upload;

pub use advice::refuse;
pub use oidc::router;
pub use read::{Read, redirect};
pub use upload::upload;
