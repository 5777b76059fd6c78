//! Converting between the types of a `Model<In, Out>` and the untyped [`Value`].

use super::{Sequences, Value};
use crate::{Error, Padded, Ragged, Result, Tensor};

/// A type that a [`Model`](crate::Model) can take or return.
///
/// Implement it for a type of your own by way of [`Value::Opaque`].
pub trait Data: Clone + 'static {
    /// Erases the type.
    fn into_value(self) -> Value;

    /// Recovers the type, or says what was found instead.
    fn from_value(value: Value) -> Result<Self>;
}

/// Data whose rows sit in one tensor: see [`Value::rows`].
pub trait Rows: Data {}

impl Data for Value {
    fn into_value(self) -> Value {
        self
    }

    fn from_value(value: Value) -> Result<Self> {
        Ok(value)
    }
}

impl Rows for Value {}

/// Implements [`Data`] and [`Rows`] for types that have a variant of [`Value`] with the same name.
macro_rules! impl_rows {
    ($($type:ident: $expected:literal),*) => {$(
        impl Data for $type {
            fn into_value(self) -> Value {
                Value::$type(self)
            }

            fn from_value(value: Value) -> Result<Self> {
                match value.tuple_as_list() {
                    Value::$type(data) => Ok(data),
                    other => Err(Error::mismatch($expected, other.describe())),
                }
            }
        }

        impl Rows for $type {}

        impl From<$type> for Value {
            fn from(data: $type) -> Self {
                Self::$type(data)
            }
        }
    )*};
}
impl_rows!(Tensor: "a Tensor", Ragged: "a Ragged", Padded: "a Padded", Sequences: "a list of tensors");

impl Data for String {
    fn into_value(self) -> Value {
        Value::String(self.into())
    }

    fn from_value(value: Value) -> Result<Self> {
        match value {
            Value::String(text) => Ok(text.to_string()),
            other => Err(Error::mismatch("text", other.describe())),
        }
    }
}

impl<T: Data> Data for Vec<T> {
    fn into_value(self) -> Value {
        Value::list(self.into_iter().map(T::into_value).collect())
    }

    fn from_value(value: Value) -> Result<Self> {
        value.into_items()?.into_iter().map(T::from_value).collect()
    }
}

/// Implements [`Data`] for tuples of one length.
macro_rules! impl_tuple {
    ($count:literal: $($type:ident $item:ident),*) => {
        impl<$($type: Data),*> Data for ($($type),*) {
            fn into_value(self) -> Value {
                let ($($item),*) = self;
                Value::Tuple(vec![$($item.into_value()),*])
            }

            fn from_value(value: Value) -> Result<Self> {
                let [$($item),*] = <[Value; $count]>::try_from(value.into_tuple()?)
                    .map_err(|items| Error::mismatch(concat!("a tuple of ", $count), items.len()))?;
                Ok(($($type::from_value($item)?),*))
            }
        }
    };
}
impl_tuple!(2: A a, B b);
impl_tuple!(3: A a, B b, C c);
impl_tuple!(4: A a, B b, C c, D d);
