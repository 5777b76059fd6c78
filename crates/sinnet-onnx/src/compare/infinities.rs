//! Which differences count when a generated input is infinite.
//!
//! `inf - inf` and `0 * inf` are NaN. Whether a model computes one of them depends on how its formula
//! is arranged, much as its rounding does. So a correct rewrite can turn an infinity into NaN, or back.

use super::options::Origin;
use super::runner::Runner;
use crate::evaluate::Value;
use crate::graph::{Model, Tensor};

/// Operators that add up products, in an order that a rewrite may change.
const SUMS_OF_PRODUCTS: [&str; 5] = ["Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"];

/// The differences between two elements that do not count.
#[derive(Clone, Copy)]
struct Excuses {
    /// One is NaN, and the other is infinite.
    nan_against_infinity: bool,
    /// The first model's is NaN, whatever the second model's is.
    nan_in_first: bool,
}

/// Copies the first model's elements over the second's, wherever their difference does not count.
pub(super) fn excuse_differences(runner: &Runner, origin: Origin, outputs: &mut [Vec<Value>; 2]) {
    let excuses = Excuses {
        nan_against_infinity: runner.models.iter().any(has_sums_of_products),
        nan_in_first: origin == Origin::UsersRules,
    };
    let [first, second] = outputs;
    for (output, &partner) in first.iter().zip(&runner.output_partners) {
        excuses.apply(output, &mut second[partner]);
    }
}

fn has_sums_of_products(model: &Model) -> bool {
    model.all_nodes().any(|node| SUMS_OF_PRODUCTS.contains(&node.standard_op()))
}

impl Excuses {
    fn apply(self, first: &Value, second: &mut Value) {
        match (first, second) {
            (Value::Tensor(first), Value::Tensor(second)) => self.apply_to_tensor(first, second),
            (Value::Sequence(first), Value::Sequence(second)) => {
                for (first, second) in first.iter().zip(second) {
                    self.apply(first, second);
                }
            }
            _ => {}
        }
    }

    fn apply_to_tensor(self, first: &Tensor, second: &mut Tensor) {
        if !first.data_type().is_float() || !first.has_type_and_shape_of(second) {
            return;
        }
        let patterns = (0..first.len()).map(|index| {
            if self.cover(first.float_at(index), second.float_at(index)) {
                first.pattern_at(index)
            } else {
                second.pattern_at(index)
            }
        });
        *second = Tensor::from_patterns(first.data_type(), first.shape().to_vec(), patterns);
    }

    fn cover(self, first: f64, second: f64) -> bool {
        let is_nan_against_infinity =
            (first.is_nan() && second.is_infinite()) || (first.is_infinite() && second.is_nan());
        (self.nan_against_infinity && is_nan_against_infinity)
            || (self.nan_in_first && first.is_nan())
    }
}
