//! The options that only pipelines take, and loading a pipeline as they say.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use sinnet::{Error, Result};
use sinnet_pipeline::{LoadOptions, Pipeline, load_with};
use sinnet_train::Encoding;

use super::gold;
use super::{refuse_options, refuse_pipeline_options};
use crate::quantize::Quantize;
use crate::stream::{Reading, Texts};

const HEADING: &str = "Options for spaCy pipelines";

/// Which components run.
#[derive(Args)]
#[command(next_help_heading = HEADING)]
pub(crate) struct Components {
    /// Components not to run, as in `parser,ner`
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    disable: Vec<String>,
    /// The only components to run
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    enable: Vec<String>,
    /// Components not even to load
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    exclude: Vec<String>,
}

/// What `evaluate` scores, and what else it writes.
#[derive(Args)]
#[command(next_help_heading = HEADING)]
pub(crate) struct Scoring {
    /// Also write a page of HTML that shows the mistakes in their context
    #[arg(long, value_name = "FILE")]
    pub(crate) mistakes: Option<PathBuf>,
    /// Join this many sentences of CoNLL-U or CoNLL columns into a document, so that the pipeline must also find them [default: 1]
    #[arg(long, value_name = "N")]
    pub(super) sentences_per_doc: Option<NonZeroUsize>,
}

impl Scoring {
    /// Fails if any of these options was given for one of Sinnet's own models.
    pub(crate) fn check_unused(&self) -> Result<()> {
        refuse_pipeline_options(&[
            ("--mistakes", self.mistakes.is_some()),
            ("--sentences-per-doc", self.sentences_per_doc.is_some()),
        ])
    }
}

impl Components {
    /// Fails if any of these options was given for one of Sinnet's own models.
    pub(crate) fn check_unused(&self) -> Result<()> {
        refuse_pipeline_options(&[
            ("--disable", !self.disable.is_empty()),
            ("--enable", !self.enable.is_empty()),
            ("--exclude", !self.exclude.is_empty()),
        ])
    }

    /// Loads the pipeline. `reading` and `encoding` are for the sample to quantize on.
    pub(super) fn load(
        &self,
        folder: &Path,
        quantize: &Quantize,
        reading: &Reading,
        encoding: Encoding,
    ) -> Result<Pipeline> {
        refuse_options(&[("--min-cosine", quantize.min_cosine.is_some())])?;
        let mut options = LoadOptions::default();
        options.disable = trimmed(&self.disable);
        options.enable = trimmed(&self.enable);
        options.exclude = trimmed(&self.exclude);
        if let Some(sample) = &quantize.sample {
            options.quantize =
                read_sample(sample, reading, encoding).map_err(|error| error.at("--quantize"))?;
        }
        let pipeline = load_with(folder, &options)?;
        let mut notes = pipeline.warnings();
        if quantize.sample.is_some() {
            let count = options.quantize.len();
            notes.push(format!(
                "quantized on {count} texts, so some annotations may differ from spaCy's"
            ));
        }
        print_notes(&notes);
        Ok(pipeline)
    }
}

pub(crate) fn print_notes(notes: &[String]) {
    for note in notes {
        // A closed standard error is no reason to stop.
        let _ = writeln!(io::stderr(), "{note}");
    }
}

fn trimmed(names: &[String]) -> Vec<String> {
    names.iter().map(|name| name.trim().to_owned()).collect()
}

/// The texts of a file that `predict` or `evaluate` could read.
fn read_sample(path: &Path, reading: &Reading, encoding: Encoding) -> Result<Vec<String>> {
    let mut sample = Vec::new();
    if gold::is_annotated_file(path) || gold::is_columns_file(path) {
        sample = gold::read_texts(path, encoding)?;
    } else {
        let mut texts = Texts::open(Some(path), reading, encoding)?;
        while let Some(record) = texts.next_record()? {
            sample.push(record.text);
        }
    }
    sample.retain(|text| !text.trim().is_empty());
    if sample.is_empty() {
        return Err(Error::invalid("the file has no text").at(path.display()));
    }
    Ok(sample)
}
