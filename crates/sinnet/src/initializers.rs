//! Sources of a param's first values.

use std::fmt;
use std::sync::Arc;

use crate::{Error, RandomStream, Result, Tensor};

type Sample = dyn Fn(&[usize], &mut RandomStream) -> Result<Tensor> + Send + Sync;

/// A function from a shape and a random stream to a tensor in main memory.
#[derive(Clone)]
pub struct Initializer(Arc<Sample>);

impl Initializer {
    /// Wraps a function of your own.
    pub fn new(
        sample: impl Fn(&[usize], &mut RandomStream) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(sample))
    }

    /// Draws a tensor of `shape`.
    pub fn sample(&self, shape: &[usize], random: &mut RandomStream) -> Result<Tensor> {
        let tensor = (self.0)(shape, random)?;
        if tensor.shape() != shape {
            return Err(Error::mismatch(
                format!("initial values of shape {shape:?}"),
                format!("{:?}", tensor.shape()),
            ));
        }
        Ok(tensor)
    }
}

impl fmt::Debug for Initializer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Initializer")
    }
}

/// The same value everywhere.
pub fn constant_init(value: f32) -> Initializer {
    Initializer::new(move |shape, _| Ok(Tensor::from_fn(shape, |_| value)?))
}

/// Zeros.
pub fn zero_init() -> Initializer {
    constant_init(0.0)
}

/// Uniform between `low` and `high`.
pub fn uniform_init(low: f64, high: f64) -> Initializer {
    Initializer::new(move |shape, random| {
        Ok(Tensor::from_fn(shape, |_| random.uniform(low, high) as f32)?)
    })
}

/// Uniform within `sqrt(6 / (shape[0] + shape[1]))` of zero.
///
/// As in Thinc, the fans are the first two axes, even for maxout's `(nO, nP, nI)`.
pub fn glorot_uniform_init() -> Initializer {
    Initializer::new(|shape, random| {
        let [fan_out, fan_in, ..] = shape else {
            return Err(Error::mismatch(
                "two or more axes for Glorot's fans",
                format!("shape {shape:?}"),
            ));
        };
        let limit = (6.0 / (*fan_out as f64 + *fan_in as f64)).sqrt();
        uniform_init(-limit, limit).sample(shape, random)
    })
}
