//! What optimizing did.

use std::fmt;

use serde_json::json;
use sinnet_base::{Error, Result};

use crate::compare::{Report, Verdict};
use crate::graph::Model;
use crate::rewrite::Change;

/// The result of [`optimize`](crate::optimize). It prints as a table of what each rule did, and the check.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Optimized {
    pub(super) model: Model,
    /// What each rule and pass did, in the order in which they first applied.
    pub changes: Vec<Change>,
    /// The original's nodes, with those of its subgraphs and functions.
    pub nodes_before: usize,
    /// The result's nodes, counted in the same way.
    pub nodes_after: usize,
    /// The comparison of the original with the result, unless that was turned off.
    pub check: Option<Report>,
    /// The change to blame, if the result differs or does not run.
    pub fault: Option<Fault>,
}

/// The one application of a rule or pass that made the result wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// The name of the rule or pass.
    pub rule: String,
    /// The node or weight that it was applied to.
    pub place: String,
}

impl Optimized {
    /// The new model, or an error if the check did not find it equal to the original.
    pub fn model(&self) -> Result<&Model> {
        if let Some(check) = &self.check {
            if let Some(fault) = &self.fault {
                return Err(Error::invalid(format!("{fault}\n{check}")));
            }
            if check.verdict != Verdict::Equal {
                return Err(Error::invalid(format!("the result could not be verified\n{check}")));
            }
        }
        Ok(&self.model)
    }

    /// All but the model, as one JSON object.
    pub fn to_json(&self) -> String {
        let mut changes = Vec::new();
        for Change { rule, count, nodes_removed } in &self.changes {
            changes.push(json!({ "rule": rule, "count": count, "nodes_removed": nodes_removed }));
        }
        let fault = self
            .fault
            .as_ref()
            .map(|Fault { rule, place }| json!({ "rule": rule, "place": place }));
        let json = json!({
            "nodes_before": self.nodes_before,
            "nodes_after": self.nodes_after,
            "changes": changes,
            "check": self.check.as_ref().map(Report::json),
            "fault": fault,
        });
        format!("{json:#}")
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rule {} is at fault, at the {}", self.rule, self.place)
    }
}

impl fmt::Display for Optimized {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name_widths = self.changes.iter().map(|change| change.rule.chars().count());
        let width = name_widths.fold("rule".len(), usize::max);
        writeln!(f, "{:width$}  {:>7}  {:>7}", "rule", "applied", "nodes")?;
        for Change { rule, count, nodes_removed } in &self.changes {
            let growth = -nodes_removed;
            let growth = if growth == 0 { String::new() } else { format!("{growth:+}") };
            writeln!(f, "{rule:width$}  {count:>7}  {growth:>7}")?;
        }
        write!(f, "\nnodes: {} -> {}", self.nodes_before, self.nodes_after)?;
        if let Some(check) = &self.check {
            write!(f, "\n{check}")?;
        }
        if let Some(fault) = &self.fault {
            write!(f, "\n{fault}")?;
        }
        Ok(())
    }
}
