//! kube-controller-manager and kube-scheduler.

use super::rendered::{Flags, Rendered};
use crate::api::control_plane::Controller;
use crate::operator::certificates::{CONTROLLER_MANAGER, SCHEDULER};
use crate::operator::plan::Plan;
use crate::operator::workload::Probe;
use crate::pki::{Authority, kubeconfig};
use crate::reconcile::manifest::string_map;

pub(super) fn manager(plan: &Plan) -> Rendered {
    let (network, keys) = (&plan.spec.network, plan.keys.signing());
    let program = &plan.assignment.programs.controller_manager;
    let mut rendered = controller(plan, &plan.spec.controller_manager, CONTROLLER_MANAGER, program);
    rendered.flags.extend(string_map([
        ("controllers", "*,bootstrapsigner,tokencleaner"),
        ("use-service-account-credentials", "true"),
        ("root-ca-file", "$(FILES)/ca.crt"),
        ("service-account-private-key-file", "$(FILES)/service-account.key"),
        ("service-cluster-ip-range", &network.service_cidr),
        ("flex-volume-plugin-dir", "$(DATA)/flexvolume"),
    ]));
    let signers = match keys.kubelet.as_ref().filter(|_| plan.verifies_kubelets) {
        Some(ca) => {
            rendered.files.extend(string_map([("kubelet-ca.crt", ca.cert_pem()), ("kubelet-ca.key", ca.key_pem())]));
            // Once one signer has files of its own, each must be named.
            &[
                ("kubelet-serving-", "kubelet-ca"),
                ("kubelet-client-", "signer"),
                ("kube-apiserver-client-", "signer"),
                ("legacy-unknown-", "signer"),
            ][..]
        }
        None => &[("", "signer")],
    };
    for (signer, file) in signers {
        rendered.flags.insert(format!("cluster-signing-{signer}cert-file"), format!("$(FILES)/{file}.crt"));
        rendered.flags.insert(format!("cluster-signing-{signer}key-file"), format!("$(FILES)/{file}.key"));
    }
    if let Some(pods) = &network.pod_cidr {
        rendered.flags.extend(string_map([("allocate-node-cidrs", "true"), ("cluster-cidr", pods)]));
    }
    rendered.files.extend(string_map([
        ("signer.crt", keys.cluster.own_cert_pem()),
        ("signer.key", keys.cluster.key_pem()),
        ("service-account.key", &keys.service_account.private),
    ]));
    rendered
}

/// Sets the size of each node's range if Kubernetes' default does not fit the pod range, and nobody has set one.
pub(super) fn fit_node_mask(plan: &Plan, flags: &mut Flags) {
    const FLAG: &str = "node-cidr-mask-size";
    // It has a variant for each address family, and the controller-manager refuses both forms at once.
    if !flags.keys().any(|flag| flag.starts_with(FLAG))
        && let Some(mask) = plan.spec.network.pod_cidr.as_deref().and_then(node_mask)
    {
        flags.insert(FLAG.to_owned(), vec![mask.to_string()]);
    }
}

/// `None` where the default fits: /24 for IPv4, /64 for IPv6. A smaller range is split down to 16 addresses a node.
fn node_mask(pod_range: &str) -> Option<u8> {
    let (address, length) = pod_range.split_once('/')?;
    match (address.contains(':'), length.parse::<u8>().ok()?) {
        (false, length @ 25..=32) => Some((length + 2).min(28).max(length)),
        // The allocator tracks at most 2^16 IPv6 ranges.
        (true, length @ ..48) => Some(length + 16),
        (true, length @ 65..=128) => Some((length + 8).min(124).max(length)),
        _ => None,
    }
}

pub(super) fn scheduler(plan: &Plan) -> Rendered {
    controller(plan, &plan.spec.scheduler, SCHEDULER, &plan.assignment.programs.scheduler)
}

fn controller(plan: &Plan, options: &Controller, certificate: &str, program: &str) -> Rendered {
    let (ca, identity) = (plan.keys.server_cas(Authority::cert_pem), plan.certificates.identity(certificate));
    Rendered {
        // Only the leader works, so one standby is enough.
        replicas: if options.enabled { plan.spec.replicas.min(2) } else { 0 },
        program: program.to_owned(),
        flags: string_map([
            ("kubeconfig", "$(FILES)/kubeconfig"),
            ("bind-address", "$(BIND)"),
            ("secure-port", "$(PORT)"),
            ("tls-cert-file", "$(FILES)/serving.pem"),
            ("tls-private-key-file", "$(FILES)/serving.pem"),
            ("profiling", "false"),
        ]),
        files: string_map([
            ("ca.crt", &ca),
            ("serving.pem", &plan.certificates.bundle(certificate)),
            ("kubeconfig", &kubeconfig("local", (&plan.site.local_url(), None), &ca, certificate, &identity)),
        ]),
        probe: Probe { path: "/healthz".into(), identity: None },
        ..Rendered::default()
    }
}
