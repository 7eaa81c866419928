//! Taking, renewing and releasing one Lease.
//!
//! Expiry is judged on each process's own monotonic clock, never from the times in the Lease.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::runtime::watcher::{self, watch_object};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::reconcile::{Seen, follow_changes};
use crate::telemetry::chain;

/// How long others wait after the last renewal that they saw.
const DURATION: Duration = Duration::from_secs(8);
/// How long the holder acts after sending its last successful renewal.
const VALID_FOR: Duration = Duration::from_secs(7);
const RENEW_EVERY: Duration = Duration::from_millis(1500);
const RETRY: Duration = Duration::from_millis(250);

pub type Annotations = BTreeMap<String, String>;
type Annotate = Arc<dyn Fn(&mut Annotations, bool) + Send + Sync>;
type Defer = Arc<dyn Fn(&Annotations) -> Option<Duration> + Send + Sync>;

/// A Lease as last seen.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observed {
    pub holder: Option<String>,
    pub annotations: Annotations,
}

/// One candidate for one Lease.
#[derive(Clone)]
pub struct Elector {
    api: Api<Lease>,
    name: String,
    identity: String,
    annotate: Annotate,
    defer: Defer,
    observed: watch::Sender<Observed>,
}

impl Elector {
    /// `identity` must be unique among running processes: a restarted one takes its own Lease at once.
    pub fn new(client: Client, namespace: &str, name: &str, identity: &str) -> Self {
        Self {
            api: Api::namespaced(client, namespace),
            name: name.to_owned(),
            identity: identity.to_owned(),
            annotate: Arc::new(|_, _| {}),
            defer: Arc::new(|_| None),
            observed: watch::Sender::default(),
        }
    }

    /// Lets the holder edit the Lease's annotations as it takes it (true), and renews or releases it (false).
    pub fn annotating(mut self, annotate: impl Fn(&mut Annotations, bool) + Send + Sync + 'static) -> Self {
        self.annotate = Arc::new(annotate);
        self
    }

    /// Leaves a free Lease to other candidates for as long as `defer` says, given its annotations.
    pub fn deferring(mut self, defer: impl Fn(&Annotations) -> Option<Duration> + Send + Sync + 'static) -> Self {
        self.defer = Arc::new(defer);
        self
    }

    /// Kept current while [`Self::follow`] runs.
    pub fn subscribe(&self) -> watch::Receiver<Observed> {
        self.observed.subscribe()
    }

    /// Never returns.
    pub async fn follow(&self) {
        let named = watcher::Config::default().fields(&format!("metadata.name={}", self.name));
        follow_changes(self.api.clone(), named, |seen| match seen {
            Seen::Present(lease) => {
                let holder = holder_of(&lease).map(str::to_owned);
                self.observed.send_replace(Observed { holder, annotations: lease.annotations().clone() });
            }
            // The holder of a deleted Lease may still be acting.
            Seen::Gone(_) | Seen::Synced => {}
        })
        .await;
    }

    /// Waits until this process holds the Lease.
    pub async fn acquire(&self) -> Term {
        let mut changes = pin!(watch_object(self.api.clone(), &self.name));
        // The Lease as last seen (None inside: it does not exist), and when it last changed.
        let mut seen: Option<(Option<Lease>, Instant)> = None;
        loop {
            let lease = seen.as_ref().and_then(|(lease, _)| lease.as_ref());
            let deferral = lease.and_then(|lease| (self.defer)(lease.annotations()));
            let wait = match lease.and_then(holder_of) {
                Some(holder) if holder != self.identity => DURATION,
                // The process before this one held it, so the others need not wait for it to expire.
                Some(_) if deferral.is_some() => {
                    let _ = timeout(RENEW_EVERY, self.give_up()).await;
                    DURATION
                }
                _ => Duration::ZERO,
            };
            let free_at = seen.as_ref().map(|(_, since)| *since + wait);
            tokio::select! {
                biased;
                change = changes.next() => match change {
                    Some(Ok(lease)) => seen = Some(self.observe(seen, lease)),
                    Some(Err(error)) => {
                        tracing::warn!(lease = self.name, error = chain(&error), "cannot watch the lease");
                        sleep(RETRY * 2).await;
                    }
                    None => changes.set(watch_object(self.api.clone(), &self.name)),
                },
                () = sleep_until(free_at.unwrap_or_else(Instant::now)), if free_at.is_some() => {
                    let lease = seen.as_ref().and_then(|(lease, _)| lease.clone());
                    let take = async {
                        if let Some(deferral) = deferral {
                            // It counts from when the others could take the Lease too, which after an outage is now.
                            self.api.get(&self.name).await?;
                            sleep(deferral).await;
                        }
                        self.take(lease).await
                    };
                    match timeout(VALID_FOR, take).await {
                        Ok(Ok(term)) => return term,
                        Ok(Err(error)) => tracing::debug!(lease = self.name, error = chain(&error), "lease not taken"),
                        Err(_) => tracing::warn!(lease = self.name, "timed out taking the lease"),
                    }
                    sleep(RETRY).await;
                }
            }
        }
    }

    fn observe(&self, before: Option<(Option<Lease>, Instant)>, lease: Option<Lease>) -> (Option<Lease>, Instant) {
        let since = match before {
            Some((before, since)) if before == lease => since,
            // The holder of a Lease that was deleted under it may still be acting.
            Some(_) if lease.is_none() => Instant::now() + DURATION,
            _ => Instant::now(),
        };
        (lease, since)
    }

    async fn take(&self, found: Option<Lease>) -> kube::Result<Term> {
        let exists = found.is_some();
        let mut lease = found.unwrap_or_default();
        let previous = lease.annotations().clone();
        lease.metadata.name = Some(self.name.clone());
        let spec = lease.spec.get_or_insert_default();
        spec.holder_identity = Some(self.identity.clone());
        spec.lease_duration_seconds = Some(DURATION.as_secs() as i32);
        spec.acquire_time = Some(MicroTime(Timestamp::now()));
        spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        self.stamp(&mut lease, true);
        let sent = Instant::now();
        let held = match exists {
            true => self.replace(&lease).await?,
            false => self.api.create(&PostParams::default(), &lease).await?,
        };
        tracing::info!(lease = self.name, identity = self.identity, "took the lease");
        let (ended, release) = (CancellationToken::new(), CancellationToken::new());
        let validity = Validity { until: Arc::new(Mutex::new(sent + VALID_FOR)), ended };
        let renewals = Arc::<Renewals>::default();
        Ok(Term {
            previous,
            renewer: tokio::spawn(self.clone().hold(held, validity.clone(), renewals.clone(), release.clone())),
            renewals,
            validity,
            release: release.drop_guard(),
        })
    }

    fn stamp(&self, lease: &mut Lease, taking: bool) {
        lease.spec.get_or_insert_default().renew_time = Some(MicroTime(Timestamp::now()));
        (self.annotate)(lease.annotations_mut(), taking);
    }

    async fn replace(&self, lease: &Lease) -> kube::Result<Lease> {
        self.api.replace(&self.name, &PostParams::default(), lease).await
    }

    async fn hold(self, mut lease: Lease, validity: Validity, renewals: Arc<Renewals>, release: CancellationToken) {
        let kept = release.run_until_cancelled(self.renew(&mut lease, &validity, &renewals)).await.is_none();
        validity.ended.cancel();
        if !kept {
            tracing::warn!(lease = self.name, identity = self.identity, "lost the lease");
        } else if !matches!(timeout(RENEW_EVERY, self.give_up()).await, Ok(Ok(()))) {
            tracing::warn!(lease = self.name, "could not release the lease; it will expire");
        }
    }

    /// Returns when the Lease is lost.
    async fn renew(&self, lease: &mut Lease, validity: &Validity, renewals: &Renewals) {
        let (mut pause, mut asked) = (RENEW_EVERY, renewals.asked.subscribe());
        // One may have been asked for before this task ran.
        if *asked.borrow() > 0 {
            asked.mark_changed();
        }
        loop {
            let until = *validity.until.lock();
            let _ = timeout_at(until.min(Instant::now() + pause), asked.changed()).await;
            let (sent, answers) = (Instant::now(), *asked.borrow_and_update());
            if sent >= until {
                return;
            }
            self.stamp(lease, false);
            pause = RETRY;
            match timeout_at(until, self.replace(lease)).await {
                // A term that has once been seen to be over stays over.
                Ok(Ok(_)) if Instant::now() >= until => return,
                Ok(Ok(renewed)) => {
                    (*lease, pause) = (renewed, RENEW_EVERY);
                    *validity.until.lock() = sent + VALID_FOR;
                    renewals.done.send_replace(answers);
                }
                // A renewal whose reply was lost also shows up as a conflict.
                Ok(Err(kube::Error::Api(status))) if status.code == 409 => {
                    match timeout_at(until, self.api.get(&self.name)).await {
                        Ok(Ok(current)) if self.holds(&current) => *lease = current,
                        Ok(Err(_)) => {}
                        _ => return,
                    }
                }
                Ok(Err(error)) => tracing::warn!(lease = self.name, error = chain(&error), "cannot renew the lease"),
                Err(_) => return,
            }
        }
    }

    async fn give_up(&self) -> kube::Result<()> {
        loop {
            let mut lease = self.api.get(&self.name).await?;
            if !self.holds(&lease) {
                return Ok(());
            }
            self.stamp(&mut lease, false);
            lease.spec.get_or_insert_default().holder_identity = None;
            match self.replace(&lease).await {
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                other => return other.map(drop),
            }
        }
    }

    fn holds(&self, lease: &Lease) -> bool {
        holder_of(lease) == Some(&self.identity)
    }
}

fn holder_of(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|identity| !identity.is_empty())
}

/// Counts the calls of [`Term::renew_now`].
#[derive(Default)]
struct Renewals {
    asked: watch::Sender<u64>,
    done: watch::Sender<u64>,
}

/// Tells whether a term still runs.
#[derive(Clone)]
pub struct Validity {
    until: Arc<Mutex<Instant>>,
    ended: CancellationToken,
}

impl Validity {
    /// Reads the clock, so a process that was frozen learns the truth before it acts.
    pub fn holds(&self) -> bool {
        self.lasts(Duration::ZERO)
    }

    /// Whether it will hold for this long even if no renewal succeeds.
    pub fn lasts(&self, time: Duration) -> bool {
        !self.ended.is_cancelled() && Instant::now() + time < *self.until.lock()
    }

    pub async fn ended(&self) {
        self.ended.cancelled().await;
    }

    /// Runs `work` for as long as the term lasts. It is never polled after that.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        let guarded = std::future::poll_fn(|context| match self.holds() {
            true => work.as_mut().poll(context).map(Some),
            false => std::task::Poll::Ready(None),
        });
        self.ended.run_until_cancelled(guarded).await.flatten()
    }
}

/// One unbroken stretch of holding a Lease. Dropping it releases the Lease in the background.
pub struct Term {
    /// The Lease's annotations as the last holder left them.
    pub previous: Annotations,
    pub validity: Validity,
    renewals: Arc<Renewals>,
    release: DropGuard,
    renewer: JoinHandle<()>,
}

impl Term {
    /// Returns once the Lease holds annotations that were made after this call. Run it under the term's validity.
    pub async fn renew_now(&self) {
        let mut number = 0;
        self.renewals.asked.send_modify(|asked| (*asked, number) = (*asked + 1, *asked + 1));
        let _ = self.renewals.done.subscribe().wait_for(|done| *done >= number).await;
    }

    /// Ends the term and waits until others can take the Lease.
    pub async fn release(self) {
        drop(self.release);
        let _ = self.renewer.await;
    }
}
