//! What a caller may get, and since when.
//!
//! Each change of that is placed on the view's timeline, so that a watch that resumes across one can be told.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::{StreamExt, TryStreamExt};
use tokio::time::Instant;

use super::Attributes;
use super::authorizer::{Authorizer, DECISION_TTL, Epoch};
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::hub::rbac::Subject;
use crate::server::request::Verb;
use crate::server::user::User;
use crate::view::query::Visible;

/// No object has this name, so only a rule without names allows it. The empty name would match `resourceNames: [""]`.
const ANY_NAME: &str = "%any";
const REVIEWS_AT_ONCE: usize = 16;

pub struct Rights {
    pub visible: Arc<Visible>,
    /// A list or a watch at this version or later showed the same.
    pub since: u64,
    /// When to ask again even if nothing is seen to change.
    pub expires: Instant,
    subjects: Vec<Subject>,
    last_change: u64,
    /// Moves on when a later look finds other rights.
    latest: Arc<AtomicU64>,
}

impl Rights {
    /// Read the view's version first: if this is false, these rights may be used up to that version.
    pub fn is_superseded(&self) -> bool {
        self.latest.load(Ordering::SeqCst) != self.since
    }
}

impl Authorizer {
    /// What `user` may get of `kind`, within `namespace` if one is given.
    pub async fn rights(&self, user: &Arc<User>, kind: Kind, namespace: Option<&str>) -> Result<Rights, ApiError> {
        let (subjects, epoch) = (user.subjects(), self.epoch(user));
        let get = |namespace: &str, name: &str| Attributes::new(Verb::Get, kind, namespace, name);
        // The index cannot know of this one: it also covers system:masters and other authorizers.
        let visible = if self.decide(user, &get(namespace.unwrap_or_default(), ANY_NAME), epoch).await? {
            Visible::everything()
        } else {
            let found = self.hub.rbac.candidates(&subjects, kind, namespace);
            Visible {
                all: false,
                namespaces: self.confirm(user, epoch, found.namespaces, |namespace| get(namespace, ANY_NAME)).await?,
                names: self.confirm(user, epoch, found.names, |name| get(namespace.unwrap_or_default(), name)).await?,
                keys: self.confirm(user, epoch, found.keys, |key| get(key.namespace(), key.name())).await?,
            }
        };
        let first_since = if visible.all { 0 } else { epoch.last_change };
        let scope = (user.name.clone(), kind, namespace.map(str::to_owned));
        let (visible, since, latest) = self.history.record(&self.hub.view, scope, visible, first_since);
        let expires = epoch.ends.unwrap_or_else(|| Instant::now() + DECISION_TTL);
        Ok(Rights { visible, since, expires, subjects, last_change: epoch.last_change, latest })
    }

    /// Whether RBAC has changed for the caller since `rights` were found.
    pub fn has_changed(&self, rights: &Rights) -> bool {
        self.hub.rbac.last_change(&rights.subjects).is_some_and(|stamp| stamp.version != rights.last_change)
    }

    async fn confirm<T: Ord>(
        &self,
        user: &Arc<User>,
        epoch: Epoch,
        candidates: BTreeSet<T>,
        question: impl Fn(&T) -> Attributes,
    ) -> Result<BTreeSet<T>, ApiError> {
        let (mut allowed, mut open) = (BTreeSet::new(), Vec::new());
        for candidate in candidates {
            let key = (user.clone(), question(&candidate));
            if self.confirmed.contains_key(&key) {
                allowed.insert(candidate);
            } else {
                open.push((candidate, key));
            }
        }
        let ask = |(candidate, key): (T, (Arc<User>, Attributes))| async move {
            if !self.decide(user, &key.1, epoch).await? {
                return Ok::<_, ApiError>(None);
            }
            self.confirmed.insert(key, ()).await;
            Ok(Some(candidate))
        };
        let reviews: Vec<_> = open.into_iter().map(ask).collect();
        let answers: Vec<_> = futures::stream::iter(reviews).buffer_unordered(REVIEWS_AT_ONCE).try_collect().await?;
        allowed.extend(answers.into_iter().flatten());
        Ok(allowed)
    }
}
