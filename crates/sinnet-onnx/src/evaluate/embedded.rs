//! The embedded evaluator, which is tract.

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use sinnet_base::{Error, Result};
use tract_onnx::prelude::{
    self as tract, DatumType, Framework, InferenceFact, InferenceModel, InferenceModelExt,
    IntoRunnable, TVec, TypedRunnableModel,
};

use super::{Session, Staged, Value};
use crate::graph::{DataType, Graph, Model, Node, Tensor, Type, ValueInfo};
use crate::infer::{Facts, is_known};
use crate::rewrite::{Expr, Rule, op, var};

/// The types that can go into tract and come out, as each library names them.
const TYPES: [(DataType, DatumType); 12] = [
    (DataType::BOOL, DatumType::Bool),
    (DataType::F16, DatumType::F16),
    (DataType::F32, DatumType::F32),
    (DataType::F64, DatumType::F64),
    (DataType::I8, DatumType::I8),
    (DataType::I16, DatumType::I16),
    (DataType::I32, DatumType::I32),
    (DataType::I64, DatumType::I64),
    (DataType::U8, DatumType::U8),
    (DataType::U16, DatumType::U16),
    (DataType::U32, DatumType::U32),
    (DataType::U64, DatumType::U64),
];

/// A model that tract has compiled for inputs of fixed types and shapes.
type Plan = Arc<TypedRunnableModel>;

/// All that a plan knows of one input.
#[derive(PartialEq)]
struct InputSignature {
    name: String,
    data_type: DataType,
    shape: Vec<usize>,
}

struct CachedPlan {
    signatures: Vec<InputSignature>,
    /// `None` if tract could not plan from those alone.
    plan: Option<Plan>,
}

/// Runs a model, and plans anew whenever the inputs' shapes change.
struct TractSession {
    model: Model,
    optimizes: bool,
    last_plan: Option<CachedPlan>,
}

pub(super) fn load(model: &Model) -> Result<Session> {
    load_with(model, true)
}

/// tract's optimizer rearranges arithmetic, which in `float16` hides overflows. So it is left out there.
pub(super) fn load_for_checking(model: &Model) -> Result<Session> {
    let flattened = model.flattened()?;
    let facts = Facts::of(&flattened.graph, flattened.opset());
    let mut values = flattened.graph.all_nodes().flat_map(Node::writes);
    let has_float16 = values.any(|name| facts.get(name).data_type == Some(DataType::F16));
    load_with(model, !has_float16)
}

fn load_with(model: &Model, optimizes: bool) -> Result<Session> {
    let mut model = model.flattened()?;
    model.graph.remove_dead_nodes();
    check_is_supported(&model.graph)?;
    if cfg!(debug_assertions) {
        model.rewrite(&[wrapping_addition()])?;
    }
    // tract would hold the model to these declarations, which other runtimes do not check.
    model.graph.visit_graphs(&mut |graph| graph.value_info.clear());
    let mut session = TractSession { model, optimizes, last_plan: None };
    Ok(Box::new(move |inputs| catch_panics(|| session.run(inputs))))
}

/// Fails on what tract cannot run with any inputs. It would say so itself only when it plans a run.
fn check_is_supported(graph: &Graph) -> Result<()> {
    let lacks = |what: String, is_standard: bool| {
        let verb = if is_standard { "would" } else { "may" };
        Error::invalid(format!(
            "tract has no {what}. ONNX Runtime {verb} run it: install the package onnxruntime"
        ))
    };
    let operators = tract_onnx::onnx().op_register.0;
    for node in graph.all_nodes() {
        if !operators.contains_key(&node.op_type) {
            return Err(lacks(format!("operator {}", node.op_type), is_known(node)));
        }
    }
    for value in graph.inputs.iter().chain(&graph.outputs) {
        let Some(value_type) = &value.value_type else { continue };
        let is_supported = match value_type {
            Type::Tensor(data_type, _) => TYPES.iter().any(|(known, _)| known == data_type),
            Type::Optional(_) => true,
            _ => false,
        };
        if !is_supported {
            return Err(lacks(
                format!("input or output such as {:?}, a {value_type}", value.name),
                false,
            ));
        }
    }
    Ok(())
}

/// A rule that makes additions of `uint64` wrap around.
///
/// Hash functions rely on that, but a debug build of tract panics on overflow. So the low 63 bits are
/// added on their own, which cannot overflow, and the top bits go in by exclusive or.
fn wrapping_addition() -> Rule {
    let low_bits = |x: Expr| op("BitwiseAnd", [x, Tensor::scalar(u64::MAX >> 1).into()]);
    let top_bit = |x: Expr| op("BitwiseAnd", [x, Tensor::scalar(1u64 << 63).into()]);
    // This is a `Sum`, because the rule would match an `Add` again.
    let sum_of_low_bits = op("Sum", [low_bits(var("a")), low_bits(var("b"))]);
    let sum_of_top_bits = top_bit(op("BitwiseXor", [var("a"), var("b")]));
    let wrapped = op("BitwiseXor", [sum_of_low_bits, sum_of_top_bits]);
    Rule::new("wrapping_addition", var("a") + var("b"), wrapped)
        .when(|found| found.data_type("a") == Some(DataType::U64))
}

impl TractSession {
    fn run(&mut self, inputs: &[(String, Value)]) -> Result<Vec<Value>> {
        let inputs = named_tensors(inputs)?;
        // tract would read outside the tensor.
        if inputs.iter().any(Tensor::is_empty) && has_convolution(&self.model) {
            return Err(Error::invalid("tract runs no convolution on an empty input"));
        }

        let mut arguments = TVec::new();
        let plan = match self.plan_for_shapes_of(&inputs) {
            Some(plan) => {
                for input in &inputs {
                    arguments.push(to_tract(input)?.into());
                }
                plan
            }
            // tract needs the values of some inputs in order to plan, such as those that list axes.
            // So this plan has all inputs as constants, and serves for one run.
            None => self.plan(&[], &inputs)?,
        };
        let outputs = plan.run(arguments).map_err(tract_error)?;
        outputs.iter().map(|output| from_tract(output).map(Value::Tensor)).collect()
    }

    /// A plan for any inputs with these types and shapes, if tract can make one.
    fn plan_for_shapes_of(&mut self, inputs: &[Tensor]) -> Option<Plan> {
        let signatures: Vec<_> = inputs.iter().map(InputSignature::of).collect();
        if let Some(cached) = &self.last_plan
            && cached.signatures == signatures
        {
            return cached.plan.clone();
        }
        // The old plan has a copy of the weights, so it goes before the new one is made.
        self.last_plan = None;
        // If the model is at fault, the caller's second try fails too, and reports the error.
        let plan = catch_panics(|| self.plan(inputs, &[])).ok();
        self.last_plan = Some(CachedPlan { signatures, plan: plan.clone() });
        plan
    }

    /// A plan that takes inputs shaped like `variables`, and has the inputs in `constants` built in.
    fn plan(&self, variables: &[Tensor], constants: &[Tensor]) -> Result<Plan> {
        let mut model = self.model.clone();
        let graph = &mut model.graph;
        // A value that the caller gives replaces the input's default.
        for given in variables.iter().chain(constants) {
            graph.initializers.retain(|default| default.name != given.name);
        }
        graph.initializers.extend_from_slice(constants);
        graph.inputs.clear();
        let mut facts = Vec::new();
        for input in variables {
            let any_shape = Type::Tensor(input.data_type(), None);
            graph.inputs.push(ValueInfo::new(&input.name, Some(any_shape)));
            facts.push(InferenceFact::dt_shape(datum_type(input)?, input.shape()));
        }

        let mut parsed = parse(&model)?;
        for (index, fact) in facts.into_iter().enumerate() {
            parsed.set_input_fact(index, fact).map_err(tract_error)?;
        }
        let typed = if self.optimizes { parsed.into_optimized() } else { parsed.into_typed() };
        typed.map_err(tract_error)?.into_runnable().map_err(tract_error)
    }
}

impl InputSignature {
    fn of(input: &Tensor) -> Self {
        Self { name: input.name.clone(), data_type: input.data_type(), shape: input.shape().into() }
    }
}

/// Each input's tensor, under the input's name.
fn named_tensors(inputs: &[(String, Value)]) -> Result<Vec<Tensor>> {
    let mut tensors = Vec::new();
    for (name, value) in inputs {
        let Value::Tensor(tensor) = value else {
            let message = format!("{name:?} is no tensor, and tract takes nothing else");
            return Err(Error::invalid(message));
        };
        tensors.push(tensor.clone().named(name));
    }
    Ok(tensors)
}

fn has_convolution(model: &Model) -> bool {
    model.all_nodes().any(|node| node.op_type.contains("Conv"))
}

fn parse(model: &Model) -> Result<InferenceModel> {
    let onnx = tract_onnx::onnx().with_ignore_output_shapes(true).with_ignore_output_types(true);
    // tract copies what it needs of a staged file before it returns, so the file can go then.
    let parsed = match &Staged::new(model)? {
        Staged::Bytes(bytes) => onnx.model_for_read(&mut bytes.as_slice()),
        Staged::File(path, _) => onnx.model_for_path(path),
    };
    parsed.map_err(tract_error)
}

fn tract_error(error: tract::TractError) -> Error {
    Error::invalid(format!("{error:#}"))
}

fn datum_type(tensor: &Tensor) -> Result<DatumType> {
    match TYPES.into_iter().find(|&(data_type, _)| data_type == tensor.data_type()) {
        Some((_, datum_type)) => Ok(datum_type),
        None => Err(Error::invalid(format!("tract takes no input of {}", tensor.data_type()))),
    }
}

fn to_tract(tensor: &Tensor) -> Result<tract::Tensor> {
    let mut converted =
        tract::Tensor::zero_dt(datum_type(tensor)?, tensor.shape()).map_err(tract_error)?;
    let bytes = converted.as_bytes_mut();
    if tensor.data_type() == DataType::BOOL {
        // ONNX takes any byte but 0 as true, while Rust allows only 1.
        for (to, &from) in bytes.iter_mut().zip(tensor.bytes()) {
            *to = u8::from(from != 0);
        }
    } else {
        bytes.copy_from_slice(tensor.bytes());
    }
    Ok(converted)
}

fn from_tract(tensor: &tract::Tensor) -> Result<Tensor> {
    let datum_type = match tensor.datum_type() {
        // tract has a type of its own for sizes, such as the output of `Shape`.
        DatumType::TDim => DatumType::I64,
        other => other,
    };
    let found = TYPES.into_iter().find(|&(_, known)| known == datum_type.unquantized());
    let Some((data_type, _)) = found else {
        return Err(Error::invalid(format!("Sinnet reads no output of {datum_type:?} from tract")));
    };
    let converted = tensor.cast_to_dt(datum_type).map_err(tract_error)?;
    Tensor::from_bytes(data_type, tensor.shape(), converted.as_bytes().to_vec())
}

/// tract panics on some models that it does not support. This makes that an error, and prints nothing.
fn catch_panics<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    thread_local!(static IS_CATCHING: Cell<bool> = const { Cell::new(false) });

    // The hook that prints a panic is shared by all threads, so it is wrapped once and never swapped.
    static WRAP_HOOK: Once = Once::new();
    WRAP_HOOK.call_once(|| {
        let earlier_hook = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_CATCHING.get() {
                earlier_hook(info);
            }
        }));
    });

    let was_catching = IS_CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(was_catching);
    match outcome {
        Ok(result) => result,
        Err(payload) => Err(Error::invalid(format!("tract gave up: {}", panic_message(&*payload)))),
    }
}

fn panic_message(payload: &(dyn Any + Send)) -> &str {
    if let Some(message) = payload.downcast_ref::<String>() {
        message
    } else if let Some(message) = payload.downcast_ref::<&str>() {
        message
    } else {
        "no reason given"
    }
}
