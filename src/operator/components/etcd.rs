use super::rendered::{Flags, Rendered};
use crate::operator::certificates::ETCD;
use crate::operator::plan::Plan;
use crate::operator::workload::Probe;
use crate::reconcile::manifest::string_map;

pub(super) fn render(plan: &Plan) -> Rendered {
    let peers = plan.site.etcd.iter().map(|peer| format!("{}=https://{}:{}", peer.name, peer.host, peer.peer_port));
    let is_needed = plan.spec.replicas > 0 || plan.is_restoring() || plan.maintenance.is_some();
    let runs = is_needed && plan.spec.datastore.external.is_none();
    Rendered {
        replicas: if runs { plan.spec.datastore.replicas } else { 0 },
        program: plan.assignment.programs.etcd.clone(),
        flags: string_map([
            ("name", "$(NAME)"),
            ("data-dir", "$(DATA)/etcd"),
            ("logger", "zap"),
            ("listen-client-urls", "https://$(BIND):$(PORT)"),
            ("advertise-client-urls", "https://$(HOST):$(PORT)"),
            ("listen-peer-urls", "https://$(BIND):$(PEER_PORT)"),
            ("initial-advertise-peer-urls", "https://$(HOST):$(PEER_PORT)"),
            ("initial-cluster", &peers.collect::<Vec<_>>().join(",")),
            ("initial-cluster-token", &plan.namespace),
            ("client-cert-auth", "true"),
            ("trusted-ca-file", "$(FILES)/ca.crt"),
            ("cert-file", "$(FILES)/etcd.pem"),
            ("key-file", "$(FILES)/etcd.pem"),
            ("peer-client-cert-auth", "true"),
            ("peer-trusted-ca-file", "$(FILES)/ca.crt"),
            ("peer-cert-file", "$(FILES)/etcd.pem"),
            ("peer-key-file", "$(FILES)/etcd.pem"),
            ("snapshot-count", "10000"),
        ]),
        files: string_map([("ca.crt", &plan.keys.trusted(|it| it.etcd.own_cert_pem()))]),
        reloaded_files: string_map([("etcd.pem", &plan.certificates.bundle(ETCD))]),
        probe: Probe { path: "/health".into(), identity: Some("etcd.pem".into()) },
        ..Rendered::default()
    }
}

/// Raises the quota to what a restored backup needs.
pub(super) fn fit_quota(plan: &Plan, flags: &mut Flags) {
    const FLAG: &str = "quota-backend-bytes";
    if let Some(needed) = plan.restore.as_ref().and_then(|restore| restore.quota_bytes) {
        let configured = flags.get(FLAG).and_then(|bytes| bytes.last()?.parse().ok()).unwrap_or(0);
        flags.insert(FLAG.to_owned(), vec![needed.max(configured).to_string()]);
    }
}
