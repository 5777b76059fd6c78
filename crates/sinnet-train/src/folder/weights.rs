//! Loading saved weights into a model, and checking them.

use sinnet::{Attr, Error, ModelDict, Node, Order, Result};

use super::CONFIG;

/// Attrs that decide which values meet which weights. Others may hold state that training changes.
const WIRING_ATTRS: [&str; 6] = ["column", "seed", "pad", "window_size", "idx", "v1_indexing"];

/// Stricter than `from_dict`, because nothing else ties a folder's weights to its config.
pub(super) fn load_weights(model: &Node, saved: &ModelDict) -> Result<()> {
    let nodes = model.walk(Order::BreadthFirst);
    // Backwards, since a combinator's name only repeats its children's.
    if nodes.len() == saved.nodes.len()
        && let Some((node, saved)) =
            nodes.iter().zip(&saved.nodes).rev().find(|(node, saved)| node.name() != saved.name)
    {
        let error = Error::mismatch(
            format!("a saved layer {:?}, as in {CONFIG}", node.name()),
            format!("{:?}", saved.name),
        );
        return Err(model.locate(node, error));
    }
    let settings = |node: &Node| {
        WIRING_ATTRS.map(|name| node.maybe_get_attr(name).filter(|attr| *attr != Attr::Nil))
    };
    let configured: Vec<_> = nodes.iter().map(settings).collect();
    model.from_dict(saved)?;
    for (node, configured) in nodes.iter().zip(configured) {
        let mut pairs = WIRING_ATTRS.iter().zip(configured.into_iter().zip(settings(node)));
        if let Some((name, _)) =
            pairs.find(|(_, (configured, saved))| configured.is_some() && configured != saved)
        {
            return Err(model.locate(
                node,
                Error::invalid(format!("the saved {name:?} is not the one in {CONFIG}")),
            ));
        }
    }
    check_weights(model)
}

/// `from_dict` for a model that trains on. Python ties two params by giving them one memory, and
/// new tensors would part them, so such params are overwritten instead.
pub(crate) fn load_keeping_ties(model: &Node, saved: &ModelDict) -> Result<()> {
    let mut lent = Vec::new();
    for node in model.walk(Order::BreadthFirst) {
        for name in node.param_names() {
            let param = node.maybe_get_param(&name).filter(|param| param.lender().is_some());
            lent.extend(param.map(|param| (node.clone(), name, param)));
        }
    }
    model.from_dict(saved)?;
    for (node, name, mut param) in lent {
        let (ops, loaded) = (node.ops(), node.get_param(&name)?);
        // Adding is the operation that every device does in place, and these two sums are exact.
        let negated = ops.scale(&param, -1.0)?;
        ops.accumulate(&mut param, &negated)?;
        ops.accumulate(&mut param, &loaded)?;
        node.set_param(&name, param)?;
    }
    Ok(())
}

/// Fails unless every param is allocated and finite.
pub(crate) fn check_weights(model: &Node) -> Result<()> {
    for node in model.walk(Order::BreadthFirst) {
        for name in node.param_names() {
            let checked =
                node.get_param(&name).and_then(|param| match node.ops().sum_squares(&param)? {
                    sum if sum.is_finite() => Ok(()),
                    _ => {
                        Err(Error::invalid(format!("param {name:?} holds NaN or infinite values")))
                    }
                });
            checked.map_err(|error| model.locate(&node, error))?;
        }
    }
    Ok(())
}
