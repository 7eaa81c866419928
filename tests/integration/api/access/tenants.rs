//! What a tenant cannot do.

use super::*;

#[tokio::test]
async fn a_project_cannot_take_over_a_namespace() {
    let fleet = Fleet::shared().await;
    let (hub, member, user) = (fleet.hub.http().await, fleet.member(1).http().await, unique("user"));
    let (tenant, on_hub, on_member) = (through_hub(&fleet, &user).await, unique("theirs"), unique("theirs"));
    bind(&hub, "", "airfield-project-creator", &user).await;
    hub.post(NAMESPACES, &json!({"metadata": {"name": on_hub}})).await.ok();
    member.post(NAMESPACES, &json!({"metadata": {"name": on_member}})).await.ok();
    eventually("the role", async || fleet.hub.as_user(&user, &[]).kubectl("auth can-i create projects -A").run().await)
        .await;

    for name in [&on_hub, &on_member, "kube-system", "airfield-system", "default"] {
        let wish = project(name, json!({"member": "member-1", "access": [grant(&user, "admin")]}));
        assert!(tenant.post(PROJECTS, &wish).await.refused(422).contains("metadata.name"), "{name}");
        member.get(&format!("{LOCAL_PROJECTS}/{name}")).await.refused(404);
    }
    hub.get(&format!("{NAMESPACES}/{on_member}")).await.refused(404);

    // Nor does one that is applied straight to a member, whatever it says of itself.
    let claim = json!({"metadata": {"annotations": {"fleet.airfield.dev/creator": user,
        "fleet.airfield.dev/claim": format!("won:{}", uid(&member.get(&format!("{NAMESPACES}/kube-system")).await.ok()))}}});
    let wish = merged(local(project(&on_hub, json!({"access": [grant(&user, "admin")]}))), claim);
    member.post(LOCAL_PROJECTS, &wish).await.ok();
    until(&hub, &format!("{PROJECTS}/{on_hub}.member-1"), is_ready).await;
    assert_eq!(names(&hub.get(&rbac_path(&on_hub, "rolebindings")).await.ok()), [""; 0]);
    assert_eq!(names(&tenant.get(PROJECTS).await.ok()), [""; 0]);
}

#[tokio::test]
async fn no_route_leads_into_another_project() {
    let fleet = Fleet::shared().await;
    let (hub, user) = (fleet.hub.http().await, unique("user"));
    let own = shared_project(&hub, 1, json!([grant(&user, "admin")])).await;
    let other = shared_project(&hub, 1, json!([])).await;
    let before = hub.get(&planes(&other)).await.ok()["items"].take();
    let (mine, theirs, foreign) = (planes(&own), planes(&other), plane(&other, "a"));

    for tenant in [through_hub(&fleet, &user).await, past_hub(&fleet, &user)] {
        let applying = tenant.header("content-type", APPLY_PATCH);
        let apply = async |path: String, body: Value| {
            applying.send("PATCH", &join(&path, "fieldManager=t&force=true"), Some(&body)).await
        };
        tenant.get(&format!("{theirs}/a")).await.refused(403);
        tenant.get(&format!("{PROJECTS}/{other}")).await.refused(403);
        tenant.get(&format!("{}/a", planes(&format!("{other}.member-1")))).await.refused(403);
        for path in [theirs.clone(), format!("{ALL_PLANES}?fieldSelector=metadata.namespace={other}")] {
            assert_eq!(names(&tenant.get(&path).await.ok()), [""; 0]);
        }

        tenant.post(&mine, &plane(&other, "b")).await.refused(400);
        tenant.send("PUT", &format!("{mine}/a"), Some(&foreign)).await.refused(400);
        tenant.merge(&format!("{mine}/a"), json!({"metadata": {"namespace": other}})).await.refused(400);
        apply(format!("{mine}/a"), foreign.clone()).await.refused(400);
        apply(format!("{mine}/b"), plane(&other, "b")).await.refused(400);
        apply(format!("{theirs}/b"), plane(&other, "b")).await.refused(403);
        apply(format!("{PROJECTS}/{own}"), project(&other, json!({}))).await.refused(400);

        for climb in ["../..", "%2E%2E/%2E%2E", "..%2F..", "..%252F..", "a/../../..", "a/status/../../../.."] {
            for (method, path) in [("GET", "/a"), ("DELETE", "/a"), ("DELETE", "")] {
                let separator = if climb.contains("%25") { "%252F" } else { "/" };
                let path = format!("{mine}/{climb}{}", format!("/{other}/controlplanes{path}").replace('/', separator));
                let response = tenant.send(method, &path, None).await;
                assert!([400, 403, 404].contains(&response.code), "{method} {path}: {}", response.text);
            }
        }

        for path in [&theirs, PROJECTS, &format!("{PROJECTS}?fieldSelector=metadata.name={own}")] {
            tenant.delete(path).await.refused(403);
        }
        assert!([403, 405].contains(&tenant.delete(ALL_PLANES).await.code));
        assert_eq!(
            names(&tenant.delete(&format!("{mine}?fieldSelector=metadata.namespace={other}")).await.ok()),
            [""; 0]
        );
    }
    assert_eq!(hub.get(&theirs).await.ok()["items"], before);
}

#[tokio::test]
async fn an_apply_that_creates_needs_the_right_to_create() {
    let fleet = Fleet::shared().await;
    let (hub, user, role) = (fleet.hub.http().await, unique("user"), unique("patcher"));
    let (name, tenant) = (shared_project(&hub, 2, json!([])).await, fleet.hub.as_user(&user, &[]));
    fleet
        .hub
        .kubectl(&format!("create clusterrole {role} --verb get,patch --resource projects,controlplanes"))
        .ok()
        .await;
    bind(&hub, "", &role, &user).await;
    let apply = |object: Value| tenant.kubectl("apply --server-side -f -").stdin(object);
    eventually("an apply that changes", async || apply(plane(&name, "a")).run().await).await;
    for new in [plane(&name, "b"), project(&unique("new"), json!({}))] {
        assert!(apply(new).fails().await.contains("cannot create resource"));
    }
}

#[tokio::test]
async fn spec_access_grants_nothing_beyond_its_project() {
    let fleet = Fleet::shared().await;
    let (hub, user) = (fleet.hub.http().await, unique("user"));
    let (tenant, name) =
        (through_hub(&fleet, &user).await, shared_project(&hub, 1, json!([grant(&user, "admin")])).await);
    let path = format!("{PROJECTS}/{name}");
    for entry in
        [grant(&user, "cluster-admin"), json!({"kind": "ClusterRole", "name": "cluster-admin", "role": "admin"})]
    {
        assert!(
            tenant.merge(&path, json!({"spec": {"access": [entry]}})).await.refused(422).contains("spec.access[0]")
        );
    }

    let rules = async |user: &str, namespace: &str| {
        let review = json!({"spec": {"namespace": namespace}});
        let review = through_hub(&fleet, user)
            .await
            .post("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", &review)
            .await
            .ok();
        each(&review["status"]["resourceRules"]).cloned().collect::<Vec<_>>()
    };
    let everyones = rules(&unique("user"), &name).await;
    for namespace in [&name, "kube-system", "airfield-system"] {
        let gained: Vec<_> =
            rules(&user, namespace).await.into_iter().filter(|rule| !everyones.contains(rule)).collect();
        assert!(!gained.is_empty());
        for rule in gained {
            let fleets = rule["apiGroups"] == json!(["fleet.airfield.dev"]);
            let core = [json!(["events", "resourcequotas"]), json!(["secrets", "configmaps"])];
            let within = namespace == name && (fleets || core.contains(&rule["resources"]));
            assert!(within || (fleets && rule["resourceNames"] == json!([name])), "{rule} in {namespace}");
        }
    }
}
