//! Finding the windows inside a layer, which would read other sequences of a joined batch.

use std::collections::HashMap;

use crate::model::Role;
use crate::model::version::VERSION;
use crate::{Data, Error, Model, Node, Order, Result};

/// How many rows to either side a row of the output of `model` can depend on, through built-in windows.
pub(super) fn window_radius(model: &Node) -> usize {
    let mut radii: HashMap<u64, usize> = HashMap::new();
    for node in model.walk(Order::PostOrder) {
        let children = node.children().into_iter().map(|child| radii[&child.id()]);
        let radius = match node.role() {
            Role::Window => node.get_attr("window_size").unwrap_or(0),
            Role::Parallel => children.max().unwrap_or(0),
            // Children of any other layer may run one after another.
            _ => children.fold(0, usize::saturating_add),
        };
        radii.insert(node.id(), radius);
    }
    radii[&model.id()]
}

/// Gives an adapter its corrected form, if its layer has windows. Without any, both forms are the same.
///
/// The mark has no value, so Thinc still opens the file.
pub(super) fn correct_if_windowed<In: Data, Out: Data>(adapter: Model<In, Out>) -> Model<In, Out> {
    if window_radius(&adapter) == 0 {
        return adapter;
    }
    adapter.with_dim(VERSION, None)
}

/// Fails if a `with_array` of `model` has too small a `pad` to keep its windows within one sequence.
pub fn check_windows_are_padded(model: &Node) -> Result<()> {
    for node in model.walk(Order::BreadthFirst) {
        if node.role() != Role::Padding {
            continue;
        }
        let pad: usize = node.get_attr("pad")?;
        let radius = window_radius(&node);
        if pad < radius {
            return Err(Error::invalid(format!(
                "with_array has pad = {pad}, so its windows would read other sequences of the batch: \
                 set pad = {radius}, or use with_array.v2"
            )));
        }
    }
    Ok(())
}
