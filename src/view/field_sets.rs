//! The `fieldsV1` sets of managedFields, kept once. They are often half of an object, and objects of one shape
//! have the same ones.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use serde_json::value::RawValue;

/// Sets that no object uses any more are dropped when the pool has doubled, and grown by this much.
const SLACK_BYTES: usize = 1 << 20;

static POOL: LazyLock<Mutex<Pool>> = LazyLock::new(Mutex::default);

/// Each set, and where in some text it was cut out.
pub type FieldSets = Box<[(usize, Arc<str>)]>;

#[derive(Default)]
struct Pool {
    sets: HashSet<Arc<str>>,
    bytes: usize,
    bytes_after_sweep: usize,
}

impl Pool {
    fn share(&mut self, set: &str) -> Arc<str> {
        if let Some(known) = self.sets.get(set) {
            return known.clone();
        }
        if self.bytes > 2 * self.bytes_after_sweep + SLACK_BYTES {
            self.sets.retain(|set| Arc::strong_count(set) > 1);
            self.bytes = self.sets.iter().map(|set| set.len()).sum();
            self.bytes_after_sweep = self.bytes;
        }
        let set: Arc<str> = set.into();
        self.bytes += set.len();
        self.sets.insert(set.clone());
        set
    }
}

#[derive(serde::Deserialize)]
struct Entry<'a> {
    #[serde(borrow, rename = "fieldsV1")]
    set: Option<&'a RawValue>,
}

/// Splits the JSON of managedFields into its sets and the rest, which passes through `edit`.
pub fn cut_out(managed_fields: &str, edit: impl Fn(&str) -> String) -> (String, FieldSets) {
    let entries: Vec<Entry> = serde_json::from_str(managed_fields).unwrap_or_default();
    let (mut rest, mut sets, mut read) = (String::new(), Vec::with_capacity(entries.len()), 0);
    for set in entries.iter().filter_map(|entry| entry.set).map(RawValue::get) {
        // It borrows from `managed_fields`.
        let start = set.as_ptr().addr() - managed_fields.as_ptr().addr();
        rest.push_str(&edit(&managed_fields[read..start]));
        sets.push((rest.len(), POOL.lock().share(set)));
        read = start + set.len();
    }
    rest.push_str(&edit(&managed_fields[read..]));
    (rest, sets.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alike_sets_are_one_and_anything_else_stays_in_the_text() {
        let (rest, sets) = cut_out(r#"[{"fieldsV1":{"f:a":{}}},{},{"fieldsV1":{"f:a":{}},"x":1}]"#, str::to_owned);
        assert_eq!(rest, r#"[{"fieldsV1":},{},{"fieldsV1":,"x":1}]"#);
        assert!(Arc::ptr_eq(&sets[0].1, &sets[1].1) && (sets[0].0, sets[1].0) == (13, 30));
        assert_eq!(cut_out(r#"{"fieldsV1":{}}"#, str::to_owned), (r#"{"fieldsV1":{}}"#.to_owned(), [].into()));
    }

    #[test]
    fn the_pool_forgets_only_what_no_object_uses() {
        let mut pool = Pool::default();
        let used = pool.share("used");
        (0..10_000).for_each(|number| drop(pool.share(&format!("{number:01000}"))));
        assert!(pool.bytes < 2 * SLACK_BYTES && Arc::ptr_eq(&used, &pool.share("used")));
    }
}
