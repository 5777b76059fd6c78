//! What can be tested without a GPU. `docs/gpu.md` says what that proves, and what it does not.
#![cfg(target_os = "linux")]

mod spy;

use std::collections::BTreeSet;

use sinnet::config::{Config, Registry};
use sinnet::layers::{maxout, relu, residual};
use sinnet::loss::SequenceCategoricalCrossentropy;
use sinnet::{
    DType, Device, Model, Ops, Optimizer, RandomStream, Result, Sequences, Tensor, current_ops,
    use_ops,
};
use sinnet_cuda::kernels;
use sinnet_ops::backend::conformance;
use spy::Spy;

fn conforms(dtype: DType) {
    let spy = Spy::on(0);
    let report = conformance::check(&spy.ops(), dtype);
    assert!(report.failures.is_empty(), "{}", report.failures.join("\n"));
    let (log, source) = (spy.log.lock().unwrap(), kernels::source(dtype));
    assert_eq!(
        log.kernels.iter().copied().collect::<BTreeSet<_>>(),
        kernels::names(&source).collect()
    );
    assert_eq!(log.allocations.len(), 0, "memory leaks");
}

#[test]
fn f32_kernels_match_the_reference() {
    conforms(DType::F32);
}

#[test]
fn f64_kernels_match_the_reference() {
    conforms(DType::F64);
}

/// The losses of some steps of the reference tagger, and its file.
fn train_tagger(ops: &Ops, mut after_step: impl FnMut()) -> Result<(Vec<f64>, Vec<u8>)> {
    let config = Config::parse(include_str!("../../../../examples/tagger.cfg"))?;
    let model: Model<Sequences, Sequences> =
        use_ops(ops, || Registry::new().resolve(&config, "model"))?;
    let (lengths, mut random) = ([5, 1, 9], RandomStream::new(0));
    let x = Sequences::new(
        ops.upload(&Tensor::from_fn([15, 4], |_| random.below(9) as u64)?)?,
        &lengths,
    )?;
    let tags: Vec<Vec<usize>> =
        lengths.iter().map(|&length| (0..length).map(|_| random.below(17)).collect()).collect();
    model.seed_random(0);
    model.initialize(&x, &Sequences::new(ops.zeros([15, 17], DType::F32)?, &lengths)?)?;
    let (mut adam, mut losses) = (Optimizer::adam(0.003), Vec::new());
    for _ in 0..4 {
        let (guesses, backprop) = model.begin_update(&x)?;
        let (gradient, loss) = SequenceCategoricalCrossentropy::new().call(&guesses, &tags)?;
        backprop.call(gradient)?;
        model.finish_update(&mut adam)?;
        losses.push(loss);
        after_step();
    }
    let file = model.to_bytes()?;
    model.to_cpu()?;
    assert!(model.to_bytes()? == file, "the file depends on the device");
    Ok((losses, file))
}

#[test]
fn the_tagger_trains_with_the_cpus_losses_and_only_the_loss_leaves() -> Result<()> {
    let (spy, mut downloads) = (Spy::on(0), Vec::new());
    let (losses, _) = train_tagger(&spy.ops(), || {
        downloads.push(std::mem::take(&mut spy.log.lock().unwrap().bytes_downloaded));
    })?;
    let (expected, _) = train_tagger(&Ops::cpu(), || {})?;
    assert!(
        losses.iter().zip(&expected).all(|(a, b)| (a / b - 1.0).abs() < 1e-4),
        "{losses:?} and {expected:?}"
    );
    assert!(losses[3] < 0.9 * losses[0], "{losses:?}");
    assert_eq!(downloads[1..], [16; 3]);
    Ok(())
}

#[test]
fn a_block_is_one_launch_after_its_product() -> Result<()> {
    let spy = Spy::on(0);
    let (ops, model) = (spy.ops(), residual(maxout(4, 3).normalize().dropout(0.5)));
    let x = ops.upload(&Tensor::from_fn([3, 4], |at| at as f32)?)?;
    model.to_ops(&ops)?;
    model.initialize(&x, None)?;
    ops.sum_squares(&x)?;
    let launches = || std::mem::take(&mut spy.log.lock().unwrap().kernels);
    launches();
    let (y, backprop) = model.begin_update(&x)?;
    y.to_host()?;
    assert_eq!(launches(), ["maxout_block"]);
    backprop.call(y)?;
    assert_eq!(launches()[0], "layer_norm_backward");
    Ok(())
}

#[test]
fn training_goes_on_after_a_move() -> Result<()> {
    let train = |devices: [Ops; 3]| {
        let (model, mut adam, x) =
            (relu(3), Optimizer::adam(0.1), Tensor::from_fn([2, 2], |at| at as f32)?);
        model.seed_random(0);
        model.initialize(&x, None)?;
        for ops in devices {
            model.to_ops(&ops)?;
            let (y, backprop) = model.begin_update(&ops.upload(&x)?)?;
            backprop.call(y)?;
            model.finish_update(&mut adam)?;
        }
        model.use_params(&adam.averages(), || Ok(model.get_param("W")?.to_f64_vec()?))
    };
    let (moved, stayed) =
        (train([Ops::cpu(), Spy::on(0).ops(), Ops::cpu()])?, train([(); 3].map(|()| Ops::cpu()))?);
    assert!(
        moved.iter().zip(&stayed).all(|(a, b)| (a - b).abs() < 1e-6),
        "{moved:?} and {stayed:?}"
    );
    Ok(())
}

#[test]
fn two_devices_and_full_memory_give_clear_errors() -> Result<()> {
    let (first, small) = (Spy::on(0).ops(), Spy { capacity: 1000, ..Spy::on(1) }.ops());
    let x = Tensor::from_fn([2, 100], |at| at as f32)?;
    let mixed = first.add(&first.upload(&x)?, &small.upload(&first.upload(&x)?)?).unwrap_err();
    assert_eq!(mixed.to_string(), "expected a tensor on cuda:0, got one on cuda:1");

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
fn use_ops_nests_and_ends() {
    let device = || current_ops().device();
    let inside = use_ops(&Spy::on(0).ops(), || {
        [device(), use_ops(&Ops::cpu(), device), relu(1).ops().device()]
    });
    assert_eq!((inside, device()), ([Device::Cuda(0), Device::Cpu, Device::Cuda(0)], Device::Cpu));
}

#[test]
#[allow(unsafe_code)]
fn lent_memory_is_written_only_if_it_is_live_and_is_never_freed() -> Result<()> {
    use sinnet_cuda::exchange::{address, lend};
    let spy = Spy::on(0);
    let ops = spy.ops();
    let (one, mut owner) = (ops.full([2], DType::F32, 1.0)?, ops.full([2], DType::F32, 5.0)?);
    let (start, owner) = (address(&mut owner)?, std::sync::Arc::new(owner));
    for (is_live, expected) in [(false, 5.0), (true, 6.0)] {
        // SAFETY: `owner` holds these two values.
        let mut lent = unsafe { lend(&ops, start, &[2], DType::F32, owner.clone(), is_live)? };
        let (clone, snapshot) = (lent.clone(), lent.detached()?);
        ops.accumulate(&mut lent, &one)?;
        let firsts =
            [&lent, &clone, &*owner, &snapshot].map(|tensor| tensor.to_vec::<f32>().unwrap()[0]);
        assert_eq!(firsts, [6.0, expected, expected, 5.0]);
    }
    assert_eq!(spy.log.lock().unwrap().allocations.len(), 2);
    Ok(())
}
