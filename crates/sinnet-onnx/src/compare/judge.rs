//! Whether two values agree.

use super::report::{Discrepancy, OutputReport};
use crate::evaluate::Value;
use crate::graph::{DataType, Tensor};

/// How many times the first model's own rounding a difference may be, and still be put down to it.
const NOISE_MARGIN: f64 = 16.0;

/// How far two numbers may be apart.
#[derive(Clone, Copy)]
pub struct Tolerance {
    /// Relative to the size of the numbers.
    pub rtol: f64,
    /// Absolute.
    pub atol: f64,
}

/// Two tensors of one type and shape, and their place in a sequence.
struct Pair {
    place: Vec<usize>,
    a: Tensor,
    b: Tensor,
}

impl Tolerance {
    /// Adds the elements of two values to `tally`. An error says how their forms differ.
    pub fn judge(
        self,
        first: &Value,
        second: &Value,
        tally: &mut OutputReport,
    ) -> Result<(), String> {
        for pair in pairs(first, second, &[])? {
            for at in 0..pair.a.len() {
                let (error, allowed) = self.measure(&pair, at);
                tally.compared += u64::from(
                    !pair.a.data_type().is_float()
                        || (pair.a.float_at(at).is_finite() && error.is_finite()),
                );
                let is_first_fault = error > allowed && tally.differing == 0;
                tally.differing += u64::from(error > allowed);
                let competes = error > allowed || tally.differing == 0;
                if is_first_fault
                    || (competes
                        && error
                            > tally.largest_error.as_ref().map_or(0.0, |largest| largest.error))
                {
                    tally.largest_error = Some(pair.describe(at, error));
                }
            }
        }
        Ok(())
    }

    pub(super) fn agree(self, first: &Value, second: &Value) -> bool {
        let mut tally = OutputReport::default();
        self.judge(first, second, &mut tally).is_ok() && tally.differing == 0
    }

    /// Whether `second` departs from `first` only as the first model's own rounding could.
    ///
    /// `near` are that model's results after changes in the last bits of what it computes from. `far`
    /// are those after larger changes, which show the elements that lie at a step, as of a quantizer.
    pub(super) fn is_rounding(
        self,
        first: &Value,
        second: &Value,
        near: &[&Value],
        far: &[&Value],
    ) -> bool {
        let against = |base, twins: &[&Value]| {
            twins.iter().map(|twin| pairs(base, twin, &[])).collect::<Result<Vec<_>, _>>()
        };
        let (Ok(leaves), Ok(near), Ok(far)) =
            (pairs(first, second, &[]), against(first, near), against(second, far))
        else {
            return false;
        };
        leaves.iter().enumerate().all(|(leaf, pair)| {
            let noise_at =
                |at| near.iter().map(|twin| self.measure(&twin[leaf], at).0).fold(0.0, f64::max);
            // A few twins can all hit one element by luck, so it is granted the noise of the typical one.
            let mut sample: Vec<f64> =
                (0..pair.a.len()).step_by(pair.a.len() / 4096 + 1).map(noise_at).collect();
            sample.sort_by(f64::total_cmp);
            let typical = sample
                .get(sample.len().saturating_sub(1) / 2)
                .copied()
                .filter(|noise| noise.is_finite())
                .unwrap_or(0.0);
            // In 16 bits, the wider margin would excuse errors of several percent.
            let margin = if pair.a.data_type().bits() == Some(16) {
                NOISE_MARGIN / 4.0
            } else {
                NOISE_MARGIN
            };
            let mut steps_left = 1 + pair.a.len() / 1000;
            (0..pair.a.len()).all(|at| {
                let (error, allowed) = self.measure(pair, at);
                if error <= allowed || error <= allowed + margin * noise_at(at).max(typical) {
                    return true;
                }
                let is_step = steps_left > 0
                    && far.iter().any(|twin| 100.0 * self.measure(&twin[leaf], at).0 < error);
                steps_left -= usize::from(is_step);
                is_step
            })
        })
    }

    /// The error of one element, and the most that is allowed.
    fn measure(self, Pair { a, b, .. }: &Pair, at: usize) -> (f64, f64) {
        if a.data_type().is_float() {
            return match (a.float_at(at), b.float_at(at)) {
                (a, b) if a.is_finite() && b.is_finite() => {
                    ((a - b).abs(), self.atol + self.rtol * a.abs().min(b.abs()))
                }
                (a, b) if a == b || (a.is_nan() && b.is_nan()) => (0.0, 0.0),
                _ => (f64::INFINITY, 0.0),
            };
        }
        match a.data_type() {
            DataType::STRING => {
                (if a.strings[at] == b.strings[at] { 0.0 } else { f64::INFINITY }, 0.0)
            }
            _ => ((a.integer_at(at) - b.integer_at(at)).abs() as f64, 0.0),
        }
    }
}

impl Pair {
    fn describe(&self, at: usize, error: f64) -> Discrepancy {
        let shape = self.a.shape();
        let position = (0..shape.len())
            .map(|axis| at / shape[axis + 1..].iter().product::<usize>() % shape[axis]);
        let [first, second] = [&self.a, &self.b].map(|tensor| match tensor.data_type() {
            DataType::STRING => format!("{:?}", String::from_utf8_lossy(&tensor.strings[at])),
            DataType::F64 => format!("{:?}", tensor.float_at(at)),
            float if float.is_float() => format!("{:?}", tensor.float_at(at) as f32),
            _ => tensor.integer_at(at).to_string(),
        });
        Discrepancy {
            error,
            index: self.place.iter().copied().chain(position).collect(),
            first,
            second,
        }
    }
}

/// A complex tensor as floats, with an axis for the two parts.
fn real(tensor: &Tensor) -> Tensor {
    let part = match tensor.data_type() {
        DataType::COMPLEX64 => DataType::F32,
        DataType::COMPLEX128 => DataType::F64,
        _ => return tensor.clone(),
    };
    Tensor::trusted(part, [tensor.shape(), &[2]].concat(), tensor.data.clone())
}

fn pairs(first: &Value, second: &Value, place: &[usize]) -> Result<Vec<Pair>, String> {
    let within = |at: usize| [place, &[at]].concat();
    match (first, second) {
        (Value::Tensor(a), Value::Tensor(b))
            if (a.data_type(), a.shape()) == (b.data_type(), b.shape()) && a.is_understood() =>
        {
            Ok(vec![Pair { place: place.into(), a: real(a), b: real(b) }])
        }
        (Value::Sequence(a), Value::Sequence(b)) if a.len() == b.len() => {
            let items = a.iter().zip(b).enumerate().map(|(at, (a, b))| pairs(a, b, &within(at)));
            Ok(items.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
        }
        (Value::Map(a), Value::Map(b)) if a.0 == b.0 => {
            pairs(&a.1.clone().into(), &b.1.clone().into(), place)
        }
        (Value::None, Value::None) => Ok(Vec::new()),
        _ => Err(format!("{} in the first model and {} in the second", form(first), form(second))),
    }
}

fn form(value: &Value) -> String {
    match value {
        Value::Tensor(tensor) => format!("{}{:?}", tensor.data_type(), tensor.shape()),
        Value::Sequence(items) => format!("a sequence of {}", items.len()),
        Value::Map(map) => format!("a map with the keys {:?}", map.0),
        Value::None => "not there".into(),
    }
}
