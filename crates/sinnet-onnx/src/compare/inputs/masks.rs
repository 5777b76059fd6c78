//! Inputs that say which positions of a padded batch hold tokens.
//!
//! Such a *mask* has a row for each sequence, with ones and then zeros. Models multiply it by a huge
//! number, so any other value overflows, and fused attention reads only the length of each row.

use sinnet_ops::RandomStream;

use super::roles::Role;
use crate::compare::interface::PairedInput;
use crate::graph::{DataType, Model, Tensor, Type};

/// Whether `model` may compute attention. One that does not has no such masks.
pub(super) fn has_attention(model: &Model) -> bool {
    model.all_nodes().any(|node| node.op_type == "Softmax" || node.op_type.contains("Attention"))
}

/// Whether `input` is a mask, by what the graph does with it or by its name.
pub(super) fn is_mask(input: &PairedInput, role: &Role) -> bool {
    let Some(Type::Tensor(data_type, Some(dims))) = &input.value_type else { return false };
    if dims.len() != 2 || role.range.is_some() {
        return false;
    }
    let name = input.name().to_lowercase();
    let is_named_so = if data_type.is_float() {
        name.contains("attention_mask")
    } else {
        // In a mask of padding, the ones come last.
        name.split(|c: char| !c.is_alphabetic()).any(|word| word == "mask") && !name.contains("pad")
    };
    data_type.is_real() && (role.keeps_scores || is_named_so)
}

/// A mask of `[rows, length]`. About half of its rows are full, and none is all zeros.
pub(super) fn draw(
    data_type: DataType,
    [rows, length]: [usize; 2],
    random: &mut RandomStream,
) -> Tensor {
    let mut elements = Vec::new();
    for _ in 0..rows {
        let is_full = length == 0 || random.below(2) == 0;
        let ones = if is_full { length } else { 1 + random.below(length) };
        elements.extend((0..length).map(|position| if position < ones { 1.0 } else { 0.0 }));
    }
    Tensor::from_floats(data_type, vec![rows, length], elements)
}
