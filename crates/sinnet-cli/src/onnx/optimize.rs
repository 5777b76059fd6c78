//! `sinnet optimize`.

use std::path::PathBuf;

use sinnet::Result;
use sinnet_onnx::{Model, OptimizeOptions};

use super::options::{CheckArgs, EvaluatorArgs, parse_dim, parse_shape};
use super::print;

#[derive(clap::Args)]
pub(crate) struct Optimize {
    /// An ONNX file.
    #[arg(value_name = "IN")]
    pub(crate) input: PathBuf,
    /// The file to write, which may be the same.
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Write the result without comparing it with the original.
    #[arg(long, conflicts_with_all = ["CheckArgs", "EvaluatorArgs"])]
    no_verify: bool,
    /// Leave out a rule or pass.
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    skip: Vec<String>,
    /// Apply a rule or pass that is off by default: fuse_layer_norm, infer_shapes.
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    enable: Vec<String>,
    /// Fix the shape of an input, such as x=1,128.
    #[arg(long, value_name = "INPUT=SIZES", value_parser = parse_shape)]
    fix_shape: Vec<(String, Vec<usize>)>,
    /// Fix the size of a symbolic dimension, such as batch=1.
    #[arg(long, value_name = "NAME=SIZE", value_parser = parse_dim)]
    fix_dim: Vec<(String, usize)>,
    /// Make these values the outputs, and remove whatever they do not need.
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    outputs: Vec<String>,
    /// Print JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    check: CheckArgs,
    #[command(flatten)]
    runner: EvaluatorArgs,
}

impl Optimize {
    /// Returns the exit code.
    pub(crate) fn run(self) -> Result<u8> {
        Model::check_output(&self.output)?;
        let model = Model::load(&self.input)?;
        let outcome = sinnet_onnx::optimize(&model, &self.options()?)
            .map_err(|error| error.at(self.input.display()))?;

        // The outcome withholds a model that has not passed its check, and says why when printed.
        let last_line = if let Ok(optimized) = outcome.model() {
            optimized.save(&self.output)?;
            let caveat = if self.no_verify { ", unchecked" } else { "" };
            format!("wrote {:?}{caveat}", self.output)
        } else if let Some(fault) = &outcome.fault {
            format!("nothing was written; --skip {} leaves that rule out", fault.rule)
        } else {
            "nothing was written; --no-verify writes the result unchecked".to_owned()
        };
        if self.json {
            print(&outcome.to_json())?;
        } else {
            print(&format!("{outcome}\n{last_line}"))?;
        }

        match &outcome.check {
            Some(report) => self.check.conclude(report),
            None => Ok(0),
        }
    }

    fn options(&self) -> Result<OptimizeOptions> {
        let mut options = OptimizeOptions::default();
        options.verify =
            if self.no_verify { None } else { Some(self.check.compare_options(&self.runner)?) };
        options.skip = self.skip.clone();
        options.enable = self.enable.clone();
        options.fixed_shapes = self.fix_shape.clone();
        options.fixed_dims = self.fix_dim.clone();
        options.outputs = self.outputs.clone();
        Ok(options)
    }
}
