//! Writes JSON by hand, where building a value first would be too slow.

use serde_json::Value;

/// Appends `text` as a JSON string.
pub fn push_json(out: &mut String, text: &str) {
    if text.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        out.push_str(&Value::from(text).to_string());
    } else {
        out.extend(["\"", text, "\""]);
    }
}
