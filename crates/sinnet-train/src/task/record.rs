//! Inputs that a program has in memory, and the answers to them.

use std::io::Write;

use sinnet::{Error, Result};

use super::Input;

/// What errors call a list of records. A record's number takes the place of a line's.
const NAME: &str = "<inputs>";

/// One input of a [`Predictor`](crate::Predictor). A string converts into [`Text`](Self::Text).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Record<'a> {
    /// A text to classify, or a sentence to tokenize and tag.
    Text(&'a str),
    /// The words of a sentence to tag.
    Words(&'a [&'a str]),
    /// A row of a table, as a JSON object on one line. Its keys are the columns.
    Json(&'a str),
}

impl Record<'_> {
    /// The records as an input with a line for each, which `lines` holds.
    pub fn as_lines<'a>(records: &[Self], lines: &'a mut String) -> Result<Input<'a>> {
        for (index, record) in records.iter().enumerate() {
            let (Self::Text(line) | Self::Json(line)) = record else {
                let error = Error::invalid("only a tagger takes a list of words");
                return Err(Self::locate(index, error));
            };
            if line.contains(['\n', '\r']) {
                let error = Error::invalid("this task takes inputs of one line");
                return Err(Self::locate(index, error));
            }
            lines.push_str(line);
            lines.push('\n');
        }
        Ok(Input::from_reader(lines.as_bytes(), NAME))
    }

    /// Puts the place of the record at `index` in front of an error's message.
    pub fn locate(index: usize, error: Error) -> Error {
        error.at(format!("{NAME}:{}", index + 1))
    }
}

impl<'a> From<&'a str> for Record<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<&'a String> for Record<'a> {
    fn from(text: &'a String) -> Self {
        Self::Text(text)
    }
}

/// What a [`Predictor`](crate::Predictor) says of one input.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Answer<'a> {
    /// A classifier's likeliest label.
    Label(&'a str),
    /// All labels that apply, if a text may have several. They are sorted by falling probability.
    Labels(Vec<&'a str>),
    /// A tagger's tag for each of the [`Words`](Record::Words) that it was given.
    Tags(Vec<&'a str>),
    /// The words that a tagger found in a [`Text`](Record::Text), each with its tag.
    TaggedWords(Vec<(String, &'a str)>),
    /// A regression's number.
    Number(f64),
    /// The line that a task of your own wrote.
    Text(String),
}

/// Gives `predict` a line for each record, and takes each line that it writes for an answer.
pub(super) fn answer_by_lines(
    records: &[Record<'_>],
    predict: impl FnOnce(Input<'_>, &mut dyn Write) -> Result<()>,
) -> Result<Vec<Answer<'static>>> {
    let mut output = Vec::new();
    predict(Record::as_lines(records, &mut String::new())?, &mut output)?;
    let output = String::from_utf8(output).map_err(Error::invalid)?;
    let answers: Vec<Answer<'_>> = output.lines().map(|line| Answer::Text(line.into())).collect();
    if answers.len() != records.len() {
        let expected = format!("the task to write a line for each of {} inputs", records.len());
        return Err(Error::mismatch(expected, answers.len()));
    }
    Ok(answers)
}
