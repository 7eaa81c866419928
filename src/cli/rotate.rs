//! `airfield rotate`: edits `spec.rotation`, and follows the status.

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use http::Request;
use k8s_openapi::api::core::v1::Node;
use kube::Client;
use kube::api::{ObjectList, PartialObjectMeta};
use kube::client::Body;
use serde::Deserialize;
use serde_json::{Value, json};

use super::cluster::ClusterArgs;
use super::duration;
use super::plane::{PlaneArgs, PlaneName};
use super::request::{fetch, send};
use crate::api::conditions::{self, Condition, ConditionStatus, READY, STALLED};
use crate::api::credential::{Credential, SecretName, SuppliedPki};
use crate::api::names::FLEET_API_VERSION;
use crate::api::project::OWN_CONTROL_PLANE;
use crate::api::reason::Reason;
use crate::api::rotation::{NodesLeft, Phase, Rotation, RotationStatus, Until};

const POLL: Duration = Duration::from_millis(250);
/// The status may still show what has just been put right.
const STALL_GRACE: Duration = Duration::from_secs(15);
const LIST_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    plane: PlaneArgs,
    /// Take only the first step, after which the old and the new are both trusted
    #[arg(long)]
    prepare: bool,
    /// Take the second step, after which the old is refused
    #[arg(long, conflicts_with_all = ["prepare", "only"])]
    complete: bool,
    /// Go on although nodes will be disconnected, without asking
    #[arg(long, conflicts_with = "prepare")]
    force: bool,
    /// What to replace, separated by commas [default: all]
    #[arg(long, value_name = "WHAT", value_delimiter = ',', value_parser = credential())]
    only: Vec<Credential>,
    #[command(flatten)]
    replacements: Replacements,
    /// How long to wait. The rotation goes on without this command
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = duration::within(1..=24 * 3600))]
    timeout: Duration,
    #[command(flatten)]
    hub: ClusterArgs,
}

#[derive(clap::Args)]
struct Replacements {
    /// A TLS Secret in the project with the next cluster CA. An adopted CA needs one
    #[arg(long, value_name = "SECRET")]
    cluster_ca: Option<String>,
    /// The same for etcd's CA
    #[arg(long, value_name = "SECRET")]
    etcd_ca: Option<String>,
    /// The same for the front proxy's CA
    #[arg(long, value_name = "SECRET")]
    front_proxy_ca: Option<String>,
    /// A Secret in the project whose tls.key is the next service-account key
    #[arg(long, value_name = "SECRET")]
    service_account_key: Option<String>,
}

fn credential() -> impl TypedValueParser<Value = Credential> {
    let names = Credential::ALL.map(|credential| &*credential.to_string().leak());
    PossibleValuesParser::new(names).try_map(|name| Credential::deserialize(Value::from(name)))
}

/// The parts of a control plane that matter here, so that a newer one can be read too.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Plane {
    metadata: kube::api::ObjectMeta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    paused: bool,
    replicas: i32,
    rotation: Option<Rotation>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    rotation: Option<RotationStatus>,
    conditions: Vec<Condition>,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let (name, hub) = (self.plane.name()?, self.hub.client()?);
        let plane = get(&hub, &name).await?;
        ensure!(
            !plane.spec.paused && plane.spec.replicas > 0,
            "{name} must run to be rotated; it is paused or scaled to 0"
        );
        let request = self.request(&plane)?;
        // First, so that whoever may not rotate is told so, and not asked about nodes.
        let field = Field::of(&hub, &name).await;
        field.set(&hub, &request, "?dryRun=All").await?;
        self.check_nodes(&hub, &name, &plane, &request).await?;
        field.set(&hub, &request, "").await?;
        let (wanted, said) = match request.until {
            Until::Prepared => {
                (Phase::Prepared, "The old and the new are both trusted until you run this with --complete")
            }
            Until::Completed if request.only.is_empty() => (Phase::Completed, "What was issued before is refused"),
            Until::Completed => (Phase::Completed, "What the other CAs and keys have issued still works"),
        };
        let reached = tokio::time::timeout(self.timeout, follow(&hub, &name, request.serial, wanted)).await;
        let status = reached.ok().context("the rotation is still under way; status.rotation has its phase")??;
        let (what, left) = (Credential::list(&status.credentials), status.nodes_left.filter(|left| left.count > 0));
        let left = left.map(|left| format!("Left to replace or mark: {left}\n")).unwrap_or_default();
        Ok(write!(
            std::io::stdout(),
            "Rotation {} of {name} is {:?}: {what}\n{said}\n{left}",
            status.serial,
            status.phase
        )?)
    }

    fn request(&self, plane: &Plane) -> Result<Rotation> {
        let (asked, status) = (plane.spec.rotation.as_ref(), plane.status.rotation.as_ref());
        // A restored control plane, or one whose field was removed, may have a rotation that its spec does not name.
        let open = match (asked, status) {
            (Some(asked), _) if status.is_none_or(|it| (it.serial, it.phase) < (asked.serial, Phase::Completed)) => {
                Some(asked.clone())
            }
            (_, Some(status)) if status.phase != Phase::Completed => {
                let (until, only) = (Until::Prepared, status.credentials.clone());
                Some(Rotation { serial: status.serial, until, force: false, only, pki: None })
            }
            _ => None,
        };
        let Replacements { cluster_ca, etcd_ca, front_proxy_ca, service_account_key } = &self.replacements;
        let [cluster_ca, etcd_ca, front_proxy_ca, service_account_key] =
            [cluster_ca, etcd_ca, front_proxy_ca, service_account_key].map(|name| name.clone().map(SecretName));
        let pki = Some(SuppliedPki { cluster_ca, etcd_ca, front_proxy_ca, service_account_key });
        let new = Rotation {
            serial: asked.map(|it| it.serial).max(status.map(|it| it.serial)).unwrap_or(0).saturating_add(1),
            until: if self.prepare { Until::Prepared } else { Until::Completed },
            force: !self.prepare,
            only: Credential::ALL.into_iter().filter(|it| self.only.contains(it)).collect(),
            pki: pki.filter(|pki| *pki != SuppliedPki::default()),
        };
        let has_begun = |open: &Rotation| status.is_some_and(|status| status.serial == open.serial);
        Ok(match open {
            Some(open) if self.complete => {
                Rotation { until: Until::Completed, force: self.force || open.force, pki: new.pki.or(open.pki), ..open }
            }
            None if self.complete => bail!("no rotation is prepared; start one with --prepare"),
            Some(open) if self.prepare && has_begun(&open) => {
                let is_same =
                    open.until == Until::Prepared && open.credentials() == new.credentials() && open.pki == new.pki;
                ensure!(is_same, "rotation {} is under way; finish it first, with --complete", open.serial);
                open
            }
            _ => new,
        })
    }

    /// Refuses a second step, and warns before a single one, that would disconnect nodes.
    async fn check_nodes(&self, hub: &Client, name: &PlaneName, plane: &Plane, request: &Rotation) -> Result<()> {
        let open = plane.status.rotation.as_ref().filter(|status| status.phase != Phase::Completed);
        let affects_all = !self.complete && request.credentials().iter().any(|it| it.is_used_outside());
        if self.prepare || !affects_all && open.is_none() {
            return Ok(());
        }
        // From the control plane itself, because the status may not show a mark yet.
        let list = Request::get(name.path("proxy/api/v1/nodes"))
            .header("accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1");
        let listed = tokio::time::timeout(LIST_TIMEOUT, fetch(hub, list.body(Body::empty())?)).await;
        let nodes: ObjectList<PartialObjectMeta<Node>> = match listed.map_err(Into::into).flatten() {
            Ok(nodes) => nodes,
            // The operator checks a second step too, and nothing may hold up the answer to a leak.
            Err(error) => {
                eprintln!("warning: cannot tell whether nodes will be disconnected: {error}");
                return Ok(());
            }
        };
        let left = nodes.into_iter().filter(|node| affects_all || open.is_some_and(|status| status.waits_for(node)));
        let left = NodesLeft::from_iter(left.filter_map(|node| node.metadata.name));
        if left.count == 0 {
            return Ok(());
        }
        ensure!(request.force, "this would disconnect {left}; replace or mark them first, or use --force");
        eprintln!(
            "warning: this disconnects {left} until they are replaced, or renewed with airfield join-command --renew"
        );
        if !self.force && std::io::stdin().is_terminal() {
            eprint!("Go on? [y/N] ");
            let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
            ensure!(["y", "yes"].contains(&&*answer.trim().to_lowercase()), "nothing was changed");
        }
        Ok(())
    }
}

async fn get(hub: &Client, name: &PlaneName) -> Result<Plane> {
    fetch(hub, Request::get(name.object_path()).body(Body::empty())?).await
}

/// Where the rotation is asked for.
struct Field {
    object: String,
    pointer: &'static str,
}

impl Field {
    /// In the project if that names it, because the control plane then refuses a change.
    async fn of(hub: &Client, name: &PlaneName) -> Self {
        let object = format!("/apis/{FLEET_API_VERSION}/projects/{}", name.project);
        let in_project = Self { object, pointer: "/spec/controlPlane/rotation" };
        let request = Request::get(&in_project.object).body(Body::empty());
        let project = async { fetch::<Value>(hub, request?).await };
        let is_named =
            name.name == OWN_CONTROL_PLANE && project.await.is_ok_and(|it| it.pointer(in_project.pointer).is_some());
        match is_named {
            true => in_project,
            false => Self { object: name.object_path(), pointer: "/spec/rotation" },
        }
    }

    async fn set(&self, hub: &Client, request: &Rotation, query: &str) -> Result<()> {
        // Unlike a merge patch, this leaves nothing of an earlier request.
        let change = json!([{"op": "add", "path": self.pointer, "value": request}]).to_string();
        let patch =
            Request::patch(format!("{}{query}", self.object)).header("content-type", "application/json-patch+json");
        send(hub, patch.header("user-agent", "airfield-rotate").body(change.into_bytes().into())?).await.map(drop)
    }
}

/// The status once it has reached `wanted`.
async fn follow(hub: &Client, name: &PlaneName, serial: i32, wanted: Phase) -> Result<RotationStatus> {
    let (mut shown, grace_ends) = (String::new(), Instant::now() + STALL_GRACE);
    loop {
        let progress = match get(hub, name).await {
            Ok(Plane { status: Status { rotation: Some(status), .. }, .. })
                if status.serial == serial
                    && status.phase >= wanted
                    && (status.phase != Phase::Prepared || status.nodes_left.is_some()) =>
            {
                return Ok(status);
            }
            Ok(plane) => match plane.progress(serial) {
                Err(stalled) if Instant::now() < grace_ends => stalled.to_string(),
                progress => progress?,
            },
            // The hub may be back in a moment, and the rotation does not need it.
            Err(error) => error.to_string(),
        };
        if progress != shown && std::io::stderr().is_terminal() {
            eprintln!("{progress}");
        }
        shown = progress;
        tokio::time::sleep(POLL).await;
    }
}

impl Plane {
    /// What is being waited for. It is an error if that needs a person.
    fn progress(&self, serial: i32) -> Result<String> {
        let later = self.spec.rotation.as_ref().filter(|asked| asked.serial > serial);
        ensure!(later.is_none(), "a later rotation has been asked for; status.rotation has its phase");
        let current = |type_| {
            conditions::find(&self.status.conditions, type_)
                .filter(|it| it.observed_generation == self.metadata.generation)
        };
        let is_stalled = current(STALLED).is_some_and(|stalled| stalled.status == ConditionStatus::True);
        let Some(ready) = current(READY) else { return Ok("Waiting for the operator".to_owned()) };
        let is_stopped = matches!(ready.reason, Reason::Paused | Reason::ScaledToZero);
        ensure!(!is_stalled && !is_stopped, "the rotation goes on once this is put right: {}", ready.message);
        Ok(ready.message.clone())
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        args: Args,
    }

    /// `state` is the serial and phase in the status.
    fn request(flags: &str, asked: Value, state: Option<(i32, &str)>) -> Value {
        let status = state.map(|(serial, phase)| {
            json!({"serial": serial, "phase": phase, "credentials": ["etcdCA"], "startedAt": "2026-01-01T00:00:00Z"})
        });
        let plane = Plane::deserialize(json!({"spec": {"rotation": asked}, "status": {"rotation": status}})).unwrap();
        let Line { args } = Line::parse_from(["rotate", "shop/a"].into_iter().chain(flags.split_whitespace()));
        args.request(&plane).map_or_else(|error| error.to_string().into(), |request| json!(request))
    }

    #[test]
    fn each_form_asks_for_the_right_serial() {
        let (prepared, at) = (json!({"serial": 3, "until": "Prepared"}), Some((3, "Prepared")));
        assert_eq!(request("", Value::Null, None), json!({"serial": 1, "until": "Completed", "force": true}));
        assert_eq!(request("", prepared.clone(), at)["serial"], 4, "a leak does not wait for a second step");
        assert_eq!(request("--prepare", prepared.clone(), at), prepared);
        assert_eq!(request("--prepare", Value::Null, Some((7, "Completed")))["serial"], 8);
        assert_eq!(request("--complete", prepared.clone(), at), json!({"serial": 3, "until": "Completed"}));
        assert_eq!(request("--complete", Value::Null, at)["only"], json!(["etcdCA"]));
        assert_eq!(
            request("--prepare --only etcdCA", prepared, at),
            "rotation 3 is under way; finish it first, with --complete"
        );
        assert_eq!(
            request("--complete", Value::Null, Some((3, "Completed"))),
            "no rotation is prepared; start one with --prepare"
        );
    }
}
