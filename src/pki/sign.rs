//! Signs a leaf under a CA's own name, and checks the result as its peers will.

use std::time::Duration;

use rcgen::{CertificateParams, Issuer, KeyIdMethod, KeyPair, PublicKeyData, SignatureAlgorithm, SigningKey};
use rustls::pki_types::{CertificateDer, UnixTime};
use webpki::{EndEntityCert, KeyUsage};
use x509_parser::der_parser::asn1_rs::{Any, FromDer};
use x509_parser::prelude::{ParsedExtension, X509Certificate};
use yasna::models::ObjectIdentifier;

use super::Error;
use super::certificate::decode;

/// The place of the issuer among the fields that are signed, after the version, serial number and algorithm.
const ISSUER: usize = 3;
const ALGORITHM: usize = 2;
const SUBJECT: usize = 5;
const COMMON_NAME: [u64; 4] = [2, 5, 4, 3];
const ORGANIZATION: [u64; 4] = [2, 5, 4, 10];

/// The encoded name of a Kubernetes user and their groups.
pub fn subject(common_name: &str, groups: &[String]) -> Vec<u8> {
    let parts = [(COMMON_NAME, common_name)].into_iter().chain(groups.iter().map(|group| (ORGANIZATION, &**group)));
    let encode = |(oid, text): ([u64; 4], &str)| {
        let attribute = sequence(&[
            &yasna::construct_der(|writer| writer.write_oid(&ObjectIdentifier::from_slice(&oid))),
            &yasna::construct_der(|writer| writer.write_utf8_string(text)),
        ]);
        yasna::construct_der(|writer| writer.write_set(|set| set.next().write_der(&attribute)))
    };
    sequence(&Vec::from_iter(parts.map(encode)).iter().map(Vec::as_slice).collect::<Vec<_>>())
}

/// rcgen cannot write a name that repeats an attribute, such as `DC` or `O`. So it drafts the certificate, and the two
/// names are then put in byte for byte.
pub fn sign(
    leaf: &CertificateParams,
    subject: &[u8],
    leaf_key: &KeyPair,
    ca: &X509Certificate<'_>,
    ca_key: &KeyPair,
) -> Result<CertificateDer<'static>, Error> {
    let mut stand_in = CertificateParams::default();
    for extension in ca.extensions() {
        if let ParsedExtension::SubjectKeyIdentifier(id) = extension.parsed_extension() {
            stand_in.key_identifier_method = KeyIdMethod::PreSpecified(id.0.to_vec());
        }
    }
    let draft = leaf.signed_by(leaf_key, &Issuer::new(stand_in, NoSignature(ca_key)))?;
    let draft = decode(draft.der())?;
    let mut fields = fields_of(draft.tbs_certificate.as_ref()).ok_or(Error::BadCertificate)?;
    (fields[ISSUER], fields[SUBJECT]) = (ca.subject().as_raw(), subject);
    let signed = sequence(&fields);
    let signature = ca_key.sign(&signed)?;
    let signature = yasna::construct_der(|writer| writer.write_bitvec_bytes(&signature, signature.len() * 8));
    Ok(sequence(&[&signed, fields[ALGORITHM], &signature]).into())
}

/// Whether a peer that trusts `ca` takes `leaf` for each purpose that it names.
pub fn verify(leaf: &CertificateDer<'_>, ca: &CertificateDer<'_>) -> Result<(), Error> {
    let (issued, issuer) = (decode(leaf)?, decode(ca)?);
    let refused = |cause: String| Error::Unverified { leaf: issued.subject().to_string(), cause };
    let explain = |error| match error {
        webpki::Error::NameConstraintViolation => {
            refused("the CA's name constraints exclude one of its DNS names or addresses".to_owned())
        }
        other => refused(other.to_string()),
    };
    let purposes = |certificate: &X509Certificate<'_>| {
        let usage = certificate.extended_key_usage().ok().flatten().map(|extension| extension.value);
        usage.filter(|usage| !usage.any).map_or([true; 2], |usage| [usage.server_auth, usage.client_auth])
    };
    let anchors = [webpki::anchor_from_trusted_cert(ca).map_err(explain)?];
    let start =
        UnixTime::since_unix_epoch(Duration::from_secs(issued.validity().not_before.timestamp().unsigned_abs()));
    let (end_entity, algorithms) = (EndEntityCert::try_from(leaf).map_err(explain)?, webpki::ALL_VERIFICATION_ALGS);
    let usages = [("serverAuth", KeyUsage::server_auth()), ("clientAuth", KeyUsage::client_auth())];
    for (((name, usage), is_wanted), is_allowed) in usages.into_iter().zip(purposes(&issued)).zip(purposes(&issuer)) {
        // Go looks at the purposes of a trusted CA too, and webpki does not.
        if is_wanted && !is_allowed {
            return Err(refused(format!("the CA's extendedKeyUsage lacks {name}")));
        } else if is_wanted {
            end_entity.verify_for_usage(algorithms, &anchors, &[], start, usage, None, None).map_err(explain)?;
        }
    }
    Ok(())
}

/// The encoded fields of a DER sequence.
fn fields_of(sequence: &[u8]) -> Option<Vec<&[u8]>> {
    let (mut rest, mut fields) = (Any::from_der(sequence).ok()?.1.data, Vec::new());
    while !rest.is_empty() {
        let after = Any::from_der(rest).ok()?.0;
        fields.push(rest.split_off(..rest.len() - after.len())?);
    }
    Some(fields)
}

fn sequence(fields: &[&[u8]]) -> Vec<u8> {
    yasna::construct_der(|writer| writer.write_sequence(|list| fields.iter().for_each(|it| list.next().write_der(it))))
}

/// A CA's key that leaves the draft unsigned.
struct NoSignature<'a>(&'a KeyPair);

impl PublicKeyData for NoSignature<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0.der_bytes()
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.0.algorithm()
    }
}

impl SigningKey for NoSignature<'_> {
    fn sign(&self, _: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        Ok(vec![0])
    }
}
