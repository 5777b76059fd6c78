//! Fuses the layers of a block into one launch, without the layers knowing.
//!
//! A GPU does the small steps between two products faster than the host can launch them. So such
//! a step is held back, and if the next one works on its result, it joins the same launch:
//!
//! - forward: maxout's choice, then any of layer normalization, dropout and a residual sum;
//! - backward: dropout, then the gradient of layer normalization.
//!
//! Anything else launches what was held back first. Every intermediate tensor is still written,
//! so nobody can tell the difference.

use std::sync::Arc;

use sinnet_ops::Result;
use sinnet_ops::backend::{Binary, Dense, Kernel, Mask};

use crate::launch::Launcher;
use crate::memory::Memory;

type Held = Arc<Memory>;

/// Maxout's choice and what follows it.
pub(crate) struct Block {
    pub(crate) size: Dense,
    /// The products, the bias, the output and the winners.
    pub(crate) maxout: [Held; 4],
    /// The gain, the bias and the output.
    pub(crate) layer_norm: Option<[Held; 3]>,
    /// The mask and the output.
    pub(crate) dropout: Option<(Mask, Held)>,
    /// The other summand and the output.
    pub(crate) residual: Option<[Held; 2]>,
}

impl Block {
    /// Adds a kernel, if it reads the last result and comes later in the order of the fields.
    fn extend(&mut self, kernel: &Kernel<'_>, inputs: &[&Held], outputs: &[&Held]) -> bool {
        let dropped = self.dropout.as_ref().map(|(_, y)| y);
        let last = dropped
            .or(self.layer_norm.as_ref().map(|[.., y]| y))
            .unwrap_or(&self.maxout[2])
            .clone();
        let is_last = |input: &Held| Arc::ptr_eq(input, &last);
        match (*kernel, inputs, outputs) {
            _ if self.residual.is_some() => return false,
            (Kernel::Binary(Binary::Add), &[a, b], &[y])
                if a.len == b.len && (is_last(a) || is_last(b)) =>
            {
                self.residual = Some([if is_last(a) { b } else { a }, y].map(Arc::clone));
            }
            _ if self.dropout.is_some() => return false,
            (Kernel::Dropout(mask), &[x], &[y]) if is_last(x) => {
                self.dropout = Some((mask, y.clone()))
            }
            _ if self.layer_norm.is_some() => return false,
            (Kernel::LayerNorm(size), &[x, gain, bias], &[y])
                if is_last(x) && size.width == self.size.n_out =>
            {
                self.layer_norm = Some([gain, bias, y].map(Arc::clone));
            }
            _ => return false,
        }
        true
    }
}

/// Work that has been asked for, but not launched.
#[derive(Default)]
pub(crate) enum Deferred {
    #[default]
    Nothing,
    Block(Block),
    /// The mask, the input and the output.
    Dropout(Mask, [Held; 2]),
}

impl Deferred {
    pub(crate) fn submit(
        &mut self,
        launcher: &Launcher,
        kernel: &Kernel<'_>,
        inputs: &[&Held],
        outputs: &[&Held],
    ) -> Result<()> {
        if let Self::Block(block) = self
            && block.extend(kernel, inputs, outputs)
        {
            return Ok(());
        }
        if let (Self::Dropout(mask, [unmasked, masked]), Kernel::LayerNormBackward(size), &[dy, x, gain], &[dx, d_gain, d_bias]) =
            (&*self, *kernel, inputs, outputs)
            && Arc::ptr_eq(masked, dy)
            // Each row reads all of the gain, so that must not be in the making.
            && !Arc::ptr_eq(masked, gain)
        {
            launcher.layer_norm_backward(
                size,
                Some((*mask, unmasked)),
                [dy, x, gain],
                [dx, d_gain, d_bias],
            )?;
            *self = Self::Nothing;
            return Ok(());
        }
        self.flush(launcher)?;
        match (*kernel, inputs, outputs) {
            (Kernel::Maxout(size), &[x, w, b], &[y, winners]) => {
                let maxout = [&Arc::new(launcher.maxout_products(size, x, w)?), b, y, winners]
                    .map(Arc::clone);
                *self = Self::Block(Block {
                    size,
                    maxout,
                    layer_norm: None,
                    dropout: None,
                    residual: None,
                });
            }
            (Kernel::Dropout(mask), &[x], &[y]) => {
                *self = Self::Dropout(mask, [x, y].map(Arc::clone))
            }
            _ => launcher.run(kernel, inputs, outputs)?,
        }
        Ok(())
    }

    /// Launches the work. If that fails it stays deferred, so that nobody reads unwritten memory.
    pub(crate) fn flush(&mut self, launcher: &Launcher) -> Result<()> {
        match &*self {
            Self::Nothing => {}
            Self::Block(block) => launcher.block(block)?,
            Self::Dropout(mask, [x, y]) => launcher.dropout(*mask, x, y)?,
        }
        *self = Self::Nothing;
        Ok(())
    }
}
