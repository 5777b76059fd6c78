//! The kinds of input that layers are tested on, and ways to look inside any value.

use serde_json::json;
use sinnet::config::Json;
use sinnet::{DType, Data, Ops, Ragged, Result, Sequences, Tensor, Value};

use crate::random;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    /// A matrix of four columns. The other inputs of floats are as wide.
    Floats,
    /// Values up to 30 in size, where functions are clipped or change their formula.
    LargeFloats,
    /// A tensor of three axes.
    Cube,
    Ragged,
    /// Without empty sequences.
    FullRagged,
    Padded,
    /// A list of matrices.
    List,
    /// A list of lists of matrices.
    NestedList,
    /// The rows and the lengths of a `Ragged`.
    RaggedTuple,
    /// The four arrays of a `Padded`.
    PaddedTuple,
    /// Two matrices.
    Pair,
    /// Ids from the whole range of `u64`, as a vector.
    Ids,
    /// The same in two columns.
    IdColumns,
    /// Ids from -1 to 3, in two columns.
    Indices,
    /// The same as a vector.
    IndexVector,
    /// Ids from 0 to 4, in two columns.
    Naturals,
    /// A `Ragged` of ids from 0 to 6, positions from 0 to 4 and types from 0 to 1.
    Subwords,
    /// The keys, values and lengths that `SparseLinear` takes.
    Sparse,
    /// The same with ids from 0 to 4.
    Bags,
    /// A list of strings.
    Words,
    /// A list of lists of strings.
    Sentences,
}

impl Input {
    /// An input with sequences of these lengths, or with as many rows as they have together.
    pub fn make(self, lengths: &[usize]) -> Value {
        let rows = lengths.iter().sum();
        let floats = random(&[rows, 4], 1);
        let ragged = Ragged::new(floats.clone(), lengths).unwrap();
        let padded = Ops::cpu().to_padded(&ragged).unwrap();
        let nonempty: Vec<usize> = lengths.iter().copied().filter(|&length| length > 0).collect();
        match self {
            Self::Floats => floats.into(),
            Self::LargeFloats => Ops::cpu().scale(&floats, 30.0).unwrap().into(),
            Self::Cube => random(&[rows, 2, 4], 1).into(),
            Self::Ragged => ragged.into(),
            Self::FullRagged => Ragged::new(floats, nonempty).unwrap().into(),
            Self::Padded => padded.into(),
            Self::List => Sequences::from(ragged).into(),
            Self::NestedList => {
                let lists = nonempty.iter().map(|&length| Self::List.make(&vec![2; length]));
                Value::List(lists.collect())
            }
            Self::RaggedTuple => (floats, int32_vector(lengths)).into_value(),
            Self::PaddedTuple => Value::Tuple(vec![
                padded.data().clone().into(),
                int32_vector(&padded.size_at_t()).into(),
                int32_vector(padded.lengths()).into(),
                int32_vector(padded.indices()).into(),
            ]),
            Self::Pair => (floats, random(&[rows, 4], 5)).into_value(),
            Self::Ids => large_ids(&[rows]).into(),
            Self::IdColumns => large_ids(&[rows, 2]).into(),
            Self::Indices => indices(&[rows, 2]).into(),
            Self::IndexVector => indices(&[rows]).into(),
            Self::Naturals => Tensor::from_fn([rows, 2], |at| at as i64 % 5).unwrap().into(),
            Self::Subwords => {
                let table_sizes = [7, 5, 2];
                let ids = Tensor::from_fn([rows, 3], |at| at as u32 % table_sizes[at % 3]);
                Ragged::new(ids.unwrap(), lengths).unwrap().into()
            }
            Self::Sparse => {
                (large_ids(&[rows]), random(&[rows], 1), int32_vector(lengths)).into_value()
            }
            Self::Bags => {
                let ids = Tensor::from_fn([rows], |at| at as u32 * 3 % 5).unwrap();
                (ids, random(&[rows], 1), int32_vector(lengths)).into_value()
            }
            Self::Words => words(rows).into_value(),
            Self::Sentences => {
                let sentences: Vec<_> = lengths.iter().map(|&length| words(length)).collect();
                sentences.into_value()
            }
        }
    }

    /// Whether a lowered graph, and so a plan or an ONNX file, can take this input.
    pub fn can_be_lowered(self) -> bool {
        !matches!(self, Self::PaddedTuple | Self::NestedList | Self::Words | Self::Sentences)
    }
}

/// Five different ids, over and over.
fn large_ids(shape: &[usize]) -> Tensor {
    Tensor::from_fn(shape, |at| (at as u64 % 5).wrapping_mul(u64::MAX / 7)).unwrap()
}

fn indices(shape: &[usize]) -> Tensor {
    Tensor::from_fn(shape, |at| (at as i64 * 3) % 5 - 1).unwrap()
}

fn int32_vector(values: &[usize]) -> Tensor {
    Tensor::from_fn([values.len()], |at| values[at] as i32).unwrap()
}

fn words(count: usize) -> Vec<String> {
    let vocabulary = ["cat", "é", "dog", "a longer one"];
    vocabulary.into_iter().cycle().take(count).map(String::from).collect()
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

/// All tensors in `value`, in order.
pub fn tensors(value: &Value) -> Vec<Tensor> {
    let mut found = Vec::new();
    map_tensors(value, &mut |tensor| {
        found.push(tensor.clone());
        tensor.clone()
    });
    found
}

/// The shape of each tensor in `value`.
pub fn shapes(value: &Value) -> Vec<Vec<usize>> {
    tensors(value).iter().map(|tensor| tensor.shape().to_vec()).collect()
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
    // Inputs use the seed 1.
    let mut seed = 1;
    map_floats(y, |tensor| {
        seed += 1;
        random(tensor.shape(), seed).to_float(tensor.dtype()).unwrap()
    })
}

/// The form in which the oracle reads and writes values.
pub fn encode(value: &Value) -> Json {
    let encode_items = |items: &[Value]| items.iter().map(encode).collect::<Json>();
    match value {
        Value::Tensor(tensor) => encode_tensor(tensor),
        Value::Ragged(ragged) => {
            json!({"ragged": encode_tensor(ragged.data()), "lengths": ragged.lengths()})
        }
        Value::Padded(padded) => json!({
            "padded": encode_tensor(padded.data()),
            "lengths": padded.lengths(),
            "indices": padded.indices(),
        }),
        Value::Tuple(items) => json!({"tuple": encode_items(items)}),
        Value::String(text) => json!(**text),
        list => encode_items(&list.clone().into_items().unwrap()),
    }
}

/// [`encode`] for one tensor.
pub fn encode_tensor(tensor: &Tensor) -> Json {
    let values = match tensor.to_integers() {
        Ok(ids) => json!(ids),
        Err(_) => json!(tensor.to_f64_vec().unwrap()),
    };
    json!({"shape": tensor.shape(), "dtype": tensor.dtype().name(), "values": values})
}

/// Fails unless two encoded values are alike in all but their floats, and those are within 1e-5.
pub fn close(what: &str, expected: &Json, actual: &Json) -> Result<()> {
    match (expected, actual) {
        (Json::Number(a), Json::Number(b)) if a.is_f64() || b.is_f64() => {
            crate::compare(what, &[a.as_f64().unwrap()], &[b.as_f64().unwrap()], 1e-5)
        }
        (Json::Array(a), Json::Array(b)) if a.len() == b.len() => {
            for (a, b) in a.iter().zip(b) {
                close(what, a, b)?;
            }
            Ok(())
        }
        (Json::Object(a), Json::Object(b)) if a.len() == b.len() => {
            for (key, a) in a {
                close(what, a, &actual[key])?;
            }
            Ok(())
        }
        _ if expected == actual => Ok(()),
        _ => Err(sinnet::Error::mismatch(format!("{what} {expected}"), actual)),
    }
}
