//! What optimizing did.

use std::fmt;

use serde_json::{Value as Json, json};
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
    /// The result's.
    pub nodes_after: usize,
    /// The comparison of the original with the result, unless that was turned off.
    pub check: Option<Report>,
    /// The change to blame, if the result differs or does not run.
    pub fault: Option<Fault>,
}

/// One application of a rule.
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
        match (&self.check, &self.fault) {
            (Some(check), Some(fault)) => Err(Error::invalid(format!("{fault}\n{check}"))),
            (Some(check), None) if check.verdict != Verdict::Equal => {
                Err(Error::invalid(format!("the result could not be verified\n{check}")))
            }
            _ => Ok(&self.model),
        }
    }

    /// All but the model, as one JSON object.
    pub fn to_json(&self) -> String {
        let change = |change: &Change| json!({ "rule": change.rule, "count": change.count, "nodes_removed": change.nodes_removed });
        let json = json!({
            "nodes_before": self.nodes_before,
            "nodes_after": self.nodes_after,
            "changes": self.changes.iter().map(change).collect::<Json>(),
            "check": self.check.as_ref().map(Report::json),
            "fault": self.fault.as_ref().map(|fault| json!({ "rule": fault.rule, "place": fault.place })),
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
        let width =
            self.changes.iter().map(|change| change.rule.chars().count()).fold(4, usize::max);
        writeln!(f, "{:width$}  {:>7}  {:>7}", "rule", "applied", "nodes")?;
        for Change { rule, count, nodes_removed } in &self.changes {
            writeln!(
                f,
                "{rule:width$}  {count:>7}  {:>7}",
                if *nodes_removed == 0 { String::new() } else { format!("{:+}", -nodes_removed) }
            )?;
        }
        write!(f, "\nnodes: {} -> {}", self.nodes_before, self.nodes_after)?;
        self.check.iter().try_for_each(|check| write!(f, "\n{check}"))?;
        self.fault.iter().try_for_each(|fault| write!(f, "\n{fault}"))
    }
}
