//! Which examples each step of an epoch takes.

use std::ops::Range;

use sinnet::schedules::{Schedule, minibatch};
use sinnet::{Error, Result};

use super::batchers::BatchStream;
use super::pipeline_settings::Steps;
use super::progress::Progress;
use super::random::{Purpose, stream};
use super::session::Session;
use super::settings::Batching;
use crate::task::Example;

/// The steps of `max_epochs` are counted before training, which must not take for ever. So one of
/// the two limits must be within these.
const MAX_COUNTED_PASSES: u64 = 100_000;
const MAX_COUNTED_STEPS: u64 = 10_000_000;

/// The batches of one epoch, as indices of training examples.
pub(super) enum Batches {
    Listed(Vec<Vec<usize>>),
    /// These steps of the run's stream. They may be too many to list.
    Streamed(Range<u64>),
}

impl Batches {
    pub(super) fn count(&self) -> usize {
        match self {
            Self::Listed(batches) => batches.len(),
            Self::Streamed(steps) => steps.end.saturating_sub(steps.start) as usize,
        }
    }
}

impl Session {
    /// All batches of the unfinished epoch, with those that are done.
    pub(super) fn batches(&self, progress: &Progress) -> Result<Batches> {
        let first_step = self.steps_taken().saturating_sub(progress.batches as u64);
        let steps = match &self.settings.batching {
            Batching::Epochs(sizes) => {
                let batches = self.one_pass(progress.epoch(), first_step, sizes.clone());
                let in_size = |error| self.config.locate("training.batch_size", error);
                return Ok(Batches::Listed(batches.map_err(in_size)?));
            }
            Batching::Steps(steps) => steps,
        };

        // A refit stops where the run before it did, even if the limits have changed since.
        if let Some(earlier) = progress.epochs.get(progress.epoch() - 1) {
            return Ok(Batches::Streamed(first_step..earlier.position()));
        }
        let next_evaluation = (first_step + 1).next_multiple_of(steps.between_evaluations);
        Ok(Batches::Streamed(first_step..next_evaluation.min(self.settings.stopping.limit)))
    }

    /// The one of these batches at `position`.
    pub(super) fn batch(&mut self, batches: &Batches, position: usize) -> Result<Vec<usize>> {
        let step = match batches {
            Batches::Listed(batches) => return Ok(batches[position].clone()),
            Batches::Streamed(steps) => steps.start + position as u64,
        };
        let Batching::Steps(steps) = &self.settings.batching else {
            unreachable!("only a run by steps has a stream");
        };
        // A refit has more examples.
        let mut stream = match self.stream.take() {
            Some(stream) if stream.example_count() == self.learnt().len() => stream,
            _ => self.new_stream(steps),
        };
        let batch = stream.batches(step..step + 1).map(|batches| batches.concat());
        self.stream = Some(stream);
        batch.map_err(|error| self.config.locate("training.batcher", error))
    }

    fn one_pass(
        &self,
        epoch: usize,
        first_step: u64,
        run_sizes: Schedule,
    ) -> Result<Vec<Vec<usize>>> {
        let mut order: Vec<usize> = (0..self.learnt().len()).collect();
        stream(self.settings.seed, Purpose::Order, epoch as u64).shuffle(&mut order);

        // The schedule of sizes counts steps from the start of the run, and `minibatch` from 0.
        let (_, scores) = self.settings.optimizer.progress();
        let scores = scores.to_vec();
        let epoch_sizes = Schedule::new(move |step, _| run_sizes.at(first_step + step, &scores));
        Ok(minibatch(&order, epoch_sizes)?.into_iter().map(<[usize]>::to_vec).collect())
    }

    fn new_stream(&self, steps: &Steps) -> BatchStream {
        let lengths = self.learnt().iter().map(Example::size).collect();
        let seed = if steps.shuffles { Some(self.settings.seed) } else { None };
        BatchStream::new(steps.batcher.clone(), lengths, seed)
    }

    /// For a run by steps: turns its limit on passes into one on steps.
    pub(super) fn plan_steps(&mut self) -> Result<()> {
        let Batching::Steps(steps) = &self.settings.batching else { return Ok(()) };
        let stream = self.new_stream(steps);
        let stopping = &mut self.settings.stopping;
        if steps.max_passes > MAX_COUNTED_PASSES && stopping.limit > MAX_COUNTED_STEPS {
            let expected = format!("at most {MAX_COUNTED_PASSES}, or 0 for no limit");
            let error = Error::mismatch(expected, steps.max_passes);
            return Err(self.config.locate("training.max_epochs", error));
        }
        let in_batcher = |error| self.config.locate("training.batcher", error);
        if steps.max_passes > 0 {
            stopping.limit =
                stream.steps_in(steps.max_passes, stopping.limit).map_err(in_batcher)?;
        }
        let discarded = stream.discarded_at_first().map_err(in_batcher)?;
        if discarded > 0 {
            self.own_notes.push(format!(
                "discard_oversize leaves out {discarded} examples of the first pass, which are larger than a batch."
            ));
        }
        Ok(())
    }
}
