//! The little of etcd's API that backups need, through its JSON gateway.

use std::time::Duration;

use k8s_openapi::ByteString;
use reqwest::{Certificate, Client, Identity};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

const PREFIX: &[u8] = b"/registry/";
const PREFIX_END: &[u8] = b"/registry0";
const CONNECT_LIMIT: Duration = Duration::from_secs(5);
const REQUEST_LIMIT: Duration = Duration::from_secs(120);
/// A page of keys that is larger is asked for again in halves.
const MAX_REPLY: usize = 16 << 20;
const PAGE_KEYS: usize = 1024;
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
pub struct Etcd {
    http: Client,
    url: String,
}

/// How far a read of all keys has come.
pub struct Scan {
    /// 0 until the first page has fixed it.
    pub revision: i64,
    from: Option<Vec<u8>>,
    page_keys: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Page {
    header: Header,
    kvs: Vec<KeyValue>,
    more: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Header {
    #[serde(deserialize_with = "int64")]
    revision: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct KeyValue {
    key: ByteString,
    value: ByteString,
    #[serde(deserialize_with = "int64")]
    lease: i64,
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
        let http = http.connect_timeout(CONNECT_LIMIT).timeout(REQUEST_LIMIT).build()?;
        Ok(Self { http, url: url.to_owned() })
    }

    pub fn scan(&self) -> Scan {
        Scan { revision: 0, from: Some(PREFIX.to_vec()), page_keys: PAGE_KEYS }
    }

    /// The next keys, all as they were at one revision. `None` after the last.
    pub async fn next(&self, scan: &mut Scan) -> Result<Option<Vec<Entry>>, EtcdError> {
        let Some(from) = scan.from.take().map(ByteString) else { return Ok(None) };
        let end = ByteString(PREFIX_END.to_vec());
        let page: Page = loop {
            let range =
                json!({"key": from, "range_end": end, "limit": scan.page_keys, "revision": scan.revision.to_string()});
            match self.call("kv/range", range).await {
                Err(EtcdError::TooLarge) if scan.page_keys > 1 => scan.page_keys /= 2,
                other => break other?,
            }
        };
        if scan.revision == 0 {
            scan.revision = page.header.revision;
        }
        scan.page_keys = PAGE_KEYS.min(scan.page_keys + scan.page_keys.div_ceil(4));
        scan.from = page.kvs.last().filter(|_| page.more).map(|last| [&last.key.0[..], &[0]].concat());
        let entry = |found: KeyValue| {
            let key = found.key.0.strip_prefix(PREFIX)?.to_vec();
            Some(Entry { key, value: found.value.0, expires: found.lease != 0 })
        };
        page.kvs.into_iter().map(entry).collect::<Option<_>>().ok_or(EtcdError::BadReply).map(Some)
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

    async fn call<T: DeserializeOwned>(&self, method: &str, request: Value) -> Result<T, EtcdError> {
        let response = self.http.post(format!("{}/v3/{method}", self.url)).body(request.to_string()).send().await?;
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
