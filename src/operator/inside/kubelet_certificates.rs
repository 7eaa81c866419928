//! Approves a kubelet's request for a serving certificate, if it asks only for its own Node's names and addresses.

use std::net::IpAddr;

use k8s_openapi::api::certificates::v1::{CertificateSigningRequest, CertificateSigningRequestCondition};
use k8s_openapi::api::core::v1::Node;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use crate::pki::Request;
use crate::reconcile::is_outdated;

const SIGNER: &str = "kubernetes.io/kubelet-serving";
const NODES: &str = "system:nodes";
const PAGE: u32 = 500;

/// One that does not fit stays pending, because a kubelet may ask before it has reported a new address.
pub async fn approve_pending(client: &Client) -> kube::Result<()> {
    let (requests, nodes) = (Api::<CertificateSigningRequest>::all(client.clone()), Api::<Node>::all(client.clone()));
    let mut params = ListParams::default().fields(&format!("spec.signerName={SIGNER}")).limit(PAGE);
    loop {
        let page = requests.list(&params).await?;
        for request in &page.items {
            let Some((name, asked)) = pending(request) else { continue };
            if nodes.get_opt(name).await?.is_some_and(|node| are_its_own(&asked, &node)) {
                approve(&requests, request).await?;
            }
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}

/// The node and the hosts that it asks for, if a node asks in its own name and nobody has decided yet.
fn pending(request: &CertificateSigningRequest) -> Option<(&str, Vec<String>)> {
    let is_decided = request.status.as_ref().is_some_and(|it| it.conditions.iter().flatten().next().is_some());
    let (spec, user) = (&request.spec, request.spec.username.as_deref().filter(|_| !is_decided)?);
    let node = user.strip_prefix("system:node:").filter(|name| crate::api::names::is_dns_name(name))?;
    let asked = Request::parse(&spec.request.0)?;
    let is_node = spec.groups.iter().flatten().any(|group| group == NODES);
    (is_node && asked.common_names == [user] && asked.groups == [NODES]).then_some((node, asked.hosts))
}

fn are_its_own(hosts: &[String], node: &Node) -> bool {
    let canonical = |host: &str| host.parse::<IpAddr>().map_or_else(|_| host.to_lowercase(), |it| it.to_string());
    let reported = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
    let own = Vec::from_iter(reported.map(|it| canonical(&it.address)).chain([node.name_any()]));
    // A wildcard would cover other nodes.
    !hosts.is_empty() && hosts.iter().all(|host| !host.contains('*') && own.contains(&canonical(host)))
}

async fn approve(api: &Api<CertificateSigningRequest>, request: &CertificateSigningRequest) -> kube::Result<()> {
    let approved = CertificateSigningRequestCondition {
        type_: "Approved".into(),
        status: "True".into(),
        reason: Some("AutoApproved".into()),
        message: Some("Airfield approves a serving certificate for the node's own names and addresses".into()),
        ..Default::default()
    };
    // With the version, it fails on another request that has taken the name.
    let patch =
        json!({"metadata": {"resourceVersion": request.resource_version()}, "status": {"conditions": [approved]}});
    match api.patch_approval(&request.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await {
        Err(error) if !is_outdated(&error) => Err(error),
        _ => Ok(()),
    }
}
