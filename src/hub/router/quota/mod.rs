//! Bounds each project's objects, stored bytes and bytes written a second.
//!
//! A write reserves its cost until the view shows it, so concurrent writes cannot pass a bound together.

mod account;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use http::Method;
use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, watch};
use tokio::time::timeout;

pub use self::account::QuotaSettings;
use self::account::{Account, Cost, Effect, Refusal};
use super::verb::Verb;
use super::{MAX_QUEUE_WAIT, Route};
use crate::api::error::ApiError;
use crate::api::kinds::Subresource;
use crate::hub::locks::NameLocks;
use crate::hub::members::Link;
use crate::view::{Draft, Key, Object, Presentation, View, escaping_overhead};

/// More than a member adds to a body in metadata and defaults.
const MAX_ADDED_BY_MEMBER: usize = 4096;

pub struct Quotas {
    settings: QuotaSettings,
    accounts: Mutex<HashMap<String, Account>>,
    settled: watch::Sender<()>,
    /// Held from a dry run until its write is done: two patches that each keep an object's size can grow it together.
    objects: NameLocks,
}

impl Quotas {
    pub fn new(settings: QuotaSettings) -> Self {
        Self { settings, accounts: Mutex::default(), settled: watch::Sender::new(()), objects: NameLocks::default() }
    }

    fn try_reserve(&self, view: &View, project: &str, write: (Cost, Effect)) -> Result<Reservation<'_>, Refusal> {
        // The view is read under the lock, so that a write that ends meanwhile is counted in one or the other.
        let (mut accounts, now) = (self.accounts.lock(), Instant::now());
        let used = view.read().store().usage(project);
        if !accounts.contains_key(project) {
            accounts.retain(|_, account| !account.is_idle(now));
        }
        let account = accounts.entry(project.to_owned()).or_insert_with(|| Account::new(now));
        account.reserve(self.settings.of(project), used, write, now)?;
        Ok(Reservation { quotas: self, project: project.to_owned(), cost: write.0, written_bytes: 0, _object: None })
    }

    /// Waits for the project's other writes where the answer depends on them.
    async fn reserve(&self, view: &View, project: &str, write: (Cost, Effect)) -> Result<Reservation<'_>, Refusal> {
        let mut settled = self.settled.subscribe();
        let decided = async {
            loop {
                match self.try_reserve(view, project, write) {
                    Err(Refusal::PendingWrites) => {}
                    decided => return decided,
                }
                // The sender lives as long as `self`.
                let _ = settled.changed().await;
            }
        };
        timeout(MAX_QUEUE_WAIT, decided).await.unwrap_or(Err(Refusal::PendingWrites))
    }
}

/// To be dropped once the view shows the write.
pub struct Reservation<'a> {
    quotas: &'a Quotas,
    project: String,
    cost: Cost,
    /// What the project's rate is charged.
    pub written_bytes: usize,
    _object: Option<OwnedMutexGuard<()>>,
}

impl Reservation<'_> {
    /// For a write whose result is not known.
    pub fn charge_estimate(&mut self) {
        self.written_bytes = self.cost.written_bytes;
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let quota = self.quotas.settings.of(&self.project);
        if let Some(account) = self.quotas.accounts.lock().get_mut(&self.project) {
            account.settle(quota, self.cost, self.written_bytes, Instant::now());
        }
        self.quotas.settled.send_replace(());
    }
}

impl<'a> Route<'a> {
    /// Reserves the cost of sending `body`. Most writes fit by a generous estimate. For the others a dry run gives
    /// the exact result, whatever the kind of patch.
    pub(super) async fn reserve(&self, member: &Link, verb: &Verb, body: &str) -> Result<Reservation<'a>, ApiError> {
        let (quotas, view, key) = (self.quotas, &self.hub.view, Key::new(self.namespace, self.name));
        let stored = || view.read().store().get(self.kind, &key).filter(|_| verb.0 != Method::POST).cloned();
        let refuse = |refusal| self.refusal(key.project(), &refusal);
        let current = stored();
        if verb.0 == Method::DELETE {
            return quotas.reserve(view, key.project(), deletion(current.as_deref())).await.map_err(refuse);
        }
        if let Ok(reservation) = quotas.try_reserve(view, key.project(), estimate(current.as_deref(), body)) {
            return Ok(reservation);
        }
        let name = format!("{}/{key}", self.kind.info().plural);
        let locked = timeout(MAX_QUEUE_WAIT, quotas.objects.lock(&name)).await;
        let locked = locked.map_err(|_| refuse(Refusal::PendingWrites))?;
        let current = stored();
        let dry_run = self.exchange(member, verb, body.to_owned(), true).await?;
        let write = match current.as_deref() {
            Some(current) if self.subresource == Some(Subresource::Scale) => rewrite(current, Effect::KeepsSize),
            current => exact(current, &self.as_shown(member, &dry_run.body, current)?),
        };
        let mut reservation = quotas.reserve(view, key.project(), write).await.map_err(refuse)?;
        reservation._object = Some(locked);
        Ok(reservation)
    }

    /// A member's answer in the form of `current`, so that their sizes compare.
    pub(super) fn as_shown(&self, member: &Link, answer: &[u8], current: Option<&Object>) -> Result<Object, ApiError> {
        let draft = Draft::parse(self.kind, &String::from_utf8_lossy(answer))
            .map_err(|error| ApiError::Internal(format!("member {} answered: {error}", member.name)))?;
        Ok(match current {
            Some(current) => Object::new(draft, current.presentation.clone(), current.version),
            None => Object::new(draft, Presentation::plain(member.name.clone()), 0),
        })
    }

    fn refusal(&self, project: &str, refusal: &Refusal) -> ApiError {
        let why = format!("exceeded quota of project {project}: {refusal}");
        match refusal {
            Refusal::Objects { .. } | Refusal::StoredBytes { .. } => ApiError::forbidden(self.kind, self.name, why),
            Refusal::Rate { retry_after, .. } => {
                ApiError::RateLimited { why, retry_after: *retry_after + Duration::from_secs(1) }
            }
            Refusal::PendingWrites => ApiError::TooManyRequests(why),
        }
    }
}

fn estimate(current: Option<&Object>, body: &str) -> (Cost, Effect) {
    // The member repeats the body's keys in managedFields.
    let added = 3 * (body.len() + escaping_overhead(body)) + MAX_ADDED_BY_MEMBER;
    let written_bytes = current.map_or(0, Object::size) + added;
    (Cost { objects: current.is_none().into(), stored_bytes: added, written_bytes }, Effect::Grows)
}

fn exact(current: Option<&Object>, result: &Object) -> (Cost, Effect) {
    let stored_bytes = result.size().saturating_sub(current.map_or(0, Object::size));
    let cost = Cost { objects: current.is_none().into(), stored_bytes, written_bytes: result.size() };
    (cost, current.map_or(Effect::Grows, |current| Effect::of(current.value(), result.value())))
}

fn rewrite(current: &Object, effect: Effect) -> (Cost, Effect) {
    (Cost { written_bytes: current.size(), ..Cost::default() }, effect)
}

/// The first delete is always allowed. Each further one can write the object again, with other finalizers.
fn deletion(current: Option<&Object>) -> (Cost, Effect) {
    match current.filter(|current| !current.value()["metadata"]["deletionTimestamp"].is_null()) {
        Some(terminating) => rewrite(terminating, Effect::Shrinks),
        None => (Cost::default(), Effect::Removes),
    }
}
