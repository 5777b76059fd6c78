//! A task that is written in Python, as the trainer's [`Task`].
//!
//! Each method calls its namesake in `sinnet._task_adapter.TaskAdapter`, which calls the user's task
//! and checks what that returns.

use std::io::Write;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict, PyList, PyTuple};
use sinnet::config::{Argument, Json, Registry};
use sinnet::{AnyModel, Error, Value};
use sinnet_train::{
    Example, Input, Losses, Metric, Sample, Scores, Task, TaskConfig, TaskState, TaskType,
    TrainingData,
};

use crate::calls::in_python;
use crate::convert::values::Typed;
use crate::errors::Result;
use crate::functions::{Function, keep_layer};
use crate::lent_function::lend;

/// The parameter of a task's function that gets the config's section of the same name.
const MODEL: &str = "model";

/// Adds a function of `registry.tasks`. Its parameters, apart from `model`, are the keys of `[task]`.
pub(crate) fn register(registry: &mut Registry, mut function: Function) -> sinnet::Result<()> {
    let model_parameter = function.remove_parameter(MODEL);
    let name = function.name.clone();
    let signature = function.signature()?;
    let build = move |config: &TaskConfig<'_>| {
        let mut arguments = function.read_arguments(config.settings())?;
        if let Some(parameter) = &model_parameter
            && (parameter.is_required() || config.config().contains(MODEL))
        {
            arguments.push((MODEL.into(), config.resolve::<Argument>(MODEL)?));
        }
        let adapter = function.call_with(&arguments)?;
        in_python(|py| PythonTask::new(adapter.bind(py)))
    };
    TaskType::new(&name, signature, build).register(registry);
    Ok(())
}

/// A `sinnet.tasks.Metric`.
#[derive(FromPyObject)]
struct MetricFields {
    name: String,
    is_fraction: bool,
}

/// A `sinnet.tasks.Example`, with its fingerprint as bytes.
#[derive(FromPyObject)]
struct ExampleFields {
    content: Py<PyAny>,
    fingerprint: PyBackedBytes,
    size: usize,
}

/// A `sinnet._task_adapter.NamedLoss`.
#[derive(FromPyObject)]
struct NamedLoss {
    name: String,
    value: f64,
    is_mean: bool,
}

/// A `sinnet._task_adapter.SavedState`.
#[derive(FromPyObject)]
struct SavedState {
    fields_json: String,
    files: Vec<(String, PyBackedBytes)>,
}

/// A `sinnet.tasks.Sample`.
#[derive(FromPyObject)]
struct SampleFields {
    input: Typed<Value>,
    output: Option<Typed<Value>>,
}

struct PythonTask {
    adapter: Py<PyAny>,
    // The trait gives these four no way to fail, so they are read ahead of time.
    models: Vec<AnyModel>,
    main_score: Metric,
    divergence_symptom: String,
    labels: Vec<String>,
}

impl PythonTask {
    fn new(adapter: &Bound<'_, PyAny>) -> Result<Self> {
        let mut models = Vec::new();
        for model in adapter.call_method0("models")?.try_iter()? {
            models.push(keep_layer(&model?)?);
        }
        let MetricFields { name, is_fraction } = adapter.call_method0("main_score")?.extract()?;
        Ok(Self {
            adapter: adapter.clone().unbind(),
            models,
            main_score: if is_fraction { Metric::fraction(&name) } else { Metric::new(&name) },
            divergence_symptom: adapter.call_method0("divergence_symptom")?.extract()?,
            labels: Vec::new(),
        })
    }

    /// A seed for Python's generators. It follows the config's seed and the step, because the trainer
    /// seeds the models before it calls `initialize` or `update`.
    fn next_seed(&self) -> u64 {
        self.models.first().map_or(0, |model| model.random().next_u64())
    }

    /// Calls the adapter's `read` or `read_training`.
    fn read_with(&self, method: &str, input: Input<'_>) -> sinnet::Result<Vec<Example>> {
        in_python(|py| {
            let examples: Vec<ExampleFields> = self.with_input(py, input, |input| {
                Ok(self.adapter.bind(py).call_method1(method, (input,))?.extract()?)
            })?;
            let examples = examples.into_iter().map(|example| {
                Example::new(example.content, &*example.fingerprint).with_size(example.size)
            });
            Ok(examples.collect())
        })
    }

    /// Runs `body` with `input` as a `sinnet.tasks.Input`, which can be read until `body` returns.
    fn with_input<'py, R>(
        &self,
        py: Python<'py>,
        input: Input<'_>,
        body: impl FnOnce(Bound<'py, PyAny>) -> Result<R>,
    ) -> Result<R> {
        let name = input.name().to_owned();
        let path = input.path();
        // It is opened when the first line is wanted, since a task may read its path in another way.
        let mut unopened = Some(input);
        let mut opened = None;
        let next_line = |arguments: &Bound<'_, PyTuple>| {
            if let Some(input) = unopened.take() {
                opened = Some(input.lines()?);
            }
            let line = match &mut opened {
                Some(lines) => lines.next_line()?,
                None => None,
            };
            Ok(line.map(|line| line.text).into_py_any(arguments.py())?)
        };
        let expired = "the input was read after the call that it was given to had ended";
        lend(py, next_line, expired, |next_line| {
            body(self.adapter.bind(py).call_method1("make_input", (next_line, name, path))?)
        })
    }

    /// Asks for the labels, which `initialize` and `load` may have changed.
    fn refresh_labels(&mut self) -> sinnet::Result<()> {
        self.labels =
            in_python(|py| Ok(self.adapter.bind(py).call_method0("labels")?.extract()?))?;
        Ok(())
    }
}

/// The Python objects that `examples` hold.
fn contents<'py>(py: Python<'py>, examples: &[&Example]) -> Result<Bound<'py, PyList>> {
    Ok(PyList::new(py, Example::contents::<Py<PyAny>>(examples)?)?)
}

impl Task for PythonTask {
    fn models(&self) -> Vec<AnyModel> {
        self.models.clone()
    }

    fn read(&self, input: Input<'_>) -> sinnet::Result<Vec<Example>> {
        self.read_with("read", input)
    }

    fn read_training(&mut self, input: Input<'_>) -> sinnet::Result<Vec<Example>> {
        self.read_with("read_training", input)
    }

    fn initialize(&mut self, data: &TrainingData<'_>) -> sinnet::Result<()> {
        let seed = self.next_seed();
        in_python(|py| {
            let train = contents(py, data.train)?;
            let dev = contents(py, data.dev)?;
            let arguments = (train, dev, data.train_path, data.dev_path, seed);
            self.adapter.call_method1(py, "initialize", arguments)?;
            Ok(())
        })?;
        self.refresh_labels()
    }

    fn update(&self, batch: &[&Example]) -> sinnet::Result<Losses> {
        let seed = self.next_seed();
        let named: Vec<NamedLoss> = in_python(|py| {
            let arguments = (contents(py, batch)?, seed);
            Ok(self.adapter.bind(py).call_method1("update", arguments)?.extract()?)
        })?;
        let mut losses = Losses::new();
        for NamedLoss { name, value, is_mean } in named {
            losses =
                if is_mean { losses.with_mean(&name, value) } else { losses.with(&name, value) };
        }
        Ok(losses)
    }

    fn main_score(&self) -> Metric {
        self.main_score.clone()
    }

    fn evaluate(&self, examples: &[&Example]) -> sinnet::Result<Scores> {
        let named: Vec<(String, f64)> = in_python(|py| {
            let examples = contents(py, examples)?;
            Ok(self.adapter.bind(py).call_method1("evaluate", (examples,))?.extract()?)
        })?;
        let mut scores = Scores::new();
        for (name, value) in named {
            scores = scores.with(&name, value);
        }
        Ok(scores)
    }

    fn predict(&self, input: Input<'_>, output: &mut dyn Write) -> sinnet::Result<()> {
        in_python(|py| {
            self.with_input(py, input, |input| {
                for line in self.adapter.bind(py).call_method1("predict", (input,))?.try_iter()? {
                    write_line(output, &line?.extract::<String>()?)?;
                }
                Ok(())
            })
        })
    }

    fn save(&self) -> sinnet::Result<TaskState> {
        let saved: SavedState =
            in_python(|py| Ok(self.adapter.bind(py).call_method0("save")?.extract()?))?;
        let fields: Json = saved.fields_json.parse().map_err(Error::invalid)?;
        let mut state = TaskState::new(&fields)?;
        for (name, content) in saved.files {
            state = state.with_file(&name, &*content);
        }
        Ok(state)
    }

    fn load(&mut self, state: &TaskState) -> sinnet::Result<()> {
        let fields_json = state.get::<Json>()?.to_string();
        in_python(|py| {
            let files = PyDict::new(py);
            for name in state.file_names() {
                files.set_item(name, PyBytes::new(py, state.file(name)?))?;
            }
            self.adapter.call_method1(py, "load", (fields_json, files))?;
            Ok(())
        })?;
        self.refresh_labels()
    }

    fn labels(&self) -> &[String] {
        &self.labels
    }

    fn sample(&self) -> sinnet::Result<Option<Sample>> {
        let sample: Option<SampleFields> =
            in_python(|py| Ok(self.adapter.bind(py).call_method0("sample")?.extract()?))?;
        let Some(SampleFields { input: Typed(input), output }) = sample else { return Ok(None) };
        Ok(Some(Sample { input, output: output.map(|Typed(output)| output) }))
    }

    fn has_diverged(&self, train: &[&Example]) -> sinnet::Result<bool> {
        in_python(|py| {
            let train = contents(py, train)?;
            Ok(self.adapter.bind(py).call_method1("has_diverged", (train,))?.extract()?)
        })
    }

    fn divergence_symptom(&self) -> &str {
        &self.divergence_symptom
    }
}

/// Flushes too, since a program at the other end of a pipe may wait for this answer before it sends more.
fn write_line(output: &mut dyn Write, line: &str) -> sinnet::Result<()> {
    let written = writeln!(output, "{line}").and_then(|()| output.flush());
    written.map_err(|error| Error::from(error).at("cannot write the output"))
}
