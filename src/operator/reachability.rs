//! Checks that the published endpoint leads to this control plane, as a client would find.

use std::sync::Arc;
use std::time::Duration;

use kube::client::ConfigExt;
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;

use super::plan::Plan;
use crate::api::control_plane::ApiEndpoint;
use crate::backoff::Backoff;
use crate::contract::route::PROBE_PROTOCOL;
use crate::contract::{Problem, endpoint};
use crate::pki::{self, Authority};
use crate::reconcile::manifest::fingerprint;
use crate::reconcile::{Key, Queue};
use crate::telemetry::chain;

const INTERVAL: Duration = Duration::from_secs(5);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(25), Duration::from_secs(2));
/// It counts as silent after this many failures in a row, which have taken this long.
const PATIENCE: (u32, Duration) = (3, Duration::from_secs(10));

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Reachability {
    #[default]
    Unknown,
    Answers,
    Silent(Problem),
}

#[derive(Default)]
pub struct Prober {
    /// With a fingerprint of what it checks.
    task: Option<(String, AbortOnDropHandle<()>)>,
    latest: Arc<Mutex<Reachability>>,
}

impl Prober {
    /// Keeps checking while an API server `is_serving`. A new finding wakes `queue`.
    pub fn follow(&mut self, plan: &Plan, is_serving: bool, queue: &Queue) -> Reachability {
        if !is_serving || !plan.assignment.policy.check_endpoints {
            *self = Self::default();
            return if is_serving { Reachability::Answers } else { Reachability::Unknown };
        }
        let (published, dialed, ca) =
            (plan.site.endpoint.clone(), plan.site.dialed(), plan.keys.published_cas(Authority::cert_pem));
        let input = fingerprint(&(&published, &dialed, &ca));
        if self.task.as_ref().is_none_or(|(checked, _)| *checked != input) {
            self.latest = Arc::default();
            let checks = check_for_ever(published, dialed, ca, self.latest.clone(), queue.clone());
            self.task = Some((input, AbortOnDropHandle::new(tokio::spawn(checks))));
        }
        self.latest.lock().clone()
    }
}

async fn check_for_ever(
    published: ApiEndpoint,
    dialed: ApiEndpoint,
    ca: String,
    latest: Arc<Mutex<Reachability>>,
    queue: Queue,
) {
    let (mut failures, mut since) = (0_u32, Instant::now());
    loop {
        let outcome = timeout(endpoint::TIMEOUT, handshake(&published, &dialed, &ca)).await;
        let (found, pause) = match outcome.unwrap_or_else(|_| Err("timed out".into())) {
            Ok(()) => {
                (failures, since) = (0, Instant::now());
                (Some(Reachability::Answers), INTERVAL)
            }
            Err(error) => {
                failures = failures.saturating_add(1);
                let is_silent = failures >= PATIENCE.0 && since.elapsed() >= PATIENCE.1;
                let problem = is_silent.then(|| endpoint::unreachable(&published, &chain(&*error)));
                (problem.map(Reachability::Silent), BACKOFF.delay(failures - 1))
            }
        };
        if found.is_some_and(|found| std::mem::replace(&mut *latest.lock(), found.clone()) != found) {
            queue.push(Key::cluster(""));
        }
        sleep(pause).await;
    }
}

/// The certificate proves that nothing else has taken the address.
async fn handshake(published: &ApiEndpoint, dialed: &ApiEndpoint, ca: &str) -> Result<(), BoxError> {
    let mut tls = pki::client_config(&published.url(), ca, None)?.rustls_client_config()?;
    tls.alpn_protocols = vec![PROBE_PROTOCOL.into(), "http/1.1".into()];
    let (name, stream) = (ServerName::try_from(published.host.clone())?, endpoint::connect(dialed).await?);
    let mut stream = TlsConnector::from(Arc::new(tls)).connect(name, stream).await?;
    Ok(tokio::io::AsyncWriteExt::shutdown(&mut stream).await?)
}
