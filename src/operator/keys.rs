//! The CAs and keys, and which of them sign and are trusted during a rotation.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::Serialize;

use super::Error;
use super::rotation_state::{RotationState, Step};
use crate::api::reason::Reason;
pub use crate::backup::ENCRYPTION_KEY;
use crate::backup::split_encryption_key;
use crate::contract::Problem;
use crate::contract::secrets::{CLUSTER_CA, ETCD_CA, FRONT_PROXY_CA, Files, KEYS_SECRET, NEXT, SERVICE_ACCOUNT};
use crate::pki::{Authority, Certificate, SigningKey};
use crate::reconcile::manifest::fingerprint;

pub const HUB_CA: &str = "hub-ca";
pub const KUBELET_CA: &str = "kubelet-ca";
/// The cluster's last CA, while API servers with its certificate may still run.
pub const PREVIOUS_CA: &str = "previous-ca.crt";

pub struct Keys {
    pub current: Generation,
    /// What a rotation is bringing in. What it leaves alone is the same in both.
    next: Option<Generation>,
    previous_ca: Option<String>,
    pub rotation: Option<RotationState>,
}

pub struct Generation {
    pub cluster: Authority,
    pub etcd: Authority,
    pub front_proxy: Authority,
    /// The hub issues its callers' certificates from this one, so the cluster's own key never leaves the member.
    pub hub: Authority,
    /// Signs kubelets' serving certificates. A node chooses its own names, so nothing else may trust this one.
    pub kubelet: Option<Authority>,
    pub service_account: SigningKey,
    pub encryption: EncryptionKey,
}

#[derive(PartialEq, Serialize)]
pub struct EncryptionKey {
    pub name: String,
    /// 32 bytes, in base64.
    pub secret: String,
}

impl Generation {
    /// The files of what is `supplied`, and of the rest generated. `suffix` tells the CAs' names from earlier ones.
    pub fn generate(supplied: &Files, suffix: &str) -> Result<Files, Error> {
        let mut files = Files::new();
        for name in [CLUSTER_CA, ETCD_CA, FRONT_PROXY_CA, HUB_CA, KUBELET_CA] {
            let ca = match supplied.contains_key(&format!("{name}.key")) {
                true => authority(supplied, name)?,
                false => Authority::generate(&format!("airfield-{name}{suffix}"))?,
            };
            // Once it is stored, correcting the original would no longer help.
            if ca.certificate().not_after <= Timestamp::now() {
                return Err(Problem::new(Reason::InvalidPKI, format!("{name}.crt has expired")).into());
            }
            files.insert(format!("{name}.crt"), ca.cert_pem().to_owned());
            files.insert(format!("{name}.key"), ca.key_pem().to_owned());
        }
        let name = format!("{SERVICE_ACCOUNT}.key");
        let signing = match supplied.contains_key(&name) {
            true => signing_key(supplied)?,
            false => SigningKey::generate()?,
        };
        files.insert(name, signing.private);
        files.insert(ENCRYPTION_KEY.to_owned(), BASE64_STANDARD.encode(rand::random::<[u8; 32]>()));
        Ok(files)
    }

    fn load(files: &Files) -> Result<Self, Problem> {
        let (name, secret) = split_encryption_key(file(files, ENCRYPTION_KEY)?);
        Ok(Self {
            cluster: authority(files, CLUSTER_CA)?,
            etcd: authority(files, ETCD_CA)?,
            front_proxy: authority(files, FRONT_PROXY_CA)?,
            hub: authority(files, HUB_CA)?,
            kubelet: has_kubelet_ca(files).then(|| authority(files, KUBELET_CA)).transpose()?,
            service_account: signing_key(files)?,
            encryption: EncryptionKey { name: name.to_owned(), secret: secret.to_owned() },
        })
    }

    pub fn authorities(&self) -> [&Authority; 4] {
        [&self.cluster, &self.etcd, &self.front_proxy, &self.hub]
    }

    fn fingerprint(&self) -> String {
        let authorities = self.authorities().map(Authority::key_pem);
        fingerprint(&(authorities, &self.service_account.public, &self.encryption.secret))
    }
}

impl Keys {
    /// `held`, with each CA's certificate that `supplied` has renewed.
    pub fn extended(mut held: Files, supplied: &Files) -> Files {
        for name in [CLUSTER_CA, ETCD_CA, FRONT_PROXY_CA] {
            let file = format!("{name}.crt");
            for (_, text) in supplied.iter().filter(|(copy, _)| copy.ends_with(&file)) {
                let valid = Certificate::parse(text).ok().filter(|new| new.not_before <= Timestamp::now());
                let old = held.get(&file).and_then(|old| Certificate::parse(old).ok());
                if valid.zip(old).is_some_and(|(new, old)| new.extends(&old)) {
                    let before = held.insert(file.clone(), text.clone());
                    if authority(&held, name).is_err() {
                        held.extend(before.map(|text| (file.clone(), text)));
                    }
                }
            }
        }
        held
    }

    pub fn load(files: &Files) -> Result<Self, Problem> {
        let has_next = files.keys().any(|name| name.starts_with(NEXT));
        Ok(Self {
            current: Generation::load(files)?,
            next: has_next.then(|| Generation::load(&promoted(files))).transpose()?,
            previous_ca: files.get(PREVIOUS_CA).cloned(),
            rotation: RotationState::read(files)?,
        })
    }

    /// What signs and encrypts. Only the certificates that an API server shows to others stay with `current`.
    pub fn signing(&self) -> &Generation {
        let is_trusted = self.rotation.as_ref().is_some_and(|state| state.step != Step::Trusting);
        self.next.as_ref().filter(|_| is_trusted).unwrap_or(&self.current)
    }

    pub fn generations(&self) -> impl Iterator<Item = &Generation> {
        [&self.current].into_iter().chain(&self.next)
    }

    /// A PEM text of every generation, as one bundle.
    pub fn trusted<'a>(&'a self, pem: impl Fn(&'a Generation) -> &'a str) -> String {
        bundle(self.generations().map(pem))
    }

    /// What API servers trust for their clients.
    pub fn client_cas(&self) -> String {
        format!("{}\n{}", self.trusted(|it| it.cluster.own_cert_pem()), self.trusted(|it| it.hub.cert_pem()))
    }

    /// What the components trust for the API servers. It gains a CA only when that signs their own certificates.
    pub fn server_cas(&self, pem: fn(&Authority) -> &str) -> String {
        bundle([&self.current, self.signing()].map(|generation| pem(&generation.cluster)))
    }

    /// As [`Self::server_cas`], for those who also meet the API servers that a rollout has yet to replace.
    pub fn published_cas(&self, pem: fn(&Authority) -> &str) -> String {
        bundle([&*self.server_cas(pem)].into_iter().chain(self.previous_ca.as_deref()))
    }

    /// Changes with any key, but not when a CA's certificate is extended.
    pub fn fingerprint(&self) -> String {
        // An operator that knows no rotation then takes these for another's keys, and changes nothing.
        let mark = self.rotation.as_ref().map(|_| "rotated".to_owned());
        Vec::from_iter(self.generations().map(Generation::fingerprint).chain(mark)).join("-")
    }

    /// Whether these are the keys that were recorded, or what a rotation has just made of them.
    pub fn follow(&self, recorded: &str) -> bool {
        self.fingerprint() == recorded || self.rotation.as_ref().is_some_and(|state| state.replaces == recorded)
    }

    /// The first fingerprint, which no rotation changes.
    pub fn origin(&self) -> String {
        self.rotation.as_ref().map_or_else(|| self.fingerprint(), |state| state.origin.clone())
    }
}

pub fn has_kubelet_ca(files: &Files) -> bool {
    files.keys().any(|name| name.starts_with(KUBELET_CA))
}

/// For keys of an earlier release, which have none.
pub fn with_kubelet_ca(mut files: Files) -> Result<Files, Error> {
    files.extend(Generation::generate(&Files::new(), "")?.into_iter().filter(|(name, _)| name.starts_with(KUBELET_CA)));
    Ok(files)
}

/// `files`, with the next keys in the place of the current ones.
pub fn promoted(files: &Files) -> Files {
    let mut promoted = files.clone();
    promoted.retain(|name, _| !name.starts_with(NEXT));
    promoted.extend(files.iter().filter_map(|(name, text)| Some((name.strip_prefix(NEXT)?.to_owned(), text.clone()))));
    promoted
}

fn bundle<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    let mut texts = Vec::from_iter(texts);
    texts.dedup();
    texts.join("\n")
}

pub fn lost(what: &str) -> Problem {
    Problem::new(
        Reason::PKILost,
        format!("{what}; restore the Secret {KEYS_SECRET} in the control plane's own namespace"),
    )
}

fn file<'a>(files: &'a Files, name: &str) -> Result<&'a str, Problem> {
    files.get(name).map(String::as_str).ok_or_else(|| lost(&format!("{name} is gone")))
}

fn authority(files: &Files, name: &str) -> Result<Authority, Problem> {
    Authority::load(file(files, &format!("{name}.crt"))?, file(files, &format!("{name}.key"))?)
        .map_err(|error| Problem::new(Reason::InvalidPKI, format!("{name}.crt and {name}.key: {error}")))
}

fn signing_key(files: &Files) -> Result<SigningKey, Problem> {
    SigningKey::load(file(files, &format!("{SERVICE_ACCOUNT}.key"))?)
        .map_err(|error| Problem::new(Reason::InvalidPKI, format!("{SERVICE_ACCOUNT}.key: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn supplied_cas_are_kept_and_no_missing_key_is_made_up() {
        let own = Authority::generate("own").unwrap();
        let supplied = Files::from([("ca.crt".into(), own.cert_pem().into()), ("ca.key".into(), own.key_pem().into())]);
        let files = Generation::generate(&supplied, "").unwrap();
        assert_eq!(Keys::load(&files).unwrap().current.cluster.cert_pem(), own.cert_pem());
        for name in files.keys() {
            let mut damaged = files.clone();
            damaged.remove(name);
            let problem = Keys::load(&damaged).err().unwrap();
            assert!(problem.reason == Reason::PKILost && problem.message.contains(name), "{problem:?}");
        }
    }

    #[test]
    fn an_expired_ca_is_refused_and_another_ca_replaces_none() {
        let files = |ca: Authority| {
            Files::from([("ca.crt".into(), ca.cert_pem().into()), ("ca.key".into(), ca.key_pem().into())])
        };
        let lasting = |seconds| files(Authority::generate_for("own", std::time::Duration::from_secs(seconds)).unwrap());
        assert_eq!(Generation::generate(&lasting(0), "").unwrap_err().to_string(), "ca.crt has expired");
        let held = Generation::generate(&lasting(3600), "").unwrap();
        assert_eq!(Keys::extended(held.clone(), &lasting(7200)), held);
    }
}
