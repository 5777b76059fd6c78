//! The memory and the steps of a Python `Optimizer`, whose settings are Python's attributes.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::PyBytes;
use sinnet::bindings::{self, Gradient, Memory, Weights};
use sinnet::ops::table::Layout;
use sinnet::{Error, Optimize, Optimizer, ParamKey, Tensor};

use crate::calls::in_engine;
use crate::convert::arrays::{Array, InPlace, make_live};
use crate::convert::memory::Role;
use crate::errors::Result;
use crate::gate;
use crate::model::PyNode;

/// A param as Python names it: the id of its `Model`, and its name.
type Key = (u64, String);

fn param_key((id, name): Key) -> ParamKey {
    ParamKey::new(id, name)
}

/// The attributes of a Python `Optimizer`, which are read anew for each step.
#[derive(FromPyObject)]
struct Settings {
    learn_rate: f64,
    #[pyo3(attribute("b1"))]
    beta1: f64,
    #[pyo3(attribute("b2"))]
    beta2: f64,
    eps: f64,
    #[pyo3(attribute("L2"))]
    l2: f64,
    grad_clip: Option<f64>,
    #[pyo3(attribute("L2_is_weight_decay"))]
    l2_is_weight_decay: bool,
    use_radam: bool,
    #[pyo3(attribute("_use_averages"))]
    use_averages: bool,
}

impl Settings {
    /// An optimizer with these settings that remembers nothing yet.
    fn to_optimizer(&self) -> Optimizer {
        let optimizer = if self.use_radam {
            Optimizer::radam(self.learn_rate)
        } else {
            Optimizer::adam(self.learn_rate)
        };
        optimizer
            .betas(self.beta1, self.beta2)
            .eps(self.eps)
            .l2(self.l2)
            .l2_is_weight_decay(self.l2_is_weight_decay)
            .grad_clip(self.grad_clip.unwrap_or(0.0))
            .use_averages(self.use_averages)
    }
}

/// One of the moving averages that an optimizer keeps for each param.
#[pyclass(frozen, from_py_object, module = "sinnet._native", rename_all = "SCREAMING_SNAKE_CASE")]
#[derive(Clone, Copy)]
pub(crate) enum Statistic {
    /// Of the gradient.
    FirstMoment,
    /// Of the gradient's square.
    SecondMoment,
    /// Of the weights.
    Average,
}

impl From<Statistic> for bindings::Statistic {
    fn from(statistic: Statistic) -> Self {
        match statistic {
            Statistic::FirstMoment => Self::FirstMoment,
            Statistic::SecondMoment => Self::SecondMoment,
            Statistic::Average => Self::Average,
        }
    }
}

#[pyclass(frozen, name = "Optimizer", module = "sinnet._native")]
pub(crate) struct PyOptimizer(Mutex<Optimizer>);

impl PyOptimizer {
    /// Locks the optimizer on a thread that has the GIL, which it releases while it waits.
    fn lock(&self, py: Python<'_>) -> MutexGuard<'_, Optimizer> {
        self.0.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
    }

    fn lock_in_engine(&self) -> MutexGuard<'_, Optimizer> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether Python has had a view of anything that the optimizer remembers.
    fn has_lent_memory(&self) -> bool {
        self.lock_in_engine().memory_mut().values().any(|memory| {
            let tensors = bindings::Statistic::ALL.map(|statistic| memory.tensor(statistic));
            tensors.into_iter().flatten().any(|tensor| tensor.lender().is_some())
        })
    }

    /// Runs `body` on the optimizer with its present settings. `writes_lent` says whether any of the
    /// weights and gradients that it changes is memory that Python can see.
    fn run(
        &self,
        py: Python<'_>,
        settings: Settings,
        writes_lent: impl FnOnce() -> bool + Send,
        body: impl FnOnce(&mut Optimizer) -> Result<()> + Send,
    ) -> Result<()> {
        let mut configured = settings.to_optimizer();
        let step = || {
            // The new optimizer takes over the old one's memory, and its place.
            let mut optimizer = self.lock_in_engine();
            std::mem::swap(configured.memory_mut(), optimizer.memory_mut());
            *optimizer = configured;
            body(&mut optimizer)
        };
        // A write to lent memory waits for other threads, and those may be waiting for this
        // optimizer's lock. So the wait comes before the lock.
        in_engine(py, || {
            if writes_lent() || self.has_lent_memory() { gate::alone(step) } else { step() }
        })
    }

    /// The sorted keys of the params whose memory passes `test`.
    fn keys_where(&self, py: Python<'_>, test: impl Fn(&Memory) -> bool) -> Vec<Key> {
        let mut keys = Vec::new();
        for (key, memory) in self.lock(py).memory_mut().iter() {
            if test(memory) {
                keys.push((key.id, key.name.clone()));
            }
        }
        keys.sort();
        keys
    }
}

/// Keys a layer's params by its `Model`'s id, which unlike the layer's own survives pickling.
struct KeyedByModel<'a> {
    optimizer: &'a mut Optimizer,
    model_id: u64,
}

impl Optimize for KeyedByModel<'_> {
    fn update(
        &mut self,
        key: &ParamKey,
        weights: &mut Tensor,
        gradient: &mut Tensor,
    ) -> sinnet::Result<()> {
        self.update_with_scales(key, weights, gradient, 1.0, 1.0)
    }

    fn update_with_scales(
        &mut self,
        key: &ParamKey,
        weights: &mut Tensor,
        gradient: &mut Tensor,
        rate_scale: f64,
        l2_scale: f64,
    ) -> sinnet::Result<()> {
        let key = ParamKey::new(self.model_id, &key.name);
        self.optimizer.update_with_scales(&key, weights, gradient, rate_scale, l2_scale)
    }

    fn update_rows(
        &mut self,
        key: &ParamKey,
        layout: Layout,
        weights: &mut Weights,
        gradient: &mut Gradient,
        rate_scale: f64,
    ) -> sinnet::Result<bool> {
        let key = ParamKey::new(self.model_id, &key.name);
        self.optimizer.update_rows(&key, layout, weights, gradient, rate_scale)
    }

    fn is_built_in(&self) -> bool {
        true
    }
}

#[pymethods]
impl PyOptimizer {
    #[new]
    fn new() -> Self {
        // Each step replaces these settings.
        Self(Mutex::new(Optimizer::sgd(0.0)))
    }

    /// Takes one step on one array. The scales multiply the learning rate and L2.
    fn update(
        &self,
        settings: &Bound<'_, PyAny>,
        key: Key,
        weights: InPlace,
        gradient: InPlace,
        rate_scale: f64,
        l2_scale: f64,
    ) -> Result<()> {
        let key = param_key(key);
        let InPlace(mut weights) = weights;
        let InPlace(mut gradient) = gradient;
        // Both arrays are the caller's.
        let writes_lent = || true;
        self.run(settings.py(), settings.extract()?, writes_lent, |optimizer| {
            optimizer.update_with_scales(
                &key,
                &mut weights,
                &mut gradient,
                rate_scale,
                l2_scale,
            )?;
            Ok(())
        })
    }

    /// Takes one step on the params of `layers`. Each is in the tree of `root`, and comes with the id
    /// of its `Model`.
    fn update_layers(
        &self,
        py: Python<'_>,
        settings: Settings,
        root: &PyNode,
        layers: Vec<(PyNode, u64)>,
    ) -> Result<()> {
        let writes_lent =
            || layers.iter().any(|(PyNode(node), _)| bindings::updates_lent_memory(node));
        self.run(py, settings, writes_lent, |optimizer| {
            for &(PyNode(ref node), model_id) in &layers {
                node.update_own_params(&mut KeyedByModel { optimizer, model_id })
                    .map_err(|error| root.0.locate(node, error))?;
            }
            Ok(())
        })
    }

    /// The keys of the params that have `statistic`.
    fn keys(&self, py: Python<'_>, statistic: Statistic) -> Vec<Key> {
        self.keys_where(py, |memory| memory.has(statistic.into()))
    }

    /// A live view of one param's `statistic`.
    fn get(&self, py: Python<'_>, statistic: Statistic, key: Key) -> Result<Option<Array>> {
        // An update on another thread may have checked that nothing which it writes is lent, so
        // wait until it is done.
        gate::alone(|| {
            let mut optimizer = self.lock(py);
            let Some(memory) = optimizer.memory_mut().get_mut(&param_key(key)) else {
                return Ok(None);
            };
            let Some(tensor) = memory.open(statistic.into())? else { return Ok(None) };
            make_live(tensor, Role::Other)?;
            Ok(Some(Array(tensor.clone())))
        })
    }

    /// Sets one param's `statistic` to a copy of `value`, or forgets it.
    fn set(
        &self,
        py: Python<'_>,
        statistic: Statistic,
        key: Key,
        value: Option<Array>,
    ) -> Result<()> {
        let copy = value.map(|Array(value)| value.detached()).transpose()?;
        let mut optimizer = self.lock(py);
        let memory = optimizer.memory_mut().entry(param_key(key)).or_default();
        Ok(memory.set(statistic.into(), copy)?)
    }

    /// All that is remembered of each table whose rows are behind.
    fn save_tables<'py>(&self, py: Python<'py>) -> Result<Vec<(Key, Bound<'py, PyBytes>)>> {
        let mut tables = Vec::new();
        for (key, memory) in self.lock(py).memory_mut().iter() {
            if memory.has_table() {
                tables.push(((key.id, key.name.clone()), memory.to_bytes()?));
            }
        }
        tables.sort();
        Ok(tables.into_iter().map(|(key, bytes)| (key, PyBytes::new(py, &bytes))).collect())
    }

    /// Takes one item of what `save_tables` returned.
    fn load_table(&self, py: Python<'_>, key: Key, bytes: &[u8]) -> Result<()> {
        let memory = Memory::from_bytes(bytes)?;
        self.lock(py).memory_mut().insert(param_key(key), memory);
        Ok(())
    }

    /// The keys of the params that have taken a step.
    fn stepped_keys(&self, py: Python<'_>) -> Vec<Key> {
        self.keys_where(py, |memory| memory.steps > 0)
    }

    fn get_steps(&self, py: Python<'_>, key: Key) -> u64 {
        self.lock(py).memory_mut().get(&param_key(key)).map_or(0, |memory| memory.steps)
    }

    fn set_steps(&self, py: Python<'_>, key: Key, steps: i64) -> Result<()> {
        let count = steps.try_into().map_err(|_| Error::mismatch("a count of 0 or more", steps))?;
        self.lock(py).memory_mut().entry(param_key(key)).or_default().steps = count;
        Ok(())
    }
}
