//! Casts that are not needed.

use super::idle::idle;
use super::{on, x};
use crate::fold::cast;
use crate::graph::{DataType, Tensor};
use crate::rewrite::{Expr, Rule, op};

pub(super) fn rules() -> Vec<Rule> {
    vec![remove_idle_cast(), cast_like_to_cast(), merge_casts(), cast_into_constant_of_shape()]
}

/// Assumes that the input has that type already.
fn remove_idle_cast() -> Rule {
    idle("remove_idle_cast", "Cast", |call| {
        Some(call.input(0).data_type? == call.type_attribute("to")?)
    })
}

/// Assumes that the type of the second input is known.
fn cast_like_to_cast() -> Rule {
    Rule::computed("cast_like_to_cast", on("CastLike", x()), |found| {
        let call = found.root();
        let to = call.input(1).data_type?;
        let mut cast = op("Cast", [x()]).attr("to", i64::from(to.0));
        for attribute in &call.node.attributes {
            cast = cast.attr(&attribute.name, attribute.value.clone());
        }
        Some(cast)
    })
}

/// Assumes that the first cast loses nothing, and that no float is cast to an integer that may not
/// hold it. What that gives depends on the float's type and on the runtime.
fn merge_casts() -> Rule {
    Rule::computed("merge_casts", on("Cast", on("Cast", x()).label("first")), |found| {
        let from = found.data_type("x")?;
        let through = found.data_type("first")?;
        let to = found.root().output().data_type?;
        let is_defined = to.is_wide_float()
            || to == from
            || to == DataType::BOOL
            || (to.is_integer() && !through.is_float());
        (holds_all(through, from) && is_defined)
            .then(|| Expr::copy(found.root().node).input(0, x()))
    })
    .sharing()
}

/// Assumes that all runtimes cast the fill value alike, as folding does.
fn cast_into_constant_of_shape() -> Rule {
    let pattern = on("Cast", on("ConstantOfShape", x()).label("fill"));
    Rule::computed("cast_into_constant_of_shape", pattern, |found| {
        let to = found.root().output().data_type?;
        let fill = found.node("fill")?;
        let value = fill.tensor("value").cloned().unwrap_or_else(|| Tensor::vector(&[0f32]));
        if value.item().is_none() || (to == DataType::BF16 && found.opset() < 20) {
            return None;
        }
        Some(Expr::copy(fill).attr("value", cast(&value, to)?))
    })
    .sharing()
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
