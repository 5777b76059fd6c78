//! Counting rewrites, for the report and so that a faulty one can be found by bisection.
//!
//! Every change is recorded before it is made. A log with a budget refuses all changes after that
//! many. Since rewriting is deterministic, this gives the model as it was at any point of a run.

use std::fmt::Display;

use indexmap::IndexMap;
use sinnet_base::{Error, Result};

/// What one rule or pass did to a model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// The name of the rule or pass.
    pub rule: String,
    /// How often it applied.
    pub count: usize,
    /// How many nodes that removed, less those that it added.
    pub nodes_removed: isize,
}

/// One change: the rule or pass that made it, and the node or weight that it applied to.
pub(crate) struct Application {
    pub(crate) rule: String,
    pub(crate) place: String,
}

pub(crate) struct Log {
    /// By the name of the rule, in the order in which the rules first applied.
    changes: IndexMap<String, Change>,
    /// The position in `changes` of the rule that applied last.
    latest: usize,
    total: usize,
    budget: usize,
    last_of_budget: Option<Application>,
}

impl Log {
    pub(crate) fn unlimited() -> Self {
        Self::with_budget(usize::MAX)
    }

    /// A log that allows only the first `budget` changes.
    pub(crate) fn with_budget(budget: usize) -> Self {
        Self { changes: IndexMap::new(), latest: 0, total: 0, budget, last_of_budget: None }
    }

    /// The number of changes so far.
    pub(crate) fn total(&self) -> usize {
        self.total
    }

    /// Records that `rule` makes a change at `place`, unless the budget is used up.
    ///
    /// The caller must make the change if this returns true, and must not otherwise.
    #[must_use]
    pub(crate) fn try_record(&mut self, rule: &str, place: impl Display) -> bool {
        if self.total == self.budget {
            return false;
        }
        if let Some(position) = self.changes.get_index_of(rule) {
            self.latest = position;
        } else {
            self.latest = self.changes.len();
            let change = Change { rule: rule.into(), count: 0, nodes_removed: 0 };
            self.changes.insert(rule.into(), change);
        }
        self.changes[self.latest].count += 1;
        self.total += 1;
        if self.total == self.budget {
            self.last_of_budget = Some(Application { rule: rule.into(), place: place.to_string() });
        }
        true
    }

    /// Notes that the latest change removed `count` nodes.
    pub(crate) fn note_removed(&mut self, count: usize) {
        self.changes[self.latest].nodes_removed += count as isize;
    }

    /// Notes that the latest change added `count` nodes.
    pub(crate) fn note_added(&mut self, count: usize) {
        self.changes[self.latest].nodes_removed -= count as isize;
    }

    /// Fails once there are more than `max_changes`, since rules that undo each other never end.
    pub(super) fn check_not_endless(&self, max_changes: usize) -> Result<()> {
        if self.total > max_changes
            && let Some(busiest) = self.changes.values().max_by_key(|change| change.count)
        {
            return Err(Error::invalid(format!(
                "the rules do not come to an end: {} has applied {} times. Does it match its own result?",
                busiest.rule, busiest.count
            )));
        }
        Ok(())
    }

    /// The change that used up the budget, if one did.
    pub(crate) fn into_last_of_budget(self) -> Option<Application> {
        self.last_of_budget
    }

    pub(crate) fn into_changes(self) -> Vec<Change> {
        self.changes.into_values().collect()
    }
}
