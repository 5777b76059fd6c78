//! Kernels that write to lent memory, such as a numpy array's.
//!
//! Two tensors may be loans of the same memory, and the borrow checker cannot see that. So this file
//! ensures that nothing reads lent memory while a kernel writes it: neither the kernel itself, through
//! another argument, nor another thread.

use super::Ops;
use crate::backend::Kernel;
use crate::{Error, Result, Tensor};

impl Ops {
    /// Runs a kernel of which at least one output is lent.
    pub(super) fn run_into_lent(
        &self,
        kernel: &Kernel<'_>,
        inputs: &[&Tensor],
        outputs: &mut [&mut Tensor],
    ) -> Result<()> {
        // This replaces each output that is lent only for reading with a private copy.
        for output in outputs.iter_mut() {
            output.buffer_mut()?;
        }
        for (position, output) in outputs.iter().enumerate() {
            if outputs[..position].iter().any(|earlier| overlap(earlier, output)) {
                return Err(Error::Invalid(
                    "arrays that are changed in place must not share memory".into(),
                ));
            }
        }

        // An input that the kernel would overwrite is read from a copy.
        let mut separate_inputs = Vec::new();
        for &input in inputs {
            let is_overwritten = outputs.iter().any(|output| overlap(input, output));
            separate_inputs.push(if is_overwritten { input.detached()? } else { input.clone() });
        }
        let inputs: Vec<&Tensor> = separate_inputs.iter().collect();

        // Keep other threads out, if the lender has a way to do that.
        let Some(exclusively) = outputs.iter().find_map(|output| output.exclusively()) else {
            return self.launch(kernel, &inputs, outputs);
        };
        let mut result = Ok(());
        exclusively(&mut || result = self.launch(kernel, &inputs, outputs));
        result
    }
}

/// Whether both tensors are lent, and share some of their memory.
fn overlap(a: &Tensor, b: &Tensor) -> bool {
    match (a.buffer().lent_addresses(), b.buffer().lent_addresses()) {
        (Some(a), Some(b)) => a.start < b.end && b.start < a.end,
        _ => false,
    }
}
