//! The record of which configs have succeeded on a control plane.

use std::collections::BTreeSet;

use kube::ResourceExt;

use super::bootstrap::{RECORD, WEAVE_BOOTSTRAPPED, WEAVE_RECORD};
use super::control_plane::LocalControlPlane;
use super::names::MEMBER_WIDE;
use super::reason::Reason;

pub struct BootstrapRecord {
    pub entries: BTreeSet<String>,
    annotated: BTreeSet<String>,
    weave: BTreeSet<String>,
    weave_bootstrapped: bool,
    /// The configs that the status already shows as done by Weave.
    taken_from_weave: BTreeSet<String>,
}

impl BootstrapRecord {
    /// The annotation decides. Only if it is gone altogether does the copy in the status.
    ///
    /// A tenant can write annotations, so they can take a member-wide config out of the record, but not put one in.
    pub fn of(plane: &LocalControlPlane) -> Self {
        Self::trusting(plane, &[])
    }

    /// As [`Self::of`], with more member-wide configs that are known to have succeeded.
    pub fn trusting(plane: &LocalControlPlane, known: &[String]) -> Self {
        let annotations = plane.annotations();
        let annotated = annotations.get(RECORD).map(|text| parse(text));
        let copy = plane.bootstrap().map_or(&[][..], |status| &status.record);
        let mut entries = annotated.clone().unwrap_or_else(|| copy.iter().cloned().collect());
        entries.retain(|entry| !is_member_wide(entry) || copy.contains(entry) || known.contains(entry));
        Self {
            entries,
            annotated: annotated.unwrap_or_default(),
            weave: annotations.get(WEAVE_RECORD).map(|text| parse(text)).unwrap_or_default(),
            weave_bootstrapped: annotations.contains_key(WEAVE_BOOTSTRAPPED),
            taken_from_weave: (plane.config_states().iter())
                .filter(|state| state.reason == Reason::RecordedByWeave)
                .map(|state| state.name.clone())
                .collect(),
        }
    }

    pub fn done_by_weave(&self, config: &str) -> bool {
        (!is_member_wide(config) || self.taken_from_weave.contains(config))
            && (self.weave_bootstrapped || self.weave.contains(config))
    }

    pub fn is_done(&self, config: &str) -> bool {
        self.entries.contains(config) || self.done_by_weave(config)
    }

    /// The text to write, unless the annotation means the same already.
    pub fn annotation(&self) -> Option<String> {
        (self.entries != self.annotated).then(|| self.text())
    }

    pub fn text(&self) -> String {
        Vec::from_iter(self.entries.iter().map(String::as_str)).join(",")
    }
}

/// `config` is `namespace/name`.
pub fn is_member_wide(config: &str) -> bool {
    config.split_once('/').is_some_and(|(namespace, _)| MEMBER_WIDE.contains(&namespace))
}

pub fn parse(text: &str) -> BTreeSet<String> {
    let entries = text.split(|c: char| c == ',' || c.is_whitespace());
    entries.filter(|entry| !entry.is_empty()).map(str::to_owned).collect()
}
