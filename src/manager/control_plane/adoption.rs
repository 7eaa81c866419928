//! A control plane's own namespace: making it, or adopting one that was retained.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::controller::Controller;
use super::releases::wanted_version;
use crate::api::control_plane::LocalControlPlane;
use crate::api::hosting::{NAMESPACE_PREFIX, OWNER_UID_LABEL, belongs_to};
use crate::api::names::{CONTROL_PLANE_FINALIZER as FINALIZER, PROJECT_UID_LABEL};
use crate::api::project_move::Tenure;
use crate::api::reason::Reason;
use crate::contract::Problem;
use crate::manager::Context;
use crate::manager::backup::gates;
use crate::manager::error::Error;
use crate::manager::own_namespace::{CONTROL_PLANE, control_plane, fresh_name};
use crate::reconcile::{Key, add_finalizer, has_finalizer, is_deleting, outdated, put};

/// Annotations: the UIDs of the project and of its namespace. Either proves that a project is the same one.
const PROJECT_UID: &str = "airfield.dev/of-project-uid";
const NAMESPACE_UID: &str = "airfield.dev/of-namespace-uid";
/// Label (`"true"`): the control plane is gone and its data is kept.
pub const RETAINED: &str = "airfield.dev/retained";
/// Annotation by which an administrator gives retained data to `project/name`.
const ADOPT_BY: &str = "airfield.dev/adopt-by";

/// The namespaces of all control planes, from the member itself.
pub(super) async fn all(cx: &Context) -> kube::Result<Vec<Namespace>> {
    let mut found =
        Api::<Namespace>::all(cx.client.clone()).list(&ListParams::default().labels(OWNER_UID_LABEL)).await?;
    found.items.retain(|namespace| namespace.name_any().starts_with(NAMESPACE_PREFIX));
    Ok(found.items)
}

pub(super) fn lost(name: &str) -> Problem {
    Problem::new(Reason::DataLost, format!("Namespace {name}, which held the data and keys, was deleted on the member"))
}

fn is_retained(namespace: &Namespace) -> bool {
    namespace.labels().contains_key(RETAINED)
}

/// Whether `home` was made for the project that now has the namespace `project`.
fn is_of_project(home: &Namespace, project: &Namespace) -> bool {
    let same = |annotation, uid: Option<&String>| uid.is_some() && home.annotations().get(annotation) == uid;
    same(PROJECT_UID, project.labels().get(PROJECT_UID_LABEL)) || same(NAMESPACE_UID, project.metadata.uid.as_ref())
}

/// The earlier data that the new control plane `key` takes over. What an administrator gave to it comes first.
fn adoptable<'a>(homes: &'a [Namespace], key: &Key, project: &Namespace) -> Option<&'a Namespace> {
    let given = |home: &&Namespace| is_retained(home) && home.annotations().get(ADOPT_BY) == Some(&key.to_string());
    // A name is unique, so the control plane that had this one before is gone, with or without its finalizer.
    let inherited = |home: &&Namespace| {
        !home.annotations().contains_key(ADOPT_BY)
            && control_plane(home).as_ref() == Some(key)
            && is_of_project(home, project)
    };
    let candidates = homes.iter().filter(|home| !is_deleting(*home));
    candidates.clone().find(given).or_else(|| candidates.filter(inherited).max_by_key(|home| home.creation_timestamp()))
}

/// The data to adopt, or `None` for a fresh namespace if the project has room for one.
fn place<'a>(
    homes: &'a [Namespace],
    key: &Key,
    project: &Namespace,
    limit: usize,
) -> Result<Option<&'a Namespace>, Problem> {
    if !project.labels().contains_key(PROJECT_UID_LABEL) {
        let message = format!("Namespace {} on the member is not a project's", key.namespace);
        return Err(Problem::new(Reason::NotInAProject, message));
    }
    let adopted = adoptable(homes, key, project);
    // Retained data counts too, or deleting and creating in turn would get round the cap.
    let held = homes.iter().filter(|home| !is_deleting(*home) && is_of_project(home, project)).count();
    if adopted.is_none() && held >= limit {
        let message = format!("This member runs or retains at most {limit} control planes for a project");
        return Err(Problem::new(Reason::QuotaExceeded, message));
    }
    Ok(adopted)
}

impl Controller {
    /// Finds, adopts or makes the namespace, if the member admits the control plane.
    pub(super) async fn establish(&self, plane: &LocalControlPlane) -> Result<String, Error> {
        let (cx, key, uid) = (&self.cx, Key::of(plane), plane.uid().unwrap_or_default());
        let status = plane.status.as_ref().filter(|status| has_finalizer(plane, FINALIZER) && status.is_initialized());
        let former = status.and_then(|status| status.namespace.as_ref());
        if former.is_none() {
            self.releases.programs(cx, wanted_version(plane)?).await?;
        }
        let (namespaces, limit) =
            (Api::<Namespace>::all(cx.client.clone()), cx.settings.control_planes.max_per_project);
        // A project far over its cap must not keep the member busy, so the cache may refuse by itself.
        if let Some(project) =
            cx.namespaces.get(&Key::cluster(&key.namespace)).filter(|_| !has_finalizer(plane, FINALIZER))
        {
            let homes = cx.namespaces.filter(|home| home.labels().contains_key(OWNER_UID_LABEL));
            place(&homes.into_iter().map(Arc::unwrap_or_clone).collect::<Vec<_>>(), &key, &project, limit)?;
        }
        let admission = self.admission.lock().await;
        let (homes, project) = tokio::try_join!(all(cx), namespaces.get(&key.namespace))?;
        if let Some(home) = homes.iter().find(|home| belongs_to(home, &uid)) {
            return Ok(home.name_any());
        }
        // One that moves here brings its own data, and a cancelled move deletes its namespace.
        let is_arriving = cx.tenure(&key.namespace) == Tenure::Arriving;
        let adopted = place(&homes, &key, &project, limit)?.filter(|_| !is_arriving);
        if let Some(name) = former.filter(|_| adopted.is_none()) {
            return Err(lost(name).into());
        }
        if adopted.is_none() {
            gates::before_namespace(cx, plane)?;
        }
        // The finalizer comes first, so that no namespace is ever left without one.
        add_finalizer(&self.api(plane), plane, FINALIZER).await?;
        let current = self.api(plane).get_metadata(&key.name).await?;
        if current.uid() != plane.uid() || is_deleting(&current) {
            return Err(outdated("it is being deleted").into());
        }
        let mut home = adopted.cloned().unwrap_or_default();
        let name = home.metadata.name.get_or_insert_with(|| fresh_name(&uid)).clone();
        home.labels_mut().remove(RETAINED);
        home.labels_mut().insert(OWNER_UID_LABEL.to_owned(), uid);
        home.labels_mut().insert("pod-security.kubernetes.io/enforce".to_owned(), "restricted".to_owned());
        home.annotations_mut().remove(ADOPT_BY);
        home.annotations_mut().extend([
            (CONTROL_PLANE.to_owned(), key.to_string()),
            (PROJECT_UID.to_owned(), project.labels().get(PROJECT_UID_LABEL).cloned().unwrap_or_default()),
            (NAMESPACE_UID.to_owned(), project.uid().unwrap_or_default()),
        ]);
        put(&namespaces, &home).await?;
        drop(admission);
        match adopted {
            Some(_) => {
                cx.events
                    .normal(plane, Reason::Adopted, &format!("Adopted the data and keys in namespace {name}"))
                    .await
            }
            None => cx.events.normal(plane, Reason::Provisioning, &format!("Made namespace {name}")).await,
        }
        Ok(name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn namespace(metadata: Value) -> Namespace {
        serde_json::from_value(json!({"metadata": metadata})).unwrap()
    }

    #[test]
    fn retained_data_goes_to_the_same_project_or_where_an_administrator_says() {
        let project = |uid, namespace_uid| namespace(json!({"uid": namespace_uid, "labels": {PROJECT_UID_LABEL: uid}}));
        let annotations = json!({CONTROL_PLANE: "shop/a", PROJECT_UID: "p1", NAMESPACE_UID: "n1"});
        let mut homes = [namespace(json!({"labels": {RETAINED: "true"}, "annotations": annotations}))];
        let adopts = |homes: &[Namespace], name, project| adoptable(homes, &Key::new("shop", name), &project).is_some();
        assert!(adopts(&homes, "a", project("p1", "n2")) && adopts(&homes, "a", project("p2", "n1")));
        assert!(!adopts(&homes, "b", project("p1", "n1")));
        assert!(!adopts(&homes, "a", project("p2", "n2")), "a later project of the same name");

        homes[0].annotations_mut().insert(ADOPT_BY.into(), "shop/b".into());
        assert!(adopts(&homes, "b", project("p2", "n2")) && !adopts(&homes, "a", project("p1", "n1")));
        homes[0].labels_mut().clear();
        assert!(!adopts(&homes, "b", project("p2", "n2")), "data that is in use");
    }
}
