//! New names for values, and renaming that respects scopes.

use std::collections::{HashMap, HashSet};

use super::{Graph, Node};

/// New names are made from old ones, and would grow with each rewrite. So only this many bytes are
/// kept, from the end.
const MAX_STEM_BYTES: usize = 200;

/// Hands out names for values that no other value has.
#[derive(Default)]
pub(crate) struct Names {
    taken: HashSet<String>,
    /// The last number that was put after each stem.
    last_suffixes: HashMap<String, usize>,
}

impl Names {
    /// Renames values of subgraphs until no two in the whole of `graph` share a name.
    ///
    /// The result has all the names of `graph` reserved.
    pub(crate) fn make_unique(graph: &mut Graph) -> Self {
        let mut names = Self::default();
        names.reserve(graph);
        let mut in_earlier_graphs = HashSet::<String>::new();
        graph.visit_graphs(&mut |graph| {
            let mut new_names = HashMap::new();
            for name in graph.own_names().filter(|name| in_earlier_graphs.contains(*name)) {
                new_names.entry(name.to_owned()).or_insert_with(|| names.fresh(name));
            }
            graph.rename(&new_names);
            in_earlier_graphs.extend(graph.own_names().map(String::from));
        });
        names
    }

    /// Marks every name in `graph` and its subgraphs as taken.
    pub(crate) fn reserve(&mut self, graph: &Graph) {
        for graph in graph.with_subgraphs() {
            self.taken.extend(graph.own_names().map(String::from));
        }
    }

    /// Takes a new name: `stem` if that is free, and else `stem_1`, `stem_2` and so on.
    pub(crate) fn fresh(&mut self, stem: &str) -> String {
        let start = stem.ceil_char_boundary(stem.len().saturating_sub(MAX_STEM_BYTES));
        let stem = &stem[start..];
        let mut name = stem.to_owned();
        while name.is_empty() || self.taken.contains(&name) {
            let suffix = self.last_suffixes.entry(stem.into()).or_default();
            *suffix += 1;
            name = format!("{stem}_{suffix}");
        }
        self.taken.insert(name.clone());
        name
    }
}

impl Graph {
    /// Renames values where they are defined and where they are read. `new_names` maps old to new.
    ///
    /// A subgraph that defines a value of the same name keeps it.
    pub(crate) fn rename(&mut self, new_names: &HashMap<String, String>) {
        if new_names.is_empty() {
            return;
        }
        for info in self.inputs.iter_mut().chain(&mut self.outputs).chain(&mut self.value_info) {
            rename(&mut info.name, new_names);
        }
        for tensor in &mut self.initializers {
            rename(&mut tensor.name, new_names);
        }
        for sparse in &mut self.sparse_initializers {
            rename(&mut sparse.values.name, new_names);
        }
        for node in &mut self.nodes {
            for output in &mut node.outputs {
                rename(output, new_names);
            }
            node.rename_reads(new_names);
        }
    }
}

impl Node {
    /// Makes this node, and its subgraphs, read other values. `new_names` maps old to new.
    pub(crate) fn rename_reads(&mut self, new_names: &HashMap<String, String>) {
        for input in &mut self.inputs {
            rename(input, new_names);
        }
        for subgraph in self.subgraphs_mut() {
            let mut new_outer_names = HashMap::new();
            for old in subgraph.outer_names() {
                if let Some(new) = new_names.get(old) {
                    new_outer_names.insert(old.to_owned(), new.clone());
                }
            }
            subgraph.rename(&new_outer_names);
        }
    }
}

fn rename(name: &mut String, new_names: &HashMap<String, String>) {
    if let Some(new) = new_names.get(name) {
        name.clone_from(new);
    }
}
