//! Choosing a device, the errors of the wrong one, and memory that is another library's.

use std::sync::Arc;

use sinnet::layers::relu;
use sinnet::{DType, Device, Ops, Result, Tensor, current_ops, use_ops};
use sinnet_cuda::exchange;

use crate::spy::Spy;

#[test]
fn two_devices_and_full_memory_give_clear_errors() -> Result<()> {
    let first = Spy::on(0).ops();
    let small = Spy::on(1).with_capacity(1000).ops();
    let x = Tensor::from_fn([2, 100], |at| at as f32)?;

    let on_first = first.upload(&x)?;
    let mixed = first.add(&on_first, &small.upload(&on_first)?).unwrap_err();
    assert_eq!(mixed.to_string(), "expected a tensor on cuda:0, got one on cuda:1");

    // A model that does not fit stays where it was.
    let model = relu(2) >> relu(30);
    model.initialize(&x, None)?;
    let full = model.to_ops(&small).unwrap_err();
    assert_eq!(full.to_string(), "cuda:1 is out of memory: it has no room for 240 more bytes");
    assert_eq!(model.predict(&x)?.device(), Device::Cpu);

    model.to_ops(&first)?;
    assert_eq!(
        model.predict(&x).unwrap_err().to_string(),
        "chain[0] > relu: expected a tensor on cuda:0, got one on cpu"
    );
    Ok(())
}

#[test]
fn a_model_on_a_gpu_is_not_quantized() -> Result<()> {
    let x = Tensor::from_fn([2, 100], |at| at as f32)?;
    let model = relu(64);
    model.initialize(&x, None)?;
    model.to_ops(&Spy::on(0).ops())?;
    assert_eq!(
        model.compile_quantized(&x).unwrap_err().to_string(),
        "quantized plans run only on the CPU, and the model is on cuda:0"
    );
    Ok(())
}

#[test]
fn use_ops_nests_and_ends() {
    use_ops(&Spy::on(0).ops(), || {
        assert_eq!(current_ops().device(), Device::Cuda(0));
        assert_eq!(use_ops(&Ops::cpu(), || current_ops().device()), Device::Cpu);
        assert_eq!(relu(1).ops().device(), Device::Cuda(0));
    });
    assert_eq!(current_ops().device(), Device::Cpu);
}

#[test]
#[allow(unsafe_code)]
fn lent_memory_is_written_only_if_it_is_writable_and_is_never_freed() -> Result<()> {
    let spy = Spy::on(0);
    let ops = spy.ops();
    let ones = ops.full([2], DType::F32, 1.0)?;
    let mut owner = ops.full([2], DType::F32, 5.0)?;
    let address = exchange::address(&mut owner)?;
    let owner = Arc::new(owner);

    for is_writable in [false, true] {
        // SAFETY: `owner` holds these two values.
        let mut lent =
            unsafe { exchange::lend(&ops, address, &[2], DType::F32, owner.clone(), is_writable)? };
        let clone = lent.clone();
        let snapshot = lent.detached()?;
        ops.accumulate(&mut lent, &ones)?;

        let in_owners_memory = if is_writable { [6.0; 2] } else { [5.0; 2] };
        assert_eq!(lent.to_vec::<f32>()?, [6.0; 2]);
        assert_eq!(clone.to_vec::<f32>()?, in_owners_memory);
        assert_eq!(owner.to_vec::<f32>()?, in_owners_memory);
        assert_eq!(snapshot.to_vec::<f32>()?, [5.0; 2]);
    }
    // Those of `ones` and `owner`.
    assert_eq!(spy.live_allocations(), 2);
    Ok(())
}
