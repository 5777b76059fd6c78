//! `sinnet.Pipeline`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};
use sinnet::Error;
use sinnet_pipeline::{ComponentInfo, LoadOptions, Pipeline, load_with};

use super::doc::PyDoc;
use super::read_only::{cannot_set, frozen, no_attribute};
use super::stream::DocStream;
use super::{json, python_part, wrong_type};
use crate::calls::in_engine;
use crate::errors::Result;

/// The folder of the spaCy pipeline in `folder`, which is that folder itself or a package's.
#[pyfunction]
pub(crate) fn find_pipeline(folder: PathBuf) -> Option<OsString> {
    // A `PathBuf` would make Python import `pathlib`.
    sinnet_pipeline::find_pipeline(folder).map(PathBuf::into_os_string)
}

/// An argument that is one string, any iterable of strings, or `None`.
#[derive(Default)]
struct Strings(Vec<String>);

impl FromPyObject<'_, '_> for Strings {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if object.is_none() {
            return Ok(Self::default());
        }
        if object.is_instance_of::<PyString>() {
            return Ok(Self(vec![object.extract()?]));
        }
        let Ok(items) = object.try_iter() else {
            return Err(wrong_type("expected a str or a list of them", &object));
        };
        items.map(|item| item?.extract()).collect::<PyResult<_>>().map(Self)
    }
}

/// A spaCy pipeline, from `sinnet.load`. Call it on a text to get a `Doc`.
///
/// Threads may share it. It pickles as its folder's path and its options, without the weights.
#[pyclass(frozen, weakref, name = "Pipeline", module = "sinnet")]
pub(crate) struct PyPipeline {
    options: LoadOptions,
    /// It is replaced when components are turned on or off, so a call under way keeps its own.
    /// This is locked only with the GIL, so never during a `fork`.
    current: Mutex<Arc<Pipeline>>,
}

#[pymethods]
impl PyPipeline {
    #[new]
    fn new(
        py: Python<'_>,
        folder: PathBuf,
        disable: Strings,
        enable: Strings,
        exclude: Strings,
        quantize: Option<Strings>,
    ) -> Result<Self> {
        let mut options = LoadOptions::default();
        options.disable = disable.0;
        options.enable = enable.0;
        options.exclude = exclude.0;
        if let Some(Strings(texts)) = quantize {
            if texts.is_empty() {
                return Err(Error::invalid("quantize needs some typical texts").into());
            }
            options.quantize = texts;
        }
        let pipeline = in_engine(py, || load_with(&folder, &options))?;
        show_warnings(py, &pipeline)?;
        Ok(Self { options, current: Mutex::new(Arc::new(pipeline)) })
    }

    #[pyo3(signature = (text, *, disable=None))]
    fn __call__(&self, text: &Bound<'_, PyAny>, disable: Option<Strings>) -> Result<PyDoc> {
        let py = text.py();
        let text = one_text(text)?;
        let pipeline = self.without(py, disable)?;
        in_engine(py, || pipeline.process(text)).map(PyDoc)
    }

    /// The documents of `texts`, in order. They are computed on every core as they are needed.
    ///
    /// With `as_tuples`, pairs `(text, context)` give pairs `(doc, context)`. At most `batch_size`
    /// texts are read ahead. `n_process` has no effect, since threads do that work.
    #[pyo3(signature = (texts, *, as_tuples=false, batch_size=None, disable=None, n_process=1))]
    fn pipe(
        &self,
        texts: &Bound<'_, PyAny>,
        as_tuples: bool,
        batch_size: Option<isize>,
        disable: Option<Strings>,
        n_process: isize,
    ) -> Result<DocStream> {
        let _ = n_process;
        if texts.is_instance_of::<PyString>() || texts.is_instance_of::<PyBytes>() {
            let message = "pipe takes an iterable of texts. For one text, call nlp(text)";
            return Err(PyTypeError::new_err(message).into());
        }
        let batch_size = batch_size.unwrap_or(isize::MAX);
        if batch_size < 1 {
            return Err(Error::mismatch("a batch_size of 1 or more", batch_size).into());
        }
        let pipeline = self.without(texts.py(), disable)?;
        Ok(DocStream::new(pipeline, texts.try_iter()?, as_tuples, batch_size.cast_unsigned()))
    }

    /// The tokens of `text`, without running any component.
    fn make_doc(&self, text: &Bound<'_, PyAny>) -> Result<PyDoc> {
        let py = text.py();
        let text = one_text(text)?;
        let pipeline = self.pipeline();
        in_engine(py, || pipeline.tokenizer().tokenize(text)).map(PyDoc)
    }

    /// Saves the pretrained encoder that it stands on, in a folder that transformers loads.
    fn save_encoder(&self, py: Python<'_>, folder: PathBuf) -> Result<()> {
        let pipeline = self.pipeline();
        in_engine(py, || pipeline.encoder()?.save(folder))
    }

    #[getter]
    fn pipe_names(&self) -> Vec<String> {
        self.names_where(ComponentInfo::is_enabled)
    }

    #[getter]
    fn component_names(&self) -> Vec<String> {
        self.names_where(|_| true)
    }

    #[getter]
    fn disabled(&self) -> Vec<String> {
        self.names_where(|info| !info.is_enabled())
    }

    /// Whether a component with this name runs.
    fn has_pipe(&self, name: String) -> bool {
        self.pipe_names().contains(&name)
    }

    #[getter]
    fn pipe_labels<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let labels_by_name = PyDict::new(py);
        for info in self.pipeline().components() {
            // spaCy leaves these out, since their classes mean nothing to a user.
            if !matches!(info.factory(), "senter" | "trainable_lemmatizer") {
                let labels = Vec::from_iter(info.labels().iter().map(|label| label.as_str()));
                labels_by_name.set_item(info.name(), labels)?;
            }
        }
        frozen(labels_by_name)
    }

    #[getter]
    fn meta<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let meta = json::to_python(py, self.pipeline().meta())?.cast_into::<PyDict>()?;
        meta.set_item("pipeline", self.pipe_names())?;
        meta.set_item("components", self.component_names())?;
        meta.set_item("disabled", self.disabled())?;
        frozen(meta)
    }

    #[getter]
    fn lang(&self) -> &'static str {
        self.pipeline().vocab().language().code()
    }

    #[getter]
    fn path(&self) -> PathBuf {
        self.pipeline().folder().into()
    }

    /// Turns off the components in `disable`, or all but those in `enable`.
    ///
    /// They run again after a `with` block around this call, or after the result's `restore()`.
    #[pyo3(signature = (*, disable=None, enable=None))]
    fn select_pipes<'py>(
        this: &Bound<'py, Self>,
        disable: Option<Strings>,
        enable: Option<Strings>,
    ) -> Result<Bound<'py, PyAny>> {
        let py = this.py();
        let nlp = this.get();
        let mut turned_off = nlp.pipe_names();
        match (disable, enable) {
            (Some(disable), None) => {
                let remaining = nlp.without(py, Some(disable))?;
                let is_off = |name: &String| {
                    remaining.components().iter().any(|it| it.name() == name && !it.is_enabled())
                };
                turned_off.retain(is_off);
            }
            (None, Some(Strings(enable))) => {
                nlp.check_names(&enable)?;
                turned_off.retain(|name| !enable.contains(name));
            }
            _ => {
                return Err(PyValueError::new_err("give either disable or enable").into());
            }
        }
        nlp.switch(py, &turned_off, false)?;
        Ok(python_part(py, "DisabledPipes")?.call1((this, turned_off))?)
    }

    /// Makes a disabled component run.
    fn enable_pipe(&self, py: Python<'_>, name: String) -> Result<()> {
        self.switch(py, &[name], true)
    }

    /// Keeps a component from running. It stays loaded.
    fn disable_pipe(&self, py: Python<'_>, name: String) -> Result<()> {
        self.switch(py, &[name], false)
    }

    /// Enables components all at once, since a listener alone could not run.
    fn _enable_pipes(&self, py: Python<'_>, names: Vec<String>) -> Result<()> {
        self.switch(py, &names, true)
    }

    fn __reduce__(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let LoadOptions { disable, enable, exclude, quantize, .. } = &self.options;
        let quantize = if quantize.is_empty() { None } else { Some(quantize) };
        let arguments = (self.path().into_os_string(), disable, enable, exclude, quantize);
        (py.get_type::<Self>(), arguments, (self.pipe_names(),)).into_py_any(py)
    }

    /// The state is the names of the components that run.
    fn __setstate__(&self, py: Python<'_>, state: (Vec<String>,)) -> Result<()> {
        self.run_only(py, &state.0)
    }

    fn __copy__(&self) -> Self {
        Self { options: self.options.clone(), current: Mutex::new(self.pipeline()) }
    }

    fn __deepcopy__(&self, _memo: &Bound<'_, PyAny>) -> Self {
        self.__copy__()
    }

    fn __repr__(&self) -> String {
        let pipeline = self.pipeline();
        let name = pipeline.meta()["name"].as_str().unwrap_or("pipeline");
        format!("<Pipeline '{}_{name}': {}>", self.lang(), self.pipe_names().join(", "))
    }

    fn __getattr__(&self, name: &str) -> PyResult<()> {
        Err(no_attribute("Pipeline", name))
    }

    fn __setattr__(&self, name: &str, _value: &Bound<'_, PyAny>) -> PyResult<()> {
        Err(cannot_set("Pipeline", name))
    }
}

impl PyPipeline {
    fn slot(&self) -> MutexGuard<'_, Arc<Pipeline>> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn pipeline(&self) -> Arc<Pipeline> {
        self.slot().clone()
    }

    /// The pipeline for one call.
    fn without(&self, py: Python<'_>, disable: Option<Strings>) -> Result<Arc<Pipeline>> {
        let pipeline = self.pipeline();
        let Some(Strings(disable)) = disable else { return Ok(pipeline) };
        let enable: [&str; 0] = [];
        let selected = in_engine(py, || pipeline.select(&disable, &enable))?;
        show_warnings(py, &selected)?;
        Ok(Arc::new(selected))
    }

    fn names_where(&self, is_wanted: impl Fn(&ComponentInfo) -> bool) -> Vec<String> {
        let pipeline = self.pipeline();
        let wanted = pipeline.components().iter().filter(|info| is_wanted(info));
        wanted.map(|info| info.name().to_owned()).collect()
    }

    fn check_names(&self, names: &[String]) -> Result<()> {
        let known = self.component_names();
        match names.iter().find(|name| !known.contains(name)) {
            Some(name) => Err(Error::unknown("component", name, &known).into()),
            None => Ok(()),
        }
    }

    /// Turns these components on or off, and leaves the others as they are.
    fn switch(&self, py: Python<'_>, names: &[String], is_on: bool) -> Result<()> {
        self.check_names(names)?;
        let is_named = |info: &ComponentInfo| names.iter().any(|name| name == info.name());
        let running =
            self.names_where(|info| if is_named(info) { is_on } else { info.is_enabled() });
        self.run_only(py, &running)
    }

    fn run_only(&self, py: Python<'_>, running: &[String]) -> Result<()> {
        let mut others = self.component_names();
        others.retain(|name| !running.contains(name));
        let pipeline = self.pipeline();
        let selected = in_engine(py, || pipeline.select(&others, running))?;
        show_warnings(py, &selected)?;
        *self.slot() = Arc::new(selected);
        Ok(())
    }
}

fn show_warnings(py: Python<'_>, pipeline: &Pipeline) -> PyResult<()> {
    for warning in pipeline.warnings() {
        py.import("warnings")?.call_method1("warn", (warning,))?;
    }
    Ok(())
}

fn one_text<'a>(text: &'a Bound<'_, PyAny>) -> PyResult<&'a str> {
    match text.cast::<PyString>() {
        Ok(text) => text.to_str(),
        Err(_) => Err(wrong_type("a pipeline takes one str (and its pipe takes many)", text)),
    }
}
