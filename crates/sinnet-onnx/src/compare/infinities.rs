//! Which differences count when a generated input is infinite.
//!
//! `inf - inf` and `0 * inf` are NaN. Whether a model meets one of them depends on how its formula is
//! arranged, much as its rounding does, so right rewrites differ in it.

use super::Origin;
use super::trials::Trials;
use crate::evaluate::Value;
use crate::graph::{Model, Tensor};

const SUMS_OF_PRODUCTS: [&str; 5] = ["Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"];

impl Trials<'_> {
    /// Gives the second model's outputs the first's elements, wherever their difference does not count.
    pub(super) fn excuse_lost_infinities(&self, [first, second]: &mut [Vec<Value>; 2]) {
        let has_sums = self.models.into_iter().any(has_sums_of_products);
        let is_excused = |original: f64, other: f64| {
            let is_gain = self.origin == Origin::UsersRules && original.is_nan();
            let is_one_nan = (original.is_nan() && other.is_infinite())
                || (original.is_infinite() && other.is_nan());
            is_gain || (has_sums && is_one_nan)
        };
        for (original, &at) in first.iter().zip(&self.pairing) {
            excuse(original, &mut second[at], &is_excused);
        }
    }
}

fn has_sums_of_products(model: &Model) -> bool {
    let mut nodes = model.graphs().into_iter().flat_map(|graph| &graph.nodes);
    nodes.any(|node| SUMS_OF_PRODUCTS.contains(&node.standard_op()))
}

fn excuse(original: &Value, other: &mut Value, is_excused: &impl Fn(f64, f64) -> bool) {
    match (original, other) {
        (Value::Tensor(a), Value::Tensor(b))
            if a.data_type().is_float()
                && a.data_type() == b.data_type()
                && a.shape() == b.shape() =>
        {
            let element = |at: usize| {
                let source = if is_excused(a.float_at(at), b.float_at(at)) { a } else { &*b };
                source.pattern_at(at)
            };
            *b =
                Tensor::from_patterns(a.data_type(), a.shape().to_vec(), (0..a.len()).map(element));
        }
        (Value::Sequence(a), Value::Sequence(b)) => {
            a.iter().zip(b).for_each(|(a, b)| excuse(a, b, is_excused));
        }
        _ => {}
    }
}
