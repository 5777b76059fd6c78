//! What flows between layers.

use std::any::Any;
use std::sync::Arc;

use crate::{Error, Ops, Padded, Ragged, Result, Tensor};

/// A list of tensors that differ only in their first axis: Thinc's `List[Floats2d]`.
///
/// It is stored like a [`Ragged`], so converting between the two costs nothing. They differ in
/// how [`with_array`](crate::layers::with_array) treats them: it pads only this one.
#[derive(Clone, Debug, PartialEq)]
pub struct Sequences(Ragged);

impl Sequences {
    /// Cuts the rows of `data` into sequences.
    pub fn new(data: Tensor, lengths: &[usize]) -> Result<Self> {
        Ok(Self(Ragged::new(data, lengths)?))
    }

    /// Joins one or more tensors in main memory.
    pub fn from_tensors(tensors: &[Tensor]) -> Result<Self> {
        Ok(Self(Ops::cpu().join(tensors)?))
    }

    /// A copy of each sequence in main memory.
    pub fn to_tensors(&self) -> Result<Vec<Tensor>> {
        Ok(Ops::cpu().split(&self.0.with_data(self.data().to_host()?)?)?)
    }

    /// The joined rows.
    pub fn data(&self) -> &Tensor {
        self.0.data()
    }

    /// The number of rows in each sequence.
    pub fn lengths(&self) -> &[usize] {
        self.0.lengths()
    }
}

impl From<Ragged> for Sequences {
    fn from(ragged: Ragged) -> Self {
        Self(ragged)
    }
}

impl From<Sequences> for Ragged {
    fn from(sequences: Sequences) -> Self {
        sequences.0
    }
}

/// Any input, output or gradient of a layer. Cloning copies no tensor's values.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Value {
    /// One array.
    Tensor(Tensor),
    /// Sequences with their rows joined.
    Ragged(Ragged),
    /// Sequences padded to one length.
    Padded(Padded),
    /// A list of arrays.
    Sequences(Sequences),
    /// A fixed number of values.
    Tuple(Vec<Value>),
    /// A caller's own object, which combinators pass through.
    Opaque(Arc<dyn Any + Send + Sync>),
}

impl Value {
    /// The one tensor that holds the rows of a tensor, or of any kind of sequences.
    pub fn rows(&self) -> Result<&Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            Self::Ragged(ragged) | Self::Sequences(Sequences(ragged)) => Ok(ragged.data()),
            Self::Padded(padded) => Ok(padded.data()),
            _ => Err(self.not_rows()),
        }
    }

    /// A value of the same kind and lengths around other rows.
    pub fn with_rows(&self, rows: Tensor) -> Result<Self> {
        Ok(match self {
            Self::Tensor(_) => Self::Tensor(rows),
            Self::Ragged(ragged) => Self::Ragged(ragged.with_data(rows)?),
            Self::Sequences(Sequences(ragged)) => {
                Self::Sequences(Sequences(ragged.with_data(rows)?))
            }
            Self::Padded(padded) => Self::Padded(padded.with_data(rows)?),
            _ => return Err(self.not_rows()),
        })
    }

    /// The width that layers infer their dims from: the size of the last axis, or for a vector of
    /// class numbers, the largest plus one.
    pub fn width(&self) -> Result<usize> {
        if let Self::Tuple(items) = self {
            return items.first().map_or(Ok(0), Self::width);
        }
        let rows = self.rows()?;
        match rows.shape() {
            [] => Ok(0),
            [_] => Ok((rows.to_f64_vec()?.into_iter().fold(-1.0, f64::max) + 1.0) as usize),
            [.., width] => Ok(*width),
        }
    }

    /// This value on the device of `ops`.
    pub fn to_ops(&self, ops: &Ops) -> Result<Self> {
        match self {
            Self::Tuple(items) => {
                items.iter().map(|item| item.to_ops(ops)).collect::<Result<_>>().map(Self::Tuple)
            }
            Self::Opaque(_) => Ok(self.clone()),
            _ => self.with_rows(ops.upload(self.rows()?)?),
        }
    }

    /// The sum of two values of one layout. Ids and opaque objects have no gradient to add up,
    /// so for them it is `self`.
    pub(crate) fn plus_gradient(self, other: &Self, ops: &Ops) -> Result<Self> {
        match (&self, other) {
            (Self::Opaque(_), _) => Ok(self),
            (Self::Tuple(left), Self::Tuple(right)) if left.len() == right.len() => {
                let sums = left
                    .iter()
                    .zip(right)
                    .map(|(left, right)| left.clone().plus_gradient(right, ops));
                sums.collect::<Result<_>>().map(Self::Tuple)
            }
            _ if !self.rows()?.dtype().is_float() => Ok(self),
            _ => self.plus(other, ops),
        }
    }

    /// The sum of two values of one layout.
    pub(crate) fn plus(&self, other: &Self, ops: &Ops) -> Result<Self> {
        self.layout().expect("a summand that is", other)?;
        self.with_rows(ops.add(self.rows()?, other.rows()?)?)
    }

    pub(crate) fn layout(&self) -> Layout {
        let (lengths, indices) = match self {
            Self::Ragged(ragged) | Self::Sequences(Sequences(ragged)) => {
                (ragged.lengths(), &[][..])
            }
            Self::Padded(padded) => (padded.lengths(), padded.indices()),
            _ => (&[][..], &[][..]),
        };
        let shape = self.rows().ok().map(|rows| rows.shape().to_vec());
        Layout { kind: self.kind(), shape, lengths: lengths.to_vec(), indices: indices.to_vec() }
    }

    fn not_rows(&self) -> Error {
        Error::mismatch("a tensor or sequences", self.kind())
    }

    fn kind(&self) -> &'static str {
        match self {
            Self::Tensor(_) => "a Tensor",
            Self::Ragged(_) => "a Ragged",
            Self::Padded(_) => "a Padded",
            Self::Sequences(_) => "a list of Sequences",
            Self::Tuple(_) => "a tuple",
            Self::Opaque(_) => "an opaque object",
        }
    }
}

/// A value without its numbers.
pub(crate) struct Layout {
    kind: &'static str,
    /// Tuples and opaque objects have none, and match anything.
    shape: Option<Vec<usize>>,
    lengths: Vec<usize>,
    indices: Vec<usize>,
}

impl Layout {
    /// Fails unless `value` has this kind, these lengths and this shape.
    pub(crate) fn expect(&self, what: &str, value: &Value) -> Result<()> {
        let Some(shape) = &self.shape else { return Ok(()) };
        self.expect_sequences(what, value)?;
        match value.rows()?.shape() {
            actual if actual == shape => Ok(()),
            actual => {
                Err(Error::mismatch(format!("{what} of shape {shape:?}"), format!("{actual:?}")))
            }
        }
    }

    /// Fails unless `value` has this kind and these lengths.
    pub(crate) fn expect_sequences(&self, what: &str, value: &Value) -> Result<()> {
        let other = value.layout();
        if self.kind != other.kind {
            return Err(Error::mismatch(format!("{what} {}", self.kind), other.kind));
        }
        if (&self.lengths, &self.indices) != (&other.lengths, &other.indices) {
            let expected = format!("{what} of lengths {:?} in the same order", self.lengths);
            return Err(Error::mismatch(expected, format!("{:?}", other.lengths)));
        }
        Ok(())
    }
}

/// A type that a [`Model`](crate::Model) can take or return.
///
/// Implement it for a type of your own by way of [`Value::Opaque`].
pub trait Data: Clone + 'static {
    /// Erases the type.
    fn into_value(self) -> Value;

    /// Recovers the type, or says what was found instead.
    fn from_value(value: Value) -> Result<Self>;
}

/// Data whose rows sit in one tensor: see [`Value::rows`].
pub trait Rows: Data {}

impl Data for Value {
    fn into_value(self) -> Value {
        self
    }

    fn from_value(value: Value) -> Result<Self> {
        Ok(value)
    }
}

impl Rows for Value {}

macro_rules! rows {
    ($($type:ident: $expected:literal),*) => {$(
        impl Data for $type {
            fn into_value(self) -> Value {
                Value::$type(self)
            }

            fn from_value(value: Value) -> Result<Self> {
                match value {
                    Value::$type(data) => Ok(data),
                    other => Err(Error::mismatch($expected, other.kind())),
                }
            }
        }

        impl Rows for $type {}

        impl From<$type> for Value {
            fn from(data: $type) -> Self {
                Self::$type(data)
            }
        }
    )*};
}
rows!(Tensor: "a Tensor", Ragged: "a Ragged", Padded: "a Padded", Sequences: "a list of Sequences");

impl<A: Data, B: Data> Data for (A, B) {
    fn into_value(self) -> Value {
        Value::Tuple(vec![self.0.into_value(), self.1.into_value()])
    }

    fn from_value(value: Value) -> Result<Self> {
        let Value::Tuple(items) = value else {
            return Err(Error::mismatch("a pair", value.kind()));
        };
        let [a, b] = <[Value; 2]>::try_from(items)
            .map_err(|items| Error::mismatch("a pair", format!("a tuple of {}", items.len())))?;
        Ok((A::from_value(a)?, B::from_value(b)?))
    }
}
