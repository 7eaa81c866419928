//! A stream in the target: segments that follow each other without a gap. It is named after its first backup.

use std::collections::BTreeMap;

use prost::Message;

use super::segment::Segment;
use super::{Archive, BackupId, Error, Manifest};

/// No project's name has an underscore. Apart from the backups, the segments do not slow their listing.
const FOLDER: &str = "_changes";

fn file(stream: &BackupId, from: i64) -> String {
    format!("{FOLDER}/{stream}/{from}")
}

/// A reader's place in a stream.
#[derive(Clone)]
pub struct Cursor {
    stream: Option<BackupId>,
    /// The name of the next segment, once the listing has shown it.
    next: Option<i64>,
    /// All changes up to this one have been read.
    pub revision: i64,
    /// How many it has read.
    pub(super) segments: usize,
}

impl Cursor {
    pub fn after(backup: &Manifest) -> Self {
        let stream = backup.contents.stream.as_deref().and_then(BackupId::parse);
        Self { stream, next: None, revision: backup.revision, segments: 0 }
    }
}

impl Archive {
    /// Returns false, and writes nothing, if a segment follows `from` already.
    pub async fn append(&self, stream: &BackupId, from: i64, segment: &Segment) -> Result<bool, Error> {
        self.create(&file(stream, from), segment.encode_to_vec()).await
    }

    /// The revision that each segment follows, in order.
    pub async fn segments(&self, stream: &BackupId) -> Result<Vec<i64>, Error> {
        Ok(by_stream(&self.names(&format!("{FOLDER}/{stream}")).await?).remove(stream).unwrap_or_default())
    }

    pub async fn segment(&self, stream: &BackupId, from: i64) -> Result<Option<Segment>, Error> {
        let damaged = || Error::damaged(stream, format!("its changes after revision {from} cannot be read"));
        let content = match self.get(&file(stream, from)).await {
            Err(Error::BadFile(_)) => return Err(damaged()),
            other => other?,
        };
        let decode = |content: Vec<u8>| Segment::decode(&*content).ok().filter(|it| it.to > from).ok_or_else(damaged);
        content.map(decode).transpose()
    }

    /// The next changes, or `None` if the target has no more yet.
    pub async fn read_on(&self, cursor: &mut Cursor) -> Result<Option<Segment>, Error> {
        let Some(stream) = &cursor.stream else { return Ok(None) };
        if cursor.next.is_none() {
            cursor.next = self.segments(stream).await?.into_iter().rfind(|from| *from <= cursor.revision);
        }
        while let Some(from) = cursor.next {
            let Some(mut segment) = self.segment(stream, from).await? else { break };
            cursor.next = Some(segment.to);
            if segment.to > cursor.revision {
                segment.changes.retain(|change| change.revision > cursor.revision);
                (cursor.revision, cursor.segments) = (segment.to, cursor.segments + 1);
                return Ok(Some(segment));
            }
        }
        Ok(None)
    }

    /// Fails if what looked like the end of the stream is a segment that is missing.
    pub(super) async fn check_end(&self, cursor: &Cursor) -> Result<(), Error> {
        let Some(stream) = &cursor.stream else { return Ok(()) };
        let next = cursor.next.unwrap_or(cursor.revision);
        match self.segments(stream).await?.into_iter().find(|from| *from >= next) {
            Some(from) if from > next => {
                Err(Error::damaged(stream, format!("its changes after revision {next} are missing")))
            }
            _ => Ok(()),
        }
    }

    /// Deletes the segments of `backup`'s control plane that none of its backups needs. `running` is spared whole unless
    /// the oldest backup is of that stream.
    pub async fn prune_changes(&self, backup: &BackupId, running: Option<&BackupId>) -> Result<(), Error> {
        let BackupId { project, control_plane, .. } = backup;
        // Listed first, so that a stream that begins meanwhile is not taken for one without a backup.
        let mut streams = by_stream(&self.names(&format!("{FOLDER}/{project}/{control_plane}")).await?);
        streams.retain(|stream, _| stream.is_sibling_of(backup));
        if streams.is_empty() {
            return Ok(());
        }
        let listing = self.listing(project, control_plane).await?;
        let oldest = match listing.whole().find(|id| id.is_sibling_of(backup)) {
            None => None,
            Some(id) => match self.manifest(id).await {
                Ok(manifest) => Some(Cursor::after(&manifest)).map(|it| (it.stream.unwrap_or(id.clone()), it.revision)),
                // What it needs is not known.
                Err(Error::Unreadable(_) | Error::Damaged { .. }) => return Ok(()),
                Err(error) => return Err(error),
            },
        };
        for (stream, segments) in &streams {
            for from in unneeded(stream, segments, oldest.as_ref(), running) {
                self.remove(&file(stream, *from)).await?;
            }
        }
        Ok(())
    }
}

fn by_stream(files: &[String]) -> BTreeMap<BackupId, Vec<i64>> {
    let split = |file: &str| {
        let (stream, from) = file.strip_prefix(FOLDER)?.strip_prefix('/')?.rsplit_once('/')?;
        Some((BackupId::parse(stream)?, from.parse().ok()?))
    };
    let mut streams = BTreeMap::<_, Vec<_>>::new();
    files
        .iter()
        .filter_map(|file| split(file))
        .for_each(|(stream, from)| streams.entry(stream).or_default().push(from));
    streams.values_mut().for_each(|segments| segments.sort_unstable());
    streams
}

/// `oldest` is the stream and revision of the oldest backup.
fn unneeded<'a>(
    stream: &BackupId,
    segments: &'a [i64],
    oldest: Option<&(BackupId, i64)>,
    running: Option<&BackupId>,
) -> &'a [i64] {
    match oldest {
        Some((first, revision)) if first == stream => {
            &segments[..segments.partition_point(|from| from <= revision).saturating_sub(1)]
        }
        _ if running == Some(stream) => &[],
        Some((first, _)) if first < stream => &[],
        _ => segments,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_late_upload_replaces_no_segment() {
        let folder = tempfile::tempdir().unwrap();
        let (archive, stream) = (Archive::in_folder(folder.path(), "a"), BackupId::parse("p/c/1-u").unwrap());
        let append = async |to| archive.append(&stream, 1, &Segment { to, ..Segment::default() }).await.unwrap();
        assert_eq!([append(3).await, append(2).await], [true, false]);
        assert_eq!(archive.segment(&stream, 1).await.unwrap().unwrap().to, 3);
    }

    #[test]
    fn pruning_keeps_every_change_after_the_oldest_backup() {
        let [old, kept, new] = [1, 2, 3].map(|number| BackupId::parse(&format!("p/c/{number}-u")).unwrap());
        let gone =
            |stream, revision, running| unneeded(stream, &[10, 20, 30], Some(&(kept.clone(), revision)), running);
        assert_eq!([10, 19, 20, 99].map(|revision| gone(&kept, revision, None).len()), [0, 0, 1, 2]);
        assert_eq!([gone(&old, 0, None).len(), gone(&old, 0, Some(&old)).len(), gone(&new, 99, None).len()], [3, 0, 0]);
        assert_eq!([unneeded(&new, &[1], None, None).len(), unneeded(&new, &[1], None, Some(&new)).len()], [1, 0]);
    }
}
