//! The values that a layer's settings can have.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use crate::{Error, Result, Tensor, Value};

/// A layer's setting: anything that MessagePack can hold, a tensor, or an object of your own.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Attr {
    /// Python's `None`.
    Nil,
    /// A flag.
    Bool(bool),
    /// A whole number. Only those from `i64::MIN` to `u64::MAX` can be saved.
    Int(i128),
    /// A number.
    Float(f64),
    /// Text.
    String(String),
    /// Raw bytes.
    Bytes(Vec<u8>),
    /// A list.
    List(Vec<Attr>),
    /// Keys and values, in order.
    Map(Vec<(Attr, Attr)>),
    /// An array, saved as numpy's are.
    Tensor(Tensor),
    /// An object that saves and loads itself.
    Custom(Arc<dyn CustomAttr>),
}

/// The hook for attrs of your own types, like Thinc's `serialize_attr` and `deserialize_attr`.
///
/// Copies of a model share a custom attr, and loading replaces it rather than change it.
pub trait CustomAttr: Any + fmt::Debug + Send + Sync {
    /// The bytes to save, or `None` to leave this attr out of the file.
    fn to_bytes(&self) -> Result<Option<Vec<u8>>>;

    /// The attr that replaces this one, given the bytes that were saved under its name.
    fn load(&self, bytes: &[u8]) -> Result<Attr>;

    /// What a copy of the model gets in place of this object, if it must not be shared.
    #[doc(hidden)]
    fn copy(&self) -> Result<Option<Attr>> {
        Ok(None)
    }

    /// For an attr that is a table of ids, looks up each of `keys`, which is a list or a tensor.
    /// A key that the table lacks gets `default`.
    #[doc(hidden)]
    fn look_up(&self, _keys: &Value, _default: i128) -> Result<Vec<i128>> {
        Err(Error::mismatch("a table of ids", "another kind of object"))
    }
}

/// Custom attrs are equal when they are the same object.
impl PartialEq for dyn CustomAttr {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::addr_eq(self, other)
    }
}

impl Attr {
    /// Wraps an object of your own.
    pub fn custom(object: impl CustomAttr) -> Self {
        Self::Custom(Arc::new(object))
    }

    /// The object inside a custom attr, if it is a `T`.
    pub fn downcast_ref<T: CustomAttr>(&self) -> Option<&T> {
        let Self::Custom(object) = self else { return None };
        let object: &dyn Any = object.as_ref();
        object.downcast_ref()
    }

    /// The error for finding this value where `expected` belongs.
    pub(crate) fn is_not(&self, expected: &str) -> Error {
        let actual = match self {
            Self::Nil => "nil".into(),
            Self::Bool(flag) => flag.to_string(),
            Self::Int(number) => number.to_string(),
            Self::Float(number) => format!("{number:?}"),
            Self::String(_) => "text".into(),
            Self::Bytes(_) => "bytes".into(),
            Self::List(_) => "a list".into(),
            Self::Map(_) => "a map".into(),
            Self::Tensor(_) => "an array".into(),
            Self::Custom(_) => "a custom object".into(),
        };
        Error::mismatch(expected, actual)
    }
}

/// Conversions between `Attr` and the type that one of its variants holds.
macro_rules! conversions {
    ($($variant:ident($type:ty): $expected:literal),*) => {$(
        impl From<$type> for Attr {
            fn from(value: $type) -> Self {
                Self::$variant(value)
            }
        }

        impl TryFrom<Attr> for $type {
            type Error = Error;

            fn try_from(attr: Attr) -> Result<Self> {
                match attr {
                    Attr::$variant(value) => Ok(value),
                    other => Err(other.is_not($expected)),
                }
            }
        }
    )*};
}
conversions!(
    Bool(bool): "true or false",
    String(String): "text",
    Bytes(Vec<u8>): "bytes",
    List(Vec<Attr>): "a list",
    Tensor(Tensor): "an array"
);

/// Conversions between `Attr::Int` and narrower integers.
macro_rules! integer_conversions {
    ($($type:ty),*) => {$(
        impl From<$type> for Attr {
            fn from(value: $type) -> Self {
                Self::Int(value as i128)
            }
        }

        impl TryFrom<Attr> for $type {
            type Error = Error;

            fn try_from(attr: Attr) -> Result<Self> {
                if let Attr::Int(number) = attr
                    && let Ok(number) = Self::try_from(number)
                {
                    return Ok(number);
                }
                Err(attr.is_not(&format!("a whole number from {} to {}", Self::MIN, Self::MAX)))
            }
        }
    )*};
}
integer_conversions!(i32, i64, u32, u64, usize);

impl From<f64> for Attr {
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

impl TryFrom<Attr> for f64 {
    type Error = Error;

    fn try_from(attr: Attr) -> Result<Self> {
        match attr {
            Attr::Float(number) => Ok(number),
            Attr::Int(number) => Ok(number as f64),
            other => Err(other.is_not("a number")),
        }
    }
}

impl From<&str> for Attr {
    fn from(value: &str) -> Self {
        Self::String(value.into())
    }
}

impl<T: Into<Attr>> From<Option<T>> for Attr {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Nil, Into::into)
    }
}
