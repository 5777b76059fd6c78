//! The maps that stand for numpy's arrays and scalars. Their keys are bytes, not text:
//!
//! | Key | Value |
//! |---|---|
//! | `nd` | `true` for an array, `false` for a scalar |
//! | `type` | numpy's code for the type, such as `<f4` |
//! | `kind` | For an array, empty bytes |
//! | `shape` | For an array, the size of each axis |
//! | `data` | The elements' bytes |

use crate::{Attr, DType, Error, Result, Tensor};

const TYPE_CODES: [(DType, &str); 8] = [
    (DType::F32, "<f4"),
    (DType::F64, "<f8"),
    (DType::I32, "<i4"),
    (DType::I64, "<i8"),
    (DType::U8, "|u1"),
    (DType::U32, "<u4"),
    (DType::U64, "<u8"),
    (DType::Bool, "|b1"),
];

/// The entries of a tensor's map that come before `data`, in Thinc's order.
pub(super) fn array_header(tensor: &Tensor) -> Result<[(&'static str, Attr); 4]> {
    let Some(&(_, code)) = TYPE_CODES.iter().find(|(dtype, _)| *dtype == tensor.dtype()) else {
        return Err(Error::invalid(format!("{} cannot be saved", tensor.dtype())));
    };
    let shape = tensor.shape().iter().map(|&size| Attr::from(size)).collect();
    Ok([
        ("nd", true.into()),
        ("type", code.into()),
        ("kind", Attr::Bytes(Vec::new())),
        ("shape", Attr::List(shape)),
    ])
}

/// What the maps of arrays and of scalars have in common.
struct NumpyValue<'a> {
    is_array: bool,
    type_code: &'a str,
    data: &'a [u8],
}

impl<'a> NumpyValue<'a> {
    fn from_map(entries: &'a [(Attr, Attr)]) -> Option<Self> {
        let Attr::Bool(is_array) = field(entries, "nd")? else { return None };
        let Attr::String(type_code) = field(entries, "type")? else { return None };
        let Attr::Bytes(data) = field(entries, "data")? else { return None };
        Some(Self { is_array: *is_array, type_code, data })
    }
}

fn field<'a>(entries: &'a [(Attr, Attr)], name: &str) -> Option<&'a Attr> {
    let is_name = |key: &Attr| matches!(key, Attr::Bytes(key) if key == name.as_bytes());
    entries.iter().find(|(key, _)| is_name(key)).map(|(_, value)| value)
}

/// The tensor that a map stands for, if any. Scalars, and arrays of types that Sinnet lacks, stay
/// maps, and so are written back as they came.
pub(super) fn map_to_tensor(entries: &[(Attr, Attr)]) -> Result<Option<Tensor>> {
    let Some(NumpyValue { is_array: true, type_code, data }) = NumpyValue::from_map(entries) else {
        return Ok(None);
    };
    let Some(Attr::List(sizes)) = field(entries, "shape") else { return Ok(None) };
    let Some(&(dtype, _)) = TYPE_CODES.iter().find(|(_, code)| *code == type_code) else {
        return Ok(None);
    };

    let shape = sizes.iter().cloned().map(usize::try_from).collect::<Result<Vec<_>>>()?;
    match Tensor::from_le_bytes(&shape[..], dtype, data) {
        Ok(tensor) => Ok(Some(tensor)),
        Err(error) => {
            Err(Error::invalid(format!("an array of shape {shape:?} is corrupt: {error}")))
        }
    }
}

/// Turns a numpy scalar, such as `numpy.int64(2)`, into a plain number or flag. Any other value is
/// returned unchanged.
pub(crate) fn plain_scalar(value: Attr) -> Attr {
    match &value {
        Attr::Map(entries) => map_to_scalar(entries).unwrap_or(value),
        _ => value,
    }
}

/// Returns `None` unless the map is a scalar of a known type, with the right number of bytes.
fn map_to_scalar(entries: &[(Attr, Attr)]) -> Option<Attr> {
    let NumpyValue { is_array: false, type_code, data } = NumpyValue::from_map(entries)? else {
        return None;
    };
    let scalar = match type_code {
        "|b1" => Attr::Bool(u8::from_le_bytes(exact_bytes(data)?) != 0),
        "|i1" => Attr::Int(i8::from_le_bytes(exact_bytes(data)?).into()),
        "<i2" => Attr::Int(i16::from_le_bytes(exact_bytes(data)?).into()),
        "<i4" => Attr::Int(i32::from_le_bytes(exact_bytes(data)?).into()),
        "<i8" => Attr::Int(i64::from_le_bytes(exact_bytes(data)?).into()),
        "|u1" => Attr::Int(u8::from_le_bytes(exact_bytes(data)?).into()),
        "<u2" => Attr::Int(u16::from_le_bytes(exact_bytes(data)?).into()),
        "<u4" => Attr::Int(u32::from_le_bytes(exact_bytes(data)?).into()),
        "<u8" => Attr::Int(u64::from_le_bytes(exact_bytes(data)?).into()),
        "<f4" => Attr::Float(f32::from_le_bytes(exact_bytes(data)?).into()),
        "<f8" => Attr::Float(f64::from_le_bytes(exact_bytes(data)?)),
        _ => return None,
    };
    Some(scalar)
}

fn exact_bytes<const N: usize>(data: &[u8]) -> Option<[u8; N]> {
    data.try_into().ok()
}
