//! Routes each write to the member that holds the object, and returns once the view shows it.

mod admission;
mod admit;
mod claim;
mod create;
mod delete;
mod exchange;
mod finalizers;
mod inbound;
mod moves;
mod mutation;
mod outbound;
mod own_plane;
mod preflight;
mod protected;
mod quota;
mod requests;
mod update;
mod verb;

use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use k8s_openapi::api::authentication::v1::UserInfo;
use parking_lot::Mutex;
use serde_json::Value;

pub use self::outbound::scale_of;
pub use self::quota::{QuotaSettings, Quotas};
use self::update::Edit;
use super::members::{Home, Link};
use super::state::Hub;
use crate::api::error::ApiError;
use crate::api::kinds::{Kind, Subresource};
use crate::api::reason::Reason;
use crate::fairness::Flow;
use crate::view::query::{Query, Visible};
use crate::view::{Key, Object, columns};

/// How long a write waits for its turn at a limit before it gets 429.
pub const MAX_QUEUE_WAIT: Duration = Duration::from_secs(10);

pub enum Write {
    Create(Value),
    Replace(Value),
    MergePatch(Value),
    JsonPatch(::json_patch::Patch),
    /// `may_create` says that the caller was also authorized to create the object.
    Apply {
        config: Value,
        may_create: bool,
    },
    /// Holds the DeleteOptions.
    Delete(Value),
}

/// Where a write goes, and on whose behalf.
#[derive(Clone)]
pub struct Route<'a> {
    pub hub: &'a Hub,
    pub quotas: &'a Quotas,
    pub kind: Kind,
    /// Empty for a kind without namespaces.
    pub namespace: &'a str,
    /// Empty for a create.
    pub name: &'a str,
    pub subresource: Option<Subresource>,
    pub caller: &'a Caller,
    pub report: &'a WriteReport,
}

#[derive(Clone)]
pub struct Caller {
    pub user: UserInfo,
    pub flow: Flow,
    /// The member derives the default field manager from it.
    pub user_agent: Option<HeaderValue>,
    /// The query parameters that the member gets as they are.
    pub options: Vec<(String, String)>,
    pub dry_run: bool,
}

impl Caller {
    fn name(&self) -> &str {
        self.user.username.as_deref().unwrap_or_default()
    }

    fn option(&self, name: &str) -> Option<&str> {
        self.options.iter().find(|(option, _)| option == name).map(|(_, value)| value.as_str())
    }

    fn with_options<const N: usize>(&self, options: [(&str, &str); N]) -> Self {
        Self { options: options.map(|(name, value)| (name.to_owned(), value.to_owned())).into(), ..self.clone() }
    }
}

/// What a write leaves to report, whether or not it succeeds.
#[derive(Default)]
pub struct WriteReport {
    pub member: Mutex<Option<Arc<str>>>,
    /// The name of what a create made or tried to make.
    pub name: Mutex<Option<String>>,
    pub dry_run: Mutex<bool>,
    pub warnings: Mutex<Vec<String>>,
}

const MAX_WARNINGS: usize = 64;

impl WriteReport {
    pub fn warn(&self, text: String) {
        let mut warnings = self.warnings.lock();
        if warnings.len() < MAX_WARNINGS && !warnings.contains(&text) {
            warnings.push(text);
        }
    }
}

pub struct Reply {
    pub code: u16,
    pub body: Body,
}

pub enum Body {
    Object(Object),
    /// A Status or a Scale.
    Other(Value),
}

impl Hub {
    /// The object as the view has it. Where its member is not synced, absence is not known: 503.
    pub fn find(&self, kind: Kind, namespace: &str, name: &str) -> Result<Arc<Object>, ApiError> {
        let (fleet, key) = (self.view.read(), Key::new(namespace, name));
        if let Some(object) = fleet.store().get(kind, &key) {
            return Ok(object.clone());
        }
        let scope = Query::everything(kind, Some(key.project()).filter(|_| kind.info().namespaced));
        let visible = Arc::new(Visible { keys: [key.clone()].into(), ..Visible::default() });
        match (Query { visible, ..scope }).gaps(&fleet).iter().find(|gap| gap.freshness.is_unsynced()) {
            Some(gap) => Err(unsynced(&gap.member)),
            None => Err(ApiError::not_found(kind, name)),
        }
    }

    /// The member that takes requests about `object`. It must be ready, and the object its project's own.
    pub fn member_for(&self, object: &Object) -> Result<Link, ApiError> {
        self.home_of(object)?.link
    }

    /// The same member, even while it is down.
    pub fn home_of(&self, object: &Object) -> Result<Home, ApiError> {
        let refuse = |why: &str| ApiError::forbidden(object.kind, object.key.name(), format!("it is read-only: {why}"));
        if let Some(why) = &object.presentation.read_only {
            return Err(refuse(why));
        }
        if object.kind.info().namespaced
            && let Ok(project) = self.find(Kind::Project, "", object.key.project())
            && has_foreign_namespace(&project.value())
        {
            return Err(refuse("its namespace on the member does not belong to the project"));
        }
        let holder = self.view.read().names().holder(object.key.project()).cloned();
        self.members.home(&holder.ok_or_else(|| ApiError::not_found(object.kind, object.key.name()))?)
    }
}

pub fn unsynced(member: &str) -> ApiError {
    ApiError::Unavailable(format!("member {member} has not been read in full since this server started"))
}

fn hub_failure(action: &str, error: &dyn std::error::Error) -> ApiError {
    ApiError::Unavailable(format!("cannot {action} on the hub: {}", crate::telemetry::chain(error)))
}

fn has_foreign_namespace(project: &Value) -> bool {
    columns::find(project, r#".status.conditions[?(@.type=="Ready")].reason"#).and_then(Value::as_str).map(Reason::from)
        == Some(Reason::NamespaceTaken)
}

impl Route<'_> {
    pub async fn write(&self, write: Write) -> Result<Reply, ApiError> {
        if self.kind == Kind::BootstrapConfig && !self.caller.dry_run && !matches!(write, Write::Delete(_)) {
            Box::pin(self.hub.refresh_copies(&crate::reconcile::Key::cluster(self.namespace))).await;
        }
        let edit = match write {
            Write::Create(object) => return Box::pin(self.create(object, false)).await,
            Write::Delete(options) => return Box::pin(self.delete(options)).await,
            Write::Replace(object) => self.check_names(&object).map(|()| Edit::Replace(object))?,
            Write::MergePatch(patch) => Edit::Merge(patch),
            Write::JsonPatch(patch) => Edit::Json(patch),
            Write::Apply { config, may_create } => {
                if may_create && matches!(self.current(), Err(ApiError::NotFound { .. })) {
                    match Box::pin(self.create(config.clone(), true)).await {
                        // Someone else's create came first.
                        Err(ApiError::AlreadyExists { .. }) => {}
                        created => return created,
                    }
                }
                Edit::Apply(config)
            }
        };
        Box::pin(self.update(&edit)).await
    }

    /// The object to change, and its member.
    fn current(&self) -> Result<(Arc<Object>, Link), ApiError> {
        let object = self.hub.find(self.kind, self.namespace, self.name).map_err(|absent| {
            // An unreachable member may have the object by now.
            let project = if self.kind.info().namespaced { self.namespace } else { self.name };
            let fleet = self.hub.view.read();
            let gap = fleet.names().holder(project).and_then(|holder| fleet.gap(holder));
            drop(fleet);
            gap.and_then(|gap| self.hub.members.link(&gap.member_uid).err()).unwrap_or(absent)
        })?;
        *self.report.member.lock() = Some(object.presentation.member.clone());
        let member = self.hub.member_for(&object)?;
        Ok((object, member))
    }
}
