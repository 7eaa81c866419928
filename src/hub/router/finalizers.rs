//! Keeps the manager's finalizers on an object. Without them a delete would leave its processes and data behind.

use serde_json::Value;

use super::inbound;
use crate::api::names::{BOOTSTRAP_FINALIZER, CONTROL_PLANE_FINALIZER, PROJECT_FINALIZER};

/// The write takes this finalizer from an object that is being deleted.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the member's manager removes {0} when it has finished; the object's conditions say what it waits for")]
pub struct StillFinalizing(&'static str);

/// Adds to `document`, which sets the whole list of finalizers, those of the manager's that `current` has.
pub fn keep(document: &mut Value, current: &Value) -> Result<(), StillFinalizing> {
    for finalizer in [PROJECT_FINALIZER, CONTROL_PLANE_FINALIZER, BOOTSTRAP_FINALIZER] {
        let has = |object: &Value| {
            object["metadata"]["finalizers"].as_array().is_some_and(|all| all.contains(&finalizer.into()))
        };
        if !has(current) || has(document) {
            continue;
        }
        if !current["metadata"]["deletionTimestamp"].is_null() {
            return Err(StillFinalizing(finalizer));
        }
        match inbound::metadata(document).map(|metadata| metadata.entry("finalizers").or_insert(Value::Null)) {
            Some(Value::Array(listed)) => listed.push(finalizer.into()),
            Some(absent @ Value::Null) => *absent = vec![finalizer].into(),
            // Anything else is for the member to refuse.
            _ => {}
        }
    }
    Ok(())
}
