//! The launches of `rows.cu`, but for the maxout's.

use sinnet_ops::Result;
use sinnet_ops::backend::{Mask, Matrix};

use super::arguments::{Arguments, NULL};
use super::launcher::{Grid, Launcher};
use crate::memory::Memory;

impl Launcher {
    pub(super) fn scale_rows(
        &self,
        size: Matrix,
        x: &Memory,
        factors: &Memory,
        y: &Memory,
    ) -> Result<()> {
        self.launch("scale_rows", x.dtype, Grid::warp_for_each(size.rows), &[&size, x, factors, y])
    }

    pub(super) fn row_dots(
        &self,
        size: Matrix,
        a: &Memory,
        b: &Memory,
        dots: &Memory,
    ) -> Result<()> {
        self.launch("row_dots", a.dtype, Grid::warp_for_each(size.rows), &[&size, a, b, dots])
    }

    pub(super) fn softmax(
        &self,
        size: Matrix,
        temperature: f64,
        x: &Memory,
        y: &Memory,
    ) -> Result<()> {
        let arguments: Arguments = &[&size, &temperature, x, y];
        self.launch("softmax", x.dtype, Grid::warp_for_each(size.rows), arguments)
    }

    pub(super) fn layer_norm(
        &self,
        size: Matrix,
        epsilon: f64,
        [x, gain, bias]: [&Memory; 3],
        y: &Memory,
    ) -> Result<()> {
        let arguments: Arguments = &[&size, &epsilon, x, gain, bias, y];
        self.launch("layer_norm", x.dtype, Grid::warp_for_each(size.rows), arguments)
    }

    /// With a `mask`, dropout followed the layer norm, and `gradient` is that of the dropout's output.
    pub(super) fn layer_norm_backward(
        &self,
        size: Matrix,
        epsilon: f64,
        mask: Option<Mask>,
        [gradient, x, gain]: [&Memory; 3],
        [dx, d_gain, d_bias]: [&Memory; 3],
    ) -> Result<()> {
        // `dy` is the gradient of the layer norm's own output. After dropout, the kernel writes it.
        let masked;
        let (d_dropped, dy) = if mask.is_some() {
            masked = self.scratch(x.dtype, x.len)?;
            (Some(gradient), &masked)
        } else {
            (NULL, gradient)
        };
        let gain_terms = self.scratch(x.dtype, x.len)?;
        let arguments: Arguments =
            &[&size, &epsilon, &mask, &d_dropped, dy, x, gain, dx, &gain_terms];
        self.launch("layer_norm_backward", x.dtype, Grid::warp_for_each(size.rows), arguments)?;
        self.sum_rows(size, &gain_terms, d_gain)?;
        self.sum_rows(size, dy, d_bias)
    }
}
