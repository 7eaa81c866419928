//! The components, as data. Nothing here does I/O.

mod api_server;
mod controllers;
mod etcd;
mod rendered;
pub mod tunnel;

pub use api_server::Datastore;

use self::rendered::{Flags, Rendered};
use super::plan::Plan;
use super::site::EtcdMember;
use super::workload::Workload;
use crate::api::control_plane::ControlPlaneSpec;
use crate::api::hosting::Component;
use crate::api::reason::Reason;
use crate::contract::Problem;
use crate::reconcile::manifest::fingerprint;

struct Declaration {
    component: Component,
    after: Option<Component>,
    render: fn(&Plan) -> Rendered,
}

/// In the order of a rollout.
const COMPONENTS: [Declaration; 4] = [
    Declaration { component: Component::Etcd, after: None, render: etcd::render },
    Declaration { component: Component::ApiServer, after: Some(Component::Etcd), render: api_server::render },
    Declaration {
        component: Component::ControllerManager,
        after: Some(Component::ApiServer),
        render: controllers::manager,
    },
    Declaration { component: Component::Scheduler, after: Some(Component::ApiServer), render: controllers::scheduler },
];

/// What these lists keep when someone sets them: workers could not join, or not safely, without it.
const ESSENTIAL: [(&str, &str); 2] =
    [("enable-admission-plugins", "NodeRestriction"), ("controllers", "bootstrapsigner,tokencleaner")];

pub fn workloads(plan: &Plan) -> Vec<Workload> {
    let policy = &plan.assignment.policy;
    let workload = |&Declaration { component, after, render }: &Declaration| {
        let Rendered { replicas, program, flags, mut files, reloaded_files, mut probe, extra_ports, sidecars } =
            render(plan);
        let mut flags: Flags = flags.into_iter().map(|(flag, value)| (flag, vec![value])).collect();
        flags.extend(policy.default_flags(component).map(|(flag, values)| (flag.to_owned(), values.to_vec())));
        let as_text = |values: &[String]| values.iter().map(|one| one.replace('$', "$$")).collect();
        flags.extend(extra_args(&plan.spec, component).map(|(flag, values)| (flag.to_owned(), as_text(values))));
        for (flag, needed) in ESSENTIAL {
            if let Some(list) = flags.get_mut(flag).and_then(|it| it.last_mut()).filter(|it| !it.ends_with(needed)) {
                *list = format!("{list},{needed}").trim_start_matches(',').to_owned();
            }
        }
        match component {
            Component::Etcd => etcd::fit_quota(plan, &mut flags),
            Component::ApiServer => {
                api_server::keep_own_issuer(plan, &mut flags);
                probe.identity = api_server::probe_identity(&flags);
            }
            Component::ControllerManager => controllers::fit_node_mask(plan, &mut flags),
            _ => {}
        }
        let args: Vec<_> =
            flags.iter().flat_map(|(flag, values)| values.iter().map(move |one| format!("--{flag}={one}"))).collect();
        let version = (component != Component::Etcd).then_some(plan.assignment.version);
        // One edit of the member's settings must not stop every lone etcd at once. It moves when it next starts.
        let is_lone_etcd = component == Component::Etcd && plan.spec.datastore.replicas == 1;
        let placement =
            (!is_lone_etcd).then(|| (&policy.node_selector, &policy.tolerations, policy.requests(component)));
        let mut revision = fingerprint(&(version, &program, &args, &files, &probe, placement));
        if !extra_ports.is_empty() || !sidecars.is_empty() {
            revision = fingerprint(&(revision, &extra_ports, &sidecars));
        }
        files.extend(reloaded_files);
        let may_run = component == Component::Etcd || plan.maintenance.is_none();
        let replicas = usize::try_from(replicas).ok().filter(|_| may_run).unwrap_or(0);
        let has_data = component == Component::Etcd && plan.has_data;
        // A member that rejoins replays the log, which does not hold the revision that the restore started from.
        let restore = plan.restore.as_ref().filter(|_| component == Component::Etcd && !(has_data && is_lone_etcd));
        let seed_revision = restore.map(|it| it.revision);
        let rejoin = (has_data && !is_lone_etcd).then(|| plan.site.etcd.iter().map(EtcdMember::client_url).collect());
        Workload {
            component,
            after,
            replicas,
            version,
            program,
            args,
            extra_ports,
            sidecars,
            files,
            probe,
            rendered: revision.clone(),
            revision,
            is_pending: false,
            has_data,
            seed_revision,
            rejoin,
            airfield: plan.assignment.programs.operator.clone(),
        }
    };
    COMPONENTS.iter().map(workload).collect()
}

/// The first flag in the spec that the member does not allow.
pub fn forbidden_flag(plan: &Plan) -> Option<Problem> {
    COMPONENTS.iter().find_map(|&Declaration { component, .. }| {
        let allowed = plan.assignment.policy.allowed_flags(component);
        let (flag, _) = extra_args(&plan.spec, component).find(|(flag, _)| !allowed.contains(flag))?;
        let allowed = if allowed.is_empty() { "none".to_owned() } else { allowed.join(", ") };
        let message = format!("this member does not allow {flag:?} for {}; it allows: {allowed}", component.name());
        Some(Problem::new(Reason::ArgumentNotAllowed, message))
    })
}

/// The prefix that the API servers use. The member's settings can replace it, or let the spec do so.
pub fn etcd_prefix(plan: &Plan) -> String {
    const FLAG: &str = "etcd-prefix";
    let (policy, component) = (&plan.assignment.policy, Component::ApiServer);
    let extra = extra_args(&plan.spec, component).filter(|_| policy.allowed_flags(component).contains(&FLAG));
    let flags = policy.default_flags(component).chain(extra).filter(|(flag, _)| *flag == FLAG);
    let given = flags.last().and_then(|(_, values)| values.last().cloned());
    given.unwrap_or_else(|| Datastore::of(plan).prefix)
}

fn extra_args(spec: &ControlPlaneSpec, component: Component) -> impl Iterator<Item = (&str, &[String])> {
    let flags = match component {
        Component::ApiServer => Some(&spec.api_server.extra_args),
        Component::ControllerManager => Some(&spec.controller_manager.extra_args),
        Component::Scheduler => Some(&spec.scheduler.extra_args),
        Component::Operator | Component::Etcd => None,
    };
    flags.into_iter().flatten().map(|(flag, value)| (flag.trim_start_matches('-'), value.values()))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use Component::{ApiServer, ControllerManager, Scheduler};
    use jiff::Timestamp;
    use serde_json::json;

    use super::*;
    use crate::operator::site::Site;
    use crate::pki::Authority;
    use crate::reconcile::manifest::string_map;

    fn rolled_by(change: impl FnOnce(&mut Plan)) -> Vec<Component> {
        let mut plan = Plan::example(json!({"version": "v1.34.3"}), json!({}), Site::example());
        let before = workloads(&plan);
        change(&mut plan);
        plan.renew(Timestamp::now());
        let changed = workloads(&plan).into_iter().zip(before).filter(|(now, then)| now.revision != then.revision);
        changed.map(|(workload, _)| workload.component).collect()
    }

    #[test]
    fn a_change_rolls_only_what_uses_it() {
        assert_eq!(rolled_by(|_| {}), []);
        assert_eq!(rolled_by(|plan| plan.spec.replicas = 3), []);
        assert_eq!(rolled_by(|plan| plan.spec.api_server.extra_sans = vec!["api.example.test".into()]), [ApiServer]);
        assert_eq!(
            rolled_by(|plan| plan.spec.scheduler.extra_args =
                [("feature-gates".into(), crate::api::flags::FlagValue::Text("A=true".into()))].into()),
            [Scheduler]
        );
        assert_eq!(rolled_by(|plan| plan.spec.network.pod_cidr = Some("10.244.0.0/16".into())), [ControllerManager]);
        let moved = |plan: &mut Plan| plan.assignment.policy.node_selector = string_map([("pool", "new")]);
        assert_eq!(rolled_by(moved), [ApiServer, ControllerManager, Scheduler], "a lone etcd keeps serving");
        let renewal = |plan: &mut Plan| plan.renew(Timestamp::now() + Duration::from_hours(300 * 24));
        assert_eq!(rolled_by(renewal), [ApiServer, ControllerManager, Scheduler], "etcd reloads its certificate");
    }

    #[test]
    fn the_node_mask_fits_the_pod_range_unless_one_is_set() {
        let mask = |range: &str, extra_args| {
            let options = json!({"extraArgs": extra_args});
            let spec = json!({"version": "1.34.3", "network": {"podCIDR": range}, "controllerManager": options});
            let args = workloads(&Plan::example(spec, json!({}), Site::example())).remove(2).args;
            args.iter().filter_map(|arg| arg.strip_prefix("--node-cidr-mask-size")).collect::<String>()
        };
        for (range, expected) in [
            ("10.0.0.0/7", ""),
            ("10.0.0.0/24", ""),
            ("10.0.0.0/25", "=27"),
            ("10.0.0.0/27", "=28"),
            ("10.0.0.0/30", "=30"),
            ("fd00::/32", "=48"),
            ("fd00::/47", "=63"),
            ("fd00::/48", ""),
            ("fd00::/64", ""),
            ("fd00::/112", "=120"),
            ("fd00::/126", "=126"),
        ] {
            assert_eq!(mask(range, json!({})), expected, "{range}");
        }
        assert_eq!(mask("10.0.0.0/25", json!({"node-cidr-mask-size": "26"})), "=26");
        assert_eq!(mask("10.0.0.0/25", json!({"node-cidr-mask-size-ipv4": "26"})), "-ipv4=26");
    }

    #[test]
    fn a_list_that_is_set_keeps_what_workers_need() {
        let spec = json!({
            "version": "1.34.3",
            "apiServer": {"extraArgs": {"enable-admission-plugins": "AlwaysPullImages"}},
            "controllerManager": {"extraArgs": {"controllers": "*,-ttl"}},
        });
        let all = workloads(&Plan::example(spec, json!({}), Site::example()));
        assert!(all[1].args.iter().any(|arg| arg == "--enable-admission-plugins=AlwaysPullImages,NodeRestriction"));
        assert!(all[2].args.iter().any(|arg| arg == "--controllers=*,-ttl,bootstrapsigner,tokencleaner"));
    }

    #[test]
    fn extra_args_need_the_allowlist_beat_the_defaults_and_stay_text() {
        let spec = json!({"version": "1.34.3", "apiServer": {"extraArgs": {"--oidc-client-id": "$(FILES)"}}});
        let refused = forbidden_flag(&Plan::example(spec.clone(), json!({}), Site::example())).unwrap();
        assert!(refused.message.contains("\"oidc-client-id\"") && refused.message.contains("event-ttl"));

        let policy = json!({
            "allowedArgs": {"apiServer": ["oidc-client-id"]},
            "defaultArgs": {"apiServer": {"oidc-client-id": "fleet", "oidc-ca-file": "$(FILES)/oidc.crt"}},
        });
        let plan = Plan::example(spec, policy, Site::example());
        assert_eq!(forbidden_flag(&plan), None);
        let oidc: Vec<_> = workloads(&plan).remove(1).args.into_iter().filter(|arg| arg.contains("oidc")).collect();
        assert_eq!(oidc, ["--oidc-ca-file=$(FILES)/oidc.crt", "--oidc-client-id=$$(FILES)"]);
    }

    fn api_server_with(extra_args: serde_json::Value) -> Workload {
        let spec = json!({"version": "1.34.3", "apiServer": {"extraArgs": extra_args}});
        workloads(&Plan::example(spec, json!({}), Site::example())).remove(1)
    }

    #[test]
    fn a_list_repeats_a_flag_and_earlier_tokens_stay_valid() {
        const OWN: &str = "https://kubernetes.default.svc.cluster.local";
        let issuers = |value| {
            let args = api_server_with(json!({"service-account-issuer": value})).args;
            Vec::from_iter(args.iter().filter_map(|it| Some(it.strip_prefix("--service-account-issuer=")?.to_owned())))
        };
        assert_eq!(issuers(json!([OWN, "b", "$(a)"])), [OWN, "b", "$$(a)"]);
        assert_eq!(issuers(json!("a")), ["a", OWN]);
    }

    #[test]
    fn a_probe_has_credentials_wherever_anonymous_requests_may_be_refused() {
        let has_identity = |extra_args| api_server_with(extra_args).probe.identity.is_some();
        assert_eq!([json!({}), json!({"anonymous-auth": true})].map(has_identity), [false; 2]);
        let off =
            [json!({"anonymous-auth": false}), json!({"--anonymous-auth": "0"}), json!({"authentication-config": "a"})];
        assert_eq!(off.map(has_identity), [true; 3]);
    }

    #[test]
    fn a_supplied_cas_parent_is_trusted_for_no_client() {
        let mut plan = Plan::example(json!({"version": "v1.34.3"}), json!({}), Site::example());
        let parent = Authority::generate("parent").unwrap();
        let keys = &mut plan.keys.current;
        for ca in [&mut keys.cluster, &mut keys.etcd, &mut keys.front_proxy] {
            *ca = Authority::load(&[ca.cert_pem(), parent.cert_pem()].concat(), ca.key_pem()).unwrap();
        }
        let all = workloads(&plan);
        for (workload, file) in [(0, "ca.crt"), (1, "client-ca.crt"), (1, "front-proxy-ca.crt"), (2, "signer.crt")] {
            assert!(!all[workload].files[file].contains(parent.cert_pem().trim()), "{file}");
        }
    }
}
