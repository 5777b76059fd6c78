//! Seeded inputs that are likely to tell two models apart.
//!
//! - `constraints` checks the values, shapes and ranges that the caller gives.
//! - `shapes` chooses several sets of shapes, with sizes for open dimensions from `sizes`. For each set
//!   it asks `roles` which values each input can take, `tables` which indices are worth trying, and
//!   `cost` and `memory` how many trials are affordable. `sums` finds a size that depends on others.
//! - `values` fills one set of shapes for each trial, with numbers from `elements` or `masks`.
//! - `edge_cases` adds trials with empty axes, NaN and the like, except where `hazards` says that
//!   they could crash the evaluator.
//!
//! A seed must always give the same inputs, so the order in which random numbers are drawn matters.

mod constants;
mod constraints;
mod cost;
mod edge_cases;
mod elements;
mod hazards;
mod masks;
pub(super) mod memory;
mod roles;
mod shapes;
mod sizes;
mod special_values;
mod sums;
mod tables;
mod values;

pub(super) use constraints::Constraints;
pub(super) use edge_cases::EdgeCase;
use edge_cases::EdgeCases;
use shapes::ShapePlanner;
pub(super) use shapes::ShapeSet;
use sinnet_base::Result;
pub(super) use special_values::SpecialValue;
pub(super) use values::Magnitudes;
use values::ValueGenerator;

use crate::graph::Model;

/// The parts that together generate the inputs of one comparison.
pub(super) struct Generator<'a> {
    pub(super) constraints: &'a Constraints<'a>,
    pub(super) shapes: ShapePlanner<'a>,
    pub(super) values: ValueGenerator<'a>,
    pub(super) edge_cases: EdgeCases<'a>,
}

impl<'a> Generator<'a> {
    pub(super) fn new(
        [first, second]: [&Model; 2],
        constraints: &'a Constraints<'a>,
    ) -> Result<Self> {
        let models = [first.flattened()?, second.flattened()?];
        Ok(Self {
            constraints,
            values: ValueGenerator::new(&models, constraints),
            edge_cases: EdgeCases::new(&models, constraints),
            shapes: ShapePlanner::new(models, constraints),
        })
    }
}
