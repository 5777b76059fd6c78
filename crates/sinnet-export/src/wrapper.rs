//! An ONNX model as a layer.

use std::sync::{Mutex, PoisonError};

use sinnet::bindings::{decode, encode, unknown_gradient};
use sinnet::config::{Registry, Signature};
use sinnet::{Attr, Backprop, CustomAttr, Data, Error, Node, Ops, Ragged, Result, Value};
use sinnet_onnx::{Dim, Evaluator, Model, OptimizationLevel, Session, Tensor, Type};

use crate::signature::{keeps_rows, takes_lengths};
use crate::tensors::{from_onnx_output, to_onnx_tensor};

const REGISTERED_NAME: &str = "sinnet.ONNXWrapper.v1";
/// The attr that holds a [`LoadedModel`].
const MODEL_ATTR: &str = "onnx";

/// `model` as a frozen layer, which `evaluator` runs: by default ONNX Runtime if it is found.
///
/// A tensor is the model's one input, and a tuple its inputs in order. Sequences go in as their joined
/// rows, with their lengths if the next input is an `int64` named `lengths` or `lengths_N`. They come
/// out as sequences if the output's first axis has the same name as the input's. Several outputs come
/// as a tuple.
///
/// The model is saved with the layer. The layer cannot tell the gradient of its input, so its callback
/// returns NaN, and a layer before it that has weights fails. With the attr `stop_gradient` set to true,
/// the callback returns zeros.
pub fn onnx_wrapper<In: Data, Out: Data>(
    model: &Model,
    evaluator: impl Into<Option<Evaluator>>,
) -> Result<sinnet::Model<In, Out>> {
    let evaluator = match evaluator.into() {
        Some(evaluator) => evaluator,
        None => Evaluator::find(OptimizationLevel::All)?,
    };
    let loaded = LoadedModel::new(model.clone(), evaluator)?;
    let layer = sinnet::Model::new("onnx", |node: &Node, x: Value, _| forward(node, x));
    Ok(layer.with_attr(MODEL_ATTR, Attr::custom(loaded)).typed())
}

/// Lets configs call `sinnet.ONNXWrapper.v1`, which takes a `path` and `stop_gradient`.
pub fn register_layers(registry: &mut Registry) {
    if registry.names("layers").contains(&REGISTERED_NAME) {
        return;
    }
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

/// The ONNX model that `node` runs, if it is a wrapper.
pub(crate) fn wrapped_model(node: &Node) -> Option<Model> {
    let attr: Attr = node.maybe_get_attr(MODEL_ATTR)?;
    let loaded: &LoadedModel = attr.downcast_ref()?;
    Some(loaded.model.clone())
}

fn forward(node: &Node, x: Value) -> Result<(Value, Backprop<Value, Value>)> {
    let attr: Attr = node.get_attr(MODEL_ATTR)?;
    let loaded: &LoadedModel =
        attr.downcast_ref().ok_or_else(|| Error::invalid("its attr \"onnx\" is no model"))?;
    let y = loaded.predict(&x.to_ops(&Ops::cpu())?)?.to_ops(&node.ops())?;
    let backprop = if node.maybe_get_attr("stop_gradient") == Some(Attr::Bool(true)) {
        Backprop::new(move |_: Value| x.zero_gradient())
    } else {
        Backprop::new(move |_: Value| unknown_gradient(&x))
    };
    Ok((y, backprop))
}

/// An ONNX model that is ready to run.
struct LoadedModel {
    model: Model,
    evaluator: Evaluator,
    session: Mutex<Session>,
}

impl LoadedModel {
    fn new(model: Model, evaluator: Evaluator) -> Result<Self> {
        let session = evaluator.load(&model).map_err(|error| error.at(evaluator.name()))?;
        Ok(Self { model, evaluator, session: Mutex::new(session) })
    }

    /// Runs the model on `x`, which must be on the CPU.
    fn predict(&self, x: &Value) -> Result<Value> {
        let mut tensors = Vec::new();
        self.push_inputs(x, &mut tensors)?;
        let names: Vec<String> =
            self.model.required_inputs().iter().map(|input| input.name.clone()).collect();
        if names.len() != tensors.len() {
            return Err(Error::mismatch(format!("a tensor for each of {names:?}"), tensors.len()));
        }
        let inputs: Vec<_> = names.into_iter().zip(tensors.into_iter().map(Into::into)).collect();

        let outputs = {
            let mut run = self.session.lock().unwrap_or_else(PoisonError::into_inner);
            run(&inputs)?
        };
        if let [only] = &outputs[..] {
            return self.shaped_like_input(from_onnx_output(only)?, first_item(x));
        }
        let mut items = Vec::new();
        for output in &outputs {
            items.push(from_onnx_output(output)?.into());
        }
        Ok(Value::Tuple(items))
    }

    /// Appends the model's inputs that `x` stands for.
    fn push_inputs(&self, x: &Value, inputs: &mut Vec<Tensor>) -> Result<()> {
        let position = inputs.len();
        match x {
            Value::Tuple(items) => {
                for item in items {
                    self.push_inputs(item, inputs)?;
                }
            }
            Value::Ragged(ragged) => self.push_sequences(ragged, inputs)?,
            Value::Sequences(list) => self.push_sequences(&list.clone().into(), inputs)?,
            Value::Padded(padded) if takes_lengths(&self.model, position + 1) => {
                self.push_sequences(&Ops::cpu().to_ragged(padded)?, inputs)?;
            }
            // Lengths may come in any integer type.
            Value::Tensor(lengths)
                if takes_lengths(&self.model, position) && !lengths.dtype().is_float() =>
            {
                let values: Vec<i64> =
                    lengths.to_integers()?.into_iter().map(|n| n as i64).collect();
                inputs.push(Tensor::new(lengths.shape(), &values)?);
            }
            _ => inputs.push(to_onnx_tensor(x.rows()?)?),
        }
        Ok(())
    }

    /// Appends the joined rows of `sequences`, and their lengths if the model takes those.
    fn push_sequences(&self, sequences: &Ragged, inputs: &mut Vec<Tensor>) -> Result<()> {
        let position = inputs.len();
        // An empty list cannot tell the type or the width of its rows.
        if sequences.is_empty()
            && let Some(no_rows) = self.empty_input(position)
        {
            inputs.push(no_rows);
        } else {
            inputs.push(to_onnx_tensor(sequences.data())?);
        }
        if takes_lengths(&self.model, position + 1) {
            let lengths: Vec<i64> = sequences.lengths().iter().map(|&n| n as i64).collect();
            inputs.push(Tensor::vector(&lengths));
        }
        Ok(())
    }

    /// A tensor with no rows, and with the type and the width that the input at `position` declares.
    fn empty_input(&self, position: usize) -> Option<Tensor> {
        let inputs = self.model.required_inputs();
        let Some(Type::Tensor(data_type, Some(dims))) = &inputs.get(position)?.value_type else {
            return None;
        };
        let mut shape = Vec::new();
        for (axis, dim) in dims.iter().enumerate() {
            shape.push(match dim {
                Dim::Fixed(size) if axis > 0 => *size,
                _ => 0,
            });
        }
        // There is no such tensor if the input is a scalar.
        Tensor::from_bytes(*data_type, shape, Vec::new()).ok()
    }

    /// The model's only output, as sequences like those of its first input if it has their rows.
    fn shaped_like_input(&self, y: sinnet::Tensor, input: &Value) -> Result<Value> {
        match input {
            // The model got the padded array as it is.
            Value::Padded(_) if !takes_lengths(&self.model, 1) => input.with_rows(y),
            Value::Padded(padded) if keeps_rows(&self.model) => {
                let ops = Ops::cpu();
                let rows = ops.to_ragged(padded)?.with_data(y)?;
                Ok(ops.to_padded_as(&rows, padded.indices(), padded.data().rows())?.into())
            }
            Value::Ragged(_) | Value::Sequences(_) if keeps_rows(&self.model) => input.with_rows(y),
            _ => Ok(y.into()),
        }
    }
}

/// The leftmost item of nested tuples, or `x` itself if it is no tuple.
fn first_item(x: &Value) -> &Value {
    match x {
        Value::Tuple(items) if !items.is_empty() => first_item(&items[0]),
        _ => x,
    }
}

impl CustomAttr for LoadedModel {
    fn to_bytes(&self) -> Result<Option<Vec<u8>>> {
        encode(&Attr::Bytes(self.model.to_bytes()?)).map(Some)
    }

    fn load(&self, bytes: &[u8]) -> Result<Attr> {
        let Attr::Bytes(bytes) = decode(bytes)? else {
            return Err(Error::invalid("the saved attr is no ONNX model"));
        };
        Ok(Attr::custom(Self::new(Model::from_bytes(bytes)?, self.evaluator.clone())?))
    }
}

impl std::fmt::Debug for LoadedModel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "an ONNX model of {} nodes", self.model.graph.nodes.len())
    }
}
