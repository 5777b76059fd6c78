//! A label for each text of a table or of JSON Lines.

use std::io::Write;
use std::num::NonZero;

use serde::{Deserialize, Serialize};
use sinnet::config::{Arguments, Signature};
use sinnet::{Data, Error, Ops, Result, Tensor, Value};
use sinnet_data::{Column, Row, Table};

use super::format::{Answer, DataFormat};
use super::item::Item;
use super::label_column::{LabelColumn, read_label};
use super::stream::{AnswerColumn, fill_column, refuse_format};
use super::tokenizer::Tokenizer;
use super::word_features::{FEATURE_NAMES, WordFeatures};
use crate::{Lines, TextFormat};

/// The most words in an n-gram.
const MAX_NGRAM: usize = 10;

#[derive(Serialize, Deserialize)]
pub(super) struct TextClassifier {
    text_column: String,
    #[serde(flatten)]
    label_column: LabelColumn,
    tokenizer: Tokenizer,
    features: WordFeatures,
    /// If set, the model gets a bag of all n-grams of up to this many words, not a sequence.
    ngrams: Option<NonZero<usize>>,
}

impl TextClassifier {
    /// The item for a text, without a label.
    fn item(&self, text: &str) -> Result<Item> {
        let item = self.features.item(self.tokenizer.split(text))?;
        Ok(Item { labels: vec![None], ..item })
    }

    fn read_text(&self, table: &Table<'_>, row: &Row, column: &Column) -> Result<Item> {
        self.item(&table.text(row, column)?).map_err(|error| table.locate(row, column, error))
    }

    /// The input of `SparseLinear`: all texts' keys, a value for each key, and each text's number
    /// of keys.
    fn encode_bags(&self, items: &[&Item], max_ngram: usize) -> Result<Value> {
        let mut keys = Vec::new();
        let mut lengths = Vec::with_capacity(items.len());
        for item in items {
            let bag = self.ngram_keys(item, max_ngram)?;
            lengths.push(bag.len() as i32);
            keys.extend(bag);
        }
        let values = Tensor::from_fn([keys.len()], |_| 1.0f32)?;
        let keys = Tensor::new([keys.len()], keys)?;
        let lengths = Tensor::new([lengths.len()], lengths)?;
        Ok((keys, values, lengths).into_value())
    }

    /// The key of each n-gram of 1 to `max_ngram` words, for each feature.
    fn ngram_keys(&self, item: &Item, max_ngram: usize) -> Result<Vec<u64>> {
        let width = self.features.width();
        let mut keys = Vec::new();
        for feature in 0..width {
            let ids = item.ids.iter().skip(feature).step_by(width).copied().collect();
            let ids = Tensor::new([item.size], ids)?;
            for n in 1..=max_ngram {
                keys.extend_from_slice(Ops::cpu().ngrams(n, &ids)?.as_slice()?);
            }
        }
        Ok(keys)
    }
}

impl DataFormat for TextClassifier {
    fn signature(base: Signature) -> Signature {
        base.optional("text_column", "text")
            .optional("label_column", "label")
            .optional("features", FEATURE_NAMES.to_vec())
            .optional("ngrams", ())
    }

    fn new(settings: &Arguments<'_>) -> Result<Self> {
        Ok(Self {
            text_column: settings.get("text_column")?,
            label_column: LabelColumn::named(settings.get("label_column")?),
            tokenizer: Tokenizer::Runs,
            features: settings.get_with("features", WordFeatures::from_names)?,
            ngrams: settings.get_with("ngrams", checked_ngrams)?,
        })
    }

    fn read(&self, lines: Lines<'_>) -> Result<Vec<Item>> {
        let label_name = &self.label_column.name;
        let mut table = Table::new(lines, &[&self.text_column, label_name], 2)?;
        let text_column = table.column(&self.text_column)?;
        let label_column = table.column(label_name)?;
        if text_column.is_named(label_name) {
            let problem = "the column to predict cannot be the text too";
            return Err(table.locate_header(Error::invalid(problem)));
        }
        let mut items = Vec::new();
        while let Some(row) = table.next_row()? {
            let mut item = self.read_text(&table, &row, &text_column)?;
            read_label(&table, &row, &label_column, &mut item)?;
            items.push(item);
        }
        Ok(items)
    }

    fn fit(&mut self, train: &[&Item]) {
        self.label_column.learn_spelling(train);
    }

    fn check(&self) -> Result<()> {
        checked_ngrams(self.ngrams)?;
        Ok(())
    }

    fn encode(&self, items: &[&Item]) -> Result<Value> {
        match self.ngrams {
            Some(max_ngram) => self.encode_bags(items, max_ngram.get()),
            None => self.features.encode(items),
        }
    }

    fn sample(&self) -> Result<Option<Item>> {
        self.item("word").map(Some)
    }

    fn write_answers(
        &self,
        input: Lines<'_>,
        format: Option<TextFormat>,
        labels: &[String],
        answer: &Answer<'_>,
        output: &mut dyn Write,
    ) -> Result<()> {
        refuse_format(format)?;
        let table = Table::new(input, &[&self.text_column], 1)?;
        let text_column = table.column(&self.text_column)?;
        let spelling = self.label_column.spelling(labels);
        let column = AnswerColumn { name: &self.label_column.name, spelling: &|| spelling };
        let read_item = |table: &mut Table<'_>, row: &Row| self.read_text(table, row, &text_column);
        fill_column(table, column, read_item, answer, output)
    }
}

fn checked_ngrams(ngrams: Option<NonZero<usize>>) -> Result<Option<NonZero<usize>>> {
    match ngrams {
        Some(length) if length.get() > MAX_NGRAM => {
            Err(Error::mismatch(format!("n-grams of at most {MAX_NGRAM} words"), length))
        }
        _ => Ok(ngrams),
    }
}
