//! The kustomize bases, the chart, the CRDs and the code say the same.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use crate::harness::lab::IMAGE;
use crate::harness::{Cmd, airfield, repository, scratch_file, tool};

type Objects = BTreeMap<String, Value>;

fn objects(yaml: &str) -> Objects {
    let documents = serde_saphyr::from_multiple::<Value>(yaml).unwrap();
    let key = |it: &Value| format!("{}/{}", it["kind"].as_str().unwrap(), it["metadata"]["name"].as_str().unwrap());
    documents.into_iter().filter(|it| !it.is_null()).map(|it| (key(&it), it)).collect()
}

async fn kustomize(folder: &str) -> Objects {
    objects(&Cmd::new(tool("kubectl")).arg("kustomize").arg(repository(folder)).ok().await)
}

fn helm(words: &str) -> Cmd {
    Cmd::new(tool("helm")).words("template airfield").arg(repository("deploy")).words("-n airfield-system").words(words)
}

#[tokio::test]
async fn the_crds_are_those_of_the_code() {
    let committed = objects(&fs::read_to_string(repository("deploy/crds/crds.yaml")).unwrap());
    assert!(committed == objects(&airfield("crds").ok().await), "deploy/crds is out of date: run hack/generate");
}

#[tokio::test]
async fn the_chart_renders_what_the_bases_do() {
    for (base, values) in [
        ("deploy/hub", "hub.enabled=true"),
        ("deploy/member", "member.enabled=true"),
        ("certs", "hub.enabled=true,hub.certManager=true"),
    ] {
        let (mut base, chart) = (kustomize(base).await, objects(&helm("--set").arg(values).ok().await));
        let kept = if values.starts_with("hub") { "deploy/hub/crd.yaml" } else { "deploy/crds/namespace.yaml" };
        base.extend(objects(&fs::read_to_string(repository(kept)).unwrap()));
        let advice = "list every file in its kustomization.yaml, and run hack/generate";
        assert_eq!(base.keys().collect::<Vec<_>>(), chart.keys().collect::<Vec<_>>(), "{advice}");
        for (name, object) in &base {
            assert_eq!(object, &chart[name], "{advice}");
        }
    }
}

#[tokio::test]
async fn the_chart_renders_the_cluster_api_provider_as_its_base_does() {
    let chart = objects(&helm("--set clusterApi.enabled=true").ok().await);
    assert!(chart == kustomize("deploy/cluster-api").await, "list every file in its kustomization.yaml");
    let remote = objects(&helm("--set clusterApi.enabled=true,clusterApi.remoteHub=true").ok().await);
    let args = &remote["Deployment/airfield-cluster-api"]["spec"]["template"]["spec"]["containers"][0]["args"];
    assert_eq!(args.as_array().unwrap().last().unwrap(), "--hub-kubeconfig=/etc/airfield/hub/kubeconfig");
}

#[tokio::test]
async fn the_pods_run_this_version_with_flags_that_it_has() {
    for (base, name) in [
        ("certs", "Deployment/airfield-server"),
        ("deploy/member", "Deployment/airfield-manager"),
        ("deploy/cluster-api", "Deployment/airfield-cluster-api"),
    ] {
        let container = &kustomize(base).await[name]["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(container["image"], IMAGE);
        let args: Vec<_> = container["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()).collect();
        let help = airfield(args[0]).arg("--help").ok().await;
        for flag in args[1..].iter().map(|arg| arg.split('=').next().unwrap()) {
            assert!(help.contains(&format!("{flag} ")), "{} has no {flag}", args[0]);
        }
    }
}

#[tokio::test]
async fn the_server_listens_where_a_private_gke_control_plane_reaches() {
    let container =
        &kustomize("deploy/hub").await["Deployment/airfield-server"]["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["ports"], json!([{"name": "https", "containerPort": 10250}]));
    assert!(container["args"].as_array().unwrap().contains(&json!("--listen=0.0.0.0:10250")));
}

#[tokio::test]
async fn a_backup_volume_and_a_workload_identity_reach_the_manager() {
    let values = "--set member.enabled=true,member.backupVolume.persistentVolumeClaim.claimName=kept \
        --set-string member.podLabels.identity=true,member.serviceAccountAnnotations.role=backups";
    for (platform, group) in [("", json!(65532)), ("--api-versions security.openshift.io/v1", Value::Null)] {
        let chart = objects(&helm(values).words(platform).ok().await);
        let Value::Object(pod) = &chart["Deployment/airfield-manager"]["spec"]["template"] else { panic!() };
        assert_eq!(
            pod["spec"]["volumes"][1],
            json!({"name": "backups", "persistentVolumeClaim": {"claimName": "kept"}})
        );
        assert_eq!(
            pod["spec"]["containers"][0]["volumeMounts"][1],
            json!({"name": "backups", "mountPath": "/backups"})
        );
        assert_eq!(pod["spec"]["securityContext"]["fsGroup"], group);
        assert_eq!(
            pod["metadata"]["labels"],
            json!({"app.kubernetes.io/name": "airfield-manager", "identity": "true"})
        );
        assert_eq!(chart["ServiceAccount/airfield-manager"]["metadata"]["annotations"], json!({"role": "backups"}));
    }
}

#[tokio::test]
async fn every_value_reaches_the_pods_and_a_wrong_one_is_refused() {
    let (config, tolerations) = (json!({"projects": {"reservedNames": ["no"]}}), json!([{"operator": "Exists"}]));
    let values = json!({
        "image": {"repository": "mirror.test:5000/airfield", "tag": "1.10", "pullSecrets": ["mirror"]},
        "member": {
            "enabled": true, "replicas": 3, "config": config, "tolerations": tolerations,
            "nodeSelector": {"pool": "true"}, "resources": {"limits": {"memory": "1Gi"}},
        },
    });
    let chart = objects(&helm("-f").arg(scratch_file("values.json", values.to_string())).ok().await);
    let settings = chart["ConfigMap/airfield-manager"]["data"]["config.yaml"].as_str().unwrap();
    assert_eq!(serde_saphyr::from_str::<Value>(settings).unwrap(), config);
    let spec = &chart["Deployment/airfield-manager"]["spec"];
    let pod = &spec["template"]["spec"];
    assert_eq!(spec["replicas"], 3);
    assert!(spec["template"]["metadata"]["annotations"]["airfield.dev/config"].is_string());
    assert_eq!(pod["containers"][0]["image"], "mirror.test:5000/airfield:1.10");
    assert_eq!(pod["containers"][0]["resources"]["limits"]["memory"], "1Gi");
    assert_eq!(pod["imagePullSecrets"], json!([{"name": "mirror"}]));
    let granted = chart["Role/airfield-manager"]["rules"].as_array().unwrap().last().unwrap();
    assert_eq!((&granted["resources"], &granted["resourceNames"]), (&json!(["secrets"]), &json!(["mirror"])));
    assert_eq!((&pod["nodeSelector"], &pod["tolerations"]), (&json!({"pool": "true"}), &tolerations));

    let chart = objects(&helm("--set hub.enabled=true,hub.config.argoCD.namespace=argocd").ok().await);
    assert_eq!(chart["RoleBinding/airfield"]["metadata"]["namespace"], "argocd");

    for (words, complaint) in [
        ("", "hub.enabled=true"),
        ("--set hub.enabled=true,hub.replica=2", "replica"),
        ("--set hub.enabled=true,hub.replicas=0", "replicas"),
        ("--set hub.enabled=true -n default", "--namespace airfield-system"),
    ] {
        assert!(helm(words).fails().await.contains(complaint), "{words}");
    }
}
