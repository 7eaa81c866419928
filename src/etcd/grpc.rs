//! gRPC calls to one etcd endpoint.
//!
//! etcd's JSON gateway cannot be used: it may be off, and it refuses the certificate of an etcd user.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use bytes::{BufMut, Bytes};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::rt::TokioExecutor;
use prost::Message;
use tokio::net::lookup_host;
use tokio::time::timeout;
use tokio_util::codec::LengthDelimitedCodec;
use tokio_util::io::StreamReader;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, service_fn};

use crate::{kubeconfig, pki};

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// One message of a watch can hold the events of many revisions.
const MAX_STREAMED_MESSAGE: usize = 128 << 20;
const MAX_ERROR_CHARS: usize = 200;
/// A flag for compression, and the length.
const FRAME_HEADER: usize = 5;
const OK: &str = "0";
const PERMISSION_DENIED: &str = "7";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the certificates for etcd cannot be used")]
    Certificates(#[from] kubeconfig::Error),
    #[error("cannot reach etcd")]
    Transport(#[source] BoxError),
    #[error("its address is in a network that this member denies; its administrator can allow it")]
    Denied,
    #[error("permission denied")]
    PermissionDenied,
    #[error("etcd answered: {0}")]
    Refused(String),
    #[error("etcd's answer is too large")]
    TooLarge,
    #[error("the answer is not etcd's")]
    BadReply,
    #[error("etcd stopped reporting its changes")]
    WatchEnded,
    #[error("etcd has compacted changes that were still to be read")]
    Compacted,
    #[error("etcd did not answer in time")]
    Timeout(#[from] tokio::time::error::Elapsed),
}

/// Answers every lookup with the addresses that were checked, so that a name cannot change its meaning in between.
type Resolver = BoxCloneSyncService<Name, std::vec::IntoIter<SocketAddr>, Infallible>;

#[derive(Clone)]
pub struct Channel {
    http: Client<HttpsConnector<HttpConnector<Resolver>>, Full<Bytes>>,
    url: String,
    max_reply: usize,
}

impl Channel {
    pub async fn new(
        url: &str,
        ca: &str,
        identity: &str,
        max_reply: usize,
        may_dial: impl Fn(IpAddr) -> bool,
    ) -> Result<Self, Error> {
        let config = pki::client_config(url, ca, Some(identity)).map_err(kubeconfig::Error::from)?;
        let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
        // The connector puts in the URL's port.
        let found = lookup_host((host, 0)).await.map_err(|error| Error::Transport(error.into()))?;
        let allowed: Vec<_> = found.filter(|address| may_dial(address.ip())).collect();
        if allowed.is_empty() {
            return Err(Error::Denied);
        }
        let resolver = Resolver::new(service_fn(move |_| std::future::ready(Ok(allowed.clone().into_iter()))));
        let mut tcp = HttpConnector::new_with_resolver(resolver);
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let mut tls = kubeconfig::tls(&config)?;
        tls.alpn_protocols.clear();
        let connector =
            HttpsConnectorBuilder::new().with_tls_config(tls).https_only().enable_http2().wrap_connector(tcp);
        Ok(Self {
            http: Client::builder(TokioExecutor::new()).http2_only(true).build(connector),
            url: url.to_owned(),
            max_reply,
        })
    }

    /// `method` is such as `KV/Range`.
    pub async fn call<T: Message + Default>(&self, method: &str, request: impl Message) -> Result<T, Error> {
        let exchange = async {
            let (head, body) = self.send(method, request).await?.into_parts();
            let body = Limited::new(body, self.max_reply).collect().await;
            let body =
                body.map_err(|it| if it.is::<LengthLimitError>() { Error::TooLarge } else { Error::Transport(it) })?;
            // A refusal may come with no body, and then has its status in the headers.
            check_status(body.trailers().unwrap_or(&head.headers))?;
            let frame = body.to_bytes();
            T::decode(frame.get(FRAME_HEADER..).ok_or(Error::BadReply)?).map_err(|_| Error::BadReply)
        };
        timeout(REQUEST_TIMEOUT, exchange).await?
    }

    /// Sends one request, and returns the replies.
    pub async fn stream<T: Message + Default + 'static>(
        &self,
        method: &str,
        request: impl Message,
    ) -> Result<BoxStream<'static, Result<T, Error>>, Error> {
        let body = self.send(method, request).await?.into_body().into_data_stream().map_err(std::io::Error::other);
        let frames = LengthDelimitedCodec::builder()
            .length_field_offset(1)
            .max_frame_length(MAX_STREAMED_MESSAGE)
            .new_read(StreamReader::new(body));
        Ok(frames.map(|frame| T::decode(frame.map_err(|_| Error::WatchEnded)?).map_err(|_| Error::BadReply)).boxed())
    }

    async fn send(&self, method: &str, message: impl Message) -> Result<http::Response<Incoming>, Error> {
        let mut frame = vec![0];
        frame.put_u32(message.encoded_len() as u32);
        frame.extend(message.encode_to_vec());
        let request = http::Request::post(format!("{}/etcdserverpb.{method}", self.url))
            .header(http::header::CONTENT_TYPE, "application/grpc")
            .header(http::header::TE, "trailers")
            .body(Full::from(frame))
            .map_err(|error| Error::Transport(error.into()))?;
        self.http.request(request).await.map_err(|error| Error::Transport(error.into()))
    }
}

fn check_status(headers: &http::HeaderMap) -> Result<(), Error> {
    let text = |name| headers.get(name).and_then(|value: &http::HeaderValue| value.to_str().ok());
    match text("grpc-status").ok_or(Error::BadReply)? {
        OK => Ok(()),
        PERMISSION_DENIED => Err(Error::PermissionDenied),
        _ => Err(Error::Refused(text("grpc-message").unwrap_or_default().chars().take(MAX_ERROR_CHARS).collect())),
    }
}
