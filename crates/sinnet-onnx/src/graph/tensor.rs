//! Constant tensors of every ONNX type.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bytes::Bytes;
use sinnet_base::{Error, Result};

use super::DataType;
use crate::file::Unread;

/// The most axes that a tensor may have.
pub(crate) const MAX_RANK: usize = 64;

/// A weight, an attribute's value, or a model's input or output. Clones share their elements.
///
/// Two are equal if their types, shapes and bits are, whatever their names.
///
/// ```
/// # use sinnet_onnx::Tensor;
/// let tensor = Tensor::new([2], &[1.5f32, -2.0])?;
/// assert_eq!(tensor.to_vec::<f32>()?, [1.5, -2.0]);
/// # Ok::<(), sinnet_onnx::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor {
    /// The name by which nodes read it, if it is an initializer.
    pub name: String,
    data_type: DataType,
    shape: Vec<usize>,
    pub(crate) data: Bytes,
    pub(crate) strings: Arc<[Bytes]>,
    pub(crate) storage: Storage,
    pub(crate) unread: Unread,
}

/// Where a file held the elements.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Storage {
    /// In no file yet.
    New,
    Raw,
    /// In a field for their type, which is still among the unread ones.
    Typed,
    External,
}

/// A tensor that lists its elements other than zero.
#[derive(Clone, Debug, PartialEq)]
pub struct SparseTensor {
    /// The elements, under the name of the whole.
    pub values: Tensor,
    /// Where they lie.
    pub indices: Option<Tensor>,
    pub(crate) unread: Unread,
}

/// A Rust type that a [`Tensor`] can hold.
pub trait Element: Copy + sealed::Bits {
    /// The ONNX type.
    const DATA_TYPE: DataType;
}

mod sealed {
    pub trait Bits {
        fn pattern(self) -> u64;
        fn from_pattern(pattern: u64) -> Self;
    }
}

macro_rules! elements {
    ($($rust:ty: $onnx:ident),* => |$value:ident| $encode:expr, |$pattern:ident| $decode:expr) => {$(
        impl Element for $rust {
            const DATA_TYPE: DataType = DataType::$onnx;
        }

        impl sealed::Bits for $rust {
            fn pattern(self) -> u64 {
                let $value = self;
                $encode
            }

            fn from_pattern($pattern: u64) -> Self {
                $decode
            }
        }
    )*};
}

elements!(f32: F32, f64: F64 => |value| value.to_bits() as _, |bits| Self::from_bits(bits as _));
elements!(i8: I8, i16: I16, i32: I32, i64: I64 => |value| value as _, |bits| bits as _);
elements!(u8: U8, u16: U16, u32: U32, u64: U64 => |value| value as _, |bits| bits as _);
elements!(bool: BOOL => |value| value.into(), |bits| bits != 0);

/// The product of `shape`. Without its zeros it must fit too, so that strides cannot overflow.
pub(crate) fn element_count(shape: &[usize]) -> Option<usize> {
    let extent =
        shape.iter().try_fold(1isize, |n, &size| n.checked_mul(size.max(1).try_into().ok()?));
    extent.map(|_| shape.iter().product())
}

impl Tensor {
    /// A tensor of `shape`, from its elements in row-major order.
    pub fn new<T: Element>(shape: impl Into<Vec<usize>>, values: &[T]) -> Result<Self> {
        let data = pack(T::DATA_TYPE, values.iter().map(|value| value.pattern()));
        Self::from_bytes(T::DATA_TYPE, shape, data)
    }

    /// A tensor with no axes.
    pub fn scalar<T: Element>(value: T) -> Self {
        Self::from_patterns(T::DATA_TYPE, Vec::new(), [value.pattern()])
    }

    /// A tensor with one axis.
    pub fn vector<T: Element>(values: &[T]) -> Self {
        let patterns = values.iter().map(|value| value.pattern());
        Self::from_patterns(T::DATA_TYPE, vec![values.len()], patterns)
    }

    /// A tensor from little-endian bytes, packed as in an ONNX file.
    pub fn from_bytes(
        data_type: DataType,
        shape: impl Into<Vec<usize>>,
        bytes: Vec<u8>,
    ) -> Result<Self> {
        Self::checked(data_type, shape.into(), bytes.into(), Vec::new())
    }

    /// A tensor of strings.
    pub fn from_strings(
        shape: impl Into<Vec<usize>>,
        strings: impl IntoIterator<Item: Into<Vec<u8>>>,
    ) -> Result<Self> {
        let strings = strings.into_iter().map(|string| Bytes::from(string.into())).collect();
        Self::checked(DataType::STRING, shape.into(), Bytes::new(), strings)
    }

    /// The same tensor under `name`.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The type of its elements.
    pub fn data_type(&self) -> DataType {
        self.data_type
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements as [`from_bytes`](Self::from_bytes) takes them. Strings have none.
    pub fn bytes(&self) -> &[u8] {
        &self.data
    }

    /// The elements of a tensor of strings.
    pub fn strings(&self) -> impl Iterator<Item = &[u8]> {
        self.strings.iter().map(|string| &string[..])
    }

    /// The elements, which must be of type `T`.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        if self.data_type != T::DATA_TYPE {
            return Err(Error::mismatch(T::DATA_TYPE, self.data_type));
        }
        Ok((0..self.len()).map(|index| T::from_pattern(self.pattern_at(index))).collect())
    }

    /// The elements of any float, integer or `bool` tensor, as `f64`.
    pub fn floats(&self) -> Option<Vec<f64>> {
        self.data_type.is_real().then(|| (0..self.len()).map(|at| self.float_at(at)).collect())
    }

    pub(crate) fn checked(
        data_type: DataType,
        shape: Vec<usize>,
        data: Bytes,
        strings: Vec<Bytes>,
    ) -> Result<Self> {
        if shape.len() > MAX_RANK {
            return Err(Error::invalid(format!(
                "{} axes are over the limit of {MAX_RANK}",
                shape.len()
            )));
        }
        let too_large = || Error::invalid(format!("the shape {shape:?} is too large"));
        let count = element_count(&shape).ok_or_else(too_large)?;
        let (unit, needed, given) = match data_type.bits() {
            Some(_) => ("bytes", data_type.byte_count(count).ok_or_else(too_large)?, data.len()),
            None if data_type == DataType::STRING => ("strings", count, strings.len()),
            None => ("", 0, 0),
        };
        if needed != given {
            return Err(Error::mismatch(
                format!("{needed} {unit} for {data_type}{shape:?}"),
                given,
            ));
        }
        Ok(Self { strings: strings.into(), ..Self::trusted(data_type, shape, data) })
    }

    pub(crate) fn trusted(data_type: DataType, shape: Vec<usize>, data: Bytes) -> Self {
        let (name, strings, unread) = Default::default();
        Self { name, data_type, shape, data, strings, storage: Storage::New, unread }
    }

    /// A tensor whose elements have these bit patterns.
    pub fn from_patterns(
        data_type: DataType,
        shape: Vec<usize>,
        patterns: impl IntoIterator<Item = u64>,
    ) -> Self {
        Self::trusted(data_type, shape, pack(data_type, patterns).into())
    }

    /// Rounds each value to a real type.
    pub(crate) fn from_floats(
        data_type: DataType,
        shape: Vec<usize>,
        values: impl IntoIterator<Item = f64>,
    ) -> Self {
        Self::from_patterns(data_type, shape, values.into_iter().map(|x| data_type.encode_float(x)))
    }

    /// Wraps each value into an integer type. For `bool` they must be 0 or 1.
    pub(crate) fn from_integers(
        data_type: DataType,
        shape: Vec<usize>,
        values: impl IntoIterator<Item = i128>,
    ) -> Self {
        Self::from_patterns(data_type, shape, values.into_iter().map(|value| value as u64))
    }

    /// The same elements in another shape, which must have as many.
    pub fn reshaped(&self, shape: Vec<usize>) -> Self {
        Self {
            strings: self.strings.clone(),
            ..Self::trusted(self.data_type, shape, self.data.clone())
        }
    }

    pub(crate) fn rank(&self) -> usize {
        self.shape.len()
    }

    pub(crate) fn byte_count(&self) -> usize {
        self.data.len() + self.strings.iter().map(Bytes::len).sum::<usize>()
    }

    /// Whether Sinnet can tell its elements apart, which it cannot for a type that it does not know.
    pub(crate) fn is_understood(&self) -> bool {
        self.data_type.bits().is_some() || self.data_type == DataType::STRING
    }

    /// The bits of one element of a real type.
    pub(crate) fn pattern_at(&self, index: usize) -> u64 {
        fn word<const N: usize>(data: &[u8], index: usize) -> u64 {
            let mut bytes = [0; 8];
            bytes[..N].copy_from_slice(&data[index * N..][..N]);
            u64::from_le_bytes(bytes)
        }
        match self.data_type.bits().unwrap_or(8) {
            8 => word::<1>(&self.data, index),
            16 => word::<2>(&self.data, index),
            32 => word::<4>(&self.data, index),
            64.. => word::<8>(&self.data, index),
            bits => {
                let byte =
                    |offset| self.data.get(index * bits / 8 + offset).map_or(0, |&b| u64::from(b));
                (byte(0) | byte(1) << 8) >> (index * bits % 8) & ((1 << bits) - 1)
            }
        }
    }

    pub(crate) fn float_at(&self, index: usize) -> f64 {
        self.data_type.decode_float(self.pattern_at(index))
    }

    pub(crate) fn integer_at(&self, index: usize) -> i128 {
        self.data_type.decode_integer(self.pattern_at(index))
    }

    /// The elements of an integer or `bool` tensor, if `i64` holds them.
    pub(crate) fn integers(&self) -> Option<Vec<i64>> {
        self.data_type.integer_range()?;
        (0..self.len()).map(|index| self.integer_at(index).try_into().ok()).collect()
    }

    /// Its only element.
    pub(crate) fn item(&self) -> Option<f64> {
        (self.len() == 1 && self.data_type.is_real()).then(|| self.float_at(0))
    }

    pub(crate) fn is_filled_with(&self, value: f64) -> bool {
        self.all_elements(|element| element == value)
    }

    /// Whether its elements are real numbers, and `holds` accepts each.
    pub(crate) fn all_elements(&self, holds: impl Fn(f64) -> bool) -> bool {
        self.data_type.is_real() && (0..self.len()).all(|index| holds(self.float_at(index)))
    }
}

/// Joins bit patterns, lowest bits first.
fn pack(data_type: DataType, patterns: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let (bits, patterns) = (data_type.bits().unwrap_or(8).min(64), patterns.into_iter());
    let mut bytes = Vec::with_capacity(patterns.size_hint().0 * bits / 8);
    match bits {
        32 => patterns.for_each(|pattern| bytes.extend((pattern as u32).to_le_bytes())),
        8.. => patterns.for_each(|pattern| bytes.extend(&pattern.to_le_bytes()[..bits / 8])),
        _ => {
            for (index, pattern) in patterns.enumerate() {
                let shifted = (pattern & ((1 << bits) - 1)) << (index * bits % 8);
                bytes.resize(((index + 1) * bits).div_ceil(8), 0);
                for (byte, part) in bytes[index * bits / 8..].iter_mut().zip(shifted.to_le_bytes())
                {
                    *byte |= part;
                }
            }
        }
    }
    bytes
}

impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        let shares_data = std::ptr::eq(self.bytes(), other.bytes());
        (self.data_type, &self.shape, &self.strings)
            == (other.data_type, &other.shape, &other.strings)
            && (shares_data || self.data == other.data)
            && (self.is_understood() || self.unread == other.unread)
    }
}

impl Eq for Tensor {}

impl Hash for Tensor {
    /// Reads a sample of a large tensor, which tells real weights apart.
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.data_type, &self.shape, self.strings.first()).hash(state);
        let step = (self.data.len() / 64).max(64);
        self.data.chunks(step).for_each(|chunk| state.write(&chunk[..chunk.len().min(64)]));
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.data_type, self.shape)?;
        match (self.len() <= 8).then(|| self.floats()).flatten() {
            Some(values) => write!(f, " {values:?}"),
            None => Ok(()),
        }
    }
}
