//! Making a gold tree one that the parser's moves can build: one in which no arcs cross.
//!
//! The shortest arc that spans a token outside its head's subtree is lifted to the head's head, until
//! none is left. A lifted arc's label also names its true head's relation (Nivre and Nilsson, 2005).

use std::ops::Range;

use sinnet::{Error, Result};
use sinnet_text::{Doc, Label};

/// The most lifts in one sentence. Real ones need a handful, and each costs a pass over the sentence.
const MAX_LIFTS: usize = 5000;

/// From a token to its head, which for a root is the token itself.
#[derive(Clone, Copy)]
pub(super) struct Arc {
    pub(super) head: usize,
    pub(super) label: Label,
}

/// The arc of each gold token, after lifting.
pub(super) fn projective_arcs(gold: &Doc) -> Result<Vec<Arc>> {
    let true_heads: Vec<usize> = gold.tokens().map(|token| token.head().i()).collect();
    let mut heads = Vec::with_capacity(gold.len());
    for block in closed_blocks(&true_heads) {
        let mut within: Vec<usize> =
            true_heads[block.clone()].iter().map(|head| head - block.start).collect();
        lift_all(&mut within)?;
        heads.extend(within.into_iter().map(|head| head + block.start));
    }

    let arc_of = |(index, head): (usize, usize)| {
        let token = gold.token(index);
        if head == true_heads[index] || !token.dep().is_set() {
            return Arc { head: true_heads[index], label: token.dep() };
        }
        Arc { head, label: Label::new(&format!("{}||{}", token.dep(), token.head().dep())) }
    };
    Ok(heads.into_iter().enumerate().map(arc_of).collect())
}

/// The shortest stretches that no arc leaves. They are mostly sentences.
fn closed_blocks(heads: &[usize]) -> Vec<Range<usize>> {
    let mut reach: Vec<usize> = (0..heads.len()).collect();
    for (child, &head) in heads.iter().enumerate() {
        let left_end = child.min(head);
        reach[left_end] = reach[left_end].max(child.max(head));
    }
    let mut blocks = Vec::new();
    let mut start = 0;
    let mut farthest = 0;
    for (index, reach) in reach.into_iter().enumerate() {
        farthest = farthest.max(reach);
        if farthest == index {
            blocks.push(start..index + 1);
            start = index + 1;
        }
    }
    blocks
}

fn lift_all(heads: &mut [usize]) -> Result<()> {
    for _ in 0..=MAX_LIFTS {
        let Some(child) = shortest_crossing_arc(heads) else { return Ok(()) };
        let head = heads[child];
        // Above a root there is nothing, so the child becomes a root too.
        heads[child] = if heads[head] == head { child } else { heads[head] };
    }
    Err(Error::invalid(format!(
        "a sentence has so many crossing arcs that {MAX_LIFTS} lifts do not undo them"
    )))
}

/// The child of the shortest such arc, or of the first of several.
fn shortest_crossing_arc(heads: &[usize]) -> Option<usize> {
    let subtrees = subtree_ranges(heads);
    let mut shortest = None;
    let mut shortest_length = usize::MAX;
    for (child, &head) in heads.iter().enumerate() {
        let length = child.abs_diff(head);
        let mut between = child.min(head) + 1..child.max(head);
        if length < shortest_length
            && between.any(|token| !subtrees[head].contains(&subtrees[token].start))
        {
            shortest = Some(child);
            shortest_length = length;
        }
    }
    shortest
}

/// Numbers the tokens so that each comes right before its descendants. A token's range starts with
/// its own number, and has those of all its subtree.
fn subtree_ranges(heads: &[usize]) -> Vec<Range<usize>> {
    let mut children = vec![Vec::new(); heads.len()];
    let mut waiting = Vec::new();
    for (token, &head) in heads.iter().enumerate() {
        if head == token { waiting.push(token) } else { children[head].push(token) }
    }
    let mut order = Vec::with_capacity(heads.len());
    let mut ranges = vec![0..0; heads.len()];
    while let Some(token) = waiting.pop() {
        ranges[token] = order.len()..order.len() + 1;
        order.push(token);
        waiting.extend(&children[token]);
    }
    for &token in order.iter().rev() {
        ranges[heads[token]].end = ranges[heads[token]].end.max(ranges[token].end);
    }
    ranges
}
