//! The network of the parser and of the entity recognizer.

use sinnet::config::{Arguments, Registry};
use sinnet::initializers::zero_init;
use sinnet::layers::{linear, list2array, noop};
use sinnet::{AnyModel, Backprop, DType, Error, Mode, Model, Node, Result, Tensor, Value};

use super::{ARCHITECTURES, chain_of, required_and_outputs, with_refs};
use crate::layers::precomputable_affine;

/// Its three children are `tok2vec`, `lower` and `upper`. The first two make each token's products for
/// all slots, which are its output. The component's steps add those up, and apply `upper`.
fn transition_model(args: &Arguments<'_>) -> Result<AnyModel> {
    let state_type: String = args.get("state_type")?;
    let slots = match (state_type.as_str(), args.get("extra_state_tokens")?) {
        ("parser", false) => 8,
        ("parser", true) => 13,
        ("ner", false) => 3,
        ("ner", true) => 6,
        _ => return Err(Error::unknown("state_type", &state_type, ["parser", "ner"])),
    };
    let hidden_width: usize = args.get("hidden_width")?;
    let classes: Option<usize> = args.get("nO")?;
    let has_upper: bool = args.get("use_upper")?;

    let encoder: AnyModel = args.get("tok2vec")?;
    let tok2vec = chain_of([&encoder, &list2array(), &linear(hidden_width)]);
    let lower_width = if has_upper { Some(hidden_width) } else { classes };
    let lower = precomputable_affine(lower_width, hidden_width, slots, args.get("maxout_pieces")?);
    let mut upper = noop::<Tensor>();
    if has_upper {
        upper = linear(classes);
        upper.set_initializer("W", zero_init())?;
    }

    let model = Model::new("parser_model", forward)
        .with_init(init)
        .with_lowering(|lowering, node, x| {
            let vectors = lowering.child(0, &node.child(0)?, x)?;
            lowering.child(1, &node.child(1)?, vectors)
        })
        .with_dim("nI", None)
        .with_attr("has_upper", has_upper);
    model.set_children(vec![tok2vec.clone().into(), lower.clone().into(), upper.clone().into()])?;
    with_refs(model, &[("tok2vec", &tok2vec), ("lower", &lower), ("upper", &upper)])
}

fn init(node: &Node, x: Option<&Value>, _: Option<&Value>) -> Result<()> {
    node.child(0)?.initialize(x, None)?;
    let lower = node.child(1)?;
    lower.initialize(None, None)?;
    let hidden = node.ops().zeros([1, lower.get_dim("nO")?], DType::F32)?;
    node.child(2)?.initialize(Some(&hidden.into()), None)
}

fn forward(node: &Node, x: Value, mode: Mode) -> Result<(Value, Backprop<Value, Value>)> {
    let (vectors, backprop_vectors) = node.child(0)?.call(x, mode)?;
    let (products, backprop_products) = node.child(1)?.call(vectors, mode)?;
    Ok((products, Backprop::new(move |dy| backprop_vectors.call(backprop_products.call(dy)?))))
}

pub(super) fn register(registry: &mut Registry) {
    let signature = required_and_outputs(&[
        "tok2vec",
        "state_type",
        "extra_state_tokens",
        "hidden_width",
        "maxout_pieces",
        "use_upper",
    ]);
    registry.register(ARCHITECTURES, "spacy.TransitionBasedParser.v2", signature, transition_model);
}
