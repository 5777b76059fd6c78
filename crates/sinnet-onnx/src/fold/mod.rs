//! Computing nodes whose inputs are constants.
//!
//! The kernels are Sinnet's own, so that the result does not depend on which evaluator a machine
//! has. Where runtimes may differ, such as on a cast that overflows, they give `None` and the node stays.

mod arithmetic;
mod layout;

pub(crate) use arithmetic::cast;
pub(crate) use layout::{broadcast_indices, rearrange, transpose};

use crate::graph::{DataType, Node, Tensor, element_count};
use crate::infer::Facts;

/// The outputs of `node`, each under its name. `may_take` says how many bytes they may have.
pub(crate) fn fold(
    facts: &Facts,
    node: &Node,
    may_take: impl Fn(usize) -> bool,
) -> Option<Vec<Tensor>> {
    let call = facts.call(node).filter(|call| call.op() != "Constant")?;
    if let ([name], Some(tensor)) = (&node.outputs[..], call.output().known_contents()) {
        return Some(vec![tensor.named(name)]);
    }
    let given = node.inputs.iter().filter(|name| !name.is_empty());
    let inputs: Vec<&Tensor> =
        given.map(|name| facts.get(name).constant.as_ref()).collect::<Option<_>>()?;
    let shapes: Vec<_> =
        node.outputs.iter().map(|name| facts.get(name).counts()).collect::<Option<_>>()?;
    let data_type = call.output().data_type?;
    let count =
        shapes.iter().try_fold(0usize, |sum, shape| sum.checked_add(element_count(shape)?))?;
    let longest = || inputs.first()?.strings().map(<[u8]>::len).max();
    let bytes = match data_type {
        DataType::STRING => count.checked_mul(longest()? + size_of::<bytes::Bytes>()),
        _ => data_type.byte_count(count),
    };
    if inputs.is_empty() || !may_take(bytes?) {
        return None;
    }
    let outputs = match (call.op(), &shapes[..]) {
        ("Split", _) => layout::split(call, inputs[0], &shapes)?,
        (_, [shape]) => vec![
            rearrange(call, &inputs, shape)
                .or_else(|| arithmetic::compute(call, &inputs, data_type, shape))?,
        ],
        _ => return None,
    };
    Some(outputs.into_iter().zip(&node.outputs).map(|(tensor, name)| tensor.named(name)).collect())
}
