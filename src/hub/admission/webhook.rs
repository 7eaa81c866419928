//! One call of an admission webhook.

use std::sync::OnceLock;
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use http_body_util::{BodyExt, Limited};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
use serde::Deserialize;
use serde_json::{Value, json};
use tower::BoxError;
use uuid::Uuid;

use super::cel::Named;
use super::matching::{FailurePolicy, Matcher};
use super::request::Request;

const DEFAULT_TIMEOUT_SECONDS: u64 = 10;
/// Room for a patch that replaces the largest object, in base64.
const MAX_ANSWER: usize = 8 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Webhook {
    pub name: String,
    #[serde(flatten)]
    pub matcher: Matcher,
    #[serde(default)]
    pub match_conditions: Vec<Named>,
    #[serde(default)]
    pub failure_policy: FailurePolicy,
    reinvocation_policy: Option<String>,
    client_config: WebhookClientConfig,
    timeout_seconds: Option<u64>,
    admission_review_versions: Vec<String>,
    #[serde(skip)]
    http: OnceLock<reqwest::Client>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Response {
    uid: String,
    pub allowed: bool,
    pub status: Value,
    pub patch: Option<ByteString>,
    patch_type: Option<String>,
    pub warnings: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Answer {
    response: Response,
}

impl Webhook {
    pub fn wants_reinvocation(&self) -> bool {
        self.reinvocation_policy.as_deref() == Some("IfNeeded")
    }

    pub async fn call(&self, request: &Request, object: &Value) -> Result<Response, BoxError> {
        let version = self.admission_review_versions.iter().find(|it| ["v1", "v1beta1"].contains(&it.as_str()));
        let version = version.ok_or("it takes no known version of AdmissionReview")?;
        let (uid, mut asked) = (Uuid::new_v4().to_string(), request.attributes(object));
        (asked["uid"], asked["object"], asked["oldObject"]) =
            (uid.as_str().into(), object.clone(), request.old.clone());
        let review =
            json!({"apiVersion": format!("admission.k8s.io/{version}"), "kind": "AdmissionReview", "request": asked});

        let seconds = self.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        let post = self
            .client()?
            .post(format!("{}?timeout={seconds}s", self.url().trim_end_matches('/')))
            .timeout(Duration::from_secs(seconds));
        let post = post.header(CONTENT_TYPE, "application/json").header(ACCEPT, "application/json");
        // A URL's path can hold a token.
        let answer = post.body(review.to_string()).send().await.and_then(reqwest::Response::error_for_status);
        let body = Limited::new(reqwest::Body::from(answer.map_err(reqwest::Error::without_url)?), MAX_ANSWER);
        let Answer { response } = serde_json::from_slice(&body.collect().await?.to_bytes())?;
        if version == "v1" && response.uid != uid {
            return Err("the response has another uid than the request".into());
        } else if version == "v1" && response.patch.is_some() && response.patch_type.as_deref() != Some("JSONPatch") {
            return Err("the response has a patch, but its patchType is not JSONPatch".into());
        }
        Ok(response)
    }

    fn url(&self) -> String {
        let Some(service) = &self.client_config.service else {
            return self.client_config.url.clone().unwrap_or_default();
        };
        let (port, path) = (service.port.unwrap_or(443), service.path.as_deref().unwrap_or_default());
        format!("https://{}.{}.svc:{port}{path}", service.name, service.namespace)
    }

    fn client(&self) -> Result<&reqwest::Client, reqwest::Error> {
        if let Some(client) = self.http.get() {
            return Ok(client);
        }
        let mut builder = reqwest::Client::builder().https_only(true).redirect(reqwest::redirect::Policy::none());
        if self.client_config.service.is_some() {
            builder = builder.no_proxy();
        }
        if let Some(bundle) = &self.client_config.ca_bundle {
            builder = builder.tls_certs_only(reqwest::Certificate::from_pem_bundle(&bundle.0)?);
        }
        let client = builder.build()?;
        Ok(self.http.get_or_init(|| client))
    }
}

impl Response {
    /// The Status with which a kube-apiserver passes a refusal on.
    pub fn refusal(&self, webhook: &str) -> Value {
        let said =
            ["message", "reason"].into_iter().find_map(|it| self.status[it].as_str().filter(|it| !it.is_empty()));
        let why = said.map_or(" without explanation".to_owned(), |said| format!(": {said}"));
        let code = self.status["code"].as_u64().filter(|code| (400..600).contains(code)).unwrap_or(400);
        let mut status = json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure", "code": code,
            "message": format!("admission webhook {webhook:?} denied the request{why}"),
        });
        json_patch::merge(&mut status, &json!({"reason": self.status["reason"], "details": self.status["details"]}));
        status
    }
}
