use crate::layers::Kind;
use crate::layers::getitem::{Index, select};
use crate::layers::{Forward, adopt_dims, wrapping};
use crate::{Backprop, Data, Mode, Model, Node, Result, Tensor, Value};

/// Runs `layer` on the first row with each value in `column`, and gives that output to all the
/// rows with the same value. The rows must not differ in any way that matters to `layer`.
pub fn uniqued(layer: Model<Tensor, Tensor>, column: usize) -> Model<Tensor, Tensor> {
    wrapping("uniqued", &layer, forward)
        .of_kind(Kind::Uniqued)
        .with_init(|node, x, y| node.child(0)?.initialize(x, y).and_then(|()| adopt_dims(node)))
        .with_dim("nO", None)
        .with_dim("nI", None)
        .with_attr("column", column)
        .typed()
}

/// The first row with each key, in the keys' order, and for each row the number of its key.
pub(crate) fn group_rows(keys: &Tensor) -> Result<(Vec<usize>, Vec<usize>)> {
    let keys = sort_keys(keys)?;
    let mut order: Vec<usize> = (0..keys.len()).collect();
    order.sort_by_key(|&row| keys[row]);
    let (mut firsts, mut groups) = (Vec::new(), vec![0; keys.len()]);
    for rows in order.chunk_by(|&a, &b| keys[a] == keys[b]) {
        rows.iter().for_each(|&row| groups[row] = firsts.len());
        firsts.push(rows[0]);
    }
    Ok((firsts, groups))
}

/// Whole numbers in the order of the keys.
fn sort_keys(keys: &Tensor) -> Result<Vec<i128>> {
    if !keys.dtype().is_float() {
        return Ok(keys.to_integers()?);
    }
    let ordered = |key: f64| i128::from(key.abs().to_bits()) * if key < 0.0 { -1 } else { 1 };
    Ok(keys.to_f64_vec()?.into_iter().map(ordered).collect())
}

fn forward(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let (ops, x) = (node.ops(), Tensor::from_value(x)?);
    let (firsts, groups) =
        group_rows(&select(&ops, &x, &[(..).into(), Index::At(node.get_attr("column")?)])?)?;
    let (unique, backprop) =
        node.child(0)?.typed::<Tensor, Tensor>().call(&ops.take_rows(&x, &firsts)?, mode)?;
    let y = ops.take_rows(&unique, &groups)?;
    let count = unique.rows();
    let backprop = move |dy| {
        let d_unique =
            backprop.call(ops.backprop_take_rows(&Tensor::from_value(dy)?, &groups, count)?)?;
        Ok(Value::Tensor(match x.dtype().is_float() {
            true => ops.backprop_take_rows(&d_unique, &firsts, x.rows())?,
            false => ops.zeros_like(&x)?,
        }))
    };
    Ok((y.into(), Backprop::new(backprop)))
}
