//! A tree of layers as rows of text.

use super::layer::Layer;
use super::text::{shortened, with_thousands_commas};
use crate::columns::{Align, aligned};
use crate::report::printable;

/// Deeper levels are indented no further.
const MAX_INDENTED_DEPTH: usize = 60;

/// One line of the outline. Its text is safe to print.
pub(super) struct Row {
    pub(super) depth: usize,
    /// The lines of the tree to the left of the label, such as `│  ├─ `.
    branches: String,
    pub(super) label: String,
    pub(super) dims: String,
    pub(super) params: String,
    pub(super) count: String,
}

/// A layer that waits for its row.
struct Visit {
    /// Its position in the list of all layers.
    index: usize,
    depth: usize,
    /// The vertical lines that pass it on the way to its ancestors' later siblings.
    indent: String,
    is_last_child: bool,
}

impl Visit {
    /// What its own row adds to the indent, and what the rows of its children add.
    fn branch_and_child_indent(&self) -> (&'static str, &'static str) {
        match self.depth {
            0 => ("", ""),
            MAX_INDENTED_DEPTH.. => ("… ", ""),
            _ if self.is_last_child => ("└─ ", "   "),
            _ => ("├─ ", "│  "),
        }
    }
}

/// A row for each layer, followed by those of its children. A shared layer's children are shown once.
pub(super) fn rows(layers: &[Layer]) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut is_shown = vec![false; layers.len()];
    // A tree is all shown from its first layer. If no tree was recovered, every layer is a root.
    for root in 0..layers.len() {
        if !is_shown[root] {
            add_tree(layers, root, &mut is_shown, &mut rows);
        }
    }
    rows
}

/// A file may nest its layers to any depth, so this uses a stack instead of recursion.
fn add_tree(layers: &[Layer], root: usize, is_shown: &mut [bool], rows: &mut Vec<Row>) {
    let mut stack =
        vec![Visit { index: root, depth: 0, indent: String::new(), is_last_child: true }];
    while let Some(visit) = stack.pop() {
        let layer = &layers[visit.index];
        let is_repeat = is_shown[visit.index];
        is_shown[visit.index] = true;

        let (branch, child_indent) = visit.branch_and_child_indent();
        rows.push(Row {
            depth: visit.depth.min(MAX_INDENTED_DEPTH),
            branches: format!("{}{branch}", visit.indent),
            label: cell(layer.label(layers)),
            dims: cell(&dims_text(layer)),
            params: cell(&params_text(layer)),
            count: if is_repeat { "shared".to_owned() } else { count_text(layer) },
        });
        if is_repeat {
            continue;
        }
        // In reverse, so that the first child comes off the stack first.
        for (position, &child) in layer.children.iter().enumerate().rev() {
            stack.push(Visit {
                index: child,
                depth: visit.depth + 1,
                indent: format!("{}{child_indent}", visit.indent),
                is_last_child: position + 1 == layer.children.len(),
            });
        }
    }
}

fn dims_text(layer: &Layer) -> String {
    let mut dims = Vec::new();
    for (name, size) in &layer.dims {
        match size {
            Some(size) => dims.push(format!("{name}={size}")),
            None if layer.param_count().is_none() => dims.push(format!("{name}=?")),
            // No param needs it. Many layers declare dims that they never use.
            None => {}
        }
    }
    dims.join(" ")
}

fn params_text(layer: &Layer) -> String {
    let mut params = Vec::new();
    for (name, shape) in &layer.params {
        let shape = match shape {
            Some(sizes) => sizes.iter().map(usize::to_string).collect::<Vec<_>>().join("×"),
            None => "?".to_owned(),
        };
        params.push(format!("{name} {shape}"));
    }
    params.join(", ")
}

fn count_text(layer: &Layer) -> String {
    match layer.param_count() {
        Some(0) => String::new(),
        Some(count) => with_thousands_commas(count),
        None => "?".to_owned(),
    }
}

fn cell(text: &str) -> String {
    printable(&shortened(text, "…"))
}

/// The rows in aligned columns, below a header.
pub(super) fn table(rows: &[Row]) -> String {
    let mut lines = vec![["layer", "dims", "params", "count"].map(String::from).to_vec()];
    for row in rows {
        let layer = format!("{}{}", row.branches, row.label);
        lines.push(vec![layer, row.dims.clone(), row.params.clone(), row.count.clone()]);
    }
    aligned(&lines, &[Align::Left, Align::Left, Align::Left, Align::Right])
}
