//! Reading a document. Each size that it declares is checked before memory is allocated for it.

use std::io::{self, Read};

use rmp::Marker;
use rmp::decode::{self, NumValueReadError};

use super::{check_depth, numpy};
use crate::{Attr, Error, Result};

/// Reads one document that fills `bytes`.
pub fn decode(mut bytes: &[u8]) -> Result<Attr> {
    let len = bytes.len();
    decode_from(&mut bytes, len)
}

/// Reads one document that fills the next `len` bytes of `source`, which must have so many.
pub(crate) fn decode_from(source: &mut dyn Read, len: usize) -> Result<Attr> {
    let mut input = Input { source, len, position: 0 };
    let document = read_value(&mut input, 0);
    let position = input.position;
    match document {
        Err(error) => Err(Error::invalid(format!("{error} (at byte {position})"))),
        Ok(_) if position < len => {
            Err(Error::invalid(format!("{} stray bytes follow byte {position}", len - position)))
        }
        Ok(value) => Ok(value),
    }
}

/// A stream that knows how many bytes it has left, and refuses to read past them.
struct Input<'a> {
    source: &'a mut dyn Read,
    len: usize,
    position: usize,
}

impl Input<'_> {
    fn check_room(&self, needed: usize) -> io::Result<()> {
        let left = self.len - self.position;
        if needed > left {
            return Err(io::Error::other(format!(
                "the data is cut off or corrupt: a value needs {needed} more bytes, but {left} are left"
            )));
        }
        Ok(())
    }
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.check_room(buffer.len())?;
        self.source.read_exact(buffer)?;
        self.position += buffer.len();
        Ok(buffer.len())
    }
}

fn read_value(input: &mut Input<'_>, depth: usize) -> Result<Attr> {
    use Marker::*;

    check_depth(depth)?;
    // The first byte tells the value's type. `rmp`'s functions read it again, so it is put back.
    let mut marker = [0];
    input.read_exact(&mut marker)?;
    let mut encoded = marker.as_slice().chain(&mut *input);

    match Marker::from_u8(marker[0]) {
        Null => Ok(Attr::Nil),
        True => Ok(Attr::Bool(true)),
        False => Ok(Attr::Bool(false)),
        FixPos(_) | FixNeg(_) | U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64 => {
            Ok(Attr::Int(decode::read_int(&mut encoded).map_err(cause)?))
        }
        F32 => Ok(Attr::Float(decode::read_f32(&mut encoded).map_err(cause)?.into())),
        F64 => Ok(Attr::Float(decode::read_f64(&mut encoded).map_err(cause)?)),
        FixStr(_) | Str8 | Str16 | Str32 => {
            let len = decode::read_str_len(&mut encoded).map_err(cause)?;
            let text = String::from_utf8(read_bytes(input, len as usize)?);
            text.map(Attr::String).map_err(|_| Error::invalid("text is not UTF-8"))
        }
        Bin8 | Bin16 | Bin32 => {
            let len = decode::read_bin_len(&mut encoded).map_err(cause)?;
            read_bytes(input, len as usize).map(Attr::Bytes)
        }
        FixArray(_) | Array16 | Array32 => {
            let len = decode::read_array_len(&mut encoded).map_err(cause)?;
            read_list(input, len as usize, depth)
        }
        FixMap(_) | Map16 | Map32 => {
            let len = decode::read_map_len(&mut encoded).map_err(cause)?;
            read_map(input, len as usize, depth)
        }
        _ => Err(Error::invalid(format!(
            "byte {:#04x} starts no value that Thinc writes",
            marker[0]
        ))),
    }
}

/// The error of [`Input`] inside one of `rmp`'s, whose own message says less.
fn cause(error: impl Into<NumValueReadError>) -> Error {
    match error.into() {
        NumValueReadError::InvalidMarkerRead(error) | NumValueReadError::InvalidDataRead(error) => {
            error.into()
        }
        other => Error::invalid(other),
    }
}

fn read_bytes(input: &mut Input<'_>, len: usize) -> Result<Vec<u8>> {
    input.check_room(len)?;
    let mut bytes = vec![0; len];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn read_list(input: &mut Input<'_>, len: usize, depth: usize) -> Result<Attr> {
    // Each item takes at least one byte.
    input.check_room(len)?;
    let mut items = Vec::new();
    for _ in 0..len {
        items.push(read_value(input, depth + 1)?);
    }
    Ok(Attr::List(items))
}

fn read_map(input: &mut Input<'_>, len: usize, depth: usize) -> Result<Attr> {
    // Each key and each value takes at least one byte.
    input.check_room(len.saturating_mul(2))?;
    let mut entries = Vec::new();
    for _ in 0..len {
        let key = read_value(input, depth + 1)?;
        let value = read_value(input, depth + 1)?;
        entries.push((key, value));
    }
    // An array's bytes are freed here, so only one array at a time is in memory twice.
    match numpy::map_to_tensor(&entries)? {
        Some(tensor) => Ok(Attr::Tensor(tensor)),
        None => Ok(Attr::Map(entries)),
    }
}

#[test]
fn numbers_of_every_width_are_read() {
    let cases: [(&[u8], Attr); 9] = [
        (b"\x7f", Attr::Int(127)),
        (b"\xff", Attr::Int(-1)),
        (b"\xcd\x01\x00", Attr::Int(256)),
        (b"\xcf\xff\xff\xff\xff\xff\xff\xff\xff", Attr::Int(u64::MAX.into())),
        (b"\xd0\x80", Attr::Int(-128)),
        (b"\xd2\xff\xff\x00\x00", Attr::Int(-65536)),
        (b"\xd3\x80\x00\x00\x00\x00\x00\x00\x00", Attr::Int(i64::MIN.into())),
        (b"\xca\x3f\xc0\x00\x00", Attr::Float(1.5)),
        (b"\xcb\x3f\xf8\x00\x00\x00\x00\x00\x00", Attr::Float(1.5)),
    ];
    for (bytes, expected) in cases {
        assert_eq!(decode(bytes).unwrap(), expected);
        let error = decode(&bytes[..bytes.len() - 1]).unwrap_err();
        assert!(error.to_string().contains("cut off"), "{error}");
    }
}
