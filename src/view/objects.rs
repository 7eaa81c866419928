//! One kind's objects, by key and by label. A copy costs nothing, and shares what it does not change.

use std::ops::Bound;
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use super::event::Event;
use super::key::Key;
use super::object::Object;

#[derive(Clone, Default)]
pub struct Objects {
    by_key: OrdMap<Key, Arc<Object>>,
    /// By the hash of each label.
    by_label: OrdSet<(u32, Key)>,
}

impl Objects {
    pub fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        self.by_key.get(key)
    }

    pub fn values(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.by_key.values()
    }

    pub fn range(&self, keys: (Bound<Key>, Bound<Key>)) -> impl Iterator<Item = &Arc<Object>> {
        self.by_key.range::<_, Key>(keys).map(|(_, object)| object)
    }

    /// The objects after `after` that may have the label of this hash, in key order.
    pub fn labelled(&self, label: u32, after: Option<&Key>) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        self.keys_of(label, after).filter_map(|key| self.get(key))
    }

    /// The one of `labels` that the fewest objects have. It looks at no more than that many for each.
    pub fn rarest(&self, labels: impl Iterator<Item = u32>) -> Option<u32> {
        let mut keys: Vec<_> = labels.map(|label| (label, self.keys_of(label, None))).collect();
        while keys.len() > 1 {
            if let Some(rarest) = keys.iter_mut().find_map(|(label, keys)| keys.next().is_none().then_some(*label)) {
                return Some(rarest);
            }
        }
        keys.first().map(|(label, _)| *label)
    }

    fn keys_of(&self, label: u32, after: Option<&Key>) -> impl Iterator<Item = &Key> + use<'_> {
        // No object has the empty key.
        let start = (label, after.cloned().unwrap_or_else(|| Key::new("", "")));
        let following = self.by_label.range((Bound::Excluded(start), Bound::Unbounded));
        following.take_while(move |(of, _)| *of == label).map(|(_, key)| key)
    }

    /// Returns the object that it replaces.
    pub fn insert(&mut self, object: Arc<Object>) -> Option<Arc<Object>> {
        let previous = self.by_key.insert(object.key.clone(), object.clone());
        if previous.as_ref().is_none_or(|previous| previous.labels != object.labels) {
            previous.iter().for_each(|previous| self.unindex(previous));
            self.by_label.extend(object.labels.hashes().map(|label| (label, object.key.clone())));
        }
        previous
    }

    pub fn remove(&mut self, key: &Key) -> Option<Arc<Object>> {
        self.by_key.remove(key).inspect(|object| self.unindex(object))
    }

    /// Goes back to before the last event.
    pub fn undo(&mut self, event: &Event) {
        match &event.previous {
            Some(previous) => self.insert(previous.clone()),
            None => self.remove(&event.object.key),
        };
    }

    fn unindex(&mut self, object: &Object) {
        for label in object.labels.hashes() {
            self.by_label.remove(&(label, object.key.clone()));
        }
    }
}
