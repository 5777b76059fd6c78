//! Copying values into ONNX Runtime and out of it.

use std::ptr::null_mut;

use ort_sys::{ONNXTensorElementDataType as Element, ONNXType, OrtValue};
use sinnet_base::{Error, Result};

use super::{Library, Owned, c_string, call, get};
use crate::evaluate::Value;
use crate::graph::{DataType, Tensor};

/// ONNX Runtime numbers types as ONNX does, except for these three.
const RENUMBERED: [(DataType, i32); 3] =
    [(DataType::U2, 24), (DataType::I2, 25), (DataType::F8_E8M0, 26)];

fn element_type(data_type: DataType) -> Result<Element> {
    let number =
        RENUMBERED.iter().find(|pair| pair.0 == data_type).map_or(data_type.0, |pair| pair.1);
    match number {
        // SAFETY: the enum is `repr(i32)`, and has a variant for each of these numbers.
        1..=26 => Ok(unsafe { std::mem::transmute::<i32, Element>(number) }),
        _ => Err(Error::invalid(format!("ONNX Runtime takes no input of {data_type}"))),
    }
}

impl Library {
    pub(super) fn send(self, value: &Value) -> Result<Owned<OrtValue>> {
        let (kind, parts) = match value {
            Value::Tensor(tensor) => return self.send_tensor(tensor),
            Value::Sequence(items) => (
                ONNXType::ONNX_TYPE_SEQUENCE,
                items.iter().map(|item| self.send(item)).collect::<Result<_>>()?,
            ),
            Value::Map(map) => (
                ONNXType::ONNX_TYPE_MAP,
                vec![self.send_tensor(&map.0)?, self.send_tensor(&map.1)?],
            ),
            Value::None => {
                return Err(Error::invalid(
                    "ONNX Runtime takes no sequence with a value that is not there",
                ));
            }
        };
        let pointers: Vec<_> = parts.iter().map(|part| part.0.cast_const()).collect();
        Ok(Owned(
            get!(self, CreateValue(pointers.as_ptr(), pointers.len(), kind), null_mut())?,
            self.api.ReleaseValue,
        ))
    }

    fn send_tensor(self, tensor: &Tensor) -> Result<Owned<OrtValue>> {
        let shape: Vec<i64> = tensor.shape().iter().map(|&size| size as i64).collect();
        let (element, bytes) = (element_type(tensor.data_type())?, tensor.bytes());
        let value = get!(
            self,
            CreateTensorAsOrtValue(self.allocator, shape.as_ptr(), shape.len(), element),
            null_mut()
        )?;
        let value = Owned(value, self.api.ReleaseValue);
        if tensor.data_type() == DataType::STRING {
            let strings: Vec<_> = tensor.strings().map(c_string).collect::<Result<_>>()?;
            let pointers: Vec<_> = strings.iter().map(|string| string.as_ptr()).collect();
            call!(self, FillStringTensor(value.0, pointers.as_ptr(), pointers.len()))?;
        } else if !bytes.is_empty() {
            let data = get!(self, GetTensorMutableData(value.0), null_mut())?;
            // SAFETY: the new tensor has the same type and shape, and so as many bytes.
            unsafe { data.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        Ok(value)
    }

    pub(super) fn receive(self, value: &Owned<OrtValue>) -> Result<Value> {
        if value.0.is_null() || get!(self, HasValue(value.0), 0)? == 0 {
            return Ok(Value::None);
        }
        let part = |index: usize| {
            get!(self, GetValue(value.0, index as i32, self.allocator), null_mut())
                .map(|part| Owned(part, self.api.ReleaseValue))
        };
        Ok(match get!(self, GetValueType(value.0), ONNXType::ONNX_TYPE_UNKNOWN)? {
            ONNXType::ONNX_TYPE_TENSOR => Value::Tensor(self.receive_tensor(value)?),
            ONNXType::ONNX_TYPE_MAP => Value::Map(Box::new((
                self.receive_tensor(&part(0)?)?,
                self.receive_tensor(&part(1)?)?,
            ))),
            ONNXType::ONNX_TYPE_SEQUENCE => {
                let count = get!(self, GetValueCount(value.0), 0)?;
                Value::Sequence(
                    (0..count).map(|index| self.receive(&part(index)?)).collect::<Result<_>>()?,
                )
            }
            _ => {
                return Err(Error::invalid(
                    "an output is sparse or opaque, which Sinnet cannot read",
                ));
            }
        })
    }

    fn receive_tensor(self, value: &Owned<OrtValue>) -> Result<Tensor> {
        let info = Owned(
            get!(self, GetTensorTypeAndShape(value.0), null_mut())?,
            self.api.ReleaseTensorTypeAndShapeInfo,
        );
        // A newer library may answer with a number that the enum lacks.
        let mut number = 0i32;
        call!(self, GetTensorElementType(info.0, (&raw mut number).cast()))?;
        let data_type =
            RENUMBERED.iter().find(|pair| pair.1 == number).map_or(DataType(number), |pair| pair.0);
        let mut shape = vec![0; get!(self, GetDimensionsCount(info.0), 0)?];
        call!(self, GetDimensions(info.0, shape.as_mut_ptr(), shape.len()))?;
        let shape: Vec<usize> = shape.into_iter().map(|size| size as usize).collect();
        let count = shape.iter().product();
        if data_type == DataType::STRING {
            let string = |index| {
                let mut bytes =
                    vec![0u8; get!(self, GetStringTensorElementLength(value.0, index), 0)?];
                call!(
                    self,
                    GetStringTensorElement(value.0, bytes.len(), index, bytes.as_mut_ptr().cast())
                )
                .map(|()| bytes)
            };
            return Tensor::from_strings(
                shape,
                (0..count).map(string).collect::<Result<Vec<_>>>()?,
            );
        }
        let length = data_type.byte_count(count).filter(|_| number <= 26);
        let bytes = match length
            .ok_or_else(|| Error::invalid(format!("Sinnet cannot read an output of {data_type}")))?
        {
            0 => Vec::new(),
            length => {
                let data = get!(self, GetTensorMutableData(value.0), null_mut())?;
                // SAFETY: outputs are on the CPU, and a tensor of this type and shape has this many bytes.
                unsafe { std::slice::from_raw_parts(data.cast::<u8>(), length) }.to_vec()
            }
        };
        Tensor::from_bytes(data_type, shape, bytes)
    }
}
