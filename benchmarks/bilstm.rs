//! Sinnet's side of `bilstm.py`, which makes the folder that this reads.
//!
//! Usage: bilstm FOLDER forward|train|check

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use sinnet::layers::{Lstm, with_padded};
use sinnet::{DType, Error, Result, Sequences, Tensor};

const WIDTH: usize = 300;

fn main() -> Result<()> {
    let [_, folder, work] = <[String; 3]>::try_from(Vec::from_iter(std::env::args()))
        .map_err(|_| Error::invalid("usage: bilstm FOLDER forward|train|check"))?;
    let folder = PathBuf::from(folder);
    let model = with_padded(Lstm::new(WIDTH).bi(true).depth(2).build());
    model.from_disk(folder.join("model.bin"))?;

    let batch_lengths: Vec<Vec<usize>> =
        serde_json::from_slice(&fs::read(folder.join("lengths.json"))?).map_err(Error::custom)?;
    let (values, mut batches) = (fs::read(folder.join("x.f32"))?, Vec::new());
    let mut rest = &values[..];
    for lengths in &batch_lengths {
        let (rows, own) = (lengths.iter().sum(), rest);
        rest = &own[4 * rows * WIDTH..];
        batches.push(Sequences::new(
            Tensor::from_le_bytes([rows, WIDTH], DType::F32, &own[..4 * rows * WIDTH])?,
            lengths,
        )?);
    }

    let (start, mut outputs) = (Instant::now(), Vec::new());
    for x in &batches {
        match work.as_str() {
            "forward" => drop(model.predict(x)?),
            "train" => drop(model.begin_update(x)?.1.call(x.clone())?),
            _ => {
                let (y, backprop) = model.begin_update(x)?;
                outputs.extend([
                    y.data().to_le_bytes()?,
                    backprop.call(x.clone())?.data().to_le_bytes()?,
                ]);
            }
        }
    }
    println!("{}", start.elapsed().as_secs_f64());
    Ok(fs::write(folder.join("y_and_dx.f32"), outputs.concat())?)
}
