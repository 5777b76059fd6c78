//! Updates, averages, seeds and losses.

use std::panic::{AssertUnwindSafe, catch_unwind};

use sinnet::layers::{HashEmbed, linear, relu};
use sinnet::loss::{CategoricalCrossentropy, SequenceCategoricalCrossentropy};
use sinnet::schedules::{Schedule, constant, decaying, minibatch, plateau};
use sinnet::{Error, Model, Node, Ops, Optimize, Optimizer, ParamKey, Result, Sequences, Tensor};

use crate::{assert_fails, random};

#[test]
fn a_callback_can_run_twice_and_a_shared_layer_steps_once() -> Result<()> {
    let layer = linear(1);
    let x = Tensor::new([1, 1], vec![1.0f32])?;
    let model = layer.clone() + layer.clone();
    model.initialize(&x, None)?;
    let (_, backprop) = model.begin_update(&x)?;
    assert_eq!(backprop.call(x.clone())?, backprop.call(x.clone())?);
    assert_eq!(layer.get_grad("b")?.as_slice::<f32>()?, [4.0]);
    model.finish_update(&mut Optimizer::sgd(0.5).grad_clip(0.0))?;
    assert_eq!(layer.get_param("b")?.as_slice::<f32>()?, [-2.0]);
    assert_eq!(layer.get_grad("b")?.as_slice::<f32>()?, [0.0]);
    assert_fails(
        model.finish_update(&mut Optimizer::adam(-1.0)),
        "expected learn_rate to be 0 or more, got -1",
    );
    Ok(())
}

#[test]
fn the_unbiased_average_of_a_weight_that_stays_is_that_weight() -> Result<()> {
    let x = Tensor::new([1, 1], vec![1.0f32])?;
    let model = linear(1);
    model.initialize(&x, None)?;
    model.set_param("b", Tensor::new([1], vec![3.0f32])?)?;
    let mut optimizer = Optimizer::sgd(0.0);
    for _ in 0..30 {
        model.begin_update(&x)?.1.call(x.clone())?;
        model.finish_update(&mut optimizer)?;
        let average = &optimizer.unbiased_averages()?[&ParamKey::new(model.id(), "b")];
        assert!((average.as_slice::<f32>()?[0] - 3.0).abs() < 2e-6);
    }
    Ok(())
}

#[test]
fn a_layer_learns_at_its_share_of_the_rate() -> Result<()> {
    let x = Tensor::new([1, 1], vec![1.0f32])?;
    for mut optimizer in [Optimizer::sgd(0.5), Optimizer::adam(0.5)] {
        let [slow, usual] = [linear(1), linear(1)];
        let model = slow.clone() + usual.clone();
        model.initialize(&x, None)?;
        slow.set_learn_rate_factor(0.1);
        model.begin_update(&x)?.1.call(x.clone())?;
        model.finish_update(&mut optimizer)?;
        let short_step = slow.get_param("b")?.as_slice::<f32>()?[0];
        let usual_step = usual.get_param("b")?.as_slice::<f32>()?[0];
        assert!((short_step / usual_step - 0.1).abs() < 1e-7, "{short_step} {usual_step}");

        slow.set_learn_rate_factor(-1.0);
        model.begin_update(&x)?.1.call(x.clone())?;
        assert_fails(model.finish_update(&mut optimizer), "a learn_rate_factor of 0 or more");
    }
    Ok(())
}

#[test]
fn an_optimizer_of_your_own_may_read_the_model() -> Result<()> {
    struct RateFromAttr(Node);
    impl Optimize for RateFromAttr {
        fn update(
            &mut self,
            _: &ParamKey,
            weights: &mut Tensor,
            gradient: &mut Tensor,
        ) -> Result<()> {
            let ops = self.0.ops();
            let rate: f64 = self.0.get_attr("rate")?;
            ops.accumulate(weights, &ops.scale(gradient, -rate)?)?;
            *gradient = ops.zeros_like(gradient)?;
            Ok(())
        }
    }
    let model = linear(1).with_attr("rate", 0.25);
    let x = Tensor::new([1, 1], vec![2.0f32])?;
    model.initialize(&x, None)?;
    let (_, backprop) = model.begin_update(&x)?;
    backprop.call(x)?;
    model.finish_update(&mut RateFromAttr(model.clone().into()))?;
    assert_eq!(model.get_param("b")?.as_slice::<f32>()?, [-0.5]);
    assert_eq!(model.get_grad("b")?.as_slice::<f32>()?, [0.0]);
    Ok(())
}

#[test]
fn use_params_restores_on_every_exit() -> Result<()> {
    let model = linear(3) >> linear(2);
    let x = random(&[2, 4], 0);
    let mut adam = Optimizer::adam(0.1);
    model.initialize(&x, None)?;
    let (_, backprop) = model.begin_update(&x)?;
    backprop.call(random(&[2, 2], 1))?;
    model.finish_update(&mut adam)?;
    let mut averages = adam.averages();
    let before = model.to_bytes()?;

    assert_ne!(model.use_params(&averages, || model.to_bytes())?, before);
    assert_eq!(model.to_bytes()?, before);
    assert_fails(model.use_params(&averages, || Err::<(), _>(Error::invalid("stop"))), "stop");
    assert_eq!(model.to_bytes()?, before);
    let panicking = || model.use_params::<()>(&averages, || panic!("stop"));
    assert!(catch_unwind(AssertUnwindSafe(panicking)).is_err());
    assert_eq!(model.to_bytes()?, before);

    // The last param does not fit, so the others have been swapped by the time of the error.
    let (last_key, _, _) = model.get_gradients().pop().unwrap();
    averages.insert(last_key, random(&[5], 0));
    assert_fails(
        model.use_params(&averages, || Ok(())),
        "chain[1] > linear: expected param \"b\" to be float32 [2]",
    );
    assert_eq!(model.to_bytes()?, before);
    Ok(())
}

#[test]
fn a_seed_fixes_weights_hashes_and_masks() -> Result<()> {
    let ids = Tensor::new([3], vec![1, 2, 3])?;
    let run = |seed| {
        let model = HashEmbed::new(8, 10).dropout(0.2).build() >> relu(30).dropout(0.5);
        model.seed_random(seed);
        model.initialize(&ids, None)?;
        Ok::<_, Error>((model.to_bytes()?, model.begin_update(&ids)?.0))
    };
    assert_eq!(run(1)?, run(1)?);
    assert_ne!(run(1)?.1, run(2)?.1);
    Ok(())
}

#[test]
fn many_threads_predict_with_one_model() -> Result<()> {
    let model = relu(64) >> linear(8);
    let x = random(&[300, 64], 0);
    model.initialize(&x, None)?;
    let expected = model.predict(&x)?;
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..20 {
                    assert!(model.predict(&x).unwrap() == expected);
                }
            });
        }
    });
    Ok(())
}

#[test]
fn all_forms_of_labels_agree_and_wrong_ones_are_refused() -> Result<()> {
    let guesses = Ops::cpu().softmax(&random(&[2, 3], 0), 1.0)?;
    let loss = CategoricalCrossentropy::new().names(["a", "b", "c"]);
    let expected = loss.call(&guesses, &vec![2, 0])?;
    let one_hot = Tensor::new([2, 3], vec![0.0f32, 0.0, 1.0, 1.0, 0.0, 0.0])?;
    assert_eq!(loss.call(&guesses, vec!["c", "a"])?, expected);
    assert_eq!(loss.call(&guesses, &Tensor::new([2], vec![2, 0])?)?, expected);
    assert_eq!(loss.call(&guesses, &one_hot)?, expected);

    assert_fails(loss.call(&guesses, &vec![2]), "expected labels for 2 rows, got 1");
    assert_fails(loss.call(&guesses, &vec![3, 0]), "expected a class number below 3, got 3");
    assert_fails(loss.call(&guesses, &Tensor::new([2], vec![-1, 0])?), "got -1");
    assert_fails(loss.call(&guesses, vec!["a", "cc"]), "unknown label \"cc\"; did you mean \"c\"?");
    assert_fails(loss.call(&guesses, &random(&[2, 3], 0)), "true probabilities from 0 to 1");
    assert_fails(loss.call(&random(&[2, 3], 0), &one_hot), "needs probabilities");
    assert_fails(loss.clone().label_smoothing(0.7).call(&guesses, &vec![2, 0]), "label_smoothing");
    let sequences = Sequences::new(guesses, &[1, 1])?;
    let truths = [vec![0, 1], vec![]];
    assert_fails(
        SequenceCategoricalCrossentropy::new().call(&sequences, &truths),
        "sequence 0: expected labels for 1 rows, got 2",
    );
    Ok(())
}

#[test]
fn radam_treats_a_matrix_as_its_numbers() -> Result<()> {
    let step = |shape: &[usize]| {
        let mut weights = random(shape, 0);
        let mut gradient = random(shape, 1);
        Optimizer::radam(0.1).update(&ParamKey::new(0, "W"), &mut weights, &mut gradient)?;
        Ok::<_, Error>(weights.to_vec::<f32>()?)
    };
    assert_eq!(step(&[3, 4])?, step(&[12])?);
    assert_ne!(step(&[12])?, random(&[12], 0).to_vec::<f32>()?);
    Ok(())
}

#[test]
fn plateau_scales_after_scores_without_a_new_best() {
    let mut optimizer = Optimizer::sgd(plateau(2, 0.5, constant(1.0)));
    let rates = [0.5, 0.6, 0.6, 0.4, 0.5, 0.7, 0.1, 0.1, 0.1, 0.1].map(|score| {
        optimizer.record_score(score);
        optimizer.learn_rate()
    });
    assert_eq!(rates, [1.0, 1.0, 1.0, 0.5, 0.5, 0.5, 0.5, 0.25, 0.25, 0.125]);
}

#[test]
fn a_schedule_that_leaves_its_range_stops_the_update() -> Result<()> {
    let mut optimizer = Optimizer::sgd(Schedule::from_list(vec![0.1, -0.1])?);
    optimizer.step_schedules();
    let updated =
        optimizer.update(&ParamKey::new(0, "W"), &mut random(&[1], 0), &mut random(&[1], 1));
    assert_fails(updated, "expected learn_rate to be 0 or more, got -0.1");
    assert_fails(minibatch(&[1], 0.5), "expected a batch size of 1 or more, got 0.5");
    Ok(())
}

#[test]
fn training_goes_on_alike_after_a_model_and_its_optimizer_are_loaded() -> Result<()> {
    let x = random(&[2, 4], 0);
    let new_model = || linear(3) >> linear(2);
    let new_optimizer = || Optimizer::adam(plateau(1, 0.5, decaying(0.1, 0.5, 0.0)));
    let step = |model: &Model<Tensor, Tensor>, adam: &mut Optimizer| -> Result<()> {
        let (_, backprop) = model.begin_update(&x)?;
        backprop.call(random(&[2, 2], 1))?;
        model.finish_update(adam)?;
        adam.step_schedules();
        adam.record_score(0.0);
        Ok(())
    };

    let model = new_model();
    let mut adam = new_optimizer();
    model.initialize(&x, None)?;
    step(&model, &mut adam)?;
    step(&model, &mut adam)?;
    let state = adam.state_to_bytes(&model)?;

    let loaded = new_model();
    let mut loaded_adam = new_optimizer();
    loaded.from_bytes(&model.to_bytes()?)?;
    loaded_adam.load_state(&loaded, &state)?;

    step(&model, &mut adam)?;
    step(&loaded, &mut loaded_adam)?;
    assert_eq!(loaded.to_bytes()?, model.to_bytes()?);
    assert_eq!(loaded_adam.state_to_bytes(&loaded)?, adam.state_to_bytes(&model)?);

    // A state that does not fit changes nothing.
    assert_fails(loaded_adam.load_state(&linear(3), &state), "expected a layer below 1");
    assert_fails(loaded_adam.load_state(&loaded, &state[..40]), "cut off");
    let (steps, _) = loaded_adam.progress();
    assert_eq!(steps, 3);
    Ok(())
}
