//! `airfield restore`: asks for a restore in place by an annotation, and follows the status.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use http::Request;
use kube::client::Body;
use serde::Deserialize;
use serde_json::json;

use super::cluster::ClusterArgs;
use super::duration;
use super::follow::{Step, follow};
use super::plane::{PlaneArgs, PlaneName};
use super::request::{fetch, merge};
use crate::api::backup::{RESTORE_REQUEST, RESTORED_IN_PLACE};
use crate::api::conditions::{self, Condition, ConditionStatus, READY, STALLED};
use crate::api::reason::Reason;
use crate::backup::Point;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    plane: PlaneArgs,
    /// A time in RFC 3339, latest, or one of its backups, as `kubectl get backups` or status.backups names it
    #[arg(long, value_name = "TIME|BACKUP")]
    to: String,
    /// How long to wait. The restore goes on without this command
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = duration::within(1..=24 * 3600))]
    timeout: Duration,
    #[command(flatten)]
    hub: ClusterArgs,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let (name, hub) = (self.plane.name()?, self.hub.client()?);
        let request = format!("{}#{:016x}", point(&name, &self.to)?, rand::random::<u64>());
        let change = json!({"metadata": {"annotations": {RESTORE_REQUEST: request}}});
        merge::<Plane>(&hub, &name.object_path(), "airfield-restore", &change).await?;
        let look = async || {
            let plane = fetch::<Plane>(&hub, Request::get(name.object_path()).body(Body::empty())?).await;
            plane.context("cannot follow the restore, which goes on")?.progress(&request)
        };
        let ended = tokio::time::timeout(self.timeout, follow(look)).await;
        let outcome =
            ended.ok().context("the restore is not over; the condition RestoredInPlace says how far it is")?;
        outcome?.map_err(|why| anyhow!("nothing was changed: {why}"))?;
        // The work is done, whether or not anyone still reads.
        let _ = writeln!(std::io::stdout(), "controlplane/{} restored", name.name);
        Ok(())
    }
}

/// What `--to` means for this control plane.
fn point(name: &PlaneName, to: &str) -> Result<Point> {
    let backup = to.strip_prefix(&format!("{}-", name.name)).unwrap_or(to);
    let forms = [to.to_owned(), format!("{name}@{to}"), format!("{name}/{to}"), format!("{name}/{backup}")];
    let mut points = forms.iter().filter_map(|text| Point::parse(text));
    let point = points.find(|point| point.backup.as_ref().is_none_or(|id| id.time().is_some())).with_context(|| {
        format!("{to:?} is neither a time such as 2027-01-02T15:04:05Z, nor latest, nor a backup of {name}")
    })?;
    ensure!(
        point.project == name.project && point.control_plane == name.name,
        "{to} is of another control plane; make a new one from it, with spec.restoreFrom"
    );
    Ok(point)
}

/// The parts of a control plane that matter here, so that a newer one can be read too.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Plane {
    metadata: kube::api::ObjectMeta,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    restore_request: Option<String>,
    conditions: Vec<Condition>,
}

impl Plane {
    /// A refusal is done, with its reason. It is an error if going on needs a person.
    fn progress(&self, request: &str) -> Result<Step<Result<(), String>>> {
        let find = |type_| conditions::find(&self.status.conditions, type_);
        let is_answered = self.status.restore_request.as_deref() == Some(request);
        let Some(restored) = find(RESTORED_IN_PLACE).filter(|_| is_answered) else {
            let asked = self.metadata.annotations.as_ref().and_then(|all| all.get(RESTORE_REQUEST));
            ensure!(asked.is_some_and(|asked| asked == request), "the request was replaced or withdrawn");
            return Ok(Step::Waiting("Waiting for the member's manager".to_owned()));
        };
        Ok(match (&restored.reason, find(READY)) {
            (Reason::Restored, Some(ready))
                if ready.status == ConditionStatus::True || ready.reason == Reason::ScaledToZero =>
            {
                Step::Done(Ok(()))
            }
            (Reason::Restored, Some(ready)) => {
                let is_stalled = conditions::is_true(&self.status.conditions, STALLED);
                ensure!(!is_stalled, "the data is restored, but the control plane is not ready: {}", ready.message);
                Step::Waiting(ready.message.clone())
            }
            (Reason::Restored | Reason::Restoring, _) => Step::Waiting(restored.message.clone()),
            _ => Step::Done(Err(restored.message.clone())),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_or_an_own_backup_is_taken_in_each_form() {
        let name = PlaneName { project: "shop".into(), name: "a".into() };
        let meant = |to: &str| point(&name, to).map_or_else(|error| error.to_string(), |point| point.to_string());
        assert_eq!(meant("latest"), "shop/a@latest");
        assert_eq!(meant("2027-01-02T04:00:00+01:00"), "shop/a@2027-01-02T03:00:00Z");
        let backup = "20270102-030405-060-0123abcd4567";
        for prefix in ["", "a-", "shop/a/"] {
            assert_eq!(meant(&format!("{prefix}{backup}")), format!("shop/a/{backup}"));
        }
        assert!(meant(&format!("shop/b/{backup}")).contains("another control plane"));
        for bad in ["yesterday", "2027-01-02", "", &format!("b-{backup}")] {
            assert!(meant(bad).contains("is neither"), "{bad}");
        }
    }

    #[test]
    fn only_the_answer_to_this_request_ends_the_wait() {
        let progress = |answered: &str, restored: &str, ready: &str| {
            let conditions = json!([
                {"type": RESTORED_IN_PLACE, "status": "False", "reason": restored, "message": "why"},
                {"type": READY, "status": ready, "reason": "Ready"},
            ]);
            let status = json!({"restoreRequest": answered, "conditions": conditions});
            let plane = json!({"metadata": {"annotations": {RESTORE_REQUEST: "new"}}, "status": status});
            Plane::deserialize(plane).unwrap().progress("new").unwrap()
        };
        for open in [("old", "Restored", "True"), ("new", "Restoring", "True"), ("new", "Restored", "False")] {
            assert!(matches!(progress(open.0, open.1, open.2), Step::Waiting(_)), "{open:?}");
        }
        assert_eq!(progress("new", "Restored", "True"), Step::Done(Ok(())));
        assert_eq!(progress("new", "BackupNotFound", "True"), Step::Done(Err("why".into())));
    }
}
