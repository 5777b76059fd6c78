//! An ONNX model as plain structs, in which nodes refer to values by name.
//!
//! Each struct has a field `unread`, with the parts of the file that it has no field for.

mod bits;
mod check;
mod cut;
mod data_type;
mod element;
mod mapped;
mod names;
mod node;
mod sort;
mod tensor;
mod tiny_float;
mod types;

use std::collections::HashSet;
use std::path::PathBuf;

pub(crate) use check::MAX_NESTING;
pub use data_type::DataType;
pub use element::Element;
pub(crate) use mapped::MappedFile;
pub(crate) use names::Names;
pub(crate) use node::canonical_domain;
pub use node::{Attribute, AttributeValue, Node};
pub(crate) use tensor::{MAX_RANK, Storage, element_count};
pub use tensor::{SparseTensor, Tensor};
pub use types::{Dim, Type, ValueInfo};
pub(crate) use types::{names_in_symbol, size_of_formula};

use crate::protobuf::Unread;

/// An ONNX model.
///
/// Parts of a file that it has no field for are kept, and written back. Clones share their weights.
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
    /// The main graph.
    pub graph: Graph,
    /// The operators that the model defines itself.
    pub functions: Vec<Function>,
    pub(crate) training: Vec<Training>,
    /// `None` unless it was loaded from a path.
    pub(crate) source_files: Option<SourceFiles>,
    pub(crate) unread: Unread,
}

/// The files that a model was loaded from, by their canonical paths.
#[derive(Clone, Debug)]
pub(crate) struct SourceFiles {
    pub(crate) model: PathBuf,
    pub(crate) external_data: Vec<PathBuf>,
    /// Those of them that stay on disk.
    pub(crate) mapped: Vec<MappedFile>,
}

/// A domain of operators, with the version that a model uses.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Opset {
    /// Empty for the standard operators.
    pub domain: String,
    /// The version of that domain.
    pub version: i64,
    pub(crate) unread: Unread,
}

/// Nodes, with the values that go in and come out.
///
/// A subgraph, such as a branch of an `If`, can also read the values of the graphs that enclose it.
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
    /// The declared types of values that are neither inputs nor outputs.
    pub value_info: Vec<ValueInfo>,
    pub(crate) unread: Unread,
}

/// An operator that a model defines in terms of other operators.
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// The `op_type` of the nodes that call it.
    pub name: String,
    /// The domain of those nodes.
    pub domain: String,
    /// Its nodes, its `value_info`, and the names of its inputs and outputs. Nothing else is written.
    pub body: Graph,
    /// The versions of the operators in its body.
    pub opsets: Vec<Opset>,
    /// The attributes that have a default.
    pub defaults: Vec<Attribute>,
    /// Tells apart functions that have the same domain and name.
    pub(crate) overload: String,
    pub(crate) unread: Unread,
}

/// ONNX's description of a training step. Sinnet reads it only because its tensors may be external.
#[derive(Clone, Debug, Default)]
pub(crate) struct Training {
    pub(crate) initialization: Option<Graph>,
    pub(crate) algorithm: Option<Graph>,
    pub(crate) unread: Unread,
}

impl Opset {
    /// `domain` at `version`.
    pub fn new(domain: &str, version: i64) -> Self {
        Self { domain: domain.into(), version, unread: Unread::default() }
    }
}

/// The highest version that `opsets` lists for `domain`.
pub(crate) fn version_of(opsets: &[Opset], domain: &str) -> Option<i64> {
    let matching =
        opsets.iter().filter(|opset| canonical_domain(&opset.domain) == canonical_domain(domain));
    matching.map(|opset| opset.version).max()
}

impl Model {
    /// A model of standard operators at version `opset`.
    pub fn new(graph: Graph, opset: i64) -> Self {
        // The oldest format that has the opset's types is the one that most runtimes can read.
        let ir_version = match opset {
            ..=18 => 8,
            19..=20 => 9,
            21..=22 => 10,
            23 => 11,
            24 => 12,
            25..=27 => 13,
            28.. => 14,
        };
        Self {
            ir_version,
            opsets: vec![Opset::new("", opset)],
            graph,
            functions: Vec::new(),
            training: Vec::new(),
            source_files: None,
            unread: Unread::default(),
        }
    }

    /// The version of the standard operators, or 0 if it uses none.
    pub fn opset(&self) -> i64 {
        version_of(&self.opsets, "").unwrap_or(0)
    }

    /// The inputs that have no initializer, which a caller must give.
    pub fn required_inputs(&self) -> Vec<&ValueInfo> {
        let stored: HashSet<&str> = self.graph.initializer_names().collect();
        self.graph.inputs.iter().filter(|input| !stored.contains(input.name.as_str())).collect()
    }

    /// The main graph, the bodies of its functions, and all graphs within those.
    pub fn graphs(&self) -> Vec<&Graph> {
        let bodies = self.functions.iter().map(|function| &function.body);
        std::iter::once(&self.graph).chain(bodies).flat_map(Graph::with_subgraphs).collect()
    }

    /// The nodes of all its [graphs](Self::graphs).
    pub(crate) fn all_nodes(&self) -> impl Iterator<Item = &Node> {
        self.graphs().into_iter().flat_map(|graph| &graph.nodes)
    }

    /// The files that hold those of its weights which stay on disk.
    pub(crate) fn mapped_files(&self) -> &[MappedFile] {
        self.source_files.as_ref().map_or(&[], |files| &files.mapped)
    }

    /// The bytes that all its tensors take.
    pub(crate) fn weight_bytes(&self) -> usize {
        let mut total = 0;
        self.clone().visit_tensors(&mut |tensor| total += tensor.byte_count());
        total
    }

    /// Calls `visit` on every tensor, including those in attributes.
    pub(crate) fn visit_tensors(&mut self, visit: &mut dyn FnMut(&mut Tensor)) {
        self.graph.visit_tensors(visit);
        for function in &mut self.functions {
            function.body.visit_tensors(visit);
            for default in &mut function.defaults {
                visit_attribute_tensors(default, visit);
            }
        }
        for step in &mut self.training {
            for graph in step.initialization.iter_mut().chain(&mut step.algorithm) {
                graph.visit_tensors(visit);
            }
        }
    }

    /// Raises a model of IR version 3 or less to version 4, and keeps its meaning.
    ///
    /// Up to version 3, every initializer had to be listed as an input, yet was a constant. From
    /// version 4 on, a constant is not listed, so a graph can gain initializers without gaining inputs.
    pub(crate) fn separate_constants_from_inputs(&mut self) {
        if self.ir_version < 4 {
            self.ir_version = 4;
            self.graph.visit_graphs(&mut |graph| {
                let stored: HashSet<String> = graph.initializer_names().map(Into::into).collect();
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

    /// This graph and all the subgraphs nested in it, outermost first.
    pub fn with_subgraphs(&self) -> Vec<&Graph> {
        let mut graphs = vec![self];
        let mut next = 0;
        while let Some(&graph) = graphs.get(next) {
            graphs.extend(graph.nodes.iter().flat_map(Node::subgraphs));
            next += 1;
        }
        graphs
    }

    /// The nodes of this graph and of all the subgraphs nested in it.
    pub(crate) fn all_nodes(&self) -> impl Iterator<Item = &Node> {
        self.with_subgraphs().into_iter().flat_map(|graph| &graph.nodes)
    }

    /// Calls `visit` on this graph, and then on all the subgraphs nested in it.
    pub(crate) fn visit_graphs(&mut self, visit: &mut dyn FnMut(&mut Graph)) {
        visit(self);
        for subgraph in self.nodes.iter_mut().flat_map(Node::subgraphs_mut) {
            subgraph.visit_graphs(visit);
        }
    }

    fn visit_tensors(&mut self, visit: &mut dyn FnMut(&mut Tensor)) {
        for tensor in &mut self.initializers {
            visit(tensor);
        }
        for sparse in &mut self.sparse_initializers {
            visit_sparse_tensor(sparse, visit);
        }
        for attribute in self.nodes.iter_mut().flat_map(|node| &mut node.attributes) {
            visit_attribute_tensors(attribute, visit);
        }
    }

    /// Declares `shape` for the input of this name, if that is a tensor.
    pub(crate) fn fix_input_shape(&mut self, name: &str, shape: &[usize]) {
        if let Some(input) = self.inputs.iter_mut().find(|input| input.name == name)
            && let Some(Type::Tensor(_, dims)) = &mut input.value_type
        {
            *dims = Some(shape.iter().copied().map(Dim::Fixed).collect());
        }
    }

    /// The names of its initializers, dense and sparse.
    pub(crate) fn initializer_names(&self) -> impl Iterator<Item = &str> {
        let sparse = self.sparse_initializers.iter().map(|sparse| &sparse.values);
        self.initializers.iter().chain(sparse).map(|tensor| tensor.name.as_str())
    }

    /// The names of the values that it defines, not counting those of its subgraphs.
    pub(crate) fn own_names(&self) -> impl Iterator<Item = &str> {
        let inputs = self.inputs.iter().map(|input| input.name.as_str());
        let computed = self.nodes.iter().flat_map(Node::writes);
        inputs.chain(self.initializer_names()).chain(computed)
    }

    /// The names of the values that it reads from enclosing graphs, once for each read.
    pub(crate) fn outer_names(&self) -> Vec<&str> {
        let own: HashSet<&str> = self.own_names().collect();
        let read_by_nodes = self.nodes.iter().flat_map(Node::reads);
        let returned = self.outputs.iter().map(|output| output.name.as_str());
        read_by_nodes.chain(returned).filter(|name| !own.contains(name)).collect()
    }
}

fn visit_sparse_tensor(sparse: &mut SparseTensor, visit: &mut dyn FnMut(&mut Tensor)) {
    visit(&mut sparse.values);
    if let Some(indices) = &mut sparse.indices {
        visit(indices);
    }
}

fn visit_attribute_tensors(attribute: &mut Attribute, visit: &mut dyn FnMut(&mut Tensor)) {
    match &mut attribute.value {
        AttributeValue::Tensor(tensor) => visit(tensor),
        AttributeValue::Tensors(tensors) => {
            for tensor in tensors {
                visit(tensor);
            }
        }
        AttributeValue::SparseTensor(sparse) => visit_sparse_tensor(sparse, visit),
        AttributeValue::SparseTensors(tensors) => {
            for sparse in tensors {
                visit_sparse_tensor(sparse, visit);
            }
        }
        AttributeValue::Graph(graph) => graph.visit_tensors(visit),
        AttributeValue::Graphs(graphs) => {
            for graph in graphs {
                graph.visit_tensors(visit);
            }
        }
        _ => {}
    }
}
