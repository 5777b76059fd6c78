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
pub(super) struct ScaledColumn {
    #[serde(rename = "column")]
    pub(super) name: String,
    mean: f64,
    scale: f64,
}

impl ScaledColumn {
    /// A column whose cells stay as they are, until it is [fitted](Self::fit).
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.trim().into(), mean: 0.0, scale: 1.0 }
    }

    /// Learns the mean and the standard deviation.
    pub(super) fn fit(&mut self, cells: impl ExactSizeIterator<Item = f64> + Clone) {
        let count = cells.len() as f64;
        let mean = cells.clone().sum::<f64>() / count;
        let variance = cells.map(|cell| (cell - mean).powi(2)).sum::<f64>() / count;
        let deviation = variance.sqrt();
        self.mean = mean;
        self.scale = if deviation > MIN_RELATIVE_DEVIATION * mean.abs() { deviation } else { 1.0 };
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

    pub(super) fn encode(&self, cell: f64) -> f32 {
        ((cell - self.mean) / self.scale) as f32
    }

    pub(super) fn decode(&self, output: f64) -> f64 {
        output * self.scale + self.mean
    }

    /// The model's output as the text of a cell.
    pub(super) fn format(&self, output: f64) -> String {
        let decimals = match (SIGNIFICANT_DIGITS - self.scale.log10().floor()) as usize {
            // Three decimals could be read as a group of thousands.
            3 => 4,
            decimals => decimals.min(MAX_DECIMALS),
        };
        format!("{:.decimals$}", self.decode(output))
    }
}
