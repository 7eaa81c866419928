//! Holds the view to its invariants against a simple model, over seeded random histories.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::entry::Entry;
use super::query::{Query, Visible};
use super::selector::Selector;
use super::{Batch, Change, Draft, Fleet, Foreign, Key, Object, Snapshot, Succession};
use crate::api::claim::{Claim, HubName};
use crate::api::kinds::Kind;

const MEMBERS: [&str; 3] = ["m0", "m1", "m2"];
/// "a-b/x" sorts before "a/x", though "a" sorts before "a-b".
const PROJECTS: [&str; 3] = ["a", "a-b", "kube-x"];
const FOREIGN: &str = "foreign";
const KINDS: [Kind; 2] = [Kind::Project, Kind::ControlPlane];

#[derive(Clone, Debug)]
enum Step {
    Write {
        member: usize,
        project: usize,
        plane: Option<u8>,
        red: bool,
        replace: bool,
    },
    Delete {
        member: usize,
        project: usize,
        plane: Option<u8>,
    },
    Disconnect(usize),
    Reconnect(usize),
    /// The member loses its newest object and its revision goes back.
    Restore(usize),
    Leave(usize),
    Claim {
        project: usize,
        member: Option<usize>,
    },
    Compact,
    /// Another tool makes or deletes a control plane.
    Foreign {
        member: usize,
        exists: bool,
    },
    /// The standby takes up to this many batches.
    Replicate(usize),
    /// The standby takes over, with what it has or with the whole log.
    NewTerm {
        floor: u64,
        handover: bool,
    },
    Poll {
        informer: usize,
        events: usize,
    },
}

fn step() -> impl Strategy<Value = Step> {
    let place = || (0..3usize, 0..3usize, prop::option::of(0..3u8));
    prop_oneof![
        10 => (place(), any::<bool>(), prop::bool::weighted(0.2))
            .prop_map(|((member, project, plane), red, replace)| Step::Write { member, project, plane, red, replace }),
        3 => place().prop_map(|(member, project, plane)| Step::Delete { member, project, plane }),
        1 => (0..3usize).prop_map(Step::Disconnect),
        4 => (0..3usize).prop_map(Step::Reconnect),
        1 => (0..3usize).prop_map(Step::Restore),
        1 => (0..3usize).prop_map(Step::Leave),
        2 => (0..3usize, prop::option::of(0..3usize)).prop_map(|(project, member)| Step::Claim { project, member }),
        1 => Just(Step::Compact),
        1 => (0..3usize, any::<bool>()).prop_map(|(member, exists)| Step::Foreign { member, exists }),
        6 => (1..8usize).prop_map(Step::Replicate),
        2 => (0..2000u64, any::<bool>()).prop_map(|(floor, handover)| Step::NewTerm { floor, handover }),
        8 => (0..4usize, 1..6usize).prop_map(|(informer, events)| Step::Poll { informer, events }),
    ]
}

type Contents = BTreeMap<(Kind, Key), String>;

#[derive(Default)]
struct Member {
    revision: u64,
    truth: Contents,
    /// What the view has been told.
    told: Contents,
    connected: bool,
}

/// A stock informer: list, watch from there, and list again on 410.
struct Informer {
    query: Query,
    cache: Listed,
    version: u64,
}

type Listed = BTreeMap<Key, (u64, String)>;

fn list(query: &Query, snapshot: &Snapshot) -> Listed {
    // One object a page, so that paging is checked too.
    let first = query.select(snapshot, None).next();
    let pages: Vec<_> = std::iter::successors(first, |last| query.select(snapshot, Some(&last.key)).next()).collect();
    let scanned = snapshot.objects.values().filter(|object| query.matches(object));
    assert!(pages.iter().map(|object| &object.key).eq(scanned.map(|object| &object.key)));
    pages.into_iter().map(|object| (object.key.clone(), (object.version, object.uid.to_string()))).collect()
}

impl Informer {
    fn poll(&mut self, fleet: &Fleet, most: usize) {
        let store = fleet.store();
        let Ok(events) = self.query.events_after(store, self.version) else {
            assert!(store.version() > self.version, "the timeline went back");
            (self.cache, self.version) = (list(&self.query, &store.snapshot(self.query.kind)), store.version());
            return;
        };
        for (change, object) in events.filter_map(|event| self.query.sees(event)).take(most) {
            assert!(object.version > self.version, "a repeat or a reorder");
            assert_eq!(object.value()["metadata"]["resourceVersion"], object.version.to_string());
            self.version = object.version;
            let before = match change {
                Change::Deleted => self.cache.remove(&object.key),
                _ => self.cache.insert(object.key.clone(), (object.version, object.uid.to_string())),
            };
            assert_eq!(before.map(|(_, uid)| uid), (change != Change::Added).then(|| object.uid.to_string()), "a gap");
        }
        assert_eq!(self.cache, list(&self.query, &self.query.snapshot_at(store, self.version).unwrap()));
    }
}

struct World {
    fleet: Fleet,
    standby: Fleet,
    /// The state that each version has named, on either replica.
    named: BTreeMap<u64, String>,
    members: [Member; 3],
    claims: BTreeMap<&'static str, &'static str>,
    informers: Vec<Informer>,
    uids: u64,
}

fn served(fleet: &Fleet) -> Vec<Arc<Object>> {
    KINDS.map(|kind| fleet.store().snapshot(kind)).iter().flat_map(|it| it.objects.values()).cloned().collect()
}

fn place(project: usize, plane: Option<u8>) -> (Kind, Key) {
    match plane {
        Some(plane) => (Kind::ControlPlane, Key::new(PROJECTS[project], &format!("p{plane}"))),
        None => (Kind::Project, Key::new("", PROJECTS[project])),
    }
}

impl World {
    fn new() -> Self {
        let tenant = Visible { namespaces: BTreeSet::from(["a".into(), "a-b".into()]), ..Visible::default() };
        let planes = Query::everything(Kind::ControlPlane, None);
        let queries = [
            Query::everything(Kind::Project, None),
            Query { selector: Selector::parse(Kind::ControlPlane, "red=true", "").unwrap(), ..planes.clone() },
            Query { visible: Arc::new(tenant), ..planes.clone() },
            planes,
        ];
        let informers = queries.map(|query| Informer { query, cache: Listed::new(), version: 0 }).into();
        let (fleet, standby, named, members, claims) = Default::default();
        Self { fleet, standby, named, members, claims, informers, uids: 0 }
    }

    fn replicate(&mut self, most: usize) {
        let sent = |batch: &Batch| {
            let entries = serde_json::from_slice(&serde_json::to_vec(&batch.entries).unwrap()).unwrap();
            Batch { position: batch.position, entries }
        };
        match self.fleet.log().after(self.standby.log().end()) {
            Some(batches) => batches.take(most).for_each(|batch| self.standby.follow(sent(batch))),
            None => self.standby = self.standby.emptied().restored(sent(&self.fleet.snapshot())),
        }
        if self.standby.log().end() == self.fleet.log().end() {
            let latest = self.fleet.store().version();
            let everything = |fleet: &Fleet| {
                let mut fleet = fleet.emptied().restored(fleet.snapshot());
                fleet.compact(latest);
                let entries = fleet.snapshot().entries.into_iter().filter(|it| !matches!(it, Entry::History(..)));
                entries.map(|entry| serde_json::to_string(&entry).unwrap()).collect::<BTreeSet<_>>()
            };
            assert_eq!(everything(&self.standby), everything(&self.fleet));
        }
    }

    fn hand_over(&mut self, floor: u64, handover: bool) {
        if handover {
            self.replicate(usize::MAX);
        }
        let (last, kept) = (self.fleet.store().version(), self.standby.store().version());
        let is_behind = self.standby.log().end() != self.fleet.log().end();
        let watchable = |fleet: &Fleet| {
            let watchable = |version: &u64| fleet.store().events_after(Kind::ControlPlane, *version).is_ok();
            (last.saturating_sub(50).max(1)..=last).filter(watchable).collect::<BTreeSet<_>>()
        };
        let before = watchable(&self.fleet);
        // One that has not heard of the last term is not in sync.
        let succession = match self.standby.log().end().term == self.fleet.log().end().term {
            true if handover => Succession::Handover,
            true => Succession::Failover,
            false => Succession::ColdStart,
        };
        self.fleet.end_term();
        std::mem::swap(&mut self.fleet, &mut self.standby);
        let claim = |member: &str| HubName::Claimed(Claim { member_uid: member.into(), ..Claim::default() });
        let claims = self.claims.iter().map(|(name, member)| (name.to_string(), claim(member)));
        self.fleet.begin_term(succession, last + floor, claims.collect());

        let after = watchable(&self.fleet);
        assert!(after.iter().all(|version| *version <= kept), "a watch goes on from a version that was lost");
        if succession == Succession::Handover {
            assert!(after.is_superset(&before), "a handover has expired a version");
            assert_eq!(KINDS.map(|kind| self.fleet.store().latest(kind) <= last), [true; 2], "a handover made events");
        } else if is_behind {
            let known: Vec<_> = self.fleet.member_uids().map(str::to_owned).collect();
            known.iter().for_each(|uid| self.fleet.leave(uid));
            self.members.iter_mut().for_each(|member| (member.connected, member.told) = Default::default());
        }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Write { member, project, plane, red, replace } => {
                let (kind, key) = place(project, plane);
                let state = &mut self.members[member];
                (state.revision, self.uids) = (state.revision + 1, self.uids + 1);
                let known = state.truth.get(&(kind, key.clone())).filter(|_| !replace);
                let uid = known.map_or(self.uids.to_string(), |json| Draft::parse(kind, json).unwrap().uid);
                let metadata = json!({"namespace": key.namespace(), "name": key.name(), "uid": uid,
                    "resourceVersion": state.revision.to_string(), "labels": {"red": red.to_string()}});
                let json = json!({"metadata": metadata, "spec": {"write": self.uids}}).to_string();
                if state.connected {
                    self.fleet.upsert(MEMBERS[member], Draft::parse(kind, &json).unwrap());
                }
                state.truth.insert((kind, key), json);
            }
            Step::Delete { member, project, plane } => {
                let (kind, key) = place(project, plane);
                if self.members[member].connected {
                    self.fleet.remove(MEMBERS[member], kind, &key);
                }
                self.members[member].truth.remove(&(kind, key));
            }
            Step::Disconnect(member) => {
                self.members[member].connected = false;
                self.fleet.update_freshness(MEMBERS[member], |it| it.stale(Some(Timestamp::UNIX_EPOCH)));
            }
            Step::Restore(member) => {
                self.take(Step::Disconnect(member));
                let state = &mut self.members[member];
                state.truth.pop_last();
                state.revision /= 2;
            }
            Step::Reconnect(member) => self.relist(member),
            Step::Leave(member) => {
                self.fleet.leave(MEMBERS[member]);
                self.members[member].connected = false;
                self.members[member].told.clear();
            }
            Step::Claim { project, member } => {
                let claim = member.map(|member| Claim { member_uid: MEMBERS[member].into(), ..Claim::default() });
                self.fleet.set_hub_name(PROJECTS[project], claim.map(HubName::Claimed));
                self.claims.remove(PROJECTS[project]);
                self.claims.extend(member.map(|member| (PROJECTS[project], MEMBERS[member])));
            }
            Step::Compact => self.fleet.compact(self.fleet.store().version().saturating_sub(3)),
            Step::Foreign { member, exists } => {
                let (kind, key) = place(0, Some(0));
                let json = json!({"metadata": {"namespace": key.namespace(), "name": key.name(), "uid": FOREIGN}});
                let foreign = Foreign { resource: "things".into(), original: key.to_string(), json: json.to_string() };
                let objects = exists.then_some(((kind, key), foreign)).into_iter().collect();
                self.fleet.set_foreign(MEMBERS[member], objects, &[], Timestamp::UNIX_EPOCH);
            }
            Step::Replicate(most) => self.replicate(most),
            Step::NewTerm { floor, handover } => self.hand_over(floor, handover),
            Step::Poll { informer, events } => self.informers[informer].poll(&self.fleet, events),
        }
        for member in self.members.iter_mut().filter(|member| member.connected) {
            member.told = member.truth.clone();
        }
        self.fleet.commit();
        for object in [&self.fleet, &self.standby].into_iter().flat_map(served) {
            assert_eq!(*self.named.entry(object.version).or_insert(object.json()), object.json(), "two states");
        }
    }

    fn relist(&mut self, member: usize) {
        self.members[member].connected = true;
        self.fleet.join(MEMBERS[member], MEMBERS[member]);
        for kind in KINDS {
            let mut listed = HashSet::new();
            for ((_, key), json) in self.members[member].truth.iter().filter(|((of, _), _)| *of == kind) {
                self.fleet.upsert(MEMBERS[member], Draft::parse(kind, json).unwrap());
                listed.insert(key.clone());
            }
            self.fleet.retain(MEMBERS[member], kind, &listed);
        }
        self.fleet.update_freshness(MEMBERS[member], |it| it.stale(None));
    }

    /// Everything that the view was told is served exactly once, under the name that its claim gives.
    fn check(&self) {
        let own = served(&self.fleet).into_iter().filter(|object| *object.uid != *FOREIGN);
        let mut served = BTreeSet::new();
        for object in own {
            let (project, plain) = (object.origin.project(), object.key == object.origin);
            assert!(plain || object.key.project() == format!("{project}.{}", object.member()));
            match self.claims.get(project) {
                _ if project == "kube-x" => assert!(!plain),
                Some(holder) => assert_eq!(plain, *holder == object.member()),
                None => assert!(
                    !plain
                        || self.fleet.names().contenders(project).iter().any(|it| *it.member_uid == *object.member())
                ),
            }
            assert!(served.insert((
                object.member().to_owned(),
                object.origin.clone(),
                object.value()["spec"].to_string()
            )));
        }
        let told = self.members.iter().zip(MEMBERS).flat_map(|(member, name)| {
            let spec = |json| serde_json::from_str::<serde_json::Value>(json).unwrap()["spec"].to_string();
            member.told.iter().map(move |((_, key), json)| (name.to_owned(), key.clone(), spec(json)))
        });
        assert_eq!(served, told.collect());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

    #[test]
    fn informers_converge_on_one_timeline(steps in prop::collection::vec(step(), 1..120)) {
        let mut world = World::new();
        for step in (0..3).map(Step::Reconnect).chain(steps) {
            let before = world.fleet.store().version();
            world.take(step);
            prop_assert!(world.fleet.store().version() >= before);
            world.check();
        }
        for informer in &mut world.informers {
            informer.poll(&world.fleet, usize::MAX);
            prop_assert_eq!(&informer.cache, &list(&informer.query, &world.fleet.store().snapshot(informer.query.kind)));
        }
    }
}
