//! Chains of `Relu`, `Clip`, `Min` and `Max` with constant bounds.

use super::{on, x};
use crate::graph::{DataType, Tensor};
use crate::infer::Call;
use crate::rewrite::{Expr, Match, Rule, absent, constant, one_of, op};

pub(super) fn rules() -> Vec<Rule> {
    let bounding = |input: Expr, label: &str| {
        let limit = constant(&format!("{label} limit"));
        let [least, most] = ["Min", "Max"].map(|name| op(name, [input.clone(), limit.clone()]));
        one_of(
            [op("Relu", [input.clone()]), on("Clip", input), least, most]
                .map(|node| node.label(label)),
        )
    };
    let chained = |name| {
        let inner = op(name, [constant("a"), constant("b")]);
        Rule::new(
            "merge_limits",
            op(name, [op(name, [x(), constant("a")]), constant("b")]),
            op(name, [x(), inner]),
        )
        .when(|found| {
            // Then the two constants are sure to fold into one.
            let are_alike =
                |(a, b): (&Tensor, &Tensor)| a.shape() == b.shape() && a.byte_count() <= 1 << 16;
            found.constant("x").is_none()
                && found.constant("a").zip(found.constant("b")).is_some_and(are_alike)
        })
    };
    vec![
        Rule::computed("merge_bounds", bounding(bounding(x(), "first"), "second"), merge),
        chained("Min"),
        chained("Max"),
    ]
}

/// The interval that a node keeps its input in.
fn interval(found: &Match, label: &str) -> Option<(f64, f64)> {
    let call: Call = found.call(label)?;
    // Past 2^53, `f64` would change an integer.
    let exact = |tensor: &Tensor| {
        tensor.item().filter(|item| tensor.data_type().is_float() || item.abs() < 9e15)
    };
    let limit = || {
        let tensor = found.constant(&format!("{label} limit"))?;
        exact(tensor).filter(|_| tensor.rank() <= found.fact("x").rank().unwrap_or(0))
    };
    let side = |name, index, unbounded| match call.node.input(index) {
        Some(_) => exact(call.constant(index)?),
        None => call.node.float(name).or(Some(unbounded)),
    };
    let (low, high) = match call.op() {
        "Relu" => (0.0, f64::INFINITY),
        "Max" => (limit()?, f64::INFINITY),
        "Min" => (f64::NEG_INFINITY, limit()?),
        _ => (side("min", 1, f64::NEG_INFINITY)?, side("max", 2, f64::INFINITY)?),
    };
    (low <= high).then_some((low, high))
}

fn merge(found: &Match) -> Option<Expr> {
    let ((low, high), outer) = (interval(found, "first")?, interval(found, "second")?);
    let (low, high) = (low.clamp(outer.0, outer.1), high.clamp(outer.0, outer.1));
    let (data_type, ops) =
        (found.data_type("x"), ["first", "second"].map(|label| found.call(label).map(Call::op)));
    if ops == [Some("Relu"); 2] {
        return Some(op("Relu", [x()]));
    }
    let data_type = data_type?;
    let bound = |value: f64| Expr::from(Tensor::from_floats(data_type, Vec::new(), [value]));
    // A `Clip` with one bound would turn an infinity into the largest finite number.
    if !ops.contains(&Some("Clip")) && (low.is_infinite() || high.is_infinite()) {
        let (name, limit) = if low.is_infinite() { ("Min", high) } else { ("Max", low) };
        return (found.opset() >= 8).then(|| op(name, [x(), bound(limit)]));
    }
    // Runtimes have `Clip` for fewer types than the standard allows.
    let has_clip = ops.contains(&Some("Clip"))
        || data_type == DataType::F32
        || (found.opset() >= 12
            && [DataType::F64, DataType::I32, DataType::I64].contains(&data_type));
    let sides = [("min", low, f64::NEG_INFINITY), ("max", high, f64::INFINITY)];
    if found.opset() < 11 {
        let given = sides.into_iter().filter(|(_, value, unbounded)| value != unbounded);
        return (data_type == DataType::F32).then(|| {
            given.fold(op("Clip", [x()]), |clip, (name, value, _)| clip.attr(name, value as f32))
        });
    }
    let [low, high] =
        sides.map(|(_, value, unbounded)| if value == unbounded { absent() } else { bound(value) });
    has_clip.then(|| op("Clip", [x(), low, high]))
}
