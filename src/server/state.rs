//! What every request can reach.

use std::sync::Arc;

use tokio::sync::SetOnce;

use super::authn::Authenticator;
use super::authz::Authorizer;
use super::connector::Connector;
use super::limits::Limits;
use super::replicas::Replicas;
use crate::hub::Hub;
use crate::hub::router::Quotas;

pub struct Server {
    pub hub: Arc<Hub>,
    pub authenticator: Authenticator,
    pub authorizer: Arc<Authorizer>,
    pub connector: Connector,
    pub limits: Limits,
    pub quotas: Quotas,
    pub replicas: Arc<Replicas>,
}

/// Empty until the hub has been read. Health checks are answered before that.
pub type ServerCell = Arc<SetOnce<Arc<Server>>>;
