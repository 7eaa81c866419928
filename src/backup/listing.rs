//! The names of the files in a target, and what they say about the backups there.

use std::collections::BTreeMap;
use std::fmt::Display;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::BackupId;
use super::id::instance;

pub(super) const MANIFEST: &str = "manifest";
/// A hold that nobody renews, as when the restoring member is lost, ends after this many days.
const HOLD_DAYS: i32 = 7;

pub(super) fn file(id: &BackupId, suffix: impl Display) -> String {
    format!("{id}.{suffix}")
}

/// No control plane's name has an underscore.
pub(super) fn inventory_file(project: &str, uid: &str) -> String {
    format!("{project}/_inventory-{}", instance(uid))
}

/// Keeps a backup from being pruned while a control plane waits to be restored from it.
///
/// It is an empty file whose name has its last day, so it also ends in a target that refuses deletions.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub backup: BackupId,
    /// The UID of the control plane that waits.
    pub holder: String,
    until: Date,
}

impl Hold {
    pub fn new(backup: BackupId, holder: String, now: Timestamp) -> Self {
        Self { backup, holder, until: day(now).saturating_add(HOLD_DAYS.days()) }
    }

    pub(super) fn file(&self) -> String {
        format!("{}{}", self.prefix(), self.until)
    }

    /// How the files of this hold and of its renewals start.
    pub(super) fn prefix(&self) -> String {
        file(&self.backup, format_args!("hold_{}_", instance(&self.holder)))
    }
}

fn day(time: Timestamp) -> Date {
    TimeZone::UTC.to_datetime(time).date()
}

/// The suffixes of each backup's files.
pub struct Listing(BTreeMap<BackupId, Vec<String>>);

impl Listing {
    pub(super) fn new(files: &[String]) -> Self {
        let split = |path: &str| {
            let (folder, name) = path.rsplit_once('/')?;
            let (name, suffix) = name.split_once('.')?;
            Some((BackupId::parse(&format!("{folder}/{name}"))?, suffix.to_owned()))
        };
        let mut backups = BTreeMap::<_, Vec<_>>::new();
        for (id, suffix) in files.iter().filter_map(|path| split(path)) {
            backups.entry(id).or_default().push(suffix);
        }
        Self(backups)
    }

    /// Those of one control plane come oldest first.
    pub fn whole(&self) -> impl Iterator<Item = &BackupId> {
        self.0.keys().filter(|id| self.suffixes(id).any(|suffix| suffix == MANIFEST))
    }

    /// Those whose writing or deleting did not finish.
    pub fn unfinished(&self) -> impl Iterator<Item = &BackupId> {
        self.0.keys().filter(|id| self.suffixes(id).all(|suffix| suffix != MANIFEST))
    }

    pub fn is_held(&self, id: &BackupId, now: Timestamp) -> bool {
        let last_day = |suffix: &str| suffix.strip_prefix("hold_")?.split_once('_')?.1.parse::<Date>().ok();
        self.suffixes(id).filter_map(last_day).any(|until| day(now) <= until)
    }

    /// The manifest comes first.
    pub(super) fn files(&self, id: &BackupId) -> Vec<String> {
        let mut suffixes: Vec<_> = self.suffixes(id).collect();
        suffixes.sort_by_key(|suffix| *suffix != MANIFEST);
        suffixes.into_iter().map(|suffix| file(id, suffix)).collect()
    }

    fn suffixes(&self, id: &BackupId) -> impl Iterator<Item = &str> {
        self.0.get(id).into_iter().flatten().map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(name: &str) -> BackupId {
        BackupId::parse(&format!("p/c.d/{name}")).unwrap()
    }

    #[test]
    fn a_backup_is_whole_by_its_manifest_which_is_deleted_first() {
        let files = ["1-me.0", "1-me.manifest", "2-me.0", "2-me.manifest.partial", "notes"];
        let mut files = files.map(|name| format!("p/c.d/{name}")).to_vec();
        files.push(inventory_file("p", "uid"));
        let listing = Listing::new(&files);
        assert_eq!(Vec::from_iter(listing.whole()), [&id("1-me")]);
        assert_eq!(Vec::from_iter(listing.unfinished()), [&id("2-me")]);
        assert_eq!(listing.files(&id("1-me")), ["p/c.d/1-me.manifest", "p/c.d/1-me.0"]);
    }

    #[test]
    fn a_hold_that_is_not_renewed_ends_after_seven_days() {
        let at = |day| format!("2026-03-{day:02}T23:59:00Z").parse().unwrap();
        let listing = Listing::new(&[Hold::new(id("1-me"), "0123-4567".into(), at(1)).file()]);
        assert_eq!([1, 8, 9].map(|day| listing.is_held(&id("1-me"), at(day))), [true, true, false]);
        assert!(!listing.is_held(&id("2-me"), at(1)));
    }
}
