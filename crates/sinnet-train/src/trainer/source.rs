//! The trained folder that a run goes on from, which `training.start_from` names.

use std::path::Path;

use sinnet::config::{Config, Registry};
use sinnet::{Error, ModelDict, Node, Order, Result, Tensor};

use super::difference::first_difference_either_way;
use crate::folder::{self, MODEL, SavedModel, load_keeping_ties};
use crate::task::{BuiltTask, TaskState};

pub(super) struct Source {
    pub(super) state: TaskState,
    weights: ModelDict,
    /// A checksum of the weights. A run can resume only from the same ones.
    pub(super) checksum: u32,
}

impl Source {
    /// Reads a folder, which must have the task and the model of `built`, whose config is `config`.
    pub(super) fn open(
        folder: &Path,
        built: &BuiltTask,
        config: &Config,
        registry: &Registry,
    ) -> Result<Self> {
        let saved = SavedModel::open(folder)?;
        if saved.meta.task_name != built.name {
            let expected = format!("a model of the task {:?}", built.name);
            return Err(Error::mismatch(expected, format!("{:?}", saved.meta.task_name)));
        }
        check_same_model(&registry.fill(&saved.config)?, config, folder)?;

        let in_weights = |error: Error| error.at(folder.join(MODEL).display());
        let weights = folder::read_weights(saved.weights.as_file()).map_err(in_weights)?;
        let checksum = crc32fast::hash(&weights.to_bytes()?);
        Ok(Self { state: saved.meta.state, weights, checksum })
    }

    /// Gives an initialized model the trained weights. Where a param has grown, as for new labels,
    /// the rest keeps its first values.
    pub(super) fn copy_into(&self, model: &Node) -> Result<()> {
        let mut merged = model.to_dict()?;
        if merged.nodes.len() != self.weights.nodes.len() {
            let expected = format!("a saved model of {} layers", merged.nodes.len());
            return Err(Error::mismatch(expected, self.weights.nodes.len()));
        }
        let layers = model.walk(Order::BreadthFirst);
        for ((new, old), layer) in merged.nodes.iter_mut().zip(&self.weights.nodes).zip(&layers) {
            new.shims = old.shims.clone();
            for ((name, fresh), (_, trained)) in new.params.iter_mut().zip(&old.params) {
                if let (Some(fresh), Some(trained)) = (fresh, trained) {
                    *fresh = with_corner(fresh, trained)
                        .map_err(|error| model.locate(layer, error.at(format!("{name:?}"))))?;
                }
            }
        }
        load_keeping_ties(model, &merged)
    }
}

fn check_same_model(saved: &Config, config: &Config, folder: &Path) -> Result<()> {
    let saved_model = saved.get("model")?;
    let model = config.get("model")?;
    let Some(difference) = first_difference_either_way(&saved_model, &model) else { return Ok(()) };
    Err(Error::invalid(format!(
        "its model differs from this config's at {:?}: train with {}",
        difference.path,
        folder.join(folder::CONFIG).display()
    )))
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
