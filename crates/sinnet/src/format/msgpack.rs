//! MessagePack as Thinc writes it, with numpy's arrays as maps.

use std::io::{self, Read, Write};

use rmp::{Marker, encode};
use sinnet_ops::Element;

use crate::{Attr, DType, Error, Result, Tensor};

/// The deepest nesting of lists and maps. A model file needs five levels.
const MAX_DEPTH: usize = 64;

/// How many of a tensor's values are turned into bytes at a time.
const CHUNK_VALUES: usize = 1 << 14;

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
    let mut bytes = Vec::new();
    encode_to(&mut bytes, value)?;
    Ok(bytes)
}

/// Writes one value, without a copy of it in memory.
pub(crate) fn encode_to(output: &mut dyn Write, value: &Attr) -> Result<()> {
    write(output, value, 0)
}

/// Reads one document that fills `bytes`. Memory grows only with the bytes that were read.
pub fn decode(mut bytes: &[u8]) -> Result<Attr> {
    let len = bytes.len();
    decode_from(&mut bytes, len)
}

/// Reads one document that fills the next `len` bytes of `input`, which must have so many.
pub(crate) fn decode_from(input: &mut dyn Read, len: usize) -> Result<Attr> {
    let mut reader = Reader { input, len, position: 0 };
    let value = reader
        .value(0)
        .map_err(|error| Error::invalid(format!("{error} (at byte {})", reader.position)))?;
    match len - reader.position {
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

fn write(mut output: &mut dyn Write, value: &Attr, depth: usize) -> Result<()> {
    check_depth(depth)?;
    match value {
        Attr::Nil => encode::write_nil(&mut output)?,
        Attr::Bool(flag) => encode::write_bool(&mut output, *flag)?,
        Attr::Int(number) => {
            let written = match (i64::try_from(*number), u64::try_from(*number)) {
                (Ok(signed), _) => encode::write_sint(&mut output, signed),
                (_, Ok(unsigned)) => encode::write_uint(&mut output, unsigned),
                _ => return Err(Error::invalid(format!("{number} does not fit in 64 bits"))),
            };
            written.map_err(io::Error::from)?;
        }
        Attr::Float(number) => encode::write_f64(&mut output, *number).map_err(io::Error::from)?,
        Attr::String(text) => {
            encode::write_str_len(&mut output, length(text.len())?).map_err(io::Error::from)?;
            output.write_all(text.as_bytes())?;
        }
        Attr::Bytes(bytes) => write_bytes(output, bytes)?,
        Attr::List(items) => {
            start_list(output, items.len())?;
            for item in items {
                write(output, item, depth + 1)?;
            }
        }
        Attr::Map(entries) => {
            start_map(output, entries.len())?;
            for (key, value) in entries {
                write(output, key, depth + 1)?;
                write(output, value, depth + 1)?;
            }
        }
        Attr::Tensor(tensor) => write_array(output, tensor, depth)?,
        Attr::Custom(_) => {
            return Err(Error::invalid("a custom attr cannot be saved inside a list or map"));
        }
    }
    Ok(())
}

fn length(len: usize) -> Result<u32> {
    u32::try_from(len).map_err(|_| Error::invalid("a value passes the format's limit of 4 GiB"))
}

/// Begins a list, whose `len` items must follow.
pub(super) fn start_list(mut output: &mut dyn Write, len: usize) -> Result<()> {
    encode::write_array_len(&mut output, length(len)?).map_err(io::Error::from)?;
    Ok(())
}

/// Begins a map, whose `len` keys must follow, each with its value.
pub(super) fn start_map(mut output: &mut dyn Write, len: usize) -> Result<()> {
    encode::write_map_len(&mut output, length(len)?).map_err(io::Error::from)?;
    Ok(())
}

fn start_bytes(mut output: &mut dyn Write, len: usize) -> Result<()> {
    encode::write_bin_len(&mut output, length(len)?).map_err(io::Error::from)?;
    Ok(())
}

pub(super) fn write_bytes(output: &mut dyn Write, bytes: &[u8]) -> Result<()> {
    start_bytes(output, bytes.len())?;
    Ok(output.write_all(bytes)?)
}

/// Writes a tensor as the map that stands for a numpy array.
fn write_array(output: &mut dyn Write, tensor: &Tensor, depth: usize) -> Result<()> {
    let code = TYPE_CODES.iter().find(|(dtype, _)| *dtype == tensor.dtype());
    let (_, code) =
        code.ok_or_else(|| Error::invalid(format!("{} cannot be saved", tensor.dtype())))?;
    let description: [(&str, Attr); 4] = [
        ("nd", true.into()),
        ("type", (*code).into()),
        ("kind", Attr::Bytes(Vec::new())),
        ("shape", Attr::List(tensor.shape().iter().map(|&size| size.into()).collect())),
    ];
    start_map(output, description.len() + 1)?;
    for (key, value) in &description {
        write_bytes(output, key.as_bytes())?;
        write(output, value, depth + 1)?;
    }
    write_bytes(output, b"data")?;
    start_bytes(output, tensor.len() * tensor.dtype().size())?;
    // Weights are floats, and only they are large enough for a copy to matter.
    match tensor.dtype() {
        DType::F32 => write_in_chunks::<f32>(output, tensor),
        DType::F64 => write_in_chunks::<f64>(output, tensor),
        _ => Ok(output.write_all(&tensor.to_le_bytes()?)?),
    }
}

fn write_in_chunks<T: Element>(output: &mut dyn Write, tensor: &Tensor) -> Result<()> {
    let on_host = tensor.to_host()?;
    for values in on_host.as_slice::<T>()?.chunks(CHUNK_VALUES) {
        let chunk = Tensor::new([values.len()], values.to_vec())?;
        output.write_all(&chunk.to_le_bytes()?)?;
    }
    Ok(())
}

/// An entry of a map that stands for a numpy value.
fn numpy_field<'a>(entries: &'a [(Attr, Attr)], name: &str) -> Option<&'a Attr> {
    let is_named = |key: &Attr| matches!(key, Attr::Bytes(key) if key == name.as_bytes());
    entries.iter().find_map(|(key, value)| is_named(key).then_some(value))
}

/// Turns a numpy scalar, such as `numpy.int64(2)`, into a plain number or flag. Anything else stays.
pub(crate) fn plain_scalar(value: Attr) -> Attr {
    match &value {
        Attr::Map(entries) => map_to_scalar(entries).unwrap_or(value),
        _ => value,
    }
}

fn map_to_scalar(entries: &[(Attr, Attr)]) -> Option<Attr> {
    let field = |name| numpy_field(entries, name);
    let (Some(Attr::Bool(false)), Some(Attr::String(code)), Some(Attr::Bytes(data))) =
        (field("nd"), field("type"), field("data"))
    else {
        return None;
    };
    let data = &data[..];
    Some(match code.as_str() {
        "|b1" => Attr::Bool(u8::from_le_bytes(data.try_into().ok()?) != 0),
        "|i1" => Attr::Int(i8::from_le_bytes(data.try_into().ok()?).into()),
        "<i2" => Attr::Int(i16::from_le_bytes(data.try_into().ok()?).into()),
        "<i4" => Attr::Int(i32::from_le_bytes(data.try_into().ok()?).into()),
        "<i8" => Attr::Int(i64::from_le_bytes(data.try_into().ok()?).into()),
        "|u1" => Attr::Int(u8::from_le_bytes(data.try_into().ok()?).into()),
        "<u2" => Attr::Int(u16::from_le_bytes(data.try_into().ok()?).into()),
        "<u4" => Attr::Int(u32::from_le_bytes(data.try_into().ok()?).into()),
        "<u8" => Attr::Int(u64::from_le_bytes(data.try_into().ok()?).into()),
        "<f4" => Attr::Float(f32::from_le_bytes(data.try_into().ok()?).into()),
        "<f8" => Attr::Float(f64::from_le_bytes(data.try_into().ok()?)),
        _ => return None,
    })
}

/// The tensor that a map stands for. Numpy's scalars, and arrays of types that Sinnet lacks, stay
/// maps, and so are written back as they came.
fn map_to_array(entries: &[(Attr, Attr)]) -> Result<Option<Tensor>> {
    let field = |name| numpy_field(entries, name);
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
    input: &'a mut dyn Read,
    len: usize,
    position: usize,
}

impl Reader<'_> {
    fn check_room(&self, needed: usize) -> Result<()> {
        match self.len - self.position {
            left if left < needed => Err(Error::invalid(format!(
                "the data is cut off or corrupt: a value needs {needed} more bytes, but {left} are left"
            ))),
            _ => Ok(()),
        }
    }

    fn fill(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.check_room(buffer.len())?;
        self.input.read_exact(buffer)?;
        self.position += buffer.len();
        Ok(())
    }

    fn take(&mut self, count: usize) -> Result<Vec<u8>> {
        self.check_room(count)?;
        let mut bytes = vec![0; count];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    /// A big-endian number of up to 8 bytes.
    fn unsigned(&mut self, size: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        self.fill(&mut bytes[8 - size..])?;
        Ok(u64::from_be_bytes(bytes))
    }

    fn signed(&mut self, size: usize) -> Result<i64> {
        let unused = 64 - 8 * size;
        Ok((self.unsigned(size)? << unused) as i64 >> unused)
    }

    fn value(&mut self, depth: usize) -> Result<Attr> {
        use Marker::*;
        check_depth(depth)?;
        let marker = Marker::from_u8(self.unsigned(1)? as u8);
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
            FixStr(_) | Str8 | Str16 | Str32 => String::from_utf8(self.take(length)?)
                .map_err(|_| Error::invalid("text is not UTF-8"))?
                .into(),
            Bin8 | Bin16 | Bin32 => self.take(length)?.into(),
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
