//! The sealed files by which the two sides of a move talk, in the order in which they are written.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::copy::Copy;
use crate::contract::route::Gateway;
use crate::contract::secrets::Files;
use crate::contract::{Record, Restore};
use crate::manager::backup::{Error, InPlace, Ledger};
use crate::reconcile::manifest::fingerprint;

pub trait File: Serialize + DeserializeOwned {
    const NAME: &str;
}

/// From the source: all that the project has.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Offer {
    pub objects: Objects,
    /// The annotation that lets the project restore the backups of others.
    pub grant: Option<String>,
    /// Its Secrets and ConfigMaps.
    pub sources: Vec<Value>,
    /// What each control plane that has a namespace holds there, by name.
    pub holdings: BTreeMap<String, Holdings>,
    /// Of all that must be the same at the stop.
    pub fingerprint: String,
}

/// As stored, so that fields which a build does not know travel too.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Objects {
    pub project: Value,
    pub control_planes: Vec<Value>,
    pub bootstrap_configs: Vec<Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holdings {
    pub keys: Files,
    pub record: Record,
    pub restore: Option<Restore>,
    pub in_place: Option<InPlace>,
    /// Absent if it has no data.
    pub backup: Option<String>,
}

/// From the destination, again and again: it has caught up.
#[derive(Serialize, Deserialize)]
pub struct Heartbeat(pub Timestamp);

/// The source's note to itself of when it began to stop.
#[derive(Serialize, Deserialize)]
pub struct Stop(pub Timestamp);

/// From the source: where each control plane's data ends, by name.
#[derive(Serialize, Deserialize)]
pub struct Handover(pub BTreeMap<String, End>);

#[derive(Serialize, Deserialize)]
pub struct End {
    pub revision: i64,
    /// See [`lasting_keys`](crate::backup::lasting_keys).
    pub keys: i64,
    pub ledger: Ledger,
}

/// From the destination: it no longer sends clients back, and this is its gateway.
#[derive(Serialize, Deserialize)]
pub struct Arrival {
    pub gateway: Option<Gateway>,
}

macro_rules! files {
    ($($type:ty = $name:literal),*) => {
        $(impl File for $type {
            const NAME: &str = $name;
        })*
        const ALL: &[&str] = &[$($name),*];
    };
}
files!(Offer = "offer", Heartbeat = "heartbeat", Stop = "stop", Handover = "handover", Arrival = "arrival");

impl Copy<'_> {
    fn path(&self, file: &str) -> String {
        format!("_moves/{}/{}-{file}", self.name(), fingerprint(&self.moving.id))
    }

    pub async fn read<T: File>(&self) -> Result<Option<T>, Error> {
        Ok(self.archive().await?.get_json(&self.path(T::NAME)).await?)
    }

    pub async fn write<T: File>(&self, content: &T) -> Result<(), Error> {
        Ok(self.archive().await?.put_json(&self.path(T::NAME), content).await?)
    }

    /// Returns false, and writes nothing, if it exists.
    pub async fn create<T: File>(&self, content: &T) -> Result<bool, Error> {
        Ok(self.archive().await?.create_json(&self.path(T::NAME), content).await?)
    }

    pub async fn remove_files(&self) -> Result<(), Error> {
        let archive = self.archive().await?;
        for file in ALL {
            archive.remove(&self.path(file)).await?;
        }
        Ok(())
    }
}
