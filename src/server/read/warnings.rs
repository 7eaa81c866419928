//! Tells the caller of members whose objects are out of date.

use crate::server::respond;
use crate::server::respond::Response;
use crate::view::Gap;

pub(super) const MAX_GAP_WARNINGS: usize = 10;
pub(super) fn warn_of(response: &mut Response, gaps: &[Gap]) {
    for gap in gaps.iter().take(MAX_GAP_WARNINGS) {
        respond::warn(response, &gap.to_string());
    }
    if gaps.len() > MAX_GAP_WARNINGS {
        respond::warn(response, &format!("{} more members are unreachable", gaps.len() - MAX_GAP_WARNINGS));
    }
}
