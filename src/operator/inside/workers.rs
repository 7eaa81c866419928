//! What workers wait for, and what shows of them. It is looked at more often than the other objects are.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::DaemonSet;
use kube::{Api, Client};
use parking_lot::Mutex;
use serde_json::Value;

use super::parts::NAMESPACE;
use super::{agent, kubelet_certificates};
use crate::api::conditions::{Condition, ConditionStatus};
use crate::api::control_plane::TUNNEL_CONNECTED;
use crate::api::reason::Reason;
use crate::contract::Record;
use crate::operator::Error;
use crate::operator::components::tunnel::AGENT;
use crate::operator::periodic::PeriodicTask;
use crate::operator::plan::Plan;
use crate::reconcile::manifest::ensure_all;

const INTERVAL: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Workers {
    certificates: PeriodicTask,
    tunnel: PeriodicTask,
    agents: Arc<Mutex<Option<Agents>>>,
}

#[derive(Clone, Copy)]
struct Agents {
    connected: i32,
    wanted: i32,
}

impl Workers {
    /// Does what is due while an API server `is_serving`. Returns the tunnel's condition, if one is asked for.
    pub fn follow(&mut self, plan: &Plan, record: &Record, is_serving: bool) -> Option<Condition> {
        if !is_serving {
            *self = Self::default();
        }
        // A pause does not stop this, or the kubelets' certificates would expire.
        if is_serving && plan.verifies_kubelets && record.has_kubelet_signer {
            self.certificates.drive("", INTERVAL, || {
                let client = plan.client();
                async move { Ok(kubelet_certificates::approve_pending(&client?).await?) }
            });
        }
        let condition =
            |status: ConditionStatus, reason, message: &str| Condition::new(TUNNEL_CONNECTED, status, reason, message);
        let Some(tunnel) = &plan.site.tunnel else {
            let message = "This member runs control planes as processes, which take no workers";
            let unsupported = condition(ConditionStatus::False, Reason::TunnelUnsupported, message);
            return (plan.spec.tunnel.enabled == Some(true) && !plan.spec.paused).then_some(unsupported);
        };
        if is_serving {
            self.tunnel.drive("", INTERVAL, || {
                let (client, found) = (plan.client(), self.agents.clone());
                let objects = if plan.spec.paused { Vec::new() } else { agent::objects(plan) };
                async move {
                    let counted = count_agents(client?, &objects).await;
                    *found.lock() = counted.as_ref().ok().copied();
                    counted.map(drop)
                }
            });
        }
        let url = tunnel.endpoint.url();
        Some(match *self.agents.lock() {
            None if is_serving => {
                condition(ConditionStatus::Unknown, Reason::Progressing, "The agents have not been counted")
            }
            None => condition(ConditionStatus::False, Reason::NoReadyAPIServer, "No API server is ready"),
            Some(Agents { wanted: 0, .. }) => condition(ConditionStatus::False, Reason::NoAgents, "There is no worker"),
            Some(Agents { connected, wanted }) => {
                let reason = if connected > 0 { Reason::AgentsConnected } else { Reason::NoAgents };
                condition(
                    (connected > 0).into(),
                    reason,
                    &format!("{connected} of {wanted} agents are connected to {url}"),
                )
            }
        })
    }
}

/// An agent is ready while it is connected.
async fn count_agents(client: Client, objects: &[Value]) -> Result<Agents, Error> {
    let set = Api::<DaemonSet>::namespaced(client.clone(), NAMESPACE).get_opt(AGENT).await?;
    if set.is_none() {
        // Before the rollout that turns the tunnel on has ended. After it, a webhook on the workers could prevent this.
        ensure_all(&client, objects).await?;
    }
    let status = set.and_then(|set| set.status).unwrap_or_default();
    Ok(Agents { connected: status.number_ready, wanted: status.desired_number_scheduled })
}
