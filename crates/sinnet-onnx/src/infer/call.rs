//! A node's operands, wherever its opset keeps them. Inference, folding and rules all read them here.
//!
//! `None` always means "not known, or not valid": the node is then left as it is.

use super::{Fact, Facts, Size};
use crate::graph::{DataType, Node, Tensor};

/// A node with the facts of its inputs.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub(crate) node: &'a Node,
    pub(crate) facts: &'a Facts,
}

/// What a `Slice` takes of one axis.
#[derive(Clone)]
pub(crate) struct Span {
    pub(crate) axis: usize,
    pub(crate) start: Option<Size>,
    pub(crate) end: Option<Size>,
    pub(crate) step: i64,
}

/// An axis or an index that may count from the end.
pub(crate) fn axis(index: i64, rank: usize) -> Option<usize> {
    let from_start = if index < 0 { index.checked_add(rank as i64)? } else { index };
    usize::try_from(from_start).ok().filter(|&axis| axis < rank)
}

/// Axes that all differ.
fn distinct_axes(indices: &[i64], rank: usize) -> Option<Vec<usize>> {
    let axes: Vec<usize> =
        indices.iter().take(rank + 1).map(|&index| axis(index, rank)).collect::<Option<_>>()?;
    (0..axes.len()).all(|at| !axes[..at].contains(&axes[at])).then_some(axes)
}

impl<'a> Call<'a> {
    pub(crate) fn op(self) -> &'a str {
        self.node.standard_op()
    }

    pub(crate) fn input(self, index: usize) -> &'a Fact {
        self.facts.get(self.node.input(index).unwrap_or(""))
    }

    pub(crate) fn inputs(self) -> impl Iterator<Item = &'a Fact> {
        self.node.inputs.iter().map(|name| self.facts.get(name))
    }

    pub(crate) fn output(self) -> &'a Fact {
        self.facts.get(&self.node.outputs[0])
    }

    pub(crate) fn shape(self, index: usize) -> Option<&'a [Size]> {
        self.input(index).shape.as_deref()
    }

    pub(crate) fn constant(self, index: usize) -> Option<&'a Tensor> {
        self.input(index).constant.as_ref()
    }

    /// A size of the output that nothing else is known to equal.
    pub(super) fn fresh(self, axis: usize) -> Size {
        Size::symbol((&self.node.outputs[0], axis))
    }

    pub(crate) fn type_attribute(self, name: &str) -> Option<DataType> {
        Some(DataType(self.node.int(name)?.try_into().ok()?))
    }

    /// A list that is an attribute in older opsets and an input in newer ones. The inner `None`
    /// is for one that is left out.
    pub(crate) fn list(self, name: &str, index: usize) -> Option<Option<Vec<i64>>> {
        match (self.node.ints(name), self.node.input(index)) {
            (Some(values), _) => Some(Some(values.to_vec())),
            (None, Some(_)) => self.constant(index)?.integers().map(Some),
            (None, None) => Some(None),
        }
    }

    /// The same for a list whose items may be symbols, or unknown.
    pub(crate) fn sizes(self, name: &str, index: usize) -> Option<Vec<Option<Size>>> {
        if let Some(values) = self.node.ints(name) {
            return Some(values.iter().map(|&value| Some(value.into())).collect());
        }
        let length =
            || self.input(index).counts().filter(|shape| shape.len() == 1).map(|shape| shape[0]);
        let unknown =
            || Some(vec![None; length().filter(|&length| length <= super::MOST_CONTENTS)?]);
        self.input(index).contents.clone().or_else(unknown)
    }

    /// The attribute `axis`, among the first input's.
    pub(crate) fn axis(self, default: i64) -> Option<usize> {
        axis(self.node.int("axis").unwrap_or(default), self.input(0).rank()?)
    }

    pub(crate) fn permutation(self) -> Option<Vec<usize>> {
        match self.node.ints("perm") {
            Some(order) if self.input(0).rank().is_some_and(|rank| rank != order.len()) => None,
            Some(order) if order.iter().all(|&axis| axis >= 0) => distinct_axes(order, order.len()),
            Some(_) => None,
            None => Some((0..self.input(0).rank()?).rev().collect()),
        }
    }

    /// The axes of an `Unsqueeze`, among its output's.
    pub(crate) fn new_axes(self) -> Option<Vec<usize>> {
        let axes = self.list("axes", 1)??;
        distinct_axes(&axes, self.input(0).rank()? + axes.len().min(super::MOST_CONTENTS))
    }

    pub(crate) fn squeezed_axes(self) -> Option<Vec<usize>> {
        match self.list("axes", 1)? {
            // Runtimes differ on whether an empty list means none or all.
            Some(axes) => {
                distinct_axes(&axes, self.input(0).rank()?).filter(|axes| !axes.is_empty())
            }
            None => Some(
                (0..)
                    .zip(self.input(0).counts()?)
                    .filter(|pair| pair.1 == 1)
                    .map(|pair| pair.0)
                    .collect(),
            ),
        }
    }

    pub(crate) fn reduced_axes(self) -> Option<Vec<usize>> {
        let (axes, rank) = (self.list("axes", 1)?.unwrap_or_default(), self.input(0).rank()?);
        match axes.is_empty() && !self.node.flag("noop_with_empty_axes") {
            true => Some((0..rank).collect()),
            false => distinct_axes(&axes, rank),
        }
    }

    pub(crate) fn spans(self) -> Option<Vec<Span>> {
        let (starts, ends) = (self.sizes("starts", 1)?, self.sizes("ends", 2)?);
        let count = starts.len();
        let axes = self.list("axes", 3)?.unwrap_or_else(|| (0..count as i64).collect());
        let steps = self.list("steps", 4)?.unwrap_or_else(|| vec![1; count]);
        if [ends.len(), axes.len(), steps.len()] != [count; 3] || steps.contains(&0) {
            return None;
        }
        let parts = distinct_axes(&axes, self.input(0).rank()?)?
            .into_iter()
            .zip(starts)
            .zip(ends)
            .zip(steps);
        Some(parts.map(|(((axis, start), end), step)| Span { axis, start, end, step }).collect())
    }

    /// What a `Pad` puts before and after each axis.
    pub(crate) fn pads(self) -> Option<Vec<[i64; 2]>> {
        let (amounts, rank) = (self.list("pads", 1)??, self.input(0).rank()?);
        let axes = self
            .list("axes", 3)?
            .map_or(Some((0..rank).collect()), |axes| distinct_axes(&axes, rank))?;
        let (before, after) =
            amounts.split_at_checked(axes.len()).filter(|(a, b)| a.len() == b.len())?;
        let mut pads = vec![[0; 2]; rank];
        for (at, axis) in axes.into_iter().enumerate() {
            pads[axis] = [before[at], after[at]];
        }
        Some(pads)
    }

    /// The length of each part of a `Split`.
    pub(crate) fn split_sizes(self) -> Option<Vec<i64>> {
        let (parts, total) =
            (self.node.outputs.len() as i64, self.shape(0)?[self.axis(0)?].fixed());
        let sizes = match self.list("split", 1)? {
            Some(sizes) => sizes,
            None if total? % parts != 0 && self.node.int("num_outputs").is_none() => return None,
            None => {
                let (total, each) = (total?, total? / parts + i64::from(total? % parts != 0));
                (0..parts)
                    .map(|at| Some(each.min(total - at.checked_mul(each)?)))
                    .collect::<Option<_>>()?
            }
        };
        let sum = sizes
            .iter()
            .try_fold(0i64, |sum, &size| sum.checked_add(size).filter(|_| size >= 0))?;
        (sizes.len() as i64 == parts && total.is_none_or(|total| total == sum)).then_some(sizes)
    }
}

impl Span {
    /// The first index and the number of indices that it takes of an axis of `size`.
    pub(crate) fn within(&self, size: i64) -> Option<(i64, i64)> {
        let (start, end) = (self.start.as_ref()?.fixed()?, self.end.as_ref()?.fixed()?);
        // Going backwards, ONNX Runtime reads such an end as "to the start", and the standard as "nothing".
        if self.step < 0 && end >= i32::MAX.into() {
            return None;
        }
        let [start, end] =
            [start, end].map(|at| i128::from(at) + if at < 0 { size.into() } else { 0 });
        let (size, step) = (i128::from(size), i128::from(self.step));
        let (start, end) = match step > 0 {
            true => (start.max(0).min(size), end.max(0).min(size)),
            false => (start.max(0).min(size - 1), end.max(-1).min(size - 1)),
        };
        Some((start as i64, ((end - start + step - step.signum()) / step).max(0) as i64))
    }

    pub(crate) fn is_whole(&self, size: &Size) -> bool {
        let (Some(start), Some(end), 1) = (&self.start, &self.end, self.step) else { return false };
        match size.fixed() {
            Some(size) => self.within(size) == Some((0, size)),
            // Exporters write the largest 32-bit or 64-bit number for "to the end".
            None => start.is(0) && (end == size || end.fixed() >= Some(i32::MAX.into())),
        }
    }
}
