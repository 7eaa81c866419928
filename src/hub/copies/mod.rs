//! Copies to each member the hub's Secrets and ConfigMaps that its objects name.

mod plan;
mod scope;
mod sync;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use self::scope::{Scope, named_by};
use super::changes;
use super::members::Link;
use super::secrets::ON_MEMBER;
use super::state::Hub;
use crate::api::kinds::Kind;
use crate::api::names::FLEET_NAMESPACE;
use crate::api::sources::Sources;
use crate::reconcile::{Key, Next, Queue, SourceWatches};
use crate::telemetry::chain;
use crate::view::Object;

const WORKERS: usize = 16;
/// How soon a copy that was changed on the member is put right, and a clash reported again.
const RESYNC: Duration = Duration::from_secs(60);
const RECHECK: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(5);
/// How long a write waits for the copies.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(5);

/// A key is a project, or the fleet's namespace with a member's UID.
pub async fn keep(hub: &Hub) {
    let queue = Queue::new("copies");
    let watches = SourceWatches::new(hub.client.clone(), queue.clone());
    let changed = |before: Option<&Object>, after: Option<&Object>| {
        let names = |side: Option<&Object>| side.map_or(Some(Default::default()), named_by);
        let has_moved = before.zip(after).is_some_and(|(before, after)| before.member() != after.member());
        let Some(object) = after.or(before).filter(|_| has_moved || names(before) != names(after)) else { return };
        if object.origin.namespace() != FLEET_NAMESPACE {
            return queue.push(Key::cluster(object.key.namespace()));
        }
        let members = hub.members.all().into_iter().filter(|source| source.cluster.name() == object.member());
        members.filter_map(|source| source.uid).for_each(|uid| queue.push(Key::new(FLEET_NAMESPACE, &uid)));
    };
    let seen = Mutex::new(HashMap::<Key, Arc<Mutex<Sources>>>::new());
    let reconcile = async |key: Key| {
        let Some(scope) = Scope::of(hub, &key) else {
            watches.set(&key, scope::on_hub(hub, &key), &Default::default());
            let is_awaited = key.namespace.is_empty() && scope::is_unsettled(hub, &key.name);
            if !is_awaited && key.namespace.is_empty() {
                seen.lock().remove(&key);
            }
            return Ok(if is_awaited { Next::After(RECHECK) } else { Next::OnChange });
        };
        let watch = |named: &_| watches.set(&key, &scope.from, named);
        let seen = seen.lock().entry(key.clone()).or_default().clone();
        let outcome =
            scope.member.broken.run_until_cancelled(sync::run(hub, &scope, &watch, &seen)).await.transpose()?;
        Ok::<_, kube::Error>(match outcome {
            Some(sync::Outcome::NothingNamed) => Next::OnChange,
            Some(sync::Outcome::Current) => Next::After(RESYNC),
            Some(sync::Outcome::Incomplete) | None => Next::After(RETRY),
        })
    };
    tokio::join!(
        changes::of_objects(&hub.view, Kind::ControlPlane, changed),
        changes::of_objects(&hub.view, Kind::BootstrapConfig, changed),
        changes::of_links(&hub.members, |member| queue_earlier_copies(&queue, member)),
        queue.run(WORKERS, &reconcile),
    );
}

/// What stopped naming its sources while no server followed the member has left its copies behind.
async fn queue_earlier_copies(queue: &Queue, member: Link) {
    queue.push(Key::new(FLEET_NAMESPACE, &member.uid));
    loop {
        match ON_MEMBER.namespaces(&member.client()).await {
            Ok(projects) => return projects.iter().for_each(|project| queue.push(Key::cluster(project))),
            Err(error) => tracing::debug!(member = &*member.name, error = chain(&error), "cannot look for copies"),
        }
        sleep(RESYNC).await;
    }
}

impl Hub {
    /// Brings the copies up to date before a config is written, so that it does not run with what they held before.
    pub(super) async fn refresh_copies(&self, key: &Key) {
        if let Some(scope) = Scope::of(self, key).filter(|scope| !scope.named(self).objects.is_empty()) {
            let _ = timeout(REFRESH_TIMEOUT, sync::run(self, &scope, &|_| {}, &Mutex::default())).await;
        }
    }
}
