//! The defaults of common operators' attributes. Exporters write them out or not, as they please.

use crate::graph::AttributeValue;

/// The value that the attribute `name` of the operator `op` has when a node leaves it out.
pub(super) fn default_attribute(op: &str, name: &str, opset: i64) -> Option<AttributeValue> {
    let is_reduction = op.starts_with("Reduce");
    Some(match (op, name) {
        ("Softmax" | "LogSoftmax" | "Hardmax", "axis") if opset < 13 => 1.into(),
        ("Softmax" | "LogSoftmax" | "Hardmax", "axis") => (-1).into(),

        ("BatchNormalization" | "InstanceNormalization", "epsilon") => 1e-5.into(),
        ("BatchNormalization", "momentum") => 0.9.into(),
        ("BatchNormalization", "training_mode") => 0.into(),
        ("LayerNormalization" | "RMSNormalization" | "LpNormalization", "axis") => (-1).into(),
        ("LayerNormalization" | "RMSNormalization", "epsilon") => 1e-5.into(),
        ("LayerNormalization" | "RMSNormalization", "stash_type") => 1.into(),

        ("Celu" | "Elu" | "Swish" | "ThresholdedRelu", "alpha") => 1.0.into(),
        ("Gelu", "approximate") => "none".into(),
        ("HardSigmoid", "alpha") => 0.2.into(),
        ("HardSigmoid", "beta") => 0.5.into(),
        ("LeakyRelu", "alpha") => 0.01.into(),

        ("AveragePool" | "MaxPool", "auto_pad") => "NOTSET".into(),
        ("AveragePool" | "MaxPool", "ceil_mode" | "count_include_pad" | "storage_order") => {
            0.into()
        }
        ("Conv" | "ConvInteger" | "ConvTranspose", "auto_pad") => "NOTSET".into(),
        ("Conv" | "ConvInteger" | "ConvTranspose", "group") => 1.into(),
        ("Gemm", "alpha" | "beta") => 1.0.into(),
        ("Gemm", "transA" | "transB") => 0.into(),

        (_, "keepdims") if is_reduction => 1.into(),
        (_, "noop_with_empty_axes") if is_reduction => 0.into(),
        ("ArgMax" | "ArgMin", "axis" | "select_last_index") => 0.into(),
        ("ArgMax" | "ArgMin", "keepdims") => 1.into(),
        ("CumSum", "exclusive" | "reverse") => 0.into(),
        ("TopK", "axis") => (-1).into(),
        ("TopK", "largest" | "sorted") => 1.into(),

        ("Cast" | "CastLike", "saturate") => 1.into(),
        ("Flatten", "axis") => 1.into(),
        ("Gather" | "GatherElements" | "ScatterElements" | "Split", "axis") => 0.into(),
        ("Mod", "fmod") => 0.into(),
        ("Pad", "mode") => "constant".into(),
        ("Reshape", "allowzero") => 0.into(),
        ("ScatterElements" | "ScatterND", "reduction") => "none".into(),
        ("Shape", "start") => 0.into(),
        ("Trilu", "upper") => 1.into(),
        _ => return None,
    })
}
