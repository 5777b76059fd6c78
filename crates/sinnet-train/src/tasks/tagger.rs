//! A tag for each word of a sentence.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use sinnet::config::{Arguments, Signature};
use sinnet::{Error, Result, Value};

use super::stream::{Pending, stream};
use super::word_features::{FEATURE_NAMES, WordFeatures};
use super::{Example, Job, Predictor};
use sinnet_data::{Line, Lines, composed, conllu};

/// What a tagger is given to tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TextFormat {
    /// CoNLL-U. The tag column is filled in, and all else is kept.
    Conllu,
    /// A sentence a line, with spaces between words. Each comes back as `word/TAG`.
    Text,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tagger {
    tag_column: TagColumn,
    features: WordFeatures,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum TagColumn {
    Upos,
    Xpos,
}

impl Tagger {
    pub(super) fn signature(base: Signature) -> Signature {
        base.optional("tag_column", "upos").optional("features", FEATURE_NAMES.to_vec())
    }

    pub(super) fn new(args: &Arguments<'_>) -> Result<Self> {
        let tag_column =
            args.get_with("tag_column", |name: String| match name.to_lowercase().as_str() {
                "upos" => Ok(TagColumn::Upos),
                "xpos" => Ok(TagColumn::Xpos),
                _ => Err(Error::unknown("tag column", &name, ["upos", "xpos"])),
            })?;
        Ok(Self { tag_column, features: args.get_with("features", WordFeatures::from_names)? })
    }

    fn conllu_reader(&self) -> Result<conllu::Reader> {
        conllu::Reader::new(match self.tag_column {
            TagColumn::Upos => "UPOS",
            TagColumn::Xpos => "XPOS",
        })
    }

    /// The example for the sentence that was just read, without labels.
    fn example(
        &self,
        words: impl Iterator<Item: AsRef<str>>,
        lines: &Lines<'_>,
    ) -> Result<Example> {
        let example =
            self.features.example(words).map_err(|error| lines.locate(lines.position(), error))?;
        Ok(Example { labels: vec![None; example.size], ..example })
    }
}

impl Job for Tagger {
    fn read(&self, mut lines: Lines<'_>) -> Result<Vec<Example>> {
        let mut reader = self.conllu_reader()?;
        let mut examples = Vec::new();
        while let Some(sentence) = reader.read(&mut lines)? {
            let mut example = self.example(sentence.words(), &lines)?;
            let labels = sentence.tags().map(|tag| tag.map(|tag| composed(&tag).into_owned()));
            example.labels = labels.collect();
            if example.size > 0 {
                examples.push(example);
            }
        }
        Ok(examples)
    }

    fn encode(&self, examples: &[&Example]) -> Result<Value> {
        self.features.encode(examples)
    }

    fn sample(&self) -> Option<Example> {
        Some(Example { labels: vec![None], ..self.features.example(["word"].into_iter()).ok()? })
    }

    fn annotate(
        &self,
        mut lines: Lines<'_>,
        format: Option<TextFormat>,
        predictor: &Predictor<'_>,
        output: &mut dyn Write,
    ) -> Result<()> {
        match format.map_or_else(|| detect_format(&mut lines), Ok)? {
            TextFormat::Conllu => {
                let mut reader = self.conllu_reader()?;
                let read = || {
                    let Some(record) = reader.read(&mut lines)? else { return Ok(None) };
                    let example = self.example(record.words(), &lines)?;
                    Ok(Some(Pending {
                        bytes: record.size(),
                        record,
                        example,
                        is_urgent: !lines.has_paragraph(),
                    }))
                };
                stream(read, predictor.answer, conllu::Sentence::write, output)
            }
            TextFormat::Text => {
                let read = || {
                    let Some(record) = lines.next_line()? else { return Ok(None) };
                    if format.is_none() && conllu::looks_like_conllu(&record) {
                        let problem = "this looks like a row of CoNLL-U, but the input began as plain text: fix its start, or pass --format";
                        return Err(lines.locate(record.number, Error::invalid(problem)));
                    }
                    let example = self.example(record.text.split_whitespace(), &lines)?;
                    Ok(Some(Pending {
                        bytes: record.text.len(),
                        record,
                        example,
                        is_urgent: !lines.has_line(),
                    }))
                };
                stream(read, predictor.answer, write_text, output)
            }
        }
    }
}

fn detect_format(lines: &mut Lines<'_>) -> Result<TextFormat> {
    Ok(if conllu::is_conllu(lines)? { TextFormat::Conllu } else { TextFormat::Text })
}

fn write_text(line: &Line, tags: &[String], output: &mut dyn Write) -> io::Result<()> {
    for (index, (word, tag)) in line.text.split_whitespace().zip(tags).enumerate() {
        write!(output, "{}{word}/{tag}", if index > 0 { " " } else { "" })?;
    }
    output.write_all(line.ending.as_bytes())
}
