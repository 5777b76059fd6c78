//! `sinnet evaluate` with a pipeline: spaCy's scores, and a page of the mistakes.

use std::collections::HashMap;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::Path;

use serde_json::{Map, Value as Json};
use sinnet::{Error, Result};
use sinnet_base::files::replace_file;
use sinnet_text::Doc;
use sinnet_text::formats::html::MistakesPage;
use sinnet_text::scores::Scorer;

use super::gold::Gold;
use super::refuse_options;
use super::replacing::check_mistakes_page;
use crate::columns::{Align, aligned};
use crate::evaluate::Evaluate;
use crate::stream::Reading;

const ALIGNMENTS: [Align; 5] =
    [Align::Left, Align::Right, Align::Right, Align::Right, Align::Right];

type Scores = Map<String, Json>;

pub(crate) fn evaluate(folder: &Path, arguments: &Evaluate) -> Result<()> {
    refuse_options(&[("--svg", arguments.svg.is_some())])?;
    let Evaluate { model, data, components, quantize, encoding, scoring, .. } = arguments;
    // Evaluating may take long, so a name that will be refused is refused first.
    if let Some(path) = &scoring.mistakes {
        check_mistakes_page(path)?;
    }
    let pipeline = components.load(folder, quantize, &Reading::default(), *encoding)?;
    let sentences_per_doc = scoring.sentences_per_doc.map_or(1, NonZeroUsize::get);
    let gold = Gold::read(data, &pipeline, *encoding, sentences_per_doc)?;

    let mut page = MistakesPage::default();
    let outcome = pipeline.evaluate_with(&gold.docs, |doc, comparison| {
        if scoring.mistakes.is_some() {
            page.add(comparison, |token| gold.place(doc, token));
        }
    });
    let scorer = outcome.map_err(|error| error.at(data.display()))?;
    let scores = scorer.scores();
    let known = known_scores(&scores);
    if known.keys().all(|key| key.starts_with("token_")) {
        let problem = "it has no annotation that an enabled component can be scored on";
        return Err(Error::invalid(problem).at(data.display()));
    }

    if let Some(path) = &scoring.mistakes {
        let title = format!("Mistakes of {} on {}", model.display(), data.display());
        let html = page.to_html(&title, &scorer);
        replace_file(path, html.as_bytes())
            .map_err(|error| Error::from(error).at(path.display()))?;
    }
    let text =
        if arguments.json { format!("{scores:#}") } else { tables(&known, &scorer, &gold.docs) };
    Ok(writeln!(io::stdout(), "{}", text.trim_end())?)
}

/// The scores that the data has answers for.
fn known_scores(scores: &Json) -> Scores {
    let mut known = scores.as_object().cloned().unwrap_or_default();
    let has_labels = |score: &Json| score.as_object().is_some_and(|labels| !labels.is_empty());
    known.retain(|_, score| score.is_number() || has_labels(score));
    known
}

/// The overall scores, and then a table for each score that has labels. The names are spaCy's.
fn tables(scores: &Scores, scorer: &Scorer, gold: &[Doc]) -> String {
    let mut single_rows = vec![vec!["score".to_owned(), "value".to_owned()]];
    let mut triple_rows = vec![f1_headings("score")];
    let mut label_tables = Vec::new();
    for (key, score) in scores {
        if let Json::Object(labels) = score {
            label_tables.push(label_rows(key, labels, scorer));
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
            text += &aligned(&rows, &ALIGNMENTS);
        }
    }
    text
}

/// Headings, and a row for each label in the order of the alphabet.
fn label_rows(key: &str, labels: &Scores, scorer: &Scorer) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    let headings = match gold_counts(key, scorer) {
        Some(counts) => {
            for (label, score) in labels {
                let mut cells = row(label, &[&score["p"], &score["r"], &score["f"]]);
                cells.push(counts[label.as_str()].to_string());
                rows.push(cells);
            }
            [f1_headings(key), vec!["gold".into()]].concat()
        }
        None => {
            rows.extend(labels.iter().map(|(label, score)| row(label, &[score])));
            vec![key.into(), "value".into()]
        }
    };
    rows.sort();
    rows.insert(0, headings);
    rows
}

/// How many gold items each label has, if `key` is that of precision, recall and F1 by label.
fn gold_counts(key: &str, scorer: &Scorer) -> Option<HashMap<&'static str, usize>> {
    let mut summaries = scorer.summaries();
    let (_, summary) =
        summaries.find(|(metric, _)| metric.per_label_key().as_deref() == Some(key))?;
    Some(summary.by_label.iter().map(|&(label, counts)| (label, counts.gold())).collect())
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
