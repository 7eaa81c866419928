//! Operators as Deployments, from images.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{Namespace, Pod, PodSpec, Service};
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::api::{DeleteParams, ListParams};
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};
use tokio::sync::OnceCell;

use super::interface::{OperatorProgram, Runtime};
use crate::api::control_plane::LocalControlPlane;
use crate::api::hosting::{COMPONENT_LABEL, Component};
use crate::api::reason::Reason;
use crate::api::release::{ReleaseSpec, Version};
use crate::contract::addresses::pods::{TUNNEL_SERVICE, etcd_host, port};
use crate::contract::{Assignment, MANAGED_BY, OperatorArgs, Policy, Problem, Programs};
use crate::manager::error::Error;
use crate::manager::own_namespace::control_plane_of;
use crate::pods::manifests::{self, REVISION};
use crate::pods::{egress, health};
use crate::reconcile::manifest::ensure;
use crate::reconcile::rbac::{READ_WRITE, rule};
use crate::reconcile::{Cache, Key, Queue, delete_exactly, is_deleting};

const NAME: &str = "operator";
/// An operator without a ready pod is reported after this long.
const ABSENCE_GRACE: Duration = Duration::from_secs(60);

pub struct Pods {
    client: Client,
    deployments: Cache<Deployment>,
    pods: Cache<Pod>,
    own_pod: OnceCell<PodSpec>,
}

impl Pods {
    pub fn new(client: Client) -> Self {
        let ours = format!("{}={}", MANAGED_BY.0, MANAGED_BY.1);
        let deployments = watcher::Config::default().labels(&ours).fields(&format!("metadata.name={NAME}"));
        let pods = watcher::Config::default().labels(&format!("{ours},{COMPONENT_LABEL}={NAME}"));
        Self {
            deployments: Cache::watch(Api::all(client.clone()), deployments),
            pods: Cache::watch(Api::all(client.clone()), pods),
            own_pod: OnceCell::new(),
            client,
        }
    }

    async fn own_pod(&self) -> Option<&PodSpec> {
        let (name, pods) = (std::env::var("POD_NAME").ok()?, Api::<Pod>::default_namespaced(self.client.clone()));
        let read = || async { pods.get(&name).await.map(|pod| pod.spec.unwrap_or_default()) };
        self.own_pod.get_or_try_init(read).await.ok()
    }
}

#[async_trait]
impl Runtime for Pods {
    async fn versions(&self, policy: &Policy) -> Vec<Version> {
        policy.versions.clone()
    }

    fn has_every_patch(&self) -> bool {
        true
    }

    async fn operator(&self, release: &ReleaseSpec, policy: &Policy) -> Option<OperatorProgram> {
        let program = match (&release.images.operator, &policy.operator_image) {
            (Some(pinned), _) => return Some(OperatorProgram::pinned(pinned.clone())),
            (None, Some(configured)) => configured.clone(),
            (None, None) => self.own_pod().await?.containers.first()?.image.clone()?,
        };
        Some(OperatorProgram { program, build: None, is_pinned: false })
    }

    async fn programs(&self, _: &ReleaseSpec, images: Programs) -> Result<Programs, Problem> {
        Ok(images)
    }

    fn brings_etcd(&self, release: &ReleaseSpec) -> bool {
        release.images.etcd.is_some()
    }

    async fn etcd_version(&self, image: &str) -> Option<Version> {
        crate::etcd::version::of_image(image)
    }

    fn exists(&self, _: &str) -> bool {
        true
    }

    async fn is_same_program(&self, one: &str, other: &str) -> bool {
        one == other
    }

    async fn pull_secrets(&self) -> Vec<String> {
        let secrets = self.own_pod().await.and_then(|pod| pod.image_pull_secrets.as_ref());
        secrets.into_iter().flatten().map(|secret| secret.name.clone()).collect()
    }

    fn operator_rules(&self) -> Vec<PolicyRule> {
        vec![
            rule("", &["pods"], &[], &["get", "list", "watch", "delete"]),
            rule("", &["services"], &[], &READ_WRITE),
            rule("", &["services"], &[TUNNEL_SERVICE], &["delete"]),
            rule("apps", &["deployments", "statefulsets"], &[], &READ_WRITE),
            rule("policy", &["poddisruptionbudgets"], &[], &READ_WRITE),
            rule("networking.k8s.io", &["networkpolicies"], &[], &READ_WRITE),
        ]
    }

    fn hub_rules(&self) -> Vec<PolicyRule> {
        vec![rule("", &["pods/portforward"], &[], &["get", "create"])]
    }

    async fn watch_operators(&self, _: &Cache<LocalControlPlane>, namespaces: &Cache<Namespace>, queue: &Queue) {
        let (first, second) = (namespaces.clone(), namespaces.clone());
        queue
            .on(&self.deployments, move |one| control_plane_of(&first, one))
            .on(&self.pods, move |one| control_plane_of(&second, one));
    }

    fn is_operator_running(&self, namespace: &str) -> bool {
        self.pods.in_namespace(namespace).iter().any(|pod| health::is_serving(pod))
    }

    async fn run_operator(&self, args: &OperatorArgs, assignment: &Assignment) -> Result<(), Error> {
        self.deployments.synced().await;
        let (deployment, image) =
            (self.deployments.get(&Key::new(&args.namespace, NAME)), &assignment.programs.operator);
        if !deployment.as_ref().is_some_and(|deployment| runs(deployment, image, &args.revision)) {
            ensure(&self.client, &manifests::operator(image, args, &assignment.policy)).await?;
        }
        let mut pods = self.pods.in_namespace(&args.namespace);
        pods.retain(|pod| {
            !is_deleting(&**pod)
                && !health::has_finished(pod)
                && pod.annotations().get(REVISION) == Some(&args.revision)
        });
        match pods
            .iter()
            .find_map(|pod| health::problem(pod, |_| None))
            .or_else(|| absence(&*deployment?, Timestamp::now()))
        {
            Some(problem) => Err(Problem::new(problem.reason, format!("{NAME} {}", problem.message)).into()),
            None => Ok(()),
        }
    }

    async fn restrict_egress(&self, namespace: &str, policy: &Policy) -> Result<(), Error> {
        Ok(ensure(&self.client, &egress::of_api_server(namespace, policy)).await?)
    }

    async fn suspend(&self, namespace: &str) -> Result<bool, Error> {
        let (client, all, params) = (|| self.client.clone(), ListParams::default(), DeleteParams::background());
        // Listed first: an operator that is still there might make again what is deleted next.
        let mut pods = Api::<Pod>::namespaced(client(), namespace).list(&all).await?.items;
        pods.retain(|pod| !health::has_finished(pod) && pod.annotations().contains_key(REVISION));
        Api::<Deployment>::namespaced(client(), namespace).delete_collection(&params, &all).await?;
        // An API server that has lost its etcd takes long to stop.
        let is_etcd = |pod: &Pod| pod.labels().get(COMPONENT_LABEL).is_some_and(|name| name == Component::Etcd.name());
        if pods.iter().all(is_etcd) {
            Api::<StatefulSet>::namespaced(client(), namespace).delete_collection(&params, &all).await?;
        }
        Ok(pods.is_empty())
    }

    async fn stop(&self, namespace: &str, destroy: bool) -> Result<bool, Error> {
        if destroy {
            // They go with their namespace.
            return Ok(true);
        }
        let (stopped, services) =
            (self.suspend(namespace).await?, Api::<Service>::namespaced(self.client.clone(), namespace));
        for name in [Component::ApiServer.name(), TUNNEL_SERVICE] {
            if let Some(service) = services.get_opt(name).await? {
                delete_exactly(&services, &service).await?;
            }
        }
        Ok(stopped)
    }

    async fn stop_orphans(&self, _: &str, _: bool) -> Result<(), Error> {
        // No pod outlives its namespace.
        Ok(())
    }

    fn etcd_urls(&self, namespace: &str, members: i32) -> Vec<String> {
        let host = |ordinal| etcd_host(&format!("etcd-{ordinal}"), namespace);
        (0..members).map(|ordinal| format!("https://{}:{}", host(ordinal), port(Component::Etcd))).collect()
    }
}

/// Whether the Deployment runs one operator of this revision. The rest of its manifest may be an earlier manager's.
fn runs(deployment: &Deployment, image: &str, revision: &str) -> bool {
    let Some(spec) = &deployment.spec else { return false };
    let its_revision = spec.template.metadata.as_ref().and_then(|it| it.annotations.as_ref()?.get(REVISION));
    let its_image = spec.template.spec.as_ref().and_then(|pod| pod.containers.first()?.image.as_deref());
    its_revision.is_some_and(|it| it == revision)
        && its_image == Some(image)
        && spec.replicas == Some(1)
        && spec.paused != Some(true)
}

/// A pod on a dead node, or one that was never made, shows no failure, and the status would stay as it left it.
fn absence(deployment: &Deployment, now: Timestamp) -> Option<Problem> {
    let conditions = deployment.status.as_ref()?.conditions.as_ref()?;
    let find = |type_, status| conditions.iter().find(|it| it.type_ == type_ && it.status == status);
    let since = find("Available", "False")?.last_transition_time.as_ref()?.0;
    let cause = find("ReplicaFailure", "True").and_then(|failure| failure.message.as_deref());
    let message =
        cause.map_or_else(|| format!("has had no ready pod since {since}"), |why| format!("has no pod: {why}"));
    (since + ABSENCE_GRACE <= now).then(|| Problem::new(Reason::OperatorUnavailable, message))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
