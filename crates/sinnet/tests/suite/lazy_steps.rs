//! Tables that step only the rows of their batch, beside the dense optimizer.

use sinnet::bindings::Statistic;
use sinnet::layers::{Embed, HashEmbed, embed_bag, sparse_linear};
use sinnet::schedules::{Schedule, cyclic_triangular, warmup_linear};
use sinnet::{
    AnyModel, Data, Node, Ops, Optimize, Optimizer, ParamKey, RandomStream, Result, Tensor, Value,
    set_num_threads,
};

use crate::{assert_fails, check_all, compare, random};

const ROWS: usize = 2000;
/// No multiple of a vector's length.
const WIDTH: usize = 19;

#[derive(Clone, Copy, Debug)]
enum Layer {
    Embed,
    HashEmbed,
    EmbedBag,
    SparseLinear,
}

const LAYERS: [Layer; 4] = [Layer::Embed, Layer::HashEmbed, Layer::EmbedBag, Layer::SparseLinear];

/// Hides from a model that its optimizer is built in, which makes every step dense.
struct DenseSteps<'a>(&'a mut Optimizer);

impl Optimize for DenseSteps<'_> {
    fn update(&mut self, key: &ParamKey, weights: &mut Tensor, grad: &mut Tensor) -> Result<()> {
        self.0.update(key, weights, grad)
    }
}

/// A table in training. Runs of one layer have the same first weights and the same batches.
struct Run {
    layer: Layer,
    model: AnyModel,
    optimizer: Optimizer,
    is_dense: bool,
    /// Those of all forward passes so far.
    outputs: Vec<f64>,
}

impl Run {
    fn new(layer: Layer, optimizer: &Optimizer) -> Result<Self> {
        let node: Node = match layer {
            Layer::Embed => Embed::new(WIDTH, ROWS).build().into(),
            Layer::HashEmbed => HashEmbed::new(WIDTH, ROWS).seed(1).build().into(),
            Layer::EmbedBag => embed_bag(WIDTH, ROWS).into(),
            Layer::SparseLinear => sparse_linear(WIDTH, ROWS).into(),
        };
        let run = Self {
            layer,
            model: node.typed(),
            optimizer: optimizer.clone(),
            is_dense: false,
            outputs: Vec::new(),
        };
        run.model.initialize(&run.batch(0, 1)?, None)?;
        let shape = run.model.param_shape(run.name()).unwrap();
        run.model.set_param(run.name(), random(&shape, 1))?;
        Ok(run)
    }

    fn dense(layer: Layer, optimizer: &Optimizer) -> Result<Self> {
        Ok(Self { is_dense: true, ..Self::new(layer, optimizer)? })
    }

    fn name(&self) -> &'static str {
        if let Layer::SparseLinear = self.layer { "W" } else { "E" }
    }

    fn key(&self) -> ParamKey {
        ParamKey::new(self.model.id(), self.name())
    }

    /// As with words, low ids come in nearly every batch, and high ones after hundreds.
    fn batch(&self, step: u64, len: usize) -> Result<Value> {
        let mut stream = RandomStream::new(step);
        let ids =
            Tensor::from_fn([len], |_| (ROWS as f64).powf(stream.uniform(0.0, 1.0)) as i64 - 1)?;
        if let Layer::EmbedBag | Layer::SparseLinear = self.layer {
            let lengths = Tensor::new([len], vec![1i32; len])?;
            return Ok((ids, random(&[len], step), lengths).into_value());
        }
        Ok(ids.into())
    }

    /// The gradient does not depend on the outputs. Where it is near zero, Adam would magnify their rounding.
    fn backward(&mut self, step: u64, len: usize) -> Result<()> {
        let (y, backprop) = self.model.begin_update(&self.batch(step, len)?)?;
        self.outputs.extend(y.rows()?.to_f64_vec()?);
        let dy = random(&[len, WIDTH], step);
        // Some gradients are clipped, and some are as small as `eps`.
        let scale = [1.0, 1e-2, 1e-7][step as usize % 3];
        backprop.call(Ops::cpu().scale(&dy, scale)?.into())?;
        Ok(())
    }

    fn finish_update(&mut self) -> Result<()> {
        if self.is_dense {
            self.model.finish_update(&mut DenseSteps(&mut self.optimizer))?;
        } else {
            self.model.finish_update(&mut self.optimizer)?;
        }
        self.optimizer.step_schedules();
        Ok(())
    }

    fn train(&mut self, steps: std::ops::Range<u64>, batch_len: usize) -> Result<()> {
        for step in steps {
            self.backward(step, batch_len)?;
            self.finish_update()?;
        }
        Ok(())
    }

    /// Changes a value of a row that is often used, and one of a row that is not.
    fn edit_weights(&mut self) -> Result<()> {
        let mut weights = self.model.get_param(self.name())?;
        let values = weights.as_mut_slice::<f32>()?;
        values[1] = 0.0;
        values[ROWS * WIDTH - 1] += 0.5;
        self.model.set_param(self.name(), weights)
    }

    fn last_step_was_lazy(&mut self) -> bool {
        let key = self.key();
        self.optimizer.memory_mut()[&key].has_table()
    }

    /// The weights, and the statistics that the optimizer keeps.
    fn arrays(&self) -> Result<Vec<Tensor>> {
        let mut arrays = vec![self.model.get_param(self.name())?];
        let mut memory = self.optimizer.clone().memory_mut().remove(&self.key()).unwrap();
        for statistic in Statistic::ALL {
            arrays.extend(memory.open(statistic)?.cloned());
        }
        Ok(arrays)
    }

    /// A new run, from the bytes that this one saves.
    fn resumed(&self, settings: &Optimizer) -> Result<Self> {
        let mut run = Self::new(self.layer, settings)?;
        run.outputs = self.outputs.clone();
        run.model.from_bytes(&self.model.to_bytes()?)?;
        run.optimizer.load_state(&run.model, &self.optimizer.state_to_bytes(&self.model)?)?;
        Ok(run)
    }
}

/// Fails unless the arrays agree to what a few hundred roundings do to the largest value of each.
fn expect_close(dense: &Run, lazy: &Run) -> Result<()> {
    compare("the outputs", &dense.outputs, &lazy.outputs, 1e-5)?;
    let expected = dense.arrays()?;
    let actual = lazy.arrays()?;
    assert_eq!(expected.len(), actual.len());
    for (index, (expected, actual)) in expected.iter().zip(&actual).enumerate() {
        let largest = expected.to_f64_vec()?.into_iter().map(f64::abs).fold(1e-30, f64::max);
        let scaled = |array| Ops::cpu().scale(array, 1.0 / largest)?.to_f64_vec();
        compare(&format!("array {index}"), &scaled(expected)?, &scaled(actual)?, 1e-5)?;
    }
    Ok(())
}

/// Settings for which rows can catch up in closed form.
fn random_optimizer(stream: &mut RandomStream) -> Optimizer {
    let rates =
        [0.01.into(), warmup_linear(0.02, 60.0, 250.0), cyclic_triangular(1e-4, 0.02, 15.0)];
    let rate: Schedule = rates[stream.below(3)].clone();
    let optimizer = match stream.below(6) {
        0 => Optimizer::sgd(rate),
        1 => Optimizer::radam(rate),
        2 => Optimizer::adam(rate).betas(0.9, 0.98),
        3 => Optimizer::adam(rate).betas(cyclic_triangular(0.5, 0.95, 20.0), 0.999),
        _ => Optimizer::adam(rate),
    };
    optimizer
        .eps([1e-8, 1e-4][stream.below(2)])
        .l2([0.0, 0.1][stream.below(2)])
        .grad_clip([0.0, 1.0][stream.below(2)])
        .use_averages(stream.below(4) > 0)
}

#[test]
fn lazy_steps_equal_dense_ones_within_rounding() {
    let seeds = (0..24).map(|seed| (format!("seed {seed}"), seed));
    check_all(seeds, |seed| {
        let optimizer = random_optimizer(&mut RandomStream::new(seed));
        let layer = LAYERS[seed as usize % 3];
        let mut lazy = Run::new(layer, &optimizer)?;
        let mut dense = Run::dense(layer, &optimizer)?;
        lazy.train(0..200, 12)?;
        dense.train(0..200, 12)?;
        assert!(lazy.last_step_was_lazy() && !dense.last_step_was_lazy());
        expect_close(&dense, &lazy)
    });
}

#[test]
fn a_run_outlasts_its_history() -> Result<()> {
    let optimizer = Optimizer::adam(0.01).l2(0.1);
    let mut lazy = Run::new(Layer::Embed, &optimizer)?;
    let mut dense = Run::dense(Layer::Embed, &optimizer)?;
    lazy.train(0..1100, 4)?;
    dense.train(0..1100, 4)?;
    expect_close(&dense, &lazy)?;

    let early_len = {
        let mut early = Run::new(Layer::Embed, &optimizer)?;
        early.train(0..500, 4)?;
        early.optimizer.state_to_bytes(&early.model)?.len()
    };
    assert!(lazy.optimizer.state_to_bytes(&lazy.model)?.len() <= early_len);
    Ok(())
}

#[test]
fn settings_without_a_closed_form_take_dense_steps() -> Result<()> {
    let adam = || Optimizer::adam(0.01);
    let penalized = adam().l2(0.1).l2_is_weight_decay(false);
    for optimizer in [penalized, adam().betas(0.9, 0.5), adam().eps(1e-20)] {
        let mut run = Run::new(Layer::HashEmbed, &optimizer)?;
        let mut dense = Run::dense(Layer::HashEmbed, &optimizer)?;
        run.train(0..20, 12)?;
        dense.train(0..20, 12)?;
        assert!(run.arrays()? == dense.arrays()?);
    }
    Ok(())
}

#[test]
fn a_table_follows_changes_between_its_steps() {
    type Change = fn(&mut Run) -> Result<()>;
    let changes: [(&str, Change); 7] = [
        ("new weights", |run| {
            let shape = run.model.param_shape(run.name()).unwrap();
            run.model.set_param(run.name(), random(&shape, 2))
        }),
        ("a few new weights", Run::edit_weights),
        ("a gradient for every row", |run| {
            let shape = run.model.param_shape(run.name()).unwrap();
            run.model.inc_grad(run.name(), &random(&shape, 2))
        }),
        ("another optimizer", |run| {
            run.backward(1000, 12)?;
            run.model.finish_update(&mut Optimizer::sgd(0.1))
        }),
        ("another eps", |run| {
            run.optimizer = run.optimizer.clone().eps(1e-3);
            Ok(())
        }),
        ("no more averages", |run| {
            run.optimizer = run.optimizer.clone().use_averages(false);
            Ok(())
        }),
        ("a step without a batch", Run::finish_update),
    ];
    check_all(changes.map(|(name, change)| (name.to_owned(), change)), |change| {
        for layer in LAYERS {
            let optimizer = Optimizer::adam(0.01).l2(0.1);
            let mut runs = [Run::dense(layer, &optimizer)?, Run::new(layer, &optimizer)?];
            for run in &mut runs {
                run.train(0..11, 12)?;
                change(run)?;
                run.train(11..30, 12)?;
            }
            assert!(runs[1].last_step_was_lazy());
            expect_close(&runs[0], &runs[1])?;
        }
        Ok(())
    });
}

#[test]
fn a_table_stays_lazy_and_resumes_exactly_while_it_is_edited() -> Result<()> {
    for layer in LAYERS {
        let optimizer = Optimizer::adam(0.01).l2(0.1);
        let mut dense = Run::dense(layer, &optimizer)?;
        let mut lazy = Run::new(layer, &optimizer)?;
        let mut resumed = Run::new(layer, &optimizer)?;
        for step in 0..12 {
            for run in [&mut dense, &mut lazy, &mut resumed] {
                run.train(step..step + 1, 12)?;
                run.edit_weights()?;
            }
            assert!(lazy.last_step_was_lazy());
            resumed = resumed.resumed(&optimizer)?;
        }
        expect_close(&dense, &lazy)?;
        assert!(resumed.arrays()? == lazy.arrays()?);
    }
    Ok(())
}

#[test]
fn huge_and_infinite_moments_decay_as_in_dense_steps() -> Result<()> {
    let optimizer = Optimizer::adam(0.01).betas(0.1, 0.65).grad_clip(0.0);
    // The square of the first overflows. Of the second's, 200 steps leave a fraction of 4e-38.
    for (size, idle_steps) in [(1e25, 600), (1e19, 200)] {
        let mut runs = [Run::dense(Layer::Embed, &optimizer)?, Run::new(Layer::Embed, &optimizer)?];
        for run in &mut runs {
            let gradient =
                Tensor::from_fn([ROWS, WIDTH], |index| if index == 0 { size } else { 0.0f32 })?;
            run.model.inc_grad("E", &gradient)?;
            for _ in 0..=idle_steps {
                run.finish_update()?;
            }
        }
        assert!(runs[1].last_step_was_lazy());
        for (dense, lazy) in runs[0].arrays()?.iter().zip(runs[1].arrays()?) {
            let expected = dense.as_slice::<f32>()?[0];
            let actual = lazy.as_slice::<f32>()?[0];
            let is_close =
                expected.is_finite() && (actual - expected).abs() <= 1e-4 * expected.abs();
            assert!(actual == expected || is_close, "{actual}, not {expected}, after {size}");
        }
    }
    Ok(())
}

#[test]
fn every_reader_sees_present_values() -> Result<()> {
    type Read = fn(&Run, &Value) -> Result<Value>;
    let readers: [Read; 6] = [
        |run, x| run.model.predict(x),
        |run, x| run.model.copy()?.predict(x),
        |run, x| run.model.compile()?.predict(x),
        |run, x| run.resumed(&run.optimizer)?.model.predict(x),
        |run, x| run.model.use_params(&run.optimizer.averages(), || run.model.predict(x)),
        |run, x| {
            run.model.to_ops(&Ops::cpu())?;
            run.model.predict(x)
        },
    ];
    for layer in LAYERS {
        let optimizer = Optimizer::adam(0.01);
        let mut lazy = Run::new(layer, &optimizer)?;
        let mut dense = Run::dense(layer, &optimizer)?;
        for (round, read) in (0..).zip(readers) {
            // The rows of the round's first batch are behind, and still have momentum.
            let steps = 5 * round..5 * round + 5;
            let x = lazy.batch(steps.start, 12)?;
            lazy.train(steps.clone(), 12)?;
            dense.train(steps, 12)?;
            let expected = read(&dense, &x)?.rows()?.to_f64_vec()?;
            compare("the output", &expected, &read(&lazy, &x)?.rows()?.to_f64_vec()?, 1e-5)?;
        }
    }
    Ok(())
}

#[test]
fn reading_saving_and_resuming_change_no_later_bit() {
    let seeds = (0..6).map(|seed| (format!("seed {seed}"), seed));
    check_all(seeds, |seed| {
        let mut stream = RandomStream::new(seed);
        let optimizer = random_optimizer(&mut stream);
        let layer = LAYERS[seed as usize % 3];
        let mut unbroken = Run::new(layer, &optimizer)?;
        let mut run = Run::new(layer, &optimizer)?;
        // Past the end of the history, and with some batches that touch most rows.
        for step in 0..560 {
            let batch_len = if (9..11).contains(&step) { 8000 } else { 12 };
            unbroken.train(step..step + 1, batch_len)?;
            run.backward(step, batch_len)?;
            if stream.below(30) == 0 {
                run.model.set_grad(run.name(), &run.model.get_grad(run.name())?)?;
            }
            run.finish_update()?;
            match stream.below(60) {
                0 => run = run.resumed(&optimizer)?,
                1 => run.model.use_params(&run.optimizer.averages(), || Ok(()))?,
                2 => drop(run.arrays()?),
                3 => drop(run.model.compile()?),
                _ => {}
            }
        }
        assert!(run.last_step_was_lazy());
        assert!(run.outputs == unbroken.outputs);
        assert!(run.arrays()? == unbroken.arrays()?);
        let saved = run.optimizer.state_to_bytes(&run.model)?;
        assert!(saved == unbroken.optimizer.state_to_bytes(&unbroken.model)?);
        Ok(())
    });
}

#[test]
fn threads_change_no_bit() -> Result<()> {
    let train_with = |threads| {
        set_num_threads(threads)?;
        // Wide enough for several chunks of rows.
        let model = HashEmbed::new(300, 3000).seed(1).build();
        let mut adam = Optimizer::adam(0.01);
        model.seed_random(0);
        model.initialize(&Tensor::new([1], vec![0u64])?, None)?;
        for step in 0..5 {
            let ids = Tensor::from_fn([100], |index| step * 50 + index as u64)?;
            let (y, backprop) = model.begin_update(&ids)?;
            backprop.call(y)?;
            model.finish_update(&mut adam)?;
        }
        assert!(adam.memory_mut().values().all(|memory| memory.has_table()));
        model.to_bytes()
    };
    let usual_count = sinnet::num_threads()?;
    assert!(train_with(1)? == train_with(3)?);
    Ok(set_num_threads(usual_count)?)
}

#[test]
fn threads_predict_while_a_table_trains() -> Result<()> {
    let optimizer = Optimizer::adam(0.01);
    let mut alone = Run::new(Layer::Embed, &optimizer)?;
    let x = alone.batch(0, 12)?;
    let mut outputs = vec![alone.model.predict(&x)?.rows()?.clone()];
    for step in 0..40 {
        alone.train(step..step + 1, 12)?;
        outputs.push(alone.model.predict(&x)?.rows()?.clone());
    }

    let mut run = Run::new(Layer::Embed, &optimizer)?;
    let model = run.model.clone();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for _ in 0..200 {
                assert!(outputs.contains(model.predict(&x).unwrap().rows().unwrap()));
                model.get_param("E").unwrap();
            }
        });
        run.train(0..40, 12)
    })?;
    assert!(run.arrays()? == alone.arrays()?);
    Ok(())
}

#[test]
fn the_state_of_another_table_or_a_damaged_one_is_refused() -> Result<()> {
    let mut run = Run::new(Layer::Embed, &Optimizer::adam(0.01))?;
    run.train(0..3, 12)?;
    let saved = run.optimizer.state_to_bytes(&run.model)?;
    let other = Embed::new(WIDTH, ROWS + 1).build();
    assert_fails(run.optimizer.load_state(&other, &saved), "of shape [2001, 19]");

    // The bytes around the end of the rows' counts of steps, and the history, come last.
    let mut refusals = 0;
    for position in saved.len() - 300..saved.len() {
        let mut damaged = saved.clone();
        damaged[position] ^= 0xc0;
        match run.optimizer.load_state(&run.model, &damaged) {
            Ok(()) => drop(run.optimizer.averages()),
            Err(_) => refusals += 1,
        }
    }
    assert!(refusals > 150, "{refusals}");
    Ok(())
}

#[test]
fn a_bag_gives_no_gradient_for_its_values_from_weights_that_have_changed() -> Result<()> {
    let mut run = Run::new(Layer::EmbedBag, &Optimizer::sgd(0.1))?;
    run.train(0..2, 8)?;
    let (y, backprop) = run.model.begin_update(&run.batch(2, 8)?)?;
    run.train(3..4, 8)?;
    assert!(run.last_step_was_lazy());
    assert_fails(backprop.call(y.clone()), "the table has changed since the forward pass");
    backprop.call_for_params(y)
}
