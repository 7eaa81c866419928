//! Real client-go and controller-runtime, from `tests/go`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::objects::*;
use crate::harness::{Cmd, Fleet, Process, go, unique};

pub async fn driver(fleet: &Fleet, words: &str) -> Cmd {
    go("tests/go").await.words(words).arg("--kubeconfig").arg(&fleet.hub.kubeconfig)
}

/// A stock informer on control planes, and a copy of its cache.
pub struct Informer {
    process: Process,
    pub cache: BTreeMap<String, Value>,
    pub deleted: Vec<String>,
}

impl Informer {
    pub async fn start(fleet: &Fleet, selector: &str, streaming: bool) -> Self {
        let command = driver(fleet, "informer").await;
        let command = command.env("KUBE_FEATURE_WatchListClient", streaming.to_string());
        Self { process: command.args(["--selector", selector]).spawn(), cache: BTreeMap::new(), deleted: Vec::new() }
    }

    /// Takes in its notifications until the cache passes `check`.
    pub async fn until(&mut self, check: impl Fn(&BTreeMap<String, Value>) -> bool) {
        while !check(&self.cache) {
            let mut told: Value = serde_json::from_str(&self.process.line().await).unwrap();
            if told["type"] == "DELETED" {
                self.cache.remove(&key(&told["object"]));
                self.deleted.push(key(&told["object"]));
            } else {
                self.cache.insert(key(&told["object"]), told["object"].take());
            }
        }
    }
}

pub fn key(object: &Value) -> String {
    format!("{}/{}", text(&object["metadata"]["namespace"]), name(object))
}

#[tokio::test]
async fn every_generic_client_works_with_and_without_streaming_lists() {
    let fleet = Fleet::shared().await;
    // A change makes the hub fetch OpenAPI v2 now, however long other tests' outages have made its pause.
    fleet.hub.kubectl("annotate --overwrite apiservice v1alpha1.fleet.airfield.dev").arg(unique("fetch=v")).ok().await;
    for (number, streaming) in [(1, "false"), (2, "true")] {
        let home = new_project(&fleet.hub.http().await, number).await;
        let checks = driver(&fleet, &format!("client-go --project {home}")).await;
        assert_eq!(checks.env("KUBE_FEATURE_WatchListClient", streaming).ok().await.lines().count(), 7);
    }
}

#[tokio::test]
async fn a_controller_runtime_reconciler_finalizes_and_reports() {
    let fleet = Fleet::shared().await;
    let home = new_project(&fleet.hub.http().await, 1).await;
    driver(&fleet, &format!("reconciler --project {home}")).await.ok().await;
}

#[tokio::test]
async fn twenty_clients_lose_no_update_across_a_crash_of_the_server() {
    let fleet = Fleet::exclusive().await;
    let hub = fleet.hub.http().await;
    let home = new_project(&hub, 2).await;
    new_plane(&hub, &home, "counter", json!({})).await;
    let mut clients = driver(&fleet, &format!("counter --clients 20 --project {home}")).await.spawn();
    let mut acknowledged = Vec::<Value>::new();
    for total in [30, 60] {
        while acknowledged.len() < total {
            acknowledged.push(serde_json::from_str(&clients.line().await).unwrap());
        }
        if total == 30 {
            fleet.signal("server", rustix::process::Signal::KILL);
            fleet.start("server").await;
        }
    }
    assert!(clients.wait().await.success(), "{}", clients.log());

    let stored = fleet.member(2).get(&format!("localcontrolplane counter -n {home}")).await.unwrap();
    let count = |key: &str| text(&stored["metadata"]["annotations"][key]).parse::<u64>().unwrap_or(0);
    assert_eq!((0..20).map(|client| count(&format!("client-{client}"))).sum::<u64>(), count("total"));
    assert!(acknowledged.iter().all(|write| write["own"].as_u64() <= Some(count(&text(&write["client"])))));
    let totals: std::collections::BTreeSet<_> = acknowledged.iter().map(|write| write["total"].as_u64()).collect();
    assert_eq!(totals.len(), acknowledged.len(), "two writes were based on the same version");
}
