//! Choosing the narrowest precisions that keep a plan's output near the full model's.
//!
//! Layers are narrowed in two rounds, to 16 bits and then to 8. A round first tries all its layers
//! at once. If that is too inexact, it measures each alone, and then narrows them one by one,
//! starting with those that save the most work for their error. So the sample runs at most four
//! times for each layer. Nothing is timed, so a sample always gives the same choice.

use sinnet_ops::fused::Precision;

use super::compare::Agreement;
use crate::Result;

/// The share of the tolerated `1 - cosine` that the sample may use. The rest is a margin for other
/// inputs, among which some row will do worse than the sample's worst.
const MAX_SHARE_OF_TOLERANCE: f64 = 0.5;
/// Fewer output rows than this cannot show that 8 bits are safe.
pub(super) const MIN_ROWS_FOR_8_BITS: usize = 32;

/// A precision for each layer, and how the plan does with them.
pub(super) struct Outcome {
    pub(super) precisions: Vec<Precision>,
    pub(super) agreement: Agreement,
}

/// A layer that may be quantized.
pub(super) struct Candidate {
    /// Its position in [`Outcome::precisions`].
    pub(super) index: usize,
    /// The multiply-adds that it does for the sample.
    pub(super) work: f64,
    /// Whether 8 bits would make it faster than 16.
    pub(super) gains_from_8_bits: bool,
}

pub(super) struct Search<'a> {
    pub(super) candidates: &'a [Candidate],
    pub(super) min_cosine: f64,
    /// Whether the sample is large enough to show that 8 bits are safe.
    pub(super) allows_8_bits: bool,
    /// Runs the sample with a precision for each layer.
    pub(super) measure: &'a dyn Fn(&[Precision]) -> Result<Agreement>,
}

impl Search<'_> {
    /// Starts from `full`, in which all layers are in `f32`.
    pub(super) fn run(&self, full: Outcome) -> Result<Outcome> {
        if !self.is_safe(&full) {
            return Ok(full);
        }
        let best = self.narrow(full, Precision::F32, Precision::I16)?;
        if !self.allows_8_bits {
            return Ok(best);
        }
        self.narrow(best, Precision::I16, Precision::I8)
    }

    /// Why `candidate` has no narrower precision in the search's `result`.
    pub(super) fn reason_for(&self, candidate: &Candidate, result: &Outcome) -> Option<String> {
        let reason = match result.precisions[candidate.index] {
            Precision::I8 => return None,
            Precision::I16 if !candidate.gains_from_8_bits => {
                "8 bits would be no faster on this CPU"
            }
            Precision::I16 if !self.allows_8_bits => &format!(
                "8 bits need {MIN_ROWS_FOR_8_BITS} different output rows that can show an error"
            ),
            Precision::I16 => "8 bits are too inexact",
            Precision::F32 if self.is_safe(result) => "16 bits are too inexact",
            // A layer of the user's may give another output at each call, for one.
            Precision::F32 => "the plan differs too much from the model even in float32",
        };
        Some(reason.to_owned())
    }

    /// Moves as many layers as is safe from the precision `from` to `to`.
    fn narrow(&self, start: Outcome, from: Precision, to: Precision) -> Result<Outcome> {
        let mut candidates: Vec<&Candidate> = self.candidates.iter().collect();
        candidates.retain(|candidate| start.precisions[candidate.index] == from);
        if to == Precision::I8 {
            candidates.retain(|candidate| candidate.gains_from_8_bits);
        }
        if candidates.is_empty() {
            return Ok(start);
        }
        let all_narrowed = self.try_narrowing(&start, &candidates, to)?;
        if self.is_safe(&all_narrowed) {
            return Ok(all_narrowed);
        }

        let mut ranked = Vec::new();
        for candidate in candidates {
            let alone = self.try_narrowing(&start, &[candidate], to)?;
            if self.is_safe(&alone) {
                let error_per_work = alone.agreement.usual_distance() / candidate.work;
                ranked.push((error_per_work, candidate));
            }
        }
        ranked.sort_by(|(a, _), (b, _)| a.total_cmp(b));

        let mut best = start;
        for (_, candidate) in ranked {
            let narrowed = self.try_narrowing(&best, &[candidate], to)?;
            if self.is_safe(&narrowed) {
                best = narrowed;
            }
        }
        Ok(best)
    }

    fn try_narrowing(
        &self,
        start: &Outcome,
        candidates: &[&Candidate],
        to: Precision,
    ) -> Result<Outcome> {
        let mut precisions = start.precisions.clone();
        for candidate in candidates {
            precisions[candidate.index] = to;
        }
        let agreement = (self.measure)(&precisions)?;
        Ok(Outcome { precisions, agreement })
    }

    fn is_safe(&self, outcome: &Outcome) -> bool {
        let Agreement { cosine, odds_errors, .. } = outcome.agreement;
        let leaves_margin = 1.0 - cosine <= MAX_SHARE_OF_TOLERANCE * (1.0 - self.min_cosine);
        leaves_margin && odds_errors.worst_tie_cosine() >= self.min_cosine
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use Precision::{F32, I8, I16};

    /// A made-up layer, whose error adds to those of the others.
    struct Layer {
        work: f64,
        /// Its `1 - cosine` in 8 bits. In 16 bits it has a thousandth of that.
        distance: f64,
    }

    /// The chosen precisions for a tolerance of 0.99, and the number of times that the sample ran.
    fn search(layers: &[Layer], allows_8_bits: bool) -> (Vec<Precision>, usize) {
        let runs = Cell::new(0);
        let measure = |precisions: &[Precision]| {
            runs.set(runs.get() + 1);
            let mut distance = 0.0;
            for (layer, precision) in layers.iter().zip(precisions) {
                distance += match precision {
                    F32 => 0.0,
                    I16 => layer.distance / 1000.0,
                    I8 => layer.distance,
                };
            }
            let cosine = 1.0 - distance;
            Ok(Agreement { cosine, total_distance: distance, ..Agreement::of_nothing() })
        };
        let mut candidates = Vec::new();
        for (index, layer) in layers.iter().enumerate() {
            candidates.push(Candidate { index, work: layer.work, gains_from_8_bits: true });
        }
        let precisions = vec![F32; layers.len()];
        let full = Outcome { agreement: measure(&precisions).unwrap(), precisions };
        let search =
            Search { candidates: &candidates, min_cosine: 0.99, allows_8_bits, measure: &measure };
        (search.run(full).unwrap().precisions, runs.get())
    }

    #[test]
    fn the_tolerance_goes_to_the_layers_that_save_most() {
        let layers = [
            Layer { work: 1.0, distance: 0.003 },
            Layer { work: 9.0, distance: 0.003 },
            Layer { work: 1.0, distance: 0.001 },
            Layer { work: 99.0, distance: 50.0 },
        ];
        let (precisions, runs) = search(&layers, true);
        assert_eq!(precisions, [I16, I8, I8, F32]);
        assert!(runs <= 3 + 4 * layers.len(), "{runs}");
    }

    #[test]
    fn layers_that_all_do_well_are_narrowed_together() {
        let layers = [(); 20].map(|()| Layer { work: 1.0, distance: 1e-5 });
        assert_eq!(search(&layers, true), (vec![I8; 20], 3));
        assert_eq!(search(&layers, false), (vec![I16; 20], 2));
    }
}
