//! The types of tensors' elements, and their bit patterns.

use std::fmt;

use half::{bf16, f16};

/// The type of a tensor's elements, by its number in the ONNX schema.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DataType(pub i32);

/// What the bits of an element mean.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Float,
    Tiny(TinyFloat),
    Signed,
    Unsigned,
    Bool,
    /// Strings, complex numbers, and types newer than this list.
    Other,
}

/// A float of eight bits or fewer.
#[derive(Clone, Copy, PartialEq)]
struct TinyFloat {
    mantissa_bits: u32,
    bias: i32,
    nan: Nan,
}

#[derive(Clone, Copy, PartialEq)]
enum Nan {
    Never,
    AllOnes,
    NegativeZero,
    /// The highest exponent holds the infinities and NaN.
    Ieee,
}

const fn tiny(mantissa_bits: u32, bias: i32, nan: Nan) -> Kind {
    Kind::Tiny(TinyFloat { mantissa_bits, bias, nan })
}

macro_rules! data_types {
    ($($constant:ident = $number:literal, $name:literal, $bits:literal, $kind:expr;)*) => {
        impl DataType {
            $(#[doc = concat!("`", $name, "`.")] pub const $constant: Self = Self($number);)*

            fn row(self) -> Option<(&'static str, usize, Kind)> {
                match self.0 {
                    $($number => Some(($name, $bits, $kind)),)*
                    _ => None,
                }
            }
        }
    };
}

// The names are numpy's and ml_dtypes'.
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
        (1..)
            .map(Self)
            .map_while(|ty| Some((ty, ty.row()?.0)))
            .find(|row| row.1 == name)
            .map(|row| row.0)
    }

    /// Whether this is a float of any width.
    pub fn is_float(self) -> bool {
        matches!(self.kind(), Kind::Float | Kind::Tiny(_))
    }

    /// Whether this is an integer of any width. `bool` is none.
    pub fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Signed | Kind::Unsigned)
    }

    /// The width of an element. Strings and unknown types have none.
    pub fn bits(self) -> Option<usize> {
        self.row().map(|row| row.1).filter(|&bits| bits > 0)
    }

    fn kind(self) -> Kind {
        self.row().map_or(Kind::Other, |row| row.2)
    }

    /// Floats, integers and `bool`.
    pub(crate) fn is_real(self) -> bool {
        self.kind() != Kind::Other
    }

    /// The floats that operators compute in: those of 16 bits and more.
    pub(crate) fn is_wide_float(self) -> bool {
        self.kind() == Kind::Float
    }

    /// The bytes of an element, unless several share one.
    pub(crate) fn size(self) -> Option<usize> {
        self.bits().filter(|bits| bits % 8 == 0).map(|bits| bits / 8)
    }

    pub(crate) fn byte_count(self, elements: usize) -> Option<usize> {
        Some(elements.checked_mul(self.bits()?)?.div_ceil(8))
    }

    /// The least and the greatest value of an integer type or `bool`.
    pub fn integer_range(self) -> Option<(i128, i128)> {
        let bits = self.bits()?;
        match self.kind() {
            Kind::Signed => Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1)),
            Kind::Unsigned => Some((0, (1 << bits) - 1)),
            Kind::Bool => Some((0, 1)),
            _ => None,
        }
    }

    /// The distance from 1 to the next float.
    pub(crate) fn epsilon(self) -> Option<f64> {
        match self {
            Self::F64 => Some(f64::EPSILON),
            Self::F32 => Some(f32::EPSILON.into()),
            Self::F16 => Some(f16::EPSILON.into()),
            Self::BF16 => Some(bf16::EPSILON.into()),
            _ => None,
        }
    }

    pub(super) fn decode_integer(self, pattern: u64) -> i128 {
        match self.row() {
            Some((_, bits, Kind::Signed)) => {
                ((pattern << (64 - bits)) as i64 >> (64 - bits)).into()
            }
            Some((_, _, Kind::Bool)) => (pattern != 0).into(),
            _ => pattern.into(),
        }
    }

    pub(super) fn decode_float(self, pattern: u64) -> f64 {
        match self {
            Self::F32 => f32::from_bits(pattern as u32).into(),
            Self::F64 => f64::from_bits(pattern),
            Self::F16 => f16::from_bits(pattern as u16).into(),
            Self::BF16 => bf16::from_bits(pattern as u16).into(),
            // All exponent: no sign, and no zero.
            Self::F8_E8M0 if pattern == 255 => f64::NAN,
            Self::F8_E8M0 => 2f64.powi(pattern as i32 - 127),
            _ => match self.row() {
                Some((_, bits, Kind::Tiny(format))) => format.decode(pattern, bits),
                _ => self.decode_integer(pattern) as f64,
            },
        }
    }

    /// The nearest float. An integer type drops the fraction, and stops at the ends of its range.
    pub(super) fn encode_float(self, value: f64) -> u64 {
        match self {
            Self::F32 => (value as f32).to_bits().into(),
            Self::F64 => value.to_bits(),
            Self::F16 => f16::from_f64(value).to_bits().into(),
            Self::BF16 => bf16::from_f64(value).to_bits().into(),
            Self::BOOL => (value != 0.0).into(),
            _ => match self.integer_range() {
                Some((low, high)) => (value as i128).clamp(low, high) as u64,
                None => {
                    let distance = |pattern: &u64| (self.decode_float(*pattern) - value).abs();
                    let patterns = 0..1 << self.bits().unwrap_or(0).min(8);
                    patterns.min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(0)
                }
            },
        }
    }

    /// `value` as this type holds it.
    pub(crate) fn round(self, value: f64) -> f64 {
        self.decode_float(self.encode_float(value))
    }
}

impl TinyFloat {
    fn decode(self, pattern: u64, bits: usize) -> f64 {
        let sign_bit = 1 << (bits - 1);
        let (size, steps) = (pattern & (sign_bit - 1), 1 << self.mantissa_bits);
        let (exponent, mantissa) = (size / steps, size % steps);
        let scaled = |units: u64, exponent: u64| {
            units as f64 / steps as f64 * 2f64.powi(exponent as i32 - self.bias)
        };
        let value = match self.nan {
            Nan::AllOnes if size == sign_bit - 1 => f64::NAN,
            Nan::NegativeZero if pattern == sign_bit => f64::NAN,
            Nan::Ieee if size == sign_bit - steps => f64::INFINITY,
            Nan::Ieee if size > sign_bit - steps => f64::NAN,
            _ if exponent == 0 => scaled(mantissa, 1),
            _ => scaled(steps + mantissa, exponent),
        };
        if pattern & sign_bit == 0 { value } else { -value }
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.row() {
            Some((name, ..)) => f.write_str(name),
            None => write!(f, "type {}", self.0),
        }
    }
}

impl fmt::Debug for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
