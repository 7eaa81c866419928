//! The Kubernetes and etcd binaries of each version.
//!
//! They come from the folders in `AIRFIELD_ASSETS`, `KUBEBUILDER_ASSETS` and `PATH`. Unless `AIRFIELD_ASSETS` is
//! set, the versions in [`INSTALLABLE`] are on offer too, and are installed into the cache when first needed.

mod download;
mod install;
pub mod old_etcd;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{env, io};

use tokio::process::Command;
use tokio::sync::OnceCell;
use tokio::time::timeout;

/// The versions that Airfield installs by itself, oldest first.
const INSTALLABLE: [&str; 2] = ["v1.33.4", "v1.34.3"];
/// How long a program may take to print its version.
const VERSION_TIMEOUT: Duration = Duration::from_secs(60);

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
    fn in_folder(version: &str, folder: &Path, elsewhere: &[PathBuf]) -> Result<Self, Error> {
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

/// The binaries of `version` (with or without its `v`). The first call for a version may install it.
pub async fn find(version: &str) -> Result<Binaries, Error> {
    let version = format!("v{}", version.strip_prefix('v').unwrap_or(version));
    if let Some(binaries) = local().await?.iter().find(|binaries| binaries.version == version) {
        return Ok(binaries.clone());
    }
    if !installable().contains(&version.as_str()) {
        return Err(Error::NotOffered { version, offered: offered().await? });
    }
    install::ensure(&version, &cache_dir().ok_or(Error::NoCache)?.join("kubernetes")).await
}

/// The newest binaries that the user has, else the newest that can be installed.
pub async fn newest() -> Result<Binaries, Error> {
    match local().await?.iter().max_by_key(|binaries| numbers(&binaries.version)) {
        Some(binaries) => Ok(binaries.clone()),
        None => find(INSTALLABLE[INSTALLABLE.len() - 1]).await,
    }
}

/// The versions that [`find`] accepts, oldest first, each with its `v`. Installs nothing.
pub async fn offered() -> Result<Vec<String>, Error> {
    let local = local().await?.iter().map(|binaries| binaries.version.as_str());
    let mut versions: Vec<_> = local.chain(installable().iter().copied()).map(str::to_owned).collect();
    versions.sort_by_key(|version| numbers(version));
    versions.dedup();
    Ok(versions)
}

/// Airfield's folder in the user's cache.
pub fn cache_dir() -> Option<PathBuf> {
    let configured = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(configured.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("airfield"))
}

fn installable() -> &'static [&'static str] {
    if folders("AIRFIELD_ASSETS").is_empty() { &INSTALLABLE } else { &[] }
}

/// The complete sets of binaries that the environment names, looked up once.
async fn local() -> Result<&'static [Binaries], Error> {
    static LOCAL: OnceCell<Vec<Binaries>> = OnceCell::const_new();
    let search = || async {
        let (chosen, others) = (folders("AIRFIELD_ASSETS"), [folders("KUBEBUILDER_ASSETS"), folders("PATH")].concat());
        let all = [chosen.as_slice(), others.as_slice()].concat();
        // A folder that was named for Airfield must be complete. The others serve other purposes too.
        let mut found = futures::future::try_join_all(chosen.iter().map(|folder| inspect(folder, &all))).await?;
        for folder in &others {
            found.extend(inspect(folder, &all).await);
        }
        Ok(found)
    };
    LOCAL.get_or_try_init(search).await.map(Vec::as_slice)
}

async fn inspect(folder: &Path, elsewhere: &[PathBuf]) -> Result<Binaries, Error> {
    let binaries = Binaries::in_folder("", folder, elsewhere)?;
    let version = version_output(&binaries.api_server).await.and_then(|output| parse_version(&output));
    Ok(Binaries { version: version.ok_or_else(|| Error::NoVersion(binaries.api_server.clone()))?, ..binaries })
}

/// The environment is empty, as it is when the program serves: etcd takes settings from variables.
async fn version_output(program: &Path) -> Option<String> {
    let output = Command::new(program).arg("--version").env_clear().stdin(Stdio::null()).kill_on_drop(true).output();
    let output = timeout(VERSION_TIMEOUT, output).await.ok()?.ok()?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// `v1.34.3` from `Kubernetes v1.34.3+vendor`.
fn parse_version(output: &str) -> Option<String> {
    let version = output.trim().strip_prefix("Kubernetes ")?.split(['+', '-']).next()?;
    (numbers(version).len() == 3).then(|| version.to_owned())
}

fn numbers(version: &str) -> Vec<u32> {
    version.trim_start_matches('v').split('.').map_while(|part| part.parse().ok()).collect()
}

fn folders(variable: &str) -> Vec<PathBuf> {
    let list = env::var_os(variable).unwrap_or_default();
    env::split_paths(&list).filter_map(|folder| std::path::absolute(folder).ok()).collect()
}

/// `tool` in `folder`, or in its `bin` as in a conda environment.
fn executable(folder: &Path, tool: &str) -> Option<PathBuf> {
    [folder.join(tool), folder.join("bin").join(tool)]
        .into_iter()
        .find(|path| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_and_ordered_as_numbers() {
        assert_eq!(parse_version("Kubernetes v1.34.3\n").as_deref(), Some("v1.34.3"));
        assert_eq!(parse_version("Kubernetes v1.33.4-eks-1+abc").as_deref(), Some("v1.33.4"));
        assert_eq!(parse_version("Kubernetes unknown"), None);
        assert!(numbers("v1.33.10") > numbers("v1.33.9"));
    }
}
