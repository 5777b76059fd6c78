//! Casts that are not needed.

use super::common::{op_on, remove_if, x};
use crate::fold::cast;
use crate::graph::{DataType, Tensor};
use crate::rewrite::{Expr, Rule, op};

pub(super) fn rules() -> Vec<Rule> {
    vec![remove_idle_cast(), cast_like_to_cast(), merge_casts(), cast_into_constant_of_shape()]
}

/// `Cast(x)` → `x`, if `x` has that type already.
fn remove_idle_cast() -> Rule {
    remove_if("remove_idle_cast", "Cast", |call| {
        let from = call.input(0).data_type;
        from.is_some() && from == call.type_attribute("to")
    })
}

/// `CastLike(x, like)` → `Cast(x)`, if the type of `like` is known.
fn cast_like_to_cast() -> Rule {
    Rule::computed("cast_like_to_cast", op_on("CastLike", x()), |found| {
        let call = found.root();
        let to = call.input(1).data_type?;
        let mut cast = op("Cast", [x()]).attr("to", i64::from(to.0));
        for attribute in &call.node.attributes {
            cast = cast.attr(&attribute.name, attribute.value.clone());
        }
        Some(cast)
    })
}

/// `Cast(Cast(x))` → `Cast(x)`, if the first cast loses nothing.
fn merge_casts() -> Rule {
    let pattern = op_on("Cast", op_on("Cast", x()).label("first"));
    Rule::computed("merge_casts", pattern, |found| {
        let from = found.data_type("x")?;
        let through = found.data_type("first")?;
        let to = found.root().output().data_type?;
        // The second cast must not take a float to an integer type that may not hold it. What that
        // gives depends on the float's type and on the runtime.
        let is_well_defined = to.is_wide_float()
            || to == from
            || to == DataType::BOOL
            || (to.is_integer() && !through.is_float());
        if !is_lossless(from, through) || !is_well_defined {
            return None;
        }
        Some(Expr::copy(found.root().node).with_input(0, x()))
    })
    .sharing()
}

/// `Cast(ConstantOfShape(x))` → `ConstantOfShape(x)`, if all runtimes cast the fill value alike.
fn cast_into_constant_of_shape() -> Rule {
    let pattern = op_on("Cast", op_on("ConstantOfShape", x()).label("fill"));
    Rule::computed("cast_into_constant_of_shape", pattern, |found| {
        let to = found.root().output().data_type?;
        let fill = found.node("fill")?;
        let value = fill.tensor("value").cloned().unwrap_or_else(|| Tensor::vector(&[0f32]));
        let opset_has_type = to != DataType::BF16 || found.opset() >= 20;
        if value.item().is_none() || !opset_has_type {
            return None;
        }
        Some(Expr::copy(fill).attr("value", cast(&value, to)?))
    })
    .sharing()
}

/// Whether the type `to` holds every value of the type `from`.
fn is_lossless(from: DataType, to: DataType) -> bool {
    if from.is_wide_float() {
        return to.is_wide_float() && to.bits() > from.bits();
    }
    let Some((from_min, from_max)) = from.integer_range() else { return false };
    let Some((to_min, to_max)) = exact_integer_range(to) else { return false };
    let have_whole_bytes = from.size().is_some() && to.size().is_some();
    have_whole_bytes && to_min <= from_min && from_max <= to_max
}

/// A range in which an integer or float type holds every integer.
fn exact_integer_range(data_type: DataType) -> Option<(i128, i128)> {
    if let Some(epsilon) = data_type.epsilon() {
        let max = (1.0 / epsilon) as i128;
        return Some((-max, max));
    }
    data_type.integer_range()
}
