//! `airfield credential`: the exec plugin that the files of `airfield kubeconfig` call. Those files fix its flags.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::Request;
use jiff::Timestamp;
use kube::Client;
use kube::config::{AuthInfo, Cluster};
use serde::Deserialize;
use serde_json::{Value, json};

use super::plane::{PlaneArgs, PlaneName};
use super::request::fetch;
use crate::api::kubeconfig_request::{self, KubeconfigRequest};
use crate::api::names::FLEET_API_VERSION;
use crate::kubeconfig::{self, Entries, Selection};
use crate::login::Login;
use crate::login::cache::CREDENTIALS;
use crate::login::exec::{self, Credential, EXEC_INFO, Target, authorities};
use crate::process::own_program;

const PROGRAM: &str = "airfield";
/// With the time for which the hub's authorizers cache, access ends within 10 minutes of the role.
const LIFETIME: Duration = Duration::from_mins(9);
/// For a request that is under way, and a control plane whose clock is ahead.
const RENEW_BEFORE: Duration = Duration::from_mins(1);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    plane: PlaneArgs,
    /// The hub's URL, by which the caller's own login is found
    #[arg(long, value_name = "URL")]
    hub: String,
    /// The kubeconfig goes through the hub
    #[arg(long)]
    proxy: bool,
    /// Whom it impersonates on the hub
    #[arg(long, value_name = "USER", requires = "proxy")]
    hub_as: Option<String>,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let request = std::env::var(EXEC_INFO).ok().and_then(|json| serde_json::from_str::<exec::Request>(&json).ok());
        let asked = request.and_then(|request| Some((request.spec.cluster?, request.spec.interactive)));
        let (target, interactive) =
            asked.context("this is for kubectl to call, from a kubeconfig with provideClusterInfo: true")?;
        let (plane, login) = (self.plane.name()?, Login::find(&self.hub)?);
        let credential = if self.proxy {
            ensure!(
                login.config.auth_info.impersonate == self.hub_as,
                "this kubeconfig and your own impersonate different users on the hub; write it again with airfield kubeconfig"
            );
            login.hand_over(&target, &plane.path("proxy"), interactive).await?
        } else {
            direct(&self.hub, &login, &plane, &target).await?
        };
        Ok(writeln!(std::io::stdout(), "{}", credential.answer())?)
    }
}

async fn direct(hub: &str, login: &Login, plane: &PlaneName, target: &Target) -> Result<Credential> {
    // With the target's CAs, so that a file that was written after a rotation gets no certificate from before.
    let (key, now) = ((hub, &login.config.auth_info, plane.to_string(), target), Timestamp::now());
    let is_fresh = |held: &Credential| held.expiration_timestamp.is_some_and(|end| now < end && end <= now + LIFETIME);
    if let Some(held) = CREDENTIALS.get(&key).filter(is_fresh) {
        return Ok(held);
    }
    let issued = issue(&kubeconfig::client(&login.config)?, plane, LIFETIME).await?;
    let [trusted, current] = [&target.certificate_authority_data, &issued.cluster.certificate_authority_data]
        .map(|data| authorities(data.as_deref()));
    if !trusted.is_empty() && !current.iter().all(|ca| trusted.contains(ca)) {
        let advice = format!("{plane} has a new CA; write this kubeconfig again with airfield kubeconfig {plane}");
        ensure!(current.iter().any(|ca| trusted.contains(ca)), advice);
        eprintln!("warning: {advice}");
    }
    // By this machine's clock, which is what the client goes by.
    let expiration_timestamp = Some(now + LIFETIME - RENEW_BEFORE);
    let credential = Credential { expiration_timestamp, ..Credential::of_certificate(&issued.user) };
    CREDENTIALS.put(&key, &credential);
    Ok(credential)
}

/// A kubeconfig's user that calls this command, with `flags` beside the usual ones.
pub fn plugin_user(hub: &str, plane: &PlaneName, flags: &[String]) -> Result<AuthInfo> {
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let command = match std::env::split_paths(&search_path).any(|folder| folder.join(PROGRAM).is_file()) {
        true => PROGRAM.into(),
        false => {
            eprintln!(
                "note: {PROGRAM} is not in your PATH, so the kubeconfig calls it by a path that others may not have"
            );
            own_program()?
        }
    };
    let args = [&["credential".to_owned(), plane.to_string(), format!("--hub={hub}")], flags].concat();
    Ok(AuthInfo::deserialize(json!({"exec": {
        "apiVersion": exec::API_VERSION,
        "command": command.to_string_lossy(),
        "args": args,
        "interactiveMode": "IfAvailable",
        "provideClusterInfo": true,
        "installHint": "This kubeconfig needs the airfield command in your PATH.",
    }}))?)
}

/// The kubeconfig with a fixed credential that the hub hands out.
pub struct Issued {
    pub context: String,
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub is_internal: bool,
}

pub async fn issue(hub: &Client, plane: &PlaneName, lifetime: Duration) -> Result<Issued> {
    let spec = kubeconfig_request::Spec { expiration_seconds: Some(lifetime.as_secs()) };
    let (api_version, kind) = (FLEET_API_VERSION.to_owned(), kubeconfig_request::KIND.to_owned());
    let asked = serde_json::to_vec(&KubeconfigRequest { api_version, kind, spec, ..KubeconfigRequest::default() })?;
    let request = Request::post(plane.path("kubeconfig")).header("content-type", "application/json");
    // Only the status is read, so that a newer server may add fields.
    let answer: Value = fetch(hub, request.body(asked.into())?).await?;
    let status = kubeconfig_request::Status::deserialize(&answer["status"])?;
    let mut entries = Entries::default();
    entries.add(status.kubeconfig.context("the answer holds no kubeconfig")?.as_bytes(), Path::new("/"))?;
    let Selection { cluster, user, .. } = entries.select(None)?;
    let context = entries.current_context().unwrap_or_default().to_owned();
    Ok(Issued { context, cluster, user, is_internal: status.internal })
}
