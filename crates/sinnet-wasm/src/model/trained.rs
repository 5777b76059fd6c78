//! A folder that Sinnet has trained.

use serde_json::{Value as Json, json};
use sinnet::config::Registry;
use sinnet::{Error, Ops, Result, Tensor};
use sinnet_train::{Answer, Predictor, Record};
use sinnet_transformer::Files;

use super::{Description, Input};
use crate::engine::Reply;

pub(crate) struct TrainedModel {
    predictor: Predictor,
    kind: &'static str,
}

impl TrainedModel {
    pub(super) fn load(files: &Files) -> Result<Self> {
        let predictor = Predictor::from_files(files, &Registry::new(), &Ops::cpu())?;
        let meta: Json = serde_json::from_slice(&files["meta.json"]).map_err(Error::invalid)?;
        let kind = match predictor.trained().task_name() {
            "tagger" => "tagger",
            "table_regressor" => "scorer",
            _ if meta["multi_label"] == true => "multi_label_classifier",
            _ => "classifier",
        };
        Ok(Self { predictor, kind })
    }

    pub(super) fn describe(&self) -> Description {
        Description {
            kind: self.kind,
            labels: self.predictor.labels().to_vec(),
            takes_rows: self.predictor.trained().task_name().starts_with("table_"),
            components: Vec::new(),
        }
    }

    pub(super) fn predict(&self, inputs: &[Input]) -> Result<Reply> {
        let words = words_of(inputs);
        let answers = self.predictor.predict(records(inputs, &words))?;
        let mut items = Vec::with_capacity(answers.len());
        for (answer, words) in answers.into_iter().zip(&words) {
            items.push(match answer {
                Answer::Label(label) => json!(label),
                Answer::Labels(labels) => json!(labels),
                Answer::Number(number) => json!(number),
                Answer::Tags(tags) => {
                    words.iter().zip(tags).map(|(word, tag)| tagged(word, tag)).collect()
                }
                Answer::TaggedWords(pairs) => {
                    pairs.iter().map(|(word, tag)| tagged(word, tag)).collect()
                }
                other => {
                    return Err(Error::mismatch("a built-in task's answer", format!("{other:?}")));
                }
            });
        }
        Reply::json(&items)
    }

    pub(super) fn predict_proba(&self, inputs: &[Input]) -> Result<Tensor> {
        // Its rows are for words, and would be taken for those of the inputs.
        if self.kind == "tagger" {
            return Err(Error::invalid("a tagger gives no probabilities here: use `predict`"));
        }
        self.predictor.predict_proba(records(inputs, &words_of(inputs)))
    }

    pub(super) fn take_cut_warning(&self) -> Option<String> {
        self.predictor.trained().task().take_cut_warning()
    }
}

fn tagged(word: &str, tag: &str) -> Json {
    json!({"word": word, "tag": tag})
}

/// The words of each input that is a list, in the form that a [`Record`] borrows.
fn words_of(inputs: &[Input]) -> Vec<Vec<&str>> {
    let mut all = Vec::with_capacity(inputs.len());
    for input in inputs {
        all.push(match input {
            Input::List(words) => words.iter().map(String::as_str).collect(),
            _ => Vec::new(),
        });
    }
    all
}

fn records<'a>(inputs: &'a [Input], words: &'a [Vec<&str>]) -> impl Iterator<Item = Record<'a>> {
    inputs.iter().zip(words).map(|(input, words)| match input {
        Input::Text(text) => Record::Text(text),
        Input::List(_) => Record::Words(words),
        Input::Row(object) => Record::Json(object),
    })
}
