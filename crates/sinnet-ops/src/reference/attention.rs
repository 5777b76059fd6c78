//! Attention, one query of one head at a time.

use std::ops::Range;

use super::{Float, elementwise, rowwise};
use crate::backend::Heads;

/// One row of a sequence, as one head sees it.
struct Query<'a> {
    shape: Heads<'a>,
    /// The rows of its sequence.
    rows: Range<usize>,
    row: usize,
    head: usize,
}

/// The three parts of a row of `qkv`.
#[derive(Clone, Copy)]
enum Part {
    Query,
    Key,
    Value,
}

/// Every query, in order of rows and then of heads.
fn queries(shape: Heads<'_>) -> Vec<Query<'_>> {
    let mut queries = Vec::new();
    for rows in shape.sequences() {
        for row in rows.clone() {
            for head in 0..shape.count {
                queries.push(Query { shape, rows: rows.clone(), row, head });
            }
        }
    }
    queries
}

impl Query<'_> {
    /// Where `qkv` has this head's `part` of a row.
    fn in_qkv(&self, part: Part, row: usize) -> Range<usize> {
        let start =
            (3 * row + part as usize) * self.shape.width() + self.head * self.shape.head_width;
        start..start + self.shape.head_width
    }

    /// Where the output has this query's values.
    fn in_output(&self) -> Range<usize> {
        let start = self.row * self.shape.width() + self.head * self.shape.head_width;
        start..start + self.shape.head_width
    }

    /// How much it attends to each row of its sequence, before dropout.
    fn weights<F: Float>(&self, qkv: &[F], bias: &[F]) -> Vec<F> {
        let query = &qkv[self.in_qkv(Part::Query, self.row)];
        let mut scores = Vec::with_capacity(self.rows.len());
        for key_row in self.rows.clone() {
            let key = &qkv[self.in_qkv(Part::Key, key_row)];
            let mut score = dot(query, key) * F::of(self.shape.scale());
            if !bias.is_empty() {
                score += bias[self.shape.bias_position(self.head, self.row, key_row)];
            }
            scores.push(score);
        }
        let mut weights = vec![F::zero(); scores.len()];
        rowwise::softmax(scores.len(), 1.0, &scores, &mut weights);
        weights
    }

    /// Its weights, or their gradient, after dropout.
    fn dropped<F: Float>(&self, values: &[F]) -> Vec<F> {
        let mut dropped = values.to_vec();
        if let Some(mask) = self.shape.mask {
            let start = self.shape.mask_position(self.head, self.row);
            elementwise::dropout(mask, start, values, &mut dropped);
        }
        dropped
    }
}

fn dot<F: Float>(a: &[F], b: &[F]) -> F {
    a.iter().zip(b).map(|(&a, &b)| a * b).sum()
}

/// `total += factor * x`.
fn add_scaled<F: Float>(factor: F, x: &[F], total: &mut [F]) {
    for (total, &x) in total.iter_mut().zip(x) {
        *total += factor * x;
    }
}

/// [`Kernel::Attention`](crate::backend::Kernel::Attention).
pub(super) fn forward<F: Float>(shape: Heads<'_>, qkv: &[F], bias: &[F], y: &mut [F]) {
    y.fill(F::zero());
    for query in queries(shape) {
        let weights = query.dropped(&query.weights(qkv, bias));
        for (row, weight) in query.rows.clone().zip(weights) {
            add_scaled(weight, &qkv[query.in_qkv(Part::Value, row)], &mut y[query.in_output()]);
        }
    }
}

/// [`Kernel::AttentionBackward`](crate::backend::Kernel::AttentionBackward).
pub(super) fn backward<F: Float>(
    shape: Heads<'_>,
    [dy, qkv, bias]: [&[F]; 3],
    [d_qkv, d_bias]: [&mut [F]; 2],
) {
    d_qkv.fill(F::zero());
    d_bias.fill(F::zero());
    for query in queries(shape) {
        let dy = &dy[query.in_output()];
        let weights = query.weights(qkv, bias);

        let mut d_dropped = Vec::with_capacity(weights.len());
        for (row, weight) in query.rows.clone().zip(query.dropped(&weights)) {
            let value = query.in_qkv(Part::Value, row);
            d_dropped.push(dot(dy, &qkv[value.clone()]));
            add_scaled(weight, dy, &mut d_qkv[value]);
        }
        let d_weights = query.dropped(&d_dropped);

        // Raising one score lowers all other weights.
        let mean_gradient = dot(&weights, &d_weights);
        let own = query.in_qkv(Part::Query, query.row);
        for (offset, row) in query.rows.clone().enumerate() {
            let d_score = weights[offset] * (d_weights[offset] - mean_gradient);
            if !d_bias.is_empty() {
                d_bias[shape.bias_position(query.head, query.row, row)] += d_score;
            }
            let key = query.in_qkv(Part::Key, row);
            let d_product = d_score * F::of(shape.scale());
            add_scaled(d_product, &qkv[key.clone()], &mut d_qkv[own.clone()]);
            add_scaled(d_product, &qkv[own.clone()], &mut d_qkv[key]);
        }
    }
}
