//! What is shown of one layer, whether it comes from a model or from a file.

use std::collections::HashMap;

use sinnet::{Node, NodeDict, Order};

pub(super) struct Layer {
    pub(super) name: String,
    /// The name of each dim, and its size if that is known.
    pub(super) dims: Vec<(String, Option<usize>)>,
    /// The name of each param, and its shape if that is known.
    pub(super) params: Vec<(String, Option<Vec<usize>>)>,
    /// Positions in the list of all layers.
    pub(super) children: Vec<usize>,
}

impl Layer {
    /// The layers of a tree, with the root first.
    pub(super) fn all_of(root: &Node) -> Vec<Self> {
        let nodes = root.walk(Order::BreadthFirst);
        let position_of_id: HashMap<u64, usize> = nodes.iter().map(Node::id).zip(0..).collect();
        nodes.iter().map(|node| Self::from_node(node, &position_of_id)).collect()
    }

    fn from_node(node: &Node, position_of_id: &HashMap<u64, usize>) -> Self {
        let with_size = |name: &String| (name.clone(), node.maybe_get_dim(name));
        let with_shape = |name: &String| (name.clone(), node.param_shape(name));
        Self {
            name: node.name(),
            dims: node.dim_names().iter().map(with_size).collect(),
            params: node.param_names().iter().map(with_shape).collect(),
            children: node.children().iter().map(|child| position_of_id[&child.id()]).collect(),
        }
    }

    /// A layer of a file, without its children.
    pub(super) fn from_saved(node: &NodeDict) -> Self {
        let mut params = Vec::new();
        for (name, value) in &node.params {
            let shape = value.as_ref().map(|tensor| tensor.shape().to_vec());
            params.push((name.clone(), shape));
        }
        Self { name: node.name.clone(), dims: node.dims.clone(), params, children: Vec::new() }
    }

    /// The number of weights in its own params, if all their shapes are known.
    pub(super) fn param_count(&self) -> Option<usize> {
        let mut total: usize = 0;
        for (_, shape) in &self.params {
            let count = shape.as_ref()?.iter().copied().fold(1, usize::saturating_mul);
            total = total.saturating_add(count);
        }
        Some(total)
    }

    /// A short name. A combinator's own name spells out its children, which are shown below it anyway.
    pub(super) fn label<'a>(&'a self, all_layers: &[Self]) -> &'a str {
        let Some(&first_child) = self.children.first() else { return &self.name };
        let child_name = all_layers[first_child].name.as_str();
        let after_child_name = self.name.strip_prefix(child_name).unwrap_or_default();

        if after_child_name.starts_with(">>") {
            "chain"
        } else if after_child_name.starts_with('|') {
            "concatenate"
        } else if self.name.strip_prefix("bi") == Some(child_name) {
            "bidirectional"
        } else if let Some((combinator, _)) = self.name.split_once('(') {
            combinator
        } else {
            &self.name
        }
    }
}
