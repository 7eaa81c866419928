//! A byte stream to an API server's pod, by a port-forward through the member's API server.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::{Buf, Bytes};
use futures::{SinkExt, StreamExt, TryStreamExt};
use http::{Request, StatusCode, header};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use kube::{Client, ResourceExt};
use rand::seq::IteratorRandom;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_util::io::ReaderStream;
use tower::BoxError;

use crate::api::hosting::{API_SERVER_PORT, Component};
use crate::hub::location::pods;
use crate::pods::health::is_serving;

const DATA_CHANNEL: u8 = 0;
/// Each channel starts with the port's number.
const PREAMBLE: usize = 2;
const CHUNK: usize = 32 * 1024;
const MAX_MESSAGE: usize = 1024 * 1024;

/// The tunnel lasts until either end closes.
pub async fn open(member: Client, namespace: String) -> Result<UnixStream, BoxError> {
    let pods = pods(&member, &namespace, Component::ApiServer).await?;
    let pod = pods.iter().filter(|pod| is_serving(pod)).choose(&mut rand::rng()).ok_or("no API server is ready")?;
    let path = format!("/api/v1/namespaces/{namespace}/pods/{}/portforward?ports={API_SERVER_PORT}", pod.name_any());
    let request = Request::get(path)
        .header(header::CONNECTION, "Upgrade")
        .header(header::UPGRADE, "websocket")
        .header(header::SEC_WEBSOCKET_VERSION, "13")
        .header(header::SEC_WEBSOCKET_KEY, BASE64_STANDARD.encode(rand::random::<[u8; 16]>()))
        .header(header::SEC_WEBSOCKET_PROTOCOL, "v4.channel.k8s.io")
        .body(kube::client::Body::empty())?;
    let response = member.send(request).await?;
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Err(format!("the member answered a port-forward with {}", response.status()).into());
    }
    let upgraded = TokioIo::new(hyper::upgrade::on(response).await?);
    let limits = WebSocketConfig::default().read_buffer_size(CHUNK).max_message_size(Some(MAX_MESSAGE));
    let socket = WebSocketStream::from_raw_socket(upgraded, Role::Client, Some(limits)).await;
    let (near, far) = UnixStream::pair()?;
    tokio::spawn(async move {
        if let Err(error) = pump(socket, far).await {
            tracing::debug!(namespace, error, "a port-forward ended");
        }
    });
    Ok(near)
}

async fn pump(socket: WebSocketStream<TokioIo<Upgraded>>, mut stream: UnixStream) -> Result<(), BoxError> {
    let (mut to_pod, mut from_pod) = socket.split();
    let (reader, mut writer) = stream.split();
    let outward = async {
        let mut chunks = ReaderStream::with_capacity(reader, CHUNK);
        while let Some(chunk) = chunks.try_next().await? {
            to_pod.send(Message::Binary(Bytes::from([&[DATA_CHANNEL][..], &chunk].concat()))).await?;
        }
        Ok(to_pod.close().await?)
    };
    let inward = async {
        let mut preamble = PREAMBLE;
        while let Some(message) = from_pod.try_next().await? {
            let Message::Binary(mut frame) = message else { continue };
            match frame.try_get_u8() {
                Ok(DATA_CHANNEL) => {
                    let skipped = preamble.min(frame.len());
                    preamble -= skipped;
                    writer.write_all(&frame[skipped..]).await?;
                }
                _ if frame.len() > PREAMBLE => return Err(String::from_utf8_lossy(&frame).into()),
                _ => {}
            }
        }
        Ok(())
    };
    tokio::select! {
        ended = outward => ended,
        ended = inward => ended,
    }
}
