//! Creating: contents go to their project's member, and a project first claims its name.

use std::time::Duration;

use serde_json::Value;
use tokio::time::timeout;

use super::verb::{APPLY, POST, Verb};
use super::{Reply, Route, has_foreign_namespace, inbound, own_plane};
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::hub::admission::{Operation, Review};
use crate::hub::members::Link;
use crate::view::Key;

/// How long a create waits for a new project's namespace on the member.
const NAMESPACE_TIMEOUT: Duration = Duration::from_secs(20);
const GENERATE_ATTEMPTS: usize = 8;

/// A new object in the member's terms, after the hub's mutating webhooks.
struct New<'a> {
    object: Value,
    review: Option<Review<'a>>,
    /// What those webhooks added to an apply configuration.
    added: Vec<Vec<String>>,
}

fn field(object: &Value, name: &str) -> String {
    object["metadata"][name].as_str().unwrap_or_default().to_owned()
}

impl<'a> Route<'a> {
    pub(super) async fn create(&self, object: Value, by_apply: bool) -> Result<Reply, ApiError> {
        self.check_names(&object)?;
        let name = field(&object, "name");
        *self.report.name.lock() = Some(name.clone());
        let route = Route { name: &name, ..self.clone() };
        if self.kind != Kind::Project {
            return route.create_content(object, by_apply).await;
        } else if by_apply {
            return route.create_project(object, by_apply).await;
        } else if let Some(completed) = route.complete(&object).await? {
            return Ok(completed);
        }
        match route.create_project(object.clone(), by_apply).await {
            // The placeholder may have been made meanwhile.
            Err(exists @ ApiError::AlreadyExists { .. }) => route.complete(&object).await?.ok_or(exists),
            outcome => outcome,
        }
    }

    async fn new_object(&self, mut object: Value, by_apply: bool) -> Result<New<'a>, ApiError> {
        let (review, mut added) = (self.review(Operation::Create, None, &Value::Null), Vec::new());
        if let Some(review) = review.as_ref().filter(|review| review.mutates()) {
            let mut changes = self.mutate(review, object.clone()).await?;
            // A placeholder is known by its bare spec. The write that completes it gets these changes.
            changes.0.retain(|section, _| section != "spec" || !self.caller.is_server());
            added.extend(changes.beyond(&object, false).into_iter().filter(|_| by_apply));
            changes.apply_to(&mut object);
            // Only an apply has a name in its URL.
            Route { name: if by_apply { self.name } else { "" }, ..self.clone() }.check_names(&object)?;
        }
        inbound::translate(self.kind, self.name, &mut object)?;
        Ok(New { object, review: review.filter(Review::validates), added })
    }

    async fn create_content(&self, object: Value, by_apply: bool) -> Result<Reply, ApiError> {
        let mut _name = None;
        if self.hub.admission.concerns(self.kind) {
            // Rules select by the labels of the namespace, so the server must have seen it.
            self.home().await?;
            // An apply would otherwise change an object that has come meanwhile, with no rule for updates asked.
            if !self.name.is_empty() {
                _name = Some(self.hub.locks.lock(&format!("{:?}/{}/{}", self.kind, self.namespace, self.name)).await);
            }
            if by_apply && self.hub.find(self.kind, self.namespace, self.name).is_ok() {
                return Err(ApiError::AlreadyExists { kind: self.kind, name: self.name.to_owned() });
            }
        }
        let New { mut object, review, added } = self.new_object(object, by_apply).await?;
        let (member, verb) = (self.home().await?, if by_apply { &APPLY } else { &POST });
        self.check_not_frozen()?;
        self.admit(&member, &Value::Null, &object).await?;
        if let Some(review) = &review {
            let result = self.preview(&member, verb, &object, None).await?;
            self.validate(review, &result).await?;
            // The member would generate another name than the one that was judged.
            inbound::metadata(&mut object)
                .into_iter()
                .for_each(|it| inbound::fill(it, "name", &field(&result, "name")));
        }
        let hold = self.hub.resource_quotas.admit(self.kind, self.namespace, self.name).await?;
        let reply = self.send_new(&member, verb, &object).await?;
        self.hub.resource_quotas.settle(self.namespace, hold).await;
        Ok(self.disown(&added, reply).await)
    }

    pub(super) async fn create_project(&self, mut project: Value, by_apply: bool) -> Result<Reply, ApiError> {
        own_plane::drop_forged_metadata(&mut project, &Value::Null);
        let New { object: mut project, review, added } = self.new_object(project, by_apply).await?;
        let (name, prefix) = (field(&project, "name"), field(&project, "generateName"));
        let (generates, verb) = (name.is_empty() && !prefix.is_empty(), if by_apply { &APPLY } else { &POST });
        let mut attempts = 1;
        loop {
            let name = if generates { generate_name(&prefix) } else { name.clone() };
            if generates && let Some(metadata) = inbound::metadata(&mut project) {
                metadata.insert("name".to_owned(), name.as_str().into());
            }
            let route = Route { name: &name, ..self.clone() };
            match Box::pin(route.claim_and_send(verb, project.clone(), review.as_ref())).await {
                Err(ApiError::AlreadyExists { .. }) if generates && attempts < GENERATE_ATTEMPTS => attempts += 1,
                outcome => {
                    let (reply, for_own_plane) = outcome?;
                    let for_own_plane = for_own_plane.beyond(&project, false).into_iter().filter(|_| by_apply);
                    return Ok(route.disown(&Vec::from_iter(for_own_plane.chain(added)), reply).await);
                }
            }
        }
    }

    pub(super) async fn send_new(&self, member: &Link, verb: &Verb, object: &Value) -> Result<Reply, ApiError> {
        let answer = self.send(member, verb, object, false).await;
        if answer.as_ref().is_err_and(|error| error.reason() == "AlreadyExists") {
            self.catch_up(|fleet| fleet.store().get(self.kind, &Key::new(self.namespace, self.name)).is_some()).await;
        }
        let reply = self.reply(member, answer?, None).await?;
        if let super::Body::Object(made) = &reply.body {
            *self.report.name.lock() = Some(made.key.name().to_owned());
        }
        Ok(reply)
    }

    /// The member of the project to create in, once the project's namespace is there.
    async fn home(&self) -> Result<Link, ApiError> {
        let namespace = self.namespace;
        if self.hub.find(Kind::Project, "", namespace).is_err() {
            Box::pin(self.provide_project()).await?;
        }
        let wait = async {
            let mut changed = self.hub.view.subscribe(Kind::Project);
            loop {
                let project = Route { kind: Kind::Project, namespace: "", name: namespace, ..self.clone() };
                let (project, member) = project.current().map_err(|error| match error {
                    ApiError::NotFound { .. } => ApiError::NoSuchProject(namespace.to_owned()),
                    other => other,
                })?;
                let project = project.value();
                // A Namespace that is going has lost its quotas.
                let is_going = self.hub.view.read().names().claim(namespace).is_some_and(|claim| claim.terminating);
                if is_going || !project["metadata"]["deletionTimestamp"].is_null() {
                    let (name, namespace) = (self.name.to_owned(), namespace.to_owned());
                    return Err(ApiError::ProjectTerminating { kind: self.kind, name, namespace });
                } else if has_foreign_namespace(&project) {
                    let why =
                        format!("the namespace {namespace} on member {} does not belong to the project", member.name);
                    return Err(ApiError::forbidden(self.kind, self.name, why));
                } else if project["status"]["namespace"] == namespace {
                    return Ok(member);
                }
                let _ = changed.changed().await;
            }
        };
        let late = |_| {
            ApiError::Unavailable(format!("project {namespace} has no namespace yet; is its member's manager running?"))
        };
        timeout(NAMESPACE_TIMEOUT, wait).await.map_err(late)?
    }
}

/// As Kubernetes does it: five characters that cannot spell a word, within 63 in all.
fn generate_name(prefix: &str) -> String {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let suffix = (0..5).map(|_| char::from(ALPHABET[rand::random_range(0..ALPHABET.len())]));
    prefix.chars().take(58).chain(suffix).collect()
}
