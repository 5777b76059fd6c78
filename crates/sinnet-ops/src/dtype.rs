//! The types of a tensor's values: [`DType`] at run time, and [`Element`] at compile time.

use std::fmt;

use crate::host::HostBuffer;
use crate::values::Values;

/// The type of a tensor's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `f32`, the type that kernels are tuned for.
    F32,
    /// `f64`, which runs on plain kernels and serves gradient checks.
    F64,
    /// `i32`.
    I32,
    /// `i64`.
    I64,
    /// `u8`.
    U8,
    /// `u32`.
    U32,
    /// `u64`, the type of feature ids.
    U64,
    /// `bool`, one byte each.
    Bool,
}

impl DType {
    /// The size of one value in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::U8 | Self::Bool => 1,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    /// Whether values of this type can have a gradient.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// The name that numpy gives this type.
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "float32",
            Self::F64 => "float64",
            Self::I32 => "int32",
            Self::I64 => "int64",
            Self::U8 => "uint8",
            Self::U32 => "uint32",
            Self::U64 => "uint64",
            Self::Bool => "bool",
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A Rust type that a tensor can hold. Only this crate implements it.
pub trait Element:
    Stored + Copy + Default + PartialEq + fmt::Debug + Send + Sync + 'static
{
    /// The matching [`DType`].
    const DTYPE: DType;
}

/// How an [`Element`] is kept in a [`HostBuffer`]. This trait is not exported, so no other crate can
/// implement `Element`.
pub trait Stored: Sized {
    /// A buffer of these values.
    fn wrap(values: Values<Self>) -> HostBuffer;
    /// The values of `buffer`, if they are of this type.
    fn view(buffer: &HostBuffer) -> Option<&Values<Self>>;
    /// The same, for writing.
    fn view_mut(buffer: &mut HostBuffer) -> Option<&mut [Self]>;
    /// Reads one value from its bytes.
    fn decode(little_endian: &[u8]) -> Self;
    /// Appends this value's bytes.
    fn encode(self, little_endian: &mut Vec<u8>);
    /// This value as an `f64`.
    fn widened(self) -> f64;
}

/// Implements [`Element`] and [`Stored`] for a type, given the name of its variant in [`DType`] and
/// [`HostBuffer`]. A type with no `to_le_bytes` also names one that has it, and the conversion back.
macro_rules! element {
    ($type:ty, $variant:ident, stored as $raw:ty, $from_raw:expr) => {
        impl Element for $type {
            const DTYPE: DType = DType::$variant;
        }

        impl Stored for $type {
            fn wrap(values: Values<Self>) -> HostBuffer {
                HostBuffer::$variant(values)
            }

            fn view(buffer: &HostBuffer) -> Option<&Values<Self>> {
                if let HostBuffer::$variant(values) = buffer { Some(values) } else { None }
            }

            fn view_mut(buffer: &mut HostBuffer) -> Option<&mut [Self]> {
                if let HostBuffer::$variant(values) = buffer { Some(values) } else { None }
            }

            fn decode(little_endian: &[u8]) -> Self {
                let bytes = std::array::from_fn(|i| little_endian[i]);
                $from_raw(<$raw>::from_le_bytes(bytes))
            }

            fn encode(self, little_endian: &mut Vec<u8>) {
                little_endian.extend_from_slice(&<$raw>::from(self).to_le_bytes());
            }

            fn widened(self) -> f64 {
                <$raw>::from(self) as f64
            }
        }
    };
    ($type:ty, $variant:ident) => {
        element!($type, $variant, stored as $type, std::convert::identity);
    };
}

element!(f32, F32);
element!(f64, F64);
element!(i32, I32);
element!(i64, I64);
element!(u8, U8);
element!(u32, U32);
element!(u64, U64);
element!(bool, Bool, stored as u8, |byte| byte != 0);

/// `with_element!(dtype, T => body)` evaluates `body` with `T` as the Rust type of `dtype`.
///
/// It expands to a `match` with a copy of `body` for each type.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_element!($dtype, $T => $body; F32 f32, F64 f64, I32 i32, I64 i64, U8 u8, U32 u32, U64 u64, Bool bool)
    };
    ($dtype:expr, $T:ident => $body:expr; $($variant:ident $type:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $type;
                $body
            })*
        }
    };
}
pub(crate) use with_element;
