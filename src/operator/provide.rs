//! The infrastructure that the components need: an endpoint, keys and certificates, and the Secrets that let people in.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;

use super::certificates::{self, ADMIN, Certificates};
use super::keys::{Keys, has_kubelet_ca, with_kubelet_ca};
use super::networking::{self, Networking};
use super::plan::Plan;
use super::rotation::first_keys;
use super::runtime::Runtime;
use super::site::Site;
use super::store::Store;
use super::workload::Workload;
use super::{Error, components};
use crate::api::control_plane::{ControlPlaneSpec, LocalControlPlane};
use crate::api::hosting::{ACCESS_SECRET, Access, Component, SERVICE_URL_KEY};
use crate::api::reason::Reason;
use crate::api::sleep::Sleep;
use crate::contract::route::Route;
use crate::contract::secrets::{
    CERTIFICATES_SECRET, EXTERNAL_ETCD, Files, KUBECONFIG_KEY, KUBECONFIG_SECRET, LOCAL_KUBECONFIG_KEY, SUPPLIED_SECRET,
};
use crate::contract::{Assignment, Layout, Problem, Record, Restore};
use crate::pki::{Authority, Certificate, kubeconfig};
use crate::reconcile::Key;

/// How long a plan is trusted while none of its inputs changes.
const RECHECK: Duration = Duration::from_secs(60);

pub struct Provided {
    pub plan: Plan,
    pub workloads: Vec<Workload>,
    /// The components whose files have been stored since this plan was made.
    pub stored: Vec<Component>,
    pub certificates_expire_at: Option<Timestamp>,
    pub good_until: Timestamp,
}

/// Makes what is missing and renews what is due. While the control plane is paused, it only reads.
pub async fn provide<R: Runtime>(
    store: &Store,
    runtime: &mut R,
    plane: &LocalControlPlane,
    assignment: &Assignment,
    record: &mut Record,
) -> Result<Provided, Error> {
    let (spec, now) = (&plane.spec, Timestamp::now());
    let supplied = store.files(SUPPLIED_SECRET).unwrap_or_default();
    check_datastore(spec, record, &supplied)?;
    let mut defaults = networking::defaults(record, assignment, R::TAKES_WORKERS);
    let mut networking = Networking::of(&Key::of(plane), spec, assignment, record, defaults)?;
    let (restore, maintenance) = (store.read::<Restore>()?, store.read()?);
    // DNS must lead to the source of a move until the switch.
    if restore.as_ref().is_some_and(|it| it.is_move && !it.loaded) {
        networking.shared.iter_mut().for_each(|shared| shared.gateway.dns_target = None);
    }
    let site = runtime.site(spec, &networking, &assignment.policy, record).await?;
    let site = networking.shared.into_iter().fold(site, Site::behind);
    let lifetime = assignment.policy.certificate_lifetime.0;
    let renew = |held: Files, keys: &Keys| {
        Ok(Certificates(held).renewed(&certificates::wanted(spec, &site, keys, lifetime), now)?.0)
    };
    let create = || {
        let files = first_keys(spec, &supplied, now)?;
        // Once a CA is stored, correcting the original would no longer help.
        renew(Files::new(), &Keys::load(&files)?).map(|_| files)
    };
    let mut key_files = store.keys(spec, record, &supplied, create).await?;
    if record.keys.is_none() {
        // The kubelets of a backup from an earlier release have no such certificates.
        defaults.verify_kubelets = has_kubelet_ca(&key_files);
    }
    let verifies_kubelets = spec.api_server.verify_kubelets.unwrap_or(defaults.verify_kubelets);
    if verifies_kubelets && !spec.paused && !has_kubelet_ca(&key_files) {
        key_files = store.replace_keys(&key_files, with_kubelet_ca(key_files.clone())?).await?;
    }
    let keys = Keys::load(&key_files)?;
    let certificates = if spec.paused {
        store.files(CERTIFICATES_SECRET).unwrap_or_default()
    } else {
        let update = |record: &mut Record| {
            record.defaults = record.defaults.or(record.keys.is_none().then_some(defaults));
            record.host = site.shared.as_ref().map(|shared| shared.host.clone());
            record.keys = Some(keys.fingerprint());
            record.layout.get_or_insert_with(|| Layout::of(spec));
            record.service = site.service.clone();
        };
        store.amend(record, update).await?;
        store.update(CERTIFICATES_SECRET, |held| renew(held, &keys)).await?
    };
    let (name, namespace, certificates) = (plane.name_any(), store.namespace.clone(), Certificates(certificates));
    let plan = Plan {
        name,
        namespace,
        spec: spec.clone(),
        assignment: assignment.clone(),
        site,
        keys,
        key_files,
        certificates,
        supplied,
        has_data: record.has_data(restore.as_ref()),
        restore,
        maintenance,
        verifies_kubelets,
    };
    let workloads = components::workloads(&plan);
    if !spec.paused {
        publish(store, &plan).await?;
    }
    let leaves: Vec<_> = plan.certificates.parsed().collect();
    let renewals = leaves.iter().map(Certificate::renew_at).filter(|due| *due > now);
    let external = plan.supplied.get(&format!("{EXTERNAL_ETCD}.crt")).and_then(|pem| Certificate::parse(pem).ok());
    Ok(Provided {
        // No leaf outlives its CA.
        certificates_expire_at: leaves.iter().chain(&external).map(|leaf| leaf.not_after).min(),
        good_until: renewals.fold(now + RECHECK, Timestamp::min),
        plan,
        workloads,
        stored: Vec::new(),
    })
}

fn check_datastore(spec: &ControlPlaneSpec, record: &Record, supplied: &Files) -> Result<(), Problem> {
    // These fields are immutable, but retained data may be adopted under another spec.
    if let Some(made_with) = record.layout.as_ref().filter(|made_with| **made_with != Layout::of(spec)) {
        let message = format!("the adopted data was made with {made_with}, but the spec asks for {}", Layout::of(spec));
        return Err(Problem::new(Reason::AdoptionMismatch, message));
    }
    if spec.datastore.external.is_some() && !supplied.contains_key(&format!("{EXTERNAL_ETCD}.key")) {
        return Err(Problem::new(Reason::Provisioning, "Waiting for the Secret of spec.datastore.external"));
    }
    Ok(())
}

async fn publish(store: &Store, plan: &Plan) -> Result<(), Error> {
    let (site, hub, ca) = (&plan.site, &plan.keys.signing().hub, plan.keys.published_cas(Authority::cert_pem));
    let access = Access {
        endpoint: site.dialed().url(),
        server_name: site.shared.as_ref().map(|shared| shared.host.clone()),
        internal: site.internal,
        logs: site.logs_url.clone(),
        server_ca: ca.clone(),
        client_ca: hub.cert_pem().to_owned(),
        client_ca_key: hub.key_pem().to_owned(),
    };
    let route = site.shared.as_ref().map(|shared| Route {
        host: shared.host.clone(),
        api_server: site.local,
        tunnel: site.tunnel.as_ref().map(|tunnel| tunnel.local),
        idle_seconds: plan.spec.sleep.as_ref().and_then(Sleep::idle_time).map(|time| time.as_secs()),
        forward: None,
    });
    let (user, identity) = (format!("{}-admin", plan.name), plan.certificates.identity(ADMIN));
    let at = |url: &str, name: Option<String>| kubeconfig(&plan.name, (url, name.as_deref()), &ca, &user, &identity);
    // Only a client that comes through the gateway wakes it and keeps it awake.
    let may_sleep = route.as_ref().is_some_and(|route| route.idle_seconds.is_some());
    let mut admin = Files::from([
        (KUBECONFIG_KEY.to_owned(), at(&access.endpoint, access.other_server_name())),
        (SERVICE_URL_KEY.to_owned(), if may_sleep { access.endpoint.clone() } else { site.local_url() }),
    ]);
    admin.extend(route.as_ref().map(|_| (LOCAL_KUBECONFIG_KEY.to_owned(), at(&site.local_url(), None))));
    let route = async {
        match &route {
            Some(route) => Ok(store.write(route).await?),
            None => Ok(store.remove::<Route>().await?),
        }
    };
    tokio::try_join!(
        store.update(KUBECONFIG_SECRET, |_| Ok(admin)),
        store.update(ACCESS_SECRET, |_| Ok(access.to_data())),
        route,
    )
    .map(drop)
}
