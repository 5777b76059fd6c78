//! Rules that replace patterns of nodes.
//!
//! ```
//! use sinnet_onnx::rewrite::{Rule, constant, op, var};
//!
//! let x = var("x");
//! let double_negation = Rule::new("double_negation", op("Neg", [op("Neg", [x.clone()])]), &x);
//! let square = Rule::new("square", op("Pow", [x.clone(), 2.0.into()]), &x * &x);
//! let halve = Rule::new("halve", &x / constant("c"), &x * 0.5)
//!     .when(|found| found.constant("c").and_then(|c| c.floats()) == Some(vec![2.0]));
//! ```

mod build;
mod defaults;
mod expr;
mod log;
mod matcher;
mod sweep;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use expr::Kind;
pub(crate) use expr::value;
pub use expr::{Expr, absent, constant, near, one_of, op, optional, var};
pub use log::Change;
pub(crate) use log::Log;
pub use matcher::Match;
use sinnet_base::{Error, Result};
pub(crate) use sweep::{Passes, Role, Scope, Sweep, Uses, weight};

use crate::graph::{Graph, Model, Names, Node, Opset, version_of};

/// The most operators, variables and constants in a pattern.
const MAX_PATTERN_SIZE: usize = 1000;

type Condition = Arc<dyn Fn(&Match) -> bool + Send + Sync>;
type Replace = Arc<dyn Fn(&Match) -> Result<Option<Expr>> + Send + Sync>;

/// A pattern, any conditions, and a replacement for the pattern's last node.
///
/// A pattern matches nodes of one graph, and constants of the graphs round it too. It does not
/// match where one of its inner values is an output or has another reader, unless the rule is
/// [`sharing`](Self::sharing).
#[derive(Clone)]
pub struct Rule {
    name: String,
    pattern: Expr,
    conditions: Vec<Condition>,
    replace: Replace,
    allows_sharing: bool,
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

    /// What reports call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A line for each node at which the pattern could end, which says `matches` or why it does not.
    pub fn explain(&self, model: &Model) -> Result<Vec<String>> {
        let (rules, mut lines) = (std::slice::from_ref(self), Vec::new());
        let mut model = prepared(model, rules)?;
        for (graph, opset, role) in bodies(&mut model) {
            let (mut names, mut log) = (Names::make_unique(graph), Log::new(0));
            let mut sweep = Sweep::new(graph, opset, (rules, &()), &mut names, &mut log);
            sweep.explanations = Some(Vec::new());
            sweep.walk(graph, role)?;
            lines.extend(sweep.explanations.into_iter().flatten());
        }
        if lines.is_empty() {
            lines.push(format!(
                "the pattern ends in {}, and the model has no such node",
                self.pattern
            ));
        }
        Ok(lines)
    }

    fn may_start_at(&self, node: &Node) -> bool {
        ends(&self.pattern)
            .any(|end| matches!(end, Kind::Op(operation) if operation.op_type == node.op_type))
    }

    fn check(&self) -> Result<()> {
        let (mut parts, mut count) = (vec![&self.pattern], 0);
        while let Some(part) = parts.pop() {
            count += 1;
            if count > MAX_PATTERN_SIZE {
                return Err(Error::invalid(format!(
                    "the pattern is over the limit of {MAX_PATTERN_SIZE} parts"
                )));
            }
            if let Kind::Op(operation) = &*part.0 {
                operation.check()?;
            }
            parts.extend(part.children());
        }
        match ends(&self.pattern).all(|end| matches!(end, Kind::Op(_))) {
            true => Ok(()),
            false => Err(Error::invalid("a pattern must end in an operator")),
        }
    }
}

/// What a pattern may have at its top.
fn ends(pattern: &Expr) -> impl Iterator<Item = &Kind> {
    let (mut next, mut others) = (Some(pattern), Vec::new());
    std::iter::from_fn(move || {
        loop {
            let expr = next.take().or_else(|| others.pop())?;
            match &*expr.0 {
                Kind::OneOf(_) | Kind::Output { .. } => others.extend(expr.children()),
                end => return Some(end),
            }
        }
    })
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Rule({:?})", self.name)
    }
}

impl Model {
    /// Applies `rules` in the graph, its subgraphs and its functions until none matches. At each node
    /// the first rule that matches wins.
    ///
    /// Nothing checks the result; [`optimize`](crate::optimize) does. On an error the model is unchanged.
    pub fn rewrite(&mut self, rules: &[Rule]) -> Result<Vec<Change>> {
        let (mut model, mut log) = (prepared(self, rules)?, Log::new(usize::MAX));
        for (graph, opset, role) in bodies(&mut model) {
            Rounds::new(graph, opset, role).run(graph, (rules, &()), &mut log, |_, _, _| {})?;
        }
        if log.total > 0 {
            tidy(&mut model);
            model.check()?;
            *self = model;
        }
        Ok(log.into_changes())
    }
}

fn bodies(model: &mut Model) -> impl Iterator<Item = (&mut Graph, i64, Role)> {
    let opset = model.opset();
    let functions = model.functions.iter_mut().map(|function| {
        (&mut function.body, version_of(&function.opsets, "").unwrap_or(0), Role::Function)
    });
    std::iter::once((&mut model.graph, opset, Role::Main)).chain(functions)
}

/// A copy of `model` that is ready for sweeps.
pub(crate) fn prepared(model: &Model, rules: &[Rule]) -> Result<Model> {
    rules.iter().try_for_each(|rule| {
        rule.check().map_err(|error| error.at(format!("rule {}", rule.name)))
    })?;
    model.check()?;
    if !model.training.is_empty() {
        return Err(Error::invalid(
            "the model has training steps, which change its weights and name its values",
        ));
    }
    let mut model = model.clone();
    model.separate_constants_from_inputs();
    bodies(&mut model).try_for_each(|(graph, ..)| graph.sort())?;
    Ok(model)
}

/// Sweeps of one graph, repeated until one changes nothing.
pub(crate) struct Rounds {
    names: Names,
    opset: i64,
    role: Role,
}

impl Rounds {
    pub(crate) fn new(graph: &mut Graph, opset: i64, role: Role) -> Self {
        Self { names: Names::make_unique(graph), opset, role }
    }

    /// `between` follows each sweep. Returns the facts of the last one.
    pub(crate) fn run(
        mut self,
        graph: &mut Graph,
        work: (&[Rule], &dyn Passes),
        log: &mut Log,
        between: impl Fn(&mut Graph, &mut Sweep, bool),
    ) -> Result<crate::infer::Facts> {
        let size: usize =
            graph.family().iter().map(|graph| graph.nodes.len() + graph.initializers.len()).sum();
        let limit = log.total + 1000 + 50 * size;
        loop {
            let before = log.total;
            let mut sweep = Sweep::new(graph, self.opset, work, &mut self.names, log);
            sweep.limit = limit;
            sweep.walk(graph, self.role)?;
            let is_settled = sweep.log.total == before;
            between(graph, &mut sweep, is_settled);
            if sweep.log.total == before {
                return Ok(sweep.facts);
            }
        }
    }
}

/// Drops the declarations of values that are gone, imports the domains that rules brought in, and
/// clears nodes' names that repeat, which ONNX Runtime refuses.
pub(crate) fn tidy(model: &mut Model) {
    let functions =
        model.functions.iter_mut().map(|function| (&mut function.body, &mut function.opsets));
    for (graph, opsets) in std::iter::once((&mut model.graph, &mut model.opsets)).chain(functions) {
        graph.visit_graphs(&mut |graph| {
            let own: HashSet<String> = graph.own_names().map(Into::into).collect();
            graph.value_info.retain(|info| own.contains(&info.name));
            let mut seen = HashSet::new();
            for node in &mut graph.nodes {
                if !seen.insert(node.name.clone()) {
                    node.name.clear();
                }
                if node.standard_op().is_empty() && version_of(opsets, &node.domain).is_none() {
                    opsets.push(Opset::new(&node.domain, 1));
                }
            }
        });
    }
}
