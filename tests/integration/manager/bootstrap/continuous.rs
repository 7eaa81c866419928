//! A Continuous baseline from the hub, on a control plane whose tenant would rather do without it.

use serde_json::{Value, json};

use super::{RECORD, Stage};
use crate::harness::{Cluster, Fleet, Http, eventually};
use crate::manager::{awaited, condition, gone};

const BASELINES: &str = "/apis/hub.airfield.dev/v1alpha1/fleetbootstrapconfigs";

fn account(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "labels": {"from": "baseline"}}})
}

fn namespace(name: &str, annotations: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "annotations": annotations}})
}

async fn source(hub: &Cluster, name: &str, is_marked: bool, text: &str) {
    let labels = json!({"fleet.airfield.dev/bootstrap-source": is_marked.to_string()});
    let metadata = json!({"name": name, "namespace": "airfield-system", "labels": labels});
    hub.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"all.yaml": text}}))
        .await;
}

fn manifests(objects: &[Value]) -> String {
    objects.iter().map(Value::to_string).collect::<Vec<_>>().join("\n---\n")
}

/// How many server-side applies of ServiceAccounts the control plane has been sent.
async fn applies(inside: &Http) -> u64 {
    let metrics = inside.get("/metrics").await.text;
    let ours = |line: &&str| {
        ["apiserver_request_total{", r#"resource="serviceaccounts""#, r#"verb="APPLY""#]
            .iter()
            .all(|it| line.contains(it))
    };
    metrics.lines().filter(ours).map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

async fn baseline(hub: &Http, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
    eventually("the baseline's status", async || {
        let config = hub.fetch(&format!("{BASELINES}/{name}")).await?;
        anyhow::ensure!(holds(&config), "{config:#}");
        Ok(config)
    })
    .await
}

#[tokio::test]
async fn a_baseline_cannot_be_skipped_follows_its_source_and_deletes_only_its_own() {
    let fleet = Fleet::shared().await;
    let (stage, hub) = (Stage::new(fleet.member(2)).await, fleet.hub.http().await);
    let (name, inside) = (stage.project.as_str(), stage.hosted().await);
    stage
        .kubectl(&format!(
            "annotate localcontrolplane staging {RECORD}=airfield-fleet/{name} capi.weave.works/bootstrapped=yes"
        ))
        .await;
    let first = [
        account("kept"),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "dropped"}}),
        account("shared"),
        account("theirs"),
        namespace("data", json!({})),
        namespace("scratch", json!({"airfield.dev/prune": "true"})),
    ];
    source(&fleet.hub, name, false, &manifests(&first)).await;
    let spec = json!({
        "projectSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
        "runPolicy": "Continuous", "deletionPolicy": "Delete", "manifests": [{"secretRef": {"name": name}}],
    });
    let config = json!({"apiVersion": "hub.airfield.dev/v1alpha1", "kind": "FleetBootstrapConfig", "metadata": {"name": name}, "spec": spec});
    hub.post(BASELINES, &config).await.ok();
    let failed = baseline(&hub, name, |config| config["status"]["failures"][0]["reason"] == "SourceMissing").await;
    let failure = &failed["status"]["failures"][0];
    assert_eq!([&failure["member"], &failure["controlPlane"]], ["member-2", &format!("{name}/staging")]);
    stage.member.kubectl("get secret -n airfield-fleet").arg(name).fails().await;

    inside.kubectl("create serviceaccount theirs").ok().await;
    source(&fleet.hub, name, true, &manifests(&first)).await;
    let done = baseline(&hub, name, |config| condition(config, "Ready")["status"] == "True").await;
    assert_eq!(condition(&done, "Ready")["message"], "succeeded on 1 of 1 control planes");

    stage
        .config("own", json!({"runPolicy": "Continuous", "manifests": [{"inline": account("shared").to_string()}]}))
        .await;
    stage.state("own", "Succeeded").await;
    // A pause holds up only the project's own configs.
    stage.kubectl(r#"patch localcontrolplane staging --type merge -p {"spec":{"paused":true}}"#).await;

    for (text, reason) in [("\u{feff}\n", "SourceMissing"), ("{{ absent }}", "InvalidManifest")] {
        source(&fleet.hub, name, true, text).await;
        stage.state(name, reason).await;
    }
    inside.kubectl("get serviceaccounts kept dropped").ok().await;

    // Spelt otherwise, it is still the same object.
    let mut respelt = account("kept");
    respelt["metadata"]["namespace"] = "default".into();
    let before = inside.get("serviceaccount kept").await.unwrap();
    source(&fleet.hub, name, true, &manifests(&[respelt, account("edited"), account("deleted")])).await;
    gone(&inside, "serviceaccount dropped").await;
    stage.state(name, "Succeeded").await;
    assert_eq!(inside.get("serviceaccount kept").await.unwrap()["metadata"]["uid"], before["metadata"]["uid"]);
    let phase = async |name| inside.get(&format!("namespace {name}")).await.unwrap()["status"]["phase"].take();
    assert_eq!([phase("data").await, phase("scratch").await], ["Active", "Terminating"]);

    let http = inside.http().await;
    let earlier = applies(&http).await;
    inside.kubectl("label serviceaccount edited from=tenant --overwrite").ok().await;
    inside.kubectl("delete serviceaccount deleted").ok().await;
    awaited(&inside, "serviceaccount edited", |account| account["metadata"]["labels"]["from"] == "baseline").await;
    awaited(&inside, "serviceaccount deleted", |_| true).await;
    assert!(earlier > 0 && applies(&http).await <= earlier + 2, "an object that had not changed was written");

    // What the baseline has dropped is the other config's to delete.
    stage.kubectl(r#"patch localcontrolplane staging --type merge -p {"spec":{"paused":false}}"#).await;
    inside.kubectl("get serviceaccount shared").ok().await;
    stage.config("own", json!({"runPolicy": "Continuous"})).await;
    gone(&inside, "serviceaccount shared").await;

    hub.delete(&format!("{BASELINES}/{name}")).await.ok();
    gone(&stage.member, &format!("localbootstrapconfig {name} -n airfield-fleet")).await;
    assert_eq!(inside.kubectl("get serviceaccounts -o name").ok().await, "serviceaccount/theirs\n");
    gone(&stage.member, &format!("secret {name} -n airfield-fleet")).await;
    stage.member.kubectl("delete localproject --wait=false").arg(name).ok().await;
}
