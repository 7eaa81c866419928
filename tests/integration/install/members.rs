//! `airfield member`

use anyhow::ensure;
use serde_json::json;

use crate::harness::{Cluster, Cmd, Fleet, airfield, eventually, scratch_file, unique};

async fn await_absent(hub: &Cluster, object: &str) {
    eventually(&format!("{object} to go"), async || {
        ensure!(hub.kubectl("get --ignore-not-found -o name").words(object).run().await?.is_empty());
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_cluster_is_added_cordoned_removed_and_released() {
    let cluster = Cluster::bare().await;
    let fleet = Fleet::exclusive().await;
    let hub = &fleet.hub;
    let add = |words: &str| hub.airfield("member add --kubeconfig").arg(&cluster.kubeconfig).words(words);

    assert!(add("east --image a:1 --dry-run").ok().await.contains("deployment/airfield-manager applied (dry run)"));
    assert!(cluster.get("namespace airfield-system").await.is_err() && hub.get("member east").await.is_err());
    assert!(add("member-1 --image a:1").fails().await.contains("taken by another cluster"));
    assert!(add("airfield-server-token --image a:1").fails().await.contains("not a member's"));
    assert!(add("east --register-only").fails().await.contains("not installed"));
    assert!(add("East --image a:1").fails().await.contains("lower-case"));
    let misspelt = scratch_file("manager.yaml", "project: {}");
    assert!(add("east --image a:1 --config").arg(misspelt).fails().await.contains("unknown field"));
    let not_hub = add("east --image a:1 --hub-kubeconfig").arg(&cluster.kubeconfig);
    assert!(not_hub.fails().await.contains("does not serve the fleet API"));

    let settings = "projects: {reservedNames: [infra]}";
    add("east --image a:1 --label region=eu --config").arg(scratch_file("manager.yaml", settings)).ok().await;
    add("east --image a:2").ok().await;
    assert!(add("west --image a:2").fails().await.contains("is the member east already"));
    let installed = cluster.get("-n airfield-system configmap,deployment airfield-manager").await.unwrap();
    assert_eq!(installed["items"][0]["data"]["config.yaml"], settings);
    assert_eq!(installed["items"][1]["spec"]["template"]["spec"]["containers"][0]["image"], "a:2");

    let as_hub = hub.in_secret("airfield-system", "east", "kubeconfig").await;
    as_hub.kubectl("get localprojects").ok().await;
    assert!(as_hub.kubectl("get secrets -n kube-system").fails().await.contains("Forbidden"));

    for (verb, cordoned) in [("cordon", true), ("uncordon", false)] {
        hub.airfield("member").arg(verb).arg("east").ok().await;
        eventually(verb, async || {
            let member = hub.get("member east").await?;
            ensure!(member["spec"]["cordoned"] == cordoned && member["metadata"]["labels"]["region"] == "eu");
            Ok(())
        })
        .await;
    }

    let project = unique("east");
    let (api_version, metadata) = ("core.airfield.dev/v1alpha1", json!({"name": project}));
    cluster.apply(json!({"apiVersion": api_version, "kind": "LocalProject", "metadata": metadata, "spec": {}})).await;
    let claim = format!("namespace {project}");
    eventually("the claim", async || hub.get(&claim).await).await;
    assert!(hub.airfield("member release east").fails().await.contains("still a member"));
    hub.airfield("member remove east --dry-run").ok().await;
    hub.airfield("member remove east").ok().await;
    await_absent(hub, "member east").await;
    assert!(hub.airfield("member cordon east").fails().await.contains("there is no member east"));

    hub.airfield("member release east --dry-run").ok().await;
    assert_eq!(hub.get(&claim).await.unwrap()["status"]["phase"], "Active");
    assert_eq!(hub.airfield("member release east").ok().await, format!("project/{project} released\n"));
    await_absent(hub, &claim).await;
    cluster.get(&format!("localproject {project}")).await.unwrap();
}

#[tokio::test]
async fn bash_completes_a_command() {
    let script = scratch_file("completion.bash", airfield("completion bash").ok().await);
    let complete = r#"source "$0"; COMP_WORDS=(airfield member unc) COMP_CWORD=2; _airfield airfield unc member; echo "${COMPREPLY[@]}""#;
    assert_eq!(Cmd::new("bash").args(["-c", complete]).arg(script).ok().await, "uncordon\n");
}
