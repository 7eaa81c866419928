//! Projects that a hub Namespace asks for.
//!
//! The server makes a placeholder, so that the folder's other objects have a home. The Project in that folder then
//! completes it.

use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use serde_json::{Value, json};

use super::update::Edit;
use super::{Caller, Quotas, Reply, Route, WriteReport, hub_failure, inbound};
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::api::label_query::LabelQuery;
use crate::api::names::{FLEET_API_VERSION, FLEET_GROUP, SERVER_ACCOUNT, SYSTEM_NAMESPACE};
use crate::api::namespace_request::{FIELD_MANAGER, MEMBER, MEMBER_SELECTOR, NamespaceRequest, POLICY, is_placeholder};
use crate::api::reason::Reason;
use crate::fairness::Party;
use crate::hub::admission::may;
use crate::hub::members::Source;
use crate::hub::placement::Constraints;
use crate::hub::state::Hub;
use crate::reconcile::{Key, Next};
use crate::view::{Object, Outcome};

const WORKERS: usize = 8;
const RETRY: Duration = Duration::from_secs(10);

fn server_user() -> String {
    format!("system:serviceaccount:{SYSTEM_NAMESPACE}:{SERVER_ACCOUNT}")
}

impl Caller {
    pub(super) fn is_server(&self) -> bool {
        self.name() == server_user()
    }
}

impl Hub {
    /// What the Namespace `name` asks for, until it has its project.
    pub(super) fn open_request(&self, name: &str) -> Option<NamespaceRequest> {
        let namespace = self.namespaces.get(name).filter(|namespace| namespace.deletion_timestamp.is_none())?;
        let request = NamespaceRequest::of(&namespace)?;
        let claim = self.view.read().names().claim(name).cloned();
        let is_open = match claim {
            Some(claim) => claim.project_uid.is_none(),
            // Only the policy vouches for who set the label, and when.
            None => namespace.creation_timestamp.as_ref()?.0 >= self.admission.bound_since(POLICY)?,
        };
        is_open.then_some(request)
    }

    pub(in crate::hub) async fn fulfil_requests(&self) {
        let queue = self.requests.open("project-requests");
        self.namespaces.names().iter().for_each(|name| self.requests.push(name));
        let fulfil = async |key: Key| {
            let Some(request) = self.open_request(&key.name) else { return Ok(Next::OnChange) };
            let Err(error) = self.fulfil(&key.name).await else { return Ok(Next::OnChange) };
            let mut namespace = Namespace::default();
            (namespace.metadata.name, namespace.metadata.uid) = (Some(key.name), Some(request.uid));
            self.events.warning(&namespace, Reason::ProjectRefused, &error.to_string()).await;
            Ok::<_, Infallible>(Next::After(RETRY))
        };
        queue.run(WORKERS, &fulfil).await;
    }

    async fn fulfil(&self, name: &str) -> Result<(), ApiError> {
        let caller = &Caller {
            user: UserInfo { username: Some(server_user()), groups: Some(Vec::new()), ..UserInfo::default() },
            flow: [Party::User(server_user())].into(),
            user_agent: None,
            options: vec![("fieldManager".to_owned(), FIELD_MANAGER.to_owned())],
            dry_run: false,
        };
        // One small object is within any project's quota.
        let (quotas, report) = (&Quotas::new(Default::default()), &WriteReport::default());
        let route =
            Route { hub: self, quotas, kind: Kind::Project, namespace: "", name, subresource: None, caller, report };
        let project = json!({"apiVersion": FLEET_API_VERSION, "kind": "Project", "metadata": {"name": name}});
        match Box::pin(route.create_project(project, false)).await {
            Err(ApiError::AlreadyExists { .. }) => Ok(()),
            created => created.map(drop),
        }
    }
}

impl Route<'_> {
    /// Whether the hub has a Namespace that asks for this project. It may be a moment old.
    pub(super) async fn is_requested(&self, project: &str) -> bool {
        if self.hub.view.read().names().hub_name(project).is_none() {
            let found = Api::<Namespace>::all(self.hub.client.clone()).get_opt(project).await;
            if found.ok().flatten().is_some_and(|namespace| NamespaceRequest::of(&namespace.metadata).is_some()) {
                self.catch_up(|fleet| fleet.names().hub_name(project).is_some()).await;
            }
        }
        self.hub.open_request(project).is_some()
    }

    /// Makes the project that the object's namespace asks for, if there is one.
    pub(super) async fn provide_project(&self) -> Result<(), ApiError> {
        if self.is_requested(self.namespace).await { self.hub.fulfil(self.namespace).await } else { Ok(()) }
    }

    /// Anyone who may create projects could otherwise make someone else's Namespace, and its Secrets, their own.
    pub(super) async fn may_complete(&self) -> Result<bool, ApiError> {
        let may_patch = async |object| {
            may(&self.hub.client, &self.caller.user, "patch", object).await.map_err(ApiError::Unavailable)
        };
        Ok(self.caller.is_server()
            || may_patch([FLEET_GROUP, "projects", "", self.name]).await?
            || may_patch(["", "namespaces", "", self.name]).await?)
    }

    /// `None` unless the project of this name is a placeholder that the caller may complete.
    pub(super) async fn complete(&self, project: &Value) -> Result<Option<Reply>, ApiError> {
        if !self.hub.find(self.kind, "", self.name).is_ok_and(|found| is_placeholder(&found.value()))
            || !self.may_complete().await?
        {
            return Ok(None);
        }
        let mut patch = project.clone();
        if let Some(metadata) = inbound::metadata(&mut patch) {
            metadata.retain(|field, _| {
                ["name", "labels", "annotations", "finalizers", "ownerReferences"].contains(&&**field)
            });
        }
        Ok(Some(Reply { code: 201, ..Box::pin(self.update(&Edit::Complete(patch))).await? }))
    }

    /// A placeholder has its member already, and may have contents there.
    pub(super) fn check_placement(&self, placeholder: &Object, document: &Value) -> Result<(), ApiError> {
        let (Constraints { member, selector, .. }, placed) = (Constraints::of(document), placeholder.member());
        let matches = |source: &Source| source.cluster.name() == placed && selector.matches(source.cluster.labels());
        let (field, annotation) = match member {
            Some(member) if member != placed => ("spec.member", MEMBER),
            None if !self.hub.members.all().iter().any(matches) => ("spec.memberSelector", MEMBER_SELECTOR),
            _ => return Ok(()),
        };
        let why = format!(
            "its Namespace has placed the project on {placed}; to choose, create that with the annotation {annotation}"
        );
        Err(ApiError::invalid(self.kind, self.name, field, why))
    }

    /// Keeps the members that the Namespace's annotations allow.
    pub(super) fn narrow(
        &self,
        request: &NamespaceRequest,
        wanted: &Constraints,
        sources: &mut Vec<Source>,
    ) -> Result<(), ApiError> {
        let refuse = |why: String| ApiError::invalid(self.kind, self.name, "spec.member", why);
        let selector = LabelQuery::try_from(request.member_selector.clone());
        let selector =
            selector.map_err(|error| refuse(format!("its Namespace's annotation {MEMBER_SELECTOR}: {error}")))?;
        let had_members = !sources.is_empty();
        sources.retain(|source| {
            let is_named = |name: &Option<String>| name.as_ref().is_none_or(|name| name == source.cluster.name());
            is_named(&request.member) && is_named(&wanted.member) && selector.matches(source.cluster.labels())
        });
        if had_members && sources.is_empty() {
            return Err(refuse(format!(
                "no member fits both the project and its Namespace's annotations {MEMBER} and {MEMBER_SELECTOR}"
            )));
        }
        Ok(())
    }

    /// On a rebuilt hub, a member may have the project that the Namespace asks for. Returns whether that got the name.
    pub(super) async fn claim_for_existing(&self, request: &NamespaceRequest) -> Result<bool, ApiError> {
        let contenders = self.hub.view.read().names().contenders(self.name).to_vec();
        let eligible = contenders
            .iter()
            .filter(|project| project.is_owner() && !matches!(project.outcome, Some(Outcome::Lost { .. })));
        let Some(project) = eligible.min_by_key(|project| !project.has_won()) else { return Ok(false) };
        let (member, version) = (self.hub.members.link(&project.member_uid)?, Some(request.version.clone()));
        let claimed = self.hub.write_claim(self.name, version, &member, Some(&project.project_uid)).await;
        claimed.map(|()| true).map_err(|error| hub_failure("claim the name", &error))
    }
}
