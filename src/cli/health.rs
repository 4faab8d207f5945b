//! `wheelyard health`, for a container that has no other program.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use client::output::Output;
use store::config::Locations;
use system::{data_folder, outbound};

const ANSWER_WITHIN: Duration = Duration::from_secs(4);

pub async fn run(locations: Locations, out: Output) -> Result<()> {
    let data = &locations.data;
    let url = data_folder::url(data)
        .with_context(|| format!("No server is running in {}. Check --data.", data.display()))?;
    // Its certificate is for its public name, and nothing secret is sent.
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_danger_accept_invalid_certs(true)
        .timeout(ANSWER_WITHIN)
        .build()?;
    let answer = client.get(format!("{url}/ready")).send().await;
    let response = answer.map_err(|error| {
        anyhow::anyhow!(
            "{url} does not answer ({}). See the server's log.",
            outbound::describe(error)
        )
    })?;
    ensure!(
        response.status().is_success(),
        "{}",
        response.text().await?.trim()
    );
    out.done(&json!({ "ready": url }), format!("{url} is ready."))
}
