//! From the documents of a file to examples, as the config's `[corpora]` say.

use serde::Deserialize;
use serde_json::Value as Json;
use sinnet::{Error, Result};
use sinnet_text::formats::annotations::{Annotations, ReadOptions};
use sinnet_text::{Attribute, Doc, Iob};

use super::lineup::Member;
use super::{Example, TrainablePipeline, setting};

/// A longer training document is cut into pieces, since a step's memory grows with its tokens.
const MAX_TOKENS: usize = 5000;
/// How many sentences become one document, so that a component can learn where they end.
const MAX_JOINED_SENTENCES: usize = 10;
/// A small file has fewer in each, to leave about this many documents.
const MIN_JOINED_DOCS: usize = 50;

/// What some examples are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// Learning.
    Train,
    /// Choosing the best model.
    Dev,
}

/// A corpus's section of the config.
#[derive(Deserialize)]
#[serde(tag = "@readers", deny_unknown_fields)]
enum Reader {
    #[serde(rename = "spacy.Corpus.v1")]
    Corpus(Corpus),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Corpus {
    /// The trainer opens it.
    #[serde(rename = "path")]
    _path: Json,
    /// Whether to take the gold sentences and tokens, instead of tokenizing whole texts.
    gold_preproc: bool,
    /// A document with so many tokens is cut into sentences, and such a sentence is left out.
    max_length: usize,
    /// The most documents to read.
    limit: usize,
    augmenter: Json,
}

impl TrainablePipeline {
    /// The dotted path of the config's section for a split, such as `corpora.train`.
    pub fn corpus_section(&self, split: Split) -> Result<String> {
        let key = match split {
            Split::Train => "training.train_corpus",
            Split::Dev => "training.dev_corpus",
        };
        let section: String = setting(&self.config, key)?;
        // Reading the files can take long, so their settings are checked as soon as they are named.
        self.corpus(&section)?;
        Ok(section)
    }

    fn corpus(&self, section: &str) -> Result<Corpus> {
        let Reader::Corpus(corpus) = setting(&self.config, section)?;
        if !corpus.augmenter.is_null() {
            let error = Error::invalid("Sinnet has no augmenters");
            return Err(self.config.locate(&format!("{section}.augmenter"), error));
        }
        Ok(corpus)
    }

    /// What its components need of a file of annotations.
    pub fn read_options(&self) -> ReadOptions {
        let trained = || self.trained().map(|(member, _)| member);
        let mut options = ReadOptions::default();
        options.wants_entities = trained().any(|member| member.factory() == "ner");
        let spans_key = |member: &Member| member.settings["spans_key"].as_str().map(String::from);
        options.spans_key = trained().find_map(spans_key);
        options
    }

    /// The examples in a file, and what a user should be told about it.
    pub fn examples(&self, file: Annotations, split: Split) -> Result<(Vec<Example>, Vec<String>)> {
        let section = self.corpus_section(split)?;
        let corpus = self.corpus(&section)?;
        let Annotations { docs, places, are_sentences, mut notes, .. } = file;
        let mut golds: Vec<(Doc, String)> = docs.into_iter().zip(places).collect();
        golds.retain(|(gold, _)| !gold.is_empty());
        if corpus.limit > 0 {
            golds.truncate(corpus.limit);
        }
        let mut factories = self.trained().map(|(member, _)| member.factory());
        let learns_sentences = factories.any(|factory| matches!(factory, "parser" | "senter"));
        if split == Split::Train && are_sentences && learns_sentences {
            golds = join_sentences(golds)?;
        }

        let mut examples = Vec::new();
        let mut too_long = Vec::new();
        for (gold, place) in golds {
            for mut piece in corpus.pieces_of(gold, split).map_err(|error| error.at(&place))? {
                if corpus.is_too_long(&piece) {
                    too_long.push(place.clone());
                    continue;
                }
                if corpus.gold_preproc {
                    piece.set_unknown_spaces(true);
                }
                let example = Example::new(piece, self.tokenizer(), place.clone());
                examples.push(example.map_err(|error| error.at(&place))?);
            }
        }
        if examples.is_empty() && !too_long.is_empty() {
            let error = Error::invalid("every text has at least so many tokens, and is left out");
            return Err(self.config.locate(&format!("{section}.max_length"), error));
        }
        if let Some(first) = too_long.first() {
            let count = too_long.len();
            notes.push(format!(
                "{count} texts reach {section}.max_length and are left out, the first in {first}."
            ));
        }
        Ok((examples, notes))
    }
}

impl Corpus {
    fn is_too_long(&self, gold: &Doc) -> bool {
        !self.gold_preproc && self.max_length > 0 && gold.len() >= self.max_length
    }

    fn pieces_of(&self, gold: Doc, split: Split) -> Result<Vec<Doc>> {
        let wants_sentences = self.gold_preproc || self.is_too_long(&gold);
        let mut pieces = Vec::new();
        if wants_sentences && gold.has_annotation(Attribute::SentStart) {
            for sentence in gold.sents()? {
                pieces.push(sentence.to_doc()?);
            }
        } else {
            pieces.push(gold);
        }
        if split == Split::Dev || self.max_length > 0 {
            return Ok(pieces);
        }
        let mut short_pieces = Vec::new();
        for piece in pieces {
            short_pieces.extend(cut_if_long(piece)?);
        }
        Ok(short_pieces)
    }
}

fn join_sentences(sentences: Vec<(Doc, String)>) -> Result<Vec<(Doc, String)>> {
    let group_size = (sentences.len() / MIN_JOINED_DOCS).clamp(2, MAX_JOINED_SENTENCES);
    let (docs, places): (Vec<Doc>, Vec<String>) = sentences.into_iter().unzip();
    let mut joined = Vec::new();
    for (docs, places) in docs.chunks(group_size).zip(places.chunks(group_size)) {
        joined.push((Doc::concatenate(docs)?, places[0].clone()));
    }
    Ok(joined)
}

/// Cuts between sentences if it can, and else between entities. A text's categories need all of it.
fn cut_if_long(gold: Doc) -> Result<Vec<Doc>> {
    if gold.len() <= MAX_TOKENS || !gold.cats().is_empty() {
        return Ok(vec![gold]);
    }
    let mut is_within_span = vec![false; gold.len()];
    for span in gold.span_groups().iter().flat_map(|group| &group.spans) {
        is_within_span[span.tokens.clone()]
            .iter_mut()
            .skip(1)
            .for_each(|is_within| *is_within = true);
    }
    let is_free =
        |&index: &usize| !is_within_span[index] && gold.token(index).ent_iob() != Iob::Inside;
    let starts_sentence = |&index: &usize| gold.token(index).is_sent_start() == Some(true);
    let follows_space = |&index: &usize| !gold.token(index - 1).whitespace().is_empty();

    let mut pieces = Vec::new();
    let mut start = 0;
    while gold.len() - start > MAX_TOKENS {
        let free = (start + MAX_TOKENS / 2..=start + MAX_TOKENS).rev().filter(is_free);
        let end = free.clone().find(starts_sentence).or(free.clone().find(follows_space));
        let end = end.or(free.clone().next()).unwrap_or(start + MAX_TOKENS);
        pieces.push(gold.span(start..end).to_doc()?);
        start = end;
    }
    pieces.push(gold.span(start..gold.len()).to_doc()?);
    Ok(pieces)
}
