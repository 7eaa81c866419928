//! `GET /logs/COMPONENT?replica=&tailLines=&limitBytes=&follow=`, for holders of a certificate from the hub's CA.

use std::convert::Infallible;
use std::io::{self, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use http::{Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use tokio::net::TcpStream;

use super::folder::Folder;
use crate::api::hosting::Component;

type Failure = Box<dyn std::error::Error + Send + Sync>;
type Refusal = (StatusCode, String);

const HANDSHAKE: Duration = Duration::from_secs(10);
const CHUNK: usize = 32 << 10;

pub async fn serve(folder: Folder, client: TcpStream) -> Result<(), Failure> {
    let tls = tokio::time::timeout(HANDSHAKE, tokio_rustls::TlsAcceptor::from(tls(&folder)?).accept(client)).await??;
    let service = hyper::service::service_fn(|request| {
        let (folder, uri) = (folder.clone(), request.uri().clone());
        async move {
            let (status, body) = match answer(&folder, &uri).await {
                Ok(body) => (StatusCode::OK, body),
                Err((status, reason)) => (status, reason.into()),
            };
            let mut response = Response::new(body);
            *response.status_mut() = status;
            response.headers_mut().insert(http::header::CONTENT_TYPE, http::HeaderValue::from_static("text/plain"));
            Ok::<_, Infallible>(response)
        }
    });
    Ok(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(tls), service).await?)
}

/// Read for each connection, because certificates are renewed.
fn tls(folder: &Folder) -> Result<Arc<ServerConfig>, Failure> {
    let files = folder.files(Component::ApiServer);
    let serving = std::fs::read(files.join("serving.pem"))?;
    let mut clients = RootCertStore::empty();
    for ca in CertificateDer::pem_file_iter(files.join("hub-ca.crt"))? {
        clients.add(ca?)?;
    }
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(clients.into(), provider).build()?)
        .with_single_cert(vec![CertificateDer::from_pem_slice(&serving)?], PrivateKeyDer::from_pem_slice(&serving)?)?;
    Ok(config.into())
}

async fn answer(folder: &Folder, uri: &Uri) -> Result<Body, Refusal> {
    let query: Vec<_> = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).collect();
    let text = |name| query.iter().find(|(key, _)| key == name).map(|(_, value)| value);
    let number = |name| {
        let bad = |_| (StatusCode::BAD_REQUEST, format!("{name} must be a whole number"));
        text(name).map(|value| value.parse::<u64>().map_err(bad)).transpose()
    };
    let path = locate(folder, uri.path(), number("replica")?.unwrap_or(0))?;
    let follow = text("follow").is_some_and(|value| value == "true");
    let body = stream(path, number("tailLines")?, number("limitBytes")?.unwrap_or(u64::MAX), follow).await;
    body.map_err(|error| (StatusCode::NOT_FOUND, format!("cannot read the log: {error}")))
}

fn locate(folder: &Folder, path: &str, replica: u64) -> Result<PathBuf, Refusal> {
    let missing = |reason| (StatusCode::NOT_FOUND, reason);
    let component = path.strip_prefix("/logs/").and_then(Component::from_name);
    let component = component.ok_or_else(|| missing("no such component".to_owned()))?;
    let launches = folder.launches().unwrap_or_default().into_iter().filter(|launch| launch.component == component);
    let names: Vec<_> = match component {
        Component::Operator => vec![component.name().to_owned()],
        _ => launches.map(|launch| launch.name).collect(),
    };
    let name = usize::try_from(replica).ok().and_then(|index| names.get(index));
    name.map(|name| folder.log(name))
        .ok_or_else(|| missing(format!("{} has no replica {replica}; it has {}", component.name(), names.len())))
}

async fn stream(path: PathBuf, tail_lines: Option<u64>, limit: u64, follow: bool) -> io::Result<Body> {
    let mut file = File::open(&path).await?;
    if let Some(lines) = tail_lines {
        let log = tokio::fs::read(&path).await?;
        let tail = log.split_inclusive(|byte| *byte == b'\n').rev().take(lines.try_into().unwrap_or(usize::MAX));
        file.seek(SeekFrom::Start((log.len() - tail.map(<[u8]>::len).sum::<usize>()) as u64)).await?;
    }
    let chunks = futures::stream::try_unfold(file.take(limit), move |mut log| async move {
        let mut chunk = Vec::with_capacity(CHUNK);
        while log.read_buf(&mut chunk).await? == 0 {
            if !follow || log.limit() == 0 {
                return Ok::<_, io::Error>(None);
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
            let file = log.get_mut();
            if file.metadata().await?.len() < file.stream_position().await? {
                file.rewind().await?;
            }
        }
        Ok(Some((chunk, log)))
    });
    Ok(Body::from_stream(chunks))
}
