//! The types of tensors' elements, and their bit patterns.

use std::fmt;

use half::{bf16, f16};

use super::tiny_float::{Nan, TinyFloat};

/// The type of a tensor's elements, by its number in the ONNX schema.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DataType(pub i32);

/// What the bits of an element mean.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A float of 16 bits or more.
    Float,
    Tiny(TinyFloat),
    Signed,
    Unsigned,
    Bool,
    /// Strings, complex numbers, and types newer than this list.
    Other,
}

/// What Sinnet knows of one type.
struct Info {
    name: &'static str,
    /// The width of an element, which is 0 for strings.
    bits: usize,
    kind: Kind,
}

const fn tiny(mantissa_bits: u32, bias: i32, nan: Nan) -> Kind {
    Kind::Tiny(TinyFloat { mantissa_bits, bias, nan })
}

/// Defines a constant for each type, and the function that looks up a type's [`Info`].
macro_rules! data_types {
    ($($constant:ident = $number:literal, $name:literal, $bits:literal, $kind:expr;)*) => {
        impl DataType {
            $(#[doc = concat!("`", $name, "`.")] pub const $constant: Self = Self($number);)*

            fn info(self) -> Option<Info> {
                match self.0 {
                    $($number => Some(Info { name: $name, bits: $bits, kind: $kind }),)*
                    _ => None,
                }
            }
        }
    };
}

// The constant, its number in the schema, its name in numpy or ml_dtypes, its bits, and its kind.
data_types! {
    F32 = 1, "float32", 32, Kind::Float;
    U8 = 2, "uint8", 8, Kind::Unsigned;
    I8 = 3, "int8", 8, Kind::Signed;
    U16 = 4, "uint16", 16, Kind::Unsigned;
    I16 = 5, "int16", 16, Kind::Signed;
    I32 = 6, "int32", 32, Kind::Signed;
    I64 = 7, "int64", 64, Kind::Signed;
    STRING = 8, "string", 0, Kind::Other;
    BOOL = 9, "bool", 8, Kind::Bool;
    F16 = 10, "float16", 16, Kind::Float;
    F64 = 11, "float64", 64, Kind::Float;
    U32 = 12, "uint32", 32, Kind::Unsigned;
    U64 = 13, "uint64", 64, Kind::Unsigned;
    COMPLEX64 = 14, "complex64", 64, Kind::Other;
    COMPLEX128 = 15, "complex128", 128, Kind::Other;
    BF16 = 16, "bfloat16", 16, Kind::Float;
    F8_E4M3FN = 17, "float8_e4m3fn", 8, tiny(3, 7, Nan::AllOnes);
    F8_E4M3FNUZ = 18, "float8_e4m3fnuz", 8, tiny(3, 8, Nan::NegativeZero);
    F8_E5M2 = 19, "float8_e5m2", 8, tiny(2, 15, Nan::Ieee);
    F8_E5M2FNUZ = 20, "float8_e5m2fnuz", 8, tiny(2, 16, Nan::NegativeZero);
    U4 = 21, "uint4", 4, Kind::Unsigned;
    I4 = 22, "int4", 4, Kind::Signed;
    F4_E2M1 = 23, "float4_e2m1fn", 4, tiny(1, 1, Nan::Never);
    F8_E8M0 = 24, "float8_e8m0fnu", 8, tiny(0, 127, Nan::AllOnes);
    U2 = 25, "uint2", 2, Kind::Unsigned;
    I2 = 26, "int2", 2, Kind::Signed;
    F6_E2M3 = 27, "float6_e2m3fn", 6, tiny(3, 1, Nan::Never);
    F6_E3M2 = 28, "float6_e3m2fn", 6, tiny(2, 3, Nan::Never);
}

impl DataType {
    /// The type that numpy or `ml_dtypes` calls `name`, such as `float32`.
    pub fn from_name(name: &str) -> Option<Self> {
        // The types are numbered from 1, with no gaps.
        let mut known = (1..).map(Self).take_while(|data_type| data_type.info().is_some());
        known.find(|data_type| data_type.info().is_some_and(|info| info.name == name))
    }

    /// Whether this is a float of any width.
    pub fn is_float(self) -> bool {
        matches!(self.kind(), Kind::Float | Kind::Tiny(_))
    }

    /// Whether this is an integer of any width. `bool` does not count.
    pub fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Signed | Kind::Unsigned)
    }

    /// The width of an element in bits, or `None` for strings and unknown types.
    pub fn bits(self) -> Option<usize> {
        self.info().map(|info| info.bits).filter(|&bits| bits > 0)
    }

    fn kind(self) -> Kind {
        self.info().map_or(Kind::Other, |info| info.kind)
    }

    /// Whether this is a float, an integer or `bool`.
    pub(crate) fn is_real(self) -> bool {
        self.kind() != Kind::Other
    }

    /// Whether this is a float of 16 bits or more, the kind that operators compute in.
    pub(crate) fn is_wide_float(self) -> bool {
        self.kind() == Kind::Float
    }

    /// For a complex type, the type of its real and imaginary parts.
    pub(crate) fn complex_part(self) -> Option<Self> {
        match self {
            Self::COMPLEX64 => Some(Self::F32),
            Self::COMPLEX128 => Some(Self::F64),
            _ => None,
        }
    }

    /// The width of an element in bytes, or `None` if that is no whole number.
    pub(crate) fn size(self) -> Option<usize> {
        self.bits().filter(|bits| bits % 8 == 0).map(|bits| bits / 8)
    }

    /// The bytes that so many elements take, or `None` if the width is unknown or the count overflows.
    pub(crate) fn byte_count(self, elements: usize) -> Option<usize> {
        Some(elements.checked_mul(self.bits()?)?.div_ceil(8))
    }

    /// The least and the greatest value of an integer type or `bool`, such as `(-128, 127)` for `int8`.
    /// It is `None` for any other type.
    pub fn integer_range(self) -> Option<(i128, i128)> {
        let bits = self.bits()?;
        match self.kind() {
            Kind::Signed => Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1)),
            Kind::Unsigned => Some((0, (1 << bits) - 1)),
            Kind::Bool => Some((0, 1)),
            _ => None,
        }
    }

    /// The distance from 1 to the next float, for floats of 16 bits or more.
    pub(crate) fn epsilon(self) -> Option<f64> {
        match self {
            Self::F64 => Some(f64::EPSILON),
            Self::F32 => Some(f32::EPSILON.into()),
            Self::F16 => Some(f16::EPSILON.into()),
            Self::BF16 => Some(bf16::EPSILON.into()),
            _ => None,
        }
    }

    /// The value of an integer or `bool` whose bits are the lowest of `pattern`.
    pub(super) fn decode_integer(self, pattern: u64) -> i128 {
        match self.info() {
            Some(Info { bits, kind: Kind::Signed, .. }) => {
                // Shifting up and back down fills the unused bits with the sign.
                let unused_bits = 64 - bits;
                let shifted_up = (pattern << unused_bits) as i64;
                (shifted_up >> unused_bits).into()
            }
            Some(Info { kind: Kind::Bool, .. }) => (pattern != 0).into(),
            _ => pattern.into(),
        }
    }

    /// The value of an element of any real type whose bits are the lowest of `pattern`.
    pub(super) fn decode_float(self, pattern: u64) -> f64 {
        match self {
            Self::F32 => f32::from_bits(pattern as u32).into(),
            Self::F64 => f64::from_bits(pattern),
            Self::F16 => f16::from_bits(pattern as u16).into(),
            Self::BF16 => bf16::from_bits(pattern as u16).into(),
            // All its bits are the exponent, so it has no sign and no zero.
            Self::F8_E8M0 if pattern == 255 => f64::NAN,
            Self::F8_E8M0 => 2f64.powi(pattern as i32 - 127),
            _ => match self.info() {
                Some(Info { bits, kind: Kind::Tiny(format), .. }) => format.decode(pattern, bits),
                _ => self.decode_integer(pattern) as f64,
            },
        }
    }

    /// The bits of `value` in this type. A float type takes the nearest value. An integer type drops
    /// the fraction, and clamps to its range.
    pub(super) fn encode_float(self, value: f64) -> u64 {
        match self {
            Self::F32 => (value as f32).to_bits().into(),
            Self::F64 => value.to_bits(),
            Self::F16 => f16::from_f64(value).to_bits().into(),
            Self::BF16 => bf16::from_f64(value).to_bits().into(),
            Self::BOOL => (value != 0.0).into(),
            _ => match self.integer_range() {
                Some((low, high)) => (value as i128).clamp(low, high) as u64,
                None => self.nearest_tiny_float(value),
            },
        }
    }

    /// A tiny float has at most 256 values, so trying each is simpler than rounding by its rules.
    fn nearest_tiny_float(self, value: f64) -> u64 {
        let distance = |pattern: &u64| (self.decode_float(*pattern) - value).abs();
        let pattern_count = 1 << self.bits().unwrap_or(0).min(8);
        (0..pattern_count).min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(0)
    }

    /// `value` after it has been stored in this type and read back.
    pub(crate) fn round(self, value: f64) -> f64 {
        self.decode_float(self.encode_float(value))
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.info() {
            Some(info) => f.write_str(info.name),
            None => write!(f, "type {}", self.0),
        }
    }
}

impl fmt::Debug for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
