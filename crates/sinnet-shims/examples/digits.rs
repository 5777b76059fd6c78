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

/// The pixels `(rows, 64)`, from 0 to 1, and each row's digit.
fn load_digits() -> Result<(Tensor, Vec<usize>)> {
    let (mut pixels, mut digits) = (Vec::new(), Vec::new());
    for line in include_str!("../../../examples/digits.csv").lines().skip(1) {
        let mut cells = line
            .split(',')
            .map(str::parse)
            .collect::<Result<Vec<usize>, _>>()
            .map_err(Error::custom)?;
        digits.extend(cells.pop());
        pixels.extend(cells.into_iter().map(|ink| ink as f32 / 16.0));
    }
    Ok((Tensor::new([digits.len(), 64], pixels)?, digits))
}

/// The share of held-out digits that the trained model gets right.
fn train(framework: &str) -> Result<f64> {
    let middle: Model<Tensor, Tensor> = match framework {
        "pytorch" => pytorch(&PythonObject::evaluate(PYTORCH)?)?,
        "mxnet" => mxnet(&PythonObject::evaluate(MXNET)?)?,
        other => return Err(Error::unknown("framework", other, ["pytorch", "mxnet"])),
    };
    let (model, (pixels, digits)) = (relu(64) >> middle >> softmax(10), load_digits()?);
    model.seed_random(0);
    model.initialize(&pixels, None)?;

    let (held_out, mut rows): (Vec<usize>, Vec<usize>) =
        (0..digits.len()).partition(|row| row % 5 == 0);
    let (loss, mut adam, mut random) =
        (CategoricalCrossentropy::new(), Optimizer::adam(0.005), RandomStream::new(0));
    for _ in 0..20 {
        random.shuffle(&mut rows);
        for batch in rows.chunks(32) {
            let (guesses, backprop) = model.begin_update(&Ops::cpu().take_rows(&pixels, batch)?)?;
            backprop.call(
                loss.gradient(&guesses, &Vec::from_iter(batch.iter().map(|&row| digits[row])))?,
            )?;
            model.finish_update(&mut adam)?;
        }
    }
    let guesses = model.use_params(&adam.averages(), || model.predict(&pixels))?.to_vec::<f32>()?;
    let is_right = |row: usize| {
        guesses[10 * row..][..10].iter().all(|&guess| guess <= guesses[10 * row + digits[row]])
    };
    Ok(held_out.iter().filter(|&&row| is_right(row)).count() as f64 / held_out.len() as f64)
}

fn main() -> Result<()> {
    let accuracy = train(&std::env::args().nth(1).unwrap_or("pytorch".into()))?;
    println!("{:.2}% of the held-out digits are right", 100.0 * accuracy);
    Ok(())
}

#[test]
fn both_frameworks_learn() -> Result<()> {
    for framework in ["pytorch", "mxnet"] {
        assert!((0.95..1.0).contains(&train(framework)?), "{framework}");
    }
    Ok(())
}
