//! The certificate that the server issues itself.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{Fleet, Http, Process, airfield, eventually, free_port};

const API_SERVICE: &str = "/apis/apiregistration.k8s.io/v1/apiservices/v1alpha1.fleet.airfield.dev";
const SECRET: &str = "/api/v1/namespaces/airfield-system/secrets/airfield-server-ca";
const MEMBERS: &str = "/apis/fleet.airfield.dev/v1alpha1/members";

fn replica(fleet: &Fleet, port: u16) -> Process {
    let command = airfield(&format!("serve --listen 127.0.0.1:{port} --ca-lifetime 45s --kubeconfig"));
    command.arg(fleet.credential("server")).spawn()
}

fn trusted(api_service: &Value) -> Vec<Vec<u8>> {
    let bundle = BASE64_STANDARD.decode(api_service["spec"]["caBundle"].as_str().unwrap_or_default()).unwrap();
    pem::parse_many(bundle).unwrap().into_iter().map(pem::Pem::into_contents).collect()
}

/// Makes a new connection that trusts only `roots`, as the hub may at any moment.
async fn handshake(port: u16, roots: &[Vec<u8>]) -> anyhow::Result<Value> {
    let mut config = kube::Config::new(format!("https://127.0.0.1:{port}").parse()?);
    config.root_cert = Some(roots.to_vec());
    config.tls_server_name = Some("airfield-server.airfield-system.svc".to_owned());
    Http::new(config).fetch("/livez").await
}

#[tokio::test]
async fn replicas_rotate_their_ca_and_fail_no_request() {
    let fleet = Fleet::private(0).await;
    let hub = fleet.hub.http().await;
    fleet.stop("server").await;
    hub.send("PATCH", API_SERVICE, Some(&json!({"spec": {"caBundle": null}}))).await;
    let ports = [fleet.port("server"), free_port()];
    let replicas = ports.map(|port| replica(&fleet, port));

    let first = eventually("both replicas to be trusted", async || {
        let roots = trusted(&hub.fetch(API_SERVICE).await?);
        for port in ports {
            handshake(port, &roots).await?;
        }
        hub.fetch(MEMBERS).await?;
        roots.into_iter().next().context("no CA")
    })
    .await;
    assert_eq!(hub.send("DELETE", SECRET, None).await.code, 200);

    let mut seen = BTreeSet::new();
    let rotate = async {
        loop {
            let roots = trusted(&hub.fetch(API_SERVICE).await.unwrap());
            for port in ports {
                handshake(port, &roots).await.unwrap();
            }
            hub.fetch(MEMBERS).await.unwrap();
            seen.extend(roots.iter().cloned());
            if !roots.contains(&first) {
                return;
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::time::timeout(crate::harness::DEADLINE, rotate).await.expect("the first CA never retired");
    assert_eq!(seen.len(), 2, "the replicas must agree on one successor");
    for replica in &replicas {
        assert_eq!(replica.log().matches("issued a serving certificate").count(), 2, "{}", replica.log());
    }
    eventually("the Secret to hold just the successor", async || {
        ensure!(hub.fetch(SECRET).await?["data"].as_object().is_some_and(|files| files.len() == 2));
        Ok(())
    })
    .await;
}
