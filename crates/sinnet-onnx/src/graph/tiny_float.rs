//! Floats of eight bits or fewer.

/// The layout of such a float: from the highest bit down, a sign, an exponent and a mantissa.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct TinyFloat {
    pub(super) mantissa_bits: u32,
    /// What is subtracted from the stored exponent.
    pub(super) bias: i32,
    pub(super) nan: Nan,
}

/// Which bit patterns stand for NaN.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Nan {
    /// None does.
    Never,
    /// Those whose exponent and mantissa are all ones.
    AllOnes,
    /// The one that would be -0.
    NegativeZero,
    /// Those with the highest exponent, except that a mantissa of 0 is an infinity.
    Ieee,
}

impl TinyFloat {
    /// The value of `pattern`, a float that is `bits` wide.
    pub(super) fn decode(self, pattern: u64, bits: usize) -> f64 {
        let sign_bit: u64 = 1 << (bits - 1);
        let is_negative = pattern & sign_bit != 0;
        let magnitude_mask = sign_bit - 1;
        let magnitude_bits = pattern & magnitude_mask;

        let exponent = magnitude_bits >> self.mantissa_bits;
        let is_highest_exponent = exponent == magnitude_mask >> self.mantissa_bits;
        let mantissa_count: u64 = 1 << self.mantissa_bits;
        let fraction = (magnitude_bits % mantissa_count) as f64 / mantissa_count as f64;

        let magnitude = match self.nan {
            Nan::AllOnes if magnitude_bits == magnitude_mask => f64::NAN,
            Nan::NegativeZero if pattern == sign_bit => f64::NAN,
            Nan::Ieee if is_highest_exponent && fraction == 0.0 => f64::INFINITY,
            Nan::Ieee if is_highest_exponent => f64::NAN,
            // A subnormal number has no implied leading 1.
            _ if exponent == 0 => fraction * 2f64.powi(1 - self.bias),
            _ => (1.0 + fraction) * 2f64.powi(exponent as i32 - self.bias),
        };
        if is_negative { -magnitude } else { magnitude }
    }
}
