//! A fleet's folder, and what it remembers between runs.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::process::{self, ports};

/// Made first and removed last, so it also marks the folder as a fleet's.
const LOCK: &str = "fleet.lock";
const STATE: &str = "fleet.json";
const FOLDERS: [&str; 6] = ["backup-target", "clusters", "credentials", "logs", "planes", "run"];

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    /// The version of every cluster.
    pub kubernetes: String,
    pub clusters: BTreeMap<String, ClusterPorts>,
    /// The server's port.
    pub server: Option<u16>,
    /// The port of each member's manager.
    pub managers: Vec<u16>,
    /// The port of each member's gateway.
    #[serde(default)]
    pub gateways: Vec<u16>,
    /// Whether the samples are still to be loaded.
    pub samples_due: bool,
    /// Whether the members get a shared backup target, as those of a fleet that was made with the samples do.
    #[serde(default)]
    pub shares_target: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterPorts {
    pub api: u16,
    pub etcd: u16,
    pub etcd_peer: u16,
}

impl State {
    pub fn add_cluster(&mut self, folder: &Folder, name: &str) -> Result<()> {
        if !self.clusters.contains_key(name) {
            if folder.kubeconfig(name).symlink_metadata().is_ok() {
                bail!(
                    "{folder} holds a {name}.kubeconfig that the fleet did not make; move it, or choose another --dir"
                );
            }
            let [api, etcd, etcd_peer] = ports::pick()?;
            self.clusters.insert(name.to_owned(), ClusterPorts { api, etcd, etcd_peer });
        }
        Ok(())
    }
}

#[derive(Clone)]
pub struct Folder(PathBuf);

impl std::fmt::Display for Folder {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.display().fmt(formatter)
    }
}

impl Folder {
    pub fn new(path: &Path) -> Result<Self> {
        let root = std::path::absolute(path).context("--dir needs a folder")?;
        root.to_str().context("--dir must be valid UTF-8")?;
        Ok(Self(root))
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn run(&self) -> PathBuf {
        self.0.join("run")
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    /// Holds the state folder of each manager.
    pub fn planes(&self) -> PathBuf {
        self.0.join("planes")
    }

    pub fn backup_target(&self) -> PathBuf {
        self.0.join("backup-target")
    }

    pub fn backup_key(&self) -> PathBuf {
        self.0.join("credentials/backup.key")
    }

    pub fn cluster(&self, name: &str) -> PathBuf {
        self.0.join("clusters").join(name)
    }

    /// Holds the checksum of the manifests that a cluster was last given.
    pub fn applied(&self, cluster: &str) -> PathBuf {
        self.cluster(cluster).join("manifests.sha256")
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self, cluster: &str) -> PathBuf {
        self.0.join(format!("{cluster}.kubeconfig"))
    }

    /// The least-privilege kubeconfig of the server, a manager or a gateway.
    pub fn credential(&self, component: &str) -> PathBuf {
        self.0.join("credentials").join(format!("{component}.kubeconfig"))
    }

    /// The settings that a user may have written for the server or a manager.
    pub fn config(&self, component: &str) -> PathBuf {
        self.0.join(format!("{component}.yaml"))
    }

    pub fn is_ours(&self) -> bool {
        self.0.join(LOCK).exists()
    }

    /// Makes the folder a fleet's if it is not, and keeps other commands from changing the fleet.
    pub async fn lock(&self) -> Result<File> {
        if let Some(foreign) = FOLDERS.iter().chain(&[STATE]).find(|entry| self.0.join(entry).exists())
            && !self.is_ours()
        {
            bail!("{self} holds {foreign:?} but no {LOCK}, so it is not a fleet's; empty it, or choose another --dir");
        }
        let file = fs::create_dir_all(&self.0)
            .and_then(|()| File::create(self.0.join(LOCK)))
            .with_context(|| format!("cannot write to {self}; choose another --dir"))?;
        if file.try_lock().is_err() {
            super::progress::progress(&format!("waiting for another command that is using {self}"));
        }
        Ok(tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await??)
    }

    pub fn state(&self) -> Result<State> {
        self.saved()?.with_context(|| format!("there is no fleet in {self}; start one with `airfield dev up`"))
    }

    pub fn saved(&self) -> Result<Option<State>> {
        match fs::read(self.0.join(STATE)) {
            Ok(bytes) => serde_json::from_slice(&bytes).with_context(|| self.damaged(STATE)),
            Err(error) if error.kind() != io::ErrorKind::NotFound => bail!("cannot read {STATE} in {self}: {error}"),
            Err(_) if self.is_ours() && self.0.join("clusters").exists() => bail!(self.damaged(STATE)),
            Err(_) => Ok(None),
        }
    }

    pub fn save(&self, state: &State) -> Result<()> {
        write(&self.0.join(STATE), &serde_json::to_string_pretty(state)?)
    }

    pub fn damaged(&self, file: &str) -> String {
        format!("{file} is missing or damaged; to start over, run `airfield dev down --purge --dir {}`", quote(&self.0))
    }

    /// Deletes what the fleet made, and the folder too if that empties it.
    pub fn purge(&self) -> Result<()> {
        let clusters = fs::read_dir(self.0.join("clusters")).into_iter().flatten().flatten();
        let kubeconfigs: Vec<_> = clusters.map(|entry| self.kubeconfig(&entry.file_name().to_string_lossy())).collect();
        for path in kubeconfigs.into_iter().chain(FOLDERS.iter().chain(&[STATE, LOCK]).map(|name| self.0.join(name))) {
            match if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) } {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    bail!("cannot remove {}: {error}", path.display())
                }
                _ => {}
            }
        }
        let _ = fs::remove_dir(&self.0);
        Ok(())
    }
}

/// Replaces a file in one step. Only its owner can read it.
pub fn write(path: &Path, text: &str) -> Result<()> {
    process::write_private(path, text.as_bytes()).with_context(|| format!("cannot write {}", path.display()))
}

/// A path as a shell needs it typed.
pub fn quote(path: &Path) -> String {
    let text = path.to_string_lossy();
    match text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte)) {
        true => text.into_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
