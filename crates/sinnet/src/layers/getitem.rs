//! Indexing a tensor as numpy does.

use std::ops::{Range, RangeFull};

use crate::format::msgpack;
use crate::layers::Kind;
use crate::{Attr, Backprop, CustomAttr, Error, Model, Node, Ops, Result, Tensor};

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

impl From<RangeFull> for Index {
    fn from(_: RangeFull) -> Self {
        Self::Slice { start: None, end: None, step: 1 }
    }
}

impl From<Range<i64>> for Index {
    fn from(range: Range<i64>) -> Self {
        Self::Slice { start: Some(range.start), end: Some(range.end), step: 1 }
    }
}

/// `x[index]`, with one [`Index`] for each of the leading axes.
///
/// ```
/// use sinnet::Tensor;
/// use sinnet::layers::{Index, array_getitem};
///
/// let last_column = array_getitem([(..).into(), Index::At(-1)]);
/// let y = last_column.predict(&Tensor::new([2, 2], vec![1, 2, 3, 4])?)?;
/// assert_eq!(y, Tensor::new([2], vec![2, 4])?);
/// # Ok::<(), sinnet::Error>(())
/// ```
pub fn array_getitem(index: impl Into<Vec<Index>>) -> Model<Tensor, Tensor> {
    getitem("array-getitem", index.into())
}

/// [`array_getitem`] under the name that Thinc gives it for floats.
pub fn floats_getitem(index: impl Into<Vec<Index>>) -> Model<Tensor, Tensor> {
    getitem("floats-getitem", index.into())
}

/// [`array_getitem`] under the name that Thinc gives it for ids.
pub fn ints_getitem(index: impl Into<Vec<Index>>) -> Model<Tensor, Tensor> {
    getitem("ints-getitem", index.into())
}

fn getitem(name: &str, index: Vec<Index>) -> Model<Tensor, Tensor> {
    let model = Model::new(name, |node, x: Tensor, _| {
        let index = index_of(node)?;
        let (ops, shape, dtype) = (node.ops(), x.shape().to_vec(), x.dtype());
        let y = select(&ops, &x, &index)?;
        let backprop = move |dy: Tensor| {
            if !dtype.is_float() {
                return Ok(ops.zeros(&shape[..], dtype)?);
            }
            let (positions, count) = (locate(&shape, &index)?.1, shape.iter().product());
            Ok(ops
                .backprop_take_rows(&dy.reshape([dy.len()])?, &positions, count)?
                .reshape(&shape[..])?)
        };
        Ok((y, Backprop::new(backprop)))
    });
    model.of_kind(Kind::GetItem).with_attr("index", Attr::custom(IndexAttr(index)))
}

pub(crate) fn index_of(node: &Node) -> Result<Vec<Index>> {
    let attr: Attr = node.get_attr("index")?;
    attr.downcast_ref().map(|IndexAttr(index)| index.clone()).ok_or_else(|| attr.is_not("an index"))
}

/// The attr `index`.
///
/// Thinc saves an index that has no slice. Its file cannot tell `x[0, 1]` from `x[[0, 1]]`, so the
/// saved index is compared with the layer's own and never replaces it.
#[derive(Clone, Debug)]
pub struct IndexAttr(pub Vec<Index>);

impl CustomAttr for IndexAttr {
    fn to_bytes(&self) -> Result<Option<Vec<u8>>> {
        let part = |index: &Index| match index {
            Index::At(at) => Some(Attr::from(*at)),
            Index::List(list) => Some(Attr::List(list.iter().map(|&at| at.into()).collect())),
            Index::Slice { .. } => None,
        };
        let parts: Option<Vec<Attr>> = self.0.iter().map(part).collect();
        let attr = parts
            .map(|mut parts| if parts.len() == 1 { parts.remove(0) } else { Attr::List(parts) });
        attr.as_ref().map(msgpack::encode).transpose()
    }

    fn load(&self, bytes: &[u8]) -> Result<Attr> {
        match self.to_bytes()? {
            Some(own) if own == bytes => Ok(Attr::custom(self.clone())),
            _ => Err(Error::mismatch(
                format!("the index {:?}", self.0),
                format!("{:?}", msgpack::decode(bytes)?),
            )),
        }
    }
}

/// The position that a signed index names among `len`.
pub(crate) fn position(index: i64, len: usize) -> Option<usize> {
    let position = if index < 0 { index + len as i64 } else { index };
    usize::try_from(position).ok().filter(|&position| position < len)
}

/// `x[index]`.
pub(crate) fn select(ops: &Ops, x: &Tensor, index: &[Index]) -> Result<Tensor> {
    // One column of a matrix is the usual case, and needs no list of positions.
    if let (&[rows, width], [all, Index::At(column)]) = (x.shape(), index)
        && *all == Index::from(..)
        && let Some(column) = position(*column, width)
    {
        return Ok(ops.slice_columns(x, column..column + 1)?.reshape([rows])?);
    }
    let (shape, positions) = locate(x.shape(), index)?;
    Ok(ops.take_rows(&x.reshape([x.len()])?, &positions)?.reshape(shape)?)
}

/// The shape of `x[index]`, and the flat position in `x` of each of its values.
fn locate(shape: &[usize], index: &[Index]) -> Result<(Vec<usize>, Vec<usize>)> {
    if index.len() > shape.len() {
        return Err(Error::mismatch(
            format!("a tensor of {} or more axes", index.len()),
            format!("shape {shape:?}"),
        ));
    }
    // For each axis of the result, the offset of each step along it. Positions and lists add up to one.
    let (mut axes, mut joint, mut joint_axes) = (Vec::new(), vec![0], Vec::new());
    for (axis, &len) in shape.iter().enumerate() {
        let stride: usize = shape[axis + 1..].iter().product();
        let list = match index.get(axis).unwrap_or(&(..).into()) {
            &Index::Slice { start, end, step } => {
                axes.push(slice(start, end, step, len)?.map(|at| at * stride).collect::<Vec<_>>());
                continue;
            }
            Index::At(at) => vec![*at],
            Index::List(list) => list.clone(),
        };
        let outside = |at| {
            sinnet_ops::Error::Index(format!(
                "index {at} is outside axis {axis} of shape {shape:?}"
            ))
        };
        let offsets =
            list.into_iter().map(|at| Ok(position(at, len).ok_or_else(|| outside(at))? * stride));
        let offsets: Vec<usize> = offsets.collect::<Result<_>>()?;
        let count = if joint.len() == 1 { offsets.len() } else { joint.len() };
        if ![1, count].contains(&offsets.len()) {
            return Err(Error::mismatch(
                format!("a list of {count} indices for axis {axis}"),
                offsets.len(),
            ));
        }
        joint =
            (0..count).map(|at| joint[at % joint.len()] + offsets[at % offsets.len()]).collect();
        joint_axes.push(axis);
    }
    let mut positions = vec![0];
    if index.iter().any(|part| matches!(part, Index::List(_))) {
        // numpy's rule: the joint axis stays in place unless a slice comes between its parts.
        let are_neighbours = joint_axes.windows(2).all(|pair| pair[0] + 1 == pair[1]);
        axes.insert(if are_neighbours { joint_axes[0] } else { 0 }, joint);
    } else {
        positions = joint;
    }
    for offsets in &axes {
        positions = positions
            .iter()
            .flat_map(|start| offsets.iter().map(move |offset| start + offset))
            .collect();
    }
    Ok((axes.iter().map(Vec::len).collect(), positions))
}

/// The positions of Python's `start:end:step` among `len`.
pub(crate) fn slice(
    start: Option<i64>,
    end: Option<i64>,
    step: i64,
    len: usize,
) -> Result<impl Iterator<Item = usize>> {
    if step == 0 {
        return Err(Error::invalid("a slice's step cannot be zero"));
    }
    let len = len as i64;
    let (first, last) = if step > 0 { (0, len) } else { (len - 1, -1) };
    let bound =
        |at: i64| (if at < 0 { at + len } else { at }).clamp(first.min(last), first.max(last));
    let (start, end) = (start.map_or(first, bound), end.map_or(last, bound));
    let positions = std::iter::successors(Some(start), move |at| at.checked_add(step));
    Ok(positions
        .take_while(move |&at| if step > 0 { at < end } else { at > end })
        .map(|at| at as usize))
}
