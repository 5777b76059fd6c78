//! spaCy's networks, as trees of Sinnet's layers under spaCy's registry names.
//!
//! Each tree matches spaCy's node for node, because a model file is read by position. The sizes that
//! a config leaves open come from that file.

mod spancat;
mod tagger;
mod textcat;
mod tok2vec;
mod transitions;

use sinnet::config::{Registry, Signature};
use sinnet::layers::{chain, maxout};
use sinnet::{AnyModel, Model, Node, Result, Tensor};
pub(crate) use tok2vec::LISTENER;

const ARCHITECTURES: &str = "architectures";

/// Adds spaCy's networks to a registry, under `@architectures` and `@layers`.
///
/// A tree that it builds can load a component's file `model`, and show its layers and weights. It
/// reads documents, so it runs only within a [`Pipeline`](crate::Pipeline).
pub fn register_architectures(registry: &mut Registry) {
    spancat::register(registry);
    tagger::register(registry);
    textcat::register(registry);
    tok2vec::register(registry);
    transitions::register(registry);
}

fn required(keys: &[&str]) -> Signature {
    keys.iter().fold(Signature::new(), |signature, key| signature.required(key))
}

/// [`required`], and the number of outputs `nO`, which may be left out.
fn required_and_outputs(keys: &[&str]) -> Signature {
    required(keys).optional("nO", serde_json::Value::Null)
}

/// One chain of layers of any types. `a >> b >> c` would make two, as in Thinc.
fn chain_of<const N: usize>(layers: [&Node; N]) -> AnyModel {
    chain(layers.map(Node::typed))
}

/// A maxout, a layer norm and dropout, which is how spaCy uses a maxout nearly everywhere.
fn normalized_maxout(n_out: Option<usize>, pieces: usize) -> Model<Tensor, Tensor> {
    maxout(n_out, pieces).normalize().dropout(0.0)
}

fn with_refs(model: AnyModel, refs: &[(&str, &Node)]) -> Result<AnyModel> {
    for &(name, target) in refs {
        model.set_ref(name, Some(target))?;
    }
    Ok(model)
}
