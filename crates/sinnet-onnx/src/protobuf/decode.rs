//! Splitting a message into fields, and reading their values.

use bytes::Bytes;
use sinnet_base::{Error, Result};

use super::{CONTINUATION_BIT, WIRE_TYPE_BITS, WireType};

/// Enough for 64 bits, at seven a byte.
const MAX_VARINT_BYTES: usize = 10;

fn malformed(cause: &str) -> Error {
    Error::invalid(format!("not an ONNX model, or a damaged one: {cause}"))
}

/// Reads a varint from the start of `bytes`, and moves `bytes` past it.
fn read_varint(bytes: &mut &[u8]) -> Result<u64> {
    let mut value = 0;
    for (index, byte) in bytes.iter().take(MAX_VARINT_BYTES).enumerate() {
        value |= u64::from(byte & !CONTINUATION_BIT) << (7 * index);
        if byte & CONTINUATION_BIT == 0 {
            *bytes = &bytes[index + 1..];
            return Ok(value);
        }
    }
    Err(malformed("a number is cut off"))
}

/// The field number and the wire type in a key, if both are valid.
fn split_key(key: u64) -> Option<(u32, WireType)> {
    let wire_type = match key % (1 << WIRE_TYPE_BITS) {
        0 => WireType::Varint,
        1 => WireType::Fixed64,
        2 => WireType::Delimited,
        5 => WireType::Fixed32,
        _ => return None,
    };
    match u32::try_from(key >> WIRE_TYPE_BITS) {
        Ok(number) if number > 0 => Some((number, wire_type)),
        _ => None,
    }
}

/// The fields of `message`. It ends after the first error.
pub(crate) fn fields(mut message: Bytes) -> impl Iterator<Item = Result<Field>> {
    std::iter::from_fn(move || {
        if message.is_empty() {
            return None;
        }
        let field = Field::split_from(&mut message);
        if field.is_err() {
            message.clear();
        }
        Some(field)
    })
}

/// One field of a message.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub(crate) number: u32,
    pub(super) wire_type: WireType,
    /// What follows the key and any length.
    pub(super) payload: Bytes,
}

impl Field {
    /// A field that holds a string or a message.
    pub(crate) fn delimited(number: u32, payload: Bytes) -> Self {
        Self { number, wire_type: WireType::Delimited, payload }
    }

    /// Removes the first field from `message`.
    fn split_from(message: &mut Bytes) -> Result<Self> {
        let mut rest = &message[..];
        let Some((number, wire_type)) = split_key(read_varint(&mut rest)?) else {
            return Err(malformed("it is not in protobuf's format"));
        };
        let length = match wire_type {
            WireType::Varint => {
                let mut after_payload = rest;
                read_varint(&mut after_payload)?;
                (rest.len() - after_payload.len()) as u64
            }
            WireType::Fixed64 => 8,
            WireType::Delimited => read_varint(&mut rest)?,
            WireType::Fixed32 => 4,
        };
        let left = rest.len();
        if length > left as u64 {
            return Err(malformed(&format!("it is cut off {left} bytes into a field of {length}")));
        }
        let payload_start = message.len() - left;
        let payload = message.split_to(payload_start + length as usize).slice(payload_start..);
        Ok(Self { number, wire_type, payload })
    }

    /// The payload, which must have this wire type.
    fn payload_as(&self, wire_type: WireType) -> Result<&Bytes> {
        if self.wire_type != wire_type {
            return Err(malformed(&format!("field {} has the wrong type", self.number)));
        }
        Ok(&self.payload)
    }

    pub(crate) fn int(&self) -> Result<i64> {
        let mut payload = &self.payload_as(WireType::Varint)?[..];
        Ok(read_varint(&mut payload)? as i64)
    }

    /// The bytes of a string or of a message.
    pub(crate) fn bytes(&self) -> Result<Bytes> {
        self.payload_as(WireType::Delimited).cloned()
    }

    pub(crate) fn text(&self) -> Result<String> {
        let bytes = self.payload_as(WireType::Delimited)?.to_vec();
        String::from_utf8(bytes).map_err(|_| malformed("a name is not UTF-8"))
    }

    /// Appends one item of a list of integers to `values`, or several that are packed.
    pub(crate) fn append_ints(&self, values: &mut Vec<i64>) -> Result<()> {
        if self.wire_type == WireType::Varint {
            values.push(self.int()?);
            return Ok(());
        }
        let mut packed = &self.payload_as(WireType::Delimited)?[..];
        while !packed.is_empty() {
            values.push(read_varint(&mut packed)? as i64);
        }
        Ok(())
    }

    /// The bytes of one item of a list of floats, or of several that are packed.
    pub(crate) fn float_bytes(&self, bytes_per_float: usize) -> Result<Bytes> {
        if self.wire_type == WireType::Varint || !self.payload.len().is_multiple_of(bytes_per_float)
        {
            return Err(malformed("a list of floats is cut off"));
        }
        Ok(self.payload.clone())
    }
}

/// The fields of a message that its struct does not hold, in the order of their numbers.
///
/// Reading starts with all of a message's fields here, and takes out those that it understands.
/// An empty string or a zero that the file spells out stays, so that it is written back.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Unread {
    pub(super) fields: Vec<Field>,
}

impl Unread {
    pub(crate) fn new(mut fields: Vec<Field>) -> Self {
        fields.sort_by_key(|field| field.number);
        Self { fields }
    }

    /// The fields that have this number.
    pub(crate) fn all(&self, number: u32) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(move |field| field.number == number)
    }

    pub(crate) fn has(&self, number: u32) -> bool {
        self.all(number).next().is_some()
    }

    /// Adds a field after any others of its number.
    pub(crate) fn add(&mut self, field: Field) {
        let position = self.fields.partition_point(|other| other.number <= field.number);
        self.fields.insert(position, field);
    }

    pub(crate) fn retain(&mut self, keep: impl FnMut(&Field) -> bool) {
        self.fields.retain(keep);
    }

    /// A copy without the fields that have these numbers.
    pub(crate) fn without(&self, numbers: &[u32]) -> Self {
        let kept = self.fields.iter().filter(|field| !numbers.contains(&field.number));
        Self { fields: kept.cloned().collect() }
    }

    /// The value of a field that holds one integer. As in all of protobuf, a missing field is 0, and
    /// of several the last counts.
    pub(crate) fn int(&self, number: u32) -> Result<i64> {
        self.all(number).last().map_or(Ok(0), Field::int)
    }

    /// Takes the value of a field that holds one integer.
    pub(crate) fn take_int(&mut self, number: u32) -> Result<i64> {
        let value = self.int(number)?;
        if value != 0 {
            self.retain(|field| field.number != number);
        }
        Ok(value)
    }

    /// Takes the value of a field that holds one string.
    pub(crate) fn take_text(&mut self, number: u32) -> Result<String> {
        let text = self.all(number).last().map_or(Ok(String::new()), Field::text)?;
        if !text.is_empty() {
            self.retain(|field| field.number != number);
        }
        Ok(text)
    }

    /// Takes every field of this number, and converts each with `read`.
    pub(crate) fn take_all<T>(
        &mut self,
        number: u32,
        mut read: impl FnMut(&Field) -> Result<T>,
    ) -> Result<Vec<T>> {
        let start = self.fields.partition_point(|field| field.number < number);
        let end = self.fields.partition_point(|field| field.number <= number);
        self.fields.drain(start..end).map(|field| read(&field)).collect()
    }

    /// Takes a list of integers, packed or not.
    pub(crate) fn take_ints(&mut self, number: u32) -> Result<Vec<i64>> {
        let mut values = Vec::new();
        self.take_all(number, |field| field.append_ints(&mut values))?;
        Ok(values)
    }

    /// Takes a list of `f32`, packed or not.
    pub(crate) fn take_floats(&mut self, number: u32) -> Result<Vec<f32>> {
        let bytes = self.take_all(number, |field| field.float_bytes(size_of::<f32>()))?.concat();
        let (floats, _) = bytes.as_chunks();
        Ok(floats.iter().map(|float| f32::from_le_bytes(*float)).collect())
    }

    /// Takes a list of strings that need not be UTF-8.
    pub(crate) fn take_byte_strings(&mut self, number: u32) -> Result<Vec<Vec<u8>>> {
        self.take_all(number, |field| Ok(field.bytes()?.to_vec()))
    }
}
