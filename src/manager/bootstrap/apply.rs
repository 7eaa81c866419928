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

    let mut pass = Pass::start(kubeconfig, &configs::id(config)).await?;
    let (due, absent) = pass.compare(items, settled).await?;
    // Noted before they are made, so that a crash loses none.
    pass.store_inventory().await?;
    let mut outcome = pass.apply(due, &absent, wanted.len()).await;
    if outcome.is_ok() && config.spec.is_continuous() {
        outcome = pass.prune(&wanted).await;
    }
    outcome.and(pass.store_inventory().await).map(|()| pass.settled)
}

/// Deletes the objects that `config` has made.
pub async fn remove_all(kubeconfig: &[u8], config: &str) -> Result<(), Cause> {
    let mut pass = Pass::start(kubeconfig, config).await?;
    pass.prune(&BTreeSet::new()).await.and(pass.store_inventory().await)
}

impl Pass {
    async fn start(kubeconfig: &[u8], config: &str) -> Result<Self, Cause> {
        let access = crate::multicluster::parse_kubeconfig(kubeconfig).map_err(|error| failed(chain(&error)))?;
        let mut target = Target::new(Client::try_from(access).map_err(|error| failed(chain(&error)))?, config);
        let deadline = Instant::now() + TIME_LIMIT;
        let inventory = within(deadline, false, Inventory::read(&mut target, config)).await.map_err(about_inventory)?;
        Ok(Self { target, inventory, deadline, settled: Settled::new(), present: HashMap::new() })
    }

    async fn store_inventory(&mut self) -> Result<(), Cause> {
        within(self.deadline, false, self.inventory.store(&mut self.target)).await.map_err(about_inventory)
    }

    /// Returns the items to apply, and the names that join the inventory because no such object exists yet.
    async fn compare(&mut self, items: Vec<Item>, settled: &Settled) -> Result<(Vec<Item>, BTreeSet<Name>), Cause> {
        let (mut due, mut absent) = (Vec::new(), BTreeSet::new());
        for item in items {
            let name = Name::of(&item.object);
            match within(self.deadline, item.secret, self.target.look(&name)).await {
                Ok(Some(live)) => {
                    self.inventory.made.extend(live.was_made_by(&self.target.field_manager).then(|| name.clone()));
                    if settled.contains(&hash(&item, &live)) {
                        self.note(&item, live);
                        continue;
                    }
                }
                Ok(None) => absent.extend(self.inventory.made.insert(name.clone()).then_some(name)),
                Err(Problem { text, is_last: true }) => return Err(failed(format!("{}: {text}", subject(&item)))),
                // The apply says what is wrong.
                Err(_) => {}
            }
            due.push(item);
        }
        Ok((due, absent))
    }

    fn note(&mut self, item: &Item, live: Live) {
        self.settled.insert(hash(item, &live));
        self.present.insert(live.uid, Name::of(&item.object));
    }

    async fn apply(&mut self, mut items: Vec<Item>, absent: &BTreeSet<Name>, objects: usize) -> Result<(), Cause> {
        // An object may need one that the order does not know of, so those that failed get more turns while others succeed.
        loop {
            let (tried, mut failures) = (items.len(), Vec::new());
            for item in std::mem::take(&mut items) {
                let name = Name::of(&item.object);
                match within(self.deadline, item.secret, self.target.apply(&name, item.object.body.get())).await {
                    Ok(live) => {
                        self.target.defined.extend(item.object.defines.clone());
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
                // Whoever makes these later, it was not this run.
                for name in items.iter().map(|item| Name::of(&item.object)).filter(|name| absent.contains(name)) {
                    self.inventory.made.remove(&name);
                }
                return Err(failed(failures::message(&failures, objects)));
            }
        }
    }

    async fn prune(&mut self, wanted: &BTreeSet<Name>) -> Result<(), Cause> {
        let mut left: Vec<_> = self.inventory.made.difference(wanted).cloned().collect();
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

    async fn prune_one(&mut self, object: &Name) -> Result<(), Refusal> {
        let object = &self.target.served_name(object).await?;
        let Some(live) = self.target.look(object).await? else { return Ok(()) };
        if let Some(renamed) = self.present.get(&live.uid) {
            // The manifests still have it, in another version or with its namespace spelt out.
            self.inventory.made.insert(renamed.clone());
        } else if live.deletion_timestamp.is_none() && live.may_be_pruned(&object.kind, &self.target.field_manager) {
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
