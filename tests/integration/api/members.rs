//! Members come and go with their Secrets.

use rustix::process::Signal;
use serde_json::json;

use super::objects::*;
use crate::harness::{Fleet, eventually, free_port, unique};

#[tokio::test]
async fn a_member_says_what_is_wrong_with_it() {
    let fleet = Fleet::exclusive().await;
    let hub = fleet.hub.http().await;
    let home = new_project(&hub, 2).await;
    new_plane(&hub, &home, "one", json!({})).await;
    let stored = async |resource| each(&fleet.member(2).get(resource).await.unwrap()["items"]).len();
    let counts = json!([stored("localprojects").await, stored("localcontrolplanes -A").await]);
    let counted = |member: &serde_json::Value| json!([member["status"]["projects"], member["status"]["controlPlanes"]]);
    let healthy = until(&hub, &format!("{MEMBERS}/member-2"), |member| counted(member) == counts).await;
    assert_eq!(healthy["spec"]["source"], "Secret airfield-system/member-2");
    assert_eq!(healthy["status"]["version"], fleet.member(2).http().await.get("/version").await.ok()["gitVersion"]);
    assert!(is_ready(&healthy) && healthy["status"]["lastContactTime"].is_string());

    let powerless = fleet.hub.as_service_account("default", "default").await;
    for (kubeconfig, reason) in [
        ("clusters: [".to_owned(), "BadKubeconfig"),
        (redirected(&fleet.hub, free_port()), "Unreachable"),
        (powerless.kubeconfig_text(), "Forbidden"),
        (fleet.hub.kubeconfig_text(), "CRDsMissing"),
    ] {
        register(&hub, "troubled", &kubeconfig).await;
        let ready = condition(&until_member(&hub, "troubled", Some(reason)).await, "Ready");
        assert!(ready["status"] == "False" && ready["message"] != "", "{ready}");
    }
    let table = fleet.hub.kubectl("get members").ok().await;
    assert!(table.lines().any(|row| row.starts_with("troubled") && row.contains("CRDsMissing")), "{table}");
    hub.delete(&format!("{SECRETS}/troubled")).await.ok();
    until_gone(&hub, &format!("{MEMBERS}/troubled")).await;
}

#[tokio::test]
async fn a_cluster_found_twice_is_one_member() {
    let fleet = Fleet::exclusive().await;
    let hub = fleet.hub.http().await;
    let home = new_project(&hub, 1).await;
    let before = new_plane(&hub, &home, "one", json!({})).await;

    register(&hub, "again", &fleet.member(1).kubeconfig_text()).await;
    let sources = json!(["Secret airfield-system/again"]);
    until(&hub, &format!("{MEMBERS}/member-1"), |member| member["spec"]["otherSources"] == sources).await;
    assert_eq!(names(&hub.get(MEMBERS).await.ok()), ["member-1", "member-2"]);
    let copies = hub.get(&format!("{ALL_PLANES}?labelSelector=home={home}")).await.ok();
    assert_eq!(copies["items"], json!([before]));

    register(&hub, "again", "clusters: [").await;
    eventually("the second source to break", async || {
        anyhow::ensure!(
            fleet.log("server").lines().any(|line| line.contains("again") && line.contains("BadKubeconfig"))
        );
        Ok(())
    })
    .await;
    hub.delete(&format!("{SECRETS}/member-1")).await.ok();
    let stale = until(&hub, &format!("{PROJECTS}/{home}"), |it| !annotation(it, "stale-since").is_empty()).await;
    assert_eq!(stale["metadata"]["labels"][MEMBER_LABEL], "again");
    hub.delete(&format!("{SECRETS}/again")).await.ok();
    until_gone(&hub, &format!("{MEMBERS}/again")).await;
}

#[tokio::test]
async fn a_member_whose_manager_does_not_run_says_so_and_takes_no_project() {
    let fleet = Fleet::exclusive().await;
    let hub = fleet.hub.http().await;
    let home = new_project(&hub, 2).await;
    new_plane(&hub, &home, "one", json!({})).await;
    let create = async |spec| hub.post(&format!("{PROJECTS}?dryRun=All"), &project(&unique("new"), spec)).await;
    let takes_none = async |reason: &str| {
        assert!(!is_ready(&until_member(&hub, "member-2", Some(reason)).await));
        let row = fleet.hub.kubectl("get member member-2 --no-headers").ok().await;
        assert_eq!(row.split_whitespace().take(3).collect::<Vec<_>>(), ["member-2", "False", reason]);
        assert!(create(json!({"member": "member-2"})).await.refused(503).contains(reason));
        assert_eq!(create(json!({})).await.ok()["spec"]["member"], "member-1");

        let path = format!("{}/one", planes(&home));
        hub.merge(&path, labels(json!({"written": unique("at")}))).await.ok();
        assert_eq!(hub.get(&path).await.header("warning"), "");
    };

    fleet.signal("manager-2", Signal::STOP);
    takes_none("ManagerNotRunning").await;
    // A new server does not need to wait for a renewal that never comes.
    fleet.restart("server").await;
    until_member(&hub, "member-1", None).await;
    let seen = until(&hub, &format!("{MEMBERS}/member-2"), |it| condition(it, "Ready")["reason"] != "Connecting").await;
    assert_eq!(condition(&seen, "Ready")["reason"], "ManagerNotRunning");
    fleet.signal("manager-2", Signal::CONT);
    until_member(&hub, "member-2", None).await;

    let member = fleet.member(2).http().await;
    let lease = "/apis/coordination.k8s.io/v1/namespaces/airfield-system/leases/airfield-manager";
    for _ in 0..3 {
        fleet.signal("manager-2", Signal::KILL);
        let taken = member.get(lease).await.ok()["spec"]["leaseTransitions"].take();
        fleet.start("manager-2").await;
        until(&member, lease, |lease| lease["spec"]["leaseTransitions"] != taken).await;
    }
    takes_none("ManagerCrashLooping").await;

    fleet.stop("manager-2").await;
    until_member(&hub, "member-2", Some("ManagerNotRunning")).await;
    // As right after an installation.
    tokio::join!(create(json!({"member": "member-2"})), fleet.start("manager-2")).0.ok();
}
