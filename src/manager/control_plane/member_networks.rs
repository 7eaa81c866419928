//! The member's own pod, Service and node addresses, which no tenant's API server may dial.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use k8s_openapi::api::core::v1::{Node, NodeAddress, Pod, PodIP};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, ObjectMeta};
use kube::runtime::watcher;
use kube::{Api, Client, Resource};
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::api::reason::Reason;
use crate::contract::Problem;
use crate::reconcile::{Cache, Key, Next, Queue};

const RESYNC: Duration = Duration::from_secs(60);
const FIRST_READ: Duration = Duration::from_secs(10);
const PAGE: u32 = 500;
/// Where a network plugin ignores the nodes' ranges, a pod stands for the 256 addresses around it.
const POD_BLOCK_BITS: u8 = 8;

/// A Node without its long lists.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = Node)]
struct NodeNetworks {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Addresses,
    #[serde(default)]
    status: Addresses,
}

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = Pod)]
struct PodNetworks {
    metadata: ObjectMeta,
    #[serde(default)]
    status: Addresses,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Addresses {
    #[serde(rename = "podCIDRs")]
    pod_cidrs: Vec<String>,
    addresses: Vec<NodeAddress>,
    #[serde(rename = "podIPs")]
    pod_ips: Vec<PodIP>,
}

/// `None` until the member has been read.
#[derive(Default)]
pub struct MemberNetworks(watch::Sender<Option<Vec<IpNet>>>);

impl MemberNetworks {
    pub async fn get(&self) -> Result<Vec<IpNet>, Problem> {
        let mut known = self.0.subscribe();
        let found = timeout(FIRST_READ, known.wait_for(Option::is_some)).await.ok().and_then(|it| it.ok()?.clone());
        let message =
            "The manager has not been able to list the member's Nodes, pods and ServiceCIDRs; its log says why";
        found.ok_or_else(|| Problem::new(Reason::RuntimeFailed, message))
    }

    /// Follows them for ever, and calls `changed` after each change.
    pub async fn follow(&self, client: &Client, changed: impl Fn()) {
        let nodes = Cache::<NodeNetworks>::watch(Api::all(client.clone()), watcher::Config::default());
        nodes.synced().await;
        let (queue, key) = (Queue::new("member-networks"), || Key::cluster(""));
        queue.on_changed(&nodes, |old, new| (&old.spec, &old.status) == (&new.spec, &new.status), move |_| [key()]);
        queue.push(key());
        let read = |_| async {
            let mut ranges = service_ranges(client).await?;
            for node in nodes.all() {
                ranges.extend(node.spec.pod_cidrs.iter().filter_map(|range| range.parse::<IpNet>().ok()));
                let addresses = node.status.addresses.iter().filter_map(|it| it.address.parse::<IpAddr>().ok());
                ranges.extend(addresses.map(|address| IpNet::from(address.to_canonical())));
            }
            let declared = IpNet::aggregate(&ranges);
            ranges.extend(other_pods(client, &declared).await?);
            let found = Some(IpNet::aggregate(&ranges));
            if self.0.send_replace(found.clone()) != found {
                changed();
            }
            Ok::<_, kube::Error>(Next::After(RESYNC))
        };
        queue.run(1, read).await;
    }
}

/// Kubernetes tells them from 1.33 on. A NetworkPolicy sees the pod behind a Service anyway.
async fn service_ranges(client: &Client) -> kube::Result<Vec<IpNet>> {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("networking.k8s.io", "v1", "ServiceCIDR"));
    let found = match Api::<DynamicObject>::all_with(client.clone(), &kind).list(&ListParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
        listed => listed?.items,
    };
    let ranges = found.iter().filter_map(|it| it.data["spec"]["cidrs"].as_array()).flatten();
    Ok(ranges.filter_map(|range| range.as_str()?.parse().ok()).collect())
}

/// The blocks of the pods outside `declared`, which is sorted. If the first page has none, the plugin keeps to those ranges.
async fn other_pods(client: &Client, declared: &[IpNet]) -> kube::Result<BTreeSet<IpNet>> {
    let (pods, mut blocks) = (Api::<PodNetworks>::all(client.clone()), BTreeSet::new());
    let mut params = ListParams::default().fields("status.phase=Running,spec.hostNetwork=false").limit(PAGE);
    loop {
        let page = pods.list(&params).await?;
        let addresses = page.iter().flat_map(|pod| &pod.status.pod_ips).filter_map(|it| it.ip.parse().ok());
        blocks.extend(addresses.filter_map(|address| block_outside(declared, address)));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() || blocks.is_empty() {
            return Ok(blocks);
        }
    }
}

fn block_outside(declared: &[IpNet], address: IpAddr) -> Option<IpNet> {
    let nearest = declared[..declared.partition_point(|range| range.addr() <= address)].last();
    let block = IpNet::new(address, IpNet::from(address).max_prefix_len() - POD_BLOCK_BITS).ok()?;
    (!nearest.is_some_and(|range| range.contains(&address))).then(|| block.trunc())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pod_outside_the_declared_ranges_adds_a_block() {
        let declared =
            IpNet::aggregate(&["fd00::/64", "10.244.0.0/24", "10.0.0.7/32"].map(|it| it.parse().unwrap()).into());
        let block = |address: &str| block_outside(&declared, address.parse().unwrap()).map(|it| it.to_string());
        assert_eq!(["10.244.0.9", "10.0.0.7", "fd00::9"].map(block), [None, None, None]);
        assert_eq!(
            ["10.244.1.9", "9.0.0.1", "fd01::109"].map(|it| block(it).unwrap()),
            ["10.244.1.0/24", "9.0.0.0/24", "fd01::100/120"]
        );
    }
}
