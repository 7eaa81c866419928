//! Follows the control planes and projects that other tools keep on a member.

mod adapter;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use kube::api::DynamicObject;
use kube::{Client, ResourceExt};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

pub use self::adapter::Adapter;
use crate::api::kinds::Kind;
use crate::multicluster::follow::{Attempt, Collection, attempts};
use crate::view::{Foreign, ForeignObjects, Key, View};

/// How soon a tool that is installed later is noticed.
const DISCOVER_EVERY: Duration = Duration::from_secs(10);
const DISCOVER_RETRY: Duration = Duration::from_secs(1);
/// Every change describes all objects anew, so changes that come faster are merged.
const DESCRIBE_EVERY: Duration = Duration::from_millis(200);
const MAX_PER_RESOURCE: usize = 10_000;

/// The adapters, by the resource that they read.
pub struct Adapters(Vec<Resource>);

struct Resource {
    objects: Collection,
    owners: Option<Collection>,
    /// One for each version, the preferred first.
    adapters: Vec<Adapter>,
}

impl Adapters {
    /// `configured` come before those that ship, and so can replace them.
    pub fn new(configured: &[Adapter]) -> Self {
        let shipped: Vec<Adapter> = serde_saphyr::from_str(include_str!("adapters.yaml")).expect("it is tested");
        let mut resources: Vec<Resource> = Vec::new();
        for adapter in configured.iter().cloned().chain(shipped) {
            let objects = Collection::new(&adapter.api_version.group, &[], &adapter.resource.0);
            let known = resources.iter().position(|known| known.objects.name() == objects.name());
            let index = known.unwrap_or_else(|| {
                resources.push(Resource { objects, owners: None, adapters: Vec::new() });
                resources.len() - 1
            });
            resources[index].add(adapter);
        }
        Self(resources)
    }

    /// Keeps the view current. `tried` is cancelled once every resource has been listed, or has failed to be.
    pub async fn follow(&self, client: Client, view: &View, member_uid: &str, tried: &CancellationToken) -> Infallible {
        let mut groups = loop {
            if let Some(groups) = served_groups(&client).await {
                break groups;
            }
            let unread: Vec<_> = self.0.iter().map(|resource| resource.objects.name()).collect();
            view.write(|fleet| fleet.set_foreign(member_uid, ForeignObjects::new(), &unread, Timestamp::now()));
            tried.cancel();
            sleep(DISCOVER_RETRY).await;
        };
        loop {
            let served: Vec<_> = self.0.iter().filter(|resource| groups.contains(&resource.objects.group)).collect();
            let show = async {
                let collections = served.iter().flat_map(|it| [&it.objects].into_iter().chain(&it.owners)).cloned();
                let (mut reports, mut warned) = (attempts(client.clone(), collections.collect()), HashSet::new());
                while let Some(report) = reports.next().await {
                    let found = describe(&served, &report);
                    for resource in found.misfits.into_iter().filter(|resource| warned.insert(resource.clone())) {
                        tracing::warn!(resource, "not shown: its adapter's shownAs does not fit its scope");
                    }
                    view.write(|fleet| {
                        fleet.set_foreign(member_uid, found.objects, &found.unread, Timestamp::now());
                        fleet.mark_foreign_synced(member_uid, &found.awaited);
                    });
                    tried.cancel();
                    sleep(DESCRIBE_EVERY).await;
                }
                std::future::pending().await
            };
            // A group that goes is still followed, so that only its own 404 takes its objects away.
            let arrivals = async {
                loop {
                    sleep(DISCOVER_EVERY).await;
                    let now = served_groups(&client).await.unwrap_or_default();
                    if self.0.iter().map(|it| &it.objects.group).any(|it| now.contains(it) && !groups.contains(it)) {
                        return now;
                    }
                }
            };
            let arrived: BTreeSet<String> = tokio::select! {
                never = show => never,
                now = arrivals => now,
            };
            groups.extend(arrived);
        }
    }
}

impl Resource {
    fn add(&mut self, adapter: Adapter) {
        let offer = |collection: &mut Collection, version: &String| {
            if !collection.versions.contains(version) {
                collection.versions.push(version.clone());
            }
        };
        offer(&mut self.objects, &adapter.api_version.version);
        if let Some(owner) = &adapter.owner {
            let owners = Collection::new(&owner.api_version.group, &[], &owner.resource.0);
            offer(self.owners.get_or_insert(owners), &owner.api_version.version);
        }
        self.adapters.push(adapter);
    }

    fn adapter(&self, object: &DynamicObject) -> Option<&Adapter> {
        let (_, version) = object.types.as_ref()?.api_version.split_once('/')?;
        self.adapters.iter().find(|adapter| adapter.api_version.version == version)
    }
}

async fn served_groups(client: &Client) -> Option<BTreeSet<String>> {
    let list = timeout(DISCOVER_EVERY, client.list_api_groups()).await.ok()?.ok()?;
    Some(list.groups.into_iter().map(|group| group.name).collect())
}

#[derive(Default)]
struct Found {
    objects: ForeignObjects,
    /// The resources whose last list failed.
    unread: Vec<String>,
    /// The kinds of the resources that have never been listed. One that the hub may not read is not waited for.
    awaited: Vec<Kind>,
    /// The resources whose objects have a namespace where the kind has none, or the reverse.
    misfits: BTreeSet<String>,
}

/// `report` has each resource's objects, then its owners if any.
fn describe(resources: &[&Resource], report: &[Attempt]) -> Found {
    let (mut report, mut listed, mut found) = (report.iter(), Vec::new(), Found::default());
    for resource in resources {
        let Some(attempt) = report.next() else { break };
        let owners = resource.owners.as_ref().and_then(|_| report.next()?.objects.as_ref());
        found.unread.extend(attempt.failed.then(|| resource.objects.name()));
        match &attempt.objects {
            Some(objects) => listed.push((resource, objects, owners)),
            None => found.awaited.extend(resource.adapters.iter().filter(|_| !attempt.forbidden).map(Adapter::kind)),
        }
    }
    let uids: HashSet<_> =
        listed.iter().flat_map(|(_, objects, _)| objects.values()).filter_map(|it| it.uid()).collect();
    for (resource, objects, owners) in listed {
        let owners: HashMap<_, _> = owners.iter().flat_map(|all| all.values()).map(|it| (it.uid(), &**it)).collect();
        for ((namespace, name), object) in objects.iter().take(MAX_PER_RESOURCE) {
            let mut owner_uids = object.owner_references().iter().map(|reference| reference.uid.clone());
            // One control plane may be two objects, as when a K0smotronControlPlane makes a k0smotron Cluster.
            let is_part = owner_uids.clone().any(|uid| uids.contains(&uid));
            let Some(adapter) = resource.adapter(object).filter(|_| !is_part) else { continue };
            if adapter.kind().info().namespaced == namespace.is_empty() {
                found.misfits.insert(resource.objects.name());
                continue;
            }
            let place = |name: &str| (adapter.kind(), Key::new(namespace, name));
            let names = [name.clone(), format!("{name}.{}", adapter.provider.0)];
            let Some(shown) = names.iter().find(|name| !found.objects.contains_key(&place(name))) else { continue };
            let owner = owner_uids.find_map(|uid| owners.get(&Some(uid)).copied());
            let foreign = Foreign {
                resource: resource.objects.name(),
                original: Key::new(namespace, name).to_string(),
                json: adapter.describe(shown, object, owner).to_string(),
            };
            found.objects.insert(place(shown), foreign);
        }
    }
    found
}
