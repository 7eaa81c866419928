//! clusterctl reads the repository that hack/generate writes.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinitionSpec;
use serde::Deserialize;
use serde_json::{Value, json};

use super::management::{ClusterApi, REPOSITORY};
use crate::harness::{Cluster, airfield, repository, scratch_file};

#[tokio::test]
async fn clusterctl_renders_components_and_a_cluster_that_an_api_server_takes() {
    let (cluster_api, bare) = (ClusterApi::build(), Cluster::bare().await);
    let url = repository(REPOSITORY).join("control-plane-components.yaml");
    let settings = json!({"providers": [{"name": "airfield", "type": "ControlPlaneProvider", "url": url}]});
    let clusterctl = |words: &str| {
        let command = cluster_api.command(&bare, "clusterctl").words(words).arg("--config");
        command.arg(scratch_file("clusterctl.yaml", settings.to_string()))
    };
    let components = clusterctl("generate provider --control-plane airfield")
        .env("AIRFIELD_IMAGE", "images.test/airfield:1")
        .ok()
        .await;
    bare.apply(&components).await;

    // Replacing variables has left every pattern and rule as it was.
    let parse = |yaml: &str| serde_saphyr::from_multiple::<Value>(yaml).unwrap();
    let components = parse(&components);
    for crd in parse(&airfield("crds --cluster-api").ok().await) {
        let spec = |it: &Value| CustomResourceDefinitionSpec::deserialize(&it["spec"]).ok();
        assert!(components.iter().any(|it| spec(it) == Some(spec(&crd).unwrap())), "{}", crd["metadata"]["name"]);
    }
    let pod = &bare.get("deployment airfield-cluster-api -n airfield-cluster-api-system").await.unwrap()["spec"]["template"]
        ["spec"];
    let container = &pod["containers"][0];
    assert_eq!((&container["name"], &container["image"]), (&json!("manager"), &json!("images.test/airfield:1")));
    assert!(container["args"].as_array().unwrap().ends_with(&["--hub-kubeconfig".into(), "".into()]), "{container}");
    let account =
        format!("system:serviceaccount:airfield-cluster-api-system:{}", pod["serviceAccountName"].as_str().unwrap());
    for question in ["impersonate serviceaccounts/airfield-cluster-api", "create leases -n airfield-cluster-api-system"]
    {
        bare.kubectl("auth can-i --as").arg(&account).words(question).ok().await;
    }

    let _controllers = cluster_api.start(&bare).await;
    let cluster = clusterctl("generate cluster web -n default --kubernetes-version v1.34.3").arg("--from");
    bare.apply(cluster.arg(url.with_file_name("cluster-template.yaml")).env("AIRFIELD_PROJECT", "2027").ok().await)
        .await;
    let spec = &bare.get("airfieldcontrolplane web -n default").await.unwrap()["spec"];
    assert_eq!(
        (&spec["project"], &spec["replicas"], &spec["serviceType"]),
        (&json!("2027"), &json!(1), &json!("Shared"))
    );
}
