//! Python's values as MessagePack holds them: bytes, dictionaries in order, and numpy's numbers.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sinnet_base::{Error, Result};

/// Encodes a value, with each struct as a map.
pub(super) fn to_msgpack(value: &impl Serialize) -> Result<Vec<u8>> {
    rmp_serde::to_vec_named(value).map_err(Error::invalid)
}

/// Python's `bytes`. A plain slice would be written as a list of numbers.
#[derive(Clone, Copy, Deserialize)]
#[serde(transparent)]
pub(super) struct Bytes<'a>(pub(super) &'a [u8]);

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

/// A dictionary's entries, in order.
pub(super) struct Entries<K, V>(pub(super) Vec<(K, V)>);

impl<K: Serialize, V: Serialize> Serialize for Entries<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> Deserialize<'de> for Entries<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(EntriesVisitor(PhantomData))
    }
}

struct EntriesVisitor<K, V>(PhantomData<(K, V)>);

impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> Visitor<'de> for EntriesVisitor<K, V> {
    type Value = Entries<K, V>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = map.next_entry()? {
            entries.push(entry);
        }
        Ok(Entries(entries))
    }
}

/// A score, as any of the types that programs use for one.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number as a score")]
pub(super) enum Number<'a> {
    Float(f32),
    Flag(bool),
    #[serde(borrow)]
    Numpy(NumpyArray<'a>),
}

impl Number<'_> {
    pub(super) fn to_f32(&self) -> Result<f32> {
        match self {
            Self::Float(value) => Ok(*value),
            Self::Flag(value) => Ok(f32::from(*value)),
            Self::Numpy(array) => match array.to_vec()?[..] {
                [value] => Ok(value),
                _ => Err(Error::mismatch("a number as a score", "an array")),
            },
        }
    }
}

/// An array or a single number of numpy's.
#[derive(Deserialize)]
pub(super) struct NumpyArray<'a> {
    #[serde(rename = "type")]
    dtype: &'a str,
    data: &'a [u8],
}

impl NumpyArray<'_> {
    pub(super) fn to_vec(&self) -> Result<Vec<f32>> {
        match self.dtype {
            "<f4" => Ok(self.convert(f32::from_le_bytes)),
            "<f8" => Ok(self.convert(|bytes| f64::from_le_bytes(bytes) as f32)),
            "<i4" => Ok(self.convert(|bytes| i32::from_le_bytes(bytes) as f32)),
            "<i8" => Ok(self.convert(|bytes| i64::from_le_bytes(bytes) as f32)),
            "|i1" => Ok(self.convert(|bytes| i8::from_le_bytes(bytes).into())),
            "|b1" | "|u1" => Ok(self.convert(|bytes| u8::from_le_bytes(bytes).into())),
            other => Err(Error::invalid(format!("Sinnet lacks scores of numpy's type {other:?}"))),
        }
    }

    fn convert<const SIZE: usize>(&self, to_f32: impl Fn([u8; SIZE]) -> f32) -> Vec<f32> {
        self.data.as_chunks().0.iter().map(|&bytes| to_f32(bytes)).collect()
    }
}

/// Numbers that are written as a numpy array of `float32`.
pub(super) struct FloatArray<'a>(pub(super) &'a [f32]);

impl Serialize for FloatArray<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;

        let data: Vec<u8> = self.0.iter().flat_map(|value| value.to_le_bytes()).collect();
        let mut map = serializer.serialize_map(Some(5))?;
        map.serialize_entry(&Bytes(b"nd"), &true)?;
        map.serialize_entry(&Bytes(b"type"), "<f4")?;
        map.serialize_entry(&Bytes(b"kind"), &Bytes(b""))?;
        map.serialize_entry(&Bytes(b"shape"), &[self.0.len()])?;
        map.serialize_entry(&Bytes(b"data"), &Bytes(&data))?;
        map.end()
    }
}
