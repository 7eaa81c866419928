//! get, list and watch. All are answered from memory.

mod list;
pub(super) mod options;
pub(super) mod token;
mod watch;

pub use self::list::{list, select};
pub use self::watch::watch;
use super::encode::{Encoder, Payload};
use super::pipeline::Call;
use super::request::MAX_NAME;
use super::respond::{self, Response};
use crate::api::error::ApiError;
use crate::api::kinds::{Kind, Subresource};
use crate::hub::router::scale_of;
use crate::view::Gap;
use crate::view::selector::Selector;

const MAX_GAP_WARNINGS: usize = 10;

pub fn get(call: &Call) -> Result<Response, ApiError> {
    let (hub, target) = (&call.server.hub, &call.target);
    let encoder = Encoder::negotiate(call, Payload::Object)?;
    let (asked, current) = (options::version(&call.params)?, hub.view.read().store().version());
    if let Some(asked) = asked.filter(|asked| *asked > current) {
        return Err(ApiError::VersionTooLarge { asked, current });
    }
    let object = hub.find(target.kind, &target.namespace, &target.name)?;
    let mut response = match target.subresource {
        Some(Subresource::Scale) => encoder.value(200, &scale_of(&object)),
        _ => encoder.object(200, &object),
    };
    let fleet = hub.view.read();
    let member = fleet.member_of(object.key.project()).filter(|_| target.kind != Kind::Member);
    warn_of(&mut response, member.and_then(|member| fleet.gap(member)).as_slice());
    Ok(response)
}

/// The one name that the request's field selector allows.
pub fn selected_name(call: &Call) -> Option<String> {
    let fields = call.params.get("fieldSelector")?;
    Selector::parse(call.target.kind, "", fields).ok()?.name().filter(|name| name.len() <= MAX_NAME).map(str::to_owned)
}

fn warn_of(response: &mut Response, gaps: &[Gap]) {
    for Gap { member, silent, stale_since, .. } in gaps.iter().take(MAX_GAP_WARNINGS) {
        let text = match stale_since.filter(|_| !silent) {
            Some(since) => format!("member {member} is unreachable; its objects are stale since {since:.0}"),
            None => format!("member {member} has not been read in full since this server started; objects are missing"),
        };
        respond::warn(response, &text);
    }
    if gaps.len() > MAX_GAP_WARNINGS {
        respond::warn(response, &format!("{} more members are unreachable", gaps.len() - MAX_GAP_WARNINGS));
    }
}
