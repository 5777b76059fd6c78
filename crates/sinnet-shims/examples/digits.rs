//! Trains a layer of PyTorch or MXNet between two of Sinnet's, on the handwritten digits.
//!
//! Run it with `cargo run -p sinnet-shims --example digits -- pytorch`, or `mxnet`.

use sinnet::layers::{relu, softmax};
use sinnet::loss::CategoricalCrossentropy;
use sinnet::{Error, Model, Ops, Optimizer, RandomStream, Result, Tensor};
use sinnet_shims::{PythonObject, mxnet, pytorch};

const PYTORCH: &str = "
import torch
torch.manual_seed(0)
torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU())
";

const MXNET: &str = "
from sinnet.api import enable_mxnet
enable_mxnet()
import mxnet
mxnet.random.seed(0)
block = mxnet.gluon.nn.Dense(64, activation='relu')
block.initialize()
block
";

type Network = Model<Tensor, Tensor>;

struct Digits {
    /// `(rows, 64)`, from 0 to 1.
    pixels: Tensor,
    /// The digit that each row shows.
    labels: Vec<usize>,
}

fn load_digits() -> Result<Digits> {
    let mut pixels = Vec::new();
    let mut labels = Vec::new();
    for line in include_str!("../../../examples/digits.csv").lines().skip(1) {
        // Each line has 64 pixels from 0 to 16, and then the digit.
        for (column, cell) in line.split(',').enumerate() {
            let number: usize = cell.parse().map_err(Error::custom)?;
            if column < 64 {
                pixels.push(number as f32 / 16.0);
            } else {
                labels.push(number);
            }
        }
    }
    Ok(Digits { pixels: Tensor::new([labels.len(), 64], pixels)?, labels })
}

fn middle_layer(framework: &str) -> Result<Network> {
    match framework {
        "pytorch" => pytorch(&PythonObject::evaluate(PYTORCH)?),
        "mxnet" => mxnet(&PythonObject::evaluate(MXNET)?),
        other => Err(Error::unknown("framework", other, ["pytorch", "mxnet"])),
    }
}

/// Trains on `rows` for 20 epochs. Returns the optimizer, which holds the averages of the weights.
fn train(model: &Network, digits: &Digits, mut rows: Vec<usize>) -> Result<Optimizer> {
    let loss = CategoricalCrossentropy::new();
    let mut adam = Optimizer::adam(0.005);
    let mut random = RandomStream::new(0);
    for _ in 0..20 {
        random.shuffle(&mut rows);
        for batch in rows.chunks(32) {
            let pixels = Ops::cpu().take_rows(&digits.pixels, batch)?;
            let labels: Vec<usize> = batch.iter().map(|&row| digits.labels[row]).collect();
            let (guesses, backprop) = model.begin_update(&pixels)?;
            backprop.call(loss.gradient(&guesses, &labels)?)?;
            model.finish_update(&mut adam)?;
        }
    }
    Ok(adam)
}

/// The share of `rows` in which the right digit has the highest score.
fn accuracy(model: &Network, digits: &Digits, rows: &[usize]) -> Result<f64> {
    let all_scores = model.predict(&digits.pixels)?.to_vec::<f32>()?;
    let mut right = 0;
    for &row in rows {
        let scores = &all_scores[10 * row..10 * (row + 1)];
        let score_of_label = scores[digits.labels[row]];
        if scores.iter().all(|&score| score <= score_of_label) {
            right += 1;
        }
    }
    Ok(f64::from(right) / rows.len() as f64)
}

/// Holds out every fifth row, trains on the others, and returns the accuracy on the held-out ones.
fn train_and_evaluate(framework: &str) -> Result<f64> {
    let digits = load_digits()?;
    let (held_out_rows, training_rows): (Vec<usize>, Vec<usize>) =
        (0..digits.labels.len()).partition(|row| row % 5 == 0);

    let model = relu(64) >> middle_layer(framework)? >> softmax(10);
    model.seed_random(0);
    model.initialize(&digits.pixels, None)?;

    let adam = train(&model, &digits, training_rows)?;
    model.use_params(&adam.averages(), || accuracy(&model, &digits, &held_out_rows))
}

fn main() -> Result<()> {
    let framework = std::env::args().nth(1).unwrap_or("pytorch".into());
    let accuracy = train_and_evaluate(&framework)?;
    println!("{:.2}% of the held-out digits are right", 100.0 * accuracy);
    Ok(())
}

#[test]
fn both_frameworks_learn() -> Result<()> {
    for framework in ["pytorch", "mxnet"] {
        let accuracy = train_and_evaluate(framework)?;
        assert!((0.95..1.0).contains(&accuracy), "{framework}: {accuracy}");
    }
    Ok(())
}
