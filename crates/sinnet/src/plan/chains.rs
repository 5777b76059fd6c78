//! Compiling a chain, which may have layers among its own that must be called.
//!
//! Each stretch of layers between those gets one program. Chains inside the chain are opened up
//! first, so that a stretch can run from the end of one into what follows it.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use super::segment::Segment;
use super::settings::Settings;
use crate::model::Role;
use crate::{Error, Mode, Node, Result, Value};

/// Chains that are nested deeper than this are not opened up, and compile themselves.
const MAX_NESTING: usize = 16;

pub(super) struct CompiledChain {
    settings: Arc<Settings>,
    /// The ids of the plan's layers that can be compiled with all that is below them.
    compilable_trees: Arc<HashSet<u64>>,
    /// Made at the first call, since most chains are part of a larger one and are never called.
    stretches: OnceLock<Vec<Stretch>>,
}

/// Consecutive layers that are compiled together, or a single layer that is called.
struct Stretch {
    members: Vec<Member>,
    segment: Option<Segment>,
}

/// A layer of the chain, or of a chain inside it.
struct Member {
    layer: Node,
    /// Its position in each chain around it, outermost first.
    positions: Vec<usize>,
}

impl CompiledChain {
    pub(super) fn new(settings: Arc<Settings>, compilable_trees: Arc<HashSet<u64>>) -> Self {
        Self { settings, compilable_trees, stretches: OnceLock::new() }
    }

    pub(super) fn predict(&self, chain: &Node, x: Value) -> Result<Value> {
        let mut value = x;
        for stretch in self.stretches.get_or_init(|| self.find_stretches(chain)) {
            value = stretch.predict(value)?;
        }
        Ok(value)
    }

    pub(super) fn describe(&self) -> Vec<String> {
        self.segments().flat_map(Segment::describe).collect()
    }

    pub(super) fn drop_programs(&self) {
        self.segments().for_each(Segment::drop_programs);
    }

    fn segments(&self) -> impl Iterator<Item = &Segment> {
        let stretches = self.stretches.get().into_iter().flatten();
        stretches.filter_map(|stretch| stretch.segment.as_ref())
    }

    fn find_stretches(&self, chain: &Node) -> Vec<Stretch> {
        let mut members = Vec::new();
        self.open_up(chain, &[], &mut members);

        let mut stretches: Vec<Stretch> = Vec::new();
        for member in members {
            if let Some(last) = stretches.last_mut()
                && self.is_compilable(&last.members[0].layer)
                && self.is_compilable(&member.layer)
            {
                last.members.push(member);
            } else {
                stretches.push(Stretch { members: vec![member], segment: None });
            }
        }
        // A layer on its own has a segment already, if it can have one.
        for stretch in stretches.iter_mut().filter(|stretch| stretch.members.len() > 1) {
            stretch.segment = Some(Segment::new(self.settings.clone()));
        }
        stretches
    }

    /// Lists the layers of `chain`. An inner chain that can be compiled whole stays one layer.
    fn open_up(&self, chain: &Node, chain_positions: &[usize], members: &mut Vec<Member>) {
        for (position, layer) in chain.children().into_iter().enumerate() {
            let positions = [chain_positions, &[position]].concat();
            let is_mixed_chain =
                layer.role() == Role::Chain && layer.is_compilable() && !self.is_compilable(&layer);
            if is_mixed_chain && positions.len() < MAX_NESTING {
                self.open_up(&layer, &positions, members);
            } else {
                members.push(Member { layer, positions });
            }
        }
    }

    fn is_compilable(&self, tree: &Node) -> bool {
        self.compilable_trees.contains(&tree.id())
    }
}

impl Stretch {
    fn predict(&self, x: Value) -> Result<Value> {
        let Some(segment) = &self.segment else { return self.call_each(x) };
        let layers = self.members.iter().map(|member| &member.layer);
        segment.predict_or_call(layers, x, |x| self.call_each(x))
    }

    fn call_each(&self, x: Value) -> Result<Value> {
        let mut value = x;
        for member in &self.members {
            let result = member.layer.call(value, Mode::Predict);
            (value, _) = result.map_err(|error| member.add_chains(error))?;
        }
        Ok(value)
    }
}

impl Member {
    /// Puts the inner chains, which were not called, into the path of this layer's error.
    fn add_chains(&self, mut error: Error) -> Error {
        for &position in self.positions[1..].iter().rev() {
            error = error.in_child(position).in_layer("chain");
        }
        error.in_child(self.positions[0])
    }
}
