//! The losses of one batch.

use std::collections::BTreeMap;

/// The name of a task's only loss. It is the total, so it is not recorded a second time.
const ONLY_LOSS: &str = "loss";

/// The named losses of one batch. The trainer shows their sum, and records each in `metrics.jsonl`.
///
/// They are only reported: training follows the gradients. A task with one loss can convert the
/// number with `into()`.
///
/// ```
/// use sinnet_train::Losses;
///
/// assert_eq!(Losses::new().with("tags", 0.5).with_mean("heads", 2.0).total(), 2.5);
/// assert_eq!(Losses::from(0.5).total(), 0.5);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Losses {
    losses: Vec<Loss>,
    count: Option<usize>,
}

#[derive(Clone, Debug)]
struct Loss {
    name: String,
    value: f64,
    kind: Kind,
}

/// How a loss depends on the size of its batch.
#[derive(Clone, Copy, Debug)]
enum Kind {
    /// The sum of squares of a gradient that was divided by the batch's size.
    SquaredGradient,
    /// A mean over the batch's examples.
    Mean,
}

impl Losses {
    /// No losses yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a loss as Sinnet's loss functions give it: the sum of the squares of the gradient.
    pub fn with(mut self, name: &str, value: f64) -> Self {
        self.losses.push(Loss { name: name.into(), value, kind: Kind::SquaredGradient });
        self
    }

    /// Adds a loss that is a mean over the batch's examples. It differs from [`with`](Self::with)
    /// only in how the losses of several workers are combined.
    pub fn with_mean(mut self, name: &str, value: f64) -> Self {
        self.losses.push(Loss { name: name.into(), value, kind: Kind::Mean });
        self
    }

    /// Says that every loss is a mean over `count` things, such as labelled words. The epoch's loss
    /// is then the mean over all of them, whatever the sizes of its batches.
    pub fn over(self, count: usize) -> Self {
        Self { count: Some(count), ..self }
    }

    pub(crate) fn count(&self) -> Option<usize> {
        self.count
    }

    /// The sum of all losses.
    pub fn total(&self) -> f64 {
        self.losses.iter().fold(0.0, |total, loss| total + loss.value)
    }

    /// Turns the losses of a worker that took `fraction` of a batch's examples into its
    /// contribution to the losses of the whole batch. Losses that have a count become sums, to be
    /// divided by the count of all workers.
    pub(crate) fn scale_to_share(&mut self, fraction: f64) {
        for loss in &mut self.losses {
            loss.value = match (self.count, loss.kind) {
                (Some(count), _) => loss.value * count as f64,
                (None, Kind::SquaredGradient) => loss.value * fraction * fraction,
                (None, Kind::Mean) => loss.value * fraction,
            };
        }
    }

    /// The losses to record beside the total.
    pub(crate) fn by_name(&self) -> BTreeMap<String, f64> {
        let mut named = BTreeMap::new();
        for loss in self.losses.iter().filter(|loss| loss.name != ONLY_LOSS) {
            *named.entry(loss.name.clone()).or_default() += loss.value;
        }
        named
    }
}

impl From<f64> for Losses {
    fn from(value: f64) -> Self {
        Self::new().with(ONLY_LOSS, value)
    }
}
