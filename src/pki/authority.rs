//! Certificate authorities and the leaves that they issue.

use std::time::Duration;

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose, SanType,
};
use time::OffsetDateTime;
use x509_parser::prelude::X509Version;

use super::{Certificate, Error, certificate, key, sign};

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
    /// Kubernetes groups.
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
    key: KeyPair,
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
        // Version 1 has no way to say that it is a CA, and Kubernetes takes such a root for one.
        if !x509.is_ca() && (x509.version() != X509Version::V1 || x509.subject() != x509.issuer()) {
            return Err(Error::NotAuthority);
        }
        if x509.key_usage().ok().flatten().is_some_and(|usage| !usage.value.key_cert_sign()) {
            return Err(Error::MayNotSign);
        }
        if *x509.public_key().subject_public_key.data != *key_pair.public_key_raw() {
            return Err(Error::KeyMismatch);
        }
        Ok(Self { identity: Identity { cert: cert.to_owned(), key: key.to_owned() }, certificate, key: key_pair })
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
        } else if self.certificate.not_before > Timestamp::now() + BACKDATE {
            return Err(Error::NotYetValid(self.certificate.not_before));
        }
        let mut params = params(&leaf.common_name, leaf.lifetime, expiry);
        params.subject_alt_names = leaf.names.iter().map(|name| alternative_name(name)).collect::<Result<_, _>>()?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages.extend(leaf.server.then_some(ExtendedKeyUsagePurpose::ServerAuth));
        params.extended_key_usages.extend(leaf.client.then_some(ExtendedKeyUsagePurpose::ClientAuth));
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let issued = sign::sign(
            &params,
            &sign::subject(&leaf.common_name, &leaf.groups),
            &key,
            &certificate::decode(&self.certificate.der)?,
            &self.key,
        )?;
        sign::verify(&issued, &self.certificate.der)?;
        Ok(Identity { cert: certificate::to_pem([issued]), key: key.serialize_pem() })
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
                && sign::verify(&held.der, &self.certificate.der).is_ok()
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

    fn openssl(folder: &tempfile::TempDir, args: &str) -> String {
        let output = Command::new("openssl").args(args.split(' ')).current_dir(folder).output().unwrap();
        assert!(output.status.success(), "{args}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    const EC: &str = "ecparam -genkey -name secp384r1";

    /// The CA's files are `ca` and `key` in the folder.
    fn made_by_openssl(make_key: &str, options: &str) -> (tempfile::TempDir, Result<Authority, Error>) {
        let folder = tempfile::tempdir().unwrap();
        let key = openssl(&folder, make_key);
        std::fs::write(folder.path().join("key"), &key).unwrap();
        let cert = match options.strip_prefix("v1 ") {
            Some(options) => {
                openssl(&folder, &format!("req -new -key key -out request {options}"));
                openssl(&folder, "x509 -req -in request -signkey key -days 1")
            }
            None => openssl(&folder, &format!("req -x509 -key key -days 1 {options}")),
        };
        std::fs::write(folder.path().join("ca"), &cert).unwrap();
        let from_windows =
            |pem: &str| crate::text::decode_key_file(format!("\u{feff}{}", pem.replace('\n', "\r\n")).as_bytes());
        let ca = Authority::load(&from_windows(&cert), &from_windows(&key));
        (folder, ca)
    }

    #[test]
    fn cas_that_openssl_made_issue_under_their_own_name() {
        for (make_key, options) in [
            ("genrsa -traditional 2048", "-subj /O=Example/CN=root"),
            ("genrsa 2048", "-subj /DC=org/DC=example/CN=Issuing"),
            (EC, "-subj /OU=a/O=Example/OU=b/CN=root/CN=again"),
            (EC, "-multivalue-rdn -subj /O=Example/CN=root+serialNumber=7"),
            (EC, "-utf8 -subj /C=CH/L=Zürich/emailAddress=ca@example.test"),
            (EC, "-subj /CN=root -addext subjectKeyIdentifier=none -addext authorityKeyIdentifier=none"),
            (EC, "v1 -subj /CN=root"),
            ("ecparam -genkey -name secp521r1", "-subj /CN=root -addext nameConstraints=permitted;DNS:test"),
            ("genpkey -algorithm ed25519", "-subj /CN=root -addext extendedKeyUsage=serverAuth,clientAuth"),
        ] {
            let (folder, ca) = made_by_openssl(make_key, options);
            let (ca, leaf) = (ca.unwrap(), Leaf::server("api", ["api.test"], HOUR * 48).also_client());
            let cert = ca.issue(&leaf).unwrap().cert;
            let issued = Certificate::parse(&cert).unwrap();
            assert_eq!(issued.not_after, ca.not_after());
            assert!(ca.is_current(&cert, &leaf, Timestamp::now()), "{options}");
            std::fs::write(folder.path().join("leaf"), cert).unwrap();
            openssl(&folder, "verify -CAfile ca leaf");
        }
    }

    #[test]
    fn a_ca_whose_leaves_would_be_refused_issues_none() {
        for (extension, cause) in [
            ("nameConstraints=critical,permitted;DNS:example.com", "name constraints"),
            ("nameConstraints=excluded;IP:127.0.0.0/255.0.0.0", "name constraints"),
            ("extendedKeyUsage=serverAuth", "extendedKeyUsage lacks clientAuth"),
            ("keyUsage=digitalSignature", "keyCertSign"),
        ] {
            let (_folder, ca) = made_by_openssl(EC, &format!("-subj /CN=root -addext {extension}"));
            let leaf = Leaf::server("api", ["kubernetes", "127.0.0.1"], HOUR).also_client();
            let message = ca.and_then(|ca| ca.issue(&leaf)).err().unwrap().to_string();
            assert!(message.contains(cause), "{extension}: {message}");
        }
    }

    #[test]
    fn a_leaf_that_names_another_issuer_is_issued_again() {
        let (folder, ca) = made_by_openssl(EC, "-subj /DC=example/CN=root");
        let (ca, leaf) = (ca.unwrap(), Leaf::client("user", &[], HOUR));
        let renamed = openssl(&folder, "req -x509 -key key -days 1 -subj /DC=org/DC=example/CN=root");
        let renamed = Authority::load(&renamed, ca.key_pem()).unwrap();
        assert!(!renamed.is_current(&ca.issue(&leaf).unwrap().cert, &leaf, Timestamp::now()));
    }
}
