//! How an ONNX model's inputs and outputs stand for batches of sequences.
//!
//! ONNX has only plain tensors. So a batch is two inputs: the rows of all its sequences joined, and
//! then an `int64` vector of their lengths, which is named `lengths` or `lengths_N`.

use sinnet_onnx::{DataType, Model, Type, ValueInfo};

/// The name of the first input that cuts rows into sequences.
pub(crate) const LENGTHS: &str = "lengths";

/// Whether `input` holds the lengths of sequences.
pub(crate) fn is_lengths(input: &ValueInfo) -> bool {
    let Some(suffix) = input.name.strip_prefix(LENGTHS) else { return false };
    let is_numbered = suffix.strip_prefix('_').is_some_and(|rest| rest.parse::<usize>().is_ok());
    let is_int64 = matches!(input.value_type, Some(Type::Tensor(DataType::I64, _)));
    is_int64 && (suffix.is_empty() || is_numbered)
}

/// Whether the model has a required input at `position` that holds the lengths of sequences.
pub(crate) fn takes_lengths(model: &Model, position: usize) -> bool {
    model.required_inputs().get(position).is_some_and(|input| is_lengths(input))
}

/// Whether the model takes a padded batch with each sequence's length and column, as a wrapped RNN's does.
pub(crate) fn takes_columns(model: &Model) -> bool {
    model.required_inputs().last().is_some_and(|input| input.name == "sinnet_padded_columns")
}

/// Whether the model has one output, whose first axis has the name of its first input's first axis.
/// The output then has a row for each row of that input.
pub(crate) fn keeps_rows(model: &Model) -> bool {
    let [output] = &model.graph.outputs[..] else { return false };
    let Some(&input) = model.required_inputs().first() else { return false };
    first_axis_name(input).is_some() && first_axis_name(input) == first_axis_name(output)
}

fn first_axis_name(info: &ValueInfo) -> Option<&str> {
    let Some(Type::Tensor(_, Some(dims))) = &info.value_type else { return None };
    dims.first()?.symbol()
}
