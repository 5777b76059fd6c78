//! Kernels that write to memory which another library can see.
//!
//! The borrow checker cannot tell that two loans are the same memory. So this is the one place that
//! makes sure that nothing reads such memory while a kernel writes it: not the kernel itself, through
//! another argument, and not another thread.

use super::Ops;
use crate::backend::Kernel;
use crate::{Error, Result, Tensor};

impl Ops {
    pub(super) fn run_into_lent(
        &self,
        kernel: &Kernel<'_>,
        inputs: &[&Tensor],
        outputs: &mut [&mut Tensor],
    ) -> Result<()> {
        // Memory that is lent only for reading gets copied here, and is then of no concern.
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
        let mut separate_inputs = Vec::new();
        for &input in inputs {
            let is_overwritten = outputs.iter().any(|output| overlap(input, output));
            separate_inputs.push(if is_overwritten { input.detached()? } else { input.clone() });
        }
        let inputs: Vec<&Tensor> = separate_inputs.iter().collect();

        let Some(exclusively) = outputs.iter().find_map(|output| output.exclusively()) else {
            return self.launch(kernel, &inputs, outputs);
        };
        let mut result = Ok(());
        exclusively(&mut || result = self.launch(kernel, &inputs, outputs));
        result
    }
}

fn overlap(a: &Tensor, b: &Tensor) -> bool {
    match (a.buffer().lent_addresses(), b.buffer().lent_addresses()) {
        (Some(a), Some(b)) => a.start < b.end && b.start < a.end,
        _ => false,
    }
}
