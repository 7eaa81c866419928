//! An object that may not decode, in a list or watch that goes on without it.
//!
//! kube's `DeserializeGuard` still fails the whole list on an object that is nested too deeply, and a tenant can store
//! one in a `jobTemplate`.

use std::borrow::Cow;

use kube::Resource;
use kube::api::ObjectMeta;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::telemetry::redact;

#[derive(Clone, Debug)]
pub struct Decoded<K> {
    pub object: Result<K, Box<Unreadable>>,
}

#[derive(Clone, Debug)]
pub struct Unreadable {
    pub error: String,
    /// Without `managedFields`, which are nested as deeply as the object.
    pub metadata: ObjectMeta,
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for Decoded<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let object = match serde_json::from_str(json.get()) {
            Ok(object) => Ok(object),
            Err(error) => {
                let metadata = metadata(json.get()).map_err(D::Error::custom)?;
                Err(Box::new(Unreadable { error: redact::values(&error.to_string()), metadata }))
            }
        };
        Ok(Self { object })
    }
}

fn metadata(object: &str) -> serde_json::Result<ObjectMeta> {
    #[derive(Deserialize)]
    struct Head<'a> {
        #[serde(borrow)]
        metadata: std::collections::BTreeMap<String, &'a RawValue>,
    }
    let Head { mut metadata } = serde_json::from_str(object)?;
    metadata.remove("managedFields");
    serde_json::from_str(&serde_json::to_string(&metadata)?)
}

impl<K: Resource> Resource for Decoded<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::kind(dynamic)
    }

    fn group(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::group(dynamic)
    }

    fn version(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::version(dynamic)
    }

    fn plural(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::plural(dynamic)
    }

    fn metadata_api() -> bool {
        K::metadata_api()
    }

    fn meta(&self) -> &ObjectMeta {
        self.object.as_ref().map_or_else(|unreadable| &unreadable.metadata, K::meta)
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.object.as_mut().map_or_else(|unreadable| &mut unreadable.metadata, K::meta_mut)
    }
}
