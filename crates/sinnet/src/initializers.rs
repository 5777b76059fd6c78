//! Sources of a param's first values.

use std::fmt;
use std::sync::Arc;

use crate::{Error, RandomStream, Result, Tensor};

/// Draws a tensor of the given shape.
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

/// Normal around zero, with this standard deviation.
pub fn normal_init(deviation: f64) -> Initializer {
    // Unlike +0, adding -0 changes no bit of any number.
    normal_init_around(-0.0, deviation)
}

/// Normal around `mean`, with this standard deviation.
pub fn normal_init_around(mean: f64, deviation: f64) -> Initializer {
    Initializer::new(move |shape, random| {
        Ok(Tensor::from_fn(shape, |_| (mean + deviation * random.normal()) as f32)?)
    })
}

/// Uniform around zero, with variance `2 / (shape[0] + shape[1])`.
pub fn glorot_uniform_init() -> Initializer {
    scaled_by_fans(glorot_variance, uniform_with_deviation)
}

/// Normal around zero, with variance `2 / (shape[0] + shape[1])`.
pub fn glorot_normal_init() -> Initializer {
    scaled_by_fans(glorot_variance, normal_init)
}

/// Uniform around zero, with variance `2 / shape[1]`.
pub fn he_uniform_init() -> Initializer {
    scaled_by_fans(he_variance, uniform_with_deviation)
}

/// Normal around zero, with variance `2 / shape[1]`.
pub fn he_normal_init() -> Initializer {
    scaled_by_fans(he_variance, normal_init)
}

/// Uniform around zero, with variance `1 / shape[1]`.
pub fn lecun_uniform_init() -> Initializer {
    scaled_by_fans(lecun_variance, uniform_with_deviation)
}

/// Normal around zero, with variance `1 / shape[1]`.
pub fn lecun_normal_init() -> Initializer {
    scaled_by_fans(lecun_variance, normal_init)
}

/// The numbers of outputs and inputs of a weight matrix.
struct Fans {
    fan_out: f64,
    fan_in: f64,
}

fn glorot_variance(fans: Fans) -> f64 {
    2.0 / (fans.fan_out + fans.fan_in)
}

fn he_variance(fans: Fans) -> f64 {
    2.0 / fans.fan_in
}

fn lecun_variance(fans: Fans) -> f64 {
    1.0 / fans.fan_in
}

/// Uniform around zero, with this standard deviation.
fn uniform_with_deviation(deviation: f64) -> Initializer {
    let limit = 3f64.sqrt() * deviation;
    uniform_init(-limit, limit)
}

/// Draws from `distribution`, which takes a standard deviation, with a variance that suits the shape.
fn scaled_by_fans(variance: fn(Fans) -> f64, distribution: fn(f64) -> Initializer) -> Initializer {
    Initializer::new(move |shape, random| {
        // As in Thinc, the fans are the first two axes, even for maxout's `(nO, nP, nI)`.
        let &[fan_out, fan_in, ..] = shape else {
            return Err(Error::mismatch(
                "two or more axes to take the fans from",
                format!("shape {shape:?}"),
            ));
        };
        let fans = Fans { fan_out: fan_out as f64, fan_in: fan_in as f64 };
        distribution(variance(fans).sqrt()).sample(shape, random)
    })
}
