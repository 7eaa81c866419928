//! kube-controller-manager and kube-scheduler.

use super::{Rendered, map};
use crate::api::control_plane::Controller;
use crate::operator::certificates::{CONTROLLER_MANAGER, SCHEDULER};
use crate::operator::plan::{Plan, Probe};
use crate::pki::kubeconfig;

pub(super) fn manager(plan: &Plan) -> Rendered {
    let (network, keys) = (&plan.spec.network, &plan.keys);
    let program = &plan.assignment.programs.controller_manager;
    let mut rendered = controller(plan, &plan.spec.controller_manager, CONTROLLER_MANAGER, program);
    rendered.flags.extend(map([
        ("controllers", "*,bootstrapsigner,tokencleaner"),
        ("use-service-account-credentials", "true"),
        ("root-ca-file", "$(FILES)/ca.crt"),
        ("service-account-private-key-file", "$(FILES)/service-account.key"),
        ("cluster-signing-cert-file", "$(FILES)/signer.crt"),
        ("cluster-signing-key-file", "$(FILES)/signer.key"),
        ("service-cluster-ip-range", &network.service_cidr),
        ("flex-volume-plugin-dir", "$(DATA)/flexvolume"),
    ]));
    if let Some(pods) = &network.pod_cidr {
        rendered.flags.extend(map([("allocate-node-cidrs", "true"), ("cluster-cidr", pods)]));
    }
    rendered.files.extend(map([
        ("signer.crt", keys.cluster.own_cert_pem()),
        ("signer.key", keys.cluster.key_pem()),
        ("service-account.key", &keys.service_account.private),
    ]));
    rendered
}

pub(super) fn scheduler(plan: &Plan) -> Rendered {
    controller(plan, &plan.spec.scheduler, SCHEDULER, &plan.assignment.programs.scheduler)
}

fn controller(plan: &Plan, options: &Controller, certificate: &str, program: &str) -> Rendered {
    let (ca, identity) = (plan.keys.cluster.cert_pem(), plan.certificates.identity(certificate));
    Rendered {
        // Only the leader works, so one standby is enough.
        replicas: if options.enabled { plan.spec.replicas.min(2) } else { 0 },
        program: program.to_owned(),
        flags: map([
            ("kubeconfig", "$(FILES)/kubeconfig"),
            ("bind-address", "$(BIND)"),
            ("secure-port", "$(PORT)"),
            ("tls-cert-file", "$(FILES)/serving.pem"),
            ("tls-private-key-file", "$(FILES)/serving.pem"),
            ("profiling", "false"),
        ]),
        files: map([
            ("ca.crt", ca),
            ("serving.pem", &plan.certificates.bundle(certificate)),
            ("kubeconfig", &kubeconfig("local", &plan.site.local_url, ca, certificate, &identity)),
        ]),
        reloaded_files: map([]),
        probe: Probe { path: "/healthz".into(), identity: None },
    }
}
