//! What a member offers for control planes: Kubernetes versions, and what a move depends on.

use serde_json::Value;

use super::feed;
use crate::api::member::{INFO_MINOR_VERSIONS, MemberStatus};
use crate::api::names::{
    MEMBER_INFO, MEMBER_INFO_GATEWAY, MEMBER_INFO_ROOM, MEMBER_INFO_TARGET, MEMBER_INFO_VERSIONS, SYSTEM_NAMESPACE,
};
use crate::api::release::Version;
use crate::contract::route::Gateway;
use crate::multicluster::Connection;

const MAX_VERSIONS: usize = 1024;
const MAX_VERSION_BYTES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offered {
    /// `None` until the member has published them.
    pub versions: Option<Vec<String>>,
    pub minor_versions: Vec<String>,
    /// The fingerprint of its backup target and key.
    pub target: Option<String>,
    /// How many control planes a project may have.
    pub room: Option<usize>,
    pub gateway: Option<Gateway>,
}

impl Offered {
    /// `None` if the member did not answer with any.
    pub(super) async fn read(connection: &Connection) -> Option<Self> {
        let path = format!("/api/v1/namespaces/{SYSTEM_NAMESPACE}/configmaps/{MEMBER_INFO}");
        Some(Self::parse(&feed::read(connection, &path, "").await.ok()?["data"]))
    }

    fn parse(data: &Value) -> Self {
        let list = |key: &str| -> Option<Vec<String>> {
            let versions = data[key].as_str()?.split(',').map(str::trim);
            let versions = versions.filter(|version| (1..=MAX_VERSION_BYTES).contains(&version.len()));
            Some(versions.take(MAX_VERSIONS).map(str::to_owned).collect())
        };
        let versions = list(MEMBER_INFO_VERSIONS);
        // A manager of an earlier release does not say, and as pods it runs every patch of a version that it lists.
        let mut minor_versions = list(INFO_MINOR_VERSIONS).unwrap_or_else(|| {
            versions.iter().flatten().filter_map(|version| Some(version.rsplit_once('.')?.0.to_owned())).collect()
        });
        minor_versions.dedup();
        let text = |key: &str| data[key].as_str().filter(|text| !text.is_empty());
        Self {
            versions,
            minor_versions,
            target: text(MEMBER_INFO_TARGET).map(str::to_owned),
            room: text(MEMBER_INFO_ROOM).and_then(|text| text.parse().ok()),
            gateway: text(MEMBER_INFO_GATEWAY).and_then(|text| serde_json::from_str(text).ok()),
        }
    }

    /// What [`Self::status`] has put there.
    pub(super) fn shown_in(status: &MemberStatus) -> Self {
        let (versions, minor_versions) = (status.offered_versions.clone(), status.offered_minor_versions.clone());
        Self { versions, minor_versions, ..Self::default() }
    }

    /// A status with nothing but these versions.
    pub(super) fn status(&self) -> MemberStatus {
        let Self { versions, minor_versions, .. } = self.clone();
        MemberStatus { offered_versions: versions, offered_minor_versions: minor_versions, ..MemberStatus::default() }
    }

    /// The error reads like "does not offer v1.2.3 (it offers ...)". A member that has published none passes.
    pub fn check(&self, version: Version) -> Result<(), String> {
        if self.status().offers(version) != Some(false) {
            return Ok(());
        }
        Err(format!("does not offer {version} (it offers {})", self.listed()))
    }

    /// For people.
    pub fn listed(&self) -> String {
        let patches = self.minor_versions.iter().map(|minor| format!("{minor}.x"));
        let offered = self.versions.iter().flatten().cloned().chain(patches).collect::<Vec<_>>().join(", ");
        if offered.is_empty() { "none".to_owned() } else { offered }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn other_patches_are_offered_only_for_the_minor_versions_named() {
        let offers = |data: Value| {
            let status = Offered::parse(&data).status();
            ["1.33.4", "v1.33.9", "v1.34.3"].map(|version| status.offers(version.parse().unwrap()))
        };
        assert_eq!(offers(json!({"versions": "v1.33.4", "minorVersions": ""})), [true, false, false].map(Some));
        assert_eq!(offers(json!({"versions": "v1.33.4", "minorVersions": "v1.34"})), [true, false, true].map(Some));
        assert_eq!(offers(json!({"versions": "v1.33.4"})), [true, true, false].map(Some));
        assert_eq!(offers(json!({"versions": ""})), [Some(false); 3]);
        assert_eq!(offers(json!({})), [None; 3]);
    }
}
