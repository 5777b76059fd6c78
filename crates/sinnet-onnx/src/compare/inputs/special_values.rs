//! Putting NaN, infinities, zeros or a large mean into a generated tensor.

use sinnet_ops::RandomStream;

use super::roles::Role;
use crate::graph::{DataType, Tensor};

/// A kind of value at which a wrong rewrite tends to show.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::compare) enum SpecialValue {
    NotANumber,
    /// With either sign.
    Infinity,
    /// With either sign.
    Zero,
    /// Values that differ little from a large mean.
    LargeMean,
}

impl SpecialValue {
    pub(super) const ALL: [Self; 4] =
        [Self::NotANumber, Self::Infinity, Self::Zero, Self::LargeMean];

    pub(super) fn is_finite(self) -> bool {
        matches!(self, Self::Zero | Self::LargeMean)
    }

    /// Whether an input may take this value. Indices, sizes and masks may not, and the caller's range holds.
    pub(super) fn suits(
        self,
        tensor: &Tensor,
        role: &Role,
        given_range: Option<(f64, f64)>,
    ) -> bool {
        if tensor.is_empty() || role.is_index_or_size() || role.is_mask {
            return false;
        }
        let data_type = tensor.data_type();
        if self == Self::Zero {
            let is_number = data_type.is_wide_float() || data_type.integer_range().is_some();
            is_number && given_range.is_none_or(|(low, high)| (low..=high).contains(&0.0))
        } else {
            data_type.is_wide_float() && given_range.is_none()
        }
    }

    /// `tensor` with this value in some or all places. Places and signs change from round to round.
    pub(super) fn put_into(
        self,
        tensor: &Tensor,
        round: usize,
        random: &mut RandomStream,
    ) -> Tensor {
        let data_type = tensor.data_type();
        let one_in = self.rarity(round, tensor.len());
        let guaranteed_index = random.below(tensor.len());
        let elements = (0..tensor.len()).map(|index| {
            let ordinary = tensor.float_at(index);
            let is_replaced = index == guaranteed_index || random.below(one_in) == 0;
            if !is_replaced {
                return ordinary;
            }
            let is_negative = self.choose_is_negative(round, random);
            let magnitude = match self {
                Self::NotANumber => return f64::NAN,
                Self::Infinity => f64::INFINITY,
                Self::Zero => 0.0,
                Self::LargeMean => large_mean(data_type) + ordinary,
            };
            if is_negative { -magnitude } else { magnitude }
        });
        Tensor::from_floats(data_type, tensor.shape().to_vec(), elements)
    }

    /// One in how many elements is replaced.
    fn rarity(self, round: usize, element_count: usize) -> usize {
        match self {
            Self::LargeMean => 1,
            // The first round replaces all, since an empty mask is all zeros.
            Self::Zero => [1, 4, 2][round % 3],
            // The first rounds replace few, since one NaN soon spreads to all outputs.
            Self::NotANumber | Self::Infinity => [4, element_count, 1][round % 3],
        }
    }

    fn choose_is_negative(self, round: usize, random: &mut RandomStream) -> bool {
        // Mixed signs would make the mean small again.
        if self == Self::LargeMean {
            return round % 2 == 1;
        }
        match round % 4 {
            1 => true,
            2 => false,
            _ => random.below(2) == 0,
        }
    }
}

/// A mean so large that a difference of 1 still shows in a value, but is lost in the value's square.
fn large_mean(data_type: DataType) -> f64 {
    match data_type {
        DataType::F64 => 1e9,
        DataType::F32 => 1e4,
        DataType::F16 => 100.0,
        _ => 30.0,
    }
}
