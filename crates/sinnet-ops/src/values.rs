//! The memory behind a tensor on the CPU: its own, or another library's.

use std::any::Any;
use std::fmt;
use std::ops::{Deref, DerefMut};

/// Calls its argument once, while no other thread reads or writes lent memory.
pub type Exclusively = fn(&mut dyn FnMut());

/// Values that something else owns, such as a numpy array.
pub trait Loan<T>: Send + Sync {
    /// The values.
    fn values(&self) -> &[T];

    /// The values for writing. This is called only on a loan that [`writer`](Self::writer) returned,
    /// and only inside [`exclusively`](Self::exclusively).
    fn values_mut(&mut self) -> &mut [T];

    /// A writable loan of the same memory, or `None` if the memory is read-only.
    fn writer(&self) -> Option<Box<dyn Loan<T>>>;

    /// The lender's way to run a write while no other thread reads or writes lent memory.
    fn exclusively(&self) -> Exclusively;

    /// Whether anything but this loan can still reach the memory.
    fn has_other_users(&self) -> bool {
        true
    }

    /// Lets the lender recognise its own loans.
    fn owner(&self) -> &dyn Any;
}

/// A slice of values, owned or lent.
pub enum Values<T> {
    /// Memory that Sinnet allocated.
    Own(Vec<T>),
    /// Memory that another library owns.
    Lent(Box<dyn Loan<T>>),
}

impl<T> From<Vec<T>> for Values<T> {
    fn from(values: Vec<T>) -> Self {
        Self::Own(values)
    }
}

impl<T> FromIterator<T> for Values<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Self::Own(values.into_iter().collect())
    }
}

impl<T> Deref for Values<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::Own(values) => values,
            Self::Lent(loan) => loan.values(),
        }
    }
}

impl<T> DerefMut for Values<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Self::Own(values) => values,
            Self::Lent(loan) => loan.values_mut(),
        }
    }
}

/// A clone owns its values.
impl<T: Clone> Clone for Values<T> {
    fn clone(&self) -> Self {
        Self::Own(self.to_vec())
    }
}

impl<T: PartialEq> PartialEq for Values<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: fmt::Debug> fmt::Debug for Values<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
