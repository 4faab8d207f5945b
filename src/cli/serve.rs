//! `wheelyard serve`

use std::io::IsTerminal;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use client::output;
use services::app::App;
use store::config::Config;
use system::data_folder;
use system::data_folder::ADMIN_TOKEN_FILE;
use system::environment::variable;

use crate::server::Server;

pub async fn run(config: Config, unknown_variables: Vec<String>) -> Result<()> {
    start_log(&config);
    raise_open_file_limit();
    // With a handler, a write past a quota on file size fails instead of killing the server.
    let _file_too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut stop =
        async move || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };

    let supplied_token = variable("WHEELYARD_ADMIN_TOKEN");
    let app = tokio::select! {
        app = App::open(config, supplied_token.as_deref()) => Arc::new(app?),
        () = stop() => return Ok(()),
    };
    let server = Server::bind(&app.config)?;
    let config = &app.config;
    let address = server.address()?;
    let is_tls = config.tls_cert.is_some();
    let url = data_folder::announce(&config.locations.data, address, is_tls)
        .context("Cannot write to the data folder")?;
    let jobs = app.start_jobs().await?;
    for name in &unknown_variables {
        tracing::warn!(name, "this variable is no setting, and is ignored");
    }
    if !is_tls && !address.ip().is_loopback() {
        tracing::warn!(%address, "listening beyond loopback without TLS: give --tls-cert and --tls-key, or put a TLS proxy in front");
    }
    tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), storage = app.store.blobs.describe(), "listening");
    output::print(&banner(config, &url, supplied_token.is_some()));

    let transfers = server.run(app.clone(), stop()).await?;
    tracing::info!("stopping");
    tokio::select! {
        () = transfers.wait() => {}
        () = tokio::time::sleep(config.times.shutdown_timeout) => tracing::warn!(cut = transfers.len(), "shutdown-timeout is over"),
        () = stop() => {}
    }
    jobs.shutdown().await;
    let _ = tokio::time::timeout(std::time::Duration::from_secs(5), app.close()).await;
    Ok(())
}

/// Allows as many open files as the hard limit does. Each connection is one, and the usual soft limit is 1,024.
fn raise_open_file_limit() {
    let most = getrlimit(Resource::Nofile).maximum;
    let limit = Rlimit {
        current: most,
        maximum: most,
    };
    let _ = setrlimit(Resource::Nofile, limit);
}

fn start_log(config: &Config) {
    let level = variable("WHEELYARD_LOG").unwrap_or_else(|| "info".to_owned());
    let filter = EnvFilter::new(format!("wheelyard={level}"));
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    if config.logs_json() {
        log.json().flatten_event(true).init();
    } else {
        log.with_ansi(std::io::stderr().is_terminal()).init();
    }
}

fn banner(config: &Config, local_url: &str, is_token_supplied: bool) -> String {
    let url = config
        .public_url
        .as_ref()
        .map_or(local_url, |url| url.as_str());
    let (scheme, address) = url.split_once("://").unwrap_or_default();
    let file = config.locations.data.join(ADMIN_TOKEN_FILE);
    let token = match std::path::absolute(&file) {
        Ok(file) if !is_token_supplied && file.exists() => {
            format!(
                "\"$(cat '{}')\"",
                file.to_string_lossy().replace('\'', r"'\''")
            )
        }
        _ if is_token_supplied => "\"$WHEELYARD_ADMIN_TOKEN\"".to_owned(),
        _ => "TOKEN  # one of yours, or make one with 'wheelyard reset-admin-token'".to_owned(),
    };
    format!(
        "Wheelyard is serving at {url}\n\nIn another terminal:\n\n  \
         export WHEELYARD_URL={url} WHEELYARD_TOKEN={token}\n  \
         wheelyard publish dist/\n  \
         READ=$(wheelyard token create installs --role read)\n  \
         pip install --index-url {scheme}://__token__:$READ@{address}/main/simple/ PACKAGE\n\n\
         The first token is the admin's. Give installers and CI jobs tokens of their own.\n\n"
    )
}
