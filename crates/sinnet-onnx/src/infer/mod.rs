//! What can be known of each value without running the model: its type, its shape, and for a
//! small integer tensor that comes from a shape, its elements.
//!
//! A fact holds on every run that does not fail. All rest on the types, ranks and fixed sizes that the
//! main graph declares for its inputs. Runtimes do not check the names of open axes, so two axes with
//! one name may differ. Nor do they check the shapes that are declared for other values, which lend
//! only a type to values that inference cannot reach.

mod call;
mod contents;
mod operators;
mod shapes;
mod size;
mod windows;
mod zeros;

use std::collections::{HashMap, HashSet};

pub(crate) use call::{Call, axis};
pub(crate) use operators::{KNOWN_OPSETS, is_known, is_random};
pub(crate) use size::{Size, broadcast, counts};

use crate::graph::{DataType, Dim, Graph, MAX_RANK, Node, Tensor, Type, ValueInfo};

/// The most elements of a tensor that are followed one by one.
const MOST_CONTENTS: usize = 2 * MAX_RANK;

/// What is known of a value.
#[derive(Clone, Debug, Default)]
pub(crate) struct Fact {
    pub(crate) data_type: Option<DataType>,
    pub(crate) shape: Option<Vec<Size>>,
    pub(crate) constant: Option<Tensor>,
    /// The elements of a small integer or `bool` tensor, as far as they are known.
    pub(crate) contents: Option<Vec<Option<Size>>>,
}

static UNKNOWN: Fact = Fact { data_type: None, shape: None, constant: None, contents: None };

impl Fact {
    pub(crate) fn of(tensor: &Tensor) -> Self {
        let integers = (tensor.len() <= MOST_CONTENTS).then(|| tensor.integers()).flatten();
        Self {
            data_type: Some(tensor.data_type()),
            shape: Some(tensor.shape().iter().map(|&size| Size::from(size as i64)).collect()),
            constant: tensor.is_understood().then(|| tensor.clone()),
            contents: integers.map(|values| values.into_iter().map(|n| Some(n.into())).collect()),
        }
    }

    /// An input of the main graph, each of whose open axes has a size of its own.
    fn of_input(info: &ValueInfo) -> Self {
        let Some(Type::Tensor(_, dims)) = &info.value_type else { return Self::default() };
        let size = |(axis, dim): (usize, &Dim)| match dim {
            Dim::Fixed(size) => Size::from(*size as i64),
            _ => Size::symbol((&info.name, axis)),
        };
        let shape = dims.as_ref().map(|dims| dims.iter().enumerate().map(size).collect());
        Self { data_type: declared_type(info), shape, ..Self::default() }
    }

    pub(crate) fn rank(&self) -> Option<usize> {
        self.shape.as_ref().map(Vec::len)
    }

    pub(crate) fn counts(&self) -> Option<Vec<usize>> {
        counts(self.shape.as_ref()?)
    }

    /// The value, if every one of its [`contents`](Self::contents) is a number.
    pub(crate) fn known_contents(&self) -> Option<Tensor> {
        let values =
            self.contents.as_ref()?.iter().map(|size| Some(size.as_ref()?.fixed()?.into()));
        Some(Tensor::from_integers(
            self.data_type?,
            self.counts()?,
            values.collect::<Option<Vec<_>>>()?,
        ))
    }
}

fn declared_type(info: &ValueInfo) -> Option<DataType> {
    match info.value_type {
        Some(Type::Tensor(data_type, _)) if data_type.0 != 0 => Some(data_type),
        _ => None,
    }
}

/// The facts of a graph and its subgraphs, whose names must all differ.
#[derive(Default)]
pub(crate) struct Facts {
    opset: i64,
    by_name: HashMap<String, Fact>,
    declared_types: HashMap<String, DataType>,
    /// The name of each open axis of the inputs.
    axis_names: HashMap<Size, String>,
    /// The first of those axes that has each name.
    first_axes: HashMap<String, Size>,
    free_zero_signs: HashSet<String>,
}

impl Facts {
    pub(crate) fn new(opset: i64) -> Self {
        Self { opset, ..Self::default() }
    }

    /// Infers all of `graph`, which must be sorted.
    pub(crate) fn of(graph: &Graph, opset: i64) -> Self {
        fn walk(facts: &mut Facts, graph: &Graph, is_main: bool) {
            facts.enter(graph, is_main);
            for node in &graph.nodes {
                node.subgraphs().for_each(|inner| walk(facts, inner, false));
                facts.infer(node);
                // Shapes pass through such values, which the optimizer has made constants by then.
                if let Some(folded) = crate::fold::fold(facts, node, |bytes| bytes <= 1024) {
                    folded.iter().for_each(|tensor| facts.set(&tensor.name, Fact::of(tensor)));
                }
            }
        }
        let mut facts = Self::new(opset);
        walk(&mut facts, graph, true);
        facts
    }

    pub(crate) fn opset(&self) -> i64 {
        self.opset
    }

    pub(crate) fn get(&self, name: &str) -> &Fact {
        self.by_name.get(name).unwrap_or(&UNKNOWN)
    }

    pub(crate) fn set(&mut self, name: &str, fact: Fact) {
        self.by_name.insert(name.into(), fact);
    }

    /// Takes in a graph's weights and declarations.
    pub(crate) fn enter(&mut self, graph: &Graph, is_main: bool) {
        graph.initializers.iter().for_each(|tensor| self.set(&tensor.name, Fact::of(tensor)));
        // This comes second, since an initializer that a caller can replace is no constant.
        for input in &graph.inputs {
            if is_main {
                self.set(&input.name, Fact::of_input(input));
                self.note_axis_names(input);
            } else {
                // A value that a loop carries may even change its rank.
                self.set(&input.name, Fact { data_type: declared_type(input), ..Fact::default() });
            }
        }
        for info in graph.value_info.iter().chain(&graph.outputs) {
            if let Some(data_type) = declared_type(info) {
                self.declared_types.insert(info.name.clone(), data_type);
            }
        }
        if is_main {
            self.free_zero_signs = zeros::values_with_free_zero_sign(graph);
        }
    }

    fn note_axis_names(&mut self, input: &ValueInfo) {
        let Some(Type::Tensor(_, Some(dims))) = &input.value_type else { return };
        let sizes = self.get(&input.name).shape.clone().unwrap_or_default();
        for (dim, size) in dims.iter().zip(sizes) {
            if let Some(name) = dim.symbol() {
                self.axis_names.insert(size.clone(), name.into());
                self.first_axes.entry(name.into()).or_insert(size);
            }
        }
    }

    /// Whether it is sure to change no output if a zero in this value changes its sign.
    pub(crate) fn has_free_zero_sign(&self, name: &str) -> bool {
        let is_integer = self.get(name).data_type.is_some_and(DataType::is_integer);
        is_integer || self.free_zero_signs.contains(name)
    }

    /// Works out the outputs of `node`, after its inputs and its subgraphs.
    pub(crate) fn infer(&mut self, node: &Node) {
        let mut outputs = match (node.constant(), self.call(node)) {
            (Some(tensor), _) => vec![Fact::of(&tensor)],
            (None, Some(call)) => shapes::infer(&call),
            (None, None) => Vec::new(),
        };
        outputs.resize(node.outputs.len(), Fact::default());
        for (name, mut fact) in
            node.outputs.iter().zip(outputs).filter(|(name, _)| !name.is_empty())
        {
            fact.shape
                .take_if(|shape| shape.len() > MAX_RANK || shape.iter().any(Size::may_be_negative));
            fact.data_type = fact.data_type.or_else(|| self.declared_types.get(name).copied());
            self.set(name, fact);
        }
        if let Some(contents) = self.call(node).and_then(|call| contents::infer(&call))
            && let Some(fact) = node.outputs.first().and_then(|name| self.by_name.get_mut(name))
        {
            fact.contents.get_or_insert(contents);
        }
    }

    /// `node` with the facts of its inputs, if Sinnet can read its attributes as they are meant.
    pub(crate) fn call<'a>(&'a self, node: &'a Node) -> Option<Call<'a>> {
        let is_plain = KNOWN_OPSETS.contains(&self.opset) && !node.has_references();
        (is_plain && node.outputs.first().is_some_and(|name| !name.is_empty()))
            .then_some(Call { node, facts: self })
    }

    /// The shape of a value, with the names that the inputs give their axes.
    pub(crate) fn dims(&self, name: &str) -> Option<Vec<Dim>> {
        Some(self.get(name).shape.as_ref()?.iter().map(|size| self.dim(size)).collect())
    }

    /// The shape to declare for a value. Runtimes reuse memory between values whose declared shapes
    /// are the same, so only axes that are sure to be equal share a name.
    pub(crate) fn dims_to_declare(&self, name: &str) -> Option<Vec<Dim>> {
        let dim = |size: &Size| match self.dim(size) {
            Dim::Named(name) if self.first_axes[&name] != *size => Dim::Unknown,
            dim => dim,
        };
        Some(self.get(name).shape.as_ref()?.iter().map(dim).collect())
    }

    fn dim(&self, size: &Size) -> Dim {
        match (size.count(), self.axis_names.get(size)) {
            (Some(count), _) => Dim::Fixed(count),
            (None, Some(name)) => Dim::Named(name.clone()),
            (None, None) => Dim::Unknown,
        }
    }
}
