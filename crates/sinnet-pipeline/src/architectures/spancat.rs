//! A score for each class of each of some spans.

use sinnet::config::{Json, Registry, Signature};
use sinnet::layers::{
    concatenate, linear, list2ragged, logistic, reduce_first, reduce_last, reduce_max, reduce_mean,
    with_getitem,
};
use sinnet::{AnyModel, Value};

use super::{ARCHITECTURES, chain_of, normalized_maxout, required, with_refs};
use crate::layers::extract_spans;

const REDUCER_PIECES: usize = 3;

pub(super) fn register(registry: &mut Registry) {
    let signature = required(&["tok2vec", "reducer", "scorer"]);
    registry.register(ARCHITECTURES, "spacy.SpanCategorizer.v1", signature, |args| {
        let tok2vec: AnyModel = args.get("tok2vec")?;
        let reducer: AnyModel = args.get("reducer")?;
        let scorer: AnyModel = args.get("scorer")?;
        let encode_tokens = with_getitem::<Value, Value>(0, chain_of([&tok2vec, &list2ragged()]));
        let model = chain_of([&encode_tokens, &extract_spans(), &reducer, &scorer]);
        with_refs(model, &[("tok2vec", &tok2vec), ("reducer", &reducer), ("scorer", &scorer)])
    });

    registry.register_layer("spacy.mean_max_reducer.v1", required(&["hidden_size"]), |args| {
        let summaries = concatenate([reduce_last(), reduce_first(), reduce_mean(), reduce_max()]);
        Ok(summaries >> normalized_maxout(args.get("hidden_size")?, REDUCER_PIECES))
    });

    let signature = Signature::new().optional("nO", Json::Null).optional("nI", Json::Null);
    registry.register_layer("spacy.LinearLogistic.v1", signature, |args| {
        let n_in: Option<usize> = args.get("nI")?;
        Ok(linear(args.get::<Option<usize>>("nO")?).with_dim("nI", n_in) >> logistic())
    });
}
