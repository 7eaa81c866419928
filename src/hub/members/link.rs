//! The connection to a member that is ready.

use std::sync::Arc;

use kube::Client;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::metrics;
use crate::api::error::ApiError;
use crate::fairness::Limit;
use crate::multicluster::Connection;

#[derive(Clone)]
pub struct Link {
    pub name: Arc<str>,
    pub uid: Arc<str>,
    pub connection: Connection,
    /// When it last became ready.
    pub since: Instant,
    /// Cancelled when the member stops being ready.
    pub broken: CancellationToken,
    pub(super) relist: CancellationToken,
    pub writes: Limit,
    pub lag: metrics::Lag,
}

/// A registered member, which may be down.
#[derive(Clone)]
pub struct Home {
    pub name: Arc<str>,
    pub uid: Arc<str>,
    /// Or why there is none.
    pub link: Result<Link, ApiError>,
}

impl From<Link> for Home {
    fn from(link: Link) -> Self {
        Self { name: link.name.clone(), uid: link.uid.clone(), link: Ok(link) }
    }
}

impl Link {
    pub fn client(&self) -> Client {
        self.connection.client()
    }

    /// Says that its watches have missed a change. The member is then not ready until it has been listed again.
    pub fn request_relist(&self) {
        self.relist.cancel();
    }

    pub fn is_relisting(&self) -> bool {
        self.relist.is_cancelled()
    }
}
