//! Fused training against the layers run one by one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use sinnet::layers::{expand_window, maxout, with_array, with_debug};
use sinnet::{Model, Optimizer, Order, Result, Sequences, Value};

use crate::plan::{tagger, words};
use crate::table::params;
use crate::{compare, random};

/// A copy whose layers are all watched, and so must each be called.
fn unfused(
    model: &Model<Sequences, Sequences>,
    calls: &Arc<AtomicUsize>,
) -> Result<Model<Sequences, Sequences>> {
    let twin = model.copy()?;
    for node in twin.walk(Order::BreadthFirst) {
        let calls = calls.clone();
        with_debug(node.typed::<Value, Value>(), move |_, _| {
            Ok(calls.fetch_add(1, Ordering::Relaxed))
        });
    }
    Ok(twin)
}

/// Every gradient of the input in 20 steps, and then the params.
fn train(
    model: &Model<Sequences, Sequences>,
    mut optimizer: Optimizer,
    batch: impl Fn(&[usize], u64) -> Sequences,
) -> Result<Vec<f64>> {
    let mut numbers = Vec::new();
    model.seed_random(1);
    for step in 0..20 {
        let x = batch([&[5, 0, 1, 60, 2, 2][..], &[1], &[3; 30]][step % 3], step as u64);
        let (y, backprop) = model.begin_update(&x)?;
        numbers.extend(
            backprop
                .call(Sequences::new(random(y.data().shape(), step as u64), y.lengths())?)?
                .data()
                .to_f64_vec()?,
        );
        model.finish_update(&mut optimizer)?;
    }
    for (node, name) in params(model) {
        numbers.extend(node.get_param(&name)?.to_f64_vec()?);
    }
    Ok(numbers)
}

#[test]
fn twenty_steps_of_a_tagger_match_the_unfused_path_with_any_pad() -> Result<()> {
    let shapes =
        [(&[1, 1, 1, 1][..], 4), (&[1, 1, 1, 1], 2), (&[1, 1], 0), (&[1, 1], 7), (&[2, 0, 1], 3)];
    for ((reaches, pad), dropout) in shapes.into_iter().zip([0.1, 0.1, 0.0, 0.3, 0.1]) {
        for optimizer in [|| Optimizer::sgd(0.01), || Optimizer::adam(0.001)] {
            let (model, calls) = (tagger(10, reaches, pad, dropout)?, Arc::default());
            let expected = train(&unfused(&model, &calls)?, optimizer(), words)?;
            compare(
                &format!("{reaches:?}, pad {pad}"),
                &expected,
                &train(&model, optimizer(), words)?,
                1e-5,
            )?;
            assert!(calls.load(Ordering::Relaxed) >= 40 * model.walk(Order::BreadthFirst).len());
        }
    }
    Ok(())
}

#[test]
fn plain_blocks_give_the_unfused_gradient_of_their_input() -> Result<()> {
    let batch = |lengths: &[usize], seed| {
        Sequences::new(random(&[lengths.iter().sum(), 3], seed), lengths).unwrap()
    };
    let model = with_array(
        expand_window(1) >> maxout(7, 2) >> expand_window(2) >> maxout(4, 3).dropout(0.2),
        3,
    );
    model.seed_random(0);
    model.initialize(&batch(&[2], 0), None)?;
    let expected = train(&unfused(&model, &Arc::default())?, Optimizer::sgd(0.01), batch)?;
    compare("the numbers", &expected, &train(&model, Optimizer::sgd(0.01), batch)?, 1e-5)
}
