//! Asks the hub, and caches its decisions.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::Api;
use moka::future::Cache;
use tokio::time::Instant;

use super::attributes::Attributes;
use super::rechecks::Rechecks;
use crate::api::error::ApiError;
use crate::fairness::{Flow, Limit, Shares};
use crate::hub::Hub;
use crate::hub::rbac::{Stamp, Subject};
use crate::server::flow::caller_parties;
use crate::server::replicas::Replicas;
use crate::server::review::ask_hub;
use crate::server::user::{User, Via};

/// A change of RBAC outdates decisions at once, so this delays only other authorizers' changes.
pub(super) const DECISION_TTL: Duration = Duration::from_secs(30);
pub(super) const MAX_DECISIONS: u64 = 100_000;
/// One binding for all users outdates every watcher's decisions at once, and the hub must survive that.
pub(super) const MAX_REVIEWS: usize = 64;
/// The hub's authorizer may learn of a change after this server. So decisions are made anew at these times after one.
pub(super) const SETTLING_MILLIS: [u64; 6] = [100, 250, 500, 1000, 1500, 4000];
/// The stretch of time in which a caller's decisions stay valid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Epoch {
    pub(super) last_change: u64,
    pub(super) ends: Option<Instant>,
}

impl Epoch {
    pub(super) fn at(stamp: Option<Stamp>, now: Instant) -> Self {
        stamp.map_or_else(Self::default, |stamp| {
            let mut ends = SETTLING_MILLIS.into_iter().map(|millis| stamp.at + Duration::from_millis(millis));
            Self { last_change: stamp.number, ends: ends.find(|end| *end > now) }
        })
    }
}

/// The subjects through which a change of RBAC can reach `user`. None reaches `system:masters`.
pub(super) fn rbac_subjects(user: &User) -> Vec<Subject> {
    if user.is_master() { Vec::new() } else { user.subjects() }
}

pub struct Authorizer {
    pub(super) hub: Arc<Hub>,
    pub(super) replicas: Arc<Replicas>,
    pub(super) decisions: Cache<(Arc<User>, Attributes, Epoch), bool>,
    /// Grants that the authorizer has confirmed. They count only while the index still shows them.
    pub(super) confirmed: Cache<(Arc<User>, Attributes), ()>,
    pub(super) reviewing: Limit,
    pub(super) rechecks: Rechecks,
}

impl Authorizer {
    pub fn new(hub: Arc<Hub>, replicas: Arc<Replicas>) -> Self {
        Self {
            hub,
            replicas,
            decisions: Cache::builder().max_capacity(MAX_DECISIONS).time_to_live(DECISION_TTL).build(),
            confirmed: Cache::builder().max_capacity(MAX_DECISIONS).time_to_live(DECISION_TTL).build(),
            reviewing: Limit::new("access reviews", MAX_REVIEWS, Shares::DEFAULT),
            rechecks: Rechecks::default(),
        }
    }

    pub async fn require(&self, user: &Arc<User>, attributes: Attributes, via: Via) -> Result<(), ApiError> {
        let epoch = self.epoch(user);
        // Their answer is the same for every object.
        if user.is_master()
            && let Some(any) = attributes.for_any_object()
            && self.decide(user, &any, epoch).await?
        {
            return Ok(());
        }
        // The hub lets through only what it allows, so a remembered no may be out of date.
        if self.decide(user, &attributes, epoch).await?
            || (via != Via::Direct && self.review(user, &attributes).await?)
        {
            return Ok(());
        }
        Err(attributes.refusal(user))
    }

    /// The answer may come from the cache.
    pub async fn allows(&self, user: &Arc<User>, attributes: &Attributes) -> Result<bool, ApiError> {
        self.decide(user, attributes, self.epoch(user)).await
    }

    pub(super) fn epoch(&self, user: &User) -> Epoch {
        Epoch::at(self.hub.rbac.last_change(&rbac_subjects(user)), Instant::now())
    }

    pub(super) async fn decide(
        &self,
        user: &Arc<User>,
        attributes: &Attributes,
        epoch: Epoch,
    ) -> Result<bool, ApiError> {
        let review = async { Box::pin(self.review(user, attributes)).await };
        let decision = self.decisions.try_get_with((user.clone(), attributes.clone(), epoch), review).await;
        decision.map_err(|error| ApiError::clone(&error))
    }

    /// Asks the hub, past every cache.
    pub async fn review(&self, user: &User, attributes: &Attributes) -> Result<bool, ApiError> {
        self.review_within(&self.reviewing, user, attributes).await
    }

    pub(super) async fn review_within(
        &self,
        limit: &Limit,
        user: &User,
        attributes: &Attributes,
    ) -> Result<bool, ApiError> {
        let flow = Flow::from(caller_parties(&self.hub, user, attributes.project()));
        let busy = |_| ApiError::Unavailable("too many questions about access are waiting for the hub".to_owned());
        let _turn = limit.acquire(&flow, DECISION_TTL).await.map_err(busy)?;
        let api = Api::<SubjectAccessReview>::all(self.hub.client.clone());
        let review = Box::pin(ask_hub(&api, "what the caller may do", attributes.review(user))).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }
}
