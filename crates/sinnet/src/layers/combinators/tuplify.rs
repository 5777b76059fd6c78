//! Several layers' outputs as a tuple.

use super::parallel::{call_children, lower_children};
use crate::config::{Registry, Signature};
use crate::layers::Forward;
use crate::layers::children::{adopt_dim, joined_names, sample_for};
use crate::lower::Traced;
use crate::model::Role;
use crate::{AnyModel, Backprop, Data, Error, Lowering, Mode, Model, Node, Result, Value};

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
    Model::new(format!("tuple({})", joined_names(&layers, ", ")), forward)
        .with_init(init)
        .with_lowering(lower)
        .with_role(Role::Parallel)
        .with_dim("nI", None)
        .into_combinator("tuple", layers)
        .typed()
}

fn init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    let sample_outputs = match y {
        Some(Value::Tuple(items)) => &items[..],
        _ => &[],
    };
    for (position, child) in node.children().iter().enumerate() {
        child
            .initialize(x, sample_for(child, sample_outputs.get(position)))
            .map_err(|error| error.in_child(position))?;
    }
    adopt_dim(node, &node.child(0)?, "nI")
}

fn forward(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    let (outputs, callbacks) = call_children(node, &x, mode)?;
    let count = outputs.len();
    let backprop = move |dy: Value| {
        let gradients = dy.into_tuple()?;
        if gradients.len() != count {
            return Err(Error::mismatch(format!("a tuple of {count} gradients"), gradients.len()));
        }
        callbacks.call(|position| Ok(gradients[position].clone()))
    };
    Ok((Value::Tuple(outputs), Backprop::new(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    Ok(Traced::Tuple(lower_children(lowering, node, &x)?))
}

pub(super) fn register(registry: &mut Registry) {
    let signature = Signature::new().nullable(&["layer1", "layer2"]).positional();
    registry.register_layer("tuplify.v1", signature, |args| {
        let mut layers = Vec::new();
        layers.extend(args.get::<Option<AnyModel>>("layer1")?);
        layers.extend(args.get::<Option<AnyModel>>("layer2")?);
        layers.extend(args.get::<Vec<AnyModel>>("*")?);
        if layers.len() < 2 {
            return Err(Error::mismatch("two or more layers", layers.len()));
        }
        Ok(tuplify_all(layers))
    });
}
