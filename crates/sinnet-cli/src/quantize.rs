//! The options with which `predict`, `embed` and `evaluate` quantize their model.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;
use sinnet::{Quantization, QuantizeOptions, Result};
use sinnet_train::{TrainedModel, printable};

#[derive(Args)]
pub(crate) struct Quantize {
    /// Multiply in 8 or 16 bits where this file of typical inputs shows that it is safe; it needs no labels
    #[arg(long = "quantize", value_name = "SAMPLE_FILE")]
    pub(crate) sample: Option<PathBuf>,
    /// The smallest cosine between a quantized output row and the full model's [default: 0.995]
    #[arg(long, value_name = "COSINE", requires = "sample", allow_negative_numbers = true)]
    pub(crate) min_cosine: Option<f64>,
}

impl Quantize {
    /// Quantizes `model` if that was asked for, and prints the report on standard error.
    pub(crate) fn apply(&self, model: &mut TrainedModel) -> Result<()> {
        let Some(sample) = &self.sample else { return Ok(()) };
        print_report(&model.quantize(sample, self.options()?)?);
        Ok(())
    }

    pub(crate) fn options(&self) -> Result<QuantizeOptions> {
        let mut options = QuantizeOptions::default();
        if let Some(min_cosine) = self.min_cosine {
            options.min_cosine = min_cosine;
            options.check().map_err(|error| error.at("--min-cosine"))?;
        }
        Ok(options)
    }
}

pub(crate) fn print_report(report: &Quantization) {
    // Layers' names come from the model's file. A closed standard error is no reason to stop.
    for line in report.to_string().lines() {
        let _ = writeln!(io::stderr(), "{}", printable(line));
    }
}
