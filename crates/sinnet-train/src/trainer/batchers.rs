//! spaCy's batchers, and the endless stream of batches that a run by steps takes.

use std::collections::VecDeque;
use std::num::NonZero;

use sinnet::config::{Argument, Arguments, FromArgument, Json, Registry, Signature};
use sinnet::schedules::Schedule;
use sinnet::{Error, Result};

use super::random::{Purpose, stream};

/// Positions among the training examples.
type Batch = Vec<usize>;

/// How one pass over the examples is cut into batches.
#[derive(Clone)]
pub(super) struct Batcher {
    /// What a size means depends on `rule`.
    sizes: Schedule,
    rule: Rule,
    /// Whether to leave out what is too large for a batch, instead of giving it one of its own.
    discards_oversize: bool,
}

#[derive(Clone, Copy)]
enum Rule {
    /// A batch has so many examples.
    Examples,
    /// A batch has so many words. The last one of a pass may have a share `tolerance` more.
    Words { tolerance: f64 },
    /// So many examples are sorted by length at a time. A batch of them, padded to its longest, has so many words.
    Padded { buffer: usize },
}

impl FromArgument for Batcher {
    fn from_argument(argument: &Argument) -> Result<Self> {
        argument.object("a batcher")
    }
}

pub(super) fn register(registry: &mut Registry) {
    let signature = Signature::new().required("size").optional("get_length", ());
    registry.register("batchers", "spacy.batch_by_sequence.v1", signature.clone(), |args| {
        batcher(args, Rule::Examples, false)
    });
    let signature = signature.required("discard_oversize");
    registry.register(
        "batchers",
        "spacy.batch_by_words.v1",
        signature.clone().required("tolerance"),
        |args| {
            let tolerance = args.get_with("tolerance", |tolerance: f64| match tolerance {
                0.0.. => Ok(tolerance),
                _ => Err(Error::mismatch("0 or more", tolerance)),
            })?;
            batcher(args, Rule::Words { tolerance }, args.get("discard_oversize")?)
        },
    );
    registry.register(
        "batchers",
        "spacy.batch_by_padded.v1",
        signature.required("buffer"),
        |args| {
            let buffer = args.get::<NonZero<usize>>("buffer")?.get();
            batcher(args, Rule::Padded { buffer }, args.get("discard_oversize")?)
        },
    );
}

fn batcher(args: &Arguments<'_>, rule: Rule, discards_oversize: bool) -> Result<Batcher> {
    args.get_with("get_length", |function: Json| match function {
        Json::Null => Ok(()),
        _ => Err(Error::invalid("Sinnet measures an example only by its tokens")),
    })?;
    let sizes = args.get_with("size", |sizes: Schedule| sizes.batch_size(0, &[]).map(|_| sizes))?;
    Ok(Batcher { sizes, rule, discards_oversize })
}

/// The batches of pass after pass. They depend on the seed alone, so a resumed run finds them again.
pub(super) struct BatchStream {
    batcher: Batcher,
    /// The number of words in each example.
    lengths: Vec<usize>,
    /// The seed of each pass's order, or `None` for the order of the file.
    seed: Option<u64>,
    /// How many sizes have been taken from the batcher's schedule.
    sizes_taken: u64,
    passes: u64,
    /// The batches of the last pass that have not been taken.
    waiting: VecDeque<Batch>,
    /// The number of the first of those.
    step: u64,
}

impl BatchStream {
    pub(super) fn new(batcher: Batcher, lengths: Vec<usize>, seed: Option<u64>) -> Self {
        Self {
            batcher,
            lengths,
            seed,
            sizes_taken: 0,
            passes: 0,
            waiting: VecDeque::new(),
            step: 0,
        }
    }

    fn restarted(&self) -> Self {
        Self::new(self.batcher.clone(), self.lengths.clone(), self.seed)
    }

    pub(super) fn example_count(&self) -> usize {
        self.lengths.len()
    }

    /// The batches with these numbers, counted from the start of the run.
    pub(super) fn batches(&mut self, steps: std::ops::Range<u64>) -> Result<Vec<Batch>> {
        if steps.start < self.step {
            *self = self.restarted();
        }
        let mut batches = Vec::new();
        while self.step < steps.end {
            if self.waiting.is_empty() {
                self.waiting = self.next_pass()?.into();
            }
            let batch = self.waiting.pop_front();
            if self.step >= steps.start {
                batches.extend(batch);
            }
            self.step += 1;
        }
        Ok(batches)
    }

    /// The number of batches in the first `passes` passes, or `limit` if that is less.
    pub(super) fn steps_in(&self, passes: u64, limit: u64) -> Result<u64> {
        let mut stream = self.restarted();
        let mut steps = 0;
        while stream.passes < passes && steps < limit {
            steps += stream.next_pass()?.len() as u64;
        }
        Ok(steps.min(limit))
    }

    /// How many examples the first pass leaves out for their size.
    pub(super) fn discarded_at_first(&self) -> Result<usize> {
        let kept: usize = self.restarted().next_pass()?.iter().map(Vec::len).sum();
        Ok(self.lengths.len() - kept)
    }

    fn next_pass(&mut self) -> Result<Vec<Batch>> {
        self.passes += 1;
        let mut order: Vec<usize> = (0..self.lengths.len()).collect();
        if let Some(seed) = self.seed {
            stream(seed, Purpose::Order, self.passes).shuffle(&mut order);
        }
        let batches = match self.batcher.rule {
            Rule::Examples => self.by_examples(&order)?,
            Rule::Words { tolerance } => self.by_words(&order, tolerance)?,
            Rule::Padded { buffer } => self.by_padded_size(&order, buffer)?,
        };
        if batches.is_empty() {
            return Err(Error::invalid(
                "every example is larger than a batch, and discard_oversize leaves them all out",
            ));
        }
        Ok(batches)
    }

    fn next_size(&mut self) -> Result<usize> {
        self.sizes_taken += 1;
        self.batcher.sizes.batch_size(self.sizes_taken - 1, &[])
    }

    fn by_examples(&mut self, mut order: &[usize]) -> Result<Vec<Batch>> {
        let mut batches = Vec::new();
        while !order.is_empty() {
            let (batch, rest) = order.split_at(self.next_size()?.min(order.len()));
            batches.push(batch.to_vec());
            order = rest;
        }
        Ok(batches)
    }

    fn by_words(&mut self, order: &[usize], tolerance: f64) -> Result<Vec<Batch>> {
        let limit_for = |size: usize| (size as f64 * (1.0 + tolerance)) as usize;
        let mut batches = Vec::new();
        let mut size = self.next_size()?;
        // The examples that wait for a batch, and their words. They are within the tolerance.
        let mut open: Batch = Vec::new();
        let mut open_words = 0;
        // So many of them make the next batch. The others stay in it only if the pass ends there.
        let mut settled = 0;
        for &example in order {
            let length = self.lengths[example];
            // Such an example does not move the schedule on.
            if length > limit_for(size) {
                if !self.batcher.discards_oversize {
                    batches.push(vec![example]);
                }
                continue;
            }
            let mut cuts = 0;
            while !open.is_empty() && open_words + length > limit_for(size) {
                cuts += 1;
                let batch: Batch = open.drain(..settled).collect();
                open_words -= batch.iter().map(|&taken| self.lengths[taken]).sum::<usize>();
                settled = open.len();
                // As in spaCy, the schedule moves on even if nothing was settled.
                size = self.next_size()?;
                if !batch.is_empty() {
                    batches.push(batch);
                }
            }
            open.push(example);
            open_words += length;
            let fits = settled + 1 == open.len() && open_words <= size;
            // A second cut leaves it alone, and it then starts the next batch whatever its length.
            if fits || cuts == 2 {
                settled += 1;
            }
        }
        if !open.is_empty() {
            batches.push(open);
        }
        Ok(batches)
    }

    fn by_padded_size(&mut self, order: &[usize], buffer: usize) -> Result<Vec<Batch>> {
        let mut batches = Vec::new();
        for examples in order.chunks(buffer) {
            let size = self.next_size()?;
            let mut by_length = examples.to_vec();
            by_length.sort_by_key(|&example| self.lengths[example]);
            if self.batcher.discards_oversize {
                by_length.retain(|&example| self.lengths[example] <= size);
            }
            let mut of_buffer: Vec<Batch> = Vec::new();
            for example in by_length {
                match of_buffer.last_mut() {
                    Some(batch) if (batch.len() + 1) * self.lengths[example] <= size => {
                        batch.push(example)
                    }
                    _ => of_buffer.push(vec![example]),
                }
            }
            batches.extend(of_buffer.into_iter().rev());
        }
        Ok(batches)
    }
}

#[cfg(test)]
mod tests {
    use sinnet::schedules::{compounding, constant};

    use super::*;

    fn first_pass(rule: Rule, size: f64, discards_oversize: bool) -> Vec<Batch> {
        let batcher = Batcher { sizes: constant(size), rule, discards_oversize };
        BatchStream::new(batcher, vec![4, 5, 2, 30, 9, 3, 8, 3], None).next_pass().unwrap()
    }

    #[test]
    fn each_rule_cuts_a_pass_as_it_says() {
        assert_eq!(first_pass(Rule::Examples, 3.0, false), [&[0, 1, 2][..], &[3, 4, 5], &[6, 7]]);
        let words = Rule::Words { tolerance: 0.2 };
        assert_eq!(first_pass(words, 10.0, false), [&[3][..], &[0, 1], &[2], &[4], &[5], &[6, 7]]);
        assert_eq!(first_pass(words, 10.0, true)[0], [0, 1]);
        let padded = Rule::Padded { buffer: 4 };
        assert_eq!(first_pass(padded, 10.0, true), [&[1][..], &[2, 0], &[4], &[6], &[5, 7]]);
    }

    #[test]
    fn the_batch_of_a_step_does_not_depend_on_those_taken_before() -> Result<()> {
        let rule = Rule::Words { tolerance: 0.2 };
        let batcher =
            Batcher { sizes: compounding(10.0, 50.0, 1.05), rule, discards_oversize: false };
        let mut stream =
            BatchStream::new(batcher, (0..20).map(|index| 1 + index * 7 % 13).collect(), Some(1));
        let all = stream.batches(0..60)?;
        assert_eq!(stream.batches(35..45)?, all[35..45]);
        assert_eq!(stream.batches(50..60)?, all[50..]);

        let mut of_two_passes = all[..stream.steps_in(2, u64::MAX)? as usize].concat();
        of_two_passes.sort_unstable();
        assert_eq!(of_two_passes, Vec::from_iter((0..40).map(|index| index / 2)));
        Ok(())
    }
}
