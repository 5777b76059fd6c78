//! Layers side by side, on the same input.

use crate::layers::Kind;
use crate::layers::{Forward, adopt_dim, call_child, joined_names, noop, sample_for};
use crate::{
    AnyModel, Backprop, Data, Error, Mode, Model, Node, Ops, Presence, Result, Rows, Value,
};

/// Joins the layers' outputs along their last axis. One layer gives itself, and none [`noop`].
///
/// As in Thinc, a first layer that is a concatenation absorbs the rest and keeps its name, so
/// `a | b | c` has three children. Unlike in Thinc, that first layer is left unchanged.
pub fn concatenate<In: Data, Out: Rows>(
    layers: impl IntoIterator<Item = Model<In, Out>>,
) -> Model<In, Out> {
    let layers: Vec<Node> = layers.into_iter().map(Node::from).collect();
    match &layers[..] {
        [] => noop::<In>().typed(),
        [only] => only.typed(),
        _ => {
            let model = Model::new(joined_names(&layers, "|"), concatenate_forward);
            side_by_side(
                model.of_kind(Kind::Concatenate).with_init(concatenate_init),
                "concatenate",
                layers,
            )
            .typed()
        }
    }
}

/// Sums the layers' outputs. A first layer that is a sum absorbs the rest, as in [`concatenate`].
pub fn add<In: Data, Out: Rows>(
    layers: impl IntoIterator<Item = Model<In, Out>>,
) -> Model<In, Out> {
    let model = Model::new("add", add_forward).of_kind(Kind::Add).with_init(add_init);
    side_by_side(model, "add", layers.into_iter().map(Node::from).collect()).typed()
}

/// The outputs of two layers, as a pair.
pub fn tuplify<In: Data, A: Data, B: Data>(
    first: Model<In, A>,
    second: Model<In, B>,
) -> Model<In, (A, B)> {
    tuplify_all([first.typed::<In, Value>(), second.typed()]).typed()
}

/// The outputs of any number of layers, as a [`Value::Tuple`].
pub fn tuplify_all<In: Data, Out: Data>(
    layers: impl IntoIterator<Item = Model<In, Out>>,
) -> Model<In, Value> {
    let layers: Vec<Node> = layers.into_iter().map(Node::from).collect();
    Model::new(format!("tuple({})", joined_names(&layers, ", ")), tuplify_forward)
        .of_kind(Kind::Tuple)
        .with_init(tuplify_init)
        .with_dim("nI", None)
        .combining("tuple", layers)
        .typed()
}

fn side_by_side(model: AnyModel, kind: &'static str, layers: Vec<Node>) -> Node {
    if let Some(first) = layers.first().filter(|first| first.read().combinator == Some(kind)) {
        let mut state = first.read().clone();
        state.children.extend_from_slice(&layers[1..]);
        // It may have been initialized while it was narrower.
        state.dims.insert("nO".into(), None);
        return first.derive(state);
    }
    let mut model = model.with_dim("nO", None);
    if layers.iter().all(|layer| layer.has_dim("nI") != Presence::Unknown) {
        model = model.with_dim("nI", None);
    }
    model.combining(kind, layers).into()
}

/// The callbacks of all children, which together give the gradient of their common input.
struct Callbacks(Ops, Vec<Backprop<Value, Value>>);

impl Callbacks {
    fn call(&self, mut gradient_of_child: impl FnMut(usize) -> Result<Value>) -> Result<Value> {
        let Self(ops, callbacks) = self;
        let mut total = callbacks[0].call(gradient_of_child(0)?)?;
        for (index, backprop) in callbacks.iter().enumerate().skip(1) {
            total = total.plus_gradient(&backprop.call(gradient_of_child(index)?)?, ops)?;
        }
        Ok(total)
    }
}

/// The outputs of one or more children.
fn call_children(node: &Node, x: &Value, mode: Mode) -> Result<(Vec<Value>, Callbacks)> {
    let children = node.children();
    if children.is_empty() {
        return Err(Error::invalid("there are no layers to combine"));
    }
    let calls =
        children.iter().enumerate().map(|(index, child)| call_child(index, child, x.clone(), mode));
    let (outputs, callbacks) = calls.collect::<Result<_>>()?;
    Ok((outputs, Callbacks(node.ops(), callbacks)))
}

pub(super) fn concatenate_forward(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let (ops, (outputs, callbacks)) = (node.ops(), call_children(node, &x, mode)?);
    let layout = outputs[0].layout();
    let (mut parts, mut bounds) = (Vec::new(), vec![0]);
    for (index, output) in outputs.iter().enumerate() {
        layout
            .expect_sequences("an output that is", output)
            .map_err(|error| error.in_child(index))?;
        parts.push(output.rows()?);
        bounds.push(bounds[index] + parts[index].width());
    }
    let y = outputs[0].with_rows(ops.concat_columns(&parts)?)?;
    let backprop = move |dy: Value| {
        callbacks.call(|index| {
            dy.with_rows(ops.slice_columns(dy.rows()?, bounds[index]..bounds[index + 1])?)
        })
    };
    Ok((y, Backprop::new(backprop)))
}

fn add_forward(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let (outputs, callbacks) = call_children(node, &x, mode)?;
    let mut y = outputs[0].clone();
    for (index, output) in outputs.iter().enumerate().skip(1) {
        y = y.plus(output, &node.ops()).map_err(|error| error.in_child(index))?;
    }
    Ok((y, Backprop::new(move |dy: Value| callbacks.call(|_| Ok(dy.clone())))))
}

fn tuplify_forward(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let (outputs, callbacks) = call_children(node, &x, mode)?;
    let backprop = move |dy: Value| match dy.into_tuple()? {
        items if items.len() == callbacks.1.len() => {
            callbacks.call(|index| Ok(items[index].clone()))
        }
        items => {
            Err(Error::mismatch(format!("a tuple of {} gradients", callbacks.1.len()), items.len()))
        }
    };
    Ok((Value::Tuple(outputs), Backprop::new(backprop)))
}

fn tuplify_init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    let samples = if let Some(Value::Tuple(samples)) = y { &samples[..] } else { &[] };
    for (index, child) in node.children().iter().enumerate() {
        child
            .initialize(x, sample_for(child, samples.get(index)))
            .map_err(|error| error.in_child(index))?;
    }
    adopt_dim(node, &node.child(0)?, "nI")
}

/// Sets a dim on this layer and on each child, wherever it is declared.
fn share_dim(node: &Node, name: &str, value: Option<usize>) -> Result<()> {
    let set = |node: &Node| match value {
        Some(value) if node.has_dim(name) != Presence::Unknown => node.set_dim(name, value),
        _ => Ok(()),
    };
    for (index, child) in node.children().iter().enumerate() {
        set(child).map_err(|error| error.in_layer(&child.label()).in_child(index))?;
    }
    set(node)
}

pub(super) fn init_children(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    share_dim(node, "nI", x.and_then(|x| x.width().ok()))?;
    for (index, child) in node.children().iter().enumerate() {
        // The sample is of the whole model's output, which a leaf with a width of its own would refuse.
        let is_sized_leaf = child.has_dim("nO") == Presence::Set && child.children().is_empty();
        child.initialize(x, y.filter(|_| !is_sized_leaf)).map_err(|error| error.in_child(index))?;
    }
    Ok(())
}

fn concatenate_init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    init_children(node, x, y)?;
    let total: Option<usize> = node.children().iter().map(|child| child.maybe_get_dim("nO")).sum();
    total.map_or(Ok(()), |total| node.set_dim("nO", total))
}

fn add_init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    let known = node.children().iter().find_map(|child| child.maybe_get_dim("nO"));
    share_dim(node, "nO", known.or_else(|| y?.width().ok()))?;
    init_children(node, x, y)?;
    node.children().iter().try_for_each(|child| adopt_dim(node, child, "nO"))
}
