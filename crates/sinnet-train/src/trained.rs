use std::io::{Read, Write};
use std::path::Path;

use sinnet::config::{Config, Registry};
use sinnet::{AnyModel, Attr, Error, ModelDict, Node, Ops, Order, Passes, Plan, Result, Value};

use crate::folder::{self, CONFIG, META, MODEL, Meta};
use crate::readers::Lines;
use crate::tasks::{Example, PREDICTION_ROWS, read_file};
use crate::{ClassScores, NumberScores, Scores, TextFormat};

/// Room for a text's common words. A short file fills it, so a long one takes no more memory.
const CACHE_BYTES: usize = 16 << 20;

/// A model with its labels and its way of making features: the content of a model folder.
pub struct TrainedModel {
    pub(crate) model: AnyModel,
    pub(crate) meta: Meta,
}

impl TrainedModel {
    /// Opens a model folder on the device of `ops`. `registry` must have the layers that its config names.
    pub fn open(folder: impl AsRef<Path>, registry: &Registry, ops: &Ops) -> Result<Self> {
        let folder = folder.as_ref();
        if !folder.is_dir() {
            return Err(
                Error::invalid("there is no model folder of this name").at(folder.display())
            );
        }
        let meta = Meta::from_bytes(&folder::read(folder, META)?)
            .map_err(|error| error.at(folder.join(META).display()))?;
        let config = Config::from_bytes(&folder::read(folder, CONFIG)?, folder.join(CONFIG))?;
        let model: AnyModel = registry.resolve(&config, "model")?;
        model.to_ops(ops)?;
        let loaded = load_weights(&model, &folder::read(folder, MODEL)?);
        loaded.map_err(|error| error.at(folder.join(MODEL).display()))?;
        if let Some(width) = model.maybe_get_dim("nO").filter(|&width| width != meta.outputs()) {
            let error = Error::mismatch(
                format!("a label for each of the model's {width} outputs"),
                meta.labels.len(),
            );
            return Err(error.at(folder.join(META).display()));
        }
        Ok(Self { model, meta })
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
        self.score(&read_file(path.as_ref(), |lines| self.meta.task.job().read(lines))?)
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
        job.annotate(lines, format, &answer, &mut output)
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

/// Attrs that decide which values meet which weights. Others may hold state that training changes.
const WIRING_ATTRS: [&str; 6] = ["column", "seed", "pad", "window_size", "idx", "v1_indexing"];

/// Stricter than `from_bytes`, because nothing else ties a folder's weights to its config.
fn load_weights(model: &Node, bytes: &[u8]) -> Result<()> {
    let (saved, nodes) = (ModelDict::from_bytes(bytes)?, model.walk(Order::BreadthFirst));
    // Backwards, since a combinator's name only repeats its children's.
    if nodes.len() == saved.nodes.len()
        && let Some((node, saved)) =
            nodes.iter().zip(&saved.nodes).rev().find(|(node, saved)| node.name() != saved.name)
    {
        let error = Error::mismatch(
            format!("a saved layer {:?}, as in {CONFIG}", node.name()),
            format!("{:?}", saved.name),
        );
        return Err(model.locate(node, error));
    }
    let settings = |node: &Node| {
        WIRING_ATTRS.map(|name| node.maybe_get_attr(name).filter(|attr| *attr != Attr::Nil))
    };
    let configured: Vec<_> = nodes.iter().map(settings).collect();
    model.from_dict(&saved)?;
    for (node, configured) in nodes.iter().zip(configured) {
        let mut pairs = WIRING_ATTRS.iter().zip(configured.into_iter().zip(settings(node)));
        if let Some((name, _)) =
            pairs.find(|(_, (configured, saved))| configured.is_some() && configured != saved)
        {
            return Err(model.locate(
                node,
                Error::invalid(format!("the saved {name:?} is not the one in {CONFIG}")),
            ));
        }
    }
    check_weights(model)
}

/// `from_bytes` for a model that trains on. Python ties two params by giving them one memory, and
/// new tensors would part them, so such params are overwritten instead.
pub(crate) fn load_keeping_ties(model: &Node, bytes: &[u8]) -> Result<()> {
    let mut lent = Vec::new();
    for node in model.walk(Order::BreadthFirst) {
        for name in node.param_names() {
            let param = node.maybe_get_param(&name).filter(|param| param.lender().is_some());
            lent.extend(param.map(|param| (node.clone(), name, param)));
        }
    }
    model.from_bytes(bytes)?;
    for (node, name, mut param) in lent {
        let (ops, loaded) = (node.ops(), node.get_param(&name)?);
        // Adding is the operation that every device does in place, and these two sums are exact.
        let negated = ops.scale(&param, -1.0)?;
        ops.accumulate(&mut param, &negated)?;
        ops.accumulate(&mut param, &loaded)?;
        node.set_param(&name, param)?;
    }
    Ok(())
}

/// Fails unless every param is allocated and finite.
pub(crate) fn check_weights(model: &Node) -> Result<()> {
    for node in model.walk(Order::BreadthFirst) {
        for name in node.param_names() {
            let checked =
                node.get_param(&name).and_then(|param| match node.ops().sum_squares(&param)? {
                    sum if sum.is_finite() => Ok(()),
                    _ => {
                        Err(Error::invalid(format!("param {name:?} holds NaN or infinite values")))
                    }
                });
            checked.map_err(|error| model.locate(&node, error))?;
        }
    }
    Ok(())
}
