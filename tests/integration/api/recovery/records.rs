//! Suspensions and cordons outlive the hub objects that asked for them.

use super::*;

const SUSPENDED: &str = "fleet.airfield.dev/suspended";
const MEMBER: &str = "/apis/fleet.airfield.dev/v1alpha1/members/member-1";

async fn until_answers(caller: &Http, project: &str, code: u16) {
    eventually(&format!("{code} for {project}"), async || {
        let answer = caller.try_send("GET", &format!("{PROJECTS}/{project}"), None).await?;
        anyhow::ensure!(answer.code == code, answer.text);
        Ok(())
    })
    .await;
}

async fn until_recorded(fleet: &Fleet, entries: usize) {
    let record = format!("{NAMESPACES}/airfield-system/configmaps/airfield-hub-record");
    let count = |record: &Value| record["data"].as_object().map_or(0, |data| data.len());
    until(&fleet.member(1).http().await, &record, |record| count(record) == entries).await;
}

async fn add_again(hub: &Http, kubeconfig: &str) {
    hub.delete(&format!("{SECRETS}/member-1")).await.ok();
    until_gone(hub, MEMBER).await;
    register(hub, "member-1", kubeconfig).await;
}

#[tokio::test]
async fn suspensions_and_cordons_survive_a_rebuilt_hub() {
    let fleet = Fleet::private(1).await;
    let (hub, member) = (fleet.hub.http().await, fleet.member(1));
    // Under the Role of the first release, the member is followed and takes projects, but stores no record.
    let role = "/apis/rbac.authorization.k8s.io/v1/namespaces/airfield-system/roles/airfield-hub";
    let rules = member.http().await.get(role).await.ok()["rules"].take();
    member.http().await.merge(role, json!({"rules": [rules[0]]})).await.ok();
    fleet.restart("server").await;
    until_member(&hub, "member-1", None).await;
    for name in ["suspended", "lifted", "untouched"] {
        let access = json!([{"kind": "User", "name": "tenant", "role": "admin"}]);
        hub.post(PROJECTS, &project(name, json!({"access": access}))).await.ok();
    }
    let tenant = fleet.hub.as_user("tenant", &[]).http().await;
    until_answers(&tenant, "untouched", 200).await;
    tenant
        .merge(&format!("{PROJECTS}/untouched"), json!({"metadata": {"annotations": {SUSPENDED: "true"}}}))
        .await
        .ok();
    fleet.hub.kubectl(&format!("annotate namespace suspended lifted {SUSPENDED}=true")).ok().await;
    fleet.hub.airfield("member cordon member-1").ok().await;
    until_answers(&tenant, "suspended", 403).await;

    member.http().await.merge(role, json!({"rules": rules})).await.ok();
    fleet.restart("server").await;
    until_recorded(&fleet, 3).await;
    fleet.hub.kubectl(&format!("annotate namespace lifted {SUSPENDED}-")).ok().await;
    until_recorded(&fleet, 2).await;

    rebuild_hub(&fleet).await;
    let (hub, tenant) = (fleet.hub.http().await, fleet.hub.as_user("tenant", &[]).http().await);
    let claim = until(&hub, &format!("{NAMESPACES}/suspended"), |_| true).await;
    assert_eq!(annotation(&claim, "suspended"), "true");
    for (name, code) in [("lifted", 200), ("untouched", 200), ("suspended", 403)] {
        until_answers(&tenant, name, code).await;
    }
    assert!(hub.post(PROJECTS, &project("new", json!({}))).await.refused(422).contains("cordoned"));

    fleet.hub.kubectl(&format!("annotate namespace suspended {SUSPENDED}-")).ok().await;
    until_answers(&tenant, "suspended", 200).await;
    fleet.hub.airfield("member uncordon member-1").ok().await;
    until_recorded(&fleet, 0).await;
    hub.post(PROJECTS, &project("new", json!({}))).await.ok();
}

#[tokio::test]
async fn a_cordon_survives_removing_a_member_that_is_down() {
    let fleet = Fleet::private(1).await;
    let hub = fleet.hub.http().await;
    let kubeconfig = registration(&hub, "member-1").await;
    let is_cordoned = async || until_member(&hub, "member-1", None).await["spec"]["cordoned"] == true;
    register(&hub, "member-1", "clusters: [").await;
    until_member(&hub, "member-1", Some("BadKubeconfig")).await;
    fleet.hub.airfield("member cordon member-1").ok().await;
    until(&hub, MEMBER, |member| member["spec"]["cordoned"] == true).await;
    add_again(&hub, &kubeconfig).await;
    assert!(is_cordoned().await);
    until_recorded(&fleet, 1).await;

    fleet.hub.airfield("member uncordon member-1").ok().await;
    until(&hub, MEMBER, |member| member["spec"]["cordoned"] == false).await;
    until_recorded(&fleet, 0).await;
    add_again(&hub, &kubeconfig).await;
    assert!(!is_cordoned().await);
}
