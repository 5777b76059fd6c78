//! The engine's tensors as ONNX's, and back.

use sinnet::{DType, Error, Result};

use sinnet_onnx::Value;
use sinnet_onnx::{DataType, Tensor};

/// The name of the input that cuts rows into sequences.
pub(crate) const LENGTHS: &str = "lengths";

const TYPES: [(DType, DataType); 7] = [
    (DType::F32, DataType::F32),
    (DType::F64, DataType::F64),
    (DType::I32, DataType::I32),
    (DType::I64, DataType::I64),
    (DType::U8, DataType::U8),
    (DType::U32, DataType::U32),
    (DType::U64, DataType::U64),
];

pub(super) fn data_type(dtype: DType) -> Result<DataType> {
    let found = TYPES.iter().find(|pair| pair.0 == dtype).map(|pair| pair.1);
    found.ok_or_else(|| Error::invalid(format!("ONNX has no {dtype}")))
}

pub(super) fn dtype(data_type: DataType) -> Result<DType> {
    let found = TYPES.iter().find(|pair| pair.1 == data_type).map(|pair| pair.0);
    found.ok_or_else(|| Error::invalid(format!("layers cannot pass on {data_type}")))
}

pub(crate) fn to_onnx(tensor: &sinnet::Tensor) -> Result<Tensor> {
    Tensor::from_bytes(data_type(tensor.dtype())?, tensor.shape(), tensor.to_le_bytes()?)
}

pub(crate) fn from_onnx(value: &Value) -> Result<sinnet::Tensor> {
    let Value::Tensor(tensor) = value else {
        return Err(Error::invalid("an output of the ONNX model is no tensor"));
    };
    Ok(sinnet::Tensor::from_le_bytes(tensor.shape(), dtype(tensor.data_type())?, tensor.bytes())?)
}

pub(crate) fn length_vector(lengths: &[usize]) -> Tensor {
    Tensor::from_patterns(
        DataType::I64,
        vec![lengths.len()],
        lengths.iter().map(|&length| length as u64),
    )
}
