//! What a certificate says.

use std::net::IpAddr;

use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::prelude::{GeneralName, X509Certificate};

use super::Error;

/// The first certificate of a PEM text.
#[derive(Clone, Debug)]
pub struct Certificate {
    pub common_name: String,
    pub groups: Vec<String>,
    /// The DNS names and IP addresses that it serves.
    pub names: Vec<String>,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
    pub(super) der: CertificateDer<'static>,
}

impl Certificate {
    pub fn parse(pem: &str) -> Result<Self, Error> {
        let der = CertificateDer::from_pem_slice(pem.as_bytes()).map_err(|_| Error::NoCertificate)?;
        let x509 = decode(&der)?;
        let subject = x509.subject();
        let alternatives = x509.subject_alternative_name().map_err(|_| Error::BadCertificate)?;
        let time = |time: x509_parser::time::ASN1Time| Timestamp::from_second(time.timestamp());
        Ok(Self {
            common_name: subject.iter_common_name().find_map(|name| name.as_str().ok()).unwrap_or_default().to_owned(),
            groups: subject.iter_organization().filter_map(|group| group.as_str().ok()).map(str::to_owned).collect(),
            names: alternatives.iter().flat_map(|names| &names.value.general_names).filter_map(host).collect(),
            not_before: time(x509.validity().not_before).unwrap_or(Timestamp::MIN),
            not_after: time(x509.validity().not_after).unwrap_or(Timestamp::MAX),
            der: der.clone(),
        })
    }

    /// Whether it is `earlier` again, with the same subject and key, but lasts longer.
    pub fn extends(&self, earlier: &Certificate) -> bool {
        let (Ok(this), Ok(that)) = (decode(&self.der), decode(&earlier.der)) else { return false };
        (this.subject(), this.public_key()) == (that.subject(), that.public_key()) && self.not_after > earlier.not_after
    }

    /// Whether it names `host`, a DNS name or an IP address.
    pub fn serves(&self, host: &str) -> bool {
        let host = host.parse::<IpAddr>().map_or_else(|_| host.to_owned(), |address| address.to_string());
        self.names.iter().any(|name| name.eq_ignore_ascii_case(&host))
    }

    /// The digest of its public key, as `kubeadm join --discovery-token-ca-cert-hash` takes it.
    pub fn pin(&self) -> Result<String, Error> {
        let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, decode(&self.der)?.public_key().raw);
        Ok(format!("sha256:{}", hex::encode(digest)))
    }

    /// When two thirds of its life are over.
    pub fn renew_at(&self) -> Timestamp {
        let (start, end) = (self.not_before.as_second(), self.not_after.as_second());
        Timestamp::from_second(end - (end - start) / 3).unwrap_or(self.not_after)
    }
}

/// DER certificates as one PEM text.
pub fn to_pem(certificates: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let format = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    let encode = |der: &[u8]| pem::encode_config(&pem::Pem::new("CERTIFICATE", der), format);
    certificates.into_iter().map(|der| encode(der.as_ref())).collect()
}

pub(super) fn decode<'a>(der: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>, Error> {
    x509_parser::parse_x509_certificate(der).map(|(_, x509)| x509).map_err(|_| Error::BadCertificate)
}

pub(super) fn host(name: &GeneralName<'_>) -> Option<String> {
    match *name {
        GeneralName::DNSName(name) => Some(name.to_owned()),
        GeneralName::IPAddress(bytes) => <[u8; 4]>::try_from(bytes)
            .map(IpAddr::from)
            .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
            .ok()
            .map(|address| address.to_string()),
        _ => None,
    }
}
