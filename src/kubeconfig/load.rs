//! The kubeconfig of the user or administrator who runs this program. It may name files and plugins.

use std::io::ErrorKind;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use kube::Config;
use kube::config::AuthInfo;

use super::{Entries, Error, Selection};
use crate::pki::single_context;
use crate::telemetry::redact;

/// From `file`, else the files in `KUBECONFIG`, else `~/.kube/config`. If those have no context, the pod's own account.
pub fn load(file: Option<&Path>, context: Option<&str>) -> Result<Config, Error> {
    if let Some(file) = file {
        return from_file(file, context);
    }
    let entries = merged(&default_files())?;
    if entries.has_contexts() || context.is_some() {
        return config(entries.select(context)?);
    }
    in_cluster()
}

pub fn listed_files() -> Option<Vec<PathBuf>> {
    env::var_os("KUBECONFIG").filter(|list| !list.is_empty()).map(|list| env::split_paths(&list).collect())
}

pub fn home_file() -> Option<PathBuf> {
    env::home_dir().map(|home| home.join(".kube/config"))
}

pub fn default_files() -> Vec<PathBuf> {
    listed_files().unwrap_or_else(|| Vec::from_iter(home_file()))
}

/// Files that do not exist are passed over.
pub fn merged(files: &[PathBuf]) -> Result<Entries, Error> {
    let mut entries = Entries::default();
    for file in files {
        match add(&mut entries, file) {
            Err(Error::Read(_, error)) if error.kind() == ErrorKind::NotFound => {}
            added => added?,
        }
    }
    Ok(entries)
}

pub fn in_cluster() -> Result<Config, Error> {
    let mut config = Config::incluster().map_err(|_| Error::NoCluster)?;
    config.default_retry = false;
    Ok(config)
}

pub fn from_file(file: &Path, context: Option<&str>) -> Result<Config, Error> {
    let mut entries = Entries::default();
    add(&mut entries, file)?;
    config(entries.select(context)?)
}

fn add(entries: &mut Entries, file: &Path) -> Result<(), Error> {
    let unreadable = |error| Error::Read(file.to_owned(), error);
    let (bytes, path) = (fs::read(file).map_err(unreadable)?, std::path::absolute(file).map_err(unreadable)?);
    entries.add(&bytes, path.parent().unwrap_or(&path)).map_err(|error| Error::InFile(file.to_owned(), error.into()))
}

pub fn config(Selection { mut cluster, user, namespace, .. }: Selection) -> Result<Config, Error> {
    if let Some(server) = cluster.server.as_mut().filter(|server| !server.contains("://")) {
        server.insert_str(0, "http://");
    }
    let has_own_proxy = cluster.proxy_url.is_some();
    let mut config = Config::try_from(single_context("chosen", cluster, credentials(user)?))
        .map_err(|error| Error::Unusable(redact::error(&error)))?;
    config.default_namespace = namespace.unwrap_or(config.default_namespace);
    // Callers decide what to retry; the client's own retries would hide a dead server.
    config.default_retry = false;
    // The environment's proxy does not stand before this machine itself.
    let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    if !has_own_proxy && (host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())) {
        config.proxy_url = None;
    }
    // Like kubectl, it sends no credentials over plain HTTP.
    if config.cluster_url.scheme_str() != Some("https") {
        config.auth_info = AuthInfo::default();
    }
    Ok(config)
}

/// Leaves the credentials that kubectl would use.
fn credentials(mut user: AuthInfo) -> Result<AuthInfo, Error> {
    if user.client_certificate.is_some() || user.client_certificate_data.is_some() {
        user.exec = None;
    } else {
        (user.client_key, user.client_key_data) = (None, None);
    }
    if let Some(token) = user.token_file.as_ref().and_then(|file| fs::read_to_string(file).ok()) {
        // kube follows the file as it changes, but would send the line break at its end too.
        user.token = (token.trim() != token).then(|| token.trim().into());
        http::HeaderValue::from_str(token.trim()).map_err(|_| Error::BadToken)?;
    }
    Ok(user)
}
