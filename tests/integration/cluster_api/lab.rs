//! The provider as a pod, and a Machine that is a real kubelet.

use serde_json::{Value, json};

use super::management::{ClusterApi, VERSION, Workload, is};
use crate::harness::lab::{IMAGE, guide_step};
use crate::harness::{Lab, awaited, gone, repository};

const NODE: &str = "node-lab-worker";
const PROVIDER_ID: &str = "test://worker";

#[tokio::test]
async fn the_bootstrap_providers_configuration_joins_a_kubelet() {
    let cluster_api = ClusterApi::build();
    let lab = Lab::take().await;
    let (_controllers, worker, ()) = tokio::join!(cluster_api.start(&lab), lab.worker(), lab.offer(VERSION));
    let step = async |name| {
        let bash = cluster_api.command(&lab, "bash").env("IMAGE", IMAGE).current_dir(repository(""));
        bash.args(["-euo", "pipefail", "-c", &guide_step("admin/use-cluster-api", name)]).ok().await
    };
    step("install").await;
    let web = Workload::new(&lab, &lab).await;
    web.grant().await;
    let spec = json!({"serviceType": "NodePort", "scheduler": {"enabled": false}});
    web.create(spec, json!({"services": {"cidrBlocks": ["10.97.0.0/16"]}})).await;
    web.cluster(is("Available")).await;

    add_a_machine(&web).await;
    // What cloud-init would do with it.
    let data: Value = serde_saphyr::from_str(&web.secret("worker", "value").await).unwrap();
    for file in data["write_files"].as_array().unwrap() {
        let path = file["path"].as_str().unwrap();
        worker
            .shell(&format!("mkdir -p $(dirname {path}) && cat >{path}"))
            .stdin(file["content"].as_str().unwrap())
            .ok()
            .await;
    }
    assert!(data.to_string().contains("caCertHashes") && !data.to_string().contains("unsafeSkipCAVerification"));
    worker.shell(data["runcmd"][0].as_str().unwrap()).ok().await;
    let machine = awaited(&lab, &web.here("machine worker"), is("Ready")).await;
    assert_eq!(machine["status"]["nodeRef"]["name"], NODE);

    let inside = web.inside().await;
    web.kubectl("delete machine worker --wait=false").ok().await;
    gone(&inside, &format!("node {NODE}")).await;
    drop(worker);
    web.kubectl("delete cluster web --wait=false").ok().await;
    gone(&lab, &web.here("cluster web")).await;
    lab.kubectl("get").words(&web.plane_words()).fails().await;

    step("uninstall").await;
    lab.kubectl("delete --wait=false project").arg(&web.project).ok().await;
    lab.kubectl("delete crd -l cluster.x-k8s.io/v1beta2").ok().await;
    for kind in ["mutating", "validating"] {
        lab.kubectl(&format!("delete {kind}webhookconfigurations {kind}-core {kind}-kubeadm")).ok().await;
    }
}

async fn add_a_machine(web: &Workload) {
    let (infrastructure, bootstrap) = ("infrastructure.cluster.x-k8s.io", "bootstrap.cluster.x-k8s.io");
    web.apply(&format!("{infrastructure}/v1beta2"), "TestMachine", "worker", json!({"providerID": PROVIDER_ID})).await;
    let node = json!({"kubeletExtraArgs": [{"name": "provider-id", "value": PROVIDER_ID}]});
    let config = json!({"joinConfiguration": {"nodeRegistration": node}});
    web.apply(&format!("{bootstrap}/v1beta2"), "KubeadmConfig", "worker", config).await;
    let machine = json!({
        "clusterName": "web",
        "version": VERSION,
        "bootstrap": {"configRef": {"apiGroup": bootstrap, "kind": "KubeadmConfig", "name": "worker"}},
        "infrastructureRef": {"apiGroup": infrastructure, "kind": "TestMachine", "name": "worker"},
    });
    web.apply("cluster.x-k8s.io/v1beta2", "Machine", "worker", machine).await;
}
