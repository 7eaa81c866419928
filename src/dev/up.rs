//! Brings a fleet up, from nothing or from whatever is left of it.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use kube::api::DynamicObject;
use kube::{Api, Client};

use super::cluster::{Cluster, HUB};
use super::folder::{Folder, State, quote, write};
use super::progress::progress;
use super::service::wait_for;
use super::{components, manifests, samples, target};
use crate::api::member::Member;
use crate::api::names::{HUB_ACCOUNT, SERVER_ACCOUNT, is_dns_label};
use crate::assets;
use crate::install::{self, registration};
use crate::process::ports;

const DEFAULT_MEMBERS: usize = 2;

/// Starts whatever is down, and returns some lines to try. A fleet can grow, but never shrinks.
pub async fn up(folder: &Folder, members: Option<usize>, empty: bool) -> Result<String> {
    let _lock = folder.lock().await?;
    let mut state = saved_or_new(folder).await?;
    let is_new = state.server.is_none();
    let wanted = members.unwrap_or(if is_new { DEFAULT_MEMBERS } else { state.managers.len() });
    if wanted < state.managers.len() {
        progress(&format!("this fleet keeps the {} members that it has", state.managers.len()));
    }
    let [server_port] = state.server.map_or_else(ports::pick, |port| Ok([port]))?;
    state.server = Some(server_port);
    state.samples_due = !empty && (is_new || state.samples_due);
    state.shares_target |= state.samples_due;
    state.add_cluster(folder, HUB)?;
    for number in state.managers.len() + 1..=wanted {
        state.add_cluster(folder, &format!("member-{number}"))?;
        state.managers.extend(ports::pick::<1>()?);
    }
    for _ in state.gateways.len()..state.managers.len() {
        state.gateways.extend(ports::pick::<1>()?);
    }
    folder.save(&state)?;
    if state.shares_target {
        target::prepare(folder)?;
    }

    let members = (1..=state.managers.len()).map(|number| start_member(folder, &state, number));
    let plain = state.clusters.keys().filter(|name| is_plain(name));
    let plain = plain.map(async |name| Cluster::new(folder, &state, name)?.start().await);
    let (hub, secrets, _) = tokio::try_join!(start_hub(folder, &state), try_join_all(members), try_join_all(plain))?;
    install::apply(&hub, &secrets).await?;

    components::server(folder, server_port).start(&state.kubernetes).await?;
    let ca = Cluster::new(folder, &state, HUB)?.endpoint()?.ca_pem.unwrap_or_default();
    install::apply(&hub, &components::registration(&ca, server_port)?).await?;
    components::await_api_service(&hub).await?;
    for number in 1..=state.managers.len() {
        await_member(&hub, &format!("member-{number}")).await?;
    }
    progress("the fleet API is served");

    if state.samples_due && !state.managers.is_empty() {
        samples::load(&hub, &state.kubernetes).await?;
        state.samples_due = false;
        folder.save(&state)?;
    }
    let tips = samples::tips(&hub, state.shares_target && state.managers.len() > 1).await?;
    Ok(format!("\nThe fleet is ready. Try:\n\n{}{tips}", shell_setup(folder, &state, HUB).await?))
}

/// Starts a cluster with nothing of Airfield's on it, and returns the lines that reach it.
pub async fn plain_cluster(folder: &Folder, name: &str) -> Result<String> {
    ensure!(is_dns_label(name), "{name:?} is not a name of lower-case letters, digits and hyphens");
    ensure!(is_plain(name), "{name:?} could be mistaken for a part of the fleet; choose another name");
    let _lock = folder.lock().await?;
    let mut state = saved_or_new(folder).await?;
    state.add_cluster(folder, name)?;
    folder.save(&state)?;
    Cluster::new(folder, &state, name)?.start().await?;
    shell_setup(folder, &state, name).await
}

fn is_plain(name: &str) -> bool {
    name != HUB
        && !name.starts_with("member-")
        && !components::is_component(name)
        && !["-etcd", "-controller-manager"].iter().any(|suffix| name.ends_with(suffix))
}

async fn saved_or_new(folder: &Folder) -> Result<State> {
    let saved = folder.saved()?;
    progress("looking for the Kubernetes binaries (a first run may have to fetch them)");
    let binaries = match &saved {
        Some(state) => assets::find(&state.kubernetes).await.context("this fleet needs the version that made it")?,
        None => assets::newest().await?,
    };
    progress(&format!("starting Kubernetes {} in {folder}", binaries.version));
    Ok(saved.unwrap_or(State { kubernetes: binaries.version, ..State::default() }))
}

async fn start_hub(folder: &Folder, state: &State) -> Result<Client> {
    let cluster = Cluster::new(folder, state, HUB)?;
    let client = cluster.start().await?;
    manifests::apply(folder, HUB, &client).await?;
    let credential = registration::credential(&client, SERVER_ACCOUNT, &cluster.endpoint()?).await?;
    write(&folder.credential(components::SERVER), &credential)?;
    Ok(client)
}

/// Returns the Secret that registers the member.
async fn start_member(folder: &Folder, state: &State, number: usize) -> Result<DynamicObject> {
    let name = format!("member-{number}");
    let cluster = Cluster::new(folder, state, &name)?;
    let (client, endpoint) = (cluster.start().await?, cluster.endpoint()?);
    manifests::apply(folder, &name, &client).await?;
    if state.shares_target {
        target::give(folder, &client).await?;
    }

    // The gateway first, so that the manager finds its endpoints answering.
    for (account, service) in components::of_member(folder, state, number).into_iter().rev() {
        write(&folder.credential(&service.name), &registration::credential(&client, account, &endpoint).await?)?;
        service.start(&state.kubernetes).await?;
    }
    let credential = registration::credential(&client, HUB_ACCOUNT, &endpoint).await?;
    Ok(registration::member_secret(&name, &credential))
}

async fn await_member(hub: &Client, name: &str) -> Result<()> {
    let members = Api::<Member>::all(hub.clone());
    let check = || async { samples::require_ready(&serde_json::to_value(members.get(name).await?)?) };
    wait_for(name, check).await
}

async fn shell_setup(folder: &Folder, state: &State, cluster: &str) -> Result<String> {
    let mut lines = format!("  export KUBECONFIG={}\n", quote(&folder.kubeconfig(cluster)));
    let kubectl = assets::find(&state.kubernetes).await?.kubectl;
    let path = std::env::var_os("PATH").unwrap_or_default();
    if let Some(bin) = kubectl.as_deref().and_then(std::path::Path::parent)
        && !std::env::split_paths(&path).any(|folder| folder.join("kubectl").exists())
    {
        lines += &format!("  export PATH=\"$PATH\":{}\n", quote(bin));
    }
    Ok(lines)
}
