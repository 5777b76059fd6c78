use super::windows::correct_if_windowed;
use crate::layers::Kind;
use crate::layers::combinators::map_list_forward;
use crate::layers::{Forward, init_child, wrapping};
use crate::model::version::is_corrected;
use crate::{Backprop, Data, Error, Mode, Model, Node, Result, Sequences, Value};

/// Runs a layer for lists on a list of lists, by joining them and cutting its output alike.
///
/// A tensor counts as the list of its rows, so a layer that returns one gives [`Sequences`]. If
/// the layer has [windows](crate::layers::expand_window), it runs once for each list, so none reads another.
///
/// ```
/// use sinnet::layers::{Embed, remap_ids, with_flatten};
/// use sinnet::{Model, Sequences};
///
/// let words = remap_ids::<Vec<String>>([("cat", 1), ("dog", 2)], 0, None) >> Embed::new(4, 3).column(0).build();
/// let model: Model<_, Sequences> = with_flatten(words);
/// model.initialize(None, None)?;
/// let y = model.predict(&vec![vec!["cat".into(), "cow".into()], vec!["dog".into()]])?;
/// assert_eq!((y.lengths(), y.data().shape()), (&[2, 1][..], &[3, 4][..]));
/// # Ok::<(), sinnet::Error>(())
/// ```
pub fn with_flatten<In: Data, Flat: Data, Out: Data>(
    layer: Model<In, Flat>,
) -> Model<Vec<In>, Out> {
    correct_if_windowed(with_flatten_v1(layer))
}

/// Both of Thinc's versions, which always join all lists.
pub(crate) fn with_flatten_v1<In: Data, Flat: Data, Out: Data>(
    layer: Model<In, Flat>,
) -> Model<Vec<In>, Out> {
    wrapping("with_flatten", &layer, forward)
        .of_kind(Kind::WithFlatten)
        .with_init(|node, x, y| init_child(node, x, y, |sample| Ok(flatten(sample.clone())?.0)))
        .typed()
}

/// The joined items, and how many each list had.
fn flatten(nested: Value) -> Result<(Value, Vec<usize>)> {
    if let Value::Sequences(sequences) = nested {
        return Ok((sequences.data().clone().into(), sequences.lengths().to_vec()));
    }
    let lists: Vec<Vec<Value>> = Data::from_value(nested)?;
    let lengths = lists.iter().map(Vec::len).collect();
    Ok((Value::list(lists.concat()), lengths))
}

fn unflatten(flat: Value, lengths: &[usize]) -> Result<Value> {
    if let Value::Tensor(rows) = flat {
        return Ok(Sequences::new(rows, lengths)?.into());
    }
    let (mut items, count) = (flat.into_items()?.into_iter(), lengths.iter().sum::<usize>());
    if items.len() != count {
        return Err(Error::mismatch(format!("a list of {count} items"), items.len()));
    }
    Ok(Value::List(
        lengths.iter().map(|&length| Value::list(items.by_ref().take(length).collect())).collect(),
    ))
}

/// Calls the child of `node` on joined sequences of these `lengths`: on all at once, or in the
/// corrected form on each by itself.
pub(super) fn call_on_joined(
    node: &Node,
    joined: Value,
    lengths: &[usize],
    mode: Mode,
) -> Forward<Value, Value> {
    // An empty list does not say how wide its rows would be, so not every layer can run on one.
    let lengths: Vec<usize> = lengths.iter().copied().filter(|&length| length > 0).collect();
    if !is_corrected(node) || lengths.len() < 2 {
        return node.child(0)?.call(joined, mode);
    }
    let (outputs, backprop) = map_list_forward(node, unflatten(joined, &lengths)?, mode)?;
    let (y, _) = flatten(outputs)?;
    let backprop = move |dy| {
        let d_inputs = backprop.call(unflatten(dy, &lengths)?)?;
        let (dx, _) = flatten(d_inputs)?;
        Ok(dx)
    };
    Ok((y, Backprop::new(backprop)))
}

fn forward(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let (flat, lengths) = flatten(x)?;
    let (y, backprop) = call_on_joined(node, flat, &lengths, mode)?;
    let y = unflatten(y, &lengths)?;
    let backprop = move |dy| match flatten(dy)? {
        (dy, given) if given == lengths => unflatten(backprop.call(dy)?, &lengths),
        (_, given) => {
            Err(Error::mismatch(format!("gradients of lengths {lengths:?}"), format!("{given:?}")))
        }
    };
    Ok((y, Backprop::new(backprop)))
}
