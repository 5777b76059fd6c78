//! Which examples each step of an epoch takes.

use sinnet::Result;
use sinnet::schedules::{Schedule, minibatch};

use super::batchers::BatchStream;
use super::pipeline_settings::Steps;
use super::random::{Purpose, stream};
use super::session::Session;
use super::settings::Batching;
use crate::task::Example;

impl Session {
    /// All batches of an epoch, as indices of training examples. `batches_done` of them have been
    /// trained on already.
    pub(super) fn batches(&mut self, epoch: usize, batches_done: usize) -> Result<Vec<Vec<usize>>> {
        let first_step = self.steps_taken().saturating_sub(batches_done as u64);
        let steps = match &self.settings.batching {
            Batching::Epochs(sizes) => {
                let batches = self.one_pass(epoch, first_step, sizes.clone());
                return batches.map_err(|error| self.config.locate("training.batch_size", error));
            }
            Batching::Steps(steps) => steps,
        };

        let next_evaluation = (first_step + 1).next_multiple_of(steps.between_evaluations);
        let end = next_evaluation.min(self.settings.stopping.limit);
        // A refit has more examples.
        let mut stream = match self.stream.take() {
            Some(stream) if stream.example_count() == self.learnt().len() => stream,
            _ => self.new_stream(steps),
        };
        let batches = stream.batches(first_step..end);
        self.stream = Some(stream);
        batches.map_err(|error| self.config.locate("training.batcher", error))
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
        if steps.max_passes > 0 {
            stopping.limit = stream.steps_in(steps.max_passes, stopping.limit)?;
        }
        let discarded = stream.discarded_at_first()?;
        if discarded > 0 {
            self.own_notes.push(format!(
                "discard_oversize leaves out {discarded} examples of the first pass, which are larger than a batch."
            ));
        }
        Ok(())
    }
}
