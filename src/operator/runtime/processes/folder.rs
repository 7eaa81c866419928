//! A control plane's folder, which holds all that the `processes` runtime knows.
//!
//! ```text
//! ports.json  backends.json     the forwarder's and etcd's ports; the ready API servers' ports
//! instances/NAME.json           how to start an instance
//! files/COMPONENT/  data/NAME/  run/NAME.pid  logs/NAME.log
//! ```

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::PathBuf;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::api::hosting::Component;
use crate::api::release::Version;
use crate::contract::addresses::processes;
use crate::operator::workload::{Probe, Sidecar, Workload};
use crate::process::{read_json, write_private};

/// A log is cut back to `<name>.old` at this size.
const LOG_LIMIT: u64 = 16 << 20;

#[derive(Clone)]
pub struct Folder(processes::Folder);

impl Deref for Folder {
    type Target = processes::Folder;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// An instance exists as long as this does, whether its process runs or not.
#[derive(Clone, Serialize, Deserialize)]
pub struct Launch {
    pub name: String,
    pub component: Component,
    pub revision: String,
    pub version: Option<Version>,
    pub program: String,
    pub args: Vec<String>,
    /// PORT and PEER_PORT.
    pub ports: [u16; 2],
    /// By variable.
    #[serde(default)]
    pub extra_ports: BTreeMap<String, u16>,
    #[serde(default)]
    pub sidecars: Vec<Sidecar>,
    pub probe: Probe,
    pub ready: bool,
    pub stopping: bool,
}

impl Launch {
    /// It has no name and no ports yet.
    pub fn of(workload: &Workload) -> Self {
        let Workload { component, version, revision, program, args, probe, sidecars, .. } = workload.clone();
        let extra_ports = workload.extra_ports.iter().map(|port| (port.variable.to_owned(), 0)).collect();
        let (name, ports, ready, stopping) = Default::default();
        Self { name, component, revision, version, program, args, ports, extra_ports, sidecars, probe, ready, stopping }
    }

    pub fn is_of(&self, workload: &Workload) -> bool {
        self.component == workload.component && self.revision == workload.revision
    }

    /// The name of each sidecar's process.
    pub fn sidecar_processes(&self) -> impl Iterator<Item = (String, &Sidecar)> {
        self.sidecars.iter().map(|sidecar| (format!("{}.{}", self.name, sidecar.name), sidecar))
    }
}

impl Folder {
    pub fn new(path: PathBuf) -> Self {
        Self(processes::Folder(path))
    }

    pub fn path(&self) -> &PathBuf {
        &self.0.0
    }

    pub fn files(&self, component: Component) -> PathBuf {
        self.path().join("files").join(component.name())
    }

    pub fn data(&self, name: &str) -> PathBuf {
        self.path().join("data").join(name)
    }

    pub fn backends(&self) -> io::Result<Vec<u16>> {
        read_json(&self.path().join("backends.json")).map(Option::unwrap_or_default)
    }

    pub fn set_backends(&self, ports: &[u16]) -> io::Result<()> {
        write_private(&self.path().join("backends.json"), &serde_json::to_vec(ports)?)
    }

    /// Sorted by name.
    pub fn launches(&self) -> io::Result<Vec<Launch>> {
        let mut launches: Vec<Launch> = Vec::new();
        for entry in fs::read_dir(self.instances()).into_iter().flatten() {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "json") {
                launches.extend(read_json(&path)?);
            }
        }
        launches.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(launches)
    }

    pub fn save(&self, launch: &Launch) -> io::Result<()> {
        write_private(&self.launch_file(&launch.name), &serde_json::to_vec(launch)?)
    }

    pub fn forget(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.launch_file(name))
    }

    fn launch_file(&self, name: &str) -> PathBuf {
        self.instances().join(format!("{name}.json"))
    }

    /// Keeps a log within its limit. Its process appends, so it goes on at the new end.
    pub fn trim_log(&self, name: &str) -> io::Result<()> {
        let log = self.log(name);
        if fs::metadata(&log).is_ok_and(|file| file.len() > LOG_LIMIT) {
            fs::copy(&log, log.with_added_extension("old"))?;
            fs::File::create(&log)?;
        }
        Ok(())
    }
}
