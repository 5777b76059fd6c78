//! A Python `Shim` as the engine's, for the engine's own training loop, copies and moves.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyTuple;
use sinnet::{Device, Node, Optimize, ParamKey, Restore, Shim, Tensor};

use crate::bridge::bridge;
use crate::calls::in_python;
use crate::convert::arrays::{Array, InPlace};
use crate::held::Held;
use crate::lent_function::lend;

struct PythonShim {
    object: Held,
    /// The object's address, which tells whether two layers share one shim.
    address: usize,
}

/// A shim that owns its object, since no `Model` keeps it.
pub(crate) fn owning(object: &Bound<'_, PyAny>) -> Arc<dyn Shim> {
    Arc::new(PythonShim { object: Held::new(object), address: object.as_ptr().addr() })
}

/// A shim whose object a `Model` keeps. Call it within [`gather`](crate::held::gather).
pub(super) fn kept(object: &Bound<'_, PyAny>) -> PyResult<Arc<dyn Shim>> {
    Ok(Arc::new(PythonShim { object: Held::kept(object)?, address: object.as_ptr().addr() }))
}

/// The Python objects behind the shims of `node`.
pub(crate) fn objects_of<'py>(py: Python<'py>, node: &Node) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let mut objects = Vec::new();
    for shim in node.shims() {
        let Some(shim) = (&*shim as &dyn Any).downcast_ref::<PythonShim>() else {
            return Err(PyTypeError::new_err("this shim is no Python object"));
        };
        objects.push(shim.object.get(py)?);
    }
    Ok(objects)
}

impl PythonShim {
    /// An optimizer knows this shim's weights by the id of `owner`, and by names that start with this.
    fn prefix(&self, owner: &Node) -> String {
        let position = owner.shims().iter().position(|shim| shim.identity() == self.address);
        format!("shim {}/", position.unwrap_or(0))
    }
}

impl Shim for PythonShim {
    fn to_bytes(&self) -> sinnet::Result<Vec<u8>> {
        in_python(|py| {
            let saved = self.object.get(py)?.call_method0("to_bytes")?;
            let bytes: PyBackedBytes = saved.extract().map_err(PyErr::from)?;
            Ok(bytes.to_vec())
        })
    }

    fn load(&self, bytes: &[u8]) -> sinnet::Result<()> {
        in_python(|py| {
            self.object.get(py)?.call_method1("from_bytes", (bytes,))?;
            Ok(())
        })
    }

    fn copy(&self) -> sinnet::Result<Arc<dyn Shim>> {
        in_python(|py| Ok(owning(&self.object.get(py)?.call_method0("copy")?)))
    }

    fn finish_update(&self, owner: &Node, optimizer: &mut dyn Optimize) -> sinnet::Result<()> {
        let prefix = self.prefix(owner);
        let update = |arguments: &Bound<'_, PyTuple>| {
            let (name, InPlace(mut weights), InPlace(mut gradient), rate_scale, l2_scale) =
                arguments.extract::<(String, _, _, f64, f64)>()?;
            let key = ParamKey::new(owner.id(), format!("{prefix}{name}"));
            optimizer.update_with_scales(
                &key,
                &mut weights,
                &mut gradient,
                rate_scale,
                l2_scale,
            )?;
            Ok(arguments.py().None())
        };
        in_python(|py| {
            lend(py, update, "the optimizer was used outside finish_update", |update| {
                bridge(py, "update_shim")?.call1((self.object.get(py)?, update))?;
                Ok(())
            })
        })
    }

    fn get_gradients(&self) -> sinnet::Result<Vec<(Tensor, Option<Tensor>)>> {
        let arrays: Vec<(Array, Option<Array>)> =
            in_python(|py| Ok(self.object.get(py)?.call_method0("get_gradients")?.extract()?))?;
        let mut tensors = Vec::new();
        for (Array(weights), gradient) in arrays {
            tensors.push((weights, gradient.map(|Array(gradient)| gradient)));
        }
        Ok(tensors)
    }

    fn set_gradients(&self, gradients: Vec<Option<Tensor>>) -> sinnet::Result<()> {
        let arrays: Vec<_> = gradients.into_iter().map(|gradient| gradient.map(Array)).collect();
        in_python(|py| {
            self.object.get(py)?.call_method1("set_gradients", (arrays,))?;
            Ok(())
        })
    }

    fn use_params(
        &self,
        owner: &Node,
        params: &HashMap<ParamKey, Tensor>,
    ) -> sinnet::Result<Restore> {
        let prefix = self.prefix(owner);
        let mut own_params = HashMap::new();
        for (key, value) in params {
            if key.id == owner.id()
                && let Some(name) = key.name.strip_prefix(&prefix)
            {
                own_params.insert(name, Array(value.clone()));
            }
        }
        let exit_stack = in_python(|py| {
            Ok(bridge(py, "use_shim_params")?.call1((self.object.get(py)?, own_params))?.unbind())
        })?;
        Ok(Box::new(move || {
            crate::gate::step_out(|py| {
                // Restoring cannot fail, so Python prints the exception as it would for a destructor.
                if let Err(error) = exit_stack.call_method0(py, "close") {
                    error.write_unraisable(py, None);
                }
            })
        }))
    }

    fn to_device(&self, device: Device) -> sinnet::Result<()> {
        // Thinc's `device_type` and `device_id`.
        let (device_type, device_id) = match device {
            Device::Cuda(number) => ("gpu", number as i64),
            _ => ("cpu", -1),
        };
        in_python(|py| {
            bridge(py, "move_shim")?.call1((self.object.get(py)?, device_type, device_id))?;
            Ok(())
        })
    }

    fn identity(&self) -> usize {
        self.address
    }
}
