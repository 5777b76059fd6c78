//! Reproducible random numbers.

/// A counter-based stream of random numbers (SplitMix64). Its seed fixes every bit.
///
/// ```
/// # use sinnet_ops::RandomStream;
/// let run = RandomStream::new(7);
/// assert_eq!(run.fork(3).next_u64(), run.fork(3).next_u64());
/// assert_ne!(run.fork(3).next_u64(), run.fork(4).next_u64());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RandomStream {
    key: u64,
    counter: u64,
}

/// SplitMix64's increment: 2⁶⁴ divided by the golden ratio.
const GOLDEN_GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

impl RandomStream {
    /// The stream for `seed`.
    pub fn new(seed: u64) -> Self {
        Self { key: scramble(seed.wrapping_add(GOLDEN_GAMMA)), counter: 0 }
    }

    /// An independent stream for `label`. It does not depend on how many numbers this one has given.
    pub fn fork(&self, label: u64) -> Self {
        Self::new(self.key ^ scramble(!label))
    }

    /// The next 64 random bits.
    pub fn next_u64(&mut self) -> u64 {
        self.counter = self.counter.wrapping_add(1);
        scramble(self.key.wrapping_add(self.counter.wrapping_mul(GOLDEN_GAMMA)))
    }

    /// A number drawn uniformly between `low` and `high`.
    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        // An `f64` has 53 significant bits.
        let fraction = (self.next_u64() >> 11) as f64 / (1u64 << 53) as f64;
        low + (high - low) * fraction
    }

    /// A number from the standard normal distribution.
    pub fn normal(&mut self) -> f64 {
        // The Box-Muller transform. Subtracting from one keeps the logarithm's argument above zero.
        let radius = (-2.0 * (1.0 - self.uniform(0.0, 1.0)).ln()).sqrt();
        let angle = self.uniform(0.0, std::f64::consts::TAU);
        radius * angle.cos()
    }

    /// A whole number below `bound`, or 0 if `bound` is 0.
    pub fn below(&mut self, bound: usize) -> usize {
        // Reads the bits as a fraction of 2⁶⁴, and takes that fraction of `bound`.
        ((u128::from(self.next_u64()) * bound as u128) >> 64) as usize
    }

    /// Puts `items` in a random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        // The Fisher-Yates shuffle.
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}

/// SplitMix64's output function, in which each input bit affects every output bit.
fn scramble(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
