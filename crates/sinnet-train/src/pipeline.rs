//! spaCy's pipelines as a [`Task`]. `sinnet-pipeline` knows their data, losses and files.

use std::io::{Read, Write};
use std::sync::{Mutex, PoisonError};

use sinnet::config::Json;
use sinnet::{AnyModel, Backprop, Error, Model, Result, Value};
use sinnet_pipeline::text::formats::annotations;
use sinnet_pipeline::training::{self, Split, TrainablePipeline};

use crate::scores::{Metric, Scores};
use crate::task::{BuiltTask, Example, Input, Losses, Task, TaskState, TrainingData};

/// The task's name in `meta.json`.
pub(crate) const NAME: &str = "spacy.pipeline";

/// At a rate that suits a new network, an old one forgets faster than rehearsal reminds it.
const REHEARSAL_RATE_FACTOR: f64 = 0.4;

struct PipelineTask {
    pipeline: TrainablePipeline,
    /// Its children are the networks, which are built once the labels are known.
    root: AnyModel,
    /// The number of parts in which a batch is run, to save memory.
    batch_parts: usize,
    /// What the readers have said of the files.
    file_notes: Mutex<Vec<String>>,
    /// All scores of the last evaluation, with the tables by label that [`Scores`] has no place for.
    last_scores: Mutex<Json>,
}

pub(crate) fn built_task(pipeline: TrainablePipeline, batch_parts: usize) -> BuiltTask {
    let root = Model::new("pipeline", |_, _: Value, _| -> Result<(Value, Backprop<_, _>)> {
        Err(Error::invalid("a pipeline's networks cannot run as one"))
    });
    let task = PipelineTask {
        pipeline,
        root: root.clone(),
        batch_parts,
        file_notes: Mutex::default(),
        last_scores: Mutex::default(),
    };
    BuiltTask { name: NAME.into(), task: Box::new(task), model: root }
}

impl PipelineTask {
    fn read_split(&self, input: Input<'_>, split: Split) -> Result<Vec<Example>> {
        let mut options = self.pipeline.read_options();
        (options.encoding, options.encoding_option) = input.encoding();
        let tokenizer = self.pipeline.tokenizer();
        let file = match input.path() {
            Some(path) => annotations::read(path, tokenizer, &options)?,
            None => {
                let name = input.name().to_owned();
                let mut bytes = Vec::new();
                input.reader()?.read_to_end(&mut bytes)?;
                annotations::from_bytes(&bytes, &name, tokenizer, &options)?
            }
        };
        let (examples, notes) = self.pipeline.examples(file, split)?;
        self.file_notes.lock().unwrap_or_else(PoisonError::into_inner).extend(notes);

        let wrap = |example: training::Example| {
            let fingerprint = example.gold().to_bytes()?;
            let size = example.token_count();
            Ok(Example::new(example, fingerprint).with_size(size))
        };
        examples.into_iter().map(wrap).collect()
    }
}

impl Task for PipelineTask {
    fn models(&self) -> Vec<AnyModel> {
        vec![self.root.clone()]
    }

    fn read_training(&mut self, input: Input<'_>) -> Result<Vec<Example>> {
        self.read_split(input, Split::Train)
    }

    fn read(&self, input: Input<'_>) -> Result<Vec<Example>> {
        self.read_split(input, Split::Dev)
    }

    fn initialize(&mut self, data: &TrainingData<'_>) -> Result<()> {
        let train = Example::contents(data.train)?;
        self.pipeline.initialize(&train, self.root.random().next_u64())?;
        self.root.set_children(self.pipeline.models()?.into_iter().map(Into::into).collect())?;
        self.pipeline.check_dev(&train, &Example::contents(data.dev)?)
    }

    fn choose_held_out(&self, examples: &[&Example], count: usize) -> Result<Vec<bool>> {
        Ok(training::choose_held_out(&Example::contents(examples)?, count))
    }

    fn update(&self, batch: &[&Example]) -> Result<Losses> {
        let token_count: usize = batch.iter().map(|example| example.size()).sum();
        let mut losses = Losses::new().over(token_count);
        for part in batch.chunks(batch.len().div_ceil(self.batch_parts)) {
            for (name, loss) in self.pipeline.update(&Example::contents(part)?)? {
                losses = losses.with_mean(name, loss / token_count as f64);
            }
        }
        Ok(losses)
    }

    fn sums_gradients(&self) -> bool {
        true
    }

    fn learn_rate_factor(&self) -> f64 {
        if self.pipeline.rehearses() { REHEARSAL_RATE_FACTOR } else { 1.0 }
    }

    fn main_score(&self) -> Metric {
        match &self.pipeline.weighted_scores()[..] {
            [only] => Metric::fraction("score").with_title(only),
            _ => Metric::fraction("score"),
        }
    }

    fn shown_scores(&self) -> Vec<Metric> {
        let mut names = self.pipeline.weighted_scores();
        if let [only] = &names[..] {
            // That is the main score, so an F-score's two halves are shown instead.
            let halves =
                only.strip_suffix("_f").map(|stem| [format!("{stem}_p"), format!("{stem}_r")]);
            names = halves.into_iter().flatten().collect();
        }
        names.iter().map(|name| Metric::fraction(name)).collect()
    }

    fn evaluate(&self, examples: &[&Example]) -> Result<Scores> {
        let (weighted, all) = self.pipeline.evaluate(&Example::contents(examples)?)?;
        let mut scores = Scores::new().with("score", weighted);
        for (name, score) in all.as_object().into_iter().flatten() {
            if let Some(score) = score.as_f64() {
                scores = scores.with(name, score);
            }
        }
        *self.last_scores.lock().unwrap_or_else(PoisonError::into_inner) = all;
        Ok(scores)
    }

    fn predict(&self, _: Input<'_>, _: &mut dyn Write) -> Result<()> {
        Err(Error::invalid("a pipeline predicts once it is loaded from its folder"))
    }

    fn save(&self) -> Result<TaskState> {
        let mut state = TaskState::new(&self.pipeline.meta())?;
        state.files = self.pipeline.files()?;
        let scores = self.last_scores.lock().unwrap_or_else(PoisonError::into_inner).clone();
        state.fields.insert("performance".into(), scores);
        Ok(state)
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = self.file_notes.lock().unwrap_or_else(PoisonError::into_inner).clone();
        notes.extend_from_slice(self.pipeline.notes());
        if self.pipeline.rehearses() {
            notes.push(format!(
                "So that it keeps its old labels, it also learns from made-up variants of the examples, at {REHEARSAL_RATE_FACTOR} times the learning rate. training.fill_in = false turns that off."
            ));
        }
        notes
    }
}
