//! Components that stand on a pretrained encoder.

use serde_json::{Value as Json, json};
use sinnet::{Node, Optimizer, Order, RandomStream, Result};
use sinnet_text::{Doc, Encoder as _};
use sinnet_transformer::Encoder;

use super::gradients::{examples, span_model};
use super::{config_of, initialized, small_tok2vec, tagger_on, tiny_encoder, transition_model};
use crate::Pipeline;
use crate::network::Pages;
use crate::training::TrainablePipeline;

fn listener(width: usize) -> Json {
    json!({"@architectures": "spacy.Tok2VecListener.v1", "width": width})
}

fn shared(encoder: Json, width: usize) -> Result<TrainablePipeline> {
    let tagger = json!({"model": tagger_on(listener(width))});
    initialized(
        &config_of(&[("tok2vec", json!({"model": encoder})), ("tagger", tagger)]),
        &examples()?,
    )
}

fn random_docs(pipeline: &Pipeline, lengths: &[usize]) -> Result<Vec<Doc>> {
    const WORDS: [&str; 7] = ["The", "cat", "\n", "in", "Paris", "ox", "!"];
    let mut random = RandomStream::new(0);
    let mut docs = Vec::new();
    for &length in lengths {
        let words = (0..length).map(|_| (WORDS[random.below(WORDS.len())], random.below(4) > 0));
        docs.push(Doc::from_words(pipeline.vocab().clone(), Vec::from_iter(words))?);
    }
    Ok(docs)
}

fn weights(model: &Node) -> Result<Vec<f32>> {
    let mut values = Vec::new();
    for layer in model.walk(Order::PreOrder) {
        for name in layer.param_names() {
            values.extend(layer.get_param(&name)?.to_vec::<f32>()?);
        }
    }
    Ok(values)
}

fn largest_difference(left: &[f32], right: &[f32]) -> f32 {
    assert_eq!(left.len(), right.len());
    left.iter().zip(right).map(|(left, right)| (left - right).abs()).fold(0.0, f32::max)
}

#[test]
fn pages_and_batches_give_the_vectors_that_training_sees() -> Result<()> {
    let under_windows = json!({
        "@architectures": "spacy.Tok2Vec.v2", "embed": tiny_encoder(),
        "encode": {
            "@architectures": "spacy.MaxoutWindowEncoder.v2", "width": 16, "depth": 1,
            "window_size": 1, "maxout_pieces": 2,
        },
    });
    for tok2vec in [tiny_encoder(), under_windows] {
        let trainable = shared(tok2vec, 16)?;
        let (_, student) = trainable.trained().next().unwrap();
        let pipeline = trainable.load_present()?;
        let network = pipeline.components[0].component()?.network().unwrap();
        let steps = network.describe()?;
        assert!(!steps.contains("not compiled") && !steps.contains("ordinary calls"), "{steps}");

        // Pages cut the third document, in other places than they would if it were alone.
        let mut docs = random_docs(&pipeline, &[300, 0, 2200, 1])?;
        pipeline.annotate(&mut docs)?;
        for doc in docs.iter().filter(|doc| !doc.is_empty()) {
            let live = student.network()?;
            let input = live.input(&*student.learner, &[doc], None)?.unwrap();
            let whole: Vec<f32> = live.model.predict(&input)?.rows()?.to_vec()?;
            assert!(largest_difference(&doc.tensor(0..doc.len())?, &whole) < 1e-4);
            assert!(largest_difference(&network.encode(doc, 0..doc.len())?, &whole) < 1e-4);
        }

        let mut pages = Pages::new(network, &docs);
        pages.start_doc(2);
        for token in [2199, 0, 724, 723] {
            pages.load(token)?;
            assert!(
                largest_difference(pages.row(token)?, &docs[2].tensor(token..token + 1)?) < 1e-4
            );
        }
    }
    Ok(())
}

#[test]
fn a_page_of_a_long_document_reads_no_more_than_its_own_windows() -> Result<()> {
    let trainable = shared(tiny_encoder(), 16)?;
    let (_, student) = trainable.trained().next().unwrap();
    let docs = random_docs(&trainable.load_present()?, &[200_000])?;
    let input = student.network()?.features.input(&[docs[0].span(150_000..150_100)])?;
    let Some(sinnet::Value::Tuple(parts)) = input.subwords else { panic!("it has subwords") };
    let subword_count = parts[0].rows()?.rows();
    assert!((100..500).contains(&subword_count), "{subword_count}");
    Ok(())
}

#[test]
fn every_kind_of_network_learns_and_runs_on_an_encoder() -> Result<()> {
    let textcat = json!({
        "@architectures": "spacy.TextCatCNN.v2", "exclusive_classes": true, "tok2vec": tiny_encoder(),
    });
    let examples = examples()?;
    for (factory, mut settings) in [
        ("tagger", json!({"model": tagger_on(tiny_encoder())})),
        ("ner", json!({"model": transition_model("ner", tiny_encoder())})),
        ("parser", json!({"model": transition_model("parser", tiny_encoder())})),
        ("textcat", json!({"model": textcat})),
        ("spancat", json!({"model": span_model("spacy.LinearLogistic.v1", tiny_encoder())})),
    ] {
        if factory == "parser" {
            settings["min_action_freq"] = 1.into();
        }
        let trainable = initialized(&config_of(&[(factory, settings)]), &examples)?;
        let before = weights(trainable.load_present()?.encoder()?.model())?;
        let losses = train(&trainable, 40)?;
        assert!(losses[39] < 0.7 * losses[0], "{factory}: {losses:?}");

        let pipeline = trainable.load_present()?;
        assert_ne!(weights(pipeline.encoder()?.model())?, before, "{factory}");
        let long = "Ann feeds the cats. ".repeat(250);
        for batch in [&["", "\n", "Ann\u{0} purrs", &long][..], &["\n\n"], &[""]] {
            assert_eq!(pipeline.process_all(batch)?.len(), batch.len());
        }
    }
    Ok(())
}

/// The loss of each of so many steps, at a rate of 0.01.
fn train(trainable: &TrainablePipeline, step_count: usize) -> Result<Vec<f64>> {
    let examples = examples()?;
    let mut optimizer = Optimizer::adam(0.01);
    let mut losses = Vec::new();
    for _ in 0..step_count {
        losses.push(trainable.update(&Vec::from_iter(&examples))?[0].1);
        for model in trainable.models()? {
            model.finish_update(&mut optimizer)?;
        }
    }
    Ok(losses)
}

#[test]
fn the_encoder_starts_from_its_own_weights_and_moves_at_its_own_rate() -> Result<()> {
    let original = weights(Encoder::load(tiny_encoder()["name"].as_str().unwrap())?.model())?;
    // Adam moves a weight by about the rate. The first step leaves the encoder as it is, since the
    // tagger starts with zeros.
    for (key, value, expected) in [
        ("frozen", json!(true), 0.0..=0.0),
        ("frozen", json!(false), 0.0003..=0.0006),
        ("learn_rate_factor", json!(0.5), 0.003..=0.006),
    ] {
        let mut encoder = tiny_encoder();
        encoder[key] = value;
        let trainable = shared(encoder, 16)?;
        let losses = train(&trainable, 2)?;
        assert!(losses[1] < losses[0], "{losses:?}");
        let trained = weights(trainable.load_present()?.encoder()?.model())?;
        let change = largest_difference(&trained, &original);
        assert!(expected.contains(&change), "{key}: {change}");
    }
    Ok(())
}

#[test]
fn a_saved_encoder_has_the_trained_weights() -> Result<()> {
    let trainable = shared(tiny_encoder(), 16)?;
    train(&trainable, 3)?;
    let folder = tempfile::tempdir()?;
    trainable.load_present()?.encoder()?.save(folder.path())?;
    assert_eq!(weights(Encoder::load(folder.path())?.model())?, weights(&trainable.models()?[0])?);
    Ok(())
}

#[test]
fn of_no_encoder_or_two_none_is_the_pipelines() -> Result<()> {
    for (tok2vec, count) in [(small_tok2vec(), 0), (tiny_encoder(), 2)] {
        let config = config_of(&[
            ("tagger", json!({"model": tagger_on(tok2vec.clone())})),
            ("ner", json!({"model": transition_model("ner", tok2vec)})),
        ]);
        let pipeline = initialized(&config, &examples()?)?.load_present()?;
        let message = pipeline.encoder().unwrap_err().to_string();
        assert!(
            message.contains("one pretrained encoder") && message.ends_with(&count.to_string())
        );
        assert_eq!(pipeline.components().iter().filter_map(|info| info.encoder()).count(), count);
    }
    Ok(())
}

#[test]
fn a_listener_is_told_the_encoders_width() {
    let message = shared(tiny_encoder(), 96).err().unwrap().to_string();
    assert!(message.contains("a listener of width 16"), "{message}");
}
