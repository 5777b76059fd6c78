//! The declared types of inputs, outputs and other values.

use std::fmt;

use sinnet_base::{Error, Result};

use super::DataType;
use crate::protobuf::Unread;

/// The names that exporters give an axis of any size. Two axes with such a name need not be equal.
const PLACEHOLDER_NAMES: [&str; 6] = ["", "?", "-1", "None", "none", "N/A"];

/// A value's name and type.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ValueInfo {
    /// The value's name.
    pub name: String,
    /// Its type, if that is declared.
    pub value_type: Option<Type>,
    pub(crate) unread: Unread,
}

/// The type of a value.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Type {
    /// A tensor, with its shape if the rank is known.
    Tensor(DataType, Option<Vec<Dim>>),
    /// Any number of values of one type.
    Sequence(Box<Type>),
    /// A value or nothing.
    Optional(Box<Type>),
    /// A map, with the type of its keys and that of its values.
    Map(DataType, Box<Type>),
    /// Sparse, opaque and future types. One that came from a file is written back as it was.
    Other,
}

/// The size of an axis.
#[derive(Clone, Debug, PartialEq)]
pub enum Dim {
    /// Always this size.
    Fixed(usize),
    /// The same size as every other axis of this name.
    Named(String),
    /// Any size.
    Unknown,
}

impl ValueInfo {
    /// A value of any type.
    pub fn new(name: impl Into<String>, value_type: Option<Type>) -> Self {
        Self { name: name.into(), value_type, unread: Unread::default() }
    }

    /// A tensor of a known rank.
    ///
    /// ```
    /// # use sinnet_onnx::{DataType, ValueInfo};
    /// let x = ValueInfo::tensor("x", DataType::F32, ["batch".into(), 4.into()]);
    /// assert_eq!(x.value_type.unwrap().to_string(), "float32[batch, 4]");
    /// ```
    pub fn tensor(
        name: impl Into<String>,
        data_type: DataType,
        shape: impl Into<Vec<Dim>>,
    ) -> Self {
        Self::new(name, Some(Type::Tensor(data_type, Some(shape.into()))))
    }
}

impl Type {
    /// The dimensions of the tensors in a value of this type, or `None` if their rank is not declared.
    pub(crate) fn tensor_dims(&self) -> Option<&[Dim]> {
        match self {
            Self::Tensor(_, dims) => dims.as_deref(),
            Self::Sequence(item) | Self::Optional(item) => item.tensor_dims(),
            Self::Map(..) | Self::Other => Some(&[]),
        }
    }
}

impl Dim {
    /// The name of a symbolic dimension, such as `batch`.
    ///
    /// It is `None` for a placeholder such as `?` or `None`, which exporters write for "any size".
    pub fn symbol(&self) -> Option<&str> {
        match self {
            Self::Named(name) if !PLACEHOLDER_NAMES.contains(&name.as_str()) => Some(name),
            _ => None,
        }
    }

    /// Fails unless `shape` has the rank and the fixed sizes of `dims`.
    pub(crate) fn check_shape(dims: &[Self], shape: &[usize]) -> Result<()> {
        let conflicts =
            |(dim, size): (&Self, &usize)| matches!(dim, Self::Fixed(fixed) if fixed != size);
        if dims.len() != shape.len() || dims.iter().zip(shape).any(conflicts) {
            let declared: Vec<String> = dims.iter().map(Self::to_string).collect();
            let expected = format!("the shape [{}]", declared.join(", "));
            return Err(Error::mismatch(expected, format!("{shape:?}")));
        }
        Ok(())
    }
}

/// The names by which a caller can fix a symbol's size. For `past + 1` they are `past`, `1` and the whole.
pub(crate) fn names_in_symbol(symbol: &str) -> impl Iterator<Item = &str> {
    symbol.split(['+', '*']).map(str::trim).chain([symbol])
}

/// The size of a symbol that is a sum of products, as exporters write them: `past + 1` or `2*n`.
///
/// `None` if it is no such formula, or if `size_of_name` has no size for a name in it.
pub(crate) fn size_of_formula(
    symbol: &str,
    mut size_of_name: impl FnMut(&str) -> Option<usize>,
) -> Option<usize> {
    let is_plain = |part: &str| !part.trim().is_empty() && !part.contains(['(', '/', '-']);
    if !symbol.contains(['+', '*']) || !symbol.split(['+', '*']).all(is_plain) {
        return None;
    }
    let mut sum: usize = 0;
    for term in symbol.split('+') {
        let mut product: usize = 1;
        for factor in term.split('*').map(str::trim) {
            let size = factor.parse().ok().or_else(|| size_of_name(factor))?;
            product = product.saturating_mul(size);
        }
        sum = sum.saturating_add(product);
    }
    Some(sum)
}

impl From<usize> for Dim {
    fn from(size: usize) -> Self {
        Self::Fixed(size)
    }
}

impl From<&str> for Dim {
    fn from(name: &str) -> Self {
        Self::Named(name.into())
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Named(name) => f.write_str(name),
            Self::Unknown => f.write_str("?"),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tensor(data_type, None) => write!(f, "{data_type}[...]"),
            Self::Tensor(data_type, Some(shape)) => {
                let sizes: Vec<String> = shape.iter().map(Dim::to_string).collect();
                write!(f, "{data_type}[{}]", sizes.join(", "))
            }
            Self::Sequence(item) => write!(f, "sequence of {item}"),
            Self::Optional(item) => write!(f, "optional {item}"),
            Self::Map(key, value) => write!(f, "map from {key} to {value}"),
            Self::Other => f.write_str("another type"),
        }
    }
}
