//! Asks the hub what a user may do, for a policy's `authorizer`.

use std::time::Duration;

use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::{Api, Client};
use tokio::time::timeout;

use super::cel::{Answers, Decision, Question};
use crate::telemetry::chain;

const TIMEOUT: Duration = Duration::from_secs(10);

/// Runs `evaluate` until it has no more questions. Its cost limit bounds how many it has.
pub async fn answering<T>(
    hub: &Client,
    user: &UserInfo,
    evaluate: impl Fn(&Answers) -> Result<T, Question>,
) -> Result<T, String> {
    let mut answers = Answers::new();
    loop {
        // An expression may use up its whole budget, which takes too long for a thread that serves others.
        match tokio::task::block_in_place(|| evaluate(&answers)) {
            Ok(result) => return Ok(result),
            Err(question) => drop(answers.insert(question.clone(), ask(hub, user, &question).await?)),
        }
    }
}

/// Whether `user` may `verb` one object. `namespace` is empty if it has none.
pub async fn may(
    hub: &Client,
    user: &UserInfo,
    verb: &str,
    [group, resource, namespace, name]: [&str; 4],
) -> Result<bool, String> {
    let question = Question::default().with("group", group).with("resource", resource).with("name", name);
    let question = question.with("namespace", namespace);
    Ok(ask(hub, user, &question.with("check", verb)).await?.allowed)
}

async fn ask(hub: &Client, user: &UserInfo, question: &Question) -> Result<Decision, String> {
    let user = question.part("serviceAccount").map_or_else(|| user.clone(), |account| service_account(&account));
    let (verb, path) = (question.part("check"), question.part("path"));
    let resource = ResourceAttributes {
        group: question.part("group"),
        version: Some("*".to_owned()),
        resource: question.part("resource"),
        subresource: question.part("subresource"),
        namespace: question.part("namespace"),
        name: question.part("name"),
        verb: verb.clone(),
        ..ResourceAttributes::default()
    };
    let spec = SubjectAccessReviewSpec {
        user: user.username,
        uid: user.uid,
        groups: user.groups,
        extra: user.extra,
        resource_attributes: path.is_none().then_some(resource),
        non_resource_attributes: path.is_some().then_some(NonResourceAttributes { verb, path }),
    };
    let (api, review) = (Api::all(hub.clone()), SubjectAccessReview { spec, ..SubjectAccessReview::default() });
    let failed = |error: &dyn std::error::Error| {
        tracing::warn!(error = chain(error), "cannot ask the hub what a user may do");
        "cannot ask the hub what the caller may do".to_owned()
    };
    let answer = timeout(TIMEOUT, api.create(&Default::default(), &review)).await.map_err(|error| failed(&error))?;
    let status = answer.map_err(|error| failed(&error))?.status.unwrap_or_default();
    let (reason, error) = (status.reason.unwrap_or_default(), status.evaluation_error.unwrap_or_default());
    Ok(Decision { allowed: status.allowed, reason, error })
}

/// `account` is `namespace:name`.
fn service_account(account: &str) -> UserInfo {
    let namespace = account.split(':').next().unwrap_or_default();
    let groups = vec!["system:serviceaccounts".to_owned(), format!("system:serviceaccounts:{namespace}")];
    UserInfo { username: Some(format!("system:serviceaccount:{account}")), groups: Some(groups), ..UserInfo::default() }
}
