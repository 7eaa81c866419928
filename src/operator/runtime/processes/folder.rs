//! A control plane's folder, which holds all that the `processes` runtime knows.
//!
//! ```text
//! ports.json  backends.json     the gateway's and etcd's ports; the ready API servers' ports
//! instances/NAME.json           how to start an instance
//! files/COMPONENT/  data/NAME/  run/NAME.pid  logs/NAME.log
//! ```

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::api::hosting::Component;
use crate::api::release::Version;
use crate::operator::plan::Probe;

/// A log is cut back to `<name>.old` at this size.
const LOG_LIMIT: u64 = 16 << 20;

#[derive(Clone)]
pub struct Folder(pub PathBuf);

/// Chosen once.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ports {
    pub endpoint: u16,
    pub logs: u16,
    /// Client and peer port of each member.
    pub etcd: Vec<[u16; 2]>,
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
    pub ports: [u16; 2],
    pub probe: Probe,
    pub ready: bool,
    pub stopping: bool,
}

impl Folder {
    pub fn pid_file(&self, name: &str) -> PathBuf {
        self.0.join(format!("run/{name}.pid"))
    }

    pub fn log(&self, name: &str) -> PathBuf {
        self.0.join(format!("logs/{name}.log"))
    }

    pub fn files(&self, component: Component) -> PathBuf {
        self.0.join("files").join(component.name())
    }

    pub fn instances(&self) -> PathBuf {
        self.0.join("instances")
    }

    pub fn data(&self, name: &str) -> PathBuf {
        self.0.join("data").join(name)
    }

    pub fn ports(&self) -> io::Result<Option<Ports>> {
        read(&self.0.join("ports.json"))
    }

    pub fn set_ports(&self, ports: &Ports) -> io::Result<()> {
        write(&self.0.join("ports.json"), &serde_json::to_vec(ports)?)
    }

    pub fn backends(&self) -> io::Result<Vec<u16>> {
        read(&self.0.join("backends.json")).map(Option::unwrap_or_default)
    }

    pub fn set_backends(&self, ports: &[u16]) -> io::Result<()> {
        write(&self.0.join("backends.json"), &serde_json::to_vec(ports)?)
    }

    /// Sorted by name.
    pub fn launches(&self) -> io::Result<Vec<Launch>> {
        let mut launches: Vec<Launch> = Vec::new();
        for entry in fs::read_dir(self.instances()).into_iter().flatten() {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "json") {
                launches.extend(read(&path)?);
            }
        }
        launches.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(launches)
    }

    pub fn save(&self, launch: &Launch) -> io::Result<()> {
        write(&self.launch_file(&launch.name), &serde_json::to_vec(launch)?)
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

fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(serde_json::from_slice(&bytes)?)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// Replaces a file in one step, for its owner alone, unless it holds `bytes` already.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if fs::read(path).is_ok_and(|held| held == bytes) {
        return Ok(());
    }
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path).map(drop).map_err(|failed| failed.error)
}
