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

/// Defines a uniform and a normal initializer, given their variance for the two fans.
macro_rules! scaled_by_fans {
    ($($uniform:ident, $normal:ident: $formula:literal, $variance:expr;)*) => {$(
        #[doc = concat!("Uniform around zero, with variance `", $formula, "`.")]
        pub fn $uniform() -> Initializer {
            by_fans($variance, |deviation| uniform_init(-3f64.sqrt() * deviation, 3f64.sqrt() * deviation))
        }

        #[doc = concat!("Normal around zero, with variance `", $formula, "`.")]
        pub fn $normal() -> Initializer {
            by_fans($variance, normal_init)
        }
    )*};
}

scaled_by_fans! {
    glorot_uniform_init, glorot_normal_init: "2 / (shape[0] + shape[1])", |fan_out, fan_in| 2.0 / (fan_out + fan_in);
    he_uniform_init, he_normal_init: "2 / shape[1]", |_, fan_in| 2.0 / fan_in;
    lecun_uniform_init, lecun_normal_init: "1 / shape[1]", |_, fan_in| 1.0 / fan_in;
}

/// As in Thinc, the fans are the first two axes, even for maxout's `(nO, nP, nI)`.
fn by_fans(variance: fn(f64, f64) -> f64, with_deviation: fn(f64) -> Initializer) -> Initializer {
    Initializer::new(move |shape, random| {
        let &[fan_out, fan_in, ..] = shape else {
            return Err(Error::mismatch(
                "two or more axes to take the fans from",
                format!("shape {shape:?}"),
            ));
        };
        with_deviation(variance(fan_out as f64, fan_in as f64).sqrt()).sample(shape, random)
    })
}
