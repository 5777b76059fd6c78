//! `sinnet export`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use sinnet::config::Registry;
use sinnet::{Data, Error, Ops, Result};
use sinnet_export::{Convert, ExportOptions};
use sinnet_onnx::{Evaluator, Model, OptimizationLevel};
use sinnet_train::{TaskState, TrainedModel};
use sinnet_transformer::Pretrained;

use super::options::EvaluatorArgs;
use super::print;

#[derive(clap::Args)]
pub(crate) struct Export {
    /// A model folder, or a pretrained encoder: its folder or its name on the hub.
    #[arg(value_name = "DIR")]
    pub(crate) model: PathBuf,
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
        let state = trained.task().save()?;
        let files = TaskFiles::of(&state)?;

        let mut options = ExportOptions::default();
        options.metadata = vec![
            ("labels".into(), labels),
            ("sinnet.meta".into(), trained.meta_json()?),
            // As JSON they have no NUL, at which ONNX Runtime's C interface would cut them off.
            ("sinnet.files".into(), serde_json::to_string(&files.texts).map_err(Error::invalid)?),
        ];
        options.convert = convert;
        let summary = self.write(trained.model(), &trained.sample_input()?, options)?;

        for name in files.binary_names {
            print(&format!(
                "The task's file {name:?} is not text, so the export does not hold it."
            ))?;
        }
        print(&summary)
    }

    /// The file holds the network alone. Its tokenizer stays in the encoder's folder.
    pub(crate) fn run_with_encoder(&self) -> Result<()> {
        Model::check_output(&self.output)?;
        let pretrained = Pretrained::load(&self.model)?;
        let labels = serde_json::to_string(pretrained.labels()).map_err(Error::invalid)?;
        let mut options = ExportOptions::default();
        options.metadata = vec![("labels".into(), labels)];
        let sample = pretrained.input(&["A short text.", "", "This one is a little longer."])?;
        print(&self.write(&pretrained.model()?, &sample.values, options)?)
    }

    /// Returns the line that says what was written.
    fn write<In: Data, Out: Data>(
        &self,
        model: &sinnet::Model<In, Out>,
        sample: &In,
        mut options: ExportOptions,
    ) -> Result<String> {
        options.verify = !self.no_verify;
        if options.verify {
            options.evaluator = Some(self.evaluator()?);
        }
        let exported = sinnet_export::to_onnx(model, sample, &options)?;
        exported.save(&self.output)?;

        let check = match &options.evaluator {
            Some(evaluator) => format!("checked with {}", evaluator.name()),
            None => "unchecked".to_owned(),
        };
        Ok(format!("wrote {:?}: {} nodes, {check}", self.output, exported.graph.nodes.len()))
    }

    /// The default is looked up here, so that the message can name it.
    fn evaluator(&self) -> Result<Evaluator> {
        match self.runner.chosen_evaluator()? {
            Some(evaluator) => Ok(evaluator),
            None => Evaluator::find(OptimizationLevel::Off),
        }
    }
}

/// The files that a task keeps in its folder, such as a vocabulary. A server needs them to make the input.
#[derive(Default)]
struct TaskFiles<'a> {
    /// The content of each text file, by name.
    texts: BTreeMap<&'a str, &'a str>,
    /// ONNX's metadata holds only UTF-8, so these are left out.
    binary_names: Vec<&'a str>,
}

impl<'a> TaskFiles<'a> {
    fn of(state: &'a TaskState) -> Result<Self> {
        let mut files = Self::default();
        for name in state.file_names() {
            if let Ok(text) = str::from_utf8(state.file(name)?) {
                files.texts.insert(name, text);
            } else {
                files.binary_names.push(name);
            }
        }
        Ok(files)
    }
}
