//! `sinnet evaluate`: a model's scores, and a drawing of its confusions.

mod bars;
mod confusions;
mod matrix;
mod text;

use std::io::{self, Write};
use std::path::PathBuf;

use confusions::Confusions;
use sinnet::config::Registry;
use sinnet::{Error, Ops, Result};
use sinnet_train::{Encoding, TrainedModel};

use crate::drawing::{Drawing, Subject};
use crate::pipeline::{Components, Scoring, print_notes};
use crate::quantize::Quantize;

/// A matrix of more labels does not fit on a screen, and is mostly empty.
const MAX_MATRIX_LABELS: usize = 20;

#[derive(clap::Args)]
pub(crate) struct Evaluate {
    /// A model folder, or a spaCy pipeline: its folder, or the name of its installed package.
    pub(crate) model: PathBuf,
    /// A file in the format that the model was trained on. For a pipeline: a file or folder of CoNLL-U, CoNLL columns, JSON Lines or DocBin.
    pub(crate) data: PathBuf,
    /// Print JSON instead of a table.
    #[arg(long)]
    pub(crate) json: bool,
    /// Also draw which labels were taken for which.
    #[arg(long, value_name = "FILE")]
    pub(crate) svg: Option<PathBuf>,
    /// The file's encoding, such as windows-1252; a byte-order mark overrides it
    #[arg(long, value_name = "LABEL", default_value = "utf-8")]
    pub(crate) encoding: Encoding,
    #[command(flatten)]
    pub(crate) quantize: Quantize,
    #[command(flatten)]
    pub(crate) components: Components,
    #[command(flatten)]
    pub(crate) scoring: Scoring,
}

impl Evaluate {
    pub(crate) fn writes_no_file(&self) -> bool {
        self.svg.is_none() && self.scoring.mistakes.is_none()
    }

    pub(crate) fn run(self, registry: &Registry, ops: &Ops) -> Result<()> {
        // Evaluating may take long, so a name that will be refused is refused first.
        if let Some(path) = &self.svg {
            Subject::Confusions.check_output(path)?;
        }
        let mut model =
            TrainedModel::open(&self.model, registry, ops)?.with_encoding(self.encoding);
        self.components.check_unused()?;
        self.scoring.check_unused()?;
        self.quantize.apply(&mut model)?;
        let scores = model.evaluate(&self.data)?;
        print_notes(model.task().take_cut_warning().as_slice());

        if let Some(path) = &self.svg {
            let confusions = Confusions::of(&scores).map_err(|error| error.at("--svg"))?;
            draw(&confusions).save(Subject::Confusions, path)?;
        }
        let text = if self.json {
            serde_json::to_string_pretty(&scores).map_err(Error::invalid)?
        } else {
            scores.to_string()
        };
        Ok(writeln!(io::stdout(), "{text}")?)
    }
}

fn draw(confusions: &Confusions) -> Drawing {
    if confusions.labels().len() <= MAX_MATRIX_LABELS {
        matrix::draw(confusions)
    } else {
        bars::draw(confusions)
    }
}
