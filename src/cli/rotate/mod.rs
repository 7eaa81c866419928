//! `airfield rotate`: edits `spec.rotation`, and follows the status.

mod field;
mod progress;

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use http::Request;
use k8s_openapi::api::core::v1::Node;
use kube::Client;
use kube::api::{ObjectList, PartialObjectMeta};
use kube::client::Body;
use serde::Deserialize;
use serde_json::Value;

use self::field::Field;
use self::progress::{Plane, follow, get};
use super::cluster::ClusterArgs;
use super::duration;
use super::plane::{PlaneArgs, PlaneName};
use super::request::fetch;
use crate::api::credential::{Credential, SecretName, SuppliedPki};
use crate::api::rotation::{NodesLeft, Phase, Rotation, Until};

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

#[cfg(test)]
mod tests {
    use clap::Parser;
    use serde_json::json;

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
