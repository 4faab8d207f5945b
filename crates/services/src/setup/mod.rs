//! Changing the server's set-up: one channel's settings, or all of it from a file. Both say what follows from a change.

mod apply;
mod channel;

use std::sync::Arc;

use store::db::Db;

use crate::auth::Auth;
use crate::catalog::Catalog;
use crate::upstream::Upstreams;

pub use channel::{Agreement, Saved};

pub struct Settings {
    pub db: Arc<Db>,
    pub auth: Arc<Auth>,
    pub catalog: Arc<Catalog>,
    pub upstreams: Arc<Upstreams>,
}
