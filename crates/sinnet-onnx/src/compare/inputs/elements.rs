//! Drawing the elements of one generated input.

use sinnet_ops::RandomStream;

use super::constants::{ModelConstants, without_negative_zero};
use super::masks;
use super::roles::Role;
use crate::graph::{DataType, Tensor};

/// The least and the greatest value of an input that sets a size.
const SIZE_RANGE: (i128, i128) = (1, 4);
/// The largest `float16`.
const F16_MAX: f64 = 65504.0;
/// The square of a `float16` not much larger than this overflows.
const F16_MAX_FOR_SQUARES: f64 = 200.0;
/// Steps of a large prime, taken modulo any smaller count, visit every index once.
const LARGE_PRIME: i128 = (1 << 61) - 1;

/// How the elements of one input are distributed in one trial.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Distribution {
    /// With a mean of 0.
    Normal { deviation: f64 },
    /// Uniform above 0 and up to 1, for logarithms, roots and masks.
    UnitInterval,
    /// Ten to a power that is uniform from `low` to `high`, with either sign if `is_signed`.
    LogUniform { low: f64, high: f64, is_signed: bool },
    /// Multiples of a half, at which rounding and comparing have their boundaries.
    Halves,
    /// Normal, mixed with zeros and with the numbers that the models mention.
    ModelConstants,
}

/// The distributions that the trials take in turn.
pub(super) const DISTRIBUTIONS: [Distribution; 14] = [
    Distribution::Normal { deviation: 1.0 },
    Distribution::UnitInterval,
    Distribution::Normal { deviation: 10.0 },
    Distribution::Normal { deviation: 0.1 },
    Distribution::ModelConstants,
    Distribution::LogUniform { low: -3.0, high: 1.5, is_signed: true },
    Distribution::Normal { deviation: 3.0 },
    Distribution::Halves,
    Distribution::Normal { deviation: 0.001 },
    Distribution::LogUniform { low: -2.0, high: 1.5, is_signed: false },
    Distribution::Normal { deviation: 100.0 },
    Distribution::LogUniform { low: -10.0, high: 0.0, is_signed: false },
    Distribution::ModelConstants,
    Distribution::LogUniform { low: 0.0, high: 5.0, is_signed: true },
];

impl Distribution {
    /// Whether its numbers often pass 100, or sit at the models' own thresholds.
    pub(super) fn is_extreme(self) -> bool {
        match self {
            Self::Normal { deviation } => deviation >= 100.0,
            Self::LogUniform { high, .. } => high >= 2.0,
            Self::ModelConstants => true,
            Self::UnitInterval | Self::Halves => false,
        }
    }
}

/// The least and the greatest value of an integer type or `bool`.
#[derive(Clone, Copy)]
struct TypeLimits {
    min: i128,
    max: i128,
}

impl TypeLimits {
    fn is_bool(self) -> bool {
        self.min == 0 && self.max == 1
    }

    fn is_signed(self) -> bool {
        self.min < 0
    }

    /// Whether the type has 32 bits or more. Dividing the least value of such a type by -1 overflows,
    /// which crashes the process.
    fn is_wide(self) -> bool {
        self.max > 1 << 16
    }

    fn clamp(self, value: i128) -> i128 {
        value.clamp(self.min, self.max)
    }
}

/// Draws the elements of one input in one trial.
pub(super) struct ElementSource<'a> {
    pub(super) distribution: Distribution,
    pub(super) role: &'a Role,
    /// The least and the greatest value that the caller allows. It overrides the role.
    pub(super) given_range: Option<(f64, f64)>,
    pub(super) constants: &'a ModelConstants,
    /// If the input indexes a table, the rows in which the two models' tables differ.
    pub(super) differing_rows: &'a [i64],
    /// How many indices this input has taken in turn, over all trials.
    pub(super) indices_visited: &'a mut u64,
    pub(super) random: RandomStream,
}

impl ElementSource<'_> {
    /// `None` for a type that Sinnet does not know.
    pub(super) fn tensor(&mut self, data_type: DataType, shape: Vec<usize>) -> Option<Tensor> {
        let count: usize = shape.iter().product();
        if self.role.is_mask
            && let [rows, length] = shape[..]
        {
            Some(masks::draw(data_type, [rows, length], &mut self.random))
        } else if data_type == DataType::STRING {
            let strings = (0..count).map(|_| self.pick(&self.constants.strings).clone());
            Tensor::from_strings(shape, strings).ok()
        } else if let Some(part_type) = data_type.complex_part() {
            let parts = self.tensor(part_type, vec![2 * count])?;
            Some(Tensor::unchecked(data_type, shape, parts.data))
        } else if let Some((min, max)) = data_type.integer_range() {
            let integers = (0..count).map(|_| self.integer(TypeLimits { min, max }));
            Some(Tensor::from_integers(data_type, shape, integers))
        } else if data_type.is_float() {
            let floats = (0..count).map(|_| self.float(data_type));
            Some(Tensor::from_floats(data_type, shape, floats))
        } else {
            None
        }
    }

    fn pick<'t, T>(&mut self, items: &'t [T]) -> &'t T {
        &items[self.random.below(items.len())]
    }

    /// True with a chance of one in `count`.
    fn one_in(&mut self, count: usize) -> bool {
        self.random.below(count) == 0
    }

    /// Uniform from `low` to `high`, both included. It is `low` if there is nothing between them.
    fn uniform_integer(&mut self, low: i128, high: i128) -> i128 {
        let count = count_between(low, high) as u128;
        let offset = (u128::from(self.random.next_u64()) * count) >> 64;
        low + offset as i128
    }

    /// A number from the distribution, whatever the input's type and role.
    fn sample(&mut self) -> f64 {
        match self.distribution {
            Distribution::Normal { deviation } => self.random.normal() * deviation,
            Distribution::UnitInterval => 1.0 - self.random.uniform(0.0, 1.0),
            Distribution::LogUniform { low, high, is_signed } => {
                let magnitude = 10f64.powf(self.random.uniform(low, high));
                if is_signed && self.one_in(2) { -magnitude } else { magnitude }
            }
            Distribution::Halves => {
                let halves = (self.random.normal() * 4.0).round();
                without_negative_zero(halves / 2.0)
            }
            Distribution::ModelConstants => match self.random.below(8) {
                0 => 0.0,
                1..=3 => *self.pick(&self.constants.numbers),
                4 => {
                    let constant = *self.pick(&self.constants.numbers);
                    let nearby = constant * (1.0 + 0.05 * self.random.normal());
                    without_negative_zero(nearby)
                }
                _ => self.random.normal(),
            },
        }
    }

    fn float(&mut self, data_type: DataType) -> f64 {
        if let Some((low, high)) = self.given_range {
            return self.float_in_range(data_type, low, high);
        }
        if self.role.is_index_or_size() {
            let limits = TypeLimits { min: i32::MIN.into(), max: i32::MAX.into() };
            return self.integer(limits) as f64;
        }
        let value = self.sample();
        if data_type != DataType::F16 {
            return value;
        }
        // The models' own constants are tried however large they are.
        let is_constant = self.distribution == Distribution::ModelConstants;
        let limit = if is_constant { F16_MAX } else { F16_MAX_FOR_SQUARES };
        value.clamp(-limit, limit)
    }

    /// Half of the samples that fall in the range are kept. All other values are uniform in it.
    fn float_in_range(&mut self, data_type: DataType, low: f64, high: f64) -> f64 {
        let range = low..=high;
        let mut value = self.sample();
        let keeps_sample = range.contains(&value) && self.one_in(2);
        if !keeps_sample {
            value = self.random.uniform(low, high);
        }
        // Rounding to the type must not leave the range. If it would, one of the ends may do.
        let stays_in_range = |candidate: &f64| range.contains(&data_type.round(*candidate));
        [value, low, high].into_iter().find(stays_in_range).unwrap_or(value)
    }

    fn integer(&mut self, limits: TypeLimits) -> i128 {
        let ignores_role_range = self.role.is_clamped && self.one_in(3);
        let range = if let Some((low, high)) = self.given_range {
            Some((low.ceil() as i128, high.floor() as i128))
        } else if let Some((low, high)) = self.role.range
            && !ignores_role_range
        {
            Some((low.into(), high.into()))
        } else if self.role.is_size {
            Some(SIZE_RANGE)
        } else {
            None
        };

        let mut value = match range {
            Some((low, high)) => self.index(limits.clamp(low), limits.clamp(high), limits),
            None => self.unconstrained_integer(limits),
        };
        if !limits.is_signed() {
            value = value.abs();
        }
        value = limits.clamp(value);

        let may_crash_division = value == 0 || (value == -1 && limits.is_wide());
        if may_crash_division && self.role.is_divisor && self.given_range.is_none() {
            return 1;
        }
        value
    }

    /// The integer counterpart of the distribution. It may lie outside the type's limits.
    fn unconstrained_integer(&mut self, limits: TypeLimits) -> i128 {
        let distribution = self.distribution;
        if limits.is_bool() {
            // The unit interval gives a mask that is mostly true.
            let threshold = if distribution == Distribution::UnitInterval { 0.1 } else { 0.0 };
            return (self.sample() > threshold).into();
        }
        match distribution {
            // Small numbers become a mask.
            Distribution::UnitInterval => self.uniform_integer(0, 1),
            Distribution::Normal { deviation } if deviation < 0.5 => self.uniform_integer(0, 1),
            Distribution::LogUniform { .. } if distribution.is_extreme() => {
                self.integer_of_any_magnitude(limits)
            }
            // Bytes, such as pixels, use all of their range.
            _ if limits.max < 256 && self.one_in(2) => self.uniform_integer(limits.min, limits.max),
            Distribution::ModelConstants => self.sample().round() as i128,
            _ => (self.sample() * 4.0).round() as i128,
        }
    }

    /// An integer whose number of significant bits is about uniform.
    fn integer_of_any_magnitude(&mut self, limits: TypeLimits) -> i128 {
        // The least value of a wide type is left out, in case the model divides it by a computed -1.
        let low = if limits.is_wide() { limits.min + 1 } else { limits.min };
        let value = self.uniform_integer(low, limits.max);
        let shift = self.random.below(limits.max.ilog2() as usize + 1);
        value >> shift
    }

    /// A number from `low` to `high`, or at times the same index counted from the end.
    fn index(&mut self, low: i128, high: i128, limits: TypeLimits) -> i128 {
        let value = self.index_from_start(low, high);
        let accepts_negative_index = limits.is_signed()
            && self.given_range.is_none()
            && self.role.range.is_some()
            && !self.role.forbids_negative_indices;
        // Halves mean nothing for an index, so those trials are used for negative indices.
        if accepts_negative_index && self.distribution == Distribution::Halves && self.one_in(2) {
            return value - count_between(low, high);
        }
        value
    }

    /// A number from `low` to `high`. Most are taken in turn, so that all come up.
    fn index_from_start(&mut self, low: i128, high: i128) -> i128 {
        if !self.differing_rows.is_empty() && self.one_in(3) {
            let row = i128::from(*self.pick(self.differing_rows));
            if (low..=high).contains(&row) {
                return row;
            }
        }

        // Readers can need ranges that do not overlap. Then `low` has to do.
        let high = high.max(low);
        let count = count_between(low, high);
        if self.distribution == Distribution::ModelConstants && self.one_in(2) {
            return (self.sample() as i128).clamp(low, high);
        }

        // After both ends, a quarter are drawn at random, so that an index can also repeat.
        let visited = i128::from(*self.indices_visited);
        if visited >= count || (visited >= 2 && self.one_in(4)) {
            return self.uniform_integer(low, high);
        }
        *self.indices_visited += 1;
        // The last index comes first, then the first, and then the others in a scattered order.
        if visited == 0 { high } else { low + (visited - 1) * LARGE_PRIME % (count - 1) }
    }
}

/// How many integers there are from `low` to `high`, but at least one.
fn count_between(low: i128, high: i128) -> i128 {
    (high - low + 1).max(1)
}
