//! Lets one of three members of etcd stop without failing a write.
//!
//! Raft drops the writes that reach a leader while it hands over, and the API server answers those with 500. So writes are
//! first held up in admission, by a webhook that never answers and whose failure is ignored.

use std::net::SocketAddr;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::Error;
use super::components::Datastore;
use super::plan::Plan;
use super::rollout::{Step, in_place, live};
use super::site::EtcdMember;
use super::workload::{Instance, Workload};
use crate::api::hosting::Component;
use crate::etcd;
use crate::reconcile::manifest::{delete_if_applied, ensure};
use crate::telemetry::chain;

/// The longest that a write waits, whatever becomes of the operator. Leader elections allow a request 5 s.
const HOLD_SECONDS: u64 = 3;
/// After this long with no write, every API server knows the webhook and the writes from before have ended.
const QUIET: Duration = Duration::from_millis(500);
const QUIET_TIMEOUT: Duration = Duration::from_secs(2);
/// For the runtime to signal the member. An etcd before 3.5 then cuts off its requests.
const LINGER: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(8);
const RELEASE_ATTEMPTS: usize = 60;

#[derive(Default)]
pub struct Drainer {
    /// The last member that was drained, and for which revision.
    drained: (String, String),
    release: Option<AbortOnDropHandle<()>>,
}

impl Drainer {
    /// Prepares for applying `workload`, if that stops a member that serves. A failure costs only what this would spare.
    pub async fn before_applying(&mut self, plan: &Plan, workload: &Workload, instances: &[Instance]) {
        let Some(member) = next_to_stop(plan, workload, instances) else { return };
        let turn = (member.name.clone(), workload.revision.clone());
        if std::mem::replace(&mut self.drained, turn) == self.drained {
            return;
        }
        let Ok(client) = plan.client() else { return };
        // It would remove the new webhook.
        self.release = None;
        let mut listener = None;
        let drain = async {
            // The API servers reach the operator at the address from which it reaches etcd.
            let own = TcpStream::connect((&*member.host, member.client_port)).await?.local_addr()?;
            let address = listener.insert(TcpListener::bind((own.ip(), 0)).await?).local_addr()?;
            ensure(&client, &webhook(address)).await?;
            Ok::<_, Error>(hand_over(plan, member).await?)
        };
        if let Err(error) = timeout(TIMEOUT, drain).await.unwrap_or_else(|late| Err(late.into())) {
            tracing::warn!(member = member.name, error = chain(&error), "cannot drain a member of etcd");
        }
        self.release = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            sleep(LINGER).await;
            drop(listener);
            let remove = || async { delete_if_applied(&client, &leftover()).await };
            let attempts = ConstantBuilder::default().with_max_times(RELEASE_ATTEMPTS);
            if let Err(error) = remove.retry(attempts).sleep(sleep).await {
                tracing::warn!(error = chain(&error), "cannot remove the webhook that held up writes");
            }
        })));
    }
}

fn next_to_stop<'a>(plan: &'a Plan, workload: &Workload, instances: &[Instance]) -> Option<&'a EtcdMember> {
    let is_in_use = workload.component == Component::Etcd
        && workload.replicas > 1
        && live(instances, Component::Etcd).all(|member| member.ready)
        && live(instances, Component::ApiServer).any(|server| server.ready);
    let Step::Stop(name) = in_place(workload, instances).filter(|_| is_in_use)? else { return None };
    plan.site.etcd.iter().find(|member| member.name == name)
}

/// Waits for the writes to end, and has another member lead.
async fn hand_over(plan: &Plan, member: &EtcdMember) -> Result<(), etcd::Error> {
    let Datastore { ca, identity, .. } = Datastore::of(plan);
    let (etcd, deadline) =
        (etcd::Client::new(&member.client_url(), &ca, &identity).await?, Instant::now() + QUIET_TIMEOUT);
    let mut seen = (0, Instant::now());
    while seen.1.elapsed() < QUIET && Instant::now() < deadline {
        let revision = etcd.revision().await?;
        seen = if revision == seen.0 { seen } else { (revision, Instant::now()) };
        sleep(QUIET / 10).await;
    }
    let status = etcd.status().await?;
    match etcd.members().await?.iter().rfind(|other| other.id != status.leader) {
        Some(other) if status.leader == status.header.member_id => etcd.move_leader(other.id).await,
        _ => Ok(()),
    }
}

/// What an operator that was killed may have left in the hosted cluster.
pub fn leftover() -> Value {
    let metadata = json!({"name": "airfield-etcd-drain"});
    json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": metadata})
}

fn webhook(address: SocketAddr) -> Value {
    let mut configuration = leftover();
    configuration["webhooks"] = json!([{
        "name": "etcd-drain.airfield.dev",
        "clientConfig": {"url": format!("https://{address}/")},
        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*/*"], "operations": ["CREATE", "UPDATE", "DELETE"]}],
        "failurePolicy": "Ignore",
        "timeoutSeconds": HOLD_SECONDS,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }]);
    configuration
}
