//! Answers for strings and rows that a program has in memory.

use std::collections::BTreeMap;
use std::path::Path;

use sinnet::config::Registry;
use sinnet::{Ops, Result, Tensor};

use crate::folder::{CONFIG, META, MODEL, task_files_in};
use crate::task::{Answer, Record};
use crate::trained::TrainedModel;

/// Opens a model folder of a built-in task on the CPU, ready to predict.
///
/// ```
/// use sinnet_train::{Answer, Record};
///
/// # std::env::set_current_dir("../../tests/fixtures/format-1")?;
/// let topics = sinnet_train::load("ngrams")?;
/// assert_eq!(topics.predict(["a late goal"])?, [Answer::Label("sport")]);
/// assert_eq!(topics.predict_proba(["a late goal"])?.shape(), [1, topics.labels().len()]);
///
/// let shapes = sinnet_train::load("table")?;
/// assert_eq!(shapes.predict([Record::Json(r#"{"x": 6, "y": 4}"#)])?, [Answer::Label("wide")]);
/// # Ok::<(), sinnet::Error>(())
/// ```
pub fn load(folder: impl AsRef<Path>) -> Result<Predictor> {
    Predictor::new(TrainedModel::open(folder, &Registry::new(), &Ops::cpu())?)
}

/// A trained model on its compiled plan. Many threads may share it.
pub struct Predictor {
    trained: TrainedModel,
}

impl Predictor {
    /// Like [`load`], for a model that was opened with layers or a task of your own, or on a GPU.
    pub fn new(mut trained: TrainedModel) -> Result<Self> {
        trained.built.task.compile()?;
        Ok(Self { trained })
    }

    /// An answer for each input.
    pub fn predict<'a>(
        &self,
        inputs: impl IntoIterator<Item: Into<Record<'a>>>,
    ) -> Result<Vec<Answer<'_>>> {
        let records: Vec<Record<'_>> = inputs.into_iter().map(Into::into).collect();
        self.trained.task().answer(&records)
    }

    /// For each input, the probability of each of the [`labels`](Self::labels): `(inputs, labels)`,
    /// as `f32` in main memory. A tagger gives a row for each word of all its inputs.
    pub fn predict_proba<'a>(
        &self,
        inputs: impl IntoIterator<Item: Into<Record<'a>>>,
    ) -> Result<Tensor> {
        let records: Vec<Record<'_>> = inputs.into_iter().map(Into::into).collect();
        self.trained.task().probabilities(&records)
    }

    /// The labels, in the order of the columns of [`predict_proba`](Self::predict_proba).
    pub fn labels(&self) -> &[String] {
        self.trained.labels()
    }

    /// The opened folder, with its task and its network.
    pub fn trained(&self) -> &TrainedModel {
        &self.trained
    }

    /// The content of each file that the model needs, by name, as for sending it to another process.
    pub fn to_files(&self) -> Result<BTreeMap<String, Vec<u8>>> {
        self.trained.to_files()
    }

    /// The files to fetch for [`from_files`](Self::from_files), as far as those in hand tell.
    ///
    /// `meta.json` names others, so call it again once that is there.
    pub fn file_names(in_hand: &BTreeMap<String, Vec<u8>>) -> Vec<String> {
        let mut names = Vec::from([META, CONFIG].map(String::from));
        if let Some(meta) = in_hand.get(META) {
            names.push(MODEL.into());
            names.extend(task_files_in(meta));
        }
        names
    }

    /// The predictor for what [`to_files`](Self::to_files) gave.
    pub fn from_files(
        files: &BTreeMap<String, Vec<u8>>,
        registry: &Registry,
        ops: &Ops,
    ) -> Result<Self> {
        Self::new(TrainedModel::from_files(files, registry, ops)?)
    }
}
