//! A member's manager, tested on the member itself.

mod backups;
mod bootstrap;
mod confinement;
mod control_planes;
mod election;
mod lab;
mod moves;
mod projects;
mod s3;

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{Bare, Cluster, Cmd, Http, Process, airfield, awaited, condition, eventually, free_port, gone};

const API_VERSION: &str = "core.airfield.dev/v1alpha1";

fn project(name: &str) -> Value {
    json!({"apiVersion": API_VERSION, "kind": "LocalProject", "metadata": {"name": name}})
}

fn control_plane(project: &str, name: &str, mut spec: Value) -> Value {
    spec["version"] = "v1.34.3".into();
    let metadata = json!({"namespace": project, "name": name, "labels": {"name": name}});
    json!({"apiVersion": API_VERSION, "kind": "LocalControlPlane", "metadata": metadata, "spec": spec})
}

async fn project_with_reason(member: &Cluster, name: &str, reason: &str) -> Value {
    awaited(member, &format!("localproject {name}"), |project| condition(project, "Ready")["reason"] == reason).await
}

async fn create_project(member: &Cluster, name: &str) -> Value {
    member.apply(project(name)).await;
    project_with_reason(member, name, "Active").await
}

/// A hosted control plane, as its administrator.
async fn hosted(member: &Cluster, project: &str, name: &str) -> Cluster {
    let secret = awaited(member, &format!("secret {name}-kubeconfig -n {project}"), |_| true).await;
    let kubeconfig = BASE64_STANDARD.decode(secret["data"]["value"].as_str().unwrap()).unwrap();
    Cluster::from_text(&String::from_utf8(kubeconfig).unwrap())
}

/// Has an admission policy refuse deleting what `rule` matches, such as `example`. Returns its binding's name.
async fn forbid_deleting(member: &Cluster, mut rule: Value, example: &str) -> String {
    (rule["apiVersions"], rule["operations"]) = (json!(["*"]), json!(["DELETE"]));
    member.enforce(rule, "false", &format!("delete {example}")).await
}

/// A cluster with a member's CRDs and rights, and no manager yet.
struct Member {
    cluster: Bare,
    credential: Cluster,
}

struct Manager {
    process: Process,
    http: Http,
}

impl Member {
    async fn new() -> Self {
        let cluster = Cluster::bare().await;
        cluster.install_member().await;
        Self { credential: cluster.as_service_account("airfield-system", "airfield-manager").await, cluster }
    }

    async fn manager(&self, flags: &str) -> Manager {
        self.manager_from(airfield(""), flags).await
    }

    async fn manager_from(&self, program: Cmd, flags: &str) -> Manager {
        let port = free_port();
        let process = program
            .words(&format!("manager --runtime processes --listen 127.0.0.1:{port} {flags}"))
            .args([Path::new("--kubeconfig"), &self.credential.kubeconfig])
            .args([Path::new("--state-dir"), &self.cluster.dir.join("planes")])
            .spawn();
        let http = Http::plain(port);
        eventually("a manager", async || http.fetch("/readyz").await.map_err(|error| error.context(process.log())))
            .await;
        Manager { process, http }
    }
}
