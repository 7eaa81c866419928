//! What the hub's controllers and the write router share.

use std::sync::Arc;

use kube::Client;

use super::leader_queue::LeaderQueue;
use super::locks::NameLocks;
use super::members::Members;
use super::placement;
use super::rbac::Rbac;
use crate::view::View;

pub struct Hub {
    pub client: Client,
    /// Where the server keeps its own objects.
    pub namespace: String,
    pub view: Arc<View>,
    pub members: Arc<Members>,
    pub rbac: Arc<Rbac>,
    pub(super) locks: NameLocks,
    /// Project names whose claim and access must be reconciled.
    pub(super) queue: LeaderQueue,
    /// Project names whose outcome annotation must be written on a member.
    pub(super) outcomes: LeaderQueue,
    /// UIDs of the members whose record must be reconciled.
    pub(super) records: LeaderQueue,
    pub(super) arrivals: placement::Arrivals,
}
