//! Summing a model's gradients over all workers.
//!
//! A first, small sum tells which gradients, and which of their rows, any worker has. Only those
//! are then summed, in one flat buffer for each type and device. So most rows of an embedding
//! table are never sent.

use std::ops::Range;

use sinnet::{DType, Device, Error, Node, Result, Tensor};

use super::buffer::{copy_scaled, sum_buffer};
use super::messages::{fail_together, gather, sum};
use super::table::{Table, select_rows};
use super::trainable::{Trainable, Trainables};
use super::workers::Workers;

/// Fails on every worker unless all can exchange the gradients of `model`.
pub(crate) fn check_models_match(model: &Node, workers: &dyn Workers) -> Result<()> {
    if workers.count() == 1 {
        return Ok(());
    }
    let own_layout = fail_together(workers, describe_layout(model))?;
    let layouts = gather(workers, own_layout.as_bytes())?;
    match layouts.iter().position(|layout| *layout != layouts[0]) {
        Some(rank) => Err(Error::invalid(format!(
            "the weights of workers 0 and {rank} differ in their shapes, types or kind of device"
        ))),
        None => Ok(()),
    }
}

/// Text that is equal for two models if they fill the buffers alike.
fn describe_layout(model: &Node) -> Result<String> {
    let mut layout = String::new();
    let mut trainables = Trainables::of(model)?;
    for table in &trainables.tables {
        layout += &format!("{:?}\n", table.layout);
    }
    for trainable in trainables.iter_mut() {
        let weights = &trainable.weights;
        let is_on_cpu = weights.device() == Device::Cpu;
        let is_host_f32 = trainable.is_host_f32();
        layout += &format!("{} {:?} {is_on_cpu} {is_host_f32}\n", weights.dtype(), weights.shape());
    }
    Ok(layout)
}

/// An `f32` gradient in main memory, of which only some ranges of values are summed.
struct SparseGradient<'a> {
    trainable: &'a mut Trainable,
    ranges: Vec<Range<usize>>,
}

/// Gradients of one type on one device, which are summed whole.
struct DenseGroup<'a> {
    dtype: DType,
    device: Device,
    trainables: Vec<&'a mut Trainable>,
}

/// Replaces each gradient with its sum over all workers, and each of `extras` too.
///
/// With an `example_count`, this worker's gradients are first multiplied by its fraction of all
/// workers' examples. That turns means over each share into the mean over the whole batch.
pub(crate) fn combine_gradients(
    model: &Node,
    workers: &dyn Workers,
    example_count: Option<usize>,
    extras: &mut [f32],
) -> Result<()> {
    if workers.count() == 1 {
        return Ok(());
    }
    let mut trainables = Trainables::of(model)?;
    let mut tables = std::mem::take(&mut trainables.tables);

    // The first sum: the count of examples, the extras, and each tensor's flags.
    let own_count = example_count.unwrap_or(0) as f32;
    let mut header = vec![own_count];
    header.extend_from_slice(extras);
    for table in &tables {
        table.append_flags(&mut header);
    }
    for trainable in trainables.iter_mut() {
        trainable.append_flags(&mut header)?;
    }
    let header = sum(workers, Tensor::new([header.len()], header)?)?;
    let header = header.as_slice::<f32>()?;
    let total_count = header[0];
    let (summed_extras, flags) = header[1..].split_at(extras.len());
    extras.copy_from_slice(summed_extras);

    let factor = if example_count.is_some() { own_count / total_count.max(1.0) } else { 1.0 };
    let flags = select_rows(&mut tables, flags, workers)?;
    let (mut sparse, dense_groups) = select_gradients(&mut trainables, flags);
    sum_sparse(&tables, &mut sparse, factor, workers)?;
    for group in dense_groups {
        sum_dense(group, factor, workers)?;
    }
    trainables.return_to_shims(model)
}

/// Picks the gradients that the summed `flags` call for, and sorts them by how they are sent.
fn select_gradients<'a>(
    trainables: &'a mut Trainables,
    mut flags: &[f32],
) -> (Vec<SparseGradient<'a>>, Vec<DenseGroup<'a>>) {
    let mut sparse = Vec::new();
    let mut dense_groups: Vec<DenseGroup<'a>> = Vec::new();
    for trainable in trainables.iter_mut() {
        let any_worker_has_gradient = flags[0] != 0.0;
        let (part_flags, later_flags) = flags[1..].split_at(trainable.part_count());
        flags = later_flags;
        // A tensor for which no worker has a gradient takes no step, as on one worker.
        if !any_worker_has_gradient {
            continue;
        }
        if trainable.is_host_f32() {
            let ranges = trainable.flagged_ranges(part_flags);
            sparse.push(SparseGradient { trainable, ranges });
            continue;
        }
        let dtype = trainable.weights.dtype();
        let device = trainable.weights.device();
        match dense_groups.iter_mut().find(|group| group.dtype == dtype && group.device == device) {
            Some(group) => group.trainables.push(trainable),
            None => dense_groups.push(DenseGroup { dtype, device, trainables: vec![trainable] }),
        }
    }
    (sparse, dense_groups)
}

/// Sums the selected parts of all `f32` gradients in main memory, in one buffer.
fn sum_sparse(
    tables: &[Table],
    gradients: &mut [SparseGradient<'_>],
    factor: f32,
    workers: &dyn Workers,
) -> Result<()> {
    let tables_len: usize = tables.iter().map(Table::sent_len).sum();
    let all_ranges = gradients.iter().flat_map(|gradient| &gradient.ranges);
    let len = tables_len + all_ranges.map(Range::len).sum::<usize>();
    let mut summed = sum_buffer(workers, len, |mut unwritten| {
        for table in tables {
            let (sent, later) = unwritten.split_at_mut(table.sent_len());
            table.read_gradient(factor, sent)?;
            unwritten = later;
        }
        for SparseGradient { trainable, ranges } in gradients.iter_mut() {
            let values = trainable.gradient_or_zeros()?.as_slice::<f32>()?;
            for range in ranges.iter() {
                let (sent, later) = unwritten.split_at_mut(range.len());
                copy_scaled(&values[range.clone()], factor, sent);
                unwritten = later;
            }
        }
        Ok(())
    })?;

    for table in tables {
        table.write_gradient(&mut summed)?;
    }
    for SparseGradient { trainable, ranges } in gradients {
        trainable.change_gradient(|gradient| {
            let mut result = Ok(());
            gradient.change_values(|values| {
                result =
                    ranges.iter().try_for_each(|range| summed.read(&mut values[range.clone()]));
            })?;
            result
        })?;
    }
    Ok(())
}

/// Sums a group of gradients without moving them off their device.
fn sum_dense(mut group: DenseGroup<'_>, factor: f32, workers: &dyn Workers) -> Result<()> {
    let ops = group.trainables[0].weights.ops();
    let mut flattened = Vec::new();
    for trainable in &mut group.trainables {
        let gradient = trainable.gradient_or_zeros()?;
        flattened.push(gradient.reshape([gradient.len()])?);
    }
    let buffer =
        ops.scale(&ops.concat_rows(&flattened.iter().collect::<Vec<_>>())?, factor.into())?;
    drop(flattened);

    let total = ops.upload(&sum(workers, buffer)?)?;
    let mut start = 0;
    for trainable in group.trainables {
        let end = start + trainable.weights.len();
        let shape = trainable.weights.shape().to_vec();
        trainable.set_gradient(ops.slice_rows(&total, start..end)?.reshape(shape)?)?;
        start = end;
    }
    Ok(())
}
