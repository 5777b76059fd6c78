use super::sequence::bounds;
use super::{Ops, axes, float_type};
use crate::backend::{Kernel, Segments};
use crate::error::expect;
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
    /// What reducing rows of `width` would have kept, given the [`winners`](Self::winners) of a maximum.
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
            expect("winners of shape", &[lengths.len(), width][..], winners.shape())?;
            for (at, winner) in winners.to_vec::<i32>()?.into_iter().enumerate() {
                let length = lengths[at / width];
                if !usize::try_from(winner).is_ok_and(|winner| winner < length) {
                    return Err(Error::Index(format!(
                        "winner {winner} is outside a choice of {length}"
                    )));
                }
            }
        }
        let rows = lengths.iter().fold(0usize, |rows, &length| rows.saturating_add(length));
        checked_len(&[rows, width])?;
        Ok(Self { reduction, shape: vec![rows, width], lengths: lengths.to_vec(), winners })
    }
    /// For a maximum: the row of its sequence that each value came from, as `i32`.
    pub fn winners(&self) -> Option<&Tensor> {
        self.winners.as_ref()
    }

    /// The row that stands for each sequence.
    fn chosen_rows(&self) -> Vec<usize> {
        let is_first = self.reduction == Reduction::First;
        bounds(&self.lengths)
            .windows(2)
            .map(|ends| if is_first { ends[0] } else { ends[1] - 1 })
            .collect()
    }
}

/// Scores are kept within this range before a softmax over sequences, as in Thinc.
const SCORE_RANGE: Activation = Activation::clip(-20.0, 20.0);

impl Ops {
    /// One row for each sequence: `(rows, width)` to `(sequences, width)`. Further axes are joined
    /// into the width. Only the sum and the mean take a sequence with no rows.
    pub fn reduce(&self, reduction: Reduction, x: &Ragged) -> Result<(Tensor, Reduced)> {
        let (data, lengths) = (x.data(), x.lengths());
        let (width, shape) = (data.row_len(), data.shape().to_vec());
        let rows = data.reshape([data.rows(), width])?;
        check_not_empty(reduction, lengths)?;
        let mut reduced = Reduced { reduction, shape, lengths: lengths.to_vec(), winners: None };
        let y = match reduction {
            Reduction::Sum => self.backprop_take_rows(&rows, &owners(lengths), lengths.len())?,
            Reduction::Mean => self.per_row(&self.reduce(Reduction::Sum, x)?.0, lengths)?,
            Reduction::First | Reduction::Last => self.take_rows(&rows, &reduced.chosen_rows())?,
            Reduction::Max => {
                let mut y = self.allocate([lengths.len(), width], float_type(&[data])?)?;
                let winners = reduced.winners.insert(self.allocate(y.shape(), DType::I32)?);
                let kernel = Kernel::ReduceMax(Segments { width, bounds: &bounds(lengths) });
                self.run(kernel, &[&rows], &mut [&mut y, winners])?;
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
        let dx = match (reduction, winners) {
            (_, Some(winners)) => {
                let kernel =
                    Kernel::ReduceMaxBackward(Segments { width, bounds: &bounds(lengths) });
                self.compute(kernel, &[dy, winners], &shape[..], float_type(&[dy])?)?
            }
            (Reduction::Sum, _) => self.repeat_rows(dy, lengths)?,
            (Reduction::Mean, _) => self.repeat_rows(&self.per_row(dy, lengths)?, lengths)?,
            _ => self.backprop_take_rows(dy, &reduced.chosen_rows(), shape[0])?,
        };
        Ragged::new(dx.reshape(&shape[..])?, &lengths[..])
    }

    /// The largest of the pieces that [`maxout`](Self::maxout) would compute: `(rows, nO, nP)` to
    /// `(rows, nO)`. For its gradient, pass `dy` as one column to [`backprop_reduce`](Self::backprop_reduce).
    pub fn max_of_pieces(&self, x: &Tensor) -> Result<(Tensor, Reduced)> {
        let [rows, n_out, pieces] = axes(x)?;
        let pieces = Ragged::new(x.reshape([x.len(), 1])?, vec![pieces; rows * n_out])?;
        let (y, reduced) = self.reduce(Reduction::Max, &pieces)?;
        Ok((y.reshape([rows, n_out])?, reduced))
    }

    /// A softmax down each column of each sequence of `(rows, width)`. As in Thinc, values are
    /// first kept within 20 of zero.
    pub fn softmax_sequences(&self, x: &Ragged) -> Result<Ragged> {
        let grown = self.activate(Activation::Exp, &self.activate(SCORE_RANGE, x.data())?)?;
        x.with_data(self.divide(&grown, &self.sequence_totals(&x.with_data(grown.clone())?)?)?)
    }

    /// The gradient of [`softmax_sequences`](Self::softmax_sequences), given its input and output.
    pub fn backprop_softmax_sequences(
        &self,
        dy: &Tensor,
        x: &Tensor,
        y: &Ragged,
    ) -> Result<Ragged> {
        expect("gradient shape", y.data().shape(), dy.shape())?;
        let shared = self.sequence_totals(&y.with_data(self.multiply(y.data(), dy)?)?)?;
        let d_clipped = self.multiply(y.data(), &self.subtract(dy, &shared)?)?;
        y.with_data(self.backprop_activate(SCORE_RANGE, &d_clipped, x)?)
    }

    /// For each row, the sum of its sequence.
    fn sequence_totals(&self, x: &Ragged) -> Result<Tensor> {
        axes::<2>(x.data())?;
        self.repeat_rows(&self.reduce(Reduction::Sum, x)?.0, x.lengths())
    }

    fn repeat_rows(&self, x: &Tensor, counts: &[usize]) -> Result<Tensor> {
        self.take_rows(x, &owners(counts))
    }

    /// Divides each row by the length of its sequence.
    fn per_row(&self, x: &Tensor, lengths: &[usize]) -> Result<Tensor> {
        let shares = Tensor::from_fn([lengths.len()], |index| 1.0 / lengths[index].max(1) as f64)?;
        self.scale_rows(x, &self.upload(&shares.to_float(x.dtype())?)?)
    }
}

fn check_not_empty(reduction: Reduction, lengths: &[usize]) -> Result<()> {
    match lengths.iter().position(|&length| length == 0) {
        Some(index) if !matches!(reduction, Reduction::Sum | Reduction::Mean) => {
            let what = format!("{reduction:?}").to_lowercase();
            Err(Error::Invalid(format!("sequence {index} is empty, so it has no {what} row")))
        }
        _ => Ok(()),
    }
}

/// The sequence of each row.
fn owners(lengths: &[usize]) -> Vec<usize> {
    lengths
        .iter()
        .enumerate()
        .flat_map(|(index, &length)| std::iter::repeat_n(index, length))
        .collect()
}
