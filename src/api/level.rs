//! What a user of the hub may do inside a control plane.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The hub's RBAC grants a level as this verb on `controlplanes/<level>`.
pub const USE: &str = "use";
/// The group that is bound to `cluster-admin` inside every control plane.
pub const ADMIN_GROUP: &str = "airfield:admins";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    ClusterAdmin,
    Edit,
    View,
    User,
}

impl Level {
    /// Highest first.
    pub const ALL: [Self; 4] = [Self::ClusterAdmin, Self::Edit, Self::View, Self::User];

    /// Also the name of the ClusterRole inside, if it has a group.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClusterAdmin => "cluster-admin",
            Self::Edit => "edit",
            Self::View => "view",
            Self::User => "user",
        }
    }

    /// The group that the operator binds inside.
    pub fn group(self) -> Option<&'static str> {
        match self {
            Self::ClusterAdmin => Some(ADMIN_GROUP),
            Self::Edit => Some("airfield:editors"),
            Self::View => Some("airfield:viewers"),
            Self::User => None,
        }
    }
}
