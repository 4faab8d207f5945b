//! A double click sends a form twice, and the browser shows only the second answer. That must have the secret too.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use model::hash::Sha256;
use model::random;
use model::refusal::Refusal;

use super::form::{Checked, Field};
use super::parts::snippets::Snippet;
use super::visit::{Fields, Visit};

/// The field that tells one showing of a form from another.
pub const NONCE: &str = "once";
const REMEMBERED_FOR: Duration = Duration::from_secs(10);
const MOST_REMEMBERED: usize = 256;

pub fn nonce() -> Field {
    Field::hidden(NONCE, &random::hex(8))
}

/// What was done, and any secret that is shown this once.
pub type Outcome = Checked<(String, Vec<Snippet>)>;

static RECENT: LazyLock<Mutex<HashMap<Sha256, Shared<BoxFuture<'static, Outcome>>>>> =
    LazyLock::new(Mutex::default);

/// Runs `work` to its end even if the browser leaves, unless this very form has just been sent.
pub async fn once(visit: &Visit, form: &Fields, work: BoxFuture<'static, Outcome>) -> Outcome {
    let credential = visit.caller.identity()?.fingerprint;
    let key = Sha256::of(format!("{credential:?} {} {:?}", visit.here, form.0));
    let outcome = {
        let mut recent = RECENT.lock();
        let has_no_room = recent.len() >= MOST_REMEMBERED && !recent.contains_key(&key);
        if form.given(NONCE).is_none() || has_no_room {
            work
        } else {
            let begin = || {
                tokio::spawn(
                    tokio::time::sleep(REMEMBERED_FOR)
                        .map(move |()| drop(RECENT.lock().remove(&key))),
                );
                tokio::spawn(work)
                    .map(|joined| joined.map_err(Refusal::from)?)
                    .boxed()
                    .shared()
            };
            recent.entry(key).or_insert_with(begin).clone().boxed()
        }
    };
    outcome.await
}
