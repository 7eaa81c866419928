//! The CAs of the server's own certificate: which there should be, and which of them signs.
//!
//! A CA gets its successor when two thirds of its life are over. The hub trusts all that have not expired, and the
//! successor signs only once it has been trusted for a while, so a rotation fails no request.

use std::collections::BTreeMap;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use jiff::Timestamp;
use k8s_openapi::ByteString;

use crate::pki::{self, Authority};

pub type SecretData = BTreeMap<String, ByteString>;

/// Oldest first.
pub struct Authorities(Vec<Authority>);

impl Authorities {
    /// Every whole, unexpired CA in any of `sources`.
    pub fn gather(sources: &[&SecretData], now: Timestamp) -> Self {
        let text = |data: &SecretData, key: &str| String::from_utf8(data.get(key)?.0.clone()).ok();
        let load = |data: &SecretData, key: &str| {
            Authority::load(&text(data, key)?, &text(data, &format!("{}.key", key.strip_suffix(".crt")?))?).ok()
        };
        let mut all: Vec<_> = sources.iter().flat_map(|data| data.keys().filter_map(|key| load(data, key))).collect();
        all.retain(|ca| now < ca.certificate().not_after);
        all.sort_by_key(|ca| (ca.certificate().not_before, ca.cert_pem().to_owned()));
        all.dedup_by(|one, other| one.cert_pem() == other.cert_pem());
        Self(all)
    }

    /// Adds a CA if all are due for renewal, or there is none.
    pub fn renew(&mut self, lifetime: Duration, now: Timestamp) -> Result<(), pki::Error> {
        if self.0.iter().all(|ca| ca.certificate().renew_at() <= now) {
            self.0.push(Authority::generate_for(&format!("airfield-server-ca@{}", now.as_second()), lifetime)?);
        }
        Ok(())
    }

    pub fn secret_data(&self) -> SecretData {
        let files = self.0.iter().flat_map(|ca| {
            let name = hex::encode(&digest(&SHA256, ca.cert_pem().as_bytes()).as_ref()[..8]);
            [(format!("{name}.crt"), ca.cert_pem()), (format!("{name}.key"), ca.key_pem())]
        });
        files.map(|(name, pem)| (name, ByteString(pem.into()))).collect()
    }

    /// What the hub and the other replicas should trust, as PEM.
    pub fn bundle(&self) -> String {
        self.0.iter().map(Authority::cert_pem).collect()
    }

    /// The newest CA that is in `trusted` and old enough for everyone to know it; failing that, the oldest.
    pub fn signer(&self, trusted: &str, now: Timestamp) -> Option<&Authority> {
        let mut oldest_first = self.0.iter();
        let oldest = oldest_first.next()?;
        let settled = |ca: &&Authority| {
            let born = ca.certificate().not_before;
            // Measured by the oldest CA, which must last until then even if the lifetime has been raised.
            let life = oldest.certificate().not_after.duration_since(oldest.certificate().not_before);
            now.duration_since(born) >= life / 5 && trusted.contains(ca.cert_pem())
        };
        Some(oldest_first.rfind(settled).unwrap_or(oldest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(24 * 3600);

    #[test]
    fn a_successor_signs_only_once_it_is_trusted_and_settled() {
        let now = Timestamp::now();
        let mut cas = Authorities::gather(&[], now);
        cas.renew(DAY * 30, now).unwrap();
        cas.renew(DAY * 30, now + DAY * 19).unwrap();
        let first = cas.bundle();
        assert_eq!(cas.signer("", now).unwrap().cert_pem(), first);

        cas.renew(DAY * 300, now + DAY * 21).unwrap();
        let both = cas.bundle();
        let second = both.strip_prefix(&first).unwrap();
        assert_eq!(cas.signer(&both, now + DAY * 5).unwrap().cert_pem(), first);
        assert_eq!(cas.signer(&first, now + DAY * 7).unwrap().cert_pem(), first);
        assert_eq!(cas.signer(&both, now + DAY * 7).unwrap().cert_pem(), second);
        assert_eq!(Authorities::gather(&[&cas.secret_data()], now + DAY * 31).bundle(), second);
    }

    #[test]
    fn what_the_secret_lost_comes_back_from_memory() {
        let now = Timestamp::now();
        let mut cas = Authorities::gather(&[], now);
        cas.renew(DAY, now).unwrap();
        let held = cas.secret_data();
        let damaged = held.keys().map(|key| (key.clone(), ByteString(b"\xff".into()))).collect();
        for stored in [SecretData::new(), damaged, held.clone()] {
            assert!(Authorities::gather(&[&stored, &held], now).secret_data() == held);
        }
    }
}
