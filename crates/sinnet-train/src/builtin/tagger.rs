//! A tag for each word of a sentence.

use std::io::{self, Write};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sinnet::config::{Arguments, Signature};
use sinnet::{Error, Result, Tensor, Value};
use sinnet_data::{Sentence, composed, conll, conllu};

use super::answers::{Answerer, RowAnswer};
use super::backbone::Backbone;
use super::format::{DataFormat, check_same_features, unclear_features};
use super::item::Item;
use super::stream::{Pending, answer_records};
use super::word_features::{FEATURE_NAMES, WordFeatures};
use super::word_splitter::{ANY_LANGUAGE, WordSplitter};
use crate::{Answer, Input, Line, Lines, Record, TaskState, TextFormat};

#[derive(Serialize, Deserialize)]
pub(super) struct Tagger {
    tag_column: TagColumn,
    /// It has either these or a `backbone`, which the task saves and hands over.
    #[serde(skip_serializing_if = "Option::is_none")]
    features: Option<WordFeatures>,
    #[serde(skip)]
    backbone: Option<Arc<Backbone>>,
    /// It is saved as a file.
    #[serde(skip)]
    splitter: WordSplitter,
}

/// A line of plain text.
struct SplitLine {
    line: Line,
    words: Vec<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum TagColumn {
    Upos,
    Xpos,
}

impl TagColumn {
    fn from_name(name: String) -> Result<Self> {
        match name.to_lowercase().as_str() {
            "upos" => Ok(Self::Upos),
            "xpos" => Ok(Self::Xpos),
            _ => Err(Error::unknown("tag column", &name, ["upos", "xpos"])),
        }
    }
}

/// Reads a file that has a line for each word.
enum SentenceReader {
    Conllu(conllu::Reader),
    Conll(conll::Reader),
}

impl SentenceReader {
    fn read(&mut self, lines: &mut Lines<'_>) -> Result<Option<Sentence>> {
        match self {
            Self::Conllu(reader) => reader.read(lines),
            Self::Conll(reader) => reader.read(lines),
        }
    }
}

impl Tagger {
    fn conllu_reader(&self) -> Result<SentenceReader> {
        let tag_column = match self.tag_column {
            TagColumn::Upos => "UPOS",
            TagColumn::Xpos => "XPOS",
        };
        conllu::Reader::new(tag_column).map(SentenceReader::Conllu)
    }

    fn features(&self) -> Result<&WordFeatures> {
        self.features.as_ref().ok_or_else(unclear_features)
    }

    /// The item for a sentence, without tags.
    fn item(&self, words: impl Iterator<Item: AsRef<str>>) -> Result<Item> {
        let item = match &self.backbone {
            Some(backbone) => {
                backbone.sentence_item(words.map(|word| word.as_ref().to_owned()).collect())?
            }
            None => self.features()?.item(words)?,
        };
        Ok(Item { labels: vec![None; item.size], ..item })
    }

    /// [`item`](Self::item) for the sentence that was just read from `lines`.
    fn item_at(&self, words: impl Iterator<Item: AsRef<str>>, lines: &Lines<'_>) -> Result<Item> {
        self.item(words).map_err(|error| lines.locate(lines.position(), error))
    }

    fn tag_sentences(
        &self,
        mut reader: SentenceReader,
        mut lines: Lines<'_>,
        answerer: &Answerer<'_>,
        output: &mut dyn Write,
    ) -> Result<()> {
        let read_sentence = || {
            let Some(sentence) = reader.read(&mut lines)? else { return Ok(None) };
            Ok(Some(Pending {
                item: self.item_at(sentence.words(), &lines)?,
                bytes: sentence.size(),
                record: sentence,
                is_last_available: !lines.has_paragraph(),
            }))
        };
        answer_records(read_sentence, answerer, write_sentence, output)
    }

    /// The item for raw text, which keeps its words for the answer.
    fn item_of_text(&self, text: &str) -> Result<Item> {
        let words = self.splitter.split(text)?;
        let item = self.item(words.iter())?;
        Ok(Item { texts: words, ..item })
    }

    /// `is_guess` says that the format was detected, and so may be wrong.
    fn tag_text(
        &self,
        mut lines: Lines<'_>,
        splitter: &WordSplitter,
        is_guess: bool,
        answerer: &Answerer<'_>,
        output: &mut dyn Write,
    ) -> Result<()> {
        let read_line = || {
            let Some(line) = lines.next_line()? else { return Ok(None) };
            if is_guess && conllu::looks_like_conllu(&line) {
                let problem = "this looks like a row of CoNLL-U, but the input began as plain text: fix its start, or pass --format";
                return Err(lines.locate(line.number, Error::invalid(problem)));
            }
            let words = splitter.split(&line.text);
            let words = words.map_err(|error| lines.locate(line.number, error))?;
            Ok(Some(Pending {
                item: self.item_at(words.iter(), &lines)?,
                bytes: line.text.len(),
                record: SplitLine { line, words },
                is_last_available: !lines.has_line(),
            }))
        };
        answer_records(read_line, answerer, write_tagged_line, output)
    }
}

impl DataFormat for Tagger {
    const TAGS_WORDS: bool = true;
    const TAKES_ENCODER: bool = true;

    fn signature(base: Signature) -> Signature {
        base.optional("tag_column", "upos")
            .optional("features", FEATURE_NAMES.to_vec())
            .optional("language", ANY_LANGUAGE)
    }

    fn new(settings: &Arguments<'_>) -> Result<Self> {
        let features = settings.get_with("features", WordFeatures::from_names)?;
        let has_encoder = settings.get_with("encoder", |name: Option<String>| {
            if name.is_some() && !features.is_default() {
                return Err(Error::invalid(
                    "an encoder reads its own subwords, so it takes no features",
                ));
            }
            Ok(name.is_some())
        })?;
        Ok(Self {
            tag_column: settings.get_with("tag_column", TagColumn::from_name)?,
            features: if has_encoder { None } else { Some(features) },
            backbone: None,
            splitter: settings.get_with("language", WordSplitter::for_language)?,
        })
    }

    fn set_backbone(&mut self, backbone: Option<Arc<Backbone>>) -> Result<()> {
        if self.features.is_some() == backbone.is_some() {
            return Err(unclear_features());
        }
        self.backbone = backbone;
        Ok(())
    }

    fn go_on_from(&mut self, trained: Self) -> Result<()> {
        check_same_features(self.features == trained.features)
    }

    fn read(&self, input: Input<'_>) -> Result<Vec<Item>> {
        let mut lines = input.lines()?;
        let mut reader = if conll::is_conll(&mut lines, true)? {
            SentenceReader::Conll(conll::Reader::new(true))
        } else {
            self.conllu_reader()?
        };
        let mut items = Vec::new();
        while let Some(sentence) = reader.read(&mut lines)? {
            let mut item = self.item_at(sentence.words(), &lines)?;
            let tags = sentence.tags().map(|tag| tag.map(|tag| composed(&tag).into_owned()));
            item.labels = tags.collect();
            if item.size > 0 {
                items.push(item);
            }
        }
        Ok(items)
    }

    fn read_records(&self, records: &[Record<'_>]) -> Result<Vec<Item>> {
        let mut items = Vec::with_capacity(records.len());
        for (index, record) in records.iter().enumerate() {
            let item = match record {
                Record::Text(sentence) => self.item_of_text(sentence),
                Record::Words(words) => self.item(words.iter()),
                _ => Err(Error::invalid("a tagger takes sentences, not rows of a table")),
            };
            items.push(item.map_err(|error| Record::locate(index, error))?);
        }
        Ok(items)
    }

    /// A caller who has only the text would match the rows with what stands between its spaces.
    fn check_rows_are_known(&self, records: &[Record<'_>]) -> Result<()> {
        for (index, record) in records.iter().enumerate() {
            if let Record::Text(text) = record
                && self.splitter.split(text)? != WordSplitter::Spaces.split(text)?
            {
                let problem = "the probabilities have a row for each word, and not all of this \
                    text's words have spaces between them: pass the list of words that `predict` shows";
                return Err(Record::locate(index, Error::invalid(problem)));
            }
        }
        Ok(())
    }

    fn save_files(&self, state: TaskState) -> TaskState {
        self.splitter.save(state)
    }

    fn finish_loading(&mut self, state: &TaskState) -> Result<()> {
        self.splitter = WordSplitter::load(state)?;
        Ok(())
    }

    fn encode(&self, items: &[&Item]) -> Result<Value> {
        match &self.backbone {
            Some(backbone) => backbone.encode(items),
            None => self.features()?.encode(items),
        }
    }

    /// The output has a row for each word, in the sentences of the input.
    fn shape_output(&self, input: &Value, rows: Tensor) -> Result<Value> {
        input.with_rows(rows)
    }

    fn sample(&self) -> Result<Option<Item>> {
        self.item(["word"].into_iter()).map(Some)
    }

    fn write_answers(
        &self,
        input: Input<'_>,
        answerer: &Answerer<'_>,
        output: &mut dyn Write,
    ) -> Result<()> {
        let format = input.format();
        let mut input = input.lines()?;
        let is_guess = format.is_none();
        let format = match format {
            Some(format) => format,
            None => detect_format(&mut input)?,
        };
        let reader = match format {
            TextFormat::Conllu => self.conllu_reader()?,
            TextFormat::Conll => SentenceReader::Conll(conll::Reader::new(false)),
            TextFormat::Words => {
                return self.tag_text(input, &WordSplitter::Spaces, is_guess, answerer, output);
            }
            _ => return self.tag_text(input, &self.splitter, is_guess, answerer, output),
        };
        self.tag_sentences(reader, input, answerer, output)
    }
}

/// The format of input that is to be tagged. No line is consumed.
fn detect_format(lines: &mut Lines<'_>) -> Result<TextFormat> {
    if conll::is_conll(lines, false)? {
        return Ok(TextFormat::Conll);
    }
    Ok(if conllu::is_conllu(lines)? { TextFormat::Conllu } else { TextFormat::Text })
}

/// Pairs the tags of raw text with its words, which only the tagger knows. Any other answer stays.
pub(super) fn show_words<'a>(answer: Answer<'a>, record: Record<'_>, item: &Item) -> Answer<'a> {
    match (answer, record) {
        (Answer::Tags(tags), Record::Text(_)) => {
            Answer::TaggedWords(item.texts.iter().cloned().zip(tags).collect())
        }
        (answer, _) => answer,
    }
}

fn tags_of<'a>(answers: &'a [RowAnswer<'_>]) -> Vec<&'a str> {
    answers.iter().map(RowAnswer::first).collect()
}

fn write_sentence(
    sentence: &Sentence,
    answers: &[RowAnswer<'_>],
    output: &mut dyn Write,
) -> io::Result<()> {
    sentence.write(&tags_of(answers), output)
}

fn write_tagged_line(
    SplitLine { line, words }: &SplitLine,
    answers: &[RowAnswer<'_>],
    output: &mut dyn Write,
) -> io::Result<()> {
    let mut separator = "";
    for (word, tag) in words.iter().zip(tags_of(answers)) {
        write!(output, "{separator}{word}/{tag}")?;
        separator = " ";
    }
    output.write_all(line.ending.as_bytes())
}
