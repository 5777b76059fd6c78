//! Losses between vectors.

use sinnet_ops::Activation;

use crate::{Error, Result, Tensor};

/// `truths` with the type and on the device of `guesses`. Their shapes must be equal.
fn match_guesses(guesses: &Tensor, truths: &Tensor) -> Result<Tensor> {
    if guesses.shape() != truths.shape() {
        let expected = format!("truths of shape {:?}", guesses.shape());
        return Err(Error::mismatch(expected, format!("{:?}", truths.shape())));
    }
    let truths = if truths.dtype() == guesses.dtype() {
        truths.clone()
    } else {
        truths.to_float(guesses.dtype())?
    };
    Ok(guesses.ops().upload(&truths)?)
}

/// What each row counts for: 1 in a sum, and less in a mean.
fn row_weight(guesses: &Tensor, is_summed: bool) -> f64 {
    if is_summed { 1.0 } else { 1.0 / guesses.rows().max(1) as f64 }
}

/// The methods that both distances have alike.
macro_rules! shared_methods {
    () => {
        /// The loss with Thinc's defaults.
        pub fn new() -> Self {
            Self::default()
        }

        /// Chooses whether the gradient is divided by the number of rows.
        pub fn normalize(mut self, normalize: bool) -> Self {
            self.is_summed = !normalize;
            self
        }

        /// The gradient, shaped like the guesses.
        pub fn gradient(&self, guesses: &Tensor, truths: &Tensor) -> Result<Tensor> {
            Ok(self.call(guesses, truths)?.0)
        }

        /// The loss.
        pub fn loss(&self, guesses: &Tensor, truths: &Tensor) -> Result<f64> {
            Ok(self.call(guesses, truths)?.1)
        }
    };
}

/// Half the squared distance. The gradient is `(guess - truth) / rows`.
#[derive(Clone, Debug, Default)]
pub struct L2Distance {
    is_summed: bool,
}

impl L2Distance {
    shared_methods!();

    /// The gradient and the sum of its squares.
    pub fn call(&self, guesses: &Tensor, truths: &Tensor) -> Result<(Tensor, f64)> {
        let ops = guesses.ops();
        let difference = ops.subtract(guesses, &match_guesses(guesses, truths)?)?;
        let gradient = ops.scale(&difference, row_weight(guesses, self.is_summed))?;
        let loss = ops.sum_squares(&gradient)?;
        Ok((gradient, loss))
    }
}

/// The mean of one minus the cosine between each pair of rows of `(rows, width)`.
#[derive(Clone, Debug, Default)]
pub struct CosineDistance {
    is_summed: bool,
    ignore_zeros: bool,
}

/// Thinc adds 1e-8 to every value, so that a row of zeros has a direction.
const SHIFT: Activation = Activation::linear(1.0, 1e-8);

impl CosineDistance {
    shared_methods!();

    /// Gives no loss and no gradient to rows whose truth is all zeros.
    pub fn ignore_zeros(self, ignore_zeros: bool) -> Self {
        Self { ignore_zeros, ..self }
    }

    /// The cosine of each pair of rows, as `(rows, 1)`.
    pub fn similarity(&self, guesses: &Tensor, truths: &Tensor) -> Result<Tensor> {
        let truths = match_guesses(guesses, truths)?;
        let guessed = UnitRows::of(guesses)?;
        let wanted = UnitRows::of(&truths)?;
        Ok(guesses.ops().row_dots(&guessed.rows, &wanted.rows)?)
    }

    /// The gradient and the loss.
    pub fn call(&self, guesses: &Tensor, truths: &Tensor) -> Result<(Tensor, f64)> {
        let ops = guesses.ops();
        let truths = match_guesses(guesses, truths)?;
        let guessed = UnitRows::of(guesses)?;
        let wanted = UnitRows::of(&truths)?;
        let cosines = ops.row_dots(&guessed.rows, &wanted.rows)?;

        let mut weights = vec![row_weight(guesses, self.is_summed); cosines.len()];
        if self.ignore_zeros {
            let true_values = truths.to_f64_vec()?;
            for (weight, row) in weights.iter_mut().zip(true_values.chunks(truths.width().max(1))) {
                if row.iter().all(|&value| value == 0.0) {
                    *weight = 0.0;
                }
            }
        }

        // For unit vectors, one minus the cosine is half the squared distance. That form stays
        // accurate when the cosine is close to 1.
        let difference = ops.subtract(&guessed.rows, &wanted.rows)?;
        let squares = ops.row_dots(&difference, &difference)?.to_f64_vec()?;
        let loss = squares.iter().zip(&weights).map(|(square, weight)| square / 2.0 * weight).sum();

        // With `g` and `t` as the unit rows, the gradient is `weight * (cosine * g - t) / |guess|`.
        let weights = Tensor::new(cosines.shape(), weights)?.to_float(guesses.dtype())?;
        let weights = ops.upload(&weights)?;
        let direction = ops.subtract(&ops.scale_rows(&guessed.rows, &cosines)?, &wanted.rows)?;
        let scales = ops.multiply(&guessed.inverse_norms, &weights)?;
        Ok((ops.scale_rows(&direction, &scales)?, loss))
    }
}

/// The rows of a matrix, scaled to length 1.
struct UnitRows {
    rows: Tensor,
    /// `(rows, 1)`: what each row was multiplied by.
    inverse_norms: Tensor,
}

impl UnitRows {
    fn of(x: &Tensor) -> Result<Self> {
        let ops = x.ops();
        let x = ops.activate(SHIFT, x)?;
        let norms = ops.activate(Activation::Sqrt, &ops.row_dots(&x, &x)?)?;
        let inverse_norms = ops.activate(Activation::Reciprocal, &norms)?;
        Ok(Self { rows: ops.scale_rows(&x, &inverse_norms)?, inverse_norms })
    }
}
