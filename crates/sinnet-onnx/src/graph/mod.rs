//! An ONNX model as plain structs, in which nodes refer to values by name.

mod check;
mod data_type;
mod names;
mod node;
mod tensor;
mod types;

use std::collections::HashSet;
use std::path::PathBuf;

pub(crate) use check::MAX_NESTING;
pub use data_type::DataType;
pub(crate) use names::Names;
pub(crate) use node::canonical;
pub use node::{Attribute, AttributeValue, Node};
pub use tensor::{Element, SparseTensor, Tensor};
pub(crate) use tensor::{MAX_RANK, Storage, element_count};
pub use types::{Dim, Type, ValueInfo};

use crate::file::Unread;

/// An ONNX model. What it has no field for is kept, and written back. Clones share their weights.
///
/// ```
/// use sinnet_onnx::{DataType, Graph, Model, Node, ValueInfo};
///
/// let mut graph = Graph::new("rectifier");
/// graph.inputs.push(ValueInfo::tensor("x", DataType::F32, ["batch".into()]));
/// graph.nodes.push(Node::new("Relu", ["x"], ["y"]));
/// graph.outputs.push(ValueInfo::tensor("y", DataType::F32, ["batch".into()]));
/// let bytes = Model::new(graph, 18).to_bytes()?;
/// assert_eq!(Model::from_bytes(bytes)?.graph.nodes[0].op_type, "Relu");
/// # Ok::<(), sinnet_onnx::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Model {
    /// The version of the file format.
    pub ir_version: i64,
    /// The version of each domain of operators.
    pub opsets: Vec<Opset>,
    /// What it computes.
    pub graph: Graph,
    /// Operators of its own.
    pub functions: Vec<Function>,
    pub(crate) training: Vec<Training>,
    /// The real paths of the file that it came from, and then of that file's external data.
    pub(crate) origin: Vec<PathBuf>,
    pub(crate) unread: Unread,
}

/// A domain of operators, with the version that a model uses.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Opset {
    /// Empty for the standard operators.
    pub domain: String,
    /// The version.
    pub version: i64,
    pub(crate) unread: Unread,
}

/// Nodes, with the values that go in and come out. A subgraph also reads those of the graphs round it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    /// Its name.
    pub name: String,
    /// Its nodes.
    pub nodes: Vec<Node>,
    /// What a caller gives it.
    pub inputs: Vec<ValueInfo>,
    /// What it returns.
    pub outputs: Vec<ValueInfo>,
    /// Its weights. From IR version 4 on, one that is also an input is only that input's default.
    pub initializers: Vec<Tensor>,
    /// Its sparse weights.
    pub sparse_initializers: Vec<SparseTensor>,
    /// The types of other values.
    pub value_info: Vec<ValueInfo>,
    pub(crate) unread: Unread,
}

/// An operator that a model defines by other operators.
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// What nodes call it by.
    pub name: String,
    /// The domain of those nodes.
    pub domain: String,
    /// Its nodes, its `value_info`, and the names of its inputs and outputs. Nothing else is written.
    pub body: Graph,
    /// The versions of the operators in its body.
    pub opsets: Vec<Opset>,
    /// The attributes that have a default.
    pub defaults: Vec<Attribute>,
    pub(crate) overload: String,
    pub(crate) unread: Unread,
}

/// A step of training, which Sinnet only carries along.
#[derive(Clone, Debug, Default)]
pub(crate) struct Training {
    /// With the numbers of their fields.
    pub(crate) graphs: Vec<(u32, Graph)>,
    pub(crate) unread: Unread,
}

impl Opset {
    /// `domain` at `version`.
    pub fn new(domain: &str, version: i64) -> Self {
        Self { domain: domain.into(), version, unread: Unread::default() }
    }
}

pub(crate) fn version_of(opsets: &[Opset], domain: &str) -> Option<i64> {
    let matching = opsets.iter().filter(|opset| canonical(&opset.domain) == canonical(domain));
    matching.map(|opset| opset.version).max()
}

impl Model {
    /// A model of standard operators at version `opset`.
    pub fn new(graph: Graph, opset: i64) -> Self {
        // The oldest format that has the opset's types, which the most runtimes read.
        let ir_version = match opset {
            ..=18 => 8,
            19..=20 => 9,
            21..=22 => 10,
            23..=24 => opset - 12,
            25..=27 => 13,
            28.. => 14,
        };
        let (functions, training, origin, unread) = Default::default();
        let opsets = vec![Opset::new("", opset)];
        Self { ir_version, opsets, graph, functions, training, origin, unread }
    }

    /// The version of the standard operators, or 0 if it uses none.
    pub fn opset(&self) -> i64 {
        version_of(&self.opsets, "").unwrap_or(0)
    }

    /// The inputs that have no initializer, which a caller must give.
    pub fn required_inputs(&self) -> Vec<&ValueInfo> {
        let stored: HashSet<&str> = self.graph.stored_names().collect();
        self.graph.inputs.iter().filter(|input| !stored.contains(&input.name[..])).collect()
    }

    /// The main graph, the bodies of its functions, and all graphs within those.
    pub fn graphs(&self) -> Vec<&Graph> {
        let bodies = self.functions.iter().map(|function| &function.body);
        std::iter::once(&self.graph).chain(bodies).flat_map(Graph::family).collect()
    }

    /// Calls `visit` on every tensor, those in attributes too.
    pub(crate) fn visit_tensors(&mut self, visit: &mut dyn FnMut(&mut Tensor)) {
        self.graph.visit_tensors(visit);
        for function in &mut self.functions {
            function.body.visit_tensors(visit);
            function.defaults.iter_mut().for_each(|default| visit_attribute(default, visit));
        }
        let steps = self.training.iter_mut().flat_map(|step| &mut step.graphs);
        steps.for_each(|(_, graph)| graph.visit_tensors(visit));
    }

    /// Up to IR version 3 every initializer had to be listed as an input, and was constant anyway.
    /// This says the same in version 4, where a graph can gain initializers without gaining inputs.
    pub(crate) fn separate_constants_from_inputs(&mut self) {
        if self.ir_version < 4 {
            self.ir_version = 4;
            self.graph.visit_graphs(&mut |graph| {
                let stored: HashSet<String> = graph.stored_names().map(Into::into).collect();
                graph.inputs.retain(|input| !stored.contains(&input.name));
            });
        }
    }
}

impl Graph {
    /// An empty graph.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// This graph and all within it.
    pub fn family(&self) -> Vec<&Graph> {
        let (mut found, mut next) = (vec![self], 0);
        while let Some(&graph) = found.get(next) {
            found.extend(graph.nodes.iter().flat_map(Node::subgraphs));
            next += 1;
        }
        found
    }

    /// Calls `visit` on this graph, and then on all within it.
    pub(crate) fn visit_graphs(&mut self, visit: &mut dyn FnMut(&mut Graph)) {
        visit(self);
        self.nodes
            .iter_mut()
            .flat_map(Node::subgraphs_mut)
            .for_each(|inner| inner.visit_graphs(visit));
    }

    fn visit_tensors(&mut self, visit: &mut dyn FnMut(&mut Tensor)) {
        self.initializers.iter_mut().for_each(&mut *visit);
        self.sparse_initializers.iter_mut().for_each(|sparse| visit_sparse(sparse, visit));
        let attributes = self.nodes.iter_mut().flat_map(|node| &mut node.attributes);
        attributes.for_each(|attribute| visit_attribute(attribute, visit));
    }

    pub(crate) fn stored_names(&self) -> impl Iterator<Item = &str> {
        let sparse = self.sparse_initializers.iter().map(|sparse| &sparse.values);
        self.initializers.iter().chain(sparse).map(|tensor| &tensor.name[..])
    }

    /// The values that it defines, not counting those of its subgraphs.
    pub(crate) fn own_names(&self) -> impl Iterator<Item = &str> {
        let inputs = self.inputs.iter().map(|input| &input.name[..]);
        inputs.chain(self.stored_names()).chain(self.nodes.iter().flat_map(Node::writes))
    }

    /// The values that it reads from the graphs round it, as often as it does.
    pub(crate) fn outer_names(&self) -> Vec<&str> {
        let own: HashSet<&str> = self.own_names().collect();
        let outputs = self.outputs.iter().map(|output| &output.name[..]);
        self.nodes
            .iter()
            .flat_map(Node::reads)
            .chain(outputs)
            .filter(|name| !own.contains(name))
            .collect()
    }
}

fn visit_sparse(sparse: &mut SparseTensor, visit: &mut dyn FnMut(&mut Tensor)) {
    std::iter::once(&mut sparse.values).chain(&mut sparse.indices).for_each(visit);
}

fn visit_attribute(attribute: &mut Attribute, visit: &mut dyn FnMut(&mut Tensor)) {
    match &mut attribute.value {
        AttributeValue::Tensor(tensor) => visit(tensor),
        AttributeValue::Tensors(tensors) => tensors.iter_mut().for_each(visit),
        AttributeValue::SparseTensor(sparse) => visit_sparse(sparse, visit),
        AttributeValue::SparseTensors(all) => {
            all.iter_mut().for_each(|one| visit_sparse(one, visit))
        }
        AttributeValue::Graph(graph) => graph.visit_tensors(visit),
        AttributeValue::Graphs(graphs) => {
            graphs.iter_mut().for_each(|graph| graph.visit_tensors(visit))
        }
        _ => {}
    }
}
