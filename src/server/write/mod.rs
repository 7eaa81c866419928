//! The HTTP side of writes: decode, hand to the router, encode.

mod document;

use std::time::Duration;

use axum::body::Body;
use http::header::{CONTENT_TYPE, USER_AGENT};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::DeleteOptions;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use self::document::Document;
use super::authz::Attributes;
use super::body::read_body;
use super::call::Call;
use super::encode::{Encoder, Payload, accept};
use super::read;
use super::replicas::stopped_serving;
use super::request::{Params, Verb};
use super::respond::{self, Response};
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::api::names::{CREATOR, VERSION};
use crate::hub::router::{self, Caller, MAX_QUEUE_WAIT, Route, Write, WriteReport};
use crate::reconcile::manifest::to_json;
use crate::view::{Key, Object};

const OBJECT_TYPES: &str = "application/json, application/yaml";
const PATCH_TYPES: &str = "application/json-patch+json, application/merge-patch+json, application/apply-patch+yaml";
/// How long a create waits for the hub's authorizer to know the project's new administrator.
const ACCESS_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn handle(call: Call, body: Body) -> Result<Response, ApiError> {
    let term = call.serving.term()?;
    call.until_member_reached().await?;
    let turn = term.validity.run(call.server.limits.writes.acquire(&call.flow, MAX_QUEUE_WAIT));
    let _permit = call.while_connected(turn).await?.ok_or_else(stopped_serving)??;
    let replicated = async {
        let outcome = perform(&call, body).await;
        // A refusal waits too, so that the retry reads what caused it on any replica.
        let end = call.server.hub.view.read().log().end();
        term.standbys.until_applied(end).await;
        outcome
    };
    let unknown = "this replica stopped serving; the write may or may not have been applied";
    let outcome = term.validity.run(replicated).await.unwrap_or_else(|| Err(ApiError::Unavailable(unknown.into())));
    let mut response = outcome.unwrap_or_else(|error| respond::failure(&error));
    call.report.warnings.lock().iter().for_each(|warning| respond::warn(&mut response, warning));
    Ok(response)
}

async fn perform(call: &Call, body: Body) -> Result<Response, ApiError> {
    let report = &*call.report;
    let target = &call.target;
    let collection = target.verb == Verb::DeleteCollection;
    let bytes = read_body(body).await?;
    let encoder = Encoder::negotiate(call, if collection { Payload::List } else { Payload::Object })?;
    let mut write = decode(call, &bytes, report)?;
    let options = match &write {
        Write::Delete(_) => Vec::new(),
        _ => call.params.only(&["dryRun", "fieldManager", "fieldValidation", "force"]),
    };
    let dry_run = match &write {
        Write::Delete(options) => options["dryRun"].as_array().is_some_and(|modes| !modes.is_empty()),
        _ => call.params.get("dryRun").is_some(),
    };
    *report.dry_run.lock() = dry_run;
    let hub = &call.server.hub;
    if let Write::Apply { may_create, .. } = &mut write
        && target.subresource.is_none()
        && matches!(hub.find(target.kind, &target.namespace, &target.name), Err(ApiError::NotFound { .. }))
    {
        call.authorize(Verb::Create).await?;
        *may_create = true;
    }
    let user_agent = call.head.headers.get(USER_AGENT).cloned();
    let caller = Caller { user: call.user.info(), flow: call.flow.clone(), user_agent, options, dry_run };
    let (quotas, kind, subresource) = (&call.server.quotas, target.kind, target.subresource);
    let route = Route {
        hub,
        quotas,
        kind,
        namespace: &target.namespace,
        name: &target.name,
        subresource,
        caller: &caller,
        report,
    };
    let reply = match write {
        Write::Delete(options) if collection => return delete_collection(call, &route, &options, encoder).await,
        write => route.write(write).await?,
    };
    Ok(match &reply.body {
        router::Body::Other(value) => encoder.value(reply.code, value),
        router::Body::Object(object) => {
            if kind == Kind::Project && reply.code == 201 && !caller.dry_run {
                let _ = timeout(ACCESS_TIMEOUT, creator_admitted(call, object)).await;
            }
            encoder.object(reply.code, object)
        }
    })
}

async fn delete_collection(
    call: &Call,
    route: &Route<'_>,
    options: &Value,
    encoder: Encoder,
) -> Result<Response, ApiError> {
    let (mut objects, metadata, visible) = read::select(call).await?;
    // Among projects, those that cannot be written are passed over; a namespace of such objects is refused.
    objects.retain(|object| object.kind != Kind::Project || object.presentation.read_only.is_none());
    route.delete_all(&objects, options).await?;
    objects.retain(|object| visible.matches(object));
    Ok(encoder.list(call, &metadata, objects))
}

/// Returns once the creator's next request would succeed, on the hub and in a filtered list.
async fn creator_admitted(call: &Call, project: &Object) {
    let (server, user, name) = (&call.server, &call.user, project.key.name());
    if project.value()["metadata"]["annotations"][CREATOR] != user.name {
        return;
    }
    let subjects = user.subjects();
    for (kind, namespace, name) in [(Kind::Project, "", name), (Kind::ControlPlane, name, "")] {
        let (question, key) = (Attributes::new(Verb::Delete, kind, namespace, name), Key::new(namespace, name));
        // An open watch may have asked too early, and left a no in the cache from which lists answer.
        let listed =
            async || server.authorizer.rights(user, kind, None).await.is_ok_and(|it| it.visible.contains(&key));
        while !(server.hub.rbac.candidates(&subjects, kind, None).contains(&key)
            && server.authorizer.review(user, &question).await.unwrap_or(false)
            && listed().await)
        {
            sleep(Duration::from_millis(5)).await;
        }
    }
}

fn decode(call: &Call, bytes: &[u8], report: &WriteReport) -> Result<Write, ApiError> {
    let media = accept::ranges(call.header(CONTENT_TYPE)).into_iter().next().map(|it| it.media).unwrap_or_default();
    let checked = |document: Document| check_duplicates(call, document, report);
    let object = || match media.as_str() {
        "" | "application/json" => document::json(bytes),
        "application/yaml" => document::yaml(bytes),
        _ => Err(ApiError::UnsupportedMediaType(OBJECT_TYPES)),
    };
    Ok(match (call.target.verb, media.as_str()) {
        (Verb::Create, _) => Write::Create(checked(object()?)?),
        (Verb::Update, _) => Write::Replace(checked(object()?)?),
        (Verb::Patch, "application/merge-patch+json") => Write::MergePatch(checked(document::json(bytes)?)?),
        (Verb::Patch, "application/apply-patch+yaml") => {
            Write::Apply { config: checked(document::yaml(bytes)?)?, may_create: false }
        }
        (Verb::Patch, "application/json-patch+json") => {
            let patch = serde_json::from_value(document::json(bytes)?.value);
            Write::JsonPatch(
                patch.map_err(|error| ApiError::BadRequest(format!("the body is not a JSON patch: {error}")))?,
            )
        }
        (Verb::Patch, _) => return Err(ApiError::UnsupportedMediaType(PATCH_TYPES)),
        // As in Kubernetes, options in the body leave those in the query unread.
        _ if bytes.is_empty() => Write::Delete(delete_options(&call.params)?),
        _ => {
            let mut options = checked(object()?)?;
            options.as_object_mut().map(|options| options.remove("apiVersion"));
            Write::Delete(options)
        }
    })
}

/// The member sees only the decoded document, so repeated fields are judged here.
fn check_duplicates(call: &Call, document: Document, report: &WriteReport) -> Result<Value, ApiError> {
    if !document.value.is_object() {
        return Err(ApiError::BadRequest("the body is not an object".to_owned()));
    }
    let problems: Vec<_> = document.duplicates.iter().map(|path| format!("duplicate field {path:?}")).collect();
    match call.params.text("fieldValidation") {
        "Strict" if !problems.is_empty() => {
            let (kind, problems) = (call.target.kind.info().kind, problems.join(", "));
            return Err(ApiError::BadRequest(format!(
                "{kind} in version {VERSION:?} cannot be handled as a {kind}: strict decoding error: {problems}"
            )));
        }
        "Ignore" => {}
        _ => problems.into_iter().for_each(|problem| report.warn(problem)),
    }
    Ok(document.value)
}

fn delete_options(params: &Params) -> Result<Value, ApiError> {
    let dry_run: Vec<_> = params.only(&["dryRun"]).into_iter().map(|(_, mode)| mode).collect();
    Ok(to_json(&DeleteOptions {
        dry_run: Some(dry_run),
        propagation_policy: params.get("propagationPolicy").map(str::to_owned),
        grace_period_seconds: params.number("gracePeriodSeconds")?,
        orphan_dependents: params.switch("orphanDependents"),
        ..DeleteOptions::default()
    }))
}
