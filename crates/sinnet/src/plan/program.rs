//! An optimized graph with its weights packed, ready to run.

use sinnet_ops::fused::{PackedLstm, with_short_lived_tensors};

use super::cache::{Found, RowCache};
use super::matmul::PackedMatmul;
use super::plain;
use super::precisions::Probe;
use super::settings::GraphSettings;
use crate::layers::sizes;
use crate::lower::optimize::{OptimizedGraph, Work};
use crate::lower::{Id, Op, Step, Type};
use crate::pause::pause;
use crate::{Error, Ragged, Result, Tensor};

pub(super) struct Program {
    pub(super) stages: Vec<Stage>,
    pub(super) outputs: Vec<Id>,
    /// The number of steps that the graph had. Each has a slot for its result.
    slot_count: usize,
}

/// A step that the outputs need.
pub(super) struct Stage {
    pub(super) id: Id,
    pub(super) kernel: Kernel,
    /// The results that no later stage reads. Freeing them lets the next stage reuse their memory.
    last_reads: Vec<Id>,
    /// Records a matrix multiplication's input, while a sample runs for quantizing.
    probe: Option<Probe>,
}

pub(super) enum Kernel {
    Input,
    Plain(Step),
    Matmul(Box<PackedMatmul>),
    Lstm { lstm: PackedLstm, rows: Id, lengths: Id },
    LookUp { cache: RowCache, ids: Id },
    Collect { look_up: Id, output: usize },
}

/// The results of the stages so far, by their ids.
pub(super) struct Slots(Vec<Slot>);

#[derive(Clone)]
enum Slot {
    Empty,
    Tensor(Tensor),
    Found(Found),
}

impl Slots {
    pub(super) fn tensor(&self, id: Id) -> Result<&Tensor> {
        match &self.0[id] {
            Slot::Tensor(tensor) => Ok(tensor),
            _ => Err(Error::invalid("a step made no tensor")),
        }
    }

    /// The values of a vector of lengths.
    pub(super) fn lengths(&self, id: Id) -> Result<Vec<usize>> {
        sizes(self.tensor(id)?)
    }

    /// What a look-up found in its cache.
    pub(super) fn found(&self, id: Id) -> Result<&Found> {
        match &self.0[id] {
            Slot::Found(found) => Ok(found),
            _ => Err(Error::invalid("a step read no cache")),
        }
    }
}

impl Program {
    /// Packs the weights of the steps that the outputs need.
    pub(super) fn new(graph: OptimizedGraph, settings: &GraphSettings) -> Result<Self> {
        let OptimizedGraph { steps, types, outputs } = graph;
        let slot_count = steps.len();
        let mut is_read = vec![false; slot_count];
        for &output in &outputs {
            is_read[output] = true;
        }
        // Going backwards, the first reader of a result that is met is the last to run.
        let mut stages = Vec::new();
        for (id, work) in steps.into_iter().enumerate().rev() {
            // Inputs are taken in order, so even one that nothing reads needs its stage.
            let is_input = matches!(work, Work::Plain(Step { op: Op::Input, .. }));
            if !is_read[id] && !is_input {
                continue;
            }
            let mut last_reads = Vec::new();
            for input in work.inputs() {
                if !is_read[input] {
                    is_read[input] = true;
                    last_reads.push(input);
                }
            }
            let probe = match &work {
                Work::Matmul(matmul) => settings.probe(matmul)?,
                _ => None,
            };
            let kernel = Kernel::new(work, &types, settings)?;
            stages.push(Stage { id, kernel, last_reads, probe });
        }
        stages.reverse();
        Ok(Self { stages, outputs, slot_count })
    }

    pub(super) fn run(&self, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let mut slots = Slots(vec![Slot::Empty; self.slot_count]);
        let mut inputs = inputs.into_iter();
        for stage in &self.stages {
            pause()?;
            if let Some(probe) = &stage.probe
                && let Kernel::Matmul(packed) = &stage.kernel
            {
                probe.record(slots.tensor(packed.matmul.input)?)?;
            }
            let mut run = || stage.kernel.run(&slots, &mut inputs);
            // The caller may keep an output for long, so that gets a buffer of about its own size.
            let is_output = self.outputs.contains(&stage.id);
            let result = if is_output { run() } else { with_short_lived_tensors(run) };
            slots.0[stage.id] = result?;
            with_short_lived_tensors(|| {
                for &id in &stage.last_reads {
                    slots.0[id] = Slot::Empty;
                }
            });
        }
        self.outputs.iter().map(|&id| slots.tensor(id).cloned()).collect()
    }
}

impl Kernel {
    fn new(work: Work, types: &[Type], settings: &GraphSettings) -> Result<Self> {
        Ok(match work {
            Work::Plain(Step { op: Op::Input, .. }) => Self::Input,
            Work::Plain(Step { op: Op::Lstm { weights, start }, inputs, .. }) => {
                let n_in = types[inputs[0]].width().unwrap_or(0);
                let lstm = PackedLstm::new(n_in, &weights, &start)?;
                Self::Lstm { lstm, rows: inputs[0], lengths: inputs[1] }
            }
            Work::Plain(step) => Self::Plain(step),
            Work::Matmul(matmul) => Self::Matmul(Box::new(settings.pack(matmul)?)),
            Work::LookUp { ids, on_miss } => {
                let on_miss = Program::new(on_miss, settings)?;
                let cache = RowCache::new(on_miss, settings.passes.cache_bytes);
                Self::LookUp { cache, ids }
            }
            Work::Collect { look_up, output } => Self::Collect { look_up, output },
        })
    }

    fn run(&self, slots: &Slots, inputs: &mut impl Iterator<Item = Tensor>) -> Result<Slot> {
        let tensor = match self {
            Self::Input => inputs.next().ok_or_else(|| Error::invalid("an input is missing"))?,
            Self::Plain(step) => {
                let operands = step.inputs.iter().map(|&id| slots.tensor(id));
                plain::run(step, &operands.collect::<Result<Vec<_>>>()?)?
            }
            Self::Matmul(matmul) => matmul.run(slots)?,
            Self::Lstm { lstm, rows, lengths } => {
                let batch = Ragged::new(slots.tensor(*rows)?.clone(), slots.lengths(*lengths)?)?;
                lstm.run(&batch)?
            }
            Self::LookUp { cache, ids } => {
                return Ok(Slot::Found(cache.look_up(slots.tensor(*ids)?)?));
            }
            Self::Collect { look_up, output } => slots.found(*look_up)?.matrix(*output)?,
        };
        Ok(Slot::Tensor(tensor))
    }
}
