//! The Service in front of CoreDNS changes only when a pod is ready for the change.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client};
use tokio::time::{Instant, sleep};

use super::addons::{DNS_LABEL, DNS_PORT_NAME};
use super::parts::NAMESPACE;
use crate::pods::health::is_serving;

const POLL: Duration = Duration::from_millis(500);
/// Less than a periodic task may take. The next one waits on.
const WAIT: Duration = Duration::from_secs(100);

/// False if pods still answer queries, but none on the port that the Service is to name.
pub async fn may_be_applied(client: &Client) -> kube::Result<bool> {
    let (pods, deadline) = (Api::<Pod>::namespaced(client.clone(), NAMESPACE), Instant::now() + WAIT);
    let servers = ListParams::default().labels(&format!("k8s-app={DNS_LABEL}")).limit(50);
    while Instant::now() < deadline {
        if !would_cut_off(&pods.list(&servers).await?.items) {
            return Ok(true);
        }
        sleep(POLL).await;
    }
    Ok(false)
}

fn would_cut_off(pods: &[Pod]) -> bool {
    let has_port = |pod: &Pod| {
        let mut ports = pod.spec.iter().flat_map(|spec| &spec.containers).flat_map(|it| it.ports.iter().flatten());
        ports.any(|port| port.name.as_deref() == Some(DNS_PORT_NAME))
    };
    pods.iter().any(is_serving) && !pods.iter().any(|pod| is_serving(pod) && has_port(pod))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_service_stays_while_only_pods_without_its_port_serve() {
        let pod = |port: &str, ready: &str| -> Pod {
            let spec = json!({"containers": [{"name": "coredns", "ports": [{"name": port, "containerPort": 53}]}]});
            serde_json::from_value(
                json!({"spec": spec, "status": {"conditions": [{"type": "Ready", "status": ready}]}}),
            )
            .unwrap()
        };
        assert!(would_cut_off(&[pod("other", "True"), pod("dns", "False")]));
        assert!(!would_cut_off(&[pod("other", "True"), pod("dns", "True")]));
        assert!(!would_cut_off(&[pod("other", "False")]) && !would_cut_off(&[]));
    }
}
