//! Raw HTTP with no retries.

use std::path::PathBuf;

use http::{HeaderMap, Request};
use serde_json::Value;

use super::DEADLINE;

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

    /// Fails if no complete answer comes. A body goes as JSON, or as a merge patch, unless a header says otherwise.
    pub async fn try_send(&self, method: &str, path: &str, body: Option<&Value>) -> anyhow::Result<Response> {
        let mut request = Request::builder().method(method).uri(path);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        if body.is_some() && !self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type")) {
            let patch = method == "PATCH";
            request =
                request.header("content-type", format!("application/{}json", if patch { "merge-patch+" } else { "" }));
        }
        let request = request.body(body.map(Value::to_string).unwrap_or_default().into_bytes().into())?;
        let exchange = async {
            let (head, body) = self.client.send(request).await?.into_parts();
            let text = String::from_utf8_lossy(&body.collect_bytes().await?).into_owned();
            let json = serde_json::from_str(&text).unwrap_or_default();
            Ok(Response { code: head.status.as_u16(), headers: head.headers, text, json })
        };
        tokio::time::timeout(DEADLINE, exchange).await?
    }

    pub async fn send(&self, method: &str, path: &str, body: Option<&Value>) -> Response {
        self.try_send(method, path, body).await.unwrap_or_else(|error| panic!("{method} {path}: {error:#}"))
    }

    pub async fn get(&self, path: &str) -> Response {
        self.send("GET", path, None).await
    }

    /// The answer to a GET, or an error unless it is 200: for `eventually`.
    pub async fn fetch(&self, path: &str) -> anyhow::Result<Value> {
        let response = self.try_send("GET", path, None).await?;
        anyhow::ensure!(response.code == 200, "GET {path}: {} {}", response.code, response.text);
        Ok(response.json)
    }
}
