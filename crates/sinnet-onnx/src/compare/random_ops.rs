//! Giving the random operators of two models the same values.
//!
//! Each random node gets a `seed`, which is the same as that of its partner in the other model. Each
//! trial then adds an offset to all seeds. ONNX Runtime starts from a seed only when it loads a model,
//! so the models are loaded anew for every run.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use sinnet_base::Result;
use sinnet_ops::RandomStream;

use crate::evaluate::Evaluator;
use crate::graph::{Attribute, AttributeValue, Graph, Model, Node};
use crate::infer::Facts;

/// How many offsets the trials take in turn. They are few, so that saved inputs can be tried with
/// every one, and show their difference again.
pub(super) const OFFSET_COUNT: usize = 16;
/// Seeds and offsets are below this. A seed is an `f32`, which must hold their sum exactly.
const SEED_LIMIT: usize = 1 << 22;

/// The indices of two inputs of `Dropout`.
const DROPOUT_RATIO: usize = 1;
const DROPOUT_TRAINING_MODE: usize = 2;

/// Two models whose random operators all have seeds.
pub(super) struct SeededModels {
    pub(super) models: [Model; 2],
    /// Whether it is sure which operator of one model stands for which of the other. If not, a
    /// difference may come from the random values alone.
    pub(super) are_paired: bool,
}

/// What pairing needs to know of a random node.
struct RandomNode {
    /// The name of its first output, which identifies it.
    output: String,
    op_type: String,
    has_seed: bool,
}

/// Both models with equal seeds, or `None` if neither is random.
pub(super) fn with_equal_seeds([first, second]: [&Model; 2]) -> Result<Option<SeededModels>> {
    if !first.all_nodes().chain(second.all_nodes()).any(takes_seed) {
        return Ok(None);
    }
    let mut first = first.flattened()?;
    let mut second = second.flattened()?;
    let in_first = random_nodes(&first);
    let in_second = random_nodes(&second);
    if in_first.is_empty() && in_second.is_empty() {
        return Ok(None);
    }

    let first_order = PairingOrder::new(&in_first, &in_second);
    let second_order = PairingOrder::new(&in_second, &in_first);
    // One node may have been renamed, as when it takes an output's name. With more, order is a guess.
    let are_paired = first_order.nodes.len() == second_order.nodes.len()
        && first_order.unmatched_count <= 1
        && first_order.nodes.iter().zip(&second_order.nodes).all(|(a, b)| a.is_like(b));

    add_seeds(&mut first, &first_order.nodes);
    add_seeds(&mut second, &second_order.nodes);
    Ok(Some(SeededModels { models: [first, second], are_paired }))
}

impl RandomNode {
    fn is_like(&self, other: &Self) -> bool {
        self.op_type == other.op_type && self.has_seed == other.has_seed
    }
}

/// One model's random nodes, ordered so that partners have the same index in both models.
struct PairingOrder<'a> {
    /// Those whose name the other model has too, sorted by name. Then the others, in running order.
    nodes: Vec<&'a RandomNode>,
    /// How many have a name that the other model lacks.
    unmatched_count: usize,
}

impl<'a> PairingOrder<'a> {
    fn new(own: &'a [RandomNode], other: &[RandomNode]) -> Self {
        let other_names: HashSet<&String> = other.iter().map(|node| &node.output).collect();
        let (mut nodes, unmatched): (Vec<_>, Vec<_>) =
            own.iter().partition(|node| other_names.contains(&node.output));
        nodes.sort_by_key(|node| &node.output);
        nodes.extend(&unmatched);
        Self { nodes, unmatched_count: unmatched.len() }
    }
}

/// Gives each of `nodes` a seed that depends only on its index, unless it has one of its own.
fn add_seeds(model: &mut Model, nodes: &[&RandomNode]) {
    let mut random = RandomStream::new(0);
    let mut seeds = HashMap::new();
    for node in nodes {
        seeds.insert(&node.output, random.below(SEED_LIMIT));
    }
    model.graph.visit_graphs(&mut |graph| {
        for node in &mut graph.nodes {
            if node.attribute("seed").is_none()
                && let Some(output) = node.outputs.first()
                && let Some(&seed) = seeds.get(output)
            {
                let value = match node.standard_op() {
                    "Dropout" => AttributeValue::Int(seed as i64),
                    _ => AttributeValue::Float(seed as f32),
                };
                node.attributes.push(Attribute::new("seed", value));
            }
        }
    });
}

fn takes_seed(node: &Node) -> bool {
    match node.standard_op() {
        "Bernoulli" | "Multinomial" => true,
        "Dropout" => node.input(DROPOUT_TRAINING_MODE).is_some(),
        op => op.starts_with("Random"),
    }
}

/// The random nodes on which the outputs of a flattened model depend, in running order.
fn random_nodes(model: &Model) -> Vec<RandomNode> {
    let mut live_nodes = Vec::new();
    collect_live_nodes(&model.graph, &mut HashSet::new(), &mut live_nodes);
    live_nodes.reverse();

    let facts = Facts::of(&model.graph, model.opset());
    let mut found = Vec::new();
    for node in live_nodes {
        if takes_seed(node) && !is_disabled_dropout(node, &facts) {
            found.push(RandomNode {
                output: node.outputs[0].clone(),
                op_type: node.op_type.clone(),
                has_seed: node.attribute("seed").is_some(),
            });
        }
    }
    found
}

/// Adds the nodes that the outputs of `graph` depend on to `live`, last node first.
fn collect_live_nodes<'a>(
    graph: &'a Graph,
    needed_values: &mut HashSet<&'a str>,
    live: &mut Vec<&'a Node>,
) {
    needed_values.extend(graph.outputs.iter().map(|output| output.name.as_str()));
    for node in graph.nodes.iter().rev() {
        if node.writes().any(|name| needed_values.contains(name)) {
            needed_values.extend(node.inputs.iter().map(String::as_str));
            live.push(node);
            for subgraph in node.subgraphs() {
                collect_live_nodes(subgraph, needed_values, live);
            }
        }
    }
}

fn is_disabled_dropout(node: &Node, facts: &Facts) -> bool {
    let is_constant_zero = |input: usize| {
        let constant = node.input(input).and_then(|name| facts.get(name).constant.as_ref());
        constant.is_some_and(|constant| constant.is_filled_with(0.0))
    };
    node.standard_op() == "Dropout"
        && (is_constant_zero(DROPOUT_RATIO) || is_constant_zero(DROPOUT_TRAINING_MODE))
}

/// The number that the current trial adds to every seed.
pub(super) struct SeedOffset {
    random: RandomStream,
    /// Shared with the sessions of the [wrapped](Self::wrap) evaluator.
    current: Arc<AtomicU64>,
}

impl SeedOffset {
    pub(super) fn new(seed: u64) -> Self {
        Self { random: RandomStream::new(seed), current: Arc::default() }
    }

    /// The first trial gets no offset, and so uses any seeds of the models' own as they are.
    pub(super) fn set_for_trial(&self, trial: usize) {
        let offset = match trial % OFFSET_COUNT {
            0 => 0,
            turn => self.random.fork(turn as u64).below(SEED_LIMIT),
        };
        self.current.store(offset as u64, Ordering::Relaxed);
    }

    /// An evaluator that loads a model anew for each run, with the current offset added to its seeds.
    pub(super) fn wrap(&self, evaluator: Evaluator) -> Evaluator {
        let name = evaluator.name().to_owned();
        let offset = self.current.clone();
        Evaluator::custom(&name, move |model| {
            // A model that cannot be loaded is reported as such, and not as a run that fails.
            drop(evaluator.load(model)?);
            let evaluator = evaluator.clone();
            let model = model.clone();
            let offset = offset.clone();
            Ok(Box::new(move |inputs| {
                let reseeded = with_seed_offset(&model, offset.load(Ordering::Relaxed));
                let mut session = evaluator.load(&reseeded)?;
                session(inputs)
            }))
        })
    }
}

fn with_seed_offset(model: &Model, offset: u64) -> Model {
    let mut model = model.clone();
    model.graph.visit_graphs(&mut |graph| {
        let random_nodes = graph.nodes.iter_mut().filter(|node| takes_seed(node));
        for attribute in random_nodes.flat_map(|node| &mut node.attributes) {
            match (attribute.name.as_str(), &mut attribute.value) {
                ("seed", AttributeValue::Float(seed)) => *seed += offset as f32,
                ("seed", AttributeValue::Int(seed)) => *seed = seed.wrapping_add(offset as i64),
                _ => {}
            }
        }
    });
    model
}
