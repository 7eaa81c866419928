//! Finding the backup and the changes that lead to a [`Point`].

use jiff::Timestamp;

use super::{Archive, BackupId, Cursor, Error, Manifest, Point};

/// etcd's default, and the most that changes alone ask for. Most of them replace what is there.
const QUOTAS: [u64; 2] = [2 << 30, 8 << 30];

/// A backup, with its changes up to one revision.
pub struct Moment {
    pub backup: BackupId,
    /// Its version and keys are those of the moment.
    pub manifest: Manifest,
    pub revision: i64,
    /// Of the last change, if there is one.
    pub time: Option<Timestamp>,
    /// Why later changes that were asked for are out of reach.
    pub fault: Option<Error>,
    change_bytes: u64,
    /// Whether its stream has a later change.
    is_followed: bool,
}

impl Moment {
    pub fn of(backup: BackupId, manifest: Manifest) -> Self {
        Self {
            backup,
            revision: manifest.revision,
            manifest,
            time: None,
            fault: None,
            change_bytes: 0,
            is_followed: false,
        }
    }

    /// The quota that etcd needs to hold it, if its default may not do.
    ///
    /// etcd's file can take twice the size of its keys and values, and the control plane needs room to write.
    pub fn etcd_quota(&self) -> Option<u64> {
        let base = self.manifest.content_bytes() * 3;
        Some(base.max((base + self.change_bytes * 2).min(QUOTAS[1]))).filter(|bytes| *bytes > QUOTAS[0])
    }
}

impl Archive {
    /// The backup that `point` starts from, among those that are `allowed`.
    pub async fn base(
        &self,
        point: &Point,
        allowed: impl Fn(&BackupId, &Manifest) -> bool,
    ) -> Result<Option<(BackupId, Manifest)>, Error> {
        let mut oldest_first = match &point.backup {
            Some(id) => vec![id.clone()],
            None => self.listing(&point.project, &point.control_plane).await?.whole().cloned().collect(),
        };
        oldest_first.retain(|id| point.until.is_none() || id.time() <= point.until);
        while let Some(id) = oldest_first.pop() {
            let manifest = match self.manifest(&id).await {
                Err(Error::NotFound(_)) => continue,
                other => other?,
            };
            if allowed(&id, &manifest) && !self.is_from_replaced_copy(&id, &manifest).await? {
                return Ok(Some((id, manifest)));
            }
        }
        Ok(None)
    }

    pub async fn is_from_replaced_copy(&self, id: &BackupId, manifest: &Manifest) -> Result<bool, Error> {
        let replaced = self.recovered_at(&id.project, &manifest.contents.project_uid).await?;
        Ok(replaced.is_some() && id.time() > replaced)
    }

    /// Reads the changes to a backup up to `until`, and changes nothing.
    pub async fn moment(
        &self,
        backup: BackupId,
        manifest: Manifest,
        until: Option<Timestamp>,
    ) -> Result<Moment, Error> {
        let (mut cursor, mut moment) = (Cursor::after(&manifest), Moment::of(backup, manifest));
        let Some(until) = until else { return Ok(moment) };
        let replaced = self.recovered_at(&moment.backup.project, &moment.manifest.contents.project_uid).await?;
        let until = replaced.map_or(until, |time| time.min(until));
        match self.advance(&mut moment, &mut cursor, until).await {
            Err(fault @ Error::Damaged { .. }) => moment.fault = Some(fault),
            other => other?,
        }
        Ok(moment)
    }

    /// Whether changes between `moment` and the time that it was asked for may not have been saved.
    ///
    /// `moment` starts from the last backup before that time. `has_ended` says whether the newest stream ended before
    /// it, which the target cannot tell from an idle one.
    pub async fn has_gap_after(&self, moment: &Moment, has_ended: bool) -> Result<bool, Error> {
        let (id, stream) = (&moment.backup, &moment.manifest.contents.stream);
        if moment.is_followed || stream.is_none() {
            return Ok(stream.is_none());
        }
        let listing = self.listing(&id.project, &id.control_plane).await?;
        let Some(next) = listing.whole().find(|it| it.is_later_than(id)) else { return Ok(has_ended) };
        Ok(self.manifest(next).await?.contents.stream != *stream)
    }

    async fn advance(&self, moment: &mut Moment, cursor: &mut Cursor, until: Timestamp) -> Result<(), Error> {
        while let Some(segment) = self.read_on(cursor).await? {
            self.report_changes(&moment.backup, cursor.segments);
            let taken = segment.changes.iter().take_while(|change| change.time <= until.as_millisecond()).count();
            if let Some(last) = segment.changes[..taken].last() {
                (moment.revision, moment.time) = (last.revision, Timestamp::from_millisecond(last.time).ok());
                moment.change_bytes += segment.changes[..taken].iter().map(|it| it.size() as u64).sum::<u64>();
            }
            if let Some(readers) = segment.readers.filter(|_| taken > 0 || segment.changes.is_empty()) {
                (moment.manifest.contents.version, moment.manifest.contents.keys) = (readers.version, readers.keys);
            }
            if taken < segment.changes.len() {
                moment.is_followed = true;
                return Ok(());
            }
        }
        self.check_end(cursor).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::backup::Contents;

    #[test]
    fn a_backup_that_could_fill_the_default_quota_gets_a_larger_one() {
        let quota = |(mib, changed): (usize, u64)| {
            let manifest =
                json!({"contents": Contents::default(), "revision": 1, "bytes": 0, "parts": vec![""; mib / 4]});
            let moment = Moment::of(BackupId::parse("a/b/c").unwrap(), serde_json::from_value(manifest).unwrap());
            Moment { change_bytes: changed << 30, ..moment }.etcd_quota().map(|bytes| bytes >> 30)
        };
        assert_eq!([(512, 0), (1024, 0), (4096, 1), (0, 99)].map(quota), [None, Some(3), Some(12), Some(8)]);
    }
}
