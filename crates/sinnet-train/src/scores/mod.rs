//! Named scores, and the usual ones for labels and for numbers.

mod classes;
mod label_sets;
mod label_table;
mod numbers;
mod probabilities;

use std::fmt;

pub use classes::{ClassScores, Confusion};
pub use label_sets::LabelSetScores;
pub use label_table::LabelScores;
pub use numbers::NumberScores;
pub use probabilities::ProbabilityScores;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use sinnet::config::Json;
use sinnet::{Error, Result};

/// The name of a score, and how to show it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metric {
    name: String,
    title: String,
    is_fraction: bool,
}

impl Metric {
    /// A score that is shown as it is, such as `0.9312`.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), title: name.into(), is_fraction: false }
    }

    /// A score from 0 to 1, which is shown as a percentage, such as `93.12%`.
    pub fn fraction(name: &str) -> Self {
        Self { is_fraction: true, ..Self::new(name) }
    }

    /// Sets what people see in place of the name, such as `R²` for `r2`.
    pub fn with_title(self, title: &str) -> Self {
        Self { title: title.into(), ..self }
    }

    /// Its name in [`Scores`] and in JSON.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its name in tables and plots.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// Whether it is shown as a percentage.
    pub fn is_fraction(&self) -> bool {
        self.is_fraction
    }

    /// A value of this score as people see it.
    pub fn format(&self, value: f64) -> String {
        if self.is_fraction { format!("{:.2}%", 100.0 * value) } else { format!("{value:.4}") }
    }
}

/// How well a model's predictions match a file: named scores, and any details.
///
/// As JSON it is one object of the scores and the details. Printed, it has a line for each score,
/// unless the task has given it a report of its own.
///
/// ```
/// use sinnet_train::Scores;
///
/// let scores = Scores::new().with("f1", 0.5).with("recall", 0.25).with_detail("total", 8);
/// assert_eq!(scores.get("recall"), Some(0.25));
/// assert_eq!(scores.to_string(), "f1      0.5000\nrecall  0.2500");
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scores {
    scores: Vec<(String, f64)>,
    details: Vec<(String, Json)>,
    report: Option<String>,
    /// Set once the task has returned the scores.
    main: Option<Metric>,
}

impl Scores {
    /// No scores yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds or replaces a score. Training records every score of every epoch.
    pub fn with(mut self, name: &str, value: f64) -> Self {
        self.remove(name);
        self.scores.push((name.into(), value));
        self
    }

    /// Adds or replaces a detail, such as a count or a table, which training does not record.
    pub fn with_detail(mut self, name: &str, value: impl Into<Json>) -> Self {
        self.remove(name);
        self.details.push((name.into(), value.into()));
        self
    }

    /// Sets the text that `sinnet evaluate` prints. Pass text from files through [`printable`].
    pub fn with_report(self, report: String) -> Self {
        Self { report: Some(report), ..self }
    }

    fn remove(&mut self, name: &str) {
        self.scores.retain(|(other, _)| other != name);
        self.details.retain(|(other, _)| other != name);
    }

    /// Marks the main score. Fails if there is none of its name.
    pub(crate) fn with_main(self, main: Metric) -> Result<Self> {
        if !self.iter().any(|(name, _)| name == main.name()) {
            let names = self.iter().map(|(name, _)| name);
            return Err(Error::missing("the task's main score", main.name(), names));
        }
        Ok(Self { main: Some(main), ..self })
    }

    /// The score by which the task compares epochs, such as accuracy or R². Higher is better.
    ///
    /// It is NaN for scores that did not come from [`TrainedModel::evaluate`](crate::TrainedModel::evaluate).
    pub fn main(&self) -> f64 {
        self.main.as_ref().and_then(|main| self.get(main.name())).unwrap_or(f64::NAN)
    }

    /// The score of this name, or the detail if that is a number, such as a regression's `rmse`.
    pub fn get(&self, name: &str) -> Option<f64> {
        match self.iter().find(|(other, _)| *other == name) {
            Some((_, value)) => Some(value),
            None => self.detail(name).and_then(Json::as_f64),
        }
    }

    /// The detail of this name.
    pub fn detail(&self, name: &str) -> Option<&Json> {
        self.details.iter().find(|(other, _)| other == name).map(|(_, value)| value)
    }

    /// The name and value of each score, in the order in which they were added.
    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.scores.iter().map(|(name, value)| (name.as_str(), *value))
    }
}

impl Serialize for Scores {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        for (name, value) in &self.scores {
            object.serialize_entry(name, value)?;
        }
        for (name, value) in &self.details {
            object.serialize_entry(name, value)?;
        }
        object.end()
    }
}

impl fmt::Display for Scores {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(report) = &self.report {
            return formatter.write_str(report);
        }
        let width = self.iter().map(|(name, _)| printable(name).chars().count()).max().unwrap_or(0);
        let mut lines = Vec::new();
        for (name, value) in self.iter() {
            let value = match &self.main {
                Some(main) if main.name() == name => main.format(value),
                _ => Metric::new(name).format(value),
            };
            lines.push(format!("{:width$}  {value}", printable(name)));
        }
        formatter.write_str(&lines.join("\n"))
    }
}

/// Text from a user's file, with control characters escaped so that a terminal only shows them.
pub fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}
