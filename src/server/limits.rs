//! Bounds on the requests that are under way, and whom each request is counted against.

use std::num::NonZeroU16;

use super::authn::User;
use super::request::Target;
use super::settings::LimitSettings;
use crate::api::kinds::Kind;
use crate::fairness::{Flow, Limit, Party, Shares};
use crate::hub::Hub;

pub struct Limits {
    /// A request gives its permit up once its answer starts, so slow readers keep no one out.
    /// This also bounds how many wait for any other limit.
    pub requests: Limit,
    pub writes: Limit,
    /// Twice the writes, so that one user can send as many through a standby as to the holder.
    pub forwarded_writes: Limit,
    pub watches: Limit,
}

impl Limits {
    pub fn new(settings: &LimitSettings) -> Self {
        let permits = |set: Option<NonZeroU16>, default: usize| set.map_or(default, |set| set.get().into());
        let limit = |what, permits| Limit::new(what, permits, Shares::DEFAULT);
        let writes = permits(settings.writes, 256);
        Self {
            requests: limit("requests", permits(settings.requests, 2000)),
            writes: limit("writes", writes),
            forwarded_writes: limit("writes", 2 * writes),
            watches: limit("watches", permits(settings.watches, 10_000)),
        }
    }
}

pub fn flow(hub: &Hub, user: &User, target: &Target) -> Flow {
    let project = if target.kind == Kind::Project { &target.name } else { &target.namespace };
    let mut parties = caller_parties(hub, user, project);
    if !target.verb.reads()
        && !target.connects()
        && let Some(member) = hub.view.read().holder(project).cloned()
    {
        parties.extend([Party::UserOnMember(user.name.clone(), member.clone()), Party::Member(member)]);
    }
    parties.into()
}

/// The user, a ServiceAccount's namespace, and `project` if the user has a role in it.
/// Anyone can name any project in a URL, and a stranger must not use up its share.
pub fn caller_parties(hub: &Hub, user: &User, project: &str) -> Vec<Party> {
    let account = user.name.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
    let home = account.map(|(namespace, _)| namespace);
    let has_role = || !hub.rbac.candidates(&user.subjects(), Kind::ControlPlane, Some(project)).namespaces.is_empty();
    let project = Some(project).filter(|project| !project.is_empty() && home != Some(project) && has_role());
    let namespaces = home.into_iter().chain(project).map(|name| Party::Namespace(name.to_owned()));
    std::iter::once(Party::User(user.name.clone())).chain(namespaces).collect()
}
