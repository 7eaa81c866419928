//! A worker behind NAT that joins through the gateway, and a control plane that moves and sleeps as pods.

use std::cell::Cell;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;
use crate::harness::lab::{IMAGE, Worker, guide_step};
use crate::harness::{Cmd, go_program, scratch_dir, tool};

/// The lab's DNS answers with it for every name under planes.test. kube-proxy serves it once a Service's status has it.
pub const BALANCER: &str = "192.0.2.43";

#[tokio::test]
async fn a_worker_behind_nat_joins_through_the_gateway_and_an_idle_control_plane_sleeps() {
    let extension = go_program("tests/network", "./extension");
    let (lab, folder) = (Lab::for_installing().await, scratch_dir("workers"));
    lab.install().await;
    lab.offer(NEW).await;
    let set_up = guide_step("admin/set-up-the-gateway", "install").replace("planes.example.com", "planes.test");
    let set_up = lab.script(&set_up).env("MEMBER", MEMBER).env("MEMBER_KUBECONFIG", &lab.kubeconfig);
    set_up.env("IMAGE", IMAGE).current_dir(&folder).ok().await;
    lab.guide("manager-ready").await;
    let assigned = json!({"status": {"loadBalancer": {"ingress": [{"ip": BALANCER}]}}}).to_string();
    lab.kubectl("patch service airfield-gateway -n airfield-system --subresource status --type merge -p")
        .arg(assigned)
        .ok()
        .await;

    let plane = Plane::through_hub(&lab, (MEMBER, &lab), &unique("shop"), "staging").await;
    let step = |name: &str, worker: Option<&Worker>| {
        let text = guide_step("tenant/add-workers", name).replace("shop", &plane.project);
        // The lab's own Services have the default range, and its machine is the worker's way out.
        let text = text.replace("10.244.0.0/16", "10.245.0.0/16, serviceCIDR: 10.97.0.0/16");
        let script = lab.script(&(worker.map(Worker::ssh_function).unwrap_or_default() + &text));
        script.env("NODE", "node-lab-worker").env("IMAGE", "lab.test/busybox:1").current_dir(&folder)
    };
    let (_, worker) = tokio::join!(step("create", None).ok(), lab.worker());
    let host = format!("staging.{}.planes.test", plane.project);
    let status =
        plane.until(|plane| condition(plane, "TunnelConnected")["reason"] == "NoAgents").await["status"].take();
    assert_eq!([&status["endpoint"], &status["tunnelEndpoint"]], [&json!(format!("https://{host}:443")); 2]);
    let service = lab.get(&format!("service kube-apiserver -n {}", plane.namespace().await)).await.unwrap();
    assert_eq!(service["metadata"]["annotations"]["external-dns.alpha.kubernetes.io/hostname"], host);

    step("join", Some(&worker)).ok().await;
    worker.image("lab.test/extension:1", &[extension, tool("kubectl")]).await;
    assert!(step("check", None).ok().await.ends_with("hello\n"));
    let inside = without_dns(plane.inside().await, &host);
    let address = inside.get("node node-lab-worker").await.unwrap()["status"]["addresses"][0]["address"].take();
    let direct = Cmd::new("busybox").words("timeout 2 nc").args([address.as_str().unwrap(), "10250"]).output().await;
    assert!(!direct.status.success(), "the lab reaches the kubelet without the tunnel");

    extend(&inside, &folder).await;
    eventually("every way to the worker", async || every_way_works(&inside).await).await;
    let (is_rolled, rounds) = (Cell::new(false), Cell::new(0));
    let roll = async {
        plane.patch(json!({"apiServer": {"extraArgs": {"event-ttl": "2h"}}})).await;
        plane.ready().await;
        let servers = format!("pods -n {} -l {}", plane.namespace().await, status["selector"].as_str().unwrap());
        awaited(&lab, &servers, |list| list["items"].as_array().unwrap().len() == 1).await;
        is_rolled.set(true);
    };
    let meanwhile = async {
        while !is_rolled.get() {
            every_way_works(&inside).await.unwrap();
            rounds.set(rounds.get() + 1);
        }
    };
    tokio::join!(roll, meanwhile);
    println!("rounds during the rollout: {}", rounds.get());
    every_way_works(&inside).await.unwrap();
    moves::the_worker_stays_joined_there_and_back(&lab, &plane, &inside).await;

    drop(worker);
    it_sleeps_once_it_has_no_node(&lab, &plane, &inside).await;
    it_leaves_the_gateway(&lab, &plane).await;
    plane.delete().await;
    lab.configure(json!({})).await;
    lab.kubectl("delete deployment,service,pdb airfield-gateway -n airfield-system").ok().await;
}

/// This thread has the machine's resolver, not the lab's.
fn without_dns(inside: Cluster, host: &str) -> Cluster {
    let by_address = format!("\"https://{BALANCER}:443\"\n    tls-server-name: {host}");
    Cluster::from_text(&inside.kubeconfig_text().replace(&format!("\"https://{host}:443\""), &by_address))
}

/// Runs a webhook and an aggregated API on the worker.
async fn extend(inside: &Cluster, folder: &Path) {
    let request =
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.crt -subj /CN=a";
    Cmd::new("openssl")
        .words(request)
        .words("-addext subjectAltName=DNS:extension.default.svc")
        .current_dir(folder)
        .ok()
        .await;
    inside.kubectl("create secret tls extension --cert tls.crt --key tls.key").current_dir(folder).ok().await;
    let ca = BASE64_STANDARD.encode(std::fs::read(folder.join("tls.crt")).unwrap());
    inside.kubectl("apply -f -").stdin(include_str!("extension.yaml").replace("CA_BUNDLE", &ca)).ok().await;
}

pub async fn every_way_works(inside: &Cluster) -> anyhow::Result<()> {
    ensure!(inside.kubectl("logs extension --limit-bytes 100").run().await?.contains("serving"));
    // kubectl in a pod dials the Service `kubernetes` by its address, with the pod's token.
    let in_cluster = inside.kubectl("exec extension -- kubectl auth whoami").run().await?;
    ensure!(in_cluster.contains("system:serviceaccount:default:default"), "{in_cluster}");
    ensure!(inside.kubectl("get --raw /apis/demo.test/v1/whoami").run().await? == "\"kubernetes-admin\"");
    let admitted = inside.kubectl("create quota a --dry-run=server").output().await;
    ensure!(String::from_utf8_lossy(&admitted.stderr).contains("seen on a worker"), "{admitted:?}");

    let mut forward = inside.kubectl("port-forward pod/extension :8080").spawn();
    let line = forward.line().await;
    let address = anyhow::Context::context(line.split(' ').nth(2), "no address")?;
    let (mut stream, mut answer) = (tokio::net::TcpStream::connect(address).await?, String::new());
    stream.write_all(b"GET /apis/demo.test/v1 HTTP/1.0\r\n\r\n").await?;
    stream.read_to_string(&mut answer).await?;
    ensure!(answer.contains("APIResourceList"), "{answer}");
    Ok(())
}

async fn it_sleeps_once_it_has_no_node(lab: &Lab, plane: &Plane, inside: &Cluster) {
    inside.kubectl("delete apiservice v1.demo.test").ok().await;
    // The worker's connections died with it, which the gateway would notice only after minutes.
    lab.kubectl("delete pods -n airfield-system -l app.kubernetes.io/name=airfield-gateway --now").ok().await;
    plane.patch(json!({"sleep": {"after": "10s"}})).await;
    plane.until(|plane| condition(plane, "Sleeping")["reason"] == "HasNodes").await;
    eventually("the gateway", async || inside.kubectl("delete node node-lab-worker").run().await).await;
    plane.until(|plane| holds(plane, "Sleeping")).await;
    assert_eq!(lab.get(&format!("pods -n {}", plane.namespace().await)).await.unwrap()["items"], json!([]));
    // The hub's proxy waits longer for a handshake than kubectl does.
    let path = format!("/apis/fleet.airfield.dev/v1alpha1/namespaces/{}/controlplanes/staging/proxy", plane.project);
    lab.kubectl("get --raw").arg(format!("{path}/api/v1/namespaces/default/secrets/extension")).ok().await;
}

async fn it_leaves_the_gateway(lab: &Lab, plane: &Plane) {
    plane.patch(json!({"sleep": null, "serviceType": "ClusterIP", "tunnel": {"enabled": false}})).await;
    let (status, inside) = (plane.ready().await, plane.inside().await);
    for object in ["configmap airfield-route", "service konnectivity-server"] {
        gone(lab, &format!("{object} -n {}", plane.namespace().await)).await;
    }
    for object in ["apiserver-proxy", "konnectivity-agent"] {
        gone(&inside, &format!("daemonset {object} -n kube-system")).await;
    }
    awaited(&inside, "endpointslices -n default -l kubernetes.io/service-name=kubernetes", |slices| {
        let addresses = slices["items"].as_array().unwrap().iter().map(|it| &it["endpoints"][0]["addresses"][0]);
        Vec::from_iter(addresses) == [&status["controlPlaneEndpoint"]["host"]]
    })
    .await;
}
