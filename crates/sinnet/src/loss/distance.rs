//! Losses between vectors.

use sinnet_ops::Activation;

use crate::{Error, Result, Tensor};

/// `truths` in the shape, type and place of `guesses`, and what to multiply the gradient by.
fn prepare(guesses: &Tensor, truths: &Tensor, normalize: bool) -> Result<(Tensor, f64)> {
    if guesses.shape() != truths.shape() {
        return Err(Error::mismatch(
            format!("truths of shape {:?}", guesses.shape()),
            format!("{:?}", truths.shape()),
        ));
    }
    let truths = if truths.dtype() == guesses.dtype() {
        truths.clone()
    } else {
        truths.to_float(guesses.dtype())?
    };
    Ok((
        guesses.ops().upload(&truths)?,
        if normalize { 1.0 / guesses.rows().max(1) as f64 } else { 1.0 },
    ))
}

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
        let (ops, (truths, factor)) = (guesses.ops(), prepare(guesses, truths, !self.is_summed)?);
        let gradient = ops.scale(&ops.subtract(guesses, &truths)?, factor)?;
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
        let (truths, _) = prepare(guesses, truths, false)?;
        Ok(guesses.ops().row_dots(&directions(guesses)?.0, &directions(&truths)?.0)?)
    }

    /// The gradient and the loss.
    pub fn call(&self, guesses: &Tensor, truths: &Tensor) -> Result<(Tensor, f64)> {
        let (ops, (truths, factor)) = (guesses.ops(), prepare(guesses, truths, !self.is_summed)?);
        let ((guessed, shrink), (wanted, _)) = (directions(guesses)?, directions(&truths)?);
        let cosines = ops.row_dots(&guessed, &wanted)?;
        let mut weights = vec![factor; cosines.len()];
        if self.ignore_zeros {
            for (weight, row) in
                weights.iter_mut().zip(truths.to_f64_vec()?.chunks(truths.width().max(1)))
            {
                *weight *= f64::from(row.iter().any(|&value| value != 0.0));
            }
        }
        // For unit vectors, one minus the cosine is half the squared distance, which does not cancel.
        let apart = ops.subtract(&guessed, &wanted)?;
        let squares = ops.row_dots(&apart, &apart)?.to_f64_vec()?;
        let loss = squares.iter().zip(&weights).map(|(square, weight)| square / 2.0 * weight).sum();
        let weights =
            ops.upload(&Tensor::new(cosines.shape(), weights)?.to_float(guesses.dtype())?)?;
        let across = ops.subtract(&ops.scale_rows(&guessed, &cosines)?, &wanted)?;
        Ok((ops.scale_rows(&across, &ops.multiply(&shrink, &weights)?)?, loss))
    }
}

/// Each row at length 1, and the factor that made it so.
fn directions(x: &Tensor) -> Result<(Tensor, Tensor)> {
    let ops = x.ops();
    let x = ops.activate(SHIFT, x)?;
    let factors = ops.activate(
        Activation::Reciprocal,
        &ops.activate(Activation::Sqrt, &ops.row_dots(&x, &x)?)?,
    )?;
    Ok((ops.scale_rows(&x, &factors)?, factors))
}
