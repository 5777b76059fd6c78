//! The ways in which tables say that a value is missing.

use serde::{Deserialize, Serialize};

/// What pandas, R, spreadsheets, databases and the UCI repository write.
const USUAL: [&str; 10] = ["", "NA", "N/A", "n/a", "NaN", "nan", "?", "null", "NULL", "#N/A"];

/// The texts of cells that stand for a missing value: the usual ones, and any that are added.
///
/// ```
/// let gaps = sinnet_data::Gaps::with(vec!["-999".into()]);
/// assert!(gaps.contains("NA") && gaps.contains("-999") && !gaps.contains("none"));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Gaps {
    added: Vec<String>,
}

impl Gaps {
    /// The usual ones and these.
    pub fn with(added: Vec<String>) -> Self {
        Self { added }
    }

    /// Whether none was added.
    pub fn are_usual(&self) -> bool {
        self.added.is_empty()
    }

    /// Whether the [text](super::Table::text) of a cell is one of them.
    pub fn contains(&self, text: &str) -> bool {
        USUAL.contains(&text) || self.added.iter().any(|added| added == text)
    }
}
