//! Control planes that sleep, as processes.

use super::*;
use crate::harness::{Fleet, scratch_dir};

struct Sleeper {
    plane: Plane,
    folder: PathBuf,
}

impl Sleeper {
    async fn new(fleet: &Fleet, project: &str, mut spec: Value) -> Self {
        let plane = Plane::through_hub(&fleet.hub, ("member-1", &fleet.member(1)), project, "a").await;
        spec["sleep"] = json!({"after": "10s"});
        plane.apply(spec).await;
        plane.ready().await;
        Self { folder: fleet.state_dir(1).join(plane.namespace().await), plane }
    }

    fn starts(&self) -> usize {
        std::fs::read_to_string(self.folder.join("logs/operator.log")).unwrap().matches("\"operating\"").count()
    }

    /// Waits until it sleeps after its operator has started so often, and returns it.
    async fn asleep_after(&self, starts: usize) -> Value {
        let is_asleep = |it: &Value| holds(it, "Sleeping") && condition(it, "Ready")["reason"] == "Sleeping";
        let plane =
            self.plane.until(|it| self.starts() >= starts && is_asleep(it) && processes(&self.folder).is_empty()).await;
        assert_eq!(self.starts(), starts);
        plane
    }
}

fn config(name: &str, mut spec: Value) -> Value {
    let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
    json_patch::merge(
        &mut spec,
        &json!({"selector": {"matchLabels": {"sleeps": "yes"}}, "manifests": [{"inline": manifest.to_string()}]}),
    );
    let metadata = json!({"name": name, "namespace": "shop"});
    json!({"apiVersion": "fleet.airfield.dev/v1alpha1", "kind": "BootstrapConfig", "metadata": metadata, "spec": spec})
}

#[tokio::test]
async fn it_sleeps_with_a_backup_and_wakes_once_for_each_cause() {
    let fleet = Fleet::private(1).await;
    let (url, key) = (
        format!("url=file://{}", scratch_dir("backups").display()),
        format!("key={}", BASE64_STANDARD.encode([7; 32])),
    );
    let target = fleet.member(1).kubectl("create secret generic airfield-backup -n airfield-system");
    target.args(["--from-literal", &url, "--from-literal", &key]).ok().await;
    let it = Sleeper::new(&fleet, "shop", lean(OLD, json!({"backup": {"every": "10s"}}))).await;
    let (plane, inside) = (&it.plane, it.plane.inside().await);
    // An open connection is a client, however quiet.
    let mut watch = inside.kubectl("get --raw /api/v1/namespaces?watch=true").spawn();
    watch.line().await;
    fleet.hub.kubectl("label").words(&plane.words()).arg("sleeps=yes").ok().await;
    fleet.hub.apply(config("kept", json!({"runPolicy": "Continuous", "deletionPolicy": "Delete"}))).await;
    remember(&inside, "kept").await;
    let awake = plane
        .until(|it| holds(it, "Bootstrapped") && it["status"]["backups"].as_array().is_some_and(|all| all.len() > 2))
        .await;
    assert!(!holds(&awake, "Sleeping") && watch.exited().is_none());
    plane.patch(json!({"backup": {"every": "1h"}})).await;
    drop(watch);

    let asleep = it.asleep_after(1).await;
    assert!(holds(&asleep, "Ready") && holds(&asleep, "Available") && holds(&asleep, "Bootstrapped"));
    assert_eq!(
        (&asleep["status"]["backups"][0]["reason"], &asleep["status"]["replicas"]),
        (&json!("Sleep"), &json!(0))
    );
    fleet.restart("manager-1").await;
    fleet.stop("gateway-1").await;
    assert!(holds(&plane.until(|it| condition(it, "Available")["reason"] == "EndpointUnreachable").await, "Sleeping"));
    fleet.start("gateway-1").await;
    it.asleep_after(1).await;

    // Waking takes longer than client-go gives a handshake.
    fleet.stop("manager-1").await;
    let mut slow = inside.kubectl("get namespaces -v 4").spawn();
    slow.logged("Got a Retry-After response").await;
    fleet.start("manager-1").await;
    let http = inside.http().await;
    let answers =
        futures::future::join_all((0..100).map(|_| http.get("/api/v1/namespaces/default/secrets/kept"))).await;
    assert!(answers.iter().all(|answer| answer.code == 200));
    slow.line_with("kube-system").await;
    drop((http, answers, slow));
    it.asleep_after(2).await;

    let mut waiting = config("waiting", json!({"dependsOn": ["broken"]}));
    fleet.hub.apply(&waiting).await;
    (waiting["metadata"]["name"], waiting["spec"]) = (
        json!("broken"),
        json!({"selector": {"matchLabels": {"sleeps": "yes"}}, "manifests": [{"inline": "kind: Nothing"}]}),
    );
    fleet.hub.apply(waiting).await;
    let failed = it.asleep_after(3).await;
    assert_eq!(condition(&failed, "Bootstrapped")["reason"], "InvalidManifest");

    plane.patch(json!({"version": NEW})).await;
    plane.until(|it| it["status"]["completedVersion"] == NEW).await;
    // The operator of each version.
    assert_eq!(it.asleep_after(5).await["status"]["version"], NEW);
    fleet.hub.kubectl("delete bootstrapconfig kept -n shop --timeout 2m").ok().await;
    assert!(inside.kubectl("get configmap kept").fails().await.contains("NotFound"));

    it.asleep_after(6).await;
    plane.patch(json!({"paused": true})).await;
    let paused = plane.until(|it| condition(it, "Available")["reason"] == "Paused").await;
    assert!(holds(&paused, "Sleeping") && holds(&paused, "Paused") && !holds(&paused, "Ready"));
    plane.patch(json!({"paused": false})).await;
    assert!(!holds(&it.asleep_after(7).await, "Paused"));
    plane.patch(json!({"deletionPolicy": "Retain"})).await;
    plane.delete().await;
    gone(&plane.member, &format!("configmap airfield-route -n {}", it.folder.file_name().unwrap().display())).await;
    plane.apply(lean(NEW, json!({}))).await;
    plane.ready().await;
    recall(&inside, "kept").await;
}

#[tokio::test]
async fn wake_ups_take_turns_and_certificates_are_renewed_meanwhile() {
    let fleet = Fleet::private(1).await;
    fleet.configure("manager-1", "controlPlanes: {maxConcurrentWakeUps: 1, certificateLifetime: 2m}").await;
    let (one, two) = tokio::join!(
        Sleeper::new(&fleet, "one", lean(NEW, json!({}))),
        Sleeper::new(&fleet, "two", lean(NEW, json!({})))
    );
    let refusal = one.plane.patching(json!({"serviceType": "NodePort"})).fails().await;
    assert!(refusal.contains("only a control plane with serviceType Shared can sleep"), "{refusal}");
    let (before, _) = tokio::join!(one.asleep_after(1), two.asleep_after(1));

    let mut changes = fleet.hub.kubectl("get controlplanes -A --watch -o").arg(r#"jsonpath={..message}{"\n"}"#).spawn();
    changes.line().await;
    let hub = fleet.hub.http().await;
    let path =
        |project| format!("/apis/fleet.airfield.dev/v1alpha1/namespaces/{project}/controlplanes/a/proxy/version");
    let paths = ["one", "two"].map(path);
    let answers = tokio::join!(hub.get(&paths[0]), hub.get(&paths[1]));
    assert_eq!((answers.0.code, answers.1.code), (200, 200));
    changes.line_with("this member wakes at most 1 at once").await;

    let expiry = |plane: &Value| plane["status"]["certificatesExpireAt"].as_str().map(str::to_owned);
    one.plane.until(|it| expiry(it) > expiry(&before) && holds(it, "Sleeping")).await;
}
