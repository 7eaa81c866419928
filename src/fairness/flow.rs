//! Whom a request is counted against.

use std::net::IpAddr;
use std::sync::Arc;

/// Someone whose use of a limit is counted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Party {
    User(String),
    /// A project, or the namespace of a ServiceAccount. More identities in it give a tenant no more.
    Namespace(String),
    /// The member that a write is for, so that a slow one cannot hold every permit.
    Member(Arc<str>),
    /// One user's writes for one member, so that a slow member cannot hold all of that user's share.
    UserOnMember(String, Arc<str>),
    /// The address of a client that has not been authenticated.
    Address(IpAddr),
}

impl Party {
    /// Continues "too many requests".
    pub(super) fn describe(&self) -> String {
        match self {
            Self::User(_) => " of this user".to_owned(),
            Self::Namespace(name) => format!(" of the namespace {name}"),
            Self::Member(_) => " for this project's member".to_owned(),
            Self::UserOnMember(..) => " of this user for this project's member".to_owned(),
            Self::Address(_) => " from this address".to_owned(),
        }
    }
}

/// The distinct parties of one request. Requests of the same flow wait in one queue.
pub type Flow = Arc<[Party]>;

/// The percentage of a limit that one party may hold, not counting what others hold.
///
/// At 50, a user who is alone gets half, and two get a third each. So some permits stay free for a newcomer.
#[derive(Clone, Copy)]
pub struct Shares {
    pub user: usize,
    pub namespace: usize,
    pub member: usize,
    pub user_on_member: usize,
    /// The hub is one address for all of its users.
    pub address: usize,
}

impl Shares {
    /// Each share is larger than the one before, so that a busy user leaves room in the project, too.
    pub const DEFAULT: Self = Self { user_on_member: 25, user: 50, namespace: 66, member: 90, address: 80 };

    /// Whether a party that has `held` permits may take one of the `free` ones.
    pub(super) fn allow(&self, party: &Party, held: usize, free: usize) -> bool {
        let percent = match party {
            Party::User(_) => self.user,
            Party::Namespace(_) => self.namespace,
            Party::Member(_) => self.member,
            Party::UserOnMember(..) => self.user_on_member,
            Party::Address(_) => self.address,
        };
        held * 100 < (held + free) * percent
    }
}
