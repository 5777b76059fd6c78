//! What all parts of a plan go by when they make a program.

use std::collections::HashMap;
use std::sync::{PoisonError, RwLock};

use sinnet_ops::fused::{Precision, Rounding};

use super::Passes;
use super::matmul::PackedMatmul;
use super::precisions::{MatmulKey, Precisions, Probe};
use crate::lower::optimize::FusedMatmul;
use crate::{Node, Result};

pub(super) struct Settings {
    passes: Passes,
    /// From a layer's id to its position in a post-order walk. A copy of the model has other ids,
    /// and the same positions.
    layer_positions: HashMap<u64, usize>,
    /// They change only while a plan is being quantized, before anybody else has it.
    precisions: RwLock<Precisions>,
}

impl Settings {
    /// `layers` are the model's, in post-order.
    pub(super) fn new(passes: Passes, layers: &[Node]) -> Self {
        let layer_positions = layers.iter().map(Node::id).zip(0..).collect();
        Self { passes, layer_positions, precisions: RwLock::default() }
    }

    /// Sets the precisions of the programs that are made from now on.
    pub(super) fn set_precisions(&self, precisions: Precisions) {
        *self.precisions.write().unwrap_or_else(PoisonError::into_inner) = precisions;
    }

    /// The settings for one lowered graph. `layer_ids` has the layer that added each of its steps.
    pub(super) fn for_graph(&self, layer_ids: &[Option<u64>]) -> GraphSettings {
        let precisions = self.precisions.read().unwrap_or_else(PoisonError::into_inner).clone();
        let mut passes = self.passes;
        if matches!(precisions, Precisions::Recording(_)) {
            // Skipped rows hold arbitrary values, which would count among the next step's input.
            passes.skip_padding = false;
        }
        let position_of = |id: &Option<u64>| self.layer_positions.get(id.as_ref()?).copied();
        let layer_of_step = layer_ids.iter().map(position_of).collect();
        GraphSettings { passes, precisions, layer_of_step }
    }
}

/// How one lowered graph becomes a program.
pub(super) struct GraphSettings {
    pub(super) passes: Passes,
    precisions: Precisions,
    /// For each step, the position of the layer that added it, if that is one of the model's.
    layer_of_step: Vec<Option<usize>>,
}

impl GraphSettings {
    /// Packs the weights of `matmul` in the precision that was chosen for it, or else in `f32`.
    pub(super) fn pack(&self, matmul: FusedMatmul) -> Result<PackedMatmul> {
        let winograd = self.passes.winograd;
        if let Precisions::Chosen(choices) = &self.precisions
            && let Some(key) = self.key(&matmul)
            && let Some(rounding) = choices.get(&key)
        {
            return PackedMatmul::quantized(matmul, winograd, rounding);
        }
        PackedMatmul::new(matmul, winograd)
    }

    /// Where to record the input of `matmul`, if a sample is being recorded.
    pub(super) fn probe(&self, matmul: &FusedMatmul) -> Result<Option<Probe>> {
        let Precisions::Recording(recorder) = &self.precisions else { return Ok(None) };
        let Some(key) = self.key(matmul) else { return Ok(None) };
        // A kernel that is asked for 8 bits takes more where they would be no faster.
        let input_ranges = vec![1.0; key.input_width];
        let rounding = Rounding { precision: Precision::I8, input_ranges, checks_noise: false };
        let packed = PackedMatmul::quantized(matmul.clone(), self.passes.winograd, &rounding)?;
        Ok(Some(Probe { recorder: recorder.clone(), key, narrowest: packed.precision() }))
    }

    fn key(&self, matmul: &FusedMatmul) -> Option<MatmulKey> {
        // This step only adds. The layer's multiplication is a step of the cache's own program, or
        // has been done on the tables.
        if matmul.has_precomputed_products() {
            return None;
        }
        let layer = self.layer_of_step[matmul.origin]?;
        Some(MatmulKey::new(layer, matmul))
    }
}
