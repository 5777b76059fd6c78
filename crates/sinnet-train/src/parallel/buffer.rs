//! Summing one large `f32` buffer over all workers, with as few copies as their link allows.

use sinnet::{DType, Ops, Result, Tensor};

use super::messages::sum;
use super::workers::Workers;

/// Sums the `len` values that `write` gives on each worker. It must overwrite every one.
pub(super) fn sum_buffer(
    workers: &dyn Workers,
    len: usize,
    mut write: impl FnMut(&mut [f32]) -> Result<()>,
) -> Result<SummedBuffer> {
    if let Some(mut slots) = workers.shared_slots(len)? {
        let mut written = Ok(());
        slots[workers.rank()].change_values(|values| written = write(values))?;
        written?;
        workers.wait_for_slots(len).map_err(|error| error.at("waiting for the other workers"))?;
        return Ok(SummedBuffer { terms: slots, position: 0 });
    }
    let mut buffer = Ops::cpu().zeros([len], DType::F32)?;
    write(buffer.as_mut_slice()?)?;
    Ok(SummedBuffer { terms: vec![sum(workers, buffer)?.to_host()?], position: 0 })
}

/// The sum of the workers' buffers, to be read from start to end.
pub(super) struct SummedBuffer {
    /// The sum itself, or each worker's buffer. Those are added as they are read.
    terms: Vec<Tensor>,
    position: usize,
}

impl SummedBuffer {
    /// Fills `target` with the next values.
    pub(super) fn read(&mut self, target: &mut [f32]) -> Result<()> {
        let range = self.position..self.position + target.len();
        self.position = range.end;
        let term =
            |index: usize| self.terms[index].as_slice::<f32>().map(|all| &all[range.clone()]);
        if self.terms.len() == 1 {
            target.copy_from_slice(term(0)?);
            return Ok(());
        }
        // All workers add in the same order, and so get the same bits.
        for ((total, first), second) in target.iter_mut().zip(term(0)?).zip(term(1)?) {
            *total = first + second;
        }
        for index in 2..self.terms.len() {
            for (total, value) in target.iter_mut().zip(term(index)?) {
                *total += value;
            }
        }
        Ok(())
    }
}

pub(super) fn copy_scaled(values: &[f32], factor: f32, target: &mut [f32]) {
    for (target, value) in target.iter_mut().zip(values) {
        *target = value * factor;
    }
}
