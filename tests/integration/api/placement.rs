//! Where a new project goes, and that it goes there once.

use futures::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::objects::*;
use super::relay::{Mode, Relay};
use crate::harness::{Fleet, eventually, unique};

/// The numbers of the members that store a project of this name.
async fn holders(fleet: &Fleet, name: &str) -> Vec<usize> {
    let mut holders = Vec::new();
    for number in [1, 2] {
        let stored = fleet.member(number).http().await.get(&format!("{LOCAL_PROJECTS}/{name}")).await;
        holders.extend((stored.code != 404).then_some(number));
    }
    holders
}

fn on(member: usize) -> Value {
    json!({"member": format!("member-{member}")})
}

#[tokio::test]
async fn a_project_goes_to_the_least_loaded_member_that_may_have_it() {
    let fleet = Fleet::private(2).await;
    let hub = fleet.hub.http().await;
    let create = async |spec: Value| hub.post(PROJECTS, &project(&unique("placed"), spec)).await;
    let placed = async |spec: Value| text(&create(spec).await.ok()["spec"]["member"]);
    let change_source = async |member: &str, change: Value, shown: &str| {
        hub.merge(&format!("{SECRETS}/{member}"), change).await.ok();
        until(&hub, &format!("{MEMBERS}/{member}"), |member| member.to_string().contains(shown)).await;
    };
    let mut at_once = join_all([(); 8].map(|()| placed(json!({})))).await;
    at_once.sort();
    assert_eq!(at_once, [["member-1"; 4], ["member-2"; 4]].concat());
    for _ in 0..3 {
        assert_eq!(placed(on(1)).await, "member-1");
    }
    assert_eq!(placed(json!({})).await, "member-2");

    change_source("member-1", labels(json!({"region": "eu"})), r#""region":"eu""#).await;
    let in_europe = json!({"memberSelector": {"matchLabels": {"region": "eu"}}});
    assert_eq!(placed(in_europe.clone()).await, "member-1");

    let cordon = json!({"metadata": {"annotations": {"fleet.airfield.dev/cordoned": "true"}}});
    change_source("member-2", cordon.clone(), r#""cordoned":true"#).await;
    assert_eq!(placed(json!({})).await, "member-1");

    register(&hub, "broken", "not a kubeconfig").await;
    until_member(&hub, "broken", Some("BadKubeconfig")).await;
    let why = text(&create(json!({"memberSelector": {"matchLabels": {"region": "us"}}})).await.json["message"]);
    assert!(["member-1", "member-2", "broken", "memberSelector"].iter().all(|part| why.contains(part)), "{why}");
    change_source("member-1", cordon, r#""cordoned":true"#).await;
    let why = text(&create(in_europe).await.json["message"]);
    assert!(why.contains("member-1") && why.contains("cordoned"), "{why}");
    assert!(create(json!({"member": "nowhere"})).await.refused(422).contains("spec.member"));
}

#[tokio::test]
async fn of_racing_creates_exactly_one_wins() {
    let fleet = Fleet::shared().await;
    let hub = fleet.hub.http().await;
    for _ in 0..3 {
        let name = unique("raced");
        let bodies = [on(1), on(2), json!({}), on(2), on(1), json!({})].map(|spec| project(&name, spec));
        let responses = join_all(bodies.iter().map(|body| hub.post(PROJECTS, body))).await;
        let (won, lost): (Vec<_>, Vec<_>) = responses.iter().partition(|response| response.code == 201);
        assert!(won.len() == 1 && lost.iter().all(|it| it.json["reason"] == "AlreadyExists"), "{responses:#?}");
        assert_eq!(holders(&fleet, &name).await.len(), 1);
        assert_eq!(uid(&hub.get(&format!("{PROJECTS}/{name}")).await.ok()), uid(&won[0].json));
    }
}

#[tokio::test]
async fn a_dry_run_claims_nothing() {
    let fleet = Fleet::shared().await;
    let (hub, name) = (fleet.hub.http().await, unique("dry"));
    let shown = hub.post(&format!("{PROJECTS}?dryRun=All"), &project(&name, on(1))).await.ok();
    assert_eq!(shown["metadata"]["name"], name);
    hub.get(&format!("{NAMESPACES}/{name}")).await.refused(404);
    hub.post(PROJECTS, &project(&name, on(2))).await.ok();
    assert_eq!(holders(&fleet, &name).await, [2]);
}

#[tokio::test]
async fn a_lost_reply_leads_to_no_second_copy() {
    let fleet = Fleet::exclusive().await;
    let (hub, name) = (fleet.hub.http().await, unique("unanswered"));
    let relay = Relay::insert(&fleet, 1).await;
    relay.set(Mode::LosingReply);
    assert!(hub.post(PROJECTS, &project(&name, on(1))).await.code >= 500);
    let stored = until(&fleet.member(1).http().await, &format!("{LOCAL_PROJECTS}/{name}"), |_| true).await;

    for restart in [false, true] {
        if restart {
            fleet.restart("server").await;
            until_member(&hub, "member-2", None).await;
        }
        for spec in [json!({}), on(2)] {
            let retry = hub.post(PROJECTS, &project(&name, spec)).await;
            assert!([409, 503].contains(&retry.code), "{retry:?}");
        }
    }
    relay.set(Mode::Open);
    assert_eq!(uid(&until(&hub, &format!("{PROJECTS}/{name}"), is_ready).await), uid(&stored));
    assert_eq!(holders(&fleet, &name).await, [1]);
}

#[tokio::test]
async fn a_crash_between_claim_and_create_blocks_no_name() {
    let fleet = Fleet::exclusive().await;
    let hub = fleet.hub.http().await;
    let [retried, abandoned] = [unique("crashed"), unique("crashed")];
    let relay = Relay::insert(&fleet, 1).await;
    relay.set(Mode::HoldingWrites);
    let bodies = [project(&retried, on(1)), project(&abandoned, on(1))];
    tokio::join!(join_all(bodies.iter().map(|body| hub.post(PROJECTS, body))), async {
        relay.until_holding(2).await;
        fleet.signal("server", Signal::KILL);
        relay.set(Mode::Down);
    });
    for name in [&retried, &abandoned] {
        hub.get(&format!("{NAMESPACES}/{name}")).await.ok();
    }
    relay.set(Mode::Open);
    fleet.start("server").await;

    for (name, member) in [(&retried, 1), (&abandoned, 2)] {
        eventually("the name to be free", async || {
            let response = hub.post(PROJECTS, &project(name, on(member))).await;
            anyhow::ensure!(response.code == 201, response.text);
            Ok(())
        })
        .await;
        assert_eq!(holders(&fleet, name).await, [member]);
    }
}

#[tokio::test]
async fn a_project_goes_to_a_member_that_offers_its_version() {
    let fleet = Fleet::exclusive().await;
    let hub = fleet.hub.http().await;
    let place = async |member: Option<&str>, version: &str| {
        let spec = json!({"member": member, "controlPlane": {"version": version, "paused": true}});
        hub.post(&format!("{PROJECTS}?dryRun=All"), &project(&unique("versioned"), spec)).await
    };
    // Whichever has less load, one of the two goes against it.
    for (number, version) in [(1, "1.29.1"), (2, "1.29.2")] {
        let (member, other) = (format!("member-{number}"), format!("member-{}", 3 - number));
        let release = json!({"apiVersion": "core.airfield.dev/v1alpha1", "kind": "Release",
            "metadata": {"name": "placement"}, "spec": {"version": version}});
        fleet.member(number).apply(release).await;
        let offers = |it: &Value| each(&it["status"]["offeredVersions"]).any(|it| *it == format!("v{version}"));
        until(&hub, &format!("{MEMBERS}/{member}"), offers).await;
        for spelling in [version.to_owned(), format!("v{version}")] {
            assert_eq!(place(None, &spelling).await.ok()["spec"]["member"], member);
        }
        let why = place(Some(&other), version).await.refused(422);
        assert!(why.contains(&format!("{other} does not offer v{version} (it offers v1.")), "{why}");
    }
    let why = place(None, "v1.29.3").await.refused(422);
    assert!(why.contains("spec.controlPlane.version") && why.matches("does not offer v1.29.3").count() == 2, "{why}");
    for number in [1, 2] {
        fleet.member(number).kubectl("delete release placement").ok().await;
    }
}
