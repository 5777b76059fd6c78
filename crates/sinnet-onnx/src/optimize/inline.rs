//! Putting the bodies of a model's functions in the place of their calls.

use std::collections::{HashMap, HashSet};

use sinnet_base::{Error, Result};

use super::pass_names::Pass;
use crate::graph::{
    Attribute, AttributeValue, Function, Graph, Model, Names, Node, Opset, version_of,
};
use crate::rewrite::{Log, node_count};

/// The most nodes that inlining may add. Functions that call each other can multiply a small file.
const MAX_ADDED_NODES: usize = 2_000_000;

impl Model {
    /// A sorted copy with its functions inlined, in which no two values share a name.
    pub fn flattened(&self) -> Result<Self> {
        let mut model = self.clone();
        model.training.clear();
        model.separate_constants_from_inputs();
        inline_functions(&mut model, &mut Log::unlimited())?;
        model.graph.sort()?;
        Names::make_unique(&mut model.graph);
        Ok(model)
    }
}

/// Inlines each function whose opsets agree with the model's, and drops those that nothing calls.
pub(super) fn inline_functions(model: &mut Model, log: &mut Log) -> Result<()> {
    if model.functions.is_empty() {
        return Ok(());
    }
    let mut graph = std::mem::take(&mut model.graph);
    let mut inliner = Inliner {
        functions: &model.functions,
        function_numbers: model.function_index(),
        opsets: model.opsets.clone(),
        names: Names::make_unique(&mut graph),
        log,
        added_nodes: 0,
    };
    let final_size = inliner.size_when_inlined(&graph, &mut HashMap::new());
    if final_size > MAX_ADDED_NODES.saturating_add(graph.nodes.len()) {
        return Err(too_many_nodes());
    }
    inliner.inline_calls(&mut graph)?;
    let still_called = inliner.called_functions(&graph);

    model.opsets = inliner.opsets;
    model.graph = graph;
    for (number, function) in std::mem::take(&mut model.functions).into_iter().enumerate() {
        if still_called.contains(&number) {
            model.functions.push(function);
        }
    }
    Ok(())
}

fn too_many_nodes() -> Error {
    Error::invalid(format!(
        "with its functions inlined, the model would pass the limit of {MAX_ADDED_NODES} nodes"
    ))
}

struct Inliner<'a> {
    functions: &'a [Function],
    /// The position in `functions` of each, by [`Node::callee`].
    function_numbers: HashMap<[&'a str; 3], usize>,
    /// The model's opsets, and those that inlined functions have added.
    opsets: Vec<Opset>,
    names: Names,
    log: &'a mut Log,
    added_nodes: usize,
}

impl<'a> Inliner<'a> {
    /// The number of the function that `node` calls, if it calls one.
    fn function_number(&self, node: &Node) -> Option<usize> {
        self.function_numbers.get(&node.callee()).copied()
    }

    /// How many nodes `graph` will have. `function_sizes` caches that for each function.
    fn size_when_inlined(
        &self,
        graph: &Graph,
        function_sizes: &mut HashMap<usize, usize>,
    ) -> usize {
        let mut total = 0usize;
        for node in graph.with_subgraphs().into_iter().flat_map(|graph| &graph.nodes) {
            let size = match self.function_number(node) {
                None => 1,
                Some(number) if let Some(&size) = function_sizes.get(&number) => size,
                Some(number) => {
                    let body = &self.functions[number].body;
                    let size = self.size_when_inlined(body, function_sizes).max(1);
                    function_sizes.insert(number, size);
                    size
                }
            };
            total = total.saturating_add(size);
        }
        total
    }

    /// The numbers of the functions that `graph` calls, directly or through other functions.
    fn called_functions(&self, graph: &Graph) -> HashSet<usize> {
        let mut called = HashSet::new();
        let mut unvisited = vec![graph];
        while let Some(body) = unvisited.pop() {
            for node in body.with_subgraphs().into_iter().flat_map(|graph| &graph.nodes) {
                if let Some(number) = self.function_number(node)
                    && called.insert(number)
                {
                    unvisited.push(&self.functions[number].body);
                }
            }
        }
        called
    }

    fn inline_calls(&mut self, graph: &mut Graph) -> Result<()> {
        // A stack with the next node last. An inlined body goes onto it, since it may hold calls too.
        let mut unvisited: Vec<Node> = graph.nodes.drain(..).rev().collect();
        while let Some(mut node) = unvisited.pop() {
            if let Some(function) = self.inlinable_function(&node)
                && self.log.try_record(Pass::InlineFunctions.name(), &node)
            {
                let body = self.instantiate(function, &node).map_err(|error| error.at(&node))?;
                let size = body.iter().map(node_count).sum();
                self.log.note_removed(node_count(&node));
                self.log.note_added(size);
                // Graphs that are passed as attributes can multiply beyond what `size_when_inlined` foresaw.
                self.added_nodes += size;
                if self.added_nodes > 2 * MAX_ADDED_NODES {
                    return Err(too_many_nodes());
                }
                unvisited.extend(body.into_iter().rev());
            } else {
                for subgraph in node.subgraphs_mut() {
                    self.inline_calls(subgraph)?;
                }
                graph.nodes.push(node);
            }
        }
        Ok(())
    }

    /// The function that `node` calls, if its body would mean the same in the caller's place.
    fn inlinable_function(&self, node: &Node) -> Option<&'a Function> {
        let function = &self.functions[self.function_number(node)?];
        let opsets_agree = function.opsets.iter().all(|opset| {
            version_of(&self.opsets, &opset.domain).is_none_or(|version| version == opset.version)
        });
        if opsets_agree && !node.is_sharded() { Some(function) } else { None }
    }

    /// The nodes that take the place of `call`.
    fn instantiate(&mut self, function: &Function, call: &Node) -> Result<Vec<Node>> {
        let mut body = function.body.clone();
        if call.inputs.len() > body.inputs.len() || call.outputs.len() > body.outputs.len() {
            return Err(Error::invalid("it has more inputs or outputs than its function"));
        }
        self.import_opsets(function);
        let prefix = call.writes().next().unwrap_or(&call.op_type);
        self.give_fresh_names(&mut body, prefix);
        connect_to_call(&mut body, call);
        body.visit_graphs(&mut |graph| {
            for node in &mut graph.nodes {
                resolve_attribute_references(node, call, function);
            }
        });
        Ok(body.nodes)
    }

    fn import_opsets(&mut self, function: &Function) {
        let mut missing = function.opsets.clone();
        missing.retain(|opset| version_of(&self.opsets, &opset.domain).is_none());
        self.opsets.extend(missing);
    }

    /// Renames every value of `body` to `prefix/name`, or to something like it that is not taken.
    fn give_fresh_names(&mut self, body: &mut Graph, prefix: &str) {
        self.names.reserve(body);
        body.visit_graphs(&mut |graph| {
            let mut new_names = HashMap::new();
            for name in graph.own_names() {
                new_names.insert(name.to_owned(), self.names.fresh(&format!("{prefix}/{name}")));
            }
            graph.rename(&new_names);
        });
    }
}

/// Renames the inputs and outputs of a function's body to those of `call`.
fn connect_to_call(body: &mut Graph, call: &Node) {
    let mut new_names: HashMap<String, String> = HashMap::new();
    for (index, input) in body.inputs.iter().enumerate() {
        new_names.insert(input.name.clone(), call.input(index).unwrap_or("").into());
    }
    for (output, call_output) in body.outputs.iter().zip(&call.outputs) {
        if call_output.is_empty() {
            continue;
        }
        if new_names.contains_key(&output.name) {
            // The function returns an input, or one value twice, and a value has only one name.
            body.nodes.push(Node::new("Identity", [&output.name], [call_output]));
        } else {
            new_names.insert(output.name.clone(), call_output.clone());
        }
    }
    body.rename(&new_names);
}

/// Gives each attribute of `node` that refers to one of the caller's its value.
///
/// That is the call's, or else the function's default. With neither, the attribute is dropped.
fn resolve_attribute_references(node: &mut Node, call: &Node, function: &Function) {
    node.attributes.retain_mut(|attribute| {
        let AttributeValue::Reference(referenced) = &attribute.value else { return true };
        let mut candidates = call.attributes.iter().chain(&function.defaults);
        let Some(given) = candidates.find(|given| given.name == *referenced) else { return false };
        *attribute = Attribute { name: attribute.name.clone(), ..given.clone() };
        true
    });
}
