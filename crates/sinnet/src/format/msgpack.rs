//! MessagePack as Thinc writes it, with numpy's arrays as maps.

use rmp::Marker;
use rmp::encode::{self, ByteBuf};

use crate::{Attr, DType, Error, Result, Tensor};

/// The deepest nesting of lists and maps. A model file needs five levels.
const MAX_DEPTH: usize = 64;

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

/// Writes one document.
pub fn encode(value: &Attr) -> Result<Vec<u8>> {
    let mut output = ByteBuf::new();
    write(&mut output, value, 0)?;
    Ok(output.into_vec())
}

/// Reads one document that fills `bytes`. Memory grows only with the bytes that were read.
pub fn decode(bytes: &[u8]) -> Result<Attr> {
    let mut reader = Reader { bytes, position: 0 };
    let value = reader
        .value(0)
        .map_err(|error| Error::invalid(format!("{error} (at byte {})", reader.position)))?;
    match bytes.len() - reader.position {
        0 => Ok(value),
        extra => {
            Err(Error::invalid(format!("{extra} stray bytes follow byte {}", reader.position)))
        }
    }
}

fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        return Err(Error::invalid(format!("values nest deeper than the limit of {MAX_DEPTH}")));
    }
    Ok(())
}

fn write(output: &mut ByteBuf, value: &Attr, depth: usize) -> Result<()> {
    check_depth(depth)?;
    let length = |len: usize| {
        u32::try_from(len).map_err(|_| Error::invalid("a value passes the format's limit of 4 GiB"))
    };
    // Writing to memory cannot fail, which the irrefutable patterns below prove.
    match value {
        Attr::Nil => {
            let Ok(()) = encode::write_nil(output);
        }
        Attr::Bool(flag) => {
            let Ok(()) = encode::write_bool(output, *flag);
        }
        Attr::Int(number) => {
            let Ok(_) = match (i64::try_from(*number), u64::try_from(*number)) {
                (Ok(signed), _) => encode::write_sint(output, signed),
                (_, Ok(unsigned)) => encode::write_uint(output, unsigned),
                _ => return Err(Error::invalid(format!("{number} does not fit in 64 bits"))),
            };
        }
        Attr::Float(number) => {
            let Ok(()) = encode::write_f64(output, *number);
        }
        Attr::String(text) => {
            let Ok(_) = encode::write_str_len(output, length(text.len())?);
            output.as_mut_vec().extend_from_slice(text.as_bytes());
        }
        Attr::Bytes(bytes) => {
            let Ok(_) = encode::write_bin_len(output, length(bytes.len())?);
            output.as_mut_vec().extend_from_slice(bytes);
        }
        Attr::List(items) => {
            let Ok(_) = encode::write_array_len(output, length(items.len())?);
            items.iter().try_for_each(|item| write(output, item, depth + 1))?;
        }
        Attr::Map(entries) => {
            let Ok(_) = encode::write_map_len(output, length(entries.len())?);
            let mut items = entries.iter().flat_map(|(key, value)| [key, value]);
            items.try_for_each(|item| write(output, item, depth + 1))?;
        }
        Attr::Tensor(tensor) => write(output, &array_to_map(tensor)?, depth)?,
        Attr::Custom(_) => {
            return Err(Error::invalid("a custom attr cannot be saved inside a list or map"));
        }
    }
    Ok(())
}

fn array_to_map(tensor: &Tensor) -> Result<Attr> {
    let code = TYPE_CODES.iter().find(|(dtype, _)| *dtype == tensor.dtype());
    let (_, code) =
        code.ok_or_else(|| Error::invalid(format!("{} cannot be saved", tensor.dtype())))?;
    let fields: [(&str, Attr); 5] = [
        ("nd", true.into()),
        ("type", (*code).into()),
        ("kind", Attr::Bytes(Vec::new())),
        ("shape", Attr::List(tensor.shape().iter().map(|&size| size.into()).collect())),
        ("data", tensor.to_le_bytes()?.into()),
    ];
    Ok(Attr::Map(fields.into_iter().map(|(key, value)| (Attr::Bytes(key.into()), value)).collect()))
}

/// The tensor that a map stands for. Numpy's scalars, and arrays of types that Sinnet lacks, stay
/// maps, and so are written back as they came.
fn map_to_array(entries: &[(Attr, Attr)]) -> Result<Option<Tensor>> {
    let field = |name: &str| {
        let is_named = |key: &Attr| matches!(key, Attr::Bytes(key) if key == name.as_bytes());
        entries.iter().find_map(|(key, value)| is_named(key).then_some(value))
    };
    let (
        Some(Attr::Bool(true)),
        Some(Attr::String(code)),
        Some(Attr::List(shape)),
        Some(Attr::Bytes(data)),
    ) = (field("nd"), field("type"), field("shape"), field("data"))
    else {
        return Ok(None);
    };
    let Some((dtype, _)) = TYPE_CODES.iter().find(|(_, known)| known == code) else {
        return Ok(None);
    };
    let shape: Vec<usize> =
        shape.iter().map(|size| size.clone().try_into()).collect::<Result<_>>()?;
    let tensor = Tensor::from_le_bytes(&shape[..], *dtype, data);
    tensor
        .map(Some)
        .map_err(|error| Error::invalid(format!("an array of shape {shape:?} is corrupt: {error}")))
}

struct Reader<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Reader<'a> {
    fn check_room(&self, needed: usize) -> Result<()> {
        match self.bytes.len() - self.position {
            left if left < needed => Err(Error::invalid(format!(
                "the data is cut off or corrupt: a value needs {needed} more bytes, but {left} are left"
            ))),
            _ => Ok(()),
        }
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.check_room(count)?;
        self.position += count;
        Ok(&self.bytes[self.position - count..self.position])
    }

    fn unsigned(&mut self, size: usize) -> Result<u64> {
        Ok(self.take(size)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn signed(&mut self, size: usize) -> Result<i64> {
        let unused = 64 - 8 * size;
        Ok((self.unsigned(size)? << unused) as i64 >> unused)
    }

    fn value(&mut self, depth: usize) -> Result<Attr> {
        use Marker::*;
        check_depth(depth)?;
        let marker = Marker::from_u8(self.take(1)?[0]);
        // What follows the marker: a number itself, or the length of anything else.
        let number = match marker {
            FixPos(number) | FixStr(number) | FixArray(number) | FixMap(number) => number.into(),
            U8 | Str8 | Bin8 => self.unsigned(1)?,
            U16 | Str16 | Bin16 | Array16 | Map16 => self.unsigned(2)?,
            U32 | F32 | Str32 | Bin32 | Array32 | Map32 => self.unsigned(4)?,
            U64 | F64 => self.unsigned(8)?,
            _ => 0,
        };
        let length = number as usize;
        Ok(match marker {
            Null => Attr::Nil,
            True | False => (marker == True).into(),
            FixPos(_) | U8 | U16 | U32 | U64 => number.into(),
            FixNeg(number) => i64::from(number).into(),
            I8 => self.signed(1)?.into(),
            I16 => self.signed(2)?.into(),
            I32 => self.signed(4)?.into(),
            I64 => self.signed(8)?.into(),
            F32 => f64::from(f32::from_bits(number as u32)).into(),
            F64 => f64::from_bits(number).into(),
            FixStr(_) | Str8 | Str16 | Str32 => str::from_utf8(self.take(length)?)
                .map_err(|_| Error::invalid("text is not UTF-8"))?
                .into(),
            Bin8 | Bin16 | Bin32 => self.take(length)?.to_vec().into(),
            FixArray(_) | Array16 | Array32 => {
                self.check_room(length)?;
                Attr::List((0..length).map(|_| self.value(depth + 1)).collect::<Result<_>>()?)
            }
            FixMap(_) | Map16 | Map32 => {
                self.check_room(length.saturating_mul(2))?;
                let entry = |_| Ok((self.value(depth + 1)?, self.value(depth + 1)?));
                let entries: Vec<_> = (0..length).map(entry).collect::<Result<_>>()?;
                map_to_array(&entries)?.map_or(Attr::Map(entries), Attr::Tensor)
            }
            _ => {
                return Err(Error::invalid(format!(
                    "byte {:#04x} starts no value that Thinc writes",
                    marker.to_u8()
                )));
            }
        })
    }
}
