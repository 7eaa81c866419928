//! One stream: watches etcd, and uploads what it sees.

use std::convert::Infallible;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::state::State;
use crate::api::control_plane::LocalControlPlane;
use crate::backup::{self, Archive, BackupId, Pending, Readers, Segment};
use crate::contract::secrets::KEYS_SECRET;
use crate::etcd;
use crate::manager::backup::error::Error;
use crate::manager::backup::ledger::Stream;
use crate::manager::backup::namespace::OwnNamespace;
use crate::manager::backup::target::archive;
use crate::reconcile::Key;
use crate::telemetry::chain;

/// How long a change waits for others to share its upload.
const DELAY: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(1);
/// A control plane renews Leases all the time, so a watch that is silent for this long has lost its etcd.
const SILENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub enum End {
    Stopped,
    /// The changes cannot be followed from where the stream ends.
    Gap(&'static str),
}

pub struct Shipper<'a> {
    home: &'a OwnNamespace<'a>,
    plane: &'a LocalControlPlane,
    stream: &'a Stream,
    state: &'a watch::Sender<State>,
    work: Mutex<Work>,
    has_changes: Notify,
    has_room: Notify,
}

struct Work {
    pending: Pending,
    /// When the oldest change that is being uploaded was seen.
    uploading: Option<Timestamp>,
    /// Since when etcd has not been watched.
    blind: Option<Timestamp>,
    error: Option<String>,
    /// No more changes will come.
    end: Option<End>,
}

impl<'a> Shipper<'a> {
    pub fn new(
        home: &'a OwnNamespace<'a>,
        plane: &'a LocalControlPlane,
        stream: &'a Stream,
        state: &'a watch::Sender<State>,
    ) -> Self {
        let (pending, blind) = (Pending::after(stream.start), Some(Timestamp::now()));
        let work = Mutex::new(Work { pending, uploading: None, blind, error: None, end: None });
        Self { home, plane, stream, state, work, has_changes: Notify::new(), has_room: Notify::new() }
    }

    /// Since when changes may be missing from the target, and the last error.
    pub fn lag(&self) -> Option<(Timestamp, Option<String>)> {
        let work = self.work.lock();
        let since = [work.uploading, work.pending.since(), work.blind].into_iter().flatten().min()?;
        Some((since, work.error.clone()))
    }

    pub async fn run(&self) -> End {
        let Some(id) = BackupId::parse(&self.stream.name) else { return End::Gap("its name cannot be read") };
        let from = match self.persist(|archive| self.last_revision(archive, &id)).await {
            Ok(Some(revision)) => revision,
            Ok(None) => return End::Gap("its last segment is damaged"),
            Err(end) => return end,
        };
        self.work.lock().pending = Pending::after(from);
        self.state.send_modify(|it| it.uploaded = from);
        tokio::select! {
            end = self.upload(&id) => end,
            never = self.gather() => match never {},
        }
    }

    /// Tries `request` until it works, or the member has another target.
    async fn persist<T, F>(&self, request: impl Fn(Archive) -> F) -> Result<T, End>
    where
        F: Future<Output = Result<T, Error>>,
    {
        loop {
            let outcome = match archive(self.home.cx).await {
                Ok(archive) if archive.place != self.stream.place => return Err(End::Gap("the target has changed")),
                Ok(archive) => request(archive).await,
                Err(error) => Err(error),
            };
            self.work.lock().error = outcome.as_ref().err().map(|error| chain(error));
            match outcome {
                Ok(answer) => return Ok(answer),
                Err(_) => sleep(RETRY).await,
            }
        }
    }

    async fn last_revision(&self, archive: Archive, id: &BackupId) -> Result<Option<i64>, Error> {
        let segments = archive.segments(id).await?;
        let newest = self.stream.bases.last().map_or(0, |(_, revision)| *revision);
        self.state.send_modify(|it| it.segments = segments.iter().filter(|from| **from >= newest).count());
        let Some(last) = segments.last() else { return Ok(Some(self.stream.start)) };
        match archive.segment(id, *last).await {
            Err(backup::Error::Damaged { .. }) => Ok(None),
            found => {
                let last = found?;
                self.state.send_modify(|it| it.saved = last.as_ref().and_then(Segment::time));
                Ok(last.map(|segment| segment.to))
            }
        }
    }

    async fn gather(&self) -> Infallible {
        let end = loop {
            let error = match self.watch().await {
                Ok(Some(gap)) => break gap,
                Ok(None) => continue,
                Err(error) => error,
            };
            let (cx, key) = (self.home.cx, Key::of(self.plane));
            if cx.control_planes.get(&key).is_none_or(|plane| super::is_down(cx, &plane)) {
                break End::Stopped;
            }
            {
                let mut work = self.work.lock();
                work.blind.get_or_insert_with(Timestamp::now);
                work.error = Some(chain(&error));
            }
            sleep(RETRY).await;
        };
        self.work.lock().end = Some(end);
        self.has_changes.notify_one();
        std::future::pending().await
    }

    /// `None` if the watch should be made again.
    async fn watch(&self) -> Result<Option<End>, Error> {
        let plane = self.home.cx.control_planes.get(&Key::of(self.plane));
        let (etcd, revision) = self.home.etcd(plane.as_deref().unwrap_or(self.plane).spec.datastore.replicas).await?;
        let from = self.work.lock().pending.to;
        if revision < from {
            return Ok(Some(End::Gap("etcd has gone back in time")));
        }
        let mut watch = etcd.watch_after(from, false).await?;
        self.work.lock().blind = None;
        loop {
            while self.work.lock().pending.is_full() {
                self.has_room.notified().await;
            }
            let events = match timeout(SILENCE, watch.next()).await {
                Err(_) => return Ok(None),
                Ok(Err(etcd::Error::Compacted)) => return Ok(Some(End::Gap("etcd has compacted the changes"))),
                Ok(events) => events?,
            };
            let (mut work, now) = (self.work.lock(), Timestamp::now());
            events.into_iter().for_each(|event| work.pending.add(event, now));
            self.has_changes.notify_one();
        }
    }

    async fn upload(&self, id: &BackupId) -> End {
        let mut last_readers = None;
        loop {
            let outcome = async {
                let due = self.next_due().await?;
                // They are read after the changes, so that they hold every key that those are encrypted with.
                let readers = Some(self.persist(|_| self.readers()).await?);
                let segment = due.segment(readers.clone().filter(|_| readers != last_readers));
                let (from, segment) = (due.from, &segment);
                if !self.persist(|archive| async move { Ok(archive.append(id, from, segment).await?) }).await? {
                    // The last upload of an earlier manager has come late. The next reconcile goes on after it.
                    return Err(End::Stopped);
                }
                last_readers = readers;
                self.state.send_modify(|it| {
                    (it.uploaded, it.segments, it.saved) = (due.to, it.segments + 1, segment.time().or(it.saved));
                });
                Ok(())
            };
            if let Err(end) = outcome.await {
                return end;
            }
            self.work.lock().uploading = None;
        }
    }

    /// Waits for changes that are due, and takes them.
    async fn next_due(&self) -> Result<Pending, End> {
        let mut state = self.state.subscribe();
        loop {
            let left = {
                let (mut work, state) = (self.work.lock(), state.borrow_and_update());
                if state.ended.as_ref() == Some(&self.stream.name) {
                    return Err(End::Stopped);
                }
                let Pending { from, to, .. } = work.pending;
                let waited = work.pending.since().map(|it| Timestamp::now().duration_since(it).unsigned_abs());
                let is_urgent = work.end.is_some() || work.pending.is_full() || (from + 1..=to).contains(&state.wanted);
                if to > from && (is_urgent || waited >= Some(DELAY)) {
                    work.uploading = Some(work.pending.since().unwrap_or_else(Timestamp::now));
                    self.has_room.notify_one();
                    return Ok(std::mem::replace(&mut work.pending, Pending::after(to)));
                }
                if let Some(end) = work.end {
                    return Err(end);
                }
                waited.map_or(SILENCE, |waited| DELAY.saturating_sub(waited))
            };
            tokio::select! {
                () = self.has_changes.notified() => {}
                _ = state.changed() => {}
                () = sleep(left) => {}
            }
        }
    }

    async fn readers(&self) -> Result<Readers, Error> {
        let (keys, version) = tokio::join!(self.home.files(KEYS_SECRET), self.home.data_version());
        let version = version?.map_or_else(|| self.plane.spec.version.clone(), |it| it.to_string());
        Ok(Readers { version, keys: keys? })
    }
}
