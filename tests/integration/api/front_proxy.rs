//! Whom the server believes about a caller's identity.

use std::path::PathBuf;

use anyhow::ensure;
use rcgen::{BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair};
use serde_json::json;

use super::objects::*;
use crate::harness::{Caller, Fleet, Http, eventually, scratch_dir};

const SETTINGS: &str = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";

fn named(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

/// A new CA's certificate, and a client certificate from it for each name.
fn strangers<const N: usize>(names: [&str; N]) -> (String, [Caller; N]) {
    let (mut authority, key) = (named("another front proxy"), KeyPair::generate().unwrap());
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let pem = authority.self_signed(&key).unwrap().pem();
    let issuer = Issuer::new(authority, key);
    let callers = names.map(|name| {
        let (mut leaf, key) = (named(name), KeyPair::generate().unwrap());
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        let stem: PathBuf = scratch_dir("client").join("client");
        std::fs::write(stem.with_extension("crt"), leaf.signed_by(&key, &issuer).unwrap().pem()).unwrap();
        std::fs::write(stem.with_extension("key"), key.serialize_pem()).unwrap();
        Caller::Certificate(stem)
    });
    (pem, callers)
}

fn claiming_to_be_admin(fleet: &Fleet, caller: &Caller) -> Http {
    fleet.direct(caller).header("x-remote-user", "admin").header("x-remote-group", "system:masters")
}

#[tokio::test]
async fn identity_headers_count_only_from_the_front_proxy() {
    let fleet = Fleet::shared().await;
    let member = format!("{MEMBERS}/member-1");
    claiming_to_be_admin(&fleet, &fleet.front_proxy()).get(&member).await.ok();
    let (_, [lookalike]) = strangers(["front-proxy-client"]);
    for caller in [Caller::Anonymous, Caller::Token("made-up".to_owned()), lookalike] {
        let forger = claiming_to_be_admin(&fleet, &caller);
        forger.get(&member).await.refused(401);
        forger.post(PROJECTS, &project("forged", json!({}))).await.refused(401);
    }
    fleet.direct(&fleet.front_proxy()).get(&member).await.refused(401);
    fleet.direct(&fleet.front_proxy()).header("x-remote-user", "nobody").get(&member).await.refused(403);
    for path in ["/livez", "/readyz"] {
        assert_eq!(fleet.direct(&Caller::Anonymous).get(path).await.code, 200);
    }
}

#[tokio::test]
async fn a_change_to_the_hubs_front_proxy_settings_needs_no_restart() {
    let fleet = Fleet::shared().await;
    let hub = fleet.hub.http().await;
    let (authority, callers) = strangers(["second-proxy", "unlisted-proxy"]);
    // Each keeps its connection, on which the server must change its mind.
    let [listed, unlisted] = callers.map(|caller| claiming_to_be_admin(&fleet, &caller));
    let answers = async |code: u16| {
        eventually("the new settings", async || {
            let response = listed.try_send("GET", MEMBERS, None).await?;
            ensure!(response.code == code, response.text);
            Ok(())
        })
        .await
    };
    answers(401).await;

    let original = hub.get(SETTINGS).await.ok()["data"].take();
    let widened = json!({
        "requestheader-client-ca-file": text(&original["requestheader-client-ca-file"]) + &authority,
        "requestheader-allowed-names": r#"["front-proxy-client","second-proxy"]"#,
    });
    hub.merge(SETTINGS, json!({"data": widened})).await.ok();
    answers(200).await;
    unlisted.get(MEMBERS).await.refused(401);

    hub.merge(SETTINGS, json!({"data": original})).await.ok();
    answers(401).await;
    hub.get(MEMBERS).await.ok();
}
