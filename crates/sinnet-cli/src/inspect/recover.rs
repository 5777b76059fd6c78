//! Recovering a tree from a model file, which holds only its layers in breadth-first order.
//!
//! A combinator's name spells out the names of its children, as in `relu>>softmax`. In breadth-first
//! order, its children are the first layers that no earlier layer has claimed.

use std::ops::Range;

use sinnet::NodeDict;

/// The positions of each layer's children, or `None` if the names do not account for exactly these layers.
pub(super) fn children(nodes: &[NodeDict]) -> Option<Vec<Range<usize>>> {
    let mut children = Vec::new();
    // The root is no layer's child.
    let mut first_unclaimed = 1;
    for (index, node) in nodes.iter().enumerate() {
        let has_no_parent = index >= first_unclaimed;
        if has_no_parent {
            return None;
        }
        let count = child_count(node, nodes.get(first_unclaimed..)?)?;
        children.push(first_unclaimed..first_unclaimed + count);
        first_unclaimed += count;
    }
    if first_unclaimed == nodes.len() { Some(children) } else { None }
}

/// How many of the `unclaimed` layers are this one's children, or `None` if that cannot be told.
fn child_count(node: &NodeDict, unclaimed: &[NodeDict]) -> Option<usize> {
    let name = node.name.as_str();

    // A chain is named `a>>b`, and a concatenation `a|b`.
    for separator in [">>", "|"] {
        if let Some(count @ 2..) = count_joined_names(name, separator, unclaimed) {
            return Some(count);
        }
    }
    // Most other combinators are named like `residual(a)` or `tuplify(a, b)`.
    if let Some((_, arguments)) = name.strip_suffix(')').and_then(|name| name.split_once('('))
        && let Some(count) = count_joined_names(arguments, ", ", unclaimed)
    {
        return Some(count);
    }
    // A bidirectional layer is named after the first of its two directions.
    if let Some(first) = unclaimed.first()
        && name.strip_prefix("bi") == Some(&first.name)
    {
        return Some(2);
    }
    match name {
        "map_list" => Some(1),
        // Attention's second version, and spaCy's parser, have a ref to each child.
        "para-attn" | "parser_model" => Some(node.refs.len()),
        // It has children, but does not name them.
        "add" => None,
        // It names children that are not the next layers, as happens when one is shared.
        _ if name.contains(['>', '|', '(']) => None,
        _ => Some(0),
    }
}

/// How many of the first `nodes` give `text` when their names are joined with `separator`.
fn count_joined_names(mut text: &str, separator: &str, nodes: &[NodeDict]) -> Option<usize> {
    for (index, node) in nodes.iter().enumerate() {
        text = text.strip_prefix(&node.name)?;
        if text.is_empty() {
            return Some(index + 1);
        }
        text = text.strip_prefix(separator)?;
    }
    None
}
