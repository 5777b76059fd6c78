//! Attention, across the boundaries of its vectors, blocks and tasks.

use super::suite::Suite;
use crate::Attention;

pub(super) fn run(suite: &mut Suite<'_>) {
    let batches: [&[usize]; 5] = [&[], &[0, 0], &[1, 3], &[5, 0, 16, 17, 2], &[49, 13, 101]];
    for lengths in batches {
        for [heads, head_width] in [[1, 1], [3, 5], [2, 32], [1, 72]] {
            for has_extras in [false, true] {
                attention(suite, lengths, heads, head_width, has_extras);
            }
        }
    }
}

/// The extras are a bias and dropout.
fn attention(
    suite: &mut Suite<'_>,
    lengths: &[usize],
    heads: usize,
    head_width: usize,
    has_extras: bool,
) {
    suite.case("attention", (lengths, heads, head_width, has_extras), |ops, inputs| {
        let qkv = inputs.ragged(lengths, 3 * heads * head_width)?;
        let dy = inputs.ragged(lengths, heads * head_width)?;
        let mut settings = Attention::new(heads);
        if has_extras {
            settings.bias = Some(inputs.floats(&[7, heads])?);
            settings.dropout = Some(inputs.dropout_mask(0.25)?);
        }
        let y = ops.attention(&qkv, &settings)?;
        let (d_qkv, d_bias) = ops.backprop_attention(dy.data(), &qkv, &settings)?;
        let mut outputs = vec![y.data().clone(), d_qkv.data().clone()];
        outputs.extend(d_bias);
        Ok(outputs)
    });
}
