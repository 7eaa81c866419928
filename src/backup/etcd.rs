//! The little of etcd's API that backups need, through its JSON gateway.

use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::ByteString;
use reqwest::{Certificate, Client, Identity};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;

pub(super) const PREFIX: &[u8] = b"/registry/";
pub(super) const PREFIX_END: &[u8] = b"/registry0";
const CONNECT_LIMIT: Duration = Duration::from_secs(5);
pub(super) const REQUEST_LIMIT: Duration = Duration::from_secs(120);
/// A page of keys that is larger is asked for again with fewer.
const MAX_REPLY: usize = 32 << 20;
/// One message of a watch can hold the events of many revisions.
const MAX_WATCH_MESSAGE: usize = 128 << 20;
/// Within etcd's default limits on one transaction.
const BATCH_KEYS: usize = 128;
const BATCH_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum EtcdError {
    #[error("cannot reach etcd")]
    Unreachable(#[from] reqwest::Error),
    #[error("etcd answered {status}: {message}")]
    Refused { status: u16, message: String },
    #[error("etcd's answer is too large")]
    TooLarge,
    #[error("etcd's answer cannot be read")]
    BadReply,
    #[error("etcd stopped reporting its changes")]
    WatchEnded,
}

/// One key, without Kubernetes' prefix.
#[derive(Debug, PartialEq)]
pub struct Entry {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    /// Whether it was due to expire, as Events are.
    pub expires: bool,
}

/// Kubernetes' keys at one etcd endpoint.
#[derive(Clone)]
pub struct Etcd {
    http: Client,
    url: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Page {
    pub header: Header,
    pub kvs: Vec<KeyValue>,
    pub more: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Header {
    #[serde(deserialize_with = "int64")]
    pub revision: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct KeyValue {
    pub key: ByteString,
    value: ByteString,
    #[serde(deserialize_with = "int64")]
    lease: i64,
    /// 0 in the event of a deletion.
    #[serde(deserialize_with = "int64")]
    pub create_revision: i64,
    #[serde(deserialize_with = "int64")]
    pub mod_revision: i64,
}

impl KeyValue {
    pub fn size(&self) -> usize {
        self.key.0.len() + self.value.0.len()
    }

    pub fn into_entry(self) -> Option<Entry> {
        Some(Entry { key: self.key.0.strip_prefix(PREFIX)?.to_vec(), value: self.value.0, expires: self.lease != 0 })
    }
}

#[derive(Deserialize)]
pub(super) struct Event {
    pub kv: KeyValue,
    pub prev_kv: Option<KeyValue>,
}

#[derive(Deserialize)]
struct WatchMessage {
    result: Option<WatchResult>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WatchResult {
    canceled: bool,
    events: Vec<Event>,
}

pub(super) struct Watch(BoxStream<'static, Result<String, LinesCodecError>>);

impl Watch {
    /// The events of whole revisions, in order. There may be none.
    pub async fn next(&mut self) -> Result<Vec<Event>, EtcdError> {
        let line = self.0.next().await.and_then(Result::ok).ok_or(EtcdError::WatchEnded)?;
        let message: WatchMessage = serde_json::from_str(&line).map_err(|_| EtcdError::BadReply)?;
        Ok(message.result.filter(|result| !result.canceled).ok_or(EtcdError::WatchEnded)?.events)
    }
}

/// Protobuf's JSON has 64-bit numbers as strings.
fn int64<'de, D: Deserializer<'de>>(input: D) -> Result<i64, D::Error> {
    String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
}

impl Etcd {
    /// `identity` is a client certificate followed by its key.
    pub fn new(url: &str, ca: &[u8], identity: &[u8]) -> Result<Self, EtcdError> {
        let http = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let http = http.tls_certs_only(Certificate::from_pem_bundle(ca)?).identity(Identity::from_pem(identity)?);
        let http = http.connect_timeout(CONNECT_LIMIT).build()?;
        Ok(Self { http, url: url.to_owned() })
    }

    /// Up to `limit` of Kubernetes' keys, starting at `from`. Revision 0 is the current one.
    pub(super) async fn range(&self, from: &[u8], limit: usize, revision: i64) -> Result<Page, EtcdError> {
        let (from, end) = (ByteString(from.to_vec()), ByteString(PREFIX_END.to_vec()));
        self.call("kv/range", json!({"key": from, "range_end": end, "limit": limit, "revision": revision.to_string()}))
            .await
    }

    /// Every later change of any key, with the value before it.
    pub(super) async fn watch_after(&self, revision: i64) -> Result<Watch, EtcdError> {
        let (all, start) = (ByteString(vec![0]), (revision + 1).to_string());
        let request =
            json!({"create_request": {"key": all, "range_end": all, "start_revision": start, "prev_kv": true}});
        let response = self.post("watch", &request).send().await?.error_for_status()?;
        let body = StreamReader::new(response.bytes_stream().map_err(std::io::Error::other));
        Ok(Watch(FramedRead::new(body, LinesCodec::new_with_max_length(MAX_WATCH_MESSAGE)).boxed()))
    }

    /// Those that were due to expire get `life` from now.
    pub async fn put(&self, entries: Vec<Entry>, life: Duration) -> Result<(), EtcdError> {
        let mut lease = Value::Null;
        if entries.iter().any(|entry| entry.expires) {
            lease = self.call::<Value>("lease/grant", json!({"TTL": life.as_secs()})).await?["ID"].take();
        }
        let mut entries = entries.into_iter().peekable();
        while entries.peek().is_some() {
            let (mut puts, mut bytes) = (Vec::new(), 0);
            while let Some(Entry { key, value, expires }) = entries.next_if(|next| {
                bytes += next.key.len() + next.value.len();
                puts.is_empty() || (puts.len() < BATCH_KEYS && bytes < BATCH_BYTES)
            }) {
                let (key, value) = (ByteString([PREFIX, &key].concat()), ByteString(value));
                puts.push(json!({"request_put": {"key": key, "value": value, "lease": expires.then_some(&lease)}}));
            }
            self.call::<Value>("kv/txn", json!({"success": puts})).await?;
        }
        Ok(())
    }

    pub async fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, EtcdError> {
        let page: Page = self.call("kv/range", json!({"key": ByteString([PREFIX, key].concat())})).await?;
        Ok(page.kvs.into_iter().next().map(|found| found.value.0))
    }

    /// Whether it holds the cluster whose `kube-system` namespace has this UID.
    pub async fn holds_cluster(&self, uid: &str) -> Result<bool, EtcdError> {
        let Some(stored) = self.get(b"namespaces/kube-system").await? else { return Ok(false) };
        // The UID is plain text in protobuf too. What a member has chosen to encrypt cannot be told.
        Ok(stored.starts_with(b"k8s:enc:") || String::from_utf8_lossy(&stored).contains(uid))
    }

    pub async fn revision(&self) -> Result<i64, EtcdError> {
        let page: Page = self.call("kv/range", json!({"key": ByteString(PREFIX.to_vec())})).await?;
        Ok(page.header.revision)
    }

    fn post(&self, method: &str, request: &Value) -> reqwest::RequestBuilder {
        self.http.post(format!("{}/v3/{method}", self.url)).body(request.to_string())
    }

    async fn call<T: DeserializeOwned>(&self, method: &str, request: Value) -> Result<T, EtcdError> {
        let response = self.post(method, &request).timeout(REQUEST_LIMIT).send().await?;
        let status = response.status();
        let body = super::read_body(response, MAX_REPLY).await?.ok_or(EtcdError::TooLarge)?;
        if !status.is_success() {
            let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
            let message: String = reply["message"].as_str().unwrap_or_default().chars().take(200).collect();
            // The gateway of an older etcd has a lower limit of its own.
            if message.contains("larger than max") {
                return Err(EtcdError::TooLarge);
            }
            return Err(EtcdError::Refused { status: status.as_u16(), message });
        }
        serde_json::from_slice(&body).map_err(|_| EtcdError::BadReply)
    }
}
