//! All that the manager and an operator know of each other. They may be different builds.
//!
//! They talk through objects in the control plane's own namespace:
//!
//! | Object | Written by |
//! |---|---|
//! | [`Assignment`], [`Restore`], the Secret `supplied` | the manager |
//! | [`Record`], [`Capabilities`], the other [`secrets`] | the operator |
//!
//! A field is never removed or given a new meaning, and a new one has a default. Any other change raises the type's
//! [`StoredInConfigMap::FORMAT`], so that older builds refuse what they would misread.

pub mod addresses;
mod assignment;
mod capabilities;
mod command;
mod config_map;
mod layout;
pub mod policy;
mod problem;
mod record;
mod restore;
pub mod secrets;
mod v1;

pub use assignment::{Assignment, Handover, Programs};
pub use capabilities::Capabilities;
pub use command::{OPERATOR_REVISION, OperatorArgs};
pub use config_map::{MANAGED_BY, StoredInConfigMap};
pub use layout::Layout;
pub use policy::Policy;
pub use problem::{Problem, paused};
pub use record::{PendingRollout, Record, ServiceAddress};
pub use restore::Restore;
