//! `sinnet save-encoder`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sinnet::config::Registry;
use sinnet::{Ops, Result};
use sinnet_train::TrainedModel;
use sinnet_transformer::Pretrained;

#[derive(clap::Args)]
pub(crate) struct SaveEncoder {
    /// A model or a pipeline that was trained on an encoder, or an encoder's name on the hub.
    pub(crate) model: PathBuf,
    /// The folder to write. It must be new or empty.
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

impl SaveEncoder {
    pub(crate) fn run(&self, registry: &Registry, ops: &Ops) -> Result<()> {
        let trained = TrainedModel::open(&self.model, registry, ops)?;
        let encoder = trained.encoder().map_err(|error| error.at(self.model.display()))?;
        encoder.save(&self.output)?;
        self.report()
    }

    pub(crate) fn run_with_pipeline(&self, folder: &Path) -> Result<()> {
        let pipeline = sinnet_pipeline::load(folder)?;
        let encoder = pipeline.encoder().map_err(|error| error.at(self.model.display()))?;
        encoder.save(&self.output)?;
        self.report()
    }

    pub(super) fn run_with_encoder(&self) -> Result<()> {
        Pretrained::load(&self.model)?.save(&self.output)?;
        self.report()
    }

    fn report(&self) -> Result<()> {
        Ok(writeln!(io::stdout(), "wrote {:?}", self.output)?)
    }
}
