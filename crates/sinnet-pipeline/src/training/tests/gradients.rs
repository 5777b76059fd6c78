//! The gradients of a whole update, against finite differences of the losses that it reports.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value as Json, json};
use sinnet::{Node, Order, RandomStream, Result, Tensor};
use sinnet_base::npy::encode_header;
use sinnet_text::{Doc, Label, SpanGroup, TokenRange, Vocab, string_id};

use super::{
    WIDTH, config_of, initialized, small_tok2vec, tagger_on, tiny_encoder, transition_model,
};
use crate::training::{Example, TrainablePipeline};

/// A probe's step should change the loss by about this share, which is well above its rounding.
const LOSS_CHANGE: f64 = 5e-5;
const MAX_STEP: f64 = 0.01;
/// The error allowed in a slope, as a share of the length of the param's gradient.
const TOLERANCE: f64 = 0.02;
/// How many directions must agree for each param, and how many may be tried to find those.
const PROBES: usize = 6;
const MAX_ATTEMPTS: usize = 40;

/// From a component's reported loss to the function that its gradient is of.
type Objective = fn(f64) -> f64;

const AS_REPORTED: Objective = |loss| loss;
const HALVED: Objective = |squared_error| squared_error / 2.0;

fn example(text: &str, arcs: &[(usize, &str)], entities: &[TokenRange]) -> Result<Example> {
    let doc = Doc::from_words(Vocab::blank("en")?, text.split(' ').map(|word| (word, true)))?;
    let mut gold = doc.clone();
    for (index, &(_, relation)) in arcs.iter().enumerate() {
        gold.annotation_mut(index).dep = Label::new(relation);
        // The last token has no tag.
        if index + 1 < arcs.len() {
            gold.annotation_mut(index).tag = Label::new(&relation.to_uppercase());
        }
    }
    gold.set_heads(&Vec::from_iter(arcs.iter().map(|&(head, _)| head)))?;
    gold.set_ents(entities)?;
    gold.set_span_group(SpanGroup { name: "sc".into(), spans: entities.into(), scores: vec![] })?;
    let has_cats = f32::from(text.contains("cats"));
    gold.set_cats([(Label::new("CATS"), has_cats), (Label::new("OTHER"), 1.0 - has_cats)]);
    Example::from_docs(doc, gold, text.into())
}

pub(super) fn examples() -> Result<Vec<Example>> {
    let entity = |tokens, label| TokenRange::new(tokens, Label::new(label));
    Ok(vec![
        example(
            "Ann Lee feeds the cats They purr",
            &[(1, "a"), (2, "b"), (2, "ROOT"), (4, "a"), (2, "b"), (6, "b"), (6, "ROOT")],
            &[entity(0..2, "PER"), entity(4..5, "PET")],
        )?,
        example(
            "Call Bo van Dam now",
            &[(0, "ROOT"), (0, "b"), (1, "a"), (1, "a"), (0, "b")],
            &[entity(1..4, "PER")],
        )?,
    ])
}

/// A pipeline and a batch, whose loss depends on nothing but the weights.
struct Trial<'a> {
    pipeline: TrainablePipeline,
    batch: Vec<&'a Example>,
    objective: Objective,
}

impl Trial<'_> {
    fn loss(&self) -> Result<f64> {
        // Each run has the same dropout masks, and cuts documents at the same places.
        for model in self.pipeline.models()? {
            model.seed_random(1);
        }
        let losses = self.pipeline.update(&self.batch)?;
        Ok(losses.into_iter().map(|(_, loss)| (self.objective)(loss)).sum())
    }

    /// The loss after a `step` along `direction`.
    fn loss_at(&self, param: &Param, direction: &[f32], step: f32) -> Result<f64> {
        let weights = param.node.get_param(&param.name)?;
        let pairs = weights.as_slice::<f32>()?.iter().zip(direction);
        param.set(pairs.map(|(weight, sign)| weight + step * sign).collect())?;
        let loss = self.loss();
        param.node.set_param(&param.name, weights)?;
        loss
    }

    /// Compares the slopes in random directions. Returns what is wrong, if anything is.
    fn probe(&self, param: &Param, gradient: &[f32]) -> Result<Option<String>> {
        let length = f64::from(dot(gradient, gradient)).sqrt();
        let allowed_error = TOLERANCE * length;
        let here = self.loss()?;
        let step = (LOSS_CHANGE * here / length).min(MAX_STEP);
        let mut random = RandomStream::new(2);
        let mut agreed = 0;
        let mut disagreed = 0;
        for _ in 0..MAX_ATTEMPTS {
            let direction: Vec<f32> =
                gradient.iter().map(|_| [-1.0, 1.0][random.below(2)]).collect();
            let ahead = (self.loss_at(param, &direction, step as f32)? - here) / step;
            let behind = (here - self.loss_at(param, &direction, -step as f32)?) / step;
            // The loss jumps where a walk takes another path, and bends where a maxout takes another
            // piece. Such a probe says nothing. With a gradient of zero, none passes.
            if (ahead - behind).abs() >= 2.0 * allowed_error {
                continue;
            }
            let measured = (ahead + behind) / 2.0;
            let computed = f64::from(dot(gradient, &direction));
            if (measured - computed).abs() <= allowed_error {
                agreed += 1;
            } else {
                disagreed += 1;
            }
            // One may disagree, since bends on both sides can hide each other.
            if disagreed > 1 {
                return Ok(Some(format!("the slope is {measured}, not {computed}")));
            }
            if agreed == PROBES {
                return Ok(None);
            }
        }
        Ok(Some(format!("too few probes could measure a gradient of length {length}")))
    }
}

struct Param {
    node: Node,
    name: String,
}

impl Param {
    fn set(&self, values: Vec<f32>) -> Result<()> {
        let old = self.node.get_param(&self.name)?;
        self.node.set_param(&self.name, Tensor::new(old.shape(), values)?)
    }
}

fn dot(left: &[f32], right: &[f32]) -> f32 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

/// Turns on dropout and shakes all weights, since a layer of zeros would hide those below it.
fn shaken_params(pipeline: &TrainablePipeline) -> Result<Vec<Param>> {
    let mut random = RandomStream::new(3);
    let mut params = Vec::new();
    for model in pipeline.models()? {
        model.set_dropout_rate(0.2);
        for node in model.walk(Order::BreadthFirst) {
            for name in node.param_names() {
                let mut values: Vec<f32> = node.get_param(&name)?.to_vec()?;
                for value in &mut values {
                    *value += random.uniform(-0.5, 0.5) as f32;
                }
                let param = Param { node: node.clone(), name };
                param.set(values)?;
                params.push(param);
            }
        }
    }
    Ok(params)
}

/// Checks every param of every network. Returns their names, as in `softmax.W`.
fn check(config: &Json, examples: &[Example], objective: Objective) -> Result<Vec<String>> {
    let pipeline = initialized(config, examples)?;
    let params = shaken_params(&pipeline)?;
    let trial = Trial { pipeline, batch: examples.iter().collect(), objective };
    trial.loss()?;
    // Later updates add to the gradients, so all are read first.
    let mut gradients = Vec::new();
    for param in &params {
        gradients.push(param.node.get_grad(&param.name)?.to_vec::<f32>()?);
    }

    let mut names = Vec::new();
    let mut faults = Vec::new();
    for (param, gradient) in params.iter().zip(&gradients) {
        let name = format!("{}.{}", param.node.name(), param.name);
        faults.extend(trial.probe(param, gradient)?.map(|fault| format!("{name}: {fault}")));
        names.push(name);
    }
    assert!(faults.is_empty(), "{faults:#?} with {}", config["components"]);
    assert!(!names.is_empty());
    Ok(names)
}

fn transition_settings(factory: &str, tok2vec: Json) -> Json {
    let mut settings = json!({"model": transition_model(factory, tok2vec)});
    if factory == "parser" {
        settings["min_action_freq"] = 1.into();
    }
    settings
}

fn listener() -> Json {
    json!({"@architectures": "spacy.Tok2VecListener.v1", "width": WIDTH})
}

#[test]
fn parsers_and_entity_recognizers_have_true_gradients() -> Result<()> {
    for factory in ["parser", "ner"] {
        for (has_upper, has_extra_slots, pieces) in
            [(true, false, 2), (true, true, 3), (false, false, 1), (false, true, 2)]
        {
            let mut settings = transition_settings(factory, small_tok2vec());
            settings["model"]["use_upper"] = has_upper.into();
            settings["model"]["extra_state_tokens"] = has_extra_slots.into();
            settings["model"]["maxout_pieces"] = pieces.into();
            let names = check(&config_of(&[(factory, settings)]), &examples()?, AS_REPORTED)?;
            assert!(names.contains(&"precomputable_affine.pad".into()), "{names:?}");
        }
    }
    Ok(())
}

#[test]
fn documents_that_are_read_in_pieces_have_true_gradients() -> Result<()> {
    for factory in ["parser", "ner"] {
        let mut settings = transition_settings(factory, small_tok2vec());
        settings["update_with_oracle_cut_size"] = 2.into();
        check(&config_of(&[(factory, settings)]), &examples()?, AS_REPORTED)?;
    }
    Ok(())
}

#[test]
fn a_shared_tok2vec_has_the_gradient_of_the_sum_of_its_listeners_losses() -> Result<()> {
    let config = config_of(&[
        ("tok2vec", json!({"model": small_tok2vec()})),
        ("tagger", json!({"model": tagger_on(listener())})),
        ("parser", transition_settings("parser", listener())),
    ]);
    let names = check(&config, &examples()?, AS_REPORTED)?;
    assert!(names.contains(&"hashembed.E".into()), "{names:?}");
    Ok(())
}

#[test]
fn a_shared_encoder_has_true_gradients() -> Result<()> {
    let mut listener = listener();
    listener["width"] = 16.into();
    let config = config_of(&[
        ("tok2vec", json!({"model": tiny_encoder()})),
        ("tagger", json!({"model": tagger_on(listener.clone())})),
        ("ner", transition_settings("ner", listener)),
    ]);
    let names = check(&config, &examples()?, AS_REPORTED)?;
    assert!(names.contains(&"embed.E".into()), "{names:?}");
    Ok(())
}

#[test]
fn word_vectors_with_dropout_have_true_gradients() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes);
    let table = Tensor::new([2, 3], vec![0.5f32, -1.0, 0.25, 1.0, 0.75, -0.5])?;
    let rows = [(string_id("cats"), 0), (string_id("Bo"), 1), (string_id("the"), 1)];
    let rows = rmp_serde::to_vec(&BTreeMap::from(rows)).unwrap();
    fs::create_dir(folder.path().join("vocab"))?;
    write("config.cfg", b"[nlp]\nlang = \"en\"\npipeline = []\n")?;
    write("meta.json", br#"{"vectors": {"width": 3}}"#)?;
    write("vocab/strings.json", b"[]")?;
    write("vocab/key2row", &rows)?;
    write("vocab/vectors", &[encode_header("f4", &[2, 3]), table.to_le_bytes()?].concat())?;

    let mut tok2vec = small_tok2vec();
    tok2vec["pretrained_vectors"] = true.into();
    let mut config = config_of(&[("tagger", json!({"model": tagger_on(tok2vec)}))]);
    config["paths"]["vectors"] = json!(folder.path());
    let names = check(&config, &examples()?, AS_REPORTED)?;
    assert!(names.contains(&"static_vectors.W".into()), "{names:?}");
    Ok(())
}

fn bag_of_words(has_exclusive_classes: bool) -> Json {
    json!({
        "@architectures": "spacy.TextCatBOW.v3", "exclusive_classes": has_exclusive_classes,
        "ngram_size": 2, "length": 64, "no_output_layer": false,
    })
}

fn ensemble(has_exclusive_classes: bool) -> Json {
    json!({
        "@architectures": "spacy.TextCatEnsemble.v2", "tok2vec": small_tok2vec(),
        "linear_model": bag_of_words(has_exclusive_classes),
    })
}

#[test]
fn text_categorizers_have_the_gradient_of_half_the_squared_error() -> Result<()> {
    for (factory, model) in [
        ("textcat", bag_of_words(true)),
        ("textcat_multilabel", bag_of_words(false)),
        ("textcat_multilabel", ensemble(false)),
    ] {
        check(&config_of(&[(factory, json!({"model": model}))]), &examples()?, HALVED)?;
    }
    Ok(())
}

/// As in spaCy, a softmax layer takes the scores minus the truth for the gradient at its logits.
#[test]
fn a_text_categorizer_that_ends_in_a_softmax_layer_has_the_gradient_of_cross_entropy() -> Result<()>
{
    // For one text and two labels, the squared error is twice the square of the wrong label's score.
    let cross_entropy: Objective = |squared_error| -(1.0 - (squared_error / 2.0).sqrt()).ln();
    let config = config_of(&[("textcat", json!({"model": ensemble(true)}))]);
    check(&config, &examples()?[..1], cross_entropy)?;
    Ok(())
}

pub(super) fn span_model(scorer: &str, tok2vec: Json) -> Json {
    json!({
        "@architectures": "spacy.SpanCategorizer.v1", "tok2vec": tok2vec,
        "reducer": {"@layers": "spacy.mean_max_reducer.v1", "hidden_size": 5},
        "scorer": {"@layers": scorer},
    })
}

#[test]
fn a_span_categorizer_has_the_gradient_of_half_the_squared_error() -> Result<()> {
    let config = config_of(&[
        ("tok2vec", json!({"model": small_tok2vec()})),
        ("spancat", json!({"model": span_model("spacy.LinearLogistic.v1", listener())})),
    ]);
    check(&config, &examples()?, HALVED)?;
    Ok(())
}

#[test]
fn a_span_categorizer_for_single_labels_has_true_gradients() -> Result<()> {
    let model = span_model("Softmax.v2", small_tok2vec());
    let settings = json!({"model": model, "negative_weight": 0.3});
    check(&config_of(&[("spancat_singlelabel", settings)]), &examples()?, AS_REPORTED)?;
    Ok(())
}
