//! Callers that come straight to the server, with a certificate or a token of the hub's.

use std::fs;

use rcgen::{CertificateParams, DnType, Issuer, KeyPair};
use time::OffsetDateTime;

use super::*;
use crate::harness::{Caller, scratch_dir};

/// A client certificate from one of the hub's CAs, or from a stranger's.
fn certificate(fleet: &Fleet, ca: Option<&str>, user: &str, group: &str, hours: i64) -> Caller {
    let read = |file: String| fs::read_to_string(fleet.hub_pki(&file)).unwrap();
    // The stranger's CA has the name of the real one.
    let ca_key =
        ca.map_or_else(|| KeyPair::generate().unwrap(), |ca| KeyPair::from_pem(&read(format!("{ca}.key"))).unwrap());
    let issuer = Issuer::from_ca_cert_pem(&read(format!("{}.crt", ca.unwrap_or("ca"))), ca_key).unwrap();
    let (mut leaf, key, stem) =
        (CertificateParams::default(), KeyPair::generate().unwrap(), scratch_dir("client").join("client"));
    leaf.distinguished_name.push(DnType::CommonName, user);
    leaf.distinguished_name.push(DnType::OrganizationName, group);
    leaf.not_after = OffsetDateTime::now_utc() + time::Duration::hours(hours);
    fs::write(stem.with_extension("crt"), leaf.signed_by(&key, &issuer).unwrap().pem()).unwrap();
    fs::write(stem.with_extension("key"), key.serialize_pem()).unwrap();
    Caller::Certificate(stem)
}

async fn token(fleet: &Fleet, words: &str) -> Caller {
    Caller::Token(fleet.hub.kubectl(&format!("create token {words}")).ok().await.trim().to_owned())
}

#[tokio::test]
async fn certificates_and_tokens_get_the_same_authorization_as_through_the_hub() {
    let fleet = Fleet::shared().await;
    let (hub, group) = (fleet.hub.http().await, unique("group"));
    let (robot, other) = (unique("robot"), shared_project(&hub, 2, json!([])).await);
    fleet.hub.kubectl(&format!("create serviceaccount {robot} -n default")).ok().await;
    let access = json!([
        {"kind": "Group", "name": group, "role": "view"},
        {"kind": "ServiceAccount", "name": robot, "namespace": "default", "role": "view"},
    ]);
    let own = shared_project(&hub, 1, access).await;

    for caller in [
        certificate(&fleet, Some("ca"), &unique("user"), &group, 1),
        token(&fleet, &format!("{robot} -n default")).await,
    ] {
        let direct = fleet.direct(&caller);
        until_lists(&direct, PROJECTS, &[&own]).await;
        direct.get(&format!("{}/a", planes(&own))).await.ok();
        direct.get(&format!("{}/a", planes(&other))).await.refused(403);
        direct.delete(&format!("{}/a", planes(&own))).await.refused(403);
        direct.get("/metrics").await.refused(403);
        for header in ["impersonate-user", "impersonate-group", "impersonate-uid", "impersonate-extra-a"] {
            assert!(direct.header(header, "admin").get(PROJECTS).await.refused(403).contains("impersonation"));
        }
        for header in ["x-remote-user", "x-airfield-user"] {
            direct.header(header, "admin").get(PROJECTS).await.refused(401);
        }
    }
    bind(&hub, "", "airfield-metrics-reader", &format!("system:serviceaccount:default:{robot}")).await;
    let scraper = fleet.direct(&token(&fleet, &format!("{robot} -n default")).await);
    eventually("metrics", async || scraper.fetch("/metrics").await).await;
    assert!(scraper.get("/metrics").await.text.contains(r#"airfield_member_ready{member="member-1"} 1"#));
}

#[tokio::test]
async fn credentials_that_the_hub_would_refuse_get_401() {
    let fleet = Fleet::shared().await;
    let Caller::Token(genuine) = token(&fleet, "airfield-server -n airfield-system").await else { unreachable!() };
    fleet.direct(&Caller::Token(genuine.clone())).get(PROJECTS).await.ok();
    fleet.direct(&certificate(&fleet, Some("ca"), "admin", "system:masters", 1)).get(PROJECTS).await.ok();
    for caller in [
        certificate(&fleet, None, "admin", "system:masters", 1),
        certificate(&fleet, Some("etcd-ca"), "admin", "system:masters", 1),
        certificate(&fleet, Some("front-proxy-ca"), "admin", "system:masters", 1),
        certificate(&fleet, Some("ca"), "admin", "system:masters", -1),
        token(&fleet, "airfield-server -n airfield-system --audience elsewhere").await,
        Caller::Token(genuine[..=genuine.rfind('.').unwrap()].to_owned()),
        Caller::Anonymous,
    ] {
        fleet.direct(&caller).get(PROJECTS).await.refused(401);
    }
}

#[tokio::test]
async fn without_the_hubs_authorizer_only_cached_decisions_pass() {
    let fleet = Fleet::exclusive().await;
    let (hub, user) = (fleet.hub.http().await, unique("user"));
    let name = shared_project(&hub, 1, json!([grant(&user, "admin")])).await;
    let path = format!("{}/a", planes(&name));
    let [known, tenant] = [("admin", "system:masters"), (&user, "none")]
        .map(|(user, group)| fleet.direct(&certificate(&fleet, Some("ca"), user, group, 1)));
    let robot = fleet.direct(&token(&fleet, "airfield-server -n airfield-system").await);
    let fails_closed = async || {
        for caller in [&tenant, &robot] {
            for response in [caller.get(&path).await, caller.get(ALL_PLANES).await, caller.delete(&path).await] {
                response.refused(503);
            }
        }
    };

    // First with only reviews out of reach, so that the server keeps its Lease.
    let cached = fleet.direct(&certificate(&fleet, Some("ca"), &unique("user"), "system:masters", 1));
    cached.get(&path).await.ok();
    // This change of RBAC touches every caller, but cannot outdate a decision about `system:masters`.
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "system:discovery"});
    let everyone = json!([{"kind": "Group", "name": "system:authenticated"}]);
    let binding = json!({"metadata": {"name": unique("all")}, "roleRef": role, "subjects": everyone});
    hub.post(&rbac_path("", "rolebindings"), &binding).await.ok();
    hub.delete(&format!("{RBAC}/clusterrolebindings/airfield-server-auth-delegator")).await.ok();
    eventually("reviews to fail", async || {
        let response = past_hub(&fleet, &unique("user")).get(&path).await;
        ensure!(response.code == 503, response.text);
        Ok(())
    })
    .await;
    fails_closed().await;
    cached.get(&path).await.ok();

    fleet.dev("up --empty").ok().await;
    eventually("reviews to work", async || known.fetch(PROJECTS).await).await;
    fleet.stop("hub").await;
    tenant.get(&format!("{PROJECTS}/{name}")).await.refused(503);
    fleet.member(1).http().await.get(&format!("{}/a", local_planes(&name))).await.ok();
}
