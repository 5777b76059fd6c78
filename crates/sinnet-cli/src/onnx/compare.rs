//! `sinnet compare`.

use std::path::PathBuf;

use sinnet::{Error, Result};
use sinnet_base::files::replace_file;
use sinnet_onnx::{CompareOptions, Model};

use super::options::{CheckArgs, EvaluatorArgs, parse_output_path};
use super::print;

#[derive(clap::Args)]
pub(crate) struct Compare {
    /// An ONNX file.
    #[arg(value_name = "A")]
    pub(crate) first: PathBuf,
    /// Another.
    #[arg(value_name = "B")]
    pub(crate) second: PathBuf,
    /// Judge each float output by its cosine, as a quantized model needs, and let float types differ.
    #[arg(long, value_name = "X")]
    min_cosine: Option<f64>,
    /// Time both models, at ONNX Runtime's default level.
    #[arg(long)]
    time: bool,
    /// Write a page with the error along the graph.
    #[arg(long, value_name = "FILE", value_parser = |text: &str| parse_output_path(text, "html"))]
    html: Option<PathBuf>,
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
        let report = sinnet_onnx::compare(&first, &second, &self.options()?)?;
        if self.json {
            print(&report.to_json())?;
        } else {
            print(&report.to_string())?;
        }
        if let Some(path) = &self.html {
            replace_file(path, report.to_html().as_bytes())
                .map_err(|error| Error::from(error).at(path.display()))?;
        }
        self.check.conclude(&report)
    }

    fn options(&self) -> Result<CompareOptions> {
        let mut options = self.check.compare_options(&self.runner)?;
        options.min_cosine = self.min_cosine;
        options.time = self.time;
        if self.html.is_some() {
            options.trace = Some(true);
        }
        Ok(options)
    }
}
