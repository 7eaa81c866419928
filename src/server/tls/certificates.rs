//! The certificates in use, and the server's TLS configuration.

use std::sync::Arc;

use parking_lot::RwLock;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme};

use super::pem::{TlsError, provider};
use crate::server::metrics::CERTIFICATE_EXPIRY;

/// The name for which one replica asks another.
pub const REPLICA_NAME: &str = "replica.airfield.internal";
#[derive(Debug, Default)]
pub struct Certificates {
    serving: RwLock<Option<Arc<CertifiedKey>>>,
    replica: RwLock<Option<Arc<CertifiedKey>>>,
}

impl Certificates {
    pub fn set_serving(&self, key: Arc<CertifiedKey>) {
        let leaf = key.cert.first().and_then(|der| x509_parser::parse_x509_certificate(der).ok());
        CERTIFICATE_EXPIRY.set(leaf.map_or(0, |(_, leaf)| leaf.validity().not_after.timestamp()));
        *self.serving.write() = Some(key);
    }

    pub fn set_replica(&self, key: Arc<CertifiedKey>) {
        *self.replica.write() = Some(key);
    }

    pub fn server_config(self: &Arc<Self>) -> Result<Arc<ServerConfig>, TlsError> {
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(Arc::new(ProofOfKey(provider())))
            .with_cert_resolver(self.clone());
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config))
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        if hello.server_name() == Some(REPLICA_NAME) { &self.replica } else { &self.serving }.read().clone()
    }
}

/// Checks only that the client holds its certificate's key. Whom the certificate proves is judged
/// for each request, against the CAs of that moment, so that a refusal is a 401 and not a broken handshake.
#[derive(Debug)]
struct ProofOfKey(Arc<CryptoProvider>);

type Verified<T> = Result<T, rustls::Error>;

impl ClientCertVerifier for ProofOfKey {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Verified<ClientCertVerified> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        text: &[u8],
        cert: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        verify_tls12_signature(text, cert, signed, &self.0.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        text: &[u8],
        cert: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        verify_tls13_signature(text, cert, signed, &self.0.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}
