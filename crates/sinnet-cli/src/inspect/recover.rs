//! Recovering a tree from a file, which holds only its layers in breadth-first order.
//!
//! A combinator's name spells out those of its children, and they are the first layers that no
//! earlier one has claimed.

use std::ops::Range;

use sinnet::NodeDict;

/// The children of each layer, or `None` if the names do not account for exactly these layers.
pub(super) fn children(nodes: &[NodeDict]) -> Option<Vec<Range<usize>>> {
    let (mut children, mut next) = (Vec::new(), 1);
    for (index, node) in nodes.iter().enumerate() {
        if index >= next {
            return None;
        }
        let end = next + child_count(node, nodes.get(next..)?)?;
        children.push(next..end);
        next = end;
    }
    (next == nodes.len()).then_some(children)
}

fn child_count(node: &NodeDict, unclaimed: &[NodeDict]) -> Option<usize> {
    let name = node.name.as_str();
    let inside =
        name.strip_suffix(')').and_then(|name| name.split_once('(')).map(|(_, inside)| inside);
    let joined = [">>", "|"]
        .into_iter()
        .find_map(|separator| spelt_by(name, separator, unclaimed).filter(|&count| count > 1));
    joined.or_else(|| spelt_by(inside?, ", ", unclaimed)).or(match name {
        _ if name
            .strip_prefix("bi")
            .is_some_and(|rest| unclaimed.first().is_some_and(|first| first.name == rest)) =>
        {
            Some(2)
        }
        "map_list" => Some(1),
        // Attention's second version, and spaCy's parser, have a ref to each child.
        "para-attn" | "parser_model" => Some(node.refs.len()),
        _ if name == "add" || name.contains(['>', '|', '(']) => None,
        _ => Some(0),
    })
}

/// How many of the first `nodes` give `text` when their names are joined.
fn spelt_by(mut text: &str, separator: &str, nodes: &[NodeDict]) -> Option<usize> {
    for (count, node) in (1..).zip(nodes) {
        text = text.strip_prefix(&node.name)?;
        if text.is_empty() {
            return Some(count);
        }
        text = text.strip_prefix(separator)?;
    }
    None
}
