//! Renders the clusterctl repository of this version.

use serde_json::{Value, json};

use crate::api::cluster_api::{CONTRACT, crds};
use crate::golden::assert_generated;
use crate::reconcile::manifest::to_json;

const PROVIDER: &str = "control-plane-airfield";
/// Not airfield-system, which `clusterctl delete --include-namespace` would take from a hub.
const NAMESPACE: &str = "airfield-cluster-api-system";
const CLUSTER_API: &str = "cluster.x-k8s.io/v1beta2";
const OWN_API: &str = "controlplane.cluster.x-k8s.io/v1alpha1";
const CLASS: &str = "airfield";

const CLUSTER: &str = "${CLUSTER_NAME}";
const PROJECT: &str = "${AIRFIELD_PROJECT}";
const SERVICE_TYPE: &str = "${AIRFIELD_SERVICE_TYPE:=Shared}";
const VERSION: &str = "${KUBERNETES_VERSION}";
const REPLICAS: &str = "${CONTROL_PLANE_MACHINE_COUNT}";
const HUB_KUBECONFIG: &str = r#"${AIRFIELD_HUB_KUBECONFIG:=""}"#;

#[test]
fn the_repository_is_current() {
    let [major, minor] =
        [env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR")].map(|it| it.parse::<u32>().unwrap());
    let series = json!([{"major": major, "minor": minor, "contract": CONTRACT}]);
    let metadata =
        json!({"apiVersion": "clusterctl.cluster.x-k8s.io/v1alpha3", "kind": "Metadata", "releaseSeries": series});
    for (file, objects) in [
        ("metadata", vec![metadata]),
        ("control-plane-components", components()),
        ("cluster-template", plain_cluster()),
        ("cluster-template-topology", vec![topology_cluster()]),
        (&format!("clusterclass-{CLASS}"), class()),
    ] {
        let yaml = serde_saphyr::to_string_multiple(&objects).unwrap();
        // clusterctl replaces variables in the text, where a name such as 123 or "no" needs quotes.
        let yaml = [CLUSTER, PROJECT].iter().fold(yaml, |yaml, name| yaml.replace(name, &format!("\"{name}\"")));
        assert_generated(
            &format!("deploy/clusterctl/{PROVIDER}/v{}/{file}.yaml", env!("CARGO_PKG_VERSION")),
            &format!(
                "# Written by hack/generate from src/cluster_api/repository.rs. Do not edit.\n{}\n",
                yaml.trim_end()
            ),
        );
    }
}

fn components() -> Vec<Value> {
    let base =
        [include_str!("../../deploy/cluster-api/rbac.yaml"), include_str!("../../deploy/cluster-api/provider.yaml")];
    let base = base.map(|text| {
        // clusterctl deletes a ClusterRole or its binding only if the name starts with the provider's namespace.
        let text = text.replace("airfield-cluster-api-manager", &format!("{NAMESPACE}-manager"));
        serde_saphyr::from_multiple::<Value>(&text.replace("airfield-system", NAMESPACE)).unwrap()
    });
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}});
    let mut objects = [vec![namespace], crds().iter().map(to_json).collect(), base.concat()].concat();
    for object in &mut objects {
        object["metadata"]["labels"]["cluster.x-k8s.io/provider"] = PROVIDER.into();
        if let Some(container) = object.pointer_mut("/spec/template/spec/containers/0") {
            container["image"] = "${AIRFIELD_IMAGE}".into();
            container["args"].as_array_mut().unwrap().extend(["--hub-kubeconfig".into(), HUB_KUBECONFIG.into()]);
        }
    }
    objects
}

fn named(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn cluster(mut spec: Value) -> Value {
    spec["clusterNetwork"] = json!({
        "pods": {"cidrBlocks": ["${POD_CIDR:=10.244.0.0/16}"]},
        "services": {"cidrBlocks": ["${SERVICE_CIDR:=10.96.0.0/16}"]},
    });
    named(CLUSTER_API, "Cluster", CLUSTER, spec)
}

/// Workers need both add-ons, and an address that they can reach.
fn for_workers() -> Value {
    json!({"serviceType": SERVICE_TYPE, "addons": {"kubeProxy": true, "coreDNS": true}})
}

fn plain_cluster() -> Vec<Value> {
    let (kind, name, mut spec) = ("AirfieldControlPlane", CLUSTER, for_workers());
    json_patch::merge(&mut spec, &json!({"project": PROJECT, "version": VERSION, "replicas": REPLICAS}));
    let reference = json!({"apiGroup": "controlplane.cluster.x-k8s.io", "kind": kind, "name": name});
    let infrastructure =
        json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "${INFRASTRUCTURE_KIND}", "name": name});
    vec![
        cluster(json!({"controlPlaneRef": reference, "infrastructureRef": infrastructure})),
        named(OWN_API, kind, name, spec),
    ]
}

fn topology_cluster() -> Value {
    cluster(json!({"topology": {
        "classRef": {"name": CLASS},
        "version": VERSION,
        "controlPlane": {"replicas": REPLICAS},
        "variables": [{"name": "project", "value": PROJECT}],
    }}))
}

fn class() -> Vec<Value> {
    let kind = "AirfieldControlPlaneTemplate";
    let project = json!({"type": "string", "description": "The Airfield project that holds the control plane."});
    let class = json!({
        "controlPlane": {"templateRef": {"apiVersion": OWN_API, "kind": kind, "name": CLASS}},
        "infrastructure": {"templateRef": {
            "apiVersion": "${INFRASTRUCTURE_API_VERSION}",
            "kind": "${INFRASTRUCTURE_TEMPLATE_KIND}",
            "name": "${INFRASTRUCTURE_TEMPLATE_NAME}",
        }},
        "variables": [{"name": "project", "required": true, "schema": {"openAPIV3Schema": project}}],
        "patches": [{"name": "project", "definitions": [{
            "selector": {"apiVersion": OWN_API, "kind": kind, "matchResources": {"controlPlane": true}},
            "jsonPatches": [{"op": "add", "path": "/spec/template/spec/project", "valueFrom": {"variable": "project"}}],
        }]}],
    });
    vec![
        named(OWN_API, kind, CLASS, json!({"template": {"spec": for_workers()}})),
        named(CLUSTER_API, "ClusterClass", CLASS, class),
    ]
}
