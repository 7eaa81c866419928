//! Installs a version into the cache: from conda-forge, else from the official downloads.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::Stdio;

use tokio::process::Command;

use super::binaries::{Binaries, Error, executable, folders};
use super::download;
use crate::telemetry::chain;

pub async fn ensure(version: &str, cache: &Path) -> Result<Binaries, Error> {
    let number = version.trim_start_matches('v');
    let (target, partial) = (cache.join(number), cache.join(format!("{number}.partial")));
    let installed = || Binaries::in_folder(version, &target, &[]);
    if let Ok(binaries) = installed() {
        return Ok(binaries);
    }
    let cache_error = |source| Error::Cache { path: cache.to_owned(), source };
    let _lock = lock(cache).await.map_err(cache_error)?;
    if let Ok(binaries) = installed() {
        return Ok(binaries);
    }

    let mut causes = Vec::new();
    remove(&partial).map_err(cache_error)?;
    if let Err(cause) = conda(number, &partial).await {
        causes.push(cause);
        remove(&partial).map_err(cache_error)?;
        if let Err(error) = download::OFFICIAL.fetch(version, &partial.join("bin")).await {
            causes.push(chain(&error));
            return Err(Error::Install { version: version.to_owned(), causes: causes.join("; ") });
        }
    }
    // Only a finished installation gets the real name.
    remove(&target).and_then(|()| fs::rename(&partial, &target)).map_err(cache_error)?;
    installed()
}

/// One installation at a time, across processes.
async fn lock(cache: &Path) -> io::Result<File> {
    fs::create_dir_all(cache)?;
    let file = File::create(cache.join("install.lock"))?;
    tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await?
}

fn remove(folder: &Path) -> io::Result<()> {
    if folder.exists() { fs::remove_dir_all(folder) } else { Ok(()) }
}

async fn conda(number: &str, prefix: &Path) -> Result<(), String> {
    let path = folders("PATH");
    let program = ["micromamba", "mamba", "conda"]
        .into_iter()
        .find_map(|tool| path.iter().find_map(|folder| executable(folder, tool)))
        .ok_or("no micromamba, mamba or conda on PATH")?;
    let output = Command::new(&program)
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .args([format!("kubernetes-server={number}"), format!("kubernetes-client={number}"), "etcd".into()])
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output()
        .await
        .map_err(|error| format!("{}: {error}", program.display()))?;
    if output.status.success() {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    let last_line = complaint.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("failed");
    Err(format!("{}: {}", program.display(), last_line.trim()))
}
