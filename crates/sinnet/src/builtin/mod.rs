//! Filling a registry with Sinnet's functions, under Thinc's names and with Thinc's defaults.
//!
//! Each layer has its entry in its own file.

mod initializers;
mod losses;
mod optimizers;
mod schedules;

use crate::config::{Registry, Signature};
use crate::{Device, Ops, get_ops, layers};

impl Registry {
    /// The built-in layers, optimizers, schedules, losses, initializers and ops, under Thinc's names.
    pub fn new() -> Self {
        let mut registry = Self::empty();
        layers::register(&mut registry);
        initializers::register(&mut registry);
        optimizers::register(&mut registry);
        schedules::register(&mut registry);
        losses::register(&mut registry);
        registry.register("ops", "NumpyOps", Signature::new(), |_| Ok(Ops::cpu()));
        registry.register("ops", "CupyOps", Signature::new().optional("device_id", 0), |args| {
            get_ops(Device::Cuda(args.get("device_id")?))
        });
        registry
    }
}

impl Default for Registry {
    fn default() -> Self {
        Self::new()
    }
}
