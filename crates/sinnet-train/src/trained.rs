use std::io::{Read, Write};
use std::path::Path;

use sinnet::{AnyModel, Error, Order, Passes, Plan, Result, Value};

use crate::folder::Meta;
use crate::tasks::{Example, PREDICTION_ROWS, Predictor, read_file};
use crate::{ClassScores, Encoding, NumberScores, Scores, TextFormat};
use sinnet_data::Lines;

/// Room for a text's common words. A short file fills it, so a long one takes no more memory.
const CACHE_BYTES: usize = 16 << 20;

/// A model with its labels and its way of making features: the content of a model folder.
pub struct TrainedModel {
    pub(crate) model: AnyModel,
    pub(crate) meta: Meta,
    /// Of the files that it is given.
    encoding: Encoding,
}

impl TrainedModel {
    pub(crate) fn new(model: AnyModel, meta: Meta) -> Self {
        Self { model, meta, encoding: Encoding::default() }
    }

    /// Sets the encoding of the input to [`evaluate`](Self::evaluate) and [`predict`](Self::predict).
    ///
    /// The default is UTF-8, whatever the training file had. Output is always UTF-8.
    pub fn with_encoding(self, encoding: Encoding) -> Self {
        Self { encoding, ..self }
    }

    fn decoded<'a>(&self, lines: Lines<'a>) -> Lines<'a> {
        lines.with_encoding(self.encoding, "--encoding")
    }

    /// The network.
    pub fn model(&self) -> &AnyModel {
        &self.model
    }

    /// The label of each of the network's output columns. A regression has none.
    pub fn labels(&self) -> &[String] {
        &self.meta.labels
    }

    /// An input of the kind that the network takes, for exporting it or describing its plan.
    pub fn sample_input(&self) -> Result<Value> {
        let example = self
            .meta
            .task
            .job()
            .sample()
            .ok_or_else(|| Error::invalid("the model has no features"))?;
        self.encode(&[&example; 3])
    }

    /// The content of `meta.json`: the labels, and how inputs are made.
    pub fn meta_json(&self) -> Result<String> {
        String::from_utf8(self.meta.to_bytes()?).map_err(Error::invalid)
    }

    /// Scores the model on a labelled file.
    pub fn evaluate(&self, path: impl AsRef<Path>) -> Result<Scores> {
        let lines = self.decoded(Lines::open(path.as_ref())?);
        self.score(&read_file(lines, |lines| self.meta.task.job().read(lines))?)
    }

    /// Copies `input` to `output` with labels or numbers filled in, a batch at a time.
    ///
    /// Errors call the input `name`. Without a `format`, a tagger tells it from the input.
    pub fn predict(
        &self,
        input: impl Read,
        name: &str,
        format: Option<TextFormat>,
        output: impl Write,
    ) -> Result<()> {
        self.annotate(Lines::new(input, name), format, output)
    }

    /// [`predict`](Self::predict) for a file.
    pub fn predict_file(
        &self,
        path: impl AsRef<Path>,
        format: Option<TextFormat>,
        output: impl Write,
    ) -> Result<()> {
        self.annotate(Lines::open(path.as_ref())?, format, output)
    }

    fn annotate(
        &self,
        lines: Lines<'_>,
        format: Option<TextFormat>,
        mut output: impl Write,
    ) -> Result<()> {
        let (job, plan) = (self.meta.task.job(), self.plan());
        let answer = |examples: &[&Example]| {
            let outputs = self.outputs(plan.as_ref(), examples)?;
            Ok(match job.target() {
                Some(target) => outputs
                    .iter()
                    .map(|&output| format!("{:.*}", target.decimals(), target.decode(output)))
                    .collect(),
                None => self.best_labels(&outputs).map(str::to_owned).collect(),
            })
        };
        let predictor = Predictor { labels: self.labels(), answer: &answer };
        job.annotate(self.decoded(lines), format, &predictor, &mut output)
    }

    pub(crate) fn score(&self, examples: &[Example]) -> Result<Scores> {
        let (target, plan) = (self.meta.task.job().target(), self.plan());
        let (mut labels, mut numbers, mut batch, mut rows) =
            (Vec::new(), Vec::new(), Vec::new(), 0);
        for (index, example) in examples.iter().enumerate() {
            batch.push(example);
            rows += example.size;
            if rows >= PREDICTION_ROWS || index + 1 == examples.len() {
                let outputs = self.outputs(plan.as_ref(), &std::mem::take(&mut batch))?;
                match target {
                    Some(target) => {
                        numbers.extend(outputs.iter().map(|&output| target.decode(output)))
                    }
                    None => labels.extend(self.best_labels(&outputs)),
                }
                rows = 0;
            }
        }
        if target.is_some() {
            let pairs: Vec<_> =
                examples.iter().filter_map(|example| example.target).zip(numbers).collect();
            return Ok(Scores::Numbers(NumberScores::new(&pairs)));
        }
        let actual = examples.iter().flat_map(|example| &example.labels).map(Option::as_deref);
        Ok(Scores::Classes(ClassScores::new(self.labels(), actual.zip(labels))))
    }

    /// A plan is a copy, which would double a wrapped model's memory, and which a user's layer may refuse.
    fn plan(&self) -> Option<Plan<Value, Value>> {
        let has_shims =
            self.model.walk(Order::BreadthFirst).iter().any(|node| !node.shims().is_empty());
        let mut passes = Passes::default();
        passes.cache_bytes = CACHE_BYTES;
        (!has_shims).then(|| self.model.compile_with(passes).ok())?
    }

    /// The model's input for a batch, on its device.
    pub(crate) fn encode(&self, examples: &[&Example]) -> Result<Value> {
        self.meta.task.job().encode(examples)?.to_ops(&self.model.ops())
    }

    /// The rows of the model's output, one after another.
    pub(crate) fn outputs(
        &self,
        plan: Option<&Plan<Value, Value>>,
        examples: &[&Example],
    ) -> Result<Vec<f64>> {
        let (rows, width) =
            (examples.iter().map(|example| example.labels.len()).sum(), self.meta.outputs());
        if rows == 0 {
            return Ok(Vec::new());
        }
        let x = self.encode(examples)?;
        let output = plan.map_or_else(|| self.model.predict(&x), |plan| plan.predict(&x))?;
        let output = output.rows()?;
        if output.shape() != [rows, width] {
            let columns = if self.labels().is_empty() {
                "one column".into()
            } else {
                format!("a column for each of {width} labels")
            };
            let expected =
                format!("the model's output to have {columns}, shape {:?}", [rows, width]);
            return Err(Error::mismatch(expected, format!("{:?}", output.shape())));
        }
        let values = output.to_f64_vec()?;
        if !values.iter().all(|value| value.is_finite()) {
            return Err(Error::invalid(
                "the model's output is not finite: its weights or inputs are too large",
            ));
        }
        Ok(values)
    }

    fn best_labels(&self, outputs: &[f64]) -> impl Iterator<Item = &str> {
        let labels = self.labels();
        let best = |row: &[f64]| {
            (0..row.len()).fold(0, |best, class| if row[class] > row[best] { class } else { best })
        };
        outputs.chunks(labels.len()).map(move |row| labels[best(row)].as_str())
    }
}
