//! The forms in which cross-entropy takes the right answers.

use crate::Tensor;

/// The right answers for the rows of one tensor. Pass any type that converts to it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Labels<'a> {
    /// A class number for each row.
    Classes(&'a [usize]),
    /// A class name for each row.
    Names(Vec<&'a str>),
    /// Integer class numbers `(rows)`, or float probabilities `(rows, classes)`.
    Tensor(&'a Tensor),
}

impl<'a> From<&'a [usize]> for Labels<'a> {
    fn from(classes: &'a [usize]) -> Self {
        Self::Classes(classes)
    }
}

impl<'a> From<&'a Vec<usize>> for Labels<'a> {
    fn from(classes: &'a Vec<usize>) -> Self {
        Self::Classes(classes)
    }
}

impl<'a> From<Vec<&'a str>> for Labels<'a> {
    fn from(names: Vec<&'a str>) -> Self {
        Self::Names(names)
    }
}

impl<'a> From<&'a Tensor> for Labels<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self::Tensor(tensor)
    }
}
