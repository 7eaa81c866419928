//! Rights that change under open and resumed watches, and what a list keeps to itself.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::*;

async fn next_change(watch: &mut crate::harness::Watch) -> (String, String) {
    let event = watch.through(|event| event["type"] != "BOOKMARK" && event["type"] != "MODIFIED").await.pop().unwrap();
    (text(&event["type"]), key(&event["object"]))
}

#[tokio::test]
async fn a_grant_adds_and_a_revocation_deletes_in_an_open_watch() {
    let fleet = Fleet::shared().await;
    let (hub, user) = (fleet.hub.http().await, unique("user"));
    let (tenant, project) = (through_hub(&fleet, &user).await, shared_project(&hub, 1, json!([])).await);
    let (mut projects, mut planes) = (tenant.watch(PROJECTS).await, tenant.watch(ALL_PLANES).await);
    for (access, change) in [(json!([grant(&user, "view")]), "ADDED"), (json!([]), "DELETED")] {
        hub.merge(&format!("{PROJECTS}/{project}"), json!({"spec": {"access": access}})).await.ok();
        assert_eq!(next_change(&mut projects).await, (change.to_owned(), project.clone()));
        assert_eq!(next_change(&mut planes).await, (change.to_owned(), format!("{project}/a")));
    }

    // The same for a binding by hand that covers the whole fleet.
    let mut planes = tenant.watch(&format!("{ALL_PLANES}?labelSelector=home={project}")).await;
    let binding = bind(&hub, "", "airfield-fleet-view", &user).await;
    assert_eq!(next_change(&mut planes).await.0, "ADDED");
    hub.delete(&binding).await.ok();
    assert_eq!(next_change(&mut planes).await.0, "DELETED");
}

#[tokio::test]
async fn a_watch_resumes_unless_its_callers_rights_changed_meanwhile() {
    let fleet = Fleet::shared().await;
    let (hub, user) = (fleet.hub.http().await, unique("user"));
    let tenant = through_hub(&fleet, &user).await;
    let own = shared_project(&hub, 1, json!([grant(&user, "view")])).await;
    let listed = until_lists(&tenant, ALL_PLANES, &[&format!("{own}/a")]).await;
    let resume = format!("{ALL_PLANES}?resourceVersion={}", version(&listed));

    let other = shared_project(&hub, 2, json!([grant(&unique("user"), "admin")])).await;
    new_plane(&hub, &own, "b", json!({})).await;
    assert_eq!(next_change(&mut tenant.watch(&resume).await).await, ("ADDED".to_owned(), format!("{own}/b")));

    let binding = bind(&hub, &other, "airfield-project-view", &user).await;
    until(&tenant, &format!("{}/a", planes(&other)), |_| true).await;
    let listed = until(&tenant, ALL_PLANES, |list| names(list).len() == 3).await;
    assert_eq!(tenant.watch(&resume).await.failure().await, 410);

    // Here the tenant asks for nothing between the change and the resumed watch.
    let mut witness = through_hub(&fleet, &user).await.watch(&planes(&other)).await;
    assert_eq!(next_change(&mut witness).await.0, "ADDED");
    hub.delete(&binding).await.ok();
    assert_eq!(next_change(&mut witness).await.0, "DELETED");
    assert_eq!(tenant.watch(&format!("{ALL_PLANES}?resourceVersion={}", version(&listed))).await.failure().await, 410);
    until_lists(&tenant, ALL_PLANES, &[&format!("{own}/a"), &format!("{own}/b")]).await;
}

#[tokio::test]
async fn every_replica_knows_when_a_callers_rights_changed() {
    let fleet = Fleet::exclusive().await;
    let (hub, user) = (fleet.hub.http().await, unique("user"));
    let (on_holder, standby) = (past_hub(&fleet, &user), fleet.extra_server(&[]).await);
    let on_standby = Http::new(fleet.direct_config(standby.port, &fleet.front_proxy()));
    let on_standby = on_standby.header("x-remote-user", &user).header("x-remote-group", "system:authenticated");
    let from = |list: &Value| format!("{ALL_PLANES}?resourceVersion={}", version(list));
    let own = shared_project(&hub, 1, json!([grant(&user, "view")])).await;
    let other = shared_project(&hub, 2, json!([])).await;

    // Only the standby has a request of this caller when the grant comes.
    let before = until_lists(&on_holder, ALL_PLANES, &[&format!("{own}/a")]).await;
    let mut open = on_standby.watch(&from(&before)).await;
    bind(&hub, &other, "airfield-project-view", &user).await;
    assert_eq!(next_change(&mut open).await, ("ADDED".to_owned(), format!("{other}/a")));
    for replica in [&on_holder, &on_standby] {
        assert_eq!(replica.watch(&from(&before)).await.failure().await, 410);
    }

    let after = until(&on_standby, ALL_PLANES, |list| names(list).len() == 2).await;
    fleet.stop("server").await;
    new_plane(&fleet.direct_admin(standby.port), &own, "b", json!({})).await;
    fleet.start("server").await;
    for mut watch in [open, on_holder.watch(&from(&after)).await] {
        assert_eq!(next_change(&mut watch).await, ("ADDED".to_owned(), format!("{own}/b")));
    }
    assert_eq!(on_holder.watch(&from(&before)).await.failure().await, 410);
    standby.stop().await;
}

#[tokio::test]
async fn counts_tokens_and_warnings_tell_nothing_of_other_projects() {
    let fleet = Fleet::exclusive().await;
    let (hub, user) = (fleet.hub.http().await, unique("user"));
    let (tenant, access) = (through_hub(&fleet, &user).await, json!([grant(&user, "view")]));
    let first = shared_project(&hub, 1, access.clone()).await;
    let hidden = shared_project(&hub, 2, json!([])).await;
    let last = shared_project(&hub, 1, access).await;
    shared_project(&hub, 2, json!([])).await;
    until_lists(&tenant, PROJECTS, &[&first, &last]).await;

    let page = tenant.get(&format!("{PROJECTS}?limit=1")).await.ok();
    let token = text(&page["metadata"]["continue"]);
    assert_eq!(page["metadata"]["remainingItemCount"], 1);
    assert!(!String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(&token).unwrap()).unwrap().contains(&hidden));
    let page = tenant.get(&format!("{PROJECTS}?limit=1&continue={token}")).await.ok();
    assert_eq!((names(&page), text(&page["metadata"]["continue"])), (vec![last.clone()], String::new()));

    fleet.stop("member-2").await;
    until_member(&hub, "member-2", Some("Unreachable")).await;
    assert!(hub.get(ALL_PLANES).await.header("warning").contains("member-2"));
    for restarted in [false, true] {
        if restarted {
            fleet.restart("server").await;
            hub.get(&format!("{ALL_PLANES}?resourceVersion=1")).await.refused(503);
        }
        for path in
            [PROJECTS, ALL_PLANES, &planes(&hidden), &format!("{PROJECTS}?fieldSelector=metadata.name={hidden}")]
        {
            let response = tenant.get(&join(path, "resourceVersion=1")).await;
            assert_eq!((response.code, response.header("warning")), (200, String::new()), "{path}");
            assert!(!response.text.contains(&hidden));
        }
    }
}
