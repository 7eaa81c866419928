//! Holds the view to its invariants against a simple model, over seeded random histories.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::query::{Query, Visible};
use super::selector::Selector;
use super::{Change, Draft, Fleet, Key, Snapshot};
use crate::api::claim::{Claim, HubName};
use crate::api::kinds::Kind;

const MEMBERS: [&str; 3] = ["m0", "m1", "m2"];
/// "a-b/x" sorts before "a/x", though "a" sorts before "a-b".
const PROJECTS: [&str; 3] = ["a", "a-b", "kube-x"];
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
    NewTerm {
        floor: u64,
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
        1 => (0..2000u64).prop_map(|floor| Step::NewTerm { floor }),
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
    members: [Member; 3],
    claims: BTreeMap<&'static str, &'static str>,
    informers: Vec<Informer>,
    uids: u64,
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
        Self { fleet: Fleet::default(), members: Default::default(), claims: BTreeMap::new(), informers, uids: 0 }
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
            Step::NewTerm { floor } => {
                let last = self.fleet.store().version();
                self.fleet.begin_term(floor);
                for kind in KINDS {
                    assert!(self.fleet.store().events_after(kind, last).is_err());
                    assert!(
                        self.fleet
                            .store()
                            .snapshot(kind)
                            .objects
                            .values()
                            .all(|object| object.version > last.max(floor))
                    );
                }
            }
            Step::Poll { informer, events } => self.informers[informer].poll(&self.fleet, events),
        }
        for member in self.members.iter_mut().filter(|member| member.connected) {
            member.told = member.truth.clone();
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
        let mut served = BTreeSet::new();
        for object in
            KINDS.into_iter().flat_map(|kind| self.fleet.store().snapshot(kind).objects).map(|(_, object)| object)
        {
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
