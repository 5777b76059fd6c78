use std::io::{Read, Write};
use std::path::Path;

use sinnet::config::{Config, Registry};
use sinnet::{AnyModel, Attr, Error, ModelDict, Node, Ops, Order, Result};

use crate::folder::{self, CONFIG, META, MODEL, Meta};
use crate::readers::Lines;
use crate::tasks::{Example, PREDICTION_ROWS};
use crate::{Scores, TextFormat};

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
        if let Some(width) = model.maybe_get_dim("nO").filter(|&width| width != meta.labels.len()) {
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

    /// The label of each of the network's output columns.
    pub fn labels(&self) -> &[String] {
        &self.meta.labels
    }

    /// Scores the model on a labelled file.
    pub fn evaluate(&self, path: impl AsRef<Path>) -> Result<Scores> {
        self.score(&self.meta.task.read(path.as_ref())?)
    }

    /// Copies `input` to `output` with labels filled in, a batch at a time.
    ///
    /// Errors call the input `name`. Without a `format`, a tagger tells it from the input.
    pub fn predict(
        &self,
        input: impl Read,
        name: &str,
        format: Option<TextFormat>,
        mut output: impl Write,
    ) -> Result<()> {
        self.meta.task.annotate(
            Lines::new(input, name),
            format,
            &|examples| self.classify(examples),
            &mut output,
        )
    }

    pub(crate) fn score(&self, examples: &[Example]) -> Result<Scores> {
        let (mut predicted, mut batch, mut rows) = (Vec::new(), Vec::new(), 0);
        for (index, example) in examples.iter().enumerate() {
            batch.push(example);
            rows += example.labels.len();
            if rows >= PREDICTION_ROWS || index + 1 == examples.len() {
                predicted.extend(self.classify(&std::mem::take(&mut batch))?);
                rows = 0;
            }
        }
        let actual = examples.iter().flat_map(|example| &example.labels).map(Option::as_deref);
        Ok(Scores::new(self.labels(), actual.zip(predicted)))
    }

    /// The best label for each row of the examples.
    pub(crate) fn classify(&self, examples: &[&Example]) -> Result<Vec<&str>> {
        let (rows, classes) =
            (examples.iter().map(|example| example.labels.len()).sum(), self.labels().len());
        if rows == 0 {
            return Ok(Vec::new());
        }
        let output =
            self.model.predict(&self.meta.task.encode(examples)?.to_ops(&self.model.ops())?)?;
        let scores = output.rows()?;
        if scores.shape() != [rows, classes] || classes == 0 {
            let expected = format!(
                "the model's output to have a column for each of {classes} labels, shape {:?}",
                [rows, classes]
            );
            return Err(Error::mismatch(expected, format!("{:?}", scores.shape())));
        }
        let scores = scores.to_f64_vec()?;
        if !scores.iter().all(|score| score.is_finite()) {
            return Err(Error::invalid(
                "the model's output is not finite: its weights or inputs are too large",
            ));
        }
        let best = |row: &[f64]| {
            (0..classes).fold(0, |best, class| if row[class] > row[best] { class } else { best })
        };
        Ok(scores.chunks(classes).map(|row| self.labels()[best(row)].as_str()).collect())
    }
}

/// Attrs that decide which values meet which weights. Others may hold state that training changes.
const WIRING_ATTRS: [&str; 4] = ["column", "seed", "pad", "window_size"];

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
