//! The Rust types that tensors are made from and read as.

use super::DataType;

/// A Rust type that a [`Tensor`](super::Tensor) can hold: a float, an integer or `bool`.
pub trait Element: Copy + sealed::Bits {
    /// The ONNX type.
    const DATA_TYPE: DataType;
}

mod sealed {
    /// Converts to and from a `u64` whose lowest bits are the element's. Other crates cannot name this
    /// trait, and so cannot implement `Element`.
    pub trait Bits {
        fn pattern(self) -> u64;
        fn from_pattern(pattern: u64) -> Self;
    }
}

macro_rules! float_elements {
    ($($rust:ty => $onnx:ident),*) => {$(
        impl Element for $rust {
            const DATA_TYPE: DataType = DataType::$onnx;
        }

        impl sealed::Bits for $rust {
            fn pattern(self) -> u64 {
                self.to_bits() as _
            }

            fn from_pattern(pattern: u64) -> Self {
                Self::from_bits(pattern as _)
            }
        }
    )*};
}

macro_rules! integer_elements {
    ($($rust:ty => $onnx:ident),*) => {$(
        impl Element for $rust {
            const DATA_TYPE: DataType = DataType::$onnx;
        }

        impl sealed::Bits for $rust {
            fn pattern(self) -> u64 {
                self as _
            }

            fn from_pattern(pattern: u64) -> Self {
                pattern as _
            }
        }
    )*};
}

float_elements!(f32 => F32, f64 => F64);
integer_elements!(i8 => I8, i16 => I16, i32 => I32, i64 => I64);
integer_elements!(u8 => U8, u16 => U16, u32 => U32, u64 => U64);

impl Element for bool {
    const DATA_TYPE: DataType = DataType::BOOL;
}

impl sealed::Bits for bool {
    fn pattern(self) -> u64 {
        self.into()
    }

    fn from_pattern(pattern: u64) -> Self {
        pattern != 0
    }
}
