//! A column of numbers, standardized for the model.

use serde::{Deserialize, Serialize};
use sinnet::{Error, Result};

/// A written prediction resolves this many digits of the column's standard deviation.
const SIGNIFICANT_DIGITS: f64 = 6.0;
const MAX_DECIMALS: usize = 60;
/// A deviation below this fraction of the mean is only the rounding error of a constant column.
const MIN_RELATIVE_DEVIATION: f64 = 1e-12;

/// A column that the model knows as `(cell - mean) / scale`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::builtin) struct ScaledColumn {
    #[serde(rename = "column")]
    pub(super) name: String,
    mean: f64,
    scale: f64,
    /// What takes the place of a missing cell, where `mean` is not the column's mean.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fill: Option<f64>,
    /// Whether training met missing cells, so that a further input says if the cell is one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) flags_gaps: bool,
    /// A sign such as `$` or `%` that its cells may have beside their number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) unit: Option<char>,
}

impl ScaledColumn {
    /// A column whose cells stay as they are, until it is [fitted](Self::fit).
    pub(super) fn new(name: &str) -> Self {
        Self {
            name: name.trim().into(),
            mean: 0.0,
            scale: 1.0,
            fill: Some(0.0),
            flags_gaps: false,
            unit: None,
        }
    }

    pub(super) fn with_unit(self, unit: Option<char>) -> Self {
        Self { unit, ..self }
    }

    /// Learns the mean and the standard deviation.
    pub(super) fn fit(&mut self, cells: impl Iterator<Item = f64> + Clone) {
        let count = cells.clone().count().max(1) as f64;
        let mean = cells.clone().sum::<f64>() / count;
        let variance = cells.map(|cell| (cell - mean).powi(2)).sum::<f64>() / count;
        let deviation = variance.sqrt();
        self.mean = mean;
        self.scale = if deviation > MIN_RELATIVE_DEVIATION * mean.abs() { deviation } else { 1.0 };
        self.fill = None;
    }

    /// [`fit`](Self::fit) for a feature, whose missing cells are NaN.
    pub(super) fn fit_feature(
        &mut self,
        cells: impl Iterator<Item = f64> + Clone,
        standardize: bool,
    ) {
        self.flags_gaps = cells.clone().any(f64::is_nan);
        self.fit(cells.filter(|cell| !cell.is_nan()));
        let mean = self.mean;
        if !standardize {
            self.mean = 0.0;
            self.scale = 1.0;
        }
        if !self.can_fill_gaps() {
            self.fill = Some(mean);
        }
    }

    pub(super) fn take_scale_of(&mut self, other: &Self) {
        *self = Self { name: std::mem::take(&mut self.name), ..*other };
    }

    /// Whether the column's mean is known. Some stored models that do not standardize lack it.
    pub(super) fn can_fill_gaps(&self) -> bool {
        self.fill.is_some() || self.mean != 0.0 || self.scale != 1.0
    }

    /// Checks what was read from `meta.json`.
    pub(super) fn check(&self) -> Result<()> {
        if self.scale <= 0.0 {
            return Err(Error::mismatch(
                format!("a scale above 0 for {:?}", self.name),
                self.scale,
            ));
        }
        Ok(())
    }

    /// A missing cell is NaN, and counts as the column's mean.
    pub(in crate::builtin) fn encode(&self, cell: f64) -> f32 {
        let cell = if cell.is_nan() { self.fill.unwrap_or(self.mean) } else { cell };
        ((cell - self.mean) / self.scale) as f32
    }

    pub(in crate::builtin) fn decode(&self, output: f32) -> f64 {
        f64::from(output) * self.scale + self.mean
    }

    /// The model's output as the text of a cell.
    pub(in crate::builtin) fn format(&self, output: f32) -> String {
        let decimals = match (SIGNIFICANT_DIGITS - self.scale.log10().floor()) as usize {
            // Three decimals could be read as a group of thousands.
            3 => 4,
            decimals => decimals.min(MAX_DECIMALS),
        };
        format!("{:.decimals$}", self.decode(output))
    }
}
