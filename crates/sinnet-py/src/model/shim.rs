//! A Python `Shim` as the engine's, for the engine's own training loop, copies and moves.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use sinnet::{Device, Node, Optimize, ParamKey, Restore, Shim, Tensor};

use crate::bridge;
use crate::convert::arrays::{Array, InPlace};
use crate::errors::{Result, in_python};
use crate::held::Held;

struct PythonShim {
    object: Held,
    address: usize,
}

/// A shim that owns its object, since no `Model` keeps it.
pub(crate) fn owning(object: &Bound<'_, PyAny>) -> Arc<dyn Shim> {
    Arc::new(PythonShim { object: Held::new(object), address: object.as_ptr().addr() })
}

/// Call it within [`gather`](crate::held::gather).
pub(super) fn from_object(object: &Bound<'_, PyAny>) -> PyResult<Arc<dyn Shim>> {
    Ok(Arc::new(PythonShim { object: Held::kept(object)?, address: object.as_ptr().addr() }))
}

pub(crate) fn to_object<'py>(py: Python<'py>, shim: &dyn Shim) -> PyResult<Bound<'py, PyAny>> {
    let shim = (shim as &dyn Any).downcast_ref::<PythonShim>();
    shim.ok_or_else(|| PyTypeError::new_err("this shim is no Python object"))?.object.get(py)
}

impl PythonShim {
    /// What the names of this shim's weights start with, in keys that have the id of `owner`.
    fn prefix(&self, owner: &Node) -> String {
        format!(
            "shim {}/",
            owner.shims().iter().position(|shim| shim.identity() == self.address).unwrap_or(0)
        )
    }
}

impl Shim for PythonShim {
    fn to_bytes(&self) -> sinnet::Result<Vec<u8>> {
        in_python(|py| {
            Ok(self
                .object
                .get(py)?
                .call_method0("to_bytes")?
                .extract::<PyBackedBytes>()
                .map_err(PyErr::from)?
                .to_vec())
        })
    }

    fn load(&self, bytes: &[u8]) -> sinnet::Result<()> {
        in_python(|py| Ok(self.object.get(py)?.call_method1("from_bytes", (bytes,)).map(drop)?))
    }

    fn copy(&self) -> sinnet::Result<Arc<dyn Shim>> {
        in_python(|py| Ok(owning(&self.object.get(py)?.call_method0("copy")?)))
    }

    fn finish_update(&self, owner: &Node, optimizer: &mut dyn Optimize) -> sinnet::Result<()> {
        let prefix = self.prefix(owner);
        in_python(|py| {
            let update = |name: String,
                          InPlace(mut weights),
                          InPlace(mut gradient),
                          rate_scale,
                          l2_scale| {
                let key = ParamKey::new(owner.id(), format!("{prefix}{name}"));
                Ok(optimizer.update_with_scales(
                    &key,
                    &mut weights,
                    &mut gradient,
                    rate_scale,
                    l2_scale,
                )?)
            };
            scoped::lend(py, update, |update| {
                bridge(py, "update_shim")?.call1((self.object.get(py)?, update)).map(drop)
            })
        })
    }

    fn get_gradients(&self) -> sinnet::Result<Vec<(Tensor, Option<Tensor>)>> {
        let pairs: Vec<(Array, Option<Array>)> =
            in_python(|py| Ok(self.object.get(py)?.call_method0("get_gradients")?.extract()?))?;
        Ok(pairs
            .into_iter()
            .map(|(weights, gradient)| (weights.0, gradient.map(|array| array.0)))
            .collect())
    }

    fn set_gradients(&self, gradients: Vec<Option<Tensor>>) -> sinnet::Result<()> {
        let arrays: Vec<_> = gradients.into_iter().map(|gradient| gradient.map(Array)).collect();
        in_python(|py| {
            Ok(self.object.get(py)?.call_method1("set_gradients", (arrays,)).map(drop)?)
        })
    }

    fn use_params(
        &self,
        owner: &Node,
        params: &HashMap<ParamKey, Tensor>,
    ) -> sinnet::Result<Restore> {
        let prefix = self.prefix(owner);
        let own = params.iter().filter(|(key, _)| key.id == owner.id());
        let own: HashMap<_, _> = own
            .filter_map(|(key, value)| {
                Some((key.name.strip_prefix(&prefix)?, Array(value.clone())))
            })
            .collect();
        let stack = in_python(|py| {
            Ok(bridge(py, "use_shim_params")?.call1((self.object.get(py)?, own))?.unbind())
        })?;
        Ok(Box::new(move || {
            crate::gate::step_out(|py| {
                if let Err(error) = stack.call_method0(py, "close") {
                    error.write_unraisable(py, None);
                }
            })
        }))
    }

    fn to_device(&self, device: Device) -> sinnet::Result<()> {
        let place =
            if let Device::Cuda(number) = device { ("gpu", number as i64) } else { ("cpu", -1) };
        in_python(|py| Ok(self.object.get(py)?.call_method1("to_device", place).map(drop)?))
    }

    fn identity(&self) -> usize {
        self.address
    }
}

/// Lends Python a closure that borrows from the caller.
#[allow(unsafe_code)]
mod scoped {
    use std::cell::Cell;
    use std::ptr::NonNull;

    use pyo3::exceptions::PyReferenceError;

    use super::*;

    /// Takes a name, weights, their gradient, and the scales of the learning rate and of L2.
    type Update<'a> = dyn FnMut(String, InPlace, InPlace, f64, f64) -> Result<()> + 'a;

    /// It is empty while it runs, and once the loan has ended.
    #[pyclass(unsendable, module = "sinnet._native")]
    pub(super) struct LentUpdate(Cell<Option<NonNull<Update<'static>>>>);

    #[pymethods]
    impl LentUpdate {
        fn __call__(
            &self,
            name: String,
            weights: InPlace,
            gradient: InPlace,
            rate_scale: f64,
            l2_scale: f64,
        ) -> Result<()> {
            let mut update = self.0.take().ok_or_else(|| {
                PyReferenceError::new_err("the optimizer was used outside finish_update")
            })?;
            // SAFETY: `lend` is still running on this thread, or the cell would be empty, and taking
            // the pointer out makes this the only use of it.
            let result = unsafe { update.as_mut() }(name, weights, gradient, rate_scale, l2_scale);
            self.0.set(Some(update));
            result
        }
    }

    pub(super) fn lend<'py>(
        py: Python<'py>,
        mut update: impl FnMut(String, InPlace, InPlace, f64, f64) -> Result<()>,
        body: impl FnOnce(&Bound<'py, LentUpdate>) -> PyResult<()>,
    ) -> Result<()> {
        struct End<'py>(Bound<'py, LentUpdate>);
        impl Drop for End<'_> {
            fn drop(&mut self) {
                self.0.borrow().0.set(None);
            }
        }
        // SAFETY: only the lifetime changes, and `End` empties the cell before `update` is dropped.
        let pointer = unsafe {
            std::mem::transmute::<NonNull<Update<'_>>, NonNull<Update<'static>>>(NonNull::from(
                &mut update as &mut Update<'_>,
            ))
        };
        let loan = End(Bound::new(py, LentUpdate(Cell::new(Some(pointer))))?);
        Ok(body(&loan.0)?)
    }
}
