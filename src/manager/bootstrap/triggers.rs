//! Which changes give the loops work. One config can select thousands of control planes, so a change to a part of
//! an object that a loop does not read must queue nothing.

use std::sync::Arc;

use kube::{Resource, ResourceExt};

use super::configs::selected;
use super::controller::Bootstrap;
use super::{configs, job, plan};
use crate::api::bootstrap::LocalBootstrapConfig;
use crate::api::control_plane::LocalControlPlane;
use crate::api::project::LocalProject;
use crate::manager::context::has_same_tenure;
use crate::manager::own_namespace;
use crate::reconcile::{Key, Queue, is_deleting};

pub fn connect(this: &Bootstrap, lifecycles: &Queue) {
    let (in_project, all_planes) = (this.cx.control_planes.clone(), this.cx.control_planes.clone());
    this.progress
        .on(&this.cx.control_planes, |plane| [Key::of(plane)])
        .on_changed(&this.cx.projects, same_project, move |project| keys(in_project.in_namespace(&project.name_any())))
        .on_changed(&this.configs, same_config, move |config| keys(selected(&all_planes, config)))
        .on(&this.cx.namespaces, own_namespace::control_plane)
        .on(&this.jobs, job::control_plane_of);

    let (for_planes, for_configs) = (this.configs.clone(), this.configs.clone());
    this.summaries
        .on_changed(&this.cx.control_planes, same_progress, move |plane| {
            let near = configs::near(&for_planes, &plane.namespace().unwrap_or_default());
            keys(near.into_iter().filter(|config| configs::selects(config, plane)))
        })
        // A config's status names what is wrong with its dependencies.
        .on_changed(&this.configs, same_config, move |config| {
            let near = configs::near(&for_configs, &config.namespace().unwrap_or_default());
            keys(near.into_iter().filter(|other| !other.spec.depends_on.is_empty()))
        })
        .on(&this.configs, |config| [Key::of(config)]);

    let configs = this.configs.clone();
    lifecycles
        .on_changed(
            &this.configs,
            |old, new| same_config(old, new) && old.finalizers() == new.finalizers(),
            |it| [Key::of(it)],
        )
        // The manager may read a project's Secrets only once that has its namespace.
        .on_changed(&this.cx.projects, same_project, move |project| keys(configs.in_namespace(&project.name_any())));
}

fn keys<K: Resource>(objects: impl IntoIterator<Item = Arc<K>>) -> Vec<Key> {
    objects.into_iter().map(|object| Key::of(&*object)).collect()
}

fn same_life<K: Resource>(before: &K, after: &K) -> bool {
    before.meta().uid == after.meta().uid && is_deleting(before) == is_deleting(after)
}

fn same_project(before: &LocalProject, after: &LocalProject) -> bool {
    let has_namespace = |project: &LocalProject| project.status.as_ref().is_some_and(|it| it.namespace.is_some());
    same_life(before, after) && has_same_tenure(before, after) && has_namespace(before) == has_namespace(after)
}

fn same_config(before: &LocalBootstrapConfig, after: &LocalBootstrapConfig) -> bool {
    same_life(before, after) && before.spec == after.spec
}

fn same_progress(before: &LocalControlPlane, after: &LocalControlPlane) -> bool {
    same_life(before, after)
        && before.labels() == after.labels()
        && before.bootstrap() == after.bootstrap()
        && plan::unready(before, "") == plan::unready(after, "")
}
