//! Makes a control plane hold a config's objects, and goes on past those that fail.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::BuildHasher;
use std::time::Duration;

use kube::Client;
use kube::core::Status;
use tokio::time::{Instant, timeout_at};

use super::failures::{self, Failure};
use super::inventory::Inventory;
use super::live::{HASHER, Live};
use super::manifests::Item;
use super::outcome::Cause;
use super::target::{Name, Refusal, Target};
use super::{configs, order};
use crate::api::bootstrap::LocalBootstrapConfig;
use crate::api::reason::Reason;
use crate::telemetry::chain;

/// For all of a config's objects together.
const TIME_LIMIT: Duration = Duration::from_secs(300);
const TOO_SLOW: &str = "the config's manifests took more than 5 minutes";

/// Hashes of manifests, each with the object that applying it left. While both are the same, it is not applied again.
pub type Settled = HashSet<u64>;

/// One pass over one config's objects.
struct Pass {
    target: Target,
    inventory: Inventory,
    deadline: Instant,
    settled: Settled,
    /// The objects of the manifests, by UID.
    present: HashMap<String, Name>,
}

/// A Continuous config also loses the objects that it made and no longer has, once all others are in place.
pub async fn all(
    kubeconfig: &[u8],
    config: &LocalBootstrapConfig,
    mut items: Vec<Item>,
    settled: &Settled,
) -> Result<Settled, Cause> {
    // Of an object that is given twice the last counts, as with kubectl. Another turn must not put the first over it.
    let mut wanted = BTreeSet::new();
    items.reverse();
    items.retain(|item| wanted.insert(Name::of(&item.object)));
    items.reverse();
    items.sort_by_key(|Item { object, .. }| order::step(&object.api_version, &object.kind));

    let mut pass = Pass::start(kubeconfig, config, &wanted).await?;
    let due = pass.compare(items, settled).await?;
    // Noted before they are made, so that a crash loses none.
    pass.store_inventory().await?;
    let mut outcome = pass.apply(due, wanted.len()).await;
    if outcome.is_ok() && config.spec.is_continuous() {
        outcome = pass.prune(&wanted).await;
    }
    outcome.and(pass.store_inventory().await).map(|()| pass.settled)
}

/// Deletes the objects that `config` has made.
pub async fn remove_all(kubeconfig: &[u8], config: &LocalBootstrapConfig) -> Result<(), Cause> {
    let mut pass = Pass::start(kubeconfig, config, &BTreeSet::new()).await?;
    pass.prune(&BTreeSet::new()).await.and(pass.store_inventory().await)
}

impl Pass {
    async fn start(kubeconfig: &[u8], config: &LocalBootstrapConfig, wanted: &BTreeSet<Name>) -> Result<Self, Cause> {
        let access = crate::multicluster::parse_kubeconfig(kubeconfig).map_err(|error| failed(chain(&error)))?;
        let mut target =
            Target::new(Client::try_from(access).map_err(|error| failed(chain(&error)))?, &configs::id(config));
        let deadline = Instant::now() + TIME_LIMIT;
        let inventory =
            within(deadline, false, Inventory::read(&mut target, config, wanted)).await.map_err(about_inventory)?;
        Ok(Self { target, inventory, deadline, settled: Settled::new(), present: HashMap::new() })
    }

    async fn store_inventory(&mut self) -> Result<(), Cause> {
        within(self.deadline, false, self.inventory.store(&mut self.target)).await.map_err(about_inventory)
    }

    /// Returns the items to apply. Those that do not exist yet join the inventory.
    async fn compare(&mut self, items: Vec<Item>, settled: &Settled) -> Result<Vec<Item>, Cause> {
        let mut due = Vec::new();
        for item in items {
            let name = Name::of(&item.object);
            match within(self.deadline, item.secret, self.target.look(&name)).await {
                Ok(Some(live)) if settled.contains(&hash(&item, &live)) => {
                    self.note(&item, live);
                    continue;
                }
                Ok(Some(live)) => self.note_owner(name, &live),
                Ok(None) => drop(self.inventory.made.insert(name, None)),
                Err(Problem { text, is_last: true }) => return Err(failed(format!("{}: {text}", subject(&item)))),
                // The apply says what is wrong.
                Err(_) => {}
            }
            due.push(item);
        }
        Ok(due)
    }

    fn note_owner(&mut self, name: Name, live: &Live) {
        let noted = self.inventory.made.remove(&name);
        if live.is_own(&self.target.field_manager, noted.as_ref()) {
            self.inventory.made.insert(name, Some(live.uid.clone()));
        } else if live.is_applied_by_another_config(&self.target.field_manager) {
            // With a UID that no object has, it is this config's only once the other has handed it over.
            self.inventory.made.insert(name, Some(String::new()));
        }
    }

    fn note(&mut self, item: &Item, live: Live) {
        self.note_owner(Name::of(&item.object), &live);
        self.settled.insert(hash(item, &live));
        self.present.insert(live.uid, Name::of(&item.object));
    }

    async fn apply(&mut self, mut items: Vec<Item>, objects: usize) -> Result<(), Cause> {
        // An object may need one that the order does not know of, so those that failed get more turns while others succeed.
        loop {
            let (tried, mut failures) = (items.len(), Vec::new());
            for item in std::mem::take(&mut items) {
                let name = Name::of(&item.object);
                match within(self.deadline, item.secret, self.target.apply(&name, item.object.body.get())).await {
                    Ok(live) => {
                        self.target.defined.extend(item.object.defines.clone());
                        // The answer says whether this write made it. Someone else may have been first.
                        if self.inventory.made.get(&name) == Some(&None) {
                            self.inventory.made.remove(&name);
                        }
                        self.note(&item, live);
                    }
                    Err(Problem { text, is_last }) => {
                        failures.push(Failure::new(subject(&item), text));
                        if is_last {
                            failures.rotate_right(1);
                            return Err(failed(failures::message(&failures, objects)));
                        }
                        items.push(item);
                    }
                }
            }
            if items.is_empty() {
                return Ok(());
            } else if items.len() == tried {
                return Err(failed(failures::message(&failures, objects)));
            }
        }
    }

    async fn prune(&mut self, wanted: &BTreeSet<Name>) -> Result<(), Cause> {
        let mut left: Vec<_> = self.inventory.made.keys().filter(|it| !wanted.contains(it)).cloned().collect();
        left.sort_by_key(|object| std::cmp::Reverse(order::step(&object.api_version, &object.kind)));
        let mut failures = Vec::new();
        for object in &left {
            match within(self.deadline, false, self.prune_one(object)).await {
                Ok(()) => drop(self.inventory.made.remove(object)),
                Err(Problem { text, is_last }) => {
                    failures.push(Failure::new(format!("deleting {} {}", object.kind, object.name), text));
                    if is_last {
                        break;
                    }
                }
            }
        }
        if failures.is_empty() { Ok(()) } else { Err(failed(failures::message(&failures, left.len()))) }
    }

    async fn prune_one(&mut self, noted_as: &Name) -> Result<(), Refusal> {
        let (object, manager) = (&self.target.served_name(noted_as).await?, self.target.field_manager.clone());
        let found = self.target.look(object).await?.filter(|live| live.deletion_timestamp.is_none());
        let Some(live) = found.filter(|live| live.is_own(&manager, self.inventory.made.get(noted_as))) else {
            return Ok(());
        };
        if let Some(renamed) = self.present.get(&live.uid) {
            // The manifests still have it, in another version or with its namespace spelt out.
            self.inventory.made.insert(renamed.clone(), Some(live.uid));
        } else if live.may_be_pruned(&object.kind) && live.is_applied_by_another_config(&manager) {
            self.target.hand_over(object, &live.uid).await?;
        } else if live.may_be_pruned(&object.kind) {
            self.target.delete(object, Some(&live.uid)).await?;
        }
        Ok(())
    }
}

struct Problem {
    text: String,
    /// Whether other requests would not get through either.
    is_last: bool,
}

/// `secret` says that the problem must not quote the object.
async fn within<T>(
    deadline: Instant,
    secret: bool,
    request: impl Future<Output = Result<T, Refusal>>,
) -> Result<T, Problem> {
    let (text, is_last) = match timeout_at(deadline, request).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(Refusal::Request(kube::Error::Api(status)))) if secret => (without_values(&status), false),
        Ok(Err(Refusal::Request(kube::Error::Api(status)))) => (status.message, false),
        Ok(Err(Refusal::Request(unreachable))) => (chain(&unreachable), true),
        Ok(Err(other)) => (other.to_string(), false),
        Err(_) => (TOO_SLOW.to_owned(), true),
    };
    Err(Problem { text, is_last })
}

fn hash(item: &Item, live: &Live) -> u64 {
    HASHER.hash_one((item.object.body.get(), live.content))
}

fn subject(Item { object, place, .. }: &Item) -> String {
    format!("{place}, document {} ({} {})", object.document, object.kind, object.name)
}

fn failed(message: String) -> Cause {
    Cause::new(Reason::ApplyFailed, message)
}

fn about_inventory(problem: Problem) -> Cause {
    failed(format!("the config's inventory in kube-system: {}", problem.text))
}

/// An API server's message may quote the values that it refuses.
fn without_values(status: &Status) -> String {
    let causes = status.details.iter().flat_map(|details| &details.causes);
    let fields: Vec<_> = causes.map(|cause| cause.field.as_str()).filter(|field| !field.is_empty()).collect();
    let missing =
        status.details.as_ref().filter(|_| status.is_not_found()).map(|it| format!("{} {}", it.kind, it.name));
    let about = missing.unwrap_or_else(|| fields.join(", "));
    format!("refused with {} {} {about}", status.code, status.reason).trim_end().to_owned()
}
