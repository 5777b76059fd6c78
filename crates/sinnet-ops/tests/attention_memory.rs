//! The memory that attention needs. This is a program of its own, so that no other test's
//! allocations are counted.

#[path = "../../../tests/support/allocations.rs"]
mod allocations;

use sinnet_ops::{Attention, DropoutMask, Ops, Ragged, RandomStream, Result, Tensor};

/// The most bytes in use at once, in both passes over one sequence.
fn peak_bytes(length: usize) -> Result<usize> {
    let qkv = Ragged::new(Tensor::from_fn([length, 12], |at| (at % 7) as f32)?, [length])?;
    let mut settings = Attention::new(2);
    settings.bias = Some(Tensor::from_fn([9, 2], |at| at as f32)?);
    settings.dropout = Some(DropoutMask::new(0.1, &mut RandomStream::new(0))?);

    let (result, peak) = allocations::peak_during(|| {
        let y = Ops::cpu().attention(&qkv, &settings)?;
        Ops::cpu().backprop_attention(y.data(), &qkv, &settings)
    });
    result?;
    Ok(peak)
}

#[test]
fn the_memory_of_attention_is_linear_in_the_length() -> Result<()> {
    // Other threads would keep their buffers from one measurement to the next.
    sinnet_ops::set_num_threads(1)?;
    let short = peak_bytes(512)?;
    let long = peak_bytes(2048)?;
    // A matrix of all scores would make it sixteen times.
    assert!((3 * short..5 * short).contains(&long), "{short} bytes, and then {long}");
    Ok(())
}
