//! spaCy's networks, as trees of Sinnet's layers under spaCy's registry names.
//!
//! Each tree matches spaCy's node for node, because a model file is read by position. The sizes that
//! a config leaves open come from that file.

mod encoder;
mod spancat;
mod tagger;
mod textcat;
mod tok2vec;
mod transitions;

use std::sync::LazyLock;

use sinnet::config::{Config, Json, Registry, Signature};
use sinnet::layers::{chain, maxout};
use sinnet::{AnyModel, Error, Model, Node, Result, Tensor};

const ARCHITECTURES: &str = "architectures";
const LISTENER: &str = "spacy.Tok2VecListener.v1";

/// It has none of a program's own layers, since a pipeline's folder must open anywhere.
static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let mut registry = Registry::new();
    register_architectures(&mut registry);
    registry
});

/// Adds spaCy's networks to a registry, under `@architectures` and `@layers`.
///
/// A tree that it builds can load a component's file `model`, and show its layers and weights. It
/// reads documents, so it runs only within a [`Pipeline`](crate::Pipeline). Only there does
/// `sinnet.Encoder.v1` get its layers, so a tree with that cannot load its file.
pub fn register_architectures(registry: &mut Registry) {
    encoder::register(registry);
    spancat::register(registry);
    tagger::register(registry);
    textcat::register(registry);
    tok2vec::register(registry);
    transitions::register(registry);
}

/// The tree of layers that `config` has for the component `name`, without weights.
pub(crate) fn build_model(config: &Config, name: &str) -> Result<AnyModel> {
    let path = format!("components.{name}.model");
    check_architectures(&config.get(&path)?)?;
    REGISTRY.resolve(config, &path)
}

fn check_architectures(section: &Json) -> Result<()> {
    check_architecture(section)?;
    let mut subsections = section.as_object().into_iter().flat_map(|entries| entries.values());
    subsections.try_for_each(check_architectures)
}

/// The registry would suggest a similar name, but here the name is right and Sinnet lacks it.
pub(crate) fn check_architecture(section: &Json) -> Result<()> {
    if let Some(name) = section["@architectures"].as_str()
        && !REGISTRY.names(ARCHITECTURES).contains(&name)
    {
        return Err(Error::invalid(format!("Sinnet lacks the architecture {name:?}")));
    }
    Ok(())
}

pub(crate) fn is_listener(section: &Json) -> bool {
    section["@architectures"] == LISTENER
}

/// The `upstream` of the listener in a component's config, if it has one.
pub(crate) fn find_upstream(section: &Json) -> Option<String> {
    if is_listener(section) {
        return Some(section["upstream"].as_str().unwrap_or("*").into());
    }
    section.as_object()?.values().find_map(find_upstream)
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
