//! A chart that holds a whole project, with a control plane that runs.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::health::Health;
use super::namespace;
use crate::api::objects::*;
use crate::harness::{Cluster, Fleet, Http, scratch_dir, tool, unique};

fn decoded(secret: &Value, key: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"][key])).unwrap()).unwrap()
}

/// The way in that Argo CD would take.
fn as_argo_cd(secret: &Value) -> Cluster {
    assert_eq!(secret["metadata"]["labels"]["argocd.argoproj.io/secret-type"], "cluster");
    let tls = serde_json::from_str::<Value>(&decoded(secret, "config")).unwrap()["tlsClientConfig"].take();
    let cluster = json!({"server": decoded(secret, "server"), "tls-server-name": tls["serverName"], "certificate-authority-data": tls["caData"]});
    let user = json!({"client-certificate-data": tls["certData"], "client-key-data": tls["keyData"]});
    let kubeconfig = json!({
        "current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": cluster}], "users": [{"name": "a", "user": user}],
    });
    Cluster::from_text(&kubeconfig.to_string())
}

async fn greeting(inside: &Http) -> Value {
    inside.get(&format!("{NAMESPACES}/default/configmaps/greeting")).await.ok()["data"]["text"].take()
}

#[tokio::test]
async fn helm_installs_upgrades_rolls_back_and_uninstalls_a_project() {
    let (fleet, name, chart) = (Fleet::exclusive().await, unique("chart"), scratch_dir("chart"));
    let (hub, argo) = (fleet.hub.http().await, unique("argocd"));
    hub.post(NAMESPACES, &json!({"metadata": {"name": argo}})).await.ok();
    let rights = "--clusterrole airfield-server-project --serviceaccount airfield-system:airfield-server";
    fleet.hub.kubectl(&format!("create rolebinding airfield -n {argo} {rights}")).ok().await;
    fleet.configure("server", &format!("argoCD: {{namespace: {argo}, selector: home={name}}}")).await;

    let off = json!({"enabled": false});
    let spec =
        json!({"paused": null, "controllerManager": off, "scheduler": off, "connectionSecret": {"name": "way-in"}});
    let manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: greeting}, data: {text: {{ .Values.text }} }}";
    let config = json!({"runPolicy": "Continuous", "selector": {"matchLabels": {"home": name}}, "manifests": [{"inline": manifest}]});
    let objects = [
        namespace(&name, json!({})),
        project(&name, json!({"displayName": "{{ .Values.text }}"})),
        merged(plane(&name, "staging"), json!({"spec": spec})),
        merged(crate::api::copies::naming(&[]), json!({"metadata": {"namespace": name}, "spec": config})),
    ];
    fs::create_dir(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: project, version: 1.0.0}").unwrap();
    fs::write(chart.join("templates/all.yaml"), objects.map(|it| it.to_string()).join("\n---\n")).unwrap();
    let helm = async |words: String| {
        fleet.hub.command(tool("helm")).words(&words).words("--wait").current_dir(&chart).ok().await
    };

    helm(format!("install {name} . --set text=first")).await;
    let mut health = Health::start().await;
    for path in [
        format!("{PROJECTS}/{name}"),
        format!("{}/staging", planes(&name)),
        format!("{FLEET}/namespaces/{name}/bootstrapconfigs/user"),
    ] {
        assert_eq!(health.of(&hub.get(&path).await.ok()).await, "Current Healthy", "{path}");
    }
    let (way_in, registered) =
        (format!("{NAMESPACES}/{name}/secrets/way-in"), format!("{NAMESPACES}/{argo}/secrets/airfield.staging.{name}"));
    let first = until(&hub, &way_in, |_| true).await;
    let inside = Cluster::from_text(&decoded(&first, "value")).http().await;
    assert_eq!(greeting(&inside).await, "first");
    helm(format!("upgrade {name} . --set text=second")).await;
    assert_eq!(greeting(&as_argo_cd(&until(&hub, &registered, |_| true).await).http().await).await, "second");
    helm(format!("rollback {name}")).await;
    assert_eq!(greeting(&inside).await, "first");

    let soon = format!("{:.0}", jiff::Timestamp::now() + jiff::SignedDuration::from_mins(30));
    hub.merge(&way_in, json!({"metadata": {"annotations": {"fleet.airfield.dev/expires": soon}}})).await.ok();
    let renewed = until(&hub, &way_in, |secret| secret["data"] != first["data"]).await;
    assert_eq!(greeting(&Cluster::from_text(&decoded(&renewed, "value")).http().await).await, "first");

    // Helm would miss the end of a control plane that outlasts its Namespace.
    let member = text(&hub.get(&format!("{PROJECTS}/{name}")).await.ok()["spec"]["member"]);
    let manager = member.replace("member", "manager");
    fleet.stop(&manager).await;
    tokio::join!(helm(format!("uninstall {name}")), async {
        let is_held = |it: &Value| condition(it, "NamespaceDeletionContentFailure")["status"] == "True";
        until(&hub, &format!("{NAMESPACES}/{name}"), is_held).await;
        fleet.start(&manager).await;
    });
    for path in [format!("{PROJECTS}/{name}"), format!("{NAMESPACES}/{name}"), registered] {
        until_gone(&hub, &path).await;
    }
}
