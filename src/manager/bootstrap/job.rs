//! The Job of one run, in the project's job namespace.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Event, Namespace, Pod, Secret, ServiceAccount};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use super::FIELD_MANAGER;
use super::board::Run;
use super::job_spec::{JobSpec, KUBECONFIG_KEY, SERVICE_ACCOUNT, Source, copy_name};
use super::plan::{Cause, Outcome};
use super::run::Stop;
use super::sources::read_secret;
use crate::api::names::{PROJECT_LABEL, PROJECT_UID_LABEL, job_namespace};
use crate::api::project::LocalProject;
use crate::manager::footing::Footing;
use crate::manager::project::owns;
use crate::reconcile::{Key, Watched};

/// Label of a bootstrap Job and of its copies: the Job's name.
pub const JOB_LABEL: &str = "airfield.dev/bootstrap-job";
/// Annotations of a Job, each `namespace/name`.
const CONTROL_PLANE: &str = "airfield.dev/control-plane";
const CONFIG: &str = "airfield.dev/bootstrap-config";

pub fn control_plane_of(job: &Job) -> Option<Key> {
    let (namespace, name) = job.annotations().get(CONTROL_PLANE)?.split_once('/')?;
    Some(Key::new(namespace, name))
}

pub fn is_suspended(job: &Job) -> bool {
    job.spec.as_ref().is_some_and(|spec| spec.suspend == Some(true))
}

pub struct Jobs<'a> {
    client: &'a Client,
    project: &'a LocalProject,
    run: &'a Run,
    namespace: String,
    name: String,
}

impl<'a> Jobs<'a> {
    pub fn new(client: &'a Client, project: &'a LocalProject, run: &'a Run) -> Self {
        Self {
            client,
            project,
            run,
            namespace: job_namespace(&project.uid().unwrap_or_default()),
            name: run.job_name(),
        }
    }

    fn api<K: Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub async fn find(&self) -> kube::Result<Option<Job>> {
        let found = self.api().get_opt(&self.name).await?;
        if found.is_some() {
            Footing::Hosting.gain(self.client, &self.namespace).await?;
        }
        Ok(found)
    }

    /// Creates the Job suspended, gives it its copies, then lets it go. `home` is the config's namespace.
    pub async fn start(
        &self,
        existing: Option<Job>,
        spec: &JobSpec,
        home: &str,
        kubeconfig: Vec<u8>,
    ) -> Result<Job, Stop> {
        let (mut secrets, config_maps) = self.read_references(spec, home).await?;
        secrets.push((self.name.clone(), json!({"data": {KUBECONFIG_KEY: ByteString(kubeconfig)}})));
        let job = match existing {
            Some(job) => job,
            None => self.create(spec).await?,
        };
        let metadata = json!({"labels": {JOB_LABEL: self.name}, "ownerReferences": [job.owner_ref(&())]});
        for (name, copy) in secrets {
            put(&self.api::<Secret>(), &name, metadata.clone(), copy).await?;
        }
        for (name, copy) in config_maps {
            put(&self.api::<ConfigMap>(), &name, metadata.clone(), copy).await?;
        }
        let resume = Patch::Merge(json!({"spec": {"suspend": false}}));
        Ok(self.api::<Job>().patch(&self.name, &PatchParams::default(), &resume).await?)
    }

    async fn read_references(&self, spec: &JobSpec, home: &str) -> Result<(Copies, Copies), Stop> {
        let (mut secrets, mut config_maps) = (Vec::new(), Vec::new());
        for ((source, name), optional) in &spec.references {
            let (copies, content) = match source {
                Source::Secret => {
                    let found = read_secret(self.client, home, name).await?;
                    // Pull secrets need their type. Others, such as a service account's token, must lose it.
                    let pull = |type_: &String| type_.starts_with("kubernetes.io/docker");
                    let content = |it: Secret| json!({"type": it.type_.filter(pull), "data": it.data});
                    (&mut secrets, found.map(content))
                }
                Source::ConfigMap => {
                    let found = Api::<ConfigMap>::namespaced(self.client.clone(), home).get_opt(name).await?;
                    (&mut config_maps, found.map(|it| json!({"data": it.data, "binaryData": it.binary_data})))
                }
            };
            if content.is_none() && !optional {
                let message = format!("jobTemplate: {source:?} {home}/{name} does not exist on the member");
                return Err(Stop::failed("SourceMissing", message));
            }
            copies.extend(content.map(|content| (copy_name(&self.name, name), content)));
        }
        Ok((secrets, config_maps))
    }

    async fn create(&self, spec: &JobSpec) -> Result<Job, Stop> {
        let namespaces = Api::<Namespace>::all(self.client.clone());
        if namespaces.get_opt(&self.namespace).await?.is_some_and(|found| !owns(self.project, &found)) {
            return Err(Stop::failed("NamespaceTaken", format!("Airfield did not make namespace {}", self.namespace)));
        }
        let labels = json!({
            PROJECT_LABEL: self.project.name_any(),
            PROJECT_UID_LABEL: self.project.uid(),
            "pod-security.kubernetes.io/enforce": "restricted",
        });
        put(&namespaces, &self.namespace, json!({"labels": labels}), json!({})).await?;
        Footing::Hosting.gain(self.client, &self.namespace).await?;
        let no_token = json!({"automountServiceAccountToken": false});
        put(&self.api::<ServiceAccount>(), SERVICE_ACCOUNT, json!({}), no_token).await?;
        let annotations =
            BTreeMap::from([(CONTROL_PLANE, self.run.plane.to_string()), (CONFIG, self.run.config.clone())]);
        let metadata = json!({"labels": {JOB_LABEL: self.name}, "annotations": annotations});
        let spec: Value = serde_json::from_str(spec.spec.get()).map_err(kube::Error::SerdeError)?;
        put(&self.api(), &self.name, metadata, json!({"spec": spec})).await.map_err(|error| match error {
            // A field that is not in the schema is a 500.
            kube::Error::Api(status)
                if matches!(status.code, 400 | 403 | 422) || status.message.contains("typed patch") =>
            {
                Stop::failed("InvalidJob", format!("jobTemplate: {}", status.message))
            }
            other => other.into(),
        })
    }

    /// The outcome of a Job that has ended, once its credentials are gone.
    pub async fn conclude(&self, job: &Job) -> kube::Result<Option<Outcome>> {
        let conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let mut ends =
            conditions.filter(|it| it.status == "True" && ["Complete", "Failed"].contains(&it.type_.as_str()));
        let Some(end) = ends.next() else { return Ok(None) };
        let outcome = if end.type_ == "Complete" {
            Outcome::Succeeded
        } else {
            let why = self.pods(job).await?.iter().find_map(exit).or(end.message.clone()).unwrap_or_default();
            Outcome::Failed(Cause::new("JobFailed", format!("Job {} failed: {why}", self.name)))
        };
        let copies = ListParams::default().labels(&format!("{JOB_LABEL}={}", self.name));
        self.api::<Secret>().delete_collection(&DeleteParams::default(), &copies).await?;
        Ok(Some(outcome))
    }

    /// What a Job that has not ended is doing.
    pub async fn progress(&self, job: &Job) -> Result<Outcome, Stop> {
        let (pods, name) = (self.pods(job).await?, &self.name);
        if pods.is_empty() {
            let about = format!("involvedObject.uid={},reason=FailedCreate", job.uid().unwrap_or_default());
            let refusals = self.api::<Event>().list(&ListParams::default().fields(&about).limit(1)).await?;
            if let Some(why) = refusals.items.into_iter().find_map(|event| event.message) {
                // What follows the pod's random name is the same at every try.
                let why = why.split_once("forbidden: ").map_or(&*why, |(_, why)| why);
                let cause = Cause::new("PodRefused", format!("Job {name} cannot start its pod: {why}"));
                // A quota or a webhook may yet give way.
                return Ok(if why.contains("PodSecurity") { Outcome::Failed(cause) } else { Outcome::Working(cause) });
            }
        }
        let (reason, state) = pods.iter().find_map(obstacle).unwrap_or(("JobRunning", "is running".to_owned()));
        Ok(Outcome::Working(Cause::new(reason, format!("Job {name} {state}"))))
    }

    async fn pods(&self, job: &Job) -> kube::Result<Vec<Pod>> {
        let own = format!("batch.kubernetes.io/controller-uid={}", job.uid().unwrap_or_default());
        Ok(self.api::<Pod>().list(&ListParams::default().labels(&own).limit(32)).await?.items)
    }
}

/// Names and contents.
type Copies = Vec<(String, Value)>;

async fn put<K: Watched>(api: &Api<K>, name: &str, mut metadata: Value, mut object: Value) -> kube::Result<K> {
    metadata["name"] = name.into();
    (object["apiVersion"], object["kind"]) = (K::api_version(&()).into(), K::kind(&()).into());
    object["metadata"] = metadata;
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    api.patch(name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(object)).await
}

fn containers(pod: &Pod) -> impl Iterator<Item = &k8s_openapi::api::core::v1::ContainerStatus> {
    pod.status
        .iter()
        .flat_map(|status| status.init_container_statuses.iter().chain(&status.container_statuses).flatten())
}

/// Never the container's own message, which may quote a secret.
fn exit(pod: &Pod) -> Option<String> {
    containers(pod).find_map(|container| {
        let end = container.state.as_ref()?.terminated.as_ref().filter(|end| end.exit_code != 0)?;
        let reason = end.reason.as_deref().unwrap_or("Error");
        Some(format!("container {} exited with code {} ({reason})", container.name, end.exit_code))
    })
}

fn obstacle(pod: &Pod) -> Option<(&'static str, String)> {
    if pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_none()) {
        let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let why = conditions.find(|it| it.type_ == "PodScheduled").and_then(|it| it.message.as_deref());
        // With no scheduler, nobody ever says why.
        let age = pod.creation_timestamp().map(|made| jiff::Timestamp::now().as_second() - made.0.as_second());
        let why = why.or((age > Some(2)).then_some("no node of the member has taken its pod"))?;
        return Some(("Unschedulable", format!("cannot be scheduled: {why}")));
    }
    containers(pod).find_map(|container| {
        let waiting = container.state.as_ref()?.waiting.as_ref()?;
        let why = waiting.message.as_ref()?;
        Some(("ContainerWaiting", format!("cannot start container {}: {why}", container.name)))
    })
}
