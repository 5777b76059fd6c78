//! The elements of generated inputs.

use sinnet_ops::RandomStream;

use super::roles::Role;
use crate::graph::{DataType, Tensor};

/// How the elements of one input are spread in one trial.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// Normal, times this.
    Normal(f64),
    /// From 0 to 1, for logarithms, roots and masks.
    Positive,
    /// Every power of ten between these, with both signs or only one.
    Spread { low: f64, high: f64, is_signed: bool },
    /// Halves and whole numbers, where rounding and comparing have their edges.
    Halves,
    /// Normal, mixed with zeros and with the numbers that the models mention.
    Landmarks,
}

pub(super) const STYLES: [Style; 14] = [
    Style::Normal(1.0),
    Style::Positive,
    Style::Normal(10.0),
    Style::Normal(0.1),
    Style::Landmarks,
    Style::Spread { low: -3.0, high: 1.5, is_signed: true },
    Style::Normal(3.0),
    Style::Halves,
    Style::Normal(0.001),
    Style::Spread { low: -2.0, high: 1.5, is_signed: false },
    Style::Normal(100.0),
    Style::Spread { low: -10.0, high: 0.0, is_signed: false },
    Style::Landmarks,
    Style::Spread { low: 0.0, high: 5.0, is_signed: true },
];

impl Style {
    /// Whether it goes past 100 or sits on an edge.
    pub(super) fn is_extreme(self) -> bool {
        matches!(self, Self::Normal(100.0) | Self::Landmarks | Self::Spread { high: 2.0.., .. })
    }
}

/// What decides the elements of one input.
pub(super) struct Source<'a> {
    pub(super) style: Style,
    pub(super) role: &'a Role,
    /// The caller's range.
    pub(super) range: Option<(f64, f64)>,
    pub(super) landmarks: &'a [f64],
    /// The rows in which the two models' tables differ.
    pub(super) suspect_rows: &'a [i64],
    pub(super) strings: &'a [Vec<u8>],
    /// How many indices this input has taken in turn, over all trials.
    pub(super) cursor: &'a mut u64,
    pub(super) random: &'a mut RandomStream,
}

impl Source<'_> {
    /// `None` for a type that Sinnet does not know.
    pub(super) fn tensor(&mut self, data_type: DataType, shape: Vec<usize>) -> Option<Tensor> {
        let count: usize = shape.iter().product();
        let part = if data_type == DataType::COMPLEX64 { DataType::F32 } else { DataType::F64 };
        match (data_type, data_type.integer_range()) {
            (DataType::STRING, _) => {
                Tensor::from_strings(shape, (0..count).map(|_| self.pick(self.strings).clone()))
                    .ok()
            }
            (DataType::COMPLEX64 | DataType::COMPLEX128, _) => {
                Some(Tensor::trusted(data_type, shape, self.tensor(part, vec![2 * count])?.data))
            }
            (_, Some(limits)) => Some(Tensor::from_integers(
                data_type,
                shape,
                (0..count).map(|_| self.integer(limits)),
            )),
            _ if data_type.is_float() => Some(Tensor::from_floats(
                data_type,
                shape,
                (0..count).map(|_| self.float(data_type)),
            )),
            _ => None,
        }
    }

    fn pick<'t, T>(&mut self, items: &'t [T]) -> &'t T {
        &items[self.random.below(items.len())]
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.random.below(count) == 0
    }

    fn between(&mut self, low: i128, high: i128) -> i128 {
        low + ((u128::from(self.random.next_u64()) * (high - low + 1).max(1) as u128) >> 64) as i128
    }

    /// A number in this style, whatever the input is for.
    fn number(&mut self) -> f64 {
        match self.style {
            Style::Normal(scale) => self.random.normal() * scale,
            Style::Positive => 1.0 - self.random.uniform(0.0, 1.0),
            Style::Spread { low, high, is_signed } => {
                let size = 10f64.powf(self.random.uniform(low, high));
                if is_signed && self.one_in(2) { -size } else { size }
            }
            Style::Halves => (self.random.normal() * 4.0).round() / 2.0 + 0.0,
            Style::Landmarks => match self.random.below(8) {
                0 => 0.0,
                1..=3 => *self.pick(self.landmarks),
                4 => *self.pick(self.landmarks) * (1.0 + 0.05 * self.random.normal()) + 0.0,
                _ => self.random.normal(),
            },
        }
    }

    fn float(&mut self, data_type: DataType) -> f64 {
        if let Some((low, high)) = self.range {
            let inside =
                Some(self.number()).filter(|value| (low..=high).contains(value) && self.one_in(2));
            let value = inside.unwrap_or_else(|| self.random.uniform(low, high));
            // Rounding to the type must not leave the range.
            return [value, low, high]
                .into_iter()
                .find(|&x| (low..=high).contains(&data_type.round(x)))
                .unwrap_or(value);
        }
        if self.role.range.is_some() || self.role.is_size {
            return self.integer((i32::MIN.into(), i32::MAX.into())) as f64;
        }
        match (data_type, self.style) {
            (DataType::F16, Style::Landmarks) => self.number().clamp(-65504.0, 65504.0),
            // Squares of larger ones overflow in half precision.
            (DataType::F16, _) => self.number().clamp(-200.0, 200.0),
            _ => self.number(),
        }
    }

    fn integer(&mut self, (least, most): (i128, i128)) -> i128 {
        let own = self.range.map(|(low, high)| (low.ceil() as i128, high.floor() as i128));
        let strays = self.role.is_clamped && self.one_in(3);
        let needed = self
            .role
            .range
            .filter(|_| !strays)
            .map(|(low, high)| (low.into(), high.into()))
            .or(self.role.is_size.then_some((1, 4)));
        let style = self.style;
        let value = match own.or(needed) {
            Some((low, high)) => self.index(
                low.clamp(least, most),
                high.clamp(least, most),
                own.is_none() && least < 0,
            ),
            None if most == 1 && least == 0 => {
                (self.number() > if self.style == Style::Positive { 0.1 } else { 0.0 }).into()
            }
            None => match style {
                Style::Positive | Style::Normal(..0.5) => self.between(0, 1),
                // The least of a wide type is left out, in case a divisor is computed.
                Style::Spread { high: 2.0.., .. } => {
                    self.between(least + i128::from(most > 1 << 16), most)
                        >> self.random.below(most.ilog2() as usize + 1)
                }
                _ if most < 256 && self.one_in(2) => self.between(least, most),
                Style::Landmarks => self.number().round() as i128,
                _ => (self.number() * 4.0).round() as i128,
            },
        };
        let value = if least == 0 { value.abs() } else { value }.clamp(least, most);
        // The least number of a wide type, divided by -1, ends the process.
        let traps = value == 0 || (value == -1 && most > 1 << 16);
        if traps && self.role.is_divisor && own.is_none() { 1 } else { value }
    }

    /// A number from `low` to `high`. Most are taken in a scattered turn, so that all come up.
    fn index(&mut self, low: i128, high: i128, may_wrap: bool) -> i128 {
        let count = (high - low + 1).max(1);
        let suspect = (!self.suspect_rows.is_empty() && self.one_in(3))
            .then(|| i128::from(*self.pick(self.suspect_rows)));
        let value = match (suspect.filter(|row| (low..=high).contains(row)), self.style) {
            (Some(row), _) => row,
            (_, Style::Landmarks) if self.one_in(2) => {
                (self.number() as i128).clamp(low, high.max(low))
            }
            _ if i128::from(*self.cursor) >= count || (*self.cursor >= 2 && self.one_in(4)) => {
                self.between(low, high)
            }
            _ => {
                // The last comes first. Then steps of a large prime visit each of the others once.
                let turn = i128::from(*self.cursor) - 1;
                *self.cursor += 1;
                if turn < 0 { high.max(low) } else { low + turn * ((1 << 61) - 1) % (count - 1) }
            }
        };
        let counts_back = may_wrap
            && self.role.range.is_some()
            && !self.role.counts_from_start
            && self.style == Style::Halves;
        if counts_back && self.one_in(2) { value - count } else { value }
    }
}

/// Another value for an input whose default is `tensor`. Floats keep their signs, as a variance must.
pub(super) fn vary(
    tensor: &Tensor,
    random: &mut RandomStream,
    with_integers: bool,
) -> Option<Tensor> {
    let (data_type, shape) = (tensor.data_type(), tensor.shape().to_vec());
    let changed = |value: f64| match data_type {
        DataType::BOOL => random.below(2) as f64,
        _ if data_type.is_integer() => value + random.below(2) as f64,
        _ if value == 0.0 => random.uniform(0.0, 0.1),
        _ => value * random.uniform(0.5, 1.5),
    };
    let values = tensor.floats().filter(|_| data_type.is_float() || with_integers)?;
    Some(Tensor::from_floats(data_type, shape, values.into_iter().map(changed)))
}
