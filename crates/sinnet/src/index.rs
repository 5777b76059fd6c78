//! Indexing a tensor as numpy does.

use std::ops::{Range, RangeFull};

use crate::{Error, Ops, Result, Tensor};

/// What to take along one axis. Negative numbers count from the end.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Index {
    /// One position. The axis goes away.
    At(i64),
    /// Python's `start:end:step`. Ends beyond the axis are cut short.
    #[allow(missing_docs)]
    Slice { start: Option<i64>, end: Option<i64>, step: i64 },
    /// Several positions. Lists on several axes are read in step, and give one axis together.
    List(Vec<i64>),
}

const WHOLE_AXIS: Index = Index::Slice { start: None, end: None, step: 1 };

impl Index {
    /// Whether it is `:`, however that is spelt. Thinc's own layers write `0:`.
    pub(crate) fn is_whole_axis(&self) -> bool {
        matches!(self, Self::Slice { start: None | Some(0), end: None, step: 1 })
    }
}

impl From<RangeFull> for Index {
    fn from(_: RangeFull) -> Self {
        WHOLE_AXIS
    }
}

impl From<Range<i64>> for Index {
    fn from(range: Range<i64>) -> Self {
        Self::Slice { start: Some(range.start), end: Some(range.end), step: 1 }
    }
}

/// The index `[:, column]`.
pub(crate) fn column_index(column: i64) -> Vec<Index> {
    vec![WHOLE_AXIS, Index::At(column)]
}

/// The position that a signed index names among `len`.
pub(crate) fn position(index: i64, len: usize) -> Option<usize> {
    let from_start = if index < 0 { index + len as i64 } else { index };
    usize::try_from(from_start).ok().filter(|&position| position < len)
}

/// `x[index]`.
pub(crate) fn select(ops: &Ops, x: &Tensor, index: &[Index]) -> Result<Tensor> {
    // One column of a matrix is the usual case, and needs no list of positions.
    if let &[rows, width] = x.shape()
        && let [row_index, Index::At(column)] = index
        && row_index.is_whole_axis()
        && let Some(column) = position(*column, width)
    {
        return Ok(ops.slice_columns(x, column..column + 1)?.reshape([rows])?);
    }
    let selection = Selection::new(x.shape(), index)?;
    let values = ops.take_rows(&x.reshape([x.len()])?, &selection.positions)?;
    Ok(values.reshape(selection.shape)?)
}

/// Where the values of `x[index]` are in `x`.
pub(crate) struct Selection {
    /// The shape of `x[index]`.
    shape: Vec<usize>,
    /// For each of its values, the position in the flat values of `x`.
    pub(crate) positions: Vec<usize>,
}

impl Selection {
    /// The selection from a tensor of this shape.
    pub(crate) fn new(shape: &[usize], index: &[Index]) -> Result<Self> {
        expect_enough_axes(index, shape.len(), format!("shape {shape:?}"))?;
        // For each axis of the result, how far into `x` each step along it goes.
        let mut axes: Vec<Vec<usize>> = Vec::new();
        // Single positions and lists are read in step, so their offsets add up.
        let mut joint_offsets = vec![0];
        for (axis, &len) in shape.iter().enumerate() {
            let stride: usize = shape[axis + 1..].iter().product();
            let list = match index.get(axis).unwrap_or(&WHOLE_AXIS) {
                &Index::Slice { start, end, step } => {
                    axes.push(slice(start, end, step, len)?.map(|at| at * stride).collect());
                    continue;
                }
                Index::At(at) => std::slice::from_ref(at),
                Index::List(list) => list,
            };
            let mut offsets = Vec::new();
            for &at in list {
                let Some(position) = position(at, len) else {
                    let message = format!("index {at} is outside axis {axis} of shape {shape:?}");
                    return Err(sinnet_ops::Error::Index(message).into());
                };
                offsets.push(position * stride);
            }
            joint_offsets = add_in_step(&joint_offsets, &offsets, axis)?;
        }

        let mut positions = vec![0];
        match joint_axis(index) {
            Some(axis) => axes.insert(axis, joint_offsets),
            None => positions = joint_offsets,
        }
        for offsets in &axes {
            let mut longer = Vec::new();
            for start in positions {
                longer.extend(offsets.iter().map(|offset| start + offset));
            }
            positions = longer;
        }
        Ok(Self { shape: axes.iter().map(Vec::len).collect(), positions })
    }
}

/// The sizes of `x[index]`, for an `x` of which some sizes are not known.
pub(crate) fn selected_dims(dims: &[Option<usize>], index: &[Index]) -> Result<Vec<Option<usize>>> {
    expect_enough_axes(index, dims.len(), dims.len().to_string())?;
    let mut selected = Vec::new();
    let mut joint_len = 1;
    for (axis, size) in dims.iter().enumerate() {
        match index.get(axis).unwrap_or(&WHOLE_AXIS) {
            &Index::Slice { start, end, step } => {
                let positions = slice(start, end, step, size.unwrap_or(0))?;
                selected.push(size.map(|_| positions.count()));
            }
            Index::List(list) if joint_len == 1 => joint_len = list.len(),
            Index::List(_) | Index::At(_) => {}
        }
    }
    if let Some(axis) = joint_axis(index) {
        selected.insert(axis, Some(joint_len));
    }
    Ok(selected)
}

fn expect_enough_axes(index: &[Index], axes: usize, found: String) -> Result<()> {
    if index.len() > axes {
        return Err(Error::mismatch(format!("a tensor of {} or more axes", index.len()), found));
    }
    Ok(())
}

/// Where the result has the one axis that all lists give together, if there is a list.
///
/// By numpy's rule it stays in place, unless a slice comes between its parts. Then it is first.
fn joint_axis(index: &[Index]) -> Option<usize> {
    if !index.iter().any(|part| matches!(part, Index::List(_))) {
        return None;
    }
    let is_slice = |part: &Index| matches!(part, Index::Slice { .. });
    let first = index.iter().position(|part| !is_slice(part))?;
    let last = index.iter().rposition(|part| !is_slice(part))?;
    let is_split = index[first..last].iter().any(is_slice);
    Some(if is_split { 0 } else { first })
}

/// Adds two lists item by item. A list of one item is repeated to the other's length.
fn add_in_step(earlier: &[usize], offsets: &[usize], axis: usize) -> Result<Vec<usize>> {
    let count = if earlier.len() == 1 { offsets.len() } else { earlier.len() };
    if offsets.len() != 1 && offsets.len() != count {
        let expected = format!("a list of {count} indices for axis {axis}");
        return Err(Error::mismatch(expected, offsets.len()));
    }
    Ok((0..count).map(|at| earlier[at % earlier.len()] + offsets[at % offsets.len()]).collect())
}

/// The positions of Python's `start:end:step` among `len`.
fn slice(
    start: Option<i64>,
    end: Option<i64>,
    step: i64,
    len: usize,
) -> Result<impl Iterator<Item = usize>> {
    if step == 0 {
        return Err(Error::invalid("a slice's step cannot be zero"));
    }
    let len = len as i64;
    let (default_start, default_end) = if step > 0 { (0, len) } else { (len - 1, -1) };
    let clamp = |at: i64| {
        let from_start = if at < 0 { at + len } else { at };
        from_start.clamp(default_start.min(default_end), default_start.max(default_end))
    };
    let start = start.map_or(default_start, clamp);
    let end = end.map_or(default_end, clamp);
    let is_before_end = move |at: &i64| if step > 0 { *at < end } else { *at > end };
    let positions = std::iter::successors(Some(start), move |at| at.checked_add(step));
    Ok(positions.take_while(is_before_end).map(|at| at as usize))
}
