//! Giving back the space that compaction frees inside etcd's file. The API servers do the compacting.

use serde_json::json;

use super::Error;
use super::dial::{self, ask_etcd};

/// Defragments the members that need it, one at a time. One that fails holds up no other.
pub async fn run(members: Vec<String>, ca: String, identity: String, above_bytes: u64) -> Result<(), Error> {
    let mut outcome = Ok(());
    for url in members {
        outcome = tend(&url, &ca, &identity, above_bytes).await.and(outcome);
    }
    Ok(outcome?)
}

async fn tend(url: &str, ca: &str, identity: &str, above_bytes: u64) -> kube::Result<()> {
    let etcd = dial::client(url, ca, Some(identity))?;
    let status = ask_etcd(&etcd, "maintenance/status", json!({})).await?;
    // The gateway writes 64-bit numbers as strings.
    let bytes = |field: &str| status[field].as_str().and_then(|number| number.parse().ok());
    let (Some(size), Some(used)) = (bytes("dbSize"), bytes("dbSizeInUse")) else { return Ok(()) };
    let full = status["errors"].to_string().contains("NOSPACE");
    if !is_worthwhile(size, used, above_bytes, full) {
        return Ok(());
    }
    ask_etcd(&etcd, "maintenance/defragment", json!({})).await?;
    tracing::info!(member = url, size, used, "defragmented etcd");
    if full {
        // If it is still full, etcd raises the alarm again.
        let alarm = json!({"action": "DEACTIVATE", "alarm": "NOSPACE", "memberID": status["header"]["member_id"]});
        ask_etcd(&etcd, "maintenance/alarm", alarm).await?;
    }
    Ok(())
}

/// A member serves nothing while it is defragmented, so the gain must be large, unless it refuses writes anyway.
fn is_worthwhile(size: u64, used: u64, above_bytes: u64, full: bool) -> bool {
    full || size.saturating_sub(used) >= above_bytes.max(size / 2)
}
