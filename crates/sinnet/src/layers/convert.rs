//! Conversions between kinds of sequences.

use crate::layers::{Kind, Storage};
use crate::{Backprop, Data, Error, Model, Ops, Padded, Ragged, Result, Sequences, Tensor, Value};

/// Turns a list of tensors into a [`Ragged`], without a copy.
pub fn list2ragged() -> Model<Sequences, Ragged> {
    conversion("list2ragged", Form::Ragged).of_kind(Kind::Convert(Storage::List, Storage::Ragged))
}

/// Turns a [`Ragged`] into a list of tensors, without a copy.
pub fn ragged2list() -> Model<Ragged, Sequences> {
    conversion("ragged2list", Form::List).of_kind(Kind::Convert(Storage::Ragged, Storage::List))
}

/// Pads a list of `(rows, width)` tensors.
pub fn list2padded() -> Model<Sequences, Padded> {
    conversion("list2padded", Form::Padded(None))
        .of_kind(Kind::Convert(Storage::List, Storage::Padded))
}

/// Turns a [`Padded`] into a list of tensors, in their original order.
pub fn padded2list() -> Model<Padded, Sequences> {
    conversion("padded2list", Form::List).of_kind(Kind::Convert(Storage::Padded, Storage::List))
}

/// Joins the rows of a list of tensors, without a copy.
pub fn list2array() -> Model<Sequences, Tensor> {
    Model::new("list2array", |_, x: Sequences, _| {
        let lengths = x.lengths().to_vec();
        Ok((x.data().clone(), Backprop::new(move |dy| Sequences::new(dy, &lengths))))
    })
    .of_kind(Kind::JoinList)
}

fn conversion<In: Data, Out: Data>(name: &str, target: Form) -> Model<In, Out> {
    Model::new(name, move |node, x: In, _| {
        let (ops, x) = (node.ops(), x.into_value());
        let (source, y) = (Form::of(&x)?, Out::from_value(target.convert(&x, &ops)?)?);
        Ok((
            y,
            Backprop::new(move |dy: Out| In::from_value(source.convert(&dy.into_value(), &ops)?)),
        ))
    })
}

/// A way to store a batch of sequences.
#[derive(Clone)]
pub(super) enum Form {
    List,
    Ragged,
    /// In the order of an earlier batch, if there was one.
    Padded(Option<Order>),
    /// A tensor `(steps, batch, width)`.
    Full(Order),
    /// The tensors `data` and `lengths`.
    RaggedTuple,
    /// The tensors `data`, `size_at_t`, `lengths` and `indices`.
    PaddedTuple(Order),
}

/// A [`Padded`] without its values.
#[derive(Clone)]
pub(super) struct Order {
    indices: Vec<usize>,
    lengths: Vec<usize>,
    steps: usize,
}

impl Order {
    fn of(padded: &Padded) -> Self {
        Self {
            indices: padded.indices().to_vec(),
            lengths: padded.lengths().to_vec(),
            steps: padded.data().rows(),
        }
    }

    /// Pads in this order, unless a layer has changed the lengths.
    fn pad(order: Option<&Self>, x: &Ragged, ops: &Ops) -> Result<Padded> {
        let fits = |order: &&Self| {
            let lengths = order.indices.iter().map(|&index| x.lengths()[index]);
            order.indices.len() == x.len() && lengths.eq(order.lengths.iter().copied())
        };
        Ok(match order.filter(fits) {
            Some(order) => ops.to_padded_as(x, &order.indices, order.steps)?,
            None => ops.to_padded(x)?,
        })
    }
}

impl Form {
    pub(super) fn of(value: &Value) -> Result<Self> {
        Ok(match (value, typed(value)?) {
            (Value::Tensor(_), Value::Padded(padded)) => Self::Full(Order::of(&padded)),
            (Value::Tuple(_), Value::Padded(padded)) => Self::PaddedTuple(Order::of(&padded)),
            (Value::Tuple(_), _) => Self::RaggedTuple,
            (_, Value::Padded(padded)) => Self::Padded(Some(Order::of(&padded))),
            (_, Value::Ragged(_)) => Self::Ragged,
            _ => Self::List,
        })
    }

    /// Whether `value` has this form already.
    pub(super) fn holds(&self, value: &Value) -> bool {
        matches!(
            (self, value),
            (Self::List, Value::Sequences(_) | Value::List(_))
                | (Self::Ragged, Value::Ragged(_))
                | (Self::Padded(None), Value::Padded(_))
        )
    }

    /// Any kind of sequences, in this form.
    pub(super) fn convert(&self, value: &Value, ops: &Ops) -> Result<Value> {
        if self.holds(value) {
            return Ok(value.clone());
        }
        let source = typed(value)?;
        let ragged = || match source.clone() {
            Value::Padded(padded) => Ok(ops.to_ragged(&padded)?),
            Value::Sequences(sequences) => Ok(sequences.into()),
            other => Ragged::from_value(other),
        };
        // What a layer wrote to the padding survives, unless the sequences were stored otherwise.
        let padded = |order| match &source {
            Value::Padded(padded) => Ok(padded.clone()),
            _ => Order::pad(order, &ragged()?, ops),
        };
        let numbers = |values: &[usize]| Tensor::from_fn([values.len()], |at| values[at] as i32);
        Ok(match self {
            Self::List => Sequences::from(ragged()?).into(),
            Self::Ragged => ragged()?.into(),
            Self::Padded(order) => padded(order.as_ref())?.into(),
            Self::Full(order) => padded(Some(order))?.data().clone().into(),
            Self::RaggedTuple => {
                let ragged = ragged()?;
                (ragged.data().clone(), numbers(ragged.lengths())?).into_value()
            }
            Self::PaddedTuple(order) => {
                let padded = padded(Some(order))?;
                let [sizes, lengths, indices] =
                    [&padded.size_at_t(), padded.lengths(), padded.indices()].map(numbers);
                (padded.data().clone(), sizes?, lengths?, indices?).into_value()
            }
        })
    }
}

/// Sequences that came as plain tensors, under their own type.
fn typed(value: &Value) -> Result<Value> {
    match value {
        Value::Sequences(_) | Value::Ragged(_) | Value::Padded(_) => Ok(value.clone()),
        Value::Tensor(data) if data.shape().len() == 3 => {
            let count = data.shape()[1];
            Ok(Padded::new(data.clone(), vec![data.rows(); count], Vec::from_iter(0..count))?
                .into())
        }
        Value::Tuple(items) if items.len() == 2 => {
            let (data, lengths) = Data::from_value(value.clone())?;
            Ok(Ragged::new(data, sizes(&lengths)?)?.into())
        }
        Value::Tuple(items) if items.len() == 4 => {
            let (data, _, lengths, indices): (_, Tensor, _, _) = Data::from_value(value.clone())?;
            Ok(Padded::new(data, sizes(&lengths)?, sizes(&indices)?)?.into())
        }
        Value::Tuple(_) => typed(&value.clone().listed()),
        other => Err(Error::mismatch("a batch of sequences", other.describe())),
    }
}

/// The values of a tensor of lengths or positions.
pub(crate) fn sizes(tensor: &Tensor) -> Result<Vec<usize>> {
    let size =
        |number| usize::try_from(number).map_err(|_| Error::mismatch("sizes of 0 or more", number));
    tensor.to_integers()?.into_iter().map(size).collect()
}
