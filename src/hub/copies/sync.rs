//! Makes one namespace's copies right.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::DynamicObject;
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;

use super::plan::{Step, step};
use super::scope::{Named, Scope};
use crate::api::reason::Reason;
use crate::api::sources::COPIED_FROM;
use crate::api::sources::{FLEET_SOURCE_LABEL, Source, Sources};
use crate::hub::secrets::{self, ON_HUB, ON_MEMBER};
use crate::hub::state::Hub;
use crate::reconcile::{is_deleting, pace};
use crate::view::Object;

/// For one project, or for the fleet's configs.
const MAX_COPIES: usize = 256;
const MAX_BYTES: usize = 32 << 20;
const READS_AT_ONCE: usize = 8;

pub enum Outcome {
    NothingNamed,
    Current,
    Incomplete,
}

fn api(client: Client, namespace: &str, kind: Source) -> Api<DynamicObject> {
    Api::namespaced_with(client, namespace, &kind.resource())
}

/// `watch` is told what is named, before that is read. `seen` holds the originals that this term has found. Only those
/// can have been deleted: a hub that is restored from an older snapshot lacks others too, and starts a new term.
pub async fn run(
    hub: &Hub,
    scope: &Scope,
    watch: &(dyn Fn(&Sources) + Sync),
    seen: &Mutex<Sources>,
) -> kube::Result<Outcome> {
    let _turn = hub.copying.lock(&format!("{}/{}", scope.to, scope.member.uid)).await;
    if !scope.is_writable(hub) {
        return Ok(Outcome::Incomplete);
    }
    let Named { objects: named, is_partial } = scope.named(hub);
    if !named.is_empty() && !scope.is_fleets() {
        ON_HUB.bind(&hub.client, &scope.from).await?;
    }
    seen.lock().retain(|source| is_partial || named.contains_key(source));
    watch(&named.keys().cloned().collect());
    let on_member = |kind| api(scope.member.client(), &scope.to, kind);
    let mut copies = BTreeMap::new();
    for kind in Source::ALL {
        let listed = secrets::written(&on_member(kind), COPIED_FROM).await?;
        copies.extend(listed.into_iter().map(|copy| ((kind, copy.name_any()), copy)));
    }
    for ((kind, _), copy) in copies.iter().filter(|(source, _)| !is_partial && !named.contains_key(source)) {
        secrets::remove(&on_member(*kind), copy).await?;
    }

    let read = |(source, users): ((Source, String), Vec<Arc<Object>>)| async move {
        let original = api(hub.client.clone(), &scope.from, source.0).get_opt(&source.1).await;
        (source, users, original)
    };
    let mut outcome = if named.is_empty() && !is_partial { Outcome::NothingNamed } else { Outcome::Current };
    let (mut originals, mut count, mut bytes) = (stream::iter(named).map(read).buffered(READS_AT_ONCE), 0, 0);
    while let Some((source, users, original)) = originals.next().await {
        let is_marked = |it: &DynamicObject| it.labels().get(FLEET_SOURCE_LABEL).is_some_and(|value| value == "true");
        let original = original?;
        seen.lock().extend(original.is_some().then(|| source.clone()));
        let original = original.filter(|original| !scope.is_fleets() || is_marked(original));
        let size = original.as_ref().map_or(0, |original| original.data.to_string().len());
        (count, bytes) = (count + usize::from(original.is_some()), bytes + size);
        let ((kind, name), copy) = (&source, copies.get(&source));
        let problem = match step(*kind, original.as_ref(), copy, &scope.origin) {
            Step::Keep => continue,
            Step::RemoveIfDeleted if !seen.lock().contains(&source) => continue,
            Step::RemoveIfDeleted => {
                // A namespace that is being deleted loses its objects without anyone's asking.
                let home = Api::<Namespace>::all(hub.client.clone()).get_opt(&scope.from).await?;
                let is_intact =
                    home.is_some_and(|home| home.uid().as_ref() == Some(&scope.origin) && !is_deleting(&home));
                if let Some(copy) = copy.filter(|_| is_intact) {
                    secrets::remove(&on_member(*kind), copy).await?;
                }
                continue;
            }
            Step::Put(_) if count > MAX_COPIES || bytes > MAX_BYTES => (
                Reason::CopyFailed,
                format!("at most {MAX_COPIES} objects of {} MiB in all are copied", MAX_BYTES >> 20),
            ),
            Step::Put(wanted) => match put(scope, *kind, *wanted, copy, size).await {
                Ok(true) => continue,
                Ok(false) => {
                    (Reason::SourceClash, "the member has its own of that name, which is used instead".to_owned())
                }
                Err(kube::Error::Api(status)) if status.code != 409 => {
                    outcome = Outcome::Incomplete;
                    (Reason::CopyFailed, format!("the member refuses it with {} {}", status.code, status.reason))
                }
                Err(error) => return Err(error),
            },
        };
        let message = format!("{kind:?} {name} is not copied from the hub to {}: {}", scope.member.name, problem.1);
        let users = users.iter().filter(|_| !scope.is_fleets()).map(|user| secrets::reference(user));
        for about in original.into_iter().chain(users).collect::<Vec<_>>() {
            hub.events.warning_about_any(&about, problem.0.clone(), &message).await;
        }
    }
    Ok(outcome)
}

async fn put(
    scope: &Scope,
    kind: Source,
    wanted: DynamicObject,
    copy: Option<&DynamicObject>,
    size: usize,
) -> kube::Result<bool> {
    let member = scope.member.client();
    if copy.is_none() && !scope.is_fleets() {
        ON_MEMBER.bind(&member, &scope.to).await?;
    }
    pace::turn(&format!("{}/{}", scope.to, scope.member.uid), size).await;
    secrets::put(&api(member, &scope.to, kind), wanted, copy).await
}
