//! Kubelets' serving certificates.

use super::*;
use crate::harness::{Cmd, Fleet, scratch_dir, unique};

#[tokio::test]
async fn a_node_gets_a_certificate_only_for_itself_and_only_api_servers_trust_it() {
    let (fleet, folder) = (Fleet::shared().await, scratch_dir("kubelets"));
    let plane = Plane::through_hub(&fleet.hub, ("member-2", &fleet.member(2)), &unique("kubelets"), "a").await;
    plane.apply(json!({"version": NEW, "scheduler": {"enabled": false}, "tunnel": {"enabled": true}})).await;
    plane.ready().await;
    plane.until(|plane| condition(plane, "TunnelConnected")["reason"] == "TunnelUnsupported").await;
    let inside = plane.inside().await;
    for (name, address) in [("one", "192.0.2.1"), ("two", "192.0.2.2")] {
        let addresses =
            json!([{"type": "InternalIP", "address": address}, {"type": "InternalDNS", "address": "*.test"}]);
        let node =
            json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": {"addresses": addresses}});
        inside.kubectl("create -f -").stdin(node).ok().await;
    }
    let (node, own) = (inside.as_user("system:node:one", &["system:nodes"]), "DNS:one,IP:192.0.2.1");
    let openssl = |words: &str| Cmd::new("openssl").words(words).current_dir(&folder);
    // The requests are looked at in the order of their names.
    for (name, user, names) in [
        ("address-of-another", &node, "DNS:one,IP:192.0.2.2"),
        ("by-no-node", &inside, own),
        ("name-of-another", &node, "DNS:two"),
        ("name-of-the-api", &node, "DNS:kubernetes"),
        ("uri", &node, "DNS:one,URI:spiffe://test/a"),
        ("wildcard", &node, "DNS:*.test"),
        ("z-its-own", &node, own),
    ] {
        let request = openssl("req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -subj")
            .words(&format!("/O=system:nodes/CN=system:node:one -addext subjectAltName={names}"));
        let spec = json!({
            "signerName": "kubernetes.io/kubelet-serving", "usages": ["digital signature", "server auth"],
            "request": BASE64_STANDARD.encode(request.ok().await),
        });
        let (api_version, kind) = ("certificates.k8s.io/v1", "CertificateSigningRequest");
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        user.kubectl("create --validate=false -f -").stdin(object).ok().await;
    }
    let signed =
        awaited(&inside, "certificatesigningrequests z-its-own", |it| it["status"]["certificate"].is_string()).await;
    let approved = inside.kubectl("get csr -o").arg("jsonpath={.items[?(@.status.conditions)].metadata.name}");
    assert_eq!(approved.ok().await, "z-its-own");

    std::fs::write(folder.join("leaf"), decoded(&signed["status"]["certificate"])).unwrap();
    for (ca, is_trusted) in [("kubelet-ca", true), ("kube-root-ca.crt", false)] {
        let published = awaited(&inside, &format!("configmap {ca} -n kube-system"), |_| true).await;
        std::fs::write(folder.join("ca"), published["data"]["ca.crt"].as_str().unwrap()).unwrap();
        assert_eq!(openssl("verify -CAfile ca leaf").output().await.status.success(), is_trusted, "{ca}");
    }
    plane.delete().await;
}
