//! Taking a member of etcd back that has lost its volume. This runs before each start of one that has peers.
//!
//! A member that has forgotten its votes must not come back as itself, so it is removed and added as a new one.

use std::path::Path;
use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use super::dial::{self, ask_etcd};
use super::{Error, Reason};
use crate::telemetry::chain;

const PATIENCE: Duration = Duration::from_secs(15);
/// How the message about an empty member starts. It follows the component's name.
pub const NO_DATA: &str = "has lost its data";

/// etcd's own test of whether a member has started before.
pub fn has_log(data_dir: &Path) -> std::io::Result<bool> {
    match std::fs::read_dir(data_dir.join("member/wal")) {
        Ok(files) => Ok(files.flatten().any(|file| file.path().extension().is_some_and(|it| it == "wal"))),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}

/// `files` is the folder of etcd's own files, and `members` are the client URLs of all. It can be repeated.
pub async fn rejoin(data_dir: &Path, files: &Path, peer_url: &str, members: &[String]) -> Result<(), Error> {
    if has_log(data_dir)? {
        return Ok(());
    }
    let read = |name| std::fs::read_to_string(files.join(name));
    let (ca, identity, mut causes) = (read("ca.crt")?, read("etcd.pem")?, Vec::new());
    for url in members {
        match timeout(PATIENCE, replace(&dial::client(url, &ca, Some(&identity))?, peer_url)).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => causes.push(chain(&error)),
            Err(late) => causes.push(chain(&late)),
        }
    }
    let message = format!("{NO_DATA}, and no other member takes it back: {}", causes.join("; "));
    Err(Reason::DataLost.because(message).into())
}

async fn replace(etcd: &kube::Client, peer_url: &str) -> kube::Result<()> {
    let list = ask_etcd(etcd, "cluster/member/list", json!({})).await?;
    let known = list["members"].as_array().into_iter().flatten().find(|member| member["peerURLs"][0] == peer_url);
    match known {
        // A member has client URLs only once it has served.
        Some(member) if member["clientURLs"].is_null() => return Ok(()),
        Some(member) => drop(ask_etcd(etcd, "cluster/member/remove", json!({"ID": member["ID"]})).await?),
        None => {}
    }
    ask_etcd(etcd, "cluster/member/add", json!({"peerURLs": [peer_url]})).await.map(drop)
}
