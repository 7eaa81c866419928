//! Marks the copies that the backup target says were replaced, and tells the hub which moves this member can take.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::copy::FIELD_MANAGER;
use crate::api::identity::Identity;
use crate::api::names::{MEMBER_INFO, MEMBER_INFO_GATEWAY, MEMBER_INFO_ROOM, MEMBER_INFO_TARGET, SYSTEM_NAMESPACE};
use crate::api::project::LocalProject;
use crate::api::project_move::{REPLACED_BY, Tenure};
use crate::api::reason::Reason;
use crate::backup::Archive;
use crate::manager::Context;
use crate::manager::backup::{Error, target};
use crate::reconcile::MetadataPatch;
use crate::reconcile::manifest::{string_map, to_json};
use crate::telemetry::chain;

const EVERY: Duration = Duration::from_secs(5);

pub async fn run(cx: &Context) {
    let (mut checked, mut logged) = (HashMap::new(), None);
    loop {
        let failure = check(cx, &mut checked).await.err().map(|error| chain(&error));
        if let Some(error) = failure.as_ref().filter(|_| failure != logged) {
            tracing::warn!(error, "cannot check in the backup target who owns this member's projects");
        }
        logged = failure;
        tokio::time::sleep(EVERY).await;
    }
}

/// `checked` has, by stored UID, the number up to which no decision takes a project away.
async fn check(cx: &Context, checked: &mut HashMap<Option<String>, u64>) -> Result<(), Error> {
    let archive = match target(cx).await {
        Err(error @ Error::Member(_)) => return Err(error),
        opened => opened.ok().flatten(),
    };
    let fenced = match &archive {
        Some(archive) => fence(cx, archive, checked).await,
        None => Ok(()),
    };
    let fingerprint = match archive.filter(|_| fenced.is_ok()) {
        Some(archive) => archive.fingerprint().await,
        None => Ok(String::new()),
    };
    publish(cx, fingerprint.as_deref().unwrap_or_default()).await?;
    fenced.and(fingerprint.map(drop).map_err(Error::from))
}

async fn fence(cx: &Context, archive: &Archive, checked: &mut HashMap<Option<String>, u64>) -> Result<(), Error> {
    let terms = archive.terms().await?;
    // A copy in a move reads its decision itself.
    let projects = cx.projects.filter(|project| Tenure::of(project.annotations()) == Tenure::Owner);
    checked.retain(|uid, _| projects.iter().any(|project| project.uid() == *uid));
    let mut outcome = Ok(());
    for project in projects {
        let identity = Identity::of(&*project);
        let term = identity.term.max(checked.get(&project.uid()).copied().unwrap_or(0));
        if terms.latest(&project.name_any(), &identity.uid) > term {
            match mark(cx, archive, &project, Identity { term, ..identity }).await {
                Ok(term) => drop(checked.insert(project.uid(), term)),
                Err(error) => outcome = Err(error),
            }
        }
    }
    outcome
}

/// Returns the number up to which the project is this copy's.
async fn mark(cx: &Context, archive: &Archive, project: &LocalProject, since: Identity) -> Result<u64, Error> {
    let name = project.name_any();
    let (term, decision) = archive.decision(&name, &since, |it| it.successor().is_some()).await?;
    if let Some(successor) = decision.as_ref().and_then(|it| it.successor()) {
        // At this version, since the cache may not show yet that the decision is of this copy's own move.
        let patch = MetadataPatch::at_version(project.resource_version()).by(FIELD_MANAGER);
        let patch = patch.annotation(REPLACED_BY, Some(&to_json(successor).to_string()));
        patch.send(&Api::<LocalProject>::all(cx.client.clone()), &name).await?;
        let message = format!("The project lives on on {}. This copy stops, and keeps its data", successor.name);
        cx.events.warning(project, Reason::Replaced, &message).await;
    }
    Ok(term - 1)
}

async fn publish(cx: &Context, target: &str) -> kube::Result<()> {
    let gateway = cx.settings.gateway.published().map(|it| to_json(&it).to_string()).unwrap_or_default();
    let room = cx.settings.control_planes.max_per_project.to_string();
    let data = string_map([(MEMBER_INFO_TARGET, target), (MEMBER_INFO_ROOM, &room), (MEMBER_INFO_GATEWAY, &gateway)]);
    let stored = cx.member_info.all().pop().and_then(|info| info.data.clone()).unwrap_or_default();
    if data.iter().any(|(key, value)| stored.get(key) != Some(value)) {
        let info = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": MEMBER_INFO}, "data": data});
        let api = Api::<ConfigMap>::namespaced(cx.client.clone(), SYSTEM_NAMESPACE);
        api.patch(MEMBER_INFO, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(info)).await?;
    }
    Ok(())
}
