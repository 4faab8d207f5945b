//! Certificates for a server on loopback.

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};

use super::{Setup, write};

pub fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

/// Writes a new certificate for loopback and its key, and gives the file of the authority that signed it.
pub fn certify(setup: &Setup, authority_name: &str) -> std::path::PathBuf {
    let (mut authority, key) = (CertificateParams::default(), new_key());
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(rcgen::DnType::CommonName, authority_name);
    let authority = rcgen::CertifiedIssuer::self_signed(authority, new_key()).unwrap();
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    write(setup.path("key.pem"), key.serialize_pem());
    write(setup.path("cert.pem"), certificate.pem());
    write(setup.path(authority_name), authority.pem())
}

pub fn with_tls(setup: Setup) -> Setup {
    setup.set("tls-cert", "cert.pem").set("tls-key", "key.pem")
}

pub fn trusting(authority: &std::path::Path) -> reqwest::blocking::Client {
    let certificate = reqwest::Certificate::from_pem(&std::fs::read(authority).unwrap()).unwrap();
    reqwest::blocking::Client::builder()
        .no_proxy()
        .tls_certs_only([certificate])
        .build()
        .unwrap()
}
