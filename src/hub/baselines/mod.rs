//! Delivers each FleetBootstrapConfig to every member, and sums up what the members say of it.

mod delivery;
mod ledger;
mod status;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use tokio::time::sleep;

use self::status::MemberReport;
use super::changes;
use super::state::Hub;
use crate::api::fleet_bootstrap::FleetBootstrapConfig;
use crate::api::kinds::Kind;
use crate::api::names::FLEET_NAMESPACE;
use crate::api::reason::Reason;
use crate::reconcile::{Cache, Key, Next, Queue, apply_status};

const WORKERS: usize = 16;
/// Any change makes every member and config due, so changes in a row are taken together.
const PAUSE: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(5);

/// For each member's UID, the configs that it has refused, and its words.
type Refusals = Mutex<BTreeMap<Arc<str>, BTreeMap<String, String>>>;

pub async fn keep(hub: &Hub) {
    let configs = Cache::<FleetBootstrapConfig>::watch(Api::all(hub.client.clone()), Default::default());
    configs.synced().await;
    let [changed, deliveries, statuses] = ["baselines"; 3].map(Queue::new);
    let (refusals, anything) = (Refusals::default(), || Key::cluster("anything"));
    changed.on(&configs, move |_| [anything()]);
    let follow_members_and_namespaces = async {
        let (mut members, mut namespaces) = (hub.members.subscribe(), hub.namespaces.subscribe());
        loop {
            changed.push(anything());
            tokio::select! {
                _ = members.changed() => {}
                _ = namespaces.changed() => {}
            }
        }
    };
    let follow_copies = changes::of_objects(&hub.view, Kind::BootstrapConfig, |before, after| {
        if after.or(before).is_some_and(|copy| copy.origin.namespace() == FLEET_NAMESPACE) {
            changed.push(anything());
        }
    });
    let fan_out = async |_| {
        let members: Vec<_> = hub.members.all().into_iter().filter_map(|source| source.uid).collect();
        refusals.lock().retain(|member, _| members.contains(member));
        members.iter().for_each(|member| deliveries.push(Key::cluster(member)));
        configs.all().iter().for_each(|config| statuses.push(Key::of(&**config)));
        sleep(PAUSE).await;
        Ok::<_, Infallible>(Next::OnChange)
    };
    let deliver = async |key: Key| {
        let Ok(member) = hub.members.link(&key.name) else { return Ok(Next::OnChange) };
        let delivered = member.broken.run_until_cancelled(delivery::run(hub, &configs, &member)).await;
        let delivery::Outcome { refused, awaits_a_deletion } = delivered.transpose()?.unwrap_or_default();
        let next = if refused.is_empty() && !awaits_a_deletion { Next::OnChange } else { Next::After(RETRY) };
        if refusals.lock().insert(member.uid.clone(), refused.clone()).unwrap_or_default() != refused {
            changed.push(anything());
        }
        Ok::<_, kube::Error>(next)
    };
    let report = async |key: Key| {
        let Some(config) = configs.get(&key) else { return Ok(Next::OnChange) };
        let status = status::of(&config, &reports(hub, &config, &refusals), Timestamp::now());
        apply_status(&Api::all(hub.client.clone()), &*config, "airfield", &status).await.map(|_| Next::OnChange)
    };
    tokio::join!(
        follow_members_and_namespaces,
        follow_copies,
        changed.run(1, &fan_out),
        deliveries.run(WORKERS, &deliver),
        statuses.run(WORKERS, &report),
    );
}

fn reports(hub: &Hub, config: &FleetBootstrapConfig, refusals: &Refusals) -> Vec<MemberReport> {
    let mut reports = Vec::new();
    for source in hub.members.all() {
        let (uid, failure) = (source.uid.as_deref().unwrap_or_default(), source.failure());
        // A cluster without Airfield's CRDs runs none of its control planes.
        if failure.as_ref().is_some_and(|failure| failure.reason == Reason::CRDsMissing) {
            continue;
        }
        let copy = delivery::copies(hub, uid, |name| name == config.name_any()).into_values().next();
        reports.push(MemberReport {
            name: source.cluster.name().to_owned(),
            failure: failure.map(|failure| failure.reason),
            refusal: refusals.lock().get(uid).and_then(|refused| refused.get(&config.name_any()).cloned()),
            is_delivered: copy.as_ref().is_some_and(|copy| delivery::is_current(hub, copy, config, uid)),
            copy,
        });
    }
    reports
}
