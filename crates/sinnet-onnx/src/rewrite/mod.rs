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

// A `Rule` holds two `Expr`s. A `Sweep` visits each node of a graph, asks the `Matcher` whether a
// rule's pattern ends there, and has `build` turn the replacement into nodes.
mod bindings;
mod build;
mod defaults;
mod expr;
mod log;
mod matcher;
mod rule;
mod scope;
mod sweep;
mod uses;

use std::collections::HashSet;

pub use bindings::Match;
pub(crate) use expr::value;
pub use expr::{Expr, absent, constant, near, one_of, op, optional, var};
pub use log::Change;
pub(crate) use log::Log;
pub use rule::Rule;
pub(crate) use scope::{Computation, Role, Scope};
use sinnet_base::{Error, Result};
use sweep::NoPasses;
pub(crate) use sweep::{Passes, Rewriter, Sweep};
pub(crate) use uses::{Uses, node_count};

use crate::graph::{Graph, Model, Names, Opset, version_of};

impl Model {
    /// Applies `rules` in the graph, its subgraphs and its functions until none matches. At each node
    /// the first rule that matches wins.
    ///
    /// Nothing checks the result; [`optimize`](crate::optimize) does. On an error the model is unchanged.
    pub fn rewrite(&mut self, rules: &[Rule]) -> Result<Vec<Change>> {
        let mut model = prepared(self, rules)?;
        let mut log = Log::unlimited();
        for Body { graph, opset, role } in bodies(&mut model) {
            let mut names = Names::make_unique(graph);
            let rewriter = Rewriter { opset, rules, passes: &NoPasses };
            rewriter.run(graph, role, &mut names, &mut log)?;
        }
        if log.total() > 0 {
            tidy(&mut model);
            model.check()?;
            *self = model;
        }
        Ok(log.into_changes())
    }
}

impl Rule {
    /// A line for each node at which the pattern could end, which says `matches` or why it does not.
    pub fn explain(&self, model: &Model) -> Result<Vec<String>> {
        let rules = std::slice::from_ref(self);
        let mut model = prepared(model, rules)?;
        let mut lines = Vec::new();
        for Body { graph, opset, role } in bodies(&mut model) {
            let rewriter = Rewriter { opset, rules, passes: &NoPasses };
            lines.extend(rewriter.explain(graph, role)?);
        }
        if lines.is_empty() {
            let pattern = &self.pattern;
            lines.push(format!("the pattern ends in {pattern}, and the model has no such node"));
        }
        Ok(lines)
    }
}

/// A model's main graph, or the body of one of its functions.
struct Body<'a> {
    graph: &'a mut Graph,
    opset: i64,
    role: Role,
}

fn bodies(model: &mut Model) -> Vec<Body<'_>> {
    let opset = model.opset();
    let mut bodies = vec![Body { graph: &mut model.graph, opset, role: Role::Main }];
    for function in &mut model.functions {
        let opset = version_of(&function.opsets, "").unwrap_or(0);
        bodies.push(Body { graph: &mut function.body, opset, role: Role::Function });
    }
    bodies
}

/// Checks `model` and `rules`, and returns a copy of the model with its nodes in running order.
pub(crate) fn prepared(model: &Model, rules: &[Rule]) -> Result<Model> {
    for rule in rules {
        rule.check().map_err(|error| error.at(format!("rule {}", rule.name())))?;
    }
    model.check()?;
    if !model.training.is_empty() {
        return Err(Error::invalid(
            "the model has training steps, which change its weights and name its values",
        ));
    }
    let mut model = model.clone();
    model.separate_constants_from_inputs();
    for body in bodies(&mut model) {
        body.graph.sort()?;
    }
    Ok(model)
}

/// Cleans up after rewriting, so that runtimes accept the model.
pub(crate) fn tidy(model: &mut Model) {
    tidy_body(&mut model.graph, &mut model.opsets);
    for function in &mut model.functions {
        tidy_body(&mut function.body, &mut function.opsets);
    }
}

fn tidy_body(body: &mut Graph, opsets: &mut Vec<Opset>) {
    body.visit_graphs(&mut |graph| {
        // Drop the declarations of values that are gone.
        let values: HashSet<String> = graph.own_names().map(Into::into).collect();
        graph.value_info.retain(|info| values.contains(&info.name));

        let mut node_names = HashSet::new();
        for node in &mut graph.nodes {
            // ONNX Runtime refuses two nodes with one name.
            if !node_names.insert(node.name.clone()) {
                node.name.clear();
            }
            // A rule may have brought in an operator of a new domain.
            if node.standard_op().is_empty() && version_of(opsets, &node.domain).is_none() {
                opsets.push(Opset::new(&node.domain, 1));
            }
        }
    });
}
