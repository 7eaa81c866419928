//! Secrets as API servers store them, and rewriting them under another key.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use crypto_secretbox::aead::Aead;
use crypto_secretbox::{KeyInit, XSalsa20Poly1305};

/// Among a control plane's keys. During a rotation, the next one's name ends the same, and sorts later.
pub const ENCRYPTION_KEY: &str = "encryption.key";
const NONCE_LEN: usize = 24;

/// The name and the secret, in base64, of the file [`ENCRYPTION_KEY`]. The first key has no name there.
pub fn split_encryption_key(file: &str) -> (&str, &str) {
    file.split_once(':').unwrap_or(("key1", file))
}

/// By how the values that it encrypts start.
type Key = (Vec<u8>, XSalsa20Poly1305);

fn keys_among(files: &BTreeMap<String, String>) -> impl Iterator<Item = Key> {
    files.iter().filter(|(name, _)| name.ends_with(ENCRYPTION_KEY)).filter_map(|(_, file)| {
        let (name, secret) = split_encryption_key(file);
        let cipher = XSalsa20Poly1305::new_from_slice(&BASE64_STANDARD.decode(secret).ok()?).ok()?;
        Some((format!("k8s:enc:secretbox:v1:{name}:").into_bytes(), cipher))
    })
}

pub struct Rewriter {
    wanted: Option<Key>,
    known: BTreeMap<Vec<u8>, XSalsa20Poly1305>,
}

impl Rewriter {
    /// It writes with the newest of `keys`, which a rotation that is under way will keep.
    pub fn to(keys: &BTreeMap<String, String>) -> Self {
        Self { wanted: keys_among(keys).last(), known: keys_among(keys).collect() }
    }

    pub fn learn(&mut self, keys: &BTreeMap<String, String>) {
        self.known.extend(keys_among(keys));
    }

    /// A value that no known key opens stays as it is.
    pub fn rewrite(&self, value: Vec<u8>) -> Vec<u8> {
        self.rewritten(&value).unwrap_or(value)
    }

    fn rewritten(&self, value: &[u8]) -> Option<Vec<u8>> {
        let (start, cipher) = self.wanted.as_ref().filter(|(start, _)| !value.starts_with(start))?;
        let plain = self.known.iter().find_map(|(start, cipher)| {
            let (nonce, sealed) = value.strip_prefix(&start[..])?.split_first_chunk::<NONCE_LEN>()?;
            cipher.decrypt(nonce.into(), sealed).ok()
        })?;
        let nonce = rand::random::<[u8; NONCE_LEN]>();
        Some([start, &nonce[..], &cipher.encrypt(&nonce.into(), &*plain).ok()?].concat())
    }
}
