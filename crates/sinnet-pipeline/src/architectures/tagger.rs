//! A score for each class of each token.

use sinnet::config::Registry;
use sinnet::layers::{softmax, with_array};
use sinnet::{AnyModel, Sequences};

use super::{ARCHITECTURES, chain_of, required_and_outputs, with_refs};

pub(super) fn register(registry: &mut Registry) {
    let signature = required_and_outputs(&["tok2vec"]).optional("normalize", false);
    registry.register(ARCHITECTURES, "spacy.Tagger.v2", signature, |args| {
        let tok2vec: AnyModel = args.get("tok2vec")?;
        let output = softmax(args.get::<Option<usize>>("nO")?)
            .with_attr("softmax_normalize", args.get::<bool>("normalize")?);
        let model = chain_of([&tok2vec, &with_array::<Sequences>(output.clone(), 0)]);
        with_refs(model, &[("tok2vec", &tok2vec), ("softmax", &output), ("output_layer", &output)])
    });
}
