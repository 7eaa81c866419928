//! A local fleet of real Kubernetes API servers, as processes on loopback.

mod cluster;
mod components;
mod folder;
mod manifests;
mod progress;
mod samples;
mod service;
mod target;
mod up;

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, bail};
pub use folder::Folder;
use folder::State;
use futures::future::try_join_all;
use service::Service;
pub use up::{plain_cluster, up};

use self::progress::progress;
use crate::process;

/// How long a process gets to end by itself. An API server would wait a minute for its watchers.
const GRACE: Duration = Duration::from_secs(2);

/// Stops everything, and with `purge` deletes the fleet's files.
pub async fn down(folder: &Folder, purge: bool) -> Result<()> {
    if !folder.is_ours() {
        progress(&format!("there is no fleet in {folder}"));
        return Ok(());
    }
    let _lock = folder.lock().await?;
    // Airfield goes first, while it can still give up its Leases.
    let running = process::pid_files(&folder.run());
    let airfield = running
        .iter()
        .filter(|file| file.file_stem().and_then(|name| name.to_str()).is_some_and(components::is_component));
    try_join_all(airfield.map(|file| process::stop(file, GRACE))).await?;
    let (planes, clusters) = (folder.planes(), folder.run());
    tokio::try_join!(process::stop_all(&planes, GRACE), process::stop_all(&clusters, GRACE))?;
    if purge {
        folder.purge()?;
    }
    progress(&format!("stopped; {} {folder}", if purge { "removed the fleet in" } else { "the data stays in" }));
    Ok(())
}

pub async fn stop(folder: &Folder, name: &str) -> Result<()> {
    Ok(process::stop(&named(folder, &folder.state()?, name)?.pid_file(), GRACE).await?)
}

/// Starts one process if it is down, and returns once it serves.
pub async fn start(folder: &Folder, name: &str) -> Result<()> {
    let state = folder.state()?;
    let service = named(folder, &state, name)?;
    if let Some(home) = components::cluster_of(name)
        && !manifests::are_current(folder, &home)
    {
        manifests::apply(folder, &home, &cluster::Cluster::new(folder, &state, &home)?.client().await?).await?;
    }
    service.start(&state.kubernetes).await?;
    if name == components::SERVER {
        components::await_api_service(&cluster::Cluster::new(folder, &state, cluster::HUB)?.client().await?).await?;
    }
    Ok(())
}

/// A table of every process.
pub fn status(folder: &Folder) -> Result<String> {
    let mut rows = vec![["NAME", "STATE", "PID", "ADDRESS"].map(str::to_owned)];
    let row = |name: String, pid: Option<u32>, port: Option<&u16>| {
        let state = if pid.is_some() { "running" } else { "stopped" };
        let address = port.map_or("-".to_owned(), |port| format!("127.0.0.1:{port}"));
        [name, state.to_owned(), pid.map_or("-".to_owned(), |pid| pid.to_string()), address]
    };
    for service in services(folder, &folder.state()?)? {
        rows.push(row(service.name.clone(), process::pid(&service.pid_file()), service.ports.first()));
    }
    for file in process::pid_files(&folder.planes()) {
        let name = file.strip_prefix(folder.root())?.with_extension("");
        rows.push(row(name.display().to_string(), process::pid(&file), None));
    }
    let width = rows.iter().map(|[name, ..]| name.len()).max().unwrap_or_default();
    Ok(rows
        .iter()
        .map(|[name, state, pid, address]| format!("{name:width$}  {state:7}  {pid:7}  {address}\n"))
        .collect())
}

/// Copies a process's log to `output`.
pub fn logs(folder: &Folder, name: &str, output: &mut impl Write) -> Result<()> {
    let path = named(folder, &folder.state()?, name)?.log();
    let mut log = std::fs::File::open(&path).with_context(|| format!("{name} has no log at {}", path.display()))?;
    match std::io::copy(&mut log, output) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn services(folder: &Folder, state: &State) -> Result<Vec<Service>> {
    let mut services = Vec::new();
    for name in state.clusters.keys() {
        services.extend(cluster::Cluster::new(folder, state, name)?.services());
    }
    services.extend(state.server.map(|port| components::server(folder, port)));
    let of_members = (1..=state.managers.len()).flat_map(|number| components::of_member(folder, state, number));
    services.extend(of_members.map(|(_, service)| service));
    Ok(services)
}

fn named(folder: &Folder, state: &State, name: &str) -> Result<Service> {
    let mut services = services(folder, state)?;
    match services.iter().position(|service| service.name == name) {
        Some(index) => Ok(services.swap_remove(index)),
        None => {
            let names: Vec<_> = services.iter().map(|service| service.name.as_str()).collect();
            bail!("the fleet has no process {name:?}; choose one of: {}", names.join(", "))
        }
    }
}
