//! Values, and the ways in which an evaluation stops.

use std::collections::HashMap;
use std::sync::Arc;

use kube_cel::cel::ExecutionError;
pub use kube_cel::cel::Value;
use kube_cel::cel::objects::{Key, Map, Opaque, OptionalValue};

use super::authorizer::Question;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Halt {
    /// Unlike the other two, `||` and `&&` can pass over it.
    #[error("{0}")]
    Error(String),
    #[error("operation cancelled: actual cost limit exceeded")]
    OverBudget,
    /// The evaluation must be repeated with the answer.
    #[error("the authorizer has not been asked")]
    Ask(Question),
}

pub type Outcome = Result<Value, Halt>;

impl From<ExecutionError> for Halt {
    fn from(error: ExecutionError) -> Self {
        match error {
            ExecutionError::DivisionByZero(_) => Self::Error("division by zero".to_owned()),
            ExecutionError::UnsupportedBinaryOperator(..) => no_such_overload(),
            other => Self::Error(other.to_string()),
        }
    }
}

pub fn no_such_overload() -> Halt {
    Halt::Error("no such overload".to_owned())
}

pub fn from_json(json: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => {
            number.as_i64().map_or_else(|| Value::Float(number.as_f64().unwrap_or(0.0)), Value::Int)
        }
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => list(items.iter().map(from_json).collect()),
        Json::Object(fields) => {
            map(fields.iter().map(|(name, value)| (name.as_str().into(), from_json(value))).collect())
        }
    }
}

pub fn list(items: Vec<Value>) -> Value {
    Value::List(Arc::new(items))
}

pub fn map(entries: HashMap<Key, Value>) -> Value {
    Value::Map(Map { map: Arc::new(entries) })
}

pub fn key(value: Value) -> Result<Key, Halt> {
    value.try_into().map_err(|_| no_such_overload())
}

pub fn optional(value: Option<Value>) -> Value {
    Value::Opaque(Arc::new(value.map_or_else(OptionalValue::none, OptionalValue::of)))
}

pub fn downcast<T: Opaque>(value: &Value) -> Option<&T> {
    match value {
        Value::Opaque(opaque) => opaque.downcast_ref(),
        _ => None,
    }
}

/// `None` unless `value` is an optional.
pub fn as_optional(value: &Value) -> Option<Option<Value>> {
    downcast::<OptionalValue>(value).map(|optional| optional.value().cloned())
}

pub fn as_bool(value: Value) -> Result<bool, Halt> {
    match value {
        Value::Bool(flag) => Ok(flag),
        _ => Err(no_such_overload()),
    }
}

/// A field of a map or an item of a list. Null and other scalars have neither.
pub fn lookup(container: &Value, index: &Value) -> Option<Value> {
    match (container, index) {
        (Value::Map(map), _) => map.get(&key(index.clone()).ok()?).cloned(),
        (Value::List(items), Value::Int(index)) => items.get(usize::try_from(*index).ok()?).cloned(),
        (Value::List(items), Value::UInt(index)) => items.get(usize::try_from(*index).ok()?).cloned(),
        _ => None,
    }
}

/// `container[index]`, or with `is_optional`, `container[?index]`. Inside an optional every index is optional.
pub fn index(container: &Value, index: &Value, is_optional: bool) -> Outcome {
    if let Some(inner) = as_optional(container) {
        return Ok(optional(inner.and_then(|inner| lookup(&inner, index))));
    }
    match (lookup(container, index), index) {
        (found, _) if is_optional => Ok(optional(found)),
        (Some(found), _) => Ok(found),
        (None, Value::String(name)) => Err(Halt::Error(format!("no such key: {name}"))),
        (None, Value::Int(place)) => Err(Halt::Error(format!("index out of bounds: {place}"))),
        (None, _) => Err(no_such_overload()),
    }
}

/// What `type()` returns.
#[derive(Debug, PartialEq, Eq)]
pub struct TypeName(pub String);

impl Opaque for TypeName {
    fn runtime_type_name(&self) -> &str {
        "type"
    }
}

impl TypeName {
    const BUILT_IN: [&str; 10] =
        ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];

    pub fn named(name: &str) -> Option<Value> {
        Self::BUILT_IN.contains(&name).then(|| Value::Opaque(Arc::new(Self(name.to_owned()))))
    }

    pub fn of(value: &Value) -> Value {
        let name = match value {
            Value::Float(_) => "double".to_owned(),
            Value::Null => "null_type".to_owned(),
            Value::Opaque(opaque) => opaque.runtime_type_name().to_owned(),
            other => other.type_of().to_string(),
        };
        Value::Opaque(Arc::new(Self(name)))
    }
}

/// The cost that an evaluation may still incur.
pub struct Budget(pub u64);

impl Budget {
    pub fn charge(&mut self, cost: u64) -> Result<(), Halt> {
        let left = self.0.checked_sub(cost);
        self.0 = left.unwrap_or(0);
        left.map(drop).ok_or(Halt::OverBudget)
    }

    /// Charges for going through all of `value`, and returns that cost. Ten bytes cost as much as one item.
    pub fn traverse(&mut self, value: &Value) -> Result<u64, Halt> {
        let before = self.0;
        self.charge(1)?;
        match value {
            Value::String(text) => self.charge(text.len() as u64 / 10)?,
            Value::Bytes(bytes) => self.charge(bytes.len() as u64 / 10)?,
            Value::List(items) => items.iter().try_for_each(|item| self.traverse(item).map(drop))?,
            Value::Map(map) => map.map.values().try_for_each(|item| self.traverse(item).map(drop))?,
            other => as_optional(other).flatten().map_or(Ok(()), |inner| self.traverse(&inner).map(drop))?,
        }
        Ok(before - self.0)
    }
}
