//! Carrying trained weights over into a model that has grown, as for new labels.

use super::ModelDict;
use crate::{Error, Node, Order, Result, Tensor};

impl Node {
    /// The state of this initialized tree with the weights of `trained`, which has the same layers.
    /// Where a param has grown, the trained values are at the start of each axis, and the rest
    /// stays as it is.
    pub fn to_dict_with_weights_of(&self, trained: &ModelDict) -> Result<ModelDict> {
        let mut merged = self.to_dict()?;
        if merged.nodes.len() != trained.nodes.len() {
            let expected = format!("a saved model of {} layers", merged.nodes.len());
            return Err(Error::mismatch(expected, trained.nodes.len()));
        }
        let layers = self.walk(Order::BreadthFirst);
        for ((new, old), layer) in merged.nodes.iter_mut().zip(&trained.nodes).zip(&layers) {
            new.shims = old.shims.clone();
            for (name, fresh) in &mut new.params {
                let saved = old.params.iter().find(|(saved_name, _)| saved_name == name);
                if let (Some(fresh), Some((_, Some(saved)))) = (fresh, saved) {
                    *fresh = with_corner(fresh, saved)
                        .map_err(|error| self.locate(layer, error.at(format!("{name:?}"))))?;
                }
            }
        }
        Ok(merged)
    }
}

/// `larger` with the values of `corner` at the start of each axis.
fn with_corner(larger: &Tensor, corner: &Tensor) -> Result<Tensor> {
    let shape = larger.shape();
    if corner.shape() == shape {
        return Ok(corner.clone());
    }
    let fits = corner.shape().len() == shape.len()
        && corner.shape().iter().zip(shape).all(|(old, new)| old <= new);
    if !fits {
        let expected = format!("a saved param that fits into the shape {shape:?}");
        return Err(Error::mismatch(expected, format!("{:?}", corner.shape())));
    }

    let mut values = larger.to_vec::<f32>()?;
    let corner_values = corner.to_vec::<f32>()?;
    let leading_axes = shape.len() - 1;
    for (corner_row, row_values) in corner_values.chunks(corner.width().max(1)).enumerate() {
        // The row has the same index on each leading axis, but those axes are longer.
        let mut rest = corner_row;
        let mut start = 0;
        let mut stride = larger.width();
        for axis in (0..leading_axes).rev() {
            start += rest % corner.shape()[axis] * stride;
            rest /= corner.shape()[axis];
            stride *= shape[axis];
        }
        values[start..start + row_values.len()].copy_from_slice(row_values);
    }
    Ok(Tensor::new(shape, values)?)
}

#[test]
fn a_corner_keeps_its_indices_on_every_axis() -> Result<()> {
    let larger = Tensor::from_fn([3, 2, 3], |_| 0.0f32)?;
    let corner = Tensor::new([2, 1, 2], vec![1.0f32, 2.0, 3.0, 4.0])?;
    let mut expected = [0.0; 18];
    expected[..2].copy_from_slice(&[1.0, 2.0]);
    expected[6..8].copy_from_slice(&[3.0, 4.0]);
    assert_eq!(with_corner(&larger, &corner)?.to_vec::<f32>()?, expected);
    assert!(with_corner(&corner, &larger).is_err());
    Ok(())
}
