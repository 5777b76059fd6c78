//! Protobuf's wire format.
//!
//! Generated code would drop the fields that its schema lacks, and copy every weight. Here a
//! message's unread fields are kept as they came, and large values are slices of the file.

use bytes::Bytes;
use sinnet_base::{Error, Result};

const VARINT: u8 = 0;
const FIXED_64: u8 = 1;
const DELIMITED: u8 = 2;
const FIXED_32: u8 = 5;

/// One field of a message.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub(super) number: u32,
    wire_type: u8,
    /// What follows the key and any length.
    payload: Bytes,
}

/// The fields of a message that its struct does not hold, in the order of their numbers.
///
/// An empty string or a zero that was written out stays here too, since that differs from none.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Unread(Vec<Field>);

fn malformed(cause: &str) -> Error {
    Error::invalid(format!("not an ONNX model, or a damaged one: {cause}"))
}

/// A varint's value and length.
fn varint(bytes: &[u8]) -> Result<(u64, usize)> {
    let mut value = 0;
    for (at, byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * at);
        if byte & 0x80 == 0 {
            return Ok((value, at + 1));
        }
    }
    Err(malformed("a number is cut off"))
}

/// The fields of `message`, up to the first error.
pub(super) fn fields(mut message: Bytes) -> impl Iterator<Item = Result<Field>> {
    std::iter::from_fn(move || {
        (!message.is_empty()).then(|| Field::take(&mut message).inspect_err(|_| message.clear()))
    })
}

impl Field {
    fn take(message: &mut Bytes) -> Result<Self> {
        let (key, mut start) = varint(message)?;
        let number = u32::try_from(key >> 3).ok().filter(|&number| number > 0);
        let (length, wire_type) = match (number, key as u8 & 7) {
            (Some(_), VARINT) => (varint(&message[start..])?.1 as u64, VARINT),
            (Some(_), FIXED_64) => (8, FIXED_64),
            (Some(_), FIXED_32) => (4, FIXED_32),
            (Some(_), DELIMITED) => {
                let (length, size) = varint(&message[start..])?;
                start += size;
                (length, DELIMITED)
            }
            _ => return Err(malformed("it is not in protobuf's format")),
        };
        let left = message.len() - start;
        if length > left as u64 {
            return Err(malformed(&format!("it is cut off {left} bytes into a field of {length}")));
        }
        let payload = message.split_to(start + length as usize).slice(start..);
        Ok(Self { number: number.unwrap_or(0), wire_type, payload })
    }

    pub(super) fn delimited(number: u32, payload: Bytes) -> Self {
        Self { number, wire_type: DELIMITED, payload }
    }

    fn expect(&self, wire_type: u8) -> Result<&Bytes> {
        match self.wire_type == wire_type {
            true => Ok(&self.payload),
            false => Err(malformed(&format!("field {} has the wrong type", self.number))),
        }
    }

    pub(super) fn int(&self) -> Result<i64> {
        Ok(varint(self.expect(VARINT)?)?.0 as i64)
    }

    pub(super) fn bytes(&self) -> Result<Bytes> {
        self.expect(DELIMITED).cloned()
    }

    pub(super) fn text(&self) -> Result<String> {
        String::from_utf8(self.expect(DELIMITED)?.to_vec())
            .map_err(|_| malformed("a name is not UTF-8"))
    }

    /// One item of a list of integers, or several that are packed.
    pub(super) fn append_ints(&self, values: &mut Vec<i64>) -> Result<()> {
        let mut rest = &self.expect(if self.wire_type == VARINT { VARINT } else { DELIMITED })?[..];
        while !rest.is_empty() {
            let (value, size) = varint(rest)?;
            values.push(value as i64);
            rest = &rest[size..];
        }
        Ok(())
    }

    /// The bytes of one item of a list of floats of `size` bytes, or of several that are packed.
    pub(super) fn float_bytes(&self, size: usize) -> Result<&Bytes> {
        match self.wire_type != VARINT && self.payload.len().is_multiple_of(size) {
            true => Ok(&self.payload),
            false => Err(malformed("a list of floats is cut off")),
        }
    }
}

impl Unread {
    pub(super) fn new(mut fields: Vec<Field>) -> Self {
        fields.sort_by_key(|field| field.number);
        Self(fields)
    }

    pub(super) fn all(&self, number: u32) -> impl Iterator<Item = &Field> {
        self.0.iter().filter(move |field| field.number == number)
    }

    pub(super) fn add(&mut self, field: Field) {
        self.0.insert(self.0.partition_point(|other| other.number <= field.number), field);
    }

    pub(super) fn retain(&mut self, keep: impl FnMut(&Field) -> bool) {
        self.0.retain(keep);
    }

    pub(super) fn without(&self, numbers: &[u32]) -> Self {
        Self(self.0.iter().filter(|field| !numbers.contains(&field.number)).cloned().collect())
    }

    /// Takes the value of a field that holds one string.
    pub(super) fn take_text(&mut self, number: u32) -> Result<String> {
        let text = self.all(number).last().map(Field::text).transpose()?.unwrap_or_default();
        self.0.retain(|field| field.number != number || text.is_empty());
        Ok(text)
    }

    /// Takes the value of a field that holds one integer.
    pub(super) fn take_int(&mut self, number: u32) -> Result<i64> {
        let value = self.all(number).last().map(Field::int).transpose()?.unwrap_or(0);
        self.0.retain(|field| field.number != number || value == 0);
        Ok(value)
    }

    /// Takes every item of a list.
    pub(super) fn take_all<T>(
        &mut self,
        number: u32,
        read: impl FnMut(Field) -> Result<T>,
    ) -> Result<Vec<T>> {
        let [start, end] =
            [number, number + 1].map(|n| self.0.partition_point(|field| field.number < n));
        self.0.drain(start..end).map(read).collect()
    }
}

/// A message as a list of pieces, so that weights are not copied.
#[derive(Default)]
pub(super) struct Encoded {
    pieces: Vec<Bytes>,
    tail: Vec<u8>,
    length: usize,
}

impl Encoded {
    pub(super) fn len(&self) -> usize {
        self.length + self.tail.len()
    }

    pub(super) fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        self.pieces.iter().map(|piece| &piece[..]).chain([&self.tail[..]])
    }

    pub(super) fn to_vec(&self) -> Vec<u8> {
        self.pieces().collect::<Vec<_>>().concat()
    }

    pub(super) fn append(&mut self, piece: &Bytes) {
        if piece.len() < 4096 {
            return self.tail.extend_from_slice(piece);
        }
        self.length = self.len() + piece.len();
        self.pieces.extend([std::mem::take(&mut self.tail).into(), piece.clone()]);
    }

    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.tail.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.tail.push(value as u8);
    }

    fn key(&mut self, number: u32, wire_type: u8) {
        self.varint(u64::from(number) << 3 | u64::from(wire_type));
    }

    fn field(&mut self, field: &Field) {
        self.key(field.number, field.wire_type);
        if field.wire_type == DELIMITED {
            self.varint(field.payload.len() as u64);
        }
        self.append(&field.payload);
    }
}

/// Takes fields in the order of their numbers, and puts the unread ones in between. A field that
/// is written replaces the unread ones of its number.
pub(super) struct Writer<'a> {
    out: Encoded,
    unread: &'a [Field],
}

impl<'a> Writer<'a> {
    pub(super) fn new(unread: &'a Unread) -> Self {
        Self { out: Encoded::default(), unread: &unread.0 }
    }

    pub(super) fn empty() -> Self {
        Self { out: Encoded::default(), unread: &[] }
    }

    fn start(&mut self, number: u32, wire_type: u8) -> &mut Encoded {
        while let Some(field) = self.unread.first().filter(|field| field.number <= number) {
            if field.number < number {
                self.out.field(field);
            }
            self.unread = &self.unread[1..];
        }
        self.out.key(number, wire_type);
        &mut self.out
    }

    pub(super) fn ints(mut self, number: u32, values: impl IntoIterator<Item = i64>) -> Self {
        values.into_iter().for_each(|value| self.start(number, VARINT).varint(value as u64));
        self
    }

    /// Leaves a zero out.
    pub(super) fn int(self, number: u32, value: i64) -> Self {
        self.ints(number, (value != 0).then_some(value))
    }

    pub(super) fn floats(mut self, number: u32, values: &[f32]) -> Self {
        values
            .iter()
            .for_each(|value| self.start(number, FIXED_32).tail.extend(value.to_le_bytes()));
        self
    }

    pub(super) fn texts(
        mut self,
        number: u32,
        texts: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Self {
        for text in texts {
            let out = self.start(number, DELIMITED);
            out.varint(text.as_ref().len() as u64);
            out.tail.extend_from_slice(text.as_ref());
        }
        self
    }

    /// Leaves an empty string out.
    pub(super) fn text(self, number: u32, text: &str) -> Self {
        self.texts(number, (!text.is_empty()).then_some(text))
    }

    pub(super) fn shared(mut self, number: u32, bytes: &Bytes) -> Self {
        let out = self.start(number, DELIMITED);
        out.varint(bytes.len() as u64);
        out.append(bytes);
        self
    }

    pub(super) fn messages(
        mut self,
        number: u32,
        messages: impl IntoIterator<Item = Encoded>,
    ) -> Self {
        for message in messages {
            let out = self.start(number, DELIMITED);
            out.varint(message.len() as u64);
            message.pieces.iter().for_each(|piece| out.append(piece));
            out.tail.extend(message.tail);
        }
        self
    }

    pub(super) fn finish(mut self) -> Encoded {
        self.unread.iter().for_each(|field| self.out.field(field));
        self.out
    }
}
