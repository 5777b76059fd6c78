//! Protobuf's wire format.
//!
//! A message is a list of fields. Each has a key, which holds the field's number and its wire type,
//! and then a payload. A repeated field appears once for each item, or once with all items *packed*.
//!
//! No protobuf library is used, because generated code would drop the fields that its schema lacks,
//! and copy every weight. Here a message's unread fields are kept as they came, and large values are
//! slices of the file.

mod decode;
mod encode;

pub(crate) use decode::{Field, Unread, fields};
pub(crate) use encode::{Encoded, Writer};

/// How a field's payload is laid out.
#[derive(Clone, Copy, Debug, PartialEq)]
enum WireType {
    /// An integer in groups of seven bits, lowest first. A byte's top bit says that more follow.
    Varint = 0,
    Fixed64 = 1,
    /// A varint with a length, and then that many bytes: a string, a message or a packed list.
    Delimited = 2,
    Fixed32 = 5,
}

/// A key has the wire type in this many of its lowest bits, and the field's number above them.
const WIRE_TYPE_BITS: u32 = 3;
/// The bit of a varint's byte that says that another byte follows.
const CONTINUATION_BIT: u8 = 0x80;
