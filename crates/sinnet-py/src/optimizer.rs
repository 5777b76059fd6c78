//! The memory and the steps of a Python `Optimizer`, whose settings are Python's attributes.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use sinnet::ops::backend::StepState;
use sinnet::{Error, Node, Optimize, Optimizer, ParamKey, Tensor};

use crate::convert::arrays::{Array, InPlace, make_live};
use crate::errors::Result;
use crate::gate;
use crate::model::PyNode;

type Key = (u64, String);

#[derive(FromPyObject)]
#[allow(non_snake_case)]
struct Settings {
    learn_rate: f64,
    b1: f64,
    b2: f64,
    eps: f64,
    L2: f64,
    grad_clip: Option<f64>,
    L2_is_weight_decay: bool,
    use_radam: bool,
    _use_averages: bool,
}

#[pyclass(frozen, name = "Optimizer", module = "sinnet._native")]
pub(crate) struct PyOptimizer(Mutex<Optimizer>);

impl PyOptimizer {
    fn lock(&self, py: Python<'_>) -> MutexGuard<'_, Optimizer> {
        self.0.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether Python has had a view of anything that the optimizer remembers.
    fn has_lent_memory(&self) -> bool {
        let mut optimizer = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        optimizer.memory_mut().values().any(|(_, state)| {
            let tensors = [&state.first_moment, &state.second_moment, &state.average];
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
        let start = if settings.use_radam { Optimizer::radam } else { Optimizer::adam };
        let mut configured = start(settings.learn_rate)
            .betas(settings.b1, settings.b2)
            .eps(settings.eps)
            .l2(settings.L2)
            .l2_is_weight_decay(settings.L2_is_weight_decay)
            .grad_clip(settings.grad_clip.unwrap_or(0.0))
            .use_averages(settings._use_averages);
        let step = || {
            let mut optimizer = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            std::mem::swap(configured.memory_mut(), optimizer.memory_mut());
            *optimizer = configured;
            body(&mut optimizer)
        };
        // A write to lent memory waits for other threads, and those may be waiting for this
        // optimizer's lock. So the wait comes first.
        gate::share(py, || {
            if writes_lent() || self.has_lent_memory() { gate::alone(step) } else { step() }
        })
    }
}

/// Keys a layer's params by its `Model`'s id, which unlike the layer's own survives pickling.
struct Renamed<'a>(&'a mut Optimizer, u64);

impl Optimize for Renamed<'_> {
    fn update(
        &mut self,
        key: &ParamKey,
        weights: &mut Tensor,
        gradient: &mut Tensor,
    ) -> sinnet::Result<()> {
        self.0.update(&ParamKey::new(self.1, &key.name), weights, gradient)
    }

    fn is_built_in(&self) -> bool {
        true
    }
}

fn has_lent_tensors(node: &Node) -> bool {
    node.grad_names().iter().any(|name| {
        let tensors = [node.maybe_get_param(name), node.maybe_get_grad(name)];
        tensors.into_iter().flatten().any(|tensor| tensor.lender().is_some())
    })
}

fn slot<'a>(state: &'a mut StepState, name: &str) -> &'a mut Option<Tensor> {
    match name {
        "mom1" => &mut state.first_moment,
        "mom2" => &mut state.second_moment,
        _ => &mut state.average,
    }
}

#[pymethods]
impl PyOptimizer {
    #[new]
    fn new() -> Self {
        Self(Mutex::new(Optimizer::sgd(0.0)))
    }

    fn update(
        &self,
        py: Python<'_>,
        settings: Settings,
        key: Key,
        weights: InPlace,
        gradient: InPlace,
        scales: (f64, f64),
    ) -> Result<()> {
        let (key, InPlace(mut weights), InPlace(mut gradient)) =
            (ParamKey::new(key.0, key.1), weights, gradient);
        let (rate_scale, l2_scale) = scales;
        let step = |optimizer: &mut Optimizer| {
            Ok(optimizer.update_with_scales(
                &key,
                &mut weights,
                &mut gradient,
                rate_scale,
                l2_scale,
            )?)
        };
        self.run(py, settings, || true, step)
    }

    /// Updates the params of each of `layers`, which are in the tree of `root`, under its id.
    fn update_layers(
        &self,
        py: Python<'_>,
        settings: Settings,
        root: &PyNode,
        layers: Vec<(PyNode, u64)>,
    ) -> Result<()> {
        let writes_lent = || layers.iter().any(|(PyNode(node), _)| has_lent_tensors(node));
        self.run(py, settings, writes_lent, |optimizer| {
            for (PyNode(node), id) in &layers {
                node.update_own_params(&mut Renamed(optimizer, *id))
                    .map_err(|error| root.0.locate(node, error))?;
            }
            Ok(())
        })
    }

    /// The keys that have `mom1`, `mom2`, `averages` or `nr_update`.
    fn keys(&self, py: Python<'_>, part: &str) -> Vec<Key> {
        let mut optimizer = self.lock(py);
        let present = optimizer.memory_mut().iter_mut().filter_map(|(key, (steps, state))| {
            if part == "nr_update" { *steps > 0 } else { slot(state, part).is_some() }
                .then(|| (key.id, key.name.clone()))
        });
        let mut keys: Vec<Key> = present.collect();
        keys.sort();
        keys
    }

    fn get(&self, py: Python<'_>, part: &str, key: Key) -> Result<Option<Array>> {
        // An update on another thread has checked that nothing which it writes is lent.
        gate::alone(|| {
            let mut optimizer = self.lock(py);
            let state = optimizer.memory_mut().get_mut(&ParamKey::new(key.0, key.1));
            let Some(tensor) = state.and_then(|(_, state)| slot(state, part).as_mut()) else {
                return Ok(None);
            };
            make_live(tensor, false)?;
            Ok(Some(Array(tensor.clone())))
        })
    }

    fn set(&self, py: Python<'_>, part: &str, key: Key, value: Option<Array>) -> Result<()> {
        let value = value.map(|Array(value)| value.detached()).transpose()?;
        *slot(
            &mut self.lock(py).memory_mut().entry(ParamKey::new(key.0, key.1)).or_default().1,
            part,
        ) = value;
        Ok(())
    }

    fn get_steps(&self, py: Python<'_>, key: Key) -> u64 {
        self.lock(py).memory_mut().get(&ParamKey::new(key.0, key.1)).map_or(0, |(steps, _)| *steps)
    }

    fn set_steps(&self, py: Python<'_>, key: Key, steps: i64) -> Result<()> {
        let steps = steps.try_into().map_err(|_| Error::mismatch("a count of 0 or more", steps))?;
        self.lock(py).memory_mut().entry(ParamKey::new(key.0, key.1)).or_default().0 = steps;
        Ok(())
    }
}
