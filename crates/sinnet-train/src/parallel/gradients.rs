//! Summing a model's gradients over all workers.
//!
//! A first, small sum tells which gradients, and which of their rows, any worker has. Those then
//! cross in one flat buffer for each type and device. Most rows of an embedding table stay behind.

use std::ops::Range;

use sinnet::bindings::{all_shims, change_gradient};
use sinnet::{DType, Device, Error, Node, Order, Result, Tensor};

use super::Workers;
use super::messages::sum;

/// For narrower rows, saying which are used would cost about as much as sending them.
const NARROWEST_ROW: usize = 16;

/// One trainable tensor.
struct Slot {
    weights: Tensor,
    gradient: Option<Tensor>,
    /// The layer and the name of a param. A shim's weights have none.
    param: Option<(Node, String)>,
}

impl Slot {
    /// Whether its values can be picked out directly, rather than by its device's operations.
    fn is_plain(&self) -> bool {
        self.weights.as_slice::<f32>().is_ok()
    }

    /// The number of values that are sent or left behind together.
    fn part_len(&self) -> usize {
        match *self.weights.shape() {
            [_, width] if width >= NARROWEST_ROW && self.is_plain() => width,
            _ => self.weights.len().max(1),
        }
    }

    fn parts(&self) -> usize {
        self.weights.len() / self.part_len()
    }

    /// Appends a flag for having a gradient, and one for each part of it that may not be zero.
    fn add_flags(&self, flags: &mut Vec<f32>) -> Result<()> {
        flags.push(self.gradient.is_some().into());
        let is_used = |part: &[f32]| {
            part[0] != 0.0 || part.iter().fold(0, |bits, value| bits | value.to_bits()) != 0
        };
        match &self.gradient {
            Some(gradient) if self.is_plain() => {
                let parts = gradient.as_slice::<f32>()?.chunks(self.part_len());
                flags.extend(parts.map(|part| f32::from(is_used(part))));
            }
            gradient => flags.resize(flags.len() + self.parts(), gradient.is_some().into()),
        }
        Ok(())
    }

    /// The runs of values in the parts that `flags` marks.
    fn runs(&self, flags: &[f32]) -> Vec<Range<usize>> {
        let (mut runs, mut start) = (Vec::new(), 0);
        for same in flags.chunk_by(|a, b| (*a > 0.0) == (*b > 0.0)) {
            let end = start + same.len() * self.part_len();
            runs.extend((same[0] > 0.0).then_some(start..end));
            start = end;
        }
        runs
    }

    /// The gradient, which is zeros from now on if this worker had none.
    fn gradient(&mut self) -> Result<&mut Tensor> {
        let gradient = match self.gradient.take() {
            Some(gradient) => gradient,
            None => {
                let zeros = self.weights.ops().zeros_like(&self.weights)?;
                self.param.as_ref().map_or(Ok(()), |(node, name)| node.set_grad(name, &zeros))?;
                zeros
            }
        };
        Ok(self.gradient.insert(gradient))
    }

    fn change_gradient(&mut self, change: impl FnOnce(&mut Tensor) -> Result<()>) -> Result<()> {
        let Some((node, name)) = &self.param else { return change(self.gradient()?) };
        // While this handle shares the values, writing would copy them all.
        self.gradient = None;
        change_gradient(node, name, change)
    }
}

/// A model's trainable tensors: each shim's, and then the params.
fn slots(model: &Node) -> Result<Vec<Vec<Slot>>> {
    let mut owners = Vec::new();
    for (node, shim) in all_shims(model) {
        let slot = |(weights, gradient): (Tensor, Option<Tensor>)| match &gradient {
            Some(other) if (other.shape(), other.dtype()) != (weights.shape(), weights.dtype()) => {
                Err(Error::invalid("a shim's gradient has not the shape and type of its weights"))
            }
            _ => Ok(Slot { weights, gradient, param: None }),
        };
        let slots = shim.get_gradients().and_then(|pairs| pairs.into_iter().map(slot).collect());
        owners.push(slots.map_err(|error| model.locate(&node, error))?);
    }
    let mut params = Vec::new();
    for node in model.walk(Order::BreadthFirst) {
        for name in node.param_names() {
            if let Some(weights) = node.maybe_get_param(&name) {
                let gradient = node.maybe_get_grad(&name);
                params.push(Slot { weights, gradient, param: Some((node.clone(), name)) });
            }
        }
    }
    owners.push(params);
    Ok(owners)
}

/// Text that is equal for models whose buffers fit each other.
pub(super) fn layout(model: &Node) -> Result<String> {
    let describe = |slot: &Slot| {
        let is_on_cpu = slot.weights.device() == Device::Cpu;
        format!("{:?}", (slot.weights.dtype(), slot.weights.shape(), is_on_cpu, slot.is_plain()))
    };
    Ok(slots(model)?.iter().flatten().map(describe).collect())
}

/// Replaces each gradient with its sum over all workers, and each of `notes` too.
///
/// With a `count`, this worker's gradients are first multiplied by its part of all workers' counts.
pub(crate) fn combine(
    model: &Node,
    workers: &dyn Workers,
    count: Option<usize>,
    notes: &mut [f32],
) -> Result<()> {
    if workers.count() == 1 {
        return Ok(());
    }
    let mut owners = slots(model)?;
    let own = count.unwrap_or(0) as f32;
    let mut header = [&[own][..], notes].concat();
    owners.iter().flatten().try_for_each(|slot| slot.add_flags(&mut header))?;
    let header = sum(workers, Tensor::new([header.len()], header)?)?;
    let (start, mut flags) = header.as_slice::<f32>()?.split_at(1 + notes.len());
    notes.copy_from_slice(&start[1..]);
    let factor = if count.is_some() { own / start[0].max(1.0) } else { 1.0 };

    let mut plain = Vec::new();
    let mut others: Vec<((DType, Device), Vec<&mut Slot>)> = Vec::new();
    for slot in owners.iter_mut().flatten() {
        let own_flags;
        (own_flags, flags) = flags.split_at(1 + slot.parts());
        // A tensor for which no worker has a gradient takes no step, as on one worker.
        if own_flags[0] == 0.0 {
            continue;
        }
        let kind = (slot.weights.dtype(), slot.weights.device());
        if slot.is_plain() {
            plain.push((slot.runs(&own_flags[1..]), slot));
        } else if let Some((_, group)) = others.iter_mut().find(|(other, _)| *other == kind) {
            group.push(slot);
        } else {
            others.push((kind, vec![slot]));
        }
    }
    sum_runs(&mut plain, factor, workers)?;
    others.iter_mut().try_for_each(|(_, group)| sum_whole(group, factor, workers))?;

    for ((node, shim), slots) in all_shims(model).into_iter().zip(owners) {
        let gradients = slots.into_iter().map(|slot| slot.gradient).collect();
        shim.set_gradients(gradients).map_err(|error| model.locate(&node, error))?;
    }
    Ok(())
}

/// Sums some runs of values of each gradient, which must be `f32` in main memory.
fn sum_runs(
    slots: &mut [(Vec<Range<usize>>, &mut Slot)],
    factor: f32,
    workers: &dyn Workers,
) -> Result<()> {
    let len = slots.iter().flat_map(|(runs, _)| runs).map(Range::len).sum();
    let mut buffer = Vec::with_capacity(len);
    for (runs, slot) in slots.iter_mut() {
        let values = slot.gradient()?.as_slice::<f32>()?;
        for run in runs.iter() {
            buffer.extend(values[run.clone()].iter().map(|value| value * factor));
        }
    }
    let total = sum(workers, Tensor::new([len], buffer)?)?.to_host()?;
    let mut rest = total.as_slice::<f32>()?;
    for (runs, slot) in slots {
        slot.change_gradient(|gradient| {
            Ok(gradient.change_values(|values: &mut [f32]| {
                for run in runs.iter() {
                    let next;
                    (next, rest) = rest.split_at(run.len());
                    values[run.clone()].copy_from_slice(next);
                }
            })?)
        })?;
    }
    Ok(())
}

/// Sums gradients of one type on the device that they share.
fn sum_whole(slots: &mut [&mut Slot], factor: f32, workers: &dyn Workers) -> Result<()> {
    let ops = slots[0].weights.ops();
    let flatten = |slot: &mut &mut Slot| {
        let len = slot.weights.len();
        Ok(slot.gradient()?.reshape([len])?)
    };
    let flat: Vec<Tensor> = slots.iter_mut().map(flatten).collect::<Result<_>>()?;
    let buffer = ops.scale(&ops.concat_rows(&flat.iter().collect::<Vec<_>>())?, factor.into())?;
    drop(flat);
    let (total, mut end) = (ops.upload(&sum(workers, buffer)?)?, 0);
    for slot in slots {
        let (len, shape) = (slot.weights.len(), slot.weights.shape().to_vec());
        end += len;
        let part = ops.slice_rows(&total, end - len..end)?.reshape(shape)?;
        match &slot.param {
            Some((node, name)) => node.set_grad(name, &part)?,
            None => slot.gradient = Some(part),
        }
    }
    Ok(())
}
