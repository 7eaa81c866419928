//! Other tools' control planes and projects. They claim no name, so they are always qualified and read-only.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::entry::Foreign;
use super::store::Store;
use super::{Draft, Key, Object, Presentation};
use crate::api::kinds::Kind;

/// By kind, and by key before it is qualified.
pub type ForeignObjects = BTreeMap<(Kind, Key), Foreign>;

/// One member's foreign objects, and which of them the store has.
#[derive(Default)]
pub struct ForeignState {
    pub known: ForeignObjects,
    /// The kinds of which a client may have seen objects that have not been listed since a cold start.
    pub unsynced: Vec<Kind>,
    /// The resources that could not be listed, and since when.
    pub unlisted: BTreeMap<String, Timestamp>,
    pub shown: BTreeMap<(Kind, Key), Key>,
}

impl ForeignState {
    /// The resource of the object at `place`, and since when it is stale, if that resource cannot be listed.
    pub fn staleness(&self, place: &(Kind, Key)) -> Option<(&String, &Timestamp)> {
        self.unlisted.get_key_value(&self.known.get(place)?.resource)
    }

    /// The objects of the `unread` resources stay. Returns the places that must be shown again.
    pub fn replace(&mut self, mut objects: ForeignObjects, unread: &[String], now: Timestamp) -> BTreeSet<(Kind, Key)> {
        let was_stale = std::mem::take(&mut self.unlisted);
        let since = |resource: &String| (resource.clone(), was_stale.get(resource).copied().unwrap_or(now));
        self.unlisted = unread.iter().map(since).collect();
        let known = &self.known;
        let kept = known.iter().filter(|(_, foreign)| unread.contains(&foreign.resource));
        objects.extend(kept.map(|(place, foreign)| (place.clone(), foreign.clone())));
        let changed = known.keys().chain(objects.keys()).filter(|place| known.get(place) != objects.get(place));
        let remarked =
            objects.iter().filter(|(_, it)| was_stale.contains_key(&it.resource) != unread.contains(&it.resource));
        let changed = changed.chain(remarked.map(|(place, _)| place)).cloned().collect();
        self.known = objects;
        changed
    }

    /// Takes another replica's word for what is known at `place`, and under which key it is served.
    pub fn set(&mut self, place: (Kind, Key), (known, shown): (Option<Foreign>, Option<Key>)) {
        self.known.remove(&place);
        self.known.extend(known.map(|known| (place.clone(), known)));
        self.shown.remove(&place);
        self.shown.extend(shown.map(|shown| (place, shown)));
    }

    pub fn hide(&mut self, store: &mut Store, place: &(Kind, Key)) {
        if let Some(key) = self.shown.remove(place) {
            store.remove(place.0, &key);
        }
    }

    /// Makes the store agree with what is known. What has not changed gives no event.
    pub fn show(&mut self, store: &mut Store, place: &(Kind, Key), member: &Arc<str>, stale_since: Option<Timestamp>) {
        let (kind, origin) = place;
        let parsed =
            self.known.get(place).and_then(|foreign| Some((foreign, Draft::parse(*kind, &foreign.json).ok()?)));
        let Some((Foreign { resource, original, .. }, draft)) = parsed else { return self.hide(store, place) };
        let presentation = Presentation {
            member: member.clone(),
            read_only: Some(
                format!("the real object is {resource} {original} on member {member}; change it there").into(),
            ),
            // A foreign control plane has no Project that could carry the mark of its resource.
            stale_since: self
                .staleness(place)
                .map(|(_, since)| *since)
                .or(stale_since.filter(|_| *kind == Kind::Project)),
            suspended: false,
            hidden: false,
        };
        let key = presentation.key(origin);
        match self.shown.get(place).and_then(|key| store.get(*kind, key)) {
            Some(before) if before.key != key || *before.uid != draft.uid => self.hide(store, place),
            Some(before) if before.checksum == draft.checksum && before.presentation == presentation => return,
            _ => {}
        }
        store.put(|version| Object::new(draft, presentation, version));
        self.shown.insert(place.clone(), key);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::view::Fleet;
    use crate::view::query::Query;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn json(uid: &str) -> String {
        json!({"metadata": {"namespace": "shop", "name": "a", "uid": uid}}).to_string()
    }

    fn fleet() -> Fleet {
        let mut fleet = Fleet::default();
        fleet.join("uid", "m");
        let foreign = Foreign { resource: "things.io".into(), original: "shop/a".into(), json: json("theirs") };
        fleet.set_foreign("uid", [((Kind::ControlPlane, Key::new("shop", "a")), foreign)].into(), &[], NOW);
        fleet
    }

    fn shown(fleet: &Fleet) -> Vec<String> {
        fleet.store().snapshot(Kind::ControlPlane).objects.values().map(|it| format!("{} {}", it.key, it.uid)).collect()
    }

    #[test]
    fn a_foreign_object_gives_way_to_an_own_one_of_the_same_qualified_name() {
        let mut fleet = fleet();
        fleet.upsert("uid", Draft::parse(Kind::ControlPlane, &json("ours")).unwrap());
        assert_eq!(shown(&fleet), ["shop.m/a ours"]);
        fleet.upsert("uid", Draft::parse(Kind::Project, r#"{"metadata": {"name": "shop"}}"#).unwrap());
        assert_eq!(shown(&fleet), ["shop.m/a theirs", "shop/a ours"]);
        fleet.join("uid", "n");
        assert_eq!(shown(&fleet), ["shop.n/a theirs", "shop/a ours"]);
        fleet.leave("uid");
        assert_eq!(shown(&fleet), [""; 0]);
    }

    #[test]
    fn a_resource_that_cannot_be_read_keeps_its_objects_and_is_marked_once() {
        let mut fleet = fleet();
        fleet.set_foreign("uid", ForeignObjects::new(), &["things.io".into()], NOW);
        let version = fleet.store().version();
        fleet.set_foreign("uid", ForeignObjects::new(), &["things.io".into()], Timestamp::MAX);
        assert_eq!(fleet.store().version(), version);
        let object = fleet.store().get(Kind::ControlPlane, &Key::new("shop.m", "a")).unwrap();
        assert_eq!(object.presentation.stale_since, Some(NOW));
        fleet.set_foreign("uid", ForeignObjects::new(), &[], NOW);
        assert_eq!(shown(&fleet), [""; 0]);
    }

    #[test]
    fn unread_foreign_objects_are_not_taken_for_absent_and_hold_up_no_project() {
        let mut fleet = fleet();
        fleet.upsert("uid", Draft::parse(Kind::Project, r#"{"metadata": {"name": "shop"}}"#).unwrap());
        let missing = |fleet: &Fleet| {
            let scopes =
                [(Kind::ControlPlane, None), (Kind::ControlPlane, Some("a.m")), (Kind::ControlPlane, Some("shop"))];
            let scopes = scopes.into_iter().chain([(Kind::Project, None), (Kind::BootstrapConfig, None)]);
            let silent = |(kind, namespace)| {
                Query::everything(kind, namespace).gaps(fleet).iter().any(|gap| gap.freshness.is_unsynced())
            };
            scopes.map(silent).collect::<Vec<_>>()
        };
        fleet.mark_foreign_unsynced("uid");
        assert_eq!(missing(&fleet), [true, true, false, true, false]);
        fleet.mark_foreign_synced("uid", &[Kind::ControlPlane]);
        assert_eq!(missing(&fleet), [true, true, false, false, false]);
        fleet.mark_foreign_synced("uid", &[]);
        fleet.mark_foreign_synced("uid", &[Kind::ControlPlane]);
        assert_eq!(missing(&fleet), [false; 5]);
    }
}
