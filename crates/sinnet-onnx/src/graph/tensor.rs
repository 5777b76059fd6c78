//! Constant tensors of every ONNX type.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bytes::Bytes;
use sinnet_base::{Error, Result};

use super::{DataType, Element, bits};
use crate::protobuf::Unread;

/// The most axes that a tensor may have.
pub(crate) const MAX_RANK: usize = 64;

/// A tensor with at most this many elements shows them when it is printed for debugging.
const MAX_PRINTED_ELEMENTS: usize = 8;
/// A large tensor's hash reads about this many samples of its bytes, each of this length.
const HASHED_SAMPLES: usize = 64;
const HASHED_SAMPLE_BYTES: usize = 64;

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
    /// The elements, as [`from_bytes`](Self::from_bytes) takes them. Empty for strings.
    pub(crate) data: Bytes,
    /// The elements of a tensor of strings.
    pub(crate) strings: Arc<[Bytes]>,
    pub(crate) storage: Storage,
    /// Whether `data` is part of a mapped file, so that looking at it would read it from the disk.
    pub(crate) is_on_disk: bool,
    pub(crate) unread: Unread,
}

/// Where a file held a tensor's elements. They are written back in the same place.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Storage {
    /// The tensor is not from a file.
    New,
    /// In the field `raw_data`.
    Raw,
    /// In a field for their type, such as `float_data`. That field is still among the unread ones.
    Typed,
    /// In a data file beside the model.
    External,
}

/// A tensor that stores only its elements that are not zero.
#[derive(Clone, Debug, PartialEq)]
pub struct SparseTensor {
    /// The stored elements. Their name is the sparse tensor's name.
    pub values: Tensor,
    /// The position of each stored element.
    pub indices: Option<Tensor>,
    pub(crate) unread: Unread,
}

/// The product of `shape`, or `None` if that is too large.
///
/// The product without any zeros must fit in an `isize` too, so that strides cannot overflow.
pub(crate) fn element_count(shape: &[usize]) -> Option<usize> {
    let mut product_without_zeros: usize = 1;
    for &size in shape {
        product_without_zeros = product_without_zeros.checked_mul(size.max(1))?;
    }
    if product_without_zeros > isize::MAX as usize {
        return None;
    }
    Some(shape.iter().product())
}

impl Tensor {
    /// A tensor of `shape`, from its elements in row-major order.
    pub fn new<T: Element>(shape: impl Into<Vec<usize>>, values: &[T]) -> Result<Self> {
        let data =
            bits::pack(stored_width(T::DATA_TYPE), values.iter().map(|value| value.pattern()));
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
        if !self.data_type.is_real() {
            return None;
        }
        Some((0..self.len()).map(|index| self.float_at(index)).collect())
    }

    /// A tensor from `data` or from `strings`, whichever its type uses. They must fit the shape.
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
        let expect = |needed: usize, unit: &str, given: usize| {
            if needed == given {
                return Ok(());
            }
            Err(Error::mismatch(format!("{needed} {unit} for {data_type}{shape:?}"), given))
        };
        // A type that is newer than Sinnet has no known width, and so cannot be checked.
        if data_type == DataType::STRING {
            expect(count, "strings", strings.len())?;
        } else if data_type.bits().is_some() {
            expect(data_type.byte_count(count).ok_or_else(too_large)?, "bytes", data.len())?;
        }
        Ok(Self { strings: strings.into(), ..Self::unchecked(data_type, shape, data) })
    }

    /// A tensor from `data` that the caller knows to fit the type and shape.
    pub(crate) fn unchecked(data_type: DataType, shape: Vec<usize>, data: Bytes) -> Self {
        Self {
            name: String::new(),
            data_type,
            shape,
            data,
            strings: Arc::default(),
            storage: Storage::New,
            is_on_disk: false,
            unread: Unread::default(),
        }
    }

    /// A tensor of floats, integers or `bool`, from the bits of each element in row-major order.
    ///
    /// Each pattern holds one element in its lowest bits. There must be exactly one for each element
    /// of `shape`, which this does not check: [`new`](Self::new) and [`from_bytes`](Self::from_bytes) do.
    ///
    /// ```
    /// # use sinnet_onnx::{DataType, Tensor};
    /// let halves = Tensor::from_patterns(DataType::F16, vec![2], [0x3c00, 0xc000]);
    /// assert_eq!(halves.floats(), Some(vec![1.0, -2.0]));
    /// ```
    pub fn from_patterns(
        data_type: DataType,
        shape: Vec<usize>,
        patterns: impl IntoIterator<Item = u64>,
    ) -> Self {
        Self::unchecked(data_type, shape, bits::pack(stored_width(data_type), patterns).into())
    }

    /// A tensor of floats, integers or `bool`, with each value rounded to that type.
    pub(crate) fn from_floats(
        data_type: DataType,
        shape: Vec<usize>,
        values: impl IntoIterator<Item = f64>,
    ) -> Self {
        Self::from_patterns(data_type, shape, values.into_iter().map(|x| data_type.encode_float(x)))
    }

    /// A tensor of integers, with values outside the type wrapped around. For `bool` they must be 0 or 1.
    pub(crate) fn from_integers(
        data_type: DataType,
        shape: Vec<usize>,
        values: impl IntoIterator<Item = i128>,
    ) -> Self {
        Self::from_patterns(data_type, shape, values.into_iter().map(|value| value as u64))
    }

    /// A tensor with no name that shares these elements, in another shape.
    ///
    /// `shape` must have as many elements, which this does not check.
    pub fn reshaped(&self, shape: Vec<usize>) -> Self {
        Self {
            strings: self.strings.clone(),
            is_on_disk: self.is_on_disk,
            ..Self::unchecked(self.data_type, shape, self.data.clone())
        }
    }

    pub(crate) fn rank(&self) -> usize {
        self.shape.len()
    }

    pub(crate) fn has_type_and_shape_of(&self, other: &Self) -> bool {
        self.data_type == other.data_type && self.shape == other.shape
    }

    /// The bytes that its elements take.
    pub(crate) fn byte_count(&self) -> usize {
        self.data.len() + self.strings.iter().map(Bytes::len).sum::<usize>()
    }

    /// Whether optimizing may look at its elements. Weights that stay on disk are only passed on.
    pub(crate) fn is_at_hand(&self) -> bool {
        self.is_understood() && !self.is_on_disk
    }

    /// Whether Sinnet knows its type, and so can read its elements.
    pub(crate) fn is_understood(&self) -> bool {
        self.data_type.bits().is_some() || self.data_type == DataType::STRING
    }

    /// The bits of one element of a float, integer or `bool` tensor.
    pub(crate) fn pattern_at(&self, index: usize) -> u64 {
        bits::unpack(stored_width(self.data_type), &self.data, index)
    }

    /// One element of a float, integer or `bool` tensor.
    #[inline]
    pub(crate) fn float_at(&self, index: usize) -> f64 {
        // Comparing models spends its time here, and nearly all of it on this type.
        if self.data_type == DataType::F32 {
            let (elements, _) = self.data.as_chunks();
            return f32::from_le_bytes(elements[index]).into();
        }
        self.data_type.decode_float(self.pattern_at(index))
    }

    /// This float tensor with each element rounded to the float type `data_type`.
    pub(crate) fn in_float_type(&self, data_type: DataType) -> Self {
        if self.data_type == data_type {
            return self.clone();
        }
        let elements = (0..self.len()).map(|index| self.float_at(index));
        Self::from_floats(data_type, self.shape.clone(), elements)
    }

    /// One element of an integer or `bool` tensor.
    pub(crate) fn integer_at(&self, index: usize) -> i128 {
        self.data_type.decode_integer(self.pattern_at(index))
    }

    /// The elements of an integer or `bool` tensor, if `i64` holds them.
    pub(crate) fn integers(&self) -> Option<Vec<i64>> {
        self.data_type.integer_range()?;
        (0..self.len()).map(|index| self.integer_at(index).try_into().ok()).collect()
    }

    /// Its only element, if it has exactly one and that is a real number.
    pub(crate) fn item(&self) -> Option<f64> {
        if self.len() != 1 || !self.data_type.is_real() {
            return None;
        }
        Some(self.float_at(0))
    }

    /// Whether every element is `value`.
    pub(crate) fn is_filled_with(&self, value: f64) -> bool {
        self.all_elements(|element| element == value)
    }

    /// Whether its elements are real numbers, and `holds` accepts each.
    pub(crate) fn all_elements(&self, holds: impl Fn(f64) -> bool) -> bool {
        self.data_type.is_real() && (0..self.len()).all(|index| holds(self.float_at(index)))
    }
}

/// How many bits of a pattern go into the bytes of a tensor.
fn stored_width(data_type: DataType) -> usize {
    data_type.bits().unwrap_or(8).min(64)
}

impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        // Clones share their bytes, and comparing those would take long for large weights.
        let shares_data = std::ptr::eq(self.bytes(), other.bytes());
        self.has_type_and_shape_of(other)
            && self.strings == other.strings
            && (shares_data || self.data == other.data)
            // The elements of an unknown type may be in a field that was not read.
            && (self.is_understood() || self.unread == other.unread)
    }
}

impl Eq for Tensor {}

impl Hash for Tensor {
    /// It reads only samples of a large tensor, which is enough to tell real weights apart.
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.data_type.hash(state);
        self.shape.hash(state);
        self.strings.first().hash(state);
        let step = (self.data.len() / HASHED_SAMPLES).max(HASHED_SAMPLE_BYTES);
        for chunk in self.data.chunks(step) {
            state.write(&chunk[..chunk.len().min(HASHED_SAMPLE_BYTES)]);
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.data_type, self.shape)?;
        if self.len() <= MAX_PRINTED_ELEMENTS
            && let Some(values) = self.floats()
        {
            write!(f, " {values:?}")?;
        }
        Ok(())
    }
}
