//! What each config needs for itself: its sources followed, and with `deletionPolicy: Delete`, its objects removed
//! before it goes.

use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, CustomResourceExt, ResourceExt};

use super::active_runs::Run;
use super::controller::Bootstrap;
use super::outcome::Cause;
use super::{apply, configs, plan};
use crate::api::bootstrap::{LocalBootstrapConfig, Phase, RECORD};
use crate::api::bootstrap_record::BootstrapRecord;
use crate::api::control_plane::LocalControlPlane;
use crate::api::names::{BOOTSTRAP_FINALIZER as FINALIZER, PROJECT_DELETING_LABEL};
use crate::api::reason::Reason;
use crate::contract::route::note_client;
use crate::manager::own_namespace;
use crate::manager::own_role::{ManagerRole, bind_manager_role};
use crate::manager::project::is_uninstall;
use crate::reconcile::{Key, MetadataPatch, Next, add_finalizer, has_finalizer, is_deleting, remove_finalizer};

/// Between tries at removing the objects, it waits a quarter of the time so far, within these bounds.
const RETRY: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(60)];
/// The longest wait while a control plane wakes, or it could be asleep again by the next try.
const RETRY_WHILE_WAKING: Duration = Duration::from_secs(5);
/// For how long control planes are kept awake in case a run failed half way there.
const SEARCH_SLEEPERS_FOR: Duration = Duration::from_mins(10);
const REMOVALS_AT_ONCE: usize = 8;

pub async fn reconcile(this: &Bootstrap, key: Key) -> kube::Result<Next> {
    let config = this.configs.get(&key);
    let is_followed = config.as_ref().is_some_and(|config| config.spec.is_continuous() && !is_deleting(&**config));
    if !is_followed {
        this.digests.forget(&key);
    }
    let Some(config) = config else { return Ok(Next::OnChange) };
    let api = Api::namespaced(this.cx.client.clone(), &key.namespace);
    // The objects are another member's to remove.
    if !this.cx.tenure(&key.namespace).serves() {
        if is_deleting(&*config) {
            remove_finalizer(&api, &*config, FINALIZER).await?;
        }
        return Ok(Next::OnChange);
    }
    if !config.spec.deletes_its_objects() {
        remove_finalizer(&api, &*config, FINALIZER).await?;
    } else if !is_deleting(&*config) {
        add_finalizer(&api, &*config, FINALIZER).await?;
    } else if has_finalizer(&*config, FINALIZER) {
        let since = config.metadata.deletion_timestamp.as_ref().map_or_else(Timestamp::now, |time| time.0);
        let waited = Timestamp::now().duration_since(since).unsigned_abs();
        if let Some(why) = remove_objects(this, &config, waited).await? {
            this.cx.events.warning(&*config, Reason::DeletionBlocked, &why).await;
            let is_waking = configs::in_reach(&this.cx.control_planes, &config).iter().any(|it| it.is_down_for_sleep());
            return Ok(Next::After(
                (waited / 4).clamp(RETRY[0], if is_waking { RETRY_WHILE_WAKING } else { RETRY[1] }),
            ));
        }
        remove_finalizer(&api, &*config, FINALIZER).await?;
    }
    if !is_followed {
        return Ok(Next::OnChange);
    }
    if this.project(&key.namespace).is_some() {
        bind_manager_role(&this.cx.client, &key.namespace, ManagerRole::Project).await?;
    }
    let (has_changed, next) = this.digests.refresh(&config).await?;
    if has_changed {
        configs::selected(&this.cx.control_planes, &config)
            .iter()
            .for_each(|plane| this.progress.push(Key::of(&**plane)));
        this.summaries.push(key);
    }
    Ok(next)
}

/// Returns what stands in the way.
async fn remove_objects(
    this: &Bootstrap,
    config: &LocalBootstrapConfig,
    waited: Duration,
) -> kube::Result<Option<String>> {
    let (id, namespace) = (configs::id(config), Key::of(config).namespace);
    // Only an explicit delete of the config counts, not that of its project, its namespace or its CRD.
    let home = Api::<Namespace>::all(this.cx.client.clone()).get_opt(&namespace).await?;
    let is_going = |home: &Namespace| is_deleting(home) || home.labels().contains_key(PROJECT_DELETING_LABEL);
    if home.as_ref().is_none_or(is_going) || is_uninstall(&this.cx, LocalBootstrapConfig::crd_name(), config).await? {
        return Ok(None);
    }
    let mut planes = configs::in_reach(&this.cx.control_planes, config);
    planes.retain(|plane| {
        // A run that failed half way has left objects too, but is no reason to wait for a control plane.
        let can_be_searched = match plane.spec.sleep {
            Some(_) if waited > SEARCH_SLEEPERS_FOR || plane.spec.paused => false,
            _ => plane.is_down_for_sleep() || plan::unready(plane, &id).is_none(),
        };
        let may_have_failed = configs::selects(config, plane) && can_be_searched;
        (may_have_failed || BootstrapRecord::of(plane).entries.contains(&id)) && !is_deleting(&**plane)
    });
    let removals = stream::iter(planes).map(|plane| async move {
        Ok(remove_from(this, config, &plane).await?.err().map(|it| format!("{}: {}", Key::of(&*plane), it.message)))
    });
    let outcomes: Vec<kube::Result<_>> = removals.buffer_unordered(REMOVALS_AT_ONCE).collect().await;
    outcomes.into_iter().find_map(Result::transpose).transpose()
}

async fn remove_from(
    this: &Bootstrap,
    object: &LocalBootstrapConfig,
    plane: &LocalControlPlane,
) -> kube::Result<Result<(), Cause>> {
    let config = &*configs::id(object);
    let (key, states) = (Key::of(plane), plane.config_states());
    let pair = Run::key_of(&key, config).to_string();
    let is_running = states.iter().any(|state| state.name == config && state.phase == Phase::Running);
    let Some(_turn) = this.active.take_turn(&pair, 1).filter(|_| !is_running) else {
        return Ok(Err(Cause::new(Reason::Started, "a run has yet to end")));
    };
    if let Some(home) = own_namespace::cached(&this.cx.namespaces, plane).filter(|_| plane.spec.sleep.is_some()) {
        note_client(this.cx.client.clone(), &home.name_any()).await?;
    }
    if let Some(cause) = plan::unready(plane, config) {
        return Ok(Err(cause));
    }
    if let Some(kubeconfig) = this.admin_kubeconfig(plane).await?
        && let Err(cause) = apply::remove_all(&kubeconfig.own, object).await
    {
        return Ok(Err(cause));
    }
    // A later config of this name has everything to do again.
    let mut record = BootstrapRecord::of(plane);
    if record.entries.remove(config) {
        let patch = MetadataPatch::at_version(plane.resource_version()).by(configs::FIELD_MANAGER);
        let api = Api::<LocalControlPlane>::namespaced(this.cx.client.clone(), &key.namespace);
        patch.annotation(RECORD, Some(&record.text())).send(&api, &plane.name_any()).await?;
    }
    Ok(Ok(()))
}
