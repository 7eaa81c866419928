//! An S3-compatible bucket, addressed by path.

use std::time::Duration;

use reqwest::{Certificate, Client, RequestBuilder, Url};
use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Credentials, S3Action, UrlStyle};

use super::error::{MAX_FILE, REQUEST_LIMIT, StoreError};

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// Generous, for clocks that differ.
const SIGNATURE_LIFE: Duration = Duration::from_secs(900);

pub struct Bucket {
    http: Client,
    bucket: rusty_s3::Bucket,
    credentials: Credentials,
    /// Empty, or ends with a slash.
    prefix: String,
}

impl Bucket {
    pub fn new(mut url: Url, setting: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        let required = |name| setting(name).ok_or_else(|| format!("{name} is missing"));
        let credentials = Credentials::new(required("accessKeyId")?, required("secretAccessKey")?);
        let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy().into_owned();
        let mut segments = path.split('/').filter(|segment| !segment.is_empty());
        let name = segments.next().unwrap_or_default().to_owned();
        url.set_path("/");
        let region = setting("region").unwrap_or_else(|| "us-east-1".to_owned());
        let bucket =
            rusty_s3::Bucket::new(url, UrlStyle::Path, name, region).map_err(|error| format!("url: {error}"))?;
        let mut http = Client::builder().connect_timeout(CONNECT_LIMIT).timeout(REQUEST_LIMIT);
        if let Some(pem) = setting("ca.crt") {
            let authorities = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|found| !found.is_empty());
            http = http.tls_certs_only(authorities.ok_or("ca.crt holds no PEM certificate")?);
        } else if bucket.base_url().scheme() == "http" {
            http = http.tls_certs_only([]);
        }
        let http = http.redirect(reqwest::redirect::Policy::none()).build();
        let http = http.map_err(|_| "ca.crt is missing, and the system has no trusted certificates")?;
        Ok(Self { http, bucket, credentials, prefix: segments.map(|segment| format!("{segment}/")).collect() })
    }

    pub async fn put(&self, name: &str, content: Vec<u8>) -> Result<(), StoreError> {
        let url = self.bucket.put_object(Some(&self.credentials), &self.key(name)).sign(SIGNATURE_LIFE);
        send(self.http.put(url).body(content)).await.map(drop)
    }

    pub async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let url = self.bucket.get_object(Some(&self.credentials), &self.key(name)).sign(SIGNATURE_LIFE);
        present(send(self.http.get(url)).await)
    }

    pub async fn delete(&self, name: &str) -> Result<(), StoreError> {
        let url = self.bucket.delete_object(Some(&self.credentials), &self.key(name)).sign(SIGNATURE_LIFE);
        present(send(self.http.delete(url)).await).map(drop)
    }

    pub async fn list(&self, folder: &str) -> Result<Vec<String>, StoreError> {
        let mut listing = self.bucket.list_objects_v2(Some(&self.credentials));
        listing.with_prefix(self.key(&format!("{folder}/")));
        let mut names = Vec::new();
        loop {
            let page = send(self.http.get(listing.sign(SIGNATURE_LIFE))).await?;
            let page =
                ListObjectsV2::parse_response(&String::from_utf8_lossy(&page)).map_err(|_| StoreError::BadListing)?;
            names
                .extend(page.contents.iter().filter_map(|file| file.key.strip_prefix(&self.prefix)).map(str::to_owned));
            match page.next_continuation_token {
                Some(token) => listing.with_continuation_token(token),
                None => return Ok(names),
            }
        }
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }
}

async fn send(request: RequestBuilder) -> Result<Vec<u8>, StoreError> {
    // The URL holds the signature.
    let unreachable = |error: reqwest::Error| StoreError::Unreachable(error.without_url());
    let response = request.send().await.map_err(unreachable)?;
    let status = response.status();
    let body = read_body(response, MAX_FILE).await.map_err(unreachable)?.ok_or(StoreError::TooLarge)?;
    if status.is_success() {
        return Ok(body);
    }
    // The rest of an error may quote the request.
    let text = String::from_utf8_lossy(&body);
    let code = text.split_once("<Code>").into_iter().flat_map(|(_, rest)| rest.chars());
    Err(StoreError::Refused {
        status: status.as_u16(),
        code: code.take_while(char::is_ascii_alphanumeric).take(64).collect(),
    })
}

fn present(result: Result<Vec<u8>, StoreError>) -> Result<Option<Vec<u8>>, StoreError> {
    match result {
        Err(StoreError::Refused { status: 404, code }) if code != "NoSuchBucket" => Ok(None),
        other => other.map(Some),
    }
}

/// `None` if the body is longer than `limit`.
async fn read_body(mut response: reqwest::Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}
