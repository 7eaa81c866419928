//! A tenant who fills a limit leaves room for the others.

use serde_json::Value;

use super::*;
use crate::harness::{Http, unique};

/// Past the hub, which has limits of its own.
fn as_user(fleet: &Fleet, user: &str, group: &str) -> Http {
    let http = fleet.direct(&fleet.front_proxy()).header("x-remote-user", user);
    http.header("x-remote-group", group).header("x-remote-group", "system:authenticated")
}

/// A project on member-1 that the group of its name may edit, and the path of a control plane in it.
async fn tenant(fleet: &Fleet) -> (String, String) {
    let (hub, name) = (fleet.hub.http().await, unique("tenant"));
    let access = json!([{"kind": "Group", "name": name, "role": "edit"}]);
    hub.post(PROJECTS, &project(&name, json!({"member": "member-1", "access": access}))).await.ok();
    new_plane(&hub, &name, "one", json!({})).await;
    let path = format!("{}/one", planes(&name));
    until(&as_user(fleet, "first", &name), &path, Value::is_object).await;
    (name, path)
}

#[tokio::test]
async fn a_tenant_with_one_identity_or_many_keeps_no_other_from_writing() {
    let fleet = Fleet::exclusive().await;
    let ((busy, busy_plane), (quiet, quiet_plane)) = tokio::join!(tenant(&fleet), tenant(&fleet));
    fleet.configure("server", "limits: {requests: 120}").await;
    let relay = Relay::insert(&fleet, 1).await;
    let neighbour = as_user(&fleet, "neighbour", &quiet);
    for identities in [1, 50] {
        let users: Vec<_> = (0..identities).map(|n| as_user(&fleet, &format!("busy-{n}"), &busy)).collect();
        relay.set(Mode::HoldingWrites);
        let mut writes: FuturesUnordered<_> =
            users.iter().cycle().take(100).map(|user| user.merge(&busy_plane, json!({}))).collect();
        // The first answer is a refusal: the tenant holds all that it can get.
        writes.next().await.unwrap().refused(429);
        let others = async {
            // A dry run meets the same limits, but the relay lets it through.
            neighbour.merge(&format!("{quiet_plane}?dryRun=All"), json!({})).await.ok();
            neighbour.get(&quiet_plane).await.ok();
            if identities == 1 {
                as_user(&fleet, "colleague", &busy).merge(&format!("{busy_plane}?dryRun=All"), json!({})).await.ok();
            }
            relay.set(Mode::Open);
        };
        let (codes, ()) = tokio::join!(writes.map(|response| response.code).collect::<Vec<_>>(), others);
        assert!(codes.contains(&200) && codes.iter().all(|code| [200, 429].contains(code)), "{codes:?}");
    }
}

#[tokio::test]
async fn a_tenants_service_accounts_keep_no_other_from_watching() {
    let fleet = Fleet::exclusive().await;
    let (quiet, _) = tenant(&fleet).await;
    fleet.configure("server", "limits: {watches: 30}").await;
    // Everyone may watch any namespace. These must count against their own, not the one that they name.
    let watch =
        async |n| as_user(&fleet, &format!("system:serviceaccount:busy:{n}"), "busy").watch(&planes(&quiet)).await;
    let watches: Vec<_> = stream::iter(0..30).then(watch).collect().await;
    assert_eq!(as_user(&fleet, "neighbour", &quiet).watch(&planes(&quiet)).await.code, 200);
    // Two thirds of what the hub's own controllers leave.
    let open = watches.iter().filter(|watch| watch.code == 200).count();
    assert!((12..=20).contains(&open), "{open}");
}

#[tokio::test]
async fn a_handover_waits_for_a_write_whose_client_hung_up() {
    let fleet = Fleet::exclusive().await;
    let hub = fleet.hub.http().await;
    let home = new_project(&hub, 1).await;
    new_plane(&hub, &home, "one", json!({})).await;
    let relay = Relay::insert(&fleet, 1).await;
    relay.set(Mode::HoldingWrites);
    let (server, path, id) =
        (fleet.direct_admin(fleet.port("server")), format!("{}/one", planes(&home)), unique("hung-up"));
    let client = server.header("audit-id", &id);
    tokio::select! {
        answer = client.merge(&path, labels(json!({"written": "yes"}))) => panic!("the write was not held: {answer:?}"),
        () = relay.until_holding(1) => {}
    }
    server.get(&path).await.ok();

    fleet.signal("server", Signal::TERM);
    // The handover has begun once new writes go unanswered.
    let (absent, patch) = (format!("{}/absent", planes(&home)), json!({}));
    let probe = || timeout(Duration::from_secs(1), server.try_send("PATCH", &absent, Some(&patch)));
    while matches!(probe().await, Ok(Ok(answer)) if answer.code == 404) {}
    relay.set(Mode::Open);
    fleet.stop("server").await;
    let log = fleet.log("server");
    let audited = log.lines().find(|line| line.contains(&id));
    assert!(audited.is_some_and(|line| line.contains(r#""code":200"#)), "{audited:?}");
}
