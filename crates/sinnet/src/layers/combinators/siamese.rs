use crate::layers::Kind;
use crate::layers::{Forward, adopt_dim, call_child};
use crate::{Backprop, Data, Mode, Model, Node, Result, Value};

type Pair = (Value, Value);

/// Runs `layer` on both halves of a pair, and compares the two outputs with `similarity`.
pub fn siamese<In: Data, Middle: Data, Out: Data>(
    layer: Model<In, Middle>,
    similarity: Model<(Middle, Middle), Out>,
) -> Model<(In, In), Out> {
    Model::new(format!("siamese({}, {})", layer.name(), similarity.name()), forward)
        .of_kind(Kind::Siamese)
        .with_init(init)
        .with_dim("nI", layer.maybe_get_dim("nI"))
        .with_dim("nO", similarity.maybe_get_dim("nO"))
        .combining("siamese", vec![layer.into(), similarity.into()])
        .typed()
}

fn init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    let (layer, similarity) = (node.child(0)?, node.child(1)?);
    let x = x.cloned().map(Pair::from_value).transpose()?;
    layer
        .initialize(x.as_ref().map(|(first, _)| first), None)
        .map_err(|error| error.in_child(0))?;
    let encoded =
        x.map(|x| encode(&layer, x, Mode::Predict)).transpose()?.map(|(pair, _)| pair.into_value());
    similarity.initialize(encoded.as_ref(), y).map_err(|error| error.in_child(1))?;
    adopt_dim(node, &layer, "nI")?;
    adopt_dim(node, &similarity, "nO")
}

fn encode(layer: &Node, (first, second): Pair, mode: Mode) -> Forward<Pair, Pair> {
    let (first, backprop_first) = call_child(0, layer, first, mode)?;
    let (second, backprop_second) = call_child(0, layer, second, mode)?;
    let backprop =
        move |(first, second)| Ok((backprop_first.call(first)?, backprop_second.call(second)?));
    Ok(((first, second), Backprop::new(backprop)))
}

fn forward(node: &Node, x: Pair, mode: Mode) -> Forward<Pair, Value> {
    let (encoded, backprop_encoded) = encode(&node.child(0)?, x, mode)?;
    let (y, backprop) = call_child(1, &node.child(1)?, encoded.into_value(), mode)?;
    Ok((y, Backprop::new(move |dy| backprop_encoded.call(Pair::from_value(backprop.call(dy)?)?))))
}
