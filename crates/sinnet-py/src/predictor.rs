//! The base class of `sinnet.Predictor`. A list of strings is answered without running any Python.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::OnceLock;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyList, PyString};
use sinnet::Error;
use sinnet_train::{Answer, Predictor, Record, TrainedModel};

use crate::calls::in_engine;
use crate::command::registry_with;
use crate::convert::arrays::Array;
use crate::errors::Result;
use crate::functions::Function;
use crate::model::PyNode;
use crate::ops::PyOps;

/// Where a trained model comes from.
#[derive(FromPyObject)]
enum Source {
    Folder(PathBuf),
    /// The content of each file, by name.
    Files(BTreeMap<String, PyBackedBytes>),
}

/// What the subclass works out once the model is open.
struct Prepared {
    /// The object that stands for each label, so that an answer makes no new one.
    labels: HashMap<String, Py<PyAny>>,
    /// A `sinnet._host.Host`, if a layer or the task is written in Python.
    host: Option<Py<PyAny>>,
}

#[pyclass(frozen, subclass, name = "Predictor", module = "sinnet._native")]
pub(crate) struct PyPredictor {
    predictor: Predictor,
    prepared: OnceLock<Prepared>,
}

#[pymethods]
impl PyPredictor {
    #[new]
    fn new(py: Python<'_>, source: Source, functions: Vec<Function>, ops: &PyOps) -> Result<Self> {
        let registry = registry_with(functions)?;
        let predictor = in_engine(py, || match &source {
            Source::Folder(folder) => {
                Predictor::new(TrainedModel::open(folder, &registry, &ops.0)?)
            }
            Source::Files(files) => {
                let files = files.iter().map(|(name, content)| (name.clone(), content.to_vec()));
                Predictor::from_files(&files.collect(), &registry, &ops.0)
            }
        })?;
        Ok(Self { predictor, prepared: OnceLock::new() })
    }

    /// A list with an answer for each input: a label, a list of labels or of tags, or a number.
    ///
    /// The inputs are strings, or the rows of a table as dicts or as a pandas frame.
    ///
    /// A tagger answers a string with pairs of a word and its tag, and a list of words with tags.
    fn predict<'py>(
        slf: &Bound<'py, Self>,
        inputs: &Bound<'py, PyAny>,
    ) -> Result<Bound<'py, PyList>> {
        let py = slf.py();
        let this = slf.get();
        let inputs = Inputs::of(slf, inputs)?;
        let words = inputs.words()?;
        let records = inputs.records(&words)?;
        let answers = this.run(py, || this.predictor.predict(records))?;
        this.warn_if_cut(py)?;
        let mut objects = Vec::with_capacity(answers.len());
        for answer in answers {
            objects.push(this.answer_object(py, answer)?);
        }
        Ok(PyList::new(py, objects)?)
    }

    /// A float32 array with a row for each input, and a column for each of `labels`.
    ///
    /// A tagger gives a row for each word of all its inputs, which should be lists of words.
    fn predict_proba(slf: &Bound<'_, Self>, inputs: &Bound<'_, PyAny>) -> Result<Array> {
        let this = slf.get();
        let inputs = Inputs::of(slf, inputs)?;
        let words = inputs.words()?;
        let records = inputs.records(&words)?;
        let probabilities = this.run(slf.py(), || this.predictor.predict_proba(records))?;
        this.warn_if_cut(slf.py())?;
        Ok(Array(probabilities))
    }

    /// Saves the pretrained encoder that it stands on, in a folder that transformers loads.
    fn save_encoder(&self, py: Python<'_>, folder: PathBuf) -> Result<()> {
        self.run(py, || self.predictor.trained().encoder()?.save(folder))
    }

    /// The name of the task, such as "text_classifier".
    #[getter]
    fn task(&self) -> &str {
        self.predictor.trained().task_name()
    }

    /// Takes the object for each of the labels. Only the first call counts.
    fn _prepare(&self, labels: Vec<Py<PyAny>>, host: Option<Py<PyAny>>) {
        let labels = self.predictor.labels().iter().cloned().zip(labels).collect();
        let _ = self.prepared.set(Prepared { labels, host });
    }

    fn _label_names(&self) -> &[String] {
        self.predictor.labels()
    }

    fn _meta_json(&self, py: Python<'_>) -> Result<String> {
        self.run(py, || self.predictor.trained().meta_json())
    }

    fn _root(&self) -> PyNode {
        PyNode(self.predictor.trained().model().clone().into())
    }

    fn _files(&self, py: Python<'_>) -> Result<BTreeMap<String, Vec<u8>>> {
        self.run(py, || self.predictor.to_files())
    }
}

impl PyPredictor {
    /// Runs `work` in the engine, inside the host if there is one.
    fn run<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce() -> sinnet::Result<R> + Send,
    ) -> Result<R> {
        let Some(Prepared { host: Some(host), .. }) = self.prepared.get() else {
            return in_engine(py, work);
        };
        let token = host.call_method0(py, "enter")?;
        let result = in_engine(py, work);
        host.call_method1(py, "leave", (token,))?;
        result
    }

    fn warn_if_cut(&self, py: Python<'_>) -> PyResult<()> {
        let Some(message) = self.predictor.trained().task().take_cut_warning() else {
            return Ok(());
        };
        let category = py.import("sinnet")?.getattr("TruncationWarning")?;
        py.import("warnings")?.call_method1("warn", (message, category))?;
        Ok(())
    }

    fn answer_object(&self, py: Python<'_>, answer: Answer<'_>) -> Result<Py<PyAny>> {
        Ok(match answer {
            Answer::Label(label) => self.label_object(py, label),
            Answer::Labels(labels) | Answer::Tags(labels) => {
                let objects = labels.into_iter().map(|label| self.label_object(py, label));
                PyList::new(py, objects)?.into_any().unbind()
            }
            Answer::TaggedWords(words) => {
                let pairs = words.into_iter().map(|(word, tag)| (word, self.label_object(py, tag)));
                PyList::new(py, pairs)?.into_any().unbind()
            }
            Answer::Number(number) => number.into_py_any(py)?,
            Answer::Text(line) => line.into_py_any(py)?,
            other => return Err(Error::invalid(format!("Python has no form of {other:?}")).into()),
        })
    }

    fn label_object(&self, py: Python<'_>, label: &str) -> Py<PyAny> {
        match self.prepared.get().and_then(|prepared| prepared.labels.get(label)) {
            Some(object) => object.clone_ref(py),
            None => PyString::new(py, label).into_any().unbind(),
        }
    }
}

/// The inputs of one call, as `sinnet._records.Lines` has them.
///
/// It holds each string itself, since another thread may change the list while the engine runs.
#[derive(FromPyObject)]
struct Inputs<'py> {
    strings: Vec<Bound<'py, PyString>>,
    are_rows: bool,
    /// A tagger's lists of words. If there are any, there are no `strings`.
    sentences: Vec<Vec<Bound<'py, PyString>>>,
}

impl<'py> Inputs<'py> {
    fn of(predictor: &Bound<'py, PyPredictor>, inputs: &Bound<'py, PyAny>) -> PyResult<Self> {
        match Self::of_texts(inputs) {
            Some(texts) => Ok(texts),
            None => predictor.call_method1("_convert", (inputs,))?.extract(),
        }
    }

    /// `None` unless `inputs` is a list of strings.
    fn of_texts(inputs: &Bound<'py, PyAny>) -> Option<Self> {
        let list = inputs.cast_exact::<PyList>().ok()?;
        let mut strings = Vec::with_capacity(list.len());
        for item in list {
            strings.push(item.cast_into::<PyString>().ok()?);
        }
        Some(Self { strings, are_rows: false, sentences: Vec::new() })
    }

    /// The words of each of the `sentences`.
    fn words(&self) -> Result<Vec<Vec<&str>>> {
        let mut words = Vec::with_capacity(self.sentences.len());
        for (index, sentence) in self.sentences.iter().enumerate() {
            let texts = sentence.iter().map(|word| text_of(word, index));
            words.push(texts.collect::<sinnet::Result<_>>()?);
        }
        Ok(words)
    }

    /// They borrow each string's own UTF-8. `words` is what [`words`](Self::words) gave.
    fn records<'a>(&'a self, words: &'a [Vec<&'a str>]) -> Result<Vec<Record<'a>>> {
        let mut records: Vec<Record<'a>> = words.iter().map(|words| Record::Words(words)).collect();
        for (index, string) in self.strings.iter().enumerate() {
            let text = text_of(string, index)?;
            records.push(if self.are_rows { Record::Json(text) } else { Record::Text(text) });
        }
        Ok(records)
    }
}

/// The UTF-8 of a string in the input at `index`. A lone surrogate has none.
fn text_of<'a>(string: &'a Bound<'_, PyString>, index: usize) -> sinnet::Result<&'a str> {
    string.to_str().map_err(|error| Record::locate(index, Error::invalid(error)))
}
