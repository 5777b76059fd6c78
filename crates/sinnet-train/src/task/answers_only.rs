//! A task in the browser's build, which only answers for inputs in memory.
//!
//! A trait object keeps all of its type's methods in the program. This wrapper takes the task's place
//! there, so that the linker drops training, scoring, quantizing and the readers of files.

use std::io::Write;

use sinnet::{AnyModel, Error, Result, Tensor};

use super::{Answer, Example, Input, Losses, Record, Task, TaskState, TrainingData};
use crate::scores::{Metric, Scores};

pub(super) struct AnswersOnly<T>(pub(super) T);

fn refuse<T>() -> Result<T> {
    Err(Error::invalid("this build of Sinnet only answers for inputs in memory"))
}

impl<T: Task> Task for AnswersOnly<T> {
    fn models(&self) -> Vec<AnyModel> {
        self.0.models()
    }

    fn load(&mut self, state: &TaskState) -> Result<()> {
        self.0.load(state)
    }

    fn compile(&mut self) -> Result<()> {
        self.0.compile()
    }

    fn labels(&self) -> &[String] {
        self.0.labels()
    }

    fn answer(&self, records: &[Record<'_>]) -> Result<Vec<Answer<'_>>> {
        self.0.answer(records)
    }

    fn probabilities(&self, records: &[Record<'_>]) -> Result<Tensor> {
        self.0.probabilities(records)
    }

    fn take_cut_warning(&self) -> Option<String> {
        self.0.take_cut_warning()
    }

    fn main_score(&self) -> Metric {
        self.0.main_score()
    }

    fn read(&self, _: Input<'_>) -> Result<Vec<Example>> {
        refuse()
    }

    fn initialize(&mut self, _: &TrainingData<'_>) -> Result<()> {
        refuse()
    }

    fn update(&self, _: &[&Example]) -> Result<Losses> {
        refuse()
    }

    fn evaluate(&self, _: &[&Example]) -> Result<Scores> {
        refuse()
    }

    fn predict(&self, _: Input<'_>, _: &mut dyn Write) -> Result<()> {
        refuse()
    }

    fn save(&self) -> Result<TaskState> {
        refuse()
    }
}
