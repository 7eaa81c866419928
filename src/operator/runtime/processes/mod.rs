//! The `processes` runtime: the same binaries on loopback, with no root and no containers.
//!
//! Every process is detached, and all that is needed to carry on is in the [`Folder`], so the operator can be
//! killed or replaced at any moment.

mod first_start;
mod folder;
pub mod forwarder;
mod logs;
mod sidecars;
mod supervisor;
mod variables;

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

pub use folder::Folder;
use folder::Launch;
use supervisor::Supervisor;

use super::{EtcdState, Runtime};
use crate::api::control_plane::{ApiEndpoint, ControlPlaneSpec};
use crate::api::hosting::Component;
use crate::api::reason::Reason;
use crate::contract::addresses::processes::Ports;
use crate::contract::{Policy, Problem, Record};
use crate::operator::Error;
use crate::operator::networking::Networking;
use crate::operator::rollout::{Step, in_place, surge};
use crate::operator::site::{EtcdMember, Site};
use crate::operator::workload::{Instance, Workload};
use crate::process::{self, ports};
use crate::reconcile::Queue;

const HOST: &str = "127.0.0.1";

pub struct Processes {
    folder: Folder,
    /// This program, which is the forwarder too.
    program: PathBuf,
    supervisors: HashMap<String, Supervisor>,
    forwarder_starts: u32,
}

impl Processes {
    pub fn new(folder: PathBuf, program: PathBuf) -> Self {
        Self { folder: Folder::new(folder), program, supervisors: HashMap::new(), forwarder_starts: 0 }
    }

    async fn revive_forwarder(&mut self) -> Result<(), Error> {
        let pid_file = self.folder.pid_file(forwarder::NAME);
        if process::is_running(&pid_file) {
            self.forwarder_starts = 0;
        } else if self.folder.ports()?.is_some() {
            self.forwarder_starts = self.forwarder_starts.saturating_add(1);
            let mut command = tokio::process::Command::new(&self.program);
            command.args(["forwarder", "--state-dir"]).arg(self.folder.path());
            process::start(command, &pid_file, &self.folder.log(forwarder::NAME)).await?;
        }
        Ok(())
    }

    fn publish_backends(&self, launches: &[Launch]) -> Result<(), Error> {
        let serving = launches.iter().filter(|one| one.component == Component::ApiServer && one.ready && !one.stopping);
        Ok(self.folder.set_backends(&serving.map(|server| server.ports[0]).collect::<Vec<_>>())?)
    }

    /// While a rollout is pending, a new instance is a copy of one that runs.
    fn new_launch(&self, workload: &Workload, existing: &[Launch]) -> Result<Launch, Error> {
        let component = workload.component;
        let name = |ordinal| format!("{}-{ordinal}", component.name());
        let ordinal =
            (0..existing.len()).find(|n| existing.iter().all(|one| one.name != name(*n))).unwrap_or(existing.len());
        let fixed = self.folder.ports()?.filter(|_| component == Component::Etcd);
        let ports = fixed.and_then(|ports| ports.etcd.get(ordinal).copied()).map_or_else(ports::pick, Ok)?;
        let model = existing.iter().find(|one| workload.is_pending && one.is_of(workload));
        let mut launch = Launch {
            name: name(ordinal),
            ports,
            ready: false,
            stopping: false,
            ..model.cloned().unwrap_or_else(|| Launch::of(workload))
        };
        for port in launch.extra_ports.values_mut() {
            [*port] = ports::pick()?;
        }
        Ok(launch)
    }

    /// Starts and stops instances until the next step has to wait.
    async fn converge(&mut self, workload: &Workload, instances: &[Instance]) -> Result<(), Error> {
        let next_step = if workload.component == Component::Etcd { in_place } else { surge };
        let mut instances = instances.to_vec();
        while let Some(step) = next_step(workload, &instances) {
            let mut launches = self.folder.launches()?;
            match step {
                Step::Start => {
                    let mut launch = self.new_launch(workload, &launches)?;
                    let seed_revision = workload.seed_revision;
                    self.folder.save(&launch)?;
                    let supervisor = self.supervisors.entry(launch.name.clone()).or_default();
                    supervisor
                        .revive(&self.folder, &mut launch, EtcdState { has_data: workload.has_data, seed_revision })
                        .await?;
                    launches.push(launch);
                }
                Step::Stop(name) => {
                    tracing::info!(instance = name, "stopping");
                    for launch in launches.iter_mut().filter(|launch| launch.name == name) {
                        launch.stopping = true;
                        self.folder.save(launch)?;
                    }
                }
            }
            instances = launches.iter().map(|launch| self.instance(launch)).collect();
        }
        Ok(())
    }

    fn instance(&self, launch: &Launch) -> Instance {
        let Launch { component, name, revision, version, ready, stopping, .. } = launch.clone();
        let mut failure = self.supervisors.get(&name).and_then(|supervisor| supervisor.failure(ready));
        // An API server that nobody can reach is not ready.
        let cut_off = component == Component::ApiServer && self.forwarder_starts > 2;
        if cut_off {
            let cause = process::fatal_message(&process::tail(&self.folder.log(forwarder::NAME), 5));
            failure = Some(Problem::new(Reason::EndpointFailed, format!("has no endpoint: {cause}")));
        }
        Instance { component, name, revision, version, ready: ready && !cut_off, terminating: stopping, failure }
    }
}

impl Runtime for Processes {
    const BUSY_POLL: Duration = Duration::from_millis(50);
    const IDLE_POLL: Duration = Duration::from_secs(1);
    const TAKES_WORKERS: bool = false;

    async fn watch(&self, _: &Queue) {}

    async fn site(&mut self, spec: &ControlPlaneSpec, _: &Networking, _: &Policy, _: &Record) -> Result<Site, Error> {
        let ports = match self.folder.ports()? {
            Some(ports) => ports,
            None => {
                let [endpoint, logs] = ports::pick()?;
                let etcd = (0..spec.datastore.replicas).map(|_| ports::pick()).collect::<Result<_, _>>()?;
                let ports = Ports { endpoint, logs, etcd };
                self.folder.set_ports(&ports)?;
                ports
            }
        };
        let member = |(ordinal, [client_port, peer_port]): (usize, [u16; 2])| EtcdMember {
            name: format!("{}-{ordinal}", Component::Etcd.name()),
            host: HOST.to_owned(),
            client_port,
            peer_port,
        };
        let endpoint = ApiEndpoint { host: HOST.to_owned(), port: ports.endpoint.into() };
        Ok(Site {
            local: (Ipv4Addr::LOCALHOST, ports.endpoint).into(),
            shared: None,
            tunnel: None,
            endpoint,
            internal: false,
            names: Vec::new(),
            service: None,
            etcd: ports.etcd.into_iter().enumerate().map(member).collect(),
            logs_url: Some(format!("https://{HOST}:{}", ports.logs)),
            // The forwarder stops using an API server before that is told to stop.
            drain_seconds: 0,
        })
    }

    fn site_version(&self) -> String {
        String::new()
    }

    async fn store_files(&self, workload: &Workload) -> Result<(), Error> {
        for (name, text) in &workload.files {
            process::write_private(&self.folder.files(workload.component).join(name), text.as_bytes())?;
        }
        Ok(())
    }

    async fn apply(&mut self, workload: &Workload, _: &Policy, instances: &[Instance]) -> Result<(), Error> {
        self.converge(workload, instances).await
    }

    fn changes_template(&self, _: &Workload, _: &Policy) -> bool {
        false
    }

    async fn keep_unchanged(&mut self, workload: &Workload, _: &Policy, instances: &[Instance]) -> Result<bool, Error> {
        if workload.replicas > 0 && !self.folder.launches()?.iter().any(|launch| launch.is_of(workload)) {
            return Ok(false);
        }
        self.converge(workload, instances).await.map(|()| true)
    }

    async fn observe(&mut self, revive: bool, etcd: EtcdState) -> Result<Vec<Instance>, Error> {
        let (folder, mut launches) = (self.folder.clone(), self.folder.launches()?);
        let mut supervisors: Vec<_> =
            launches.iter().map(|one| self.supervisors.remove(&one.name).unwrap_or_default()).collect();
        let checks = launches.iter_mut().zip(&mut supervisors).filter(|(launch, _)| !launch.stopping);
        let checks = checks.map(|(launch, supervisor)| async {
            launch.ready = supervisor.check(&folder, launch).await;
            folder.save(launch)
        });
        futures::future::try_join_all(checks).await?;
        // First of all, so that no connection goes to a process that is starting or stopping.
        self.publish_backends(&launches)?;
        if revive {
            self.revive_forwarder().await?;
        }
        let mut instances = Vec::new();
        for (mut launch, mut supervisor) in launches.into_iter().zip(supervisors) {
            if launch.stopping && supervisor.stop(&folder, &launch) {
                folder.forget(&launch.name)?;
                continue;
            }
            if revive && !launch.stopping {
                supervisor.revive(&folder, &mut launch, etcd).await?;
            }
            folder.trim_log(&launch.name)?;
            self.supervisors.insert(launch.name.clone(), supervisor);
            instances.push(self.instance(&launch));
        }
        folder.trim_log(Component::Operator.name())?;
        Ok(instances)
    }
}
