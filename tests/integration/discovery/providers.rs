//! Each provider against a real API server, which is both where the sources are and the cluster that they name.

use std::path::PathBuf;

use airfield::multicluster::{Clusters, Connection};
use anyhow::{Context, bail, ensure};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::Api;
use serde_json::{Value, json};

use super::{HOME, condition, discover, kubeconfig_of, secret};
use crate::harness::{Cluster, DEADLINE, Process, eventually, go, go_module, scratch_file};

const WHOAMI: &str = "sdk/go/internal/whoami";

/// The cluster and two ServiceAccounts, to rotate between.
struct Lab {
    cluster: Cluster,
    old: Cluster,
    new: Cluster,
}

#[tokio::test]
async fn every_provider_follows_its_sources() {
    drop(go(WHOAMI).await);
    let bare = Cluster::bare().await;
    for words in ["serviceaccount old", "serviceaccount new", "namespace tenant"] {
        bare.kubectl("create").words(words).ok().await;
    }
    let accounts = "--serviceaccount default:old --serviceaccount default:new";
    bare.kubectl("create clusterrolebinding accounts --clusterrole cluster-admin").words(accounts).ok().await;
    let (old, new) = tokio::join!(bare.as_service_account(HOME, "old"), bare.as_service_account(HOME, "new"));
    let lab = &Lab { cluster: bare.clone(), old, new };
    tokio::join!(
        kubeconfig_secrets(lab, "Secrets", "fleet.airfield.dev/kubeconfig"),
        kubeconfig_secrets(lab, "MulticlusterRuntime", "sigs.k8s.io/multicluster-runtime-kubeconfig"),
        argo_cd(lab),
        cluster_api(lab),
        cluster_profiles(lab),
        milo(lab, "internal", "infrastructure.miloapis.com/v1alpha1", "ProjectControlPlane", "ControlPlaneReady"),
        milo(lab, "external", "resourcemanager.miloapis.com/v1alpha1", "Project", "Ready"),
        member_projects(lab),
        fleet_projects(lab),
        hub(lab),
    );

    // An outage of the sources' server takes no cluster away, and what changes afterwards is seen.
    let clusters = discover(&bare, "type: Secrets").await;
    let source = |name| {
        secret(HOME, name, json!({"fleet.airfield.dev/kubeconfig": "true"}), &[("kubeconfig", &bytes(&lab.old))])
    };
    bare.apply(source("steady")).await;
    let steady = engaged(&clusters, "steady").await;
    bare.dev("stop bare").ok().await;
    bare.dev("start bare").ok().await;
    bare.apply(source("later")).await;
    engaged(&clusters, "later").await;
    assert!(!steady.closed().is_cancelled());
    drop(clusters);
    steady.closed().cancelled().await;
}

async fn kubeconfig_secrets(lab: &Lab, provider: &str, label: &str) {
    let name = &provider.to_lowercase();
    let source = |namespace, tier, kubeconfig: &[u8]| {
        secret(namespace, name, json!({label: "true", "tier": tier}), &[("kubeconfig", kubeconfig)])
    };
    let clusters = &discover(&lab.cluster, &format!("{{type: {provider}, selector: 'tier in (a, b)'}}")).await;
    lab.cluster.apply(source("tenant", "a", &bytes(&lab.old))).await;
    // Client-side, so that an annotation holds a copy of the Secret.
    lab.cluster.kubectl("apply -f -").stdin(source(HOME, "a", &bytes(&lab.old))).ok().await;
    let first = engaged_as(clusters, name, "old").await;
    let inventory = clusters.subscribe().borrow().clone();
    let sources: Vec<_> = inventory.iter().map(|cluster| cluster.source()).collect();
    assert_eq!(sources, [format!("Secret default/{name}")]);
    assert!(inventory.is_complete() && inventory.get(name).unwrap().annotations().is_empty());

    lab.cluster.apply(source(HOME, "b", &bytes(&lab.old))).await;
    let mut changes = clusters.subscribe();
    changes.wait_for(|now| now.get(name).unwrap().labels()["tier"] == "b").await.unwrap();
    assert_eq!(engaged(clusters, name).await, first);

    lab.cluster.apply(source(HOME, "b", &bytes(&lab.new))).await;
    let second = engaged_as(clusters, name, "new").await;
    assert!(first.closed().is_cancelled());
    lab.cluster.apply(source(HOME, "b", b"{")).await;
    unavailable(clusters, name, "BadKubeconfig").await;
    assert!(second.closed().is_cancelled());
    lab.cluster.apply(source(HOME, "c", &bytes(&lab.new))).await;
    gone(clusters, name).await;
    lab.cluster.apply(source(HOME, "a", &bytes(&lab.new))).await;
    deleted(lab, clusters, "secret", name).await;

    let allowed = discover(&lab.cluster, &format!("{{type: {provider}, namespaces: [tenant]}}")).await;
    engaged_as(&allowed, &format!("{name}.tenant"), "old").await;
}

async fn argo_cd(lab: &Lab) {
    let server = &kubeconfig_of(&lab.cluster)["clusters"][0]["cluster"];
    let source = |name, project: &str, mut config: Value| {
        config["tlsClientConfig"] = json!({"insecure": false, "caData": server["certificate-authority-data"]});
        let (url, config) = (server["server"].as_str().unwrap(), config.to_string());
        let data =
            [("server", url), ("config", &config), ("project", project)].map(|(key, text)| (key, text.as_bytes()));
        secret(HOME, name, json!({"argocd.argoproj.io/secret-type": "cluster"}), &data)
    };
    let clusters = &discover(&lab.cluster, "type: ArgoCd").await;
    lab.cluster.apply(source("argo-tenant", "shop", json!({"bearerToken": token(&lab.old)}))).await;
    lab.cluster.apply(source("argo", "", json!({"bearerToken": token(&lab.old)}))).await;
    engaged_as(clusters, "argo", "old").await;
    gone(clusters, "argo-tenant").await;
    engaged_as(&discover(&lab.cluster, "{type: ArgoCd, projectScoped: true}").await, "argo-tenant", "old").await;
    lab.cluster.apply(source("argo", "", json!({"execProviderConfig": {"command": "true"}}))).await;
    unavailable(clusters, "argo", "BadKubeconfig").await;
    lab.cluster.apply(source("argo", "", json!({"bearerToken": token(&lab.new)}))).await;
    engaged_as(clusters, "argo", "new").await;
    deleted(lab, clusters, "secret", "argo").await;
}

async fn cluster_api(lab: &Lab) {
    let credentials = |user| {
        secret(HOME, "capi-kubeconfig", json!({"cluster.x-k8s.io/cluster-name": "capi"}), &[("value", &bytes(user))])
    };
    let clusters = &complete_without_crd(lab, "type: ClusterApi").await;
    let current = |available| {
        let mut conditions = condition("ControlPlaneAvailable", available);
        json_patch::merge(
            &mut conditions[0],
            &json!({"reason": "Test", "message": "", "lastTransitionTime": "2027-01-01T00:00:00Z"}),
        );
        json!({"initialization": {"controlPlaneInitialized": true}, "conditions": conditions})
    };
    let deprecated = |ready| json!({"controlPlaneReady": ready});
    let versions = [("v1beta1", [true, false].map(deprecated)), ("v1beta2", [true, false].map(current))];
    for (version, [ready, unready]) in versions {
        lab.cluster.apply(clusters_crd(version)).await;
        lab.cluster.established("clusters.cluster.x-k8s.io").await;
        let (http, api_version) = (lab.cluster.http().await, format!("cluster.x-k8s.io/{version}"));
        let all = format!("/apis/{api_version}/namespaces/{HOME}/clusters");
        eventually("the kind to be served", async || http.fetch(&all).await).await;
        let source = json!({"apiVersion": api_version, "kind": "Cluster", "metadata": {"name": "capi"}, "spec": {"paused": false}});
        http.post(&all, &source).await.ok();
        let apply = async |status: &Value| {
            http.merge(&format!("{all}/capi/status"), json!({"status": status})).await.ok();
        };
        apply(&ready).await;
        unavailable(clusters, "capi", "NoCredentials").await;
        lab.cluster.apply(credentials(&lab.old)).await;
        engaged_as(clusters, "capi", "old").await;
        apply(&unready).await;
        unavailable(clusters, "capi", "SourceNotReady").await;
        apply(&ready).await;
        lab.cluster.apply(credentials(&lab.new)).await;
        engaged_as(clusters, "capi", "new").await;
        deleted(lab, clusters, "clusters.cluster.x-k8s.io", "capi").await;
        lab.cluster.kubectl("delete secret/capi-kubeconfig crd/clusters.cluster.x-k8s.io").ok().await;
    }
}

/// Cluster API's own CRD, with only one version, because another would need its webhook.
fn clusters_crd(version: &str) -> Value {
    let file = go_module("sigs.k8s.io/cluster-api").join("core/config/crd/bases/cluster.x-k8s.io_clusters.yaml");
    let mut crd: Value = serde_saphyr::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
    crd["spec"]["versions"].as_array_mut().unwrap().retain(|it| it["name"] == version);
    crd["spec"]["versions"][0]["storage"] = true.into();
    crd
}

async fn cluster_profiles(lab: &Lab) {
    const API: &str = "multicluster.x-k8s.io/v1alpha1";
    let credential = json!({
        "apiVersion": "client.authentication.k8s.io/v1",
        "kind": "ExecCredential",
        "status": {"token": token(&lab.old)},
    });
    let plugin = |command, argument: String| json!({"apiVersion": credential["apiVersion"], "command": command, "args": [argument]});
    let plugins = json!({"quick": plugin("echo", credential.to_string()), "failing": plugin("false", String::new())});
    let clusters =
        &complete_without_crd(lab, &json!({"type": "ClusterProfiles", "plugins": plugins}).to_string()).await;
    lab.cluster.install_crd(API, "ClusterProfile", "Namespaced").await;
    let source = |provider, healthy| {
        let offers = json!([{"name": provider, "cluster": kubeconfig_of(&lab.cluster)["clusters"][0]["cluster"]}]);
        let status = json!({"conditions": condition("ControlPlaneHealthy", healthy), "accessProviders": offers});
        object(API, "ClusterProfile", "profile", status)
    };
    lab.cluster.apply(source("unknown", true)).await;
    unavailable(clusters, "profile", "NoCredentials").await;
    lab.cluster.apply(source("quick", true)).await;
    engaged_as(clusters, "profile", "old").await;
    lab.cluster.apply(source("failing", true)).await;
    unavailable(clusters, "profile", "NoCredentials").await;
    lab.cluster.apply(source("quick", false)).await;
    unavailable(clusters, "profile", "SourceNotReady").await;
    let labels = json!({"x-k8s.io/cluster-inventory-consumer": "airfield", "x-k8s.io/cluster-profile": "profile"});
    lab.cluster.apply(secret(HOME, "for-profile", labels, &[("Config", &bytes(&lab.new))])).await;
    lab.cluster.apply(source("quick", true)).await;
    engaged_as(clusters, "profile", "new").await;
    deleted(lab, clusters, "clusterprofile", "profile").await;

    // Only the newer version is served, and the consumer's label is on the namespace of the Secret.
    const NEWER: &str = "multicluster.x-k8s.io/v1alpha2";
    lab.cluster.kubectl("delete secret/for-profile crd/clusterprofiles.multicluster.x-k8s.io").ok().await;
    lab.cluster.install_crd(NEWER, "ClusterProfile", "Namespaced").await;
    let mut newer = source("unknown", true);
    newer["apiVersion"] = NEWER.into();
    lab.cluster.http().await.post(&format!("/apis/{NEWER}/namespaces/{HOME}/clusterprofiles"), &newer).await.ok();
    for (name, namespace, user) in [("another-profiles", "other", &lab.old), ("its-own", HOME, &lab.new)] {
        let labels = json!({"x-k8s.io/cluster-profile": "profile", "x-k8s.io/cluster-profile-namespace": namespace});
        lab.cluster.apply(secret("tenant", name, labels, &[("Config", &bytes(user))])).await;
    }
    unavailable(clusters, "profile", "NoCredentials").await;
    lab.cluster.kubectl("label namespace tenant x-k8s.io/cluster-inventory-consumer=airfield").ok().await;
    engaged_as(clusters, "profile", "new").await;
    lab.cluster.kubectl("label namespace tenant x-k8s.io/cluster-inventory-consumer-").ok().await;
    unavailable(clusters, "profile", "NoCredentials").await;
}

async fn milo(lab: &Lab, mode: &str, api_version: &str, kind: &str, ready: &str) {
    let (server, file) = (server(lab), scratch_file("kubeconfig", bytes(&lab.old)));
    let usual = &complete_without_crd(lab, &format!("{{type: MiloProjects, mode: {mode}}}")).await;
    let overridden = json!({"type": "MiloProjects", "mode": mode, "address": server, "kubeconfig": file});
    let clusters = &discover(&lab.cluster, &overridden.to_string()).await;
    lab.cluster.install_crd(api_version, kind, "Cluster").await;
    let source = |holds| object(api_version, kind, "shop", json!({"conditions": condition(ready, holds)}));
    lab.cluster.apply(source(true)).await;
    let first = engaged_as(clusters, "shop", "old").await;
    std::fs::write(&file, bytes(&lab.new)).unwrap();
    engaged_as(clusters, "shop", "new").await;
    assert!(first.closed().is_cancelled());
    // Engaging sends nothing, so this address is never dialled.
    let address = match mode {
        "internal" => "https://milo-apiserver.project-shop.svc.cluster.local:6443/".to_owned(),
        _ => format!("{server}/apis/resourcemanager.miloapis.com/v1alpha1/projects/shop/control-plane"),
    };
    assert_eq!(engaged(usual, "shop").await.config().cluster_url.to_string(), address);
    lab.cluster.apply(source(false)).await;
    unavailable(clusters, "shop", "SourceNotReady").await;
    lab.cluster.apply(source(true)).await;
    deleted(lab, clusters, &format!("{kind}.{}", api_version.split('/').next().unwrap()), "shop").await;
}

/// With no manager, so that the test decides what is ready. The examples' test has real control planes.
async fn member_projects(lab: &Lab) {
    const API: &str = "core.airfield.dev/v1alpha1";
    let clusters = &complete_without_crd(lab, "{type: Projects, mode: internal}").await;
    lab.cluster.install_crd(API, "LocalProject", "Cluster").await;
    let in_go = &mut go(WHOAMI).await.env("KUBECONFIG", &lab.cluster.kubeconfig).arg("internal").spawn();
    let source = |holds| project(API, "LocalProject", holds);
    let credentials = |user: &Cluster| {
        // The kubeconfig's own address is the one from outside, which is never dialled.
        let outside = user.kubeconfig_text().replace(&server(lab), "https://127.0.0.1:1");
        let data = [("value", outside.as_bytes()), ("service", &server(lab).into_bytes())];
        secret("tenant", "default-kubeconfig", json!({}), &data)
    };
    // Another project's control plane takes connections and never answers.
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (mut hanging, address) = (source(true), format!("https://{}", silent.local_addr().unwrap()));
    hanging["metadata"]["name"] = HOME.into();
    let data = [("value", &*bytes(&lab.old)), ("service", address.as_bytes())];
    lab.cluster.apply(secret(HOME, "default-kubeconfig", json!({}), &data)).await;
    lab.cluster.apply(hanging).await;
    let _held = tokio::time::timeout(DEADLINE, silent.accept()).await.unwrap();

    lab.cluster.apply(source(true)).await;
    unavailable(clusters, "tenant", "NoCredentials").await;
    for (user, name) in [(&lab.old, "old"), (&lab.new, "new")] {
        lab.cluster.apply(credentials(user)).await;
        both_engaged_as(clusters, in_go, name).await;
    }
    unready_then_deleted(lab, clusters, in_go, source, "localproject").await;
}

/// Its credentials are the program's own, which rotate as a pod's do.
async fn fleet_projects(lab: &Lab) {
    const API: &str = "fleet.airfield.dev/v1alpha1";
    let (hub, token_file) = with_token_file(lab);
    lab.cluster.install_crd(API, "Project", "Cluster").await;
    let clusters =
        &discover(&hub, &json!({"type": "Projects", "mode": "external", "address": server(lab)}).to_string()).await;
    let in_go = &mut go(WHOAMI).await.env("KUBECONFIG", &hub.kubeconfig).args(["external", &server(lab)]).spawn();
    let source = |holds| project(API, "Project", holds);
    lab.cluster.apply(source(true)).await;
    both_engaged_as(clusters, in_go, "old").await;
    std::fs::write(token_file, token(&lab.new)).unwrap();
    both_engaged_as(clusters, in_go, "new").await;
    unready_then_deleted(lab, clusters, in_go, source, "projects.fleet.airfield.dev").await;
}

/// It has no source that could turn unready or be deleted.
async fn hub(lab: &Lab) {
    let (hub, token_file) = with_token_file(lab);
    let clusters = &discover(&hub, "{type: Hub, labels: {role: hub}}").await;
    engaged_as(clusters, "hub", "old").await;
    std::fs::write(token_file, token(&lab.new)).unwrap();
    engaged_as(clusters, "hub", "new").await;
}

async fn both_engaged_as(clusters: &Clusters, in_go: &mut Process, service_account: &str) {
    engaged_as(clusters, "tenant", service_account).await;
    in_go.line_with(&format!("tenant is system:serviceaccount:{HOME}:{service_account}")).await;
}

async fn unready_then_deleted(
    lab: &Lab,
    clusters: &Clusters,
    in_go: &mut Process,
    source: impl Fn(bool) -> Value,
    resource: &str,
) {
    lab.cluster.apply(source(false)).await;
    unavailable(clusters, "tenant", "SourceNotReady").await;
    in_go.line_with("tenant is gone").await;
    lab.cluster.apply(source(true)).await;
    both_engaged_as(clusters, in_go, "new").await;
    let label = |change| lab.cluster.kubectl("label").args([resource, "tenant", change]).ok();
    label("ignored=yes").await;
    in_go.line_with("tenant is gone").await;
    label("ignored-").await;
    both_engaged_as(clusters, in_go, "new").await;
    deleted(lab, clusters, resource, "tenant").await;
    in_go.line_with("tenant is gone").await;
}

fn project(api_version: &str, kind: &str, ready: bool) -> Value {
    let mut project = object(api_version, kind, "tenant", json!({"conditions": condition("ControlPlaneReady", ready)}));
    project["spec"] = json!({"controlPlane": {"version": "v1.34.3"}});
    project
}

/// The cluster by a kubeconfig that names a token's file, and that file.
fn with_token_file(lab: &Lab) -> (Cluster, PathBuf) {
    let (file, mut kubeconfig) = (scratch_file("token", token(&lab.old)), kubeconfig_of(&lab.old));
    kubeconfig["users"][0]["user"] = json!({"tokenFile": file});
    (Cluster::from_text(&kubeconfig.to_string()), file)
}

fn server(lab: &Lab) -> String {
    kubeconfig_of(&lab.cluster)["clusters"][0]["cluster"]["server"].as_str().unwrap().to_owned()
}

fn object(api_version: &str, kind: &str, name: &str, status: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "status": status})
}

fn bytes(user: &Cluster) -> Vec<u8> {
    user.kubeconfig_text().into()
}

fn token(user: &Cluster) -> String {
    kubeconfig_of(user)["users"][0]["user"]["token"].as_str().unwrap().to_owned()
}

async fn complete_without_crd(lab: &Lab, provider: &str) -> Clusters {
    let clusters = discover(&lab.cluster, provider).await;
    eventually("a complete inventory", async || {
        clusters.subscribe().borrow().is_complete().then_some(()).context("no")
    })
    .await;
    clusters
}

fn connection(clusters: &Clusters, name: &str) -> anyhow::Result<Connection> {
    let cluster = clusters.subscribe().borrow().get(name).cloned().context("not found")?;
    Ok(cluster.connection().map_err(Clone::clone)?.clone())
}

async fn engaged(clusters: &Clusters, name: &str) -> Connection {
    eventually(&format!("{name} to be engaged"), async || connection(clusters, name)).await
}

async fn engaged_as(clusters: &Clusters, name: &str, service_account: &str) -> Connection {
    eventually(&format!("{name} to be engaged as {service_account}"), async || {
        let connection = connection(clusters, name)?;
        let reviews = Api::<SelfSubjectReview>::all(connection.client());
        let review = json!(reviews.create(&Default::default(), &Default::default()).await?);
        let user = &review["status"]["userInfo"]["username"];
        ensure!(*user == format!("system:serviceaccount:{HOME}:{service_account}"), "{user}");
        Ok(connection)
    })
    .await
}

async fn unavailable(clusters: &Clusters, name: &str, reason: &str) {
    eventually(&format!("{name} to be {reason}"), async || {
        match clusters.subscribe().borrow().get(name).context("not found")?.connection() {
            Err(cause) if cause.reason() == reason => Ok(()),
            other => bail!("{other:?}"),
        }
    })
    .await
}

async fn gone(clusters: &Clusters, name: &str) {
    let absent = async || clusters.subscribe().borrow().get(name).is_none().then_some(()).context("still there");
    eventually(&format!("{name} to leave"), absent).await
}

async fn deleted(lab: &Lab, clusters: &Clusters, resource: &str, name: &str) {
    let connection = engaged(clusters, name).await;
    lab.cluster.kubectl("delete").args([resource, name]).ok().await;
    gone(clusters, name).await;
    assert!(connection.closed().is_cancelled() && clusters.client(name).is_none());
}
