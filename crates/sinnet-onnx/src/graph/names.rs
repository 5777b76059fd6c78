//! New names for values, and renaming that respects scopes.

use std::collections::{HashMap, HashSet};

use super::{Graph, Node};

/// The names that are taken.
#[derive(Default)]
pub(crate) struct Names {
    taken: HashSet<String>,
    /// The last number that was put after each stem.
    counts: HashMap<String, usize>,
}

impl Names {
    /// Renames values of subgraphs until no two in the whole of `graph` share a name.
    pub(crate) fn make_unique(graph: &mut Graph) -> Self {
        let (mut names, mut seen) = (Self::default(), HashSet::<String>::new());
        names.reserve(graph);
        graph.visit_graphs(&mut |graph| {
            let mut renamed = HashMap::new();
            for name in graph.own_names().filter(|name| seen.contains(*name)) {
                renamed.entry(name.to_owned()).or_insert_with(|| names.fresh(name));
            }
            graph.rename(&renamed);
            seen.extend(graph.own_names().map(Into::into));
        });
        names
    }

    /// Takes every name in `graph`.
    pub(crate) fn reserve(&mut self, graph: &Graph) {
        self.taken.extend(graph.family().into_iter().flat_map(Graph::own_names).map(Into::into));
    }

    /// A name like `stem` that nothing has.
    pub(crate) fn fresh(&mut self, stem: &str) -> String {
        // Names are made from names, and must not grow with each rewrite.
        let stem = &stem[stem.ceil_char_boundary(stem.len().saturating_sub(200))..];
        let mut name = stem.to_owned();
        while name.is_empty() || !self.taken.insert(name.clone()) {
            let count = self.counts.entry(stem.into()).or_default();
            *count += 1;
            name = format!("{stem}_{count}");
        }
        name
    }
}

impl Graph {
    /// Renames values where they are defined and read, except in subgraphs that define their own.
    pub(crate) fn rename(&mut self, new_names: &HashMap<String, String>) {
        if new_names.is_empty() {
            return;
        }
        let infos = self.inputs.iter_mut().chain(&mut self.outputs).chain(&mut self.value_info);
        let sparse = self.sparse_initializers.iter_mut().map(|sparse| &mut sparse.values);
        let stored = self.initializers.iter_mut().chain(sparse).map(|tensor| &mut tensor.name);
        replace(infos.map(|info| &mut info.name).chain(stored), new_names);
        for node in &mut self.nodes {
            replace(&mut node.outputs, new_names);
            node.rename_reads(new_names);
        }
    }
}

impl Node {
    /// Makes this node, and its subgraphs, read other values.
    pub(crate) fn rename_reads(&mut self, new_names: &HashMap<String, String>) {
        replace(&mut self.inputs, new_names);
        for graph in self.subgraphs_mut() {
            let outer =
                graph.outer_names().into_iter().filter_map(|name| new_names.get_key_value(name));
            let visible = outer.map(|(old, new)| (old.clone(), new.clone())).collect();
            graph.rename(&visible);
        }
    }
}

fn replace<'a>(
    names: impl IntoIterator<Item = &'a mut String>,
    new_names: &HashMap<String, String>,
) {
    for name in names {
        if let Some(new) = new_names.get(name) {
            name.clone_from(new);
        }
    }
}
