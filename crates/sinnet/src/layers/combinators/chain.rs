//! Layers one after another.

use crate::layers::Kind;
use crate::layers::shortcuts::on_distinct_rows;
use crate::layers::{Forward, MAX_LAYERS, adopt_dim, call_child, joined_names, sample_for};
use crate::{Backprop, Data, Error, Mode, Model, Node, Order, Presence, Result, Value};

/// Feeds each layer's output to the next.
///
/// For layers of different types use `>>` or [`chain!`](crate::chain), or [`erase`](Model::erase) them.
pub fn chain<T: Data>(layers: impl IntoIterator<Item = Model<T, T>>) -> Model<T, T> {
    let layers: Vec<Node> = layers.into_iter().map(Node::from).collect();
    let n_out = layers.last().and_then(|last| last.maybe_get_dim("nO"));
    let mut model =
        Model::new(joined_names(&layers, ">>"), forward).with_init(init).with_dim("nO", n_out);
    if let Some(first) = layers.first().filter(|first| first.has_dim("nI") != Presence::Unknown) {
        model = model.with_dim("nI", first.maybe_get_dim("nI"));
    }
    model.of_kind(Kind::Chain).combining("chain", layers).passing_gradient().typed()
}

/// A chain of `layer` and `count - 1` copies of it, each with weights of its own. One gives
/// `layer` itself, and zero [`noop`]. The result may hold at most 100,000 layers.
pub fn clone<T: Data>(layer: Model<T, T>, count: usize) -> Result<Model<T, T>> {
    let size = layer.walk(Order::BreadthFirst).len().saturating_mul(count);
    if size > MAX_LAYERS {
        return Err(Error::invalid(format!(
            "{count} copies pass the limit of {MAX_LAYERS} layers"
        )));
    }
    let mut layers = vec![layer.clone()];
    for _ in 1..count {
        layers.push(copy_without_refs(&layer)?);
    }
    Ok(match count {
        0 => noop(),
        1 => layer,
        _ => chain(layers),
    })
}

/// Thinc's copies have no refs, and its files show that.
pub(super) fn copy_without_refs<In: Data, Out: Data>(
    layer: &Model<In, Out>,
) -> Result<Model<In, Out>> {
    let copy = layer.copy()?;
    copy.walk(Order::BreadthFirst).iter().for_each(|node| node.write().refs.clear());
    Ok(copy)
}

/// Returns its input.
pub fn noop<T: Data>() -> Model<T, T> {
    Model::new("noop", |_, x: T, _| Ok((x, Backprop::new(Ok))))
        .of_kind(Kind::Noop)
        .passing_gradient()
}

fn forward(node: &Node, mut x: Value, mode: Mode) -> Forward<Value, Value> {
    if let Some(result) = on_distinct_rows(node, &x, mode) {
        return Ok(result);
    }
    let mut callbacks = Vec::new();
    for (index, child) in node.children().iter().enumerate() {
        let (y, backprop) = call_child(index, child, x, mode)?;
        callbacks.push(backprop);
        x = y;
    }
    Ok((
        x,
        Backprop::new(move |dy| {
            callbacks.iter().rev().try_fold(dy, |dy, backprop| backprop.call(dy))
        }),
    ))
}

fn init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    let children = node.children();
    let mut sample = x.cloned();
    for (index, child) in children.iter().enumerate() {
        child
            .initialize(sample.as_ref(), sample_for(child, y))
            .map_err(|error| error.in_child(index))?;
        sample =
            sample.map(|x| call_child(index, child, x, Mode::Predict)).transpose()?.map(|(y, _)| y);
    }
    let (Some(first), Some(last)) = (children.first(), children.last()) else { return Ok(()) };
    adopt_dim(node, first, "nI")?;
    match (node.has_dim("nO"), sample.and_then(|output| output.width().ok())) {
        (Presence::Declared, Some(width)) => node.set_dim("nO", width),
        (Presence::Declared, None) => adopt_dim(node, last, "nO"),
        _ => Ok(()),
    }
}
