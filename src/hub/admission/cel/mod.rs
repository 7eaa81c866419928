//! CEL as Kubernetes' admission evaluates it.
//!
//! The crate `cel` parses, and `kube-cel` has Kubernetes' functions. The tree is walked here, because their evaluator
//! has no cost limit, no `variables` and no `authorizer`, and takes a field of null for false.

mod authorizer;
mod evaluation;
mod library;
mod macros;
mod spelling;
mod values;

use kube_cel::cel::IdedExpr;
use kube_cel::cel::parser::Parser;
use serde::Deserialize;

pub use self::authorizer::{Answers, Decision, Question};
pub use self::evaluation::{Evaluation, Globals};
pub use self::values::{Halt, Value, from_json};

/// Kubernetes' own limit, by which the hub has checked every expression.
const MAX_NESTING: u16 = 250;
/// The parser takes far more stack for each level than a thread has by default.
const PARSER_STACK: usize = 256 << 20;

/// Source text with its tree. Text that does not parse fails when it is evaluated.
#[derive(Debug, Deserialize)]
#[serde(from = "String")]
pub struct Expression {
    pub source: String,
    tree: Result<IdedExpr, String>,
}

impl From<String> for Expression {
    fn from(source: String) -> Self {
        let parser = || Parser::new().enable_optional_syntax(true).max_recursion_depth(MAX_NESTING);
        let parse = || parser().parse(&spelling::expression(&source)).map_err(|errors| errors.to_string());
        let tree = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, parse);
            thread.map_err(|error| error.to_string())?.join().unwrap_or_else(|_| Err("the parser failed".to_owned()))
        });
        Self { source, tree }
    }
}

impl Expression {
    /// Kubernetes' words for an evaluation that stopped.
    pub fn failure(&self, halt: &Halt) -> String {
        format!("expression '{}' resulted in error: {halt}", self.source)
    }
}

/// A variable of a policy, or a match condition.
#[derive(Debug, Deserialize)]
pub struct Named {
    pub name: String,
    pub expression: Expression,
}

#[cfg(test)]
mod tests;
