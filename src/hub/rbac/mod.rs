//! The hub's RBAC: followed for filtered lists, and written for each project's access.

pub(super) mod bindings;
mod index;

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use kube::{Api, Client, ResourceExt};
use parking_lot::RwLock;
use serde::Serialize;
use tokio::sync::watch;
use tokio::time::Instant;

use self::bindings::{Digest, RbacObject};
use self::index::Index;
pub use self::index::Subject;
use super::leader_queue::LeaderQueue;
use crate::api::kinds::Kind;
use crate::reconcile::{Seen, Watched, follow_changes};
use crate::view::query::Visible;
use crate::view::{Key, View};

/// Subjects share this many stamps. Sharing one costs a needless review, never a wrong answer.
const STAMPS: usize = 16_384;
const RBAC_KINDS: usize = 4;

/// The last change that may have touched a caller's rights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    /// Counts the changes that this replica has seen.
    pub number: u64,
    /// The view's first version after it.
    pub version: u64,
    pub at: Instant,
}

#[derive(Default)]
struct State {
    index: Index,
    changes: u64,
    stamps: HashMap<usize, Stamp>,
    /// What the objects that Airfield manages hold now.
    managed: HashMap<(String, RbacObject), Digest>,
}

pub struct Rbac {
    view: Arc<View>,
    queue: LeaderQueue,
    state: RwLock<State>,
    hasher: RandomState,
    /// Signals every change. The value counts the kinds that have been listed.
    changed: watch::Sender<usize>,
}

impl Rbac {
    /// What the hub holds in one of a project's slots.
    pub fn digest(&self, project: &str, slot: RbacObject) -> Option<Digest> {
        self.state.read().managed.get(&(project.to_owned(), slot)).copied()
    }

    pub(super) fn new(view: Arc<View>, queue: LeaderQueue) -> Self {
        Self { view, queue, state: RwLock::default(), hasher: RandomState::new(), changed: watch::Sender::new(0) }
    }

    pub fn candidates(&self, subjects: &[Subject], kind: Kind, namespace: Option<&str>) -> Visible {
        self.state.read().index.candidates(subjects, kind, namespace)
    }

    pub fn has_role_in(&self, subjects: &[Subject], project: &str) -> bool {
        self.state.read().index.has_role_in(subjects, project)
    }

    pub fn last_change(&self, subjects: &[Subject]) -> Option<Stamp> {
        let state = self.state.read();
        subjects.iter().filter_map(|subject| state.stamps.get(&self.stamp_of(subject))).max().copied()
    }

    pub fn subscribe(&self) -> watch::Receiver<usize> {
        self.changed.subscribe()
    }

    pub(super) async fn synced(&self) {
        let _ = self.subscribe().wait_for(|listed| *listed == RBAC_KINDS).await;
    }

    /// Queues every project name that has RBAC objects, whether or not the project still exists.
    pub(super) fn queue_managed(&self) {
        self.state.read().managed.keys().for_each(|(project, _)| self.queue.push(project));
    }

    fn stamp_of(&self, subject: &Subject) -> usize {
        self.hasher.hash_one(subject) as usize % STAMPS
    }

    pub(super) async fn follow(self: Arc<Self>, client: Client) {
        let role = |rules: &Option<Vec<_>>| index::Role::new(rules.as_deref().unwrap_or_default());
        let binding = |key: &Key, role: &_, subjects: &Option<Vec<_>>| {
            index::Binding::new(key.namespace(), role, subjects.as_deref().unwrap_or_default())
        };
        tokio::join!(
            self.follow_kind(&client, |index, key, it: Option<&Role>| index
                .set_role(key, it.map(|it| role(&it.rules)))),
            self.follow_kind(&client, |index, key, it: Option<&ClusterRole>| {
                index.set_role(key, it.map(|it| role(&it.rules)))
            }),
            self.follow_kind(&client, |index, key, it: Option<&RoleBinding>| {
                index.set_binding(key.clone(), it.map(|it| binding(&key, &it.role_ref, &it.subjects)))
            }),
            self.follow_kind(&client, |index, key, it: Option<&ClusterRoleBinding>| {
                index.set_binding(key.clone(), it.map(|it| binding(&key, &it.role_ref, &it.subjects)))
            }),
        );
    }

    async fn follow_kind<K: Watched + Serialize>(
        &self,
        client: &Client,
        apply: impl Fn(&mut Index, Key, Option<&K>) -> Vec<Subject>,
    ) {
        let mut listed = false;
        follow_changes(Api::<K>::all(client.clone()), Default::default(), |seen| {
            let (key, object) = match seen {
                Seen::Present(object) => {
                    (Key::new(&object.namespace().unwrap_or_default(), &object.name_any()), Some(object))
                }
                Seen::Gone(key) => (Key::new(&key.namespace, &key.name), None),
                Seen::Synced if std::mem::replace(&mut listed, true) => return,
                Seen::Synced => return self.changed.send_modify(|listed| *listed += 1),
            };
            let mut state = self.state.write();
            if let Some(managed) = RbacObject::of(&K::kind(&()), &key) {
                self.queue.push(&managed.0);
                state.managed.remove(&managed);
                state.managed.extend(object.as_ref().map(|object| (managed, Digest::of(object))));
            }
            let affected = apply(&mut state.index, key, object.as_ref());
            if !affected.is_empty() {
                state.changes += 1;
                let version = self.view.read().store().version() + 1;
                let stamp = Stamp { number: state.changes, version, at: Instant::now() };
                state.stamps.extend(affected.iter().map(|subject| (self.stamp_of(subject), stamp)));
            }
            drop(state);
            self.changed.send_modify(|_| {});
        })
        .await;
    }
}
