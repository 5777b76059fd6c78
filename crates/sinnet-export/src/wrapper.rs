//! An ONNX model as a layer.

use std::sync::{Mutex, PoisonError};

use sinnet::bindings::{decode, encode, unknown_gradient};
use sinnet::config::{Registry, Signature};
use sinnet::{Attr, Backprop, CustomAttr, Data, Error, Node, Ops, Result, Value};

use crate::export::tensors::{LENGTHS, from_onnx, length_vector, to_onnx};
use sinnet_onnx::{DataType, Dim, Model, Tensor, Type, ValueInfo};
use sinnet_onnx::{Evaluator, OptimizationLevel, Session};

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
/// rows, with their lengths if the next input is an `int64` named `lengths` or `lengths_N`.
/// They come out as sequences if the
/// output's first axis has the same name as the input's. Several outputs come as a tuple.
///
/// The model is saved with the layer. It cannot tell the gradient of its input, so its callback returns
/// NaN, and a layer before it that has weights fails. With the attr `stop_gradient` set to true, the
/// callback returns zeros.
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
        if node.maybe_get_attr("stop_gradient") == Some(Attr::Bool(true)) {
            return Ok((y, Backprop::new(move |_: Value| x.zero_gradient())));
        }
        Ok((y, Backprop::new(move |_: Value| unknown_gradient(&x))))
    };
    Ok(sinnet::Model::new("onnx", forward)
        .with_attr("onnx", Frozen::attr(model.clone(), evaluator)?)
        .typed())
}

/// Lets configs call `sinnet.ONNXWrapper.v1`, which takes a `path` and `stop_gradient`.
pub fn register_layers(registry: &mut Registry) {
    if !registry.names("layers").contains(&REGISTERED_NAME) {
        let signature = Signature::new().required("path").optional("stop_gradient", false);
        registry.register_layer(REGISTERED_NAME, signature, |arguments| {
            let model = Model::load(arguments.get::<String>("path")?)?;
            let layer = onnx_wrapper::<Value, Value>(&model, None)?;
            if arguments.get("stop_gradient")? {
                layer.set_attr("stop_gradient", true);
            }
            Ok(layer)
        });
    }
}

/// Whether a model's input at this place is for the lengths of sequences, named as an export names them.
pub(crate) fn takes_lengths(model: &Model, place: usize) -> bool {
    model.required_inputs().get(place).is_some_and(|input| {
        let is_numbered = |number: &str| number.parse::<usize>().is_ok();
        matches!(input.value_type, Some(Type::Tensor(DataType::I64, _)))
            && input.name.strip_prefix(LENGTHS).is_some_and(|rest| {
                rest.is_empty() || rest.strip_prefix('_').is_some_and(is_numbered)
            })
    })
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

    /// Appends the model's inputs that `x` stands for.
    fn add_inputs(&self, x: &Value, tensors: &mut Vec<Tensor>) -> Result<()> {
        let (place, ops) = (tensors.len(), Ops::cpu());
        let wants_lengths = takes_lengths(&self.model, place + 1);
        let ragged = match x {
            Value::Tuple(items) => {
                return items.iter().try_for_each(|item| self.add_inputs(item, tensors));
            }
            Value::Ragged(ragged) => ragged.clone(),
            Value::Sequences(list) => list.clone().into(),
            Value::Padded(padded) if wants_lengths => ops.to_ragged(padded)?,
            Value::Tensor(lengths)
                if takes_lengths(&self.model, place) && !lengths.dtype().is_float() =>
            {
                let patterns = lengths.to_integers()?.into_iter().map(|length| length as u64);
                tensors.push(Tensor::from_patterns(
                    DataType::I64,
                    lengths.shape().to_vec(),
                    patterns,
                ));
                return Ok(());
            }
            _ => return to_onnx(x.rows()?).map(|tensor| tensors.push(tensor)),
        };
        tensors.push(match self.no_rows(place).filter(|_| ragged.is_empty()) {
            Some(declared) => declared,
            None => to_onnx(ragged.data())?,
        });
        tensors.extend(wants_lengths.then(|| length_vector(ragged.lengths())));
        Ok(())
    }

    /// The input at `place` without rows. An empty list cannot tell their type or width.
    fn no_rows(&self, place: usize) -> Option<Tensor> {
        let inputs = self.model.required_inputs();
        let Type::Tensor(data_type, Some(dims)) = inputs.get(place)?.value_type.as_ref()? else {
            return None;
        };
        let size = |(axis, dim): (usize, &Dim)| match (axis, dim) {
            (1.., Dim::Fixed(size)) => *size,
            _ => 0,
        };
        let shape: Vec<usize> = dims.iter().enumerate().map(size).collect();
        Tensor::from_bytes(*data_type, shape, Vec::new()).ok()
    }

    fn run(&self, x: &Value) -> Result<Value> {
        let (host, mut tensors) = (x.to_ops(&Ops::cpu())?, Vec::new());
        self.add_inputs(&host, &mut tensors)?;
        let names: Vec<String> =
            self.model.required_inputs().iter().map(|input| input.name.clone()).collect();
        if names.len() != tensors.len() {
            return Err(Error::mismatch(format!("a tensor for each of {names:?}"), tensors.len()));
        }
        let inputs: Vec<_> = names.into_iter().zip(tensors.into_iter().map(Into::into)).collect();
        let outputs = self.session.lock().unwrap_or_else(PoisonError::into_inner)(&inputs)?;
        let mut outputs: Vec<sinnet::Tensor> =
            outputs.iter().map(from_onnx).collect::<Result<_>>()?;
        if outputs.len() != 1 {
            return Ok(Value::Tuple(outputs.into_iter().map(Into::into).collect()));
        }
        let (y, mut first, ops) = (outputs.remove(0), &host, Ops::cpu());
        while let Value::Tuple(items) = first
            && let Some(item) = items.first()
        {
            first = item;
        }
        match first {
            Value::Padded(_) if !takes_lengths(&self.model, 1) => first.with_rows(y),
            _ if !keeps_rows(&self.model) => Ok(y.into()),
            Value::Padded(padded) => {
                let rows = ops.to_ragged(padded)?.with_data(y)?;
                Ok(ops.to_padded_as(&rows, padded.indices(), padded.data().rows())?.into())
            }
            Value::Ragged(_) | Value::Sequences(_) => first.with_rows(y),
            _ => Ok(y.into()),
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
