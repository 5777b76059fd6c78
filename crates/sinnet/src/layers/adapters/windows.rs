//! Finding the windows inside a layer, which would read other sequences of a joined batch.

use std::collections::HashMap;

use crate::layers::Kind;
use crate::model::version::VERSION;
use crate::{Data, Model, Node, Order};

/// How many rows to either side a row of the output of `model` can depend on, through built-in windows.
pub(super) fn window_radius(model: &Node) -> usize {
    let mut radii: HashMap<u64, usize> = HashMap::new();
    for node in model.walk(Order::PostOrder) {
        let kind = node.read().kind;
        let children = node.children().into_iter().map(|child| radii[&child.id()]);
        let radius = match kind {
            Some(Kind::Window) => node.get_attr("window_size").unwrap_or(0),
            Some(Kind::Concatenate | Kind::Add | Kind::Tuple) => children.max().unwrap_or(0),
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
