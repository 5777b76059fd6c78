//! Layers one after another.

use crate::config::checked::required;
use crate::config::{Arguments, Registry, Signature};
use crate::layers::Forward;
use crate::layers::children::{
    adopt_dim, backprop_in_reverse, call_child, joined_names, sample_for,
};
use crate::layers::fast_paths::FastPath;
use crate::lower::Traced;
use crate::model::{MAX_LAYERS, Role};
use crate::{
    AnyModel, Backprop, Data, Error, Lowering, Mode, Model, Node, Order, Presence, Result, Value,
};

/// Feeds each layer's output to the next.
///
/// For layers of different types use `>>` or [`chain!`](crate::chain), or [`erase`](Model::erase) them.
pub fn chain<T: Data>(layers: impl IntoIterator<Item = Model<T, T>>) -> Model<T, T> {
    let layers: Vec<Node> = layers.into_iter().map(Node::from).collect();
    let n_out = layers.last().and_then(|last| last.maybe_get_dim("nO"));
    let mut model = Model::new(joined_names(&layers, ">>"), forward)
        .with_init(init)
        .with_lowering_for_training(lower)
        .with_role(Role::Chain)
        .with_dim("nO", n_out);
    if let Some(first) = layers.first()
        && first.has_dim("nI") != Presence::Unknown
    {
        model = model.with_dim("nI", first.maybe_get_dim("nI"));
    }
    model.into_combinator("chain", layers).without_gradient_check().typed()
}

/// A chain of `layer` and `count - 1` copies of it, each with weights of its own. One gives
/// `layer` itself, and zero [`noop`]. The result may hold at most 100,000 layers.
pub fn clone<T: Data>(layer: Model<T, T>, count: usize) -> Result<Model<T, T>> {
    let size = layer.walk(Order::BreadthFirst).len().saturating_mul(count);
    if size > MAX_LAYERS {
        let message = format!("{count} copies pass the limit of {MAX_LAYERS} layers");
        return Err(Error::invalid(message));
    }
    match count {
        0 => Ok(noop()),
        1 => Ok(layer),
        _ => {
            let mut layers = vec![layer.clone()];
            for _ in 1..count {
                layers.push(copy_without_refs(&layer)?);
            }
            Ok(chain(layers))
        }
    }
}

/// Thinc's copies have no refs, and its files show that.
pub(super) fn copy_without_refs<In: Data, Out: Data>(
    layer: &Model<In, Out>,
) -> Result<Model<In, Out>> {
    let copy = layer.copy()?;
    for node in copy.walk(Order::BreadthFirst) {
        node.write().refs.clear();
    }
    Ok(copy)
}

/// Returns its input.
pub fn noop<T: Data>() -> Model<T, T> {
    Model::new("noop", |_, x: T, _| Ok((x, Backprop::new(Ok))))
        .with_lowering_for_training(|_, _, x| Ok(x))
        .without_gradient_check()
}

fn init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    let children = node.children();
    // Each child's prediction is the next one's sample input.
    let mut sample = x.cloned();
    for (position, child) in children.iter().enumerate() {
        child
            .initialize(sample.as_ref(), sample_for(child, y))
            .map_err(|error| error.in_child(position))?;
        if let Some(input) = sample {
            let (output, _) = call_child(position, child, input, Mode::Predict)?;
            sample = Some(output);
        }
    }
    let (Some(first), Some(last)) = (children.first(), children.last()) else { return Ok(()) };
    adopt_dim(node, first, "nI")?;
    if node.has_dim("nO") != Presence::Declared {
        return Ok(());
    }
    // Not every kind of output has a width.
    match sample.map(|output| output.width()) {
        Some(Ok(width)) => node.set_dim("nO", width),
        _ => adopt_dim(node, last, "nO"),
    }
}

fn forward(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let children = node.children();
    let mut value = x;
    let mut callbacks = Vec::new();
    let mut position = 0;
    while position < children.len() {
        let fast_path = FastPath::find(&children, position, &value);
        let child_count = fast_path.as_ref().map_or(1, FastPath::child_count);
        let (y, backprop) = match fast_path {
            Some(fast_path) => fast_path.run(value, mode)?,
            None => call_child(position, &children[position], value, mode)?,
        };
        callbacks.push(backprop);
        value = y;
        position += child_count;
    }
    Ok((value, backprop_in_reverse(callbacks)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let mut value = x;
    for (position, child) in node.children().iter().enumerate() {
        value = lowering.child(position, child, value)?;
    }
    Ok(value)
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("chain.v1", Signature::new().positional(), |args| {
        Ok(chain(two_or_more_layers(args)?))
    });
    registry.register_layer("clone.v1", required(&["orig", "n"]), |args| {
        clone::<Value>(args.get("orig")?, args.get("n")?)
    });
    registry.register_layer("noop.v1", Signature::new().positional(), |args| {
        // As in Thinc, it holds any layers that it is given, and never calls them.
        let mut model = noop::<Value>();
        for child in args.get::<Vec<AnyModel>>("*")? {
            model = model.with_child(&child)?;
        }
        Ok(model)
    });
}

/// The positional arguments of a combinator that needs at least two.
pub(super) fn two_or_more_layers(args: &Arguments<'_>) -> Result<Vec<AnyModel>> {
    let layers: Vec<AnyModel> = args.get("*")?;
    if layers.len() < 2 {
        return Err(Error::mismatch("two or more `*` layers", layers.len()));
    }
    Ok(layers)
}
