//! Requests to the hub, for the commands of people who have only that.

use anyhow::{Context, Result, bail};
use http::Request;
use http_body_util::BodyExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::Client;
use kube::client::Body;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::AsyncWriteExt;

/// As [`send`], for an answer in JSON.
pub async fn fetch<T: DeserializeOwned>(client: &Client, request: Request<Body>) -> Result<T> {
    Ok(serde_json::from_slice(&send(client, request).await?.collect_bytes().await?)?)
}

/// Sends a merge patch. `agent` names the manager of its fields.
pub async fn merge<T: DeserializeOwned>(client: &Client, path: &str, agent: &str, change: &Value) -> Result<T> {
    let patch = Request::patch(path).header("content-type", "application/merge-patch+json").header("user-agent", agent);
    fetch(client, patch.body(change.to_string().into_bytes().into())?).await
}

/// The body of a success, or the server's own words as the error.
pub async fn send(client: &Client, request: Request<Body>) -> Result<Body> {
    let (head, body) = client.send(request).await.context("cannot reach the hub")?.into_parts();
    if head.status.is_success() {
        return Ok(body);
    }
    let status: Status = serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default();
    match status.message {
        Some(message) => bail!("{message}"),
        None => bail!("the answer was {}; is this cluster an Airfield hub?", head.status),
    }
}

pub async fn print(mut body: Body) -> Result<()> {
    let mut output = tokio::io::stdout();
    while let Some(frame) = body.frame().await {
        let Ok(data) = frame?.into_data() else { continue };
        match output.write_all(&data).await.and(output.flush().await) {
            // As when piped into head.
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => break,
            written => written?,
        }
    }
    Ok(())
}
