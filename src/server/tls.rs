//! The server's certificate, read again when its files change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use model::refusal::{Refusal, Result};
use store::config::Config;
use wheel::packaging::text::read_saved;

const CHECK_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Certificates {
    files: [PathBuf; 2],
    /// What the files held at the start.
    first: [String; 2],
    current: ArcSwap<CertifiedKey>,
}

fn read(files: &[PathBuf; 2]) -> Result<[String; 2], String> {
    let read = |path: &Path, flag| {
        read_saved(path).map_err(|why| format!("{} {why}. Check {flag}.", path.display()))
    };
    Ok([
        read(&files[0], "--tls-cert")?,
        read(&files[1], "--tls-key")?,
    ])
}

fn parse([chain, key]: &[String; 2]) -> Result<CertifiedKey, String> {
    let chain: Option<Vec<_>> = CertificateDer::pem_slice_iter(chain.as_bytes())
        .map(Result::ok)
        .collect();
    let chain = chain
        .filter(|chain| !chain.is_empty())
        .ok_or("--tls-cert holds no certificate. Give a chain in PEM.")?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .map_err(|_| "--tls-key holds no private key. Give one in PEM, with no passphrase.")?;
    CertifiedKey::from_der(chain, key, &default_provider()).map_err(|error| {
        format!("--tls-key is not the key of --tls-cert ({error}). Give a pair, with the server's certificate first.")
    })
}

impl Certificates {
    pub fn load(config: &Config) -> Result<Option<Arc<Self>>> {
        let files = match (&config.tls_cert, &config.tls_key) {
            (Some(certificate), Some(key)) => [certificate.clone(), key.clone()],
            (None, None) => return Ok(None),
            _ => {
                return Err(Refusal::invalid(
                    "TLS needs both --tls-cert and --tls-key. Give the other too.",
                ));
            }
        };
        let first = read(&files).map_err(Refusal::invalid)?;
        let current = ArcSwap::from_pointee(parse(&first).map_err(Refusal::invalid)?);
        Ok(Some(Arc::new(Self {
            files,
            first,
            current,
        })))
    }

    pub fn acceptor(self: &Arc<Self>) -> Result<TlsAcceptor> {
        let builder = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions();
        let mut config = builder
            .map_err(Refusal::internal)?
            .with_no_client_auth()
            .with_cert_resolver(self.clone());
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }

    /// Loads the certificate again whenever its files change. It compares their contents, since renewal tools swap
    /// symlinks and keep times. A pair that is half written changes nothing.
    pub async fn follow_files(&self) {
        let mut last = Ok(self.first.clone());
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            let files = self.files.clone();
            let Ok(now) = tokio::task::spawn_blocking(move || read(&files)).await else {
                continue;
            };
            if now != last {
                match now.clone().and_then(|pair| parse(&pair)) {
                    Ok(certificate) => {
                        self.current.store(Arc::new(certificate));
                        tracing::info!("the TLS certificate was read again");
                    }
                    Err(why) => {
                        tracing::warn!(why, "the TLS files changed, but the old certificate stays")
                    }
                }
                last = now;
            }
        }
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.load_full())
    }
}
