//! Putting the bodies of a model's functions in the place of their calls.

use std::collections::{HashMap, HashSet};

use sinnet_base::{Error, Result};

use crate::graph::{AttributeValue, Function, Graph, Model, Names, Node, Opset, version_of};
use crate::rewrite::{Log, weight};

pub(super) const NAME: &str = "inline_functions";
/// The most nodes that inlining may add.
const MOST_NODES: usize = 2_000_000;

struct Inliner<'a> {
    source: &'a Model,
    index: HashMap<[&'a str; 3], usize>,
    opsets: Vec<Opset>,
    names: Names,
    log: &'a mut Log,
    added: usize,
}

/// Inlines each function whose opsets agree with the model's, and drops those that nothing calls.
pub(super) fn inline_functions(model: &mut Model, log: &mut Log) -> Result<()> {
    if model.functions.is_empty() {
        return Ok(());
    }
    let mut graph = std::mem::take(&mut model.graph);
    let (index, names) = (model.function_index(), Names::make_unique(&mut graph));
    let mut inliner =
        Inliner { source: model, index, opsets: model.opsets.clone(), names, log, added: 0 };
    if inliner.size(&graph, &mut HashMap::new()) > MOST_NODES.saturating_add(graph.nodes.len()) {
        return Err(too_many());
    }
    inliner.graph(&mut graph)?;
    let (mut called, mut pending) = (HashSet::new(), vec![&graph]);
    while let Some(body) = pending.pop() {
        let callees = body
            .family()
            .into_iter()
            .flat_map(|graph| &graph.nodes)
            .filter_map(|node| inliner.index.get(&node.callee()));
        pending
            .extend(callees.filter(|&&at| called.insert(at)).map(|&at| &model.functions[at].body));
    }
    (model.opsets, model.graph) = (inliner.opsets, graph);
    let functions = std::mem::take(&mut model.functions).into_iter().enumerate();
    model.functions =
        functions.filter(|(at, _)| called.contains(at)).map(|(_, function)| function).collect();
    Ok(())
}

impl Model {
    /// A sorted copy with its functions inlined, in which no two values share a name.
    pub fn flattened(&self) -> Result<Self> {
        let mut model = Self { training: Vec::new(), ..self.clone() };
        model.separate_constants_from_inputs();
        inline_functions(&mut model, &mut Log::new(usize::MAX))?;
        model.graph.sort()?;
        Names::make_unique(&mut model.graph);
        Ok(model)
    }
}

fn too_many() -> Error {
    Error::invalid(format!(
        "with its functions inlined, the model would pass the limit of {MOST_NODES} nodes"
    ))
}

impl Inliner<'_> {
    /// The nodes that `graph` will have, without making them.
    fn size(&self, graph: &Graph, known: &mut HashMap<usize, usize>) -> usize {
        let mut total = 0usize;
        for node in graph.family().into_iter().flat_map(|graph| &graph.nodes) {
            let size = self.index.get(&node.callee()).map_or(1, |&at| {
                let size = known
                    .get(&at)
                    .copied()
                    .unwrap_or_else(|| self.size(&self.source.functions[at].body, known));
                *known.entry(at).or_insert(size.max(1))
            });
            total = total.saturating_add(size);
        }
        total
    }

    fn graph(&mut self, graph: &mut Graph) -> Result<()> {
        let mut waiting: Vec<Node> = graph.nodes.drain(..).rev().collect();
        while let Some(mut node) = waiting.pop() {
            let function = self.index.get(&node.callee()).map(|&at| &self.source.functions[at]);
            let agrees = |opset: &Opset| {
                version_of(&self.opsets, &opset.domain).is_none_or(|ours| ours == opset.version)
            };
            match function
                .filter(|function| function.opsets.iter().all(agrees) && !node.is_sharded())
            {
                Some(function) if self.log.allow(NAME, &node) => {
                    let body =
                        self.instantiate(function, &node).map_err(|error| error.at(&node))?;
                    let size: isize = body.iter().map(weight).sum();
                    self.log.removed(weight(&node) - size);
                    // Graphs that are passed as attributes can multiply beyond what `size` foresaw.
                    self.added += size as usize;
                    if self.added > 2 * MOST_NODES {
                        return Err(too_many());
                    }
                    waiting.extend(body.into_iter().rev());
                }
                _ => {
                    node.subgraphs_mut().try_for_each(|inner| self.graph(inner))?;
                    graph.nodes.push(node);
                }
            }
        }
        Ok(())
    }

    fn instantiate(&mut self, function: &Function, call: &Node) -> Result<Vec<Node>> {
        let mut body = function.body.clone();
        if call.inputs.len() > body.inputs.len() || call.outputs.len() > body.outputs.len() {
            return Err(Error::invalid("it has more inputs or outputs than its function"));
        }
        let missing: Vec<_> = function
            .opsets
            .iter()
            .filter(|opset| version_of(&self.opsets, &opset.domain).is_none())
            .cloned()
            .collect();
        self.opsets.extend(missing);
        self.names.reserve(&body);
        let stem = call.writes().next().unwrap_or(&call.op_type);
        body.visit_graphs(&mut |graph| {
            let fresh = graph
                .own_names()
                .map(|name| (name.to_owned(), self.names.fresh(&format!("{stem}/{name}"))))
                .collect();
            graph.rename(&fresh);
        });
        let given = call.inputs.iter().cloned().chain(std::iter::repeat(String::new()));
        let mut actual: HashMap<String, String> =
            body.inputs.iter().map(|input| input.name.clone()).zip(given).collect();
        for (output, name) in
            body.outputs.iter().zip(&call.outputs).filter(|(_, name)| !name.is_empty())
        {
            match actual.contains_key(&output.name) {
                true => body.nodes.push(Node::new("Identity", [&output.name], [name])),
                false => drop(actual.insert(output.name.clone(), name.clone())),
            }
        }
        body.rename(&actual);
        body.visit_graphs(&mut |graph| {
            for node in &mut graph.nodes {
                node.attributes.retain_mut(|attribute| {
                    let AttributeValue::Reference(name) = &attribute.value else { return true };
                    let given = call
                        .attributes
                        .iter()
                        .chain(&function.defaults)
                        .find(|given| given.name == *name);
                    given
                        .map(|given| {
                            *attribute =
                                crate::Attribute { name: attribute.name.clone(), ..given.clone() }
                        })
                        .is_some()
                });
            }
        });
        Ok(body.nodes)
    }
}
