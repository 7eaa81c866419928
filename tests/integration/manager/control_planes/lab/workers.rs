//! Workers that the control plane cannot route to.

use super::*;
use crate::harness::lab::{Worker, guide_step};
use crate::harness::search_path;

const WORKER: &str = "node-lab-worker";

#[tokio::test]
async fn a_worker_joins_with_the_printed_command_runs_a_pod_and_follows_a_rotation() {
    let lab = Lab::take().await;
    lab.offer(NEW).await;
    let plane = plane_in(&lab, "workers").await;
    let (addons, network) = (json!({"kubeProxy": true, "coreDNS": true}), json!({"serviceCIDR": "10.97.0.0/16"}));
    plane.apply(json!({"version": NEW, "serviceType": "NodePort", "addons": addons, "network": network})).await;
    let (worker, status) = tokio::join!(lab.worker(), plane.ready());

    let zone = json!({"own.server": "own.test:53 {\n hosts {\n 192.0.2.7 db.own.test\n }\n}"});
    let metadata = json!({"name": "coredns-custom", "namespace": "kube-system"});
    plane
        .inside()
        .await
        .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": zone}))
        .await;

    let line = lab.airfield("join-command").arg(format!("{}/a", plane.project)).ok().await;
    let address = status["endpoint"].as_str().unwrap().trim_start_matches("https://");
    assert!(line.starts_with(&format!("kubeadm join {address} --token ")), "{line}");
    worker.shell(&line).ok().await;
    let inside = plane.inside().await;
    let tokens =
        inside.get("secrets -n kube-system --field-selector type=bootstrap.kubernetes.io/token").await.unwrap();
    let expiry: jiff::Timestamp = decoded(&tokens["items"][0]["data"]["expiration"]).parse().unwrap();
    assert!(expiry <= jiff::Timestamp::now() + std::time::Duration::from_secs(3600));

    awaited(&inside, "serviceaccount default", |_| true).await;
    a_pod_runs_and_finds_a_new_service(&inside, "10.97.0.21").await;
    // Straight to the pod, on the port that a NetworkPolicy sees.
    let server =
        inside.get("pods -n kube-system -l k8s-app=kube-dns").await.unwrap()["items"][0]["status"]["podIP"].take();
    let answer = inside.kubectl("exec hello -- nslookup -type=a db.own.test").arg(server.as_str().unwrap()).ok().await;
    assert!(answer.contains("192.0.2.7\n"), "{answer}");

    inside.kubectl("delete pod hello --now").ok().await;
    let inside = the_worker_follows_a_rotation(&lab, &plane, &worker).await;

    plane.patch(json!({"addons": {"coreDNS": false}})).await;
    gone(&inside, "deployment coredns -n kube-system").await;
    drop(worker);
    plane.delete().await;
}

/// For that, the kubelet, kube-proxy and CoreDNS must all follow the API server.
async fn a_pod_runs_and_finds_a_new_service(inside: &Cluster, address: &str) {
    let run = inside.kubectl("run hello --image lab.test/busybox:1 --command -- sh -c");
    run.arg("echo hello from a worker; sleep 600").ok().await;
    let pod = awaited(inside, "pod hello", |pod| holds(pod, "Ready")).await;
    assert_eq!(pod["spec"]["nodeName"], WORKER);
    // The kubelet's certificate and the tunnel's agent come a moment after the node.
    assert_eq!(eventually("the log", async || inside.kubectl("logs hello").run().await).await, "hello from a worker\n");
    let name = unique("service");
    inside.kubectl(&format!("create service clusterip {name} --tcp 80 --clusterip {address}")).ok().await;
    let lookup = format!("exec hello -- nslookup -type=a {name}.default.svc.cluster.local");
    let answer = eventually("DNS through kube-proxy", async || inside.kubectl(&lookup).run().await).await;
    assert!(answer.contains(&format!("{address}\n")), "{answer}");
}

/// By the steps of docs/guides/tenant/after-a-leak.md. Returns the new way in.
async fn the_worker_follows_a_rotation(lab: &Lab, plane: &Plane, worker: &Worker) -> Cluster {
    let name = format!("{}/a", plane.project);
    let rotate = |flag: &str| lab.airfield("rotate").args([&name, flag]);
    assert!(rotate("--prepare").ok().await.contains(WORKER));
    assert!(rotate("--complete").fails().await.contains(WORKER));
    let inside = renew(lab, &name, worker, "1").await;
    rotate("--complete").ok().await;

    let completed = plane.ready().await["rotation"]["completedAt"].take();
    awaited(&inside, &format!("lease {WORKER} -n kube-node-lease"), |it| {
        it["spec"]["renewTime"].as_str() > completed.as_str()
    })
    .await;
    awaited(&inside, &format!("node {WORKER}"), |node| holds(node, "Ready")).await;
    a_pod_runs_and_finds_a_new_service(&inside, "10.97.0.22").await;
    inside.kubectl("delete pod hello --now").ok().await;

    // This cuts off the worker and its agent at once.
    lab.airfield("rotate").arg(&name).ok().await;
    let inside = renew(lab, &name, worker, "2").await;
    let log = "logs -n kube-system daemonset/konnectivity-agent --tail 1";
    eventually("the tunnel", async || inside.kubectl(log).run().await).await;
    inside
}

async fn renew(lab: &Lab, name: &str, worker: &Worker, serial: &str) -> Cluster {
    let inside = lab.enter(&format!("{name} --duration 1h")).await;
    let steps = guide_step("tenant/after-a-leak", "renew").replace("shop/staging", name);
    let steps = worker.ssh_function() + &steps.replace("staging.kubeconfig", inside.kubeconfig.to_str().unwrap());
    let shell = lab.command("bash").args(["-euo", "pipefail", "-c", &steps]).env("PATH", search_path());
    shell.env("NODE", WORKER).env("SERIAL", serial).ok().await;
    inside
}
