//! The `pods` runtime, on a real kubelet.

mod egress;
mod gateway;
mod moves;
mod workers;

use airfield::multicluster::{Clusters, Mode, ProviderConfig};

use super::*;
use crate::harness::lab::{MEMBER, konnectivity};
use crate::harness::{Lab, binaries, go, unique};

async fn plane_in(lab: &Lab, project: &str) -> Plane {
    Plane::through_hub(lab, (MEMBER, lab), &unique(project), "a").await
}

/// The UIDs of the pods that are not terminating, by component.
async fn pods(lab: &Lab, namespace: &str) -> BTreeMap<String, Vec<String>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for pod in lab.get(&format!("pods -n {namespace}")).await.unwrap()["items"].as_array().unwrap() {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        if pod["metadata"]["deletionTimestamp"].is_null() {
            found
                .entry(text(&pod["metadata"]["labels"]["app.kubernetes.io/name"]))
                .or_default()
                .push(text(&pod["metadata"]["uid"]));
        }
    }
    found
}

#[tokio::test]
async fn as_pods_it_scales_survives_the_loss_of_etcds_pod_and_upgrades() {
    let (early_client, client) = (go("tests/go/steady").await, go("tests/go/steady").await);
    let lab = Lab::take().await;
    tokio::join!(lab.offer(OLD), lab.offer(NEW));
    let plane = plane_in(&lab, "pods").await;
    plane.apply(json!({"version": OLD})).await;
    let status = plane.ready().await;
    let (namespace, inside) = (plane.namespace().await, plane.inside().await);
    let kubectl = |words: &str| lab.kubectl(words).args(["-n", &namespace]);
    assert_eq!(status["version"], OLD);
    remember(&inside, "kept").await;
    a_pod_that_keeps_crashing_is_not_ready(&plane, &namespace).await;
    an_emptied_etcd_does_not_start(&lab, &plane, &namespace).await;
    recall(&inside, "kept").await;
    let first = pods(&lab, &namespace).await;

    lab.kubectl("scale --replicas 2").words(&plane.words()).ok().await;
    assert_eq!(plane.ready().await["readyReplicas"], 2);
    // The API server that was stopped for the lost data may still be ending.
    let selected = format!("pods -n {namespace} -l {}", status["selector"].as_str().unwrap());
    awaited(&lab, &selected, |list| list["items"].as_array().unwrap().len() == 2).await;
    assert!(pods(&lab, &namespace).await["kube-apiserver"].contains(&first["kube-apiserver"][0]));

    let (_, outage) = tokio::join!(kubectl("delete pod etcd-0").ok(), plane.until(|plane| !holds(plane, "Available")));
    assert_eq!(condition(&outage, "Available")["reason"], "DatastoreUnavailable");
    plane.ready().await;
    assert_ne!(pods(&lab, &namespace).await["etcd"], first["etcd"]);
    recall(&inside, "kept").await;

    kubectl("scale deployment kube-scheduler --replicas 0").ok().await;
    // The upgrade below would wait for ever on this.
    kubectl("rollout pause deployment kube-apiserver").ok().await;
    kubectl("delete service/kube-apiserver networkpolicy/etcd poddisruptionbudget/etcd").ok().await;
    awaited(&lab, &format!("deployment kube-scheduler -n {namespace}"), |it| it["spec"]["replicas"] == 2).await;
    for object in ["service kube-apiserver", "networkpolicies etcd", "poddisruptionbudget etcd"] {
        awaited(&lab, &format!("{object} -n {namespace}"), |_| true).await;
    }
    assert_eq!(plane.ready().await["endpoint"], status["endpoint"]);
    recall(&inside, "kept").await;

    let across_etcd = SteadyClient::start(early_client, &inside).await;
    plane.patch(json!({"version": NEW})).await;
    let midway = plane.until(|plane| plane["status"]["versions"][1]["version"] == NEW).await;
    assert!(midway["status"]["version"] == OLD && holds(&midway, "RollingOut") && !holds(&midway, "Ready"));
    // etcd has been replaced by now, which can fail a write but lose none. Replacing API servers must not.
    let steady = SteadyClient::start(client, &inside).await;
    across_etcd.failures().await;
    // Each pod gets a deadline of its own.
    plane.until(|plane| plane["status"]["upToDateReplicas"] == 2).await;
    plane.until(|plane| plane["status"]["replicas"] == 2).await;
    let upgraded = plane.ready().await;
    assert_eq!((&upgraded["version"], &upgraded["versions"]), (&json!(NEW), &json!([{"version": NEW, "replicas": 2}])));
    steady.finish().await;
    assert_eq!(inside.http().await.get("/version").await.json["gitVersion"], NEW);
    assert_ne!(pods(&lab, &namespace).await["operator"], first["operator"]);
    recall(&inside, "kept").await;
    plane.delete().await;
}

/// Sends a signal to the process of a control plane's pod. Its command line names the namespace.
fn signal(namespace: &str, name: &str, signal: Signal) {
    let (pid, _) = processes(Path::new(namespace)).into_iter().find(|(_, found)| found == name).unwrap();
    kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
}

async fn a_pod_that_keeps_crashing_is_not_ready(plane: &Plane, namespace: &str) {
    let message = |plane: &Value| condition(plane, "Ready")["message"].clone();
    for restarts in [1, 2] {
        signal(namespace, "etcd", Signal::KILL);
        awaited(&plane.member, &format!("pod etcd-0 -n {namespace}"), |pod| {
            pod["status"]["containerStatuses"][0]["restartCount"] == restarts && holds(pod, "Ready")
        })
        .await;
    }
    plane.until(|plane| message(plane) == "etcd was killed by SIGKILL; it keeps crashing").await;
}

/// The kubelet restarts etcd by itself, in the pod that once started the cluster.
async fn an_emptied_etcd_does_not_start(lab: &Lab, plane: &Plane, namespace: &str) {
    let claim = lab.get(&format!("pvc data-etcd-0 -n {namespace}")).await.unwrap();
    let volume = lab.get(&format!("pv {}", claim["spec"]["volumeName"].as_str().unwrap())).await.unwrap();
    let path = volume["spec"]["local"]["path"].as_str().unwrap().replace("/var/lib", "var-lib");
    let volume = lab.kubeconfig.with_file_name(path);

    signal(namespace, "operator", Signal::STOP);
    std::fs::rename(volume.join("etcd"), volume.join("lost")).unwrap();
    signal(namespace, "etcd", Signal::KILL);
    let pod = awaited(lab, &format!("pod etcd-0 -n {namespace}"), |pod| {
        let etcd = &pod["status"]["containerStatuses"][0];
        etcd["restartCount"].as_i64() > Some(2) && (etcd["ready"] == true || etcd["state"]["running"].is_null())
    })
    .await;
    signal(namespace, "operator", Signal::CONT);
    assert!(!holds(&pod, "Ready") && !volume.join("etcd/member/wal").exists(), "a new etcd has started");
    let lost = plane.until(|it| condition(it, "Ready")["reason"] == "DataLost" && it["status"]["replicas"] == 0).await;
    assert!(!holds(&lost, "Available"));

    std::fs::remove_dir_all(volume.join("etcd")).unwrap();
    std::fs::rename(volume.join("lost"), volume.join("etcd")).unwrap();
    // This spares the test the kubelet's back-off.
    lab.kubectl("delete pod etcd-0 -n").arg(namespace).ok().await;
    plane.ready().await;
}

#[tokio::test]
async fn pods_that_cannot_run_are_explained_and_three_etcd_members_are_retained() {
    let lab = Lab::take().await;
    lab.offer(NEW).await;
    let plane = plane_in(&lab, "explained").await;
    let mut release = lab.get(&format!("releases.core.airfield.dev {NEW}")).await.unwrap();
    (release["metadata"], release["spec"]["version"]) = (json!({"name": "explained"}), "v1.34.0".into());
    let good = release.clone();
    release["spec"]["images"]["operator"] = "lab.test/no-operator:1".into();
    lab.apply(&release).await;
    let spec = lean("v1.34.0", json!({"datastore": {"replicas": 3}, "deletionPolicy": "Retain"}));
    plane.apply(spec.clone()).await;
    assert_eq!(plane.reason("ImagePullFailed").await, "operator cannot pull the image lab.test/no-operator:1");

    release = good.clone();
    release["spec"]["images"]["etcd"] = "lab.test/no-etcd:1".into();
    lab.apply(&release).await;
    plane.until(|plane| condition(plane, "Ready")["message"] == "etcd cannot pull the image lab.test/no-etcd:1").await;

    plane.patch(json!({"apiServer": {"extraArgs": {"feature-gates": "NoSuchGate=true"}}})).await;
    lab.apply(&good).await;
    plane
        .until(|plane| condition(plane, "Ready")["message"].as_str().is_some_and(|it| it.contains("NoSuchGate")))
        .await;

    let namespace = plane.namespace().await;
    awaited(&lab, &format!("statefulset etcd -n {namespace}"), |set| set["status"]["readyReplicas"] == 3).await;
    lab.kubectl("cordon node-lab").ok().await;
    plane.patch(json!({"apiServer": null})).await;
    let unschedulable = plane.reason("Unschedulable").await;
    lab.kubectl("uncordon node-lab").ok().await;
    assert!(unschedulable.starts_with("kube-apiserver cannot be scheduled"), "{unschedulable}");
    plane.ready().await;
    let inside = plane.inside().await;
    remember(&inside, "kept").await;
    etcd_members_are_replaced_one_at_a_time(&lab, &namespace).await;

    plane.delete().await;
    assert_eq!(pods(&lab, &namespace).await, BTreeMap::new());
    plane.apply(spec).await;
    assert_eq!(plane.ready().await["namespace"], namespace);
    recall(&inside, "kept").await;
    plane.patch(json!({"deletionPolicy": "Delete"})).await;
    plane.delete().await;
    lab.kubectl("delete releases.core.airfield.dev explained").ok().await;
}

async fn etcd_members_are_replaced_one_at_a_time(lab: &Lab, namespace: &str) {
    lab.kubectl("annotate --overwrite pod etcd-0 etcd-2 airfield.dev/revision=old -n").arg(namespace).ok().await;
    awaited(lab, &format!("pods -l app.kubernetes.io/name=etcd -n {namespace}"), |pods| {
        let serves = |pod: &&Value| holds(pod, "Ready") && pod["metadata"]["deletionTimestamp"].is_null();
        let serving: Vec<_> = pods["items"].as_array().unwrap().iter().filter(serves).collect();
        assert!(serving.len() >= 2, "the quorum is lost");
        serving.iter().filter(|pod| pod["metadata"]["annotations"]["airfield.dev/revision"] != "old").count() == 3
    })
    .await;
}

#[tokio::test]
async fn a_members_settings_choose_the_mirror_the_nodes_and_a_load_balancer() {
    /// kube-proxy serves it from the node once the Service's status has it.
    const BALANCER: &str = "192.0.2.80";
    let lab = Lab::for_installing().await;
    lab.install().await;
    let settings = json!({"controlPlanes": {
        "imageRegistry": "mirror.test/k8s",
        "serviceType": "LoadBalancer",
        "storageClass": "lab",
        "nodeSelector": {"kubernetes.io/hostname": "node-lab"},
        "deniedNetworks": ["198.51.100.0/24"],
        "defaultArgs": {"apiServer": {"anonymous-auth": false}},
    }});
    let system = |words: &str| lab.kubectl("-n airfield-system").words(words);
    let pull_with = async |secrets: Value| {
        let patch = json!({"imagePullSecrets": secrets}).to_string();
        system("patch serviceaccount airfield-manager --type merge -p").arg(patch).ok().await
    };
    system("create secret docker-registry mirror --docker-server mirror.test --docker-username u --docker-password p")
        .ok()
        .await;
    pull_with(json!([{"name": "mirror"}])).await;
    lab.configure(settings).await;
    for (image, program) in [("etcd:3.6.14-0", "etcd"), ("kube-apiserver:v1.34.2", "kube-apiserver")] {
        lab.image(&format!("mirror.test/k8s/{image}"), &[binaries(NEW).join(program)]).await;
    }
    lab.image("mirror.test/k8s/kas-network-proxy/proxy-server:v0.37.0", &[konnectivity("server")]).await;
    awaited(&lab, "pods -n airfield-system -l app.kubernetes.io/name=airfield-manager", |pods| {
        pods["items"].as_array().unwrap().iter().all(|pod| pod["spec"]["imagePullSecrets"].is_array())
    })
    .await;

    let plane = Plane::through_hub(&lab, (MEMBER, &lab), &unique("balanced"), "default").await;
    let own = json!({"spec": {"controlPlane": lean("v1.34.2", json!({}))}}).to_string();
    lab.kubectl("patch project --type merge").args([&plane.project, "-p", &own]).ok().await;
    plane.reason("WaitingForAddress").await;
    let namespace = plane.namespace().await;
    let assigned = json!({"status": {"loadBalancer": {"ingress": [{"ip": BALANCER}]}}}).to_string();
    let assign = lab.kubectl("patch service kube-apiserver --subresource status --type merge");
    assign.args(["-n", &namespace, "-p", &assigned]).ok().await;
    let endpoint = format!("https://{BALANCER}:6443");
    let status = plane.ready().await;
    assert_eq!(
        (&status["endpoint"], &status["tunnelEndpoint"]),
        (&json!(endpoint), &json!(format!("https://{BALANCER}:8132")))
    );
    tokio::net::TcpStream::connect((BALANCER, 8132)).await.unwrap();
    let inside = plane.inside().await;
    assert!(inside.kubeconfig_text().contains(&endpoint));
    remember(&inside, "balanced").await;
    let addresses = "get endpoints,endpointslices -o jsonpath={..ip}|{..endpoints[*].addresses[*]}|{..port}";
    assert_eq!(inside.kubectl(addresses).ok().await, format!("{BALANCER}|{BALANCER}|6443 6443"));

    let get = async |words: &str| lab.get(&format!("{words} -n {namespace}")).await.unwrap()["spec"].take();
    let etcd = get("pod etcd-0").await;
    assert_eq!(etcd["containers"][0]["image"], "mirror.test/k8s/etcd:3.6.14-0");
    assert_eq!(etcd["imagePullSecrets"], json!([{"name": "pull-mirror"}]));
    assert_eq!(etcd["nodeSelector"], json!({"kubernetes.io/hostname": "node-lab"}));
    lab.get(&format!("secret pull-mirror -n {namespace}")).await.unwrap();
    assert!(get("networkpolicy kube-apiserver-egress").await.to_string().contains("198.51.100.0/24"));

    // An operator on the member goes to the Service, not through the load balancer.
    let internal = ProviderConfig::projects(Mode::Internal, None);
    let clusters = Clusters::discover(vec![internal.build(&lab.config().await, "default").unwrap()]);
    let connection = eventually("the project to be engaged", async || {
        let cluster = clusters.subscribe().borrow().get(&plane.project).cloned();
        Ok(anyhow::Context::context(cluster, "not found")?.connection().map_err(Clone::clone)?.clone())
    })
    .await;
    assert_eq!(connection.config().cluster_url.host(), get("service kube-apiserver").await["clusterIP"].as_str());
    connection.client().apiserver_version().await.unwrap();

    lab.kubectl("delete project --timeout 5m").arg(&plane.project).ok().await;
    pull_with(Value::Null).await;
    lab.configure(json!({})).await;
}
