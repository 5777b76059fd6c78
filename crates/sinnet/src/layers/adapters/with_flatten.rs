//! Running a layer for lists on a list of lists.

use super::windows::correct_if_windowed;
use crate::config::Registry;
use crate::config::checked::{Named, required};
use crate::layers::Forward;
use crate::layers::children::{init_child, wrap_child};
use crate::layers::combinators::{call_on_each_item, lower_on_each_sequence};
use crate::lower::{Storage, Traced};
use crate::model::version::is_corrected;
use crate::{
    AnyModel, Backprop, Data, Error, Lowering, Mode, Model, Node, Result, Sequences, Value,
};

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
fn with_flatten_v1<In: Data, Flat: Data, Out: Data>(layer: Model<In, Flat>) -> Model<Vec<In>, Out> {
    wrap_child("with_flatten", &layer, forward).with_init(init).with_lowering(lower).typed()
}

fn init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    init_child(node, x, y, |sample| {
        let (joined, _) = flatten(sample.clone())?;
        Ok(joined)
    })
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
    let items = flat.into_items()?;
    let count: usize = lengths.iter().sum();
    if items.len() != count {
        return Err(Error::mismatch(format!("a list of {count} items"), items.len()));
    }
    let mut items = items.into_iter();
    let mut lists = Vec::new();
    for &length in lengths {
        lists.push(Value::list(items.by_ref().take(length).collect()));
    }
    Ok(Value::List(lists))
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
    let (outputs, backprop) = call_on_each_item(node, unflatten(joined, &lengths)?, mode)?;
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
    let backprop = move |dy| {
        let (flat_dy, given_lengths) = flatten(dy)?;
        if given_lengths != lengths {
            let expected = format!("gradients of lengths {lengths:?}");
            return Err(Error::mismatch(expected, format!("{given_lengths:?}")));
        }
        unflatten(backprop.call(flat_dy)?, &lengths)
    };
    Ok((y, Backprop::new(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let (rows, lengths) = x.stored_as(Storage::List)?;
    if is_corrected(node) {
        return Ok(x.with_rows(lower_on_each_sequence(lowering, node, rows, lengths)?));
    }
    Ok(x.with_rows(lowering.only_child(node, rows)?))
}

pub(super) fn register(registry: &mut Registry) {
    type Build = fn(AnyModel) -> Model<Vec<Value>, Value>;

    let versions: [Named<Build>; 3] = [
        ("with_flatten.v1", with_flatten_v1),
        ("with_flatten.v2", with_flatten_v1),
        ("with_flatten.v3", with_flatten),
    ];
    for (name, build) in versions {
        registry
            .register_layer(name, required(&["layer"]), move |args| Ok(build(args.get("layer")?)));
    }
}
