//! tract as an evaluator.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use sinnet_base::{Error, Result};
use tract_onnx::prelude::{
    self as tract, DatumType, Framework, InferenceFact, InferenceModel, InferenceModelExt,
    IntoRunnable, TractResult, TypedRunnableModel,
};

use super::{Session, Staged, Value};
use crate::graph::{DataType, Model, Tensor, Type, ValueInfo};
use crate::rewrite::{Expr, Rule, op, var};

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

type Signature = Vec<(String, DataType, Vec<usize>)>;

/// tract plans for fixed shapes, so each new set of them gets a new plan.
struct Planner {
    model: Model,
    /// With no plan where tract needs the inputs' values, as for axes.
    last: Option<(Signature, Option<Arc<TypedRunnableModel>>)>,
}

pub(super) fn load(model: &Model) -> Result<Session> {
    let mut model = model.flattened()?;
    if cfg!(debug_assertions) {
        model.rewrite(&[wrapping_addition()])?;
    }
    model.graph.visit_graphs(&mut |graph| graph.value_info.clear());
    let mut planner = Planner { model, last: None };
    Ok(Box::new(move |inputs| contain_panics(|| planner.run(inputs))))
}

/// Hashes add `uint64` with overflow, on which a debug build of tract panics. This adds the top bits apart.
fn wrapping_addition() -> Rule {
    let [low, top] = [u64::MAX >> 1, 1 << 63].map(Tensor::scalar);
    let and = |x: Expr, mask: &Tensor| op("BitwiseAnd", [x, mask.clone().into()]);
    let (a, b) = (var("a"), var("b"));
    let sum = op("Sum", [and(a.clone(), &low), and(b.clone(), &low)]);
    let wrapped = op("BitwiseXor", [sum, and(op("BitwiseXor", [a.clone(), b.clone()]), &top)]);
    Rule::new("wrapping_addition", a + b, wrapped)
        .when(|found| found.data_type("a") == Some(DataType::U64))
}

impl Planner {
    fn run(&mut self, inputs: &[(String, Value)]) -> Result<Vec<Value>> {
        let tensor = |(name, value): &(String, Value)| match value {
            Value::Tensor(tensor) => Ok(tensor.clone().named(name)),
            _ => {
                Err(Error::invalid(format!("{name:?} is no tensor, and tract takes nothing else")))
            }
        };
        let inputs: Vec<Tensor> = inputs.iter().map(tensor).collect::<Result<_>>()?;
        // tract would read outside the tensor.
        if inputs.iter().any(Tensor::is_empty) && has_convolution(&self.model) {
            return Err(Error::invalid("tract runs no convolution on an empty input"));
        }
        let signature = inputs
            .iter()
            .map(|input| (input.name.clone(), input.data_type(), input.shape().to_vec()))
            .collect();
        let plan = match self.last.take().filter(|last| last.0 == signature) {
            Some((_, plan)) => plan,
            None => contain_panics(|| self.plan(&inputs, false)).ok(),
        };
        self.last = Some((signature, plan.clone()));
        let outputs = match plan {
            Some(plan) => plan.run(
                inputs.iter().map(|input| Ok(to_tract(input)?.into())).collect::<Result<_>>()?,
            ),
            None => self.plan(&inputs, true)?.run(Default::default()),
        };
        outputs
            .map_err(failure)?
            .iter()
            .map(|output| from_tract(output).map(Value::Tensor))
            .collect()
    }

    fn plan(&self, inputs: &[Tensor], as_constants: bool) -> Result<Arc<TypedRunnableModel>> {
        let mut model = self.model.clone();
        let graph = &mut model.graph;
        graph.initializers.retain(|stored| inputs.iter().all(|input| input.name != stored.name));
        let (fed, stored) = if as_constants { (&[][..], inputs) } else { (inputs, &[][..]) };
        graph.initializers.extend_from_slice(stored);
        let declare = |input: &Tensor| {
            ValueInfo::new(&input.name, Some(Type::Tensor(input.data_type(), None)))
        };
        graph.inputs = fed.iter().map(declare).collect();
        let onnx =
            tract_onnx::onnx().with_ignore_output_shapes(true).with_ignore_output_types(true);
        // It maps a staged file into memory, and copies what it needs before this returns.
        let parsed = match &Staged::new(&model)? {
            Staged::Bytes(bytes) => onnx.model_for_read(&mut &bytes[..]),
            Staged::File(path, _) => onnx.model_for_path(path),
        };
        let facts: Vec<_> = fed
            .iter()
            .map(|input| Ok(InferenceFact::dt_shape(datum_type(input)?, input.shape())))
            .collect::<Result<_>>()?;
        let finish = |mut parsed: InferenceModel| -> TractResult<_> {
            facts
                .into_iter()
                .enumerate()
                .try_for_each(|(at, fact)| parsed.set_input_fact(at, fact))?;
            parsed.into_optimized()?.into_runnable()
        };
        parsed.and_then(finish).map_err(failure)
    }
}

fn has_convolution(model: &Model) -> bool {
    let mut nodes = model.graphs().into_iter().flat_map(|graph| &graph.nodes);
    nodes.any(|node| node.op_type.contains("Conv"))
}

fn failure(error: tract::TractError) -> Error {
    Error::invalid(format!("{error:#}"))
}

fn datum_type(tensor: &Tensor) -> Result<DatumType> {
    let found = TYPES.iter().find(|pair| pair.0 == tensor.data_type()).map(|pair| pair.1);
    found.ok_or_else(|| Error::invalid(format!("tract takes no input of {}", tensor.data_type())))
}

fn to_tract(tensor: &Tensor) -> Result<tract::Tensor> {
    let mut converted =
        tract::Tensor::zero_dt(datum_type(tensor)?, tensor.shape()).map_err(failure)?;
    match tensor.data_type() {
        // Any other byte would be no `bool` to Rust.
        DataType::BOOL => converted
            .as_bytes_mut()
            .iter_mut()
            .zip(tensor.bytes())
            .for_each(|(to, from)| *to = (*from != 0).into()),
        _ => converted.as_bytes_mut().copy_from_slice(tensor.bytes()),
    }
    Ok(converted)
}

fn from_tract(tensor: &tract::Tensor) -> Result<Tensor> {
    // tract keeps what comes of `Shape` as symbols.
    let wanted =
        if tensor.datum_type() == DatumType::TDim { DatumType::I64 } else { tensor.datum_type() };
    let data_type = TYPES.iter().find(|pair| pair.1 == wanted.unquantized()).map(|pair| pair.0);
    let data_type = data_type.ok_or_else(|| {
        Error::invalid(format!("Sinnet reads no output of {wanted:?} from tract"))
    })?;
    Tensor::from_bytes(
        data_type,
        tensor.shape(),
        tensor.cast_to_dt(wanted).map_err(failure)?.as_bytes().to_vec(),
    )
}

/// tract panics on some models that it does not support. This makes that an error, and prints nothing.
fn contain_panics<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_INSIDE.get() {
                earlier(info);
            }
        }));
    });
    let was_inside = IS_INSIDE.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_INSIDE.set(was_inside);
    outcome.unwrap_or_else(|cause| {
        let text = cause
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(cause.downcast_ref::<&str>().copied());
        Err(Error::invalid(format!("tract gave up: {}", text.unwrap_or("no reason given"))))
    })
}
