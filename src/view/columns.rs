//! Table cells, read from each object once, by the printer columns of its kind's CRD.

use std::borrow::Cow;
use std::sync::LazyLock;

use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceColumnDefinition;
use serde_json::Value;

use super::json::push_json;
use crate::api::kinds::Kind;

/// The cells of one row.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cells {
    /// JSON, with a comma before each cell.
    text: Box<str>,
    /// Shown as ages, so they are rendered for each request. Each has its place in `text` and its Unix time.
    dates: Box<[(usize, i64)]>,
}

impl Cells {
    pub(super) fn of(kind: Kind, object: &Value) -> Self {
        let (mut text, mut dates) = (String::new(), Vec::new());
        for column in of(kind) {
            text.push(',');
            match (column.type_.as_str(), cell(kind, object, &column.json_path)) {
                ("date", Some(Value::String(date))) => match date.parse::<Timestamp>() {
                    Ok(date) => dates.push((text.len(), date.as_second())),
                    Err(_) => push_json(&mut text, "<invalid>"),
                },
                ("string", Some(Value::Array(items))) => {
                    push_json(&mut text, &items.iter().map(as_text).collect::<Vec<_>>().join(","));
                }
                ("string", Some(value)) if !value.is_null() => push_json(&mut text, &as_text(value)),
                ("integer" | "number", Some(value @ Value::Number(_))) | ("boolean", Some(value @ Value::Bool(_))) => {
                    text.push_str(&value.to_string());
                }
                _ => text.push_str("null"),
            }
        }
        Self { text: text.as_str().into(), dates: dates.as_slice().into() }
    }

    pub fn write(&self, out: &mut String, now: Timestamp) {
        let mut written = 0;
        for &(place, date) in &self.dates {
            out.extend([&self.text[written..place], "\"", &age(now.as_second() - date), "\""]);
            written = place;
        }
        out.push_str(&self.text[written..]);
    }
}

/// A control plane that runs nothing shows the version of its data, or else the one that it will start with.
fn cell<'a>(kind: Kind, object: &'a Value, path: &str) -> Option<&'a Value> {
    find(object, path).or_else(|| match (kind, path) {
        (Kind::ControlPlane, ".status.version") => {
            find(object, ".status.completedVersion").or_else(|| find(object, ".spec.version"))
        }
        _ => None,
    })
}

fn as_text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed)
}

pub fn of(kind: Kind) -> &'static [CustomResourceColumnDefinition] {
    static COLUMNS: LazyLock<[Vec<CustomResourceColumnDefinition>; Kind::ALL.len()]> = LazyLock::new(|| {
        Kind::ALL.map(|kind| {
            let versions = (kind.info().definition)().spec.versions;
            versions.into_iter().flat_map(|version| version.additional_printer_columns).flatten().collect()
        })
    });
    &COLUMNS[kind as usize]
}

/// The part of JSONPath that printer columns use: `.field`, `[0]` and `[?(@.field=="text")]`.
pub fn find<'a>(mut value: &'a Value, mut path: &str) -> Option<&'a Value> {
    while !path.is_empty() {
        if let Some(rest) = path.strip_prefix("[?(@.") {
            let (filter, rest) = rest.split_once(")]")?;
            let (field, wanted) = filter.split_once("==")?;
            let wanted = wanted.trim_matches(['"', '\'', ' ']);
            value = value.as_array()?.iter().find(|item| item[field.trim()] == wanted)?;
            path = rest;
        } else if let Some(rest) = path.strip_prefix('[') {
            let (index, rest) = rest.split_once(']')?;
            value = value.get(index.parse::<usize>().ok()?)?;
            path = rest;
        } else {
            let rest = path.strip_prefix('.')?;
            let (field, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
            value = value.get(field)?;
            path = rest;
        }
    }
    Some(value)
}

/// An age with the precision that kubectl users know: `90s`, `5m30s`, `3h10m`, `12d`.
fn age(seconds: i64) -> String {
    const MINUTE: i64 = 60;
    const HOUR: i64 = 60 * MINUTE;
    const DAY: i64 = 24 * HOUR;
    const YEAR: i64 = 365 * DAY;
    let one = |(size, unit): (i64, char)| format!("{}{unit}", seconds / size);
    let two = |major: (i64, char), (size, unit): (i64, char)| match seconds % major.0 / size {
        0 => one(major),
        rest => format!("{}{rest}{unit}", one(major)),
    };
    match seconds {
        ..-1 => "<invalid>".to_owned(),
        -1 => "0s".to_owned(),
        _ if seconds < 2 * MINUTE => one((1, 's')),
        _ if seconds < 10 * MINUTE => two((MINUTE, 'm'), (1, 's')),
        _ if seconds < 3 * HOUR => one((MINUTE, 'm')),
        _ if seconds < 8 * HOUR => two((HOUR, 'h'), (MINUTE, 'm')),
        _ if seconds < 2 * DAY => one((HOUR, 'h')),
        _ if seconds < 8 * DAY => two((DAY, 'd'), (HOUR, 'h')),
        _ if seconds < 2 * YEAR => one((DAY, 'd')),
        _ if seconds < 8 * YEAR => two((YEAR, 'y'), (DAY, 'd')),
        _ => one((YEAR, 'y')),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn paths_follow_fields_indexes_and_filters() {
        let object =
            json!({"status": {"conditions": [{"type": "A", "status": "False"}, {"type": "Ready", "status": "True"}]}});
        assert_eq!(find(&object, r#".status.conditions[?(@.type=="Ready")].status"#), Some(&json!("True")));
        assert_eq!(find(&object, ".status.conditions[0].type"), Some(&json!("A")));
        assert_eq!(find(&object, ".spec.version"), None);
    }

    #[test]
    fn the_version_column_shows_what_runs_not_what_is_asked_for() {
        for (status, shown) in [
            (json!({"version": "v1.33.4", "completedVersion": "v1.33.1"}), "v1.33.4"),
            (json!({"completedVersion": "v1.33.1"}), "v1.33.1"),
            (json!({}), "v1.34.3"),
        ] {
            let cells = Cells::of(Kind::ControlPlane, &json!({"spec": {"version": "v1.34.3"}, "status": status}));
            assert!(cells.text.starts_with(&format!(",{shown:?},")), "{}", cells.text);
        }
    }

    #[test]
    fn ages_read_as_in_kubectl() {
        let shown = [-5, 0, 119, 120, 330, 600, 11_400, 30_000, 180_000, 800_000, 70_000_000].map(age);
        assert_eq!(shown, ["<invalid>", "0s", "119s", "2m", "5m30s", "10m", "3h10m", "8h", "2d2h", "9d", "2y80d"]);
    }
}
