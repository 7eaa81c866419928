//! Compression and authenticated encryption of one file of a backup.
//!
//! A file is `airfield-backup-1\n`, a 32-byte salt, and its gzipped content under AES-256-GCM. Its key comes from the
//! member's by HKDF-SHA256 over the salt and the file's name, so a file opens under no other name.

use std::io::{Read, Write};

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce};
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use aws_lc_rs::hmac;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

const MAGIC: &[u8] = b"airfield-backup-1\n";
const SALT_LEN: usize = 32;
const MIN_KEY_LEN: usize = 32;

/// The first key seals. The others still open what they sealed.
#[derive(Clone)]
pub struct Keys(Vec<String>);

impl Keys {
    /// One key a line.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let keys: Vec<_> = text.split_whitespace().map(str::to_owned).collect();
        if keys.is_empty() || keys.iter().any(|key| key.len() < MIN_KEY_LEN) {
            return Err("each line of key must be at least 32 random characters, as from `openssl rand -base64 32`");
        }
        Ok(Self(keys))
    }

    /// One for each key, in their order.
    pub fn fingerprints(&self, salt: &[u8]) -> impl Iterator<Item = String> {
        let keys = self.0.iter().map(|key| hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()));
        keys.map(|key| hex::encode(&hmac::sign(&key, salt).as_ref()[..8]))
    }

    pub fn seal(&self, name: &str, content: &[u8]) -> Option<Vec<u8>> {
        let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
        packer.write_all(content).ok()?;
        let (mut body, salt) = (packer.finish().ok()?, rand::random::<[u8; SALT_LEN]>());
        file_key(self.0.first()?, &salt, name)?.seal_in_place_append_tag(nonce(), Aad::from(MAGIC), &mut body).ok()?;
        Some([MAGIC, &salt, &body].concat())
    }

    pub fn open(&self, name: &str, file: &[u8]) -> Option<Vec<u8>> {
        let (salt, body) = file.strip_prefix(MAGIC)?.split_at_checked(SALT_LEN)?;
        self.0.iter().find_map(|key| {
            let (mut body, mut content) = (body.to_vec(), Vec::new());
            let packed = file_key(key, salt, name)?.open_in_place(nonce(), Aad::from(MAGIC), &mut body).ok()?;
            GzDecoder::new(&*packed).read_to_end(&mut content).ok()?;
            Some(content)
        })
    }
}

fn file_key(key: &str, salt: &[u8], name: &str) -> Option<LessSafeKey> {
    let (secret, info) = (Salt::new(HKDF_SHA256, salt).extract(key.as_bytes()), [name.as_bytes()]);
    Some(LessSafeKey::new(secret.expand(&info, &AES_256_GCM).ok()?.into()))
}

/// No file key is used twice.
fn nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; NONCE_LEN])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_opens_only_whole_under_its_name_and_key() {
        let (old, new) = ("o".repeat(32), "n".repeat(32));
        let keys = Keys::parse(&format!("{old}\r\n")).unwrap();
        let file = keys.seal("a", b"content").unwrap();
        assert_eq!(Keys::parse(&format!("{new}\n{old}")).unwrap().open("a", &file).unwrap(), b"content");
        assert_eq!(Keys::parse(&new).unwrap().open("a", &file), None);
        assert_eq!(keys.open("b", &file), None);
        for index in 0..file.len() {
            let mut flipped = file.clone();
            flipped[index] ^= 1;
            assert_eq!((keys.open("a", &flipped), keys.open("a", &file[..index])), (None, None));
        }
        assert!(Keys::parse("short").is_err() && Keys::parse("").is_err());
    }
}
