//! Values that are stored in ConfigMaps.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::problem::Problem;
use crate::api::reason::Reason;
use crate::reconcile::manifest::{string_map, to_json};

/// Label of the objects that the manager watches.
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "airfield");

const JSON_KEY: &str = "json";
/// A ConfigMap without it has format 1.
const FORMAT_KEY: &str = "format";

pub trait StoredInConfigMap: Serialize + DeserializeOwned {
    const NAME: &str;
    /// The newest format that this build reads, and the one that it writes.
    const FORMAT: u32;

    fn is_from_a_newer_build(stored: &ConfigMap) -> bool {
        let format = stored.data.as_ref().and_then(|data| data.get(FORMAT_KEY));
        format.is_some_and(|format| !format.parse().is_ok_and(|format: u32| format <= Self::FORMAT))
    }

    fn parse(from: &ConfigMap) -> Result<Self, Problem> {
        let text = |key| from.data.as_ref().and_then(|data| data.get(key));
        let unreadable =
            |why: &str| Problem::new(Reason::Unreadable, format!("The ConfigMap {} cannot be read: {why}", Self::NAME));
        if Self::is_from_a_newer_build(from) {
            return Err(unreadable("a newer build wrote it, in a format that this one does not know"));
        }
        serde_json::from_str(text(JSON_KEY).map_or("", String::as_str)).map_err(|error| {
            // serde quotes a string of the wrong type, and the member's settings may hold secrets.
            let mut cause = error.to_string();
            if let Some((start, end)) = cause.find('"').zip(cause.rfind('"')) {
                cause.replace_range(start..=end, "...");
            }
            unreadable(&cause)
        })
    }

    /// The ConfigMap that replaces `previous`.
    fn replacing(&self, previous: Option<&ConfigMap>) -> ConfigMap {
        let mut next = previous.cloned().unwrap_or_default();
        next.metadata.name = Some(Self::NAME.to_owned());
        next.labels_mut().extend(string_map([MANAGED_BY]));
        next.data = Some(string_map([(JSON_KEY, &to_json(self).to_string()), (FORMAT_KEY, &Self::FORMAT.to_string())]));
        next
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, serde::Deserialize)]
    struct Count(u32);

    impl StoredInConfigMap for Count {
        const NAME: &str = "count";
        const FORMAT: u32 = 2;
    }

    fn parse<const N: usize>(data: [(&str, &str); N]) -> Result<Count, Problem> {
        Count::parse(&ConfigMap { data: Some(string_map(data)), ..ConfigMap::default() })
    }

    #[test]
    fn an_unreadable_value_is_named_and_not_quoted() {
        let problem = parse([("json", r#""hunter2""#)]).unwrap_err();
        assert!(problem.message.contains("ConfigMap count") && !problem.message.contains("hunter2"), "{problem:?}");
        assert_eq!(parse([]).unwrap_err().reason, Reason::Unreadable);
    }

    #[test]
    fn only_a_newer_format_is_refused() {
        assert_eq!(Count::parse(&Count(7).replacing(None)), Ok(Count(7)));
        assert_eq!(parse([("json", "7")]), Ok(Count(7)));
        assert!(parse([("json", "7"), ("format", "3")]).unwrap_err().message.contains("a newer build"));
    }
}
