//! Nodes that return their input, and casts that are not needed.

use super::{is_zero, on, x};
use crate::graph::{DataType, Tensor};
use crate::infer::{Call, Size};
use crate::rewrite::{Expr, Match, Rule, absent, constant, one_of, op, var};

pub(super) fn rules() -> Vec<Rule> {
    let idle = |name, op_type, holds: fn(Call) -> Option<bool>| {
        Rule::new(name, on(op_type, x()), x()).when(move |found| holds(found.root()) == Some(true))
    };
    // The constant must be exactly that number: `x + 1e-8` guards a logarithm.
    let neutral = |name, op_type, number: f64| {
        Rule::new(name, op(op_type, [x(), constant("c")]), x()).when(move |found| {
            found
                .constant("c")
                .is_some_and(|c| c.is_filled_with(number) && (c.rank() == 0 || keeps_shape(found)))
        })
    };
    let with_bias =
        one_of(["Conv", "ConvTranspose", "Gemm", "QLinearConv"].map(|name| on(name, x())));
    vec![
        neutral("remove_add_zero", "Add", 0.0),
        neutral("remove_sub_zero", "Sub", 0.0),
        neutral("remove_mul_one", "Mul", 1.0),
        neutral("remove_div_one", "Div", 1.0),
        neutral("remove_pow_one", "Pow", 1.0),
        idle("remove_dropout", "Dropout", |call| {
            Some(is_zero(call, 2) || call.constant(1)?.item()? == 0.0)
        }),
        idle("remove_idle_cast", "Cast", |call| {
            Some(call.input(0).data_type? == call.type_attribute("to")?)
        }),
        idle("remove_idle_transpose", "Transpose", |call| Some(call.permutation()?.is_sorted())),
        idle("remove_idle_pad", "Pad", |call| {
            Some(call.list("pads", 1)??.iter().all(|&pad| pad == 0))
        }),
        idle("remove_idle_slice", "Slice", |call| {
            let shape = call.shape(0)?;
            Some(call.spans()?.iter().all(|span| span.is_whole(&shape[span.axis])))
        }),
        Rule::new(
            "remove_idle_reshape",
            one_of(["Reshape", "Flatten", "Squeeze"].map(|name| on(name, x()))),
            x(),
        )
        .when(keeps_shape),
        Rule::new("remove_idle_expand", one_of(["Expand", "Tile"].map(|name| on(name, x()))), x())
            .when(keeps_shape),
        Rule::new(
            "remove_single_operand",
            one_of(["Concat", "Max", "Mean", "Min", "Sum"].map(|name| on(name, x()))),
            x(),
        )
        .when(|found| found.root().node.inputs.len() == 1),
        idle("remove_idle_split", "Split", |call| Some(call.node.outputs.len() == 1)),
        Rule::computed("remove_zero_bias", with_bias, |found| {
            let call = found.root();
            let bias = if call.op() == "QLinearConv" { 8 } else { 2 };
            let is_optional = call.op() != "Gemm" || found.opset() >= 11;
            (is_optional && call.node.input(bias).is_some() && is_zero(call, bias))
                .then(|| Expr::copy(call.node).input(bias, absent()))
        }),
        Rule::new(
            "remove_whole_scatter",
            op("ScatterND", [x(), var("indices"), var("updates")]),
            var("updates"),
        )
        .when(|found| {
            let rows = |indices: &Tensor| {
                Some(indices.integers()?.into_iter().eq(0..*indices.shape().first()? as i64))
            };
            has_whole_rows(found) && found.constant("indices").and_then(rows) == Some(true)
        }),
        Rule::new(
            "remove_whole_scatter",
            op("ScatterND", [x(), row_numbers(), var("updates")]),
            var("updates"),
        )
        .when(has_whole_rows)
        .sharing(),
        Rule::computed("cast_like_to_cast", on("CastLike", x()), |found| {
            let (call, to) = (found.root(), found.root().input(1).data_type?);
            let cast = op("Cast", [x()]).attr("to", i64::from(to.0));
            Some(
                call.node
                    .attributes
                    .iter()
                    .fold(cast, |cast, kept| cast.attr(&kept.name, kept.value.clone())),
            )
        }),
        Rule::computed("merge_casts", on("Cast", on("Cast", x()).label("first")), |found| {
            let (from, through, to) = (
                found.data_type("x")?,
                found.data_type("first")?,
                found.root().output().data_type?,
            );
            // Out of range, a float and an integer turn into an integer in different ways.
            let is_same_route = to.is_wide_float()
                || to == from
                || (from.is_float() == through.is_float() && to.integer_range().is_some());
            (holds_all(through, from) && is_same_route)
                .then(|| Expr::copy(found.root().node).input(0, x()))
        })
        .sharing(),
        Rule::computed(
            "cast_into_constant_of_shape",
            on("Cast", on("ConstantOfShape", x()).label("fill")),
            |found| {
                let (to, fill) = (found.root().output().data_type?, found.node("fill")?);
                let value =
                    fill.tensor("value").map_or(Some(Tensor::vector(&[0f32])), |value| {
                        value.item().map(|_| value.clone())
                    })?;
                let fits = to != DataType::BF16 || found.opset() >= 20;
                Some(
                    Expr::copy(fill).attr("value", crate::fold::cast(&value, to).filter(|_| fits)?),
                )
            },
        )
        .sharing(),
    ]
}

fn keeps_shape(found: &Match) -> bool {
    found.fact("x").shape.is_some() && found.fact("x").shape == found.root().output().shape
}

/// `[[0], [1], ...]`, of a length that is known only at run time.
fn row_numbers() -> Expr {
    on("Unsqueeze", op("Range", [0.0.into(), var("rows"), 1.0.into()]))
}

/// Whether a `ScatterND` has one index and one update for each row of its data.
fn has_whole_rows(found: &Match) -> bool {
    let call = found.root();
    matches!((call.shape(0), call.shape(1)), (Some(data @ [rows, ..]), Some([count, one]))
        if rows == count && *one == Size::from(1) && call.shape(2) == Some(data))
}

/// Whether `wide` can hold every value of `narrow`.
fn holds_all(wide: DataType, narrow: DataType) -> bool {
    let whole_numbers =
        |ty: DataType| ty.epsilon().map(|step| (-(1.0 / step) as i128, (1.0 / step) as i128));
    match (narrow.integer_range(), wide.integer_range().or(whole_numbers(wide))) {
        (Some(inner), Some(outer)) => {
            narrow.size().and(wide.size()).is_some() && outer.0 <= inner.0 && inner.1 <= outer.1
        }
        _ => narrow.is_wide_float() && wide.is_wide_float() && wide.bits() > narrow.bits(),
    }
}
