//! A rule: a pattern, its conditions and its replacement.

use std::fmt;
use std::sync::Arc;

use sinnet_base::{Error, Result};

use super::bindings::Match;
use super::expr::{Expr, Kind};
use crate::graph::Node;

/// The most operators, variables and constants in a pattern.
const MAX_PATTERN_SIZE: usize = 1000;

/// Whether a rule applies to a match.
type Condition = Arc<dyn Fn(&Match) -> bool + Send + Sync>;
/// What to put in the place of a match, or `None` to leave it.
type Replace = Arc<dyn Fn(&Match) -> Result<Option<Expr>> + Send + Sync>;

/// A pattern, any conditions, and a replacement for the pattern's last node.
///
/// A pattern matches nodes of one graph, and also constants of the graphs that enclose it. It does not
/// match where one of its inner values is an output or has another reader, unless the rule is
/// [`sharing`](Self::sharing).
#[derive(Clone)]
pub struct Rule {
    name: String,
    pub(super) pattern: Expr,
    pub(super) conditions: Vec<Condition>,
    pub(super) replace: Replace,
    pub(super) allows_sharing: bool,
}

impl Rule {
    /// A rule whose replacement is always the same expression of the pattern's variables.
    pub fn new(name: &str, pattern: Expr, replacement: impl Into<Expr>) -> Self {
        let replacement = replacement.into();
        Self::computed(name, pattern, move |_| Some(replacement.clone()))
    }

    /// A rule that works out its replacement from the match, or declines it with `None`.
    pub fn computed(
        name: &str,
        pattern: Expr,
        replace: impl Fn(&Match) -> Option<Expr> + Send + Sync + 'static,
    ) -> Self {
        Self::fallible(name, pattern, move |found| Ok(replace(found)))
    }

    /// Like [`computed`](Self::computed), where an error stops the rewriting.
    pub fn fallible(
        name: &str,
        pattern: Expr,
        replace: impl Fn(&Match) -> Result<Option<Expr>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            pattern,
            conditions: Vec::new(),
            replace: Arc::new(replace),
            allows_sharing: false,
        }
    }

    /// Adds a condition. Where it fails, other ways to match the same nodes are still tried.
    pub fn when(mut self, condition: impl Fn(&Match) -> bool + Send + Sync + 'static) -> Self {
        self.conditions.push(Arc::new(condition));
        self
    }

    /// Also matches where inner values have other readers, whose nodes then stay.
    pub fn sharing(self) -> Self {
        Self { allows_sharing: true, ..self }
    }

    /// The name by which reports and [`OptimizeOptions::skip`](crate::OptimizeOptions::skip) refer to it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A quick test of whether the pattern's last node could be `node`.
    pub(super) fn may_match_at(&self, node: &Node) -> bool {
        may_end_in(&self.pattern, &node.op_type)
    }

    /// Fails if the pattern is too large or malformed.
    pub(super) fn check(&self) -> Result<()> {
        let mut unvisited = vec![&self.pattern];
        let mut size = 0;
        while let Some(part) = unvisited.pop() {
            size += 1;
            if size > MAX_PATTERN_SIZE {
                return Err(Error::invalid(format!(
                    "the pattern is over the limit of {MAX_PATTERN_SIZE} parts"
                )));
            }
            if let Kind::Op(operation) = part.kind() {
                operation.check()?;
            }
            unvisited.extend(part.children());
        }
        if !ends_in_operator(&self.pattern) {
            return Err(Error::invalid("a pattern must end in an operator"));
        }
        Ok(())
    }
}

/// Whether some alternative of `pattern` has `op_type` as its last node.
fn may_end_in(pattern: &Expr, op_type: &str) -> bool {
    match pattern.kind() {
        Kind::Op(operation) => operation.op_type == op_type,
        Kind::OneOf(choices) => choices.iter().any(|choice| may_end_in(choice, op_type)),
        Kind::Output { of, .. } => may_end_in(of, op_type),
        _ => false,
    }
}

/// Whether every alternative of `pattern` ends in a node, rather than in a variable or a constant.
fn ends_in_operator(pattern: &Expr) -> bool {
    match pattern.kind() {
        Kind::Op(_) => true,
        Kind::OneOf(choices) => choices.iter().all(ends_in_operator),
        Kind::Output { of, .. } => ends_in_operator(of),
        _ => false,
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Rule({:?})", self.name)
    }
}
