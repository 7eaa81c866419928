//! What a request's method, path and query ask for.

use http::Method;
use percent_encoding::percent_decode_str;

use crate::api::error::ApiError;
use crate::api::kinds::{Kind, Subresource};
use crate::api::names::{FLEET_GROUP, VERSION};

/// Longer than any object's name. Names from URLs become keys of caches.
pub const MAX_NAME: usize = 512;

/// A request about fleet objects.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub kind: Kind,
    pub verb: Verb,
    /// Empty for a kind without namespaces, and across all namespaces.
    pub namespace: String,
    /// Empty for a collection.
    pub name: String,
    pub subresource: Option<Subresource>,
    /// What follows `proxy`: decoded, not normalised, and empty or starting with a slash.
    pub rest: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
}

impl Verb {
    pub fn name(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Delete => "delete",
            Self::DeleteCollection => "deletecollection",
        }
    }

    pub fn reads(self) -> bool {
        matches!(self, Self::Get | Self::List | Self::Watch)
    }

    /// The verbs that a resource or subresource takes, in discovery's order.
    pub fn offered(kind: Kind, subresource: Option<Subresource>) -> &'static [Verb] {
        use Verb::*;
        match subresource {
            None if kind.info().backing.is_none() => &[Get, List, Watch],
            // The manager makes them, from what the backup target holds.
            None if kind == Kind::Backup => &[Delete, DeleteCollection, Get, List, Watch],
            None => &[Create, Delete, DeleteCollection, Get, List, Patch, Update, Watch],
            Some(Subresource::Status | Subresource::Scale) => &[Get, Patch, Update],
            Some(Subresource::Kubeconfig) => &[Create],
            Some(Subresource::Proxy) => &[Create, Delete, Get, Patch, Update],
            Some(Subresource::Log) => &[Get],
        }
    }
}

pub fn method_not_allowed() -> ApiError {
    ApiError::MethodNotAllowed("the server does not allow this method on the requested resource".to_owned())
}

impl Target {
    /// None for a path that is not about fleet objects. Like the hub, it decodes the path before splitting it.
    pub fn parse(method: &Method, path: &str, params: &Params) -> Option<Result<Self, ApiError>> {
        let path = percent_decode_str(path).decode_utf8_lossy();
        let path =
            ["/apis/", FLEET_GROUP, "/", VERSION, "/"].iter().try_fold(&*path, |rest, part| rest.strip_prefix(part))?;
        (!path.is_empty()).then(|| Self::resolve(method, path, params))
    }

    fn resolve(method: &Method, path: &str, params: &Params) -> Result<Self, ApiError> {
        let (watch_path, path) = path.strip_prefix("watch/").map_or((false, path), |rest| (true, rest));
        let (namespace, path) = match path.strip_prefix("namespaces/").map(|rest| rest.split_once('/')) {
            Some(Some((namespace, rest))) if !namespace.is_empty() => (namespace, rest),
            Some(_) => return Err(ApiError::NoSuchPath),
            None => ("", path),
        };
        let mut segments = path.splitn(4, '/');
        let kind = segments.next().and_then(Kind::from_plural).ok_or(ApiError::NoSuchPath)?;
        let (name, sub, rest) =
            (segments.next().unwrap_or_default(), segments.next().unwrap_or_default(), segments.next());
        let subresource = kind.info().subresources.iter().copied().find(|known| known.name() == sub);
        let scoped =
            if kind.info().namespaced { name.is_empty() || !namespace.is_empty() } else { namespace.is_empty() };
        let ends = subresource == Some(Subresource::Proxy) || rest.is_none_or(str::is_empty);
        if !scoped || !ends || (!sub.is_empty() && (subresource.is_none() || name.is_empty() || watch_path)) {
            return Err(ApiError::NoSuchPath);
        }
        if namespace.len().max(name.len()) > MAX_NAME {
            return Err(ApiError::BadRequest(format!("a name or namespace may have at most {MAX_NAME} bytes")));
        } else if name == "." || name == ".." || name.contains('%') {
            return Err(ApiError::BadRequest(format!(
                "Name parameter invalid: {name:?}: may not be '.' or '..', or contain '%'"
            )));
        }
        let verb = match (method.as_str(), name.is_empty()) {
            ("GET", _) if watch_path => Verb::Watch,
            _ if watch_path => return Err(method_not_allowed()),
            ("GET", true) if params.flag("watch") => Verb::Watch,
            ("GET" | "HEAD", true) => Verb::List,
            ("GET" | "HEAD", false) => Verb::Get,
            ("POST", collection) if collection || subresource.is_some() => Verb::Create,
            ("PUT", false) => Verb::Update,
            ("PATCH", false) => Verb::Patch,
            ("DELETE", false) => Verb::Delete,
            ("DELETE", true) => Verb::DeleteCollection,
            _ => return Err(method_not_allowed()),
        };
        let across_namespaces = kind.info().namespaced && namespace.is_empty();
        if !Verb::offered(kind, subresource).contains(&verb) {
            return Err(ApiError::VerbNotSupported { kind, verb: verb.name() });
        } else if across_namespaces && !verb.reads() {
            return Err(method_not_allowed());
        }
        let rest = rest.map(|rest| format!("/{rest}")).unwrap_or_default();
        Ok(Self { kind, verb, namespace: namespace.to_owned(), name: name.to_owned(), subresource, rest })
    }

    /// The namespace, unless the request spans all or the kind has none.
    pub fn scope(&self) -> Option<&str> {
        Some(self.namespace.as_str()).filter(|namespace| !namespace.is_empty())
    }

    /// Empty where the path names none.
    pub fn project(&self) -> &str {
        if self.kind == Kind::Project { &self.name } else { &self.namespace }
    }

    /// Whether it goes to a control plane, and may last or stream.
    pub fn connects(&self) -> bool {
        matches!(self.subresource, Some(Subresource::Kubeconfig | Subresource::Proxy | Subresource::Log))
    }
}

/// The query string. Of a repeated parameter the first counts.
#[derive(Clone, Debug, Default)]
pub struct Params(Vec<(String, String)>);

impl Params {
    pub fn parse(query: Option<&str>) -> Self {
        Self(form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    /// Kubernetes takes everything but `0` and `false` for true.
    pub fn switch(&self, name: &str) -> Option<bool> {
        self.get(name).map(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub fn flag(&self, name: &str) -> bool {
        self.switch(name).unwrap_or(false)
    }

    pub fn number(&self, name: &str) -> Result<Option<i64>, ApiError> {
        let parse =
            |text: &str| text.parse().map_err(|_| ApiError::BadRequest(format!("{name}: {text:?} is not an integer")));
        self.get(name).map(parse).transpose()
    }

    /// Every occurrence of the named parameters.
    pub fn only(&self, names: &[&str]) -> Vec<(String, String)> {
        self.0.iter().filter(|(key, _)| names.contains(&key.as_str())).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(method: &str, path: &str) -> Option<Result<Target, u16>> {
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let path = format!("/apis/{FLEET_GROUP}/{VERSION}/{path}");
        Target::parse(&method.parse().unwrap(), &path, &Params::parse(Some(query)))
            .map(|it| it.map_err(|error| error.code()))
    }

    #[test]
    fn verbs_follow_method_and_path() {
        for (method, path, expected) in [
            ("GET", "controlplanes", Ok(Verb::List)),
            ("GET", "controlplanes/?watch=1", Ok(Verb::Watch)),
            ("GET", "watch/namespaces/a/controlplanes/b", Ok(Verb::Watch)),
            ("GET", "projects/a?watch=true", Ok(Verb::Get)),
            ("DELETE", "namespaces/a/controlplanes", Ok(Verb::DeleteCollection)),
            ("POST", "projects/a/proxy/api/../x", Ok(Verb::Create)),
            ("DELETE", "controlplanes", Err(405)),
            ("POST", "members", Err(405)),
            ("POST", "projects/a", Err(405)),
            ("DELETE", "projects/a/status", Err(405)),
            ("GET", "controlplanes/a", Err(404)),
            ("GET", "namespaces/a/projects", Err(404)),
            ("GET", "projects/a/scale", Err(404)),
            ("GET", "namespaces/a%2Fcontrolplanes%2F..%2F..%2Fb/controlplanes/c", Err(404)),
            ("PUT", "projects/..", Err(400)),
            ("GET", &format!("namespaces/{}/controlplanes", "a".repeat(MAX_NAME + 1)), Err(400)),
        ] {
            assert_eq!(parse(method, path).unwrap().map(|target| target.verb), expected, "{method} {path}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

        #[test]
        fn a_target_spells_the_path_that_it_came_from(
            path in "(namespaces/[a.%]{0,2}/)?(projects|controlplanes)((/|%2F)(a|\\.\\.|status|proxy|é|)){0,4}"
        ) {
            if let Some(Ok(target)) = parse("GET", &path) {
                let scope = target.scope().map(|namespace| format!("namespaces/{namespace}/")).unwrap_or_default();
                let sub = target.subresource.map_or("", Subresource::name);
                let spelt = format!("{scope}{}/{}/{sub}{}", target.kind.info().plural, target.name, target.rest);
                let decoded = percent_decode_str(&path).decode_utf8_lossy();
                prop_assert_eq!(spelt.trim_end_matches('/'), decoded.trim_end_matches('/'));
                prop_assert!(!target.name.contains('/') && !target.namespace.contains('/'));
            }
        }
    }
}
