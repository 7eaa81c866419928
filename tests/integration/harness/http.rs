//! Raw HTTP with no retries.

use std::path::PathBuf;

use http::{HeaderMap, Request};
use kube::client::Body;
use serde_json::Value;

use super::{DEADLINE, Watch};

/// The credentials that a request brings.
pub enum Caller {
    Anonymous,
    /// A path to which `.crt` and `.key` are added.
    Certificate(PathBuf),
    Token(String),
}

#[derive(Clone)]
pub struct Http {
    client: kube::Client,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Response {
    pub code: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null unless the text is JSON.
    pub json: Value,
}

impl Response {
    /// The body of a success.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!((200..300).contains(&self.code), "{} {}", self.code, self.text);
        self.json
    }

    /// The message of a `Status` with this code.
    #[track_caller]
    pub fn refused(&self, code: u16) -> String {
        let is_status = self.json["kind"] == "Status" && self.json["code"] == code;
        assert!(self.code == code && is_status, "not a Status of {code}: {} {:.2000}", self.code, self.text);
        self.json["message"].as_str().unwrap_or_default().to_owned()
    }

    /// Every value of a header, one to a line.
    pub fn header(&self, name: &str) -> String {
        let values: Vec<_> =
            self.headers.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes())).collect();
        values.join("\n")
    }
}

impl Http {
    pub fn new(mut config: kube::Config) -> Self {
        config.default_retry = false;
        Self { client: config.try_into().unwrap(), headers: Vec::new() }
    }

    /// Plain HTTP to a loopback port.
    pub fn plain(port: u16) -> Self {
        let mut config = kube::Config::new(format!("http://127.0.0.1:{port}").parse().unwrap());
        config.root_cert = Some(Vec::new());
        Self::new(config)
    }

    /// Adds a header to every request.
    pub fn header(&self, name: &str, value: &str) -> Self {
        let mut next = self.clone();
        next.headers.push((name.to_owned(), value.to_owned()));
        next
    }

    /// Returns as soon as the head of the response is in.
    pub async fn start(&self, method: &str, path: &str, body: Vec<u8>) -> anyhow::Result<http::Response<Body>> {
        let mut request = Request::builder().method(method).uri(path);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        Ok(self.client.send(request.body(body.into())?).await?)
    }

    /// Sends bytes as they are. Fails if no complete answer comes.
    pub async fn exchange(&self, method: &str, path: &str, body: Vec<u8>) -> anyhow::Result<Response> {
        let exchange = async {
            let (head, body) = self.start(method, path, body).await?.into_parts();
            let text = String::from_utf8_lossy(&body.collect_bytes().await?).into_owned();
            let json = serde_json::from_str(&text).unwrap_or_default();
            Ok(Response { code: head.status.as_u16(), headers: head.headers, text, json })
        };
        tokio::time::timeout(DEADLINE, exchange).await?
    }

    /// Fails if no complete answer comes. A body goes as JSON, or as a merge patch, unless a header says otherwise.
    pub async fn try_send(&self, method: &str, path: &str, body: Option<&Value>) -> anyhow::Result<Response> {
        let is_typed = self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        let typed = match method {
            _ if body.is_none() || is_typed => self.clone(),
            "PATCH" => self.header("content-type", "application/merge-patch+json"),
            _ => self.header("content-type", "application/json"),
        };
        typed.exchange(method, path, body.map(Value::to_string).unwrap_or_default().into_bytes()).await
    }

    pub async fn send(&self, method: &str, path: &str, body: Option<&Value>) -> Response {
        self.try_send(method, path, body).await.unwrap_or_else(|error| panic!("{method} {path}: {error:#}"))
    }

    pub async fn get(&self, path: &str) -> Response {
        self.send("GET", path, None).await
    }

    pub async fn post(&self, path: &str, object: &Value) -> Response {
        self.send("POST", path, Some(object)).await
    }

    pub async fn merge(&self, path: &str, patch: Value) -> Response {
        self.send("PATCH", path, Some(&patch)).await
    }

    pub async fn delete(&self, path: &str) -> Response {
        self.send("DELETE", path, None).await
    }

    /// Adds `watch=true` to the path's query.
    pub async fn watch(&self, path: &str) -> Watch {
        let path = format!("{path}{}watch=true", if path.contains('?') { '&' } else { '?' });
        Watch::new(&path, self.start("GET", &path, Vec::new()).await.unwrap())
    }

    /// The answer to a GET, or an error unless it is 200: for `eventually`.
    pub async fn fetch(&self, path: &str) -> anyhow::Result<Value> {
        let response = self.try_send("GET", path, None).await?;
        anyhow::ensure!(response.code == 200, "GET {path}: {} {}", response.code, response.text);
        Ok(response.json)
    }
}
