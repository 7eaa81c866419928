//! What a connection's client certificate proves.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, UnixTime};
use x509_parser::prelude::{AttributeTypeAndValue, FromDer, X509Certificate};

use super::front_proxy::HubTrust;
use crate::fairness::Flow;
use crate::server::tls::Trust;
use crate::server::user::User;

/// How long a verdict stands, and so how long past its expiry a certificate can work on an open connection.
const VERDICT_TTL: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub struct VerifiedPeer {
    pub replica: bool,
    pub front_proxy: bool,
    pub client: Option<Arc<User>>,
}

/// The client at the other end of one connection.
pub struct Peer {
    /// Its address, against which work is counted until its user is known.
    pub(super) flow: Flow,
    chain: Vec<CertificateDer<'static>>,
    verdict: Mutex<Option<(VerifiedPeer, Arc<HubTrust>, Instant)>>,
}

impl Peer {
    pub fn new(chain: &[CertificateDer<'static>], flow: Flow) -> Self {
        Self { flow, chain: chain.to_vec(), verdict: Mutex::default() }
    }

    pub(super) fn proven(&self, hub: &Arc<HubTrust>, replicas: Option<Trust>) -> VerifiedPeer {
        let mut verdict = self.verdict.lock();
        match &*verdict {
            Some((proven, under, at)) if Arc::ptr_eq(under, hub) && at.elapsed() < VERDICT_TTL => proven.clone(),
            _ => {
                verdict.insert((self.verify(hub, replicas).unwrap_or_default(), hub.clone(), Instant::now())).0.clone()
            }
        }
    }

    fn verify(&self, hub: &HubTrust, replicas: Option<Trust>) -> Option<VerifiedPeer> {
        let (leaf, intermediates) = self.chain.split_first()?;
        let trusted = |trust: &Option<Trust>| {
            trust.as_ref().is_some_and(|trust| trust.0.verify_client_cert(leaf, intermediates, UnixTime::now()).is_ok())
        };
        let (_, parsed) = X509Certificate::from_der(leaf).ok()?;
        let text = |attribute: &AttributeTypeAndValue| attribute.as_str().ok().map(str::to_owned);
        // Of several common names Kubernetes takes the last.
        let name = parsed.subject().iter_common_name().last().and_then(text).filter(|name| !name.is_empty())?;
        let groups = parsed.subject().iter_organization().filter_map(text).collect();
        Some(VerifiedPeer {
            replica: trusted(&replicas),
            front_proxy: hub.allows_proxy(&name) && trusted(&hub.front_proxy),
            client: trusted(&hub.clients).then(|| Arc::new(User::authenticated(name, groups))),
        })
    }
}
