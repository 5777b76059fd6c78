//! Comparing two inputs that go through the same layer.

use crate::config::Registry;
use crate::config::checked::required;
use crate::layers::Forward;
use crate::layers::children::{adopt_dim, call_child};
use crate::lower::Traced;
use crate::{Backprop, Data, Lowering, Mode, Model, Node, Result, Value};

/// The two inputs, their two encodings, or the gradients of either.
type Pair = (Value, Value);

// The positions of the two children. The encoder is the argument `layer`.
const ENCODER: usize = 0;
const SIMILARITY: usize = 1;

/// Runs `layer` on both halves of a pair, and compares the two outputs with `similarity`.
pub fn siamese<In: Data, Middle: Data, Out: Data>(
    layer: Model<In, Middle>,
    similarity: Model<(Middle, Middle), Out>,
) -> Model<(In, In), Out> {
    Model::new(format!("siamese({}, {})", layer.name(), similarity.name()), forward)
        .with_init(init)
        .with_lowering(lower)
        .with_dim("nI", layer.maybe_get_dim("nI"))
        .with_dim("nO", similarity.maybe_get_dim("nO"))
        .into_combinator("siamese", vec![layer.into(), similarity.into()])
        .typed()
}

fn init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    let encoder = node.child(ENCODER)?;
    let similarity = node.child(SIMILARITY)?;
    let pair = match x {
        Some(x) => Some(Pair::from_value(x.clone())?),
        None => None,
    };
    let first = pair.as_ref().map(|(first, _)| first);
    // `y` is a sample of the similarity's output, so it says nothing about the encoder's.
    encoder.initialize(first, None).map_err(|error| error.in_child(ENCODER))?;

    let mut encoded_sample = None;
    if let Some(pair) = pair {
        let (encoded, _) = encode(&encoder, pair, Mode::Predict)?;
        encoded_sample = Some(encoded.into_value());
    }
    similarity
        .initialize(encoded_sample.as_ref(), y)
        .map_err(|error| error.in_child(SIMILARITY))?;
    adopt_dim(node, &encoder, "nI")?;
    adopt_dim(node, &similarity, "nO")
}

fn forward(node: &Node, x: Pair, mode: Mode) -> Forward<Pair, Value> {
    let (encoded, backprop_encoder) = encode(&node.child(ENCODER)?, x, mode)?;
    let (y, backprop_similarity) =
        call_child(SIMILARITY, &node.child(SIMILARITY)?, encoded.into_value(), mode)?;
    let backprop = move |dy| {
        let d_encoded = Pair::from_value(backprop_similarity.call(dy)?)?;
        backprop_encoder.call(d_encoded)
    };
    Ok((y, Backprop::new(backprop)))
}

/// Runs the encoder on each half of a pair. Both backward passes add to the same gradients.
fn encode(encoder: &Node, (first, second): Pair, mode: Mode) -> Forward<Pair, Pair> {
    let (first, backprop_first) = call_child(ENCODER, encoder, first, mode)?;
    let (second, backprop_second) = call_child(ENCODER, encoder, second, mode)?;
    let backprop = move |(d_first, d_second)| {
        Ok((backprop_first.call(d_first)?, backprop_second.call(d_second)?))
    };
    Ok(((first, second), Backprop::new(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let encoder = node.child(ENCODER)?;
    let [first, second] = x.items()?.clone();
    let first = lowering.child(ENCODER, &encoder, first)?;
    let second = lowering.child(ENCODER, &encoder, second)?;
    lowering.child(SIMILARITY, &node.child(SIMILARITY)?, Traced::Tuple(vec![first, second]))
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("siamese.v1", required(&["layer", "similarity"]), |args| {
        Ok(siamese::<Value, Value, Value>(args.get("layer")?, args.get("similarity")?))
    });
}
