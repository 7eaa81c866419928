//! The CAs that client certificates are checked against.

use std::sync::Arc;

use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;

use super::pem::{provider, roots};

/// A set of CAs for client certificates.
#[derive(Clone)]
pub struct Trust(pub Arc<dyn ClientCertVerifier>);

impl Trust {
    /// None if `pem` holds no certificate.
    pub fn new(pem: &str) -> Option<Self> {
        WebPkiClientVerifier::builder_with_provider(roots(pem), provider()).build().ok().map(Self)
    }
}
