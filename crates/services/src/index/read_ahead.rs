//! Fetching and reading an upstream's wheel before it is downloaded, so that a view with GPUs knows its verdict sooner.

use std::sync::Arc;

use model::refusal::Result;
use model::release::candidate::Candidate;
use wheel::packaging::name::ProjectName;

use super::Index;
use super::reading::Reading;
use crate::upstream::{Purpose, Request};

/// A project's turn, which ends when this is dropped.
struct Turn {
    index: Arc<Index>,
    project: ProjectName,
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.index.read_turns.give_back(&self.project);
    }
}

impl Index {
    /// Starts to fetch and read an upstream's wheel, if the view has GPUs and the bounds allow it. Nobody waits for that.
    pub(super) fn read_ahead(self: &Arc<Self>, reading: &Reading, wheel: &Candidate) {
        if reading.scope.gpus.is_empty() || !self.read_turns.take(wheel) {
            return;
        }
        let turn = Turn {
            index: self.clone(),
            project: wheel.filename.project.clone(),
        };
        let reading = reading.clone();
        let link = wheel.link.clone();
        tokio::spawn(async move {
            let read = turn
                .index
                .fetch_to_read(&reading, &link.key(), &link.filename)
                .await;
            if let Err(error) = read {
                tracing::debug!(file = link.filename, %error, "a wheel could not be read ahead");
            }
        });
    }

    async fn fetch_to_read(&self, reading: &Reading, key: &str, name: &str) -> Result<()> {
        let file = self.find_allowed(reading, key, name).await?;
        if file.was_fetched() {
            return Ok(());
        }
        let request = Request {
            is_awaited: true,
            ..Request::new(&reading.channel, reading.client(), Purpose::ReadAhead)
        };
        self.upstreams.store_whole(file, request).await
    }
}
