//! The record of which configs have succeeded on a control plane.

use std::collections::BTreeSet;

use kube::ResourceExt;

use super::bootstrap::{RECORD, WEAVE_BOOTSTRAPPED, WEAVE_RECORD};
use super::control_plane::LocalControlPlane;

pub struct BootstrapRecord {
    pub entries: BTreeSet<String>,
    annotated: BTreeSet<String>,
    weave: BTreeSet<String>,
    weave_bootstrapped: bool,
}

impl BootstrapRecord {
    /// The annotation decides. Only if it is gone altogether does the copy in the status.
    pub fn of(plane: &LocalControlPlane) -> Self {
        let annotations = plane.annotations();
        let annotated = annotations.get(RECORD).map(|text| parse(text));
        let copy = || plane.bootstrap().iter().flat_map(|status| status.record.iter().cloned()).collect();
        Self {
            entries: annotated.clone().unwrap_or_else(copy),
            annotated: annotated.unwrap_or_default(),
            weave: annotations.get(WEAVE_RECORD).map(|text| parse(text)).unwrap_or_default(),
            weave_bootstrapped: annotations.contains_key(WEAVE_BOOTSTRAPPED),
        }
    }

    pub fn done_by_weave(&self, config: &str) -> bool {
        self.weave_bootstrapped || self.weave.contains(config)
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

fn parse(text: &str) -> BTreeSet<String> {
    let entries = text.split(|c: char| c == ',' || c.is_whitespace());
    entries.filter(|entry| !entry.is_empty()).map(str::to_owned).collect()
}
