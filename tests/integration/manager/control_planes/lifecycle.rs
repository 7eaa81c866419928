use super::*;
use crate::harness::{Fleet, repository, unique};

#[tokio::test]
async fn the_sample_gives_a_working_control_plane_that_scales_pauses_and_goes() {
    let (fleet, project) = (Fleet::shared().await, unique("sample"));
    let member = fleet.member(1);
    let plane = Plane::through_hub(&fleet.hub, ("member-1", &member), &project, "staging").await;
    let sample = std::fs::read_to_string(repository("deploy/samples/controlplane.yaml")).unwrap();
    fleet.hub.apply(sample.replace("namespace: shop", &format!("namespace: {project}"))).await;
    fleet.hub.kubectl("wait --for=condition=Ready --timeout=180s").words(&plane.words()).ok().await;
    let ready = plane.until(|_| true).await;
    let status = &ready["status"];
    for count in ["replicas", "readyReplicas", "availableReplicas", "upToDateReplicas", "updatedReplicas"] {
        assert_eq!(status[count], 1, "{count}");
    }
    assert_eq!((&status["version"], &status["unavailableReplicas"]), (&json!(NEW), &json!(0)));
    assert_eq!(status["initialization"], json!({"controlPlaneInitialized": true}));

    let secret = member.get(&format!("secret staging-kubeconfig -n {project}")).await.unwrap();
    assert_eq!(secret["type"], "cluster.x-k8s.io/secret");
    assert_eq!(secret["metadata"]["labels"]["cluster.x-k8s.io/cluster-name"], "staging");
    let inside = plane.inside().await;
    remember(&inside, "first").await;
    let proxy = format!("/apis/fleet.airfield.dev/v1alpha1/namespaces/{project}/controlplanes/staging/proxy");
    let (labels, containers) = (json!({"app": "web"}), json!([{"name": "web", "image": "web"}]));
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
    let deployment =
        json!({"metadata": {"name": "web"}, "spec": {"selector": {"matchLabels": labels}, "template": template}});
    let path = format!("{proxy}/apis/apps/v1/namespaces/default/deployments");
    let created = fleet.hub.http().await.send("POST", &path, Some(&deployment)).await;
    assert_eq!(created.code, 201, "{}", created.text);
    awaited(&inside, "replicasets", |list| list["items"][0]["metadata"]["ownerReferences"][0]["name"] == "web").await;
    awaited(&inside, "pods", |list| condition(&list["items"][0], "PodScheduled")["reason"] == "Unschedulable").await;

    let namespace = plane.namespace().await;
    let operator = member.as_service_account(&namespace, "operator").await;
    for (question, answer) in [
        (format!("patch localcontrolplanes/staging --subresource status -n {project}"), true),
        (format!("patch localcontrolplanes/staging -n {project}"), false),
        (format!("get localcontrolplanes/other -n {project}"), false),
        (format!("get secrets -n {project}"), false),
    ] {
        assert_eq!(operator.kubectl("auth can-i").words(&question).run().await.is_ok(), answer, "{question}");
    }
    assert_eq!(plane.until(|_| true).await, ready, "nothing changed, so nothing may be written");

    let folder = fleet.state_dir(1).join(&namespace);
    member.kubectl(&format!("delete secret staging-kubeconfig -n {project}")).ok().await;
    let scale = |replicas: &str| fleet.hub.kubectl("scale --replicas").arg(replicas).words(&plane.words()).ok();
    scale("0").await;
    plane.reason("ScaledToZero").await;
    assert_eq!(plane.inside().await.kubeconfig_text(), inside.kubeconfig_text());
    assert_eq!(names(&processes(&folder)), ["forwarder", "operator"]);
    let database = std::fs::read(folder.join("data/etcd-0/etcd/member/snap/db")).unwrap();
    let stored = String::from_utf8_lossy(&database);
    assert!(stored.contains("/registry/secrets/default/first") && !stored.contains("remember first"));

    plane.patch(json!({"paused": true, "replicas": 1})).await;
    let paused = plane.until(|plane| holds(plane, "Paused")).await;
    assert_eq!((&paused["status"]["replicas"], &condition(&paused, "Ready")["reason"]), (&json!(0), &json!("Paused")));
    assert_eq!(names(&processes(&folder)), ["forwarder", "operator"]);
    plane.patch(json!({"paused": false})).await;
    assert_eq!(plane.ready().await["endpoint"], status["endpoint"]);
    recall(&inside, "first").await;

    plane.patch(json!({"paused": true})).await;
    plane.delete().await;
    assert!(processes(&folder).is_empty() && !folder.exists());
    assert_eq!(member.kubectl("get --ignore-not-found namespace").arg(&namespace).ok().await, "");
    let left = member.kubectl("get secrets,roles,rolebindings -o name -n").arg(&project).ok().await;
    assert!(!left.contains("staging") && !left.contains(&namespace), "{left}");
}

#[tokio::test]
async fn one_that_is_born_paused_costs_one_write_and_keeps_a_status_written_by_hand() {
    let (fleet, project) = (Fleet::shared().await, unique("unborn"));
    let member = fleet.member(2);
    create_project(&member, &project).await;
    let (first, second) = (Plane::local(&member, &project, "first"), Plane::local(&member, &project, "second"));
    first.apply(json!({"version": NEW, "paused": true})).await;
    awaited(&member, &first.words(), |plane| holds(plane, "Paused")).await;
    let by_hand = json!({"status": {"replicas": 7, "conditions": [{"type": "Ready", "status": "True"}]}}).to_string();
    let patch = member.kubectl("patch --subresource status --type merge -o json").words(&first.words());
    let written = patch.args(["-p", &by_hand]).json().await;

    // The manager sees changes in order.
    second.apply(json!({"version": NEW, "paused": true})).await;
    awaited(&member, &second.words(), |plane| holds(plane, "Paused")).await;
    assert_eq!(member.get(&first.words()).await.unwrap(), written);
    assert_eq!(written["metadata"]["finalizers"], Value::Null);
    let owned =
        format!("namespaces -l airfield.dev/control-plane-uid={}", written["metadata"]["uid"].as_str().unwrap());
    assert_eq!(member.get(&owned).await.unwrap()["items"], json!([]));
}

#[tokio::test]
async fn a_bad_spec_is_refused_with_its_field() {
    let (fleet, project) = (Fleet::shared().await, unique("refused"));
    create_project(&fleet.member(2), &project).await;
    let plane = Plane::local(&fleet.member(2), &project, "a");
    plane.apply(json!({"version": NEW, "paused": true})).await;
    let external = json!({"endpoints": ["https://127.0.0.1:1"], "secretName": "etcd"});
    for (change, field) in [
        (json!({"version": "1.34"}), "spec.version"),
        (json!({"version": "1.33.4"}), "spec.version"),
        (json!({"replicas": -1}), "spec.replicas"),
        (json!({"network": {"podCIDR": "10.244.0.0"}}), "spec.network.podCIDR"),
        (json!({"network": {"serviceCIDR": "10.0.0.0/16"}}), "spec.network.serviceCIDR"),
        (json!({"datastore": {"replicas": 3}}), "spec.datastore.replicas"),
        (json!({"datastore": {"external": external}}), "spec.datastore.external"),
        (json!({"pki": {"clusterCA": "mine"}}), "spec.pki"),
        (json!({"apiServer": {"extraSANs": ["a b"]}}), "spec.apiServer.extraSANs"),
        (json!({"apiServer": {"extraArgs": {"event-ttl": {"a": "b"}}}}), "spec.apiServer.extraArgs.event-ttl"),
        (json!({"apiServer": {"extraArgs": {"event-ttl": []}}}), "spec.apiServer.extraArgs.event-ttl"),
        (json!({"apiServer": {"extraArgs": {"event-ttl": [1]}}}), "spec.apiServer.extraArgs.event-ttl"),
        (json!({"backup": {"every": "0h9s"}}), "at least 10s"),
        (json!({"backup": {"every": "daily"}}), "such as 1d, 1h30m"),
    ] {
        let refusal = plane.patching(change).fails().await;
        assert!(refusal.contains(field) && !refusal.contains("should match"), "{refusal}");
    }
    plane.patch(json!({"backup": {"every": "1h30m"}})).await;
}

#[tokio::test]
async fn a_tenant_is_told_the_versions_on_offer() {
    let (fleet, project) = (Fleet::shared().await, unique("offers"));
    let plane = Plane::through_hub(&fleet.hub, ("member-2", &fleet.member(2)), &project, "a").await;
    let offers = |it: &Value| it["status"]["offeredVersions"].as_array().is_some_and(|all| all.contains(&json!(NEW)));
    awaited(&fleet.hub, &format!("project {project}"), offers).await;
    let own = json!({"controlPlane": {"version": 1.34}});
    let other =
        json!({"apiVersion": plane.kind.0, "kind": "Project", "metadata": {"name": unique("minor")}, "spec": own});
    for manifest in [plane.manifest(json!({"version": "v1.34"})), other] {
        let refusal = fleet.hub.kubectl("create -f -").stdin(manifest).fails().await;
        assert!(refusal.contains("must be a full version") && refusal.contains("v1.33.4, v1.34.3"), "{refusal}");
    }
}

#[tokio::test]
async fn a_project_gets_its_own_control_plane_and_lost_keys_or_data_are_reported() {
    let (fleet, name) = (Fleet::shared().await, unique("own"));
    let member = fleet.member(2);
    let mut project = crate::manager::project(&name);
    let own = |reason: &'static str| move |it: &Value| condition(it, "ControlPlaneReady")["reason"] == reason;
    project["spec"] = json!({"controlPlane": lean("v1.2.3", json!({}))});
    member.apply(&project).await;
    let seen = awaited(&member, &format!("localproject {name}"), own("VersionUnavailable")).await;
    let message = condition(&seen, "ControlPlaneReady")["message"].as_str().unwrap();
    assert!(message.contains("v1.33.4, v1.34.3"), "{message}");
    let info = member.get("configmap airfield-member-info -n airfield-system").await.unwrap();
    assert!(info["data"]["versions"].as_str().unwrap().contains("v1.33.4,v1.34.3"));

    project["spec"]["controlPlane"]["version"] = NEW.into();
    member.apply(&project).await;
    awaited(&member, &format!("localproject {name}"), own("Ready")).await;
    let plane = Plane::local(&member, &name, "default");
    let (namespace, inside) = (plane.namespace().await, plane.inside().await);
    let folder = fleet.state_dir(2).join(&namespace);
    let before = processes(&folder);
    assert_eq!(names(&before), ["etcd", "forwarder", "kube-apiserver", "operator"]);

    let mut keys = member.get(&format!("secret pki -n {namespace}")).await.unwrap();
    member.kubectl("delete secret pki -n").arg(&namespace).ok().await;
    plane.reason("PKILost").await;
    assert!(member.get(&format!("secret pki -n {namespace}")).await.is_err());
    remember(&inside, "still-serving").await;
    keys["metadata"] = json!({"name": "pki", "namespace": namespace});
    member.apply(keys).await;
    plane.ready().await;
    assert_eq!(processes(&folder), before);
    let warnings = format!("events -n {name} --field-selector type=Warning,reason=PKILost");
    awaited(&member, &warnings, |list| list["items"][0]["involvedObject"]["name"] == "default").await;

    std::fs::rename(folder.join("data/etcd-0"), folder.join("data/lost")).unwrap();
    assert!(kill(&folder, "etcd"));
    let lost = plane.until(|plane| condition(plane, "Ready")["reason"] == "DataLost").await;
    assert_eq!(condition(&lost, "Available")["status"], "False");
    runs(&folder, &["forwarder", "operator"]).await;
    assert!(!folder.join("data/etcd-0/etcd").exists(), "no new etcd has started");
    std::fs::rename(folder.join("data/lost"), folder.join("data/etcd-0")).unwrap();
    plane.ready().await;
    recall(&inside, "still-serving").await;

    member.kubectl("delete --wait=false localproject").arg(&name).ok().await;
    gone(&member, &format!("namespace {namespace}")).await;
    assert!(processes(&folder).is_empty());
}
