//! Connections into control planes.

mod pool;
mod port_forward;

use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;

pub use self::pool::{Pools, url};
use crate::api::error::ApiError;
use crate::fairness::{Flow, Limit, Permit, Shares};
use crate::hub::location::Locations;

const PROJECT_LIMITS_TTL: Duration = Duration::from_secs(60 * 60);
const MAX_PROJECTS: u64 = 4096;
/// For each project, so that control planes that hang cannot use up the server's places.
const MAX_WAITING: usize = 256;
const MAX_OPEN: usize = 4000;
const WITHIN_PROJECT: Shares = Shares { namespace: 100, ..Shares::DEFAULT };
/// Apart from the fleet's own watches, which tenants must not be able to crowd out.
const MAX_OPEN_IN_ALL: usize = 10_000;

pub struct Connector {
    pub locations: Locations,
    pub pools: Pools,
    projects: Cache<String, Arc<ProjectLimits>>,
    open: Limit,
}

struct ProjectLimits {
    waiting: Limit,
    open: Limit,
}

impl Default for Connector {
    fn default() -> Self {
        Self {
            locations: Locations::default(),
            pools: Pools::default(),
            projects: Cache::builder().max_capacity(MAX_PROJECTS).time_to_idle(PROJECT_LIMITS_TTL).build(),
            open: Limit::new("streams from control planes", MAX_OPEN_IN_ALL, Shares::DEFAULT),
        }
    }
}

impl Connector {
    /// The permit to wait for an answer, and the two to keep its stream open.
    pub async fn permits(&self, project: &str, flow: &Flow) -> Result<(Permit, [Permit; 2]), ApiError> {
        let new_limits = async {
            let limit = |what, permits| Limit::new(what, permits, WITHIN_PROJECT);
            Arc::new(ProjectLimits {
                waiting: limit("requests to this project's control planes", MAX_WAITING),
                open: limit("streams from this project's control planes", MAX_OPEN),
            })
        };
        let project = self.projects.get_with_by_ref(project, new_limits).await;
        Ok((project.waiting.try_acquire(flow)?, [project.open.try_acquire(flow)?, self.open.try_acquire(flow)?]))
    }
}
