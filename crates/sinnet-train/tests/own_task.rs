//! What the trainer does for a user's task: its files, its named losses, and its mistakes.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use sinnet::config::{Config, Json, Registry, Signature, parse_value};
use sinnet::loss::L2Distance;
use sinnet::{AnyModel, DType, Error, Model, Ops, Result, Tensor};
use sinnet_train::{
    Example, Input, Losses, Metric, Outcome, Scores, Task, TaskState, TaskType, TrainedModel,
    Trainer, TrainingData, Workers,
};

/// Its model is in `[task]`, so there is no `[model]`. The last batch has one example.
const CONFIG: &str = r#"
[paths]
train = null

[task]
name = "doubler"
file = "note.txt"
key = "mine"
score = "closeness"

[task.network]
@layers = "Linear.v1"
nO = 1
nI = 1

[training]
max_epochs = 2
batch_size = 5

[training.optimizer]
@optimizers = "SGD.v1"
learn_rate = 0.1
"#;

/// Learns to double a number. Its settings choose what it saves and what it calls its score.
struct Doubler {
    model: Model<Tensor, Tensor>,
    file: String,
    key: String,
    score: String,
    /// The content of its file, which it predicts.
    note: Vec<u8>,
}

impl Doubler {
    fn inputs_and_truths(examples: &[&Example]) -> Result<(Tensor, Tensor)> {
        let numbers = Example::contents::<f32>(examples)?;
        let inputs = Tensor::from_fn([numbers.len(), 1], |row| *numbers[row])?;
        let truths = Ops::cpu().scale(&inputs, 2.0)?;
        Ok((inputs, truths))
    }
}

impl Task for Doubler {
    fn models(&self) -> Vec<AnyModel> {
        vec![self.model.typed()]
    }

    fn read(&self, input: Input<'_>) -> Result<Vec<Example>> {
        let bytes = std::io::read_to_string(input.reader()?)?.into_bytes();
        Ok(bytes.iter().map(|&byte| Example::new(f32::from(byte - b'a') / 20.0, [byte])).collect())
    }

    fn initialize(&mut self, _data: &TrainingData<'_>) -> Result<()> {
        self.note = format!("saved as {}", self.file).into();
        self.model.initialize(None, None)
    }

    fn update(&self, batch: &[&Example]) -> Result<Losses> {
        let (inputs, truths) = Self::inputs_and_truths(batch)?;
        let (guesses, backprop) = self.model.begin_update(&inputs)?;
        let (gradient, loss) = L2Distance::new().call(&guesses, &truths)?;
        backprop.call(gradient)?;
        Ok(Losses::new().with("squares", loss).with_mean("mean", loss * batch.len() as f64))
    }

    fn main_score(&self) -> Metric {
        Metric::new("closeness")
    }

    fn evaluate(&self, examples: &[&Example]) -> Result<Scores> {
        let (inputs, truths) = Self::inputs_and_truths(examples)?;
        let distance = L2Distance::new().loss(&self.model.predict(&inputs)?, &truths)?;
        Ok(Scores::new().with("undefined", f64::NAN).with(&self.score, -distance))
    }

    fn predict(&self, _input: Input<'_>, output: &mut dyn Write) -> Result<()> {
        Ok(output.write_all(&self.note)?)
    }

    fn save(&self) -> Result<TaskState> {
        Ok(TaskState::new(&json!({ &self.key: 1 }))?.with_file(&self.file, self.note.clone()))
    }

    fn load(&mut self, state: &TaskState) -> Result<()> {
        assert_eq!(state.get::<Json>()?, json!({ &self.key: 1 }));
        self.note = state.file(&self.file)?.into();
        Ok(())
    }
}

fn registry() -> Registry {
    let signature =
        Signature::new().required("network").required("file").required("key").required("score");
    let doubler = TaskType::new("doubler", signature, |config| {
        let settings = config.settings();
        Ok(Doubler {
            model: settings.get("network")?,
            file: settings.get("file")?,
            key: settings.get("key")?,
            score: settings.get("score")?,
            note: Vec::new(),
        })
    });
    let mut registry = Registry::new();
    doubler.register(&mut registry);
    registry
}

/// A working folder with a training file of 20 examples.
struct Workspace(tempfile::TempDir);

impl Workspace {
    fn new() -> Result<Self> {
        let workspace = Self(tempfile::tempdir()?);
        fs::write(workspace.path("data"), "abcdefghijklmnopqrst")?;
        Ok(workspace)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn trainer(&self, overrides: &[(&str, &str)]) -> Result<Trainer> {
        let mut config = Config::parse(CONFIG)?;
        config.set("paths.train", self.path("data").to_str())?;
        for (key, value) in overrides {
            config.set(key, parse_value(value).unwrap_or((*value).into()))?;
        }
        Trainer::new(&config, &registry(), &Ops::cpu())
    }

    fn train(&self, overrides: &[(&str, &str)]) -> Result<Outcome> {
        self.trainer(overrides)?.run(self.path("model"), |_| {})
    }

    fn predict(&self, folder: &str) -> Result<String> {
        let model = TrainedModel::open(self.path(folder), &registry(), &Ops::cpu())?;
        let mut output = Vec::new();
        model.predict(&b""[..], "nothing", None, &mut output)?;
        String::from_utf8(output).map_err(Error::invalid)
    }
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, expected: &str) {
    let message = result.err().map(|error| error.to_string()).unwrap_or_default();
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}

#[test]
fn a_tasks_files_follow_its_run() -> Result<()> {
    let workspace = Workspace::new()?;
    for file in ["first.txt", "second.txt", "third.txt"] {
        workspace.train(&[("task.file", file)])?;
    }
    assert_eq!(workspace.predict("model")?, "saved as third.txt");
    assert_eq!(workspace.predict("model/previous")?, "saved as second.txt");
    for stale in ["first.txt", "second.txt", "previous/first.txt"] {
        assert!(!workspace.path("model").join(stale).exists(), "{stale}");
    }

    fs::remove_file(workspace.path("model/third.txt"))?;
    assert_fails(workspace.predict("model"), "third.txt: meta.json lists this file");
    Ok(())
}

#[test]
fn a_tasks_file_never_replaces_another() -> Result<()> {
    let workspace = Workspace::new()?;
    fs::create_dir(workspace.path("model"))?;
    fs::write(workspace.path("model/note.txt"), "mine")?;
    assert_fails(workspace.train(&[]), "note.txt would be overwritten");
    assert_eq!(fs::read_to_string(workspace.path("model/note.txt"))?, "mine");

    for name in ["../data", "Model.bin", ".sinnet-lock", ""] {
        assert_fails(workspace.train(&[("task.file", name)]), "the name of a task's file");
    }
    assert_fails(workspace.train(&[("task.file", "model.bin")]), "Sinnet's own");
    assert_fails(workspace.train(&[("task.key", "task")]), "Sinnet's own");
    Ok(())
}

#[test]
fn a_folder_cannot_list_a_file_outside_itself() -> Result<()> {
    let workspace = Workspace::new()?;
    workspace.train(&[])?;
    let meta = workspace.path("model/meta.json");
    fs::write(&meta, fs::read_to_string(&meta)?.replace("note.txt", "../data"))?;
    assert_fails(workspace.predict("model"), "meta.json: expected the name of a task's file");
    workspace.train(&[("task.file", "other.txt")])?;
    assert!(workspace.path("data").exists());
    Ok(())
}

#[test]
fn a_missing_main_score_is_an_error() -> Result<()> {
    let workspace = Workspace::new()?;
    assert_fails(workspace.train(&[("task.score", "other")]), "score \"closeness\" is missing");
    Ok(())
}

#[test]
fn a_run_does_not_resume_on_changed_data() -> Result<()> {
    let workspace = Workspace::new()?;
    workspace.train(&[])?;
    workspace.trainer(&[])?.resume(true).run(workspace.path("model"), |_| {})?;
    fs::write(workspace.path("data"), "abcdefghijklmnopqrsa")?;
    let resumed = workspace.trainer(&[])?.resume(true).run(workspace.path("model"), |_| {});
    assert_fails(resumed, "data has changed");
    Ok(())
}

#[test]
fn resuming_rebuilds_a_lost_task_file_or_says_that_it_cannot() -> Result<()> {
    let workspace = Workspace::new()?;
    let lose_file_and_resume = |overrides| {
        workspace.train(overrides)?;
        fs::remove_file(workspace.path("model/note.txt"))?;
        workspace.trainer(overrides)?.resume(true).run(workspace.path("model"), |_| {})
    };
    // The last epoch is the best, so the checkpoint has its weights.
    lose_file_and_resume(&[])?;
    assert_eq!(workspace.predict("model")?, "saved as note.txt");

    // Every epoch has the same score, so the first is the best.
    let resumed = lose_file_and_resume(&[("training.optimizer.learn_rate", "0.0")]);
    assert_fails(resumed, "note.txt: the model of epoch 1 is lost");
    Ok(())
}

/// One of two workers on threads.
struct Partner {
    rank: usize,
    sender: Sender<Tensor>,
    receiver: Mutex<Receiver<Tensor>>,
}

impl Workers for Partner {
    fn rank(&self) -> usize {
        self.rank
    }

    fn count(&self) -> usize {
        2
    }

    fn sum(&self, values: Tensor) -> Result<Tensor> {
        self.sender.send(values.clone()).map_err(Error::invalid)?;
        let receiver = self.receiver.lock().map_err(Error::invalid)?;
        let theirs = receiver.recv_timeout(Duration::from_secs(60)).map_err(Error::invalid)?;
        let own = values.to_f64_vec()?;
        let other = theirs.to_f64_vec()?;
        let total = |index: usize| own[index] + other[index];
        Ok(match values.dtype() {
            DType::U8 => Tensor::from_fn([own.len()], |index| total(index) as u8)?,
            DType::I64 => Tensor::from_fn([own.len()], |index| total(index) as i64)?,
            _ => Tensor::from_fn([own.len()], |index| total(index) as f32)?,
        })
    }
}

#[test]
fn two_workers_report_the_losses_of_one() -> Result<()> {
    let workspace = Workspace::new()?;
    let alone = workspace.train(&[])?.best.unwrap();

    let (to_second, from_first) = channel();
    let (to_first, from_second) = channel();
    let first = Partner { rank: 0, sender: to_second, receiver: from_second.into() };
    let second = Partner { rank: 1, sender: to_first, receiver: from_first.into() };
    let train = |partner: Partner| {
        workspace.trainer(&[])?.workers(Arc::new(partner)).run(workspace.path("shared"), |_| {})
    };
    let outcomes = std::thread::scope(|scope| {
        let other = scope.spawn(|| train(second));
        [train(first), other.join().unwrap()]
    });
    for outcome in outcomes {
        let together = outcome?.best.unwrap();
        assert!((together.loss / alone.loss - 1.0).abs() < 1e-5);
        for name in ["squares", "mean"] {
            assert!((together.losses[name] / alone.losses[name] - 1.0).abs() < 1e-5, "{name}");
        }
        assert!(together.other_scores.is_empty(), "a NaN is not recorded");
    }
    Ok(())
}
