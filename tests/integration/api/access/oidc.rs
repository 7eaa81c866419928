//! Tokens of an OIDC issuer, verified by a standby that forwards the caller to the serving replica.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use parking_lot::Mutex;
use rcgen::KeyPair;

use super::*;
use crate::harness::{Caller, Https, airfield, scratch_file};

struct Signer {
    id: String,
    key: KeyPair,
}

impl Signer {
    fn new() -> Self {
        Self { id: unique("key"), key: KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap() }
    }

    fn jwk(&self) -> Value {
        let (x, y) = self.key.public_key_raw()[1..].split_at(32);
        let [x, y] = [x, y].map(|coordinate| BASE64_URL_SAFE_NO_PAD.encode(coordinate));
        json!({"kty": "EC", "crv": "P-256", "kid": self.id, "x": x, "y": y})
    }

    fn sign(&self, claims: &Value) -> String {
        let header = Header { kid: Some(self.id.clone()), ..Header::new(Algorithm::ES256) };
        jsonwebtoken::encode(&header, claims, &EncodingKey::from_ec_pem(self.key.serialize_pem().as_bytes()).unwrap())
            .unwrap()
    }
}

/// An issuer's two documents, over HTTPS on loopback.
struct Issuer {
    url: String,
    key: Arc<Mutex<Value>>,
    key_fetches: Arc<AtomicUsize>,
    _server: Https,
}

impl Issuer {
    async fn start(fleet: &Fleet, key: Value) -> Self {
        let (key, key_fetches) = (Arc::new(Mutex::new(key)), Arc::new(AtomicUsize::new(0)));
        let (served_key, fetches) = (key.clone(), key_fetches.clone());
        let document = move |url: &str, path: &str, _| {
            if path != "/keys" {
                return json!({"issuer": url, "jwks_uri": format!("{url}/keys")});
            }
            fetches.fetch_add(1, Ordering::Relaxed);
            json!({"keys": [{"kty": "future"}, *served_key.lock()]})
        };
        let server = Https::start(fleet, document).await;
        Self { url: server.url.clone(), key, key_fetches, _server: server }
    }
}

#[tokio::test]
async fn only_a_current_token_for_this_audience_from_the_issuers_key_passes() {
    let fleet = Fleet::shared().await;
    let (hub, user, group, signer) = (fleet.hub.http().await, unique("user"), unique("group"), Signer::new());
    let by_name = shared_project(&hub, 1, json!([grant(&format!("sso:{user}"), "view")])).await;
    let by_group =
        shared_project(&hub, 2, json!([{"kind": "Group", "name": format!("team:{group}"), "role": "view"}])).await;
    let issuer = Issuer::start(&fleet, signer.jwk()).await;
    let settings = json!({"oidc": [{
        "issuer": issuer.url, "audiences": ["airfield"], "caFile": fleet.hub_pki("ca.crt"), "algorithms": ["ES256"],
        "usernamePrefix": "sso:", "groupsClaim": "groups", "groupsPrefix": "team:",
    }]});
    let server =
        fleet.extra_server(&["--config", scratch_file("server.yaml", settings.to_string()).to_str().unwrap()]).await;
    let with = |token: String| Http::new(fleet.direct_config(server.port, &Caller::Token(token)));
    let now = jiff::Timestamp::now().as_second();
    let claims = json!({"iss": issuer.url, "aud": "airfield", "sub": user, "groups": [group], "exp": now + 3600});

    until_lists(&with(signer.sign(&claims)), PROJECTS, &[&by_name, &by_group]).await;
    with(signer.sign(&claims)).delete(&format!("{PROJECTS}/{by_name}")).await.refused(403);

    let changes = [
        json!({"exp": now - 60}),
        json!({"exp": null}),
        json!({"nbf": now + 3600}),
        json!({"aud": "elsewhere"}),
        json!({"aud": null}),
        json!({"iss": format!("{}/other", issuer.url)}),
        json!({"sub": ""}),
    ];
    let mut refused = changes.map(|change| signer.sign(&merged(claims.clone(), change))).to_vec();
    let encoded = |value: &Value| BASE64_URL_SAFE_NO_PAD.encode(value.to_string());
    refused.extend(
        ["none", "ES256"]
            .map(|alg| format!("{}.{}.", encoded(&json!({"alg": alg, "kid": signer.id})), encoded(&claims))),
    );
    refused.push(Signer { id: signer.id.clone(), ..Signer::new() }.sign(&claims));
    let public_as_secret = EncodingKey::from_secret(signer.key.public_key_raw()).unwrap();
    refused.push(jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &public_as_secret).unwrap());
    for token in refused {
        with(token).get(PROJECTS).await.refused(401);
    }

    // After a rotation every request asks for an unknown key, but only one fetch follows.
    let next = Signer::new();
    *issuer.key.lock() = next.jwk();
    until_lists(&with(next.sign(&claims)), PROJECTS, &[&by_name, &by_group]).await;
    assert_eq!(issuer.key_fetches.load(Ordering::Relaxed), 2);
    with(signer.sign(&claims)).get(PROJECTS).await.refused(401);
    assert!(!server.process.log().contains(&encoded(&claims)));
}

#[tokio::test]
async fn an_unsafe_issuer_stops_the_server_with_the_cause() {
    let fleet = Fleet::shared().await;
    for (change, cause) in [
        (json!({"issuer": "http://127.0.0.1"}), "https://"),
        (json!({"audiences": []}), "audiences"),
        (json!({"algorithms": ["HS256"]}), "public keys"),
        (json!({"audience": "a"}), "unknown field"),
    ] {
        let settings = json!({"oidc": [merged(json!({"issuer": "https://127.0.0.1", "audiences": ["a"]}), change)]});
        let serve = airfield("serve --listen 127.0.0.1:0 --tls-cert-file none --tls-private-key-file none --config");
        let error = serve
            .arg(scratch_file("server.yaml", settings.to_string()))
            .arg("--kubeconfig")
            .arg(fleet.credential("server"))
            .fails()
            .await;
        assert!(error.contains(cause), "{error}");
    }
}
