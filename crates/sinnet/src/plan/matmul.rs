//! Running a fused matrix multiplication with packed weights.

use std::iter::repeat_n;

use sinnet_ops::fused::{Dense, Precision, Rounding, RowChoice, Source, Tail};

use super::cache::as_u64;
use super::plain::leading_axes;
use super::program::Slots;
use crate::lower::Op;
use crate::lower::optimize::{CachedWindow, FusedMatmul, Margin, Padding};
use crate::{Error, Result, Tensor};

pub(super) struct PackedMatmul {
    pub(super) matmul: FusedMatmul,
    dense: Dense,
}

/// Rows that lie in a cache, with `None` for each pad row.
type CachedRows<'a> = Vec<Option<&'a [f32]>>;

impl PackedMatmul {
    pub(super) fn new(matmul: FusedMatmul, allows_winograd: bool) -> Result<Self> {
        let FusedMatmul { weights, bias, .. } = &matmul;
        let tail = tails_of(&matmul)?;
        let dense = if let Some(embeddings) = &matmul.embeddings {
            Dense::after_embeddings(weights, bias, tail, embeddings)?
        } else if matmul.cached_window.is_some() {
            Dense::for_precomputed_sides(weights, bias, matmul.radius(), tail)?
        } else {
            Dense::new(weights, bias, matmul.radius(), tail, allows_winograd)?
        };
        Ok(Self { matmul, dense })
    }

    /// Like [`new`](Self::new), for a step that multiplies integers.
    /// A step that reads cached windows or folded tables multiplies nothing, and stays as it is.
    pub(super) fn quantized(
        matmul: FusedMatmul,
        allows_winograd: bool,
        rounding: &Rounding,
    ) -> Result<Self> {
        if matmul.has_precomputed_products() {
            return Self::new(matmul, allows_winograd);
        }
        let dense = Dense::quantized(
            &matmul.weights,
            &matmul.bias,
            matmul.radius(),
            tails_of(&matmul)?,
            allows_winograd,
            rounding,
        )?;
        Ok(Self { matmul, dense })
    }

    /// The kind of number that this step multiplies, which may have more bits than were asked for.
    pub(super) fn precision(&self) -> Precision {
        self.dense.precision()
    }

    pub(super) fn describe(&self) -> String {
        let method = if self.matmul.cached_window.is_some() {
            " from cached windows"
        } else if self.matmul.embeddings.is_some() {
            " from folded tables"
        } else if self.dense.has_winograd() {
            " by Winograd"
        } else {
            ""
        };
        match self.precision() {
            Precision::F32 => self.matmul.describe(method),
            integers => self.matmul.describe(&format!("{method} in {integers}")),
        }
    }

    pub(super) fn run(&self, slots: &Slots) -> Result<Tensor> {
        if let Some(window) = self.matmul.cached_window {
            return self.run_on_cache(window, slots);
        }
        let x = slots.tensor(self.matmul.input)?;
        let leading = leading_axes(x);
        let rows = self.rows_to_compute(leading.iter().product(), slots)?;
        let addends = self.addends(None, slots)?;
        let y = match self.matmul.embeddings {
            Some(_) => self.dense.run_on_ids(&as_u64(x)?, x.width(), &rows, &addends)?,
            None => self.dense.run(Source::Whole(x.as_slice()?), &rows, &addends)?,
        };
        if leading.len() == 1 {
            return Ok(y);
        }
        Ok(y.reshape([leading, &[y.width()]].concat())?)
    }

    fn run_on_cache(&self, window: CachedWindow, slots: &Slots) -> Result<Tensor> {
        let partial_products = self.cached_rows(window.partial_products, window.padding, slots)?;
        let residual_rows = match window.residual_rows {
            Some(output) => Some(self.cached_rows(output, window.padding, slots)?),
            None => None,
        };
        let rows = self.rows_to_compute(partial_products.len(), slots)?;
        let addends = self.addends(residual_rows.as_ref(), slots)?;
        Ok(self.dense.run(Source::Rows(&partial_products), &rows, &addends)?)
    }

    fn rows_to_compute(&self, row_count: usize, slots: &Slots) -> Result<RowChoice> {
        if let Some(Margin { padding, rows }) = self.matmul.margin {
            let lengths = slots.lengths(padding.lengths)?;
            return Ok(RowChoice::near_real_rows(&lengths, padding.pad, rows));
        }
        match self.matmul.window_lengths() {
            Some(lengths) => Ok(RowChoice::all(&slots.lengths(lengths)?)),
            None => Ok(RowChoice::all(&[row_count])),
        }
    }

    /// What the tail adds. `residual_rows` stand for the input, if that is a cache.
    fn addends<'a>(
        &self,
        residual_rows: Option<&'a CachedRows<'a>>,
        slots: &'a Slots,
    ) -> Result<Vec<Source<'a>>> {
        let mut addends = Vec::new();
        for &addend in &self.matmul.addends {
            addends.push(match residual_rows {
                Some(rows) if addend == self.matmul.input => Source::Rows(rows),
                _ => Source::Whole(slots.tensor(addend)?.as_slice()?),
            });
        }
        Ok(addends)
    }

    /// One output of the cache, laid out as `Ops::flatten` would lay it out with `padding`.
    fn cached_rows<'a>(
        &self,
        output: usize,
        padding: Option<Padding>,
        slots: &'a Slots,
    ) -> Result<CachedRows<'a>> {
        let mut real_rows =
            slots.found(self.matmul.input)?.rows(output).map(|rows| rows.map(Some))?;
        let Some(Padding { lengths, pad }) = padding else { return Ok(real_rows.collect()) };

        // Each sequence that has rows gets a gap before it, and there is one more at the end.
        let mut lengths = slots.lengths(lengths)?;
        lengths.retain(|&length| length > 0);
        if lengths.is_empty() {
            return Ok(Vec::new());
        }
        let count = pad.saturating_mul(lengths.len() + 1).saturating_add(real_rows.len());
        let mut rows = Vec::new();
        let output_len = count.saturating_mul(self.matmul.weights.rows());
        if output_len > Tensor::MAX_LEN || rows.try_reserve_exact(count).is_err() {
            return Err(Error::invalid(format!("{count} rows, with their padding, are too many")));
        }
        for length in lengths {
            rows.extend(repeat_n(None, pad));
            rows.extend(real_rows.by_ref().take(length));
        }
        rows.extend(repeat_n(None, pad));
        // Lengths that do not add up to the rows are an error, which the kernel reports.
        rows.extend(real_rows);
        Ok(rows)
    }
}

fn tails_of(matmul: &FusedMatmul) -> Result<Vec<Tail>> {
    matmul.tail.iter().map(|step| tail_of(&step.op)).collect()
}

fn tail_of(op: &Op) -> Result<Tail> {
    match op.clone() {
        Op::Activate(function) => Ok(Tail::Activate(function)),
        Op::LayerNorm { gain, bias, epsilon } => Ok(Tail::LayerNorm { gain, bias, epsilon }),
        Op::Softmax { temperature } => Ok(Tail::Softmax(temperature)),
        Op::Add => Ok(Tail::Add),
        other => Err(Error::invalid(format!("a plan cannot run the step {other:?}"))),
    }
}
