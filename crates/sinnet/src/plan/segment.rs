//! Built-in layers in a row, with a program for each kind of input that they have had.

use std::sync::{Arc, PoisonError, RwLock};

use super::Passes;
use super::program::{Program, Slot, length_vector};
use crate::layers::convert::sizes;
use crate::lower::{Graph, Op, Storage, Traced, Type};
use crate::{Device, Error, Mode, Node, Ragged, Result, Sequences, Tensor, Value};

/// Each kind has its own packed weights. Further ones run uncompiled.
const MOST_KINDS: usize = 4;

pub(super) struct Segment {
    passes: Passes,
    /// With `None` where the layers cannot be lowered for that kind.
    programs: RwLock<Vec<(Signature, Option<Arc<Compiled>>)>>,
}

/// The kind of an input: its form, and the type of each of its tensors.
type Signature = (Traced, Vec<Type>);

struct Compiled {
    program: Program,
    output: Traced,
}

impl Segment {
    pub(super) fn new(passes: Passes) -> Self {
        Self { passes, programs: RwLock::default() }
    }

    /// `None` leaves the work to the layers themselves. They also word any error, with its path.
    pub(super) fn run(&self, layers: &[Node], x: &Value, mode: Mode) -> Option<Value> {
        let mut tensors = Vec::new();
        let form = take_apart(x, &mut tensors).filter(|_| mode == Mode::Predict)?;
        let compiled = self.find((form, tensors.iter().map(Type::of).collect()), layers)?;
        let outputs = compiled.program.run(tensors).ok()?;
        assemble(&compiled.output, &mut outputs.into_iter()).ok()
    }

    fn find(&self, signature: Signature, layers: &[Node]) -> Option<Arc<Compiled>> {
        let known = |programs: &[(Signature, Option<Arc<Compiled>>)]| {
            programs.iter().find(|entry| entry.0 == signature).map(|entry| entry.1.clone())
        };
        if let Some(found) = known(&self.programs.read().unwrap_or_else(PoisonError::into_inner)) {
            return found;
        }
        if self.is_full() {
            return None;
        }
        // No lock is held meanwhile: reading an attr may call Python, and so wait for other threads.
        let compiled = self.compile(&signature, layers).ok().map(Arc::new);

        let mut programs = self.programs.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(found) = known(&programs) {
            return found;
        }
        // Kinds that failed hold nothing, and must not crowd out one that works.
        programs.retain(|entry| entry.1.is_some());
        if programs.len() < MOST_KINDS {
            programs.push((signature, compiled.clone()));
        }
        compiled
    }

    fn is_full(&self) -> bool {
        let programs = self.programs.read().unwrap_or_else(PoisonError::into_inner);
        programs.iter().filter(|entry| entry.1.is_some()).count() >= MOST_KINDS
    }

    fn compile(&self, (form, types): &Signature, layers: &[Node]) -> Result<Compiled> {
        let mut graph = Graph::default();
        types.iter().for_each(|input| _ = graph.push(Op::Input, [], input.clone()));
        let refuse = |_: &mut Graph, _: &Node, _| Err(Error::invalid("it is not built in"));
        let output =
            layers.iter().try_fold(form.clone(), |x, layer| layer.lower(&mut graph, x, &refuse))?;
        Ok(Compiled { program: self.passes.apply(graph, output.ids())?, output })
    }

    pub(super) fn describe(&self) -> Vec<String> {
        let programs = self.programs.read().unwrap_or_else(PoisonError::into_inner);
        programs.iter().filter_map(|entry| Some(entry.1.as_ref()?.program.to_string())).collect()
    }
}

/// The form of `value`, whose tensors go to `tensors`. A `Padded` has an order and a padding of its
/// own, and empty tensors have rules of their own, so both are left to the layers.
fn take_apart(value: &Value, tensors: &mut Vec<Tensor>) -> Option<Traced> {
    let mut push = |tensor: &Tensor| {
        tensors.push(tensor.clone());
        (tensor.device() == Device::Cpu && !tensor.is_empty() && !tensor.shape().is_empty())
            .then_some(tensors.len() - 1)
    };
    let (storage, rows, lengths) = match value {
        Value::Tensor(tensor) => return push(tensor).map(Traced::Tensor),
        Value::Tuple(items) => {
            return items
                .iter()
                .map(|item| take_apart(item, tensors))
                .collect::<Option<_>>()
                .map(Traced::Tuple);
        }
        Value::Ragged(ragged) => (Storage::Ragged, ragged.data(), ragged.lengths()),
        Value::Sequences(list) => (Storage::List, list.data(), list.lengths()),
        _ => return None,
    };
    Some(Traced::Rows { storage, rows: push(rows)?, lengths: push(&length_vector(lengths).ok()?)? })
}

fn assemble(form: &Traced, slots: &mut impl Iterator<Item = Slot>) -> Result<Value> {
    // A program may hand an input through, which must not come back as the caller's own memory.
    let mut next =
        || -> Result<Tensor> { Ok(slots.next().unwrap_or_default().tensor()?.detached()?) };
    Ok(match form {
        Traced::Tensor(_) => next()?.into(),
        Traced::Rows { storage: Storage::List, .. } => {
            Sequences::new(next()?, &sizes(&next()?)?)?.into()
        }
        Traced::Rows { .. } => Ragged::new(next()?, sizes(&next()?)?)?.into(),
        Traced::Padded { .. } => super::plain::padded(&next()?, &next()?, &next()?)?.into(),
        Traced::Tuple(items) => {
            Value::Tuple(items.iter().map(|item| assemble(item, slots)).collect::<Result<_>>()?)
        }
    })
}
