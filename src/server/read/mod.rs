//! get, list and watch. All are answered from memory.

mod list;
mod need;
pub(super) mod options;
pub(super) mod token;
mod warnings;
mod watch;

pub use self::list::{list, select};
pub use self::need::need;
use self::warnings::warn_of;
pub use self::watch::watch;
use super::call::Call;
use super::encode::{Encoder, Payload};
use super::respond::Response;
use crate::api::error::ApiError;
use crate::api::kinds::Subresource;
use crate::hub::router::scale_of;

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
