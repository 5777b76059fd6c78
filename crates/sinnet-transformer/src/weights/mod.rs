//! Moving weights between layers and `safetensors` files.

mod names;
mod read;
mod save;

pub(crate) use names::{block_prefix, body_prefix, body_slots};
pub(crate) use read::Checkpoint;
pub(crate) use save::save_folder;

use sinnet::Node;

const FILE_NAME: &str = "model.safetensors";

/// A param of a layer, with what a file calls it.
#[derive(Clone)]
pub(crate) struct Slot {
    /// With several names, the param is those tensors one after another along its first axis.
    names: Vec<String>,
    layer: Node,
    param: &'static str,
}

impl Slot {
    fn new(modules: &[String], ending: &str, layer: &Node, param: &'static str) -> Self {
        let names = modules.iter().map(|module| format!("{module}.{ending}")).collect();
        Self { names, layer: layer.clone(), param }
    }

    /// The weights and the bias of a dense layer, which PyTorch has as the module `name`.
    pub(crate) fn dense(name: &str, layer: &Node) -> [Self; 2] {
        let modules = [name.to_owned()];
        [Self::new(&modules, "weight", layer, "W"), Self::new(&modules, "bias", layer, "b")]
    }

    /// The same param with `prefix` before its names.
    pub(crate) fn prefixed(&self, prefix: &str) -> Self {
        let names = self.names.iter().map(|name| format!("{prefix}{name}")).collect();
        Self { names, ..self.clone() }
    }
}
