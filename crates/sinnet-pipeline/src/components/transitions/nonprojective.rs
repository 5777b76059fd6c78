//! Arcs that cross others, which the parser's moves cannot make.
//!
//! For training, such an arc was lifted to a higher head, and got the label `own||head's`. After
//! parsing it is lowered again, to the nearest token below that has the head's label (Nivre and
//! Nilsson, 2005).

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;
use sinnet::Result;
use sinnet_text::{Doc, Label};

/// From each label of a lifted arc to its two halves.
pub(super) struct LiftedLabels(HashMap<Label, Halves>);

#[derive(Clone, Copy)]
struct Halves {
    own: Label,
    of_head: Label,
}

impl LiftedLabels {
    pub(super) fn among(labels: &[Label]) -> Self {
        let split = |&label: &Label| {
            let (own, of_head) = label.as_str().split_once("||")?;
            Some((label, Halves { own: Label::new(own), of_head: Label::new(of_head) }))
        };
        Self(labels.iter().filter_map(split).collect())
    }

    /// The label that an arc has in the end.
    pub(super) fn own_label(&self, label: Label) -> Label {
        self.0.get(&label).map_or(label, |halves| halves.own)
    }

    /// Lowers the lifted arcs from left to right. `heads` are those that `doc` has.
    pub(super) fn lower_arcs(&self, doc: &mut Doc, mut heads: Vec<usize>) -> Result<()> {
        if !doc.tokens().any(|token| self.0.contains_key(&token.dep())) {
            return Ok(());
        }
        // Each head with each of its children, in order.
        let mut arcs: BTreeSet<(u32, u32)> = BTreeSet::new();
        for token in doc.tokens().filter(|token| !token.is_root()) {
            arcs.insert((token.head().i() as u32, token.i() as u32));
        }
        for (index, head) in heads.iter_mut().enumerate() {
            let Some(halves) = self.0.get(&doc.token(index).dep()) else { continue };
            if let Some(new_head) = find_below(doc, &arcs, index, halves.of_head) {
                arcs.remove(&(*head as u32, index as u32));
                arcs.insert((new_head as u32, index as u32));
                *head = new_head;
            }
            doc.annotation_mut(index).dep = halves.own;
        }
        doc.set_heads(&heads)
    }
}

/// The first token with `label` below the head of `lifted`, level by level.
fn find_below(
    doc: &Doc,
    arcs: &BTreeSet<(u32, u32)>,
    lifted: usize,
    label: Label,
) -> Option<usize> {
    let mut queue = VecDeque::from([doc.token(lifted).head()]);
    while let Some(parent) = queue.pop_front() {
        // As in spaCy, a child that was lowered here from outside the old subtree is not found.
        let first = (parent.i() as u32, parent.left_edge().i() as u32);
        let last = (parent.i() as u32, parent.right_edge().i() as u32);
        for &(_, child) in arcs.range(first..=last) {
            let child = doc.token(child as usize);
            if child.i() == lifted || child.is_space() {
                continue;
            }
            if child.dep() == label {
                return Some(child.i());
            }
            queue.push_back(child);
        }
    }
    None
}
