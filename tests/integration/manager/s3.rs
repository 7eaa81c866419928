//! A real S3-compatible server: SeaweedFS.

use anyhow::ensure;
use serde_json::json;

use crate::harness::{Cluster, Cmd, Process, eventually, free_port, scratch_dir, scratch_file, tool};

pub const KEY: &str = "0123456789abcdef0123456789abcdef";

pub struct S3 {
    url: String,
    /// SeaweedFS's own way to the files, which needs no signature.
    files: String,
    _process: Process,
}

impl S3 {
    /// Everything listens on `host` alone: loopback, or the lab's address.
    pub async fn start(host: &str) -> Self {
        let (dir, s3, filer) = (scratch_dir("s3"), free_port(), free_port());
        let credentials = json!([{"accessKey": "airfield", "secretKey": "s3cr3t/+key"}]);
        let users = json!({"identities": [{"name": "airfield", "credentials": credentials, "actions": ["Read", "Write", "List"]}]});
        let ports =
            ["master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port.grpc", "s3.port.grpc"];
        let process = Cmd::new(tool("weed"))
            .words(&format!(
                "server -s3 -ip={host} -ip.bind={host} -s3.port={s3} -filer.port={filer} -s3.port.iceberg=0"
            ))
            .words("-master.telemetry=false -master.volumeSizeLimitMB=64 -volume.max=32 -volume.minFreeSpace=0")
            .words("-dir=. -filer.localSocket=filer.sock -s3.localSocket=s3.sock")
            .args(ports.map(|flag| format!("-{flag}={}", free_port())))
            .arg(format!("-s3.config={}", scratch_file("users.json", users.to_string()).display()))
            .current_dir(dir)
            .spawn();
        let url = format!("http://{host}:{s3}");
        let server =
            Self { url: format!("{url}/backups/fleet"), files: format!("http://{host}:{filer}"), _process: process };
        eventually("SeaweedFS", async || {
            server.write("ready", vec![0; 4096]).await?;
            Ok(client().get(format!("{url}/status")).send().await?.error_for_status().map(drop)?)
        })
        .await;
        server
    }

    pub async fn serve(&self, member: &Cluster, secret_key: &str) {
        set_target(
            member,
            json!({"key": KEY, "url": self.url, "accessKeyId": "airfield", "secretAccessKey": secret_key}),
        )
        .await;
    }

    fn request(&self, method: reqwest::Method, name: &str) -> reqwest::RequestBuilder {
        client().request(method, format!("{}/buckets/backups/fleet/{name}", self.files))
    }

    pub async fn read(&self, name: &str) -> anyhow::Result<Vec<u8>> {
        Ok(self.request(reqwest::Method::GET, name).send().await?.error_for_status()?.bytes().await?.to_vec())
    }

    pub async fn write(&self, name: &str, content: Vec<u8>) -> anyhow::Result<()> {
        let status = self.request(reqwest::Method::PUT, name).body(content).send().await?.status();
        ensure!(status.is_success(), status);
        Ok(())
    }
}

pub async fn set_target(member: &Cluster, settings: serde_json::Value) {
    let metadata = json!({"name": "airfield-backup", "namespace": "airfield-system"});
    member.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": settings})).await;
}

fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}
