//! The project controller: a project's namespace, its status and its deletion.

mod deletion;
mod namespace;
mod report;
mod status;

use std::sync::Arc;

pub use deletion::{is_uninstall, refusal, refusal_of};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::PostParams;
use kube::{Api, ResourceExt};
pub use namespace::owns;
use namespace::{Ownership, labels, ownership};
use report::report;
use status::State;

use super::Context;
use crate::api::claim::CLAIM_LABEL;
use crate::api::names;
use crate::api::names::PROJECT_FINALIZER as FINALIZER;
use crate::api::project::LocalProject;
use crate::reconcile::{Key, MetadataPatch, Next, Queue, add_finalizer, is_deleting};

pub const NAME: &str = "project";
const CONCURRENCY: usize = 16;

pub async fn run(cx: Arc<Context>) {
    let (queue, projects) = (Queue::new(NAME), cx.projects.clone());
    queue
        .on(&cx.member_info, move |_| Vec::from_iter(projects.all().iter().map(|project| Key::of(&**project))))
        .on(&cx.projects, |project| [Key::of(project)])
        .on(&cx.namespaces, |namespace| [Key::of(namespace)])
        .on(&cx.control_planes, |plane| plane.namespace().map(|project| Key::cluster(&project)));
    queue.run(CONCURRENCY, |key| reconcile(&cx, key)).await;
}

async fn reconcile(cx: &Context, key: Key) -> kube::Result<Next> {
    let Some(project) = cx.projects.get(&key) else { return Ok(Next::OnChange) };
    if is_deleting(&*project) {
        return deletion::proceed(cx, &project).await;
    }
    // The finalizer comes first, so that no namespace is ever left without one.
    add_finalizer(&Api::all(cx.client.clone()), &*project, FINALIZER).await?;
    match provide_namespace(cx, &project).await {
        Ok(Some(state)) => report(cx, &project, &state).await?,
        Ok(None) => {}
        Err(kube::Error::Api(refusal)) if refusal.is_forbidden() || refusal.is_invalid() => {
            report(cx, &project, &State::Refused(refusal.message.clone())).await?;
            return Err(kube::Error::Api(refusal));
        }
        Err(error) => return Err(error),
    }
    Ok(Next::OnChange)
}

/// `None` if the project turns out to be gone.
async fn provide_namespace(cx: &Context, project: &LocalProject) -> kube::Result<Option<State>> {
    let name = project.name_any();
    if names::is_reserved(&name) || cx.settings.projects.reserved_names.contains(&name) {
        // A name that was reserved later does not take a namespace away from its project.
        let owned = cx.namespaces.get(&Key::cluster(&name)).is_some_and(|namespace| owns(project, &namespace));
        if !owned {
            return Ok(Some(State::Reserved));
        }
    }
    let namespaces = Api::<Namespace>::all(cx.client.clone());
    let found = match cx.namespaces.get(&Key::cluster(&name)) {
        Some(namespace) => namespace,
        None => match create_namespace(cx, project).await? {
            Some(namespace) => Arc::new(namespace),
            None => return Ok(None),
        },
    };
    let cluster_uid = cx.namespaces.get(&Key::cluster("kube-system")).and_then(|namespace| namespace.uid());
    Ok(Some(match ownership(project, &found, cluster_uid.as_deref()) {
        Ownership::Owned => State::Active,
        Ownership::Claimed => {
            let patch = MetadataPatch::at_version(found.resource_version());
            labels(project)
                .iter()
                .fold(patch, |patch, (key, value)| patch.label(key, value))
                .send(&namespaces, &name)
                .await?;
            State::Active
        }
        Ownership::Terminating => State::NamespaceTerminating,
        Ownership::LeftBehind => State::LeftBehind,
        Ownership::Foreign if found.labels().contains_key(CLAIM_LABEL) => State::ClaimedByAnother,
        Ownership::Foreign => State::Foreign,
    }))
}

/// Returns the namespace of that name, whoever made it.
async fn create_namespace(cx: &Context, project: &LocalProject) -> kube::Result<Option<Namespace>> {
    let (name, namespaces) = (project.name_any(), Api::<Namespace>::all(cx.client.clone()));
    // One cache may be ahead of the other, and a namespace made for a deleted project would stay for good.
    let current = Api::<LocalProject>::all(cx.client.clone()).get_metadata_opt(&name).await?;
    if current.is_none_or(|current| current.uid() != project.uid() || is_deleting(&current)) {
        return Ok(None);
    }
    let mut namespace = Namespace::default();
    (namespace.metadata.name, namespace.metadata.labels) = (Some(name.clone()), Some(labels(project)));
    match namespaces.create(&PostParams::default(), &namespace).await {
        Err(kube::Error::Api(status)) if status.code == 409 => namespaces.get(&name).await.map(Some),
        other => other.map(Some),
    }
}
