//! Hosted control planes, from the real binaries.

mod adopting;
mod crashes;
mod datastores;
mod gateway;
mod hardening;
mod kubelets;
mod lab;
mod lifecycle;
mod limits;
mod openshift;
mod operators;
mod released;
mod rotation;
mod sleep;
mod status;
mod upgrades;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{API_VERSION, Manager, Member, awaited, condition, create_project, gone};
use crate::harness::{Cluster, eventually, path_of, scratch_file};

const OLD: &str = "v1.33.4";
const NEW: &str = "v1.34.3";

/// One control plane, as the administrator of its member or a user of the hub sees it.
#[derive(Clone)]
struct Plane {
    /// Where it is applied and read.
    api: Cluster,
    member: Cluster,
    kind: (&'static str, &'static str),
    project: String,
    name: String,
}

impl Plane {
    fn local(member: &Cluster, project: &str, name: &str) -> Self {
        let kind = (API_VERSION, "LocalControlPlane");
        Self { api: member.clone(), member: member.clone(), kind, project: project.into(), name: name.into() }
    }

    /// A control plane in a new project of the fleet API.
    async fn through_hub(hub: &Cluster, member: (&str, &Cluster), project: &str, name: &str) -> Self {
        let api_version = "fleet.airfield.dev/v1alpha1";
        let spec = json!({"member": member.0});
        hub.apply(json!({"apiVersion": api_version, "kind": "Project", "metadata": {"name": project}, "spec": spec}))
            .await;
        awaited(hub, &format!("project {project}"), |it| condition(it, "Ready")["status"] == "True").await;
        Self { api: hub.clone(), kind: (api_version, "ControlPlane"), ..Self::local(member.1, project, name) }
    }

    fn words(&self) -> String {
        format!("{} {} -n {}", self.kind.1.to_lowercase(), self.name, self.project)
    }

    fn manifest(&self, spec: Value) -> Value {
        let metadata = json!({"namespace": self.project, "name": self.name});
        json!({"apiVersion": self.kind.0, "kind": self.kind.1, "metadata": metadata, "spec": spec})
    }

    async fn apply(&self, spec: Value) {
        self.api.apply(self.manifest(spec)).await;
    }

    fn patching(&self, spec: Value) -> crate::harness::Cmd {
        self.api.kubectl("patch --type merge").words(&self.words()).args(["-p", &json!({"spec": spec}).to_string()])
    }

    async fn patch(&self, spec: Value) {
        self.patching(spec).ok().await;
    }

    /// Waits until a status that is up to date with the spec makes `holds` true.
    async fn until(&self, holds: impl Fn(&Value) -> bool) -> Value {
        let (http, path) = (self.api.http().await, path_of(&self.words()));
        eventually(&self.words(), async || {
            let plane = http.fetch(&path).await?;
            let current = condition(&plane, "Ready")["observedGeneration"] == plane["metadata"]["generation"];
            ensure!(current && holds(&plane), "{:#}", plane["status"]);
            Ok(plane)
        })
        .await
    }

    /// Waits for a reason of Ready, and returns its message.
    async fn reason(&self, reason: &str) -> String {
        let plane = self.until(|plane| condition(plane, "Ready")["reason"] == reason).await;
        condition(&plane, "Ready")["message"].as_str().unwrap().to_owned()
    }

    /// Waits until it is Ready, and returns its status.
    async fn ready(&self) -> Value {
        self.until(|plane| condition(plane, "Ready")["status"] == "True").await["status"].take()
    }

    async fn namespace(&self) -> String {
        let plane = self.until(|plane| plane["status"]["namespace"].is_string()).await;
        plane["status"]["namespace"].as_str().unwrap().to_owned()
    }

    /// The hosted cluster, by its kubeconfig Secret as that is now.
    async fn inside(&self) -> Cluster {
        let secret =
            awaited(&self.member, &format!("secret {}-kubeconfig -n {}", self.name, self.project), |_| true).await;
        Cluster::from_text(&decoded(&secret["data"]["value"]))
    }

    async fn delete(&self) {
        self.api.kubectl("delete --wait=false").words(&self.words()).ok().await;
        gone(&self.api, &self.words()).await;
    }
}

fn decoded(data: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(data.as_str().unwrap()).unwrap()).unwrap()
}

fn holds(plane: &Value, type_: &str) -> bool {
    condition(plane, type_)["status"] == "True"
}

/// Leaves a Secret in a hosted cluster, for [`recall`].
async fn remember(inside: &Cluster, name: &str) {
    let data = json!({"note": format!("remember {name}")});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
    eventually("a write", async || inside.kubectl("apply --server-side -f -").stdin(&secret).run().await).await;
}

async fn recall(inside: &Cluster, name: &str) {
    let secret = awaited(inside, &format!("secret {name}"), |_| true).await;
    assert_eq!(decoded(&secret["data"]["note"]), format!("remember {name}"));
}

/// Every process whose command line names `folder`, found without the pid files.
pub fn processes(folder: &Path) -> BTreeMap<i32, String> {
    let found = std::fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| {
        let line = String::from_utf8_lossy(&std::fs::read(entry.path().join("cmdline")).ok()?).into_owned();
        let mut words = line.split('\0').map(|word| word.rsplit('/').next().unwrap_or_default());
        let name = words.find(|word| *word != "airfield")?.to_owned();
        line.contains(folder.to_str()?).then_some((entry.file_name().to_str()?.parse().ok()?, name))
    });
    found.collect()
}

fn names(processes: &BTreeMap<i32, String>) -> Vec<&str> {
    let mut names: Vec<_> = processes.values().map(String::as_str).collect();
    names.sort();
    names
}

/// Waits until exactly these processes, in the order of their names, run in `folder`.
async fn runs(folder: &Path, wanted: &[&str]) {
    eventually("the processes", async || {
        let running = processes(folder);
        ensure!(names(&running) == wanted, "{running:?}");
        Ok(())
    })
    .await;
}

/// Sends SIGKILL to a process called `name` of the control plane in `folder`, and says whether there was one.
fn kill(folder: &Path, name: &str) -> bool {
    let victim = processes(folder).into_iter().find(|(_, found)| found == name);
    victim.is_some_and(|(pid, _)| kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).is_ok())
}

/// A member of the test's own, with the project `shop`.
struct OwnMember {
    /// First, so that it ends before the member is purged and starts nothing there again.
    manager: Manager,
    member: Member,
    flags: String,
}

impl OwnMember {
    /// `settings` is the section `controlPlanes` of the manager's settings.
    async fn new(settings: Value) -> Self {
        let (member, file) =
            (Member::new().await, scratch_file("manager.yaml", json!({"controlPlanes": settings}).to_string()));
        let flags = format!("--identity only --config {}", file.display());
        let manager = member.manager(&flags).await;
        create_project(&member.cluster, "shop").await;
        Self { member, manager, flags }
    }

    fn plane(&self, name: &str) -> Plane {
        Plane::local(&self.member.cluster, "shop", name)
    }

    fn state_dir(&self) -> PathBuf {
        self.member.cluster.dir.join("planes")
    }

    async fn crash_manager(&mut self) {
        self.manager.process.signal(Signal::KILL);
        self.manager.process.wait().await;
        self.manager = self.member.manager(&self.flags).await;
    }
}

/// A spec for just etcd and the API server, which is all that many tests need.
fn lean(version: &str, more: Value) -> Value {
    let mut spec =
        json!({"version": version, "controllerManager": {"enabled": false}, "scheduler": {"enabled": false}});
    json_patch::merge(&mut spec, &more);
    spec
}

/// Stock client-go, writing and reading without a pause until it is told to stop.
struct SteadyClient(crate::harness::Process);

impl SteadyClient {
    async fn start(program: crate::harness::Cmd, inside: &Cluster) -> Self {
        let mut process = program.env("KUBECONFIG", &inside.kubeconfig).spawn();
        process.line_with("writing").await;
        Self(process)
    }

    /// Fails if a request failed, or a write that was acknowledged is missing.
    async fn finish(self) {
        assert_eq!(self.failures().await, json!([]));
    }

    /// The requests that failed. Fails if a write that was acknowledged is missing.
    async fn failures(mut self) -> Value {
        self.0.send("stop").await;
        let report: Value = serde_json::from_str(&self.0.line().await).unwrap();
        println!("steady client: {report}");
        assert!(report["acknowledged"].as_u64().unwrap() >= 20, "{report}");
        assert_eq!(report["lost"], json!([]));
        report["failed"].clone()
    }
}
