//! The work of the one replica that holds the Lease: it follows the claims and the members, and runs the controllers.

use tokio_util::sync::CancellationToken;

use super::members::roster::Roster;
use super::state::Hub;
use super::{baselines, claims, connections, copies, cordons, events, moves, roster};
use crate::leader::{Running, Validity};
use crate::view::Succession;

impl Hub {
    /// Numbers events from above `floor`, and cancels `serving` once the view may be served. It never returns, and
    /// [`Self::stand_down`] must follow it.
    pub async fn lead(&self, term: &Validity, succession: Succession, floor: u64, serving: &CancellationToken) {
        let is_cold = succession == Succession::ColdStart;
        let stored = if is_cold { roster::read(self).await } else { None };
        let begun = CancellationToken::new();
        // Claims come first: they decide the name under which each object is shown.
        let claims = claims::follow_namespaces(self, |hub_names| {
            self.view.write(|fleet| {
                fleet.begin_term(succession, floor, hub_names);
                if is_cold {
                    stored.unwrap_or_else(|| Roster::of_claims(fleet)).expect_in(fleet);
                }
            });
            begun.cancel();
        });
        let work = async {
            if !is_cold {
                serving.cancel();
            }
            self.members.warm().await;
            if is_cold {
                // Nobody has seen the events of the first lists.
                self.view.write(|fleet| fleet.compact(fleet.store().version()));
                serving.cancel();
            }
            self.run_controllers().await;
        };
        let members = async {
            begun.cancelled().await;
            tokio::join!(self.members.supervise(&self.clusters, term), work);
        };
        tokio::join!(claims, members);
    }

    /// Returns once nothing here changes the view any more.
    pub async fn stand_down(&self) {
        self.members.stop().await;
        self.view.write(|fleet| fleet.end_term());
        self.namespaces.clear();
    }

    async fn run_controllers(&self) {
        let _running = Running::mark("claims", "airfield-server");
        tokio::join!(
            self.reconcile_projects(),
            self.reconcile_records(),
            roster::keep(self),
            cordons::keep(self),
            events::mirror(self),
            self.resource_quotas.keep_usage(),
            Box::pin(self.fulfil_requests()),
            Box::pin(moves::keep(self)),
            Box::pin(copies::keep(self)),
            Box::pin(baselines::keep(self)),
            Box::pin(connections::keep(self)),
        );
    }
}
