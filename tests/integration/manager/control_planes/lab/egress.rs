//! What a tenant can make its API server dial, under a network plugin that enforces NetworkPolicies.

use super::*;
use crate::harness::{Cmd, go_program};

/// Two addresses of the worker's machine, where nothing listens.
const PRIVATE: &str = "10.200.0.2:9";
const PUBLIC: &str = "198.51.100.2:9";

/// Waits until a webhook at `address` shows whether the API server's packets arrive there.
async fn reaches(inside: &Cluster, address: &str, expected: bool) {
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["podtemplates"], "operations": ["CREATE"]});
    let webhook = json!({
        "name": "dial.example.com", "clientConfig": {"url": format!("https://{address}/")}, "rules": [rule],
        "timeoutSeconds": 3, "sideEffects": "None", "admissionReviewVersions": ["v1"],
    });
    let (api_version, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    inside
        .apply(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "dial"}, "webhooks": [webhook]}))
        .await;
    let template = json!({"spec": {"containers": [{"name": "a", "image": "a"}]}});
    let object = json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "a"}, "template": template});
    eventually(&format!("{address} to be reached: {expected}"), async || {
        let output = inside.kubectl("create --dry-run=server --validate=false -f -").stdin(&object).output().await;
        let error = String::from_utf8_lossy(&output.stderr);
        let signs: &[_] = if expected {
            &["connection refused", "HTTP response", "x509"]
        } else {
            &["deadline", "imeout exceeded", "i/o timeout"]
        };
        ensure!(error.contains(address) && signs.iter().any(|sign| error.contains(sign)), "{error}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn an_api_server_reaches_only_public_addresses_and_what_the_settings_allow() {
    let plugin = go_program("tests/network", "./policies");
    let lab = Lab::for_installing().await;
    lab.install().await;
    lab.offer(NEW).await;
    let (_machine, plane) = tokio::join!(lab.machine(), plane_in(&lab, "egress"));
    // Turning the tunnel off opens nothing.
    plane.apply(lean(NEW, json!({"tunnel": {"enabled": false}}))).await;
    plane.ready().await;
    let inside = plane.inside().await;
    let managers = lab.get("pods -n airfield-system -l app.kubernetes.io/name=airfield-server").await.unwrap();
    let pod = format!("{}:10250", managers["items"][0]["status"]["podIP"].as_str().unwrap());
    let service = lab.get("service airfield-server -n airfield-system").await.unwrap();
    let service = format!("{}:443", service["spec"]["clusterIP"].as_str().unwrap());
    for address in [&pod, &service, PRIVATE] {
        reaches(&inside, address, true).await;
    }

    let mut plugin = Cmd::new(plugin).env("KUBECONFIG", &lab.kubeconfig).spawn();
    for (address, expected) in [(PRIVATE, false), ("10.200.0.2:53", false), (&service, false), (PUBLIC, true)] {
        reaches(&inside, address, expected).await;
    }
    // A new pod finds and reaches its etcd, and the operator reaches both.
    plane.patch(json!({"tunnel": {"enabled": true}})).await;
    plane.ready().await;
    remember(&inside, "enforced").await;

    plane.patch(json!({"paused": true})).await;
    lab.configure(json!({"controlPlanes": {"allowedNetworks": ["10.0.0.0/8"]}})).await;
    reaches(&inside, PRIVATE, true).await;
    reaches(&inside, &pod, false).await;
    let addresses = json!([{"type": "ExternalIP", "address": PUBLIC.trim_end_matches(":9")}]);
    let node =
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "public"}, "status": {"addresses": addresses}});
    lab.kubectl("create -f -").stdin(node).ok().await;
    reaches(&inside, PUBLIC, false).await;

    lab.kubectl("delete node public").ok().await;
    plugin.send("stop").await;
    plugin.wait().await;
    plane.delete().await;
    lab.configure(json!({})).await;
}
