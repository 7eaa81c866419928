//! What a rotation does next to the keys. Nothing here does I/O.

use jiff::Timestamp;

use crate::api::control_plane::ControlPlaneSpec;
use crate::api::credential::Credential;
use crate::api::reason::Reason;
use crate::api::rotation::{NodesLeft, Rotation, Until};
use crate::contract::Problem;
use crate::contract::secrets::{Files, NEXT, for_rotation, stem};
use crate::operator::Error;
use crate::operator::certificates::{self, Certificates};
use crate::operator::keys::{
    ENCRYPTION_KEY, Generation, HUB_CA, KUBELET_CA, Keys, PREVIOUS_CA, has_kubelet_ca, promoted,
};
use crate::operator::plan::Plan;
use crate::operator::rotation_state::{RotationState, Step};
use crate::pki::SigningKey;
use crate::reconcile::manifest::fingerprint;

/// Those of ten whole rotations.
const MAX_RETIRED: usize = 60;

/// The keys of a new control plane. They have issued nothing, so a rotation that its spec names counts as done.
pub fn first_keys(spec: &ControlPlaneSpec, supplied: &Files, now: Timestamp) -> Result<Files, Error> {
    let Some(request) = &spec.rotation else { return Generation::generate(supplied, "") };
    let mut newest = supplied.clone();
    newest.extend(replacements(request, supplied)?);
    let files = Generation::generate(&newest, "")?;
    let begun = begun(request, &Keys::load(&files)?, now);
    Ok(RotationState { step: Step::Completed, completed_at: Some(now), ..begun }.written_to(files))
}

/// Why the control plane is not yet as `spec.rotation` asks.
pub fn waiting_for(request: Option<&Rotation>, state: Option<&RotationState>) -> Option<&'static str> {
    let request = request.filter(|request| state.is_none_or(|state| request.serial >= state.serial));
    let is_later = request.is_some_and(|request| state.is_none_or(|state| request.serial > state.serial));
    let until = request.map(|request| request.until).or(state.map(|state| state.until));
    match state.map_or(Step::Completed, |state| state.step) {
        Step::Trusting => Some("The components are learning to trust the new keys"),
        Step::Signing => Some("The components are changing to the new keys"),
        Step::Prepared if is_later || until == Some(Until::Completed) => Some("The rotation is about to complete"),
        Step::Dropping => Some("The components are dropping the old keys"),
        Step::Prepared | Step::Completed => is_later.then_some("The rotation is about to start"),
    }
}

/// The keys' next files. `done` is set once the step has been rolled out and its work inside has been finished.
pub fn next(plan: &Plan, done: Option<&NodesLeft>, now: Timestamp) -> Result<Option<Files>, Error> {
    let (keys, last) = (&plan.keys, plan.keys.rotation.as_ref());
    // Restored or adopted keys may be newer than the spec.
    let request = plan.spec.rotation.as_ref().filter(|request| last.is_none_or(|last| request.serial >= last.serial));
    let later = request.filter(|request| last.is_none_or(|last| request.serial > last.serial));
    let Some(held) = last.filter(|state| state.step != Step::Completed) else {
        return later.map(|request| begin(plan, request, now)).transpose();
    };
    let (mut state, mut files) = (held.clone(), plan.key_files.clone());
    if let Some(request) = request {
        // Another rotation can start only after this one.
        state.until = if later.is_some() { Until::Completed } else { request.until };
        state.force = request.force;
    }
    let urgent = later.filter(|later| is_urgent(later) && state.overtaken_by != Some(later.serial));
    if let Some(urgent) =
        urgent.filter(|it| state.is_rolling() && it.credentials().into_iter().any(Credential::lets_in))
    {
        bring_in(plan, urgent, |credential| credential.lets_in().then_some(""), &mut state, &mut files)?;
        (state.overtaken_by, state.replaces) = (Some(urgent.serial), keys.fingerprint());
        state.rollouts += 1;
        return Ok(Some(state.written_to(files)));
    }
    match (state.step, done) {
        (Step::Trusting, Some(_)) => state.step = Step::Signing,
        (Step::Signing, Some(_)) => {
            (state.step, state.prepared_at) = (Step::Prepared, Some(now));
            if state.credentials.iter().any(|it| it.is_used_outside()) {
                state.restarted_addons = Some(state.serial);
            }
        }
        (Step::Prepared, _) if state.until == Until::Prepared => {}
        (Step::Prepared, _) if state.force || done.is_some_and(|left| left.count == 0) => {
            files = promoted(&files);
            if keys.signing().cluster.cert_pem() != keys.current.cluster.cert_pem() {
                files.insert(PREVIOUS_CA.to_owned(), keys.current.cluster.own_cert_pem().to_owned());
            }
            (state.step, state.replaces) = (Step::Dropping, keys.fingerprint());
        }
        (Step::Prepared, Some(left)) if state == *held => {
            let message = format!("Completing the rotation would disconnect {left}");
            return Err(Problem::new(Reason::NodesLeft, message).into());
        }
        (Step::Dropping, Some(_)) => {
            files.remove(PREVIOUS_CA);
            (state.step, state.completed_at) = (Step::Completed, Some(now));
        }
        _ => {}
    }
    state.rollouts += u32::from(state.step != held.step && state.is_rolling());
    Ok((state != *held).then(|| state.written_to(files)))
}

/// While an old credential works, it can be used to get a new one. So the answer to a leak has no overlap.
fn is_urgent(request: &Rotation) -> bool {
    request.force && request.until == Until::Completed
}

fn begun(request: &Rotation, keys: &Keys, now: Timestamp) -> RotationState {
    let earlier = keys.rotation.as_ref();
    RotationState {
        serial: request.serial,
        step: Step::Trusting,
        credentials: request.credentials(),
        until: request.until,
        force: request.force,
        is_gradual: !is_urgent(request) && earlier.is_none_or(|it| it.overtaken_by != Some(request.serial)),
        overtaken_by: None,
        rollouts: earlier.map_or(0, |earlier| earlier.rollouts) + 1,
        retired: earlier.map(|earlier| earlier.retired.clone()).unwrap_or_default(),
        started_at: now,
        prepared_at: None,
        completed_at: None,
        replaces: keys.fingerprint(),
        origin: keys.origin(),
        restarted_addons: earlier.and_then(|earlier| earlier.restarted_addons),
    }
}

fn begin(plan: &Plan, request: &Rotation, now: Timestamp) -> Result<Files, Error> {
    let (mut state, mut files) = (begun(request, &plan.keys, now), plan.key_files.clone());
    let has_overtaken = plan.keys.rotation.as_ref().is_some_and(|earlier| earlier.overtaken_by == Some(request.serial));
    let is_gradual = state.is_gradual;
    let prefix = |credential: Credential| match credential.lets_in() && !is_gradual {
        true => (!has_overtaken).then_some(""),
        false => Some(NEXT),
    };
    bring_in(plan, request, prefix, &mut state, &mut files)?;
    Ok(state.written_to(files))
}

/// Puts in `files` a replacement for each credential of `request` that has a `prefix`: none for now, or that of the next.
fn bring_in(
    plan: &Plan,
    request: &Rotation,
    prefix: impl Fn(Credential) -> Option<&'static str>,
    state: &mut RotationState,
    files: &mut Files,
) -> Result<(), Error> {
    let mut fresh = Generation::generate(&replacements(request, &plan.supplied)?, &format!("-{}", request.serial))?;
    fresh.entry(ENCRYPTION_KEY.to_owned()).and_modify(|key| *key = format!("key-{:08x}:{key}", rand::random::<u32>()));
    let public_key = |pem: &String| SigningKey::load(pem).ok().map(|key| fingerprint(&key.public));
    let held = Vec::from_iter(files.values().filter_map(public_key));
    state.retired.retain(|key| !held.contains(key));
    state.retired.extend(held);
    state.retired.drain(..state.retired.len().saturating_sub(MAX_RETIRED));
    for (credential, prefix) in request.credentials().into_iter().filter_map(|it| Some((it, prefix(it)?))) {
        if public_key(&fresh[&format!("{}.key", stem(credential))]).is_some_and(|key| state.retired.contains(&key)) {
            let message =
                format!("The replacement for {credential} has a key that has been in use, so it may have leaked too");
            return Err(Problem::new(Reason::InvalidPKI, message).into());
        }
        let is_cluster_ca = credential == Credential::ClusterCA;
        let kubelet_ca = (is_cluster_ca && has_kubelet_ca(files)).then_some(KUBELET_CA);
        let stems = [Some(stem(credential)), is_cluster_ca.then_some(HUB_CA), kubelet_ca];
        for (name, text) in fresh.iter().filter(|(name, _)| stems.contains(&name.split('.').next())) {
            files.remove(&format!("{NEXT}{name}"));
            files.insert(format!("{prefix}{name}"), text.clone());
        }
        if is_cluster_ca {
            files.remove(PREVIOUS_CA);
        }
    }
    // Once a CA is stored, correcting the original would no longer help.
    let (last, lifetime) = (Keys::load(&promoted(files))?, plan.assignment.policy.certificate_lifetime.0);
    Certificates::default()
        .renewed(&certificates::wanted(&plan.spec, &plan.site, &last, lifetime), Timestamp::now())?;
    Ok(())
}

/// The manager's copies of the Secrets that `request` names.
fn replacements(request: &Rotation, supplied: &Files) -> Result<Files, Problem> {
    let prefix = for_rotation(request.serial);
    let copies =
        supplied.iter().filter_map(|(name, text)| Some((name.strip_prefix(&prefix)?.to_owned(), text.clone())));
    let copies = Files::from_iter(copies);
    for credential in Credential::ALL {
        let has = |extension| copies.contains_key(&format!("{}.{extension}", stem(credential)));
        let needed = if credential == Credential::ServiceAccountKey { &["key"][..] } else { &["crt", "key"] };
        if let Some((secret, lacking)) = request.replacement(credential).zip(needed.iter().find(|it| !has(**it))) {
            let message = format!("Waiting for tls.{lacking} of Secret {} in the project's namespace", secret.0);
            return Err(Problem::new(Reason::SecretMissing, message));
        }
    }
    Ok(copies)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::hosting::Component::{self, ApiServer, ControllerManager, Etcd, Scheduler};
    use crate::contract::secrets::generations;
    use crate::operator::components::workloads;
    use crate::operator::site::Site;
    use crate::pki::Authority;

    fn plan(rotation: Value) -> Plan {
        let spec = json!({"version": "v1.34.3", "apiServer": {"verifyKubelets": true}});
        let mut plan = Plan::example(spec, json!({}), Site::shared_example());
        ask(&mut plan, rotation);
        plan
    }

    fn ask(plan: &mut Plan, rotation: Value) {
        plan.spec.rotation = serde_json::from_value(rotation).unwrap();
    }

    /// Takes one step with these nodes left, and returns the components that it replaces.
    fn step(plan: &mut Plan, nodes: &[&str]) -> Result<Option<Vec<Component>>, Error> {
        let left = nodes.iter().map(|name| (*name).to_owned()).collect();
        let Some(files) = next(plan, Some(&left), Timestamp::now())? else { return Ok(None) };
        let (before, recorded, origin) = (workloads(plan), plan.keys.fingerprint(), plan.keys.origin());
        (plan.keys, plan.key_files) = (Keys::load(&files).unwrap(), files);
        assert!(plan.keys.follow(&recorded) && plan.keys.origin() == origin);
        plan.renew(Timestamp::now());
        let changed = workloads(plan).into_iter().zip(before).filter(|(now, then)| now.revision != then.revision);
        Ok(Some(changed.map(|(workload, _)| workload.component).collect()))
    }

    fn run(plan: &mut Plan) -> Vec<Vec<Component>> {
        std::iter::from_fn(|| step(plan, &[]).unwrap()).collect()
    }

    fn state(plan: &Plan) -> (i32, Step) {
        plan.keys.rotation.as_ref().map(|state| (state.serial, state.step)).unwrap()
    }

    #[test]
    fn two_steps_trust_before_they_sign_and_leave_nothing_old() {
        let mut plan = plan(json!({"serial": 1, "until": "Prepared"}));
        let (old, first) = (plan.key_files.clone(), plan.keys.fingerprint());
        assert_eq!(next(&plan, None, Timestamp::now()).unwrap().map(|files| files.len()), Some(old.len() * 2 + 1));
        assert_eq!(run(&mut plan), [vec![Etcd, ApiServer], vec![ApiServer, ControllerManager, Scheduler], vec![]]);
        assert_eq!(waiting_for(plan.spec.rotation.as_ref(), plan.keys.rotation.as_ref()), None);

        ask(&mut plan, json!({"serial": 1, "until": "Completed"}));
        assert_eq!(step(&mut plan, &["a"]).unwrap(), Some(vec![]), "it notes the request");
        assert_eq!(
            step(&mut plan, &["a"]).unwrap_err().to_string(),
            "Completing the rotation would disconnect 1 node (a)"
        );
        assert_eq!(next(&plan, None, Timestamp::now()).unwrap(), None, "the nodes are not known");
        ask(&mut plan, Value::Null);
        assert_eq!(run(&mut plan), [vec![Etcd, ApiServer, ControllerManager, Scheduler], vec![]]);
        assert!(state(&plan) == (1, Step::Completed) && !plan.keys.follow(&first));
        let rendered = workloads(&plan).into_iter().flat_map(|workload| workload.files.into_values());
        let everything = String::from_iter(rendered.chain(plan.key_files.into_values()));
        assert!(old.values().all(|text| !everything.contains(text.trim())));
    }

    #[test]
    fn a_forced_rotation_never_trusts_old_clients_beside_new_ones() {
        let mut plan = plan(json!({"serial": 1, "until": "Completed", "force": true}));
        let old = plan.key_files.clone();
        assert_eq!(step(&mut plan, &[]).unwrap().unwrap(), [Etcd, ApiServer, ControllerManager, Scheduler]);
        let trusted = plan.keys.client_cas() + &plan.keys.published_cas(Authority::cert_pem);
        assert!(!trusted.contains(old["ca.crt"].trim()) && !trusted.contains(old["hub-ca.crt"].trim()));
        assert_eq!(workloads(&plan)[1].files["service-account.pub"].matches("BEGIN").count(), 1);
        while step(&mut plan, &["a"]).unwrap().is_some() {}
        assert_eq!(state(&plan), (1, Step::Completed));
    }

    #[test]
    fn only_what_is_named_changes_and_a_later_rotation_finishes_the_earlier() {
        let mut plan = plan(json!({"serial": 1, "until": "Prepared", "only": ["encryptionKey"]}));
        let old = plan.key_files.clone();
        assert_eq!(run(&mut plan).concat(), [ApiServer, ApiServer]);
        ask(&mut plan, json!({"serial": 5, "until": "Completed", "only": ["etcdCA"]}));
        run(&mut plan);
        let changed = old.iter().filter(|(name, text)| plan.key_files[*name] != **text).map(|(name, _)| &**name);
        assert_eq!(Vec::from_iter(changed), ["encryption.key", "etcd-ca.crt", "etcd-ca.key"]);
        assert_eq!(state(&plan), (5, Step::Completed));
    }

    #[test]
    fn a_leak_does_not_wait_for_a_rotation_that_is_stuck() {
        let mut plan = plan(json!({"serial": 1, "until": "Prepared"}));
        for _ in 0..2 {
            step(&mut plan, &[]).unwrap();
        }
        let stuck = plan.key_files.clone();
        ask(&mut plan, json!({"serial": 2, "until": "Completed", "force": true}));
        assert!(next(&plan, None, Timestamp::now()).unwrap().is_some(), "it needs no work inside");
        step(&mut plan, &[]).unwrap();
        let server = workloads(&plan).remove(1);
        let trusted = String::from_iter(server.files.into_values());
        for name in ["ca.crt", "hub-ca.crt", "front-proxy-ca.crt", "service-account.key"] {
            assert!(generations(&stuck, name).all(|text| !trusted.contains(text.trim())), "{name}");
        }
        assert!(
            trusted.contains(&stuck["encryption.key"])
                && server.args.contains(&"--enable-bootstrap-token-auth=false".into())
        );
        let replaced = plan.key_files["ca.crt"].clone();
        run(&mut plan);
        assert!(state(&plan) == (2, Step::Completed) && plan.key_files["ca.crt"] == replaced);
        assert!(generations(&stuck, "encryption.key").all(|key| key != plan.key_files["encryption.key"]));
        assert!(workloads(&plan)[1].args.contains(&"--enable-bootstrap-token-auth=true".into()));

        ask(&mut plan, json!({"serial": 1, "until": "Completed", "force": true}));
        assert!(run(&mut plan).is_empty(), "a spec from before");
        ask(&mut plan, json!({"serial": 3, "until": "Completed", "pki": {"clusterCA": "first"}}));
        plan.supplied =
            ["crt", "key"].map(|it| (format!("rotation-3-ca.{it}"), stuck[&format!("ca.{it}")].clone())).into();
        assert!(step(&mut plan, &[]).unwrap_err().to_string().contains("has been in use"));
    }

    #[test]
    fn a_replacement_must_be_there_and_have_another_key() {
        let mut plan = plan(json!({"serial": 2, "until": "Completed", "pki": {"clusterCA": "second"}}));
        assert!(step(&mut plan, &[]).unwrap_err().to_string().contains("tls.crt of Secret second"));
        let supply = |ca: &Authority| {
            Files::from([
                ("rotation-2-ca.crt".into(), ca.cert_pem().into()),
                ("rotation-2-ca.key".into(), ca.key_pem().into()),
            ])
        };
        plan.supplied = supply(&plan.keys.current.cluster);
        assert!(step(&mut plan, &[]).unwrap_err().to_string().contains("has been in use"));
        let second = Authority::generate("second").unwrap();
        plan.supplied = supply(&second);
        run(&mut plan);
        assert_eq!(plan.key_files["ca.crt"], second.cert_pem());

        plan.key_files = first_keys(&plan.spec, &plan.supplied, Timestamp::now()).unwrap();
        plan.keys = Keys::load(&plan.key_files).unwrap();
        assert!(plan.key_files["ca.crt"] == second.cert_pem() && run(&mut plan).is_empty(), "made again from Git");
    }
}
