//! Private keys.

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rcgen::KeyPair;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use super::Error;

/// A key pair that signs service-account tokens, as PEM.
#[derive(Clone)]
pub struct SigningKey {
    pub private: String,
    pub public: String,
}

impl SigningKey {
    pub fn generate() -> Result<Self, Error> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        Ok(Self { private: key.serialize_pem(), public: key.public_key_pem() })
    }

    pub fn load(private: &str) -> Result<Self, Error> {
        Ok(Self { private: private.to_owned(), public: parse(private)?.public_key_pem() })
    }

    /// The `kid` of the tokens that Kubernetes signs with it.
    pub fn id(&self) -> String {
        let der = pem::parse(&self.public).map(pem::Pem::into_contents).unwrap_or_default();
        BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, &der))
    }
}

/// The first private key in `pem`. Other blocks, such as `EC PARAMETERS`, are skipped.
pub(super) fn parse(pem: &str) -> Result<KeyPair, Error> {
    let der = PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| Error::NoKey)?;
    KeyPair::try_from(&der).map_err(|_| Error::BadKey)
}
