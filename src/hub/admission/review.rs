//! Takes one write through its chain, in Kubernetes' order and with its words.

use std::sync::Arc;

use futures::future::join_all;
use kube::Client;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use super::access::answering;
use super::cel::{self, Evaluation, Globals};
use super::matching::{CONDITIONS_BUDGET, FailurePolicy, all_hold};
use super::params::{self, Params};
use super::policy::{Action, Finding};
use super::request::Request;
use super::rules::{BoundPolicy, Chain};
use super::webhook::{Response, Webhook};
use crate::api::error::ApiError;
use crate::telemetry::chain;

/// Takes a warning for the caller.
pub type Warn<'a> = &'a (dyn Fn(String) + Sync);

pub struct Review<'a> {
    pub(super) hub: &'a Client,
    pub(super) params: &'a Params,
    pub(super) chain: Chain,
    pub(super) request: Request,
    pub(super) namespace: Option<Arc<ObjectMeta>>,
}

impl Review<'_> {
    pub fn mutates(&self) -> bool {
        !self.chain.mutating.is_empty()
    }

    pub fn validates(&self) -> bool {
        self.chain.validates()
    }

    /// Calls the mutating webhooks one by one. `object` is null for a delete.
    pub async fn mutate(&self, mut object: Value, warn: Warn<'_>) -> Result<Value, ApiError> {
        // Those that want another call if the object changes, and those for which it has.
        let (mut called, mut due) = (Vec::new(), Vec::new());
        for is_first_round in [true, false] {
            for (place, webhook) in self.chain.mutating.iter().enumerate() {
                if !is_first_round && !due.contains(&place) {
                    continue;
                }
                let Some(response) = self.ask(webhook, &object, warn).await? else { continue };
                if let Some(patched) = patched(webhook, &object, response)?.filter(|patched| *patched != object) {
                    object = patched;
                    due.append(&mut called);
                }
                called.extend(webhook.wants_reinvocation().then_some(place));
            }
        }
        Ok(object)
    }

    /// Asks the policies, and then all validating webhooks at once.
    pub async fn validate(&self, object: &Value, warn: Warn<'_>) -> Result<(), ApiError> {
        if let Some(why) = &self.chain.unreadable {
            return Err(ApiError::Internal(why.clone()));
        }
        let applies = |it: &&BoundPolicy| {
            [&it.policy.match_constraints, &it.binding.match_resources]
                .iter()
                .all(|it| it.matches_object(&self.request, object))
        };
        let policies: Vec<_> = self.chain.policies.iter().filter(applies).collect();
        if !policies.is_empty() {
            let globals = self.request.globals(object, self.namespace.as_deref());
            let verdicts = join_all(policies.into_iter().map(|policy| self.enforce(policy, &globals, object, warn)));
            verdicts.await.into_iter().collect::<Result<(), _>>()?;
        }
        let answers = join_all(self.chain.validating.iter().map(|webhook| self.ask(webhook, object, warn))).await;
        answers.into_iter().try_for_each(|answer| answer.map(drop))
    }

    /// `None` if the webhook does not apply, or its failure is ignored.
    async fn ask(&self, webhook: &Webhook, object: &Value, warn: Warn<'_>) -> Result<Option<Response>, ApiError> {
        let Webhook { name, matcher, match_conditions, .. } = webhook;
        if !matcher.matches_object(&self.request, object) {
            return Ok(None);
        }
        let fails_open = webhook.failure_policy == FailurePolicy::Ignore;
        if !match_conditions.is_empty() {
            let globals = self.request.globals(object, None);
            let hold = |answers: &_| all_hold(Evaluation::new(&globals, answers, CONDITIONS_BUDGET), match_conditions);
            match answering(self.hub, &self.request.user, hold).await.map_err(ApiError::Unavailable)? {
                Ok(true) => {}
                Err(why) if !fails_open => return Err(self.forbidden(object, why)),
                _ => return Ok(None),
            }
        }
        let mut response = match webhook.call(&self.request, object).await {
            Ok(response) => response,
            Err(error) => {
                tracing::warn!(webhook = name, fails_open, error = chain(&*error), "cannot call an admission webhook");
                let why = format!("failed calling webhook {name:?}: failed to call webhook: {}", chain(&*error));
                return if fails_open { Ok(None) } else { Err(internal(why)) };
            }
        };
        response.warnings.take().into_iter().flatten().for_each(warn);
        if response.allowed { Ok(Some(response)) } else { Err(ApiError::Relayed(response.refusal(name))) }
    }

    async fn enforce(
        &self,
        bound: &BoundPolicy,
        globals: &Globals,
        object: &Value,
        warn: Warn<'_>,
    ) -> Result<(), ApiError> {
        let (policy, binding) = (&bound.binding.policy_name, &bound.binding_name);
        let who = format!("ValidatingAdmissionPolicy '{policy}' with binding '{binding}'");
        let (mut verdict, user) = (Ok(()), self.request.user.username.as_deref());
        let deny = |why: &str, reason| Err(self.denial(object, format!("{who} denied request: {why}"), reason));
        for finding in self.findings(bound, globals).await? {
            match finding {
                Finding::Broken(why) => verdict = verdict.and_then(|()| deny(&why, None)),
                Finding::Annotation { key, value } => tracing::info!(policy, binding, user, key, value, "policy audit"),
                Finding::Failed { message: why, reason } => {
                    for action in &bound.binding.validation_actions {
                        match action {
                            Action::Warn => warn(format!("Validation failed for {who}: {why}")),
                            Action::Audit => {
                                let (namespace, name) = (&self.request.namespace, self.request.name_of(object));
                                tracing::info!(policy, binding, user, namespace, name, failure = why, "policy audit");
                            }
                            _ => verdict = verdict.and_then(|()| deny(&why, reason.clone())),
                        }
                    }
                }
            }
        }
        verdict
    }

    async fn findings(&self, bound: &BoundPolicy, globals: &Globals) -> Result<Vec<Finding>, ApiError> {
        let BoundPolicy { policy, binding, .. } = bound;
        let params = match policy.param_kind.as_ref().zip(binding.param_ref.as_ref()) {
            Some((kind, reference)) => self.params.read(kind, reference, &self.request.namespace).await,
            None => Ok(vec![cel::Value::Null]),
        };
        let params = match params {
            Ok(params) => params,
            // Not the policy's fault, so its failurePolicy must not let the write through.
            Err(error @ params::Error::Unavailable) => return Err(ApiError::Unavailable(error.to_string())),
            Err(error) if policy.failure_policy == FailurePolicy::Ignore => {
                tracing::warn!(policy = binding.policy_name, error = chain(&error), "ignoring an admission policy");
                Vec::new()
            }
            Err(error) => return Ok(vec![Finding::Broken(format!("failed to configure binding: {error}"))]),
        };
        let mut findings = Vec::new();
        for param in &params {
            let judge = |answers: &_| policy.judge(globals, param, answers);
            findings.extend(answering(self.hub, &self.request.user, judge).await.map_err(ApiError::Unavailable)?);
        }
        Ok(findings)
    }

    fn forbidden(&self, object: &Value, why: String) -> ApiError {
        ApiError::forbidden(self.request.kind, self.request.name_of(object), why)
    }

    fn denial(&self, object: &Value, why: String, reason: Option<String>) -> ApiError {
        let mut status = self.forbidden(object, why.clone()).status();
        let reason = reason.unwrap_or_else(|| "Invalid".to_owned());
        let codes = [("Unauthorized", 401), ("Forbidden", 403), ("RequestEntityTooLarge", 413)];
        let code = codes.into_iter().find(|(name, _)| *name == reason).map_or(422, |(_, code)| code);
        json_patch::merge(
            &mut status,
            &json!({"code": code, "reason": reason, "details": {"causes": [{"message": why}]}}),
        );
        ApiError::Relayed(status)
    }
}

fn patched(webhook: &Webhook, object: &Value, response: Response) -> Result<Option<Value>, ApiError> {
    let Some(bytes) = response.patch.filter(|bytes| !bytes.0.is_empty()) else { return Ok(None) };
    let unusable =
        |why: String| internal(format!("admission webhook {:?} gave a patch that fails: {why}", webhook.name));
    let patch: Option<json_patch::Patch> =
        serde_json::from_slice(&bytes.0).map_err(|error| unusable(error.to_string()))?;
    let apply = |patch| crate::hub::json_patch::patched(object.clone(), &patch);
    patch.filter(|patch| !patch.is_empty()).map(apply).transpose().map_err(|error| unusable(error.to_string()))
}

fn internal(why: String) -> ApiError {
    let mut status = ApiError::Internal(why.clone()).status();
    status["details"] = json!({"causes": [{"message": why}]});
    ApiError::Relayed(status)
}
