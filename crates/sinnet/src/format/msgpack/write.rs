//! Writing a document, with the same bytes as Thinc.

use std::io::{self, Write};

use rmp::encode;
use sinnet_ops::Element;

use super::{check_depth, numpy};
use crate::{Attr, DType, Error, Result, Tensor};

/// How many of a tensor's elements are turned into bytes at a time.
const CHUNK_ELEMENTS: usize = 1 << 14;

/// Writes one document.
pub fn encode(value: &Attr) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    encode_to(&mut bytes, value)?;
    Ok(bytes)
}

/// Writes one value, without a copy of it in memory.
pub(crate) fn encode_to(output: &mut dyn Write, value: &Attr) -> Result<()> {
    write_value(output, value, 0)
}

fn write_value(mut output: &mut dyn Write, value: &Attr, depth: usize) -> Result<()> {
    check_depth(depth)?;
    match value {
        Attr::Nil => encode::write_nil(&mut output)?,
        Attr::Bool(flag) => encode::write_bool(&mut output, *flag)?,
        Attr::Int(number) => write_integer(output, *number)?,
        Attr::Float(number) => encode::write_f64(&mut output, *number).map_err(io::Error::from)?,
        Attr::String(text) => {
            encode::write_str_len(&mut output, checked_len(text.len())?)
                .map_err(io::Error::from)?;
            output.write_all(text.as_bytes())?;
        }
        Attr::Bytes(bytes) => write_bytes(output, bytes)?,
        Attr::List(items) => {
            start_list(output, items.len())?;
            for item in items {
                write_value(output, item, depth + 1)?;
            }
        }
        Attr::Map(entries) => {
            start_map(output, entries.len())?;
            for (key, value) in entries {
                write_value(output, key, depth + 1)?;
                write_value(output, value, depth + 1)?;
            }
        }
        Attr::Tensor(tensor) => write_array(output, tensor, depth)?,
        Attr::Custom(_) => {
            return Err(Error::invalid("a custom attr cannot be saved inside a list or map"));
        }
    }
    Ok(())
}

fn write_integer(mut output: &mut dyn Write, number: i128) -> Result<()> {
    let written = if let Ok(signed) = i64::try_from(number) {
        encode::write_sint(&mut output, signed)
    } else if let Ok(unsigned) = u64::try_from(number) {
        encode::write_uint(&mut output, unsigned)
    } else {
        return Err(Error::invalid(format!("{number} does not fit in 64 bits")));
    };
    written.map_err(io::Error::from)?;
    Ok(())
}

fn checked_len(len: usize) -> Result<u32> {
    u32::try_from(len).map_err(|_| Error::invalid("a value passes the format's limit of 4 GiB"))
}

/// Begins a list, whose `len` items must follow.
pub(crate) fn start_list(mut output: &mut dyn Write, len: usize) -> Result<()> {
    encode::write_array_len(&mut output, checked_len(len)?).map_err(io::Error::from)?;
    Ok(())
}

/// Begins a map, whose `len` keys must follow, each with its value.
pub(crate) fn start_map(mut output: &mut dyn Write, len: usize) -> Result<()> {
    encode::write_map_len(&mut output, checked_len(len)?).map_err(io::Error::from)?;
    Ok(())
}

fn start_bytes(mut output: &mut dyn Write, len: usize) -> Result<()> {
    encode::write_bin_len(&mut output, checked_len(len)?).map_err(io::Error::from)?;
    Ok(())
}

pub(crate) fn write_bytes(output: &mut dyn Write, bytes: &[u8]) -> Result<()> {
    start_bytes(output, bytes.len())?;
    Ok(output.write_all(bytes)?)
}

/// Writes a tensor as the map that stands for a numpy array.
fn write_array(output: &mut dyn Write, tensor: &Tensor, depth: usize) -> Result<()> {
    let header = numpy::array_header(tensor)?;
    start_map(output, header.len() + 1)?;
    for (key, value) in &header {
        write_bytes(output, key.as_bytes())?;
        write_value(output, value, depth + 1)?;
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
    for values in on_host.as_slice::<T>()?.chunks(CHUNK_ELEMENTS) {
        let chunk = Tensor::new([values.len()], values.to_vec())?;
        output.write_all(&chunk.to_le_bytes()?)?;
    }
    Ok(())
}
