//! The defaults of common operators' attributes. Exporters write them out or not, as they please.

use crate::graph::AttributeValue;

pub(super) fn attribute(op: &str, name: &str, opset: i64) -> Option<AttributeValue> {
    let is_reduction = op.starts_with("Reduce");
    Some(match (op, name) {
        ("Softmax" | "LogSoftmax" | "Hardmax", "axis") if opset < 13 => 1.into(),
        ("Softmax" | "LogSoftmax" | "Hardmax", "axis")
        | ("LayerNormalization" | "RMSNormalization" | "LpNormalization" | "TopK", "axis") => {
            (-1).into()
        }
        (
            "ArgMax" | "ArgMin" | "Gather" | "GatherElements" | "ScatterElements" | "Split",
            "axis",
        )
        | ("ArgMax" | "ArgMin", "select_last_index")
        | ("AveragePool" | "MaxPool", "ceil_mode" | "count_include_pad" | "storage_order")
        | ("BatchNormalization", "training_mode")
        | ("CumSum", "exclusive" | "reverse")
        | ("Gemm", "transA" | "transB")
        | ("Mod", "fmod")
        | ("Reshape", "allowzero")
        | ("Shape", "start") => 0.into(),
        (_, "noop_with_empty_axes") if is_reduction => 0.into(),
        (_, "keepdims") if is_reduction => 1.into(),
        ("ArgMax" | "ArgMin", "keepdims")
        | ("Cast" | "CastLike", "saturate")
        | ("Conv" | "ConvInteger" | "ConvTranspose", "group")
        | ("Flatten", "axis")
        | ("LayerNormalization" | "RMSNormalization", "stash_type")
        | ("TopK", "largest" | "sorted")
        | ("Trilu", "upper") => 1.into(),
        ("Celu" | "Elu" | "Swish" | "ThresholdedRelu", "alpha") | ("Gemm", "alpha" | "beta") => {
            1.0.into()
        }
        ("LeakyRelu", "alpha") => 0.01.into(),
        ("HardSigmoid", "alpha") => 0.2.into(),
        ("HardSigmoid", "beta") => 0.5.into(),
        ("BatchNormalization", "momentum") => 0.9.into(),
        (
            "BatchNormalization"
            | "InstanceNormalization"
            | "LayerNormalization"
            | "RMSNormalization",
            "epsilon",
        ) => 1e-5.into(),
        ("AveragePool" | "Conv" | "ConvInteger" | "ConvTranspose" | "MaxPool", "auto_pad") => {
            "NOTSET".into()
        }
        ("Gelu", "approximate") | ("ScatterElements" | "ScatterND", "reduction") => "none".into(),
        ("Pad", "mode") => "constant".into(),
        _ => return None,
    })
}
