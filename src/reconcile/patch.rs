//! Patches of an object's metadata, its status or one field.

use std::collections::BTreeMap;
use std::fmt::Debug;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::api::{ObjectMeta, Patch, PatchParams, TypeMeta};
use kube::{Api, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::api::claim::ClaimChange;

/// A merge patch of metadata.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct MetadataPatch {
    #[serde(skip_serializing_if = "Option::is_none")]
    uid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resource_version: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<String, Option<String>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    annotations: BTreeMap<String, Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    finalizers: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    managed_fields: Option<Vec<ManagedFieldsEntry>>,
    #[serde(skip)]
    field_manager: Option<String>,
    #[serde(skip)]
    dry_run: bool,
}

#[derive(Debug, Serialize)]
struct Body {
    metadata: MetadataPatch,
}

impl MetadataPatch {
    /// The patch fails with a conflict unless the object still has this version.
    pub fn at_version(version: Option<String>) -> Self {
        Self { resource_version: version, ..Self::default() }
    }

    /// The patch fails on a later object of the same name.
    pub fn for_uid(uid: Option<String>) -> Self {
        Self { uid, ..Self::default() }
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.to_owned(), Some(value.to_owned()));
        self
    }

    pub fn without_label(mut self, key: &str) -> Self {
        self.labels.insert(key.to_owned(), None);
        self
    }

    pub fn claim(self, change: ClaimChange) -> Self {
        change.0.iter().fold(self, |patch, (key, value)| patch.annotation(key, value.as_deref()))
    }

    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// `None` removes it.
    pub fn annotation(mut self, key: &str, value: Option<&str>) -> Self {
        self.annotations.insert(key.to_owned(), value.map(str::to_owned));
        self
    }

    pub fn finalizers(self, finalizers: Vec<String>) -> Self {
        Self { finalizers: Some(finalizers), ..self }
    }

    pub fn managed_fields(self, entries: Vec<ManagedFieldsEntry>) -> Self {
        Self { managed_fields: Some(entries), ..self }
    }

    pub fn by(self, field_manager: &str) -> Self {
        Self { field_manager: Some(field_manager.to_owned()), ..self }
    }

    pub async fn send<K>(mut self, api: &Api<K>, name: &str) -> kube::Result<K>
    where
        K: Clone + Debug + DeserializeOwned,
    {
        let params =
            PatchParams { field_manager: self.field_manager.take(), dry_run: self.dry_run, ..PatchParams::default() };
        api.patch(name, &params, &Patch::Merge(Body { metadata: self })).await
    }
}

/// The body of a write to the status of one object, and of no later object of its name.
#[derive(Debug, Serialize)]
pub struct StatusPatch {
    #[serde(flatten)]
    types: TypeMeta,
    pub metadata: ObjectMeta,
    status: serde_json::Value,
}

impl StatusPatch {
    pub fn new<K: Resource<DynamicType = ()>>(object: &ObjectMeta, status: &impl Serialize) -> Self {
        let metadata = ObjectMeta { name: object.name.clone(), uid: object.uid.clone(), ..ObjectMeta::default() };
        Self { types: TypeMeta::resource::<K>(), metadata, status: super::manifest::to_json(status) }
    }
}

/// A merge patch that sets one field.
pub fn field_patch(path: &[&str], value: impl Serialize) -> Patch<serde_json::Value> {
    Patch::Merge(
        path.iter().rfold(super::manifest::to_json(&value), |value, field| [(*field, value)].into_iter().collect()),
    )
}
