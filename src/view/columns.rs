//! Table cells, read from each object once, by the printer columns of its kind's CRD.

use std::sync::LazyLock;

use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceColumnDefinition;
use serde_json::Value;

use crate::api::kinds::Kind;

#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Json(Box<str>),
    /// Shown as an age, so it is rendered for each request.
    Date(Timestamp),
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

pub(super) fn cells(kind: Kind, object: &Value) -> Box<[Cell]> {
    of(kind).iter().map(|column| cell(&column.type_, find(object, &column.json_path))).collect()
}

fn cell(column_type: &str, value: Option<&Value>) -> Cell {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let shown = match (column_type, value) {
        ("date", Some(Value::String(date))) => match date.parse() {
            Ok(date) => return Cell::Date(date),
            Err(_) => "<invalid>".into(),
        },
        ("string", Some(Value::Array(items))) => items.iter().map(text).collect::<Vec<_>>().join(",").into(),
        ("string", Some(value)) if !value.is_null() => text(value).into(),
        ("integer" | "number", Some(value @ Value::Number(_))) | ("boolean", Some(value @ Value::Bool(_))) => {
            value.clone()
        }
        _ => Value::Null,
    };
    Cell::Json(shown.to_string().into())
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
pub fn age(seconds: i64) -> String {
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
    fn ages_read_as_in_kubectl() {
        let shown = [-5, 0, 119, 120, 330, 600, 11_400, 30_000, 180_000, 800_000, 70_000_000].map(age);
        assert_eq!(shown, ["<invalid>", "0s", "119s", "2m", "5m30s", "10m", "3h10m", "8h", "2d2h", "9d", "2y80d"]);
    }
}
