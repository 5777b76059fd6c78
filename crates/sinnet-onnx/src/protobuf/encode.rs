//! Joining fields into a message.

use bytes::Bytes;

use super::decode::{Field, Unread};
use super::{CONTINUATION_BIT, WIRE_TYPE_BITS, WireType};

/// Bytes of at least this length are shared. Shorter ones are cheaper to copy.
const MIN_SHARED_BYTES: usize = 4096;

/// The bytes of a message or a file, held as a list of pieces so that weights are not copied.
#[derive(Default)]
pub(crate) struct Encoded {
    pieces: Vec<Bytes>,
    /// The total length of `pieces`.
    pieces_length: usize,
    /// The bytes after the last piece, to which small things are appended.
    tail: Vec<u8>,
}

impl Encoded {
    pub(crate) fn len(&self) -> usize {
        self.pieces_length + self.tail.len()
    }

    /// All its bytes, in order.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        self.pieces.iter().map(Bytes::as_ref).chain([self.tail.as_slice()])
    }

    pub(crate) fn to_vec(&self) -> Vec<u8> {
        self.pieces().collect::<Vec<_>>().concat()
    }

    pub(crate) fn append(&mut self, bytes: &Bytes) {
        if bytes.len() < MIN_SHARED_BYTES {
            self.tail.extend_from_slice(bytes);
            return;
        }
        self.pieces_length = self.len() + bytes.len();
        self.pieces.push(std::mem::take(&mut self.tail).into());
        self.pieces.push(bytes.clone());
    }

    fn append_varint(&mut self, mut value: u64) {
        while value >= u64::from(CONTINUATION_BIT) {
            self.tail.push(value as u8 | CONTINUATION_BIT);
            value >>= 7;
        }
        self.tail.push(value as u8);
    }

    fn append_key(&mut self, number: u32, wire_type: WireType) {
        self.append_varint((u64::from(number) << WIRE_TYPE_BITS) | wire_type as u64);
    }

    fn append_field(&mut self, field: &Field) {
        self.append_key(field.number, field.wire_type);
        if field.wire_type == WireType::Delimited {
            self.append_varint(field.payload.len() as u64);
        }
        self.append(&field.payload);
    }
}

/// Builds a message from new fields and the unread ones of an old message.
///
/// New fields must come in the order of their numbers. The unread ones go in between, except that a
/// new field replaces all unread ones of its number.
pub(crate) struct Writer<'a> {
    out: Encoded,
    /// The unread fields that are still to be written.
    unread: &'a [Field],
}

impl<'a> Writer<'a> {
    pub(crate) fn new(unread: &'a Unread) -> Self {
        Self { out: Encoded::default(), unread: &unread.fields }
    }

    /// A writer with no unread fields.
    pub(crate) fn empty() -> Self {
        Self { out: Encoded::default(), unread: &[] }
    }

    /// Writes the unread fields that come before `number`, and then the key of a new field.
    fn start_field(&mut self, number: u32, wire_type: WireType) {
        while let [field, rest @ ..] = self.unread
            && field.number <= number
        {
            if field.number < number {
                self.out.append_field(field);
            }
            self.unread = rest;
        }
        self.out.append_key(number, wire_type);
    }

    fn start_delimited(&mut self, number: u32, length: usize) {
        self.start_field(number, WireType::Delimited);
        self.out.append_varint(length as u64);
    }

    /// Writes each integer as a field of its own.
    pub(crate) fn ints(mut self, number: u32, values: impl IntoIterator<Item = i64>) -> Self {
        for value in values {
            self.start_field(number, WireType::Varint);
            self.out.append_varint(value as u64);
        }
        self
    }

    /// Writes an integer, unless it is 0.
    pub(crate) fn int(self, number: u32, value: i64) -> Self {
        if value == 0 { self } else { self.ints(number, [value]) }
    }

    /// Writes each float as a field of its own.
    pub(crate) fn floats(mut self, number: u32, values: &[f32]) -> Self {
        for value in values {
            self.start_field(number, WireType::Fixed32);
            self.out.tail.extend(value.to_le_bytes());
        }
        self
    }

    /// Writes each string as a field of its own.
    pub(crate) fn texts(
        mut self,
        number: u32,
        texts: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Self {
        for text in texts {
            self.start_delimited(number, text.as_ref().len());
            self.out.tail.extend_from_slice(text.as_ref());
        }
        self
    }

    /// Writes a string, unless it is empty.
    pub(crate) fn text(self, number: u32, text: &str) -> Self {
        if text.is_empty() { self } else { self.texts(number, [text]) }
    }

    /// Writes bytes that may be too many to copy.
    pub(crate) fn bytes(mut self, number: u32, bytes: &Bytes) -> Self {
        self.start_delimited(number, bytes.len());
        self.out.append(bytes);
        self
    }

    /// Writes each message as a field of its own.
    pub(crate) fn messages(
        mut self,
        number: u32,
        messages: impl IntoIterator<Item = Encoded>,
    ) -> Self {
        for message in messages {
            self.start_delimited(number, message.len());
            for piece in &message.pieces {
                self.out.append(piece);
            }
            self.out.tail.extend(message.tail);
        }
        self
    }

    pub(crate) fn message(self, number: u32, message: Encoded) -> Self {
        self.messages(number, [message])
    }

    /// Writes the remaining unread fields, and returns the message.
    pub(crate) fn finish(mut self) -> Encoded {
        for field in self.unread {
            self.out.append_field(field);
        }
        self.out
    }
}
