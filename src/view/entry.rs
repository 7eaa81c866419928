//! What the holder tells the standbys of each change to its view.
//!
//! Entries hold results, not inputs. So a standby of another build, or with other settings, still serves the same.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;

use super::draft::Draft;
use super::freshness::Freshness;
use super::history::Losses;
use super::key::Key;
use super::object::{Object, Presentation};
use crate::api::kinds::Kind;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Entry {
    /// An object was added or modified.
    Put(Arc<Object>),
    Delete(Kind, Key, u64),
    /// A version that no event has.
    Tick(u64),
    /// The versions that a failover has passed over.
    Skipped(Vec<RangeInclusive<u64>>),
    /// In a snapshot: an object as it was before the events that are kept.
    Base(Arc<Object>),
    /// In a snapshot: the events that are not kept.
    History(Kind, Box<Losses>),
    /// By its UID, as in the entries below.
    Member(Arc<str>, Option<Box<Summary>>),
    Cursor(Arc<str>, Kind, Cursor),
    /// The served object of this key is the member's own.
    Own(Arc<str>, Kind, Key),
    /// The member has an object that is not served.
    Hidden(Arc<str>, Arc<Object>),
    /// The member no longer has the object of this origin.
    Gone(Arc<str>, Kind, Key),
    /// Another tool's object of this origin, and the key under which it is served.
    Foreign(Arc<str>, Kind, Key, Box<(Option<Foreign>, Option<Key>)>),
    /// A project's name, and the member that holds it.
    Holder(String, Option<Arc<str>>),
    Rights(u64, KnownRights),
    /// All rights were forgotten at this version.
    RightsForgotten(u64),
}

/// What is known of a member besides its objects.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub name: Arc<str>,
    pub freshness: Freshness,
    pub unsynced_foreign: Vec<Kind>,
    pub unlisted_foreign: BTreeMap<String, Timestamp>,
}

/// How far one kind of one member has been followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    /// The member's version up to which the kind has been applied. 0 until it has been listed.
    pub position: u64,
    /// A watch can go on from the position, with no list.
    pub resumable: bool,
    /// It has not been listed since a holder failed, which may have shown later changes.
    pub unconfirmed: bool,
}

/// One of another tool's objects.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Foreign {
    /// As kubectl takes it: `plural.group`.
    pub resource: String,
    /// The real object's `namespace/name`.
    pub original: String,
    /// The object in the fleet's terms.
    pub json: String,
}

/// What one caller was last shown of one collection.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnownRights {
    pub digest: u64,
    /// A list or a watch at this version or later showed the same.
    pub since: u64,
}

/// An object as it is served, and what that does not show.
#[derive(Serialize, Deserialize)]
struct Encoded {
    kind: Kind,
    origin: Key,
    version: u64,
    member_version: u64,
    checksum: u32,
    owner_references: Option<Box<str>>,
    presentation: Presentation,
    served: Box<RawValue>,
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let encoded = Encoded {
            kind: self.kind,
            origin: self.origin.clone(),
            version: self.version,
            member_version: self.member_version,
            checksum: self.checksum,
            owner_references: self.owner_references.clone(),
            presentation: self.presentation.clone(),
            served: RawValue::from_string(self.json()).map_err(ser::Error::custom)?,
        };
        encoded.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let it = Encoded::deserialize(deserializer)?;
        let draft = Draft::from_served(it.kind, it.served.get(), it.origin, it.member_version, it.owner_references);
        Ok(Self::new(Draft { checksum: it.checksum, ..draft.map_err(de::Error::custom)? }, it.presentation, it.version))
    }
}
