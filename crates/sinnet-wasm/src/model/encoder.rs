//! A pretrained encoder from a folder of Hugging Face's.

use serde_json::{Value as Json, json};
use sinnet::{Error, Result, Tensor};
use sinnet_train::Record;
use sinnet_transformer::{Entity, Kind, Output, Prediction, Pretrained};

use super::{Description, Input, texts};
use crate::engine::Reply;

pub(crate) struct EncoderModel {
    pretrained: Pretrained,
    /// How many texts were cut since the user was last told.
    cut_count: usize,
}

impl EncoderModel {
    pub(super) fn new(pretrained: Pretrained) -> Self {
        Self { pretrained, cut_count: 0 }
    }

    pub(super) fn describe(&self) -> Description {
        Description {
            kind: self.pretrained.kind().name(),
            labels: self.pretrained.labels().to_vec(),
            takes_rows: false,
            components: Vec::new(),
        }
    }

    pub(super) fn predict(&mut self, inputs: &[Input]) -> Result<Reply> {
        if self.pretrained.kind() == Kind::TokenClassifier {
            let mut lists = Vec::with_capacity(inputs.len());
            for entities in self.pretrained.entities(&texts(inputs)?)? {
                lists.push(Json::from_iter(entities.iter().map(entity_json)));
            }
            return Reply::json(&lists);
        }
        let output = self.pretrained.predict(&texts_or_pairs(inputs)?)?;
        Reply::json(&Json::from_iter(self.count_cuts(output).iter().map(prediction_json)))
    }

    pub(super) fn predict_proba(&mut self, inputs: &[Input]) -> Result<Tensor> {
        let output = self.pretrained.predict_proba(&texts_or_pairs(inputs)?)?;
        Ok(self.count_cuts(output))
    }

    pub(super) fn embed(&mut self, inputs: &[Input]) -> Result<Tensor> {
        let output = self.pretrained.embed(&texts(inputs)?)?;
        Ok(self.count_cuts(output))
    }

    pub(super) fn take_cut_warning(&mut self) -> Option<String> {
        self.pretrained.encoder().cut_warning(std::mem::take(&mut self.cut_count))
    }

    fn count_cuts<T>(&mut self, output: Output<T>) -> T {
        self.cut_count += output.cut_count;
        output.values
    }
}

fn texts_or_pairs(inputs: &[Input]) -> Result<Vec<(String, Option<String>)>> {
    let mut all = Vec::with_capacity(inputs.len());
    for (index, input) in inputs.iter().enumerate() {
        all.push(match input {
            Input::Text(text) => (text.clone(), None),
            Input::List(pair) if pair.len() == 2 => (pair[0].clone(), Some(pair[1].clone())),
            _ => {
                let error = Error::invalid("this model takes a string, or a pair of strings");
                return Err(Record::locate(index, error));
            }
        });
    }
    Ok(all)
}

fn prediction_json(prediction: &Prediction) -> Json {
    match prediction {
        Prediction::Label(label) => json!(label),
        Prediction::Labels(labels) => json!(labels),
        Prediction::Number(number) => json!(number),
        Prediction::Numbers(numbers) => json!(numbers),
    }
}

fn entity_json(entity: &Entity) -> Json {
    let Entity { label, start, end, score, .. } = entity;
    json!({"start": start, "end": end, "label": label, "score": score})
}
