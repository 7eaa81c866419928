//! `spec.access`, the creator and suspension, as RBAC objects on the hub.

use super::*;

const CREATOR: &str = "fleet.airfield.dev/creator";

#[tokio::test]
async fn a_creator_is_admin_at_once_and_until_an_admin_clears_it() {
    let fleet = Fleet::shared().await;
    let (hub, user, name) = (fleet.hub.http().await, unique("user"), unique("created"));
    let (cluster, creator, path) =
        (fleet.hub.as_user(&user, &[]), through_hub(&fleet, &user).await, format!("{PROJECTS}/{name}"));
    let file = merged(project(&name, json!({})), json!({"metadata": {"annotations": {CREATOR: "someone-else"}}}));
    creator.post(PROJECTS, &file).await.refused(403);
    bind(&hub, "", "airfield-project-creator", &user).await;
    eventually("the role", async || cluster.kubectl("auth can-i create projects -A").run().await).await;

    assert_eq!(annotation(&creator.post(PROJECTS, &file).await.ok(), "creator"), user);
    assert_eq!(names(&creator.get(PROJECTS).await.ok()), [name.as_str()]);
    creator.post(&planes(&name), &plane(&name, "a")).await.ok();
    until(&hub, &path, |project| project["status"]["controlPlanes"] == 1).await;

    for again in ["apply", "apply --server-side", "replace"] {
        cluster.kubectl(&format!("{again} -f -")).stdin(project(&name, json!({"displayName": "again"}))).ok().await;
        assert_eq!(annotation(&creator.get(&path).await.ok(), "creator"), user, "{again}");
    }
    cluster.kubectl(&format!("annotate project {name} {CREATOR}-")).ok().await;
    until_refused(&creator, &path, 403).await;
    until_lists(&creator, ALL_PLANES, &[]).await;
    fleet.hub.apply(project(&name, json!({"displayName": "again"}))).await;
    assert_eq!(annotation(&hub.get(&path).await.ok(), "creator"), "");
}

#[tokio::test]
async fn drift_is_repaired_and_the_objects_go_with_the_project() {
    let fleet = Fleet::shared().await;
    let (hub, user) = (fleet.hub.http().await, unique("user"));
    let robot = json!({"kind": "ServiceAccount", "name": "robot", "namespace": "default", "role": "view"});
    let name = shared_project(&hub, 2, json!([grant(&user, "view"), robot])).await;
    let paths = [
        format!("{RBAC}/namespaces/{name}/rolebindings/airfield:view"),
        format!("{RBAC}/clusterrolebindings/airfield:project:{name}:view"),
        format!("{RBAC}/clusterroles/airfield:project:{name}:view"),
    ];
    let widened = json!({"rules": [{"apiGroups": ["fleet.airfield.dev"], "resources": ["members"], "verbs": ["get"]}]});
    let joined = json!({"subjects": [{"kind": "User", "name": unique("stranger")}]});
    for (path, drift) in paths.iter().zip([joined.clone(), joined, widened]) {
        let right = hub.get(path).await.ok();
        let is_right = |found: &Value| ["subjects", "rules", "roleRef"].iter().all(|part| found[part] == right[part]);
        hub.merge(path, drift).await.ok();
        until(&hub, path, is_right).await;
        hub.delete(path).await.ok();
        until(&hub, path, is_right).await;
    }
    // A binding of a role that nobody has, under Airfield's name and to another role.
    let role =
        json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "airfield-project-admin"});
    let planted =
        json!({"metadata": {"name": "airfield:edit"}, "roleRef": role, "subjects": [{"kind": "User", "name": user}]});
    hub.post(&rbac_path(&name, "rolebindings"), &planted).await.ok();
    until_gone(&hub, &format!("{RBAC}/namespaces/{name}/rolebindings/airfield:edit")).await;

    hub.delete(&format!("{PROJECTS}/{name}")).await.ok();
    for path in &paths {
        until_gone(&hub, path).await;
    }
}

#[tokio::test]
async fn access_can_be_suspended_while_the_member_is_down() {
    let fleet = Fleet::exclusive().await;
    let (hub, user) = (fleet.hub.http().await, unique("user"));
    let (tenant, name) =
        (through_hub(&fleet, &user).await, shared_project(&hub, 2, json!([grant(&user, "admin")])).await);
    fleet.stop("member-2").await;
    until_member(&hub, "member-2", Some("Unreachable")).await;
    let suspend = async |value: &str| {
        fleet.hub.kubectl(&format!("annotate namespace {name} fleet.airfield.dev/suspended{value}")).ok().await
    };

    suspend("=true").await;
    until_refused(&tenant, &format!("{PROJECTS}/{name}"), 403).await;
    until_lists(&tenant, ALL_PLANES, &[]).await;
    suspend("-").await;
    until_lists(&tenant, PROJECTS, &[&name]).await;

    // A server that has never heard from the member suspends too, and withdraws nothing unasked.
    fleet.restart("server").await;
    tenant.get(&format!("{PROJECTS}/{name}")).await.refused(503);
    suspend("=true").await;
    until_refused(&tenant, &format!("{}/a", planes(&name)), 403).await;
}

#[tokio::test]
async fn each_write_leaves_one_audit_line() {
    let fleet = Fleet::shared().await;
    let (hub, user) = (fleet.hub.http().await, unique("user"));
    let name = shared_project(&hub, 2, json!([grant(&user, "edit")])).await;
    let (tenant, id) = (through_hub(&fleet, &user).await, |suffix: &str| format!("{user}\"{suffix}"));
    let unnamed =
        merged(plane(&name, ""), json!({"metadata": {"generateName": "g-", "annotations": {"a": "not-for-logs"}}}));
    let made = self::name(&tenant.header("audit-id", &id("1")).post(&planes(&name), &unnamed).await.ok());
    tenant
        .header("audit-id", &id("2"))
        .merge(&format!("{}/a", planes(&name)), json!({"spec": {"replicas": -1}}))
        .await
        .refused(422);
    past_hub(&fleet, &user).header("audit-id", &id("3")).delete(&format!("{PROJECTS}/{name}")).await.refused(403);
    tenant.get(&planes(&name)).await.ok();

    let log = fleet.log("server");
    let lines =
        log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()).filter(|line| line["user"] == user);
    let fields = ["audit_id", "verb", "resource", "namespace", "name", "member", "code"];
    let expected = json!([
        [id("1"), "create", "controlplanes", name, made, "member-2", 201],
        [id("2"), "patch", "controlplanes", name, "a", "member-2", 422],
        [id("3"), "delete", "projects", null, name, null, 403],
    ]);
    assert_eq!(lines.map(|line| json!(fields.map(|field| &line[field]))).collect::<Value>(), expected);
    assert!(!log.contains("not-for-logs"));
}

#[tokio::test]
async fn reserving_a_name_takes_it_from_no_project() {
    let fleet = Fleet::exclusive().await;
    let (hub, user, unused) = (fleet.hub.http().await, unique("user"), unique("reserved"));
    let name = shared_project(&hub, 1, json!([grant(&user, "view")])).await;
    fleet.configure("server", &json!({"projects": {"reservedNames": [name, unused]}}).to_string()).await;
    assert_eq!(names(&through_hub(&fleet, &user).await.get(PROJECTS).await.ok()), [name]);
    assert!(hub.post(PROJECTS, &project(&unused, json!({}))).await.refused(422).contains("reserved"));
}

#[tokio::test]
async fn deleting_a_collection_stops_at_its_limit() {
    let fleet = Fleet::shared().await;
    let (hub, user) = (fleet.hub.http().await, unique("user"));
    let (tenant, name) =
        (through_hub(&fleet, &user).await, shared_project(&hub, 1, json!([grant(&user, "edit")])).await);
    new_plane(&hub, &name, "b", json!({})).await;
    assert_eq!(names(&tenant.delete(&format!("{}?limit=1", planes(&name))).await.ok()), ["a"]);
    assert_eq!(names(&tenant.get(&planes(&name)).await.ok()), ["b"]);
}
