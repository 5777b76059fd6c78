//! Layers in a row that can all be lowered, with a program for each kind of input that they get.

use std::sync::{Arc, PoisonError, RwLock};

use sinnet_ops::Error::{OutOfMemory, TooLarge};

use super::program::Program;
use super::settings::Settings;
use super::values::{assemble, take_apart};
use crate::lower::{Graph, Op, Traced, Type};
use crate::model::note_fast_path;
use crate::{Error, ErrorKind, Lowering, Node, Result, Value};

/// Each kind of input has its own packed weights. Further kinds run uncompiled.
const MAX_PROGRAMS: usize = 4;

pub(super) struct Segment {
    settings: Arc<Settings>,
    decisions: RwLock<Vec<(InputKind, Decision)>>,
}

/// What a program is made for.
#[derive(Clone, PartialEq)]
struct InputKind {
    /// How the input is made of tensors, which are numbered from 0.
    form: Traced,
    types: Vec<Type>,
}

/// How a kind of input is run. It is decided once, before anything runs.
#[derive(Clone)]
enum Decision {
    Compiled(Arc<Compiled>),
    /// The layers are called, for this reason.
    NotCompiled(Arc<str>),
}

struct Compiled {
    program: Program,
    /// How the program's outputs make up the result.
    output: Traced,
}

impl Segment {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        Self { settings, decisions: RwLock::default() }
    }

    /// Forgets every decision, so that the next input is compiled anew.
    pub(super) fn drop_programs(&self) {
        self.decisions.write().unwrap_or_else(PoisonError::into_inner).clear();
    }

    /// The output of `layers` for `x`: by a program, or by `call_layers` if they are not compiled for
    /// that kind of input.
    pub(super) fn predict_or_call<'a>(
        &self,
        layers: impl Iterator<Item = &'a Node> + Clone,
        x: Value,
        call_layers: impl FnOnce(Value) -> Result<Value>,
    ) -> Result<Value> {
        let error = match self.predict(layers, &x) {
            Ok(Some(y)) => return Ok(y),
            Ok(None) => return call_layers(x),
            Err(error) => error,
        };
        // Ctrl-C, for one, needs no explaining.
        if matches!(error.kind(), ErrorKind::Custom(_)) {
            return Err(error);
        }
        // Only the batch itself can show that it is too large for a program, whose tensors may be
        // wider than the layers' own.
        if let ErrorKind::Ops(TooLarge(_) | OutOfMemory { .. }) = error.kind() {
            note_fast_path(|| format!("not compiled for this batch, since {error}"));
            return call_layers(x);
        }
        // A program knows no layers. Bad input fails in the layers too, which can say in which one.
        call_layers(x)?;
        // So the fault is the program's, and a slow right answer would hide it.
        Err(error.at("the compiled plan failed, though its model does not"))
    }

    /// The output of `layers` for `x`, or `None` if they are not compiled for that kind of input.
    fn predict<'a>(
        &self,
        layers: impl Iterator<Item = &'a Node> + Clone,
        x: &Value,
    ) -> Result<Option<Value>> {
        let note_reason = |reason: &str| {
            let labels: Vec<String> = layers.clone().map(Node::label).collect();
            format!("not compiled as one: {}, since {reason}", labels.join(", "))
        };
        let Some((form, tensors)) = take_apart(x)? else {
            note_fast_path(|| note_reason("the input is empty, padded or not made of tensors"));
            return Ok(None);
        };
        let kind = InputKind { form, types: tensors.iter().map(Type::of).collect() };
        let compiled = match self.decide(kind, layers.clone())? {
            Decision::Compiled(compiled) => compiled,
            Decision::NotCompiled(reason) => {
                note_fast_path(|| note_reason(&reason));
                return Ok(None);
            }
        };
        let outputs = compiled.program.run(tensors)?;
        assemble(&compiled.output, outputs).map(Some)
    }

    /// The listing of each program so far.
    pub(super) fn describe(&self) -> Vec<String> {
        let decisions = self.decisions.read().unwrap_or_else(PoisonError::into_inner);
        let mut listings = Vec::new();
        for (_, decision) in decisions.iter() {
            if let Decision::Compiled(compiled) = decision {
                listings.push(compiled.program.to_string());
            }
        }
        listings
    }

    fn decide<'a>(
        &self,
        kind: InputKind,
        layers: impl Iterator<Item = &'a Node>,
    ) -> Result<Decision> {
        {
            let decisions = self.decisions.read().unwrap_or_else(PoisonError::into_inner);
            if let Some(earlier) = find_decision(&decisions, &kind) {
                return Ok(earlier);
            }
            if decisions.iter().filter(|(_, decision)| decision.is_compiled()).count()
                >= MAX_PROGRAMS
            {
                let reason = format!("there are programs for {MAX_PROGRAMS} other kinds of input");
                return Ok(Decision::NotCompiled(reason.into()));
            }
        }
        // No lock is held meanwhile: reading an attr may call Python, and so wait for other threads.
        let decision = self.compile(&kind, layers)?;

        let mut decisions = self.decisions.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(other_threads) = find_decision(&decisions, &kind) {
            return Ok(other_threads);
        }
        // Kinds without a program hold no weights, and must not crowd out one that has.
        decisions.retain(|(_, decision)| decision.is_compiled());
        if decisions.len() < MAX_PROGRAMS {
            decisions.push((kind, decision.clone()));
        }
        Ok(decision)
    }

    fn compile<'a>(
        &self,
        kind: &InputKind,
        layers: impl Iterator<Item = &'a Node>,
    ) -> Result<Decision> {
        let mut graph = Graph::default();
        for input in &kind.types {
            graph.push(Op::Input, [], input.clone());
        }
        let refuse = |_: &mut Graph, _: &Node, _| Err(Error::invalid("it has no lowering"));
        let mut lowering = Lowering::for_prediction(&mut graph, &refuse);
        let mut value = kind.form.clone();
        for layer in layers {
            match lowering.layer(layer, value) {
                Ok(output) => value = output,
                // That is how a layer says that it has no steps for this kind of input.
                Err(reason) => return Ok(Decision::NotCompiled(reason.to_string().into())),
            }
        }
        let settings = self.settings.for_graph(&lowering.layer_of_step);
        // Empty tensors have rules of their own, which the layers know.
        if graph.steps.iter().any(|step| step.output.dims.contains(&Some(0))) {
            return Ok(Decision::NotCompiled("a step's output is empty".into()));
        }
        let optimized = settings.passes.apply(&graph, value.ids())?;
        let program = Program::new(optimized, &settings)?;
        Ok(Decision::Compiled(Arc::new(Compiled { program, output: value })))
    }
}

impl Decision {
    fn is_compiled(&self) -> bool {
        matches!(self, Self::Compiled(_))
    }
}

fn find_decision(decisions: &[(InputKind, Decision)], kind: &InputKind) -> Option<Decision> {
    let (_, decision) = decisions.iter().find(|(known, _)| known == kind)?;
    Some(decision.clone())
}
