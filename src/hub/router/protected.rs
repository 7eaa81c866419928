//! Keeps the annotations that only Airfield writes. What a client sent for them has been taken out before.

use serde_json::Value;

use super::inbound;
use super::inbound::Form;
use crate::api::project_move::PROTECTED;
use crate::view::Object;

/// Makes sure that `document`, written by the field manager `manager`, drops none that `current` has.
pub fn keep(document: &mut Value, current: &Object, form: Form, manager: &str) {
    if !PROTECTED.iter().any(|key| current.mentions(key)) {
        return;
    }
    let current = current.value();
    let present = &current["metadata"]["annotations"];
    let owned = &inbound::applied_by(&current, manager)["f:metadata"]["f:annotations"];
    if let Some(all) = document.pointer_mut("/metadata/annotations").filter(|all| all.is_null()) {
        // A null would remove them all, so a patch names the others instead.
        let keys = present.as_object().into_iter().flatten().map(|(key, _)| key);
        let removed = keys.filter(|key| form == Form::Patch && !PROTECTED.contains(&key.as_str()));
        *all = removed.map(|key| (key.clone(), Value::Null)).collect();
    }
    for key in PROTECTED.into_iter().filter(|key| present[key].is_string()) {
        let is_at_stake = match form {
            Form::Whole => true,
            Form::Applied => !owned[format!("f:{key}")].is_null(),
            Form::Patch => false,
        };
        if is_at_stake && let Some(annotations) = inbound::section(document, &["metadata", "annotations"]) {
            annotations.insert(key.to_owned(), present[key].clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::identity::IDENTITY;
    use crate::api::kinds::Kind;
    use crate::api::project_move::MOVE;
    use crate::view::{Draft, Presentation};

    #[test]
    fn no_form_of_write_sets_changes_or_drops_one() {
        let fields = json!({"f:metadata": {"f:annotations": {format!("f:{IDENTITY}"): {}}}});
        let stored = json!({"metadata": {
            "name": "shop", "annotations": {IDENTITY: "first", "own": "1"},
            "managedFields": [{"manager": "owner", "operation": "Apply", "fieldsV1": fields}],
        }});
        let draft = Draft::parse(Kind::Project, &stored.to_string()).unwrap();
        let current = Object::new(draft, Presentation::plain("m".into()), 1);
        let sent = |annotations: &Value, form, manager| {
            let mut document = json!({"metadata": {"annotations": annotations}});
            inbound::translate(Kind::Project, "shop", &mut document).unwrap();
            keep(&mut document, &current, form, manager);
            document["metadata"].get("annotations").cloned()
        };
        let (forged, kept) = (json!({IDENTITY: "forged", MOVE: "forged"}), Some(json!({IDENTITY: "first"})));
        assert_eq!(sent(&forged, Form::Whole, ""), kept);
        assert_eq!(sent(&forged, Form::Applied, "owner"), kept);
        assert_eq!(sent(&forged, Form::Applied, "other"), None);
        assert_eq!(sent(&json!({IDENTITY: null}), Form::Patch, ""), None);
        assert_eq!(sent(&Value::Null, Form::Patch, ""), Some(json!({"own": null})));
    }
}
