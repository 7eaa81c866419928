//! Puts back the objects of a Continuous config that were changed or deleted inside the control plane.

use std::time::Duration;

use super::active_runs::Run;
use super::controller::Bootstrap;
use super::drift_records::PERIOD;
use super::outcome::Stop;
use super::plan::{is_checked, unready};
use super::prepare::Input;
use super::{apply, template};
use crate::reconcile::{Key, Next, is_deleting};

const NEXT_TURN: Duration = Duration::from_secs(1);

/// `key` is a `Run::key`.
pub async fn reconcile(this: &Bootstrap, key: Key) -> Result<Next, Stop> {
    let (namespace, name) = key.namespace.split_once('/').unwrap_or_default();
    let plane = this.cx.control_planes.get(&Key::new(namespace, name)).filter(|plane| !is_deleting(&**plane));
    let config = this.config(&key.name).filter(|config| config.spec.is_continuous());
    let state = plane.as_ref().and_then(|plane| plane.config_state(&key.name));
    let (Some(plane), Some(config), Some(state), Some(project)) = (&plane, config, state, this.project(namespace))
    else {
        this.drift.forget(&key);
        return Ok(Next::OnChange);
    };
    let is_current = || is_checked(state) && state.digest == this.digests.of(&config);
    let Some(run) = Run::of(plane, state).filter(|_| is_current() && unready(plane, &key.name).is_none()) else {
        return Ok(Next::After(PERIOD));
    };
    let (left, pair) = (this.drift.time_left(&key), key.to_string());
    let Some(_turn) = this.active.take_turn(&pair, 1).filter(|_| left.is_zero()) else {
        return Ok(Next::After(left.max(NEXT_TURN)));
    };
    let Some(kubeconfig) = this.admin_kubeconfig(plane).await? else { return Ok(Next::After(PERIOD)) };
    let input =
        Input { run: &run, config: &config, variables: template::variables(plane, &project), with_manifests: true };
    let wanted = || is_current() && this.config(&key.name).is_some_and(|now| now.spec == config.spec);
    let outcome = match this.preparer.prepare(&input, wanted).await {
        Ok(Some(prepared)) => apply::all(&kubeconfig.own, &config, prepared.items, &this.drift.settled(&key)).await,
        Ok(None) => return Ok(Next::After(NEXT_TURN)),
        Err(Stop::Failed(cause)) => Err(cause),
        Err(other) => return Err(other),
    };
    match outcome {
        Ok(settled) => this.drift.succeed(&run, settled),
        Err(cause) => this.drift.fail(&run, cause),
    }
    this.progress.push(run.plane);
    Ok(Next::After(this.drift.time_left(&key)))
}
