//! The multi-cluster controller, on the shared fleet's members.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use airfield::multicluster::{Access, Candidate, Clusters, Controller, Provider, Request};
use anyhow::ensure;
use futures::StreamExt;
use futures::channel::mpsc;
use futures::stream::BoxStream;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use kube::runtime::watcher;
use serde_json::json;

use super::kubeconfig_of;
use crate::harness::{Fleet, eventually, unique};

struct Scripted(mpsc::UnboundedReceiver<Vec<Candidate>>);

impl Provider for Scripted {
    fn watch(self: Box<Self>) -> BoxStream<'static, Vec<Candidate>> {
        self.0.boxed()
    }
}

#[tokio::test]
async fn one_reconciler_spans_clusters_and_lets_go_of_them() {
    let fleet = Fleet::shared().await;
    let name = unique("spanned");
    let map = |team| {
        let metadata = json!({"name": name, "namespace": "default", "labels": {&name: "yes"}});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"team": team}})
    };
    fleet.member(1).apply(map("red")).await;
    fleet.member(2).apply(map("blue")).await;
    let candidate = |name: &str, number| {
        Candidate::new(
            name,
            name,
            Ok(Access::kubeconfig(kubeconfig_of(&fleet.member(number)).to_string().into_bytes())),
        )
    };
    // Takes connections and never answers.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut hanging = candidate("hanging", 1);
    hanging.access = hanging.access.map(|access| access.at(format!("https://{}", silent.local_addr().unwrap())));

    let (report, reports) = mpsc::unbounded();
    let clusters = Clusters::discover(vec![Box::new(Scripted(reports))]);
    let controller = Controller::<ConfigMap>::new(clusters, watcher::Config::default().labels(&name))
        .index("team", |map| map.data.iter().map(|data| data["team"].clone()).collect());
    let cache = controller.cache();
    let (seen, mut reconciled) = mpsc::unbounded();
    let (busy, failed_once) = (Arc::new(()), Arc::new(AtomicBool::new(false)));
    let at_work = Arc::downgrade(&busy);
    let running = tokio::spawn(controller.run(move |request: Request<ConfigMap>| {
        let (seen, at_work, failed_once) = (seen.clone(), at_work.upgrade(), failed_once.clone());
        async move {
            if !failed_once.swap(true, Ordering::Relaxed) {
                return Err(std::io::Error::other("the first attempt fails"));
            }
            seen.unbounded_send((request.cluster.clone(), request.object.name_any())).unwrap();
            if request.cluster == "two" {
                std::future::pending::<()>().await;
            }
            drop(at_work);
            Ok(Action::await_change())
        }
    }));
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let idle = tasks();
    let mut next = async || tokio::time::timeout(crate::harness::DEADLINE, reconciled.next()).await.unwrap().unwrap();

    report.unbounded_send(vec![hanging.clone(), candidate("one", 1)]).unwrap();
    assert_eq!(next().await, ("one".to_owned(), name.clone()));
    report.unbounded_send(vec![hanging, candidate("one", 1), candidate("two", 2)]).unwrap();
    assert_eq!(next().await, ("two".to_owned(), name.clone()));
    let count = |cluster, team| cache.by_index(cluster, "team", team).len();
    assert_eq!([count("one", "red"), count("two", "red"), count("two", "blue")], [1, 0, 1]);

    fleet.member(1).apply(map("green")).await;
    assert_eq!(next().await.0, "one");
    assert_eq!([count("one", "red"), count("one", "green")], [0, 1]);

    assert_eq!(Arc::strong_count(&busy), 2, "the reconcile in cluster two is still running");
    report.unbounded_send(Vec::new()).unwrap();
    eventually("all work to end", async || {
        ensure!(tasks() == idle, "{} tasks, not {idle}", tasks());
        Ok(())
    })
    .await;
    assert_eq!((Arc::strong_count(&busy), cache.list("two").len()), (1, 0));
    running.abort();
}
