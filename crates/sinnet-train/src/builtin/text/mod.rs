//! Labels for each text of a table, of JSON Lines, of fastText's lines or of a folder.

mod encoder;
mod entries;
mod ngrams;
mod reading;
mod tokenizer;
mod vocabulary;
mod writing;

use std::io::Write;
use std::sync::Arc;

use encoder::Encoder;
pub(super) use ngrams::{NgramSizes, spaced_words};
use serde::{Deserialize, Serialize};
use sinnet::config::{Arguments, Json, Signature};
use sinnet::{Error, Result, Value};
use tokenizer::Tokenizer;
pub(super) use vocabulary::{Bag, Vocabulary};

use super::answers::Answerer;
use super::backbone::Backbone;
use super::columns::{ColumnKey, Header, LabelColumn, read_rows, table_of_records};
use super::format::DataFormat;
use super::item::{Item, drop_unanswered};
use crate::{Input, Record, TaskState};

const DEFAULT_TEXT_COLUMN: &str = "text";

#[derive(Serialize, Deserialize)]
pub(super) struct TextClassifier {
    #[serde(rename = "text_column")]
    text_columns: TextColumns,
    #[serde(flatten)]
    label_column: LabelColumn,
    #[serde(flatten)]
    header: Header,
    tokenizer: Tokenizer,
    #[serde(flatten)]
    encoder: Encoder,
}

/// The columns whose cells are joined into the text. In `meta.json`, one is a string and several
/// are a list. Before training there may be none, which stands for all but the label's.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Json", into = "Json")]
struct TextColumns(Vec<String>);

impl TryFrom<Json> for TextColumns {
    type Error = Error;

    fn try_from(json: Json) -> Result<Self> {
        Ok(Self(ColumnKey::list(json)?.into_iter().map(|key| key.name).collect()))
    }
}

impl From<TextColumns> for Json {
    fn from(columns: TextColumns) -> Self {
        match &columns.0[..] {
            [only] => only.as_str().into(),
            several => several.into(),
        }
    }
}

impl TextClassifier {
    fn text_names(&self) -> Vec<&str> {
        self.text_columns.0.iter().map(String::as_str).collect()
    }

    /// The item for a text, without a label.
    fn item(&self, text: &str) -> Result<Item> {
        self.encoder.item(text, self.tokenizer)
    }
}

impl DataFormat for TextClassifier {
    const TAKES_ENCODER: bool = true;

    fn signature(base: Signature) -> Signature {
        let columns = LabelColumn::signature(base.optional("text_column", DEFAULT_TEXT_COLUMN));
        Encoder::signature(columns.optional("missing", Json::Array(Vec::new())))
    }

    fn new(settings: &Arguments<'_>) -> Result<Self> {
        let label: ColumnKey = settings.get(LabelColumn::KEY)?;
        let (texts, header) = settings.get_with("text_column", |json: Json| {
            // Without a header, the default name cannot be meant.
            let is_unset = label.is_number && json == DEFAULT_TEXT_COLUMN;
            let texts = if is_unset { Vec::new() } else { ColumnKey::list(json)? };
            if texts.is_empty() && !is_unset {
                return Err(Error::invalid("the text needs at least one column"));
            }
            let header = Header::new(&label, &texts)?;
            Ok((texts, header))
        })?;
        Ok(Self {
            text_columns: TextColumns(texts.into_iter().map(|key| key.name).collect()),
            label_column: LabelColumn::new(label.name, settings)?,
            header,
            tokenizer: Tokenizer::Runs,
            encoder: Encoder::new(settings)?,
        })
    }

    fn set_backbone(&mut self, backbone: Option<Arc<Backbone>>) -> Result<()> {
        self.encoder.set_backbone(backbone)
    }

    fn go_on_from(&mut self, trained: Self) -> Result<()> {
        self.encoder.go_on_from(trained.encoder)
    }

    fn read(&self, input: Input<'_>) -> Result<Vec<Item>> {
        self.read_labelled(self.open_labelled(input)?, &mut Vec::new())
    }

    fn read_training(&mut self, input: Input<'_>, notes: &mut Vec<String>) -> Result<Vec<Item>> {
        let mut source = self.open_labelled(input)?;
        self.learn_columns(&mut source, notes)?;
        let mut items = self.read_labelled(source, notes)?;
        drop_unanswered(&mut items, notes);
        Ok(items)
    }

    fn read_records(&self, records: &[Record<'_>]) -> Result<Vec<Item>> {
        if let Some(Record::Json(_)) = records.first() {
            let mut lines = String::new();
            let mut table = table_of_records(records, &self.text_names(), &mut lines)?;
            let columns = self.find_text_columns(&table)?;
            return read_rows(&mut table, |table, row| self.read_text(table, row, &columns));
        }
        let mut items = Vec::with_capacity(records.len());
        for (index, record) in records.iter().enumerate() {
            let item = match record {
                Record::Text(text) => self.item(text),
                Record::Words(_) => Err(Error::mismatch("a text", "a list of words")),
                _ => Err(Error::mismatch("a text, as the first input is", "a row")),
            };
            items.push(item.map_err(|error| Record::locate(index, error))?);
        }
        Ok(items)
    }

    fn fit(&mut self, train: &[&Item], label_count: usize, notes: &mut Vec<String>) {
        self.label_column.fit(train);
        self.encoder.fit(train, label_count, notes);
    }

    fn vocabulary_size(&self) -> Option<usize> {
        self.encoder.vocabulary().map(Vocabulary::len)
    }

    fn save_files(&self, state: TaskState) -> TaskState {
        match self.encoder.vocabulary() {
            Some(vocabulary) => vocabulary.save_file(state),
            None => state,
        }
    }

    fn finish_loading(&mut self, state: &TaskState) -> Result<()> {
        match &mut self.encoder {
            Encoder::Weighted { tfidf, .. } => tfidf.finish_loading(state),
            Encoder::Hashed { .. } | Encoder::Pretrained { .. } => Ok(()),
        }
    }

    fn encode(&self, items: &[&Item]) -> Result<Value> {
        self.encoder.encode(items)
    }

    fn sample(&self) -> Result<Option<Item>> {
        self.item("word").map(Some)
    }

    fn write_answers(
        &self,
        input: Input<'_>,
        answerer: &Answerer<'_>,
        output: &mut dyn Write,
    ) -> Result<()> {
        self.answer_input(input, answerer, output)
    }
}
