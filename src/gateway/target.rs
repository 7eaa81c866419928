//! One control plane, as the gateway knows it, and how the manager learns of its clients.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Client;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::limits::Share;
use crate::contract::route::{Route, note_client};
use crate::telemetry::chain;

/// Clients are reported four times in a control plane's idle time, and at least this often.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const REPORT_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq)]
pub struct State {
    pub route: Route,
    pub is_asleep: bool,
}

pub struct Target {
    pub namespace: String,
    pub host: String,
    pub created: Option<Time>,
    pub share: Share,
    pub state: watch::Sender<State>,
    clients: AtomicUsize,
    /// Whether a client has left since the last report.
    had_client: AtomicBool,
    arrival: Notify,
}

/// Keeps its control plane awake.
pub struct Visit<'a>(&'a Target);

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        self.0.had_client.store(true, Relaxed);
        self.0.clients.fetch_sub(1, Relaxed);
    }
}

impl Target {
    pub fn new(namespace: String, created: Option<Time>, state: State) -> Self {
        let (share, clients, had_client, arrival) = Default::default();
        let (host, state) = (state.route.host.clone(), watch::Sender::new(state));
        Self { namespace, host, created, share, state, clients, had_client, arrival }
    }

    pub fn update(&self, next: &State) {
        self.state.send_if_modified(|state| std::mem::replace(state, next.clone()) != *next);
    }

    pub fn visit(&self) -> Visit<'_> {
        self.clients.fetch_add(1, Relaxed);
        if self.state.borrow().route.idle_seconds.is_some() {
            self.arrival.notify_one();
        }
        Visit(self)
    }

    /// Runs for ever. The first client after a quiet time is reported at once, and a hundred cost one write.
    pub async fn report_clients(self: Arc<Self>, member: Client) {
        let mut state = self.state.subscribe();
        loop {
            let idle_time = state.borrow_and_update().route.idle_seconds.map(Duration::from_secs);
            let has_client = (self.clients.load(Relaxed) > 0) | self.had_client.swap(false, Relaxed);
            let Some(idle_time) = idle_time.filter(|_| has_client) else {
                tokio::select! {
                    () = self.arrival.notified() => {}
                    _ = state.changed() => {}
                }
                continue;
            };
            // Boxed, so that a control plane without clients does not hold the memory of a request.
            let noted = Box::pin(timeout(REPORT_TIMEOUT, note_client(member.clone(), &self.namespace))).await;
            let pause = match noted.map_err(|late| chain(&late)).and_then(|it| it.map_err(|error| chain(&error))) {
                Ok(()) => (idle_time / 4).min(LONGEST_PAUSE),
                Err(error) => {
                    tracing::warn!(namespace = self.namespace, error, "cannot report a client");
                    self.had_client.store(true, Relaxed);
                    RETRY
                }
            };
            tokio::select! {
                () = sleep(pause) => {}
                // The idle time may have become shorter.
                _ = state.changed() => {}
            }
        }
    }
}
