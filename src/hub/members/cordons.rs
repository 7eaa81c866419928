//! Keeps a cordon beyond the source object that asked for it.
//!
//! The member's [record](super::record) has a copy for a rebuilt hub. A ConfigMap on the hub has one for a member that is
//! cordoned and removed while it cannot be reached.

use super::source::Source;
use crate::api::names::CORDONED;

/// The ID of the source whose cordon holds, given the present source's annotation and the copy of an earlier cordon.
fn decide(annotation: Option<&str>, source_id: &str, copy: Option<&String>) -> Option<String> {
    match annotation {
        Some("true") => Some(source_id.to_owned()),
        Some("false") => None,
        _ => copy.filter(|id| *id != source_id).cloned(),
    }
}

impl Source {
    pub fn is_cordoned(&self) -> bool {
        self.cordon(self.record.cordon.as_ref()).is_some()
    }

    /// What the member's record should hold in place of `recorded`.
    pub fn cordon(&self, recorded: Option<&String>) -> Option<String> {
        let on_hub = self.uid.as_deref().and_then(|uid| self.cordons.borrow().get(uid).cloned());
        self.cordon_after(on_hub.as_ref().or(recorded))
    }

    pub fn cordon_after(&self, copy: Option<&String>) -> Option<String> {
        decide(self.cluster.annotations().get(CORDONED).map(String::as_str), &self.id(), copy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_annotation_lifts_only_the_sources_own_cordon() {
        let (own, earlier) = ("own".to_owned(), "earlier".to_owned());
        assert_eq!(decide(None, &own, Some(&own)), None);
        assert_eq!(decide(None, &own, Some(&earlier)), Some(earlier.clone()));
        assert_eq!(decide(Some("false"), &own, Some(&earlier)), None);
        assert_eq!(decide(Some("true"), &own, Some(&earlier)), Some(own));
    }
}
