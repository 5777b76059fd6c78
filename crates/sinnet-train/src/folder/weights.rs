//! Loading saved weights into a model, and checking them.

use std::fs::File;
use std::io::BufReader;

use sinnet::{Attr, Error, ModelDict, Node, Order, Result, Tensor};

use super::files::CONFIG;

/// Attrs that decide which values meet which weights, so the config and the saved model must agree
/// on them. Other attrs may hold state that training changes.
const STRUCTURAL_ATTRS: [&str; 6] = ["column", "seed", "pad", "window_size", "idx", "v1_indexing"];

/// Reads an open model file.
pub(crate) fn read_weights(file: &File) -> Result<ModelDict> {
    let len = usize::try_from(file.metadata()?.len()).map_err(Error::invalid)?;
    ModelDict::read_from(&mut BufReader::new(file), len)
}

/// Loads a folder's weights into the model that its config built. This checks more than
/// `from_dict` does, because nothing else shows that the two files belong together.
pub(crate) fn load_weights(model: &Node, saved: &ModelDict) -> Result<()> {
    let nodes = model.walk(Order::BreadthFirst);
    check_layer_names(model, &nodes, saved)?;
    let configured = structural_attrs(&nodes);
    model.from_dict(saved)?;
    for StructuralAttr { node, name, value } in configured {
        if node.maybe_get_attr(name) != Some(value) {
            let error = Error::invalid(format!("the saved {name:?} is not the one in {CONFIG}"));
            return Err(model.locate(node, error));
        }
    }
    check_weights(model)
}

fn check_layer_names(model: &Node, nodes: &[Node], saved: &ModelDict) -> Result<()> {
    // `from_dict` reports a wrong number of layers.
    if nodes.len() != saved.nodes.len() {
        return Ok(());
    }
    // Children first, since a combinator's name only repeats theirs.
    for (node, saved_node) in nodes.iter().zip(&saved.nodes).rev() {
        if node.name() != saved_node.name {
            let expected = format!("a saved layer {:?}, as in {CONFIG}", node.name());
            let error = Error::mismatch(expected, format!("{:?}", saved_node.name));
            return Err(model.locate(node, error));
        }
    }
    Ok(())
}

struct StructuralAttr<'a> {
    node: &'a Node,
    name: &'static str,
    value: Attr,
}

/// Those of the [`STRUCTURAL_ATTRS`] that have a value.
fn structural_attrs(nodes: &[Node]) -> Vec<StructuralAttr<'_>> {
    let mut attrs = Vec::new();
    for node in nodes {
        for name in STRUCTURAL_ATTRS {
            match node.maybe_get_attr(name) {
                None | Some(Attr::Nil) => {}
                Some(value) => attrs.push(StructuralAttr { node, name, value }),
            }
        }
    }
    attrs
}

/// A param whose memory belongs to Python.
struct BorrowedParam {
    node: Node,
    name: String,
    tensor: Tensor,
}

/// `from_dict` for a model that goes on training.
///
/// Python ties two params together by giving them the same memory. New tensors would untie them,
/// so such params are overwritten in place instead.
pub(crate) fn load_keeping_ties(model: &Node, saved: &ModelDict) -> Result<()> {
    let mut borrowed = Vec::new();
    for node in model.walk(Order::BreadthFirst) {
        for name in node.param_names() {
            if let Some(tensor) = node.maybe_get_param(&name)
                && tensor.lender().is_some()
            {
                borrowed.push(BorrowedParam { node: node.clone(), name, tensor });
            }
        }
    }
    model.from_dict(saved)?;
    for BorrowedParam { node, name, mut tensor } in borrowed {
        let ops = node.ops();
        let loaded = node.get_param(&name)?;
        // Adding is the one operation that every device does in place. So zero the tensor by
        // adding its negation, and then add the loaded values. Both sums are exact.
        let negated = ops.scale(&tensor, -1.0)?;
        ops.accumulate(&mut tensor, &negated)?;
        ops.accumulate(&mut tensor, &loaded)?;
        node.set_param(&name, tensor)?;
    }
    Ok(())
}

/// Fails unless every param is allocated and finite.
pub(crate) fn check_weights(model: &Node) -> Result<()> {
    for node in model.walk(Order::BreadthFirst) {
        for name in node.param_names() {
            check_param(&node, &name).map_err(|error| model.locate(&node, error))?;
        }
    }
    Ok(())
}

fn check_param(node: &Node, name: &str) -> Result<()> {
    // One NaN or infinity spoils the sum, and only that number has to leave the device.
    let sum = node.ops().sum_squares(&node.get_param(name)?)?;
    if !sum.is_finite() {
        return Err(Error::invalid(format!("param {name:?} holds NaN or infinite values")));
    }
    Ok(())
}
