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
use crate::api::kinds::Subresource;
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
    warn_of(&mut response, hub.view.read().gap_of(&object).as_slice());
    Ok(response)
}

/// The one name that the request's field selector allows.
pub fn selected_name(call: &Call) -> Option<String> {
    let fields = call.params.get("fieldSelector")?;
    Selector::parse(call.target.kind, "", fields).ok()?.name().filter(|name| name.len() <= MAX_NAME).map(str::to_owned)
}

fn warn_of(response: &mut Response, gaps: &[Gap]) {
    for gap in gaps.iter().take(MAX_GAP_WARNINGS) {
        respond::warn(response, &gap.to_string());
    }
    if gaps.len() > MAX_GAP_WARNINGS {
        respond::warn(response, &format!("{} more members are unreachable", gaps.len() - MAX_GAP_WARNINGS));
    }
}
