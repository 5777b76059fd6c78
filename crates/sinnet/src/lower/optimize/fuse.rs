//! Fusing a matrix multiplication with the steps before and after it.
//!
//! This is the only place that recognizes a window, a maxout, a layer norm, dropout and a residual
//! as belonging together.

use super::matmul::Window;
use super::{FusedMatmul, OptimizedGraph, TailStep, Work};
use crate::lower::{Op, Step};

impl OptimizedGraph {
    /// Lets each multiplication read the rows of the window before it where they lie.
    pub(crate) fn fuse_windows(&mut self) {
        for id in 0..self.steps.len() {
            let (earlier, rest) = self.steps.split_at_mut(id);
            let Work::Matmul(matmul) = &mut rest[0] else { continue };
            let Work::Plain(Step { op: Op::Window { radius }, inputs, .. }) =
                &earlier[matmul.input]
            else {
                continue;
            };
            matmul.input = inputs[0];
            matmul.window = Some(Window { radius: *radius, lengths: inputs.get(1).copied() });
        }
    }

    /// Lets each multiplication do the work on its rows that follows it, while they are in cache.
    ///
    /// The multiplication moves into the place of the step that it absorbs, so whatever read that
    /// step needs no change.
    pub(crate) fn fuse_tails(&mut self) {
        let use_counts = self.use_counts();
        for id in 0..self.steps.len() {
            let Work::Plain(step) = &self.steps[id] else { continue };
            if use_counts[id] == 0 || !can_be_in_tail(&step.op) {
                continue;
            }
            let step = step.clone();
            // Of two multiplications that are added, only the later has the other's result at hand.
            let Some(&latest_input) = step.inputs.iter().max() else { continue };
            let Work::Matmul(matmul) = &mut self.steps[latest_input] else { continue };
            // Any other reader needs the result as it was before this step.
            if use_counts[latest_input] != 1 {
                continue;
            }
            // Nothing will read the old place, so a long tail need not be copied.
            let mut tail = std::mem::take(&mut matmul.tail);
            let mut addends = std::mem::take(&mut matmul.addends);
            tail.push(TailStep { origin: id, op: step.op });
            addends.extend(step.inputs.iter().filter(|&&input| input != latest_input));
            let fused = FusedMatmul { tail, addends, ..matmul.clone() };
            self.steps[id] = Work::Matmul(fused);
        }
    }
}

fn can_be_in_tail(op: &Op) -> bool {
    matches!(
        op,
        Op::Activate(_) | Op::LayerNorm { .. } | Op::Softmax { .. } | Op::Dropout | Op::Add
    )
}
