//! Reading a node's operands, which older opsets keep in attributes and newer ones in inputs.
//!
//! Inference, folding and the rules all read them here. `None` always means "not known, or not
//! valid", and the node is then left as it is.

use super::facts::{Contents, Fact, Facts, MAX_CONTENTS};
use super::operators::KNOWN_OPSETS;
use super::size::Size;
use crate::fold::AxisCut;
use crate::graph::{DataType, Node, Tensor};

/// A node, together with the facts of the values that it reads and makes.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub(crate) node: &'a Node,
    pub(crate) facts: &'a Facts,
}

/// What a `Slice` asks for on one axis. An end that is not known is `None`.
#[derive(Clone)]
pub(crate) struct Span {
    pub(crate) axis: usize,
    pub(crate) start: Option<Size>,
    pub(crate) end: Option<Size>,
    pub(crate) step: i64,
}

/// What a `Pad` adds to one axis. A negative amount crops it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Padding {
    pub(crate) before: i64,
    pub(crate) after: i64,
}

/// The position among `length` items of an index or axis that may count from the end, if it is in range.
pub(crate) fn resolve_index(index: i64, length: usize) -> Option<usize> {
    let from_start = if index < 0 { index.checked_add(length as i64)? } else { index };
    let is_in_range = (0..length as i64).contains(&from_start);
    if is_in_range { Some(from_start as usize) } else { None }
}

/// Resolves a list of axes, which must all be in range and differ.
fn resolve_axes(indices: &[i64], rank: usize) -> Option<Vec<usize>> {
    let mut axes = Vec::new();
    for &index in indices {
        let axis = resolve_index(index, rank)?;
        if axes.contains(&axis) {
            return None;
        }
        axes.push(axis);
    }
    Some(axes)
}

impl<'a> Call<'a> {
    /// `None` if the node cannot be interpreted: its opset is unknown, a function's caller sets one of
    /// its attributes, or it has no first output.
    pub(crate) fn new(node: &'a Node, facts: &'a Facts) -> Option<Self> {
        let has_output = node.outputs.first().is_some_and(|name| !name.is_empty());
        if !KNOWN_OPSETS.contains(&facts.opset()) || node.has_references() || !has_output {
            return None;
        }
        Some(Self { node, facts })
    }

    /// The operator, or the empty string if it is not a standard one.
    pub(crate) fn op(self) -> &'a str {
        self.node.standard_op()
    }

    /// The fact of an input, which is empty if that input is left out.
    pub(crate) fn input(self, index: usize) -> &'a Fact {
        self.facts.get(self.node.input(index).unwrap_or(""))
    }

    pub(crate) fn inputs(self) -> impl Iterator<Item = &'a Fact> {
        self.node.inputs.iter().map(|name| self.facts.get(name))
    }

    /// The fact of the first output.
    pub(crate) fn output(self) -> &'a Fact {
        self.facts.get(&self.node.outputs[0])
    }

    /// The shape of an input.
    pub(crate) fn shape(self, index: usize) -> Option<&'a [Size]> {
        self.input(index).shape.as_deref()
    }

    /// An input that is a constant.
    pub(crate) fn constant(self, index: usize) -> Option<&'a Tensor> {
        self.input(index).constant.as_ref()
    }

    /// A new symbol, for an axis of the output whose size cannot be inferred.
    pub(super) fn unknown_size(self, axis: usize) -> Size {
        Size::symbol((&self.node.outputs[0], axis))
    }

    /// An attribute that names a type, such as `to` of a `Cast`.
    pub(crate) fn type_attribute(self, name: &str) -> Option<DataType> {
        Some(DataType(self.node.int(name)?.try_into().ok()?))
    }

    /// Whether the node has a list, as the attribute `name` or as input `index`.
    fn has_list(self, name: &str, index: usize) -> bool {
        self.node.ints(name).is_some() || self.node.input(index).is_some()
    }

    /// A list of integers, from the attribute `name` or else from the constant input `index`.
    pub(crate) fn ints(self, name: &str, index: usize) -> Option<Vec<i64>> {
        if let Some(values) = self.node.ints(name) {
            return Some(values.to_vec());
        }
        let input = self.node.input(index)?;
        self.facts.get(input).constant.as_ref()?.integers()
    }

    /// Like [`ints`](Self::ints), for a list that may be left out.
    pub(super) fn ints_or(
        self,
        name: &str,
        index: usize,
        default: impl FnOnce() -> Vec<i64>,
    ) -> Option<Vec<i64>> {
        if self.has_list(name, index) { self.ints(name, index) } else { Some(default()) }
    }

    /// Like [`ints`](Self::ints), for a list whose items may be symbolic or unknown.
    pub(super) fn sizes(self, name: &str, index: usize) -> Option<Contents> {
        match self.node.ints(name) {
            Some(values) => Some(values.iter().map(|&value| Some(value.into())).collect()),
            None => self.input_sizes(index),
        }
    }

    /// The items of an input that is a list, if at least its length is known.
    pub(super) fn input_sizes(self, index: usize) -> Option<Contents> {
        let input = self.input(index);
        if let Some(contents) = &input.contents {
            return Some(contents.clone());
        }
        match input.fixed_shape()?[..] {
            [length] if length <= MAX_CONTENTS => Some(vec![None; length]),
            _ => None,
        }
    }

    /// The axis of the first input that the attribute `axis` names.
    pub(crate) fn axis(self, default: i64) -> Option<usize> {
        resolve_index(self.node.int("axis").unwrap_or(default), self.input(0).rank()?)
    }

    /// The order of the axes after a `Transpose`.
    pub(crate) fn permutation(self) -> Option<Vec<usize>> {
        let rank = self.input(0).rank();
        let Some(order) = self.node.ints("perm") else {
            return Some((0..rank?).rev().collect());
        };
        let has_wrong_length = rank.is_some_and(|rank| rank != order.len());
        if has_wrong_length || order.iter().any(|&axis| axis < 0) {
            return None;
        }
        resolve_axes(order, order.len())
    }

    /// The axes that an `Unsqueeze` adds, numbered as in its output.
    pub(crate) fn unsqueezed_axes(self) -> Option<Vec<usize>> {
        let axes = self.ints("axes", 1)?;
        // The cap makes an absurdly long list fail early.
        let output_rank = self.input(0).rank()? + axes.len().min(MAX_CONTENTS);
        resolve_axes(&axes, output_rank)
    }

    /// The axes that a `Squeeze` removes.
    pub(super) fn squeezed_axes(self) -> Option<Vec<usize>> {
        if !self.has_list("axes", 1) {
            let shape = self.input(0).fixed_shape()?;
            return Some((0..shape.len()).filter(|&axis| shape[axis] == 1).collect());
        }
        let axes = self.ints("axes", 1)?;
        // Runtimes differ on whether an empty list means none or all.
        if axes.is_empty() {
            return None;
        }
        resolve_axes(&axes, self.input(0).rank()?)
    }

    /// The axes that a `ReduceSum` or its like reduces.
    pub(crate) fn reduced_axes(self) -> Option<Vec<usize>> {
        let axes = self.ints_or("axes", 1, Vec::new)?;
        let rank = self.input(0).rank()?;
        if axes.is_empty() && !self.node.flag("noop_with_empty_axes") {
            return Some((0..rank).collect());
        }
        resolve_axes(&axes, rank)
    }

    /// What a `Slice` asks for on each axis that it names.
    pub(crate) fn spans(self) -> Option<Vec<Span>> {
        let starts = self.sizes("starts", 1)?;
        let ends = self.sizes("ends", 2)?;
        let count = starts.len();
        let axes = self.ints_or("axes", 3, || (0..count as i64).collect())?;
        let steps = self.ints_or("steps", 4, || vec![1; count])?;
        if ends.len() != count || axes.len() != count || steps.len() != count || steps.contains(&0)
        {
            return None;
        }
        let axes = resolve_axes(&axes, self.input(0).rank()?)?;
        let spans = (0..count).map(|i| Span {
            axis: axes[i],
            start: starts[i].clone(),
            end: ends[i].clone(),
            step: steps[i],
        });
        Some(spans.collect())
    }

    /// What a `Pad` adds to each axis of its input.
    pub(crate) fn paddings(self) -> Option<Vec<Padding>> {
        let rank = self.input(0).rank()?;
        let axes = self.ints_or("axes", 3, || (0..rank as i64).collect())?;
        let axes = resolve_axes(&axes, rank)?;
        let amounts = self.ints("pads", 1)?;
        if amounts.len() != 2 * axes.len() {
            return None;
        }
        let (before, after) = amounts.split_at(axes.len());
        let mut paddings = vec![Padding::default(); rank];
        for (i, axis) in axes.into_iter().enumerate() {
            paddings[axis] = Padding { before: before[i], after: after[i] };
        }
        Some(paddings)
    }

    /// The length of each part of a `Split`.
    pub(super) fn split_lengths(self) -> Option<Vec<i64>> {
        let part_count = self.node.outputs.len();
        let axis_size = self.shape(0)?[self.axis(0)?].fixed();
        let lengths = if self.has_list("split", 1) {
            self.ints("split", 1)?
        } else {
            self.even_split_lengths(axis_size?, part_count as i64)?
        };
        let mut total = 0i64;
        for &length in &lengths {
            if length < 0 {
                return None;
            }
            total = total.checked_add(length)?;
        }
        let covers_axis = axis_size.is_none_or(|size| size == total);
        if covers_axis && lengths.len() == part_count { Some(lengths) } else { None }
    }

    /// Parts of equal length. With the attribute `num_outputs`, the last may be shorter.
    fn even_split_lengths(self, axis_size: i64, part_count: i64) -> Option<Vec<i64>> {
        let has_remainder = axis_size % part_count != 0;
        if has_remainder && self.node.int("num_outputs").is_none() {
            return None;
        }
        let full_length = axis_size / part_count + i64::from(has_remainder);
        let mut lengths = Vec::new();
        for part in 0..part_count {
            let remaining = axis_size - part.checked_mul(full_length)?;
            lengths.push(full_length.min(remaining));
        }
        Some(lengths)
    }
}

impl Span {
    /// Exporters write the largest 32-bit or 64-bit number for "to the end".
    const TO_THE_END: i64 = i32::MAX as i64;

    /// The indices that it takes of an axis of `size`, if both of its ends are plain numbers.
    pub(crate) fn cut(&self, size: i64) -> Option<AxisCut> {
        let start = self.start.as_ref()?.fixed()?;
        let end = self.end.as_ref()?.fixed()?;
        // Going backwards, ONNX Runtime reads such an end as "to the start", and the standard as "nothing".
        if self.step < 0 && end >= Self::TO_THE_END {
            return None;
        }
        // Ends and steps may be the extremes of `i64`.
        let size = i128::from(size);
        let step = i128::from(self.step);
        let from_start = |index: i64| i128::from(index) + if index < 0 { size } else { 0 };
        let (min_end, max_index) = if step > 0 { (0, size) } else { (-1, size - 1) };
        let start = from_start(start).max(0).min(max_index);
        let end = from_start(end).max(min_end).min(max_index);
        // The distance divided by the step, rounded up.
        let length = ((end - start + step - step.signum()) / step).max(0);
        Some(AxisCut {
            axis: self.axis,
            start: start as i64,
            length: length as i64,
            step: self.step,
        })
    }

    /// Whether it is sure to take all of an axis of `size`, in order.
    pub(crate) fn is_whole(&self, size: &Size) -> bool {
        let (Some(start), Some(end)) = (&self.start, &self.end) else { return false };
        if self.step != 1 {
            return false;
        }
        match size.fixed() {
            Some(size) => self.cut(size).is_some_and(|cut| cut.start == 0 && cut.length == size),
            None => {
                let is_to_the_end = end.fixed().is_some_and(|end| end >= Self::TO_THE_END);
                start.is(0) && (end == size || is_to_the_end)
            }
        }
    }
}
