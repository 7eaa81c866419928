//! Whom a request is counted against.

use super::request::Target;
use super::user::User;
use crate::fairness::{Flow, Party};
use crate::hub::Hub;

pub fn flow(hub: &Hub, user: &User, target: &Target) -> Flow {
    let project = target.project();
    let mut parties = caller_parties(hub, user, project);
    if !target.verb.reads()
        && !target.connects()
        && let Some(member) = hub.view.read().names().holder(project).cloned()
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
    let has_role = || hub.rbac.has_role_in(&user.subjects(), project);
    let project = Some(project).filter(|project| !project.is_empty() && home != Some(project) && has_role());
    let namespaces = home.into_iter().chain(project).map(|name| Party::Namespace(name.to_owned()));
    std::iter::once(Party::User(user.name.clone())).chain(namespaces).collect()
}
