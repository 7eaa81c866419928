//! What a caller may get, and since when.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use tokio::time::Instant;

use super::Attributes;
use super::authorizer::{Authorizer, DECISION_TTL, Epoch, rbac_subjects};
use super::history::{Recorded, Scope};
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::hub::rbac::Subject;
use crate::server::replicas::stopped_serving;
use crate::server::request::Verb;
use crate::server::user::User;
use crate::view::query::Visible;
use crate::view::{Fleet, KnownRights};

/// No object has this name, so only a rule without names allows it. The empty name would match `resourceNames: [""]`.
const ANY_NAME: &str = "%any";
const REVIEWS_AT_ONCE: usize = 16;
/// How soon a standby asks again when the holder sees other rights than it does. One of them is behind.
const DISAGREEMENT_TTL: Duration = Duration::from_millis(250);

pub struct Rights {
    pub visible: Arc<Visible>,
    /// A list or a watch at this version or later showed the same.
    pub since: u64,
    /// When to ask again even if nothing is seen to change.
    pub expires: Instant,
    subjects: Vec<Subject>,
    last_change: u64,
    scope: u64,
    known: Option<KnownRights>,
}

impl Rights {
    /// Whether a later look has found other rights. If not, these may be used up to the version of `fleet`.
    pub fn is_superseded(&self, fleet: &Fleet) -> bool {
        fleet.known_rights(self.scope) != self.known
    }
}

impl Authorizer {
    /// What `user` may get of `kind`, within `namespace` if one is given.
    pub async fn rights(&self, user: &Arc<User>, kind: Kind, namespace: Option<&str>) -> Result<Rights, ApiError> {
        let subjects = rbac_subjects(user);
        let stamp = self.hub.rbac.last_change(&subjects);
        let epoch = Epoch::at(stamp, Instant::now());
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
        let changed_at = stamp.map_or(0, |stamp| stamp.version);
        let scope = Scope { user, kind, namespace };
        let (known, holders) = self.record(&scope, &visible, changed_at).await?;
        let holders = holders.filter(|holders| *holders != visible);
        let lasts = if holders.is_some() { DISAGREEMENT_TTL } else { DECISION_TTL };
        Ok(Rights {
            visible: Arc::new(holders.unwrap_or(visible)),
            since: known.map_or_else(|| self.hub.view.read().unknown_rights_since(changed_at), |known| known.since),
            expires: epoch.ends.unwrap_or_else(|| Instant::now() + lasts),
            subjects,
            last_change: epoch.last_change,
            scope: scope.id(),
            known,
        })
    }

    /// The same, for a standby.
    pub async fn recorded(&self, user: &Arc<User>, kind: Kind, namespace: Option<&str>) -> Result<Recorded, ApiError> {
        let Rights { visible, known, .. } = self.rights(user, kind, namespace).await?;
        let known = known.ok_or_else(stopped_serving)?;
        Ok(Recorded { visible: Arc::unwrap_or_clone(visible), known, position: self.hub.view.read().log().end() })
    }

    /// Whether RBAC has changed for the caller since `rights` were found.
    pub fn has_changed(&self, rights: &Rights) -> bool {
        self.hub.rbac.last_change(&rights.subjects).is_some_and(|stamp| stamp.number != rights.last_change)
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
