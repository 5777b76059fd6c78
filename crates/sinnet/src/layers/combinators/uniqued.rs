//! Running a layer once for each distinct key.

use crate::config::Registry;
use crate::config::checked::required;
use crate::distinct::DistinctRows;
use crate::index::{column_index, select};
use crate::layers::Forward;
use crate::layers::children::{adopt_dims, wrap_child};
use crate::lower::{Op, Traced, Type};
use crate::{Backprop, Data, Lowering, Mode, Model, Node, Result, Tensor, Value};

/// Runs `layer` on the first row with each value in `column`, and gives that output to all the
/// rows with the same value. The rows must not differ in any way that matters to `layer`.
pub fn uniqued(layer: Model<Tensor, Tensor>, column: usize) -> Model<Tensor, Tensor> {
    wrap_child("uniqued", &layer, forward)
        .with_init(init)
        .with_lowering(lower)
        .with_dim("nO", None)
        .with_dim("nI", None)
        .with_attr("column", column)
        .typed()
}

fn init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    node.child(0)?.initialize(x, y)?;
    adopt_dims(node)
}

fn forward(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let ops = node.ops();
    let x = Tensor::from_value(x)?;
    let keys = select(&ops, &x, &column_index(node.get_attr("column")?))?;
    let distinct = distinct_keys(&keys)?;
    let child = node.child(0)?.typed::<Tensor, Tensor>();
    let distinct_x = ops.take_rows(&x, &distinct.first_occurrence)?;
    let (distinct_y, backprop_child) = child.call(&distinct_x, mode)?;
    let y = ops.take_rows(&distinct_y, &distinct.group_of_row)?;

    let distinct_count = distinct_y.rows();
    let backprop = move |dy| {
        let dy = Tensor::from_value(dy)?;
        let d_distinct_y = ops.backprop_take_rows(&dy, &distinct.group_of_row, distinct_count)?;
        let d_distinct_x = backprop_child.call(d_distinct_y)?;
        // Ids have no gradient.
        if !x.dtype().is_float() {
            return Ok(ops.zeros_like(&x)?.into());
        }
        Ok(ops.backprop_take_rows(&d_distinct_x, &distinct.first_occurrence, x.rows())?.into())
    };
    Ok((y.into(), Backprop::new(backprop)))
}

/// Groups a vector of keys. The groups are sorted by key, as they are in Thinc.
pub(crate) fn distinct_keys(keys: &Tensor) -> Result<DistinctRows> {
    if !keys.dtype().is_float() {
        return Ok(DistinctRows::sorted(&keys.to_integers()?));
    }
    // The bits of a float's magnitude, with its sign, sort as the float does. Both zeros give 0.
    let as_integer = |key: f64| {
        let magnitude = i128::from(key.abs().to_bits());
        if key < 0.0 { -magnitude } else { magnitude }
    };
    let keys: Vec<i128> = keys.to_f64_vec()?.into_iter().map(as_integer).collect();
    Ok(DistinctRows::sorted(&keys))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let x = x.tensor()?;
    let keys = lowering.graph.select(x, column_index(node.get_attr("column")?))?;
    let first_occurrence = lowering.graph.push(Op::FirstRows, [keys], Type::lengths());
    let group_of_row = lowering.graph.push(Op::RowGroups, [keys], Type::lengths());
    let distinct_x = lowering.graph.take_rows(x, first_occurrence);
    let distinct_y = lowering.only_child(node, distinct_x)?;
    Ok(Traced::Tensor(lowering.graph.take_rows(distinct_y, group_of_row)))
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("uniqued.v1", required(&["layer"]).optional("column", 0), |args| {
        Ok(uniqued(args.get("layer")?, args.get("column")?))
    });
}
