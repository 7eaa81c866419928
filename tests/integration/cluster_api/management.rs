//! Management clusters, and the Clusters on them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{
    Cluster, Cmd, Http, Process, airfield, awaited, condition, eventually, free_port, go_module, go_program,
    repository, scratch_dir, search_path, unique,
};

pub const REPOSITORY: &str = concat!("deploy/clusterctl/control-plane-airfield/v", env!("CARGO_PKG_VERSION"));
pub const VERSION: &str = "v1.34.3";

/// Cluster API's programs.
pub struct ClusterApi {
    controllers: PathBuf,
    module: PathBuf,
    /// With clusterctl, and an empty folder for its settings.
    home: PathBuf,
}

impl ClusterApi {
    pub fn build() -> Self {
        let (home, clusterctl) =
            (scratch_dir("clusterctl"), go_program("tests/go", "sigs.k8s.io/cluster-api/cmd/clusterctl"));
        std::os::unix::fs::symlink(clusterctl, home.join("clusterctl")).unwrap();
        Self { controllers: go_program("tests/go", "./capi"), module: go_module("sigs.k8s.io/cluster-api"), home }
    }

    /// See tests/go/capi.
    pub async fn start(&self, cluster: &Cluster) -> Process {
        let command = cluster.command(&self.controllers).env("TMPDIR", &self.home);
        let mut process = command.arg("--module").arg(&self.module).spawn();
        process.line_with("ready").await;
        process
    }

    /// A program that finds clusterctl, and the variables of an infrastructure provider.
    pub fn command(&self, cluster: &Cluster, program: &str) -> Cmd {
        let path = OsString::from_iter([self.home.clone().into(), ":".into(), search_path()]);
        let command = cluster.command(program).env("PATH", path).env("XDG_CONFIG_HOME", self.home.join("config"));
        command
            .env("CLUSTERCTL_DISABLE_VERSIONCHECK", "true")
            .env("INFRASTRUCTURE_API_VERSION", "infrastructure.cluster.x-k8s.io/v1beta2")
            .env("INFRASTRUCTURE_KIND", "TestCluster")
            .env("INFRASTRUCTURE_TEMPLATE_KIND", "TestClusterTemplate")
            .env("INFRASTRUCTURE_TEMPLATE_NAME", "default")
    }
}

/// `airfield cluster-api`, with the rights that deploy/ gives it.
pub struct Provider {
    _process: Process,
    http: Http,
}

impl Provider {
    /// `hub` is needed where that is another cluster.
    pub async fn install(management: &Cluster, hub: Option<&Cluster>) -> Self {
        let [crds, rbac] = ["crds", "rbac"].map(|file| repository(&format!("deploy/cluster-api/{file}.yaml")));
        management.kubectl("apply --server-side -f").arg(crds).arg("-f").arg(rbac).ok().await;
        management.established("-l cluster.x-k8s.io/v1beta2").await;
        if let Some(hub) = hub {
            let step = crate::harness::lab::guide_step("admin/use-cluster-api", "account");
            hub.command("bash").args(["-euo", "pipefail", "-c", &step]).env("PATH", search_path()).ok().await;
        }
        Self::start(management, hub).await
    }

    /// Returns once it leads, or another does.
    pub async fn start(management: &Cluster, hub: Option<&Cluster>) -> Self {
        let (port, account) =
            (free_port(), management.as_service_account("airfield-system", "airfield-cluster-api-manager").await);
        let mut command = airfield(&format!("cluster-api --namespace= --listen 127.0.0.1:{port}"));
        if let Some(hub) = hub {
            let account = hub.as_service_account("airfield-system", "management-1").await;
            command = command.args([Path::new("--hub-kubeconfig"), &account.kubeconfig]);
        }
        let (process, http) = (command.arg("--kubeconfig").arg(account.kubeconfig).spawn(), Http::plain(port));
        eventually("a provider", async || http.fetch("/readyz").await.map_err(|error| error.context(process.log())))
            .await;
        awaited(management, "lease airfield-cluster-api -n airfield-system", |_| true).await;
        Self { _process: process, http }
    }

    pub async fn metrics(&self) -> String {
        self.http.get("/metrics").await.text
    }

    pub async fn leads(&self) -> bool {
        self.metrics()
            .await
            .contains(r#"running_managed_controllers{name="cluster-api",manager="airfield-cluster-api"} 1"#)
    }
}

/// The Cluster `web` with its AirfieldControlPlane `web-plane`, in a namespace and a project of their own.
#[derive(Clone)]
pub struct Workload {
    pub hub: Cluster,
    pub management: Cluster,
    pub namespace: String,
    pub project: String,
}

impl Workload {
    /// Makes only the namespace.
    pub async fn new(hub: &Cluster, management: &Cluster) -> Self {
        let namespace = unique("team");
        management.kubectl("create namespace").arg(&namespace).ok().await;
        Self { hub: hub.clone(), management: management.clone(), namespace, project: unique("capi") }
    }

    /// Makes the project, and lets the namespace in.
    pub async fn grant(&self) {
        let grant = json!({"kind": "ServiceAccount", "name": "airfield-cluster-api", "namespace": self.namespace, "role": "edit"});
        let (metadata, spec) = (json!({"name": self.project}), json!({"access": [grant]}));
        self.hub.apply(json!({"apiVersion": "fleet.airfield.dev/v1alpha1", "kind": "Project", "metadata": metadata, "spec": spec})).await;
        let account = format!("system:serviceaccount:{}:airfield-cluster-api", self.namespace);
        let question = format!("auth can-i create controlplanes.fleet.airfield.dev -n {} --as {account}", self.project);
        eventually("the grant", async || self.hub.kubectl(&question).run().await).await;
    }

    pub async fn create(&self, mut spec: Value, network: Value) {
        (spec["project"], spec["version"]) = (self.project.as_str().into(), VERSION.into());
        let group = "controlplane.cluster.x-k8s.io";
        self.apply(&format!("{group}/v1alpha1"), "AirfieldControlPlane", "web-plane", spec).await;
        let reference = json!({"apiGroup": group, "kind": "AirfieldControlPlane", "name": "web-plane"});
        // Without one, Cluster API leaves the Cluster's Available unknown.
        self.apply("infrastructure.cluster.x-k8s.io/v1beta2", "TestCluster", "web", json!({})).await;
        let infrastructure =
            json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "TestCluster", "name": "web"});
        let mut spec = json!({"controlPlaneRef": reference, "infrastructureRef": infrastructure});
        json_patch::merge(&mut spec, &json!({"clusterNetwork": network}));
        self.apply("cluster.x-k8s.io/v1beta2", "Cluster", "web", spec).await;
    }

    /// One with a control plane that runs nothing, for tests that only ask whose it is.
    pub async fn stopped(hub: &Cluster, management: &Cluster) -> Self {
        let workload = Self::new(hub, management).await;
        workload.grant().await;
        workload.create(json!({"replicas": 0}), Value::Null).await;
        workload.reason("ScaledToZero").await;
        workload
    }

    pub async fn apply(&self, api_version: &str, kind: &str, name: &str, spec: Value) {
        let metadata = json!({"namespace": self.namespace, "name": name});
        self.management
            .apply(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}))
            .await;
    }

    /// In its namespace on the management cluster.
    pub fn kubectl(&self, words: &str) -> Cmd {
        self.management.kubectl(&self.here(words))
    }

    pub fn here(&self, words: &str) -> String {
        format!("{words} -n {}", self.namespace)
    }

    pub async fn patch(&self, words: &str, spec: Value) {
        self.kubectl(&format!("patch {words} --type merge -p {}", json!({"spec": spec}))).ok().await;
    }

    pub async fn object(&self, holds: impl Fn(&Value) -> bool) -> Value {
        awaited(&self.management, &self.here("airfieldcontrolplane web-plane"), holds).await
    }

    pub async fn cluster(&self, holds: impl Fn(&Value) -> bool) -> Value {
        awaited(&self.management, &self.here("cluster web"), holds).await
    }

    /// The ControlPlane, as kubectl names it on the hub.
    pub fn plane_words(&self) -> String {
        format!("controlplane web -n {}", self.project)
    }

    pub async fn plane(&self, holds: impl Fn(&Value) -> bool) -> Value {
        awaited(&self.hub, &self.plane_words(), holds).await
    }

    /// Waits for this reason of Ready, and returns its message.
    pub async fn reason(&self, reason: &str) -> String {
        let is_current = |it: &Value| it["status"]["observedGeneration"] == it["metadata"]["generation"];
        let object = self.object(|it| is_current(it) && condition(it, "Ready")["reason"] == reason).await;
        condition(&object, "Ready")["message"].as_str().unwrap_or_default().to_owned()
    }

    pub async fn secret(&self, name: &str, key: &str) -> String {
        let secret = awaited(&self.management, &self.here(&format!("secret {name}")), |_| true).await;
        String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap()).unwrap()).unwrap()
    }

    /// The hosted cluster, as Cluster API reaches it.
    pub async fn inside(&self) -> Cluster {
        Cluster::from_text(&self.secret("web-kubeconfig", "value").await)
    }

    /// Fails unless the control plane is the same as `before`, and not on its way out.
    pub async fn assert_kept(&self, before: &Value) {
        let now = &self.hub.get(&self.plane_words()).await.unwrap()["metadata"];
        assert_eq!((&now["uid"], &now["deletionTimestamp"]), (&before["metadata"]["uid"], &Value::Null));
    }
}

pub fn is(type_: &'static str) -> impl Fn(&Value) -> bool {
    move |object| condition(object, type_)["status"] == "True"
}
