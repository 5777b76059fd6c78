//! Giving the random operators of two models the same values.
//!
//! Each gets a `seed`, which is the same as that of its partner in the other model. ONNX Runtime starts
//! from the seed only when it loads a model, so the models are loaded anew for every run.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use sinnet_base::Result;
use sinnet_ops::RandomStream;

use crate::evaluate::Evaluator;
use crate::graph::{AttributeValue, Graph, Model, Node};
use crate::infer::Facts;

/// How many sets of random values the trials take in turn. They are few, so that saved inputs can be
/// tried with every one, and show their difference again.
pub(super) const DRAWS: usize = 16;
/// Seeds are floats, which must hold the sum of two of these exactly.
const SEED_LIMIT: usize = 1 << 22;

/// Two models whose random operators all have seeds.
pub(super) struct Seeded {
    pub(super) models: [Model; 2],
    /// Whether it is sure which operator of one model stands for which of the other. If not, a
    /// difference may come from the random values alone.
    pub(super) are_paired: bool,
}

/// What the next runs add to every seed.
#[derive(Clone)]
pub(super) struct Draw {
    random: RandomStream,
    offset: Arc<AtomicU64>,
}

/// A random node, by the name of its first output.
struct RandomNode {
    name: String,
    op_type: String,
    has_seed: bool,
}

/// Both models with seeds, or `None` if neither is random.
pub(super) fn seeded(originals: [&Model; 2]) -> Result<Option<Seeded>> {
    let has_candidates =
        |model: &Model| model.graphs().iter().flat_map(|graph| &graph.nodes).any(takes_seed);
    if !originals.into_iter().any(has_candidates) {
        return Ok(None);
    }
    let mut models = [originals[0].flattened()?, originals[1].flattened()?];
    let nodes = models.each_ref().map(random_nodes);
    if nodes.iter().all(Vec::is_empty) {
        return Ok(None);
    }

    // Nodes pair by name. Those that are left, such as one that took an output's name, pair in order.
    let names = nodes
        .each_ref()
        .map(|nodes| nodes.iter().map(|node| &node.name[..]).collect::<HashSet<_>>());
    let mut named = [Vec::new(), Vec::new()];
    let mut left = [Vec::new(), Vec::new()];
    for side in 0..2 {
        (named[side], left[side]) =
            nodes[side].iter().partition(|node| names[1 - side].contains(&node.name[..]));
        named[side].sort_by_key(|node| &node.name);
    }
    let lists = [0, 1].map(|side| [&named[side][..], &left[side]].concat());
    let are_alike =
        |(a, b): (&&RandomNode, &&RandomNode)| a.op_type == b.op_type && a.has_seed == b.has_seed;
    let are_paired = lists[0].len() == lists[1].len()
        && left[0].len() <= 1
        && lists[0].iter().zip(&lists[1]).all(are_alike);

    for (model, list) in models.iter_mut().zip(&lists) {
        let mut random = RandomStream::new(0);
        let seeds: HashMap<&str, usize> =
            list.iter().map(|node| (&node.name[..], random.below(SEED_LIMIT))).collect();
        model.graph.visit_graphs(&mut |graph| {
            for node in graph.nodes.iter_mut().filter(|node| node.attribute("seed").is_none()) {
                if let Some(&seed) = node.outputs.first().and_then(|name| seeds.get(&name[..])) {
                    *node = match node.standard_op() {
                        "Dropout" => node.clone().with("seed", seed as i64),
                        _ => node.clone().with("seed", seed as f32),
                    };
                }
            }
        });
    }
    Ok(Some(Seeded { models, are_paired }))
}

fn takes_seed(node: &Node) -> bool {
    match node.standard_op() {
        "Bernoulli" | "Multinomial" => true,
        "Dropout" => node.input(2).is_some(),
        op => op.starts_with("Random"),
    }
}

/// The random nodes on which the outputs of a flattened model depend, in running order.
fn random_nodes(model: &Model) -> Vec<RandomNode> {
    fn collect<'a>(graph: &'a Graph, needed: &mut HashSet<&'a str>, found: &mut Vec<&'a Node>) {
        needed.extend(graph.outputs.iter().map(|output| &output.name[..]));
        for node in graph.nodes.iter().rev() {
            if node.writes().any(|name| needed.contains(name)) {
                needed.extend(node.inputs.iter().map(String::as_str));
                found.push(node);
                node.subgraphs().for_each(|inner| collect(inner, needed, found));
            }
        }
    }
    let mut needed_nodes = Vec::new();
    collect(&model.graph, &mut HashSet::new(), &mut needed_nodes);

    let facts = Facts::of(&model.graph, model.opset());
    let is_idle_dropout = |node: &Node| {
        let is_zero = |input: usize| {
            let constant = node.input(input).and_then(|name| facts.get(name).constant.as_ref());
            constant.is_some_and(|constant| constant.is_filled_with(0.0))
        };
        // Its ratio, or its flag for training.
        node.standard_op() == "Dropout" && (is_zero(1) || is_zero(2))
    };
    let describe = |node: &Node| RandomNode {
        name: node.outputs[0].clone(),
        op_type: node.op_type.clone(),
        has_seed: node.attribute("seed").is_some(),
    };
    let in_order = needed_nodes.into_iter().rev();
    in_order.filter(|node| takes_seed(node) && !is_idle_dropout(node)).map(describe).collect()
}

impl Draw {
    pub(super) fn new(seed: u64) -> Self {
        Self { random: RandomStream::new(seed), offset: Arc::default() }
    }

    /// Chooses the random values of a trial. The first has the models' own seeds as they are.
    pub(super) fn choose(&self, trial: usize) {
        let offset = match trial % DRAWS {
            0 => 0,
            draw => self.random.fork(draw as u64).below(SEED_LIMIT),
        };
        self.offset.store(offset as u64, Ordering::Relaxed);
    }

    /// `evaluator`, where each run starts from the seeds of the chosen draw.
    pub(super) fn applied_by(&self, evaluator: Evaluator) -> Evaluator {
        let name = evaluator.name().to_owned();
        let offset = self.offset.clone();
        Evaluator::custom(&name, move |model| {
            // A model that cannot be loaded is reported as such, and not as a run that fails.
            drop(evaluator.load(model)?);
            let evaluator = evaluator.clone();
            let model = model.clone();
            let offset = offset.clone();
            Ok(Box::new(move |inputs| {
                let reseeded = with_seeds_moved(&model, offset.load(Ordering::Relaxed));
                evaluator.load(&reseeded)?(inputs)
            }))
        })
    }
}

fn with_seeds_moved(model: &Model, offset: u64) -> Model {
    let mut model = model.clone();
    model.graph.visit_graphs(&mut |graph| {
        let random = graph.nodes.iter_mut().filter(|node| takes_seed(node));
        for attribute in random.flat_map(|node| &mut node.attributes) {
            match (&attribute.name[..], &mut attribute.value) {
                ("seed", AttributeValue::Float(seed)) => *seed += offset as f32,
                ("seed", AttributeValue::Int(seed)) => *seed = seed.wrapping_add(offset as i64),
                _ => {}
            }
        }
    });
    model
}
