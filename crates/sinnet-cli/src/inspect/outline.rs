//! A tree of layers as rows of text.

use std::collections::HashMap;

use sinnet::{Node, NodeDict, Order};

use crate::report::printable;

/// Deeper levels are indented no further.
const MAX_INDENT: usize = 60;
/// Longer text in one cell is cut short.
const MAX_CELL: usize = 80;

/// What is shown of one layer. `None` is a size that is not known.
pub(super) struct Layer {
    name: String,
    dims: Vec<(String, Option<usize>)>,
    params: Vec<(String, Option<Vec<usize>>)>,
    /// Positions in the list of all layers.
    pub(super) children: Vec<usize>,
}

impl Layer {
    /// The layers of a tree, with the root first.
    pub(super) fn all_of(root: &Node) -> Vec<Self> {
        let nodes = root.walk(Order::BreadthFirst);
        let positions: HashMap<u64, usize> = nodes.iter().map(Node::id).zip(0..).collect();
        let layer = |node: &Node| Self {
            name: node.name(),
            dims: node
                .dim_names()
                .iter()
                .map(|name| (name.clone(), node.maybe_get_dim(name)))
                .collect(),
            params: node
                .param_names()
                .iter()
                .map(|name| (name.clone(), node.param_shape(name)))
                .collect(),
            children: node.children().iter().map(|child| positions[&child.id()]).collect(),
        };
        nodes.iter().map(layer).collect()
    }

    /// A layer of a file, without its children.
    pub(super) fn saved(node: &NodeDict) -> Self {
        let params = node.params.iter().map(|(name, param)| {
            (name.clone(), param.as_ref().map(|param| param.shape().to_vec()))
        });
        Self {
            name: node.name.clone(),
            dims: node.dims.clone(),
            params: params.collect(),
            children: Vec::new(),
        }
    }

    pub(super) fn param_count(&self) -> Option<usize> {
        let size = |shape: &Vec<usize>| shape.iter().copied().fold(1, usize::saturating_mul);
        self.params
            .iter()
            .try_fold(0usize, |total, (_, shape)| Some(total.saturating_add(size(shape.as_ref()?))))
    }

    /// A combinator's name spells out its children, which are shown below it anyway.
    fn label<'a>(&'a self, layers: &[Self]) -> &'a str {
        let Some(first) = self.children.first().map(|&child| layers[child].name.as_str()) else {
            return &self.name;
        };
        match (self.name.strip_prefix(first), self.name.split_once('(')) {
            (Some(rest), _) if rest.starts_with(">>") => "chain",
            (Some(rest), _) if rest.starts_with('|') => "concatenate",
            _ if self.name.strip_prefix("bi") == Some(first) => "bidirectional",
            (_, Some((kind, _))) => kind,
            _ => &self.name,
        }
    }
}

/// One line of the outline. Its text is safe to print.
pub(super) struct Row {
    pub(super) depth: usize,
    /// The lines that lead to it from its parent.
    pub(super) branches: String,
    pub(super) label: String,
    pub(super) dims: String,
    pub(super) params: String,
    pub(super) count: String,
}

/// Each layer before its children. One that is shared is spelt out only once.
pub(super) fn rows(layers: &[Layer]) -> Vec<Row> {
    let (mut rows, mut is_shown) = (Vec::new(), vec![false; layers.len()]);
    // Without a tree, every layer is a root.
    for root in 0..layers.len() {
        let mut stack =
            if is_shown[root] { Vec::new() } else { vec![(root, 0, String::new(), true)] };
        while let Some((index, depth, stem, is_last)) = stack.pop() {
            let (layer, is_repeat) =
                (&layers[index], std::mem::replace(&mut is_shown[index], true));
            let (fork, below) = match (depth, is_last) {
                (0, _) => ("", ""),
                (MAX_INDENT.., _) => ("… ", ""),
                (_, true) => ("└─ ", "   "),
                (_, false) => ("├─ ", "│  "),
            };
            rows.push(row(
                layer,
                layer.label(layers),
                is_repeat,
                depth.min(MAX_INDENT),
                format!("{stem}{fork}"),
            ));
            let children = layer.children.iter().rev().enumerate().filter(|_| !is_repeat);
            stack.extend(children.map(|(from_end, &child)| {
                (child, depth + 1, format!("{stem}{below}"), from_end == 0)
            }));
        }
    }
    rows
}

fn row(layer: &Layer, label: &str, is_repeat: bool, depth: usize, branches: String) -> Row {
    let dims = layer.dims.iter().filter_map(|(name, size)| match size {
        Some(size) => Some(format!("{name}={size}")),
        // Many layers declare dims that they never use.
        None => layer.param_count().is_none().then(|| format!("{name}=?")),
    });
    let shape =
        |shape: &Vec<usize>| shape.iter().map(usize::to_string).collect::<Vec<_>>().join("×");
    let params = layer
        .params
        .iter()
        .map(|(name, sizes)| format!("{name} {}", sizes.as_ref().map_or("?".into(), shape)));
    let count = match layer.param_count() {
        _ if is_repeat => "shared".into(),
        Some(0) => String::new(),
        count => count.map_or("?".into(), grouped),
    };
    Row {
        depth,
        branches,
        label: cell(label),
        dims: cell(&dims.collect::<Vec<_>>().join(" ")),
        params: cell(&params.collect::<Vec<_>>().join(", ")),
        count,
    }
}

fn cell(text: &str) -> String {
    match text.char_indices().nth(MAX_CELL) {
        Some((end, _)) => printable(&text[..end]) + "…",
        None => printable(text),
    }
}

/// A number with commas between its thousands.
pub(super) fn grouped(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
