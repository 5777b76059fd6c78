//! The engine's part of `sinnet.train`.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use sinnet::Error;
use sinnet::config::Config;
use sinnet_cli::Progress;
use sinnet_pipeline::training::is_pipeline_config;
use sinnet_train::{
    Input, Trainer, clear_data_path, load_config, set_tokenizer_source, with_overrides,
};

use crate::calls::{in_engine, in_python, pause};
use crate::command::registry_with;
use crate::errors::Result;
use crate::functions::Function;
use crate::ops::PyOps;

const HOW_TO_RESUME: &str = "repeat the call with resume=True, and without overwrite=True";

/// A config with its overrides applied. Each of those is a key and the JSON of its value.
#[pyclass(frozen, name = "TrainingConfig", module = "sinnet._native")]
pub(crate) struct PyTrainingConfig(Config);

#[pymethods]
impl PyTrainingConfig {
    #[staticmethod]
    fn from_file(path: PathBuf, overrides: Vec<(String, String)>) -> Result<Self> {
        Ok(Self(load_config(path, &overrides)?))
    }

    /// Errors call the text `name`.
    #[staticmethod]
    fn from_text(text: &str, name: &str, overrides: Vec<(String, String)>) -> Result<Self> {
        Ok(Self(with_overrides(Config::from_bytes(text.as_bytes(), name)?, &overrides)?))
    }

    /// A copy that takes the tokenizer's rules from the pipeline `source`.
    fn with_tokenizer(&self, source: &str) -> Result<Self> {
        let mut config = self.0.clone();
        set_tokenizer_source(&mut config, source)?;
        Ok(Self(config))
    }

    /// Whether it describes a spaCy pipeline.
    fn is_pipeline(&self) -> bool {
        is_pipeline_config(&self.0)
    }

    /// The JSON of the value at `key`, if the config has one.
    fn setting(&self, key: &str) -> Result<Option<String>> {
        if !self.0.contains(key) {
            return Ok(None);
        }
        Ok(Some(self.0.get(key)?.to_string()))
    }
}

#[pyclass(frozen, name = "Trainer", module = "sinnet._native")]
pub(crate) struct PyTrainer {
    /// Running takes it.
    trainer: Mutex<Option<Trainer>>,
    is_asked_to_stop: Arc<AtomicBool>,
}

#[pymethods]
impl PyTrainer {
    /// Reads the data and initializes the model. `train` and `dev` take the place of the config's files.
    #[new]
    fn new(
        py: Python<'_>,
        config: &PyTrainingConfig,
        functions: Vec<Function>,
        ops: &PyOps,
        train: Option<&[u8]>,
        dev: Option<&[u8]>,
    ) -> Result<Self> {
        let registry = registry_with(functions)?;
        let mut config = config.0.clone();
        // The saved config must not name a file that the model never saw.
        for (key, data) in [("paths.train", train), ("paths.dev", dev)] {
            if data.is_some() {
                clear_data_path(&mut config, key)?;
            }
        }
        let trainer = in_engine(py, || {
            let train = train.map(|bytes| Input::from_reader(bytes, "<train>"));
            let dev = dev.map(|bytes| Input::from_reader(bytes, "<dev>"));
            Trainer::from_inputs(&config, &registry, &ops.0, train, dev)
        })?;
        Ok(Self { trainer: Mutex::new(Some(trainer)), is_asked_to_stop: Arc::default() })
    }

    /// Trains into the folder `output`, and gives each line of the report to `print_line`.
    fn run(
        &self,
        py: Python<'_>,
        output: PathBuf,
        resume: bool,
        overwrite: bool,
        print_line: Option<Py<PyAny>>,
    ) -> Result<()> {
        let trainer = self.trainer.lock().unwrap_or_else(PoisonError::into_inner).take();
        let trainer = trainer.ok_or_else(|| Error::invalid("a trainer runs only once"))?;
        let is_asked_to_stop = self.is_asked_to_stop.clone();
        // Pausing runs Python's signal handlers. One may ask to stop, or raise.
        let should_stop = move || pause().is_err() || is_asked_to_stop.load(Ordering::Relaxed);
        let trainer = trainer.resume(resume).overwrite(overwrite).stop_when(should_stop);
        in_engine(py, || match print_line {
            Some(print_line) => self.run_with_report(trainer, &output, print_line),
            None => trainer.run(&output, |_event| {}).map(drop),
        })
    }

    /// Has the run save a checkpoint and end, before its next batch.
    fn stop(&self) {
        self.is_asked_to_stop.store(true, Ordering::Relaxed);
    }
}

impl PyTrainer {
    /// An exception in `print_line` stops the run, and is raised once the checkpoint is saved.
    fn run_with_report(
        &self,
        trainer: Trainer,
        output: &Path,
        print_line: Py<PyAny>,
    ) -> sinnet::Result<()> {
        let first_failure = Rc::new(OnceCell::new());
        let print = {
            let first_failure = first_failure.clone();
            let is_asked_to_stop = self.is_asked_to_stop.clone();
            move |line: &str| {
                if let Err(error) = in_python(|py| Ok(print_line.call1(py, (line,)).map(drop)?)) {
                    first_failure.get_or_init(|| error);
                    is_asked_to_stop.store(true, Ordering::Relaxed);
                }
            }
        };
        let mut progress = Progress::printing_with(print, HOW_TO_RESUME);
        let outcome = trainer.run(output, |event| progress.show(event))?;
        progress.finish(&outcome, output);
        drop(progress);
        match Rc::into_inner(first_failure).and_then(OnceCell::into_inner) {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }
}
