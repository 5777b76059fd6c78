//! Chains of `Relu`, `Clip`, `Min` and `Max` with constant bounds. All four pass NaN on.

use super::common::{op_on, x};
use crate::graph::{DataType, Tensor};
use crate::infer::Call;
use crate::rewrite::{Expr, Match, Rule, absent, constant, one_of, op};

/// Only limits this small are sure to be folded into one constant afterwards.
const MAX_LIMIT_BYTES: usize = 1 << 16;
/// A little under 2^53, past which `f64` would change an integer.
const MAX_INTEGER_BOUND: f64 = 9e15;

pub(super) fn rules() -> Vec<Rule> {
    vec![merge_bounds(), merge_limits("Min"), merge_limits("Max")]
}

/// Two nodes that each keep their input in an interval become one, such as `Clip(Relu(x))` → `Clip(x)`.
///
/// The bounds must be single numbers that are in order, are not NaN, and add no axes.
fn merge_bounds() -> Rule {
    let pattern = bounding_node(bounding_node(x(), "first"), "second");
    Rule::computed("merge_bounds", pattern, merged_bounds)
}

/// A `Relu`, `Clip`, `Min` or `Max` of `input`, with this label.
fn bounding_node(input: Expr, label: &str) -> Expr {
    let limit = constant(&limit_variable(label));
    let nodes = [
        op("Relu", [input.clone()]),
        op_on("Clip", input.clone()),
        op("Min", [input.clone(), limit.clone()]),
        op("Max", [input, limit]),
    ];
    one_of(nodes.map(|node| node.label(label)))
}

/// The variable for the constant operand of the `Min` or `Max` with this label.
fn limit_variable(label: &str) -> String {
    format!("{label} limit")
}

/// `Min(Min(x, a), b)` → `Min(x, Min(a, b))`, for constants `a` and `b` of one shape and without NaN.
fn merge_limits(op_type: &str) -> Rule {
    let chain = op(op_type, [op(op_type, [x(), constant("a")]), constant("b")]);
    let merged = op(op_type, [x(), op(op_type, [constant("a"), constant("b")])]);
    Rule::new("merge_limits", chain, merged).when(|found| {
        let Some(a) = found.constant("a") else { return false };
        let Some(b) = found.constant("b") else { return false };
        let has_no_nan = |limit: &Tensor| limit.all_elements(|value| !value.is_nan());
        // With a constant `x`, the rule could match its own result.
        found.constant("x").is_none()
            && a.shape() == b.shape()
            && a.byte_count() <= MAX_LIMIT_BYTES
            && has_no_nan(a)
            && has_no_nan(b)
    })
}

/// One end of an interval.
#[derive(Clone, Copy, PartialEq)]
enum Bound {
    At(f64),
    /// A bound that a `Clip` leaves out. That is not the same as an infinite one: ONNX puts the type's
    /// largest finite number there, and some runtimes put infinity.
    Omitted,
}

impl Bound {
    /// The bound of a `Clip`, which is the attribute `name` in older opsets and input `index` in newer ones.
    fn of_clip(clip: Call, name: &str, index: usize) -> Option<Self> {
        if clip.node.input(index).is_some() {
            return Some(Self::At(exact_number(clip.constant(index)?)?));
        }
        Some(clip.node.float(name).map_or(Self::Omitted, Self::At))
    }

    fn unwrap_or(self, if_omitted: f64) -> f64 {
        match self {
            Self::At(value) => value,
            Self::Omitted => if_omitted,
        }
    }
}

/// The only element of a tensor, if `f64` holds it exactly.
fn exact_number(tensor: &Tensor) -> Option<f64> {
    let value = tensor.item()?;
    let is_exact = tensor.data_type().is_float() || value.abs() < MAX_INTEGER_BOUND;
    if is_exact { Some(value) } else { None }
}

/// The interval that a node keeps its input in.
struct Interval {
    low: Bound,
    high: Bound,
}

impl Interval {
    /// The interval of the node with this label, if it is known and has a finite number in it.
    fn of(found: &Match, label: &str) -> Option<Self> {
        let call = found.call(label)?;
        let interval = match call.op() {
            "Relu" => Self::between(0.0, f64::INFINITY),
            "Max" => Self::between(scalar_limit(found, label)?, f64::INFINITY),
            "Min" => Self::between(f64::NEG_INFINITY, scalar_limit(found, label)?),
            _ => {
                Self { low: Bound::of_clip(call, "min", 1)?, high: Bound::of_clip(call, "max", 2)? }
            }
        };
        let is_ordered = interval.min() <= interval.max();
        let has_finite_number =
            interval.min() < f64::INFINITY && interval.max() > f64::NEG_INFINITY;
        if is_ordered && has_finite_number { Some(interval) } else { None }
    }

    fn between(low: f64, high: f64) -> Self {
        Self { low: Bound::At(low), high: Bound::At(high) }
    }

    fn min(&self) -> f64 {
        self.low.unwrap_or(f64::NEG_INFINITY)
    }

    fn max(&self) -> f64 {
        self.high.unwrap_or(f64::INFINITY)
    }

    /// The interval of a node with `self` followed by one with `outer`.
    fn followed_by(&self, outer: &Self) -> Self {
        let merge = |end: f64, bounds: [Bound; 2]| {
            let merged = end.clamp(outer.min(), outer.max());
            let stays_omitted = merged.is_infinite() && bounds.contains(&Bound::Omitted);
            if stays_omitted { Bound::Omitted } else { Bound::At(merged) }
        };
        Self {
            low: merge(self.min(), [self.low, outer.low]),
            high: merge(self.max(), [self.high, outer.high]),
        }
    }
}

/// The constant operand of the `Min` or `Max` with this label, if it is one number that adds no axes.
fn scalar_limit(found: &Match, label: &str) -> Option<f64> {
    let limit = found.constant(&limit_variable(label))?;
    if limit.rank() > found.fact("x").rank().unwrap_or(0) {
        return None;
    }
    exact_number(limit)
}

fn merged_bounds(found: &Match) -> Option<Expr> {
    let first_op = found.call("first")?.op();
    let second_op = found.call("second")?.op();
    if first_op == "Relu" && second_op == "Relu" {
        return Some(op("Relu", [x()]));
    }
    let interval = Interval::of(found, "first")?.followed_by(&Interval::of(found, "second")?);
    let data_type = found.data_type("x")?;
    let opset = found.opset();
    let had_clip = first_op == "Clip" || second_op == "Clip";

    let is_one_sided = interval.min().is_infinite() || interval.max().is_infinite();
    if is_one_sided && !had_clip {
        return min_or_max(&interval, data_type, opset);
    }
    if opset < 11 {
        return clip_with_attributes(&interval, data_type);
    }
    // Runtimes have `Clip` for fewer types than the standard allows.
    let runtimes_have_clip = match data_type {
        DataType::F32 => true,
        DataType::F64 | DataType::I32 | DataType::I64 => opset >= 12,
        _ => false,
    };
    if !had_clip && !runtimes_have_clip {
        return None;
    }
    let input_for = |bound| match bound {
        Bound::At(value) => scalar(data_type, value),
        Bound::Omitted => absent(),
    };
    Some(op("Clip", [x(), input_for(interval.low), input_for(interval.high)]))
}

/// The node for an interval with one infinite end.
fn min_or_max(interval: &Interval, data_type: DataType, opset: i64) -> Option<Expr> {
    // Before opset 8, these operators do not broadcast.
    if opset < 8 {
        return None;
    }
    if interval.min().is_infinite() {
        Some(op("Min", [x(), scalar(data_type, interval.max())]))
    } else {
        Some(op("Max", [x(), scalar(data_type, interval.min())]))
    }
}

/// A `Clip` as opsets before 11 have it, with its bounds in float32 attributes.
fn clip_with_attributes(interval: &Interval, data_type: DataType) -> Option<Expr> {
    if data_type != DataType::F32 {
        return None;
    }
    let mut clip = op("Clip", [x()]);
    if let Bound::At(low) = interval.low {
        clip = clip.attr("min", low as f32);
    }
    if let Bound::At(high) = interval.high {
        clip = clip.attr("max", high as f32);
    }
    Some(clip)
}

fn scalar(data_type: DataType, value: f64) -> Expr {
    Tensor::from_floats(data_type, Vec::new(), [value]).into()
}
