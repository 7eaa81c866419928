//! Airfield's own processes: the server, the managers and the gateways.

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::{self, ServiceSpec};
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::api::DynamicObject;
use kube::{Api, Client};
use serde_json::Value;

use super::cluster::HUB;
use super::folder::{Folder, State};
use super::service::{Probe, Program, Service, wait_for};
use crate::api::names::{API_SERVICE, FLEET_GROUP, GATEWAY_ACCOUNT, SERVER_SERVICE, SYSTEM_NAMESPACE};
use crate::install::manifests;
use crate::reconcile::MetadataPatch;
use crate::reconcile::manifest::named;

pub const SERVER: &str = "server";

const AGGREGATED_DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

pub fn is_component(name: &str) -> bool {
    cluster_of(name).is_some()
}

/// The cluster that the server, a manager or a gateway runs on.
pub fn cluster_of(name: &str) -> Option<String> {
    if name == SERVER {
        Some(HUB.to_owned())
    } else {
        name.strip_prefix("manager-").or(name.strip_prefix("gateway-")).map(|number| format!("member-{number}"))
    }
}

pub fn server(folder: &Folder, port: u16) -> Service {
    let pki = folder.cluster(HUB).join("pki");
    let args = vec![
        "serve".to_owned(),
        format!("--tls-cert-file={}/airfield-server.crt", pki.display()),
        format!("--tls-private-key-file={}/airfield-server.key", pki.display()),
        format!("--advertise-address=127.0.0.1:{port}"),
        format!("--identity={SERVER}"),
    ];
    component(folder, [SERVER, SERVER], args, port, Probe::Ready { ca: Some(pki.join("ca.crt")) })
}

/// The manager of a member, then its gateway, each with the name of its ServiceAccount.
pub fn of_member(folder: &Folder, state: &State, number: usize) -> Vec<(&'static str, Service)> {
    let (name, gateway_port) = (format!("manager-{number}"), state.gateways.get(number - 1).copied());
    let state_dir = format!("--state-dir={}/member-{number}", folder.planes().display());
    let mut args =
        vec!["manager".to_owned(), "--runtime=processes".to_owned(), state_dir, format!("--identity={name}")];
    args.extend(gateway_port.map(|port| format!("--local-gateway=127.0.0.1:{port}")));
    let manager = component(folder, [&name, &name], args, state.managers[number - 1], Probe::Ready { ca: None });
    let gateway = gateway_port.map(|port| {
        let args = ["gateway", "--shutdown-delay=0s", "--drain-timeout=1s"].map(str::to_owned).into();
        (GATEWAY_ACCOUNT, component(folder, [&format!("gateway-{number}"), &name], args, port, Probe::Listens))
    });
    [("airfield-manager", manager)].into_iter().chain(gateway).collect()
}

/// It reads the settings file of the process `settings_of`.
fn component(
    folder: &Folder,
    [name, settings_of]: [&str; 2],
    mut args: Vec<String>,
    port: u16,
    probe: Probe,
) -> Service {
    args.extend([format!("--kubeconfig={}", folder.credential(name).display()), format!("--listen=127.0.0.1:{port}")]);
    let (name, config) = (name.to_owned(), folder.config(settings_of));
    args.extend(config.exists().then(|| format!("--config={}", config.display())));
    Service { folder: folder.clone(), name, program: Program::Airfield, args, ports: vec![port], probe }
}

/// The APIService of `apiservice/`, led to the server on loopback, and the Service that does so.
pub fn registration(ca_pem: &str, port: u16) -> Result<[DynamicObject; 2]> {
    let api_service = manifests::hub().into_iter().find(|object| manifests::kind(object) == "APIService");
    let mut api_service = api_service.context("apiservice/ holds no APIService")?;
    api_service.data["spec"]["caBundle"] = BASE64_STANDARD.encode(ca_pem).into();
    api_service.data["spec"]["service"]["port"] = port.into();
    let spec = ServiceSpec {
        type_: Some("ExternalName".into()),
        external_name: Some("localhost".into()),
        ..Default::default()
    };
    let service = v1::Service { metadata: named(SYSTEM_NAMESPACE, SERVER_SERVICE), spec: Some(spec), status: None };
    let service = manifests::object(&service);
    Ok([service, api_service])
}

/// Waits until the hub routes to the server and lists its resources.
pub async fn await_api_service(hub: &Client) -> Result<()> {
    let api = Api::<APIService>::all(hub.clone());
    let check = || async {
        let outcome = is_served(hub, &api).await;
        if outcome.is_err() {
            // The hub backs off for up to a minute, but looks again at once when the object changes.
            let now = jiff::Timestamp::now().as_second().to_string();
            MetadataPatch::default().annotation("airfield.dev/checked-at", Some(&now)).send(&api, API_SERVICE).await?;
        }
        outcome
    };
    wait_for("the APIService", check).await
}

async fn is_served(hub: &Client, api: &Api<APIService>) -> Result<()> {
    let conditions = api.get(API_SERVICE).await?.status.and_then(|status| status.conditions);
    let available = conditions.into_iter().flatten().find(|it| it.type_ == "Available").context("not checked yet")?;
    if available.status != "True" {
        bail!(available.message.unwrap_or_default());
    }
    let request = http::Request::get("/apis").header(http::header::ACCEPT, AGGREGATED_DISCOVERY).body(Vec::new())?;
    let discovery: Value = hub.request(request).await?;
    let mut groups = discovery["items"].as_array().into_iter().flatten();
    let current = groups.any(|it| it["metadata"]["name"] == FLEET_GROUP && it["versions"][0]["freshness"] == "Current");
    ensure!(current, "the hub's discovery is stale");
    Ok(())
}
