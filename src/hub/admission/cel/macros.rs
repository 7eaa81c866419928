//! The methods that the parser leaves as calls, but whose arguments must not be evaluated first.

use std::collections::HashMap;

use kube_cel::cel::IdedExpr;
use kube_cel::cel::common::ast::Expr;

use super::evaluation::Evaluation;
use super::values::{self, Outcome, Value, as_bool, as_optional, no_such_overload};

impl<'a> Evaluation<'a> {
    /// `None` if `name` is an ordinary method.
    pub(super) fn lazy_method(&mut self, name: &str, receiver: &Value, args: &'a [IdedExpr]) -> Option<Outcome> {
        Some(match (name, args) {
            ("orValue", [otherwise]) => as_optional(receiver)?.map_or_else(|| self.evaluate(otherwise), Ok),
            ("or", [otherwise]) => {
                as_optional(receiver)?.map_or_else(|| self.evaluate(otherwise), |_| Ok(receiver.clone()))
            }
            ("optMap" | "optFlatMap", [local, body]) => match as_optional(receiver)? {
                None => Ok(receiver.clone()),
                Some(value) => (self.evaluate_with([(identifier(local)?, value)], body))
                    .map(|mapped| if name == "optMap" { values::optional(Some(mapped)) } else { mapped }),
            },
            ("all" | "exists" | "existsOne" | "exists_one", [first, second, test]) => {
                self.over_pairs(name, receiver, [identifier(first)?, identifier(second)?], Some(test), None)
            }
            ("transformList" | "transformMap", [first, second, test @ .., body]) => {
                self.over_pairs(name, receiver, [identifier(first)?, identifier(second)?], test.first(), Some(body))
            }
            _ => return None,
        })
    }

    /// A comprehension with two variables: a list's indices and items, or a map's keys and values.
    fn over_pairs(
        &mut self,
        name: &str,
        range: &Value,
        [first, second]: [&'a str; 2],
        test: Option<&'a IdedExpr>,
        body: Option<&'a IdedExpr>,
    ) -> Outcome {
        let pairs: Box<dyn Iterator<Item = (Value, Value)>> = match range {
            Value::List(items) => Box::new((0..).map(Value::Int).zip(items.iter().cloned())),
            Value::Map(map) => Box::new(map.map.iter().map(|(key, value)| (key.into(), value.clone()))),
            _ => return Err(no_such_overload()),
        };
        let evaluate = |this: &mut Self, tree: Option<&'a IdedExpr>, (key, value): (Value, Value)| {
            tree.map_or(Ok(Value::Bool(true)), |tree| this.evaluate_with([(first, key), (second, value)], tree))
        };
        if matches!(name, "all" | "exists") {
            return self.decide(name == "exists", pairs, |this, pair| evaluate(this, test, pair));
        }
        let mut kept = Vec::new();
        for pair in pairs {
            if as_bool(evaluate(self, test, pair.clone())?)? {
                kept.push((pair.0.clone(), evaluate(self, body, pair)?));
            }
        }
        match name {
            "transformList" => Ok(values::list(kept.into_iter().map(|(_, value)| value).collect())),
            "transformMap" => {
                let entries = kept.into_iter().map(|(key, value)| values::key(key).map(|key| (key, value)));
                entries.collect::<Result<HashMap<_, _>, _>>().map(values::map)
            }
            _ => Ok(Value::Bool(kept.len() == 1)),
        }
    }
}

fn identifier(tree: &IdedExpr) -> Option<&str> {
    match &tree.expr {
        Expr::Ident(name) => Some(name),
        _ => None,
    }
}
