//! One log line for each write and each credential that is handed out. It never holds a body.

use super::pipeline::Call;
use crate::api::kinds::Subresource;

/// The client can choose the id, so its length is bounded.
const MAX_AUDIT_ID: usize = 128;
const MAX_PATH: usize = 1024;

/// `name` is the object's, which a create knows only afterwards.
pub fn record(call: &Call, name: &str, member: Option<&str>, code: u16, dry_run: bool) {
    let (target, id) = (&call.target, call.header("audit-id"));
    tracing::info!(
        user = call.user.name,
        verb = target.verb.name(),
        resource = target.kind.info().plural,
        subresource = target.subresource.map(Subresource::name),
        namespace = target.scope(),
        name,
        path = Some(&target.rest[..target.rest.floor_char_boundary(MAX_PATH)]).filter(|path| !path.is_empty()),
        member,
        code,
        dry_run,
        audit_id = &id[..id.floor_char_boundary(MAX_AUDIT_ID)],
        "audit"
    );
}
