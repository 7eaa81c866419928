//! Operators and functions whose arguments are all evaluated first.

use std::cmp::Ordering;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use kube_cel::KubeCelExt;
use kube_cel::cel::common::ast::{CallExpr, Expr, operators};
use kube_cel::cel::{Context, IdedExpr};
use regex::Regex;

use super::authorizer::{Answers, Decision, Question};
use super::spelling;
use super::values::{
    self, Budget, Halt, Outcome, TypeName, Value, as_optional, downcast, index, lookup, no_such_overload,
};

/// As in Kubernetes, so that an expression can ask twice.
const CHECK_COST: u64 = 350_000;
const REMEMBERED_PATTERNS: u64 = 256;
/// Their time or their result grows with the product of their arguments' sizes.
const MULTIPLYING: [&str; 8] =
    ["replace", "join", "distinct", "find", "findAll", "sets.contains", "sets.equivalent", "sets.intersects"];

static LIBRARY: LazyLock<Context<'static>> = LazyLock::new(|| Context::default().with_all());

/// A method has its receiver as the first of `args`.
pub fn call(name: &str, is_method: bool, args: &[Value], budget: &mut Budget, answers: &Answers) -> Outcome {
    use Value::{Int, List, Map, String as Text};
    if let Some(result) = args.first().and_then(|receiver| authorize(name, receiver, &args[1..], budget, answers)) {
        return result;
    }
    let mut scan = |text: &str| budget.charge(text.len() as u64 / 10);
    let inside = |optional: &Value| as_optional(optional).ok_or_else(no_such_overload);
    Ok(match (name, args) {
        (operators::INDEX, [container, key]) => index(container, key, false)?,
        (operators::OPT_INDEX | operators::OPT_SELECT, [container, key]) => index(container, key, true)?,
        (operators::LOGICAL_NOT, [Value::Bool(flag)]) => Value::Bool(!flag),
        (operators::NEGATE, [Value::Float(number)]) => Value::Float(-number),
        (operators::NEGATE, [number @ Int(_)]) => (Int(0) - number.clone())?,
        (operators::IN, [key, map @ Map(_)]) => Value::Bool(lookup(map, key).is_some()),
        (operators::EQUALS | operators::NOT_EQUALS, [left, right]) if args.contains(&Value::Null) => {
            operate(name, left, right)?
        }
        ("dyn", [value]) => value.clone(),
        ("type", [value]) => TypeName::of(value),
        ("bool", [flag @ Value::Bool(_)]) => flag.clone(),
        ("bool", [Text(text)]) => Value::Bool(parse_bool(text)?),
        ("string", [Value::Bool(flag)]) => flag.to_string().into(),
        ("size", [Text(text)]) => scan(text).map(|()| Int(text.chars().count() as i64))?,
        ("size", [List(items)]) => Int(items.len() as i64),
        ("size", [Map(map)]) => Int(map.map.len() as i64),
        ("startsWith", [Text(text), Text(part)]) => scan(part).map(|()| text.starts_with(&**part).into())?,
        ("endsWith", [Text(text), Text(part)]) => scan(part).map(|()| text.ends_with(&**part).into())?,
        ("contains", [Text(text), Text(part)]) => scan(text).map(|()| text.contains(&**part).into())?,
        ("contains" | "startsWith" | "endsWith", _) => return Err(no_such_overload()),
        ("matches", [Text(text), Text(pattern)]) => {
            budget.charge((1 + text.len() as u64 / 10).saturating_mul(1 + pattern.len() as u64 / 4))?;
            Value::Bool(regex(pattern)?.is_match(text))
        }
        ("split", [Text(text), Text(separator)]) if separator.is_empty() => {
            budget.charge(text.len() as u64)?;
            values::list(text.chars().map(|letter| letter.to_string().into()).collect())
        }
        // A negative count is no limit.
        ("replace", [all @ .., Int(..0)]) => call(name, is_method, all, budget, answers)?,
        (_, [Value::Timestamp(_), Text(_)]) if name.starts_with("get") => {
            return Err(Halt::Error("time zones are not supported".to_owned()));
        }
        ("hasValue", [optional]) => Value::Bool(inside(optional)?.is_some()),
        ("value", [optional]) => inside(optional)?.ok_or(Halt::Error("optional.none() dereference".to_owned()))?,
        _ => {
            let sizes: Vec<u64> = args.iter().map(|arg| budget.traverse(arg)).collect::<Result<_, _>>()?;
            match (name, args) {
                (_, [left, right]) if name.starts_with(['_', '@']) => return operate(name, left, right),
                ("lists.range", [Int(count)]) => budget.charge(count.unsigned_abs())?,
                _ if MULTIPLYING.contains(&name) => budget.charge(match (name, &sizes[..]) {
                    ("distinct", [list]) => list * list,
                    ("replace", [text, _, replacement, ..]) => text * replacement,
                    (_, [first, second, ..]) => first * second,
                    _ => 0,
                })?,
                _ => {}
            }
            let mut args = args.to_vec();
            if let ("find" | "findAll", [_, Text(pattern), ..]) = (name, &mut args[..]) {
                *pattern = spelling::pattern(pattern).into();
            }
            let result = call_library(name, is_method, &args)?;
            budget.traverse(&result)?;
            result
        }
    })
}

fn operate(operator: &str, left: &Value, right: &Value) -> Outcome {
    let order = || left.partial_cmp(right).filter(|_| *left != Value::Null).ok_or_else(no_such_overload);
    Ok(match (operator, right) {
        (operators::EQUALS, _) => Value::Bool(left == right),
        (operators::NOT_EQUALS, _) => Value::Bool(left != right),
        (operators::LESS, _) => Value::Bool(order()? == Ordering::Less),
        (operators::LESS_EQUALS, _) => Value::Bool(order()? != Ordering::Greater),
        (operators::GREATER, _) => Value::Bool(order()? == Ordering::Greater),
        (operators::GREATER_EQUALS, _) => Value::Bool(order()? != Ordering::Less),
        (operators::IN, Value::List(items)) => Value::Bool(items.contains(left)),
        (operators::ADD, _) => (left.clone() + right.clone())?,
        (operators::SUBSTRACT, _) => (left.clone() - right.clone())?,
        (operators::MULTIPLY, _) => (left.clone() * right.clone())?,
        (operators::DIVIDE, _) => (left.clone() / right.clone())?,
        (operators::MODULO, _) => (left.clone() % right.clone())?,
        _ => return Err(no_such_overload()),
    })
}

/// The crates offer their functions only to their own evaluator, so it gets a call whose arguments are variables.
fn call_library(name: &str, is_method: bool, args: &[Value]) -> Outcome {
    let (mut scope, mut names) = (LIBRARY.new_inner_scope(), Vec::new());
    for (place, value) in args.iter().enumerate() {
        scope.add_variable_from_value(format!("@{place}"), value.clone());
        names.push(IdedExpr { id: 0, expr: Expr::Ident(format!("@{place}")) });
    }
    let target = is_method.then(|| Box::new(names.remove(0)));
    let call = IdedExpr { id: 0, expr: Expr::Call(CallExpr { func_name: name.to_owned(), target, args: names }) };
    let result = catch_unwind(AssertUnwindSafe(|| Value::resolve(&call, &scope)));
    Ok(result.map_err(|_| Halt::Error(format!("{name} cannot take these arguments")))??)
}

/// `None` unless `receiver` comes from `authorizer`.
fn authorize(name: &str, receiver: &Value, args: &[Value], budget: &mut Budget, answers: &Answers) -> Option<Outcome> {
    if let Some(decision) = downcast::<Decision>(receiver) {
        return Some(match name {
            "allowed" => Ok(decision.allowed.into()),
            "reason" => Ok(decision.reason.as_str().into()),
            "errored" => Ok((!decision.error.is_empty()).into()),
            "error" => Ok(decision.error.as_str().into()),
            _ => return None,
        });
    }
    let question = downcast::<Question>(receiver)?.clone();
    Some(match (name, args) {
        ("check", [Value::String(verb)]) => budget.charge(CHECK_COST).and_then(|()| {
            let question = question.with(name, verb);
            let decision = answers.get(&question).cloned().ok_or(Halt::Ask(question))?;
            Ok(Value::Opaque(Arc::new(decision)))
        }),
        ("serviceAccount", [Value::String(namespace), Value::String(account)]) => {
            Ok(Value::Opaque(Arc::new(question.with(name, &format!("{namespace}:{account}")))))
        }
        (_, [Value::String(part)]) => Ok(Value::Opaque(Arc::new(question.with(name, part)))),
        _ => Err(no_such_overload()),
    })
}

fn parse_bool(text: &str) -> Result<bool, Halt> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(false),
        _ => Err(Halt::Error("type conversion error from 'string' to 'bool'".to_owned())),
    }
}

/// Compiling a pattern takes longer than all the rest of a policy.
fn regex(pattern: &str) -> Result<Arc<Regex>, Halt> {
    static KNOWN: LazyLock<moka::sync::Cache<String, Arc<Regex>>> =
        LazyLock::new(|| moka::sync::Cache::new(REMEMBERED_PATTERNS));
    let compile = || regex::RegexBuilder::new(&spelling::pattern(pattern)).size_limit(1 << 20).build().map(Arc::new);
    KNOWN.try_get_with_by_ref(pattern, compile).map_err(|error| Halt::Error(error.to_string()))
}
