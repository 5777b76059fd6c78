//! A record of every change. It can also stop the changes after a number of them, which is how
//! a search by halves finds the one at fault.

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

pub(crate) struct Log {
    changes: IndexMap<String, Change>,
    current: usize,
    pub(crate) total: usize,
    /// The number of changes to allow.
    budget: usize,
    /// The rule of the last change that the budget allowed, and its place.
    pub(crate) last: (String, String),
}

impl Log {
    pub(crate) fn new(budget: usize) -> Self {
        Self { changes: IndexMap::new(), current: 0, total: 0, budget, last: Default::default() }
    }

    /// Whether `rule` may make a change at `place`. If so, it must.
    pub(crate) fn allow(&mut self, rule: &str, place: impl Display) -> bool {
        if self.total == self.budget {
            return false;
        }
        self.current = self.changes.get_index_of(rule).unwrap_or_else(|| {
            self.changes
                .insert_full(rule.into(), Change { rule: rule.into(), count: 0, nodes_removed: 0 })
                .0
        });
        self.changes[self.current].count += 1;
        self.total += 1;
        if self.total == self.budget {
            self.last = (rule.into(), place.to_string());
        }
        true
    }

    /// Credits the latest change with nodes that it removed.
    pub(crate) fn removed(&mut self, nodes: isize) {
        self.changes[self.current].nodes_removed += nodes;
    }

    /// Fails once there are more than `limit` changes, since rules that undo each other never end.
    pub(crate) fn check_progress(&self, limit: usize) -> Result<()> {
        match self.changes.values().max_by_key(|change| change.count).filter(|_| self.total > limit)
        {
            Some(Change { rule, count, .. }) => Err(Error::invalid(format!(
                "the rules do not come to an end: {rule} has applied {count} times. Does it match its own result?"
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn into_changes(self) -> Vec<Change> {
        self.changes.into_values().collect()
    }
}
