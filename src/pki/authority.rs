//! Certificate authorities and the leaves that they issue.

use std::time::Duration;

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, SanType,
};
use time::OffsetDateTime;

use super::{Certificate, Error, certificate, key};

const AUTHORITY_LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
/// A certificate starts this long ago, or a tenth of its life if that is less, for clocks that run behind.
const BACKDATE: Duration = Duration::from_secs(300);

/// A certificate and its private key, as PEM.
#[derive(Clone, PartialEq, Eq)]
pub struct Identity {
    pub cert: String,
    pub key: String,
}

/// What a leaf certificate should say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leaf {
    pub common_name: String,
    /// Kubernetes groups: at most two.
    pub groups: Vec<String>,
    /// DNS names and IP addresses.
    pub names: Vec<String>,
    pub server: bool,
    pub client: bool,
    /// Cut short where the CA expires first.
    pub lifetime: Duration,
}

impl Leaf {
    pub fn server(common_name: &str, names: impl IntoIterator<Item = impl Into<String>>, lifetime: Duration) -> Self {
        let names = names.into_iter().map(Into::into).collect();
        Self { common_name: common_name.to_owned(), groups: Vec::new(), names, server: true, client: false, lifetime }
    }

    pub fn client(user: &str, groups: &[&str], lifetime: Duration) -> Self {
        let groups = groups.iter().map(|&group| group.to_owned()).collect();
        Self { common_name: user.to_owned(), groups, names: Vec::new(), server: false, client: true, lifetime }
    }

    /// A server certificate that can be a client's too, as etcd's peers need.
    pub fn also_client(self) -> Self {
        Self { client: true, ..self }
    }
}

pub struct Authority {
    identity: Identity,
    certificate: Certificate,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    /// A new self-signed CA that lasts ten years.
    pub fn generate(common_name: &str) -> Result<Self, Error> {
        Self::generate_for(common_name, AUTHORITY_LIFETIME)
    }

    /// A new self-signed CA that lasts `lifetime`, or ten years if that is less.
    pub fn generate_for(common_name: &str, lifetime: Duration) -> Result<Self, Error> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let mut params = params(common_name, lifetime, Timestamp::MAX);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.extend([KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign]);
        Self::load(&params.self_signed(&key)?.pem(), &key.serialize_pem())
    }

    /// Loads the CA whose certificate is the first in `cert`.
    pub fn load(cert: &str, key: &str) -> Result<Self, Error> {
        let (certificate, key_pair) = (Certificate::parse(cert)?, key::parse(key)?);
        let x509 = certificate::decode(&certificate.der)?;
        if !x509.is_ca() {
            return Err(Error::NotAuthority);
        }
        if *x509.public_key().subject_public_key.data != *key_pair.public_key_raw() {
            return Err(Error::KeyMismatch);
        }
        let issuer = Issuer::from_ca_cert_der(&certificate.der, key_pair).map_err(|_| Error::BadCertificate)?;
        Ok(Self { identity: Identity { cert: cert.to_owned(), key: key.to_owned() }, certificate, issuer })
    }

    pub fn cert_pem(&self) -> &str {
        &self.identity.cert
    }

    /// Without its chain. Trusting a parent would trust every other CA that the parent has signed.
    pub fn own_cert_pem(&self) -> &str {
        self.identity.cert.split_inclusive("-----END CERTIFICATE-----").next().unwrap_or_default()
    }

    pub fn key_pem(&self) -> &str {
        &self.identity.key
    }

    pub fn certificate(&self) -> &Certificate {
        &self.certificate
    }

    pub fn issue(&self, leaf: &Leaf) -> Result<Identity, Error> {
        let expiry = self.certificate.not_after;
        if expiry <= Timestamp::now() {
            return Err(Error::Expired(expiry));
        }
        let mut params = params(&leaf.common_name, leaf.lifetime, expiry);
        // rcgen keeps one value per attribute type, so a second group goes in under the type's bare OID.
        let slots = [DnType::OrganizationName, DnType::CustomDnType(vec![2, 5, 4, 10])];
        if leaf.groups.len() > slots.len() {
            return Err(Error::TooManyGroups);
        }
        for (slot, group) in slots.into_iter().zip(&leaf.groups) {
            params.distinguished_name.push(slot, group.as_str());
        }
        params.subject_alt_names = leaf.names.iter().map(|name| alternative_name(name)).collect::<Result<_, _>>()?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages.extend(leaf.server.then_some(ExtendedKeyUsagePurpose::ServerAuth));
        params.extended_key_usages.extend(leaf.client.then_some(ExtendedKeyUsagePurpose::ClientAuth));
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        Ok(Identity { cert: params.signed_by(&key, &self.issuer)?.pem(), key: key.serialize_pem() })
    }

    pub fn not_after(&self) -> Timestamp {
        self.certificate.not_after
    }

    /// Whether `cert` is from this CA, says what `leaf` asks for and is not yet due for renewal.
    pub fn is_current(&self, cert: &str, leaf: &Leaf, now: Timestamp) -> bool {
        Certificate::parse(cert).is_ok_and(|held| {
            // A new leaf would last no longer than one that ends with its CA.
            let fresh = now < held.renew_at() || (held.not_after == self.certificate.not_after && now < held.not_after);
            fresh
                && held.common_name == leaf.common_name
                && held.groups == leaf.groups
                && held.names.len() == leaf.names.len()
                && leaf.names.iter().all(|name| held.serves(name))
                && held.is_signed_by(&self.certificate)
        })
    }
}

fn params(common_name: &str, lifetime: Duration, latest: Timestamp) -> CertificateParams {
    let now = OffsetDateTime::now_utc();
    let lifetime = lifetime.min(AUTHORITY_LIFETIME);
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = now - BACKDATE.min(lifetime / 10);
    params.not_after = now + lifetime;
    if let Ok(latest) = OffsetDateTime::from_unix_timestamp(latest.as_second()) {
        params.not_after = params.not_after.min(latest);
    }
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params
}

fn alternative_name(name: &str) -> Result<SanType, Error> {
    if let Ok(address) = name.parse() {
        return Ok(SanType::IpAddress(address));
    }
    let is_label = |label: &str| !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    match name.try_into() {
        Ok(dns) if name.strip_prefix("*.").unwrap_or(name).split('.').all(is_label) => Ok(SanType::DnsName(dns)),
        _ => Err(Error::BadName(name.to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn a_leaf_says_what_was_asked_and_only_its_ca_verifies_it() {
        let (ca, namesake) = (Authority::generate("ca").unwrap(), Authority::generate("ca").unwrap());
        let leaf = Leaf {
            groups: vec!["a".into(), "b".into()],
            ..Leaf::server("api", ["*.Example.test", "127.0.0.1", "0:0::1"], HOUR)
        };
        let cert = ca.issue(&leaf).unwrap().cert;
        let parsed = Certificate::parse(&cert).unwrap();
        assert_eq!(parsed.groups, ["a", "b"]);
        assert_eq!(parsed.names, ["*.Example.test", "127.0.0.1", "::1"]);
        let now = Timestamp::now();
        assert!(parsed.not_after <= now + HOUR);
        assert!(ca.is_current(&cert, &leaf, now));
        assert!(!namesake.is_current(&cert, &leaf, now));
        assert!(!ca.is_current(&cert, &leaf, now + HOUR * 2 / 3));
        assert!(!ca.is_current(&cert, &Leaf { names: vec!["127.0.0.1".into()], ..leaf }, now));
    }

    #[test]
    fn bad_material_is_named() {
        let (ca, other) = (Authority::generate("ca").unwrap(), Authority::generate("other").unwrap());
        let leaf = ca.issue(&Leaf::client("user", &[], HOUR)).unwrap();
        assert!(matches!(Authority::load(ca.cert_pem(), other.key_pem()), Err(Error::KeyMismatch)));
        assert!(matches!(Authority::load(&leaf.cert, &leaf.key), Err(Error::NotAuthority)));
        assert!(matches!(Authority::load("", ca.key_pem()), Err(Error::NoCertificate)));
        assert!(matches!(Authority::load(ca.cert_pem(), ca.cert_pem()), Err(Error::NoKey)));
        assert!(matches!(ca.issue(&Leaf::server("api", ["a b"], HOUR)), Err(Error::BadName(_))));
    }

    #[test]
    fn cas_that_openssl_made_can_issue() {
        for make_key in ["genrsa -traditional 2048", "genrsa 2048", "ecparam -genkey -name secp384r1"] {
            let dir = tempfile::tempdir().unwrap();
            let openssl = |args: &str| {
                let output = Command::new("openssl").args(args.split(' ')).current_dir(&dir).output().unwrap();
                assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
                String::from_utf8(output.stdout).unwrap()
            };
            let key = openssl(make_key);
            std::fs::write(dir.path().join("key"), &key).unwrap();
            let cert = openssl("req -x509 -key key -subj /O=Example/CN=root -days 1");
            let from_windows =
                |pem: &str| crate::text::decode_key_file(format!("\u{feff}{}", pem.replace('\n', "\r\n")).as_bytes());
            let ca = Authority::load(&from_windows(&cert), &from_windows(&key)).unwrap();
            let leaf = ca.issue(&Leaf::client("user", &["group"], HOUR * 48)).unwrap();
            assert_eq!(Certificate::parse(&leaf.cert).unwrap().not_after, ca.certificate().not_after);
            std::fs::write(dir.path().join("ca"), cert).unwrap();
            std::fs::write(dir.path().join("leaf"), leaf.cert).unwrap();
            openssl("verify -CAfile ca leaf");
        }
    }
}
