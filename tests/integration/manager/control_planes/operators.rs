//! Operators follow the manager's build.

use std::fs;

use super::*;
use crate::harness::{Cmd, Http, free_port, repository};

/// The built binary at another path, which a manager takes for another build.
fn other_build() -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("other-build/airfield");
    let _ = fs::remove_file(&path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::hard_link(env!("CARGO_BIN_EXE_airfield"), &path).unwrap();
    path
}

pub fn pid_of(folder: &Path, name: &str) -> Option<i32> {
    processes(folder).into_iter().find(|(_, found)| found == name).map(|(pid, _)| pid)
}

pub fn components(folder: &Path) -> BTreeMap<i32, String> {
    processes(folder).into_iter().filter(|(_, name)| name != "operator").collect()
}

pub async fn stored(member: &Cluster, namespace: &str, name: &str) -> anyhow::Result<Value> {
    let config_map = member.get(&format!("configmap {name} -n {namespace}")).await?;
    Ok(serde_json::from_str(config_map["data"]["json"].as_str().unwrap())?)
}

/// Reports, in the name of the running operator, that it knows of no field `apiServer.extraSANs`.
pub async fn forget_extra_sans(member: &Cluster, folder: &Path, mut capabilities: Value) {
    capabilities["specFields"].as_array_mut().unwrap().retain(|field| field != "apiServer.extraSANs");
    capabilities["revision"] = fs::read_to_string(folder.join("operator/revision")).unwrap().into();
    let (namespace, labels) =
        (folder.file_name().unwrap().to_str(), json!({"app.kubernetes.io/managed-by": "airfield"}));
    let metadata = json!({"name": "capabilities", "namespace": namespace, "labels": labels});
    let data = json!({"json": capabilities.to_string()});
    let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
    member.kubectl("apply --server-side --force-conflicts -f -").stdin(config_map).ok().await;
}

pub fn release(version: &str, operator: &Path) -> Value {
    let spec = json!({"version": version, "binaries": {"operator": operator}});
    json!({"apiVersion": API_VERSION, "kind": "Release", "metadata": {"name": version}, "spec": spec})
}

#[tokio::test]
async fn a_new_build_replaces_the_operator_and_restarts_nothing_until_it_is_asked_to() {
    let mut own = OwnMember::new(json!({})).await;
    let (plane, program) = (own.plane("a"), other_build());
    plane.apply(lean(NEW, json!({}))).await;
    plane.until(|it| holds(it, "Ready") && condition(it, "RollingOut")["reason"] == "NotRollingOut").await;
    let namespace = plane.namespace().await;
    let (folder, member) = (own.state_dir().join(&namespace), &plane.member);
    let before = components(&folder);

    // The operator that is being replaced may see the handover first. It must leave that to its successor.
    own.manager.process.signal(Signal::KILL);
    own.manager.process.wait().await;
    let mut assignment = stored(member, &namespace, "assignment").await.unwrap();
    let rewrite = async |assignment: &Value| {
        let patch = json!({"data": {"json": assignment.to_string()}}).to_string();
        member.kubectl(&format!("patch configmap assignment -n {namespace} -p")).arg(patch).ok().await;
    };
    let original = assignment.clone();
    assignment["programs"]["operatorBuild"] = "next".into();
    assignment["handover"] = json!({"started": "2026-01-01T00:00:00Z"});
    assignment["objection"] = json!([1, {"reason": "UpgradeWaiting", "message": "seen"}]);
    rewrite(&assignment).await;
    plane.reason("UpgradeWaiting").await;
    assert_eq!(stored(member, &namespace, "record").await.unwrap()["pendingRollout"], Value::Null);
    rewrite(&original).await;
    plane.ready().await;

    // As if the earlier build had rendered the API server differently.
    assert!(kill(&folder, "operator"));
    runs(&folder, &names(&before)).await;
    for file in fs::read_dir(folder.join("instances")).unwrap().flatten().map(|entry| entry.path()) {
        let launch = fs::read(&file).ok().and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
        if let Some(mut launch) = launch.filter(|it| it["name"].as_str().is_some_and(|it| it.contains("apiserver"))) {
            launch["revision"] = "earlier".into();
            fs::write(&file, launch.to_string()).unwrap();
        }
    }
    own.manager = own.member.manager_from(Cmd::new(&program), &own.flags).await;
    let waiting =
        plane.until(|it| holds(it, "Ready") && condition(it, "RollingOut")["reason"] == "RolloutPending").await;
    assert!(condition(&waiting, "RollingOut")["message"].as_str().unwrap().contains("changes for kube-apiserver."));
    assert_eq!(fs::read_link(format!("/proc/{}/exe", pid_of(&folder, "operator").unwrap())).unwrap(), program);
    assert_eq!(components(&folder), before);

    member.kubectl("annotate").words(&plane.words()).arg("airfield.dev/rollout-request=1").ok().await;
    plane.until(|it| condition(it, "RollingOut")["reason"] == "NotRollingOut").await;
    runs(&folder, &["etcd", "forwarder", "kube-apiserver", "operator"]).await;
    let kept: BTreeMap<_, _> = components(&folder).into_iter().filter(|(pid, _)| before.contains_key(pid)).collect();
    assert_eq!(names(&kept), ["etcd", "forwarder"]);

    // The operator would ignore a field, and cannot say otherwise while it is frozen.
    let needs_a_newer_operator = async |name: &str| {
        let operator = pid_of(&folder, "operator").unwrap();
        kill_process(Pid::from_raw(operator).unwrap(), Signal::STOP).unwrap();
        forget_extra_sans(member, &folder, stored(member, &namespace, "capabilities").await.unwrap()).await;
        plane.patch(json!({"apiServer": {"extraSANs": [name]}})).await;
        operator
    };
    // It is replaced at once with the one that a Release pins. That one has to stay.
    member.apply(release(NEW, &program)).await;
    let replaced = needs_a_newer_operator("one.example.test").await;
    plane.ready().await;
    assert_ne!(pid_of(&folder, "operator"), Some(replaced));
    let operator = Pid::from_raw(needs_a_newer_operator("two.example.test").await).unwrap();
    eventually("the manager to object", async || {
        let objection = stored(member, &namespace, "assignment").await?["objection"].to_string();
        ensure!(objection.contains("OperatorTooOld") && objection.contains("spec.apiServer.extraSANs"), objection);
        Ok(())
    })
    .await;
    kill_process(operator, Signal::CONT).unwrap();
}

#[tokio::test]
async fn a_manager_waits_for_crds_as_new_as_itself() {
    let member = Member::new().await;
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/newestVersion";
    let older = member.cluster.kubectl("patch crd localcontrolplanes.core.airfield.dev --type json -p");
    older.arg(json!([{"op": "remove", "path": field}]).to_string()).ok().await;
    eventually("the older schema", async || {
        ensure!(member.cluster.kubectl("explain localcontrolplane.status.newestVersion").run().await.is_err());
        Ok(())
    })
    .await;
    let port = free_port();
    let manager = member.credential.airfield(&format!("manager --listen 127.0.0.1:{port}")).spawn();
    manager.logged("LocalControlPlane.status.newestVersion").await;
    assert_eq!(Http::plain(port).get("/readyz").await.code, 503);
    member.cluster.kubectl("apply --server-side --force-conflicts -f").arg(repository("deploy/crds")).ok().await;
    create_project(&member.cluster, "shop").await;
}
