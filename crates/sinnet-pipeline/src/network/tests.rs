//! Networks with random weights. `tests/python/pipelines` compares trained ones with spaCy.

use std::sync::Arc;

use serde_json::{Value as Json, json};
use sinnet::config::{Config, Registry};
use sinnet::{AnyModel, Data, Order, Ragged, Result, Tensor, Value};
use sinnet_base::npy::encode_header;
use sinnet_text::files::{FileMap, Files};
use sinnet_text::{Doc, Encoder, Span, Vocab, string_id};

use super::{Features, Network, Pages, Unit};
use crate::register_architectures;

const WORDS: [&str; 7] = ["The", "cat", "sat", "on", "2", "mats", "!"];
const WIDTH: usize = 16;
const CLASSES: usize = 3;

/// Values that look random, between -0.5 and 0.5.
fn scrambled(count: usize, seed: usize) -> Vec<f32> {
    let value = |index| string_id(&format!("{seed} {index}")) as u16;
    (0..count).map(|index| f32::from(value(index)) / 65536.0 - 0.5).collect()
}

/// A vocabulary in which `cat` has a vector, or by floret every word.
fn vocab(mode: &str) -> Result<Arc<Vocab>> {
    const EMPTY_MAP: [u8; 1] = [0x80];
    let values = Tensor::new([5, 4], scrambled(20, 0))?.to_le_bytes()?;
    let settings = json!({"mode": mode, "minn": 2, "maxn": 3, "hash_count": 2});
    let files = [
        ("vocab/vectors", [encode_header("f4", &[5, 4]), values].concat()),
        ("vocab/key2row", [&[0x81, 0xcf], &string_id("cat").to_be_bytes()[..], &[3]].concat()),
        ("vocab/lookups.bin", EMPTY_MAP.to_vec()),
        ("vocab/vectors.cfg", settings.to_string().into_bytes()),
    ];
    let files = FileMap::from(files.map(|(name, content)| (name.into(), content.into())));
    Vocab::from_files("en", Files::Memory(&files))
}

fn docs(vocab: &Arc<Vocab>, lengths: &[usize]) -> Result<Vec<Doc>> {
    let mut docs = Vec::new();
    for &length in lengths {
        let words = (0..length).map(|index| (WORDS[(index * index / 3 + length) % 7], true));
        let mut doc = Doc::from_words(vocab.clone(), words)?;
        doc.set_tensor(WIDTH, scrambled(length * WIDTH, length))?;
        docs.push(doc);
    }
    Ok(docs)
}

fn tok2vec() -> Json {
    json!({
        "@architectures": "spacy.HashEmbedCNN.v2", "width": WIDTH, "depth": 2, "embed_size": 20,
        "window_size": 1, "maxout_pieces": 2, "subword_features": true, "pretrained_vectors": true,
    })
}

/// A config for each kind of tree, with what its rows stand for and their width.
fn architectures() -> Vec<(Json, Unit, usize)> {
    let listener = json!({"@architectures": "spacy.Tok2VecListener.v1", "width": WIDTH});
    let tagger = json!({"@architectures": "spacy.Tagger.v2", "tok2vec": listener, "nO": CLASSES, "normalize": true});
    let parser = json!({
        "@architectures": "spacy.TransitionBasedParser.v2", "tok2vec": tok2vec(), "state_type": "ner",
        "extra_state_tokens": false, "hidden_width": 4, "maxout_pieces": 2, "use_upper": true, "nO": CLASSES,
    });
    let words = json!({
        "@architectures": "spacy.TextCatBOW.v3", "exclusive_classes": false, "ngram_size": 2,
        "no_output_layer": false, "length": 64, "nO": CLASSES,
    });
    let textcat = json!({
        "@architectures": "spacy.TextCatEnsemble.v2", "tok2vec": tok2vec(), "linear_model": words, "nO": CLASSES,
    });
    let spancat = json!({
        "@architectures": "spacy.SpanCategorizer.v1", "tok2vec": tok2vec(),
        "reducer": {"@layers": "spacy.mean_max_reducer.v1", "hidden_size": 8},
        "scorer": {"@layers": "spacy.LinearLogistic.v1", "nO": CLASSES},
    });
    vec![
        (tagger, Unit::Token, CLASSES),
        (parser, Unit::Token, 3 * 4 * 2),
        (textcat, Unit::Text, CLASSES),
        (spancat, Unit::Span, CLASSES),
    ]
}

/// A tree with random weights, and its input for two short texts.
fn build(section: &Json, unit: Unit, vocab: &Arc<Vocab>) -> Result<(AnyModel, Value)> {
    let mut registry = Registry::new();
    register_architectures(&mut registry);
    let config = Config::parse(&format!("[component]\nmodel = {section}"))?;
    let model: AnyModel = registry.resolve(&config, "component.model")?;

    let docs = docs(vocab, &[5, 3])?;
    let texts: Vec<Span<'_>> = docs.iter().map(Doc::as_span).collect();
    let features = Features::bind(&model, vocab)?.input(&texts)?;
    let spans = Ragged::new(Tensor::new([6], vec![0i64, 1, 2, 1, 6, 7])?, [3, 1, 2])?;
    let input =
        if unit == Unit::Span { (features, spans).into_value() } else { features.into_value() };

    model.initialize(&input, None)?;
    for (seed, layer) in model.walk(Order::PreOrder).iter().enumerate() {
        for name in layer.param_names() {
            let param = layer.get_param(&name)?;
            layer.set_param(&name, Tensor::new(param.shape(), scrambled(param.len(), seed))?)?;
        }
    }
    Ok((model, input))
}

fn assert_close(found: &[f32], expected: &[f32]) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() < 1e-4, "{found} is not {expected}");
    }
}

#[test]
fn each_tree_is_compiled_whole_and_gives_what_its_layers_do() -> Result<()> {
    for mode in ["default", "floret"] {
        let vocab = vocab(mode)?;
        for (section, unit, width) in architectures() {
            let (model, input) = build(&section, unit, &vocab)?;
            let expected = model.predict(&input)?;
            let network = Network::new(model, &vocab, unit, width, &[])?;
            assert_close(network.run(&input)?.as_slice()?, expected.rows()?.as_slice()?);

            let steps = network.describe()?;
            assert!(!steps.contains("not compiled") && !steps.contains("ordinary"), "{steps}");
            if mode == "default" && section["tok2vec"] == tok2vec() {
                assert!(steps.contains("cached windows") && steps.contains("Winograd"), "{steps}");
            }
        }
    }
    Ok(())
}

#[test]
fn gradients_match_finite_differences() -> Result<()> {
    const STEP: f32 = 1e-3;
    let vocab = vocab("floret")?;
    // The tagger's softmax takes the gradient at its logits, and has none of spaCy's layers below it.
    for (section, unit, _) in architectures().into_iter().skip(1) {
        let (model, input) = build(&section, unit, &vocab)?;
        let (output, backprop) = model.begin_update(&input)?;
        let shape = output.rows()?.shape();
        let factors = scrambled(output.rows()?.len(), 1);
        backprop.call(output.with_rows(Tensor::new(shape, factors.clone())?)?)?;
        let loss = || -> Result<f32> {
            let output: Vec<f32> = model.predict(&input)?.rows()?.to_vec()?;
            Ok(output.iter().zip(&factors).map(|(value, factor)| value * factor).sum())
        };

        let mut layers = model.walk(Order::PreOrder);
        layers.retain(|layer| ["static_vectors", "precomputable_affine"].contains(&&*layer.name()));
        assert!(!layers.is_empty());
        for layer in layers {
            // The change along the gradient itself is its length.
            let weights = layer.get_param("W")?;
            let gradient = layer.get_grad("W")?;
            let ops = layer.ops();
            let length = ops.sum_squares(&gradient)?.sqrt();
            let change = ops.scale(&gradient, f64::from(STEP) / length)?;
            layer.set_param("W", ops.add(&weights, &change)?)?;
            let above = loss()?;
            layer.set_param("W", ops.subtract(&weights, &change)?)?;
            let slope = f64::from((above - loss()?) / (2.0 * STEP));
            layer.set_param("W", weights)?;
            assert!((slope / length - 1.0).abs() < 0.05, "{}: {slope} and {length}", layer.name());
        }
    }
    Ok(())
}

#[test]
fn pages_give_the_rows_of_whole_texts_in_any_order() -> Result<()> {
    let vocab = vocab("default")?;
    let (model, _) = build(&tok2vec(), Unit::Token, &vocab)?;
    let network = Network::new(model, &vocab, Unit::Token, WIDTH, &[])?;
    // The last has more pages than are kept.
    let docs = docs(&vocab, &[0, 1023, 0, 2, 1, 20_000])?;

    let mut in_order = vec![Vec::new(); docs.len()];
    network.for_each_part(&docs, |part, rows| {
        in_order[part.doc].extend_from_slice(rows);
        Ok(())
    })?;
    let mut pages = Pages::new(&network, &docs);
    for (position, doc) in docs.iter().enumerate().filter(|(_, doc)| !doc.is_empty()) {
        let whole: Vec<f32> = network.predict(&[doc.as_span()])?.to_vec()?;
        assert_close(&in_order[position], &whole);
        let middle = doc.len() / 2;
        assert_close(&network.encode(doc, middle..doc.len())?, &whole[middle * WIDTH..]);

        pages.start_doc(position);
        for token in (0..doc.len()).chain((0..doc.len()).rev()) {
            pages.load(token)?;
            assert_close(pages.row(token)?, &whole[token * WIDTH..][..WIDTH]);
        }
    }
    Ok(())
}
