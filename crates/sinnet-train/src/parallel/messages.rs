//! Passing bytes between workers with sums alone: each adds its own to the others' zeros.

use sinnet::{Error, Result, Tensor};

use super::Workers;

/// [`Workers::sum`], with its answer checked.
pub(super) fn sum(workers: &dyn Workers, values: Tensor) -> Result<Tensor> {
    if workers.rank() >= workers.count() {
        return Err(Error::mismatch(format!("a rank below {}", workers.count()), workers.rank()));
    }
    if values.is_empty() {
        return Ok(values);
    }
    let describe = |tensor: &Tensor| format!("{} {:?}", tensor.dtype(), tensor.shape());
    let expected = describe(&values);
    let total = workers.sum(values).map_err(|error| error.at("waiting for the other workers"))?;
    match describe(&total) {
        actual if actual == expected => Ok(total),
        actual => Err(Error::mismatch(format!("the workers' sum to be {expected}"), actual)),
    }
}

/// Every worker's `message`, by rank.
pub(crate) fn gather(workers: &dyn Workers, message: &[u8]) -> Result<Vec<Vec<u8>>> {
    let own = |rank| if rank == workers.rank() { message.len() as i64 } else { 0 };
    let lengths = sum(workers, Tensor::from_fn([workers.count()], own)?)?.to_vec::<i64>()?;
    let lengths: Vec<usize> = lengths.into_iter().map(|length| length as usize).collect();

    let mut bytes = vec![0; lengths[..workers.rank()].iter().sum()];
    bytes.extend_from_slice(message);
    bytes.resize(lengths.iter().sum(), 0);
    let bytes = sum(workers, Tensor::new([bytes.len()], bytes)?)?;
    let mut rest = bytes.as_slice::<u8>()?;
    Ok(lengths.iter().map(|&length| rest.split_off(..length).unwrap_or_default().into()).collect())
}

/// This worker's `result`, unless any worker's is an error: then all stop with the first of those.
pub(crate) fn agree<T>(workers: &dyn Workers, result: Result<T>) -> Result<T> {
    if workers.count() == 1 {
        return result;
    }
    let own = result.as_ref().err().map(|error| format!("worker {}: {error}", workers.rank()));
    let errors = gather(workers, own.unwrap_or_default().as_bytes())?;
    match errors.iter().enumerate().find(|(_, error)| !error.is_empty()) {
        Some((rank, _)) if rank == workers.rank() => {
            result.map_err(|error| error.at(format!("worker {rank}")))
        }
        Some((_, error)) => Err(Error::invalid(String::from_utf8_lossy(error))),
        None => result,
    }
}

/// Runs `write` on the first worker, if there are others. Those get its bytes, and it gets `None`.
pub(crate) fn broadcast(
    workers: &dyn Workers,
    write: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Option<Vec<u8>>> {
    if workers.count() == 1 {
        return Ok(None);
    }
    let is_first = workers.rank() == 0;
    let own = agree(workers, if is_first { write() } else { Ok(Vec::new()) })?;
    Ok(gather(workers, &own)?.into_iter().next().filter(|_| !is_first))
}
