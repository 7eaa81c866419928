//! The gateway of a local fleet.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;
use crate::harness::{Cmd, Fleet, airfield, assert_documented_metrics, free_port, unique};

async fn shared_plane(fleet: &Fleet) -> Plane {
    let plane = Plane::through_hub(&fleet.hub, ("member-1", &fleet.member(1)), &unique("gateway"), "a").await;
    plane.apply(lean(NEW, json!({}))).await;
    plane.ready().await;
    plane
}

/// The same control plane, by the gateway on `port`.
fn by_port(inside: &Cluster, port: u16) -> Cluster {
    let address = regex::Regex::new(r"127\.0\.0\.1:\d+").unwrap();
    Cluster::from_text(&address.replace(&inside.kubeconfig_text(), format!("127.0.0.1:{port}")))
}

#[tokio::test]
async fn it_routes_by_name_limits_each_control_plane_and_drains() {
    let fleet = Fleet::shared().await;
    let (greedy, other) = tokio::join!(shared_plane(&fleet), shared_plane(&fleet));
    let (host, route) = (format!("a.{}.localhost", other.project), "configmap airfield-route -n");
    assert_eq!(other.ready().await["controlPlaneEndpoint"]["host"], host);
    // A tenant can have a ConfigMap of any name in the project's namespace.
    let mut forged = fleet.member(1).get(&format!("{route} {}", greedy.namespace().await)).await.unwrap();
    forged["metadata"] =
        json!({"name": "airfield-route", "namespace": greedy.project, "labels": forged["metadata"]["labels"]});
    forged["data"]["json"] = forged["data"]["json"].as_str().unwrap().replace(&greedy.project, "taken").into();
    fleet.member(1).apply(forged).await;

    let (port, health) = (free_port(), free_port());
    let limits = scratch_file("manager.yaml", "gateway: {limits: {connectionsPerControlPlane: 2}}");
    let flags = format!(
        "gateway --listen 127.0.0.1:{port} --health-listen 127.0.0.1:{health} --shutdown-delay 0s --drain-timeout 1h"
    );
    let command = airfield(&flags).arg("--config").arg(limits).arg("--kubeconfig").arg(fleet.credential("gateway-1"));
    let mut gateway = command.spawn();
    gateway.logged("listening").await;
    let (greedy_way, other_way) = (by_port(&greedy.inside().await, port), by_port(&other.inside().await, port));
    assert!(
        other_way.kubectl("auth whoami").ok().await.contains("kubernetes-admin"),
        "the client's certificate arrives"
    );
    for name in ["a.taken.localhost", "127.0.0.1"] {
        let refusal = other_way.kubectl("get --raw /version --tls-server-name").arg(name).fails().await;
        assert!(refusal.contains("unrecognized name"), "{refusal}");
    }
    let (mut plain, mut answer) = (TcpStream::connect(("127.0.0.1", port)).await.unwrap(), Vec::new());
    plain.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    plain.read_to_end(&mut answer).await.unwrap();
    assert_eq!(answer.first(), Some(&0x15), "a TLS alert");

    let watch = || greedy_way.kubectl("get --raw /api/v1/namespaces?watch=true").spawn();
    let mut watches = [watch(), watch()];
    for watch in &mut watches {
        watch.line().await;
    }
    assert!(greedy_way.kubectl("get --raw /version").fails().await.contains("access denied"));
    other_way.kubectl("get --raw /version").ok().await;
    let local = |path: &str| -> Cmd {
        fleet.hub.kubectl(&format!("--kubeconfig /dev/null -s http://127.0.0.1:{health} get --raw {path}"))
    };
    assert_documented_metrics("gateway", &local("/metrics").ok().await);

    gateway.signal(Signal::TERM);
    gateway.logged("draining").await;
    local("/readyz").fails().await;
    assert!(other_way.kubectl("get --raw /version").fails().await.contains("refused"));
    greedy.inside().await.kubectl("create namespace during-the-drain").ok().await;
    watches[0].line_with("during-the-drain").await;
    drop(watches);
    assert!(gateway.wait().await.success());
    tokio::join!(greedy.delete(), other.delete());
}

#[tokio::test]
async fn the_status_follows_the_gateway_and_the_hub_gets_in_without_the_member() {
    let fleet = Fleet::exclusive().await;
    let (plane, never_entered) = tokio::join!(shared_plane(&fleet), shared_plane(&fleet));
    fleet.stop("gateway-1").await;
    let cut_off = plane.until(|plane| condition(plane, "Available")["reason"] == "EndpointUnreachable").await;
    let message = condition(&cut_off, "Ready")["message"].as_str().unwrap();
    assert!(
        message.starts_with(cut_off["status"]["endpoint"].as_str().unwrap()) && message.contains("refused"),
        "{message}"
    );
    assert!(!holds(&cut_off, "Available") && !holds(&cut_off, "Ready"));
    fleet.start("gateway-1").await;
    plane.ready().await;

    let name = format!("{}/a", plane.project);
    remember(&fleet.hub.enter(&format!("{name} --proxy")).await, "before").await;
    fleet.stop("member-1").await;
    awaited(&fleet.hub, "member member-1", |member| !holds(member, "Ready")).await;
    // Longer than the hub caches what a member said.
    let until = jiff::Timestamp::now() + std::time::Duration::from_secs(7);
    while jiff::Timestamp::now() < until {
        for way in ["--proxy", "--duration 1h"] {
            fleet.hub.enter(&format!("{name} {way}")).await.kubectl("get secret before").ok().await;
        }
    }
    let refusal = fleet.hub.airfield(&format!("kubeconfig {}/a", never_entered.project)).fails().await;
    assert!(refusal.contains("member member-1 is unavailable"), "{refusal}");
    fleet.start("member-1").await;
    awaited(&fleet.hub, "member member-1", |member| holds(member, "Ready")).await;
    tokio::join!(plane.delete(), never_entered.delete());
}
