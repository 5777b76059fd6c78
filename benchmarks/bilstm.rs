//! Sinnet's side of `bilstm.py`, which makes the folder that this reads.
//!
//! Usage: bilstm FOLDER forward|train|check

use std::fs;
use std::path::Path;
use std::time::Instant;

use sinnet::layers::{Lstm, with_padded};
use sinnet::{DType, Error, Model, Result, Sequences, Tensor};

const WIDTH: usize = 300;
const USAGE: &str = "usage: bilstm FOLDER forward|train|check";

type BiLstm = Model<Sequences, Sequences>;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, folder, work] = arguments.as_slice() else {
        return Err(Error::invalid(USAGE));
    };
    let folder = Path::new(folder);
    let model: BiLstm = with_padded(Lstm::new(WIDTH).bi(true).depth(2).build());
    model.from_disk(folder.join("model.bin"))?;
    let batches = read_batches(folder)?;

    let start = Instant::now();
    match work.as_str() {
        "forward" => predict(&model, &batches)?,
        "train" => train(&model, &batches)?,
        "check" => save_results(&model, &batches, &folder.join("y_and_dx.f32"))?,
        _ => return Err(Error::invalid(USAGE)),
    }
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}

/// `x.f32` has a row for each word, and `lengths.json` the sentences' lengths in each batch.
fn read_batches(folder: &Path) -> Result<Vec<Sequences>> {
    let batch_lengths: Vec<Vec<usize>> =
        serde_json::from_slice(&fs::read(folder.join("lengths.json"))?).map_err(Error::custom)?;
    let file = fs::read(folder.join("x.f32"))?;

    let mut remaining = file.as_slice();
    let mut batches = Vec::new();
    for lengths in &batch_lengths {
        let rows: usize = lengths.iter().sum();
        let Some(bytes) = remaining.split_off(..rows * WIDTH * size_of::<f32>()) else {
            return Err(Error::invalid("x.f32 has fewer rows than lengths.json asks for"));
        };
        let data = Tensor::from_le_bytes([rows, WIDTH], DType::F32, bytes)?;
        batches.push(Sequences::new(data, lengths)?);
    }
    Ok(batches)
}

fn predict(model: &BiLstm, batches: &[Sequences]) -> Result<()> {
    for x in batches {
        model.predict(x)?;
    }
    Ok(())
}

/// The input serves as the output's gradient.
fn train(model: &BiLstm, batches: &[Sequences]) -> Result<()> {
    for x in batches {
        let (_y, backprop) = model.begin_update(x)?;
        backprop.call(x.clone())?;
    }
    Ok(())
}

/// Writes each batch's output and then its input's gradient, to be compared with the peers'.
fn save_results(model: &BiLstm, batches: &[Sequences], path: &Path) -> Result<()> {
    let mut bytes = Vec::new();
    for x in batches {
        let (y, backprop) = model.begin_update(x)?;
        let dx = backprop.call(x.clone())?;
        bytes.extend(y.data().to_le_bytes()?);
        bytes.extend(dx.data().to_le_bytes()?);
    }
    Ok(fs::write(path, bytes)?)
}
