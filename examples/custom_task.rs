//! A task of your own, and a `sinnet` command that has it.
//!
//! An encoder turns an image of a digit into a short code. From that code a classifier names the
//! digit, and a decoder redraws the image. The three models train together.
//!
//! ```text
//! cargo run --example custom_task -- train examples/custom_task/config.cfg --output model
//! cargo run --example custom_task -- evaluate model examples/digits.csv
//! cargo run --example custom_task -- predict model examples/digits.csv
//! ```

use std::io::Write;
use std::process::ExitCode;

use serde::{Deserialize, Serialize};
use sinnet::config::{Registry, Signature};
use sinnet::loss::{CategoricalCrossentropy, L2Distance};
use sinnet::{AnyModel, Error, Model, Result, Tensor};
use sinnet_train::{
    Example, Input, Losses, Metric, Scores, Task, TaskConfig, TaskState, TaskType, TrainingData,
};

const PIXELS: usize = 64;

/// A row of the CSV file: 64 pixels, and then the digit if it is known.
struct Image {
    pixels: Vec<f32>,
    digit: Option<usize>,
}

impl Image {
    fn parse(row: &str) -> Result<Self> {
        let cells: Vec<&str> = row.split(',').map(str::trim).collect();
        if cells.len() != PIXELS && cells.len() != PIXELS + 1 {
            return Err(Error::mismatch(format!("{PIXELS} pixels and a digit"), cells.len()));
        }
        let mut pixels = Vec::new();
        for cell in &cells[..PIXELS] {
            pixels.push(cell.parse().map_err(|_| Error::mismatch("a number", cell))?);
        }
        let digit = match cells.get(PIXELS) {
            Some(cell) => Some(cell.parse().map_err(|_| Error::mismatch("a digit", cell))?),
            None => None,
        };
        Ok(Self { pixels, digit })
    }
}

struct DigitsAutoencoder {
    encoder: Model<Tensor, Tensor>,
    classifier: Model<Tensor, Tensor>,
    decoder: Model<Tensor, Tensor>,
    /// How much redrawing counts beside classifying. It is a setting of the config.
    reconstruction_weight: f64,
    /// The largest pixel of the training data. It is learnt, so it must be saved.
    max_pixel: f32,
}

/// What the task saves in the model folder besides its weights.
#[derive(Serialize, Deserialize)]
struct SavedState {
    max_pixel: f32,
}

impl DigitsAutoencoder {
    fn new(config: &TaskConfig<'_>) -> Result<Self> {
        Ok(Self {
            encoder: config.resolve("model.encoder")?,
            classifier: config.resolve("model.classifier")?,
            decoder: config.resolve("model.decoder")?,
            reconstruction_weight: config.settings().get("reconstruction_weight")?,
            max_pixel: 1.0,
        })
    }

    /// A `(images, 64)` matrix of values from 0 to 1, on the models' device.
    fn encode(&self, images: &[&Image]) -> Result<Tensor> {
        let pixels = images.iter().flat_map(|image| &image.pixels);
        let scaled = pixels.map(|pixel| pixel / self.max_pixel).collect();
        Ok(self.encoder.ops().upload(&Tensor::new([images.len(), PIXELS], scaled)?)?)
    }

    /// The likeliest digit for each row of `codes`.
    fn classify(&self, codes: &Tensor) -> Result<Vec<usize>> {
        let probabilities = self.classifier.predict(codes)?.to_f64_vec()?;
        let mut digits = Vec::new();
        for row in probabilities.chunks(self.classifier.get_dim("nO")?) {
            digits.push((0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap_or(0));
        }
        Ok(digits)
    }
}

impl Task for DigitsAutoencoder {
    fn models(&self) -> Vec<AnyModel> {
        vec![self.encoder.typed(), self.classifier.typed(), self.decoder.typed()]
    }

    fn read(&self, input: Input<'_>) -> Result<Vec<Example>> {
        let mut lines = input.lines()?;
        let _header = lines.next_line()?;
        let mut examples = Vec::new();
        while let Some(line) = lines.next_line()? {
            let image =
                Image::parse(&line.text).map_err(|error| lines.locate(line.number, error))?;
            if image.digit.is_none() {
                return Err(lines.locate(line.number, Error::invalid("the digit is missing")));
            }
            examples.push(Example::new(image, &line.text));
        }
        Ok(examples)
    }

    fn initialize(&mut self, data: &TrainingData<'_>) -> Result<()> {
        let images = Example::contents::<Image>(data.train)?;
        self.max_pixel = images.iter().flat_map(|image| &image.pixels).copied().fold(1.0, f32::max);

        // One image is enough for the models to infer their widths.
        let pixels = self.encode(&images[..1])?;
        self.encoder.initialize(&pixels, None)?;
        let codes = self.encoder.predict(&pixels)?;
        self.classifier.initialize(&codes, None)?;
        self.decoder.initialize(&codes, &pixels)
    }

    fn update(&self, batch: &[&Example]) -> Result<Losses> {
        let images = Example::contents::<Image>(batch)?;
        let pixels = self.encode(&images)?;
        let digits: Vec<usize> = images.iter().filter_map(|image| image.digit).collect();

        let (codes, backprop_encoder) = self.encoder.begin_update(&pixels)?;
        let (probabilities, backprop_classifier) = self.classifier.begin_update(&codes)?;
        let (redrawn, backprop_decoder) = self.decoder.begin_update(&codes)?;
        let (d_probabilities, digit_loss) =
            CategoricalCrossentropy::new().call(&probabilities, &digits)?;
        let (d_redrawn, pixel_loss) = L2Distance::new().call(&redrawn, &pixels)?;

        // Both heads read the codes, so the encoder gets the sum of their gradients.
        let ops = self.encoder.ops();
        let d_redrawn = ops.scale(&d_redrawn, self.reconstruction_weight)?;
        let mut d_codes = backprop_classifier.call(d_probabilities)?;
        ops.accumulate(&mut d_codes, &backprop_decoder.call(d_redrawn)?)?;
        backprop_encoder.call(d_codes)?;
        Ok(Losses::new().with("digit", digit_loss).with("pixels", pixel_loss))
    }

    fn main_score(&self) -> Metric {
        Metric::fraction("accuracy")
    }

    fn evaluate(&self, examples: &[&Example]) -> Result<Scores> {
        let images = Example::contents::<Image>(examples)?;
        let pixels = self.encode(&images)?;
        let codes = self.encoder.predict(&pixels)?;

        let guesses = self.classify(&codes)?;
        let right = images.iter().zip(guesses).filter(|(image, guess)| image.digit == Some(*guess));
        let accuracy = right.count() as f64 / images.len() as f64;

        let truths = pixels.to_f64_vec()?;
        let redrawn = self.decoder.predict(&codes)?.to_f64_vec()?;
        let errors = truths.iter().zip(redrawn).map(|(truth, guess)| (truth - guess).abs());
        let pixel_error = errors.sum::<f64>() / truths.len() as f64;
        Ok(Scores::new().with("accuracy", accuracy).with("pixel_error", pixel_error))
    }

    /// Writes a line with the digit of each row.
    fn predict(&self, input: Input<'_>, output: &mut dyn Write) -> Result<()> {
        let mut lines = input.lines()?;
        while let Some(line) = lines.next_line()? {
            // A file has a header, but the rows that a predictor passes on have none.
            if line.number == 1 && line.text.starts_with(char::is_alphabetic) {
                continue;
            }
            let image =
                Image::parse(&line.text).map_err(|error| lines.locate(line.number, error))?;
            let codes = self.encoder.predict(&self.encode(&[&image])?)?;
            writeln!(output, "{}", self.classify(&codes)?[0])?;
        }
        Ok(())
    }

    fn save(&self) -> Result<TaskState> {
        TaskState::new(&SavedState { max_pixel: self.max_pixel })
    }

    fn load(&mut self, state: &TaskState) -> Result<()> {
        let saved: SavedState = state.get()?;
        self.max_pixel = saved.max_pixel;
        Ok(())
    }
}

/// The `sinnet` command, with one more task.
pub fn main() -> ExitCode {
    let mut registry = Registry::new();
    let signature = Signature::new().optional("reconstruction_weight", 1.0);
    TaskType::new("digits_autoencoder", signature, DigitsAutoencoder::new).register(&mut registry);
    sinnet_cli::run(std::env::args_os(), &registry).into()
}
