//! Copying values into ONNX Runtime and out of it.

use ort_sys::{ONNXTensorElementDataType, ONNXType, OrtValue};
use sinnet_base::{Error, Result};

use super::library::{Library, Owned, c_string, call, get};
use crate::evaluate::Value;
use crate::graph::{DataType, Tensor};

/// ONNX Runtime numbers types as ONNX does, except for these three.
const RENUMBERED: [(DataType, i32); 3] =
    [(DataType::U2, 24), (DataType::I2, 25), (DataType::F8_E8M0, 26)];
/// The highest number that ONNX Runtime is known to have for a type.
const MAX_TYPE_NUMBER: i32 = 26;

fn to_runtime_type(data_type: DataType) -> Result<ONNXTensorElementDataType> {
    let renumbered = RENUMBERED.into_iter().find(|&(known, _)| known == data_type);
    let number = renumbered.map_or(data_type.0, |(_, number)| number);
    if !(1..=MAX_TYPE_NUMBER).contains(&number) {
        return Err(Error::invalid(format!("ONNX Runtime takes no input of {data_type}")));
    }
    // SAFETY: the enum is `repr(i32)`, and has a variant for each of these numbers.
    Ok(unsafe { std::mem::transmute::<i32, ONNXTensorElementDataType>(number) })
}

fn from_runtime_type(number: i32) -> Result<DataType> {
    let renumbered = RENUMBERED.into_iter().find(|&(_, known)| known == number);
    let data_type = renumbered.map_or(DataType(number), |(data_type, _)| data_type);
    if number > MAX_TYPE_NUMBER {
        return Err(unreadable(data_type));
    }
    Ok(data_type)
}

fn unreadable(data_type: DataType) -> Error {
    Error::invalid(format!("Sinnet cannot read an output of {data_type}"))
}

impl Library {
    pub(super) fn own_value(self, value: *mut OrtValue) -> Owned<OrtValue> {
        Owned::new(value, self.api.ReleaseValue)
    }

    /// Copies `value` into the library.
    pub(super) fn create_value(self, value: &Value) -> Result<Owned<OrtValue>> {
        match value {
            Value::Tensor(tensor) => self.create_tensor(tensor),
            Value::Sequence(items) => {
                let items: Vec<_> =
                    items.iter().map(|item| self.create_value(item)).collect::<Result<_>>()?;
                self.create_container(ONNXType::ONNX_TYPE_SEQUENCE, &items)
            }
            Value::Map(map) => {
                let (keys, values) = &**map;
                let parts = [self.create_tensor(keys)?, self.create_tensor(values)?];
                self.create_container(ONNXType::ONNX_TYPE_MAP, &parts)
            }
            Value::None => {
                Err(Error::invalid("ONNX Runtime takes no sequence with a value that is not there"))
            }
        }
    }

    /// A sequence of `parts`, or a map whose keys and values they are.
    fn create_container(
        self,
        kind: ONNXType,
        parts: &[Owned<OrtValue>],
    ) -> Result<Owned<OrtValue>> {
        let pointers: Vec<_> = parts.iter().map(|part| part.pointer.cast_const()).collect();
        let container = get!(self, CreateValue(pointers.as_ptr(), pointers.len(), kind))?;
        Ok(self.own_value(container))
    }

    fn create_tensor(self, tensor: &Tensor) -> Result<Owned<OrtValue>> {
        let shape: Vec<i64> = tensor.shape().iter().map(|&size| size as i64).collect();
        let element_type = to_runtime_type(tensor.data_type())?;
        let value = get!(
            self,
            CreateTensorAsOrtValue(self.allocator, shape.as_ptr(), shape.len(), element_type)
        )?;
        let value = self.own_value(value);

        let bytes = tensor.bytes();
        if tensor.data_type() == DataType::STRING {
            let strings: Vec<_> = tensor.strings().map(c_string).collect::<Result<_>>()?;
            let pointers: Vec<_> = strings.iter().map(|string| string.as_ptr()).collect();
            call!(self, FillStringTensor(value.pointer, pointers.as_ptr(), pointers.len()))?;
        } else if !bytes.is_empty() {
            let data = get!(self, GetTensorMutableData(value.pointer))?;
            // SAFETY: the new tensor has the same type and shape, and so as many bytes.
            unsafe { data.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        Ok(value)
    }

    /// Copies `value` out of the library.
    pub(super) fn read_value(self, value: &Owned<OrtValue>) -> Result<Value> {
        if value.pointer.is_null() || get!(self, HasValue(value.pointer), 0)? == 0 {
            return Ok(Value::None);
        }
        match get!(self, GetValueType(value.pointer), ONNXType::ONNX_TYPE_UNKNOWN)? {
            ONNXType::ONNX_TYPE_TENSOR => Ok(Value::Tensor(self.read_tensor(value)?)),
            ONNXType::ONNX_TYPE_MAP => {
                let keys = self.read_tensor(&self.part_of(value, 0)?)?;
                let values = self.read_tensor(&self.part_of(value, 1)?)?;
                Ok(Value::Map(Box::new((keys, values))))
            }
            ONNXType::ONNX_TYPE_SEQUENCE => {
                let count = get!(self, GetValueCount(value.pointer), 0)?;
                let mut items = Vec::new();
                for index in 0..count {
                    items.push(self.read_value(&self.part_of(value, index)?)?);
                }
                Ok(Value::Sequence(items))
            }
            _ => Err(Error::invalid("an output is sparse or opaque, which Sinnet cannot read")),
        }
    }

    /// An item of a sequence. For a map, part 0 is its keys and part 1 its values.
    fn part_of(self, container: &Owned<OrtValue>, index: usize) -> Result<Owned<OrtValue>> {
        let part = get!(self, GetValue(container.pointer, index as i32, self.allocator))?;
        Ok(self.own_value(part))
    }

    fn read_tensor(self, value: &Owned<OrtValue>) -> Result<Tensor> {
        let info = get!(self, GetTensorTypeAndShape(value.pointer))?;
        let info = Owned::new(info, self.api.ReleaseTensorTypeAndShapeInfo);

        // This is read as a plain number, since a newer library may answer with one that the enum lacks.
        let mut type_number = 0i32;
        call!(self, GetTensorElementType(info.pointer, (&raw mut type_number).cast()))?;
        let data_type = from_runtime_type(type_number)?;

        let rank = get!(self, GetDimensionsCount(info.pointer), 0)?;
        let mut shape = vec![0; rank];
        call!(self, GetDimensions(info.pointer, shape.as_mut_ptr(), shape.len()))?;
        let shape: Vec<usize> = shape.into_iter().map(|size| size as usize).collect();
        let count = shape.iter().product();

        if data_type == DataType::STRING {
            let strings: Vec<_> =
                (0..count).map(|index| self.read_string(value, index)).collect::<Result<_>>()?;
            return Tensor::from_strings(shape, strings);
        }
        let length = data_type.byte_count(count).ok_or_else(|| unreadable(data_type))?;
        if length == 0 {
            // An empty tensor's data may be a null pointer.
            return Tensor::from_bytes(data_type, shape, Vec::new());
        }
        let data = get!(self, GetTensorMutableData(value.pointer))?;
        // SAFETY: outputs are on the CPU, and a tensor of this type and shape has this many bytes.
        let bytes = unsafe { std::slice::from_raw_parts(data.cast::<u8>(), length) };
        Tensor::from_bytes(data_type, shape, bytes.to_vec())
    }

    fn read_string(self, tensor: &Owned<OrtValue>, index: usize) -> Result<Vec<u8>> {
        let length = get!(self, GetStringTensorElementLength(tensor.pointer, index), 0)?;
        let mut bytes = vec![0u8; length];
        call!(
            self,
            GetStringTensorElement(tensor.pointer, length, index, bytes.as_mut_ptr().cast())
        )?;
        Ok(bytes)
    }
}
