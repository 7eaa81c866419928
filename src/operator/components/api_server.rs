use serde_json::json;

use super::rendered::{Flags, Rendered};
use super::tunnel;
use crate::contract::secrets::{ETCD_CLIENT, EXTERNAL_ETCD};
use crate::operator::certificates::{API_SERVER, FRONT_PROXY_CLIENT, KUBELET_CLIENT};
use crate::operator::plan::Plan;
use crate::operator::rotation_state::RotationState;
use crate::operator::site::EtcdMember;
use crate::operator::workload::Probe;
use crate::pki::Authority;
use crate::reconcile::manifest::string_map;

const ISSUER_FLAG: &str = "service-account-issuer";

pub(super) fn render(plan: &Plan) -> Rendered {
    let (spec, keys, policy) = (&plan.spec, &plan.keys, &plan.assignment.policy);
    let etcd = Datastore::of(plan);
    let rollouts = keys.rotation.as_ref().map_or(0, |state| state.rollouts);
    let takes_tokens = !keys.rotation.as_ref().is_some_and(RotationState::suspends_bootstrap_tokens);
    let mut flags = string_map([
        ("bind-address", "$(BIND)"),
        ("secure-port", "$(PORT)"),
        ("advertise-address", "$(IP)"),
        // Workers cannot reach an instance's own address; the operator publishes the endpoint instead.
        ("endpoint-reconciler-type", "none"),
        ("tls-cert-file", "$(FILES)/serving.pem"),
        ("tls-private-key-file", "$(FILES)/serving.pem"),
        ("client-ca-file", "$(FILES)/client-ca.crt"),
        ("authorization-mode", "Node,RBAC"),
        ("enable-admission-plugins", "NodeRestriction"),
        ("enable-bootstrap-token-auth", &takes_tokens.to_string()),
        ("allow-privileged", "true"),
        ("profiling", "false"),
        ("service-cluster-ip-range", &spec.network.service_cidr),
        (ISSUER_FLAG, &own_issuer(plan)),
        ("service-account-key-file", "$(FILES)/service-account.pub"),
        ("service-account-signing-key-file", "$(FILES)/service-account.key"),
        ("etcd-servers", &etcd.servers.join(",")),
        ("etcd-prefix", &etcd.prefix),
        ("etcd-cafile", "$(FILES)/etcd-ca.crt"),
        ("etcd-certfile", "$(FILES)/etcd-client.pem"),
        ("etcd-keyfile", "$(FILES)/etcd-client.pem"),
        ("etcd-compaction-interval", &String::from(policy.compaction_interval)),
        ("encryption-provider-config", &format!("$(FILES)/{}", encryption_file(rollouts))),
        ("kubelet-client-certificate", "$(FILES)/kubelet-client.pem"),
        ("kubelet-client-key", "$(FILES)/kubelet-client.pem"),
        ("kubelet-preferred-address-types", "InternalIP,ExternalIP,Hostname"),
        ("proxy-client-cert-file", "$(FILES)/front-proxy-client.pem"),
        ("proxy-client-key-file", "$(FILES)/front-proxy-client.pem"),
        ("requestheader-client-ca-file", "$(FILES)/front-proxy-ca.crt"),
        ("requestheader-allowed-names", FRONT_PROXY_CLIENT),
        ("requestheader-username-headers", "X-Remote-User"),
        ("requestheader-group-headers", "X-Remote-Group"),
        ("requestheader-extra-headers-prefix", "X-Remote-Extra-"),
        // The hosted cluster's ClusterIPs mean nothing, or something else, where the API server runs.
        ("enable-aggregator-routing", "true"),
        ("shutdown-delay-duration", &format!("{}s", plan.site.drain_seconds)),
        ("shutdown-send-retry-after", "true"),
        ("shutdown-watch-termination-grace-period", "2s"),
    ]);
    let mut files = policy.api_server_files.clone();
    files.extend(string_map([
        ("ca.crt", keys.current.cluster.cert_pem()),
        ("hub-ca.crt", &keys.trusted(|it| it.hub.cert_pem())),
        ("client-ca.crt", &keys.client_cas()),
        ("front-proxy-ca.crt", &keys.trusted(|it| it.front_proxy.own_cert_pem())),
        ("etcd-ca.crt", &etcd.ca),
        ("etcd-client.pem", &etcd.identity),
        ("serving.pem", &plan.certificates.bundle(API_SERVER)),
        ("kubelet-client.pem", &plan.certificates.bundle(KUBELET_CLIENT)),
        ("front-proxy-client.pem", &plan.certificates.bundle(FRONT_PROXY_CLIENT)),
        ("service-account.key", &keys.signing().service_account.private),
        ("service-account.pub", &keys.trusted(|it| &it.service_account.public)),
        (&encryption_file(rollouts), &encryption(plan)),
    ]));
    if let Some(cas) = plan.kubelet_cas() {
        flags.extend(string_map([("kubelet-certificate-authority", "$(FILES)/kubelet-ca.crt")]));
        files.insert("kubelet-ca.crt".into(), cas);
    }
    if let Some(audit) = &policy.audit_policy {
        // Not to the output: a project's viewers may read that, and an audit log can hold Secrets.
        flags.extend(string_map([
            ("audit-policy-file", "$(FILES)/audit.json"),
            ("audit-log-path", "$(DATA)/audit.log"),
            ("audit-log-maxsize", "100"),
            ("audit-log-maxbackup", "2"),
        ]));
        files.insert("audit.json".into(), audit.to_string());
    }
    // Our own etcd is watched by itself. While it restarts, requests should wait, not lose every API server at once.
    let path =
        if spec.datastore.external.is_some() { "/readyz" } else { "/readyz?exclude=etcd&exclude=etcd-readiness" };
    // These are for the instances that are being replaced: probes must reach them, and they may have to start again.
    let mut reloaded_files = string_map([("ca.crt", &keys.published_cas(Authority::cert_pem))]);
    reloaded_files
        .extend((rollouts.saturating_sub(3)..rollouts).map(|earlier| (encryption_file(earlier), encryption(plan))));
    let mut rendered = Rendered {
        replicas: spec.replicas,
        program: plan.assignment.programs.api_server.clone(),
        flags,
        files,
        reloaded_files,
        probe: Probe { path: path.into(), identity: None },
        ..Rendered::default()
    };
    if let Some(site) = &plan.site.tunnel {
        tunnel::add(plan, site, &mut rendered);
    }
    rendered
}

/// Each step of a rotation has a name of its own, so that a pod whose kubelet has the earlier files does not start.
fn encryption_file(rollouts: u32) -> String {
    if rollouts == 0 { "encryption.json".to_owned() } else { format!("encryption-{rollouts}.json") }
}

fn own_issuer(plan: &Plan) -> String {
    format!("https://kubernetes.default.svc.{}", plan.spec.network.dns_domain)
}

/// The first issuer signs new tokens. Those that pods hold already need the one that signed them.
pub(super) fn keep_own_issuer(plan: &Plan, flags: &mut Flags) {
    let (issuers, own) = (flags.entry(ISSUER_FLAG.to_owned()).or_default(), own_issuer(plan));
    if !issuers.contains(&own) {
        issuers.push(own);
    }
}

/// The file with which to probe, if these flags may refuse anonymous requests. Any user may read the health paths.
pub(super) fn probe_identity(flags: &Flags) -> Option<String> {
    let is_off = flags.get("anonymous-auth").is_some_and(|values| *values != ["true"]);
    (is_off || flags.contains_key("authentication-config")).then(|| "kubelet-client.pem".to_owned())
}

/// How the API servers reach their etcd.
pub struct Datastore {
    pub servers: Vec<String>,
    pub prefix: String,
    pub ca: String,
    pub identity: String,
}

impl Datastore {
    pub fn of(plan: &Plan) -> Self {
        let supplied = |suffix| plan.supplied.get(&format!("{EXTERNAL_ETCD}{suffix}")).cloned().unwrap_or_default();
        match &plan.spec.datastore.external {
            Some(external) => Self {
                servers: external.endpoints.clone(),
                prefix: external.prefix.clone().unwrap_or_else(|| format!("/{}", plan.namespace)),
                ca: supplied("-ca.crt"),
                identity: format!("{}\n{}", supplied(".crt"), supplied(".key")),
            },
            None => Self {
                servers: plan.site.etcd.iter().map(EtcdMember::client_url).collect(),
                prefix: "/registry".into(),
                ca: plan.keys.trusted(|it| it.etcd.cert_pem()),
                identity: plan.certificates.bundle(ETCD_CLIENT),
            },
        }
    }
}

/// The first key of the first provider writes. All read, so that both can change.
fn encryption(plan: &Plan) -> String {
    let writing = &plan.keys.signing().encryption;
    let others = plan.keys.generations().map(|it| &it.encryption).filter(|key| *key != writing);
    let keys = Vec::from_iter([writing].into_iter().chain(others));
    let mut providers = [json!({"secretbox": {"keys": keys}}), json!({"identity": {}})];
    if !plan.spec.datastore.encrypt_secrets {
        providers.reverse();
    }
    let resources = json!([{"resources": ["secrets"], "providers": providers}]);
    json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": resources})
        .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operator::site::Site;

    #[test]
    fn the_encryption_configuration_matches_its_golden_file() {
        let mut plan = Plan::example(json!({"version": "v1.34.3"}), json!({}), Site::example());
        plan.keys.current.encryption.secret = "KEY".into();
        crate::golden::assert_golden(
            "encryption",
            &[serde_json::from_str::<serde_json::Value>(&encryption(&plan)).unwrap()],
        );
    }
}
