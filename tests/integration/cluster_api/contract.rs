//! One Cluster without a ClusterClass, from its creation to its move to another management cluster.

use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::management::{ClusterApi, VERSION, Workload, is};
use crate::discovery::discover;
use crate::harness::{Cluster, condition, eventually, gone};

pub async fn a_cluster_gets_what_the_contract_promises(cluster_api: &ClusterApi, hub: &Cluster, other: &Cluster) {
    let web = Workload::new(hub, hub).await;
    let (off, network) =
        (json!({"enabled": false}), json!({"services": {"cidrBlocks": ["10.77.0.0/16"]}, "serviceDomain": "web.test"}));
    let spec =
        json!({"serviceType": "NodePort", "controllerManager": off, "scheduler": off, "labels": {"env": "test"}});
    web.create(spec, network).await;
    the_hubs_refusals_show(&web).await;
    it_becomes_available(&web).await;
    the_discovery_provider_finds_it(&web).await;
    a_pause_holds_a_change_back(&web).await;
    the_secrets_follow_a_rotation(&web).await;
    the_cluster_follows_a_new_address(&web).await;

    let before = web.plane(|_| true).await;
    let moving = cluster_api.command(hub, "clusterctl").words(&web.here("move")).arg("--to-kubeconfig");
    moving.arg(&other.kubeconfig).ok().await;
    gone(hub, &web.here("airfieldcontrolplanes")).await;
    let web = Workload { management: other.clone(), ..web };
    web.reason("Ready").await;
    web.cluster(is("Available")).await;
    web.assert_kept(&before).await;
    web.patch("airfieldcontrolplane web-plane", json!({"labels": null})).await;
    web.plane(|it| it["metadata"]["labels"]["env"].is_null()).await;

    other.kubectl("delete namespace --wait=false").arg(&web.namespace).ok().await;
    gone(other, &web.here("airfieldcontrolplanes")).await;
    gone(other, &web.here("clusters")).await;
    web.assert_kept(&before).await;
    hub.kubectl("delete --wait=false project").arg(&web.project).ok().await;
}

async fn the_hubs_refusals_show(web: &Workload) {
    let advice = format!("name: airfield-cluster-api, namespace: {}, role: edit", web.namespace);
    assert!(web.reason("NoAccess").await.contains(&advice));
    let rule = json!({"apiGroups": ["fleet.airfield.dev"], "apiVersions": ["*"], "resources": ["controlplanes"], "operations": ["CREATE"]});
    let account = format!("system:serviceaccount:{}:airfield-cluster-api", web.namespace);
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": format!("request.userInfo.username != '{account}'"), "message": "not this team"}],
    });
    for (kind, spec) in [
        ("ValidatingAdmissionPolicy", policy),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": web.project, "validationActions": ["Deny"]})),
    ] {
        let (api_version, metadata) = ("admissionregistration.k8s.io/v1", json!({"name": web.project}));
        web.hub.apply(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})).await;
    }
    web.grant().await;
    assert!(web.reason("HubRefused").await.contains("not this team"));
    web.cluster(|it| condition(it, "ControlPlaneAvailable")["reason"] == "HubRefused").await;
    web.hub.kubectl("delete validatingadmissionpolicybinding").arg(&web.project).ok().await;
}

async fn it_becomes_available(web: &Workload) {
    let (cluster, plane) = (web.cluster(is("Available")).await, web.plane(is("Ready")).await);
    assert_eq!(plane["spec"]["network"], json!({"serviceCIDR": "10.77.0.0/16", "dnsDomain": "web.test"}));
    assert_eq!(plane["metadata"]["labels"]["env"], "test");
    assert_eq!(cluster["spec"]["controlPlaneEndpoint"], plane["status"]["controlPlaneEndpoint"]);
    web.cluster(|it| it["status"]["controlPlane"]["availableReplicas"] == 1).await;
    let status = web.object(is("Ready")).await["status"].take();
    assert_eq!((&status["version"], &status["externalManagedControlPlane"]), (&json!(VERSION), &json!(true)));
    assert!(!web.secret("web-ca", "tls.key").await.contains("PRIVATE"));

    // A version that is refused holds up neither the guards nor the Secrets.
    web.patch("airfieldcontrolplane web-plane", json!({"version": "v1.33.4", "deletionPolicy": "Retain"})).await;
    web.plane(|it| it["spec"]["deletionPolicy"] == "Retain").await;
    assert!(web.reason("HubRefused").await.contains("cannot go back"));
    assert!(is("Available")(&web.object(|_| true).await));
    web.kubectl("delete secret web-kubeconfig").ok().await;
    web.inside().await.kubectl("get namespaces").ok().await;
    web.patch("airfieldcontrolplane web-plane", json!({"version": VERSION, "deletionPolicy": "Delete"})).await;
    let refusal = web.kubectl(r#"patch afcp web-plane --type merge -p {"spec":{"project":"another"}}"#).fails().await;
    assert!(refusal.contains("immutable"), "{refusal}");
}

async fn the_discovery_provider_finds_it(web: &Workload) {
    let clusters = discover(&web.management, &format!("{{type: ClusterApi, namespaces: [{}]}}", web.namespace)).await;
    let version = eventually("the Cluster to be engaged", async || {
        let inventory = clusters.subscribe().borrow().clone();
        let found = inventory.get(&format!("web.{}", web.namespace));
        let connection = found.and_then(|it| it.connection().ok().cloned()).ok_or(anyhow::anyhow!("not yet"))?;
        Ok(connection.client().apiserver_version().await?)
    });
    assert_eq!(version.await.git_version, VERSION);
}

async fn a_pause_holds_a_change_back(web: &Workload) {
    let scale = async |replicas| web.kubectl(&format!("scale afcp web-plane --replicas {replicas}")).ok().await;
    web.patch("cluster web", json!({"paused": true})).await;
    scale(2).await;
    web.object(|it| is("Paused")(it) && condition(it, "Paused")["observedGeneration"] == it["metadata"]["generation"])
        .await;
    assert_eq!(web.plane(|_| true).await["spec"]["replicas"], 1);
    web.patch("cluster web", json!({"paused": false})).await;
    web.cluster(|it| it["status"]["controlPlane"]["upToDateReplicas"] == 2).await;
    scale(1).await;
    web.object(|it| it["status"]["replicas"] == 1 && is("Ready")(it)).await;
}

async fn the_secrets_follow_a_rotation(web: &Workload) {
    let (old, old_ca) = (web.inside().await, web.secret("web-ca", "tls.crt").await);
    web.hub.airfield("rotate --only clusterCA").arg(format!("{}/web", web.project)).ok().await;
    old.kubectl("get namespaces").fails().await;
    let published = eventually("a kubeconfig of the new CA", async || {
        let info = web.inside().await.get("configmap cluster-info -n kube-public").await?;
        let info: Value = serde_json::from_str(info["data"]["kubeconfig"].as_str().unwrap())?;
        let ca =
            BASE64_STANDARD.decode(info["clusters"][0]["cluster"]["certificate-authority-data"].as_str().unwrap())?;
        let (ca, ours) = (pem::parse_many(ca)?, pem::parse_many(web.secret("web-ca", "tls.crt").await)?);
        ensure!(ca.len() == 1 && ca == ours, "{} and {} certificates", ca.len(), ours.len());
        Ok(ca)
    });
    assert_ne!(published.await, pem::parse_many(old_ca).unwrap());
}

async fn the_cluster_follows_a_new_address(web: &Workload) {
    let old = web.cluster(|_| true).await["spec"]["controlPlaneEndpoint"].take();
    web.patch("airfieldcontrolplane web-plane", json!({"serviceType": "Shared"})).await;
    let is_new = |endpoint: &Value| endpoint.is_object() && *endpoint != old;
    let new =
        web.plane(|it| is_new(&it["status"]["controlPlaneEndpoint"])).await["status"]["controlPlaneEndpoint"].take();
    web.cluster(|it| it["spec"]["controlPlaneEndpoint"] == new).await;
    web.reason("Ready").await;
    eventually("a kubeconfig for the new address", async || web.inside().await.get("namespace default").await).await;
}
