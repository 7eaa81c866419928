//! A question to the hub's authorizer.

use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};

use crate::api::error::ApiError;
use crate::api::kinds::{Kind, Subresource};
use crate::api::level::{Level, USE};
use crate::api::names::{FLEET_GROUP, VERSION};
use crate::server::request::{Target, Verb};
use crate::server::user::User;
use crate::view::Key;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Attributes {
    verb: &'static str,
    /// None for a path that is not a resource, which `name` then holds.
    kind: Option<Kind>,
    subresource: &'static str,
    namespace: String,
    pub name: String,
}

impl Attributes {
    pub fn new(verb: Verb, kind: Kind, namespace: &str, name: &str) -> Self {
        Self {
            verb: verb.name(),
            kind: Some(kind),
            subresource: "",
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    pub fn of(target: &Target, verb: Verb) -> Self {
        let subresource = target.subresource.map_or("", Subresource::name);
        Self { subresource, ..Self::new(verb, target.kind, &target.namespace, &target.name) }
    }

    /// The right to `level` in a control plane. The lowest needs none.
    pub fn level(level: Level, plane: &Key) -> Option<Self> {
        let of_plane = Self::new(Verb::Get, Kind::ControlPlane, plane.namespace(), plane.name());
        (level != Level::User).then_some(Self { verb: USE, subresource: level.name(), ..of_plane })
    }

    pub fn path(path: &str) -> Self {
        Self { verb: "get", kind: None, subresource: "", namespace: String::new(), name: path.to_owned() }
    }

    /// The project that the question is about, or the empty string.
    pub(super) fn project(&self) -> &str {
        if self.kind == Some(Kind::Project) { &self.name } else { &self.namespace }
    }

    pub(super) fn for_any_object(&self) -> Option<Self> {
        self.kind.map(|_| Self { namespace: String::new(), name: String::new(), ..*self })
    }

    pub(super) fn review(&self, user: &User) -> SubjectAccessReview {
        let some = |text: &str| Some(text.to_owned());
        let resource = |kind: Kind| ResourceAttributes {
            verb: some(self.verb),
            group: some(FLEET_GROUP),
            version: some(VERSION),
            resource: some(kind.info().plural),
            subresource: some(self.subresource),
            namespace: some(&self.namespace),
            name: some(&self.name),
            ..ResourceAttributes::default()
        };
        let path = || NonResourceAttributes { verb: some(self.verb), path: some(&self.name) };
        let spec = SubjectAccessReviewSpec {
            user: some(&user.name),
            uid: some(&user.uid),
            groups: Some(user.groups.clone()),
            extra: Some(user.extra.clone()),
            resource_attributes: self.kind.map(resource),
            non_resource_attributes: self.kind.is_none().then(path),
        };
        SubjectAccessReview { spec, ..SubjectAccessReview::default() }
    }

    /// In the hub's own words.
    pub(super) fn refusal(&self, user: &User) -> ApiError {
        let cannot = format!("User {:?} cannot {}", user.name, self.verb);
        let Some(kind) = self.kind else {
            return ApiError::Forbidden {
                kind: None,
                name: String::new(),
                why: format!("{cannot} path {:?}", self.name),
            };
        };
        let resource = format!("{}/{}", kind.info().plural, self.subresource);
        let scope = match self.namespace.as_str() {
            "" => "at the cluster scope".to_owned(),
            namespace => format!("in the namespace {namespace:?}"),
        };
        let why =
            format!("{cannot} resource {:?} in API group {FLEET_GROUP:?} {scope}", resource.trim_end_matches('/'));
        ApiError::forbidden(kind, &self.name, why)
    }
}
