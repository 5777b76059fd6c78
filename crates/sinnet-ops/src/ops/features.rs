//! Features of ids and positions. They are computed in main memory, from inputs on any device.

use super::{Ops, axes};
use crate::hash::{murmur2_64, murmur3_128};
use crate::{Result, Tensor};

impl Ops {
    /// The four words of each id's MurmurHash3 digest: integers `(n)` to `u32` `(n, 4)`.
    pub fn hash(&self, ids: &Tensor, seed: u32) -> Result<Tensor> {
        let [count] = axes(ids)?;
        let mut words = Vec::with_capacity(4 * count);
        for id in ids.to_integers()? {
            words.extend(murmur3_128(id as u64, seed));
        }
        self.upload(&Tensor::new([count, 4], words)?)
    }

    /// A hash of each run of `n` keys: integers `(count)` to `u64` `(count - n + 1)`. The result is
    /// empty if `n` is zero or more than `count`.
    pub fn ngrams(&self, n: usize, keys: &Tensor) -> Result<Tensor> {
        axes::<1>(keys)?;
        let keys: Vec<[u8; 8]> =
            keys.to_integers()?.into_iter().map(|key| (key as u64).to_le_bytes()).collect();
        let hash = |run: &[[u8; 8]]| murmur2_64(run.as_flattened(), 0);
        let ids: Vec<u64> = if n == 0 { Vec::new() } else { keys.windows(n).map(hash).collect() };
        self.upload(&Tensor::new([ids.len()], ids)?)
    }

    /// Sines and cosines of each position, as `f32` `(count, width)`.
    ///
    /// As in Thinc, the pair of columns that starts at `j` has the wavelength `period ^ (2 j / width)`,
    /// and an odd last column repeats the last sine.
    pub fn position_encode(&self, count: usize, width: usize, period: f64) -> Result<Tensor> {
        let table = Tensor::from_fn([count, width], |index| {
            let position = index / width;
            let column = index % width;
            let last_pair = (width / 2).saturating_sub(1);
            let pair = (column / 2).min(last_pair);
            let wavelength = period.powf(4.0 * pair as f64 / width as f64);
            let angle = position as f64 / wavelength;
            let value = if column.is_multiple_of(2) { angle.sin() } else { angle.cos() };
            value as f32
        })?;
        self.upload(&table)
    }
}
