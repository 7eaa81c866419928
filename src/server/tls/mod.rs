//! The certificates that the server presents. They can change while it runs.

mod authorities;
mod issuer;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::RwLock;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{DigitallySignedStruct, DistinguishedName, RootCertStore, ServerConfig, SignatureScheme};

use super::metrics::CERTIFICATE_EXPIRY;
use crate::telemetry::chain;

/// The name for which one replica asks another.
pub const REPLICA_NAME: &str = "replica.airfield.internal";
const RELOAD_EVERY: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot read {}", .0.display())]
    Read(PathBuf, #[source] std::io::Error),
    #[error("the {0} is not PEM")]
    Pem(&'static str),
    #[error("the certificate and key cannot be used")]
    Unusable(#[from] rustls::Error),
}

/// Where the serving certificate comes from.
pub enum TlsSource {
    /// The certificate and its key.
    Files((PathBuf, PathBuf)),
    SelfIssued {
        ca_lifetime: Duration,
    },
}

#[derive(Debug, Default)]
pub struct Certificates {
    serving: RwLock<Option<Arc<CertifiedKey>>>,
    replica: RwLock<Option<Arc<CertifiedKey>>>,
}

pub fn certified_key(cert_pem: &[u8], key_pem: &[u8]) -> Result<Arc<CertifiedKey>, TlsError> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(cert_pem).map_while(Result::ok).collect();
    if chain.is_empty() {
        return Err(TlsError::Pem("certificate"));
    }
    let key = PrivateKeyDer::from_pem_slice(key_pem).map_err(|_| TlsError::Pem("key"))?;
    Ok(Arc::new(CertifiedKey::from_der(chain, key, &provider())?))
}

pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

pub fn roots(pem: &str) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).map_while(Result::ok));
    Arc::new(roots)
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

    /// Returns the future that keeps the serving certificate current.
    pub fn follow(
        self: &Arc<Self>,
        source: &TlsSource,
        hub: &kube::Client,
        namespace: &str,
    ) -> Result<BoxFuture<'static, ()>, TlsError> {
        Ok(match source {
            TlsSource::Files(files) => Box::pin(self.follow_files(files)?),
            TlsSource::SelfIssued { ca_lifetime } => {
                Box::pin(issuer::Issuer::new(hub.clone(), namespace, *ca_lifetime, self.clone()).run())
            }
        })
    }

    /// Loads the files now. The returned future keeps loading them; a broken pair leaves the last good one in use.
    fn follow_files(
        self: &Arc<Self>,
        files: &(PathBuf, PathBuf),
    ) -> Result<impl Future<Output = ()> + use<>, TlsError> {
        let (this, (cert, key)) = (self.clone(), files.clone());
        let read = |path: &Path| std::fs::read(path).map_err(|error| TlsError::Read(path.to_owned(), error));
        let mut loaded = None;
        let mut load = move || {
            let pair = (read(&cert)?, read(&key)?);
            if loaded.as_ref() != Some(&pair) {
                this.set_serving(certified_key(&pair.0, &pair.1)?);
                loaded = Some(pair);
            }
            Ok::<_, TlsError>(())
        };
        load()?;
        Ok(async move {
            loop {
                tokio::time::sleep(RELOAD_EVERY).await;
                if let Err(error) = load() {
                    tracing::warn!(error = chain(&error), "cannot reload the serving certificate");
                }
            }
        })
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
