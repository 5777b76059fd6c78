//! The precision in which a plan packs each matrix multiplication, and recording what that needs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use sinnet_ops::fused::{Precision, Rounding};

use super::ranges::Ranges;
use crate::lower::optimize::FusedMatmul;
use crate::{Result, Tensor};

/// Names a matrix multiplication, in every program of a plan and in every copy of its model.
///
/// A layer that is shared, or that gets several kinds of input, has one key for all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct MatmulKey {
    /// The layer's position in a post-order walk of the model.
    pub(super) layer: usize,
    /// The width of one input row, without its window.
    pub(super) input_width: usize,
    pub(super) weight_count: usize,
}

impl MatmulKey {
    pub(super) fn new(layer: usize, matmul: &FusedMatmul) -> Self {
        let window_rows = 2 * matmul.radius() + 1;
        let input_width = matmul.weights.width() / window_rows;
        Self { layer, input_width, weight_count: matmul.weights.len() }
    }
}

/// How a plan packs its matrix multiplications.
#[derive(Clone)]
pub(super) enum Precisions {
    /// Those that are not listed stay in `f32`.
    Chosen(Arc<BTreeMap<MatmulKey, Rounding>>),
    /// All stay in `f32`, and tell a recorder about their inputs.
    Recording(Arc<Recorder>),
}

impl Default for Precisions {
    fn default() -> Self {
        Self::Chosen(Arc::default())
    }
}

/// Gathers what each matrix multiplication gets while a sample runs.
#[derive(Default)]
pub(super) struct Recorder {
    inputs: Mutex<BTreeMap<MatmulKey, RecordedInput>>,
}

#[derive(Clone)]
pub(super) struct RecordedInput {
    pub(super) rows: usize,
    /// The narrowest precision from which this multiplication gains on this CPU.
    pub(super) narrowest: Precision,
    pub(super) ranges: Ranges,
}

impl Recorder {
    pub(super) fn inputs(&self) -> BTreeMap<MatmulKey, RecordedInput> {
        self.inputs.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// Links one matrix multiplication of a program to the recorder.
pub(super) struct Probe {
    pub(super) recorder: Arc<Recorder>,
    pub(super) key: MatmulKey,
    /// See [`RecordedInput::narrowest`].
    pub(super) narrowest: Precision,
}

impl Probe {
    pub(super) fn record(&self, x: &Tensor) -> Result<()> {
        let width = self.key.input_width;
        let values = x.as_slice::<f32>()?;
        let mut inputs = self.recorder.inputs.lock().unwrap_or_else(PoisonError::into_inner);
        let nothing_yet =
            || RecordedInput { rows: 0, narrowest: self.narrowest, ranges: Ranges::new(width) };
        let input = inputs.entry(self.key).or_insert_with(nothing_yet);
        for row in values.chunks(width.max(1)) {
            input.rows += 1;
            input.ranges.add(row);
        }
        Ok(())
    }
}
