//! `sinnet predict` with a pretrained classifier of texts, pairs or tokens.

use std::num::NonZero;

use sinnet::{Error, Result};
use sinnet_transformer::{Entity, Kind, Prediction, Pretrained};

use super::job::{Answers, Request};
use super::lines::{self, Members, list, number, string};
use crate::pipeline::refuse_first;
use crate::predict::{Format, Predict};
use crate::stream::{Record, check_output, extension_of};

pub(super) fn run(arguments: &Predict) -> Result<()> {
    arguments.components.check_unused()?;
    check_writes_json_lines(arguments)?;
    let request = Request {
        model: &arguments.model,
        input: arguments.input(),
        output: arguments.output(),
        reading: &arguments.reading,
        encoding: arguments.encoding,
        quantize: &arguments.quantize,
    };
    if let Some(path) = request.output {
        check_output(path, &request.inputs(), || lines::is_earlier_output(path, false))?;
    }
    let job = request.start(|pretrained| check_suits(arguments, pretrained))?;
    lines::write(job, request.output, |pretrained, records| match pretrained.kind() {
        Kind::TokenClassifier => find_entities(pretrained, records),
        _ => classify(pretrained, records, arguments.top),
    })
}

fn check_writes_json_lines(arguments: &Predict) -> Result<()> {
    let extension = extension_of(arguments.output())?;
    match (arguments.format, extension.as_str()) {
        (Some(Format::Jsonl), _) | (None, "" | "jsonl" | "ndjson") => Ok(()),
        (Some(_), _) => Err(Error::invalid(
            "with a pretrained encoder, --format names the output, which can only be jsonl. \
             To read a text from each line, pass --each line",
        )),
        (None, _) => {
            let problem =
                "a pretrained encoder writes JSON Lines: use .jsonl, or pass --format jsonl";
            Err(Error::invalid(problem).at("--output"))
        }
    }
}

fn check_suits(arguments: &Predict, pretrained: &Pretrained) -> Result<()> {
    let top = ("--top", arguments.top.is_some());
    match pretrained.kind() {
        Kind::Classifier | Kind::MultiLabelClassifier => Ok(()),
        Kind::Scorer => refuse_first(&[top], "needs labels, and this model gives numbers"),
        Kind::TokenClassifier => {
            let pairs = ("--pair-column", arguments.reading.has_pairs());
            refuse_first(&[top, pairs], "does not apply to a model that finds entities")
        }
        Kind::Embedder => {
            let problem = "this model has no classifier, and gives vectors: use `sinnet embed`";
            Err(Error::invalid(problem).at(arguments.model.display()))
        }
    }
}

fn find_entities(pretrained: &Pretrained, records: &[Record]) -> Result<Answers<Vec<Members>>> {
    let as_json = |Entity { start, end, label, text, score, .. }: &Entity| {
        let place = format!("\"start\":{start},\"end\":{end}");
        let content = format!("\"label\":{},\"text\":{}", string(label), string(text));
        format!("{{{place},{content},\"score\":{}}}", number(*score))
    };
    let as_members =
        |entities: &Vec<Entity>| vec![("ents".into(), list(entities.iter().map(as_json)))];
    let values = pretrained.entities(records)?.iter().map(as_members).collect();
    Ok(Answers { values, cut_count: 0 })
}

fn classify(
    pretrained: &Pretrained,
    records: &[Record],
    top: Option<NonZero<usize>>,
) -> Result<Answers<Vec<Members>>> {
    let scores = pretrained.scores(records)?;
    let mut values = Vec::with_capacity(records.len());
    match (top, pretrained.probabilities_of(&scores.values)?) {
        (Some(count), Some(probabilities)) => {
            let labels = pretrained.labels();
            for row in probabilities.as_slice::<f32>()?.chunks(labels.len()) {
                values.push(likeliest(labels, row, count.get()));
            }
        }
        _ => values.extend(pretrained.predictions_of(&scores.values)?.iter().map(as_members)),
    }
    Ok(Answers { values, cut_count: scores.cut_count })
}

fn as_members(prediction: &Prediction) -> Members {
    let (key, value) = match prediction {
        Prediction::Label(label) => ("label", string(label)),
        Prediction::Labels(labels) => ("labels", list(labels.iter().map(|label| string(label)))),
        Prediction::Number(score) => ("score", number(*score)),
        Prediction::Numbers(scores) => ("scores", list(scores.iter().copied().map(number))),
    };
    vec![(key.into(), value)]
}

/// `label`, `label_score`, `label_2`, `label_2_score` and so on, as Sinnet's own classifiers name them.
fn likeliest(labels: &[String], probabilities: &[f32], count: usize) -> Members {
    let mut ranked: Vec<(&String, f32)> =
        labels.iter().zip(probabilities.iter().copied()).collect();
    ranked.sort_by(|(_, first), (_, second)| second.total_cmp(first));
    let mut members = Members::new();
    for (rank, (label, probability)) in (1..=count).zip(ranked) {
        let key = if rank == 1 { "label".to_owned() } else { format!("label_{rank}") };
        members.push((key.clone(), string(label)));
        members.push((format!("{key}_score"), number(probability)));
    }
    members
}
