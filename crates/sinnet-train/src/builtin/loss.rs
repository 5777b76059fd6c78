//! The losses of the built-in tasks. Each function gives the gradient and the loss.

use sinnet::loss::{CategoricalCrossentropy, L2Distance};
use sinnet::{Result, Tensor, Value};

use super::item::Item;
use super::labels::Labels;
use super::scaled_column::ScaledColumn;

/// The class number of a word that has no label.
const MISSING: u32 = u32::MAX;

/// The squared distance from the standardized targets.
pub(super) fn regression(
    guesses: &Value,
    items: &[&Item],
    target: &ScaledColumn,
) -> Result<(Value, f64)> {
    let truths = items.iter().filter_map(|item| item.target).map(|cell| target.encode(cell));
    let truths = Tensor::new([items.len(), 1], truths.collect())?;
    let (gradient, loss) = L2Distance::new().call(guesses.rows()?, &truths)?;
    Ok((gradient.into(), loss))
}

/// Cross-entropy. The gradient has the form of `guesses`: sequences, or plain rows.
pub(super) fn classification(
    guesses: &Value,
    items: &[&Item],
    labels: &Labels,
    label_smoothing: f64,
) -> Result<(Value, f64)> {
    let class_of = |label: &Option<String>| match label {
        Some(label) => labels.class_of(label),
        None => Ok(MISSING as usize),
    };
    let mut truths: Vec<Vec<usize>> = Vec::with_capacity(items.len());
    for item in items {
        truths.push(item.labels.iter().map(class_of).collect::<Result<_>>()?);
    }

    let cross_entropy = CategoricalCrossentropy::new()
        .missing_class(MISSING.into())
        .label_smoothing(label_smoothing);
    match guesses {
        Value::Sequences(guesses) => {
            let (gradient, loss) = cross_entropy.for_sequences().call(guesses, &truths)?;
            Ok((gradient.into(), loss))
        }
        Value::Ragged(guesses) => {
            let guesses = guesses.clone().into();
            let (gradient, loss) = cross_entropy.for_sequences().call(&guesses, &truths)?;
            Ok((Value::Ragged(gradient.into()), loss))
        }
        _ => {
            let (gradient, loss) = cross_entropy.call(guesses.rows()?, &truths.concat())?;
            Ok((gradient.into(), loss))
        }
    }
}
