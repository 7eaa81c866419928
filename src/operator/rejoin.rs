//! Taking a member of etcd back that has lost its volume. This runs before each start of one that has peers.
//!
//! A member that has forgotten its votes must not come back as itself, so it is removed and added as a new one.

use std::path::Path;
use std::time::Duration;

use tokio::time::timeout;

use super::Error;
use crate::api::reason::Reason;
use crate::contract::Problem;
use crate::etcd;
use crate::telemetry::chain;

const MEMBER_TIMEOUT: Duration = Duration::from_secs(15);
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
        match timeout(MEMBER_TIMEOUT, replace(url, &ca, &identity, peer_url)).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => causes.push(chain(&error)),
            Err(late) => causes.push(chain(&late)),
        }
    }
    let message = format!("{NO_DATA}, and no other member takes it back: {}", causes.join("; "));
    Err(Problem::new(Reason::DataLost, message).into())
}

async fn replace(url: &str, ca: &str, identity: &str, peer_url: &str) -> Result<(), etcd::Error> {
    let etcd = etcd::Client::new(url, ca, identity).await?;
    match etcd.members().await?.iter().find(|member| member.peer_urls.iter().any(|url| url == peer_url)) {
        // A member has client URLs only once it has served.
        Some(member) if member.client_urls.is_empty() => return Ok(()),
        Some(member) => etcd.remove_member(member.id).await?,
        None => {}
    }
    etcd.add_member(peer_url).await
}
