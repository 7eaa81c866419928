//! What the subresource `kubeconfig` takes and answers.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

pub const KIND: &str = "KubeconfigRequest";
/// How long a credential may last.
pub const SECONDS: RangeInclusive<u64> = 60..=3600;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct KubeconfigRequest {
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<ObjectMeta>,
    pub spec: Spec,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Spec {
    pub expiration_seconds: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// Whether the endpoint works only inside the member.
    pub internal: bool,
    /// Absent in a dry run, as is `kubeconfig`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiration_timestamp: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubeconfig: Option<String>,
}
