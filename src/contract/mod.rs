//! All that the manager and an operator know of each other. They may be different builds.
//!
//! They talk through objects in the control plane's own namespace:
//!
//! | Object | Written by |
//! |---|---|
//! | [`Assignment`], [`Restore`], [`Maintenance`], the Secret `supplied` | the manager |
//! | [`Record`], [`Capabilities`], the other [`secrets`] | the operator |
//! | The [`route`] | both, and the gateway |
//!
//! A field is never removed or given a new meaning, and a new one has a default. Any other change raises the type's
//! [`StoredInConfigMap::FORMAT`], so that older builds refuse what they would misread.

pub mod addresses;
mod assignment;
mod capabilities;
mod command;
mod config_map;
mod denied_networks;
pub mod endpoint;
mod layout;
mod maintenance;
pub mod network;
pub mod policy;
mod problem;
mod record;
mod restore;
pub mod route;
pub mod secrets;
mod v1;

pub use assignment::{Assignment, Handover, Programs, rendered_fields};
pub use capabilities::Capabilities;
pub use command::{OPERATOR_REVISION, OperatorArgs};
pub use config_map::{MANAGED_BY, StoredInConfigMap};
pub use layout::Layout;
pub use maintenance::Maintenance;
pub use policy::Policy;
pub use problem::{Problem, paused};
pub use record::{Defaults, PendingRollout, Record, ServiceAddress};
pub use restore::Restore;

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::api::control_plane::LocalControlPlane;
    use crate::api::project::LocalProject;

    fn sample(name: &str) -> Value {
        let path = format!("{}/tests/samples/format-1/{name}.json", env!("CARGO_MANIFEST_DIR"));
        serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
    }

    /// Reads `stored`, and fails if writing it back would drop or change a value.
    fn opened<T: serde::Serialize + serde::de::DeserializeOwned>(stored: &Value) -> T {
        let value: T = serde_json::from_value(stored.clone()).unwrap();
        let lost = json_patch::diff(stored, &serde_json::to_value(&value).unwrap()).0.into_iter();
        assert_eq!(Vec::from_iter(lost.filter(|it| !matches!(it, json_patch::PatchOperation::Add(_)))), []);
        value
    }

    #[test]
    fn what_the_first_release_stored_opens_whole() {
        let objects = &sample("objects")["items"];
        opened::<LocalProject>(&objects[0]);
        let plane: LocalControlPlane = opened(&objects[1]);
        let (assignment, record): (Assignment, Record) = (opened(&sample("assignment")), opened(&sample("record")));
        assert_eq!((record.layout, record.version), (Some(Layout::of(&plane.spec)), Some(assignment.version)));
        assert!(record.unknown.is_empty());
    }
}
