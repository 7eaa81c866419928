//! The hub's admission policies and webhooks, which its kube-apiserver does not apply to an aggregated API.

mod access;
mod cel;
mod matching;
mod params;
mod policy;
mod request;
mod review;
mod rules;
mod webhook;

use std::sync::Arc;

use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta};
use kube::{Api, Client, ResourceExt};
use parking_lot::RwLock;
use tokio::sync::watch;

pub use self::access::may;
use self::params::Params;
pub use self::request::{Operation, Request};
pub use self::review::Review;
use self::rules::{RuleKind, Rules};
use crate::api::kinds::Kind;
use crate::reconcile::{Seen, follow_changes};

pub struct Admission {
    client: Client,
    rules: RwLock<Rules>,
    params: Params,
    /// How many kinds have been listed.
    listed: watch::Sender<usize>,
}

impl Admission {
    pub fn new(client: Client) -> Self {
        Self { params: Params::new(client.clone()), client, rules: RwLock::default(), listed: watch::Sender::new(0) }
    }

    pub async fn follow(self: Arc<Self>) {
        futures::future::join_all(RuleKind::ALL.map(|kind| self.follow_kind(kind))).await;
    }

    async fn follow_kind(&self, kind: RuleKind) {
        let name = GroupVersionKind::gvk("admissionregistration.k8s.io", "v1", &format!("{kind:?}"));
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &ApiResource::from_gvk(&name));
        let mut is_listed = false;
        follow_changes(api, Default::default(), |seen| match seen {
            Seen::Present(object) => {
                // Outside the lock, because it parses the expressions.
                let rule = kind.read(&object);
                self.rules.write().set(kind, object.name_any(), rule);
            }
            Seen::Gone(key) => self.rules.write().set(kind, key.name, None),
            Seen::Synced if std::mem::replace(&mut is_listed, true) => {}
            Seen::Synced => self.listed.send_modify(|listed| *listed += 1),
        })
        .await;
    }

    pub async fn synced(&self) {
        let _ = self.listed.subscribe().wait_for(|listed| *listed == RuleKind::ALL.len()).await;
    }

    /// Whether any policy or webhook names `kind`. Most hubs have none, and a write then asks nothing more.
    pub fn concerns(&self, kind: Kind) -> bool {
        self.rules.read().concern(kind)
    }

    /// `None` if no rule matches. `namespace` is that of a namespaced object.
    pub fn review(&self, request: Request, namespace: Option<Arc<ObjectMeta>>) -> Option<Review<'_>> {
        let chain = self.rules.read().select(&request, namespace.as_deref());
        (!chain.is_empty()).then(|| Review { hub: &self.client, params: &self.params, chain, request, namespace })
    }

    /// When the policy binding of this name was made.
    pub fn bound_since(&self, name: &str) -> Option<Timestamp> {
        self.rules.read().bound_since(name)
    }
}
