//! `sinnet compare`.

use std::path::PathBuf;

use sinnet::Result;
use sinnet_onnx::Model;

use super::options::{CheckArgs, EvaluatorArgs};
use super::print;

#[derive(clap::Args)]
pub(crate) struct Compare {
    /// An ONNX file.
    #[arg(value_name = "A")]
    pub(crate) first: PathBuf,
    /// Another.
    #[arg(value_name = "B")]
    pub(crate) second: PathBuf,
    /// Print JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    check: CheckArgs,
    #[command(flatten)]
    runner: EvaluatorArgs,
}

impl Compare {
    /// Returns the exit code.
    pub(crate) fn run(self) -> Result<u8> {
        let first = Model::load(&self.first)?;
        let second = Model::load(&self.second)?;
        let options = self.check.compare_options(&self.runner)?;
        let report = sinnet_onnx::compare(&first, &second, &options)?;
        if self.json {
            print(&report.to_json())?;
        } else {
            print(&report.to_string())?;
        }
        self.check.conclude(&report)
    }
}
