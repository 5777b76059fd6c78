use super::{Forward, adopt_dim};
use crate::{Backprop, Data, Mode, Model, Node, Result, Rows, Sequences, Tensor, Value};

/// Runs a layer for tensors on the joined rows of a batch of sequences.
///
/// [`Sequences`] get `pad` rows of zeros between and around them. Those rows run through the
/// layer like any other, so they keep windows apart only if there are enough: one for each row of
/// the layer's reach. Other inputs are never padded.
pub fn with_array<T: Rows>(layer: Model<Tensor, Tensor>, pad: usize) -> Model<T, T> {
    let mut model = Model::new(format!("with_array({})", layer.name()), forward);
    for name in layer.dim_names() {
        model = model.with_dim(&name, layer.maybe_get_dim(&name));
    }
    model.with_init(init).with_attr("pad", pad).combining("with_array", vec![layer.into()]).typed()
}

fn init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    let rows = |sample: Option<&Value>| {
        sample.map(|sample| sample.rows().cloned().map(Value::Tensor)).transpose()
    };
    let child = node.child(0)?;
    child.initialize(rows(x)?.as_ref(), rows(y)?.as_ref())?;
    child.dim_names().iter().try_for_each(|name| adopt_dim(node, &child, name))
}

fn forward(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let (ops, pad) = (node.ops(), node.get_attr("pad")?);
    // Flattens a value, applies `function`, and gives the result the same layout.
    let around = move |value: &Value, function: &mut dyn FnMut(Value) -> Result<Value>| match value
    {
        Value::Sequences(sequences) => {
            let flat = function(ops.flatten(&sequences.clone().into(), pad)?.into())?;
            Ok(Sequences::from(ops.unflatten(
                &Tensor::from_value(flat)?,
                sequences.lengths(),
                pad,
            )?)
            .into())
        }
        other => other.with_rows(Tensor::from_value(function(other.rows()?.clone().into())?)?),
    };
    let mut backprop = Backprop::new(Ok);
    let y = around(&x, &mut |rows| {
        let (y, callback) = node.child(0)?.call(rows, mode)?;
        backprop = callback;
        Ok(y)
    })?;
    Ok((y, Backprop::new(move |dy| around(&dy, &mut |rows| backprop.call(rows)))))
}
