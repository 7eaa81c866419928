//! Walks an expression's tree, and charges for every step.

use std::collections::HashMap;
use std::sync::Arc;

use kube_cel::cel::IdedExpr;
use kube_cel::cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, MapExpr, SelectExpr, operators};

use super::authorizer::{Answers, Question};
use super::values::{self, Budget, Halt, Outcome, TypeName, Value, as_bool, as_optional, no_such_overload};
use super::{Expression, Named, library};

const EXPRESSION_BUDGET: u64 = 1_000_000;
/// Above what Kubernetes' parser takes, and far within a thread's stack.
const MAX_DEPTH: usize = 300;
/// The parser's name for what a macro has gathered so far.
const ACCUMULATOR: &str = "@result";

/// The variables that are the same for every policy of a request.
pub struct Globals {
    pub object: Value,
    pub old_object: Value,
    pub request: Value,
    pub namespace_object: Value,
    /// `authorizer.requestResource`.
    pub request_resource: Question,
}

/// Expressions that share variables and a budget.
pub struct Evaluation<'a> {
    globals: &'a Globals,
    params: &'a Value,
    answers: &'a Answers,
    variables: &'a [Named],
    /// A variable is evaluated when it is first used.
    known: HashMap<&'a str, Outcome>,
    locals: Vec<(&'a str, Value)>,
    /// What is left for all expressions together, and for the one under way.
    total: u64,
    budget: Budget,
    depth: usize,
}

impl<'a> Evaluation<'a> {
    pub fn new(globals: &'a Globals, answers: &'a Answers, total: u64) -> Self {
        let (known, locals, budget) = (HashMap::new(), Vec::new(), Budget(0));
        Self { globals, params: &Value::Null, answers, variables: &[], known, locals, total, budget, depth: 0 }
    }

    pub fn with(self, params: &'a Value, variables: &'a [Named]) -> Self {
        Self { params, variables, ..self }
    }

    pub fn run(&mut self, expression: &'a Expression) -> Outcome {
        let tree = expression.tree.as_ref().map_err(|error| Halt::Error(format!("compilation failed: {error}")))?;
        // A variable's expression is run inside another. It has a budget of its own, and sees none of that one's locals.
        let (outer_budget, outer_locals) = (self.budget.0, std::mem::take(&mut self.locals));
        let total = self.total + outer_budget;
        self.budget.0 = total.min(EXPRESSION_BUDGET);
        self.total = total - self.budget.0;
        let outcome = self.evaluate(tree);
        let left = self.total + self.budget.0;
        (self.budget.0, self.locals) = (left.min(outer_budget), outer_locals);
        self.total = left - self.budget.0;
        outcome
    }

    pub(super) fn evaluate(&mut self, tree: &'a IdedExpr) -> Outcome {
        self.budget.charge(1)?;
        if self.depth == MAX_DEPTH {
            return Err(Halt::OverBudget);
        }
        self.depth += 1;
        let outcome = match &tree.expr {
            Expr::Literal(literal) => Value::try_from(literal.to_val().as_ref()).map_err(Halt::from),
            Expr::Ident(name) => {
                self.resolve(name).ok_or_else(|| Halt::Error(format!("undeclared reference to '{name}'")))
            }
            Expr::Select(select) => self.select(select),
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(comprehension) => self.comprehension(comprehension),
            Expr::List(list) => (list.elements.iter().enumerate())
                .filter_map(|(place, item)| self.entry(item, list.optional_indices.contains(&place)).transpose())
                .collect::<Result<_, _>>()
                .map(values::list),
            Expr::Map(map) => self.map(map),
            Expr::Struct(_) | Expr::Unspecified => Err(Halt::Error("messages cannot be constructed".to_owned())),
        };
        self.depth -= 1;
        outcome
    }

    /// Evaluates `tree` with more local variables.
    pub(super) fn evaluate_with<const N: usize>(
        &mut self,
        locals: [(&'a str, Value); N],
        tree: &'a IdedExpr,
    ) -> Outcome {
        self.locals.extend(locals);
        let outcome = self.evaluate(tree);
        self.locals.truncate(self.locals.len() - N);
        outcome
    }

    fn resolve(&self, name: &str) -> Option<Value> {
        if let Some((_, value)) = self.locals.iter().rfind(|(local, _)| *local == name) {
            return Some(value.clone());
        }
        Some(match name {
            "object" => self.globals.object.clone(),
            "oldObject" => self.globals.old_object.clone(),
            "request" => self.globals.request.clone(),
            "namespaceObject" => self.globals.namespace_object.clone(),
            "params" => self.params.clone(),
            "authorizer" => Value::Opaque(Arc::new(Question::default())),
            _ => return TypeName::named(name),
        })
    }

    fn select(&mut self, select: &'a SelectExpr) -> Outcome {
        let SelectExpr { operand, field, test } = select;
        match &operand.expr {
            Expr::Ident(name) if name == "variables" && *test => {
                return Ok(self.variables.iter().any(|variable| variable.name == *field).into());
            }
            Expr::Ident(name) if name == "variables" => return self.variable(field),
            Expr::Ident(name) if name == "authorizer" && field == "requestResource" => {
                return Ok(Value::Opaque(Arc::new(self.globals.request_resource.clone())));
            }
            _ => {}
        }
        let found = values::index(&self.evaluate(operand)?, &field.as_str().into(), *test)?;
        Ok(if *test { as_optional(&found).flatten().is_some().into() } else { found })
    }

    fn variable(&mut self, name: &'a str) -> Outcome {
        if let Some(known) = self.known.get(name) {
            return known.clone();
        }
        let variable = self.variables.iter().find(|variable| variable.name == name);
        let variable = variable.ok_or_else(|| Halt::Error(format!("no such key: {name}")))?;
        let outcome = self.run(&variable.expression).map_err(|halt| match halt {
            Halt::Error(why) => Halt::Error(format!("composited variable {name:?} fails to evaluate: {why}")),
            other => other,
        });
        self.known.insert(name, outcome.clone());
        outcome
    }

    /// An item of a list or map. One that is marked with `?` is left out if it has no value.
    fn entry(&mut self, tree: &'a IdedExpr, is_optional: bool) -> Result<Option<Value>, Halt> {
        let value = self.evaluate(tree)?;
        if is_optional { as_optional(&value).ok_or_else(no_such_overload) } else { Ok(Some(value)) }
    }

    fn map(&mut self, map: &'a MapExpr) -> Outcome {
        let mut entries = HashMap::new();
        for entry in &map.entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else { return Err(no_such_overload()) };
            let key = values::key(self.evaluate(&entry.key)?)?;
            entries.extend(self.entry(&entry.value, entry.optional)?.map(|value| (key, value)));
        }
        Ok(values::map(entries))
    }

    fn call(&mut self, call: &'a CallExpr) -> Outcome {
        let name = call.func_name.as_str();
        match (name, &call.args[..]) {
            (operators::CONDITIONAL, [condition, then, otherwise]) => {
                let holds = as_bool(self.evaluate(condition)?)?;
                return self.evaluate(if holds { then } else { otherwise });
            }
            (operators::LOGICAL_OR | operators::LOGICAL_AND, terms) => {
                return self.decide(name == operators::LOGICAL_OR, terms.iter(), Self::evaluate);
            }
            (operators::ADD, [gathered, more]) if matches!(&gathered.expr, Expr::Ident(it) if it == ACCUMULATOR) => {
                return self.gather(more);
            }
            _ => {}
        }
        let (qualified, mut args) = match call.target.as_deref() {
            None => (None, Vec::new()),
            // As in `sets.contains(a, b)`.
            Some(IdedExpr { expr: Expr::Ident(prefix), .. }) if self.resolve(prefix).is_none() => {
                (Some(format!("{prefix}.{name}")), Vec::new())
            }
            Some(target) => {
                let receiver = self.evaluate(target)?;
                if let Some(outcome) = self.lazy_method(name, &receiver, &call.args) {
                    return outcome;
                }
                (None, vec![receiver])
            }
        };
        let is_method = !args.is_empty();
        for arg in &call.args {
            args.push(self.evaluate(arg)?);
        }
        library::call(qualified.as_deref().unwrap_or(name), is_method, &args, &mut self.budget, self.answers)
    }

    /// `decisive` if any term is, even beside errors.
    pub(super) fn decide<T>(
        &mut self,
        decisive: bool,
        terms: impl Iterator<Item = T>,
        mut evaluate: impl FnMut(&mut Self, T) -> Outcome,
    ) -> Outcome {
        let mut otherwise = Ok(Value::Bool(!decisive));
        for term in terms {
            match evaluate(self, term).and_then(as_bool) {
                Ok(flag) if flag == decisive => return Ok(Value::Bool(decisive)),
                Ok(_) => {}
                Err(error @ Halt::Error(_)) => otherwise = otherwise.and(Err(error)),
                Err(halt) => return Err(halt),
            }
        }
        otherwise
    }

    /// Adds to the accumulator in place. Copying it would make `map` and `filter` quadratic.
    fn gather(&mut self, more: &'a IdedExpr) -> Outcome {
        let more = self.evaluate(more)?;
        let gathered = self.locals.iter_mut().rfind(|(name, _)| *name == ACCUMULATOR).ok_or_else(no_such_overload)?;
        match (std::mem::replace(&mut gathered.1, Value::Null), more) {
            (Value::List(mut items), Value::List(more)) => {
                Arc::make_mut(&mut items).extend(more.iter().cloned());
                Ok(Value::List(items))
            }
            (count, more) => Ok((count + more)?),
        }
    }

    /// What the parser makes of `all`, `exists`, `exists_one`, `map` and `filter`.
    fn comprehension(&mut self, it: &'a ComprehensionExpr) -> Outcome {
        let range = self.evaluate(&it.iter_range)?;
        let items: Box<dyn Iterator<Item = Value>> = match &range {
            Value::List(items) => Box::new(items.iter().cloned()),
            Value::Map(map) => Box::new(map.map.keys().map(Value::from)),
            _ => return Err(no_such_overload()),
        };
        if let Expr::Call(CallExpr { func_name, args, .. }) = &it.loop_step.expr
            && let (operators::LOGICAL_OR | operators::LOGICAL_AND, [_, test]) = (func_name.as_str(), &args[..])
        {
            let holds = |this: &mut Self, item| this.evaluate_with([(&it.iter_var, item)], test);
            return self.decide(func_name == operators::LOGICAL_OR, items, holds);
        }
        let mut gathered = self.evaluate(&it.accu_init)?;
        for item in items {
            gathered = self.evaluate_with([(ACCUMULATOR, gathered), (&it.iter_var, item)], &it.loop_step)?;
        }
        self.evaluate_with([(ACCUMULATOR, gathered)], &it.result)
    }
}
