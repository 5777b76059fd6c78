//! Sizes that are known only in part.

use std::hash::{DefaultHasher, Hash, Hasher};

/// A number times some symbols, each of which stands for a number that is not negative. It may be 0.
///
/// Equal sizes are equal at run time; unequal ones may be too.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Size {
    factor: i64,
    /// Sorted.
    symbols: Vec<Symbol>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Symbol {
    /// The hash of where it comes from, so the same origin gives the same symbol without a table.
    id: u64,
    /// It is less than 2 to this power.
    bits: u32,
}

/// Longer products become one symbol, or repeated squaring would fill the memory.
const MOST_SYMBOLS: usize = 16;
/// An open axis is taken to be shorter than 2^31, as exporters take it when they write that for "to the end".
const AXIS_BITS: u32 = 31;

impl Size {
    /// The unknown size of an axis.
    pub(crate) fn symbol(origin: impl Hash) -> Self {
        Self::symbol_of_bits(origin, AXIS_BITS)
    }

    fn symbol_of_bits(origin: impl Hash, bits: u32) -> Self {
        let mut hasher = DefaultHasher::new();
        origin.hash(&mut hasher);
        Self { factor: 1, symbols: vec![Symbol { id: hasher.finish(), bits }] }
    }

    /// Its absolute value is at most 2 to this power, and less than that if it has symbols.
    pub(crate) fn bits(&self) -> u32 {
        let factor_bits = self.factor.unsigned_abs().next_power_of_two().ilog2();
        self.symbols.iter().fold(factor_bits, |bits, symbol| bits.saturating_add(symbol.bits))
    }

    /// Whether this is sure to be 0 whenever `other`, which has symbols, is.
    pub(crate) fn is_zero_with(&self, other: &Self) -> bool {
        self.is(0) || other.symbols.iter().all(|symbol| self.symbols.contains(symbol))
    }

    pub(crate) fn fixed(&self) -> Option<i64> {
        self.symbols.is_empty().then_some(self.factor)
    }

    pub(crate) fn count(&self) -> Option<usize> {
        self.fixed()?.try_into().ok()
    }

    pub(crate) fn is(&self, value: i64) -> bool {
        self.fixed() == Some(value)
    }

    pub(crate) fn may_be_negative(&self) -> bool {
        self.factor < 0
    }

    pub(crate) fn times(&self, other: &Self) -> Option<Self> {
        let factor = self.factor.checked_mul(other.factor)?;
        let mut symbols =
            if factor == 0 { Vec::new() } else { [&self.symbols[..], &other.symbols].concat() };
        symbols.sort_unstable();
        if symbols.len() > MOST_SYMBOLS {
            let product = Self { factor: 1, symbols };
            symbols = Self::symbol_of_bits(&product, product.bits()).symbols;
        }
        Some(Self { factor, symbols })
    }

    pub(crate) fn product<'a>(sizes: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        sizes.into_iter().try_fold(Self::from(1), |product, size| product.times(size))
    }

    pub(crate) fn plus(&self, other: &Self) -> Option<Self> {
        match (self.factor, other.factor) {
            (0, _) => Some(other.clone()),
            (_, 0) => Some(self.clone()),
            (a, b) if self.symbols == other.symbols => {
                Self { factor: 1, ..self.clone() }.times(&a.checked_add(b)?.into())
            }
            (1.., 1..) => {
                let bits = self.bits().max(other.bits()).saturating_add(1);
                Some(Self::symbol_of_bits(("sum", self, other), bits))
            }
            _ => None,
        }
    }

    /// The quotient, if there is sure to be no remainder. It holds only where `other` is not 0.
    pub(crate) fn over(&self, other: &Self) -> Option<Self> {
        let mut symbols = self.symbols.clone();
        for symbol in &other.symbols {
            symbols.remove(symbols.binary_search(symbol).ok()?);
        }
        (self.factor.checked_rem(other.factor)? == 0)
            .then(|| Self { factor: self.factor / other.factor, symbols })
    }

    /// The size of an axis on which these two meet, unless they cannot.
    pub(crate) fn broadcast(&self, other: &Self) -> Option<Self> {
        match (self.fixed(), other.fixed()) {
            _ if self == other => Some(self.clone()),
            (Some(1), _) => Some(other.clone()),
            (_, Some(1)) => Some(self.clone()),
            (Some(_), Some(_)) => None,
            (Some(_), None) => Some(self.clone()),
            (None, Some(_)) => Some(other.clone()),
            // Either may turn out to be 1.
            (None, None) => Some(Self::symbol(("broadcast", self, other))),
        }
    }
}

impl From<i64> for Size {
    fn from(factor: i64) -> Self {
        Self { factor, symbols: Vec::new() }
    }
}

/// numpy's rule for two shapes.
pub(crate) fn broadcast(a: &[Size], b: &[Size]) -> Option<Vec<Size>> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let (own, shared) = long.split_at(long.len() - short.len());
    own.iter()
        .cloned()
        .map(Some)
        .chain(shared.iter().zip(short).map(|(a, b)| a.broadcast(b)))
        .collect()
}

/// A shape that has no symbols, as numbers.
pub(crate) fn counts(shape: &[Size]) -> Option<Vec<usize>> {
    shape.iter().map(Size::count).collect()
}
