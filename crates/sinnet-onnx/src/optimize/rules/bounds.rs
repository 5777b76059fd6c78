//! Chains of `Relu`, `Clip`, `Min` and `Max` with constant bounds. All four pass NaN on.

use super::{on, x};
use crate::graph::{DataType, Tensor};
use crate::rewrite::{Expr, Match, Rule, absent, constant, one_of, op};

pub(super) fn rules() -> Vec<Rule> {
    vec![merge_bounds(), merge_limits("Min"), merge_limits("Max")]
}

/// Two nodes that each keep their input in an interval become one. Assumes that the bounds are single
/// numbers, in order and not NaN, which add no axes.
fn merge_bounds() -> Rule {
    let bounding = |input: Expr, label: &str| {
        let limit = constant(&format!("{label} limit"));
        let [least, most] = ["Min", "Max"].map(|name| op(name, [input.clone(), limit.clone()]));
        let nodes = [op("Relu", [input.clone()]), on("Clip", input), least, most];
        one_of(nodes.map(|node| node.label(label)))
    };
    Rule::computed("merge_bounds", bounding(bounding(x(), "first"), "second"), merge)
}

/// `Min(Min(x, a), b)` is `Min(x, Min(a, b))`. Assumes that `a` and `b` have one shape and no NaN.
fn merge_limits(op_type: &str) -> Rule {
    let chain = op(op_type, [op(op_type, [x(), constant("a")]), constant("b")]);
    let merged = op(op_type, [x(), op(op_type, [constant("a"), constant("b")])]);
    Rule::new("merge_limits", chain, merged).when(|found| {
        let (Some(a), Some(b)) = (found.constant("a"), found.constant("b")) else { return false };
        let has_no_nan = |limit: &Tensor| limit.all_elements(|value| !value.is_nan());
        // Only small constants are sure to fold into one.
        found.constant("x").is_none()
            && a.shape() == b.shape()
            && a.byte_count() <= 1 << 16
            && has_no_nan(a)
            && has_no_nan(b)
    })
}

/// The interval that a node keeps its input in.
///
/// `None` is a bound that a `Clip` leaves out. That is not the same as an infinite one: ONNX puts the
/// type's largest finite number there, and some runtimes put infinity.
struct Interval {
    low: Option<f64>,
    high: Option<f64>,
}

impl Interval {
    fn of(found: &Match, label: &str) -> Option<Self> {
        let call = found.call(label)?;
        // Past 2^53, `f64` would change an integer.
        let exact = |tensor: &Tensor| {
            tensor.item().filter(|item| tensor.data_type().is_float() || item.abs() < 9e15)
        };
        let limit = || {
            let tensor = found.constant(&format!("{label} limit"))?;
            exact(tensor).filter(|_| tensor.rank() <= found.fact("x").rank().unwrap_or(0))
        };
        let clip_bound = |name, index| match call.node.input(index) {
            Some(_) => call.constant(index).and_then(exact).map(Some),
            None => Some(call.node.float(name)),
        };
        let interval = match call.op() {
            "Relu" => Self { low: Some(0.0), high: Some(f64::INFINITY) },
            "Max" => Self { low: Some(limit()?), high: Some(f64::INFINITY) },
            "Min" => Self { low: Some(f64::NEG_INFINITY), high: Some(limit()?) },
            _ => Self { low: clip_bound("min", 1)?, high: clip_bound("max", 2)? },
        };
        let (low, high) = interval.ends();
        (low <= high && low < f64::INFINITY && high > f64::NEG_INFINITY).then_some(interval)
    }

    fn ends(&self) -> (f64, f64) {
        (self.low.unwrap_or(f64::NEG_INFINITY), self.high.unwrap_or(f64::INFINITY))
    }

    /// The interval of `self` followed by `outer`.
    fn followed_by(&self, outer: &Self) -> Self {
        let (low, high) = self.ends();
        let (outer_low, outer_high) = outer.ends();
        let bound = |end: f64, is_left_out: bool| {
            let merged = end.clamp(outer_low, outer_high);
            (merged.is_finite() || !is_left_out).then_some(merged)
        };
        Self {
            low: bound(low, self.low.is_none() || outer.low.is_none()),
            high: bound(high, self.high.is_none() || outer.high.is_none()),
        }
    }
}

fn merge(found: &Match) -> Option<Expr> {
    let ops = [found.call("first")?.op(), found.call("second")?.op()];
    if ops == ["Relu"; 2] {
        return Some(op("Relu", [x()]));
    }
    let merged = Interval::of(found, "first")?.followed_by(&Interval::of(found, "second")?);
    let data_type = found.data_type("x")?;
    let scalar = |value: f64| Expr::from(Tensor::from_floats(data_type, Vec::new(), [value]));
    let had_clip = ops.contains(&"Clip");
    let (low, high) = merged.ends();
    if !had_clip && (low.is_infinite() || high.is_infinite()) {
        let (name, limit) = if low.is_infinite() { ("Min", high) } else { ("Max", low) };
        return (found.opset() >= 8).then(|| op(name, [x(), scalar(limit)]));
    }
    if found.opset() < 11 {
        let mut clip = op("Clip", [x()]);
        for (name, bound) in [("min", merged.low), ("max", merged.high)] {
            if let Some(value) = bound {
                clip = clip.attr(name, value as f32);
            }
        }
        return (data_type == DataType::F32).then_some(clip);
    }
    // Runtimes have `Clip` for fewer types than the standard allows.
    let has_clip = had_clip
        || data_type == DataType::F32
        || (found.opset() >= 12
            && [DataType::F64, DataType::I32, DataType::I64].contains(&data_type));
    let [low, high] = [merged.low, merged.high].map(|bound| bound.map_or_else(absent, scalar));
    has_clip.then(|| op("Clip", [x(), low, high]))
}
