//! Certificate authorities, leaf certificates, signing keys and kubeconfigs. Nothing here does I/O.
//!
//! New keys are ECDSA P-256. Loaded ones may also be RSA, P-384, P-521 or Ed25519, as PKCS#8, PKCS#1 or SEC1.

mod authority;
mod certificate;
mod client;
mod key;
mod kubeconfig;
mod request;
mod sign;

pub use authority::{Authority, Identity, Leaf};
pub use certificate::{Certificate, to_pem};
pub use client::{client, client_certificate, client_config};
pub use key::SigningKey;
pub use kubeconfig::{kubeconfig, single_context};
pub use request::Request;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no PEM certificate found")]
    NoCertificate,
    #[error("the certificate cannot be parsed")]
    BadCertificate,
    #[error("no unencrypted PEM private key found")]
    NoKey,
    #[error("the private key cannot be used; it must be RSA of 2048 bits or more, or ECDSA")]
    BadKey,
    #[error("the certificate is not a CA's")]
    NotAuthority,
    #[error("the CA's keyUsage lacks keyCertSign")]
    MayNotSign,
    #[error("the CA is not valid before {0}")]
    NotYetValid(jiff::Timestamp),
    #[error("the certificate for {leaf} would be refused: {cause}")]
    Unverified { leaf: String, cause: String },
    #[error("the private key does not belong to the certificate")]
    KeyMismatch,
    #[error("the CA expired at {0}")]
    Expired(jiff::Timestamp),
    #[error("{0:?} is neither an IP address nor a DNS name")]
    BadName(String),
    #[error("cannot sign")]
    Sign(#[from] rcgen::Error),
}
