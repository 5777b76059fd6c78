//! Computing nodes whose inputs are constants.
//!
//! The kernels are Sinnet's own, so that the result does not depend on which evaluator a machine
//! has. Where runtimes may differ by more than rounding, such as on a cast or a sum that overflows,
//! they give `None` and the node stays.

mod arithmetic;
mod layout;

pub use arithmetic::cast;
pub use layout::transpose;
pub(crate) use layout::{broadcast_indices, rearrange};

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
    if inputs.is_empty() || !may_take(bytes?) || has_disputed_input(call.op(), &inputs) {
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

/// Whether an input holds a number that runtimes treat differently in this operator.
fn has_disputed_input(op: &str, inputs: &[&Tensor]) -> bool {
    let is_disputed: fn(f64) -> bool = match op {
        "Where" => is_negative_zero,
        "Max" | "Min" | "ReduceMax" | "ReduceMin" | "Relu" => {
            |value| value.is_nan() || is_negative_zero(value)
        }
        _ => return false,
    };
    let mut floats = inputs.iter().filter(|input| input.data_type().is_float());
    floats.any(|input| !input.all_elements(|value| !is_disputed(value)))
}

fn is_negative_zero(value: f64) -> bool {
    value == 0.0 && value.is_sign_negative()
}
