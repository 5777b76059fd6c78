//! Training on the GPU: its results, and what it costs in launches and copies.

use sinnet::config::{Config, Registry};
use sinnet::layers::{maxout, relu, residual};
use sinnet::loss::SequenceCategoricalCrossentropy;
use sinnet::{DType, Model, Ops, Optimizer, RandomStream, Result, Sequences, Tensor, use_ops};

use crate::spy::Spy;

/// The reference tagger, with one small batch to train on.
struct Tagger {
    model: Model<Sequences, Sequences>,
    optimizer: Optimizer,
    words: Sequences,
    tags: Vec<Vec<usize>>,
}

impl Tagger {
    fn on(ops: &Ops) -> Result<Self> {
        const LENGTHS: [usize; 3] = [5, 1, 9];
        const FEATURES: usize = 4;
        const TAGS: usize = 17;
        let rows = LENGTHS.iter().sum();

        let mut random = RandomStream::new(0);
        let features = Tensor::from_fn([rows, FEATURES], |_| random.below(9) as u64)?;
        let words = Sequences::new(ops.upload(&features)?, &LENGTHS)?;
        let mut tags = Vec::new();
        for length in LENGTHS {
            tags.push((0..length).map(|_| random.below(TAGS)).collect());
        }

        let config = Config::parse(include_str!("../../../../examples/tagger.cfg"))?;
        let model: Model<Sequences, Sequences> =
            use_ops(ops, || Registry::new().resolve(&config, "model"))?;
        model.seed_random(0);
        let sample_output = Sequences::new(ops.zeros([rows, TAGS], DType::F32)?, &LENGTHS)?;
        model.initialize(&words, &sample_output)?;
        Ok(Self { model, optimizer: Optimizer::adam(0.003), words, tags })
    }

    /// Takes one training step, and returns its loss.
    fn step(&mut self) -> Result<f64> {
        let (guesses, backprop) = self.model.begin_update(&self.words)?;
        let (gradient, loss) = SequenceCategoricalCrossentropy::new().call(&guesses, &self.tags)?;
        backprop.call(gradient)?;
        self.model.finish_update(&mut self.optimizer)?;
        Ok(loss)
    }
}

#[test]
fn the_tagger_trains_with_the_cpus_losses_and_only_the_loss_leaves() -> Result<()> {
    let spy = Spy::on(0);
    let mut on_gpu = Tagger::on(&spy.ops())?;
    let mut on_cpu = Tagger::on(&Ops::cpu())?;
    let mut losses = Vec::new();
    for step in 0..4 {
        spy.take_bytes_downloaded();
        let loss = on_gpu.step()?;
        let expected = on_cpu.step()?;
        assert!((loss / expected - 1.0).abs() < 1e-4, "step {step}: {loss} and {expected}");
        // The loss, and the count of guesses that are no probabilities.
        assert_eq!(spy.take_bytes_downloaded(), 2 * size_of::<f64>(), "step {step}");
        losses.push(loss);
    }
    assert!(losses[3] < 0.9 * losses[0], "{losses:?}");

    let file = on_gpu.model.to_bytes()?;
    on_gpu.model.to_cpu()?;
    assert!(on_gpu.model.to_bytes()? == file, "the file depends on the device");
    Ok(())
}

#[test]
fn a_step_of_the_tagger_runs_each_block_fused() -> Result<()> {
    /// One mixes the embeddings, and four are the encoder.
    const BLOCKS: usize = 5;
    const EMBEDDINGS: usize = 4;
    /// A GPU's time for a small batch goes to launching, so this must not grow unnoticed.
    const MAX_LAUNCHES: usize = 157;

    let spy = Spy::on(0);
    let mut tagger = Tagger::on(&spy.ops())?;
    tagger.step()?;
    spy.take_launches();
    tagger.step()?;
    let launches = spy.take_launches();
    let count = |kernel| launches.iter().filter(|&&launched| launched == kernel).count();

    assert!(launches.len() <= MAX_LAUNCHES, "{} launches: {launches:?}", launches.len());
    assert_eq!(count("maxout_block"), BLOCKS);
    assert_eq!(count("layer_norm_backward"), BLOCKS);
    // The blocks' layer norms and dropouts are part of those two, so only the embeddings launch a
    // dropout: once forwards and once backwards.
    assert_eq!(count("layer_norm"), 0);
    assert_eq!(count("dropout"), 2 * EMBEDDINGS);
    Ok(())
}

#[test]
fn a_block_is_one_launch_after_its_matmul() -> Result<()> {
    let spy = Spy::on(0);
    let ops = spy.ops();
    let x = ops.upload(&Tensor::from_fn([3, 4], |at| at as f32)?)?;
    let model = residual(maxout(4, 3).normalize().dropout(0.5));
    model.to_ops(&ops)?;
    model.initialize(&x, None)?;
    spy.take_launches();

    let (y, backprop) = model.begin_update(&x)?;
    assert_eq!(spy.take_launches(), ["maxout_block"]);
    // The dropout's gradient needs no launch of its own before this one.
    backprop.call(y)?;
    assert_eq!(spy.take_launches()[0], "layer_norm_backward");
    Ok(())
}

/// Takes one step on each device in turn, and returns the averaged weights.
fn train_through(devices: &[Ops]) -> Result<Vec<f64>> {
    let x = Tensor::from_fn([2, 2], |at| at as f32)?;
    let mut adam = Optimizer::adam(0.1);
    let model = relu(3);
    model.seed_random(0);
    model.initialize(&x, None)?;
    for ops in devices {
        model.to_ops(ops)?;
        let (y, backprop) = model.begin_update(&ops.upload(&x)?)?;
        backprop.call(y)?;
        model.finish_update(&mut adam)?;
    }
    model.use_params(&adam.averages(), || Ok(model.get_param("W")?.to_f64_vec()?))
}

#[test]
fn training_goes_on_after_a_move() -> Result<()> {
    let moved = train_through(&[Ops::cpu(), Spy::on(0).ops(), Ops::cpu()])?;
    let stayed = train_through(&[Ops::cpu(), Ops::cpu(), Ops::cpu()])?;
    let agree = moved.iter().zip(&stayed).all(|(a, b)| (a - b).abs() < 1e-6);
    assert!(agree, "{moved:?} and {stayed:?}");
    Ok(())
}
