//! An ONNX model as a layer.

use std::sync::{Mutex, PoisonError};

use sinnet::bindings::{decode, encode};
use sinnet::config::{Registry, Signature};
use sinnet::{Attr, Backprop, CustomAttr, Data, Error, Node, Result, Value};

use crate::evaluate::{Evaluator, OptimizationLevel, Session};
use crate::export::tensors::{LENGTHS, from_onnx, length_vector, to_onnx};
use crate::graph::{Model, Type, ValueInfo};

const REGISTERED_NAME: &str = "sinnet.ONNXWrapper.v1";

/// The attr `onnx`.
pub(crate) struct Frozen {
    pub(crate) model: Model,
    evaluator: Evaluator,
    session: Mutex<Session>,
}

/// `model` as a frozen layer, which `evaluator` runs: by default ONNX Runtime if it is found.
///
/// A tensor is the model's one input, and a tuple its inputs in order. Sequences go in as their joined
/// rows, with their lengths if the model has an input `lengths`. They come out as sequences if the
/// output's first axis has the same name as the input's. Several outputs come as a tuple.
///
/// The model is saved with the layer. The gradient of its input is zero, so the layers before it do
/// not learn through it.
pub fn onnx_wrapper<In: Data, Out: Data>(
    model: &Model,
    evaluator: impl Into<Option<Evaluator>>,
) -> Result<sinnet::Model<In, Out>> {
    let evaluator = evaluator.into().map_or_else(|| Evaluator::find(OptimizationLevel::All), Ok)?;
    let forward = |node: &Node, x: Value, _| {
        let attr: Attr = node.get_attr("onnx")?;
        let frozen: &Frozen =
            attr.downcast_ref().ok_or_else(|| Error::invalid("its attr \"onnx\" is no model"))?;
        let y = frozen.run(&x)?.to_ops(&node.ops())?;
        Ok((y, Backprop::new(move |_: Value| x.zero_gradient())))
    };
    Ok(sinnet::Model::new("onnx", forward)
        .with_attr("onnx", Frozen::attr(model.clone(), evaluator)?)
        .typed())
}

/// Lets configs call `sinnet.ONNXWrapper.v1`, which takes a `path`.
pub fn register_layers(registry: &mut Registry) {
    if !registry.names("layers").contains(&REGISTERED_NAME) {
        registry.register_layer(REGISTERED_NAME, Signature::new().required("path"), |arguments| {
            onnx_wrapper::<Value, Value>(&Model::load(arguments.get::<String>("path")?)?, None)
        });
    }
}

/// Whether a model takes the lengths of its sequences.
pub(crate) fn takes_lengths(model: &Model) -> bool {
    model.required_inputs().get(1).is_some_and(|input| input.name == LENGTHS)
}

/// Whether a model's only output has a row for each row of its first input.
pub(crate) fn keeps_rows(model: &Model) -> bool {
    fn first_axis(info: &ValueInfo) -> Option<&str> {
        let Some(Type::Tensor(_, Some(dims))) = &info.value_type else { return None };
        dims.first()?.symbol()
    }
    let rows = model.required_inputs().first().and_then(|input| first_axis(input));
    matches!(&model.graph.outputs[..], [only] if rows.is_some() && first_axis(only) == rows)
}

impl Frozen {
    fn attr(model: Model, evaluator: Evaluator) -> Result<Attr> {
        let session = evaluator.load(&model).map_err(|error| error.at(evaluator.name()))?.into();
        Ok(Attr::custom(Self { model, evaluator, session }))
    }

    fn run(&self, x: &Value) -> Result<Value> {
        let lengths = match x {
            Value::Ragged(ragged) => Some(ragged.lengths()),
            Value::Sequences(list) => Some(list.lengths()),
            _ => None,
        };
        let mut tensors = match x {
            Value::Tuple(items) => items
                .iter()
                .map(|item| to_onnx(&sinnet::Tensor::from_value(item.clone())?))
                .collect::<Result<_>>()?,
            _ => vec![to_onnx(x.rows()?)?],
        };
        tensors.extend(lengths.filter(|_| takes_lengths(&self.model)).map(length_vector));
        let names: Vec<String> =
            self.model.required_inputs().iter().map(|input| input.name.clone()).collect();
        if names.len() != tensors.len() {
            return Err(Error::mismatch(format!("a tensor for each of {names:?}"), tensors.len()));
        }
        let inputs: Vec<_> = names.into_iter().zip(tensors.into_iter().map(Into::into)).collect();
        let outputs = self.session.lock().unwrap_or_else(PoisonError::into_inner)(&inputs)?;
        let mut outputs: Vec<sinnet::Tensor> =
            outputs.iter().map(from_onnx).collect::<Result<_>>()?;
        match (outputs.len(), x) {
            (1, Value::Padded(_)) => x.with_rows(outputs.remove(0)),
            (1, _) if lengths.is_some() && keeps_rows(&self.model) => {
                x.with_rows(outputs.remove(0))
            }
            (1, _) => Ok(outputs.remove(0).into()),
            _ => Ok(Value::Tuple(outputs.into_iter().map(Into::into).collect())),
        }
    }
}

impl CustomAttr for Frozen {
    fn to_bytes(&self) -> Result<Option<Vec<u8>>> {
        encode(&Attr::Bytes(self.model.to_bytes()?)).map(Some)
    }

    fn load(&self, bytes: &[u8]) -> Result<Attr> {
        let Attr::Bytes(bytes) = decode(bytes)? else {
            return Err(Error::invalid("the saved attr is no ONNX model"));
        };
        Self::attr(Model::from_bytes(bytes)?, self.evaluator.clone())
    }
}

impl std::fmt::Debug for Frozen {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "an ONNX model of {} nodes", self.model.graph.nodes.len())
    }
}
