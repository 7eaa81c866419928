//! Bounds the writes that have been sent to one member.

use crate::fairness::{Limit, Shares};

const MAX_WRITES_PER_MEMBER: usize = 64;
/// 8 writes for a user and 16 for a project. Each one that a member works on slows the others down.
const MEMBER_SHARES: Shares = Shares { user: 12, namespace: 25, member: 100, ..Shares::DEFAULT };
pub fn write_limit(member: &str) -> Limit {
    Limit::new(format!("writes to member {member}"), MAX_WRITES_PER_MEMBER, MEMBER_SHARES)
}
