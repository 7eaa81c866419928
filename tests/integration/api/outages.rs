//! Members and servers that stop, freeze and restart.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::go_clients::{Informer, key};
use super::objects::*;
use super::relay::{Mode, Relay};
use crate::harness::{Fleet, Http, unique};

const API_SERVICE: &str = "/apis/apiregistration.k8s.io/v1/apiservices/v1alpha1.fleet.airfield.dev";

/// Creates, changes and deletes control planes on a member, behind the hub's back.
async fn churn(member: &Http, home: &str, run: &str, random: &mut StdRng) {
    for _ in 0..15 {
        let name = format!("plane-{}", random.random_range(0..6));
        let path = format!("{}/{name}", local_planes(home));
        let change = labels(json!({"run": run, "value": random.random::<u32>().to_string()}));
        let response = match random.random_range(0..5) {
            0 => member.delete(&path).await,
            1 | 2 => member.merge(&path, change).await,
            _ => member.post(&local_planes(home), &local(merged(plane(home, &name), change))).await,
        };
        assert!([200, 201, 404, 409].contains(&response.code), "{}", response.text);
    }
}

fn essence<'a>(objects: impl Iterator<Item = &'a Value>) -> BTreeMap<String, Value> {
    objects.map(|it| (key(it), json!([uid(it), it["metadata"]["labels"]["value"], it["spec"]]))).collect()
}

#[tokio::test]
async fn informers_end_equal_to_the_members_whatever_restarts() {
    let fleet = Fleet::exclusive().await;
    let (hub, members) = (fleet.hub.http().await, [fleet.member(1).http().await, fleet.member(2).http().await]);
    let homes = [new_project(&hub, 1).await, new_project(&hub, 2).await];
    let selector = format!("run={}", homes[0]);
    let mut informers =
        [Informer::start(&fleet, &selector, false).await, Informer::start(&fleet, &selector, true).await];
    let mut random = StdRng::seed_from_u64(2);
    let mut change = async |index: usize| churn(&members[index], &homes[index], &homes[0], &mut random).await;
    let mut converge = async |registered: &[usize]| {
        let mut stored = Vec::new();
        for index in registered {
            let settled = |list: &Value| each(&list["items"]).all(|it| it["metadata"]["deletionTimestamp"].is_null());
            stored
                .extend(each(&until(&members[*index], &local_planes(&homes[*index]), settled).await["items"]).cloned());
        }
        assert!(!stored.is_empty());
        for informer in &mut informers {
            informer.until(|cache| essence(cache.values()) == essence(stored.iter())).await;
        }
    };

    change(0).await;
    change(1).await;
    converge(&[0, 1]).await;

    fleet.signal("member-1", Signal::KILL);
    change(1).await;
    fleet.start("member-1").await;
    change(0).await;
    converge(&[0, 1]).await;

    let kubeconfig = registration(&hub, "member-2").await;
    hub.delete(&format!("{SECRETS}/member-2")).await.ok();
    change(0).await;
    converge(&[0]).await;
    change(1).await;
    register(&hub, "member-2", &kubeconfig).await;
    change(1).await;
    converge(&[0, 1]).await;

    fleet.signal("server", Signal::KILL);
    change(0).await;
    change(1).await;
    tokio::join!(fleet.start("server"), change(0));
    converge(&[0, 1]).await;
}

#[tokio::test]
async fn a_silent_member_keeps_its_objects_and_holds_nothing_up() {
    let fleet = Fleet::exclusive().await;
    let hub = fleet.hub.http().await;
    let [healthy, silent] = [new_project(&hub, 1).await, new_project(&hub, 2).await];
    let run = labels(json!({"run": healthy}));
    new_plane(&hub, &healthy, "a", run.clone()).await;
    new_plane(&hub, &silent, "b", run).await;
    let selector = format!("run={healthy}");
    let all = format!("{ALL_PLANES}?labelSelector={selector}");
    let [project, a, b] = [format!("{PROJECTS}/{silent}"), planes(&healthy) + "/a", planes(&silent) + "/b"];
    let mut informers =
        [Informer::start(&fleet, &selector, false).await, Informer::start(&fleet, &selector, true).await];

    for (round, signal) in [("frozen", Signal::STOP), ("stopped", Signal::KILL)] {
        for informer in &mut informers {
            informer.until(|cache| cache.len() == 2).await;
        }
        let before = hub.get(&b).await.ok();
        fleet.signal("member-2", signal);
        // An answer that waited for the member would never come.
        assert_eq!(names(&hub.get(&all).await.ok()), ["a", "b"]);
        until(&hub, &project, |project| !annotation(project, "stale-since").is_empty()).await;
        until_member(&hub, "member-2", Some("Unreachable")).await;
        let list = hub.get(&all).await;
        assert!(list.header("warning").contains("member-2"), "{list:?}");
        assert_eq!(list.json["items"][1], before);
        assert_eq!(hub.get(&planes(&healthy)).await.header("warning"), "");
        let table = hub.header("accept", TABLE).get(&all).await.ok();
        let is_marked = |row: usize| table["rows"][row]["cells"].to_string().to_lowercase().contains("stale");
        assert!(!is_marked(0) && is_marked(1), "{table}");
        assert!(hub.merge(&b, labels(json!({"round": round}))).await.refused(503).contains("member-2"));
        hub.merge(&a, labels(json!({"round": round}))).await.ok();
        assert_eq!(condition(&hub.get(API_SERVICE).await.ok(), "Available")["status"], "True");

        fleet.restart("server").await;
        until_member(&hub, "member-1", None).await;
        for path in [&project, &b, &(planes(&silent) + "/absent")] {
            hub.get(path).await.refused(503);
        }
        hub.get(&(planes(&healthy) + "/absent")).await.refused(404);
        for first in ["", "&resourceVersion=0"] {
            let list = hub.get(&format!("{all}{first}")).await;
            assert!(list.header("warning").contains("member-2") && names(&list.json) == ["a"], "{list:?}");
        }
        let old = format!("resourceVersion={}", version(&list.json));
        assert_eq!(hub.watch(&join(&all, &old)).await.failure().await, 410);
        hub.get(&join(&all, &old)).await.refused(503);
        assert_eq!(hub.watch(&format!("{all}&{old}&{STREAMING_LIST}")).await.failure().await, 503);
        assert_eq!(names(&hub.get(&join(&planes(&healthy), &old)).await.ok()), ["a"]);

        if signal == Signal::STOP {
            fleet.signal("member-2", Signal::CONT);
        }
        fleet.start("member-2").await;
        until(&hub, &project, |project| annotation(project, "stale-since").is_empty()).await;
        until_member(&hub, "member-2", None).await;
        assert!(version(&hub.merge(&b, labels(json!({"round": round}))).await.ok()) > version(&list.json));
        for informer in &mut informers {
            informer.until(|cache| cache.values().all(|plane| plane["metadata"]["labels"]["round"] == round)).await;
            assert_eq!(informer.deleted, [""; 0]);
        }
    }
}

#[tokio::test]
async fn a_new_holder_whose_watch_has_stalled_takes_back_no_write_and_lists_again() {
    let fleet = Fleet::exclusive().await;
    let hub = fleet.hub.http().await;
    let home = new_project(&hub, 1).await;
    let (relay, standby) = (Relay::insert(&fleet, 1).await, fleet.extra_server(&[]).await);
    let made = new_plane(&hub, &home, "early", json!({})).await;
    relay.set(Mode::StallingWatches);
    fleet.stop("server").await;
    relay.until_holding(4).await;
    relay.set(Mode::Open);

    let direct = fleet.direct_admin(standby.port);
    assert_eq!(uid(&direct.get(&format!("{}/early", planes(&home))).await.ok()), uid(&made));
    direct.post(&planes(&home), &plane(&home, "late")).await.refused(504);
    until(&direct, &format!("{}/late", planes(&home)), |_| true).await;
    assert!(standby.process.log().contains("Lagging"));
    fleet.start("server").await;
    standby.stop().await;
}

#[tokio::test]
async fn a_restarted_holder_leaves_the_lease_to_a_standby_that_has_the_timeline() {
    let fleet = Fleet::exclusive().await;
    let hub = fleet.hub.http().await;
    let (home, standby) = (new_project(&hub, 1).await, fleet.extra_server(&[]).await);
    let before = hub.get(&planes(&home)).await.ok();
    let made = new_plane(&hub, &home, "a", json!({})).await;
    fleet.signal("server", Signal::KILL);
    fleet.start("server").await;
    let mut resumed = hub.watch(&format!("{}?resourceVersion={}", planes(&home), version(&before))).await;
    assert_eq!(resumed.through(|event| event["object"] == made).await[0]["type"], "ADDED");
    standby.stop().await;
}

#[tokio::test]
async fn a_standby_does_not_send_an_upgraded_request_again() {
    let fleet = Fleet::exclusive().await;
    let standby = fleet.extra_server(&[]).await;
    let direct = fleet.direct_admin(standby.port);
    let exec = format!("{}/absent/proxy/api/v1/namespaces/default/pods/a/exec?command=true", planes("absent"));
    // This leaves a connection open, on which the frozen holder is sent the next request.
    direct.get(&exec).await.refused(404);
    fleet.signal("server", Signal::STOP);
    let answer = direct.header("connection", "Upgrade").header("upgrade", "websocket").get(&exec).await;
    assert!(answer.refused(503).contains("may or may not have been applied"));
    standby.process.signal(Signal::TERM);
}

#[tokio::test]
async fn a_standby_queues_no_work() {
    const GONE: usize = 100;
    const ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
    let fleet = Fleet::private(0).await;
    let (hub, standby) = (fleet.hub.http().await, fleet.extra_server(&[]).await);
    // The holder deletes the role of a project that does not exist.
    let leave_role = async || {
        let name = format!("airfield:project:{}:view", unique("gone"));
        hub.post(ROLES, &json!({"metadata": {"name": name}})).await.ok();
        format!("{ROLES}/{name}")
    };
    for role in futures::future::join_all((0..GONE).map(|_| leave_role())).await {
        until_gone(&hub, &role).await;
    }
    fleet.signal("server", Signal::STOP);
    let left_to_the_standby = leave_role().await;
    until_gone(&hub, &left_to_the_standby).await;
    until_gone(&hub, &leave_role().await).await;

    let metrics = fleet.direct_admin(standby.port).get("/metrics").await.text;
    let series = metrics.lines().filter(|line| line.starts_with(r#"airfield_reconciles_total{controller="claims""#));
    let reconciles: usize = series.map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum();
    assert!((1..GONE / 2).contains(&reconciles), "{reconciles} reconciles");
}
