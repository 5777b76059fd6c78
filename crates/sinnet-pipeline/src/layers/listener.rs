//! The stand-in for a `tok2vec` that several components share.

use sinnet::{Backprop, Mode, Model, Node, Sequences};

use super::Forward;
use super::input::{Input, TracedInput, required};

pub(crate) const TOK2VEC_LISTENER: &str = "tok2vec-listener";

/// For each text, `(tokens, width)`: what the pipeline's `tok2vec` gave. It has no weights.
pub(crate) fn listener(width: usize) -> Model<Input, Sequences> {
    Model::new(TOK2VEC_LISTENER, forward)
        .with_lowering(|_, _, x| Ok(TracedInput::of(&x)?.context.clone()))
        .with_dim("nO", width)
}

fn forward(_: &Node, x: Input, _: Mode) -> Forward<Input, Sequences> {
    let y = required(&x.context, "output of a tok2vec")?;
    Ok((y, Backprop::new(move |dy| Ok(Input { context: Some(dy), ..x.zero_gradient()? }))))
}
