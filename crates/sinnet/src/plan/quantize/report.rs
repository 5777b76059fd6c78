//! What quantizing chose, and how near the plan is to the full model.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use sinnet_ops::fused::{Precision, Rounding};

use crate::plan::precisions::MatmulKey;
use crate::{Error, Result};

/// The precisions of a [quantized plan](crate::Model::compile_quantized), and its error on the
/// sample. It prints as a line about the error, and a line for each layer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Quantization {
    /// The smallest cosine between an output row of the plan and that of the full model.
    pub cosine: f64,
    /// The smallest cosine that the caller allowed.
    pub min_cosine: f64,
    /// The largest absolute difference between an output of the plan and that of the full model.
    pub largest_error: f64,
    /// The number of output rows that were compared.
    pub rows: usize,
    /// Each dense layer that the plan ran for the sample, in the model's order.
    pub layers: Vec<QuantizedLayer>,
}

/// A dense layer of a quantized plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct QuantizedLayer {
    /// Where it is in the model, as an error would say it: `chain[1] > residual > maxout`.
    pub path: String,
    /// The number of its weights.
    pub weight_count: usize,
    /// The type of the numbers that it multiplies.
    #[serde(with = "precision_by_name")]
    pub precision: Precision,
    /// Why its precision is no narrower. A layer in 8 bits needs no reason.
    pub reason: Option<String>,
    /// See [`MatmulKey::layer`].
    pub(super) position: usize,
    pub(super) input_ranges: Vec<f32>,
}

impl Quantization {
    /// All that is needed to make the same plan again from a copy of the model.
    #[doc(hidden)]
    pub fn to_json(&self) -> Result<String> {
        serde_json::to_string(self).map_err(Error::invalid)
    }

    /// Reads what [`to_json`](Self::to_json) wrote.
    #[doc(hidden)]
    pub fn from_json(json: &str) -> Result<Self> {
        serde_json::from_str(json).map_err(Error::invalid)
    }
}

/// How to pack those of `layers` that are not in `f32`.
pub(super) fn choices(
    layers: &[QuantizedLayer],
    checks_noise: bool,
) -> BTreeMap<MatmulKey, Rounding> {
    let mut choices = BTreeMap::new();
    for layer in layers {
        if layer.precision == Precision::F32 {
            continue;
        }
        let key = MatmulKey {
            layer: layer.position,
            input_width: layer.input_ranges.len(),
            weight_count: layer.weight_count,
        };
        let input_ranges = layer.input_ranges.clone();
        choices.insert(key, Rounding { precision: layer.precision, input_ranges, checks_noise });
    }
    choices
}

impl fmt::Display for Quantization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.layers.is_empty() {
            return write!(f, "nothing is quantized: the plan has no compiled dense layer");
        }
        let Self { cosine, min_cosine, largest_error, rows, layers } = self;
        let quantized = layers.iter().filter(|layer| layer.precision != Precision::F32).count();
        write!(f, "quantized {quantized} of {} dense layers: ", layers.len())?;
        write!(f, "smallest cosine {cosine:.6} ({min_cosine} allowed) ")?;
        write!(f, "and largest error {largest_error:.1e} in {rows} output rows")?;
        for layer in layers {
            let name = layer.precision.to_string();
            write!(f, "\n  {name:7} {}, {} weights", layer.path, layer.weight_count)?;
            if let Some(reason) = &layer.reason {
                write!(f, ": {reason}")?;
            }
        }
        Ok(())
    }
}

/// Stores a [`Precision`], whose own crate does not use serde.
mod precision_by_name {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Precision;

    pub(super) fn serialize<S: Serializer>(
        precision: &Precision,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.collect_str(precision)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Precision, D::Error> {
        let name = String::deserialize(from)?;
        let all = [Precision::F32, Precision::I16, Precision::I8];
        let found = all.into_iter().find(|precision| precision.to_string() == name);
        found.ok_or_else(|| D::Error::custom(format!("unknown precision {name:?}")))
    }
}
