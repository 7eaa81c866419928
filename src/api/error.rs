//! Every way in which a request can fail, and its Kubernetes `Status`.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Status, StatusCause, StatusDetails};
use serde_json::Value;

use super::kinds::Kind;
use super::names::FLEET_GROUP;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{0}")]
    BadRequest(String),
    #[error("Unauthorized")]
    Unauthorized,
    #[error("{}: {why}", forbidden(*.kind, name))]
    Forbidden { kind: Option<Kind>, name: String, why: String },
    #[error(
        "{}: unable to create new content in namespace {namespace} because it is being terminated",
        forbidden(Some(*.kind), name)
    )]
    ProjectTerminating { kind: Kind, name: String, namespace: String },
    #[error("{} {name:?} not found", resource(*.kind))]
    NotFound { kind: Kind, name: String },
    #[error("project {0:?} not found: the namespace must be the name of a project; set metadata.namespace, or pass -n")]
    NoSuchProject(String),
    #[error("the server could not find the requested resource")]
    NoSuchPath,
    #[error("{0}")]
    MethodNotAllowed(String),
    #[error("{verb} is not supported on resources of kind {:?}", resource(*.kind))]
    VerbNotSupported { kind: Kind, verb: &'static str },
    #[error("only the following media types are accepted: {0}")]
    NotAcceptable(&'static str),
    #[error("{} {name:?} already exists", resource(*.kind))]
    AlreadyExists { kind: Kind, name: String },
    #[error("Operation cannot be fulfilled on {} {name:?}: {why}", resource(*.kind))]
    Conflict { kind: Kind, name: String, why: String },
    #[error(
        "Operation cannot be fulfilled on {}.{FLEET_GROUP} {name:?}: the ResourceVersion in the precondition ({wanted}) \
         does not match the ResourceVersion in record ({current}). The object might have been modified",
        .kind.info().kind
    )]
    PreconditionFailed { kind: Kind, name: String, wanted: String, current: u64 },
    #[error("{0}")]
    Expired(String),
    #[error("Request entity too large: {0}")]
    TooLarge(String),
    #[error("the body of the request was in an unknown format - accepted media types include: {0}")]
    UnsupportedMediaType(&'static str),
    #[error("{}.{FLEET_GROUP} {name:?} is invalid: {field}: Forbidden: {why}", .kind.info().kind)]
    Invalid { kind: Kind, name: String, field: &'static str, why: String },
    #[error("ListOptions.meta.k8s.io \"\" is invalid: {}", summary(.0))]
    InvalidListOptions(Vec<Cause>),
    #[error("{0}")]
    Unprocessable(String),
    #[error("Too many requests, please try again later: {0}")]
    TooManyRequests(String),
    #[error("Too many requests, please try again later: {why}")]
    RateLimited { why: String, retry_after: Duration },
    #[error("Internal error occurred: {0}")]
    Internal(String),
    #[error("{0}")]
    BadGateway(String),
    #[error("{0}")]
    Unavailable(String),
    #[error("Timeout: {0}")]
    Timeout(String),
    #[error("Timeout: Too large resource version: {asked}, current: {current}")]
    VersionTooLarge { asked: u64, current: u64 },
    /// A member's own Status, already in fleet terms.
    #[error("{}", .0["message"].as_str().unwrap_or_default())]
    Relayed(Value),
}

/// One mistake in one field.
#[derive(Clone, Debug)]
pub struct Cause {
    reason: &'static str,
    message: String,
    field: &'static str,
}

impl From<&Cause> for StatusCause {
    fn from(Cause { reason, message, field }: &Cause) -> Self {
        let field = (!field.is_empty()).then(|| (*field).to_owned());
        Self { reason: Some((*reason).to_owned()), message: Some(message.clone()), field }
    }
}

impl Cause {
    pub fn forbidden(field: &'static str, why: &str) -> Self {
        Self { reason: "FieldValueForbidden", message: format!("Forbidden: {why}"), field }
    }

    pub fn unsupported(field: &'static str, value: &str, supported: &[&str]) -> Self {
        let supported = supported.iter().map(|value| format!("{value:?}")).collect::<Vec<_>>().join(", ");
        let message = format!("Unsupported value: {value:?}: supported values: {supported}");
        Self { reason: "FieldValueNotSupported", message, field }
    }
}

fn summary(causes: &[Cause]) -> String {
    let all = causes.iter().map(|cause| format!("{}: {}", cause.field, cause.message)).collect::<Vec<_>>().join(", ");
    if causes.len() > 1 { format!("[{all}]") } else { all }
}

fn resource(kind: Kind) -> String {
    format!("{}.{FLEET_GROUP}", kind.info().plural)
}

fn forbidden(kind: Option<Kind>, name: &str) -> String {
    match (kind, name) {
        (None, _) => "forbidden".to_owned(),
        (Some(kind), "") => format!("{} is forbidden", resource(kind)),
        (Some(kind), name) => format!("{} {name:?} is forbidden", resource(kind)),
    }
}

impl ApiError {
    pub fn forbidden(kind: Kind, name: &str, why: impl Into<String>) -> Self {
        Self::Forbidden { kind: Some(kind), name: name.to_owned(), why: why.into() }
    }

    pub fn not_found(kind: Kind, name: &str) -> Self {
        Self::NotFound { kind, name: name.to_owned() }
    }

    pub fn conflict(kind: Kind, name: &str, why: impl Into<String>) -> Self {
        Self::Conflict { kind, name: name.to_owned(), why: why.into() }
    }

    pub fn invalid(kind: Kind, name: &str, field: &'static str, why: impl Into<String>) -> Self {
        Self::Invalid { kind, name: name.to_owned(), field, why: why.into() }
    }

    pub fn code(&self) -> u16 {
        self.code_and_reason().0
    }

    pub fn reason(&self) -> &str {
        self.code_and_reason().1
    }

    fn code_and_reason(&self) -> (u16, &str) {
        match self {
            Self::BadRequest(_) => (400, "BadRequest"),
            Self::Unauthorized => (401, "Unauthorized"),
            Self::Forbidden { .. } | Self::ProjectTerminating { .. } => (403, "Forbidden"),
            Self::NotFound { .. } | Self::NoSuchProject(_) | Self::NoSuchPath => (404, "NotFound"),
            Self::MethodNotAllowed(_) | Self::VerbNotSupported { .. } => (405, "MethodNotAllowed"),
            Self::NotAcceptable(_) => (406, "NotAcceptable"),
            Self::AlreadyExists { .. } => (409, "AlreadyExists"),
            Self::Conflict { .. } | Self::PreconditionFailed { .. } => (409, "Conflict"),
            Self::Expired(_) => (410, "Expired"),
            Self::TooLarge(_) => (413, "RequestEntityTooLarge"),
            Self::UnsupportedMediaType(_) => (415, "UnsupportedMediaType"),
            Self::Invalid { .. } | Self::InvalidListOptions(_) | Self::Unprocessable(_) => (422, "Invalid"),
            Self::TooManyRequests(_) | Self::RateLimited { .. } => (429, "TooManyRequests"),
            Self::Internal(_) => (500, "InternalError"),
            Self::BadGateway(_) => (502, "InternalError"),
            Self::Unavailable(_) => (503, "ServiceUnavailable"),
            Self::Timeout(_) | Self::VersionTooLarge { .. } => (504, "Timeout"),
            Self::Relayed(status) => {
                let code = status["code"].as_u64().and_then(|code| u16::try_from(code).ok());
                (code.unwrap_or(500), status["reason"].as_str().unwrap_or_default())
            }
        }
    }

    fn details(&self) -> Option<StatusDetails> {
        let about = |group: Option<&str>, kind: &str, name: &str| StatusDetails {
            group: group.map(str::to_owned),
            kind: Some(kind.to_owned()),
            name: (!name.is_empty()).then(|| name.to_owned()),
            ..StatusDetails::default()
        };
        let ours = |kind, name| about(Some(FLEET_GROUP), kind, name);
        let because = |details, causes: &[Cause]| StatusDetails {
            causes: Some(causes.iter().map(Into::into).collect()),
            ..details
        };
        let retry = |seconds| StatusDetails { retry_after_seconds: Some(seconds), ..StatusDetails::default() };
        Some(match self {
            Self::Forbidden { kind: Some(kind), name, .. }
            | Self::NotFound { kind, name }
            | Self::AlreadyExists { kind, name }
            | Self::Conflict { kind, name, .. } => ours(kind.info().plural, name),
            Self::ProjectTerminating { kind, name, namespace } => {
                let message = format!("namespace {namespace} is being terminated");
                let cause = Cause { reason: "NamespaceTerminating", message, field: "metadata.namespace" };
                because(ours(kind.info().plural, name), &[cause])
            }
            Self::NoSuchProject(name) => about(None, "namespaces", name),
            Self::Invalid { kind, name, field, why } => {
                because(ours(kind.info().kind, name), &[Cause::forbidden(field, why)])
            }
            Self::InvalidListOptions(causes) => because(about(Some("meta.k8s.io"), "ListOptions", ""), causes),
            Self::VerbNotSupported { kind, .. } => ours(kind.info().plural, ""),
            Self::PreconditionFailed { kind, name, .. } => ours(kind.info().kind, name),
            Self::Unprocessable(_) => StatusDetails::default(),
            Self::TooManyRequests(_) => retry(1),
            Self::RateLimited { retry_after, .. } => retry(retry_after.as_secs().try_into().unwrap_or(i32::MAX)),
            Self::VersionTooLarge { .. } => {
                let message = "Too large resource version".to_owned();
                because(retry(1), &[Cause { reason: "ResourceVersionTooLarge", message, field: "" }])
            }
            _ => return None,
        })
    }

    pub fn status(&self) -> Value {
        if let Self::Relayed(status) = self {
            return status.clone();
        }
        let (code, reason) = self.code_and_reason();
        let status = Status {
            status: Some("Failure".to_owned()),
            message: Some(self.to_string()),
            reason: Some(reason.to_owned()),
            code: Some(code.into()),
            details: self.details(),
            ..Status::default()
        };
        serde_json::to_value(status).unwrap_or_default()
    }
}
