//! Running a model a part at a time, so that its inner values never all have to be in memory.

use std::collections::{HashMap, HashSet};

use sinnet_base::Result;

use crate::compare::runner::attempt;
use crate::evaluate::{Evaluator, Inputs, Value};
use crate::graph::{Dim, Graph, Model, Names, Node, Type, ValueInfo};

/// One run of a model, which goes on each time that more of its values are asked for.
pub(super) struct StagedRun<'a> {
    evaluator: &'a Evaluator,
    /// The model, with only the nodes that have not run yet.
    rest: Model,
    names: Names,
    /// The inputs and the computed values that are still needed.
    known: HashMap<String, Value>,
    /// The values that will still be asked for.
    awaited: HashSet<String>,
}

impl<'a> StagedRun<'a> {
    /// `model` must be flattened. Only the values in `awaited` can be asked for, each once.
    pub(super) fn new(
        model: &Model,
        inputs: &Inputs,
        awaited: HashSet<String>,
        evaluator: &'a Evaluator,
    ) -> Self {
        let mut names = Names::default();
        names.reserve(&model.graph);
        let known = inputs.iter().cloned().collect();
        Self { evaluator, rest: model.clone(), names, known, awaited }
    }

    /// Computes the `wanted` values, or returns `None` if the evaluator cannot.
    ///
    /// A wanted value that has one of `replacements` is computed and returned all the same, but the
    /// nodes after it read the replacement.
    pub(super) fn compute(
        &mut self,
        wanted: &[&str],
        replacements: HashMap<String, Value>,
    ) -> Result<Option<Vec<Value>>> {
        let mut nodes = self.rest.graph.take_nodes_for(wanted.iter().copied());
        let mut computed_as = HashMap::new();
        for output in nodes.iter_mut().flat_map(|node| &mut node.outputs) {
            if replacements.contains_key(output) {
                let own_name = self.names.fresh(output);
                computed_as.insert(output.clone(), own_name.clone());
                self.awaited.insert(own_name.clone());
                *output = own_name;
            }
        }
        self.known.extend(replacements);
        if !nodes.is_empty() && !self.run(nodes)? {
            return Ok(None);
        }

        let mut results = Vec::new();
        for &name in wanted {
            let own_name = computed_as.get(name).map_or(name, String::as_str);
            results.push(self.known[own_name].clone());
            self.awaited.remove(name);
            self.awaited.remove(own_name);
        }
        let needed = self.needed_later();
        self.known.retain(|name, _| needed.contains(name));
        Ok(Some(results))
    }

    /// Runs `nodes`, and keeps those of their results that are needed later. Returns whether they ran.
    fn run(&mut self, nodes: Vec<Node>) -> Result<bool> {
        let needed = self.needed_later();
        let written = nodes.iter().flat_map(Node::writes);
        let output_names: Vec<String> =
            written.filter(|name| needed.contains(*name)).map(String::from).collect();

        let mut graph = Graph::new("stage");
        graph.outputs = output_names.iter().map(|name| ValueInfo::new(name, None)).collect();
        graph.inputs = self.known.iter().map(|(name, value)| self.declare(name, value)).collect();
        graph.inputs.sort_by(|a, b| a.name.cmp(&b.name));
        graph.initializers = self.rest.graph.initializers.clone();
        // A value that was given takes the place of the input's default.
        graph.initializers.retain(|default| !self.known.contains_key(&default.name));
        graph.sparse_initializers = self.rest.graph.sparse_initializers.clone();
        graph.nodes = nodes;
        graph.remove_unread_sources();

        let mut inputs = Inputs::new();
        for input in &graph.inputs {
            inputs.push((input.name.clone(), self.known[&input.name].clone()));
        }
        let stage = Model { graph, ..self.rest.clone() };
        let outcome = self.evaluator.load(&stage).and_then(|mut session| session(&inputs));
        match attempt(outcome)? {
            Ok(outputs) if outputs.len() == output_names.len() => {
                self.known.extend(output_names.into_iter().zip(outputs));
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    fn needed_later(&self) -> HashSet<String> {
        let mut needed = self.awaited.clone();
        needed.extend(self.rest.graph.nodes.iter().flat_map(Node::reads).map(String::from));
        needed
    }

    /// A known value as an input of a stage.
    fn declare(&self, name: &str, value: &Value) -> ValueInfo {
        match self.rest.graph.inputs.iter().find(|input| input.name == name) {
            Some(declared) => declared.clone(),
            None => ValueInfo::new(name, type_of(value)),
        }
    }
}

/// `None` for a value that does not show its type, such as an empty sequence. The stage then fails.
fn type_of(value: &Value) -> Option<Type> {
    match value {
        Value::Tensor(tensor) => {
            let dims = tensor.shape().iter().copied().map(Dim::Fixed).collect();
            Some(Type::Tensor(tensor.data_type(), Some(dims)))
        }
        Value::Sequence(items) => match items.first()? {
            Value::Tensor(item) => {
                Some(Type::Sequence(Type::Tensor(item.data_type(), None).into()))
            }
            _ => None,
        },
        _ => None,
    }
}
