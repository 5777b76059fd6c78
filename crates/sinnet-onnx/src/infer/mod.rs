//! Shape inference: what can be known of each value without running the model.
//!
//! A [`Fact`] holds a value's type, its shape, and its elements if it is a constant. The elements of
//! small integer tensors are followed even where they are known only in part, since that is how
//! exported graphs compute the target of a `Reshape`.
//!
//! A fact holds on every run that does not fail. So inference trusts only what runtimes check: the
//! types, ranks and fixed sizes that the main graph declares for its inputs. Two open axes with one
//! name may differ. Declarations of other values give a type where inference finds none, and never a shape.

mod call;
mod constants;
mod contents;
mod facts;
mod layout;
mod operators;
mod shapes;
mod size;
mod windows;
mod zeros;

pub(crate) use call::{Call, Padding, resolve_index};
pub(crate) use constants::fold_node;
pub(crate) use facts::{Fact, Facts};
pub(crate) use operators::{KNOWN_OPSETS, is_known, is_random};
pub(crate) use size::{Size, broadcast, fixed_shape};

use crate::graph::{Graph, MAX_RANK, Node};

/// The largest constant that [`Facts::of`] computes on its way.
const MAX_FOLDED_BYTES: usize = 1024;

impl Facts {
    /// Infers every value of `graph`, which must be sorted.
    pub(crate) fn of(graph: &Graph, opset: i64) -> Self {
        let mut facts = Self::new(opset);
        facts.enter_main_graph(graph);
        facts.infer_nodes(graph);
        facts
    }

    fn infer_nodes(&mut self, graph: &Graph) {
        for node in &graph.nodes {
            for subgraph in node.subgraphs() {
                self.enter_inner_graph(subgraph);
                self.infer_nodes(subgraph);
            }
            self.infer(node);
            // Later shapes may depend on small constants, which the optimizer would have folded here.
            let folded = fold_node(self, node, |bytes| bytes <= MAX_FOLDED_BYTES);
            for tensor in folded.unwrap_or_default() {
                self.set(&tensor.name, Fact::of(&tensor));
            }
        }
    }

    /// Works out the outputs of `node`. Its inputs and its subgraphs must be inferred already.
    pub(crate) fn infer(&mut self, node: &Node) {
        let mut outputs = if let Some(tensor) = node.constant() {
            vec![Fact::of(&tensor)]
        } else if let Some(call) = Call::new(node, self) {
            shapes::infer(call)
        } else {
            Vec::new()
        };
        outputs.resize(node.outputs.len(), Fact::default());

        for (name, mut fact) in node.outputs.iter().zip(outputs) {
            if name.is_empty() {
                continue;
            }
            if fact.shape.as_deref().is_some_and(is_impossible) {
                fact.shape = None;
            }
            if fact.data_type.is_none() {
                fact.data_type = self.declared_type(name);
            }
            self.set(name, fact);
        }

        // This comes last, since it reads the output's type and shape.
        if let Some(call) = Call::new(node, self)
            && let Some(contents) = contents::infer(call)
            && let Some(fact) = self.get_mut(&node.outputs[0])
        {
            fact.contents.get_or_insert(contents);
        }
    }
}

/// Whether only an invalid node could have given this shape.
fn is_impossible(shape: &[Size]) -> bool {
    shape.len() > MAX_RANK || shape.iter().any(Size::may_be_negative)
}
