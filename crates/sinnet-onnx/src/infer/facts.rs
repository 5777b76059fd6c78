//! What is known of one value, and the table of that for a whole graph.

use std::collections::{HashMap, HashSet};

use super::size::{Size, fixed_shape};
use super::zeros;
use crate::graph::{DataType, Dim, Graph, MAX_RANK, Tensor, Type, ValueInfo};

/// The most elements of a tensor that are followed one by one. The amounts of a `Pad` have two an axis.
pub(super) const MAX_CONTENTS: usize = 2 * MAX_RANK;

/// The elements of a small integer or `bool` tensor, with `None` for each that is unknown.
pub(super) type Contents = Vec<Option<Size>>;

/// What is known of a value. A field is `None` where nothing is.
#[derive(Clone, Debug, Default)]
pub(crate) struct Fact {
    pub(crate) data_type: Option<DataType>,
    pub(crate) shape: Option<Vec<Size>>,
    pub(crate) constant: Option<Tensor>,
    /// A weight that stays on disk. It is no `constant`, so that no rule or fold reads it.
    pub(crate) on_disk: Option<Tensor>,
    pub(crate) contents: Option<Contents>,
}

static UNKNOWN: Fact =
    Fact { data_type: None, shape: None, constant: None, on_disk: None, contents: None };

impl Fact {
    /// The fact of a value that is no constant.
    pub(super) fn new(data_type: Option<DataType>, shape: Option<Vec<Size>>) -> Self {
        Self { data_type, shape, ..Self::default() }
    }

    /// The fact of a constant.
    pub(crate) fn of(tensor: &Tensor) -> Self {
        let shape = tensor.shape().iter().map(|&size| Size::from(size as i64)).collect();
        let mut fact = Self::new(Some(tensor.data_type()), Some(shape));
        if tensor.is_at_hand() {
            fact.constant = Some(tensor.clone());
        } else if tensor.is_on_disk {
            fact.on_disk = Some(tensor.clone());
        }
        if tensor.len() <= MAX_CONTENTS
            && let Some(integers) = tensor.integers()
        {
            fact.contents = Some(integers.into_iter().map(|n| Some(n.into())).collect());
        }
        fact
    }

    /// Whether it is the same in every run, whether or not its elements are at hand.
    pub(crate) fn is_fixed(&self) -> bool {
        self.constant.is_some() || self.on_disk.is_some()
    }

    pub(crate) fn rank(&self) -> Option<usize> {
        self.shape.as_ref().map(Vec::len)
    }

    /// The shape as plain numbers, if every axis has a fixed size.
    pub(crate) fn fixed_shape(&self) -> Option<Vec<usize>> {
        fixed_shape(self.shape.as_ref()?)
    }

    /// The value as a tensor, if every one of its [`contents`](Self::contents) is a plain number.
    pub(super) fn known_contents(&self) -> Option<Tensor> {
        let mut values = Vec::new();
        for element in self.contents.as_ref()? {
            values.push(i128::from(element.as_ref()?.fixed()?));
        }
        Some(Tensor::from_integers(self.data_type?, self.fixed_shape()?, values))
    }
}

/// The facts of a graph and its subgraphs, in which no two values may share a name.
#[derive(Default)]
pub(crate) struct Facts {
    opset: i64,
    by_name: HashMap<String, Fact>,
    declared_types: HashMap<String, DataType>,
    /// The declared name, such as `batch`, of each open axis of the inputs.
    axis_names: HashMap<Size, String>,
    /// For each such name, the first axis that has it.
    first_axis_named: HashMap<String, Size>,
    /// See [`zeros`].
    values_ignoring_zero_sign: HashSet<String>,
}

impl Facts {
    pub(crate) fn new(opset: i64) -> Self {
        Self { opset, ..Self::default() }
    }

    pub(crate) fn opset(&self) -> i64 {
        self.opset
    }

    /// The fact of a value. It is empty for a name that is unknown.
    pub(crate) fn get(&self, name: &str) -> &Fact {
        self.by_name.get(name).unwrap_or(&UNKNOWN)
    }

    pub(super) fn get_mut(&mut self, name: &str) -> Option<&mut Fact> {
        self.by_name.get_mut(name)
    }

    pub(crate) fn set(&mut self, name: &str, fact: Fact) {
        self.by_name.insert(name.into(), fact);
    }

    pub(super) fn declared_type(&self, name: &str) -> Option<DataType> {
        self.declared_types.get(name).copied()
    }

    /// Fills in what inference did not find out about a value, from `earlier`: the fact that it had
    /// when another node computed it.
    pub(crate) fn complete(&mut self, name: &str, earlier: &Fact) {
        let Some(fact) = self.get_mut(name) else { return };
        fact.data_type = fact.data_type.or(earlier.data_type);
        let Some(earlier_shape) = &earlier.shape else { return };
        let shape = fact.shape.get_or_insert_with(|| earlier_shape.clone());
        if shape.len() != earlier_shape.len() {
            return;
        }
        for (axis, (size, earlier_size)) in shape.iter_mut().zip(earlier_shape).enumerate() {
            let is_unknown = *size == Size::symbol((name, axis));
            if is_unknown {
                size.clone_from(earlier_size);
            }
        }
    }

    /// Records the weights, inputs and declarations of the main graph.
    pub(crate) fn enter_main_graph(&mut self, graph: &Graph) {
        self.record_weights_and_types(graph);
        // The inputs come after the weights, since an initializer that a caller can replace is no constant.
        for input in &graph.inputs {
            self.record_main_input(input);
        }
        self.values_ignoring_zero_sign = zeros::values_ignoring_zero_sign(graph);
    }

    /// Records the weights, inputs and declarations of a subgraph or of a function's body.
    pub(crate) fn enter_inner_graph(&mut self, graph: &Graph) {
        self.record_weights_and_types(graph);
        for input in &graph.inputs {
            // The declared shape is not trusted: a value that a loop carries may even change its rank.
            self.set(&input.name, Fact::new(tensor_type(input), None));
        }
    }

    fn record_weights_and_types(&mut self, graph: &Graph) {
        for tensor in &graph.initializers {
            self.set(&tensor.name, Fact::of(tensor));
        }
        for info in graph.value_info.iter().chain(&graph.outputs) {
            if let Some(data_type) = tensor_type(info) {
                self.declared_types.insert(info.name.clone(), data_type);
            }
        }
    }

    /// Each open axis of an input gets a symbol of its own, whatever its name.
    fn record_main_input(&mut self, input: &ValueInfo) {
        let Some(Type::Tensor(_, Some(dims))) = &input.value_type else {
            self.set(&input.name, Fact::new(tensor_type(input), None));
            return;
        };
        let mut shape = Vec::new();
        for (axis, dim) in dims.iter().enumerate() {
            let size = match dim {
                Dim::Fixed(size) => Size::from(*size as i64),
                _ => Size::symbol((&input.name, axis)),
            };
            if let Some(name) = dim.symbol() {
                self.axis_names.insert(size.clone(), name.into());
                self.first_axis_named.entry(name.into()).or_insert_with(|| size.clone());
            }
            shape.push(size);
        }
        self.set(&input.name, Fact::new(tensor_type(input), Some(shape)));
    }

    /// Whether the model's outputs are sure to stay the same if a zero in this value changes its sign.
    pub(crate) fn ignores_zero_sign(&self, name: &str) -> bool {
        let is_integer = self.get(name).data_type.is_some_and(DataType::is_integer);
        is_integer || self.values_ignoring_zero_sign.contains(name)
    }

    /// The shape of a value, with the names that the inputs give their axes.
    pub(crate) fn dims(&self, name: &str) -> Option<Vec<Dim>> {
        let shape = self.get(name).shape.as_ref()?;
        Some(shape.iter().map(|size| self.dim(size)).collect())
    }

    /// The shape to declare for a value.
    ///
    /// Runtimes reuse memory between values whose declared shapes are the same. So of the input axes
    /// that share a name but may differ, only the first passes that name on.
    pub(crate) fn dims_to_declare(&self, name: &str) -> Option<Vec<Dim>> {
        let shape = self.get(name).shape.as_ref()?;
        let dims = shape.iter().map(|size| match self.dim(size) {
            Dim::Named(axis_name) if self.first_axis_named[&axis_name] != *size => Dim::Unknown,
            dim => dim,
        });
        Some(dims.collect())
    }

    fn dim(&self, size: &Size) -> Dim {
        if let Some(count) = size.as_usize() {
            Dim::Fixed(count)
        } else if let Some(name) = self.axis_names.get(size) {
            Dim::Named(name.clone())
        } else {
            Dim::Unknown
        }
    }
}

/// The declared type of a tensor's elements.
fn tensor_type(info: &ValueInfo) -> Option<DataType> {
    const UNDEFINED: DataType = DataType(0);
    match info.value_type {
        Some(Type::Tensor(data_type, _)) if data_type != UNDEFINED => Some(data_type),
        _ => None,
    }
}
