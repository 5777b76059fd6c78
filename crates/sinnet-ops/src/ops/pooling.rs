//! Operations across the rows of each sequence: reducing them to one, and softmax.

use super::sequence::bounds;
use super::{Ops, axes, float_type};
use crate::backend::{Kernel, Segments};
use crate::error::expect;
use crate::sequences::saturating_sum;
use crate::tensor::checked_len;
use crate::{Activation, DType, Error, Ragged, Result, Tensor};

/// How [`Ops::reduce`] makes one row of a sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum of the rows, or zeros if there are none.
    Sum,
    /// Their mean, or zeros if there are none.
    Mean,
    /// The largest value of each column. Ties go to the first row.
    Max,
    /// The first row.
    First,
    /// The last row.
    Last,
}

/// What [`Ops::reduce`] keeps for its gradient.
#[derive(Clone, Debug)]
pub struct Reduced {
    reduction: Reduction,
    shape: Vec<usize>,
    lengths: Vec<usize>,
    winners: Option<Tensor>,
}

impl Reduced {
    /// Builds the state for a gradient without running [`Ops::reduce`], for sequences of these `lengths`
    /// and rows of `width`. A maximum also needs its [`winners`](Self::winners).
    pub fn new(
        reduction: Reduction,
        lengths: &[usize],
        width: usize,
        winners: Option<Tensor>,
    ) -> Result<Self> {
        check_not_empty(reduction, lengths)?;
        if winners.is_some() != (reduction == Reduction::Max) {
            return Err(Error::Invalid("a maximum, and no other reduction, has winners".into()));
        }
        if let Some(winners) = &winners {
            check_winners(winners, lengths, width)?;
        }
        let rows = saturating_sum(lengths);
        checked_len(&[rows, width])?;
        Ok(Self { reduction, shape: vec![rows, width], lengths: lengths.to_vec(), winners })
    }

    /// For a maximum: the row of its sequence that each value came from, as `i32`.
    pub fn winners(&self) -> Option<&Tensor> {
        self.winners.as_ref()
    }

    /// For [`Reduction::First`] and [`Reduction::Last`]: that row of each sequence.
    fn chosen_rows(&self) -> Vec<usize> {
        let mut rows = Vec::with_capacity(self.lengths.len());
        let mut start = 0;
        for &length in &self.lengths {
            rows.push(if self.reduction == Reduction::First { start } else { start + length - 1 });
            start += length;
        }
        rows
    }
}

/// Scores are clipped to this range before a softmax over sequences, as in Thinc.
const SCORE_RANGE: Activation = Activation::clip(-20.0, 20.0);

impl Ops {
    /// One row for each sequence: `(rows, width)` to `(sequences, width)`. Any further axes are
    /// flattened into the width. Only the sum and the mean accept an empty sequence.
    pub fn reduce(&self, reduction: Reduction, x: &Ragged) -> Result<(Tensor, Reduced)> {
        let data = x.data();
        let lengths = x.lengths();
        let width = data.row_len();
        let rows = data.reshape([data.rows(), width])?;
        check_not_empty(reduction, lengths)?;
        let shape = data.shape().to_vec();
        let mut reduced = Reduced { reduction, shape, lengths: lengths.to_vec(), winners: None };
        let y = match reduction {
            Reduction::Sum => self.sum_sequences(&rows, lengths)?,
            Reduction::Mean => {
                let sums = self.sum_sequences(&rows, lengths)?;
                self.divide_by_lengths(&sums, lengths)?
            }
            Reduction::First | Reduction::Last => self.take_rows(&rows, &reduced.chosen_rows())?,
            Reduction::Max => {
                let mut y = self.allocate([lengths.len(), width], float_type(&[data])?)?;
                let mut winners = self.allocate(y.shape(), DType::I32)?;
                let kernel = Kernel::ReduceMax(Segments { width, bounds: &bounds(lengths) });
                self.run(kernel, &[&rows], &mut [&mut y, &mut winners])?;
                reduced.winners = Some(winners);
                y
            }
        };
        Ok((y, reduced))
    }

    /// The gradient of [`reduce`](Self::reduce).
    pub fn backprop_reduce(&self, dy: &Tensor, reduced: &Reduced) -> Result<Ragged> {
        let Reduced { reduction, shape, lengths, winners } = reduced;
        let width = shape[1..].iter().product();
        expect("gradient shape", &[lengths.len(), width][..], dy.shape())?;
        let dx = if let Some(winners) = winners {
            // Only a maximum has winners.
            let kernel = Kernel::ReduceMaxBackward(Segments { width, bounds: &bounds(lengths) });
            self.compute(kernel, &[dy, winners], &shape[..], float_type(&[dy])?)?
        } else if *reduction == Reduction::Sum {
            self.repeat_rows(dy, lengths)?
        } else if *reduction == Reduction::Mean {
            self.repeat_rows(&self.divide_by_lengths(dy, lengths)?, lengths)?
        } else {
            self.backprop_take_rows(dy, &reduced.chosen_rows(), shape[0])?
        };
        Ragged::new(dx.reshape(&shape[..])?, &lengths[..])
    }

    /// The largest of the pieces that [`maxout`](Self::maxout) would compute: `(rows, nO, nP)` to
    /// `(rows, nO)`. For its gradient, pass `dy` as one column to
    /// [`backprop_reduce`](Self::backprop_reduce).
    pub fn max_of_pieces(&self, x: &Tensor) -> Result<(Tensor, Reduced)> {
        let [rows, n_out, pieces] = axes(x)?;
        // Each output's pieces become a sequence of single values.
        let sequences = Ragged::new(x.reshape([x.len(), 1])?, vec![pieces; rows * n_out])?;
        let (y, reduced) = self.reduce(Reduction::Max, &sequences)?;
        Ok((y.reshape([rows, n_out])?, reduced))
    }

    /// A softmax down each column of each sequence of `(rows, width)`. As in Thinc, values are
    /// first clipped to the range from -20 to 20.
    pub fn softmax_sequences(&self, x: &Ragged) -> Result<Ragged> {
        let clipped = self.activate(SCORE_RANGE, x.data())?;
        let exponentials = self.activate(Activation::Exp, &clipped)?;
        let totals = self.sequence_totals(&exponentials, x.lengths())?;
        x.with_data(self.divide(&exponentials, &totals)?)
    }

    /// The gradient of [`softmax_sequences`](Self::softmax_sequences), given its input and output.
    pub fn backprop_softmax_sequences(
        &self,
        dy: &Tensor,
        x: &Tensor,
        y: &Ragged,
    ) -> Result<Ragged> {
        expect("gradient shape", y.data().shape(), dy.shape())?;
        // d_clipped = y * (dy - the sum of y * dy over the sequence)
        let y_times_dy = self.multiply(y.data(), dy)?;
        let totals = self.sequence_totals(&y_times_dy, y.lengths())?;
        let d_clipped = self.multiply(y.data(), &self.subtract(dy, &totals)?)?;
        y.with_data(self.backprop_activate(SCORE_RANGE, &d_clipped, x)?)
    }

    /// The sum of each sequence: `(rows, width)` to `(sequences, width)`.
    fn sum_sequences(&self, x: &Tensor, lengths: &[usize]) -> Result<Tensor> {
        // Summing rows is the gradient of repeating them.
        self.backprop_take_rows(x, &sequence_of_each_row(lengths), lengths.len())
    }

    /// For each row of `(rows, width)`, the sum of its whole sequence.
    fn sequence_totals(&self, x: &Tensor, lengths: &[usize]) -> Result<Tensor> {
        axes::<2>(x)?;
        self.repeat_rows(&self.sum_sequences(x, lengths)?, lengths)
    }

    /// Repeats row `i` of `x` `lengths[i]` times.
    #[doc(hidden)]
    pub fn repeat_rows(&self, x: &Tensor, lengths: &[usize]) -> Result<Tensor> {
        self.take_rows(x, &sequence_of_each_row(lengths))
    }

    /// Divides row `i` of `x` by `lengths[i]`, unless that is zero.
    fn divide_by_lengths(&self, x: &Tensor, lengths: &[usize]) -> Result<Tensor> {
        let factors = Tensor::from_fn([lengths.len()], |index| 1.0 / lengths[index].max(1) as f64)?;
        let factors = self.upload(&factors.to_float(x.dtype())?)?;
        self.scale_rows(x, &factors)
    }
}

/// Fails if a sequence is empty and `reduction` needs a row of it.
fn check_not_empty(reduction: Reduction, lengths: &[usize]) -> Result<()> {
    if matches!(reduction, Reduction::Sum | Reduction::Mean) {
        return Ok(());
    }
    if let Some(index) = lengths.iter().position(|&length| length == 0) {
        let what = format!("{reduction:?}").to_lowercase();
        return Err(Error::Invalid(format!("sequence {index} is empty, so it has no {what} row")));
    }
    Ok(())
}

/// Checks that `winners` is `(sequences, width)`, and that each names a row of its sequence.
fn check_winners(winners: &Tensor, lengths: &[usize], width: usize) -> Result<()> {
    expect("winners of shape", &[lengths.len(), width][..], winners.shape())?;
    for (position, winner) in winners.to_vec::<i32>()?.into_iter().enumerate() {
        let length = lengths[position / width];
        if winner < 0 || winner as usize >= length {
            return Err(Error::Index(format!("winner {winner} is outside a choice of {length}")));
        }
    }
    Ok(())
}

/// For example, `[0, 0, 2]` for the lengths `[2, 0, 1]`.
fn sequence_of_each_row(lengths: &[usize]) -> Vec<usize> {
    let mut sequences = Vec::with_capacity(lengths.iter().sum());
    for (sequence, &length) in lengths.iter().enumerate() {
        sequences.extend(std::iter::repeat_n(sequence, length));
    }
    sequences
}
