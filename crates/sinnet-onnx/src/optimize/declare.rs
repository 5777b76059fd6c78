//! Writing the inferred types and shapes into the graph, where runtimes and viewers read them.

use std::collections::{HashMap, HashSet};

use crate::graph::{Dim, Graph, Node, Type, ValueInfo};
use crate::infer::Facts;

/// Declares each inner value whose type and rank are known. The graph's outputs stay as they are declared.
pub(super) fn declare_values(graph: &mut Graph, facts: &Facts) {
    let outputs: HashSet<&str> = graph.outputs.iter().map(|output| output.name.as_str()).collect();
    let mut positions = HashMap::new();
    for (position, info) in graph.value_info.iter().enumerate() {
        positions.insert(info.name.clone(), position);
    }
    for name in graph.nodes.iter().flat_map(Node::writes) {
        if outputs.contains(name) {
            continue;
        }
        let Some(data_type) = facts.get(name).data_type else { continue };
        let Some(mut dims) = facts.dims_to_declare(name) else { continue };
        if let Some(&position) = positions.get(name) {
            let info = &mut graph.value_info[position];
            fill_unknown_dims(&mut dims, info);
            info.value_type = Some(Type::Tensor(data_type, Some(dims)));
        } else {
            graph.value_info.push(ValueInfo::tensor(name, data_type, dims));
        }
    }
}

/// Where inference knows nothing of an axis, keeps what the model declared for it.
fn fill_unknown_dims(inferred: &mut [Dim], declaration: &ValueInfo) {
    let Some(Type::Tensor(_, Some(declared))) = &declaration.value_type else { return };
    if declared.len() != inferred.len() {
        return;
    }
    for (dim, declared_dim) in inferred.iter_mut().zip(declared) {
        if *dim == Dim::Unknown {
            *dim = declared_dim.clone();
        }
    }
}
