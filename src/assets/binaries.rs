//! The programs of one Kubernetes version, and where they are found.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, io};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Kubernetes {version} is not on offer; choose one of: {}", offered.join(", "))]
    NotOffered { version: String, offered: Vec<String> },
    #[error("{tool} is missing from {}; put it there, or correct AIRFIELD_ASSETS", folder.display())]
    Missing { tool: &'static str, folder: PathBuf },
    #[error("{} does not tell its version; replace it, or correct AIRFIELD_ASSETS", .0.display())]
    NoVersion(PathBuf),
    #[error("there is no cache folder for the Kubernetes binaries; set HOME, XDG_CACHE_HOME or AIRFIELD_ASSETS")]
    NoCache,
    #[error("cannot write to {}", path.display())]
    Cache { path: PathBuf, source: io::Error },
    #[error(
        "cannot install Kubernetes {version} ({causes}); put etcd, kube-apiserver, kube-controller-manager and \
         kube-scheduler in a folder and set AIRFIELD_ASSETS to it"
    )]
    Install { version: String, causes: String },
}

/// The programs of one Kubernetes version.
#[derive(Clone, Debug)]
pub struct Binaries {
    /// With its `v`.
    pub version: String,
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    pub controller_manager: PathBuf,
    pub scheduler: PathBuf,
    pub kubectl: Option<PathBuf>,
}

impl Binaries {
    /// Kubernetes' own programs must share `folder`, as they share a version. The others may be in `elsewhere`.
    pub(super) fn in_folder(version: &str, folder: &Path, elsewhere: &[PathBuf]) -> Result<Self, Error> {
        let missing = |tool| Error::Missing { tool, folder: folder.to_owned() };
        let here = |tool| executable(folder, tool).ok_or_else(|| missing(tool));
        let anywhere = |tool| here(tool).ok().or_else(|| elsewhere.iter().find_map(|other| executable(other, tool)));
        Ok(Self {
            version: version.to_owned(),
            api_server: here("kube-apiserver")?,
            controller_manager: here("kube-controller-manager")?,
            scheduler: here("kube-scheduler")?,
            etcd: anywhere("etcd").ok_or_else(|| missing("etcd"))?,
            kubectl: anywhere("kubectl"),
        })
    }
}

pub(super) fn folders(variable: &str) -> Vec<PathBuf> {
    let list = env::var_os(variable).unwrap_or_default();
    env::split_paths(&list).filter_map(|folder| std::path::absolute(folder).ok()).collect()
}

/// `tool` in `folder`, or in its `bin` as in a conda environment.
pub(super) fn executable(folder: &Path, tool: &str) -> Option<PathBuf> {
    [folder.join(tool), folder.join("bin").join(tool)]
        .into_iter()
        .find(|path| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0))
}
