//! The two calls of etcd's gRPC API that the operator needs.
//!
//! etcd's JSON gateway cannot be used here: it may be off, and it refuses the certificate of an etcd user.

use std::convert::Infallible;
use std::net::SocketAddr;

use bytes::{Buf, BufMut, Bytes};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use prost::Message;
use tokio::net::lookup_host;
use tower::service_fn;
use tower::util::BoxCloneSyncService;

use crate::operator::dial;
use crate::operator::policy::Network;

/// More than the largest value that etcd takes by default.
const MAX_REPLY: usize = 4 << 20;
const MAX_MESSAGE_CHARS: usize = 200;
/// A flag for compression, and the length.
const FRAME_HEADER: usize = 5;
const OK: &str = "0";
const PERMISSION_DENIED: &str = "7";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the certificates cannot be used")]
    Certificates(#[from] kube::Error),
    #[error("the request failed")]
    Transport(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("its address is in a network that this member denies")]
    Denied,
    #[error("permission denied")]
    PermissionDenied,
    #[error("etcd answered: {0}")]
    Refused(String),
    #[error("the answer is not etcd's")]
    BadReply,
    #[error("no answer in time")]
    Timeout(#[from] tokio::time::error::Elapsed),
}

/// One key, or all keys from `key` up to `end`.
#[derive(Clone)]
pub struct Keys {
    key: Vec<u8>,
    end: Vec<u8>,
}

impl Keys {
    pub fn one(key: &str) -> Self {
        Self { key: key.into(), end: Vec::new() }
    }

    /// Every key that starts with `prefix` and a slash.
    pub fn under(prefix: &str) -> Self {
        // '0' is the byte after '/'.
        Self { key: format!("{prefix}/").into(), end: format!("{prefix}0").into() }
    }
}

/// Answers every lookup with the addresses that were checked, so that a name cannot change its meaning in between.
type Resolver = BoxCloneSyncService<Name, std::vec::IntoIter<SocketAddr>, Infallible>;

pub struct Kv {
    http: Client<HttpsConnector<HttpConnector<Resolver>>, Full<Bytes>>,
    url: String,
}

impl Kv {
    /// A client that dials no address in `denied`.
    pub async fn resolve(url: &str, ca: &str, identity: &str, denied: &[Network]) -> Result<Self, Error> {
        let config = dial::config(url, ca, Some(identity))?;
        let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
        // The connector puts in the URL's port.
        let found = lookup_host((host, 0)).await.map_err(|error| Error::Transport(error.into()))?;
        let allowed: Vec<_> = found.filter(|it| !denied.iter().any(|network| network.contains(it.ip()))).collect();
        if allowed.is_empty() {
            return Err(Error::Denied);
        }
        let resolver = Resolver::new(service_fn(move |_| std::future::ready(Ok(allowed.clone().into_iter()))));
        let mut tcp = HttpConnector::new_with_resolver(resolver);
        tcp.enforce_http(false);
        let mut tls = config.rustls_client_config()?;
        tls.alpn_protocols.clear();
        let connector =
            HttpsConnectorBuilder::new().with_tls_config(tls).https_only().enable_http2().wrap_connector(tcp);
        Ok(Self { http: Client::builder(TokioExecutor::new()).http2_only(true).build(connector), url: url.to_owned() })
    }

    /// The first of `keys` that exists.
    pub async fn first(&self, keys: Keys) -> Result<Option<KeyValue>, Error> {
        let request = RangeRequest { key: keys.key, range_end: keys.end, limit: 1 };
        Ok(self.call::<RangeResponse>("Range", request).await?.kvs.pop())
    }

    /// Writes a key if none of `absent` exists, in one transaction. Returns whether it did.
    pub async fn put_if_absent(&self, absent: Vec<Keys>, key: &str, value: &str) -> Result<bool, Error> {
        let compare = absent.into_iter().map(|keys| Compare { key: keys.key, version: Some(0), range_end: keys.end });
        let put = RequestOp { request_put: Some(PutRequest { key: key.into(), value: value.into() }) };
        let request = TxnRequest { compare: compare.collect(), success: vec![put] };
        Ok(self.call::<TxnResponse>("Txn", request).await?.succeeded)
    }

    async fn call<T: Message + Default>(&self, method: &str, message: impl Message) -> Result<T, Error> {
        let mut frame = vec![0];
        frame.put_u32(message.encoded_len() as u32);
        frame.extend(message.encode_to_vec());
        let request = http::Request::post(format!("{}/etcdserverpb.KV/{method}", self.url))
            .header(http::header::CONTENT_TYPE, "application/grpc")
            .header(http::header::TE, "trailers")
            .body(Full::from(frame))
            .map_err(|error| Error::Transport(error.into()))?;
        let response = self.http.request(request).await.map_err(|error| Error::Transport(error.into()))?;
        let (head, body) = response.into_parts();
        let body = Limited::new(body, MAX_REPLY).collect().await.map_err(Error::Transport)?;
        // A refusal may come with no body, and then has its status in the headers.
        let status = body.trailers().unwrap_or(&head.headers);
        let text = |name| status.get(name).and_then(|value: &http::HeaderValue| value.to_str().ok());
        match text("grpc-status").ok_or(Error::BadReply)? {
            OK => {}
            PERMISSION_DENIED => return Err(Error::PermissionDenied),
            _ => {
                let message = text("grpc-message").unwrap_or_default();
                return Err(Error::Refused(message.chars().take(MAX_MESSAGE_CHARS).collect()));
            }
        }
        let mut frame = body.to_bytes();
        if frame.len() < FRAME_HEADER {
            return Err(Error::BadReply);
        }
        frame.advance(FRAME_HEADER);
        T::decode(frame).map_err(|_| Error::BadReply)
    }
}

// The messages of etcd's rpc.proto, with only the fields that are used.

#[derive(Message)]
struct RangeRequest {
    #[prost(bytes, tag = "1")]
    key: Vec<u8>,
    #[prost(bytes, tag = "2")]
    range_end: Vec<u8>,
    #[prost(int64, tag = "3")]
    limit: i64,
}

#[derive(Message)]
struct RangeResponse {
    #[prost(message, repeated, tag = "2")]
    kvs: Vec<KeyValue>,
}

#[derive(Message)]
pub struct KeyValue {
    #[prost(bytes, tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes, tag = "5")]
    pub value: Vec<u8>,
}

#[derive(Message)]
struct TxnRequest {
    #[prost(message, repeated, tag = "1")]
    compare: Vec<Compare>,
    #[prost(message, repeated, tag = "2")]
    success: Vec<RequestOp>,
}

/// By default it asks whether the version is equal. A key that does not exist has version 0.
#[derive(Message)]
struct Compare {
    #[prost(bytes, tag = "3")]
    key: Vec<u8>,
    #[prost(int64, optional, tag = "4")]
    version: Option<i64>,
    #[prost(bytes, tag = "64")]
    range_end: Vec<u8>,
}

#[derive(Message)]
struct RequestOp {
    #[prost(message, optional, tag = "2")]
    request_put: Option<PutRequest>,
}

#[derive(Message)]
struct PutRequest {
    #[prost(bytes, tag = "1")]
    key: Vec<u8>,
    #[prost(bytes, tag = "2")]
    value: Vec<u8>,
}

#[derive(Message)]
struct TxnResponse {
    #[prost(bool, tag = "2")]
    succeeded: bool,
}
