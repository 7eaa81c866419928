//! One source's connection: learn which cluster it is, follow it, and notice when it stops answering.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{try_join_all, try_join3};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::feed::{self, Feed, READ_TIMEOUT, read};
use super::manager::{ManagerState, Renewals};
use super::registry::Members;
use super::{Failure, Offered, Record, identity};
use crate::api::kinds::Kind;
use crate::api::reason::Reason;
use crate::backoff::Backoff;
use crate::multicluster::Connection;
use crate::view::Freshness;

const PROBE_EVERY: Duration = Duration::from_secs(3);
/// While the manager is down, so that the member takes projects soon after it is back.
const PROBE_FOR_MANAGER_EVERY: Duration = Duration::from_secs(1);
const PROBES_PER_VERSION: u32 = 10;
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));

pub async fn run(members: Arc<Members>, name: String, connection: Connection) {
    let mut retries = Retries::default();
    loop {
        // A session that just ended would leave its member looking ready for good.
        let outcome = AssertUnwindSafe(attempt(&members, &name, &connection)).catch_unwind().await;
        let Err(failure) =
            outcome.unwrap_or_else(|_| Err(Failure::unreachable("reading it failed; see the server's log")));
        members.report_failure(&name, failure);
        retries.pause().await;
    }
}

/// Pauses grow for as long as attempts end quickly.
#[derive(Default)]
struct Retries(Option<(u32, Instant)>);

impl Retries {
    async fn pause(&mut self) {
        let earlier = self.0.filter(|(_, ended)| ended.elapsed() < READ_TIMEOUT).map_or(0, |(count, _)| count);
        sleep(BACKOFF.delay(earlier)).await;
        self.0 = Some((earlier.saturating_add(1), Instant::now()));
    }
}

async fn attempt(members: &Members, name: &str, connection: &Connection) -> Result<Infallible, Failure> {
    let uid = &identity::of(connection).await?;
    // A duplicate source stands by until the one that names the member is removed.
    let mut changed = members.subscribe();
    while !members.bind(&mut members.sources.lock(), name, uid) {
        let _ = changed.changed().await;
    }
    let (kinds, projects_read, foreign_read, relist) = Default::default();
    let resumes = members.report_listing(name) && members.view.read().gap(uid).is_none();
    // These decide what a ready member may take, and who gets access to its projects.
    let record = Record::read(connection).await?.unwrap_or_default();
    let mut renewals = Renewals::default();
    let (manager, offered) = (renewals.check(connection).await, Offered::read(connection).await);
    members.update(name, |source| {
        source.record = record.into();
        source.offered = offered.unwrap_or_default();
        source.set_manager(manager);
    });
    let session = Session { members, name, uid, connection, kinds, projects_read, foreign_read, relist: &relist };
    let feeds = try_join_all(Kind::STORED.map(|kind| session.follow(kind, resumes)));
    let foreign = members.adapters.follow(connection.client(), &members.view, uid, &session.foreign_read);
    let foreign = foreign.instrument(tracing::info_span!("member", name)).map(Ok);
    tokio::select! {
        biased;
        () = relist.cancelled() => Err(Failure::new(Reason::Lagging, "its watch has missed a change")),
        followed = try_join3(feeds, session.probe(renewals), foreign) => followed.map(|(_, never, _)| never),
    }
}

struct Session<'a> {
    members: &'a Members,
    name: &'a str,
    uid: &'a str,
    connection: &'a Connection,
    /// How listing each kind last went.
    kinds: Mutex<[Option<Result<(), Failure>>; Kind::STORED.len()]>,
    projects_read: CancellationToken,
    foreign_read: CancellationToken,
    relist: &'a CancellationToken,
}

impl Session<'_> {
    /// If it `resumes`, it goes on with the watch of a holder that has handed over.
    async fn follow(&self, kind: Kind, mut resumes: bool) -> Result<Infallible, Failure> {
        // A kind is not synced without other tools' objects, and projects name their contents.
        if kind == Kind::Project {
            let _ = timeout(READ_TIMEOUT, self.foreign_read.cancelled()).await;
        } else {
            self.projects_read.cancelled().await;
        }
        let feed = self.feed(kind);
        let mut retries = Retries::default();
        loop {
            let followed = async {
                if !(std::mem::take(&mut resumes) && feed.cursor().resumable) {
                    feed.list().await?;
                }
                feed.watch(|| self.report(kind, Ok(())), || self.members.update(self.name, |_| {})).await
            };
            let followed = followed.await;
            feed.interrupt();
            match followed {
                Ok(()) => {}
                Err(failure) if failure.spares_other_kinds() => {
                    if failure.is_missing_crd() || (failure.is_forbidden() && feed.cursor().position == 0) {
                        feed.update_cursor(|cursor| cursor.unconfirmed = false);
                    }
                    self.report(kind, Err(failure));
                }
                Err(failure) => return Err(failure),
            }
            retries.pause().await;
        }
    }

    fn feed(&self, kind: Kind) -> Feed<'_> {
        let Self { members, name, uid, connection, .. } = *self;
        Feed { view: &members.view, member: name, uid, connection, kind }
    }

    fn report(&self, kind: Kind, outcome: Result<(), Failure>) {
        self.projects_read.cancel();
        let mut kinds = self.kinds.lock();
        kinds[kind as usize] = Some(outcome);
        let Some(Assessment { is_complete, failure }) = assess(&*kinds) else { return };
        if is_complete {
            self.members.view.write(|fleet| fleet.update_freshness(self.uid, Freshness::synced));
        }
        match failure {
            Some(failure) => self.members.report_failure(self.name, failure),
            None => self.members.report_ready(self.name, self.uid, self.connection, self.relist),
        }
        self.members.update(self.name, |_| {});
    }

    /// A quiet watch looks just like a frozen member or one whose revision went back. Asking tells them apart.
    async fn probe(&self, mut renewals: Renewals) -> Result<Infallible, Failure> {
        let path = format!("{}?fieldSelector=metadata.name%3D-", feed::collection(Kind::Project));
        let mut round = 0u32;
        loop {
            let seen = Kind::STORED
                .map(|kind| self.members.view.read().member(self.uid).cursor(kind).position)
                .into_iter()
                .max();
            let following = assess(&*self.kinds.lock()).is_some_and(|it| it.failure.is_none());
            match read(self.connection, &path, "list projects").await {
                Ok(list) if following && Some(feed::version_of(&list["metadata"])) < seen => {
                    return Err(Failure::new(Reason::RevisionWentBack, "its revision went back, as after a restore"));
                }
                Err(failure) if !failure.spares_other_kinds() => return Err(failure),
                _ => {}
            }
            let answered = Timestamp::now();
            let details = async {
                let version = if round.is_multiple_of(PROBES_PER_VERSION) { self.version().await } else { None };
                (version, renewals.check(self.connection).await, Offered::read(self.connection).await)
            };
            // A member that has just frozen is asked again at once.
            let Ok((version, manager, offered)) = timeout(READ_TIMEOUT, details).await else { continue };
            self.members.update(self.name, |source| {
                source.last_contact = Some(answered);
                source.version = version.or(source.version.take());
                source.offered = offered.unwrap_or_else(|| source.offered.clone());
                source.set_manager(manager);
            });
            round = round.wrapping_add(1);
            let awaits_manager = (following || round == 1) && manager.and_then(ManagerState::failure).is_some();
            sleep(if awaits_manager { PROBE_FOR_MANAGER_EVERY } else { PROBE_EVERY }).await;
        }
    }

    async fn version(&self) -> Option<String> {
        let answer = read(self.connection, "/version", "").await.ok()?;
        answer["gitVersion"].as_str().map(|text| text[..text.floor_char_boundary(64)].to_owned())
    }
}

#[derive(Debug, PartialEq)]
struct Assessment {
    /// Whether the view lacks none of the member's objects.
    is_complete: bool,
    failure: Option<Failure>,
}

/// From how listing each of `Kind::STORED` went. `None` until all have been tried.
fn assess(kinds: &[Option<Result<(), Failure>>]) -> Option<Assessment> {
    let (mut is_complete, mut first) = (true, None);
    for (index, outcome) in kinds.iter().enumerate() {
        let Err(failure) = outcome.as_ref()? else { continue };
        // A member that has not been upgraded has neither the CRD of a later kind nor a rule that lets the hub list it.
        if index >= Kind::REQUIRED && (failure.is_missing_crd() || failure.is_forbidden()) {
            continue;
        }
        is_complete &= failure.is_missing_crd();
        first.get_or_insert(failure);
    }
    Some(Assessment { is_complete, failure: first.cloned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether it is complete, and the reason of its failure, if each kind got this status.
    fn assessed(codes: &[u16]) -> (bool, Option<Reason>) {
        let outcome = |code: &u16| Some(if *code == 200 { Ok(()) } else { Err(Failure::refused(*code, "list")) });
        let Assessment { is_complete, failure } = assess(&Vec::from_iter(codes.iter().map(outcome))).unwrap();
        (is_complete, failure.map(|it| it.reason))
    }

    #[test]
    fn a_member_is_ready_once_every_required_kind_is_followed() {
        assert_eq!(assess(&[Some(Ok(())), None, Some(Ok(()))]), None);
        assert_eq!(assessed(&[200, 200, 200]), (true, None));
        assert_eq!(assessed(&[404, 404, 404]), (true, Some(Reason::CRDsMissing)));
        assert_eq!(assessed(&[200, 403, 404]), (false, Some(Reason::Forbidden)));
    }

    #[test]
    fn a_kind_that_was_added_later_does_not_make_an_older_member_unready() {
        assert_eq!([404, 403].map(|code| assessed(&[200, 200, 200, code])), [(true, None), (true, None)]);
        assert_eq!(assessed(&[200, 200, 200, 500]), (false, Some(Reason::Unreachable)));
    }

    #[test]
    fn only_a_member_without_crds_and_objects_is_not_ready_and_still_current() {
        let [no_crds, down] = [404, 503].map(|code| Failure::refused(code, "list"));
        assert_eq!(
            [no_crds.makes_stale(false), no_crds.makes_stale(true), down.makes_stale(false)],
            [false, true, true]
        );
    }
}
