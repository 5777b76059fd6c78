//! A model's trainable tensors, and which parts of their gradients need to be sent.

use std::ops::Range;

use sinnet::bindings::{all_shims, change_gradient, table_layout};
use sinnet::{Error, Node, Order, Result, Shim, Tensor};

use super::table::Table;

/// For narrower rows, saying which are used would cost about as much as sending them.
const MIN_SPARSE_ROW_WIDTH: usize = 16;

/// Weights with their gradient.
///
/// The gradient is divided into parts that are sent or skipped as a whole: the rows of a wide
/// matrix in main memory, or else the whole tensor.
pub(super) struct Trainable {
    pub(super) weights: Tensor,
    pub(super) gradient: Option<Tensor>,
    /// The layer and the name of a param. A shim's weights have none.
    param: Option<(Node, String)>,
}

impl Trainable {
    /// Whether its values can be read directly, rather than through its device's operations.
    pub(super) fn is_host_f32(&self) -> bool {
        self.weights.as_slice::<f32>().is_ok()
    }

    fn part_len(&self) -> usize {
        match *self.weights.shape() {
            [_, width] if width >= MIN_SPARSE_ROW_WIDTH && self.is_host_f32() => width,
            _ => self.weights.len().max(1),
        }
    }

    pub(super) fn part_count(&self) -> usize {
        self.weights.len() / self.part_len()
    }

    /// Appends a flag for having a gradient, and one for each part of it that may not be zero.
    pub(super) fn append_flags(&self, flags: &mut Vec<f32>) -> Result<()> {
        let has_gradient = f32::from(self.gradient.is_some());
        flags.push(has_gradient);
        match &self.gradient {
            Some(gradient) if self.is_host_f32() => {
                let parts = gradient.as_slice::<f32>()?.chunks(self.part_len());
                flags.extend(parts.map(|part| f32::from(has_nonzero_bits(part))));
            }
            _ => flags.resize(flags.len() + self.part_count(), has_gradient),
        }
        Ok(())
    }

    /// The ranges of values in the parts whose flag is set, with neighbours joined.
    pub(super) fn flagged_ranges(&self, part_flags: &[f32]) -> Vec<Range<usize>> {
        let mut ranges = Vec::new();
        let mut start = 0;
        for equal_flags in part_flags.chunk_by(|a, b| (*a > 0.0) == (*b > 0.0)) {
            let end = start + equal_flags.len() * self.part_len();
            if equal_flags[0] > 0.0 {
                ranges.push(start..end);
            }
            start = end;
        }
        ranges
    }

    /// The gradient. If this worker had none, it gets one of zeros.
    pub(super) fn gradient_or_zeros(&mut self) -> Result<&mut Tensor> {
        let gradient = match self.gradient.take() {
            Some(gradient) => gradient,
            None => {
                let zeros = self.weights.ops().zeros_like(&self.weights)?;
                if let Some((node, name)) = &self.param {
                    node.set_grad(name, &zeros)?;
                }
                zeros
            }
        };
        Ok(self.gradient.insert(gradient))
    }

    /// Changes the gradient in place.
    pub(super) fn change_gradient(
        &mut self,
        change: impl FnOnce(&mut Tensor) -> Result<()>,
    ) -> Result<()> {
        let Some((node, name)) = &self.param else { return change(self.gradient_or_zeros()?) };
        // While this handle shares the layer's values, writing to them would copy them all.
        self.gradient = None;
        change_gradient(node, name, change)
    }

    pub(super) fn set_gradient(&mut self, gradient: Tensor) -> Result<()> {
        match &self.param {
            Some((node, name)) => node.set_grad(name, &gradient)?,
            None => self.gradient = Some(gradient),
        }
        Ok(())
    }
}

fn has_nonzero_bits(values: &[f32]) -> bool {
    // A used row nearly always shows it in its first value. For the others, a loop with no early
    // exit is vectorized.
    values[0] != 0.0 || values.iter().fold(0, |bits, value| bits | value.to_bits()) != 0
}

/// All trainable tensors of a model.
pub(super) struct Trainables {
    /// A list for each shim, in the order of [`all_shims`].
    of_shims: Vec<Vec<Trainable>>,
    params: Vec<Trainable>,
    /// The params that are tables. [`iter_mut`](Self::iter_mut) leaves them out.
    pub(super) tables: Vec<Table>,
}

impl Trainables {
    pub(super) fn of(model: &Node) -> Result<Self> {
        let mut of_shims = Vec::new();
        for (node, shim) in all_shims(model) {
            of_shims.push(shim_trainables(&*shim).map_err(|error| model.locate(&node, error))?);
        }
        let mut params = Vec::new();
        let mut tables = Vec::new();
        for node in model.walk(Order::BreadthFirst) {
            for name in node.param_names() {
                if let Some(layout) = table_layout(&node, &name) {
                    tables.push(Table::new(node.clone(), name, layout)?);
                } else if let Some(weights) = node.maybe_get_param(&name) {
                    let gradient = node.maybe_get_grad(&name);
                    params.push(Trainable { weights, gradient, param: Some((node.clone(), name)) });
                }
            }
        }
        Ok(Self { of_shims, params, tables })
    }

    /// Each tensor, in an order that is the same on all workers.
    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Trainable> {
        self.of_shims.iter_mut().flatten().chain(&mut self.params)
    }

    /// Hands each shim its changed gradients. Those of params are changed in their layers.
    pub(super) fn return_to_shims(self, model: &Node) -> Result<()> {
        for ((node, shim), trainables) in all_shims(model).into_iter().zip(self.of_shims) {
            let gradients = trainables.into_iter().map(|trainable| trainable.gradient).collect();
            shim.set_gradients(gradients).map_err(|error| model.locate(&node, error))?;
        }
        Ok(())
    }
}

fn shim_trainables(shim: &dyn Shim) -> Result<Vec<Trainable>> {
    let mut trainables = Vec::new();
    for (weights, gradient) in shim.get_gradients()? {
        if let Some(gradient) = &gradient
            && (gradient.shape() != weights.shape() || gradient.dtype() != weights.dtype())
        {
            let message = "a shim's gradient has not the shape and type of its weights";
            return Err(Error::invalid(message));
        }
        trainables.push(Trainable { weights, gradient, param: None });
    }
    Ok(trainables)
}
