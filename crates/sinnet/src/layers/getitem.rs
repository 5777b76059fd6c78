//! Layers that index a tensor as numpy does.

use super::Forward;
use crate::format::msgpack;
use crate::index::{Index, Selection, select};
use crate::lower::Traced;
use crate::{Attr, Backprop, CustomAttr, Error, Lowering, Mode, Model, Node, Result, Tensor};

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
    Model::new(name, forward)
        .with_lowering_for_training(lower)
        .with_attr("index", Attr::custom(IndexAttr(index)))
}

fn forward(node: &Node, x: Tensor, _: Mode) -> Forward<Tensor, Tensor> {
    let ops = node.ops();
    let index = index_of(node)?;
    let y = select(&ops, &x, &index)?;

    let shape = x.shape().to_vec();
    let dtype = x.dtype();
    let backprop = move |dy: Tensor| {
        // Ids have no gradient.
        if !dtype.is_float() {
            return Ok(ops.zeros(&shape[..], dtype)?);
        }
        let positions = Selection::new(&shape, &index)?.positions;
        let flat_dy = dy.reshape([dy.len()])?;
        let flat_dx = ops.backprop_take_rows(&flat_dy, &positions, shape.iter().product())?;
        Ok(flat_dx.reshape(&shape[..])?)
    };
    Ok((y, Backprop::new(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    Ok(Traced::Tensor(lowering.graph.select(x.tensor()?, index_of(node)?)?))
}

fn index_of(node: &Node) -> Result<Vec<Index>> {
    let attr: Attr = node.get_attr("index")?;
    match attr.downcast_ref() {
        Some(IndexAttr(index)) => Ok(index.clone()),
        None => Err(attr.is_not("an index")),
    }
}

/// The attr `index`.
///
/// Thinc saves an index that has no slice. Its file cannot tell `x[0, 1]` from `x[[0, 1]]`, so the
/// saved index is compared with the layer's own and never replaces it.
#[derive(Clone, Debug)]
pub struct IndexAttr(pub Vec<Index>);

impl CustomAttr for IndexAttr {
    fn to_bytes(&self) -> Result<Option<Vec<u8>>> {
        let mut parts = Vec::new();
        for index in &self.0 {
            parts.push(match index {
                Index::At(at) => Attr::from(*at),
                Index::List(list) => Attr::List(list.iter().map(|&at| at.into()).collect()),
                Index::Slice { .. } => return Ok(None),
            });
        }
        let attr = if parts.len() == 1 { parts.remove(0) } else { Attr::List(parts) };
        Ok(Some(msgpack::encode(&attr)?))
    }

    fn load(&self, bytes: &[u8]) -> Result<Attr> {
        if self.to_bytes()?.as_deref() != Some(bytes) {
            let saved = format!("{:?}", msgpack::decode(bytes)?);
            return Err(Error::mismatch(format!("the index {:?}", self.0), saved));
        }
        Ok(Attr::custom(self.clone()))
    }
}
