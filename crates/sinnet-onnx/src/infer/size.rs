//! Symbolic sizes, such as `12 * batch * length`.

use std::hash::{DefaultHasher, Hash, Hasher};

/// A longer product becomes one new symbol, or repeated squaring would fill the memory.
const MAX_SYMBOLS: usize = 16;
/// An open axis is assumed to be shorter than 2^31. So do exporters, which write that for "to the end".
const AXIS_BITS: u32 = 31;

/// A number times some symbols. Each symbol stands for an unknown integer that is 0 or more.
///
/// Sizes that compare equal are equal at run time. Sizes that do not may still be.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Size {
    factor: i64,
    /// Sorted, so that equal products compare equal.
    symbols: Vec<Symbol>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Symbol {
    /// The hash of where it comes from, so the same origin gives the same symbol without a table.
    id: u64,
    /// The unknown integer is less than `2^bits`.
    bits: u32,
}

impl Symbol {
    fn new(origin: impl Hash, bits: u32) -> Self {
        let mut hasher = DefaultHasher::new();
        origin.hash(&mut hasher);
        Self { id: hasher.finish(), bits }
    }
}

impl Size {
    /// The unknown size of an axis. The same `origin`, such as a value's name and axis, gives the same size.
    pub(crate) fn symbol(origin: impl Hash) -> Self {
        Self { factor: 1, symbols: vec![Symbol::new(origin, AXIS_BITS)] }
    }

    /// A bound: the magnitude is at most `2^bits`, and less than that if there are symbols.
    pub(crate) fn bits(&self) -> u32 {
        let mut bits = self.factor.unsigned_abs().next_power_of_two().ilog2();
        for symbol in &self.symbols {
            bits = bits.saturating_add(symbol.bits);
        }
        bits
    }

    /// Whether this is sure to be 0 whenever `other`, which must have symbols, is 0.
    pub(crate) fn is_zero_whenever(&self, other: &Self) -> bool {
        self.is(0) || other.symbols.iter().all(|symbol| self.symbols.contains(symbol))
    }

    /// The size as a plain number, if it has no symbols.
    pub(crate) fn fixed(&self) -> Option<i64> {
        if self.symbols.is_empty() { Some(self.factor) } else { None }
    }

    /// The size as a plain number, if it has no symbols and is not negative.
    pub(crate) fn as_usize(&self) -> Option<usize> {
        self.fixed()?.try_into().ok()
    }

    pub(crate) fn is(&self, value: i64) -> bool {
        self.fixed() == Some(value)
    }

    pub(crate) fn may_be_negative(&self) -> bool {
        self.factor < 0
    }

    /// The product, unless it overflows.
    pub(crate) fn times(&self, other: &Self) -> Option<Self> {
        let factor = self.factor.checked_mul(other.factor)?;
        if factor == 0 {
            return Some(Self::from(0));
        }
        let mut symbols = [&self.symbols[..], &other.symbols].concat();
        symbols.sort_unstable();
        if symbols.len() > MAX_SYMBOLS {
            let product = Self { factor: 1, symbols };
            symbols = vec![Symbol::new(&product, product.bits())];
        }
        Some(Self { factor, symbols })
    }

    /// The product of all `sizes`, unless it overflows.
    pub(crate) fn product<'a>(sizes: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let mut product = Self::from(1);
        for size in sizes {
            product = product.times(size)?;
        }
        Some(product)
    }

    /// The sum, unless it overflows or its sign is unknown.
    pub(crate) fn plus(&self, other: &Self) -> Option<Self> {
        if self.factor == 0 {
            return Some(other.clone());
        }
        if other.factor == 0 {
            return Some(self.clone());
        }
        if self.symbols == other.symbols {
            let factor = self.factor.checked_add(other.factor)?;
            let symbols = if factor == 0 { Vec::new() } else { self.symbols.clone() };
            return Some(Self { factor, symbols });
        }
        if self.may_be_negative() || other.may_be_negative() {
            return None;
        }
        // A sum such as `a + b` is no product, so it becomes a symbol of its own.
        let bits = self.bits().max(other.bits()).saturating_add(1);
        Some(Self { factor: 1, symbols: vec![Symbol::new(("sum", self, other), bits)] })
    }

    /// The difference, unless it overflows or its sign is unknown.
    pub(crate) fn minus(&self, other: &Self) -> Option<Self> {
        self.plus(&other.times(&Self::from(-1))?)
    }

    /// The quotient, if there is sure to be no remainder. It holds only where `divisor` is not 0.
    pub(crate) fn divided_by(&self, divisor: &Self) -> Option<Self> {
        let mut symbols = self.symbols.clone();
        for symbol in &divisor.symbols {
            let Ok(position) = symbols.binary_search(symbol) else { return None };
            symbols.remove(position);
        }
        if self.factor.checked_rem(divisor.factor)? != 0 {
            return None;
        }
        Some(Self { factor: self.factor / divisor.factor, symbols })
    }

    /// The size of the axis that these two broadcast to, unless they cannot.
    fn broadcast(&self, other: &Self) -> Option<Self> {
        if self == other {
            return Some(self.clone());
        }
        match (self.fixed(), other.fixed()) {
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

/// The shape that two shapes broadcast to by numpy's rule, unless they cannot.
pub(crate) fn broadcast(a: &[Size], b: &[Size]) -> Option<Vec<Size>> {
    let (longer, shorter) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let (leading, shared) = longer.split_at(longer.len() - shorter.len());
    let mut shape = Vec::with_capacity(longer.len());
    shape.extend_from_slice(leading);
    for (size, other) in shared.iter().zip(shorter) {
        shape.push(size.broadcast(other)?);
    }
    Some(shape)
}

/// A shape as plain numbers, if it has no symbols.
pub(crate) fn fixed_shape(shape: &[Size]) -> Option<Vec<usize>> {
    shape.iter().map(Size::as_usize).collect()
}
