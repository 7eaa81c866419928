//! Rewrites a member's messages with the kinds that users of the hub know.

use super::kinds::Kind;
use super::names::{CORE_GROUP, FLEET_GROUP};

/// How Kubernetes introduces a value that it refuses, as in `Invalid value: "x"`.
const QUOTED_VALUE: &str = " value: \"";

/// A refused value is the user's own text and stays as it is, unless it is a whole object.
pub fn in_fleet_terms(text: &str) -> String {
    let mut parts = text.split(QUOTED_VALUE);
    let mut translated = rename(parts.next().unwrap_or_default());
    for part in parts {
        let (value, rest) = part.split_at(part.find("\": ").filter(|_| !part.starts_with('{')).unwrap_or(0));
        translated.extend([QUOTED_VALUE, value, &rename(rest)]);
    }
    translated
}

fn rename(text: &str) -> String {
    let mut text = text.to_owned();
    for (info, backing) in Kind::STORED.into_iter().filter_map(|kind| Some((kind.info(), kind.info().backing?))) {
        text = text.replace(backing.kind, info.kind);
        // A bare plural could be a user's own word.
        for (before, after) in [("", format!(".{CORE_GROUP}")), ("/", "/".to_owned())] {
            text =
                text.replace(&format!("{before}{}{after}", backing.plural), &format!("{before}{}{after}", info.plural));
        }
    }
    text.replace(CORE_GROUP, FLEET_GROUP)
}
