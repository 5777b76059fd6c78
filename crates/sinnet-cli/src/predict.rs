//! `sinnet predict`: its options, and its work with one of Sinnet's own models.

use std::io::{self, BufWriter};
use std::num::NonZero;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use sinnet::config::Registry;
use sinnet::{Error, Ops, Result};
use sinnet_train::{Encoding, TextFormat, TrainedModel};

use crate::pipeline::{Components, print_notes};
use crate::quantize::Quantize;
use crate::stream::{Reading, refuse_stream_options, unless_dash};

#[derive(Args)]
pub(crate) struct Predict {
    /// A model folder, a spaCy pipeline (its folder or its package's name), or a Hugging Face classifier (its folder or its name on the hub).
    pub(crate) model: PathBuf,
    /// The file to label, or a folder of texts [default: standard input]
    file: Option<PathBuf>,
    /// For a model, the input's format [default: told from the input]. For a pipeline, the output's [default: told from --output, or jsonl]
    #[arg(long)]
    pub(crate) format: Option<Format>,
    /// Give a classifier's K likeliest labels, each with its probability.
    #[arg(long, value_name = "K")]
    pub(crate) top: Option<NonZero<usize>>,
    /// The file's encoding, such as windows-1252; a byte-order mark overrides it
    #[arg(long, value_name = "LABEL", default_value = "utf-8")]
    pub(crate) encoding: Encoding,
    #[command(flatten)]
    pub(crate) quantize: Quantize,
    #[command(flatten)]
    pub(crate) reading: Reading,
    /// The file to write: .jsonl, or for a pipeline also .conllu, .spacy or .html [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) components: Components,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    /// CoNLL-U: a tagger's input, or a pipeline's output.
    Conllu,
    /// A tagger's input: a word a line, with or without a tag after it.
    Conll,
    /// A model's input: a text on each line.
    Text,
    /// A tagger's input: a sentence on each line, with spaces between all its words. It is not tokenized.
    Words,
    /// The output of a pipeline or a pretrained encoder: a line of JSON for each text.
    Jsonl,
    /// A pipeline's output: spaCy's binary DocBin.
    Docbin,
    /// A pipeline's output: a page with entities and dependency arcs.
    Html,
}

impl Format {
    fn of_input(self) -> Result<TextFormat> {
        match self {
            Self::Conllu => Ok(TextFormat::Conllu),
            Self::Conll => Ok(TextFormat::Conll),
            Self::Text => Ok(TextFormat::Text),
            Self::Words => Ok(TextFormat::Words),
            Self::Jsonl | Self::Docbin | Self::Html => Err(Error::invalid(
                "only a spaCy pipeline writes this format, and this model is none",
            )
            .at("--format")),
        }
    }
}

impl Predict {
    /// The file to read, or `None` for standard input.
    pub(crate) fn input(&self) -> Option<&Path> {
        unless_dash(self.file.as_deref())
    }

    /// The file to write, or `None` for standard output.
    pub(crate) fn output(&self) -> Option<&Path> {
        unless_dash(self.output.as_deref())
    }

    pub(crate) fn run(&self, registry: &Registry, ops: &Ops) -> Result<()> {
        let mut model =
            TrainedModel::open(&self.model, registry, ops)?.with_encoding(self.encoding);
        refuse_stream_options(&[("--output", self.output.is_some())])?;
        self.reading.check_unused()?;
        self.components.check_unused()?;
        let format = self.format.map(Format::of_input).transpose()?;
        if let Some(count) = self.top {
            model.set_top(count).map_err(|error| error.at("--top"))?;
        }
        self.quantize.apply(&mut model)?;

        let output = BufWriter::new(io::stdout().lock());
        match self.input() {
            Some(path) => model.predict_file(path, format, output)?,
            None => model.predict(io::stdin().lock(), "<stdin>", format, output)?,
        }
        print_notes(model.task().take_cut_warning().as_slice());
        Ok(())
    }
}
