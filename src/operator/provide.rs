//! The infrastructure that the components need: an endpoint, keys and certificates, and the Secrets that let people in.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;

use super::certificates::{self, ADMIN, Certificates};
use super::keys::Keys;
use super::plan::Plan;
use super::rotation::first_keys;
use super::runtime::Runtime;
use super::store::Store;
use super::workload::Workload;
use super::{Error, components};
use crate::api::control_plane::{ControlPlaneSpec, LocalControlPlane};
use crate::api::hosting::{ACCESS_SECRET, Access, Component, SERVICE_URL_KEY};
use crate::api::reason::Reason;
use crate::contract::secrets::{
    CERTIFICATES_SECRET, EXTERNAL_ETCD, Files, KUBECONFIG_KEY, KUBECONFIG_SECRET, SUPPLIED_SECRET,
};
use crate::contract::{Assignment, Layout, Problem, Record};
use crate::pki::{Authority, Certificate, kubeconfig};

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
pub async fn provide(
    store: &Store,
    runtime: &mut impl Runtime,
    plane: &LocalControlPlane,
    assignment: &Assignment,
    record: &mut Record,
) -> Result<Provided, Error> {
    let (spec, now) = (&plane.spec, Timestamp::now());
    let supplied = store.files(SUPPLIED_SECRET).unwrap_or_default();
    check_datastore(spec, record, &supplied)?;
    let (site, lifetime) =
        (runtime.site(spec, &assignment.policy, record).await?, assignment.policy.certificate_lifetime.0);
    let renew = |held: Files, keys: &Keys| {
        Ok(Certificates(held).renewed(&certificates::wanted(spec, &site, keys, lifetime), now)?.0)
    };
    let create = || {
        let files = first_keys(spec, &supplied, now)?;
        // Once a CA is stored, correcting the original would no longer help.
        renew(Files::new(), &Keys::load(&files)?).map(|_| files)
    };
    let key_files = store.keys(spec, record, &supplied, create).await?;
    let keys = Keys::load(&key_files)?;
    let certificates = if spec.paused {
        store.files(CERTIFICATES_SECRET).unwrap_or_default()
    } else {
        let update = |record: &mut Record| {
            record.keys = Some(keys.fingerprint());
            record.layout.get_or_insert_with(|| Layout::of(spec));
            record.service = site.service.clone();
        };
        store.amend(record, update).await?;
        store.update(CERTIFICATES_SECRET, |held| renew(held, &keys)).await?
    };
    let (name, namespace, certificates) = (plane.name_any(), store.namespace.clone(), Certificates(certificates));
    let restore = store.read()?;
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
    let (endpoint, ca) = (plan.site.endpoint.url(), plan.keys.published_cas(Authority::cert_pem));
    let hub = &plan.keys.signing().hub;
    let admin =
        kubeconfig(&plan.name, &endpoint, &ca, &format!("{}-admin", plan.name), &plan.certificates.identity(ADMIN));
    let access = Access {
        endpoint,
        internal: plan.site.internal,
        logs: plan.site.logs_url.clone(),
        server_ca: ca,
        client_ca: hub.cert_pem().to_owned(),
        client_ca_key: hub.key_pem().to_owned(),
    };
    let admin = [(KUBECONFIG_KEY.to_owned(), admin), (SERVICE_URL_KEY.to_owned(), plan.site.local_url.clone())];
    tokio::try_join!(
        store.update(KUBECONFIG_SECRET, |_| Ok(admin.into())),
        store.update(ACCESS_SECRET, |_| Ok(access.to_data())),
    )
    .map(drop)
}
