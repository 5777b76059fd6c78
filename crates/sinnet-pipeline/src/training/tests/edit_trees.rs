//! The lemmatizer's classes are spaCy's, and each word is taught one that gives its lemma.

use serde::Deserialize;
use serde_json::{Value as Json, json};
use sinnet::{Node, Ops, Result, Tensor};
use sinnet_text::files::Files;

use super::{ask_spacy, config_of, initialized, small_tok2vec, tagger_on};
use crate::training::{Example, TrainablePipeline};

/// What spaCy's lemmatizer makes of examples that have one word each.
#[derive(Deserialize)]
struct Answer {
    min_count: usize,
    trees: Vec<Json>,
    /// The tree of each class.
    labels: Vec<usize>,
    /// Each example's class, unless it has no lemma or its tree is too rare.
    classes: Vec<Option<usize>>,
}

fn output_layer(pipeline: &TrainablePipeline) -> Result<Node> {
    pipeline.models()?[0].get_ref("softmax")
}

/// The class whose bias a step on this example would raise.
fn taught_class(pipeline: &TrainablePipeline, example: &Example) -> Result<Option<usize>> {
    let output = output_layer(pipeline)?;
    output.set_grad("b", &Ops::cpu().zeros_like(&output.get_param("b")?)?)?;
    pipeline.update(&[example])?;
    Ok(output.get_grad("b")?.to_vec::<f32>()?.iter().position(|&slope| slope < 0.0))
}

/// The lemma that the saved component gives if its network chooses `class`.
fn lemma_by(pipeline: &TrainablePipeline, class: usize, example: &Example) -> Result<String> {
    // The layer's weights are still zero, so its bias decides.
    let output = output_layer(pipeline)?;
    let mut bias = vec![0.0f32; output.get_dim("nO")?];
    bias[class] = 1.0;
    output.set_param("b", Tensor::new([bias.len()], bias)?)?;

    let mut docs = [example.doc.clone()];
    pipeline.load_one(&pipeline.members[0])?.component()?.annotate(&mut docs)?;
    Ok(docs[0].token(0).lemma().into())
}

#[test]
fn the_trees_are_those_of_spacy_and_give_the_lemmas_back() -> Result<()> {
    let (examples, answers): (_, Vec<Answer>) = ask_spacy("lemmatizer")?;
    assert_eq!(answers.len(), 2);
    for answer in answers {
        let settings = json!({
            "min_tree_freq": answer.min_count, "backoff": null, "model": tagger_on(small_tok2vec()),
        });
        let pipeline = initialized(&config_of(&[("trainable_lemmatizer", settings)]), &examples)?;
        let files = pipeline.files()?;
        let file = |name| Files::Memory(&files).file(&format!("trainable_lemmatizer/{name}"));
        // After the last class's tree, spaCy has some of its first examples that no class uses.
        let used_count = answer.labels.iter().max().unwrap() + 1;
        assert_eq!(file("trees").msgpack::<Json>()?["trees"], json!(answer.trees[..used_count]));
        assert_eq!(file("cfg").json::<Json>()?["labels"], json!(answer.labels));

        let taught_count = answer.classes.iter().flatten().count();
        assert!((200..examples.len()).contains(&taught_count), "{taught_count} have a class");
        for (example, class) in examples.iter().zip(answer.classes) {
            let gold = example.gold.token(0);
            let pair = format!("{:?} to {:?}", gold.text(), gold.lemma());
            assert_eq!(taught_class(&pipeline, example)?, class, "{pair}");
            if let Some(class) = class {
                assert_eq!(lemma_by(&pipeline, class, example)?, gold.lemma(), "{pair}");
            }
        }
    }
    Ok(())
}
