//! A label for each text of a table or of JSON Lines.

use std::io::Write;
use std::num::NonZero;

use serde::{Deserialize, Serialize};
use sinnet::config::{Arguments, Signature};
use sinnet::{Data, Error, Ops, Result, Tensor, Value};

use super::labels::{LabelColumn, read_label};
use super::stream::{Blank, fill_column, refuse_format};
use super::word_features::{FEATURE_NAMES, WordFeatures};
use super::{Example, Job, Predictor, TextFormat};
use sinnet_data::{Column, Lines, Row, Table};

/// The longest run of words in a bag.
const MAX_NGRAM: usize = 10;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TextClassifier {
    text_column: String,
    #[serde(flatten)]
    label_column: LabelColumn,
    tokenizer: Tokenizer,
    features: WordFeatures,
    /// With this, the model gets a bag of all runs of up to so many words.
    ngrams: Option<NonZero<usize>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tokenizer {
    /// A run of letters and digits is a word, and so is any other character but white space.
    Runs,
}

impl Tokenizer {
    fn split(self, text: &str) -> impl Iterator<Item = &str> {
        // Thai, Lao, kana and Chinese characters have no spaces between words, so each stands alone.
        let is_unspaced = |c| matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}' | '\u{20000}'..='\u{3ffff}');
        let joins = move |c: char| {
            (c.is_alphanumeric() || matches!(c, '\u{300}'..='\u{36f}')) && !is_unspaced(c)
        };
        let mut rest = text;
        std::iter::from_fn(move || {
            rest = rest.trim_start();
            let run = rest.find(|c| !joins(c)).unwrap_or(rest.len());
            let word;
            (word, rest) = rest.split_at(run.max(rest.chars().next()?.len_utf8()));
            Some(word)
        })
    }
}

impl TextClassifier {
    pub(super) fn signature(base: Signature) -> Signature {
        base.optional("text_column", "text")
            .optional("label_column", "label")
            .optional("features", FEATURE_NAMES.to_vec())
            .optional("ngrams", ())
    }

    pub(super) fn new(args: &Arguments<'_>) -> Result<Self> {
        let task = Self {
            text_column: args.get("text_column")?,
            label_column: LabelColumn::named(args.get("label_column")?),
            tokenizer: Tokenizer::Runs,
            features: args.get_with("features", WordFeatures::from_names)?,
            ngrams: args.get("ngrams")?,
        };
        args.get_with("ngrams", |_: Option<usize>| task.check()).map(|()| task)
    }

    fn example(&self, text: &str) -> Result<Example> {
        Ok(Example { labels: vec![None], ..self.features.example(self.tokenizer.split(text))? })
    }

    fn read_text(&self, table: &Table<'_>, row: &Row, column: &Column) -> Result<Example> {
        self.example(&table.text(row, column)?).map_err(|error| table.locate(row, column, error))
    }

    /// The key of each run of 1 to `longest` words, for each feature.
    fn bag(&self, example: &Example, longest: usize) -> Result<Vec<u64>> {
        let mut keys = Vec::new();
        for column in 0..self.features.width() {
            let ids = Tensor::new(
                [example.size],
                example.ids.iter().skip(column).step_by(self.features.width()).copied().collect(),
            )?;
            for n in 1..=longest {
                keys.extend_from_slice(Ops::cpu().ngrams(n, &ids)?.as_slice()?);
            }
        }
        Ok(keys)
    }
}

impl Job for TextClassifier {
    fn read(&self, lines: Lines<'_>) -> Result<Vec<Example>> {
        let label_name = &self.label_column.name;
        let mut table = Table::new(lines, &[&self.text_column, label_name], 2)?;
        let text = table.column(&self.text_column)?;
        let label = table.column(label_name)?;
        if text.is_named(label_name) {
            return Err(
                table.locate_header(Error::invalid("the column to predict cannot be the text too"))
            );
        }
        let mut examples = Vec::new();
        while let Some(row) = table.next_row()? {
            let mut example = self.read_text(&table, &row, &text)?;
            read_label(&table, &row, &label, &mut example)?;
            examples.push(example);
        }
        Ok(examples)
    }

    fn fit(&mut self, examples: &[Example]) {
        self.label_column.note_types(examples);
    }

    fn check(&self) -> Result<()> {
        match self.ngrams.filter(|longest| longest.get() > MAX_NGRAM) {
            Some(longest) => {
                Err(Error::mismatch(format!("n-grams of at most {MAX_NGRAM} words"), longest))
            }
            None => Ok(()),
        }
    }

    fn encode(&self, examples: &[&Example]) -> Result<Value> {
        let Some(longest) = self.ngrams else { return self.features.encode(examples) };
        let bags: Vec<Vec<u64>> = examples
            .iter()
            .map(|example| self.bag(example, longest.get()))
            .collect::<Result<_>>()?;
        let (keys, lengths) =
            (bags.concat(), Tensor::from_fn([bags.len()], |index| bags[index].len() as i32)?);
        let values = Tensor::from_fn([keys.len()], |_| 1.0f32)?;
        Ok((Tensor::new([keys.len()], keys)?, values, lengths).into_value())
    }

    fn sample(&self) -> Option<Example> {
        self.example("word").ok()
    }

    fn annotate(
        &self,
        lines: Lines<'_>,
        format: Option<TextFormat>,
        predictor: &Predictor<'_>,
        output: &mut dyn Write,
    ) -> Result<()> {
        refuse_format(format)?;
        let table = Table::new(lines, &[&self.text_column], 1)?;
        let text = table.column(&self.text_column)?;
        let spelling = self.label_column.spelling(predictor.labels);
        let blank = Blank { name: &self.label_column.name, spelling: &|| spelling };
        let read = |table: &mut Table<'_>, row: &Row| self.read_text(table, row, &text);
        fill_column(table, blank, read, predictor.answer, output)
    }
}

#[test]
fn words_are_runs_and_single_other_characters() {
    let words: Vec<&str> =
        Tokenizer::Runs.split(" Don't\npay $3.50, cafe\u{301}2go!? 東京へ go").collect();
    assert_eq!(words.join(" "), "Don ' t pay $ 3 . 50 , cafe\u{301}2go ! ? 東 京 へ go");
}
