//! Giving back the space that compaction frees inside etcd's file. The API servers do the compacting.

use kube::Client;
use serde_json::{Value, json};

use super::{Error, dial};

/// Defragments the members that need it, one at a time, through etcd's JSON gateway.
pub async fn run(members: Vec<String>, ca: String, identity: String, above_bytes: u64) -> Result<(), Error> {
    for url in members {
        let etcd = dial::client(&url, &ca, Some(&identity))?;
        let status = call(&etcd, "status", json!({})).await?;
        // The gateway writes 64-bit numbers as strings.
        let bytes = |field: &str| status[field].as_str().and_then(|number| number.parse().ok());
        let (Some(size), Some(used)) = (bytes("dbSize"), bytes("dbSizeInUse")) else { continue };
        let full = status["errors"].to_string().contains("NOSPACE");
        if !is_worthwhile(size, used, above_bytes, full) {
            continue;
        }
        call(&etcd, "defragment", json!({})).await?;
        tracing::info!(member = url, size, used, "defragmented etcd");
        if full {
            // If it is still full, etcd raises the alarm again.
            let alarm = json!({"action": "DEACTIVATE", "alarm": "NOSPACE", "memberID": status["header"]["member_id"]});
            call(&etcd, "alarm", alarm).await?;
        }
    }
    Ok(())
}

/// A member serves nothing while it is defragmented, so the gain must be large, unless it refuses writes anyway.
fn is_worthwhile(size: u64, used: u64, above_bytes: u64, full: bool) -> bool {
    full || size.saturating_sub(used) >= above_bytes.max(size / 2)
}

async fn call(etcd: &Client, method: &str, body: Value) -> kube::Result<Value> {
    let request = http::Request::post(format!("/v3/maintenance/{method}")).body(body.to_string().into_bytes());
    etcd.request(request.map_err(kube::Error::HttpError)?).await
}
