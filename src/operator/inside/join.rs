//! What `kubeadm join` looks for in a cluster.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::parts::{RBAC, cluster_binding, config_map, grant, subject};
use crate::api::hosting::BOOTSTRAP_GROUP;
use crate::operator::plan::Plan;
use crate::operator::site::nth_address;
use crate::pki::Authority;

pub fn objects(plan: &Plan) -> Vec<Value> {
    let (joining, nodes) = (subject("Group", BOOTSTRAP_GROUP), subject("Group", "system:nodes"));
    let approval = "system:certificates.k8s.io:certificatesigningrequests";
    let mut objects = vec![
        config_map("kube-public", "cluster-info", json!({"kubeconfig": cluster_info(plan).to_string()})),
        config_map(
            "kube-system",
            "kubeadm-config",
            json!({"ClusterConfiguration": cluster_configuration(plan).to_string()}),
        ),
        config_map("kube-system", "kubelet-config", json!({"kubelet": kubelet_configuration(plan).to_string()})),
        cluster_binding("airfield:node-bootstrap", "system:node-bootstrapper", joining.clone()),
        cluster_binding("airfield:node-approve", &format!("{approval}:nodeclient"), joining.clone()),
        cluster_binding("airfield:node-renew", &format!("{approval}:selfnodeclient"), nodes.clone()),
        // kubeadm checks that the node's name is free.
        json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "ClusterRole",
            "metadata": {"name": "airfield:get-nodes"},
            "rules": [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}],
        }),
        cluster_binding("airfield:get-nodes", "airfield:get-nodes", joining.clone()),
    ];
    objects.extend(readable("kube-public", &["cluster-info"], &[subject("User", "system:anonymous")]));
    objects.extend(readable("kube-system", &["kubeadm-config", "kubelet-config", "kube-proxy"], &[joining, nodes]));
    objects
}

fn readable(namespace: &str, config_maps: &[&str], subjects: &[Value]) -> [Value; 2] {
    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": config_maps, "verbs": ["get"]});
    grant(namespace, "airfield:join", rule, subjects)
}

fn cluster_info(plan: &Plan) -> Value {
    // A kubelet trusts this for its clients too.
    let ca = BASE64_STANDARD.encode(plan.keys.published_cas(Authority::own_cert_pem));
    let cluster = json!({"server": plan.site.endpoint.url(), "certificate-authority-data": ca});
    json!({"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "", "cluster": cluster}]})
}

fn cluster_configuration(plan: &Plan) -> Value {
    let network = &plan.spec.network;
    json!({
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "ClusterConfiguration",
        "clusterName": plan.name,
        "kubernetesVersion": plan.assignment.version,
        "controlPlaneEndpoint": plan.site.endpoint.url().trim_start_matches("https://"),
        "networking": {
            "dnsDomain": network.dns_domain,
            "serviceSubnet": network.service_cidr,
            "podSubnet": network.pod_cidr.as_deref().unwrap_or_default(),
        },
    })
}

fn kubelet_configuration(plan: &Plan) -> Value {
    let mut configuration = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {
            "anonymous": {"enabled": false},
            "webhook": {"enabled": true},
            "x509": {"clientCAFile": "/etc/kubernetes/pki/ca.crt"},
        },
        "authorization": {"mode": "Webhook"},
        "cgroupDriver": "systemd",
        "clusterDNS": Vec::from_iter(nth_address(&plan.spec.network.service_cidr, super::addons::DNS_OFFSET)),
        "clusterDomain": plan.spec.network.dns_domain,
        "rotateCertificates": true,
        "staticPodPath": "/etc/kubernetes/manifests",
    });
    if plan.verifies_kubelets {
        configuration["serverTLSBootstrap"] = true.into();
    }
    configuration
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operator::site::Site;

    #[test]
    fn workers_are_not_told_to_trust_a_supplied_cas_parent() {
        let mut plan = Plan::example(json!({"version": "v1.34.3"}), json!({}), Site::example());
        let (ca, parent) = (&plan.keys.current.cluster, Authority::generate("parent").unwrap());
        let own = BASE64_STANDARD.encode(ca.cert_pem().trim());
        plan.keys.current.cluster =
            Authority::load(&[ca.cert_pem(), parent.cert_pem()].concat(), ca.key_pem()).unwrap();
        assert_eq!(cluster_info(&plan)["clusters"][0]["cluster"]["certificate-authority-data"], own);
    }
}
