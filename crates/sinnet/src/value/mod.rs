//! What flows between layers.

use std::any::Any;
use std::sync::Arc;

pub(crate) mod foreign;

use crate::{Error, Ops, Padded, Ragged, Result, Tensor};
use foreign::foreign;

/// A list of tensors that differ only in their first axis: Thinc's `List[Floats2d]`.
///
/// It is stored like a [`Ragged`], so converting between the two costs nothing.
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
    /// Any other list. [`Value::list`] chooses between the two.
    List(Vec<Value>),
    /// Text.
    String(Arc<str>),
    /// A caller's own object, which combinators pass through.
    Opaque(Arc<dyn Any + Send + Sync>),
}

impl Value {
    /// A list of values. Tensors that differ only in their first axis are joined as [`Sequences`].
    pub fn list(items: Vec<Value>) -> Self {
        let tensors: Option<Vec<Tensor>> =
            items.iter().map(|item| Tensor::from_value(item.clone()).ok()).collect();
        let tensors =
            tensors.filter(|tensors| tensors.iter().all(|tensor| !tensor.shape().is_empty()));
        let joined = tensors.and_then(|tensors| tensors.first()?.ops().join(&tensors).ok());
        joined.map_or(Self::List(items), |ragged| Self::Sequences(ragged.into()))
    }

    /// The items of either kind of list, or of a tuple.
    pub fn into_items(self) -> Result<Vec<Value>> {
        match self {
            Self::List(items) | Self::Tuple(items) => Ok(items),
            Self::Sequences(Sequences(ragged)) => {
                Ok(ragged.data().ops().split(&ragged)?.into_iter().map(Self::Tensor).collect())
            }
            other => Err(Error::mismatch("a list", other.describe())),
        }
    }

    /// The items of a tuple, or of a list in its place.
    pub(crate) fn into_tuple(self) -> Result<Vec<Value>> {
        match self {
            Self::Tuple(_) | Self::List(_) | Self::Sequences(_) => self.into_items(),
            other => Err(Error::mismatch("a tuple", other.describe())),
        }
    }

    /// This value, with a tuple read as a list.
    pub(crate) fn listed(self) -> Self {
        if let Self::Tuple(items) = self { Self::list(items) } else { self }
    }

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
        if let Self::Tuple(items) | Self::List(items) = self {
            return items.first().map_or(Ok(0), Self::width);
        }
        if let Some(object) = foreign(self) {
            return object.width();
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
        self.map_tensors(&|tensor| Ok(ops.upload(tensor)?))
    }

    /// This value with tensors that nobody else can change. Copies only memory that is lent.
    pub(crate) fn detached(&self) -> Result<Self> {
        self.map_tensors(&|tensor| Ok(tensor.detached()?))
    }

    /// The gradient of an input that has no effect, or none that a gradient could describe.
    pub fn zero_gradient(&self) -> Result<Self> {
        self.map_tensors(&|tensor| Ok(tensor.ops().zeros_like(tensor)?))
    }

    pub(crate) fn map_tensors(&self, function: &dyn Fn(&Tensor) -> Result<Tensor>) -> Result<Self> {
        let each = |items: &[Self]| {
            items.iter().map(|item| item.map_tensors(function)).collect::<Result<_>>()
        };
        match self {
            Self::Tuple(items) => each(items).map(Self::Tuple),
            Self::List(items) => each(items).map(Self::List),
            Self::String(_) | Self::Opaque(_) => Ok(self.clone()),
            _ => self.with_rows(function(self.rows()?)?),
        }
    }

    /// Whether this can only stand in for a gradient, as text, an opaque object or an empty list does.
    fn is_placeholder(&self) -> bool {
        match self {
            Self::Sequences(sequences) => sequences.lengths().is_empty(),
            Self::List(items) => items.is_empty(),
            other => matches!(other, Self::Opaque(_) | Self::String(_)),
        }
    }

    /// The sum of two values of one layout. Ids and placeholders have no gradient to add up.
    pub(crate) fn plus_gradient(self, other: &Self, ops: &Ops) -> Result<Self> {
        let each = |left: Vec<Self>, right: &[Self]| {
            let sums =
                left.into_iter().zip(right).map(|(left, right)| left.plus_gradient(right, ops));
            sums.collect::<Result<_>>()
        };
        match (self, other) {
            (Self::Tuple(left), Self::Tuple(right)) if left.len() == right.len() => {
                each(left, right).map(Self::Tuple)
            }
            (Self::List(left), Self::List(right)) if left.len() == right.len() => {
                each(left, right).map(Self::List)
            }
            (this, other) if other.is_placeholder() => Ok(this),
            (this, other) if this.is_placeholder() => Ok(other.clone()),
            (this, _) if !this.rows()?.dtype().is_float() => Ok(this),
            (this, _) => this.plus(other, ops),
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
        Error::mismatch("a tensor or sequences", self.describe())
    }

    /// What this is, to follow "got" in an error.
    pub(crate) fn describe(&self) -> String {
        let shape = |item: &Self| match item {
            Self::Tensor(tensor) => Some(format!("{} {:?}", tensor.dtype(), tensor.shape())),
            _ => None,
        };
        match (self, foreign(self)) {
            (_, Some(object)) => object.describe(),
            (Self::List(items), _) if !items.is_empty() => {
                match items.iter().map(shape).collect::<Option<Vec<_>>>() {
                    Some(shapes) => format!(
                        "a list of tensors that cannot be joined: {}",
                        shapes[..shapes.len().min(8)].join(", ")
                    ),
                    None => {
                        let odd = items.iter().find(|item| !matches!(item, Self::Tensor(_)));
                        format!("a list that holds {}", odd.unwrap_or(&items[0]).describe())
                    }
                }
            }
            _ => self.kind().into(),
        }
    }

    fn kind(&self) -> &'static str {
        match self {
            Self::Tensor(_) => "a Tensor",
            Self::Ragged(_) => "a Ragged",
            Self::Padded(_) => "a Padded",
            Self::Sequences(_) => "a list of tensors",
            Self::Tuple(_) => "a tuple",
            Self::List(_) => "a list",
            Self::String(_) => "text",
            Self::Opaque(_) => "an opaque object",
        }
    }
}

/// A value without its numbers.
pub(crate) struct Layout {
    kind: &'static str,
    /// A value without rows has none, and matches anything.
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
            return Err(Error::mismatch(format!("{what} {}", self.kind), value.describe()));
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
                match value.listed() {
                    Value::$type(data) => Ok(data),
                    other => Err(Error::mismatch($expected, other.describe())),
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
rows!(Tensor: "a Tensor", Ragged: "a Ragged", Padded: "a Padded", Sequences: "a list of tensors");

impl Data for String {
    fn into_value(self) -> Value {
        Value::String(self.into())
    }

    fn from_value(value: Value) -> Result<Self> {
        match value {
            Value::String(text) => Ok(text.to_string()),
            other => Err(Error::mismatch("text", other.describe())),
        }
    }
}

impl<T: Data> Data for Vec<T> {
    fn into_value(self) -> Value {
        Value::list(self.into_iter().map(T::into_value).collect())
    }

    fn from_value(value: Value) -> Result<Self> {
        value.into_items()?.into_iter().map(T::from_value).collect()
    }
}

macro_rules! tuple {
    ($count:literal: $($type:ident $item:ident),*) => {
        impl<$($type: Data),*> Data for ($($type),*) {
            fn into_value(self) -> Value {
                let ($($item),*) = self;
                Value::Tuple(vec![$($item.into_value()),*])
            }

            fn from_value(value: Value) -> Result<Self> {
                let [$($item),*] = <[Value; $count]>::try_from(value.into_tuple()?)
                    .map_err(|items| Error::mismatch(concat!("a tuple of ", $count), items.len()))?;
                Ok(($($type::from_value($item)?),*))
            }
        }
    };
}
tuple!(2: A a, B b);
tuple!(3: A a, B b, C c);
tuple!(4: A a, B b, C c, D d);
