//! What flows between layers.

mod data;
pub(crate) mod foreign;
mod gradient;
mod layout;
mod sequences;

use std::any::Any;
use std::sync::Arc;

pub use data::{Data, Rows};
use foreign::foreign;
pub(crate) use layout::Layout;
pub use sequences::Sequences;

use crate::{Error, Ops, Padded, Ragged, Result, Tensor};

/// The most tensors whose shapes one error message lists.
const MAX_DESCRIBED_TENSORS: usize = 8;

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
        match join_tensors(&items) {
            Some(ragged) => Self::Sequences(ragged.into()),
            None => Self::List(items),
        }
    }

    /// The items of either kind of list, or of a tuple.
    pub fn into_items(self) -> Result<Vec<Value>> {
        match self {
            Self::List(items) | Self::Tuple(items) => Ok(items),
            Self::Sequences(Sequences(ragged)) => {
                let tensors = ragged.data().ops().split(&ragged)?;
                Ok(tensors.into_iter().map(Self::Tensor).collect())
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
    pub(crate) fn tuple_as_list(self) -> Self {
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
            [_] => {
                let largest_class = rows.to_f64_vec()?.into_iter().fold(-1.0, f64::max);
                Ok((largest_class + 1.0) as usize)
            }
            [.., width] => Ok(*width),
        }
    }

    /// This value on the device of `ops`.
    pub fn to_ops(&self, ops: &Ops) -> Result<Self> {
        self.map_tensors(&|tensor| Ok(ops.upload(tensor)?))
    }

    /// This value with tensors that nobody else can change. Only memory that is shared with
    /// another language is copied.
    pub(crate) fn detached(&self) -> Result<Self> {
        self.map_tensors(&|tensor| Ok(tensor.detached()?))
    }

    /// The same structure, with `function` applied to each tensor in it.
    pub(crate) fn map_tensors(&self, function: &dyn Fn(&Tensor) -> Result<Tensor>) -> Result<Self> {
        let map_items = |items: &[Self]| -> Result<Vec<Self>> {
            items.iter().map(|item| item.map_tensors(function)).collect()
        };
        match self {
            Self::Tuple(items) => Ok(Self::Tuple(map_items(items)?)),
            Self::List(items) => Ok(Self::List(map_items(items)?)),
            Self::String(_) | Self::Opaque(_) => Ok(self.clone()),
            _ => self.with_rows(function(self.rows()?)?),
        }
    }

    fn not_rows(&self) -> Error {
        Error::mismatch("a tensor or sequences", self.describe())
    }

    /// What this is, to follow "got" in an error.
    pub(crate) fn describe(&self) -> String {
        if let Some(object) = foreign(self) {
            return object.describe();
        }
        match self {
            Self::List(items) if !items.is_empty() => describe_list(items),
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

/// The rows of all `items` as one tensor, if they are tensors that differ only in their first axis.
fn join_tensors(items: &[Value]) -> Option<Ragged> {
    let mut tensors = Vec::with_capacity(items.len());
    for item in items {
        match item {
            Value::Tensor(tensor) if !tensor.shape().is_empty() => tensors.push(tensor.clone()),
            _ => return None,
        }
    }
    // `join` refuses tensors of different widths, types or devices, which then stay a plain list.
    tensors.first()?.ops().join(&tensors).ok()
}

/// Says why a list is not [`Sequences`], which is what most layers want in its place.
fn describe_list(items: &[Value]) -> String {
    let mut shapes = Vec::new();
    for item in items {
        let Value::Tensor(tensor) = item else {
            return format!("a list that holds {}", item.describe());
        };
        if shapes.len() < MAX_DESCRIBED_TENSORS {
            shapes.push(format!("{} {:?}", tensor.dtype(), tensor.shape()));
        }
    }
    format!("a list of tensors that cannot be joined: {}", shapes.join(", "))
}
