//! `wheelyard serve`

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
    // Each connection is an open file, and the usual soft limit is 1,024.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: most,
            maximum: most,
        },
    );
    // With a handler, a write past a quota on file size fails instead of killing the server.
    let _file_too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let mut stop =
        async move || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };

    let supplied_token = variable("WHEELYARD_ADMIN_TOKEN");
    let app = tokio::select! {
        app = App::open(config, supplied_token.as_deref()) => Arc::new(app?),
        () = stop() => return Ok(()),
    };
    let (server, config) = (Server::bind(&app.config)?, &app.config);
    let (address, is_tls) = (server.address()?, config.tls_cert.is_some());
    let url = data_folder::announce(&config.locations.data, address, is_tls)
        .context("Cannot write to the data folder")?;
    let jobs = app.start_jobs().await?;
    unknown_variables
        .iter()
        .for_each(|name| tracing::warn!(name, "this variable is no setting, and is ignored"));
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

fn start_log(config: &Config) {
    let filter = EnvFilter::new(
        variable("WHEELYARD_LOG").map_or("wheelyard=info".to_owned(), |level| {
            format!("wheelyard={level}")
        }),
    );
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    match config.logs_json() {
        true => log.json().flatten_event(true).init(),
        false => log
            .with_ansi(std::io::IsTerminal::is_terminal(&std::io::stderr()))
            .init(),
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
         TWINE_USERNAME=__token__ TWINE_PASSWORD=$WHEELYARD_TOKEN twine upload --repository-url {url}/main/ dist/*\n  \
         pip install --index-url {scheme}://__token__:$WHEELYARD_TOKEN@{address}/main/simple/ PACKAGE\n  \
         wheelyard token create ci --role publish\n\n"
    )
}
