//! A model folder that has been opened, to evaluate it or to predict with it.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::num::NonZero;
use std::path::Path;

use sinnet::config::{Config, Registry};
use sinnet::{AnyModel, Error, ModelDict, Ops, Quantization, QuantizeOptions, Result, Value};
use sinnet_base::text::Encoding;
use sinnet_transformer::Encoder;

use crate::folder::{self, CONFIG, META, MODEL, Meta, SavedModel};
use crate::lookup::find_task;
use crate::scores::Scores;
use crate::task::{BuiltTask, Input, Task, TextFormat};

/// A task with its trained models: the content of a model folder.
pub struct TrainedModel {
    pub(crate) built: BuiltTask,
    config: Config,
    /// The encoding of the files that it is given.
    encoding: Encoding,
}

impl TrainedModel {
    /// Opens a model folder on the device of `ops`. `registry` must have the layers that its config
    /// names, and its task unless that is built in.
    pub fn open(folder: impl AsRef<Path>, registry: &Registry, ops: &Ops) -> Result<Self> {
        let folder = folder.as_ref();
        let SavedModel { meta, config, weights } = SavedModel::open(folder)?;
        let read_weights = || folder::read_weights(weights.as_file());
        Self::build(folder, meta, config, read_weights, registry, ops)
    }

    /// The model whose folder has these files, by name.
    pub(crate) fn from_files(
        files: &BTreeMap<String, Vec<u8>>,
        registry: &Registry,
        ops: &Ops,
    ) -> Result<Self> {
        let file = |name: &str| files.get(name).ok_or(Error::missing("file", name, files.keys()));
        let mut meta = Meta::parse(file(META)?).map_err(|error| error.at(META))?;
        for (name, content) in &mut meta.state.files {
            *content = file(name)?.clone().into();
        }
        let config = Config::from_bytes(file(CONFIG)?, CONFIG)?;
        let read_weights = || ModelDict::from_bytes(file(MODEL)?);
        Self::build(Path::new(""), meta, config, read_weights, registry, ops)
    }

    /// The files that [`from_files`](Self::from_files) takes.
    pub(crate) fn to_files(&self) -> Result<BTreeMap<String, Vec<u8>>> {
        let meta = Meta::of(&self.built)?;
        let mut files = BTreeMap::from([
            (META.into(), meta.to_json()?.into_bytes()),
            (CONFIG.into(), self.config.to_string().into_bytes()),
            (MODEL.into(), self.model().to_bytes()?),
        ]);
        files.extend(meta.state.files.into_iter().map(|(name, content)| (name, content.to_vec())));
        Ok(files)
    }

    /// Errors name the files in `folder`.
    fn build(
        folder: &Path,
        meta: Meta,
        config: Config,
        read_weights: impl FnOnce() -> Result<ModelDict>,
        registry: &Registry,
        ops: &Ops,
    ) -> Result<Self> {
        let in_meta = |error: Error| error.at(folder.join(META).display());
        let in_weights = |error: Error| error.at(folder.join(MODEL).display());
        let task_type = find_task(&meta.task_name, registry).map_err(in_meta)?;
        let mut built = task_type.build_to_load(&config, &meta.state, registry)?;
        built.model.to_ops(ops)?;
        let weights = read_weights().map_err(in_weights)?;
        folder::load_weights(&built.model, &weights).map_err(in_weights)?;
        built.task.load(&meta.state).map_err(in_meta)?;
        Ok(Self { built, config, encoding: Encoding::default() })
    }

    /// Has [`predict`](Self::predict) write the `count` likeliest labels, each with its probability.
    pub fn set_top(&mut self, count: NonZero<usize>) -> Result<()> {
        self.built.task.set_top(count.get())
    }

    /// Sets the encoding of the input to [`evaluate`](Self::evaluate), [`predict`](Self::predict) and
    /// [`quantize`](Self::quantize).
    ///
    /// The default is UTF-8, whatever the training file had. Output is always UTF-8.
    pub fn with_encoding(self, encoding: Encoding) -> Self {
        Self { encoding, ..self }
    }

    /// Has [`evaluate`](Self::evaluate) and [`predict`](Self::predict) use a
    /// [quantized plan](sinnet::Model::compile_quantized) from now on, and returns its report.
    ///
    /// `sample` is a file of typical inputs, such as `predict` takes. It needs no answers.
    pub fn quantize(
        &mut self,
        sample: impl AsRef<Path>,
        options: QuantizeOptions,
    ) -> Result<Quantization> {
        options.check()?;
        let input = self.decoded(Input::from_path(sample.as_ref()));
        self.built.task.quantize(input, options)
    }

    /// The task.
    pub fn task(&self) -> &dyn Task {
        &*self.built.task
    }

    /// The name of the task, as `task.name` gives it.
    pub fn task_name(&self) -> &str {
        &self.built.name
    }

    /// The network. If the task has several models, they are its children, and it cannot run.
    pub fn model(&self) -> &AnyModel {
        &self.built.model
    }

    /// The label of each of the network's output columns. A regression has none.
    pub fn labels(&self) -> &[String] {
        self.task().labels()
    }

    /// The pretrained encoder that its network stands on, with the trained weights.
    pub fn encoder(&self) -> Result<&Encoder> {
        let encoder = self.task().encoder();
        encoder.ok_or_else(|| Error::invalid("this model stands on no pretrained encoder"))
    }

    /// An input of the kind that the network takes, for exporting it or describing its plan.
    pub fn sample_input(&self) -> Result<Value> {
        match self.task().sample()? {
            Some(sample) => sample.input.to_ops(&self.model().ops()),
            None => Err(Error::invalid("the task gives no sample of its model's input")),
        }
    }

    /// The content of `meta.json`: the labels, and how inputs are made.
    pub fn meta_json(&self) -> Result<String> {
        Meta::of(&self.built)?.to_json()
    }

    /// Scores the model on a file that has the right answers.
    pub fn evaluate(&self, path: impl AsRef<Path>) -> Result<Scores> {
        let input = self.decoded(Input::from_path(path.as_ref()));
        let examples = BuiltTask::read_nonempty(input, |input| self.task().read(input))?;
        self.built.evaluate(&examples)
    }

    /// Writes the model's answers for `input` to `output`. A built-in task copies the input with
    /// labels or numbers filled in, a batch at a time.
    ///
    /// Errors call the input `name`. Without a `format`, a tagger tells it from the input.
    pub fn predict(
        &self,
        input: impl Read,
        name: &str,
        format: Option<TextFormat>,
        output: impl Write,
    ) -> Result<()> {
        self.write_answers(Input::from_reader(input, name).with_format(format), output)
    }

    /// [`predict`](Self::predict) for a file.
    pub fn predict_file(
        &self,
        path: impl AsRef<Path>,
        format: Option<TextFormat>,
        output: impl Write,
    ) -> Result<()> {
        self.write_answers(Input::from_path(path.as_ref()).with_format(format), output)
    }

    fn write_answers(&self, input: Input<'_>, mut output: impl Write) -> Result<()> {
        self.task().predict(self.decoded(input), &mut output)?;
        // A buffered writer would otherwise flush when it is dropped, where an error is lost.
        output.flush().map_err(|error| Error::from(error).at("cannot write the output"))
    }

    fn decoded<'a>(&self, input: Input<'a>) -> Input<'a> {
        input.with_encoding(self.encoding, "--encoding")
    }
}
