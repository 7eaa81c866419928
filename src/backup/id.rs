//! The name of a backup.

use std::fmt;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

const TIME_FORMAT: &str = "%Y%m%d-%H%M%S-%3f";

/// `<project>/<control plane>/<time>-<start of its UID>`. Those of one control plane sort by time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BackupId {
    pub project: String,
    pub control_plane: String,
    name: String,
}

impl BackupId {
    pub fn new(project: &str, control_plane: &str, uid: &str, time: Timestamp) -> Self {
        let name = format!("{}-{}", time.strftime(TIME_FORMAT), instance(uid));
        Self { project: project.to_owned(), control_plane: control_plane.to_owned(), name }
    }

    /// Renames it to sort last among its siblings, which a member with a clock that is ahead may have taken.
    pub fn after<'a>(self, others: impl Iterator<Item = &'a Self>) -> Self {
        let newest = others.filter(|it| it.is_sibling_of(&self)).filter_map(Self::time).max();
        let next = newest.and_then(|it| it.checked_add(SignedDuration::from_millis(1)).ok());
        match (next.filter(|next| Some(*next) > self.time()), self.name.rsplit('-').next()) {
            (Some(next), Some(uid)) => Self::new(&self.project, &self.control_plane, uid, next),
            _ => self,
        }
    }

    /// Accepts only what is safe as a path and in a URL.
    pub fn parse(text: &str) -> Option<Self> {
        let plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
        let safe =
            |part: &str| part.bytes().next().is_some_and(plain) && part.bytes().all(|b| plain(b) || b"-.".contains(&b));
        match *text.split('/').collect::<Vec<_>>() {
            [project, control_plane, name] if [project, control_plane, name].into_iter().all(safe) => {
                Some(Self { project: project.into(), control_plane: control_plane.into(), name: name.into() })
            }
            _ => None,
        }
    }

    /// Whether it is of this very control plane, and not of another that had its name.
    pub fn is_of(&self, uid: &str) -> bool {
        self.name.ends_with(&format!("-{}", instance(uid)))
    }

    /// Whether both are of one control plane, and this one was begun later.
    pub fn is_later_than(&self, other: &Self) -> bool {
        self.is_sibling_of(other) && self.name > other.name
    }

    /// Whether both are of one control plane.
    pub fn is_sibling_of(&self, other: &Self) -> bool {
        self.name.rsplit('-').next() == other.name.rsplit('-').next()
    }

    /// The name of its Backup object.
    pub fn object_name(&self) -> String {
        format!("{}-{}", self.control_plane, self.name)
    }

    /// When it was begun, by its member's clock.
    pub fn time(&self) -> Option<Timestamp> {
        TimeZone::UTC.to_timestamp(DateTime::strptime(TIME_FORMAT, self.name.rsplit_once('-')?.0).ok()?).ok()
    }

    /// Orders backups of different control planes by time.
    pub fn age_key(&self) -> &str {
        &self.name
    }
}

pub(super) fn instance(uid: &str) -> String {
    uid.chars().filter(char::is_ascii_alphanumeric).take(12).collect()
}

impl fmt::Display for BackupId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}/{}", self.project, self.control_plane, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_backup_is_the_last_whatever_the_clocks_say() {
        let id = |uid, millisecond| BackupId::new("p", "c", uid, Timestamp::from_millisecond(millisecond).unwrap());
        let stored = [id("own", 50), id("other", 90)];
        assert_eq!([10, 70].map(|now| id("own", now).after(stored.iter())), [id("own", 51), id("own", 70)]);
    }

    #[test]
    fn an_id_reads_back_and_cannot_leave_its_folder() {
        let id = BackupId::new("shop", "a.b", "0123abcd-4567-89ef", "2026-01-02T03:04:05.06Z".parse().unwrap());
        assert_eq!(id.to_string(), "shop/a.b/20260102-030405-060-0123abcd4567");
        assert_eq!(id.time().unwrap().to_string(), "2026-01-02T03:04:05.06Z");
        assert_eq!(BackupId::parse(&id.to_string()), Some(id));
        for bad in ["", "a/b", "a/../c", "/a/b", "a/b/c/d", "a/b/c?d"] {
            assert_eq!(BackupId::parse(bad), None, "{bad}");
        }
    }
}
