//! What one client or member can cost the others.

mod fairness;
mod quotas;

use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::{self, FuturesUnordered};
use rustix::process::Signal;
use serde_json::json;
use tokio::time::timeout;

use super::objects::*;
use super::relay::{Mode, Relay};
use crate::harness::{Fleet, eventually};

const MIB: usize = 1 << 20;
const MERGE_PATCH: &str = "application/merge-patch+json";

#[tokio::test]
async fn a_body_too_large_or_too_deep_is_refused() {
    let fleet = Fleet::shared().await;
    let hub = fleet.hub.http().await;
    let home = new_project(&hub, 1).await;
    new_plane(&hub, &home, "one", json!({})).await;
    let (collection, object) = (planes(&home), format!("{}/one?fieldManager=test", planes(&home)));
    let large = format!(r#"{{"metadata":{{"annotations":{{"a":"{}"}}}}}}"#, "x".repeat(3 * MIB));
    let deep = format!(r#"{{"spec":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    for (method, path, content_type) in [
        ("POST", &collection, "application/json"),
        ("POST", &collection, "application/yaml"),
        ("PUT", &object, "application/json"),
        ("PATCH", &object, "application/merge-patch+json"),
        ("PATCH", &object, "application/json-patch+json"),
        ("PATCH", &object, APPLY_PATCH),
        ("DELETE", &object, "application/json"),
    ] {
        for (body, code) in [(&large, 413), (&deep, 400)] {
            let sent = hub.header("content-type", content_type).exchange(method, path, body.clone().into_bytes()).await;
            sent.unwrap().refused(code);
        }
    }
    let aliases =
        (1..30).fold("a0: &a0 [x, x]\n".to_owned(), |yaml, n| format!("{yaml}a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    hub.header("content-type", APPLY_PATCH)
        .exchange("PATCH", &object, aliases.into_bytes())
        .await
        .unwrap()
        .refused(400);
    assert!(hub.get(&object).await.ok()["metadata"]["deletionTimestamp"].is_null());
}

#[tokio::test]
async fn writes_to_a_slow_member_are_bounded_and_harm_no_other() {
    let fleet = Fleet::exclusive().await;
    let hub = fleet.hub.http().await;
    let [slow, healthy] = [new_project(&hub, 1).await, new_project(&hub, 2).await];
    for home in [&slow, &healthy] {
        new_plane(&hub, home, "one", json!({})).await;
    }
    let relay = Relay::insert(&fleet, 1).await;
    relay.set(Mode::HoldingWrites);
    let (server, path) = (fleet.direct_admin(fleet.port("server")), format!("{}/one", planes(&slow)));
    let mut writes: FuturesUnordered<_> = (0..200).map(|_| server.merge(&path, json!({}))).collect();
    let others = async {
        relay.until_holding(8).await;
        server.get(&path).await.ok();
        server.merge(&format!("{}/one", planes(&healthy)), labels(json!({"a": "b"}))).await.ok();
    };
    tokio::select! {
        () = others => {}
        first = writes.next() => panic!("the same user's write to another member waited for {first:?}"),
    }
    let first = writes.next().await.unwrap();
    assert!(first.refused(429).contains("member"));
    assert_eq!(first.header("retry-after"), "1");
    relay.set(Mode::Open);
    let codes: Vec<_> = writes.map(|response| response.code).collect().await;
    assert!(codes.contains(&200) && codes.iter().all(|code| [200, 429].contains(code)), "{codes:?}");
    hub.merge(&path, json!({})).await.ok();
}

#[tokio::test]
async fn requests_in_flight_are_bounded_overall() {
    let fleet = Fleet::exclusive().await;
    let hub = fleet.hub.http().await;
    let home = new_project(&hub, 1).await;
    new_plane(&hub, &home, "one", json!({})).await;
    fleet.configure("server", "limits: {requests: 8, watches: 60}").await;
    let relay = Relay::insert(&fleet, 1).await;
    relay.set(Mode::HoldingWrites);
    let (server, path) = (fleet.direct_admin(fleet.port("server")), format!("{}/one", planes(&home)));
    let mut writes: FuturesUnordered<_> = (0..20).map(|_| server.merge(&path, json!({}))).collect();
    let first = writes.next().await.unwrap();
    assert!(first.refused(429).contains("too many requests of this user"));
    assert_eq!(first.header("retry-after"), "1");
    // Its body was not read, so the connection cannot be used again.
    assert_eq!(first.header("connection"), "close");
    // The hub's checks of the APIService need no place.
    server.get(FLEET).await.ok();

    relay.set(Mode::Open);
    let codes: Vec<_> = writes.map(|response| response.code).collect().await;
    assert!(codes.contains(&200) && codes.iter().all(|code| [200, 429].contains(code)), "{codes:?}");

    let mut watches: Vec<_> = stream::iter(0..40).then(async |_| server.watch(&planes(&home)).await).collect().await;
    watches.retain(|watch| watch.code == 200);
    // Half of what the hub's own controllers leave.
    assert!((20..=30).contains(&watches.len()), "{}", watches.len());
    let one_more = format!("{}?watch=true&timeoutSeconds=1", planes(&home));
    assert!(server.get(&one_more).await.refused(429).contains("too many watches of this user"));
    assert_eq!(fleet.hub.as_user("another", &[]).http().await.watch(&planes(&home)).await.code, 200);
    watches.truncate(10);
    eventually("a place to be free again", async || {
        anyhow::ensure!(server.watch(&planes(&home)).await.code == 200);
        Ok(())
    })
    .await;
}

fn resident_bytes(pid: u32) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() * 1024
}

#[tokio::test]
async fn watchers_that_never_read_or_vanish_cost_little() {
    const CHANGES: usize = 75;
    const SIZE: usize = 200_000;
    let fleet = Fleet::exclusive().await;
    let hub = fleet.hub.http().await;
    let home = new_project(&hub, 1).await;
    new_plane(&hub, &home, "one", json!({})).await;
    let (server, pid, path) = (fleet.direct_admin(fleet.port("server")), fleet.pid("server"), planes(&home));
    let descriptors = || std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
    let (memory_before, descriptors_before) = (resident_bytes(pid), descriptors());

    let watchers = |count| stream::iter(0..count).map(|_| server.watch(&path)).buffer_unordered(20);
    let deaf: Vec<_> = watchers(200).collect().await;
    assert!(deaf.iter().all(|watch| watch.code == 200));
    watchers(1000).for_each(async |watch| assert_eq!(watch.code, 200)).await;

    let mut reader = hub.watch(&path).await;
    reader.next().await.unwrap();
    for change in 0..CHANGES {
        let padding = json!({"metadata": {"annotations": {"padding": format!("{change}{}", "x".repeat(SIZE))}}});
        let written = hub.merge(&format!("{path}/one"), padding).await.ok();
        assert_eq!(version(&reader.next().await.unwrap()["object"]), version(&written));
    }
    // The history, and a write buffer for each connection. A queue for each deaf watcher would hold 3 GB.
    let growth = resident_bytes(pid).saturating_sub(memory_before);
    println!("the server grew by {} MiB", growth / MIB);
    assert!(growth < CHANGES * SIZE + deaf.len() * MIB, "the server grew by {} MiB", growth / MIB);

    drop(deaf);
    eventually("the connections to close", async || {
        anyhow::ensure!(descriptors() < descriptors_before + 20, "{} are open", descriptors());
        Ok(())
    })
    .await;
    hub.delete(&format!("{path}/one")).await.ok();
}
