//! HTTPS clients from PEM texts.

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::{Client, Config};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// A client for `url` that trusts only `ca`. `identity` is a certificate and its key in one PEM text.
pub fn client(url: &str, ca: &str, identity: Option<&str>) -> kube::Result<Client> {
    Client::try_from(client_config(url, ca, identity)?)
}

pub fn client_config(url: &str, ca: &str, identity: Option<&str>) -> kube::Result<Config> {
    let mut config =
        Config::new(url.parse().map_err(|error: http::uri::InvalidUri| kube::Error::HttpError(error.into()))?);
    config.root_cert = Some(CertificateDer::pem_slice_iter(ca.as_bytes()).flatten().map(|der| der.to_vec()).collect());
    config.default_retry = false;
    if let Some(identity) = identity.map(|pem| BASE64_STANDARD.encode(pem)) {
        config.auth_info.client_key_data = Some(identity.clone().into());
        config.auth_info.client_certificate_data = Some(identity);
    }
    Ok(config)
}
