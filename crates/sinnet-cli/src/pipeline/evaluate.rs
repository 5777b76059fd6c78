//! `sinnet evaluate` with a pipeline: spaCy's scores on DocBin or CoNLL-U.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value as Json};
use sinnet::{Error, Result};
use sinnet_data::{Encoding, Lines};
use sinnet_text::formats::{conllu, docbin};
use sinnet_text::{Doc, Vocab};

use super::{Reading, refuse_options};
use crate::columns::{Align, aligned};
use crate::evaluate::Evaluate;

type Scores = Map<String, Json>;

pub(crate) fn evaluate(folder: &Path, arguments: &Evaluate) -> Result<()> {
    refuse_options(&[("--svg", arguments.svg.is_some())])?;
    let Evaluate { data, components, quantize, encoding, .. } = arguments;
    let pipeline = components.load(folder, quantize, &Reading::default(), *encoding)?;
    let gold = read_gold(data, pipeline.vocab(), *encoding)?;
    let scores = pipeline.evaluate(&gold).map_err(|error| error.at(data.display()))?;

    let known = known_scores(&scores);
    if known.keys().all(|key| key.starts_with("token_")) {
        let problem = "it has no annotation that an enabled component can be scored on";
        return Err(Error::invalid(problem).at(data.display()));
    }
    let text = if arguments.json { format!("{scores:#}") } else { tables(&known, &gold) };
    Ok(writeln!(io::stdout(), "{}", text.trim_end())?)
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    Lines::new(io::empty(), &path.to_string_lossy()).has_extension(extensions)
}

/// Whether its name is that of DocBin or CoNLL-U.
pub(super) fn is_annotated_file(path: &Path) -> bool {
    has_extension(path, &[".spacy", ".conllu", ".conllup"])
}

/// The documents of a CoNLL-U file, of a DocBin, or of a folder of DocBins.
pub(super) fn read_gold(path: &Path, vocab: &Arc<Vocab>, encoding: Encoding) -> Result<Vec<Doc>> {
    if path.is_dir() || has_extension(path, &[".spacy"]) {
        return docbin::read(path, vocab);
    }
    let mut lines = Lines::open(path)?.with_encoding(encoding, "--encoding");
    if !sinnet_data::conllu::is_conllu(&mut lines)? {
        let problem = "a pipeline is scored on CoNLL-U, or on a DocBin whose name ends in .spacy";
        return Err(Error::invalid(problem).at(path.display()));
    }
    conllu::read(lines, vocab)
}

/// The scores that the data has answers for.
fn known_scores(scores: &Json) -> Scores {
    let mut known = scores.as_object().cloned().unwrap_or_default();
    let has_labels = |score: &Json| score.as_object().is_some_and(|labels| !labels.is_empty());
    known.retain(|_, score| score.is_number() || has_labels(score));
    known
}

/// The overall scores, and then a table for each score that has labels. The names are spaCy's.
fn tables(scores: &Scores, gold: &[Doc]) -> String {
    let mut single_rows = vec![vec!["score".to_owned(), "value".to_owned()]];
    let mut triple_rows = vec![f1_headings("score")];
    let mut label_tables = Vec::new();
    for (key, score) in scores {
        if let Json::Object(labels) = score {
            label_tables.push(label_rows(key, labels));
            continue;
        }
        // Precision, recall and F1 have keys such as `ents_p`, `ents_r` and `ents_f`.
        match key.rsplit_once('_') {
            Some((name, "f")) => {
                let part = |letter| scores.get(&format!("{name}_{letter}")).unwrap_or(&Json::Null);
                triple_rows.push(row(name, &[part("p"), part("r"), score]));
            }
            Some((_, "p" | "r")) => {}
            _ => single_rows.push(row(key, &[score])),
        }
    }

    let token_count: usize = gold.iter().map(Doc::len).sum();
    let mut text = format!("{} documents, {token_count} tokens\n", gold.len());
    for rows in [single_rows, triple_rows].into_iter().chain(label_tables) {
        if rows.len() > 1 {
            text += "\n";
            text += &aligned(&rows, &[Align::Left, Align::Right, Align::Right, Align::Right]);
        }
    }
    text
}

/// Headings, and a row for each label in the order of the alphabet.
fn label_rows(key: &str, labels: &Scores) -> Vec<Vec<String>> {
    let has_f1 = labels.values().any(Json::is_object);
    let mut rows = Vec::new();
    for (label, score) in labels {
        let cells = if has_f1 { vec![&score["p"], &score["r"], &score["f"]] } else { vec![score] };
        rows.push(row(label, &cells));
    }
    rows.sort();
    let headings = if has_f1 { f1_headings(key) } else { vec![key.into(), "value".into()] };
    rows.insert(0, headings);
    rows
}

fn f1_headings(first: &str) -> Vec<String> {
    [first, "precision", "recall", "F1"].map(String::from).into()
}

fn row(name: &str, scores: &[&Json]) -> Vec<String> {
    let mut cells = vec![name.to_owned()];
    for score in scores {
        cells.push(score.as_f64().map_or("-".into(), |share| format!("{:.2}%", 100.0 * share)));
    }
    cells
}
