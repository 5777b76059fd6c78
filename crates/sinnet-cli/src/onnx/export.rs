//! `sinnet export`.

use std::path::PathBuf;

use sinnet::config::Registry;
use sinnet::{Error, Ops, Result};
use sinnet_export::{Convert, ExportOptions};
use sinnet_onnx::{Evaluator, Model, OptimizationLevel};
use sinnet_train::TrainedModel;

use super::options::EvaluatorArgs;
use super::print;

#[derive(clap::Args)]
pub(crate) struct Export {
    /// The model folder.
    #[arg(value_name = "DIR")]
    model: PathBuf,
    /// The ONNX file to write.
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Write it without comparing it with the model.
    #[arg(long, conflicts_with = "EvaluatorArgs")]
    no_verify: bool,
    #[command(flatten)]
    runner: EvaluatorArgs,
}

impl Export {
    pub(crate) fn run(
        self,
        registry: &Registry,
        ops: &Ops,
        convert: Option<Convert>,
    ) -> Result<()> {
        Model::check_output(&self.output)?;
        let trained = TrainedModel::open(&self.model, registry, ops)?;
        let labels = serde_json::to_string(trained.labels()).map_err(Error::invalid)?;

        let mut options = ExportOptions::default();
        options.metadata =
            vec![("labels".into(), labels), ("sinnet.meta".into(), trained.meta_json()?)];
        options.convert = convert;
        options.verify = !self.no_verify;
        if options.verify {
            options.evaluator = Some(self.evaluator()?);
        }
        let exported = sinnet_export::to_onnx(trained.model(), &trained.sample_input()?, &options)?;
        exported.save(&self.output)?;

        let check = match &options.evaluator {
            Some(evaluator) => format!("checked with {}", evaluator.name()),
            None => "unchecked".to_owned(),
        };
        print(&format!("wrote {:?}: {} nodes, {check}", self.output, exported.graph.nodes.len()))
    }

    /// The default is looked up here, so that the message can name it.
    fn evaluator(&self) -> Result<Evaluator> {
        match self.runner.chosen_evaluator()? {
            Some(evaluator) => Ok(evaluator),
            None => Evaluator::find(OptimizationLevel::Off),
        }
    }
}
