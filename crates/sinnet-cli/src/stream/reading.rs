//! The options that say how the input is cut into texts.

use clap::{Args, ValueEnum};
use sinnet::Result;

use crate::pipeline::{GivenOptions, refuse_first};

#[derive(Args, Default)]
#[command(next_help_heading = "Input of spaCy pipelines and pretrained encoders")]
pub(crate) struct Reading {
    /// Read plain text, and make a document of each line, paragraph or file [default: told from the input]
    #[arg(long, value_name = "UNIT", conflicts_with_all = ["text_columns", "pair_column"])]
    pub(super) each: Option<Unit>,
    /// Read a table or JSON Lines, and take this column; a number means that there is no header. Repeat it to join columns [default: text]
    #[arg(long = "text-column", value_name = "NAME")]
    pub(super) text_columns: Vec<String>,
    /// The column of a second text, which a pretrained encoder reads together with the first
    #[arg(long, value_name = "NAME")]
    pub(super) pair_column: Option<String>,
}

/// How much of a plain text is one document.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Unit {
    Line,
    Paragraph,
    File,
}

impl Reading {
    pub(crate) fn has_pairs(&self) -> bool {
        self.pair_column.is_some()
    }

    /// An option that was given, and that only a table can follow.
    pub(super) fn column_option(&self) -> Option<&'static str> {
        if !self.text_columns.is_empty() {
            return Some("--text-column");
        }
        if self.has_pairs() { Some("--pair-column") } else { None }
    }

    /// Fails if any of these options was given for one of Sinnet's own models.
    pub(crate) fn check_unused(&self) -> Result<()> {
        let problem = "applies only to a pretrained encoder, and this model is none";
        refuse_first(&[("--pair-column", self.has_pairs())], problem)?;
        refuse_stream_options(&[
            ("--each", self.each.is_some()),
            ("--text-column", !self.text_columns.is_empty()),
        ])
    }
}

/// Fails if any of these options, which Sinnet's own models do not take, was given.
pub(crate) fn refuse_stream_options(options: GivenOptions<'_>) -> Result<()> {
    let problem =
        "applies only to a spaCy pipeline or a pretrained encoder, and this model is neither";
    refuse_first(options, problem)
}
