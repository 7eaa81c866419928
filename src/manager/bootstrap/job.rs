//! The Job of one run, in the project's job namespace.

use k8s_openapi::ByteString;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Event, Namespace, Pod, Secret, ServiceAccount};
use kube::api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;

use super::active_runs::Run;
use super::configs::FIELD_MANAGER;
use super::job_spec::{JobSpec, KUBECONFIG_KEY, SERVICE_ACCOUNT, copy_name};
use super::outcome::{Cause, Outcome, Stop};
use super::sources::{absence, read_secret};
use crate::api::identity::first_uid;
use crate::api::names::{PROJECT_LABEL, PROJECT_UID_LABEL, job_namespace};
use crate::api::project::LocalProject;
use crate::api::reason::Reason;
use crate::api::sources::Source;
use crate::manager::own_role::{ManagerRole, bind_manager_role};
use crate::manager::project::owns;
use crate::reconcile::manifest::{named, string_map, to_json};
use crate::reconcile::{Key, Watched, field_patch};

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
            bind_manager_role(self.client, &self.namespace, ManagerRole::Hosting).await?;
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
        let data = Some([(KUBECONFIG_KEY.to_owned(), ByteString(kubeconfig))].into());
        secrets.push(Secret { metadata: named("", &self.name), data, ..Secret::default() });
        let job = match existing {
            Some(job) => job,
            None => self.create(spec).await?,
        };
        for copy in secrets {
            self.apply_copy(&job, copy).await?;
        }
        for copy in config_maps {
            self.apply_copy(&job, copy).await?;
        }
        let resume = field_patch(&["spec", "suspend"], false);
        Ok(self.api::<Job>().patch(&self.name, &PatchParams::default(), &resume).await?)
    }

    async fn apply_copy<K>(&self, job: &Job, mut copy: K) -> kube::Result<K>
    where
        K: Watched + Serialize + Resource<Scope = k8s_openapi::NamespaceResourceScope>,
    {
        copy.labels_mut().insert(JOB_LABEL.to_owned(), self.name.clone());
        copy.owner_references_mut().extend(job.owner_ref(&()));
        apply(&self.api(), &copy).await
    }

    async fn read_references(&self, spec: &JobSpec, home: &str) -> Result<(Vec<Secret>, Vec<ConfigMap>), Stop> {
        let (mut secrets, mut config_maps) = (Vec::new(), Vec::new());
        for ((source, name), optional) in &spec.references {
            let (metadata, copied) = (named("", &copy_name(&self.name, name)), secrets.len() + config_maps.len());
            match source {
                Source::Secret => {
                    // Pull secrets need their type. Others, such as a service account's token, must lose it.
                    let pull = |type_: &String| type_.starts_with("kubernetes.io/docker");
                    let copy = |it: Secret| Secret {
                        metadata,
                        type_: it.type_.filter(pull),
                        data: it.data,
                        ..Secret::default()
                    };
                    secrets.extend(read_secret(self.client, home, name).await?.map(copy));
                }
                Source::ConfigMap => {
                    let found = Api::<ConfigMap>::namespaced(self.client.clone(), home).get_opt(name).await?;
                    config_maps.extend(found.map(|it| ConfigMap { metadata, immutable: None, ..it }));
                }
            }
            if secrets.len() + config_maps.len() == copied && !optional {
                let message = format!("jobTemplate: {source:?} {home}/{name} {}", absence(home));
                return Err(Stop::failed(Reason::SourceMissing, message));
            }
        }
        Ok((secrets, config_maps))
    }

    async fn create(&self, spec: &JobSpec) -> Result<Job, Stop> {
        let namespaces = Api::<Namespace>::all(self.client.clone());
        if namespaces.get_opt(&self.namespace).await?.is_some_and(|found| !owns(self.project, &found)) {
            return Err(Stop::failed(
                Reason::NamespaceTaken,
                format!("Airfield did not make namespace {}", self.namespace),
            ));
        }
        let labels = Some(string_map([
            (PROJECT_LABEL, &self.project.name_any()),
            (PROJECT_UID_LABEL, &first_uid(self.project)),
            ("pod-security.kubernetes.io/enforce", "restricted"),
        ]));
        let metadata = ObjectMeta { labels, ..named("", &self.namespace) };
        apply(&namespaces, &Namespace { metadata, ..Namespace::default() }).await?;
        bind_manager_role(self.client, &self.namespace, ManagerRole::Hosting).await?;
        let (metadata, automount_service_account_token) = (named("", SERVICE_ACCOUNT), Some(false));
        apply(&self.api(), &ServiceAccount { metadata, automount_service_account_token, ..Default::default() }).await?;
        let metadata = ObjectMeta {
            labels: Some(string_map([(JOB_LABEL, &self.name)])),
            annotations: Some(string_map([(CONTROL_PLANE, &self.run.plane.to_string()), (CONFIG, &self.run.config)])),
            ..named("", &self.name)
        };
        // The spec stays JSON, so that fields of newer Kubernetes versions pass through.
        let mut job = to_json(&Job { metadata, ..Job::default() });
        job["spec"] = serde_json::from_str(spec.spec.get()).map_err(kube::Error::SerdeError)?;
        let params = PatchParams::apply(FIELD_MANAGER).force();
        self.api().patch(&self.name, &params, &Patch::Apply(job)).await.map_err(|error| match error {
            // A field that is not in the schema is a 500.
            kube::Error::Api(status)
                if matches!(status.code, 400 | 403 | 422) || status.message.contains("typed patch") =>
            {
                Stop::failed(Reason::InvalidJob, format!("jobTemplate: {}", status.message))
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
            Outcome::Failed(Cause::new(Reason::JobFailed, format!("Job {} failed: {why}", self.name)))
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
                let cause = Cause::new(Reason::PodRefused, format!("Job {name} cannot start its pod: {why}"));
                // A quota or a webhook may yet give way.
                return Ok(if why.contains("PodSecurity") { Outcome::Failed(cause) } else { Outcome::Working(cause) });
            }
        }
        let (reason, state) = pods.iter().find_map(obstacle).unwrap_or((Reason::JobRunning, "is running".to_owned()));
        Ok(Outcome::Working(Cause::new(reason, format!("Job {name} {state}"))))
    }

    async fn pods(&self, job: &Job) -> kube::Result<Vec<Pod>> {
        let own = format!("batch.kubernetes.io/controller-uid={}", job.uid().unwrap_or_default());
        Ok(self.api::<Pod>().list(&ListParams::default().labels(&own).limit(32)).await?.items)
    }
}

async fn apply<K: Watched + Serialize>(api: &Api<K>, object: &K) -> kube::Result<K> {
    api.patch(&object.name_any(), &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(object)).await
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

fn obstacle(pod: &Pod) -> Option<(Reason, String)> {
    if pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_none()) {
        let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let why = conditions.find(|it| it.type_ == "PodScheduled").and_then(|it| it.message.as_deref());
        // With no scheduler, nobody ever says why.
        let age = pod.creation_timestamp().map(|made| jiff::Timestamp::now().as_second() - made.0.as_second());
        let why = why.or((age > Some(2)).then_some("no node of the member has taken its pod"))?;
        return Some((Reason::Unschedulable, format!("cannot be scheduled: {why}")));
    }
    containers(pod).find_map(|container| {
        let waiting = container.state.as_ref()?.waiting.as_ref()?;
        let why = waiting.message.as_ref()?;
        Some((Reason::ContainerWaiting, format!("cannot start container {}: {why}", container.name)))
    })
}
