//! Passing bytes between workers with sums alone: each adds its own bytes to the others' zeros.

use serde::Serialize;
use serde::de::DeserializeOwned;
use sinnet::{Error, Result, Tensor};

use super::workers::Workers;

/// [`Workers::sum`], with its answer checked.
pub(super) fn sum(workers: &dyn Workers, values: Tensor) -> Result<Tensor> {
    if workers.rank() >= workers.count() {
        return Err(Error::mismatch(format!("a rank below {}", workers.count()), workers.rank()));
    }
    if values.is_empty() {
        return Ok(values);
    }
    let expected = type_and_shape(&values);
    let total = workers.sum(values).map_err(|error| error.at("waiting for the other workers"))?;
    let actual = type_and_shape(&total);
    if actual != expected {
        return Err(Error::mismatch(format!("the workers' sum to be {expected}"), actual));
    }
    Ok(total)
}

fn type_and_shape(tensor: &Tensor) -> String {
    format!("{} {:?}", tensor.dtype(), tensor.shape())
}

/// Every worker's `message`, by rank.
pub(super) fn gather(workers: &dyn Workers, message: &[u8]) -> Result<Vec<Vec<u8>>> {
    let lengths = gather_lengths(workers, message.len())?;

    // The messages lie one after another in one buffer, of which each worker fills its own part.
    let own_start: usize = lengths[..workers.rank()].iter().sum();
    let mut buffer = vec![0; own_start];
    buffer.extend_from_slice(message);
    buffer.resize(lengths.iter().sum(), 0);
    let buffer = sum(workers, Tensor::new([buffer.len()], buffer)?)?;

    let mut rest = buffer.as_slice::<u8>()?;
    let mut messages = Vec::new();
    for length in lengths {
        let (message, after) = rest.split_at(length);
        messages.push(message.to_vec());
        rest = after;
    }
    Ok(messages)
}

fn gather_lengths(workers: &dyn Workers, own_length: usize) -> Result<Vec<usize>> {
    let own_or_zero = |rank| if rank == workers.rank() { own_length as i64 } else { 0 };
    let lengths = sum(workers, Tensor::from_fn([workers.count()], own_or_zero)?)?;
    Ok(lengths.to_vec::<i64>()?.into_iter().map(|length| length as usize).collect())
}

/// Every worker's `value`, by rank.
pub(crate) fn gather_json<T: Serialize + DeserializeOwned>(
    workers: &dyn Workers,
    value: &T,
) -> Result<Vec<T>> {
    let message = serde_json::to_vec(value).map_err(Error::invalid)?;
    let messages = gather(workers, &message)?;
    messages.iter().map(|bytes| serde_json::from_slice(bytes).map_err(Error::invalid)).collect()
}

/// This worker's `result` if every worker succeeded. Otherwise all get the error of the first
/// that failed, so that none is left waiting for it.
pub(crate) fn fail_together<T>(workers: &dyn Workers, result: Result<T>) -> Result<T> {
    if workers.count() == 1 {
        return result;
    }
    let own_message = match &result {
        Ok(_) => String::new(),
        Err(error) => format!("worker {}: {error}", workers.rank()),
    };
    let messages = gather(workers, own_message.as_bytes())?;
    let Some(failed_rank) = messages.iter().position(|message| !message.is_empty()) else {
        return result;
    };
    if failed_rank == workers.rank() {
        // This worker has the error itself, which says more than its text.
        return result.map_err(|error| error.at(format!("worker {failed_rank}")));
    }
    Err(Error::invalid(String::from_utf8_lossy(&messages[failed_rank])))
}

/// Sends the bytes that `write` gives on the first worker to all others.
///
/// The first worker gets `None`. If it is alone, `write` does not run.
pub(crate) fn broadcast(
    workers: &dyn Workers,
    write: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Option<Vec<u8>>> {
    if workers.count() == 1 {
        return Ok(None);
    }
    let is_first = workers.rank() == 0;
    let own_message = if is_first { write() } else { Ok(Vec::new()) };
    let own_message = fail_together(workers, own_message)?;
    let messages = gather(workers, &own_message)?;
    Ok(if is_first { None } else { messages.into_iter().next() })
}
