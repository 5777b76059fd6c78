//! A layer of your own, trained between built-in ones.
//!
//! Run it with `cargo run --example custom_layer`.

use sinnet::initializers::constant_init;
use sinnet::layers::{relu, softmax};
use sinnet::loss::CategoricalCrossentropy;
use sinnet::{Backprop, Mode, Model, Node, Optimizer, Result, Tensor};

/// Multiplies each column by a learnt factor.
fn scale() -> Model<Tensor, Tensor> {
    Model::new("scale", forward)
        .with_dim("nI", None)
        .with_param("factors", &["nI"], constant_init(1.0))
        .with_init(|node, x, _| {
            node.infer_dim("nI", x)?;
            node.allocate_params()
        })
}

fn forward(node: &Node, x: Tensor, _: Mode) -> Result<(Tensor, Backprop<Tensor, Tensor>)> {
    let (node, ops, factors) = (node.clone(), node.ops(), node.get_param("factors")?);
    let y = ops.multiply(&x, &factors)?;
    let backprop = move |dy| {
        node.inc_grad("factors", &ops.sum_rows(&ops.multiply(&dy, &x)?)?)?;
        Ok(ops.multiply(&dy, &factors)?)
    };
    Ok((y, Backprop::new(backprop)))
}

/// Learns exclusive or, and returns the probabilities of its two classes for each input.
fn train() -> Result<Tensor> {
    let x = Tensor::new([4, 2], vec![0.0f32, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0])?;
    let classes = vec![0, 1, 1, 0];

    let model = relu(16) >> scale() >> softmax(2);
    model.seed_random(0);
    model.initialize(&x, None)?;

    let (loss, mut adam) = (CategoricalCrossentropy::new(), Optimizer::adam(0.02));
    for _ in 0..200 {
        let (guess, backprop) = model.begin_update(&x)?;
        backprop.call(loss.gradient(&guess, &classes)?)?;
        model.finish_update(&mut adam)?;
    }
    model.use_params(&adam.averages(), || model.predict(&x))
}

fn main() -> Result<()> {
    for row in train()?.as_slice::<f32>()?.chunks(2) {
        println!("{row:.3?}");
    }
    Ok(())
}

#[test]
fn it_learns() -> Result<()> {
    let rounded: Vec<f32> = train()?.as_slice::<f32>()?.iter().map(|p| p.round()).collect();
    assert_eq!(rounded, [1.0, 0.0, 0.0, 1.0, 0.0, 1.0, 1.0, 0.0]);
    Ok(())
}
