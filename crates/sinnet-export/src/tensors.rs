//! Converting between Sinnet's tensors and ONNX's.

use sinnet::{DType, Error, Result};
use sinnet_onnx::{DataType, Tensor, Value};

/// The element types that both have.
const TYPES: [(DType, DataType); 7] = [
    (DType::F32, DataType::F32),
    (DType::F64, DataType::F64),
    (DType::I32, DataType::I32),
    (DType::I64, DataType::I64),
    (DType::U8, DataType::U8),
    (DType::U32, DataType::U32),
    (DType::U64, DataType::U64),
];

pub(crate) fn to_onnx_type(dtype: DType) -> Result<DataType> {
    match TYPES.into_iter().find(|&(sinnet_type, _)| sinnet_type == dtype) {
        Some((_, onnx_type)) => Ok(onnx_type),
        None => Err(Error::invalid(format!("ONNX has no {dtype}"))),
    }
}

pub(crate) fn from_onnx_type(data_type: DataType) -> Result<DType> {
    match TYPES.into_iter().find(|&(_, onnx_type)| onnx_type == data_type) {
        Some((sinnet_type, _)) => Ok(sinnet_type),
        None => Err(Error::invalid(format!("layers cannot pass on {data_type}"))),
    }
}

pub(crate) fn to_onnx_tensor(tensor: &sinnet::Tensor) -> Result<Tensor> {
    Tensor::from_bytes(to_onnx_type(tensor.dtype())?, tensor.shape(), tensor.to_le_bytes()?)
}

/// An output of an ONNX model as one of Sinnet's tensors.
pub(crate) fn from_onnx_output(value: &Value) -> Result<sinnet::Tensor> {
    let Value::Tensor(tensor) = value else {
        return Err(Error::invalid("an output of the ONNX model is no tensor"));
    };
    let dtype = from_onnx_type(tensor.data_type())?;
    Ok(sinnet::Tensor::from_le_bytes(tensor.shape(), dtype, tensor.bytes())?)
}
