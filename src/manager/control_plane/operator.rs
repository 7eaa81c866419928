//! Starting, replacing and stopping operators, in either runtime.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::{Pod, Service, ServiceAccount};
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::runtime::watcher;
use kube::{Api, Resource};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::home;
use crate::api::control_plane::LocalControlPlane;
use crate::api::hosting::{COMPONENT_LABEL, Component};
use crate::manager::{Context, Runtime};
use crate::operator::assignment::{Assignment, MANAGED_BY};
use crate::operator::runtime::last_words;
use crate::operator::runtime::pods::{instances, manifests};
use crate::operator::runtime::processes::{Folder, write};
use crate::operator::{Error, Problem};
use crate::process;
use crate::reconcile::manifest::{ensure, fingerprint};
use crate::reconcile::{Cache, Key, Queue, delete_exactly};
use crate::telemetry::chain;

const NAME: &str = "operator";
const POLL: Duration = Duration::from_millis(500);
/// An operator that ends sooner than this after its start, twice running, is reported, and not started for as long.
const TOO_SOON: Duration = Duration::from_secs(2);
const LONGEST_ABSENCE: Duration = Duration::from_secs(60);
const GRACE: Duration = Duration::from_secs(2);
const TOKEN_LIFETIME: Duration = Duration::from_hours(30 * 24);
const TOKEN_REFRESH: Duration = Duration::from_hours(12);

pub enum Operators {
    Pods { deployments: Cache<Deployment>, pods: Cache<Pod> },
    Processes(Mutex<HashMap<String, Started>>),
}

/// An operator process that should be running.
#[derive(Clone)]
pub struct Started {
    key: Key,
    folder: Folder,
    at: Option<Instant>,
    early_ends: u32,
}

impl Operators {
    pub fn new(cx: &Context) -> Self {
        let ours = format!("{}={}", MANAGED_BY.0, MANAGED_BY.1);
        let (deployments, pods) = (format!("metadata.name={NAME}"), format!("{ours},{COMPONENT_LABEL}={NAME}"));
        match cx.runtime {
            Runtime::Processes { .. } => Self::Processes(Mutex::default()),
            Runtime::Pods => Self::Pods {
                deployments: Cache::watch(
                    Api::all(cx.client.clone()),
                    watcher::Config::default().labels(&ours).fields(&deployments),
                ),
                pods: Cache::watch(Api::all(cx.client.clone()), watcher::Config::default().labels(&pods)),
            },
        }
    }

    /// Queues the control plane of an operator that needs attention.
    pub async fn watch(&self, cx: &Context, queue: &Queue) {
        match self {
            Self::Pods { deployments, pods } => {
                let (first, second) = (cx.namespaces.clone(), cx.namespaces.clone());
                queue
                    .on(deployments, move |one| home::tenant_of(&first, one))
                    .on(pods, move |one| home::tenant_of(&second, one));
            }
            Self::Processes(started) => loop {
                sleep(POLL).await;
                let mut started = started.lock();
                started.retain(|_, one| cx.control_planes.contains(&one.key));
                let dead = started.values().filter(|one| !process::is_running(&one.folder.pid_file(NAME)));
                dead.for_each(|one| queue.push(one.key.clone()));
            },
        }
    }

    pub fn is_running(&self, cx: &Context, namespace: &str) -> bool {
        match self {
            Self::Pods { pods, .. } => pods
                .in_namespace(namespace)
                .iter()
                .filter_map(|pod| instances::of(pod))
                .any(|one| one.ready && !one.terminating),
            Self::Processes(_) => {
                folder(cx, namespace).is_some_and(|folder| process::is_running(&folder.pid_file(NAME)))
            }
        }
    }

    /// Starts the operator, or replaces it if `assignment` names another. One that runs is otherwise left alone.
    pub async fn keep_running(
        &self,
        cx: &Context,
        plane: &LocalControlPlane,
        namespace: &str,
        assignment: &Assignment,
    ) -> Result<(), Error> {
        let (key, program, policy) = (Key::of(plane), &assignment.programs.operator, &assignment.policy);
        let args = [
            NAME.to_owned(),
            format!("--namespace={namespace}"),
            format!("--project={}", key.namespace),
            format!("--control-plane={}", key.name),
            format!("--kubernetes-version={}", assignment.version),
        ];
        // Not the whole manifest, which a newer manager may render differently.
        let revision = fingerprint(&json!([
            program,
            key.to_string(),
            assignment.version,
            policy.node_selector,
            policy.tolerations
        ]));
        match (self, folder(cx, namespace)) {
            (Self::Pods { deployments, pods }, _) => {
                deployments.synced().await;
                let deployment = deployments.get(&Key::new(namespace, NAME));
                let current = json!(deployment)["spec"].take();
                let intact = current["template"]["metadata"]["annotations"][manifests::REVISION] == revision
                    && current["template"]["spec"]["containers"][0]["image"] == *program
                    && current["replicas"] == 1
                    && current["paused"] != true;
                if !intact {
                    ensure(&cx.client, &manifests::operator(namespace, program, &args, &revision, policy)).await?;
                }
                let instances = pods.in_namespace(namespace).into_iter().filter_map(|pod| instances::of(&pod));
                let trouble =
                    instances.filter(|one| !one.terminating && one.revision == revision).find_map(|one| one.trouble);
                let trouble = trouble.or_else(|| absence(&*deployment?, Timestamp::now()));
                trouble.map_or(Ok(()), |trouble| {
                    Err(Problem::new(&trouble.reason, format!("{NAME} {}", trouble.message)).into())
                })
            }
            (Self::Processes(all), Some(folder)) => {
                let fresh = Started { key: key.clone(), folder, at: None, early_ends: 0 };
                let mut started = all.lock().remove(namespace).filter(|one| one.key == key).unwrap_or(fresh);
                let outcome = started.keep_running(cx, namespace, program, &args, &revision).await;
                all.lock().insert(namespace.to_owned(), started);
                outcome
            }
            (Self::Processes(_), None) => Ok(()),
        }
    }

    /// Stops the operator and the components, and with `destroy` removes what they kept outside the namespace.
    /// Returns whether nothing runs any more.
    pub async fn stop(&self, cx: &Context, namespace: &str, destroy: bool) -> Result<bool, Error> {
        match (self, folder(cx, namespace)) {
            (Self::Processes(started), Some(folder)) => {
                started.lock().remove(namespace);
                process::stop(&folder.pid_file(NAME), Duration::ZERO).await?;
                process::stop_all(&folder.0, if destroy { Duration::ZERO } else { GRACE }).await?;
                match fs::remove_dir_all(if destroy { folder.0 } else { folder.instances() }) {
                    Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
                    _ => Ok(true),
                }
            }
            // They go with their namespace.
            _ if destroy => Ok(true),
            _ => stop_pods(cx, namespace).await,
        }
    }
}

/// A pod on a dead node, or one that was never made, shows no trouble, and the status would stay as it left it.
fn absence(deployment: &Deployment, now: Timestamp) -> Option<Problem> {
    let conditions = deployment.status.as_ref()?.conditions.as_ref()?;
    let find = |type_, status| conditions.iter().find(|it| it.type_ == type_ && it.status == status);
    let since = find("Available", "False")?.last_transition_time.as_ref()?.0;
    let cause = find("ReplicaFailure", "True").and_then(|failure| failure.message.as_deref());
    let message =
        cause.map_or_else(|| format!("has had no ready pod since {since}"), |why| format!("has no pod: {why}"));
    (since + LONGEST_ABSENCE <= now).then(|| Problem::new("OperatorUnavailable", message))
}

fn folder(cx: &Context, namespace: &str) -> Option<Folder> {
    match &cx.runtime {
        Runtime::Processes { state_dir } => Some(Folder(state_dir.join(namespace))),
        Runtime::Pods => None,
    }
}

async fn stop_pods(cx: &Context, namespace: &str) -> Result<bool, Error> {
    let (client, all, params) = (|| cx.client.clone(), ListParams::default(), DeleteParams::background());
    // Listed first: an operator that is still there might make again what is deleted next.
    let pods = Api::<Pod>::namespaced(client(), namespace).list(&all).await?;
    Api::<Deployment>::namespaced(client(), namespace).delete_collection(&params, &all).await?;
    Api::<StatefulSet>::namespaced(client(), namespace).delete_collection(&params, &all).await?;
    let services = Api::<Service>::namespaced(client(), namespace);
    if let Some(service) = services.get_opt(Component::ApiServer.name()).await? {
        delete_exactly(&services, &service).await?;
    }
    Ok(pods.iter().all(|pod| instances::of(pod).is_none()))
}

impl Started {
    async fn keep_running(
        &mut self,
        cx: &Context,
        namespace: &str,
        program: &str,
        args: &[String],
        revision: &str,
    ) -> Result<(), Error> {
        let own = self.folder.0.join(NAME);
        let (pid_file, log, token) = (self.folder.pid_file(NAME), self.folder.log(NAME), own.join("token"));
        if fs::read_to_string(own.join("revision")).ok().as_deref() != Some(revision) {
            process::stop(&pid_file, GRACE).await?;
            write(&own.join("revision"), revision.as_bytes())?;
            (self.at, self.early_ends) = (None, 0);
        }
        let young = self.at.is_some_and(|at| at.elapsed() < TOO_SOON);
        if process::is_running(&pid_file) {
            if !young {
                self.early_ends = 0;
            }
            let age =
                fs::metadata(&token).and_then(|file| file.modified()).ok().and_then(|written| written.elapsed().ok());
            return if age.is_some_and(|age| age < TOKEN_REFRESH) {
                Ok(())
            } else {
                write_token(cx, namespace, &token).await
            };
        }
        let unavailable = |why: String| Err(Problem::new("OperatorUnavailable", format!("{NAME} {why}")).into());
        if young && self.early_ends > 0 {
            return unavailable(format!("exited: {}", last_words(&process::tail(&log, 20))));
        }
        self.early_ends += u32::from(young);
        write_token(cx, namespace, &token).await?;
        write(&own.join("kubeconfig"), kubeconfig(&cx.config, &token).as_bytes())?;
        let mut command = tokio::process::Command::new(program);
        command.args(args).arg("--kubeconfig").arg(own.join("kubeconfig")).arg("--state-dir").arg(&self.folder.0);
        match process::start(command, &pid_file, &log).await {
            Ok(_) => self.at = Some(Instant::now()),
            Err(error) => return unavailable(format!("does not start: {}", chain(&error))),
        }
        Ok(())
    }
}

async fn write_token(cx: &Context, namespace: &str, path: &Path) -> Result<(), Error> {
    let mut request = TokenRequest::default();
    request.spec.expiration_seconds = Some(TOKEN_LIFETIME.as_secs().cast_signed());
    request.meta_mut().name = Some(NAME.to_owned());
    let accounts = Api::<ServiceAccount>::namespaced(cx.client.clone(), namespace);
    let issued = accounts.create_token_request(NAME, &PostParams::default(), &request).await?;
    Ok(write(path, issued.status.map(|status| status.token).unwrap_or_default().as_bytes())?)
}

/// Reaches the member as the manager does, with the operator's own token.
fn kubeconfig(manager: &kube::Config, token: &Path) -> String {
    let roots: Vec<_> =
        manager.root_cert.iter().flatten().map(|der| pem::Pem::new("CERTIFICATE", der.clone())).collect();
    let cluster = json!({
        "server": manager.cluster_url.to_string(),
        "certificate-authority-data": (!roots.is_empty()).then(|| BASE64_STANDARD.encode(pem::encode_many(&roots))),
        "certificate-authority": manager.root_cert_file.as_ref().filter(|_| roots.is_empty()),
        "insecure-skip-tls-verify": manager.accept_invalid_certs,
        "tls-server-name": manager.tls_server_name,
    });
    json!({
        "current-context": NAME,
        "contexts": [{"name": NAME, "context": {"cluster": NAME, "user": NAME}}],
        "clusters": [{"name": NAME, "cluster": cluster}],
        "users": [{"name": NAME, "user": {"tokenFile": token.to_string_lossy()}}],
    })
    .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operator_that_stays_away_is_reported() {
        let report = |status: &str, second| {
            let available = json!({"type": "Available", "status": status, "lastTransitionTime": Timestamp::UNIX_EPOCH});
            let deployment = serde_json::from_value(json!({"status": {"conditions": [available]}})).unwrap();
            absence(&deployment, Timestamp::from_second(second).unwrap()).map(|problem| problem.message)
        };
        assert_eq!([report("False", 59), report("True", 60)], [None, None]);
        assert_eq!(report("False", 60).unwrap(), "has had no ready pod since 1970-01-01T00:00:00Z");
    }
}
