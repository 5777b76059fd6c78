//! A score for each class of a whole text.

use sinnet::config::{Arguments, Registry};
use sinnet::layers::{
    Resizer, concatenate, dropout, gelu, layer_norm, linear, list2ragged, logistic, maxout,
    parametric_attention, parametric_attention_v2, reduce_first, reduce_last, reduce_max,
    reduce_mean, reduce_sum, residual, resizable, softmax, softmax_activation, sparse_linear,
    sparse_linear_v1, with_cpu,
};
use sinnet::{AnyModel, Data, Error, Model, Ops, Ragged, Result, Sequences, Tensor, Value};

use super::{ARCHITECTURES, required_and_outputs};
use crate::layers::extract_ngrams;

const DEFAULT_BOW_LENGTH: usize = 1 << 18;
const ATTENTION_PIECES: usize = 3;
/// The bias of a class that is added later, so that it starts out as never predicted.
const NEW_CLASS_BIAS: f64 = -5000.0;

/// From a network's input to `(texts, width)`.
type TextModel = Model<Value, Tensor>;

fn widenable<In: Data>(layer: Model<In, Tensor>) -> Model<In, Tensor> {
    resizable(layer, Resizer::linear_weighted([("b", NEW_CLASS_BIAS)]))
}

/// The model, with the attr that tells an ensemble whether a text can have several labels.
fn finish(model: TextModel, has_exclusive_classes: bool) -> AnyModel {
    model.with_attr("multi_label", !has_exclusive_classes).erase()
}

/// A linear model of hashed n-grams.
fn bag_of_words(
    args: &Arguments<'_>,
    weights: Model<(Tensor, Tensor, Tensor), Tensor>,
) -> Result<AnyModel> {
    let has_exclusive_classes = args.get("exclusive_classes")?;
    let scores = extract_ngrams(args.get("ngram_size")?) >> widenable(weights);
    let mut model: TextModel = with_cpu(scores, &Ops::cpu())?.typed();
    if !args.get::<bool>("no_output_layer")? {
        let activation = if has_exclusive_classes { softmax_activation() } else { logistic() };
        model = model >> with_cpu(activation, &Ops::cpu())?;
    }
    Ok(finish(model, has_exclusive_classes))
}

/// The sum of the tokens' vectors, weighted by `attention`, and a hidden layer.
fn attended(args: &Arguments<'_>, attention: Model<Ragged, Ragged>) -> Result<TextModel> {
    let tok2vec: Model<Value, Sequences> = args.get("tok2vec")?;
    let hidden = maxout(None, ATTENTION_PIECES) >> layer_norm(None) >> dropout(0.0);
    Ok(tok2vec >> list2ragged() >> attention >> reduce_sum() >> residual(hidden))
}

fn classify(
    args: &Arguments<'_>,
    text: TextModel,
    has_exclusive_classes: bool,
) -> Result<AnyModel> {
    let classes: Option<usize> = args.get("nO")?;
    let output =
        if has_exclusive_classes { softmax(classes) } else { linear(classes) >> logistic() };
    Ok(finish(text >> output, has_exclusive_classes))
}

/// An output layer on some summaries of the tokens' vectors.
fn reduced(args: &Arguments<'_>, summaries: Vec<Model<Ragged, Tensor>>) -> Result<AnyModel> {
    if summaries.is_empty() {
        return Err(Error::invalid("it needs at least one way to reduce the tokens"));
    }
    let tok2vec: Model<Value, Sequences> = args.get("tok2vec")?;
    let classes: Option<usize> = args.get("nO")?;
    let text = tok2vec >> list2ragged() >> concatenate(summaries);
    if args.get("exclusive_classes")? {
        return Ok(finish(text >> widenable(softmax(classes)), true));
    }
    Ok(finish(text >> widenable(linear(classes)) >> logistic(), false))
}

pub(super) fn register(registry: &mut Registry) {
    let signature = required_and_outputs(&["exclusive_classes", "ngram_size", "no_output_layer"]);
    registry.register(ARCHITECTURES, "spacy.TextCatBOW.v2", signature.clone(), |args| {
        bag_of_words(args, sparse_linear_v1(args.get::<Option<usize>>("nO")?, DEFAULT_BOW_LENGTH))
    });
    let signature = signature.optional("length", DEFAULT_BOW_LENGTH);
    registry.register(ARCHITECTURES, "spacy.TextCatBOW.v3", signature, |args| {
        let length = args.get::<u32>("length")? as usize;
        let weights = sparse_linear(args.get::<Option<usize>>("nO")?, length.next_power_of_two());
        bag_of_words(args, weights)
    });

    let signature = required_and_outputs(&["tok2vec", "linear_model"]);
    registry.register(ARCHITECTURES, "spacy.TextCatEnsemble.v2", signature, |args| {
        let linear_model: TextModel = args.get("linear_model")?;
        let has_exclusive_classes = !linear_model.get_attr::<bool>("multi_label")?;
        let both = linear_model | attended(args, parametric_attention(None))?;
        classify(args, both, has_exclusive_classes)
    });

    let signature = required_and_outputs(&["tok2vec", "exclusive_classes"]);
    let name = "spacy.TextCatParametricAttention.v1";
    registry.register(ARCHITECTURES, name, signature.clone(), |args| {
        let text = attended(args, parametric_attention_v2(None, gelu(None))?)?;
        classify(args, text, args.get("exclusive_classes")?)
    });
    registry.register(ARCHITECTURES, "spacy.TextCatCNN.v2", signature.clone(), |args| {
        reduced(args, vec![reduce_mean()])
    });

    type Reduce = fn() -> Model<Ragged, Tensor>;
    let options: [(&str, Reduce); 4] = [
        ("use_reduce_first", reduce_first),
        ("use_reduce_last", reduce_last),
        ("use_reduce_max", reduce_max),
        ("use_reduce_mean", reduce_mean),
    ];
    let signature = options.iter().fold(signature, |signature, (key, _)| signature.required(key));
    registry.register(ARCHITECTURES, "spacy.TextCatReduce.v1", signature, move |args| {
        let mut summaries = Vec::new();
        for (key, reduce) in options {
            if args.get(key)? {
                summaries.push(reduce());
            }
        }
        reduced(args, summaries)
    });
}
