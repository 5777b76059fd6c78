//! The kinds of input that layers are tested on, and ways to look inside any value.

use serde_json::json;
use sinnet::config::Json;
use sinnet::{DType, Data, Ops, Ragged, Result, Sequences, Tensor, Value};

use crate::random;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    Floats,
    /// Values up to 30 in size, where functions are clipped or change their formula.
    LargeFloats,
    Cube,
    Ragged,
    /// Without empty sequences.
    FullRagged,
    Padded,
    List,
    NestedList,
    RaggedTuple,
    PaddedTuple,
    Pair,
    Ids,
    IdColumns,
    /// Ids from -1 to 3, in two columns or as a vector.
    Indices,
    IndexVector,
    /// Ids from 0 to 4, in two columns.
    Naturals,
    Sparse,
    Words,
    Sentences,
}

impl Input {
    pub fn make(self, lengths: &[usize]) -> Value {
        let rows = lengths.iter().sum();
        let floats = random(&[rows, 4], 1);
        let ragged = Ragged::new(floats.clone(), lengths).unwrap();
        let padded = Ops::cpu().to_padded(&ragged).unwrap();
        let ids = |shape: &[usize]| {
            Tensor::from_fn(shape, |at| (at as u64 % 5).wrapping_mul(u64::MAX / 7)).unwrap()
        };
        let indices =
            |shape: &[usize]| Tensor::from_fn(shape, |at| (at as i64 * 3) % 5 - 1).unwrap();
        let numbers =
            |values: &[usize]| Tensor::from_fn([values.len()], |at| values[at] as i32).unwrap();
        let words = |count| {
            ["cat", "é", "dog", "a longer one"]
                .map(String::from)
                .into_iter()
                .cycle()
                .take(count)
                .collect::<Vec<_>>()
        };
        let nonempty: Vec<usize> = lengths.iter().copied().filter(|&length| length > 0).collect();
        match self {
            Self::Floats => floats.into(),
            Self::LargeFloats => Ops::cpu().scale(&floats, 30.0).unwrap().into(),
            Self::Cube => random(&[rows, 2, 4], 1).into(),
            Self::Ragged => ragged.into(),
            Self::FullRagged => Ragged::new(floats, nonempty).unwrap().into(),
            Self::Padded => padded.into(),
            Self::List => Sequences::from(ragged).into(),
            Self::NestedList => Value::List(
                nonempty.iter().map(|&length| Self::List.make(&vec![2; length])).collect(),
            ),
            Self::RaggedTuple => (floats, numbers(lengths)).into_value(),
            Self::PaddedTuple => (
                padded.data().clone(),
                numbers(&padded.size_at_t()),
                numbers(padded.lengths()),
                numbers(padded.indices()),
            )
                .into_value(),
            Self::Pair => (floats, random(&[rows, 4], 5)).into_value(),
            Self::Ids => ids(&[rows]).into(),
            Self::IdColumns => ids(&[rows, 2]).into(),
            Self::Indices => indices(&[rows, 2]).into(),
            Self::IndexVector => indices(&[rows]).into(),
            Self::Naturals => Tensor::from_fn([rows, 2], |at| at as i64 % 5).unwrap().into(),
            Self::Sparse => (ids(&[rows]), random(&[rows], 1), numbers(lengths)).into_value(),
            Self::Words => words(rows).into_value(),
            Self::Sentences => {
                lengths.iter().map(|&length| words(length)).collect::<Vec<_>>().into_value()
            }
        }
    }
}

/// `value` with each of its tensors replaced.
pub fn map_tensors(value: &Value, function: &mut dyn FnMut(&Tensor) -> Tensor) -> Value {
    let mut each = |items: &[Value]| items.iter().map(|item| map_tensors(item, function)).collect();
    match value {
        Value::Tuple(items) => Value::Tuple(each(items)),
        Value::List(items) => Value::List(each(items)),
        Value::String(_) => value.clone(),
        _ => value.with_rows(function(value.rows().unwrap())).unwrap(),
    }
}

/// `value` with each of its float tensors replaced.
pub fn map_floats(value: &Value, mut function: impl FnMut(&Tensor) -> Tensor) -> Value {
    map_tensors(value, &mut |tensor| {
        if tensor.dtype().is_float() { function(tensor) } else { tensor.clone() }
    })
}

pub fn tensors(value: &Value) -> Vec<Tensor> {
    let mut found = Vec::new();
    map_tensors(value, &mut |tensor| {
        found.push(tensor.clone());
        tensor.clone()
    });
    found
}

/// All floats in `value`, in order.
pub fn floats(value: &Value) -> Vec<f64> {
    let tensors = tensors(value).into_iter().filter(|tensor| tensor.dtype().is_float());
    tensors.flat_map(|tensor| tensor.to_f64_vec().unwrap()).collect()
}

pub fn in_f64(value: &Value) -> Value {
    map_floats(value, |tensor| tensor.to_float(DType::F64).unwrap())
}

/// A random gradient for the output `y`.
pub fn gradient_for(y: &Value) -> Value {
    let mut seeds = 2..;
    map_floats(y, |y| random(y.shape(), seeds.next().unwrap()).to_float(y.dtype()).unwrap())
}

/// The form in which the oracle reads and writes values.
pub fn encode(value: &Value) -> Json {
    let each = |items: &[Value]| items.iter().map(encode).collect::<Vec<_>>();
    let data = || encode(&value.rows().unwrap().clone().into());
    match value {
        Value::Tensor(tensor) => {
            let values = match tensor.to_integers() {
                Ok(ids) => json!(ids),
                Err(_) => json!(tensor.to_f64_vec().unwrap()),
            };
            json!({"shape": tensor.shape(), "dtype": tensor.dtype().name(), "values": values})
        }
        Value::Ragged(ragged) => json!({"ragged": data(), "lengths": ragged.lengths()}),
        Value::Padded(padded) => {
            json!({"padded": data(), "lengths": padded.lengths(), "indices": padded.indices()})
        }
        Value::Tuple(items) => json!({"tuple": each(items)}),
        Value::String(text) => json!(**text),
        list => json!(each(&list.clone().into_items().unwrap())),
    }
}

/// Fails unless two encoded values are alike in all but their floats, and those are within 1e-5.
pub fn close(what: &str, expected: &Json, actual: &Json) -> Result<()> {
    match (expected, actual) {
        (Json::Number(a), Json::Number(b)) if a.is_f64() || b.is_f64() => {
            crate::compare(what, &[a.as_f64().unwrap()], &[b.as_f64().unwrap()], 1e-5)
        }
        (Json::Array(a), Json::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).try_for_each(|(a, b)| close(what, a, b))
        }
        (Json::Object(a), Json::Object(b)) if a.len() == b.len() => {
            a.iter().try_for_each(|(key, a)| close(what, a, &actual[key]))
        }
        _ if expected == actual => Ok(()),
        _ => Err(sinnet::Error::mismatch(format!("{what} {expected}"), actual)),
    }
}
