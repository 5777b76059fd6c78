//! Finding a dimension that must be the sum of two others.
//!
//! A decoder with a cache takes a mask of `total = past + sequence` positions. ONNX cannot declare that,
//! and exporters name the total as they like, or wrongly, as in `past + 1`. So where a model refuses
//! unrelated sizes, each possible sum is tried on it.

use indexmap::IndexMap;
use sinnet_base::Result;

use super::sizes::{Sizing, Sum};
use super::{Constraints, Generator, Magnitudes};
use crate::compare::interface::TrialValues;

/// Each of these sizes is less than any two together, so none is large enough to be a total by chance.
/// A wrong sum may be large enough in one order, but hardly in both.
const PROBES: [Sizing; 2] = [Sizing::InTurn(&[4, 5, 6, 7]), Sizing::InTurn(&[7, 6, 5, 4])];
/// Only so many of the dimensions are considered, and so many of their sums are tried.
const MAX_DIMENSIONS: usize = 12;
const MAX_CANDIDATES: usize = 40;

impl Generator<'_> {
    /// Makes one dimension the sum of two others from now on, if the model needs that.
    ///
    /// `runs` says whether the model runs on some inputs.
    pub(in crate::compare) fn find_sum(
        &mut self,
        mut runs: impl FnMut(&TrialValues) -> Result<bool>,
    ) -> Result<()> {
        let candidates = candidates(self.constraints);
        if candidates.is_empty() || self.runs_at(PROBES[0], &mut runs)? {
            return Ok(());
        }
        let total = candidates.len();
        for (done, sum) in candidates.into_iter().enumerate() {
            self.constraints.options.show_progress("sums of sizes", done, total)?;
            self.shapes.sum = Some(sum);
            if self.runs_at(PROBES[0], &mut runs)? && self.runs_at(PROBES[1], &mut runs)? {
                return Ok(());
            }
        }
        self.shapes.sum = None;
        Ok(())
    }

    fn runs_at(
        &mut self,
        sizing: Sizing,
        runs: &mut impl FnMut(&TrialValues) -> Result<bool>,
    ) -> Result<bool> {
        let Some(shapes) = self.shapes.extra_set(sizing) else { return Ok(false) };
        // With a copy of the generator, the trials get the same values whatever was probed.
        match self.values.clone().next(&shapes, Magnitudes::StandardNormal) {
            Ok(values) => runs(&values),
            Err(_) => Ok(false),
        }
    }
}

/// Every sum of named dimensions in which some size is free to vary, the likeliest first.
fn candidates(constraints: &Constraints) -> Vec<Sum> {
    let mut is_first_axis: IndexMap<&str, bool> = IndexMap::new();
    for input in constraints.inputs.iter().filter(|input| input.default.is_none()) {
        for (axis, dim) in input.dims().unwrap_or_default().iter().enumerate() {
            if let Some(symbol) = dim.symbol() {
                *is_first_axis.entry(symbol).or_default() |= axis == 0;
            }
        }
    }
    is_first_axis.truncate(MAX_DIMENSIONS);
    let symbols: Vec<&str> = is_first_axis.keys().copied().collect();

    let mut sums = Vec::new();
    for &total in &symbols {
        for (index, &a) in symbols.iter().enumerate() {
            for &b in &symbols[index + 1..] {
                let is_free = |name: &str| !constraints.fixed_sizes.contains_key(name);
                if a != total && b != total && (is_free(total) || is_free(a) || is_free(b)) {
                    sums.push(Sum { total: total.into(), parts: [a.into(), b.into()] });
                }
            }
        }
    }
    sums.sort_by_key(|Sum { total, parts: [a, b] }| {
        // A first axis is usually the batch, which is in no sum.
        let first_axes = [total, a, b].iter().filter(|name| is_first_axis[name.as_str()]).count();
        let is_named_as_total = total.contains("total") || total.contains('+');
        (first_axes, !is_named_as_total)
    });
    sums.truncate(MAX_CANDIDATES);
    sums
}
