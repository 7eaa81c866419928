//! kube-proxy and CoreDNS, for worker nodes.

use serde_json::{Value, json};

use super::parts::{NAMESPACE, RBAC, account_subject, cluster_binding, config_map, service_account, workload};
use crate::operator::plan::Plan;
use crate::operator::site::nth_address;

/// The DNS Service's place in the Service range, by convention.
pub const DNS_OFFSET: u32 = 10;
pub const CUSTOM_ZONES_ADVICE: &str =
    "Put your own zones in the ConfigMap coredns-custom, under keys that end in .server or .override.";
pub const DNS_LABEL: &str = "kube-dns";
pub const DNS_PORT_NAME: &str = "dns";

pub fn kube_proxy(plan: &Plan) -> Vec<Value> {
    const NAME: &str = "kube-proxy";
    const TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
    // The Service `kubernetes` works only once kube-proxy does.
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": NAME,
        "contexts": [{"name": NAME, "context": {"cluster": NAME, "user": NAME}}],
        "clusters": [{"name": NAME, "cluster": {"server": plan.site.endpoint.url(), "certificate-authority": format!("{TOKEN}/ca.crt")}}],
        "users": [{"name": NAME, "user": {"tokenFile": format!("{TOKEN}/token")}}],
    });
    let configuration = json!({
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": "/etc/kube-proxy/kubeconfig.conf"},
        "clusterCIDR": plan.spec.network.pod_cidr.as_deref().unwrap_or_default(),
        // The size of the conntrack table is the node's own business.
        "conntrack": {"maxPerCore": 0},
    });
    let files = json!({"config.conf": configuration.to_string(), "kubeconfig.conf": kubeconfig.to_string()});
    let pod = json!({
        "serviceAccountName": NAME,
        "priorityClassName": "system-node-critical",
        "hostNetwork": true,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"operator": "Exists"}],
        "containers": [{
            "name": NAME,
            "image": plan.assignment.programs.kube_proxy,
            "command": [NAME, "--config=/etc/kube-proxy/config.conf", "--hostname-override=$(NODE)"],
            "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
            "securityContext": {"privileged": true},
            "volumeMounts": [
                {"name": "config", "mountPath": "/etc/kube-proxy"},
                {"name": "xtables-lock", "mountPath": "/run/xtables.lock"},
            ],
        }],
        "volumes": [
            {"name": "config", "configMap": {"name": NAME}},
            {"name": "xtables-lock", "hostPath": {"path": "/run/xtables.lock", "type": "FileOrCreate"}},
        ],
    });
    vec![
        service_account(NAME),
        cluster_binding("airfield:kube-proxy", "system:node-proxier", account_subject(NAME)),
        workload(plan, "DaemonSet", NAME, NAME, &files, pod),
        config_map(NAMESPACE, NAME, files),
    ]
}

pub fn core_dns(plan: &Plan) -> Vec<Value> {
    const NAME: &str = "coredns";
    const PORTS: [(&str, &str); 2] = [(DNS_PORT_NAME, "UDP"), ("dns-tcp", "TCP")];
    let network = &plan.spec.network;
    // The name and the suffixes are those that k3s and AKS use.
    const CUSTOM: &str = "/etc/coredns-custom";
    let corefile = format!(
        "# Airfield undoes edits here. {CUSTOM_ZONES_ADVICE}
.:53 {{
    errors
    health
    ready
    kubernetes {} in-addr.arpa ip6.arpa {{
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }}
    forward . /etc/resolv.conf
    cache 30
    loadbalance
    reload
    import {CUSTOM}/*.override
}}
import {CUSTOM}/*.server
",
        network.dns_domain
    );
    let files = json!({"Corefile": corefile});
    let pod = json!({
        "serviceAccountName": NAME,
        "priorityClassName": "system-cluster-critical",
        "dnsPolicy": "Default",
        // Tenants' NetworkPolicies allow port 53. This lets any build of CoreDNS listen there without root.
        "securityContext": {"sysctls": [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "53"}]},
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "containers": [{
            "name": NAME,
            "image": plan.assignment.programs.core_dns,
            "args": ["-conf", "/etc/coredns/Corefile"],
            "ports": PORTS.map(|(name, protocol)| json!({"name": name, "containerPort": 53, "protocol": protocol})),
            "resources": {"requests": {"cpu": "50m", "memory": "70Mi"}},
            "livenessProbe": {"httpGet": {"path": "/health", "port": 8080}, "initialDelaySeconds": 60},
            "readinessProbe": {"httpGet": {"path": "/ready", "port": 8181}, "periodSeconds": 2},
            "securityContext": {
                "runAsUser": 65532,
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                // Upstream's binary carries this capability, and does not start without it.
                "capabilities": {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]},
            },
            "volumeMounts": [{"name": "config", "mountPath": "/etc/coredns"}, {"name": "custom", "mountPath": CUSTOM}],
        }],
        "volumes": [
            {"name": "config", "configMap": {"name": NAME}},
            {"name": "custom", "configMap": {"name": "coredns-custom", "optional": true}},
        ],
    });
    vec![
        service_account(NAME),
        json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "ClusterRole",
            "metadata": {"name": "airfield:coredns"},
            "rules": [
                {"apiGroups": [""], "resources": ["endpoints", "services", "pods", "namespaces"], "verbs": ["list", "watch"]},
                {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": ["list", "watch"]},
            ],
        }),
        cluster_binding("airfield:coredns", "airfield:coredns", account_subject(NAME)),
        // It sets no number of replicas, which leaves that to the cluster's administrator.
        workload(plan, "Deployment", NAME, DNS_LABEL, &files, pod),
        config_map(NAMESPACE, NAME, files),
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": "kube-dns", "namespace": NAMESPACE, "labels": {"k8s-app": DNS_LABEL}},
            "spec": {
                "clusterIP": nth_address(&network.service_cidr, DNS_OFFSET),
                "selector": {"k8s-app": DNS_LABEL},
                "ports": PORTS.map(|(name, protocol)| json!({"name": name, "port": 53, "targetPort": name, "protocol": protocol})),
            },
        }),
    ]
}
