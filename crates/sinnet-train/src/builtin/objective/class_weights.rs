//! `training.class_weights`: how much each label's examples count.

use std::collections::BTreeMap;

use sinnet::config::Json;
use sinnet::{Error, Result};
use sinnet_data::composed;

use crate::builtin::item::{Item, truths};
use crate::builtin::labels::Labels;

pub(super) enum ClassWeights {
    Equal,
    /// Each label counts as much in all as any other.
    Balanced,
    /// Labels that are not named have a weight of 1.
    Named(BTreeMap<String, f64>),
}

impl ClassWeights {
    pub(super) fn from_json(json: Json) -> Result<Self> {
        let expected =
            r#"null, "balanced", or a weight above 0 for some labels, as in {"spam": 3}"#;
        let refusal = Error::mismatch(expected, &json);
        if json.is_null() {
            return Ok(Self::Equal);
        }
        if json == "balanced" {
            return Ok(Self::Balanced);
        }
        match serde_json::from_value::<BTreeMap<String, f64>>(json) {
            Ok(weights) if weights.values().all(|&weight| weight > 0.0) => Ok(Self::Named(weights)),
            _ => Err(refusal),
        }
    }

    /// The weight of each class. Where labels are not exclusive, it is that of a row that has the
    /// label, against one that does not.
    pub(super) fn resolve(
        &self,
        labels: &Labels,
        is_multi_label: bool,
        train: &[&Item],
    ) -> Result<Vec<f64>> {
        let mut weights = vec![1.0; labels.names().len()];
        match self {
            Self::Equal => {}
            Self::Balanced => {
                let rows = truths(train).flatten().count() as f64;
                let mean_count = rows / weights.len() as f64;
                for (weight, count) in weights.iter_mut().zip(labels.counts(train)?) {
                    let count = count as f64;
                    let wanted_count = if is_multi_label { rows - count } else { mean_count };
                    // A label of the trained folder may be absent now, and one may be on every row.
                    if count > 0.0 && wanted_count > 0.0 {
                        *weight = wanted_count / count;
                    }
                }
            }
            Self::Named(named) => {
                for (label, &weight) in named {
                    weights[labels.class_of(&composed(label))?] = weight;
                }
            }
        }
        Ok(weights)
    }
}
