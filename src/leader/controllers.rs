//! Running named controllers for as long as their Leases are held.

use std::sync::LazyLock;

use futures::future::BoxFuture;
use kube::Client;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::lease::{Elector, Validity};
use super::migration::Plan;
use super::status;
use crate::telemetry::metrics;

static RUNNING: LazyLock<Family<[(&str, String); 2], Gauge>> = LazyLock::new(|| {
    metrics::register("running_managed_controllers", "1 while the controller runs in this manager", Family::default())
});

/// Holds `running_managed_controllers{name,manager}` at 1 until it is dropped.
pub struct Running(Gauge);

impl Running {
    pub fn mark(controller: &str, manager: &str) -> Self {
        let gauge = gauge(controller, manager);
        gauge.set(1);
        Self(gauge)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.set(0);
    }
}

fn gauge(controller: &str, manager: &str) -> Gauge {
    RUNNING.get_or_create(&[("name", controller.to_owned()), ("manager", manager.to_owned())]).clone()
}

#[derive(Debug, thiserror::Error)]
#[error("a controller stopped by itself")]
pub struct ControllerStopped(#[source] Option<tokio::task::JoinError>);

/// One manager's candidacy for the controllers of its plan.
pub struct Campaign<F> {
    pub client: Client,
    /// Where the Leases are.
    pub namespace: String,
    pub identity: String,
    pub plan: Plan,
    /// Starts the controller of that name. It must act only while its future is polled.
    pub start: F,
}

impl<F: Fn(&'static str) -> BoxFuture<'static, ()>> Campaign<F> {
    /// Leads whenever it can, until `shutdown`. Controllers stop before their Lease is released.
    pub async fn run(&self, shutdown: &CancellationToken) -> Result<(), ControllerStopped> {
        let Plan { manager, own, migrating } = &self.plan;
        for name in own.iter().chain(migrating.iter().flat_map(|(_, names)| names)) {
            gauge(name, manager).set(0);
        }
        let elector = Elector::new(self.client.clone(), &self.namespace, manager, &self.identity)
            .annotating(status::writer(own, shutdown.clone()));
        let shared = migrating.as_ref().map(|(lease, names)| {
            // Two managers on one host may have the same identity.
            let identity = format!("{manager}/{}", self.identity);
            let elector = Elector::new(self.client.clone(), &self.namespace, lease, &identity);
            (elector.annotating(status::writer(names, shutdown.clone())), names.as_slice())
        });
        while let Some(term) = shutdown.run_until_cancelled(elector.acquire()).await {
            let stop = shutdown.child_token();
            let (own, migrating) = tokio::join!(
                async {
                    let _stop_the_rest = stop.clone().drop_guard();
                    self.supervise(own, vec![term.validity.clone()], &stop).await
                },
                async { self.lead_migrating(&shared, &term.validity, &stop).await.inspect_err(|_| stop.cancel()) },
            );
            term.release().await;
            own.and(migrating)?;
        }
        Ok(())
    }

    async fn lead_migrating(
        &self,
        shared: &Option<(Elector, &[&'static str])>,
        own: &Validity,
        stop: &CancellationToken,
    ) -> Result<(), ControllerStopped> {
        let Some((elector, names)) = shared else { return Ok(()) };
        while let Some(term) = stop.run_until_cancelled(own.run(elector.acquire())).await.flatten() {
            let outcome = self.supervise(names, vec![own.clone(), term.validity.clone()], stop).await;
            term.release().await;
            outcome?;
        }
        Ok(())
    }

    /// Returns once a term has ended or `stop` is cancelled, and every controller has stopped.
    async fn supervise(
        &self,
        names: &[&'static str],
        terms: Vec<Validity>,
        stop: &CancellationToken,
    ) -> Result<(), ControllerStopped> {
        let mut controllers = JoinSet::new();
        for name in names {
            let (running, controller) = (Running::mark(name, &self.plan.manager), (self.start)(name));
            let mut guarded: BoxFuture<Option<()>> = Box::pin(async move {
                let _running = running;
                controller.await;
                Some(())
            });
            for term in terms.clone() {
                guarded = Box::pin(async move { term.run(guarded).await.flatten() });
            }
            tracing::info!(controller = name, "starting");
            controllers.spawn(guarded);
        }
        let outcome = tokio::select! {
            () = stop.cancelled() => Ok(()),
            _ = futures::future::select_all(terms.iter().map(|term| Box::pin(term.ended()))) => Ok(()),
            Some(ended) = controllers.join_next() => match ended {
                Ok(None) => Ok(()),
                other => Err(ControllerStopped(other.err())),
            },
        };
        controllers.shutdown().await;
        tracing::info!(controllers = names.join(","), "stopped");
        outcome
    }
}
