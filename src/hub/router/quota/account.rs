//! Whether a project may make a write. No I/O.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::Value;

use crate::view::{Usage, escaping_overhead};

const DEFAULT: Quota = Quota { objects: 5000, stored_bytes: 32 << 20, bytes_per_second: 256 << 10 };
/// A project may write this far ahead of its rate. Writes that shrink an object may go twice as far.
const BURST: Duration = Duration::from_secs(64);
/// This much of an object's `managedFields` is ignored when two states are compared.
const IGNORED_MANAGED_FIELDS: usize = 16 << 10;
/// Removing thousands of finalizers one at a time would be churn like any other.
const MAX_USUAL_FINALIZERS: usize = 8;

/// What is left out keeps its default.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct QuotaOverride {
    objects: Option<NonZeroUsize>,
    stored_bytes: Option<NonZeroUsize>,
    bytes_per_second: Option<NonZeroUsize>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct QuotaSettings {
    default: QuotaOverride,
    projects: BTreeMap<String, QuotaOverride>,
}

impl QuotaSettings {
    pub(super) fn of(&self, project: &str) -> Quota {
        [&self.default].into_iter().chain(self.projects.get(project)).fold(DEFAULT, |quota, set| Quota {
            objects: set.objects.map_or(quota.objects, NonZeroUsize::get),
            stored_bytes: set.stored_bytes.map_or(quota.stored_bytes, NonZeroUsize::get),
            bytes_per_second: set.bytes_per_second.map_or(quota.bytes_per_second, NonZeroUsize::get),
        })
    }
}

#[derive(Clone, Copy)]
pub struct Quota {
    objects: usize,
    stored_bytes: usize,
    bytes_per_second: usize,
}

impl Quota {
    fn time_to_write(&self, bytes: usize) -> Duration {
        Duration::from_secs_f64(bytes as f64 / self.bytes_per_second as f64)
    }
}

/// What a write adds to its project.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub objects: usize,
    pub stored_bytes: usize,
    /// etcd writes the whole object, however small the change.
    pub written_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Grows,
    KeepsSize,
    Shrinks,
    /// It halves an object, or is a step of its deletion. That is always allowed, as it can happen only a few times.
    Removes,
}

impl Effect {
    pub fn of(before: Value, after: Value) -> Self {
        let is_protected = |object: &Value| object["spec"]["deletionProtection"] == true;
        let allows_deletion = is_protected(&before) && !is_protected(&after);
        let finalizers = |object: &Value| object["metadata"]["finalizers"].as_array().map_or(0, Vec::len);
        let finalizes = !before["metadata"]["deletionTimestamp"].is_null()
            && finalizers(&after) < finalizers(&before).min(MAX_USUAL_FINALIZERS);
        match (comparable_size(before), comparable_size(after)) {
            (before, after) if after > before => Self::Grows,
            (before, after) if after <= before / 2 || finalizes => Self::Removes,
            (before, after) if after < before || allows_deletion => Self::Shrinks,
            _ => Self::KeepsSize,
        }
    }
}

/// Leaves out what grows by the way when a user removes a field or makes an object deletable.
fn comparable_size(mut object: Value) -> usize {
    let mut remove = |section: &str, field: &str| object.get_mut(section)?.as_object_mut()?.remove(field);
    remove("spec", "deletionProtection");
    remove("metadata", "generation");
    let managed = remove("metadata", "managedFields").as_ref().map_or(0, stored_size);
    stored_size(&object) + managed.saturating_sub(IGNORED_MANAGED_FIELDS)
}

fn stored_size(value: &Value) -> usize {
    let json = value.to_string();
    json.len() + escaping_overhead(&json)
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("it has {used} objects, and may have {limit}")]
    Objects { used: usize, limit: usize },
    #[error("it stores {used} bytes, this write adds {added}, and it may store {limit}")]
    StoredBytes { used: usize, added: usize, limit: usize },
    #[error("it may write {limit} bytes a second, and each write counts as its whole object")]
    Rate { limit: usize, retry_after: Duration },
    /// The answer depends on how those end.
    #[error("too many of its writes are under way")]
    PendingWrites,
}

/// A project's writes that the view does not show yet, and its recent ones.
pub struct Account {
    pending: Cost,
    /// When the project's rate will have covered all that it wrote.
    covered_at: Instant,
}

impl Account {
    pub fn new(now: Instant) -> Self {
        Self { pending: Cost::default(), covered_at: now }
    }

    pub fn is_idle(&self, now: Instant) -> bool {
        self.pending == Cost::default() && self.covered_at <= now
    }

    pub fn reserve(
        &mut self,
        quota: Quota,
        used: Usage,
        (cost, effect): (Cost, Effect),
        now: Instant,
    ) -> Result<(), Refusal> {
        let ahead = self.covered_at.saturating_duration_since(now);
        check(quota, used, ahead, cost, effect)?;
        let Cost { objects, stored_bytes, written_bytes } = &mut self.pending;
        let at_most = Usage { objects: used.objects + *objects, bytes: used.bytes + *stored_bytes };
        check(quota, at_most, ahead + quota.time_to_write(*written_bytes), cost, effect)
            .map_err(|_| Refusal::PendingWrites)?;
        *objects += cost.objects;
        *stored_bytes += cost.stored_bytes;
        *written_bytes += cost.written_bytes;
        Ok(())
    }

    /// Ends a reservation of `cost`, whose write came to `written_bytes`.
    pub fn settle(&mut self, quota: Quota, cost: Cost, written_bytes: usize, now: Instant) {
        self.pending.objects -= cost.objects;
        self.pending.stored_bytes -= cost.stored_bytes;
        self.pending.written_bytes -= cost.written_bytes;
        self.covered_at = self.covered_at.max(now) + quota.time_to_write(written_bytes);
    }
}

/// `ahead` is how far the project has written ahead of its rate.
fn check(quota: Quota, used: Usage, ahead: Duration, cost: Cost, effect: Effect) -> Result<(), Refusal> {
    let burst = match effect {
        Effect::Removes => return Ok(()),
        Effect::Shrinks => 2 * BURST,
        Effect::KeepsSize | Effect::Grows => BURST,
    };
    if cost.objects > 0 && used.objects + cost.objects > quota.objects {
        Err(Refusal::Objects { used: used.objects, limit: quota.objects })
    } else if effect == Effect::Grows && used.bytes + cost.stored_bytes > quota.stored_bytes {
        Err(Refusal::StoredBytes { used: used.bytes, added: cost.stored_bytes, limit: quota.stored_bytes })
    } else if ahead > burst {
        Err(Refusal::Rate { limit: quota.bytes_per_second, retry_after: ahead - burst })
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn the_rate_allows_a_burst_then_recovers_and_shrinking_has_its_own_reserve() {
        let (start, cost) = (Instant::now(), Cost { written_bytes: MIB, ..Cost::default() });
        let mut account = Account::new(start);
        let mut writes = |effect, seconds| {
            let now = start + Duration::from_secs(seconds);
            let write = |_: &usize| {
                let reserved = account.reserve(DEFAULT, Usage::default(), (cost, effect), now);
                reserved.map(|()| account.settle(DEFAULT, cost, MIB, now)).is_ok()
            };
            (0..100).take_while(write).count()
        };
        assert_eq!([writes(Effect::KeepsSize, 0), writes(Effect::Grows, 3), writes(Effect::Grows, 8)], [17, 0, 2]);
        assert_eq!([writes(Effect::Shrinks, 8), writes(Effect::Removes, 8)], [16, 100]);
    }

    #[test]
    fn a_write_under_way_counts_but_only_makes_others_wait() {
        let (now, create) = (Instant::now(), (Cost { objects: 1, ..Cost::default() }, Effect::Grows));
        let (mut account, used) = (Account::new(now), Usage { objects: DEFAULT.objects - 1, bytes: 0 });
        account.reserve(DEFAULT, used, create, now).unwrap();
        assert_eq!(account.reserve(DEFAULT, used, create, now), Err(Refusal::PendingWrites));
        account.settle(DEFAULT, create.0, 0, now);
        assert!(account.is_idle(now));
        account.reserve(DEFAULT, used, create, now).unwrap();
    }

    #[test]
    fn field_managers_hide_neither_shrinking_nor_unbounded_growth() {
        let object = |managed: usize, text: usize| json!({"metadata": {"managedFields": "m".repeat(managed)}, "spec": {"text": "x".repeat(text)}});
        assert_eq!(Effect::of(object(100, 1000), object(400, 990)), Effect::Shrinks);
        assert_eq!(Effect::of(object(100, 1000), object(400, 1000)), Effect::KeepsSize);
        assert_eq!(Effect::of(object(20_000, 1000), object(20_300, 990)), Effect::Grows);
        assert_eq!(Effect::of(object(100, 1000), object(400, 10)), Effect::Removes);
    }

    #[test]
    fn the_defaults_are_the_documented_ones() {
        let Quota { objects, stored_bytes, bytes_per_second } = QuotaSettings::default().of("shop");
        assert_eq!((objects, stored_bytes, bytes_per_second), (5000, 33_554_432, 262_144));
    }
}
