//! The built-in rules.
//!
//! Each rule is a function whose comment shows the rewrite and says when it is valid. It applies only
//! where inference proves that. Most rules keep every bit of the result. Those that reorder arithmetic
//! keep it up to rounding. For a sum of products that includes whether it overflows, since runtimes
//! add in any order they like. Such rules leave 16-bit floats alone, in which ordinary values would
//! show both effects.

mod bounds;
mod casts;
mod channels;
mod common;
mod conv;
mod fusions;
mod layout;
mod matmul;
mod no_ops;

use common::ignores_zero_sign;

use crate::rewrite::Rule;

/// The rules that apply unless the user skips them, in the order in which they are tried.
pub(super) fn by_default() -> Vec<Rule> {
    let mut rules = [no_ops::rules(), casts::rules(), layout::rules()].concat();
    // These bring in other kernels or another order of sums, and either may flip the sign of a zero.
    let recomputing =
        [bounds::rules(), matmul::rules(), conv::rules(), channels::rules(), fusions::rules()];
    for rule in recomputing.into_iter().flatten() {
        rules.push(rule.when(ignores_zero_sign));
    }
    rules
}

/// The rules that the user must enable, since their result is not the same on every supported runtime.
pub(super) fn on_request() -> Vec<Rule> {
    vec![fusions::fuse_layer_norm().when(ignores_zero_sign)]
}
